"""What a cluster's kubeadm-config has yet to be given, and which joins wait for that or are refused."""

from django.db.models import Q

from bootstrap_api import names
from bootstrap_api.actions.clusters.missing_files import MissingFile, list_missing_files
from bootstrap_api.actions.clusters.reachability import explain_failure
from bootstrap_api.actions.clusters.status import is_paused
from bootstrap_api.actions.clusters.versions import (
    VERSION_SKEW,
    check_version,
    enqueue_joiners,
    find_plane,
    list_running,
    list_skipped_checks,
    select_planes,
)
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import find_config
from bootstrap_api.actions.store.operations import select_unfinished
from bootstrap_api.actions.store.schedule import schedule_job
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, DataOwner, Json, KubeadmControlPlane
from bootstrap_api.models.notes import PlaneSettings
from bootstrap_api.render.inputs import Path
from bootstrap_api.schema.fleets.preflight import CONTROL_PLANE_SKEW
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.workload.cluster_configuration import CHANGEABLE, adopt_present, list_skipped
from bootstrap_api.workload.nodes import find_release
from bootstrap_api.workload.upgrades import LiveConfig

WAITING_FOR_CONFIG = "WaitingForKubeadmConfig"
KUBE_PROXY_ADDON, COREDNS_ADDON = "kube-proxy", "CoreDNS"


def check_joinable(tx: Transaction, cluster: Cluster, machine: DataOwner, *, later: bool = False) -> None:
    """Raises Waiting for a join that the versions forbid, or that would read an old kubeadm-config.

    With `later`, a write that is under way counts as done. A control plane needs the whole namespace.
    """
    plane = find_plane(tx, cluster) if machine.control_plane else None
    if plane and (pending := explain_pending(tx, cluster, plane)):
        if pending.reason == WAITING_FOR_CONFIG:
            schedule_job(tx, cluster, "kubeadm-config")  # this very join may be what needs the write
            if later:
                return check_version(tx, cluster, machine, choose_version(tx, cluster, plane))
        if CONTROL_PLANE_SKEW not in list_skipped_checks(tx, machine):
            raise pending
    return check_version(tx, cluster, machine, cluster.version)


def find_wanted(tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane) -> PlaneSettings:
    """Returns what kubeadm-config is to have now.

    A component's change that needs a file which some host lacks is there only while a control plane that
    has the file is joining. All of that change waits, since its other flags may depend on that one.
    """
    asked = _select_asked(plane)
    if not (held := {each.component for each in _list_missing(tx, cluster, plane)}):
        return asked
    shared = {key: value for key, value in asked["configuration"].items() if key not in held}
    shared |= {key: value for key, value in _find_shared(tx, cluster).items() if key in held}
    joining = select_planes(cluster).filter(
        Q(stub=False) | Q(called_at__isnull=False),
        fleet=plane.key,
        claimed=True,
        outdated=False,
        joined_at=None,
        token_revoked=False,
        retiring_since=None,
    )
    return {**asked, "betweenJoins": shared} if tx.query(joining[:1]) else {**asked, "configuration": shared}


def explain_missing_files(tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane) -> Waiting | None:
    if not (missing := _list_missing(tx, cluster, plane)):
        return None
    fields = ", ".join(dict.fromkeys(each.field for each in missing))
    hosts = ", ".join(dict.fromkeys(host for each in missing for host in each.hosts))
    return Waiting(
        "WaitingForFiles",
        f"These control planes were not given the file of {fields}: {hosts}. So kubeadm-config has that "
        "change only while a new control plane joins. Replace those hosts, or put the file on them and run "
        "`machine accept`.",
    )


def _list_missing(tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane) -> list[MissingFile]:
    old, new = _find_shared(tx, cluster), _select_asked(plane)["configuration"]
    return [] if old == new else list(list_missing_files(cluster, tx.query(select_planes(cluster)), old, new))


def _find_shared(tx: Transaction, cluster: Cluster) -> Json:
    """Returns the last settings that every control plane could run."""
    written = find_written(tx, cluster)
    return written.get("betweenJoins", written["configuration"])


