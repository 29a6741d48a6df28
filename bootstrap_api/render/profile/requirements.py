"""What each version of Kubernetes needs on a host besides its own programs."""

from bootstrap_api.render.inputs import Inputs
from bootstrap_api.schema.formats import parse_version

# From a minor version on, the first release in each series of containerd that its RELEASES.md recommends.
_CONTAINERD_RELEASES = {
    36: "2.2.0",
    35: "1.7.28 2.1.5",
    34: "1.6.39 1.7.28 2.0.6 2.1.3",
    33: "1.6.36 1.7.24 2.0.4",
    32: "1.6.36 1.7.24 2.0.1",
    31: "1.6.34 1.7.20",
    30: "1.6.28 1.7.13",
    29: "1.6.27 1.7.11",
    26: "1.6.15",
    0: "1.6.4",
}
_FIRST_WITH_CONTAINERD_2 = 30
_FIRST_WITHOUT_CONTAINERD_1 = 38
_FIRST_WITHOUT_CRICTL = 31
# The last minor version whose kubeadm insists on each.
_FORMER_TOOLS = {"conntrack": 31, "ip": 32, "iptables": 32, "nsenter": 32}


def list_containerd_releases(version: str) -> str:
    return next(text for first, text in _CONTAINERD_RELEASES.items() if _minor(version) >= first)


def choose_containerd_series(version: str) -> str:
    """A host that needs containerd gets the latest release whose version starts with this."""
    return "2" if _minor(version) >= _FIRST_WITH_CONTAINERD_2 else "1.7"


def needs_containerd_2(version: str) -> bool:
    return _minor(version) >= _FIRST_WITHOUT_CONTAINERD_1


def needs_crictl(version: str) -> bool:
    return _minor(version) < _FIRST_WITHOUT_CRICTL


def list_preflight_tools(version: str) -> list[str]:
    """The programs from the distribution without which kubeadm's preflight checks fail."""
    return ["losetup", "mount", *(name for name, last in _FORMER_TOOLS.items() if _minor(version) <= last)]


def _minor(version: str) -> int:
    return parse_version(version)[1]


def choose_install(inputs: Inputs) -> str:
    default = "binaries" if inputs.spec.get("format") == "ignition" else "packages"
    return str(inputs.profile_spec.get("install", default))
