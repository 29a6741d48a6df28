"""The steps of an Update that a host's agent does."""

import re
from collections.abc import Iterator, Sequence

from bootstrap_api import names
from bootstrap_api.actions.clusters.versions import find_plane
from bootstrap_api.actions.fleets.differences import Differences, find_differences, gather_wanted
from bootstrap_api.actions.fleets.in_place import SUPERSEDED
from bootstrap_api.actions.machines.applied import CLUSTER
from bootstrap_api.actions.machines.changes import Change
from bootstrap_api.actions.operations.agent_steps import Task, agent_step, check_node, describe_node
from bootstrap_api.actions.operations.work import Blocked, Failed, Work
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Machine, Phase
from bootstrap_api.models.notes import AgentTask
from bootstrap_api.render import yaml_text
from bootstrap_api.render.agent.work import RunningHost, Values, find_path
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.schema.paths import section
from bootstrap_api.workload import components
from bootstrap_api.workload.nodes import find_release
from bootstrap_api.workload.upgrades import LiveConfig, read_kubeadm_config

FIRST_WITH_ETCD_3_6 = (1, 34)
# From an earlier etcd, 3.6 can bring removed members back, or turn members into learners.
_LAST_ETCD_BEFORE_3_6 = "3.5.26-0"
_FIRST_WITH_ADDON_PHASES = (1, 32)
# The service has looked at the cluster itself. These fail on one that is busy, or has no CoreDNS.
_IGNORED_CHECKS = ("CreateJob", "ControlPlaneNodesReady", "CoreDNSUnsupportedPlugins", "CoreDNSMigration")
_CERTIFICATES = {
    f"{CLUSTER}apiServer.certSANs": "apiserver",
    f"{CLUSTER}etcd.local.serverCertSANs": "etcd-server",
    f"{CLUSTER}etcd.local.peerCertSANs": "etcd-peer",
}


def require_planned(work: Work, machine: Machine) -> Differences:
    """Returns what the host lacks, and ends the Update if the manifests no longer ask for its plan."""
    found = find_differences(Transaction(), work.cluster, machine)
    if found.held_by:
        raise Blocked(found.held_by, seconds=3)
    if found.goal != (work.operation.targets or {})[machine.name]["goal"]:
        with work.write():
            ending = work.operation.ending or {"phase": Phase.CANCELLED.value, "message": SUPERSEDED}
            work.operation.ending = ending
        raise Failed(SUPERSEDED)
    return found


class _Target:
    """The fields of some kinds that one step is to bring to what the Update was planned for."""

    def __init__(self, work: Work, *changes: Change, only: Sequence[str] | None = None) -> None:
        tx, planned = Transaction(), (work.operation.targets or {})[work.machine.name]
        self.work, self.found = work, require_planned(work, work.machine)
        # By the plan, since a pod that mounts a file which an earlier step has added is still to restart.
        planned_for = Differences(self.found.wanted, {k: Change(v) for k, v in planned["fields"].items()})
        self.fields = [f for f in planned_for.select(*changes) if only is None or f in only]
        self.causes = planned_for.select(Change.CAUSE)
        self.version = find_release(self.found.wanted["version"])
        self.inputs = gather_wanted(tx, work.cluster, work.machine)
        self.host = RunningHost(self.inputs, self.fields)
        self.is_upgrade = bool(planned_for.select(Change.VERSION))

    def assign(self, step: str, values: Values, *, keeps: Sequence[str] = ()) -> Task:
        fields = [field for field in (*self.fields, *self.causes) if field not in keeps]
        return Task(step, {**describe_node(self.work), **values}, self.found.wanted, fields, self.version)

    def describe_kubeadm(self, *arguments: str) -> Values:
        """kubeadm writes the kubelet's file anew. An imported host lacks the profile's patch for it."""
        is_imported = not self.work.machine.data_path
        return {
            # The profile installs this version's kubeadm, if the host has another.
            **self.host.describe_profile(with_kubelet=is_imported),
            "kubeadm": _write_lines(arguments),
            "version": self.version,
            "patches": self.host.patches,
        }

    def ignore_checks(self, *own: str) -> str:
        ignored = [*self.host.registration.get("ignorePreflightErrors", ()), *own]
        return "--ignore-preflight-errors=" + (
            "all" if "all" in map(str.lower, ignored) else ",".join(ignored)
        )


def _write_lines(arguments: Sequence[str]) -> str:
    return "".join(" ".join(argument.splitlines()) + "\n" for argument in arguments)


def _require_config(work: Work) -> LiveConfig:
    if not (live := read_kubeadm_config(work.api)):
        raise Blocked("The cluster has no kubeadm-config that the service can read.")
    return live


def _find_interim_etcd(work: Work, version: str) -> str:
    """Returns the image of the etcd 3.5 that this host must run before it may get 3.6, if any."""
    if not work.machine.control_plane or parse_version(version)[:2] != FIRST_WITH_ETCD_3_6:
        return ""
    pod = components.read_pods(work.api, components.ETCD).get(work.machine.node_name)
    if not pod or section(_require_config(work).document, "etcd", "local").get("imageTag"):
        return ""
    name, _, tag = pod.image.rpartition(":")
    patch = re.match(r"v?3\.5\.(\d+)", tag)
    return f"{name}:{_LAST_ETCD_BEFORE_3_6}" if patch and int(patch[1]) < 26 else ""


def _apply_profile(work: Work) -> Task:
    target = _Target(work, Change.PROFILE)
    return target.assign("profile", target.host.describe_profile())