def find_written(tx: Transaction, cluster: Cluster) -> PlaneSettings:
    """Returns what kubeadm-config was last given, which at first is what its oldest control plane had.

    If the KubeadmControlPlane did not make that one, only what both have counts: the rest is not the fleet's,
    and must not be taken for something that it has removed.
    """
    if cluster.plane_settings:
        return cluster.plane_settings
    founders = select_planes(cluster).filter(Q(data_path=Path.INIT) | Q(joined_at__isnull=False))
    for machine in tx.query(founders.order_by("-data_path", "id")[:1]):
        config, plane = find_config(tx, machine), find_plane(tx, cluster)
        had = _select_settings(machine.version, config.spec if config else {})
        if plane and machine.fleet != plane.key:
            asked = _select_asked(plane)["configuration"]
            had["configuration"] = {k: v for k, v in had["configuration"].items() if asked.get(k) == v}
        return had
    return _select_settings("", {})


def keep_written(
    tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane, live: LiveConfig | None
) -> PlaneSettings:
    """Stores `find_written`, since the control plane that it is taken from may be gone by the next change.

    A flag that kubeadm-config has already, as in an adopted cluster, is not new, and is never taken back.
    """
    written = found = find_written(tx, cluster)
    if live and "betweenJoins" not in written and _list_missing(tx, cluster, plane):
        asked = _select_asked(plane)["configuration"]
        written = {**written, "configuration": adopt_present(live.document, written["configuration"], asked)}
    cluster.plane_settings = written
    tx.save(cluster)
    if written != found:
        enqueue_joiners(tx, cluster)
    return written


def start_from(tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane) -> None:
    """Records that every control plane runs with these settings. kubeadm-config gets those that it lacks."""
    asked = _select_asked(plane)["configuration"]
    # A write adds every flag that is missing, but only those names that are new.
    server = {key: value for key, value in asked.get("apiServer", {}).items() if key != "certSANs"}
    cluster.plane_settings = {
        "version": plane.spec["version"],
        "configuration": {**asked, "apiServer": server},
    }
    cluster.unconfirmed_settings = [asked]
    tx.save(cluster)
    schedule_job(tx, cluster, "kubeadm-config")


def _select_asked(plane: KubeadmControlPlane) -> PlaneSettings:
    return _select_settings(plane.spec["version"], plane.spec.get("kubeadmConfigSpec", {}))


def _select_settings(version: str, spec: Json) -> PlaneSettings:
    given = spec.get("clusterConfiguration", {})
    return {"version": version, "configuration": {key: given[key] for key in CHANGEABLE if key in given}}


def choose_version(tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane) -> str:
    """Returns the version that kubeadm-config is to have.

    A raise is taken back as far as no control plane runs the higher version, or may be joining with it.
    """
    asked: str = plane.spec["version"]
    if not cluster.version or parse_version(asked) > parse_version(cluster.version):
        return asked
    is_lower = parse_version(asked) < parse_version(cluster.version)
    if not (is_lower and cluster.kube_proxy_is_behind and not cluster.servers_problem):
        return cluster.version
    joining = tx.query(select_planes(cluster).filter(served_at__isnull=False, joined_at=None))
    in_use = [*list_running(tx, cluster), *filter(None, (find_release(each.version) for each in joining))]
    return min(cluster.version, max(asked, *in_use, key=parse_version), key=parse_version)


