"""The request that this thread is answering, for its log lines and audit records."""

import secrets
from contextvars import ContextVar
from dataclasses import dataclass, field

Read = tuple[str, str, str]  # what, namespace and name


@dataclass
class Exchange:
    address: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    caller: str = ""
    reads: dict[Read, bool] = field(default_factory=dict)  # the secrets in its reply, and whether recorded


current: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


def name_caller(caller: str) -> None:
    if exchange := current.get():
        exchange.caller = caller
