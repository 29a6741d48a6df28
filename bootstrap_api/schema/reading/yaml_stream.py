"""YAML to values, within limits.

Values are built from the parser's events. PyYAML's own composer recurses in C, expands aliases without
bound, lets a repeated key win silently and forgets how a scalar was written.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import yaml

from bootstrap_api import limits
from bootstrap_api.errors import Refusal, TooLarge
from bootstrap_api.schema.paths import map_scalars
from bootstrap_api.schema.reading.scalars import Unquoted, resolve
from bootstrap_api.schema.reading.variables import variable_advice

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_TAG}str", f"{_TAG}timestamp"}
_RESOLVED_TAGS = {f"{_TAG}{name}" for name in ("null", "bool", "int", "float")}
_COLLECTION_TAGS = {None, "!", f"{_TAG}map", f"{_TAG}seq"}
_NULLS = {"", "~", "null", "Null", "NULL"}
_BYTES_PER_VALUE = 16
_UNSUPPORTED_TAG = "tags such as !!binary are not supported; quote a value that starts with !"
_PASTED = (
    (re.compile(r"^ *+\t", re.MULTILINE), "indent with spaces, not tabs"),
    (re.compile(r"^```", re.MULTILINE), "remove the Markdown fence"),
    (re.compile(r"^ *+/[/*]", re.MULTILINE), "JSON has no comments, and YAML's start with #"),
    (re.compile(r"(?:^ *+-?|:)\xa0", re.MULTILINE), "replace the no-break space, U+00A0, with a space"),
)
TOO_DEEP = f"nested deeper than the limit of {limits.NESTING} levels"
TOO_MANY = f"more keys and values than the limit of {limits.VALUES:,}"


class Place(NamedTuple):
    """A value's line, and the places of what it holds."""

    line: int
    inner: "dict[str | int, Place] | None" = None


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int


def read_stream(data: bytes, *, keep_text: bool, last_key_wins: bool = False) -> Iterator[tuple[Any, Place]]:
    """Yields each document that is not empty. With `keep_text`, numbers and booleans come as `Unquoted`."""
    _check_count(data)
    reader = _Reader(keep_text, last_key_wins)
    try:
        yield from reader.documents(data)
    except yaml.MarkedYAMLError as error:
        # str(error) may quote the source, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else reader.line
        if "nesting depth" in str(error.problem):  # libyaml scans ahead, and may reach its own limit first
            raise Refusal(reader.where(TOO_DEEP, line)) from None
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        # Inside `[…]` or `{…}`, a variable's own braces are a fault of syntax.
        source = b"".join(data.splitlines()[line - 1 : line]).decode(errors="replace")
        advice = variable_advice(source) if "flow" in str(error.context) else ""
        # A key that lacks its space is noticed only on the next line.
        advice = advice or pasting_advice(
            b"\n".join(data.splitlines()[max(line - 2, 0) : line]).decode(errors="replace")
        )
        raise Refusal(reader.where(f"invalid YAML: {error.problem}{began}{advice}", line)) from None
    except yaml.reader.ReaderError as error:
        # Bytes are decoded well ahead of the parser, which therefore cannot tell the document.
        line = data.count(b"\n", 0, error.position) + 1
        raise Refusal(f"line {line}: not YAML text in UTF-8 or UTF-16: {error.reason}") from None
    except UnicodeError:  # a tag's percent escapes are decoded only after parsing
        raise Refusal(reader.where(_UNSUPPORTED_TAG)) from None


def pasting_advice(text: str) -> str:
    """Returns advice on characters that came along from a web page or an editor, and are hard to see."""
    return next((f" ({advice})" for pattern, advice in _PASTED if pattern.search(text)), "")


def _check_count(data: bytes) -> None:
    """Refuses too many values before they are built, which takes far less time and no memory."""
    if len(data) * 2 <= limits.VALUES:
        return
    events, seen = map(type, iter(yaml.CSafeLoader(data).get_event, None)), Counter[type]()
    with suppress(yaml.YAMLError, UnicodeError):  # the reader says what and where, as it does for depth
        while batch := list(islice(events, 1000)):
            seen.update(batch)
            opened = seen[yaml.MappingStartEvent] + seen[yaml.SequenceStartEvent]
            if opened - seen[yaml.MappingEndEvent] - seen[yaml.SequenceEndEvent] > limits.NESTING:
                return
            if opened + seen[yaml.ScalarEvent] + seen[yaml.AliasEvent] > limits.VALUES:
                raise TooLarge(TOO_MANY)


