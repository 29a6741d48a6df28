"""What Container Linux Config and Butane spell the same way."""

import base64
import re
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlsplit

from bootstrap_api.render.ignition import rules
from bootstrap_api.render.ignition.reading import (
    TEXTS,
    At,
    Reader,
    boolean,
    checked,
    integer,
    list_of,
    matching,
    record,
    refused,
    text,
)

_SCHEMES = {
    rules.SPEC_2: ("http", "https", "tftp", "s3", "oem", "data"),
    rules.SPEC_3: ("http", "https", "tftp", "s3", "gs", "data"),
}
_DATA_URL = re.compile(
    r"data:(?P<type>[^,]*),(?P<data>(?:[\w\-.!~*'();/?:@&=+$,]|%[0-9a-fA-F]{2})*+)", re.ASCII
)
_BAD_URL = re.compile(r"[\x00-\x1f\x7f]|%(?![0-9a-fA-F]{2})")
_DIGEST_LENGTHS = {rules.SPEC_2: {"sha512": 128}, rules.SPEC_3: {"sha256": 64, "sha512": 128}}
_UNIT_TYPES = "service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope"
_WITHOUT_SPARES = ("linear", "raid0", "0", "stripe")


def url(value: Any, at: At) -> str:
    source, schemes = text(value, at), _SCHEMES[at.reading.version]
    try:
        parts = urlsplit(source)
        sound = parts.scheme in schemes and not _BAD_URL.search(source) and " " not in parts.netloc
        if parts.scheme == "data":
            found = _DATA_URL.fullmatch(source)
            sound = found is not None
            if found and found["type"].endswith(";base64"):
                base64.b64decode(unquote(found["data"]), validate=True)
        else:
            sound = sound and parts.port != 0 and source == source.strip()
    except ValueError:  # its message may quote a password
        sound = False
    if not sound:
        raise ValueError(f"must be a well-formed URL with one of the schemes {', '.join(schemes)}")
    return source


def digest(value: Any, at: At) -> str:
    lengths = _DIGEST_LENGTHS[at.reading.version]
    function, _, total = text(value, at).partition("-")
    if len(total) != lengths.get(function) or not re.fullmatch(r"[0-9a-fA-F]+", total):
        raise ValueError(f"must be a whole {' or '.join(lengths)} sum, in hexadecimal")
    return f"{function}-{total}"


def mode(value: Any, at: At) -> int:
    number = integer(value, at)
    if number > 0o7777:
        raise ValueError("must be at most 07777")
    if number > 0o777 and re.fullmatch(r"[1-7][0-7]{2}", value):
        at.warn(f"is decimal without a leading zero, and so means {number:#o}")
    else:
        at.warn(rules.doubt_mode(number, at.reading.version))
    return number


def _check_owner(owner: dict[str, Any], at: At) -> dict[str, Any]:
    if "id" in owner and owner.get("name"):
        raise ValueError("takes an id or a name, not both")
    return owner


def check_unit(unit: dict[str, Any], at: At) -> dict[str, Any]:
    if unit.get("enabled") and unit.get("contents") and "[Install]" not in unit["contents"]:
        at.warn("is enabled but has no [Install] section, so enabling does nothing")
    return unit


def check_references(config: dict[str, Any], at: At) -> dict[str, Any]:
    if "replace" in config:
        (at / "replace").warn("makes Ignition discard all of the bootstrap data, kubeadm included")
    return config


def check_filesystem_label(filesystem: dict[str, Any], at: At) -> None:
    try:
        rules.check_label(filesystem.get("label", ""), filesystem.get("format", ""))
    except ValueError as error:
        (at / "label").fault(str(error))


def _check_raid(array: dict[str, Any], at: At) -> dict[str, Any]:
    if array.get("spares") and array["level"] in _WITHOUT_SPARES:
        (at / "spares").fault("cannot be used with this level")
    return array


