"""What an agent sends: facts about its host, and how a step has gone. All of it is untrusted."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from bootstrap_api.errors import Refusal
from bootstrap_api.schema.formats import decode_base64

RUNNING, SUCCESS, FAILURE = "running", "success", "failure"
PROGRAMS = ("kubeadm", "kubelet", "containerd")

_DIGEST = re.compile(r"[0-9a-f]{64}")
_VERSION = re.compile(r"[\w.+~-]{1,64}", re.ASCII)
_PEER = r"https?://[\w.:\[\]-]{1,260}"
_MEMBER = re.compile(rf"([a-z0-9.-]{{1,253}})={_PEER}(,\1={_PEER}){{0,7}}", re.ASCII)
_MOST_CERTIFICATES = 10


class Facts(NamedTuple):
    program: str  # the digest of the agent itself
    versions: dict[str, str]
    needs_reboot: bool
    certificates: list[bytes]  # of a control plane
    kubelet_certificate: bytes


class Result(NamedTuple):
    id: str
    state: str
    activity: str
    output: str


def admit_digest(text: str | None, name: str) -> str:
    if not (text and _DIGEST.fullmatch(text)):
        raise Refusal(f"{name} must be 64 hexadecimal digits.")
    return text


def admit_facts(text: str) -> Facts:
    """Each line is a name and a value. A name that a later agent has added is passed over."""
    lines = [line.partition(" ")[::2] for line in text.splitlines()]
    named = dict(lines)
    certificates = [decode_base64(value) for name, value in lines if name == "certificate"]
    return Facts(
        admit_digest(named.get("program"), "`program`"),
        {name: named[name] for name in PROGRAMS if _VERSION.fullmatch(named.get(name, ""))},
        named.get("reboot") == "yes",
        list(filter(None, certificates))[:_MOST_CERTIFICATES],
        decode_base64(named.get("kubelet-certificate", "")) or b"",
    )


def admit_member(text: str) -> str:
    if not _MEMBER.fullmatch(text):
        raise Refusal("The body must be a member of etcd, as NAME=URL.")
    return text


def admit_result(query: Mapping[str, str], output: str) -> Result:
    if (state := query.get("state")) not in (RUNNING, SUCCESS, FAILURE):
        raise Refusal(f"?state= must be {RUNNING}, {SUCCESS} or {FAILURE}.")
    return Result(admit_digest(query.get("id"), "?id="), state, query.get("activity", ""), output)
