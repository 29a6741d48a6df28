"""What `up` does on one host. templates/ssh/host.sh is the host's side."""

import shlex
import time
from dataclasses import dataclass
from functools import cache

from bootstrap_api.client.checks.facts import Facts, write_facts_script
from bootstrap_api.client.inventory import Inventory, Member
from bootstrap_api.client.service import Json, Refused, Service
from bootstrap_api.client.ssh.connection import RUN_SECONDS, Connection, ConnectionLost
from bootstrap_api.render.profile.programs import TEMPLATES

WIPE_SECONDS = 600

_RECONNECT_SECONDS = 300
_FINDING_SECONDS = 8  # for the service to find the Node that a run may have left
# With these a host has had the Machine's data, so another start needs new data.
_BEGUN = ("Preparing", "WaitingForNode", "BootFailed", "BootSilent")


@dataclass(frozen=True)
class Look:
    run: str  # how `up`'s last run for this Host went: running, succeeded, failed, failed-late or none
    is_node: bool
    machine_id: str
    facts: Facts


@cache
def read_functions() -> str:
    return (TEMPLATES / "ssh/host.sh").read_text("ascii")


def call_host(
    connection: Connection, uid: str, *words: str, then: str = "", timeout: float | None = RUN_SECONDS
) -> str:
    """Calls a function of host.sh for the Host with this UID."""
    script = f"{read_functions()}uid={shlex.quote(uid)}\n{shlex.join(words)}\n{then}"
    return connection.run(script, timeout=timeout)


def look_at(connection: Connection, uid: str, cluster: Json) -> Look:
    asked_at = time.time()
    line, _, facts = call_host(connection, uid, "look", then=write_facts_script(cluster)).partition("\n")
    run, role, machine_id = line.split(" ", 2)
    return Look(run, role == "node", machine_id, Facts(facts, asked_at))


def needs_agent(member: Member) -> bool:
    return member.reason("AgentConnected") == "AgentMissing"


def needs_new_start(member: Member, look: Look) -> bool:
    """Returns whether an earlier try has used up the data of a Machine that has not joined."""
    return look.run == "failed" or (look.run != "running" and not look.is_node and member.reason() in _BEGUN)


class HostWork:
    """Brings one host into its cluster, or gives it the agent. Each method may raise a Refusal."""

    def __init__(self, service: Service, cluster: str, member: Member, connection: Connection) -> None:
        self._service, self._cluster, self._member, self._connection = service, cluster, member, connection

    def install_agent(self) -> None:
        self._call("install_curl", timeout=WIPE_SECONDS)
        self._connection.run(self._fetch_script(), timeout=_RECONNECT_SECONDS)

    def join(self, look: Look) -> None:
        """Returns when the host's run has succeeded. It follows one that goes on, and repeats a failure."""
        if look.is_node and look.run in ("failed", "failed-late"):
            time.sleep(_FINDING_SECONDS)
        if look.run == "failed-late" or needs_new_start(self._member, look):
            inventory = Inventory.read(self._service, self._cluster)
            if inventory.hosts.get(self._member.name, self._member).has_joined:
                return
            if look.run != "failed-late":  # that is a whole node, and perhaps the whole cluster
                self._start_anew(is_running=inventory.is_initialized)
        elif look.run == "none" or (look.run == "succeeded" and not self._is_awaited(look)):
            self._call("start", self._fetch_script())
        self.follow()

    def follow(self) -> None:
        self._call("follow", timeout=None)

    def _is_awaited(self, look: Look) -> bool:
        """Returns whether the host is a node that the service has yet to find."""
        return look.is_node and self._member.reason() != "WaitingForBoot"

    def _start_anew(self, *, is_running: bool) -> None:
        # An etcd member leaves before its host stops. The init lock is freed only after its host has.
        if is_running:
            self._reset_machine(removes_node=True)
        self._call("undo_failed_run", timeout=WIPE_SECONDS)
        if not is_running:
            self._reset_machine(removes_node=False)
        self._call("start", self._fetch_script())

    def _reset_machine(self, *, removes_node: bool) -> None:
        query = {"cluster": self._cluster, "removeNode": removes_node, "force": removes_node}
        self._service.call("POST", self._service.locate("machines", self._member.name, "reset"), query)
        self._fetch_script()  # which waits for the end of that

    def _fetch_script(self) -> str:
        path = self._service.locate("machines", self._member.name, "script")
        while True:
            try:
                return self._service.call("GET", path, {"cluster": self._cluster, "wait": 30}).data.decode()
            except Refused as refusal:
                if refusal.code != 503:  # the Machine's own row says what it waits for
                    raise
            time.sleep(1)

    def _call(self, *words: str, timeout: float | None = RUN_SECONDS) -> None:
        """Calls again once a lost connection is back."""
        while True:
            try:
                call_host(self._connection, self._member.uid, *words, timeout=timeout)
                return
            except ConnectionLost:
                if self._connection.is_open:  # it may be about to end
                    time.sleep(1)
                if self._connection.is_open and words[0] != "follow":
                    raise
                deadline = time.monotonic() + _RECONNECT_SECONDS
                while not self._connection.is_open:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.5)
