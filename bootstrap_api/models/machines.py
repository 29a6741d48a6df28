"""A Machine, its configuration and its join token."""

import uuid
from enum import StrEnum

from django.db import models

from bootstrap_api import sealing
from bootstrap_api.models.base import ApiObject, Row
from bootstrap_api.models.fleets import MachinePool
from bootstrap_api.models.notes import (
    AgentRecord,
    AgentTask,
    AgentTicket,
    Applied,
    Flag,
    Note,
    Preparation,
    Retirement,
    StubShape,
)


class NodeState(StrEnum):
    """What was last seen of a joined Machine's Node."""

    READY = "Ready"
    NOT_READY = "NotReady"
    UNKNOWN = "Unknown"  # the cluster has not heard from its kubelet
    DELETED = "Deleted"
    UNREACHABLE = "Unreachable"  # the service cannot ask the cluster


UNREADY_NODES = (NodeState.NOT_READY.value, NodeState.UNKNOWN.value)


def _unique_if_set(column: str, *within: str) -> models.UniqueConstraint:
    is_set = models.Q(**{f"{column}__isnull": False})
    return models.UniqueConstraint(fields=[column, *within], condition=is_set, name=f"machine_{column}")


class Machine(ApiObject):
    """Its state is in the columns from `claimed` on, and only `actions.machines.lifecycle` writes them."""

    cluster_name = models.CharField(max_length=63, default="")
    config_name = models.CharField(max_length=253, null=True)  # its KubeadmConfig, if it names one
    control_plane = models.BooleanField(default=False)
    # `,a,b,HostProfile/c,`: the Secrets that its config reads, and its profile
    secret_names = models.TextField(default=",")
    registered_by = models.UUIDField(null=True)  # an ApiToken's UID
    provider_id = models.TextField(default="")
    boot_digest = models.CharField(max_length=64, null=True)  # of its boot credential
    due_at = models.DateTimeField(null=True)  # when it is next to be reconciled
    node_marks = models.JSONField(null=True)  # the labels and taints that its Node is to have, if any

    fleet = models.CharField(max_length=280, default="")  # its owner, as KIND/NAME
    revision = models.CharField(max_length=64, default="")  # the digest of the template that it was made from
    metadata_digest = models.CharField(max_length=64, default="")  # of the template's labels and annotations
    outdated = models.BooleanField(default=False)
    marked_for_deletion = models.BooleanField(default=False)

    # `actions.machines.agents` writes these.
    agent_digest = models.CharField(max_length=64, null=True)  # of its agent's credential, or of a ticket
    agent_due_at = models.DateTimeField(null=True)  # by when it will call again; unset if it has not
    agent_trouble = models.CharField(max_length=20, default="")  # the reason of a false AgentConnected
    needs_reboot = models.BooleanField(default=False)

    claimed = models.BooleanField(default=False)  # by a claim, or by any reply that carried its data
    # The host name that claimed or registered it, unless that is its own name. Or, after an `@`, the digest
    # of the id that a host gave at boot. It is unique in its cluster.
    host = models.CharField(max_length=253, null=True)

    reason = models.CharField(max_length=64, default="")  # that of its Ready condition
    cause = models.CharField(max_length=16, default="")  # shared by those that are stuck or failed alike
    offered = models.BooleanField(default=False)  # an operator can have its data, or its stub
    data_ready = models.BooleanField(default=False)
    data_path = models.CharField(max_length=20, default="")  # a render Path, while generated data exists
    served_at = models.DateTimeField(null=True)  # when a reply first carried that data
    first_data_at = models.DateTimeField(null=True)  # these two are for the metrics, and outlast a reset
    seconds_to_data = models.FloatField(null=True)
    token_revoked = models.BooleanField(default=False)
    turn_at = models.DateTimeField(null=True)  # when its turn to join the control plane began

    stub = models.BooleanField(default=False)
    stub_served_at = models.DateTimeField(null=True)
    called_at = models.DateTimeField(null=True)  # when its host first asked for the data
    boot_result = models.CharField(max_length=8, default="")  # `success` or `failure`, as its host reported
    reported_at = models.DateTimeField(null=True)

    awaited_since = models.DateTimeField(null=True)  # set while its Node is looked for
    expected_node = models.CharField(max_length=253, default="")
    last_node_uid = models.CharField(max_length=64, default="")  # survives a reset, to tell the old Node
    node_name = models.CharField(max_length=253, default="")
    joined_at = models.DateTimeField(null=True)

    node_state = models.CharField(max_length=12, default="")  # a NodeState, once its Node has been observed
    node_digest = models.CharField(max_length=64, default="")  # of what its status shows of that Node
    node_provider_id = models.TextField(default="")
    kubelet_version = models.CharField(max_length=256, default="")
    server_version = models.CharField(max_length=256, default="")  # of a control plane's API server
    off_version = models.BooleanField(default=False)  # its host runs, or would run, another than its spec's
    differs = models.BooleanField(default=False)  # its host was given something else than is wanted now
    retiring_since = models.DateTimeField(null=True)

    registration_digest = Note[str]("registration")  # of the request that made or claimed it
    propagated_keys = Note[dict[str, list[str]]]("worn")  # the labels and annotations that its fleet gave it
    data_secret_is_ours = Flag("dataSecretIsOurs")  # the service filled in `bootstrap.dataSecretName`
    endpoint_in_use = Note[list[str]]("endpointInUse")  # a reason and a message
    boot_credential = Note[str]("bootCredential")
    held_by = Note[str]("heldBy")  # the name of the Host object that holds it
    last_host_values = Note[dict[str, str]]("hostValues")  # those of a Host that was deleted
    stub_shape = Note[StubShape]("stubShape")  # for inline data whose host has come through `hosts/ID`
    # Its host started before a Machine was free, under this instance id and with a stub.
    early_instance_id = Note[str]("instanceID")
    started_with_stub = Flag("needsStub")
    # The `boot_digest` that it had when its data went out under `hosts/ID`, where its host then reports.
    shared_fetch_digest = Note[str]("sharedFetch")
    is_still_booting = Flag("stillBooting")  # its last report came early, while kubeadm went on
    failure_report_times = Note[list[str]]("reports")
    preparation = Note[Preparation]("preparation")  # set once its host has the first part of its data
    turn_renewed_at = Note[str]("turnRenewedAt")
    registrar_labels = Note[dict[str, str]]("registrarLabels")  # these never reach its Node
    awaits_initial_taints = Flag("initialTaints")
    # Set until its Node has its labels, if that may have run before it. One made before this time has.
    inherits_node_from_before = Note[str]("inheritsNodeFromBefore")
    last_node_name = Note[str]("lastNodeName")  # of the Node that a reset has left in the cluster
    stands_in = Flag("standsIn")  # it was made to retire a Node or an etcd member that had no Machine
    applied = Note[Applied]("given")  # what its host has
    agent = Note[AgentRecord]("agent")  # set once one has enrolled
    agent_ticket = Note[AgentTicket]("agentTicket")
    agent_task = Note[AgentTask]("agentTask")
    certificate_ends = Note[dict[str, list[str]]]("certificateEnds")  # of its `controlPlane` and `kubelet`
    renewal_tried = Note[list[str]]("renewalTried")  # the occasions for which a renewal has been started
    update_tried = Note[str]("updateTried")  # the digest of what its latest Update was to give it
    takes_template = Flag("takesTemplate")  # it has just been reset
    retirement = Note[Retirement]("retirement")

    unique_keys = (*Row.unique_keys, ("namespace", "config_name"), ("namespace", "host", "cluster_name"))

    class Meta(ApiObject.Meta):
        constraints = [
            *ApiObject.Meta.constraints,
            models.UniqueConstraint(fields=["config_name", "namespace"], name="one_machine_a_config"),
            _unique_if_set("host", "namespace", "cluster_name"),
            _unique_if_set("boot_digest"),
            _unique_if_set("agent_digest"),
        ]
        # None that covers all rows starts with the namespace: while PostgreSQL takes the table for
        # small, it would use that one for a name too, and so read the whole namespace.
        indexes = [
            models.Index(fields=["fleet", "namespace", "claimed", "id"], name="machine_fleet"),
            models.Index(
                fields=["namespace", "cluster_name"],
                name="machine_control_plane",
                condition=models.Q(control_plane=True),
            ),
            models.Index(fields=["cluster_name", "namespace", "awaited_since"], name="machine_cluster"),
            # The admin and the metrics count machines by state from this alone.
            models.Index(
                fields=["cluster_name", "namespace", "reason", "served_at", "id"], name="machine_state"
            ),
            models.Index(
                fields=["first_data_at"],
                name="machine_first_data",
                condition=models.Q(first_data_at__isnull=False),
            ),
            models.Index(
                fields=["cluster_name", "namespace"],
                name="machine_unready",
                condition=models.Q(node_state__in=UNREADY_NODES),
            ),
            models.Index(
                fields=["cluster_name", "namespace"],
                name="machine_agent_trouble",
                condition=models.Q(agent_trouble__gt=""),
            ),
            models.Index(
                fields=["cluster_name", "namespace"],
                name="machine_needs_reboot",
                condition=models.Q(needs_reboot=True),
            ),
            models.Index(fields=["due_at"], name="machine_due", condition=models.Q(due_at__isnull=False)),
        ]

    @property
    def version(self) -> str:
        return str(self.spec.get("version", ""))

    @property
    def claimed_at_boot(self) -> bool:
        return bool(self.host and self.host.startswith("@"))

    @property
    def host_name(self) -> str:
        """What its provisioner calls it."""
        return self.host if self.host and not self.claimed_at_boot else self.name

    @property
    def other_name(self) -> str:
        """The name by which people know its host, if that is not the Machine's own."""
        names = (self.held_by, self.host_name, self.node_name)
        return next((name for name in names if name and name != self.name), "")

    @property
    def title(self) -> str:
        """How a message names it."""
        return f'Machine "{self.name}"' + (f' (host "{self.other_name}")' if self.other_name else "")

    @property
    def is_spare(self) -> bool:
        """A fleet made it, and no host has it yet."""
        return bool(self.fleet) and not self.claimed

    @property
    def was_handed_out(self) -> bool:
        """Some reply has carried its data or its stub."""
        return bool(self.served_at or self.stub_served_at)

    @property
    def is_delivery_final(self) -> bool:
        """A host may have its data or its stub, so the choice between the two stands until a reset."""
        return self.was_handed_out or bool(self.joined_at)

    @property
    def is_data_final(self) -> bool:
        """A host may have its data, which is therefore not made again until a reset."""
        return bool(self.served_at or self.joined_at)

    @property
    def is_done(self) -> bool:
        """Its host needs no secret any more."""
        return bool(self.joined_at) or self.boot_result == "success"

    @property
    def has_boot_ended(self) -> bool:
        """Its host has reported the end of its run. After an early report kubeadm may yet add to etcd."""
        return bool(self.boot_result) and not self.is_still_booting

    @property
    def own_data_secret(self) -> str:
        """The Secret that a client named as this machine's data, which the service then does not generate."""
        return "" if self.data_secret_is_ours else self.spec["bootstrap"].get("dataSecretName", "")


