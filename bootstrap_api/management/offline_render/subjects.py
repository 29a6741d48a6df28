"""What can be given data: a Machine, any machine of a fleet, a Host, or a pool."""

from typing import NamedTuple

from bootstrap_api.actions.clusters.status import require_cluster
from bootstrap_api.actions.fleets.templates import resolve_template
from bootstrap_api.actions.fleets.waiting_hosts import explain_wait
from bootstrap_api.actions.machines.inputs import require_config
from bootstrap_api.actions.machines.objects import assign_machine
from bootstrap_api.actions.store.conditions import MACHINES_CREATED, Waiting, find_condition
from bootstrap_api.actions.store.lookups import find_config, find_fleet
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Refusal
from bootstrap_api.models import (
    FLEETS,
    ApiObject,
    Cluster,
    DataOwner,
    Fleet,
    Host,
    KubeadmConfig,
    KubeadmConfigTemplate,
    Machine,
    MachineFleet,
    MachinePool,
)

Subject = Machine | Fleet | Host

_CHOICES_LISTED = 20


class SampleMachine(NamedTuple):
    """One machine that stands for a subject."""

    cluster: Cluster
    machine: DataOwner
    config: KubeadmConfig
    holder: ApiObject  # the object in which the config's spec was written


def list_subjects(tx: Transaction) -> list[tuple[str, Subject]]:
    """Returns each subject with its KIND/NAME. A topology's names end in random letters, so its fleets are
    named after their place in it.
    """
    steady = {
        (cluster.namespace, kind, name): "-".join([cluster.name, *role.split("/")[1:]])
        for cluster in tx.query(Cluster.objects.exclude(class_key=""))
        for role, (kind, name) in (cluster.topology_objects or {}).items()
    }
    subjects: list[Subject] = [*tx.query(Machine.objects.filter(fleet="").order_by("id"))]
    for model in FLEETS:
        subjects += tx.query(model._default_manager.order_by("id"))
    subjects += tx.query(Host.objects.order_by("id"))
    kinds = ((type(subject).__name__, subject) for subject in subjects)
    return [(f"{kind}/{steady.get((s.namespace, kind, s.name), s.name)}", s) for kind, s in kinds]


def choose_subject(tx: Transaction, wanted: str, namespace: str) -> Subject:
    """Returns the subject with this NAME or KIND/NAME. The namespace only decides between namesakes.

    A bare name is a Machine's, or else a Host's, or else a fleet's.
    """
    named = list_subjects(tx)
    tiers = [["Machine"], ["Host"], [model.__name__ for model in FLEETS]]
    keys = [[wanted]] if "/" in wanted else [[f"{kind}/{wanted}" for kind in tier] for tier in tiers]
    matches = ([subject for name, subject in named if name.lower() in map(str.lower, tier)] for tier in keys)
    found = next(filter(None, matches), [])
    if len(namespaces := dict.fromkeys(subject.namespace for subject in found)) > 1:
        spaces = ", ".join(namespaces)
        if not (found := [subject for subject in found if subject.namespace == namespace]):
            raise Refusal(f"{wanted} is in the namespaces {spaces}. Choose one with --namespace.")
    if len(found) > 1:
        choices = [f"{type(subject).__name__}/{wanted}" for subject in found]
        raise Refusal(f"Several fleets are named {wanted}. Choose {' or '.join(choices)}.")
    if not found:
        choices = [name for name, _ in named[:_CHOICES_LISTED]] + ["..."] * (len(named) > _CHOICES_LISTED)
        raise Refusal(f"The files hold no {wanted}. They hold {', '.join(choices) or 'no machine at all'}.")
    return found[0]


def find_sample(tx: Transaction, subject: Subject) -> SampleMachine | None:
    """Returns the subject's sample, or None if a user's Secret holds its data.

    Raises Waiting for what is missing.
    """
    if isinstance(subject, MachineFleet):
        hosts = Host.objects.filter(namespace=subject.namespace, fleet=subject.key).order_by("id")
        return _draw_member(tx, subject, hosts.first())
    if isinstance(subject, Host):
        if (fleet := find_fleet(tx, subject.namespace, subject.fleet)) is None:
            raise explain_wait(subject.fleet, None)
        return _draw_member(tx, fleet, subject)
    assert isinstance(subject, Machine | MachinePool)
    cluster = require_cluster(tx, subject)
    if subject.own_data_secret:
        return None
    config = require_config(subject, find_config(tx, subject))
    return SampleMachine(cluster, subject, config, config)


def _draw_member(tx: Transaction, fleet: MachineFleet, host: Host | None) -> SampleMachine | None:
    """Makes a Machine from the resolved template, since a fleet that is scaled to zero or paused has none."""
    state = find_condition(fleet, MACHINES_CREATED)
    if state.get("status") == "False" and state["reason"] not in ("Paused", "ScalingUp"):
        raise Waiting(state["reason"], state["message"])
    cluster, resolved = require_cluster(tx, fleet), resolve_template(tx, fleet)
    member = Machine(namespace=fleet.namespace, name=fleet.name, fleet=fleet.key)
    metadata = {"labels": resolved.labels, "annotations": resolved.annotations}
    assign_machine(member, {"metadata": metadata, "spec": resolved.machine_spec})
    member.held_by = host.name if host else None
    if member.own_data_secret:
        return None
    config = None
    if resolved.config is not None:
        config = KubeadmConfig(namespace=fleet.namespace, name=fleet.name)
        config.assign(resolved.config)
    holder = tx.get(KubeadmConfigTemplate, fleet.namespace, fleet.template_name) or fleet
    return SampleMachine(cluster, member, require_config(member, config), holder)
