import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from django.core.management import CommandError, CommandParser

from bootstrap_api import limits
from bootstrap_api.actions.requests.apply import SETTINGS_LOST, Options, PlacedFault
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.client.files import parse_file, read_file
from bootstrap_api.errors import Invalid, Refusal
from bootstrap_api.management.base import OperatorCommand
from bootstrap_api.management.offline_render.renderer import OfflineRenderer
from bootstrap_api.management.offline_render.store import apply_privately, private_store, scratch_transaction
from bootstrap_api.management.offline_render.subjects import choose_subject, list_subjects
from bootstrap_api.render.inputs import Path
from bootstrap_api.schema.endpoint import parse_endpoint
from bootstrap_api.schema.reading.documents import Document
from bootstrap_api.terminal import escape_controls, format_table

_LOSES_SETTINGS = re.compile(rf'": unknown field "|Did you mean \w+\?$|{re.escape(SETTINGS_LOST)}')
_NOTHING_SERVED = "No object is of a kind that is served, so nothing was checked."
_FAULTY = 1
_MISUSED = 2  # as argparse has it


class Command(OperatorCommand):
    help = (
        "Check manifests with no server or database. With --machine, print that machine's data, "
        "with throwaway secrets."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", nargs="+", metavar="FILE", help="YAML or JSON; - is standard input")
        parser.add_argument(
            "-m",
            "--machine",
            metavar="[KIND/]NAME",
            help="a Machine, a Host, or a fleet as in MachineDeployment/md-0",
        )
        parser.add_argument("--path", choices=[path.value for path in Path], help="default: init, if it can")
        parser.add_argument("--endpoint", metavar="HOST:PORT", help="the control plane of the one Cluster")
        parser.add_argument("-n", "--namespace", default="default", help="for objects that name none")
        parser.add_argument(
            "--placeholders", action="store_true", help="stand in for Secrets that are missing"
        )
        parser.add_argument(
            "--strict",
            action="store_true",
            help="a certain failure on the host, an unknown field or a misspelt kind is a fault",
        )

    def handle(self, *, files: list[str], machine: str | None, path: str | None, **options: Any) -> None:
        if path and machine is None:
            raise CommandError("--path needs --machine.", returncode=_MISUSED)
        try:
            request = Options(
                namespace=options["namespace"] or "default",
                endpoint=None if options["endpoint"] is None else parse_endpoint(options["endpoint"]),
            )
            documents = _read_files(files)
            with private_store():
                origins, warnings = apply_privately(documents, request)
                with scratch_transaction() as tx:
                    renderer = OfflineRenderer(
                        tx,
                        origins,
                        placeholders=options["placeholders"],
                        strict=options["strict"],
                        prints_data=machine is not None,
                    )
                    for warning in warnings:  # under `Strict`, the apply would stop at the first object
                        is_fault = options["strict"] and _LOSES_SETTINGS.search(warning)
                        (renderer.faults if is_fault else renderer.warnings)[warning] = None
                    if origins.is_empty and machine is None:
                        (renderer.faults if options["strict"] else renderer.warnings)[_NOTHING_SERVED] = None
                        output = ""
                    elif machine is None:
                        output = _check_all(tx, renderer)
                    else:
                        output = _render_one(tx, renderer, machine, request.namespace, path)
        except Refusal as refusal:
            self._tell("error", _explain(refusal))
            sys.exit(_FAULTY)
        self._tell("warning", renderer.warnings)
        self._tell("error", renderer.faults)
        sys.stdout.buffer.write(output.encode())  # the data is UTF-8, whatever the locale
        sys.stdout.flush()
        if renderer.faults:
            sys.exit(_FAULTY)

    def _tell(self, level: str, messages: Iterable[str]) -> None:
        style = self.style.ERROR if level == "error" else self.style.WARNING
        for message in messages:
            self.stderr.write(f"{level}: {escape_controls(message)}", style if self.stderr.isatty() else str)


def _read_files(names: Sequence[str]) -> list[Document]:
    """Returns the files' documents. Together they count as one request, and have its limits."""
    documents: list[Document] = []
    room = limits.REQUEST_BYTES
    for name in names:
        data = read_file(name, room)
        room -= len(data)
        documents += parse_file(name, data, earlier=len(documents))
    if not documents:
        raise Refusal(f"There is no object in {', '.join(names)}.")
    return documents


def _check_all(tx: Transaction, renderer: OfflineRenderer) -> str:
    renderer.check_topologies()
    rows = [("NAMESPACE", "MACHINE", "PATH", "FORMAT", "RESULT")]
    for name, subject in list_subjects(tx):
        identity, known = (subject.namespace, name), len(renderer.faults)
        results = renderer.run(subject, every=True)
        verdict = "ok" if renderer.knows_version else "unknown version"
        for path, data in results.items():
            rows.append((*identity, path, data.format, verdict) if data else (*identity, path, "-", "fault"))
        if not results:
            rows.append((*identity, "-", "-", "fault" if len(renderer.faults) > known else "own data"))
    if len(rows) == 1:
        return "" if renderer.faults else "The objects are valid. None of them is a machine.\n"
    return format_table(rows) + "\n"


def _render_one(
    tx: Transaction, renderer: OfflineRenderer, name: str, namespace: str, path: str | None
) -> str:
    try:
        subject = choose_subject(tx, name, namespace)
    except Refusal as refusal:
        renderer.check_topologies()  # which may be why it is not there
        renderer.faults[str(refusal)] = None
        return ""
    results = renderer.run(subject, Path(path) if path else None, every=False)
    return "".join(rendered.data for rendered in results.values() if rendered and not renderer.faults)


def _explain(refusal: Refusal) -> list[str]:
    if not isinstance(refusal, Invalid):
        return [str(refusal).replace("?endpoint=", "--endpoint")]
    return [fault.sentence if isinstance(fault, PlacedFault) else str(fault) for fault in refusal.faults]
