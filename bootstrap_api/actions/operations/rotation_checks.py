"""Why a cluster's keys cannot be replaced. All of it is asked before the first change."""

import posixpath
import re
from collections.abc import Iterator

from bootstrap_api import names, pki
from bootstrap_api.actions.clusters import key_rotation
from bootstrap_api.actions.clusters.certificates import load_key_pair
from bootstrap_api.actions.machines.agents import explain_absence, is_managed
from bootstrap_api.actions.nodes import quorum
from bootstrap_api.actions.operations.rotation_pods import quote_some
from bootstrap_api.actions.operations.work import Blocked, Work
from bootstrap_api.actions.store.conditions import NODES_HAVE_MACHINES, Waiting, find_condition
from bootstrap_api.actions.store.operations import select_unfinished
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, Machine
from bootstrap_api.names import Purpose
from bootstrap_api.render.key_files import locate_key_files
from bootstrap_api.render.profile.flags import read_flags
from bootstrap_api.schema.paths import section
from bootstrap_api.workload import trust
from bootstrap_api.workload.cluster_configuration import COMPONENTS
from bootstrap_api.workload.nodes import list_nodes
from bootstrap_api.workload.upgrades import LiveConfig, read_kubeadm_config

# With one of these, a component reads a key or a CA that the rotation would not reach.
_KEY_FLAG = re.compile(
    r"(requestheader-)?client-ca-file|root-ca-file|(peer-)?trusted-ca-file|kubelet-certificate-authority"
    r"|cluster-signing-.*-file|service-account-.*(key-file|endpoint)"
)
_LEAF_FLAG = re.compile(r"(tls-|peer-|proxy-client-)?cert-file|kubelet-client-certificate")
_LEAF = re.compile(r"(apiserver(-kubelet-client)?|front-proxy-client|etcd/(peer|server))\.crt")


def list_purposes(*, has_external_etcd: bool) -> list[Purpose]:
    return [each for each in key_rotation.PURPOSES if not (has_external_etcd and each is Purpose.ETCD)]


def list_hosts(tx: Transaction, cluster: Cluster) -> list[Machine]:
    return tx.query(cluster.select(Machine, joined_at__isnull=False, retiring_since=None).order_by("id"))


def check_store(tx: Transaction, cluster: Cluster) -> None:
    """Raises Conflict for what the service knows without asking the cluster."""
    for other in tx.query(select_unfinished(cluster).filter(type__in=("Update", "Retire", "Restore"))):
        raise Conflict(f"{other.title} is under way. Let it end first, or cancel it.")
    machines = list_hosts(tx, cluster)
    if not any(machine.control_plane for machine in machines):
        raise Conflict(
            f'No control plane of Cluster "{cluster.name}" has a Machine. Import the cluster first.'
        )
    if strays := find_condition(cluster, NODES_HAVE_MACHINES):
        raise Conflict(f"A host without a Machine would be locked out. {strays['message']}")
    for machine in machines:
        if not is_managed(tx, machine):
            raise Conflict(_explain_lockout(machine))
    try:
        # Without the layout, only the cluster can tell whether etcd is its own.
        is_external = cluster.pki_layout is None or quorum.has_external_etcd(cluster, None)
        for purpose in list_purposes(has_external_etcd=is_external):
            load_key_pair(tx, cluster, purpose, with_key=True)
        supplied = key_rotation.find_own_kubeconfig(tx, cluster)
    except Waiting as wait:
        raise Conflict(f"The service can replace only keys that it has. {wait}") from None
    if supplied and supplied.token:
        raise Conflict(
            f'The token in Secret "{Purpose.KUBECONFIG.secret_name(cluster.name)}" may end with the old '
            "keys. Delete that Secret, since the CA's key will do, or give it a client certificate."
        )


def await_agents(work: Work) -> list[Machine]:
    """Returns the hosts, once each can be given its steps."""
    machines = list_hosts(tx := Transaction(), work.cluster)
    fetched = work.cluster.select(Machine, control_plane=True, joined_at=None, served_at__isnull=False)
    for machine in tx.query(fetched.filter(retiring_since=None)):
        raise Blocked(f"{machine.title} has data with the old keys. Let it join, or reset it.", seconds=3)
    for machine in machines:
        if not (is_managed(tx, machine) and machine.agent_due_at):
            raise Blocked(_explain_lockout(machine), seconds=3)
    return machines


def _explain_lockout(machine: Machine) -> str:
    why = explain_absence(machine) or f'It lacks the annotation {names.AGENT}: "true".'
    return f"{machine.title} would be locked out, unless it is retired. {why}"


def explain_stray_nodes(work: Work) -> str:
    known = set(work.cluster.select(Machine, joined_at__isnull=False).values_list("node_name", flat=True))
    strays = [
        node.name for node in list_nodes(work.api, metadata_only=True) if node and node.name not in known
    ]
    advice = (
        f"Import them, or run `{names.PROGRAM} machine retire NAME --node --cluster {work.cluster.name}`."
    )
    return (
        f"The Nodes {quote_some(strays)} have no Machine, and would be locked out. {advice}" if strays else ""
    )


def list_obstacles(work: Work) -> Iterator[str]:
    """Yields what the running cluster has against a rotation. Raises Waiting for a key that is missing."""
    if not (live := read_kubeadm_config(work.api)):
        yield "The cluster has no kubeadm-config that the service can read."
        return
    yield from filter(None, [explain_stray_nodes(work)])
    yield from _list_foreign_files(live)
    trusted = {
        purpose: load_key_pair(Transaction(), work.cluster, purpose, with_key=True).certificate
        for purpose in list_purposes(has_external_etcd=live.has_external_etcd)
    }
    # Nothing has ever tried these two, if they were supplied.
    key_ids, proxy_ca = trust.list_token_key_ids(work.api), trust.read_proxy_ca(work.api)
    for purpose, differs in (
        (
            Purpose.SERVICE_ACCOUNT,
            key_ids and pki.find_token_key_id(trusted[Purpose.SERVICE_ACCOUNT]) not in key_ids,
        ),
        (Purpose.PROXY, proxy_ca and not pki.share_a_ca(proxy_ca, trusted[Purpose.PROXY])),
    ):
        if differs:
            name = purpose.secret_name(work.cluster.name)
            yield f'Secret "{name}" holds another key than the cluster runs with.'
    health = () if live.has_external_etcd else quorum.read_health(work.api, work.cluster)
    if down := [name for name, is_healthy in health if not is_healthy]:
        yield f"Every member of etcd is needed. Repair or retire {quote_some(down)}."


def _list_foreign_files(live: LiveConfig) -> Iterator[str]:
    files = locate_key_files({"clusterConfiguration": live.document})
    replaced = {path for each in files.values() if not each.external for path in (each.certificate, each.key)}
    folder = f"{posixpath.dirname(files[Purpose.CA].certificate)}/"
    for keys in COMPONENTS:
        for name, path in read_flags(section(live.document, *keys).get("extraArgs")).items():
            is_leaf = _LEAF_FLAG.fullmatch(name) and keys[0] in ("apiServer", "etcd")
            if (_KEY_FLAG.fullmatch(name) and path not in replaced) or (
                is_leaf and not _LEAF.fullmatch(path.removeprefix(folder))
            ):
                yield f"The flag {name} of {keys[0]} names a file of your own, which would keep the old keys."
