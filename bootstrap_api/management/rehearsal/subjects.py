"""What can be given data: a Machine, any machine of a fleet, or a pool."""

from dataclasses import dataclass

from bootstrap_api.actions.blueprints import draw_blueprint
from bootstrap_api.actions.cluster_status import require_cluster
from bootstrap_api.actions.conditions import Waiting, find_condition
from bootstrap_api.actions.fleet_status import MACHINES_CREATED
from bootstrap_api.actions.inputs import require_config
from bootstrap_api.actions.machines import assign_machine
from bootstrap_api.actions.members import find_config
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.errors import Refusal
from bootstrap_api.models import (
    FLEETS,
    ApiObject,
    Cluster,
    Fleet,
    Joiner,
    KubeadmConfig,
    KubeadmConfigTemplate,
    Machine,
    MachineFleet,
    MachinePool,
)

Subject = Machine | Fleet

_CHOICES_LISTED = 20


@dataclass(frozen=True)
class Specimen:
    """A subject as one machine."""

    cluster: Cluster
    machine: Joiner
    config: KubeadmConfig
    holder: ApiObject  # the object in which the config's spec was written


def list_subjects(tx: Transaction) -> list[tuple[str, Subject]]:
    """Each as KIND/NAME. A topology's own names end in random letters, so its fleets go by their place."""
    steady = {
        (cluster.namespace, kind, name): "-".join([cluster.name, *role.split("/")[1:]])
        for cluster in tx.query(Cluster.objects.exclude(class_key=""))
        for role, (kind, name) in cluster.notes.get("topologyObjects", {}).items()
    }
    subjects: list[Subject] = [*tx.query(Machine.objects.filter(fleet="").order_by("id"))]
    for model in FLEETS:
        subjects += tx.query(model._default_manager.order_by("id"))
    kinds = ((type(subject).__name__, subject) for subject in subjects)
    return [(f"{kind}/{steady.get((s.namespace, kind, s.name), s.name)}", s) for kind, s in kinds]


def choose_subject(tx: Transaction, wanted: str, namespace: str) -> Subject:
    """By NAME or KIND/NAME. The namespace only decides between namesakes."""
    named = list_subjects(tx)
    key = (wanted if "/" in wanted else f"Machine/{wanted}").lower()
    found = [subject for name, subject in named if name.lower() == key]
    if len(found) > 1:
        spaces = ", ".join(subject.namespace for subject in found)
        if not (found := [subject for subject in found if subject.namespace == namespace]):
            raise Refusal(f"{wanted} is in the namespaces {spaces}. Choose one with --namespace.")
    if not found:
        choices = [name for name, _ in named[:_CHOICES_LISTED]] + ["..."] * (len(named) > _CHOICES_LISTED)
        raise Refusal(f"The files hold no {wanted}. They hold {', '.join(choices) or 'no machine at all'}.")
    return found[0]


def find_specimen(tx: Transaction, subject: Subject) -> Specimen | None:
    """None where its data comes from a Secret of the user's. Raises Waiting for what is missing."""
    if isinstance(subject, MachineFleet):
        return _draw_member(tx, subject)
    assert isinstance(subject, Machine | MachinePool)
    cluster = require_cluster(tx, subject)
    if subject.own_data_secret:
        return None
    config = require_config(subject, find_config(tx, subject))
    return Specimen(cluster, subject, config, config)


def _draw_member(tx: Transaction, fleet: MachineFleet) -> Specimen | None:
    """From the blueprint, since a fleet that is scaled to zero, or paused, has no Machine to look at."""
    state = find_condition(fleet, MACHINES_CREATED)
    if state.get("status") == "False" and state["reason"] not in ("Paused", "ScalingUp"):
        raise Waiting(state["reason"], state["message"])
    cluster, blueprint = require_cluster(tx, fleet), draw_blueprint(tx, fleet)
    member = Machine(namespace=fleet.namespace, name=fleet.name, fleet=fleet.key)
    metadata = {"labels": blueprint.labels, "annotations": blueprint.annotations}
    assign_machine(member, {"metadata": metadata, "spec": blueprint.machine_spec})
    if member.own_data_secret:
        return None
    config = None
    if blueprint.config is not None:
        config = KubeadmConfig(namespace=fleet.namespace, name=fleet.name)
        config.assign(blueprint.config)
    holder = tx.get(KubeadmConfigTemplate, fleet.namespace, fleet.template_name) or fleet
    return Specimen(cluster, member, require_config(member, config), holder)
