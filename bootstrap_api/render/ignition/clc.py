"""Reads a Container Linux Config as a part."""

import json
import re
from typing import Any

from bootstrap_api import limits
from bootstrap_api.render.ignition import shared_fields as shared
from bootstrap_api.render.ignition.merge import concatenate
from bootstrap_api.render.ignition.reading import (
    TEXTS,
    At,
    boolean,
    checked,
    list_of,
    matching,
    record,
    refused,
    text,
)
from bootstrap_api.render.ignition.rules import SPEC_3
from bootstrap_api.render.inputs import without_empty

Entry = dict[str, Any]

_DIMENSION = re.compile(r"(\d{1,15})(?:\.(\d{1,9}))?(?:([KMGTP])i?)?B")
_IN_QUOTED_SETTING = str.maketrans({"\\": r"\\", '"': r"\"", "%": "%%"})
_PARTITION_TYPES = {
    "linux_filesystem_data": "0fc63daf-8483-4772-8e79-3d69d8477de4",
    "raid_containing_root": "be9067b9-ea49-4f15-b4f6-f36f8c9e1818",
    "raid_partition": "a19d880f-05fc-4d3b-a006-743f0f84911e",
    "swap_partition": "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f",
}
_UPDATE_SETTINGS = {
    "server": "SERVER",
    "pcrPolicyServer": "PCR_POLICY_SERVER",
    "downloadUser": "DOWNLOAD_USER",
    "downloadPassword": "DOWNLOAD_PASSWORD",
    "machineAlias": "MACHINE_ALIAS",
}
_LOCKSMITH_SETTINGS = {
    "rebootStrategy": "REBOOT_STRATEGY",
    "windowStart": "LOCKSMITHD_REBOOT_WINDOW_START",
    "windowLength": "LOCKSMITHD_REBOOT_WINDOW_LENGTH",
    "group": "LOCKSMITHD_GROUP",
    "etcdEndpoints": "LOCKSMITHD_ENDPOINT",
    "etcdCafile": "LOCKSMITHD_ETCD_CAFILE",
    "etcdCertfile": "LOCKSMITHD_ETCD_CERTFILE",
    "etcdKeyfile": "LOCKSMITHD_ETCD_KEYFILE",
}


def _hash(entry: Entry, at: At) -> str | None:
    return shared.digest(f"{entry.get('function')}-{entry.get('sum')}", at) if any(entry.values()) else None


def _contents(entry: Entry, at: At) -> Entry:
    remote = without_empty(entry.get("remote", {}))
    if "url" in remote and entry.get("inline"):
        raise ValueError("takes inline or remote.url, not both")
    if "url" not in remote and "compression" in remote:
        raise ValueError("has remote.compression, but no remote.url")
    return {"source": remote.pop("url", entry.get("inline", "").encode()), **remote}


def _file(entry: Entry, at: At) -> Entry:
    if "mode" not in entry:
        at.warn("has no mode, and gets 0644")
    resource = entry.pop("contents", {"source": b""})
    if not entry.pop("append", False):
        return {"mode": 0o644, "overwrite": True, **entry, "contents": resource}
    if entry.pop("overwrite", False):
        raise ValueError("cannot both append and overwrite")
    return {"mode": 0o644, **entry, "append": [resource]}


def _directory(entry: Entry, at: At) -> Entry:
    if "mode" not in entry:
        at.warn("has no mode, and gets 0755")
    return {"mode": 0o755, **entry}


def _mebibytes(dimension: str) -> int | None:
    if dimension in ("", "0"):
        return 0 if dimension else None
    found = _DIMENSION.fullmatch(dimension)
    if not found:
        raise ValueError("must be a size such as 512MiB or 10GiB")
    fraction, unit = found[2] or "", 1024 ** " KMGTP".index(found[3] or " ")
    size, rest = divmod(int(found[1] + fraction) * unit, limits.MIB * 10 ** len(fraction))
    if rest:
        raise ValueError("must be a whole number of MiB")
    return int(size)


