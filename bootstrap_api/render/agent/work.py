"""Writes one step's work for an agent. templates/agent/ reads it."""

import json
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from bootstrap_api.render import yaml_text
from bootstrap_api.render.bootstrap import check_inputs
from bootstrap_api.render.describe import describe_config
from bootstrap_api.render.file_encodings import Inflater, unwrap
from bootstrap_api.render.host import Kubeadm
from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import Inputs, Path, Profile, RenderError, refuse_faults
from bootstrap_api.render.installed.placeholders import Placeholders
from bootstrap_api.render.jinja.scope import Budget
from bootstrap_api.render.jinja.templates import write_jinja
from bootstrap_api.render.kubeadm import translate_spec
from bootstrap_api.render.parts import digest_part
from bootstrap_api.render.profile.documents import amend_kubeadm
from bootstrap_api.render.profile.flags import read_flags
from bootstrap_api.render.profile.preparation import add_preparation
from bootstrap_api.schema.formats import encode_base64
from bootstrap_api.schema.paths import section

Values = Mapping[str, str | bytes]

_FILE = re.compile(r"config\.files\[(.*)\]", re.DOTALL)
_KUBELET_FLAG = re.compile(r"config\.\w+\.nodeRegistration\.kubeletExtraArgs\[(.*)\]", re.DOTALL)
_SIGNING = ("certificateValidityPeriodDays", "encryptionAlgorithm")
_REGISTRY = "profile.mirrors.registries."
_PROFILES_FLAGS = {"config-dir", "resolv-conf"}
_CHOSEN_ON_THE_HOST = ("0.0.0.0", "::")  # for `node-ip`, under a virtual IP


def write_work(values: Values) -> str:
    return "".join(f"{name} {encode_base64(value)}\n" for name, value in values.items()) + "end\n"


def write_renewal_config(settings: Mapping[str, Any], version: str) -> str:
    """Writes what kubeadm reads of a clusterConfiguration to sign certificates. Raises RenderError.

    The host adds its `certificatesDir`.
    """
    read = {key: settings[key] for key in _SIGNING if key in settings}
    read["etcd"] = {"external": section(settings, "etcd", "external")}
    read["featureGates"] = {
        k: v for k, v in section(settings, "featureGates").items() if k == "PublicKeysECDSA"
    }
    found = translate_spec(Path.INIT, {"clusterConfiguration": read}, version)
    refuse_faults(found.faults)
    # Without these two, kubeadm would ask the internet for a version, and need a default route.
    fixed = {"kubernetesVersion": version, "controlPlaneEndpoint": "127.0.0.1"}
    kind = {"apiVersion": found.api_version, "kind": "ClusterConfiguration"}
    return yaml_text.dump({**kind, **found.documents["ClusterConfiguration"], **fixed}, jinja=False)


def find_path(field: str) -> str:
    """Returns the path of the file that a field of the applied record stands for, if it does."""
    return found[1] if (found := _FILE.fullmatch(field)) else ""


