"""Reads a Butane config as a part."""

import re
from dataclasses import replace
from typing import Any

from bootstrap_api.render.ignition import shared_fields as shared
from bootstrap_api.render.ignition.merge import concatenate
from bootstrap_api.render.ignition.mounts import Mount, escape_path
from bootstrap_api.render.ignition.reading import (
    TEXTS,
    At,
    Reader,
    boolean,
    integer,
    list_of,
    matching,
    record,
    refused,
    text,
)

Entry = dict[str, Any]

_VERSIONS = {"fcos": r"1\.[0-7]\.0", "flatcar": r"1\.[01]\.0"}


def _resource(entry: Entry, at: At) -> Entry | None:
    if "inline" in entry:
        if "source" in entry or entry.get("compression"):
            raise ValueError("takes inline without source or compression")
        entry["source"] = entry.pop("inline").encode()
    if "source" not in entry and any(entry.values()):
        raise ValueError("needs source or inline")
    over_http = isinstance(entry.get("source"), str) and entry["source"].startswith("http")
    if entry.get("httpHeaders") and not over_http:
        (at / "http_headers").fault("need an http or https source")
    return entry if "source" in entry else None


def _file(entry: Entry, at: At) -> Entry:
    if entry.get("overwrite") and "contents" not in entry:
        (at / "overwrite").fault("needs contents")
    return entry


def _partition(entry: Entry, at: At) -> Entry:
    described = entry.keys() & {"label", "guid", "typeGuid", "startMiB", "sizeMiB"}
    if entry.get("shouldExist") is False and described:
        raise ValueError("takes only a number with should_exist: false")
    return entry


def _format(value: Any, at: At) -> Any:
    return "none" if value == "none" else shared.FILESYSTEM["format"](value, at)


def _filesystem(entry: Entry, at: At) -> Entry:
    shared.check_filesystem_label(entry, at)
    if "format" not in entry and any(value for key, value in entry.items() if key != "device"):
        raise ValueError("needs a format")
    if entry.pop("withMountUnit", False):
        swap = entry["format"] == "swap"
        if not swap and "path" not in entry:
            raise ValueError("needs a path for with_mount_unit")
        where, kind = ("", "") if swap else (entry["path"], entry["format"])
        entry["mount"] = Mount(entry["device"], where, kind, tuple(entry.get("mountOptions", ())))
    return entry


def _mount_unit(mount: Mount, needs_network: bool) -> Entry:
    if needs_network:
        mount = replace(mount, options=(*mount.options, "_netdev"))
    check = f"systemd-fsck@{escape_path(mount.what)}.service"
    start = f"[Unit]\nRequires={check}\nAfter={check}\n" if mount.where else ""
    target = "swap" if not mount.where else "remote-fs" if needs_network else "local-fs"
    contents = f"{start}{mount.section()}[Install]\nRequiredBy={target}.target\n"
    return {"name": mount.unit_name, "enabled": True, "contents": contents}


def _clevis(entry: Entry, at: At) -> Entry:
    if entry.get("custom") and any(value for key, value in entry.items() if key != "custom"):
        raise ValueError("takes custom alone")
    return entry


def _kernel_arguments(entry: Entry, at: At) -> Entry:
    if set(entry.get("shouldExist", ())) & set(entry.get("shouldNotExist", ())):
        raise ValueError("has an argument in both of its lists")
    return entry


def _config(entry: Entry, at: At) -> Entry:
    if not re.fullmatch(_VERSIONS[entry.pop("variant")], entry.pop("version")):
        (at / "version").fault("must be 1.0.0 to 1.7.0 for fcos, or 1.0.0 or 1.1.0 for flatcar")
    storage = entry.get("storage", {})
    unlocked_by_tang = {
        prefix + volume["name"]
        for volume in storage.get("luks", ())
        for prefix in ("/dev/mapper/", "/dev/disk/by-id/dm-name-")
        if volume.get("clevis", {}).get("tang")
    }
    mounts = [
        filesystem.pop("mount") for filesystem in storage.get("filesystems", ()) if "mount" in filesystem
    ]
    units = [_mount_unit(mount, mount.what in unlocked_by_tang) for mount in mounts]
    return concatenate({"systemd": {"units": units}}, entry)


