"""What the sandbox reports of a schema or a value."""

from dataclasses import dataclass, field

from bootstrap_api.schema.paths import Path


@dataclass(frozen=True)
class Finding:
    path: Path
    message: str  # quotes no value
    reason: str = "FieldValueInvalid"
    # What a rule's `messageExpression` gave. It may quote the value, so only that value's writer is told.
    private_message: str = field(default="", repr=False)