def _prepare(work: Work) -> Task:
    target = _Target(work)
    pulls = "yes" * (target.host.registration.get("imagePullPolicy") != "Never")
    more = {"pulls": pulls, "etcd-image": _find_interim_etcd(work, target.version)}
    return Task("prepare", {**target.host.describe_profile(), **more})


def _raise_etcd(work: Work) -> Task | None:
    if not (image := _find_interim_etcd(work, _Target(work).version)):
        return None
    return Task("etcd", {**describe_node(work), "etcd-image": image}, before=image)


def _check_etcd(work: Work, task: AgentTask) -> str:
    pod = components.read_pods(work.api, components.ETCD).get(work.machine.node_name)
    return check_node(work) if pod and pod.image == task["before"] else "Its etcd has not been replaced."


def list_new_files(found: Differences, given: Sequence[str]) -> list[str]:
    return [field for field in found.select(Change.FILES) if field not in given]


def _add_files(work: Work) -> Task | None:
    """Nothing is restarted, and no file that is in use changes."""
    found, record = require_planned(work, work.machine), work.machine.applied
    target = _Target(work, Change.FILES, only=list_new_files(found, list(record["parts"]) if record else []))
    return target.assign("configure", target.host.describe_files()) if target.fields else None


def _write_files(work: Work) -> Task:
    target = _Target(work, Change.FILES)
    return target.assign("configure", {**target.host.describe_files(), "restarts": "yes"})


def _update_control_plane(work: Work) -> Task:
    target, live = _Target(work, Change.CONTROL_PLANE, Change.FILES), _require_config(work)
    values = {**target.host.describe_files(), "control-plane": "yes", "restarts": "yes"}
    skips = list(_skip_addons(work, target.version))
    if target.is_upgrade:
        values |= target.describe_kubeadm("node", target.ignore_checks(), *skips)
        values["upgrade"] = target.version
        servers = components.read_pods(work.api, components.API_SERVER).values()
        if all(pod.version != target.version for pod in servers):
            first = ["apply", target.version, "--yes", target.ignore_checks(*_IGNORED_CHECKS), *skips]
            values["kubeadm-first"] = _write_lines(first)
    else:
        # Either of these would restart an etcd that has not changed.
        changed = " ".join(target.fields)
        flags = [
            "--certificate-renewal=false",
            f"--etcd-upgrade={bool(re.search('etcd|imageRepo', changed))}".lower(),
        ]
        has_addons = re.search(rf"{CLUSTER}(dns\.|imageRepository)", changed)
        phases = [target.ignore_checks(), *skips] if has_addons else ["phase", "control-plane"]
        values |= target.describe_kubeadm("node", *phases, *flags)
    if certificates := [_CERTIFICATES[field] for field in target.fields if field in _CERTIFICATES]:
        init = {"apiVersion": live.document["apiVersion"], "kind": "InitConfiguration"}
        init["nodeRegistration"] = {"name": work.machine.node_name}
        init["localAPIEndpoint"] = {"advertiseAddress": "{address}"}
        values["kubeadm-config"] = yaml_text.dump_documents([init, live.document], jinja=False)
        values["certificates"] = " ".join(certificates)
        values["certificates-folder"] = live.document.get("certificatesDir") or "/etc/kubernetes/pki"
    return target.assign("configure", values)


def _skip_addons(work: Work, version: str) -> Iterator[str]:
    plane = find_plane(Transaction(), work.cluster)
    for annotation, addon in ((names.SKIP_COREDNS, "coredns"), (names.SKIP_KUBE_PROXY, "kube-proxy")):
        if plane and annotation in plane.annotations and parse_version(version) >= _FIRST_WITH_ADDON_PHASES:
            yield f"--skip-phases=addon/{addon}"


def _update_kubelet(work: Work) -> Task:
    """A worker's files change in the same step, so that they are taken back with the kubelet's settings."""
    is_worker = not work.machine.control_plane
    target = _Target(work, Change.VERSION, Change.KUBELET, *([Change.FILES] if is_worker else []))
    values = {**target.host.describe_files(with_kubelet=True), **target.host.describe_kubelet_flags()}
    values |= {"kubelet": "yes", "restarts": "yes", "upgrade": target.version * target.is_upgrade}
    if target.is_upgrade and not is_worker and (running := work.machine.kubelet_version):
        values["new-pods"] = "yes" * (parse_version(running)[:2] != parse_version(target.version)[:2])
    has_patch = any("/kubeletconfiguration" in find_path(field) for field in target.fields)
    if target.is_upgrade and is_worker:
        values |= target.describe_kubeadm("node", target.ignore_checks())
    elif target.is_upgrade or target.host.changes_kubelet_file or has_patch:
        values |= target.describe_kubeadm("node", "phase", "kubelet-config")
    return target.assign("configure", values)


APPLY_PROFILE = agent_step("ApplyProfile", _apply_profile)
PREPARE = agent_step("Prepare", _prepare, disturbs=False)
RAISE_ETCD = agent_step("RaiseEtcd", _raise_etcd, _check_etcd)
ADD_FILES = agent_step("AddFiles", _add_files)
WRITE_FILES = agent_step("WriteFiles", _write_files)
UPDATE_CONTROL_PLANE = agent_step(
    "UpdateControlPlane", _update_control_plane, lambda work, task: check_node(work, servers=task["before"])
)
UPDATE_KUBELET = agent_step(
    "UpdateKubelet", _update_kubelet, lambda work, task: check_node(work, task["before"])
)
