"""Whether a host's container runtime is one that a profile may configure."""

import re
import tomllib

from bootstrap_api.client.importing.facts import HostFacts
from bootstrap_api.client.importing.kubelet import flatten

CONFIG, MORE_CONFIG = "/etc/containerd/config.toml", "/etc/containerd/conf.d"
MIRRORS = "/etc/containerd/certs.d"

# The settings that the profile writes too, or that say nothing about how containerd runs.
_AS_THE_PROFILE = re.compile(
    r"SystemdCgroup=True|config_path=/etc/containerd/certs\.d|version=\d|sandbox_mode=(podsandbox)?"
    r"|bin_dir=(/opt/cni/bin)?|bin_dirs=\[('/opt/cni/bin')?\]|imports=\[('/etc/containerd/config\.toml')?\]"
)


def runs_containerd(host: HostFacts) -> bool:
    return host.info.get("containerRuntimeVersion", "containerd:").startswith("containerd:")


def list_own_settings(host: HostFacts, image_repository: str) -> list[str]:
    """Returns the names of containerd's settings that the profile's config.toml would change."""
    try:
        own, usual = (
            flatten(tomllib.loads(host.said[name])) for name in ("containerd", "containerd-default")
        )
    except tomllib.TOMLDecodeError:
        own = usual = {}
    if not own:
        return ["settings that could not be read"]
    names = [] if any(path[-1] == "SystemdCgroup" and own[path] for path in own) else ["SystemdCgroup"]
    for path, value in own.items():
        is_pause = path[-1] in ("sandbox", "sandbox_image") and str(value).startswith(
            f"{image_repository}/pause:"
        )
        is_usual = value == usual[path] if path in usual else not value
        # The profile sets this for containerd 1, and Debian's build has another default.
        is_usual &= path[-3:] != ("io.containerd.grpc.v1.cri", "cni", "bin_dir")
        if not (is_usual or is_pause or _AS_THE_PROFILE.fullmatch(f"{path[-1]}={value}")):
            names.append(path[-1])
    return list(dict.fromkeys(names))
