"""`apply`: sends the files as one request, and names each fault by its own file and line."""

import json
import re
from collections.abc import Sequence
from typing import Any

import click

from bootstrap_api.client.files import parse_file, read_file
from bootstrap_api.client.operations import print_plan
from bootstrap_api.client.output import print_json, warn
from bootstrap_api.client.service import Json, Refused, Service
from bootstrap_api.errors import Refusal
from bootstrap_api.schema.endpoint import parse_endpoint
from bootstrap_api.schema.reading.documents import Document
from bootstrap_api.schema.reading.scalars import Unquoted
from bootstrap_api.terminal import escape_controls

_PLACE = re.compile(r"document (\d+), line \1\b")  # each document is sent on a line of its own
_FIELD_IN_WARNING = re.compile(r'": (?:unknown field ")?([\w.\[\]/-]+)[:"]')
_LOOPBACK_WARNING = "The stub names the loopback address"  # which an SSH forward leads to
_NOT_PLAIN_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def apply_files(
    service: Service,
    files: Sequence[str],
    endpoint: str | None,
    provisioned: bool,
    dry_run: bool,
    output: str,
) -> None:
    if endpoint is not None:
        try:
            parse_endpoint(endpoint)
        except Refusal as refusal:
            raise click.UsageError(f"--{refusal}") from None
    query = {"endpoint": endpoint, "provisioned": provisioned, "dryRun": dry_run and "All"}
    applied = send_documents(service, read_manifests(files), query)
    warn(*applied["warnings"])
    if not applied["objects"]:
        raise Refusal("Nothing was applied: the files hold no object of a kind that is served.")
    if output == "json":
        print_json(applied)
        return
    for each in applied["objects"]:
        done = "would be applied" if dry_run else "applied"
        click.echo(escape_controls(f"{each['kind']}/{each['metadata']['name']} {done}"))
    for each in applied["operations"]:
        print_plan(each, dry_run=dry_run)


def read_manifests(files: Sequence[str]) -> list[Document]:
    return [document for name in files for document in parse_file(name, read_file(name))]


def send_documents(service: Service, documents: Sequence[Document], query: Json) -> Json:
    """Returns the service's reply. Its warnings, and a refusal, name the files' own lines."""
    # Without a namespace, a token for one namespace gets its own.
    query = {"namespace": service.chosen_namespace, **query}
    try:
        applied = service.call("POST", "/v1/apply", query, join_documents(documents)).json()
    except Refused as refusal:
        faults = [_relocate(f"{c['field']}: {c['message']}", documents, c["field"]) for c in refusal.causes]
        if not faults:
            raise Refusal(_relocate(str(refusal), documents)) from None
        raise Refusal("Nothing was applied, because of these fields:", *(f"  {f}" for f in faults)) from None
    uses_ssh = any(each["kind"] == "Host" and "ssh" in each["spec"] for each in applied["objects"])
    warnings = (each for each in applied["warnings"] if not (uses_ssh and _LOOPBACK_WARNING in each))
    fields = ((warning, _FIELD_IN_WARNING.search(warning)) for warning in warnings)
    return {**applied, "warnings": [_relocate(text, documents, f[1] if f else "") for text, f in fields]}


def join_documents(documents: Sequence[Document]) -> bytes:
    """Returns a YAML stream that the service reads as these same objects.

    The files cannot just be joined: they may differ in encoding, and a last line without an end would change.
    """
    return "".join(f"--- {_write_flow(document.value)}\n" for document in documents).encode()


def _write_flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"? {_write_flow(k)} : {_write_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_write_flow, value)) + "]"
    if isinstance(value, Unquoted):  # only the field that receives `0644` can tell what it is
        return value
    return _NOT_PLAIN_IN_YAML.sub(lambda c: f"\\u{ord(c[0]):04x}", json.dumps(value, ensure_ascii=False))


def _relocate(message: str, documents: Sequence[Document], field: str = "") -> str:
    def locate(place: re.Match[str]) -> str:
        return documents[int(place[1]) - 1].locate(field) if 0 < int(place[1]) <= len(documents) else place[0]

    return _PLACE.sub(locate, message)