class RunningHost:
    """The values that bring a host to these inputs, for the fields that differ. It raises RenderError."""

    def __init__(self, inputs: Inputs, fields: Collection[str]) -> None:
        assert inputs.profile
        self._fields, self._inflater = fields, Inflater()
        self._has_placeholders = inputs.spec.get("format") != "ignition"
        self.changes_kubelet_file = any(field.startswith("profile.kubelet.") for field in fields)
        if self.changes_kubelet_file:  # empty settings take the place of the old ones
            spec = {"kubelet": {}, **inputs.profile.spec}
            inputs = replace(inputs, profile=Profile(inputs.profile.name, spec))
        configuration = check_inputs(inputs)
        kind = "InitConfiguration" if inputs.path is Path.INIT else "JoinConfiguration"
        node = {"apiVersion": configuration.api_version, "kind": kind, "controlPlane": {}}
        host = describe_config(inputs, Kubeadm("join", ({**node, **configuration.documents[kind]},)))
        self._files, bare = host.files, replace(host, files=())
        own_paths = {file.path for file in host.files if not file.append}
        amended = amend_kubeadm(bare, inputs)
        self._node = amended.kubeadm.documents[0]
        self._kubelet_files = [file for file in amended.files if file.path not in own_paths]
        self._profile_files = [f for f in add_preparation(bare, inputs).files if f.path not in own_paths]

    @property
    def registration(self) -> Mapping[str, Iterable[str]]:
        return section(self._node, "nodeRegistration")

    @property
    def patches(self) -> str:
        return str(section(self._node, "patches").get("directory", ""))

    def describe_profile(self, *, with_kubelet: bool = False) -> Values:
        """The profile's programs and settings, without the mirrors of the registries that it has dropped."""
        registries = (field.removeprefix(_REGISTRY) for field in self._fields if field.startswith(_REGISTRY))
        paths = {f"/etc/containerd/certs.d/{registry}/hosts.toml" for registry in registries}
        gone = paths - {file.path for file in (*self._profile_files, *self._files)}
        files = [*self._profile_files, *(self._kubelet_files if with_kubelet else ())]
        return {**self._describe_files("profile", files), **_describe_gone(gone)}

    def describe_files(self, *, with_kubelet: bool = False) -> Values:
        paths = set(filter(None, map(find_path, self._fields)))
        files = [file for file in self._files if file.path in paths]
        written = [*files, *(self._kubelet_files if with_kubelet and self.changes_kubelet_file else ())]
        return {**self._describe_files("file", written), **_describe_gone(paths - {f.path for f in files})}

    def describe_kubelet_flags(self) -> Values:
        names = {found[1] for field in self._fields if (found := _KUBELET_FLAG.fullmatch(field))}
        given = self.registration.get("kubeletExtraArgs")
        flags = read_flags(given)  # type: ignore[arg-type]
        if self.changes_kubelet_file:
            names |= _PROFILES_FLAGS & flags.keys()
        names -= {"node-ip"} if flags.get("node-ip") in _CHOSEN_ON_THE_HOST else set()
        pairs = [(f["name"], f.get("value", "")) for f in given] if isinstance(given, list) else flags.items()
        added = " ".join(f"--{name}={value}" for name, value in pairs if name in names)
        dropped = "\n".join(f"--{name}" for name in sorted(names))
        return {"dropped-flags": dropped, **self._describe_text("added-flags", added, is_quoted=True)}

    def _describe_files(self, prefix: str, files: Iterable[File]) -> Values:
        values: dict[str, str | bytes] = {}
        for number, file in enumerate(files):
            name, content = f"{prefix}.{number:05}", file.content
            assert not isinstance(content, tuple)
            try:
                if isinstance(content, str) and not file.encoding:
                    values |= self._describe_text(f"{name}.content", content)
                else:
                    data = unwrap(content, file.encoding)
                    is_packed = file.encoding.startswith("gzip")
                    values[f"{name}.content"] = self._inflater.inflate(data) if is_packed else data
            except ValueError as error:
                raise RenderError(f"{file.origin or file.path}: {error}") from None
            values[f"{name}.path"] = posixpath.join("/", file.path)
            values[f"{name}.mode"] = f"{0o644 if file.mode is None else file.mode:04o}"
            values[f"{name}.owner"] = f"{file.user or 'root'}:{file.group or 'root'}"
        return values

    def _describe_text(self, name: str, text: str, *, is_quoted: bool = False) -> Values:
        """The agent fills in the host's name itself, and asks cloud-init for any other placeholder."""

        def quote(piece: str) -> str:
            return json.dumps(piece, ensure_ascii=False)[1:-1] if is_quoted else piece  # as kubeadm does

        if not self._has_placeholders:
            return {name: quote(text)}
        placeholders = Placeholders(salt := digest_part(text)[:12])
        try:
            marked = placeholders.mark(text)
        except RenderError:
            return {f"{name}.jinja": write_jinja(text, Budget(), quote)}
        return {name: quote(marked), **({f"{name}.salt": salt} if f"-{salt}@" in marked else {})}


def _describe_gone(paths: Iterable[str]) -> Values:
    return {f"gone.{number:05}.path": posixpath.join("/", path) for number, path in enumerate(sorted(paths))}
