"""Finding what belongs together: a fleet's Machines, a Machine's fleet, and the rows around a machine."""

from django.db.models import QuerySet

from bootstrap_api.actions.statements import Key
from bootstrap_api.actions.transaction import Transaction, key_of
from bootstrap_api.models import (
    MACHINE_FLEETS,
    Cluster,
    Joiner,
    JoinToken,
    KubeadmConfig,
    Machine,
    MachineFleet,
    MachinePool,
    Row,
    Secret,
)
from bootstrap_api.names import Purpose


def members_of(fleet: MachineFleet) -> QuerySet[Machine]:
    return Machine.objects.filter(namespace=fleet.namespace, fleet=fleet.key)


def find_fleet(tx: Transaction, namespace: str, key: str) -> MachineFleet | None:
    kind, _, name = key.partition("/")
    return tx.get(MACHINE_FLEETS[kind], namespace, name) if key else None


def wake_fleet(tx: Transaction, machine: Machine) -> None:
    """What its fleet counts has changed. Needs the whole namespace."""
    if fleet := find_fleet(tx, machine.namespace, machine.fleet):
        tx.wake(fleet)


def find_config(tx: Transaction, user: Joiner) -> KubeadmConfig | None:
    return tx.get(KubeadmConfig, user.namespace, user.config_name) if user.config_name else None


def find_by_host_name(tx: Transaction, namespace: str, name: str) -> Machine | None:
    """The Machine of that name, or else the one that was claimed under it."""
    return tx.get(Machine, namespace, name) or tx.find(Machine, namespace=namespace, host=name)


def keys_around(machine: Joiner) -> list[Key]:
    """The rows that work on a worker reads, for `Transaction.load`. Leaving one out costs only time."""
    namespace, config = machine.namespace, machine.config_name or ""
    named: list[tuple[type[Row], str]] = [
        (type(machine), machine.name),
        (KubeadmConfig, config),
        (Secret, config),
    ]
    keys = [key_of(model, namespace=namespace, name=name) for model, name in named]
    token = [key_of(JoinToken, machine_uid=machine.uid)] if machine.id else []
    return [*keys, *token, *keys_of_cluster(namespace, machine.cluster_name)]


def keys_of_cluster(namespace: str, name: str) -> list[Key]:
    secrets = (purpose.secret_name(name) for purpose in (Purpose.CA, Purpose.KUBECONFIG))
    return [
        key_of(Cluster, namespace=namespace, name=name),
        *(key_of(Secret, namespace=namespace, name=s) for s in secrets),
    ]


def keys_of_name(namespace: str, name: str) -> list[Key]:
    """The rows that could stand in the way of a new Machine or config of this name."""
    return [
        *(key_of(model, namespace=namespace, name=name) for model in (Machine, KubeadmConfig, Secret)),
        *(key_of(model, namespace=namespace, config_name=name) for model in (Machine, MachinePool)),
        key_of(Machine, namespace=namespace, host=name),
    ]
