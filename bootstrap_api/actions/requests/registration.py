"""Registers one machine in one call: its Machine, its KubeadmConfig and, if it can be had, its data."""

from contextlib import suppress
from dataclasses import replace

from bootstrap_api import names
from bootstrap_api.actions.fleets.claims import claim_for_operator
from bootstrap_api.actions.fleets.templates import config_from
from bootstrap_api.actions.kinds import registry
from bootstrap_api.actions.kinds.virtual_ip import describe_clash
from bootstrap_api.actions.machines.delivery import Answer, read_answer, request_delivery
from bootstrap_api.actions.machines.findings import warn_of_findings
from bootstrap_api.actions.machines.inputs import find_options, reads_cluster_keys
from bootstrap_api.actions.machines.objects import assign_machine, make_own_config
from bootstrap_api.actions.machines.reconcile import join_path
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.store import audit, locks
from bootstrap_api.actions.store.digests import digest_values
from bootstrap_api.actions.store.lookups import (
    check_config_name,
    check_config_unused,
    find_by_host_name,
    find_config_owner,
    find_reserving_clusters,
    keys_of_cluster,
    keys_of_name,
)
from bootstrap_api.actions.store.transaction import Transaction, key_of
from bootstrap_api.errors import AlreadyExists, Fault, Forbidden, Invalid
from bootstrap_api.models import (
    ApiToken,
    Cluster,
    Json,
    KubeadmConfig,
    KubeadmConfigTemplate,
    Machine,
    Role,
    Secret,
)
from bootstrap_api.render import needs
from bootstrap_api.render.fragments import check_fragment
from bootstrap_api.render.ignition.rules import choose_version
from bootstrap_api.render.profile.virtual_ip import asks_for_virtual_ip, find_kube_vip
from bootstrap_api.schema.machines.registration import patch_config
from bootstrap_api.schema.paths import format_path

_LONGEST_NAME = 63


def register_machine(
    caller: ApiToken, namespace: str, cluster_name: str, request: Json, *, dry_run: bool = False
) -> tuple[bool, Answer, list[str]]:
    """Returns whether the machine is new, its answer, and warnings.

    It locks one worker, or else the namespace. The same request again changes nothing.
    """
    if "from" not in request and request["role"] == "worker":
        with suppress(_NeedsNamespace):
            return _register(
                caller, locks.one_worker(namespace, request["name"]), cluster_name, request, dry_run
            )
    return _register(caller, locks.whole(namespace), cluster_name, request, dry_run)


class _NeedsNamespace(Exception):
    """The worker's Machine is not named after its host, so the lock on that name does not cover it."""


def _register(
    caller: ApiToken, scope: locks.Scope, cluster_name: str, request: Json, dry_run: bool
) -> tuple[bool, Answer, list[str]]:
    name, is_claim, [namespace] = request["name"], "from" in request, scope.namespaces
    digest = digest_values(cluster_name, request)
    with write_transaction(scope, dry_run=dry_run) as tx:
        tx.load(
            *keys_of_cluster(namespace, cluster_name),
            *keys_of_name(namespace, name, cluster_name),
            key_of(KubeadmConfigTemplate, namespace=namespace, name=request.get("configTemplate", "")),
        )
        cluster = tx.require(Cluster, namespace, cluster_name)
        existing = find_by_host_name(tx, namespace, name, cluster_name)
        if existing and existing.name != name and not tx.holds_namespace:
            raise _NeedsNamespace
        if is_claim and existing and existing.held_by == name and not existing.registration_digest:
            existing = None  # only its Host has claimed it so far
        machine = existing or (claim_for_operator if is_claim else _create)(tx, caller, cluster, request)
        if not existing:
            machine.registration_digest = digest
            machine.registrar_labels = request["labels"] if caller.role == Role.REGISTRAR else {}
            audit.note_write(tx, "claim" if is_claim else "register", machine)
        is_anothers = caller.role == Role.REGISTRAR and machine.registered_by != caller.uid
        if (
            machine.registration_digest != digest
            or is_anothers
            or not (is_claim or machine.config_name == machine.name)
        ):
            raise AlreadyExists(
                f'Machine "{name}" already exists in Cluster "{cluster_name}", and was not made by this same '
                "request"
            )
        request_delivery(tx, machine, with_keys=caller.role == Role.ADMIN)
    answer = read_answer(tx.context, machine)
    warn_of_findings(tx.context, answer[0])
    return not existing, answer, tx.context.warnings