def explain_pending(tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane | None) -> Waiting | None:
    """Returns why kubeadm-config lacks the KubeadmControlPlane's settings, or None if it has them."""
    if not (plane and cluster.initialized_at) or is_paused(cluster, plane):
        return None
    wanted = find_wanted(tx, cluster, plane)
    has_version = cluster.version in ("", choose_version(tx, cluster, plane))
    if has_version and find_written(tx, cluster) == wanted and not cluster.unconfirmed_settings:
        return None
    release = parse_version(wanted["version"])
    oldest = min(filter(None, [cluster.version, *list_running(tx, cluster)]), key=parse_version, default="")
    major, minor, _ = parse_version(oldest) if oldest else release
    if release[:2] > (major, minor + 1):
        message = (
            f'KubeadmControlPlane "{plane.name}" asks for {wanted["version"]}, and the cluster still runs '
            f"{oldest}. Bring every control plane to v{major}.{minor + 1} first."
        )
        return Waiting(VERSION_SKEW, message, is_fault=True)
    what = f'the settings of KubeadmControlPlane "{plane.name}" into the cluster\'s kubeadm-config'
    if problem := explain_failure(cluster) or cluster.kubeadm_config_problem:
        return Waiting(
            "KubeadmConfigNotWritten", f"The service cannot write {what}. {problem}", is_fault=True
        )
    return Waiting(WAITING_FOR_CONFIG, f"The service is writing {what}. Ask again.")


def is_write_due(tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane | None) -> bool:
    pending = explain_pending(tx, cluster, plane)
    return pending is not None and pending.reason != VERSION_SKEW


def record_writing(tx: Transaction, cluster: Cluster, settings: PlaneSettings, version: str) -> list[Json]:
    """Records a write before it is made, since its reply may be lost. Needs the whole namespace.

    Returns all settings that kubeadm-config may have, oldest first, and then these.
    """
    earlier = cluster.unconfirmed_settings or []
    if earlier[-1:] != [settings["configuration"]]:
        cluster.unconfirmed_settings = earlier = [*earlier, settings["configuration"]]
    if version != cluster.version:
        cluster.kube_proxy_is_behind = cluster.coredns_is_behind = True
    tx.save(cluster)
    return [find_written(tx, cluster)["configuration"], *earlier]


def record_written(tx: Transaction, cluster: Cluster, settings: PlaneSettings, version: str) -> None:
    """Records that kubeadm-config has these settings, and this version. Needs the whole namespace."""
    old = find_written(tx, cluster)
    if old["version"] not in ("", settings["version"]):
        cluster.kube_proxy_is_behind = cluster.coredns_is_behind = True
    cluster.plane_settings = settings
    cluster.unconfirmed_settings = cluster.kubeadm_config_problem = None
    message = f"kubeadm-config follows the KubeadmControlPlane, and has the version {version}."
    if skipped := ", ".join(list_skipped(old["configuration"], settings["configuration"])):
        message = (
            f"kubeadm-config has the version {version}, but these settings of the KubeadmControlPlane were "
            f"not written: {skipped}. They hold a placeholder, which nothing would fill in there, so a "
            "control plane that joins does not get them. Write the values themselves."
        )
    record_event(tx, cluster, "KubeadmConfigUpdated", message, warning=bool(skipped))
    cluster.version = version
    enqueue_joiners(tx, cluster)


def record_write_problem(tx: Transaction, cluster: Cluster, problem: str) -> None:
    """Needs the whole namespace; a repeat changes nothing."""
    if problem != cluster.kubeadm_config_problem:
        cluster.kubeadm_config_problem = problem
        enqueue_joiners(tx, cluster)


def list_due_addons(tx: Transaction, cluster: Cluster) -> list[str]:
    """Returns those of kube-proxy and CoreDNS that are behind, once every control plane has the version.

    In an Update kubeadm raises them, and it migrates the Corefile only while CoreDNS has its old image.
    """
    behind = [(KUBE_PROXY_ADDON, names.SKIP_KUBE_PROXY)] * cluster.kube_proxy_is_behind
    behind += [(COREDNS_ADDON, names.SKIP_COREDNS)] * cluster.coredns_is_behind
    if not (behind and cluster.version and (plane := find_plane(tx, cluster))):
        return []
    if cluster.unconfirmed_settings or cluster.servers_problem or is_paused(cluster, plane):
        return []
    if set(list_running(tx, cluster)) != {find_release(cluster.version)}:
        return []
    due = [addon for addon, skip in behind if skip not in plane.annotations]
    return [] if due and select_unfinished(cluster).filter(type="Update").exists() else due
