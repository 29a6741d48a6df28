"""A store that lives in memory, and manifests applied to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.utils import ConnectionHandler

from bootstrap_api.actions.clusters.addons import find_pending
from bootstrap_api.actions.requests.apply import Options, apply_documents
from bootstrap_api.actions.requests.clusters import resume_cluster
from bootstrap_api.actions.requests.perform import perform
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.store import locks
from bootstrap_api.actions.store.public_url import PublicURL, record_public_url
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.management.offline_render.origins import Origins
from bootstrap_api.models import Cluster, ClusterResourceSet, LoginLimits, Namespace, Secret
from bootstrap_api.schema.reading.documents import Document

PUBLIC_URL = PublicURL("https://bootstrap-api.invalid", ca="")


@contextmanager
def private_store() -> Iterator[None]:
    """Stands in for the configured database, which is never opened."""
    configured = connections[DEFAULT_DB_ALIAS]
    memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    connections[DEFAULT_DB_ALIAS] = private = ConnectionHandler({DEFAULT_DB_ALIAS: memory})[DEFAULT_DB_ALIAS]
    try:
        with private.schema_editor() as editor:  # much quicker than the migrations
            for model in apps.get_app_config("bootstrap_api").get_models():
                if model is not LoginLimits:  # it refers to Django's users, which are slow to import
                    editor.create_model(model)
        record_public_url(PUBLIC_URL)
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = configured


def apply_privately(documents: Sequence[Document], options: Options) -> tuple[Origins, list[str]]:
    """Applies as `/v1/apply` does, and returns the warnings that are about the manifests. Raises Refusal."""
    applied = apply_documents(documents, replace(options, may_dial=False))
    # Which machines have data by now is a matter of chance, and each is rendered anyway. So is a topology.
    of_data = applied.findings | {
        f'Machine "{secret.data_of}": {warning}'
        for secret in Secret.objects.exclude(data_of="")
        for warning in (secret.data_record["warnings"] if secret.data_record else ())
    }
    kept = (w for w in applied.warnings if w not in of_data and not w.startswith("The topology of "))
    origins = Origins(applied)
    warnings = list(filter(None, map(origins.place_warning, kept)))
    for cluster in Cluster.objects.all():
        if cluster.paused:
            warnings.append(f'Cluster "{cluster.name}" is paused: its machines get data once it is not.')
        if cluster.class_key and (cluster.paused or cluster.topology_due_at):
            _finish_topology(cluster)
    warnings += _list_missing_addons()
    return origins, warnings


def _list_missing_addons() -> Iterator[str]:
    tx = Transaction()
    for resource_set in ClusterResourceSet.objects.order_by("namespace", "name"):
        if not resource_set.clusters and Cluster.objects.filter(namespace=resource_set.namespace).exists():
            yield f'ClusterResourceSet "{resource_set.name}" selects no Cluster in these files.'
        for fault in find_pending(tx, resource_set, {}).faults:
            yield f'ClusterResourceSet "{resource_set.name}": {fault}'


def _finish_topology(seen: Cluster) -> None:
    """Reconciles a topology that the apply left to Celery, or that a pause holds back."""
    find = partial(Transaction.require, model=Cluster, namespace=seen.namespace, name=seen.name)
    perform(seen.namespace, find, resume_cluster, may_dial=False)


@contextmanager
def scratch_transaction() -> Iterator[Transaction]:
    """Yields a transaction on the private store, which is rolled back afterwards."""
    scope = locks.whole(*Namespace.objects.values_list("name", flat=True))
    with write_transaction(scope, dry_run=True, may_dial=False) as tx:
        yield tx
