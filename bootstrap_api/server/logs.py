"""Log lines as JSON, without the values that libraries and exceptions quote.

Our own messages are written to hold no secret. A library's may quote a path, a header or a row, so
only its format string and its numeric arguments are kept.
"""

import json
import logging
import os
import ssl
import threading
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from django.db import OperationalError

from bootstrap_api import exchange
from bootstrap_api.sealing import CannotUnseal

_LEFT_OUT = "[...]"


def hide_own_reports() -> None:
    """Python's own reports of a failure in logging or in a thread could quote a secret."""
    logging.raiseExceptions = False
    logger = logging.getLogger(__name__)
    threading.excepthook = lambda failure: logger.error("A thread failed", exc_info=failure.exc_value)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _format_message(record),
            "pid": record.process,
            **record.__dict__.get("fields", {}),
        }
        if current := exchange.current.get():
            line["request_id"] = current.id
        if record.exc_info and record.exc_info[1]:
            line["errors"] = _trace(record.exc_info[1])
        return json.dumps(line)


def _format_message(record: logging.LogRecord) -> str:
    if record.name.startswith("bootstrap_api"):
        return record.getMessage()
    if record.name.startswith("django.security"):  # its format string itself quotes the request
        return "Refused a suspicious request"
    if not isinstance(record.msg, str):
        return str(_mask(record.msg))
    if isinstance(record.args, Mapping):
        arguments: Any = {key: _mask(value) for key, value in record.args.items()}
    else:
        arguments = tuple(map(_mask, record.args or ()))
    try:
        return str(record.msg % arguments).strip()
    except (TypeError, ValueError):
        return record.msg


def _mask(value: object) -> object:
    if isinstance(value, BaseException):
        return describe_error(value)
    return value if isinstance(value, int | float) else _LEFT_OUT


def describe_error(error: BaseException) -> str:
    """Returns the error's type, and its text only if that cannot quote a secret."""
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    if isinstance(error, OperationalError | CannotUnseal):  # PostgreSQL quotes values from line two on
        text = str(error).partition("\n")[0]
    elif isinstance(error, ssl.SSLError):  # its errno is OpenSSL's, not the system's
        text = getattr(error, "verify_message", None) or getattr(error, "reason", None) or ""
    elif isinstance(error, OSError) and isinstance(error.errno, int):
        text = os.strerror(error.errno)
    else:
        text = ""
    return f"{name}: {text}" if text else name


def trace_causes(error: BaseException) -> list[BaseException]:
    """Returns the error, followed by the errors that caused it."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


def _trace(error: BaseException) -> list[dict[str, Any]]:
    return [
        {
            "error": describe_error(each),
            "traceback": [
                f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
                for frame, line in traceback.walk_tb(each.__traceback__)
            ],
        }
        for each in trace_causes(error)
    ]
