"""Compares a control plane's static pods with those that kubeadm would write at its next upgrade."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cryptography import x509

from bootstrap_api.client.importing.facts import ClusterFacts, HostFacts, Notes
from bootstrap_api.client.importing.kubelet import flatten, read_flags
from bootstrap_api.errors import Refusal
from bootstrap_api.render.named_files import WRITTEN_BY_THE_PROGRAM, is_made_by_kubeadm, list_host_paths
from bootstrap_api.render.profile.kubelet import PATCHES
from bootstrap_api.schema.endpoint import parse_endpoint
from bootstrap_api.schema.nodes import Object
from bootstrap_api.schema.paths import section
from bootstrap_api.schema.reading.documents import load_yaml

_FOLDER = "/etc/kubernetes/manifests"
# Each pod, and where a ClusterConfiguration has its settings.
_COMPONENTS = {
    "kube-apiserver": ("apiServer",),
    "kube-controller-manager": ("controllerManager",),
    "kube-scheduler": ("scheduler",),
    "etcd": ("etcd", "local"),
}
_FLAGS_OF_A_JOIN = ("initial-cluster", "initial-cluster-state")
_OF_THE_SYSTEM = re.compile(
    r"/(etc/?)?|/(dev|proc|run|sys|usr/share|var/(lib/etcd|log|run)|etc/(ca-certificates|pki|ssl/certs))(/.*)?"
    r"|/etc/(hosts|localtime|resolv\.conf|timezone)|/usr/local/share/ca-certificates.*|/etc/kubernetes(/pki)?/?"
)


class _Pod(NamedTuple):
    flags: dict[str, list[str]]
    volumes: dict[str, Object]  # those from the host, each as `extraVolumes` has it
    others: dict[tuple[str, ...], Any]


def _read_pod(host: HostFacts, name: str, text: str) -> _Pod:
    try:
        if not (pod := load_yaml(text)):
            return _Pod({}, {}, {})
        spec, flags = pod["spec"], dict[str, list[str]]()
        container, *more = spec.pop("containers")
        for flag, value in read_flags(map(str, container.pop("command", ()))):
            flags.setdefault(flag, []).append(value)
        mounts = {each["name"]: each for each in container.pop("volumeMounts", None) or ()}
        volumes = {}
        for volume in spec.pop("volumes", None) or ():
            mount = mounts.get(volume["name"], {})
            if "hostPath" in volume and mount and mount.keys() <= {"name", "mountPath", "readOnly"}:
                place = {"hostPath": volume["hostPath"]["path"], "pathType": volume["hostPath"].get("type")}
                volumes[volume["name"]] = {key: value for key, value in (mount | place).items() if value}
            else:
                spec[f"volumes[{volume['name']}]"] = [volume, mount]
        container["env"] = {each["name"]: [each] for each in container.get("env") or ()}
        others = {**container, **spec, "containers": more, "metadata": pod["metadata"]}
        return _Pod(
            flags, volumes, {path: value for path, value in flatten(others).items() if value is not None}
        )
    except (Refusal, AttributeError, LookupError, TypeError, ValueError):
        raise Refusal(f"{host.name}: {_FOLDER}/{name}.yaml is no pod that can be read.") from None


def _read_running(host: HostFacts, name: str) -> _Pod:
    return _read_pod(host, name, host.read(f"{_FOLDER}/{name}.yaml"))


def find_server(host: HostFacts) -> Object:
    """Returns the host and the port of its API server."""
    flags = _read_running(host, "kube-apiserver").flags
    if not (address := flags.get("advertise-address", [""])[-1]):
        raise Refusal(f"{host.name} is labelled as a control plane, and has no API server in {_FOLDER}.")
    address = f"[{address}]" if ":" in address else address
    return parse_endpoint(f"{address}:{flags.get('secure-port', ['6443'])[-1]}")


def find_image(host: HostFacts) -> str:
    return str(_read_running(host, "kube-apiserver").others.get(("image",), ""))


def describe_rendering(facts: ClusterFacts, host: HostFacts) -> list[str]:
    """Returns kubeadm's configuration for this host, and the phases that write its pods."""
    server, cluster = find_server(host), facts.kubeadm_config
    init = {
        "apiVersion": cluster["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": server["host"], "bindPort": server["port"]},
        "nodeRegistration": {"name": host.name, "criSocket": "unix:///run/unused.sock"},
        **({"patches": {"directory": PATCHES}} if host.list_files(PATCHES) else {}),
    }
    phases = ["control-plane all", *["etcd local"] * (not section(cluster, "etcd", "external"))]
    return [f"{json.dumps(init)}\n---\n{json.dumps(cluster)}\n", *phases]


def list_named_files(facts: ClusterFacts, host: HostFacts) -> list[str]:
    """Returns the files and folders that its pods' flags and volumes name, other than kubeadm's own."""
    paths = []
    for name in _COMPONENTS:
        pod = _read_running(host, name)
        flags = [{"name": flag, "value": value} for flag, values in pod.flags.items() for value in values]
        named = {"extraArgs": flags, "extraVolumes": list(pod.volumes.values())}
        paths += [path for field, path in list_host_paths("", named) if "extraArgs" in field]
        written = [v for flag in (*WRITTEN_BY_THE_PROGRAM, "data-dir") for v in pod.flags.get(flag, ())]
        for volume in pod.volumes.values():
            if not any(f"{path}/".startswith(f"{volume['mountPath'].rstrip('/')}/") for path in written):
                paths.append(volume["hostPath"])
        paths = [path for path in paths if path not in written]
    keys = facts.certificates
    return [
        path
        for path in dict.fromkeys(map(posixpath.normpath, paths))
        if not (
            _OF_THE_SYSTEM.fullmatch(path) or path in (keys, f"{keys}/etcd") or is_made_by_kubeadm(path, keys)
        )
    ]