# What bootstrap data is made for.
DataOwner = Machine | MachinePool


class KubeadmConfig(ApiObject):
    pass


class KubeadmConfigTemplate(ApiObject):
    pass


class JoinToken(Row):
    """A bootstrap token that is kept alive. Its name is its Machine's.

    A retired token has no Machine any more, and stays until its Secret is known to be gone.
    """

    uid = models.UUIDField(default=uuid.uuid4)
    machine_uid = models.UUIDField(null=True, unique=True)
    cluster_name = models.CharField(max_length=63)
    token_id = models.CharField(max_length=6)  # the public half
    sealed = models.BinaryField()
    for_pool = models.BooleanField(default=False)  # then the name and `machine_uid` are a MachinePool's
    supplied = models.BooleanField(default=False)
    signs = models.BooleanField(default=True)  # `cluster-info`, which discovery by file does not read

    born_at = models.DateTimeField(null=True)  # when its Secret was first made, by the cluster's clock
    refreshed_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    lapses_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)  # unset once it has lapsed

    unique_keys = (("machine_uid",),)

    class Meta:
        indexes = [models.Index(fields=["namespace", "cluster_name", "due_at"], name="token_due")]

    def reveal(self) -> str:
        return sealing.unseal(self.sealed, self.uid.bytes).decode()

    def conceal(self, value: str) -> None:
        self.token_id = value.partition(".")[0]
        self.sealed = sealing.seal(value.encode(), self.uid.bytes)