def _partition(entry: Entry, at: At) -> Entry:
    return {f"{key}MiB" if key in ("size", "start") else key: value for key, value in entry.items()}


def _partition_type(value: Any, at: At) -> Any:
    return _PARTITION_TYPES.get(text(value, at)) or shared.GUID(value, at)


def _mount(entry: Entry, at: At) -> Entry:
    shared.check_filesystem_label(entry, at)
    if (create := entry.pop("create", None)) is None:
        return entry
    if entry.get("wipeFilesystem") or entry.get("options"):
        raise ValueError("takes create, or wipe_filesystem and options, not both")
    (at / "create").warn("is deprecated: use wipe_filesystem and options")
    return {**entry, "wipeFilesystem": create.get("force", False), "options": create.get("options", [])}


def _filesystem(entry: Entry, at: At) -> Entry:
    if ("mount" in entry) == ("path" in entry):
        raise ValueError("takes exactly one of mount and path")
    if "path" in entry and at.reading.version == SPEC_3:
        (at / "path").fault("has no counterpart in spec 3.3: describe the device under mount")
    return {"name": entry.pop("name", ""), **entry.pop("mount", {}), **entry}


def _unit(entry: Entry, at: At) -> Entry:
    if entry.pop("enable", False):
        (at / "enable").warn("is deprecated: use enabled")
        entry.setdefault("enabled", True)
    # In spec 3 these two would undo what an earlier entry said. Here they say nothing.
    unit = {key: value for key, value in entry.items() if value or key not in ("mask", "contents")}
    return shared.check_unit(unit, at)


def _user(entry: Entry, at: At) -> Entry:
    if "create" in entry:
        (at / "create").warn("is deprecated: set its fields on the user")
    create = entry.pop("create", {})
    if create.keys() & entry.keys():
        raise ValueError("sets a field both on the user and under create")
    return without_empty(entry | create)


def _references(entry: Entry, at: At) -> Entry:
    shared.check_references(entry, at)
    return {"merge": entry.pop("append", []), **entry}


def _update(entry: Entry, at: At) -> Entry:
    is_public = entry.get("group", "").lower() in ("stable", "beta", "alpha", "lts", "")
    if not is_public and not entry.get("server"):
        (at / "group").warn("is not a public channel, and no server is given")
    return without_empty(entry)


def _locksmith(entry: Entry, at: At) -> Entry:
    if bool(entry.get("windowStart")) != bool(entry.get("windowLength")):
        raise ValueError("takes window_start and window_length together")
    return entry


def _update_file(update: Entry, locksmith: Entry) -> list[Entry]:
    lines = [f"GROUP={update['group'].lower()}" if "group" in update else ""]
    lines += [f"{name}={update[key]}" for key, name in _UPDATE_SETTINGS.items() if key in update]
    lines += [
        f"{name}={json.dumps(locksmith[key], ensure_ascii=False)}"
        for key, name in _LOCKSMITH_SETTINGS.items()
        if key in locksmith
    ]
    contents = {"source": "\n".join(lines).encode()}
    file = {"path": "/etc/coreos/update.conf", "mode": 0o644, "overwrite": True, "contents": contents}
    return [file] if any(lines) else []


def _docker_unit(entry: Entry, at: At) -> Entry:
    flags = " ".join(entry.get("flags", ())).translate(_IN_QUOTED_SETTING)
    contents = f'[Service]\nEnvironment="DOCKER_OPTS={flags}"'
    dropin = {"name": "20-clct-docker.conf", "contents": shared.UNIT_TEXT(contents, at)}
    return {"name": "docker.service", "enabled": True, "dropins": [dropin]}


def _config(entry: Entry, at: At) -> Entry:
    entry.pop("version", None)
    files = _update_file(entry.pop("update", {}), entry.pop("locksmith", {}))
    units = [entry.pop("docker")] if "docker" in entry else []
    return concatenate(entry, {"storage": {"files": files}, "systemd": {"units": units}})