def locate_certificate(facts: ClusterFacts) -> str:
    return f"{facts.certificates}/apiserver.crt"


def carry_names(facts: ClusterFacts, settings: Object, endpoint: str, advice: Notes) -> None:
    """Adds the names to `settings` that an API server's certificate was given by hand."""
    domain = section(facts.kubeadm_config, "networking").get("dnsDomain", "cluster.local")
    usual = {"kubernetes", "kubernetes.default", "kubernetes.default.svc", f"kubernetes.default.svc.{domain}"}
    usual |= {endpoint, str(facts.services[1]), *section(settings, "apiServer").get("certSANs", ())}
    added = set[str]()
    for host in facts.control_planes:
        with suppress(ValueError, x509.ExtensionNotFound):
            certificate = x509.load_pem_x509_certificate(host.read(locate_certificate(facts)).encode())
            found = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            added |= {str(name.value) for name in found} - usual - {host.name, find_server(host)["host"]}
    if added:
        settings.setdefault("apiServer", {}).setdefault("certSANs", []).extend(sorted(added))
        advice.add(
            f"The API server's certificate also has {', '.join(sorted(added))}, and so has certSANs now."
        )


def carry_edits(facts: ClusterFacts, settings: Object, losses: Notes, advice: Notes) -> None:
    """Adds to `settings` the flags and volumes that all control planes got by hand. Names other edits."""
    hosts = [host for host in facts.control_planes if host.ssh]
    for host in hosts:
        own = {f"{_FOLDER}/{name}.yaml" for name in _COMPONENTS}
        for path in host.list_files(_FOLDER):
            if path not in own and not posixpath.basename(path).startswith("."):
                losses.add(f"The static pod {path} stays as it is, and a new host does not get it.", host)
        if error := host.said.get("kubeadm-errors"):
            losses.add(
                f"An upgrade undoes any edit in {_FOLDER}, and kubeadm could not show them: {error}", host
            )
    if not hosts or any(host.said.get("kubeadm-errors") for host in hosts):
        return
    for name, keys in _COMPONENTS.items():
        pods = [
            (host, _read_running(host, name), _read_pod(host, name, host.said[f"rendered/{name}.yaml"]))
            for host in hosts
            if f"rendered/{name}.yaml" in host.said
        ]
        carried = list(_carry(name, keys, pods, settings)) if pods else []
        if carried:
            advice.add(
                f"{name} has {', '.join(carried)} by an edit of its pod. The manifests have that now, and "
                "kubeadm-config gets it, so that an upgrade keeps it."
            )
        for host, running, rendered in pods:
            if undone := [each for each in _list_edits(running, rendered) if each not in carried]:
                losses.add(
                    f"An upgrade undoes the edits to {', '.join(undone)} in {_FOLDER}/{name}.yaml. To keep "
                    f"them, write a patch for kubeadm into {PATCHES} on the host, and import again.",
                    host,
                )


def _list_edits(running: _Pod, rendered: _Pod) -> list[str]:
    flags = _list_changed(running.flags, rendered.flags)
    volumes = [name for name, volume in running.volumes.items() if volume != rendered.volumes.get(name)]
    return [
        *(f"--{flag}" for flag in flags if flag not in _FLAGS_OF_A_JOIN),
        *(f"the volume {name}" for name in volumes),
        *(".".join(path) for path in _list_changed(running.others, rendered.others)),
    ]


def _list_changed(one: Mapping[Any, Any], other: Mapping[Any, Any]) -> list[Any]:
    return sorted(key for key in {*one, *other} if one.get(key) != other.get(key))


def _carry(
    name: str, keys: Sequence[str], pods: Sequence[tuple[HostFacts, _Pod, _Pod]], settings: Object
) -> Iterator[str]:
    """What kubeadm-config has with another value is not carried, since the service would leave that alone."""
    host, first, rendered = pods[0]

    def add(kind: str, item: str, entries: list[Object]) -> bool:
        if any(each["name"] == item for each in section(settings, *keys).get(kind, ())):
            return False
        holder = settings
        for key in keys:
            holder = holder.setdefault(key, {})
        holder.setdefault(kind, []).extend(entries)
        return True

    own = re.compile(rf"(?<![\d.]){re.escape(find_server(host)['host'])}(?![\d.])")
    for flag, values in first.flags.items():
        is_shared = all(pod.flags.get(flag) == values for _, pod, _ in pods) and not own.search(
            " ".join(values)
        )
        is_edit = values != rendered.flags.get(flag) and flag not in _FLAGS_OF_A_JOIN
        if is_shared and is_edit and add("extraArgs", flag, [{"name": flag, "value": v} for v in values]):
            yield f"--{flag}"
    for title, volume in first.volumes.items() if name != "etcd" else ():
        is_shared = all(pod.volumes.get(title) == volume for _, pod, _ in pods)
        if is_shared and volume != rendered.volumes.get(title) and add("extraVolumes", title, [volume]):
            yield f"the volume {title}"
