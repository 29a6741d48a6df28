"""What may be shown of bootstrap data.

The data is parsed, and only what is named here is copied out. File contents, commands, unit texts, URLs
and password hashes never are: anything may have been typed into them.
"""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes

import yaml

from bootstrap_api.errors import Refusal
from bootstrap_api.render import cloud_config, kubeadm_fields
from bootstrap_api.render.ignition.rules import KUBEADM_PATH
from bootstrap_api.schema.formats import decode_base64
from bootstrap_api.schema.kubeadm import kubeadm_settings
from bootstrap_api.schema.nodes import ListOf, MapOf, Node, Record
from bootstrap_api.schema.paths import section
from bootstrap_api.schema.reading.yaml_stream import read_stream
from bootstrap_api.schema.redaction import REDACTED, redact, redact_text

# The fields that the service writes, and the schema that knows which of them are secret.
_KUBEADM_KINDS = {
    "ClusterConfiguration": (kubeadm_fields.CLUSTER, kubeadm_settings.CLUSTER_CONFIGURATION),
    "InitConfiguration": (kubeadm_fields.INIT, kubeadm_settings.INIT_CONFIGURATION),
    "JoinConfiguration": (kubeadm_fields.JOIN, kubeadm_settings.JOIN_CONFIGURATION),
}
_PLAIN_ANYWHERE = dict.fromkeys(
    ("apiVersion", "kind", "timeout", "timeoutForControlPlane"), kubeadm_fields.Field()
)
# What the renderer puts around a user's Jinja, so that its value cannot break the YAML.
_JINJA_WRAPPING = re.compile(
    r"\{% set v %\}"
    r"|\{% endset %\}(?:\{\{ \(v\|tojson\)\[1:-1\] \}\}|\{% for c in v %\}.{0,60}?\{% endfor %\})"
)
# How `render_kubeadm_files` writes a file: as text or as base64, and then its mode.
_SCRIPT_START = ("#!/bin/sh\n", "## template: jinja\n#!/bin/sh\n")
_SCRIPT_FILE = re.compile(
    r"^(?:cat >[^\n]* <<'=END='\n(?P<text>.*?)^=END=|printf %s '(?P<base64>[^']*)' [^\n]*)\n"
    r"chmod (?P<mode>\d+) -- (?P<path>[^\n]*)",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class File:
    path: str
    mode: str
    owner: str
    size: int | None  # of the content as it is carried; unknown for one that the host downloads


@dataclass
class Outline:
    size: int
    files: list[File] = field(default_factory=list)
    users: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    commands: int = 0
    kubeadm: str = ""


def outline_data(*parts: str) -> Outline:
    """Only for data that the service generated, whose outer form is therefore known.

    Under a profile and a stub it has two parts: the preparation, and a script with the files for kubeadm.
    """
    outline = Outline(sum(len(text.encode()) for text in parts))
    for text in parts:
        if text.startswith(_SCRIPT_START):
            _read_script(text, outline)
        elif text.startswith("{"):
            _read_ignition(json.loads(text), outline)
        else:
            _read_cloud_config(yaml.load(text, yaml.CSafeLoader), outline)
    return outline


def _read_script(script: str, outline: Outline) -> None:
    for file in _SCRIPT_FILE.finditer(script):
        content = file["text"].encode() if file["text"] else decode_base64(file["base64"] or "") or b""
        path = "".join(shlex.split(file["path"]))
        outline.files.append(File(redact_text(path), file["mode"].zfill(4), "root:root", len(content)))
        if path in (KUBEADM_PATH, *cloud_config.KUBEADM_PATHS.values()):
            outline.kubeadm = _mask_kubeadm(content)


def _read_cloud_config(config: Mapping[str, Any], outline: Outline) -> None:
    """A profile's `cloudConfig` is merged into it, so each module may have any form that cloud-init takes."""
    for file in config["write_files"]:
        text = file.get("content", "")
        content = (decode_base64(text) if "64" in file.get("encoding", "") else None) or text.encode()
        mode, owner = (_as_typed(str(file.get(key, ""))) for key in ("permissions", "owner"))
        size = None if "source" in file else len(content)
        outline.files.append(File(_as_typed(file["path"]), mode, owner, size))
        if file["path"] in cloud_config.KUBEADM_PATHS.values():
            outline.kubeadm = _mask_kubeadm(content)  # the service's own comes last
    outline.users = list(map(_as_typed, _name_users(config.get("users", []))))
    devices = [*config.get("disk_setup", ()), *(each.get("device") for each in config.get("fs_setup", ()))]
    outline.devices = list(dict.fromkeys(map(_as_typed, filter(None, devices))))
    outline.commands = len(config.get("bootcmd", ())) + len(config.get("runcmd", ()))


def _name_users(users: str | Mapping[str, Any] | list[Any]) -> Iterator[str]:
    for user in [users] if isinstance(users, str) else users:
        if isinstance(user, list):
            yield from user
        elif name := user.get("name") if isinstance(user, dict) else user:
            yield name


def _read_ignition(config: Mapping[str, Any], outline: Outline) -> None:
    storage = section(config, "storage")
    for file in storage.get("files", ()):
        appended = file["append"] if isinstance(file.get("append"), list) else []
        parts = [_inline_content(part) for part in (file.get("contents"), *appended) if part]
        size = None if None in parts else sum(len(part or b"") for part in parts)
        who = (section(file, key) for key in ("user", "group"))
        owner = ":".join(str(each.get("name", each.get("id", "root"))) for each in who)
        mode = f"{file['mode']:04o}" if "mode" in file else ""
        outline.files.append(File(redact_text(file["path"]), mode, redact_text(owner), size))
        if file["path"] == KUBEADM_PATH:
            outline.kubeadm += "".join(_mask_kubeadm(part) for part in parts if part)
    outline.users = [redact_text(user["name"]) for user in section(config, "passwd").get("users", ())]
    units = (unit for key in ("systemd", "networkd") for unit in section(config, key).get("units", ()))
    outline.units = [redact_text(unit["name"]) for unit in units]
    filesystems = (each.get("mount", each) for each in storage.get("filesystems", ()))
    devices = (each.get("device") for each in (*storage.get("disks", ()), *filesystems))
    outline.devices = list(dict.fromkeys(redact_text(device) for device in devices if device))


def _inline_content(resource: Mapping[str, Any]) -> bytes | None:
    head, _, body = resource.get("source", "data:,").partition(",")
    if not head.startswith("data:"):
        return None
    return decode_base64(body) if head.endswith(";base64") else unquote_to_bytes(body)


def show_yaml(documents: list[Any], **options: Any) -> str:
    options |= {"sort_keys": False, "allow_unicode": True, "width": 2**20}
    return str(yaml.dump_all(documents, Dumper=yaml.CSafeDumper, **options))


def _as_typed(text: str) -> str:
    return redact_text(_JINJA_WRAPPING.sub("", text))


def _mask_kubeadm(content: bytes) -> str:
    """An Ignition fragment may have put anything at kubeadm's path, so nothing is taken for granted."""
    try:
        documents = list(_mask_documents(content))
    except Refusal:
        return ""
    return show_yaml(documents, explicit_start=True)


def _mask_documents(content: bytes) -> Iterator[Any]:
    for document, _ in read_stream(content, keep_text=False):
        if isinstance(document, dict) and (known := _KUBEADM_KINDS.get(str(document.get("kind")))):
            shape, node = known
            yield redact(node, _keep_record(document, shape, node))


def _keep_record(record: dict[str, Any], shape: kubeadm_fields.Shape, node: Record) -> dict[str, Any]:
    known = {
        rule.name or key: (rule, node.fields.get(key)) for key, rule in {**_PLAIN_ANYWHERE, **shape}.items()
    }
    return {key: _keep(item, *known[key]) for key, item in record.items() if key in known}


def _keep(value: Any, rule: kubeadm_fields.Field, node: Node | None) -> Any:
    """A value of another form than the schema's would slip past its marks, so it is hidden whole."""
    match value, node:
        case _ if rule.flags:
            return _keep_flags(value)
        case list(), ListOf(item=inner):
            return [_keep(item, rule, inner) for item in value]
        case dict(), Record() as record if rule.shape:
            return _keep_record(value, rule.shape, record)
        case dict(), MapOf():  # feature gates
            return {key: item for key, item in value.items() if isinstance(item, bool)}
        case str(), _ if not rule.shape:
            return _JINJA_WRAPPING.sub("", value)
    return value if isinstance(value, int) and not rule.shape else REDACTED


def _keep_flags(flags: Any) -> list[dict[str, str]]:
    """As a list also for v1beta3, since that is the form in which the schema judges a flag's name."""
    if isinstance(flags, dict):
        flags = [{"name": name, "value": value} for name, value in flags.items()]
    return [
        {key: _JINJA_WRAPPING.sub("", flag[key]) for key in ("name", "value")}
        for flag in (flags if isinstance(flags, list) else ())
        if isinstance(flag, dict) and isinstance(flag.get("name"), str) and isinstance(flag.get("value"), str)
    ]
