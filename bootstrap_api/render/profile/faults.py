"""What keeps a profile or a virtual IP from working for one machine."""

import re
from collections.abc import Iterator

from bootstrap_api import names
from bootstrap_api.errors import Fault
from bootstrap_api.render.inputs import Inputs, Path
from bootstrap_api.render.profile.requirements import choose_install
from bootstrap_api.render.profile.virtual_ip import find_address, find_kube_vip, holds_virtual_ip
from bootstrap_api.schema.endpoint import NO_VIRTUAL_IP, parse_endpoint
from bootstrap_api.schema.formats import kubernetes_version, parse_version
from bootstrap_api.schema.paths import format_path, section

_FIRST_WITH_KUBELET_PATCHES = (1, 25)
_FIRST_WITH_PACKAGES = (1, 24)
# Until these patch releases, `kubeadm init` uploads the patched configuration for all nodes to use.
_FIRST_TO_KEEP_PATCHES_LOCAL = {(1, 27): 11, (1, 28): 7, (1, 29): 2}
_FIRST_WITH_NFTABLES = (1, 29)
_RELEASE = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+")


def find_profile_faults(inputs: Inputs) -> list[Fault]:
    """Each field is named in full, since it may be the profile's, the config's or the Cluster's."""
    faults = list(_check_profile(inputs)) if inputs.profile else []
    return faults + (list(_check_virtual_ip(inputs)) if holds_virtual_ip(inputs) else [])


def name_field(inputs: Inputs, path: str) -> str:
    return f'HostProfile "{inputs.profile.name if inputs.profile else ""}" spec.{path}'


def _check_profile(inputs: Inputs) -> Iterator[Fault]:
    profile, version = inputs.profile_spec, inputs.version
    if kubernetes_version(version):
        yield Fault("version", "must be a release such as v1.34.3, which the profile can install")
        return
    major, minor, patch = parse_version(version)
    if "kubelet" in profile and (major, minor) < _FIRST_WITH_KUBELET_PATCHES:
        message = f"needs Kubernetes 1.25 or later: kubeadm {version} cannot configure one machine's kubelet"
        yield Fault(name_field(inputs, "kubelet"), message, "FieldValueForbidden")
    fixed = _FIRST_TO_KEEP_PATCHES_LOCAL.get((major, minor), 0)
    if "kubelet" in profile and inputs.path is Path.INIT and patch < fixed:
        message = (
            f"needs v{major}.{minor}.{fixed} or later on the first control plane: kubeadm {version} "
            "would make its values the defaults of every node"
        )
        yield Fault(name_field(inputs, "kubelet"), message, "FieldValueForbidden")
    nftables = inputs.path is Path.INIT and section(profile, "kubeProxy").get("mode") == "nftables"
    if nftables and (major, minor) < _FIRST_WITH_NFTABLES:
        yield Fault(name_field(inputs, "kubeProxy.mode"), f"kube-proxy {version} has no mode nftables")
    if choose_install(inputs) == "packages":
        is_mirrored = "packages" in section(profile, "mirrors")
        if not _RELEASE.fullmatch(version) or ((major, minor) < _FIRST_WITH_PACKAGES and not is_mirrored):
            message = f"Kubernetes' repositories have no packages of {version}: choose binaries or none"
            yield Fault(name_field(inputs, "install"), message, "FieldValueNotSupported")
    if "cloudConfig" in profile and inputs.spec.get("format") == "ignition":
        message = "needs cloud-init, but the config's format is ignition"
        yield Fault(name_field(inputs, "cloudConfig"), message, "FieldValueForbidden")


def _check_virtual_ip(inputs: Inputs) -> Iterator[Fault]:
    field = f'Cluster "{inputs.cluster_name}" metadata.annotations[{names.VIRTUAL_IP}]'
    if find_address(inputs) is None:
        yield Fault(field, NO_VIRTUAL_IP)
        return
    if inputs.profile is None or choose_install(inputs) == "binaries":
        cause = "the machine names no HostProfile"
        if inputs.profile:
            cause = f'HostProfile "{inputs.profile.name}" installs binaries, and it is not among them'
        cure = "Use a profile with install: packages, or with install: none on an image that has keepalived"
        yield Fault(field, f"needs keepalived, but {cause}. {cure}")
    for at in find_kube_vip(inputs.spec, inputs.secrets):
        place = f"the config's spec.{format_path(at)}"
        yield Fault(field, f"would fight over the address with the kube-vip pod in {place}")
    port = parse_endpoint(inputs.endpoint)["port"]
    for path in ("initConfiguration", "joinConfiguration.controlPlane"):
        if section(inputs.spec, *path.split("."), "localAPIEndpoint").get("bindPort", port) != port:
            place = f"the config's spec.{path}.localAPIEndpoint.bindPort"
            yield Fault(field, f"forwards no port, so {place} must be the endpoint's, {port}")