class _Reader:
    def __init__(self, keep_text: bool, last_key_wins: bool) -> None:
        self.keep_text, self.last_key_wins = keep_text, last_key_wins
        self.number = 1
        self.line = 1
        self.anchors: dict[str, _Anchored | None] = {}  # None while the anchored value is still open
        self.size = 0
        self.aliased = 0
        self.deepest = 0

    def where(self, message: str, line: int | None = None) -> str:
        return f"document {self.number}, line {line or self.line}: {message}"

    def documents(self, data: bytes) -> Iterator[tuple[Any, Place]]:
        self.next_event = yaml.CSafeLoader(data).get_event
        while not isinstance(event := self.next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors.clear()
                value, place = self.read(self.next_event(), 0)
                if value is not None:
                    yield value, place
                    self.number += 1

    def read(self, event: Any, depth: int) -> tuple[Any, Place]:
        self.line = line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self.expand(event.anchor, depth), Place(line)
        if event.anchor is None:
            return self.build(event, depth)
        self.anchors[event.anchor] = None
        size, deepest, self.deepest = self.size, self.deepest, depth
        value, place = self.build(event, depth)
        self.anchors[event.anchor] = _Anchored(value, self.size - size, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return value, place

    def expand(self, anchor: Any, depth: int) -> Any:
        if anchor not in self.anchors:
            raise Refusal(self.where("an alias has no anchor; quote a value that starts with *"))
        anchored = self.anchors[anchor]
        if anchored is None:
            raise Refusal(self.where("an alias refers to the value that holds it"))
        self.size += anchored.size
        self.aliased += anchored.size
        if self.aliased > limits.YAML_ALIAS_BYTES:
            limit = limits.YAML_ALIAS_BYTES // limits.MIB
            raise TooLarge(self.where(f"aliases expand past the limit of {limit} MiB"))
        self.descend(depth + anchored.height)
        # A copy, so that a caller who edits one place does not edit the others.
        return map_scalars(lambda scalar: scalar, anchored.value)  # a copy

    def descend(self, depth: int) -> None:
        if depth > limits.NESTING:
            raise Refusal(self.where(TOO_DEEP))
        self.deepest = max(self.deepest, depth)

    def build(self, event: Any, depth: int) -> tuple[Any, Place]:
        self.size += _BYTES_PER_VALUE
        if isinstance(event, yaml.ScalarEvent):
            return self.scalar(event), Place(self.line)
        if event.tag not in _COLLECTION_TAGS:
            raise Refusal(self.where(_UNSUPPORTED_TAG))
        self.descend(depth + 1)
        if isinstance(event, yaml.MappingStartEvent):
            return self.mapping(depth + 1)
        return self.sequence(depth + 1)

    def scalar(self, event: yaml.ScalarEvent) -> Any:
        text = event.value
        self.size += len(text)
        if event.tag in _TEXT_TAGS or (event.tag is None and event.style):
            return text
        if event.tag is not None and event.tag not in _RESOLVED_TAGS:
            raise Refusal(self.where(_UNSUPPORTED_TAG))
        if text in _NULLS:
            return None
        value = resolve(text)
        return Unquoted(text) if self.keep_text and value is not text else value

    def sequence(self, depth: int) -> tuple[list[Any], Place]:
        line = self.line
        items: list[Any] = []
        places: dict[str | int, Place] = {}
        while not isinstance(event := self.next_event(), yaml.SequenceEndEvent):
            value, places[len(items)] = self.read(event, depth)
            items.append(value)
        return items, Place(line, places)

    def mapping(self, depth: int) -> tuple[dict[str, Any], Place]:
        start = self.line
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        places: dict[str | int, Place] = {}
        while not isinstance(event := self.next_event(), yaml.MappingEndEvent):
            key = self.key(event, depth)
            line = self.line
            value, place = self.read(self.next_event(), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                self.merge(value, merged, line)
            elif key in entries and not self.last_key_wins:
                raise Refusal(self.where(f"duplicate key, first given on line {places[key].line}", line))
            else:
                entries[key] = value
                places[key] = Place(line, place.inner)
        return merged | entries if merged else entries, Place(start, places)

    def key(self, event: Any, depth: int) -> str:
        """Always text, as in JSON: `80: http` has the key "80"."""
        if isinstance(event, yaml.ScalarEvent) and event.anchor is None and event.tag is None:
            self.line = event.start_mark.line + 1 if event.start_mark else self.line
            self.size += _BYTES_PER_VALUE + len(event.value)
            return event.value
        key, _ = self.read(event, depth)
        if key is None or isinstance(key, dict | list):
            raise Refusal(self.where("a key must be text; quote a value that starts with {{"))
        return str(key)

    def merge(self, value: Any, merged: dict[str, Any], line: int) -> None:
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise Refusal(self.where("<< takes a mapping or a list of mappings", line))
            for key, item in source.items():
                merged.setdefault(key, item)