_LINE = matching(r"[^\r\n]*", "one line")
_VERIFICATION = record({"hash": record({"function": text, "sum": text}, then=_hash)})
_REFERENCE = record({"source": shared.url, "verification": _VERIFICATION}, ["source"])
_REMOTE = record({"url": shared.url, "compression": shared.COMPRESSION, "verification": _VERIFICATION})
_CONTENTS = record({"inline": text, "local": shared.LOCAL, "remote": _REMOTE}, then=_contents)
_ON_FILESYSTEM = {"filesystem": checked(lambda name: name or None)}
_NODE = {**shared.NODE, **_ON_FILESYSTEM, "mode": shared.mode}
_SIZE = checked(_mebibytes)
_PARTITION = record(
    {**shared.PARTITION, "size": _SIZE, "start": _SIZE, "type_guid": _partition_type}, then=_partition
)
_CREATE = record({"force": boolean, "options": TEXTS})
_MOUNT = record({**shared.FILESYSTEM, "create": _CREATE}, ["device", "format"], _mount)
_DROPINS = list_of(record(shared.DROPIN, ["name"]))
_NETWORK_UNIT = {
    "name": matching(r"[^/]+\.(?:link|netdev|network)", "a name ending in .link, .netdev or .network"),
    "contents": shared.UNIT_TEXT,
    "dropins": _DROPINS,
}
_STORAGE = {
    "disks": list_of(shared.disk(_PARTITION)),
    "raid": list_of(shared.RAID),
    "filesystems": list_of(record({"name": text, "mount": _MOUNT, "path": shared.PATH}, then=_filesystem)),
    "files": list_of(record({**_NODE, "contents": _CONTENTS, "append": boolean}, ["path"], _file)),
    "directories": list_of(record(_NODE, ["path"], _directory)),
    "links": list_of(record({**shared.LINK, **_ON_FILESYSTEM}, ["path", "target"])),
}
_IGNITION = {
    "config": record({"append": list_of(_REFERENCE), "replace": _REFERENCE}, then=_references),
    "timeouts": shared.TIMEOUTS,
    "security": record({"tls": record({"certificate_authorities": list_of(_REFERENCE)})}),
}
_PASSWD = {
    "users": list_of(record({**shared.USER, "create": record(shared.ACCOUNT)}, ["name"], _user)),
    "groups": list_of(record(shared.GROUP, ["name"])),
}
_UPDATE = ("group", "server", "pcr_policy_server", "download_user", "download_password", "machine_alias")
_LOCKSMITH = {
    **dict.fromkeys(("group", "etcd_endpoints", "etcd_cafile", "etcd_certfile", "etcd_keyfile"), _LINE),
    "reboot_strategy": matching(r"(?i)(?:reboot|etcd-lock|off)?", "reboot, etcd-lock or off"),
    "window_start": matching(
        r"(?i)(?:(?:(?:sun|mon|tue|wed|thu|fri|sat) +)?(?:[01]?\d|2[0-3]):[0-5]\d)?",
        "a time such as Thu 04:00",
    ),
    "window_length": matching(r"(?:\d++(?:\.\d++)?(?:h|ms?|[nuµ]?s))*+|0", "a duration such as 1h30m"),
}
_UNIT = record({**shared.UNIT, "enable": boolean, "dropins": _DROPINS}, ["name"], _unit)
_NOT_TRANSLATED = refused("is not supported: write its unit under systemd instead")

CONFIG = record(
    {
        "version": matching("0", "0 in a Container Linux Config; Butane also needs a variant"),
        "ignition": record(_IGNITION),
        "storage": record(_STORAGE),
        "systemd": record({"units": list_of(_UNIT)}),
        "networkd": record({"units": list_of(record(_NETWORK_UNIT, ["name"]))}),
        "passwd": record(_PASSWD),
        "update": record(dict.fromkeys(_UPDATE, _LINE), then=_update),
        "locksmith": record(_LOCKSMITH, then=_locksmith),
        "docker": record({"flags": list_of(_LINE)}, then=_docker_unit),
        "etcd": _NOT_TRANSLATED,
        "flannel": _NOT_TRANSLATED,
    },
    then=_config,
)
