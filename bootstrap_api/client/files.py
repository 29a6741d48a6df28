"""Reads the files that the command line names."""

import sys
from contextlib import nullcontext
from dataclasses import replace

from bootstrap_api import limits
from bootstrap_api.errors import Refusal, TooLarge
from bootstrap_api.schema.reading.documents import Document, check_object_count, read_documents


def describe_file(name: str) -> str:
    return "standard input" if name == "-" else name


def read_file(name: str, room: int = limits.REQUEST_BYTES) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:  # noqa: PTH123
            data: bytes = file.read(room + 1)
    except OSError as error:
        raise Refusal(f"{describe_file(name)}: {error.strerror}") from None
    if len(data) > room:
        limit = limits.REQUEST_BYTES // limits.MIB
        raise TooLarge(f"{describe_file(name)}: more than the limit of {limit} MiB in one apply")
    return data


def parse_file(name: str, data: bytes, *, earlier: int = 0, last_key_wins: bool = False) -> list[Document]:
    """Returns the file's objects. Each knows the file's name, and so does a refusal.

    `earlier` counts the objects in other files of the same apply.
    """
    try:
        found = read_documents(data, last_key_wins=last_key_wins)
        documents = [replace(document, file=describe_file(name)) for document in found]
        check_object_count(earlier + len(documents))
        return documents
    except Refusal as refusal:
        separator = ", " if str(refusal).startswith(("document ", "line ")) else ": "
        raise Refusal(f"{describe_file(name)}{separator}{refusal}") from None
