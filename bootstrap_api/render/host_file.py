"""A file that a machine is to get. Its content is text or bytes, as `host` explains."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Documents = tuple[Mapping[str, Any], ...]  # a YAML file, as data


@dataclass(frozen=True, repr=False)
class File:
    path: str
    content: str | bytes | Documents
    mode: int | None = None
    user: str = ""
    group: str = ""
    encoding: str = ""
    append: bool = False
    origin: str = ""  # the field to name in a message
    is_template: bool = False  # the content is a Go template that is yet to be expanded
