"""Kubernetes' rules for strings. A function that checks one returns what is wrong, or None."""

import base64
import re
from datetime import UTC, datetime
from functools import cache, partial

from bootstrap_api.schema.nodes import Format
from bootstrap_api.schema.paths import printable


def matching(pattern: str, problem: str, longest: int = 512) -> Format:
    """Returns a format for the pattern. It checks the length first, which bounds the backtracking."""
    compiled = cache(partial(re.compile, pattern))  # a command uses few of the formats

    def check(text: str) -> str | None:
        if len(text) > longest:
            return f"must be at most {longest} characters"
        return None if compiled().fullmatch(text) else problem

    return check


_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_ENDS = "and start and end with a letter or digit"

dns_label = matching(_LABEL, f"must hold only lower-case letters, digits and '-', {_ENDS}", 63)
subdomain = matching(_SUBDOMAIN, f"must hold only lower-case letters, digits, '-' and '.', {_ENDS}", 253)
# A Cluster's name is also the value of a label.
cluster_name = matching(_SUBDOMAIN, f"must hold only lower-case letters, digits, '-' and '.', {_ENDS}", 63)
label_value = matching(_WORD, f"must hold only letters, digits, '-', '_' and '.', {_ENDS}", 63)
qualified_name = matching(
    rf"(?:(?=[^/]{{1,253}}/){_SUBDOMAIN}/)?{_WORD}",
    "must be a name of up to 63 letters, digits, '-', '_' and '.', with an optional prefix like example.com/",
    317,
)
kind_name = matching(r"[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?", "must be a kind, such as KubeadmConfig", 63)
group_version = matching(
    rf"(?=[^/]{{1,253}}/){_SUBDOMAIN}/[a-z](?:[-a-z0-9]*[a-z0-9])?",
    "must be a group and a version, such as bootstrap.cluster.x-k8s.io/v1beta1",
    317,
)
kubernetes_version = matching(
    r"v?(?:(?:0|[1-9][0-9]*)\.){2}(?:0|[1-9][0-9]*)(?:[-+_.a-zA-Z][-+_.0-9a-zA-Z]*)?",
    "must be a semantic version, such as v1.34.3",
    256,
)

JOIN_TOKEN = re.compile(r"[a-z0-9]{6}\.[a-z0-9]{16}")
_VERSION = re.compile(r"v?([0-9]+)\.([0-9]+)\.([0-9]+)")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[-+]\d\d:\d\d)", re.ASCII)


def with_v(version: str) -> str:
    return version if version.startswith("v") else f"v{version}"


def parse_version(text: str) -> tuple[int, int, int]:
    """Returns major, minor and patch. Raises ValueError, though never for an admitted version."""
    if not (match := _VERSION.match(text)):
        raise ValueError(f"{printable(text)} is not a Kubernetes version")
    return int(match[1]), int(match[2]), int(match[3])


def annotation_key(text: str) -> str | None:
    return qualified_name(text.lower() if text.isascii() else text)


def timestamp(text: str) -> str | None:
    try:
        if _TIMESTAMP.fullmatch(text) and datetime.fromisoformat(text).astimezone(UTC):
            return None
    except (ValueError, OverflowError):
        pass
    return "must be a time such as 2026-01-31T12:00:00Z"


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat()[:19] + "Z"


def encode_base64(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def decode_base64(text: str) -> bytes | None:
    """Returns the bytes, or None. It allows line breaks and spaces, as `base64` and YAML put them in."""
    try:
        return base64.b64decode(b"".join(text.encode().split()), validate=True)
    except ValueError:
        return None


def base64_text(text: str) -> str | None:
    return "must be base64" if decode_base64(text) is None else None