def _check_partition(partition: dict[str, Any], at: At) -> None:
    if not partition.get("number") and not partition.get("label"):
        if at.reading.version == rules.SPEC_3:
            at.fault("needs a number or a label")
        else:
            at.warn("has neither a number nor a label, without which current Flatcar does not boot")


def disk(partition: Reader) -> Reader:
    def read_partition(value: Any, at: At) -> Any:
        if (result := partition(value, at)) is not None:
            _check_partition(result, at)
        return result

    fields = {"device": PATH, "wipe_table": boolean, "partitions": list_of(read_partition)}
    return record(fields, ["device"], _check_disk)


def _check_disk(entry: dict[str, Any], at: At) -> dict[str, Any]:
    partitions = entry.get("partitions", ())
    for key in ("number", "label"):
        if max(Counter(part[key] for part in partitions if part.get(key)).values(), default=0) > 1:
            (at / "partitions").fault(f"two of them have the same {key}")
    if any(p.get("shouldExist") is False for p in partitions) and not all(
        p.get("number") for p in partitions
    ):
        (at / "partitions").fault("each needs a number when one has should_exist: false")
    spans = sorted(
        (p["startMiB"], p["sizeMiB"] or 1) for p in partitions if p.get("startMiB") and "sizeMiB" in p
    )
    if any(start + size > next_start for (start, size), (next_start, _) in pairwise(spans)):
        (at / "partitions").fault("two of them overlap")
    return entry


LOCAL = refused("is not supported: the service reads no local file. Put the content in the fragment")
PATH = checked(rules.clean_path)
GUID = matching(r"(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})?", "a GUID")
COMPRESSION = matching("(?:gzip)?", "gzip")
UNIT_TEXT = checked(rules.check_unit_text)
TIMEOUTS = record({"http_response_headers": integer, "http_total": integer})

_OWNER = record({"id": integer, "name": text}, then=_check_owner)
NODE: Mapping[str, Reader] = {"path": PATH, "user": _OWNER, "group": _OWNER, "overwrite": boolean}
LINK: Mapping[str, Reader] = {**NODE, "target": text, "hard": boolean}
PARTITION: Mapping[str, Reader] = {
    "label": matching(r"[ -9;-~]{0,36}", "at most 36 ASCII characters, without a colon"),
    "number": integer,
    "guid": GUID,
}
FILESYSTEM: Mapping[str, Reader] = {
    "device": PATH,
    "format": checked(rules.check_format),
    "wipe_filesystem": boolean,
    "label": text,
    "uuid": text,
    "options": TEXTS,
}
RAID = record(
    {
        "name": text,
        "level": matching(r"linear|stripe|mirror|(?:raid)?(?:[01456]|10)", "a RAID level such as raid1"),
        "devices": list_of(PATH),
        "spares": integer,
        "options": TEXTS,
    },
    ["name", "level", "devices"],
    _check_raid,
)
DROPIN: Mapping[str, Reader] = {
    "name": matching(r"[^/]+\.conf", "a name ending in .conf"),
    "contents": UNIT_TEXT,
}
UNIT: Mapping[str, Reader] = {
    "name": matching(rf"[^/\s]+\.(?:{_UNIT_TYPES})", "a unit name with its type, such as a.service"),
    "enabled": boolean,
    "mask": boolean,
    "contents": UNIT_TEXT,
}
ACCOUNT: Mapping[str, Reader] = {
    **dict.fromkeys(("gecos", "home_dir", "primary_group", "shell"), text),
    **dict.fromkeys(("no_create_home", "no_user_group", "no_log_init", "system"), boolean),
    "uid": integer,
    "groups": TEXTS,
}
USER: Mapping[str, Reader] = {**ACCOUNT, "name": text, "password_hash": text, "ssh_authorized_keys": TEXTS}
GROUP: Mapping[str, Reader] = {"name": text, "gid": integer, "password_hash": text, "system": boolean}