def _named(fields: dict[str, Reader], then: Reader | None = None) -> Reader:
    return list_of(record(fields, ["name"], then))


_TOO_NEW = refused("is not supported: it needs a later Ignition spec than 3.3")
_NOT_TRANSLATED = refused("is not supported: write out the storage entries that it stands for")
_HTTP_URL = matching(r"https?://\S+", "an http or https URL")
_RESOURCE = record(
    {
        "source": shared.url,
        "inline": text,
        "local": shared.LOCAL,
        "compression": shared.COMPRESSION,
        "http_headers": _named({"name": text, "value": matching(r".+", "one line, not empty")}),
        "verification": record({"hash": shared.digest}),
    },
    then=_resource,
)
_PARTITION = {
    **shared.PARTITION,
    **dict.fromkeys(("resize", "should_exist", "wipe_partition_entry"), boolean),
    "size_mib": integer,
    "start_mib": integer,
    "type_guid": shared.GUID,
}
_FILESYSTEM = {
    **shared.FILESYSTEM,
    "format": _format,
    "path": shared.PATH,
    "mount_options": TEXTS,
    "with_mount_unit": boolean,
}
_CUSTOM_PIN = {
    "config": text,
    "needs_network": boolean,
    "pin": matching("tpm2|tang|sss", "tpm2, tang or sss"),
}
_CLEVIS = {
    "custom": record(_CUSTOM_PIN, ["config", "pin"]),
    "tang": list_of(
        record({"url": _HTTP_URL, "thumbprint": text, "advertisement": _TOO_NEW}, ["url", "thumbprint"])
    ),
    "threshold": integer,
    "tpm2": boolean,
}
_LUKS = {
    **dict.fromkeys(("cex", "discard", "open_options"), _TOO_NEW),
    "name": matching(r"[^/]+", "a name without a slash"),
    "device": shared.PATH,
    "label": matching(r"[ -~]{0,47}", "at most 47 ASCII characters"),
    "uuid": text,
    "options": TEXTS,
    "wipe_volume": boolean,
    "key_file": _RESOURCE,
    "clevis": record(_CLEVIS, then=_clevis),
}
_FILE = {**shared.NODE, "mode": shared.mode, "contents": _RESOURCE, "append": list_of(_RESOURCE)}
_STORAGE = {
    "disks": list_of(shared.disk(record(_PARTITION, then=_partition))),
    "raid": list_of(shared.RAID),
    "luks": list_of(record(_LUKS, ["name", "device"])),
    "filesystems": list_of(record(_FILESYSTEM, ["device"], _filesystem)),
    "files": list_of(record(_FILE, ["path"], _file)),
    "directories": list_of(record({**shared.NODE, "mode": shared.mode}, ["path"])),
    "links": list_of(record(shared.LINK, ["path", "target"])),
    "trees": shared.LOCAL,
}
_IGNITION = {
    "config": record({"merge": list_of(_RESOURCE), "replace": _RESOURCE}, then=shared.check_references),
    "timeouts": shared.TIMEOUTS,
    "security": record({"tls": record({"certificate_authorities": list_of(_RESOURCE)})}),
    "proxy": record({"http_proxy": _HTTP_URL, "https_proxy": _HTTP_URL, "no_proxy": TEXTS}),
}
_PASSWD = {
    "users": _named({**shared.USER, "should_exist": boolean, "ssh_authorized_keys_local": shared.LOCAL}),
    "groups": _named({**shared.GROUP, "should_exist": boolean}),
}
_DROPINS = _named({**shared.DROPIN, "contents_local": shared.LOCAL})
_UNITS = _named({**shared.UNIT, "contents_local": shared.LOCAL, "dropins": _DROPINS}, shared.check_unit)

CONFIG = record(
    {
        "variant": matching("|".join(_VERSIONS), "flatcar or fcos"),
        "version": text,
        "ignition": record(_IGNITION),
        "kernel_arguments": record(
            {"should_exist": TEXTS, "should_not_exist": TEXTS}, then=_kernel_arguments
        ),
        "passwd": record(_PASSWD),
        "storage": record(_STORAGE),
        "systemd": record({"units": _UNITS}),
        "boot_device": _NOT_TRANSLATED,
        "grub": _NOT_TRANSLATED,
    },
    ["variant", "version"],
    _config,
)
