"""The steps of RotateKeys that a host's agent does, with templates/agent/keys.sh.

Each brings the host to what the store has at that time, so a host that is late takes the same ones.
"""

from contextlib import suppress
from dataclasses import replace

from bootstrap_api import pki
from bootstrap_api.actions.clusters import key_rotation
from bootstrap_api.actions.clusters.kept_keys import find_ca, read_pair
from bootstrap_api.actions.clusters.reachability import request_observation
from bootstrap_api.actions.operations.agent_steps import Task, agent_step, check_programs, describe_node
from bootstrap_api.actions.operations.renewal_steps import describe_signing, step_with_token
from bootstrap_api.actions.operations.work import Failed, NotYet, Work
from bootstrap_api.actions.store.lookups import find_config
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Machine
from bootstrap_api.models.notes import AgentTask
from bootstrap_api.names import Purpose
from bootstrap_api.render.agent.work import Values
from bootstrap_api.render.key_files import locate_key_files
from bootstrap_api.schema.paths import section
from bootstrap_api.workload.serving_requests import list_serving_requests
from bootstrap_api.workload.transport import WorkloadError
from bootstrap_api.workload.upgrades import read_kubeadm_config

# By kubeadm's names. The API server's own certificate is left until pods trust the new CA.
_LEAVES = {
    Purpose.CA: "apiserver-kubelet-client admin.conf super-admin.conf controller-manager.conf scheduler.conf",
    Purpose.PROXY: "front-proxy-client",
    Purpose.ETCD: "apiserver-etcd-client etcd-healthcheck-client etcd-peer etcd-server",
}
_KUBECONFIGS = ("admin", "super-admin", "controller-manager", "scheduler", "kubelet")


def _read_ca(work: Work) -> str:
    if not work.cluster.rotation:
        raise Failed("The rotation was given up, since the cluster was started again.")
    return find_ca(Transaction(), work.cluster)


def _describe_files(work: Work, *, with_keys: bool) -> Values:
    """A worker gets only the certificates of the cluster's CA."""
    tx, machine, ca = Transaction(), work.machine, _read_ca(work)
    live = read_kubeadm_config(work.api)
    paths = locate_key_files({"clusterConfiguration": live.document if live else work.cluster.pki_layout})
    files = {paths[Purpose.CA].certificate: (ca, "0644")}
    if (config := find_config(tx, machine)) and (
        own := section(config.spec, "joinConfiguration").get("caCertPath")
    ):
        files[own] = ca, "0644"
    for purpose, secret in (
        key_rotation.list_rotating(tx, work.cluster).items() if machine.control_plane else ()
    ):
        files[paths[purpose].certificate] = read_pair(secret).certificate, "0644"
        if with_keys:
            files[paths[purpose].key] = read_pair(secret).key, "0600"
    values = {
        **describe_node(work),
        "ca": ca,
        "kubelet": "yes",
        "control-plane": "yes" * machine.control_plane,
    }
    for number, (path, (content, mode)) in enumerate(files.items()):
        parts = {"path": path, "content": content, "mode": mode, "owner": "root:root"}
        values |= {f"file.{number:05}.{name}": value for name, value in parts.items()}
    return values | {f"edited.{name}.path": f"/etc/kubernetes/{name}.conf" for name in _KUBECONFIGS}


def _set_trust(work: Work) -> Task:
    return Task("keys", _describe_files(work, with_keys=False))


def _issue(work: Work) -> Task:
    purposes = key_rotation.list_rotating(Transaction(), work.cluster)
    leaves = " ".join(names for purpose, names in _LEAVES.items() if purpose in purposes)
    return Task("keys", {**_describe_files(work, with_keys=True), **describe_signing(work), "leaves": leaves})


def _renew_kubelet(work: Work) -> Task:
    return Task("keys-kubelet", {"issuer": pki.find_common_name(_read_ca(work))})


def _serve(work: Work) -> Task:
    return Task("keys-server", {**describe_signing(work), "signer": pki.split_bundle(_read_ca(work))[0]})


def _check(work: Work, task: AgentTask) -> str:
    return check_programs(work)


_ASK_KUBELET = step_with_token("RenewKubelet", _renew_kubelet, _check)


def _run_kubelet_step(work: Work) -> None:
    """A kubelet serves nothing while its request for a serving certificate waits, so that is seen to now."""
    try:
        _ASK_KUBELET.run(work)
    except NotYet:
        with suppress(WorkloadError):
            own = [
                each for each in list_serving_requests(work.api) if each.node_name == work.machine.node_name
            ]
            if own and own[-1].is_pending:
                with work.write() as tx:
                    request_observation(tx, work.cluster)
        raise


def _on_planes(machine: Machine) -> bool:
    return machine.control_plane


TRUST_BOTH = agent_step("TrustBoth", _set_trust, _check)
ISSUE = replace(agent_step("IssueCertificates", _issue, _check), concerns=_on_planes)
RENEW_KUBELET = replace(_ASK_KUBELET, run=_run_kubelet_step)
SERVE = replace(agent_step("IssueServerCertificate", _serve, _check), concerns=_on_planes)
TRUST_NEW = agent_step("TrustNewOnly", _set_trust, _check)
