"""What it takes to bring a running host to another value of each field of its applied record."""

import json
import posixpath
from collections.abc import Iterable
from enum import StrEnum

from bootstrap_api.actions.machines.applied import APPENDED, CLUSTER, INIT, JOIN, VERSION
from bootstrap_api.models import Json, Machine
from bootstrap_api.models.notes import Applied
from bootstrap_api.render.agent.work import find_path
from bootstrap_api.render.inputs import Inputs, Path, Profile
from bootstrap_api.render.parts import cut_parts
from bootstrap_api.render.profile.kubelet import DROP_INS, PATCHES
from bootstrap_api.render.profile.requirements import choose_install
from bootstrap_api.schema.paths import section
from bootstrap_api.workload.cluster_configuration import HOST_VALUE


class Change(StrEnum):
    VERSION = "Version"
    CONTROL_PLANE = "ControlPlane"  # its static pods, and the names in their certificates
    FILES = "Files"
    KUBELET = "Kubelet"  # its flags, and the profile's settings for it
    KUBE_PROXY = "KubeProxy"
    PROFILE = "Profile"  # mirrors, the proxy and trusted CAs
    CAUSE = "Cause"  # nothing of its own: the fields that read this Secret or value differ too
    REINSTALL = "NeedsReinstall"
    IMPOSSIBLE = "Impossible"  # a running cluster keeps its networks and its endpoint


# By how a field's name starts. The first that fits counts, and any other field needs a reinstall.
_CHANGES = {
    Change.VERSION: (VERSION, f"{CLUSTER}kubernetesVersion"),
    Change.IMPOSSIBLE: (
        "cluster.clusterNetwork.",
        "cluster.controlPlaneEndpoint",
        *(CLUSTER + key for key in ("networking.", "controlPlaneEndpoint", "clusterName")),
    ),
    Change.REINSTALL: tuple(
        CLUSTER + key
        for key in ("certificatesDir", "caCertificateValidity", "etcd.local.dataDir", "etcd.external.")
    ),
    Change.CONTROL_PLANE: (CLUSTER,),
    Change.FILES: ("config.files[",),
    Change.KUBELET: (
        "profile.kubelet.",
        *(f"{join}nodeRegistration.kubeletExtraArgs[" for join in (INIT, JOIN)),
    ),
    Change.KUBE_PROXY: ("profile.kubeProxy.",),
    Change.PROFILE: ("profile.mirrors.", "profile.proxy.", "profile.trustedCAs"),
    Change.CAUSE: ("secrets[", "host."),
}


def classify(field: str) -> Change:
    return next((change for change, starts in _CHANGES.items() if field.startswith(starts)), Change.REINSTALL)


def classify_for(
    machine: Machine, fields: Iterable[str], spec: Json, profile: Profile | None, wanted: Applied
) -> dict[str, Change]:
    """Classifies the fields by what this host is, and by the config's spec and the profile that it wants."""
    values, given = dict(cut_parts("config", spec)), machine.applied["parts"] if machine.applied else {}
    node = section(spec, "initConfiguration" if machine.data_path == Path.INIT else "joinConfiguration")
    patches = posixpath.normpath(section(node, "patches").get("directory", PATCHES))

    def refine(field: str) -> Change:
        change, text = classify(field), json.dumps(values.get(field))
        if (
            change is Change.VERSION
            and choose_install(Inputs(Path.INIT, spec, "", "", profile=profile)) == "none"
        ):
            return Change.REINSTALL  # its image brings Kubernetes
        if change is Change.CONTROL_PLANE and not machine.control_plane:
            return Change.PROFILE  # the registry of its sandbox's image
        if change is Change.CONTROL_PLANE:
            # Only a KubeadmControlPlane's settings get into kubeadm-config, and only without placeholders.
            is_skipped = HOST_VALUE.search(text) and not field.endswith("SANs")
            return (
                change
                if machine.fleet.startswith("KubeadmControlPlane/") and not is_skipped
                else Change.REINSTALL
            )
        if change is Change.KUBELET and "${" in text:
            return Change.REINSTALL  # a command has filled it in
        if change is not Change.FILES:
            return change
        folder, name = posixpath.split(path := find_path(field))
        if HOST_VALUE.search(path) or any(
            each.get(field, "").startswith(APPENDED) for each in (given, wanted["parts"])
        ):
            return Change.REINSTALL  # nobody knows the rest of that file
        if folder == DROP_INS or (folder == patches and name.startswith("kubeletconfiguration")):
            return Change.KUBELET
        return Change.CONTROL_PLANE if folder == patches and machine.control_plane else change

    return {field: refine(field) for field in fields}
