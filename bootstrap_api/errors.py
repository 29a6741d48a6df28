"""Refusals. Each becomes a Kubernetes `Status`, so none may quote a secret value."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

_FAULTS_IN_MESSAGE = 20


@dataclass(frozen=True)
class Fault:
    """One faulty field, with its path as the client wrote it: `spec.files[2].path`."""

    field: str
    message: str
    reason: str = "FieldValueInvalid"

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


def list_faults(faults: Iterable[Fault], most: int = 5) -> str:
    return "; ".join(map(str, islice(faults, most)))


def name_some(names: Iterable[str], most: int = 10) -> str:
    """Joins the first few for a message, and counts the others."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


class Refusal(Exception):
    code = 400
    reason = "BadRequest"


class Unauthorized(Refusal):
    code = 401
    reason = "Unauthorized"


class Forbidden(Refusal):
    code = 403
    reason = "Forbidden"


class OutsideNamespace(Forbidden):
    def __init__(self, own: str, asked: str = "") -> None:
        beyond = f'namespace "{asked}"' if asked else "anything outside it"
        super().__init__(f'This credential is for namespace "{own}", and may not reach {beyond}.')


class NotFound(Refusal):
    code = 404
    reason = "NotFound"


class Conflict(Refusal):
    code = 409
    reason = "Conflict"


class AlreadyExists(Conflict):
    reason = "AlreadyExists"


class FieldConflict(Conflict):
    """A server-side apply would change fields that other managers own."""

    def __init__(self, message: str, faults: Sequence[Fault]) -> None:
        super().__init__(message)
        self.faults = list(faults)


class Expired(Refusal):
    code = 410
    reason = "Expired"


class TooLarge(Refusal):
    code = 413
    reason = "RequestEntityTooLarge"


class UnsupportedMediaType(Refusal):
    code = 415
    reason = "UnsupportedMediaType"


class Invalid(Refusal):
    code = 422
    reason = "Invalid"

    def __init__(self, kind: str, name: str, faults: Sequence[Fault]) -> None:
        listed = list_faults(faults, _FAULTS_IN_MESSAGE)
        more = len(faults) - _FAULTS_IN_MESSAGE
        super().__init__(f'{kind} "{name}" is invalid: {listed}' + (f"; and {more} more" if more > 0 else ""))
        self.kind, self.name, self.faults = kind, name, list(faults)


class TooManyRequests(Refusal):
    code = 429
    reason = "TooManyRequests"


class Unavailable(Refusal):
    """Not yet: the same request may succeed later."""

    code = 503

    def __init__(self, message: str, reason: str = "ServiceUnavailable") -> None:
        super().__init__(message)
        self.reason = reason
