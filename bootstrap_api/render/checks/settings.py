"""A machine's final settings as the checks read them, and what a check reports."""

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from bootstrap_api.render.cloud_config import KUBEADM_PATHS
from bootstrap_api.render.ignition.rules import KUBEADM_PATH
from bootstrap_api.render.inputs import Inputs, Path
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.schema.paths import look_up, printable, section
from bootstrap_api.schema.redaction import redact_text

PLACEHOLDER = re.compile(r"\{\{|\{%|\$[{(A-Za-z_]|@@\w")
COMMAND_LISTS = ("bootCommands", "preKubeadmCommands", "postKubeadmCommands")

_WORD = re.compile(r"\w+")
_WINDOWS = re.compile(r"(?i)\bpowershell\b|(?<![\w/])c:[/\\]|\bnpipe:")
_LONGEST_QUOTE = 100


@dataclass(frozen=True)
class Finding:
    """Viewers read it, so it quotes no command, no file's content and no flag's value that may be secret."""

    field: str  # from the config's spec, or from the Cluster's or the HostProfile's
    message: str  # what will happen, and the cure
    certain: bool = False  # the host fails, whatever its image holds
    on_cluster: bool = False
    on_profile: bool = False
    on_version: bool = False  # it says only that the Machine's version is newer than the checks

    def __str__(self) -> str:
        owner = "the Cluster's spec." if self.on_cluster else "the HostProfile's spec." * self.on_profile
        return f"{owner}{self.field}: {self.message}"


class Flag(NamedTuple):
    field: str
    name: str
    value: str


def quote(text: str) -> str:
    """Returns a value that viewers may see, cut short and in quotes."""
    shown = redact_text(text)
    return f'"{printable(shown[:_LONGEST_QUOTE])}{"..." * (len(shown) > _LONGEST_QUOTE)}"'


def find_texts(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yields each string inside the value, with its path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from find_texts(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from find_texts(item, f"{path}[{index}]")


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


class Settings:
    """One machine on one path. `takes_path` is false while it may as well take another."""

    def __init__(self, inputs: Inputs, *, takes_path: bool) -> None:
        self.inputs, self.spec, self.takes_path = inputs, inputs.spec, takes_path
        major, minor, _ = parse_version(inputs.version)
        self.minor = minor if major == 1 else sys.maxsize  # of another major version nothing is known
        self.is_init, self.is_worker = inputs.path is Path.INIT, inputs.path is Path.WORKER_JOIN
        self.is_ignition = self.spec.get("format") == "ignition"
        self.verb = "init" if self.is_init else "join"
        self.node = f"{self.verb}Configuration"
        # A joining node takes its ClusterConfiguration from the cluster.
        self.sections = ("clusterConfiguration", self.node) if self.is_init else (self.node,)
        self.kubeadm_file = KUBEADM_PATH if self.is_ignition else KUBEADM_PATHS[self.verb]
        role = "" if self.is_init else ".controlPlane"
        self.local_endpoint = f"{self.node}{role}.localAPIEndpoint"
        self.registration = section(self.spec, self.node, "nodeRegistration")
        self.kubelet_flags = f"{self.node}.nodeRegistration.kubeletExtraArgs"
        self.profile_kubelet = section(inputs.profile_spec, "kubelet")
        self.files: list[Mapping[str, Any]] = self.spec.get("files") or []

    def get(self, field: str) -> Any:
        """Returns the field's value, or None if it is in a part that kubeadm does not get on this path."""
        return look_up(self.spec, field) if field.partition(".")[0] in self.sections else None

    def list_texts(self, *names: str) -> Iterator[tuple[str, str]]:
        """Yields each string in these fields of the spec, with its path."""
        return find_texts({name: self.spec.get(name) for name in names})

    def list_flags(self, field: str) -> list[Flag]:
        """kubeadm writes `--name=value`, and Kubernetes' programs take `_` in a name for `-`."""
        return [
            Flag(f"{field}[{index}]", flag["name"].replace("_", "-"), flag.get("value") or "")
            for index, flag in enumerate(self.get(field) or ())
        ]

    def find_flags(self, field: str) -> dict[str, Flag]:
        """Returns the last flag of each name."""
        return {flag.name: flag for flag in self.list_flags(field)}

    def ignores_preflight(self, check: str) -> bool:
        ignored = {name.lower() for name in self.registration.get("ignorePreflightErrors") or ()}
        is_skipped = "preflight" in (self.get(f"{self.node}.skipPhases") or ())
        return is_skipped or bool(ignored & {"all", check.replace("/", "-").lower()})

    @cached_property
    def scripts(self) -> str:
        """All text that may run on the host before kubeadm does."""
        texts = [*(self.spec.get("bootCommands") or ()), *(self.spec.get("preKubeadmCommands") or ())]
        texts += [file.get("content") or "" for file in self.files]
        texts.append(look_up(self.spec, "ignition.containerLinuxConfig.additionalConfig") or "")
        return "\n".join(texts)

    @cached_property
    def script_words(self) -> set[str]:
        return set(_WORD.findall(self.scripts))

    @cached_property
    def edits_kubeadm_file(self) -> bool:
        name = self.kubeadm_file.rpartition("/")[2]
        by_pattern = not self.is_ignition and re.search(
            r"/run/kubeadm(?:/[\w.-]*[*$?{]|/?[\s\"';])", self.scripts
        )
        return bool(by_pattern or re.search(rf"(?<![\w-]){re.escape(name)}", self.scripts))

    @cached_property
    def is_windows(self) -> bool:
        texts = [file["path"] for file in self.files] + [self.registration.get("criSocket") or ""]
        texts += [command for name in COMMAND_LISTS for command in self.spec.get(name) or ()]
        return any(map(_WINDOWS.search, texts))

    def is_final(self, value: str) -> bool:
        """Whether kubeadm reads this very text. Placeholders have a check of their own."""
        if PLACEHOLDER.search(value):
            return False
        return not (self.edits_kubeadm_file and any(map(self._is_replaced, _WORD.findall(value))))

    def _is_replaced(self, word: str) -> bool:
        """People also mark a place for `sed` with a bare word, such as PROVIDER_ID."""
        return (word.isupper() or "_" in word) and word in self.script_words
