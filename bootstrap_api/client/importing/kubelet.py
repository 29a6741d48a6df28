"""A kubelet's own settings and flags, and kube-proxy's settings, without what kubeadm sets by itself."""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

from bootstrap_api.client.importing.facts import ClusterFacts, HostFacts, Notes, read_settings
from bootstrap_api.render.profile.kubelet import DROP_INS
from bootstrap_api.schema.nodes import Object
from bootstrap_api.schema.paths import section

_CONFIG, _FLAGS = "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env"
_ENVIRONMENTS = ("/etc/default/kubelet", "/etc/sysconfig/kubelet")
_UNITS = "/etc/systemd/system/kubelet.service.d"
_FLAGS_OF_FILES = ("config-dir", "image-credential-provider-config")
_FLAGS_OF_THE_UNIT = ("bootstrap-kubeconfig", "config", "kubeconfig")
_KUBEADMS_FLAGS = ("container-runtime", "container-runtime-endpoint", "pod-infra-container-image")
_KUBEADMS_SETTINGS: Object = {
    "authentication": {
        "anonymous": {"enabled": False},
        "webhook": {"enabled": True},
        "x509": {"clientCAFile": "/etc/kubernetes/pki/ca.crt"},
    },
    "authorization": {"mode": "Webhook"},
    "cgroupDriver": "systemd",
    "healthzBindAddress": "127.0.0.1",
    "healthzPort": 10248,
    "resolvConf": "/run/systemd/resolve/resolv.conf",  # on each host that runs systemd's resolver
    "rotateCertificates": True,
    "staticPodPath": "/etc/kubernetes/manifests",
}
_KUBEADMS_PROXY_SETTINGS: Object = {
    "bindAddress": "0.0.0.0",
    "clientConnection": {"kubeconfig": "/var/lib/kube-proxy/kubeconfig.conf"},
}
# kubeadm writes every field. Those of kube-proxy that are not set are null if they are among these.
_MEANT_IF_ZERO = re.compile(
    r"maxPerCore|min|tcp(CloseWait|Established)Timeout|masqueradeBit|localhost.*|oom.*"
)
_UNSET_IN_KUBELET = re.compile(r"flushFrequency=0|verbosity=0|infoBufferSize=0|\w+=0s|(?!resolvConf)\w+=")


def read_flags(words: Iterable[str]) -> list[tuple[str, str]]:
    """Returns the names and values in a command line. A flag with no value is true."""
    flags: list[list[str]] = []
    for word in words:
        if word.startswith("-"):
            flags.append(word.lstrip("-").split("=", 1))
        elif flags and len(flags[-1]) == 1:
            flags[-1].append(word)
    return [(name, value[0] if value else "true") for name, *value in flags]


def _read_running_flags(host: HostFacts) -> dict[str, str]:
    return dict(read_flags(host.said.get("kubelet-arguments", "").splitlines()))


def list_named_files(host: HostFacts) -> list[str]:
    flags = _read_running_flags(host)
    return [flags[name] for name in _FLAGS_OF_FILES if flags.get(name, "").startswith("/")]


def list_own_paths(host: HostFacts) -> list[str]:
    """Returns the files and folders with more of its flags and settings."""
    paths = [path for path in _ENVIRONMENTS if re.search(r"""(?m)^\s*\w+=["']?[^\s"']""", host.read(path))]
    return [*paths, _UNITS, *list_named_files(host)]


def find_socket(host: HostFacts) -> str:
    annotated = section(host.node, "metadata", "annotations").get("kubeadm.alpha.kubernetes.io/cri-socket")
    configured = read_own_file(host).get("containerRuntimeEndpoint")
    return str(_read_running_flags(host).get("container-runtime-endpoint") or configured or annotated or "")


def list_own_flags(host: HostFacts) -> list[tuple[str, str]]:
    """Returns those that kubeadm was given for this kubelet."""
    found = re.search(r"""(?m)^KUBELET_KUBEADM_ARGS=["']?(.*?)["']?\s*$""", host.read(_FLAGS))
    flags = read_flags(found[1].replace('\\"', '"').split() if found else ())
    is_profiles = f"{DROP_INS}/00-profile.conf" in host.files
    return [
        (name, value)
        for name, value in flags
        if name not in _KUBEADMS_FLAGS and not (is_profiles and (name, value) == ("config-dir", DROP_INS))
    ]


def read_own_file(host: HostFacts) -> Object:
    return read_settings(f"{_CONFIG} on {host.name}", host.read(_CONFIG), "KubeletConfiguration")


