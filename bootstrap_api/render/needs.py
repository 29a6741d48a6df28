"""What a spec needs before it can be rendered, and what would keep it from being rendered at all."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bootstrap_api.errors import Fault
from bootstrap_api.names import Purpose
from bootstrap_api.render.discovery import supplied_token
from bootstrap_api.render.file_encodings import unwrap
from bootstrap_api.render.file_templates import is_template
from bootstrap_api.render.fragments import check_fragment
from bootstrap_api.render.ignition.rules import choose_version
from bootstrap_api.render.inputs import Path
from bootstrap_api.render.key_files import locate_key_files
from bootstrap_api.render.kubeadm import translate_spec
from bootstrap_api.schema.paths import section


class Need(NamedTuple):
    key_required: bool
    generated: bool  # false if only the operator can supply it


def secret_references(spec: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns the name and key of each Secret that a file or a password comes from, once each."""
    return list(count_secret_references(spec))


def count_secret_references(spec: Mapping[str, Any]) -> Counter[tuple[str, str]]:
    return Counter(
        (source["name"], source["key"])
        for items, key in (("files", "contentFrom"), ("users", "passwdFrom"))
        for item in spec.get(items) or ()
        if key in item and (source := section(item, key, "secret"))
    )


def key_pair_needs(path: Path, spec: Mapping[str, Any]) -> dict[Purpose, Need]:
    if path is Path.WORKER_JOIN:
        return {Purpose.CA: Need(key_required=False, generated=True)}
    return {
        purpose: Need(key_required=bool(files.key), generated=not files.external)
        for purpose, files in locate_key_files(spec).items()
    }


def needs_endpoint(spec: Mapping[str, Any]) -> bool:
    """Returns whether a join must wait for the Cluster's endpoint."""
    discovery = section(spec, "joinConfiguration", "discovery")
    if file := section(discovery, "file"):
        return bool(file.get("kubeConfig")) and not section(file, "kubeConfig", "cluster").get("server")
    return not section(discovery, "bootstrapToken").get("apiServerEndpoint")


def needs_token(spec: Mapping[str, Any], annotations: Mapping[str, str]) -> bool:
    """Returns whether a join needs a token that the service makes."""
    return not (section(spec, "joinConfiguration", "discovery", "file") or supplied_token(spec, annotations))


def find_faults(
    path: Path, spec: Mapping[str, Any], version: str, annotations: Mapping[str, str]
) -> list[Fault]:
    """Paths are relative to the spec; `version` is the Machine's."""
    ignition_faults, _ = check_fragment(spec, choose_version(annotations))
    return [*translate_spec(path, spec, version).faults, *find_file_faults(spec), *ignition_faults]


def find_file_faults(spec: Mapping[str, Any]) -> Iterator[Fault]:
    """Yields a fault for each file that cannot be decoded, at which cloud-init would stop writing files."""
    for index, file in enumerate(spec.get("files") or ()):
        content = file.get("content") or ""
        known_only_at_boot = spec.get("format") != "ignition" and ("{{" in content or "{%" in content)
        if (
            file.get("encoding")
            and not file.get("contentFrom")
            and not (known_only_at_boot or is_template(file))
        ):
            try:
                unwrap(content, file["encoding"])
            except ValueError as error:
                yield Fault(f"files[{index}].content", str(error))
