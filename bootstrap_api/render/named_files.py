"""The files on a host that the flags and volumes of its control plane name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

WRITTEN_BY_THE_PROGRAM = ("audit-log-path", "log-dir", "log-file")
_MADE_BY_KUBEADM = re.compile(
    r"/etc/kubernetes/pki/(ca|sa|apiserver(-(etcd|kubelet)-client)?|front-proxy-(ca|client)"
    r"|etcd/(ca|server|peer|healthcheck-client))\.(crt|key|pub)"
    r"|/etc/kubernetes/(controller-manager|scheduler)\.conf"
)
_MADE_IF_MISSING = ("", "DirectoryOrCreate", "FileOrCreate")


def is_made_by_kubeadm(path: str, certificates: str = "/etc/kubernetes/pki") -> bool:
    return bool(_MADE_BY_KUBEADM.fullmatch(path.replace(f"{certificates}/", "/etc/kubernetes/pki/", 1)))


def list_host_paths(name: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields each field of a component that needs something on the host, with its path there."""
    volumes = settings.get("extraVolumes", ())
    for volume in volumes:
        if volume.get("pathType", "") not in _MADE_IF_MISSING:
            yield f"{name}.extraVolumes[{volume['name']}]", volume["hostPath"]
    for flag in settings.get("extraArgs", ()):
        if flag.get("value", "").startswith("/") and flag["name"] not in WRITTEN_BY_THE_PROGRAM:
            for path in re.split("[,:]", flag["value"]):  # as in a certificate, its key and their names
                if path.startswith("/"):
                    yield f"{name}.extraArgs[{flag['name']}]", _find_on_host(PurePosixPath(path), volumes)


def _find_on_host(path: PurePosixPath, volumes: Sequence[Mapping[str, Any]]) -> str:
    for volume in sorted(volumes, key=lambda volume: -len(volume["mountPath"])):
        if path.is_relative_to(volume["mountPath"]):
            return str(volume["hostPath"] / path.relative_to(volume["mountPath"]))
    return str(path)