class KubeletSettings:
    """An upgrade writes each kubelet's file anew, from the cluster's kubelet-config and the profile."""

    def __init__(self, facts: ClusterFacts) -> None:
        text, network = facts.read("kubelet-config", "kubelet"), section(facts.kubeadm_config, "networking")
        self._shared = _list_set(read_settings("kubelet-config", text, "KubeletConfiguration"))
        own = {
            "clusterDNS": [str(facts.services[10])],
            "clusterDomain": network.get("dnsDomain", "cluster.local"),
        }
        self._usual = _list_set(_KUBEADMS_SETTINGS | own)

    def describe(self, host: HostFacts) -> dict[tuple[str, ...], Any]:
        """Returns what a profile must say: all that is this host's own, or not kubeadm's default."""
        own = self._read(host)
        if own.get(("cgroupDriver",)) == "cgroupfs":  # which a profile cannot say
            del own["cgroupDriver",]
        return {
            path: value
            for path, value in own.items()
            if value != self._usual.get(path) or value != self._shared.get(path, value)
        }

    def name_losses(self, host: HostFacts, profile: Mapping[tuple[str, ...], Any], losses: Notes) -> None:
        """Names each setting that would be another after an upgrade with this profile."""
        own, then = self._read(host), {**self._shared, **profile}
        for side in (own, then):
            if side.get(("resolvConf",)) == self._usual["resolvConf",]:
                del side["resolvConf",]
        if changed := sorted(".".join(path) for path in own | then if own.get(path) != then.get(path)):
            losses.add(
                f"An upgrade changes {', '.join(changed)} in {_CONFIG}, since neither kubelet-config nor the "
                "HostProfile has what this host has. To keep that, write a patch for kubeadm on the host.",
                host,
            )
        if (path := _read_running_flags(host).get("config", _CONFIG)) != _CONFIG:
            losses.add(
                f"The kubelet reads {path}, which no Update writes. The profile describes {_CONFIG}.", host
            )
        lasting = [_FLAGS, *_ENVIRONMENTS, *host.list_files(_UNITS)]
        given = {*re.findall(r"--([\w-]+)", " ".join(map(host.read, lasting))), *_FLAGS_OF_THE_UNIT}
        if others := sorted(_read_running_flags(host).keys() - given):
            losses.add(
                f"The kubelet has --{', --'.join(others)} from a file that its package may replace. Move "
                f"that to {_ENVIRONMENTS[0]} or into {_UNITS}, and import again.",
                host,
            )

    def _read(self, host: HostFacts) -> dict[tuple[str, ...], Any]:
        return _list_set(read_own_file(host)) if host.ssh else dict(self._shared)


def _list_set(settings: Object) -> dict[tuple[str, ...], Any]:
    flat = flatten(settings)
    if settings.get("evictionHard") == {}:  # which turns eviction off
        flat["evictionHard",] = {}
    return {
        path: value
        for path, value in flat.items()
        if path != ("containerRuntimeEndpoint",) and not _UNSET_IN_KUBELET.fullmatch(f"{path[-1]}={value}")
    }


def describe_proxy(facts: ClusterFacts) -> Object:
    """Returns kube-proxy's settings, as far as they are not the defaults."""
    given = read_settings("kube-proxy", facts.read("kube-proxy", "config.conf"), "KubeProxyConfiguration")
    pods = section(facts.kubeadm_config, "networking").get("podSubnet")
    usual = flatten(_KUBEADMS_PROXY_SETTINGS | {"clusterCIDR": pods})
    return nest(
        {
            path: value
            for path, value in flatten(given).items()
            if value != usual.get(path)
            and (
                value not in (0, "", "0", "0s", [])
                or _MEANT_IF_ZERO.fullmatch(path[-1])
                or "featureGates" in path
            )
        }
    )


def flatten(settings: Mapping[str, Any], prefix: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Returns the values by their paths. A list counts as one value."""
    flat: dict[tuple[str, ...], Any] = {}
    for name, value in settings.items():
        flat |= flatten(value, (*prefix, name)) if isinstance(value, Mapping) else {(*prefix, name): value}
    return flat


def nest(flat: Mapping[tuple[str, ...], Any]) -> Object:
    settings: Object = {}
    for (*outer, last), value in sorted(flat.items()):
        holder = settings
        for name in outer:
            holder = holder.setdefault(name, {})
        holder[last] = copy(value)
    return settings
