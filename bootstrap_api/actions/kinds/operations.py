"""What writing or deleting an Operation does."""

from bootstrap_api.actions.fleets.topology_admission import Arriving
from bootstrap_api.actions.operations.lifecycle import load_types, start_operation
from bootstrap_api.actions.store.operations import assign_operation
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict, Forbidden
from bootstrap_api.models import Json, Operation
from bootstrap_api.schema.clusters.operation import COMMON_FIELDS
from bootstrap_api.schema.report import Report


def check_operation(
    tx: Transaction, stored: Json, old: Operation | None, arriving: Arriving, report: Report
) -> None:
    spec, types = stored["spec"], load_types()
    if not (type_ := types.get(spec["type"])):
        report.fault(("spec", "type"), f"must be one of {', '.join(types)}", "FieldValueNotSupported")
        return
    for field in spec.keys() - {*COMMON_FIELDS, *type_.options}:
        report.forbid(("spec", field), f"has no meaning for {spec['type']}")
    if old and old.finished_at and old.spec != spec:
        report.forbid(("spec",), "cannot change, since the Operation has finished")


def write_operation(tx: Transaction, operation: Operation, stored: Json) -> None:
    is_new = not operation.sealed
    assign_operation(tx, operation, stored)
    if is_new:  # now, so that the client hears of a refusal
        start_operation(tx, operation)


def refuse_status(tx: Transaction, operation: Operation) -> None:
    raise Forbidden("Only the service writes an Operation's status, since that is what runs.")


def delete_operation(tx: Transaction, operation: Operation) -> None:
    if not operation.finished_at:
        raise Conflict(
            f"{operation.title} is under way. Stop it with `bootstrap-api operation cancel {operation.name}`."
        )
