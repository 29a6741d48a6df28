"""Starts each host's work, and shows it until the cluster is as the files say, or can get no further."""

import math
import re
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from bootstrap_api.client.inventory import Inventory, Member
from bootstrap_api.client.operations import get_operation
from bootstrap_api.client.progress import show_progress
from bootstrap_api.client.service import Json, Refused, Service, Unreachable
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.client.up.hosts import HostWork, Look, needs_agent
from bootstrap_api.client.up.manifests import Wanted
from bootstrap_api.client.up.verdicts import Verdict, judge_cluster
from bootstrap_api.errors import Refusal

PREPARED_AT_ONCE = 20

_POLL_SECONDS, _LAST_POLL_SECONDS = 1.0, 0.2
_SETTLING_SECONDS = 20  # after the last work, in which the Nodes are likely to turn Ready
# The service's own words for these tell an operator to boot a host, or to ask again.
_WAITS = {
    "WaitingForBoot": "",
    "GeneratingCertificates": "",
    "WaitingForToken": "",
    "WaitingForControlPlane": "It waits for the first control plane.",
    "WaitingForTurn": "Control planes join one at a time.",
    "WaitingForNode": "kubeadm is running.",
}


@dataclass
class Follower:
    service: Service
    wanted: Wanted
    hosts: SshHosts
    looks: Mapping[str, Look]  # by Host, of those that can be worked on
    failures: dict[str, str]  # by Host
    at_endpoint: set[str]  # the destinations that have the endpoint's address
    old_failures: set[str]  # the operations that had failed before, and are not tried again
    _threads: dict[str, threading.Thread] = field(default_factory=dict)
    _has_begun: set[str] = field(default_factory=set)  # the Hosts that were seen to have fetched their script

    def follow(self, timeout: int | None) -> Json:
        """Returns the cluster's last status. Raises a Refusal with all that is not as the files say."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        last, inventory, changed_at, has_asked = None, Inventory({}, {}), time.monotonic(), False
        with show_progress() as progress:
            while True:
                try:
                    is_current = has_asked and not self._refresh("GET")
                    busy, report = self._list_busy(), self._ask()
                    [state] = report["clusters"]
                    if (state, busy) != last or is_current:
                        inventory = Inventory.read(self.service, self.wanted.name, self.wanted.replicas)
                    if (state, busy) != last:
                        last, changed_at = (state, busy), time.monotonic()
                        progress.show(self._describe(state, inventory), report["warnings"])
                    self._start_work(inventory)
                    verdict = self._judge(state, inventory, busy | self._list_busy())
                    if verdict.is_done and is_current:
                        return dict(state)
                    if verdict.is_at_work:
                        has_asked = False
                    elif is_current or not has_asked:
                        has_asked = True
                        self._refresh("POST")
                except (Unreachable, Refused) as error:  # a standing service may restart meanwhile
                    if isinstance(error, Refused) and error.code < 500:
                        raise
                    verdict = Verdict([str(error)])
                if time.monotonic() > deadline:
                    raise Refusal(f"Timed out after {timeout} seconds.", *verdict.lacking)
                if time.monotonic() > changed_at + verdict.patience:
                    raise Refusal(f'Cluster "{self.wanted.name}" is not as the files say.', *verdict.lacking)
                is_settling = not verdict.is_at_work and time.monotonic() < changed_at + _SETTLING_SECONDS
                time.sleep(_LAST_POLL_SECONDS if verdict.is_done or is_settling else _POLL_SECONDS)

    def _judge(self, state: Json, inventory: Inventory, busy: set[str]) -> Verdict:
        operations = [
            each
            for each in state["operations"]
            if each["phase"] != "Failed" or each["name"] not in self.old_failures
        ]
        has_addons = bool(self.wanted.list("ClusterResourceSet"))
        failures = dict(self.failures)  # which threads add to
        # A Host that has left the files is not started, so it counts only if it runs.
        hosts = {
            name: each
            for name, each in inventory.hosts.items()
            if each.has_joined or name in self.wanted.hosts
        }
        return judge_cluster(
            {**state, "operations": operations}, replace(inventory, hosts=hosts), failures, busy, has_addons
        )

    def _ask(self) -> Json:
        return self.service.read_status(self.wanted.name, list_all=True)

    def _refresh(self, method: str) -> list[str]:
        """Returns the service's jobs that have yet to look at the cluster."""
        path = self.service.locate("clusters", self.wanted.name, "refresh")
        return list(self.service.call(method, path).json()["pending"])

    def _list_busy(self) -> set[str]:
        return {name for name, thread in self._threads.items() if thread.is_alive()}

    def _start_work(self, inventory: Inventory) -> None:
        members = sorted(inventory.hosts.values(), key=lambda each: not each.is_control_plane)
        for member in members:
            if member.reason() in ("Preparing", "WaitingForNode"):
                self._has_begun.add(member.name)
        prepared = {m.name for m in members if m.name in self._has_begun and m.reason() != "Preparing"}
        room = PREPARED_AT_ONCE - len(self._list_busy() - prepared)
        founders = {
            each.name for each in members if each.is_control_plane and each.destination in self.at_endpoint
        }
        for member in members:
            look = self.looks.get(member.name)
            if not (look and member.machine and member.name in self.wanted.hosts):
                continue
            if member.name in self._threads or member.name in self.failures:
                continue
            work = HostWork(self.service, self.wanted.name, member, self.hosts.open[member.destination])
            # Where the endpoint is one host's own address, no other may run `kubeadm init`.
            is_held = member.is_control_plane and founders and member.name not in founders
            if member.has_joined and look.run == "running":
                self._start(member, work.follow)
            elif room <= 0:
                continue
            elif needs_agent(member):
                room -= 1
                self._start(member, work.install_agent)
            elif not member.has_joined and (inventory.is_initialized or not is_held):
                room -= 1
                self._start(member, partial(work.join, look))

    def _start(self, member: Member, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Refusal as refusal:
                self.failures[member.name] = "\n".join(map(str, refusal.args))
            except Exception as error:  # or the command would wait for this host in vain
                self.failures[member.name] = repr(error)
                raise

        self._threads[member.name] = threading.Thread(target=run, daemon=True)
        self._threads[member.name].start()

    def _describe(self, state: Json, inventory: Inventory) -> Json:
        """Returns the status with a row for each host, which names the step that it is at."""
        steps = {
            step.get("machine"): step
            for each in state["operations"]
            if each["phase"] in ("Running", "Blocked")
            for step in get_operation(self.service, each["name"])["status"].get("steps", ())
            if "startedAt" in step and "finishedAt" not in step
        }
        rows = []
        for machine in state["machines"]:
            row = {**machine, "name": machine["host"]}
            if step := steps.get(machine["name"]):
                row |= {"state": "updating", "reason": step["name"], "message": step.get("message", "")}
            elif machine["state"] != "failed" and (failure := self.failures.get(machine["host"])):
                row |= {"state": "failed", "reason": "HostFailed", "message": failure}
            elif machine["reason"] == "Preparing":  # its message lists all steps so far
                row["message"] = "".join(re.findall(r"profile/([\w-]+)", machine["message"])[-1:])
            elif machine["state"] != "stuck" and machine["host"] in inventory.hosts:
                row["message"] = _WAITS.get(machine["reason"], machine["message"])
            rows.append(row)
        notes = [note for note in state["notes"] if note["stuck"]]  # the others are told at the end
        return {**state, "machines": rows, "notes": notes}
