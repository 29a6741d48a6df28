"""A Cluster's page."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.template.loader import render_to_string

from bootstrap_api import pki
from bootstrap_api.actions.clusters.certificates import find_secret, load_kubeconfig
from bootstrap_api.actions.clusters.expiry import list_plane_expiries
from bootstrap_api.actions.clusters.kept_keys import read_pair
from bootstrap_api.actions.machines.lifecycle import with_state
from bootstrap_api.actions.snapshots.archive import select_snapshots
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.admin import buttons, links
from bootstrap_api.admin.hosts import describe_unknown_hosts
from bootstrap_api.admin.lists import AGE, BY_NAMESPACE, column_filter
from bootstrap_api.admin.objects import ObjectAdmin
from bootstrap_api.admin.sections.attention import (
    describe_operations,
    describe_stuck_hosts,
    with_troubled_machines,
)
from bootstrap_api.admin.sections.timeline import describe_cluster_history
from bootstrap_api.admin.states import Census
from bootstrap_api.models import FLEETS, Cluster, Host, InitLock, Machine, Operation, Secret, Snapshot
from bootstrap_api.names import Purpose
from bootstrap_api.terminal import format_size

_CERTIFICATES = {
    Purpose.CA: "Cluster CA",
    Purpose.ETCD: "etcd CA",
    Purpose.PROXY: "Front-proxy CA",
    Purpose.ETCD_CLIENT: "etcd client",
}
_RENEW_WITHIN = timedelta(days=30)
_FLEETS_SHOWN, _CONTROL_PLANES_SHOWN, _SNAPSHOTS_SHOWN = 50, 9, 3


class ClusterAdmin(ObjectAdmin):
    template = "admin/cluster.html"
    buttons = (buttons.PAUSE, buttons.RESUME, buttons.RENEW, buttons.ROTATE_KEYS, buttons.RESTORE)
    list_display = ("object_name", "namespace", "state", "endpoint", AGE)
    list_filter = [BY_NAMESPACE, column_filter("class", "class_key")]

    def state(self, cluster: Cluster) -> str:
        return render_to_string("admin/parts/cluster_state.html", {"cluster": cluster})

    def describe(self, cluster: Cluster) -> dict[str, Any]:
        tx, machines = Transaction(), cluster.select(Machine)
        filters = {"namespace": cluster.namespace, "cluster": cluster.name}
        census = Census(machines, **filters)
        planes = list(with_state(machines.filter(control_plane=True)).order_by("id")[:_CONTROL_PLANES_SHOWN])
        lock = tx.get(InitLock, cluster.namespace, cluster.name)
        snapshots = select_snapshots(cluster.namespace, cluster.name).defer("sealed").reverse()
        return {
            **describe_cluster_history(cluster, planes),
            "tally": census.tally(),
            **census.describe_troubles(),
            **describe_stuck_hosts(cluster.select(Host), **filters),
            **describe_operations(cluster.select(Operation), **filters),
            "snapshots": [(each, format_size(each.size)) for each in snapshots[:_SNAPSHOTS_SHOWN]],
            "snapshots_url": links.list_url(Snapshot, **filters),
            "lock": lock,
            "holder": next((machine for machine in planes if lock and machine.uid == lock.holder_uid), None),
            "spare": None if any(not machine.is_spare for machine in planes) else next(iter(planes), None),
            "control_planes": planes,
            "plane_expiries": list_plane_expiries(cluster).items(),
            "certificates": list(_describe_certificates(tx, cluster)),
            "unknown_hosts": describe_unknown_hosts(tx, cluster),
            "fleets": [
                (model.__name__, fleet)
                for model in FLEETS
                for fleet in with_troubled_machines(cluster.select(model)).order_by("name")[:_FLEETS_SHOWN]
            ],
        }


def _describe_certificates(tx: Transaction, cluster: Cluster) -> Iterator[dict[str, Any]]:
    """Expired and faulty ones too, which the actions refuse to load."""
    tx.preload(Secret, cluster.namespace, [purpose.secret_name(cluster.name) for purpose in Purpose])
    for purpose, title in _CERTIFICATES.items():
        if secret := find_secret(tx, cluster, purpose):
            yield _describe_certificate(tx, title, secret, read_pair(secret).certificate)
    if secret := find_secret(tx, cluster, Purpose.KUBECONFIG):
        try:
            access = load_kubeconfig(tx, cluster)
        except Waiting:
            yield _describe_certificate(tx, "Kubeconfig", secret, "")
            return
        if access and access.ca_certificate:
            yield _describe_certificate(tx, "Kubeconfig's CA", secret, access.ca_certificate)
        if access and access.client:
            yield _describe_certificate(tx, "Kubeconfig's client", secret, access.client.certificate)


def _describe_certificate(tx: Transaction, title: str, secret: Secret, pem: str) -> dict[str, Any]:
    expires_at = pki.find_expiry(pem)
    is_urgent = not expires_at or expires_at < tx.now + _RENEW_WITHIN
    return {"title": title, "secret": secret, "expires_at": expires_at, "is_urgent": is_urgent}