def _choose_name(tx: Transaction, cluster: Cluster, host: str) -> str:
    """Returns the name for a host's new Machine: the host's own, unless another cluster's objects have it."""
    namespace = cluster.namespace
    other = tx.get(Machine, namespace, host) or find_config_owner(tx, namespace, host)
    if other is None or other.cluster_name == cluster.name:
        return host
    if not tx.holds_namespace:
        raise _NeedsNamespace
    name = f"{cluster.name}-{host}"
    if (
        len(name) > _LONGEST_NAME
        or any(tx.get(model, namespace, name) for model in (Machine, KubeadmConfig, Secret))
        or find_config_owner(tx, namespace, name)
        or find_reserving_clusters(tx, namespace, name)
        or find_by_host_name(tx, namespace, name, cluster.name)
    ):
        return f"{name[: _LONGEST_NAME - 11].rstrip('-.')}-{digest_values(cluster.name, host)[:10]}"
    return name


def _create(tx: Transaction, caller: ApiToken, cluster: Cluster, request: Json) -> Machine:
    namespace, name = cluster.namespace, _choose_name(tx, cluster, request["name"])
    if tx.get(KubeadmConfig, namespace, name):
        raise AlreadyExists(f'KubeadmConfig "{name}" already exists')
    check_config_name(tx, namespace, name)
    has_template = "configTemplate" in request
    content = _find_template(tx, caller, cluster, request) if has_template else {"spec": request["config"]}
    if has_template and "config" in request:
        patched = patch_config(content["spec"], request)
        content = {**content, "spec": patched.object}
        tx.context.warnings += patched.warnings
    host = None if name == request["name"] else request["name"]
    machine = Machine(namespace=namespace, name=name, host=host, registered_by=caller.uid)
    stored = _admit_machine(cluster, name, request)
    check_config_unused(tx, namespace, name)
    assign_machine(machine, stored)
    tx.enqueue_reconcile(machine)
    config = make_own_config(tx, machine, content)

    options = find_options(config, machine, cluster)
    if machine.control_plane and not cluster.initialized_at:  # its path is not known yet
        faults, _ = check_fragment(config.spec, choose_version(options))
    else:
        faults = needs.find_faults(join_path(machine), config.spec, request["version"], options)
    if machine.control_plane and asks_for_virtual_ip(cluster.annotations):
        faults += [
            Fault(format_path(at), describe_clash(cluster.name)) for at in find_kube_vip(config.spec, {})
        ]
    if faults:
        where = "config" if "config" in request else "configTemplate: spec.template.spec"
        raise Invalid(
            "Machine",
            name,
            [f if f.field == "version" else replace(f, field=f"{where}.{f.field}") for f in faults],
        )
    return machine


def _admit_machine(cluster: Cluster, name: str, request: Json) -> Json:
    role = {} if request["role"] == "worker" else {names.CONTROL_PLANE_LABEL: ""}
    labels = {**role, **request["labels"]}
    if labels.get(names.CLUSTER_NAME_LABEL, cluster.name) != cluster.name:
        fault = Fault(
            f"labels[{names.CLUSTER_NAME_LABEL}]", f'must be "{cluster.name}", the Cluster in the path'
        )
        raise Invalid("Machine", request["name"], [fault])
    reference = {"apiGroup": registry.CONFIG.schema.group, "kind": "KubeadmConfig", "name": name}
    document = {
        "metadata": {"name": name, "labels": labels, "annotations": request["annotations"]},
        "spec": {
            "clusterName": cluster.name,
            "version": request["version"],
            "bootstrap": {"configRef": reference},
        },
    }
    return registry.MACHINE.schema.admit(document, "v1beta2").object


def _find_template(tx: Transaction, caller: ApiToken, cluster: Cluster, request: Json) -> Json:
    name = request["configTemplate"]
    template = tx.get(KubeadmConfigTemplate, cluster.namespace, name)
    if template is None:
        fault = Fault(
            "configTemplate", f'KubeadmConfigTemplate "{name}" does not exist', "FieldValueNotFound"
        )
        raise Invalid("Machine", request["name"], [fault])
    content = config_from(template)
    if caller.role == Role.REGISTRAR:
        if template.labels.get(names.CLUSTER_NAME_LABEL, cluster.name) != cluster.name:
            raise Forbidden(f'KubeadmConfigTemplate "{name}" is labelled for another Cluster')
        if reads_cluster_keys(content["spec"]):
            raise Forbidden(
                f'KubeadmConfigTemplate "{name}" copies a Cluster\'s key, which a registrar may not obtain'
            )
    return content
