"""The words in which a kind is described, and how each checks a value.

A kind is one tree of nodes in the shape of v1beta2. A `Record` lists the `Move`s that turn it into
v1beta1's shape, and `only` marks a field that one version lacks. `versions` derives the rest.

`check` returns a clean copy in pure JSON types, or None for a value that is faulty or counts as absent.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from bootstrap_api.schema.paths import Key, Path, printable
from bootstrap_api.schema.reading.scalars import Unquoted, is_unicode
from bootstrap_api.schema.reading.variables import variable_advice
from bootstrap_api.schema.report import Report

V1BETA1 = "v1beta1"
V1BETA2 = "v1beta2"
EVERY_VERSION = ("v1", V1BETA1, V1BETA2)

INT32 = 2**31 - 1
INT64 = 2**63 - 1

Object = dict[str, Any]
Format = Callable[[str], str | None]  # says what is wrong with a text, without quoting it

_WRONG_TYPE = "FieldValueTypeInvalid"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    required: bool = False
    default: Any = None
    keep_empty: bool = False  # otherwise "", [] and {} count as absent
    secret: bool = False
    only: str | None = None

    def check(self, value: Any, path: Path, report: Report) -> Any:
        raise NotImplementedError

    @cached_property
    def varies(self) -> bool:
        """Whether anything inside differs between the versions."""
        return False


@dataclass(frozen=True, eq=False, repr=False)
class Text(Node):
    format: Format | None = None
    choices: tuple[str, ...] = ()
    allow_nul: bool = False

    def check(self, value: Any, path: Path, report: Report) -> str | None:
        if not isinstance(value, str):
            advice = ": put it in quotes" if isinstance(value, int | float) else ""
            report.fault(path, f"must be a string, not {_type_of(value)}{advice}", _WRONG_TYPE)
            return None
        text = str(value)
        if not text:
            return text if self.keep_empty else None
        if not text.isascii() and not is_unicode(text):
            report.fault(path, "must be valid Unicode")
        elif "\0" in text and not self.allow_nul:
            report.fault(path, "must not hold a NUL character")
        elif self.choices and text not in self.choices:
            problem = f"must be one of {', '.join(self.choices)}{variable_advice(text)}"
            report.fault(path, problem, "FieldValueNotSupported")
        elif self.format and (wrong := self.format(text)):
            report.fault(path, wrong + variable_advice(text, secret=self.secret))
        else:
            return text
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Integer(Node):
    minimum: int = -INT32 - 1
    maximum: int = INT32
    zero_is_absent: bool = False  # Go clients write 0 for a port that they never set

    def check(self, value: Any, path: Path, report: Report) -> int | None:
        value = _typed(value)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not int:
            report.fault(path, f"must be an integer, not {_type_of(value)}", _WRONG_TYPE)
        elif value == 0 and self.zero_is_absent:
            return None
        elif self.minimum <= value <= self.maximum:
            return value
        else:
            report.fault(path, f"must be between {self.minimum} and {self.maximum}")
        return None


class Boolean(Node):
    def check(self, value: Any, path: Path, report: Report) -> bool | None:
        value = _typed(value)
        if isinstance(value, bool):
            return value
        report.fault(path, f"must be true or false, not {_type_of(value)}", _WRONG_TYPE)
        return None


@dataclass(frozen=True, eq=False, repr=False)
class IntegerOrText(Node):
    integer: Integer
    text: Text

    def check(self, value: Any, path: Path, report: Report) -> int | str | None:
        number = _typed(value)
        is_text = isinstance(value, str) and type(number) is not int
        return self.text.check(value, path, report) if is_text else self.integer.check(number, path, report)


class Anything(Node):
    """Free-form JSON, in which nulls and empty values mean what the user wants them to."""

    def check(self, value: Any, path: Path, report: Report) -> Any:
        value = _typed(value)
        if isinstance(value, dict):
            return {
                _ANY_TEXT.check(key, path, report) or "": self.check(item, (*path, Key(key)), report)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.check(item, (*path, index), report) for index, item in enumerate(value)]
        if value is None or isinstance(value, bool) or (isinstance(value, float) and math.isfinite(value)):
            return value
        return (_ANY_INTEGER if isinstance(value, int | float) else _ANY_TEXT).check(value, path, report)


@dataclass(frozen=True, eq=False, repr=False)
class Recursive(Anything):
    """Stands for a record inside itself. Whatever walks a tree can take it for free-form, and so ends."""

    record: Callable[[], Node]

    def check(self, value: Any, path: Path, report: Report) -> Any:
        return None if value is None else self.record().check(value, path, report)


class Ignored(Node):
    """Accepted without a word, and dropped."""

    def check(self, value: Any, path: Path, report: Report) -> None:
        return None


@dataclass(frozen=True, eq=False, repr=False)
class ListOf(Node):
    item: Node
    unique: tuple[str, ...] = ()  # the fields that no two items may share
    # Under server-side apply, items with these keys have owners of their own. With no keys, it is a set.
    merged_by: tuple[str, ...] | None = None
    # An applied item then replaces those that agree with it in this one key.
    replaced_by: str | None = None

    def __post_init__(self) -> None:
        # Rules report by index, so no record may drop out of its list.
        if isinstance(self.item, Record):
            object.__setattr__(self, "item", replace(self.item, keep_empty=True))

    @cached_property
    def varies(self) -> bool:
        return self.item.varies

    def check(self, value: Any, path: Path, report: Report) -> list[Any] | None:
        if not isinstance(value, list):
            report.fault(path, f"must be a list, not {_type_of(value)}", _WRONG_TYPE)
            return None
        items = []
        for index, raw in enumerate(value):
            if report.full:
                break
            if raw is None and not self.item.keep_empty:
                continue
            if (item := self.item.check(raw, (*path, index), report)) is not None:
                items.append(item)
        if self.unique:
            self._check_unique(items, path, report)
        return items if items or self.keep_empty else None

    def _check_unique(self, items: list[Object], path: Path, report: Report) -> None:
        seen: dict[tuple[Any, ...], int] = {}
        for index, item in enumerate(items):
            identity = tuple(map(item.get, self.unique))
            if None not in identity and (first := seen.setdefault(identity, index)) != index:
                message = f"repeats the {' and '.join(self.unique)} of {path[-1]}[{first}]"
                report.fault((*path, index, self.unique[0]), message, "FieldValueDuplicate")


@dataclass(frozen=True, eq=False, repr=False)
class MapOf(Node):
    item: Node
    key_format: Format | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "item", replace(self.item, keep_empty=True))

    @cached_property
    def _key(self) -> Text:
        return Text(self.key_format)

    def check(self, value: Any, path: Path, report: Report) -> Object | None:
        if not isinstance(value, dict):
            report.fault(path, f"must be a mapping, not {_type_of(value)}", _WRONG_TYPE)
            return None
        entries = {}
        for raw_key, raw in value.items():
            if raw is None:
                continue
            at = (*path, Key(raw_key))
            if (key := self._key.check(raw_key, at, report)) is None:
                report.fault(at, "a key must not be empty")
            elif (item := self.item.check(raw, at, report)) is not None:
                entries[key] = item
        return entries if entries or self.keep_empty else None


class Codec(NamedTuple):
    """How v1beta1 writes a value, where that is another type."""

    node: Node
    decode: Callable[[Any], Any]
    encode: Callable[[Any], Any]


@dataclass(frozen=True)
class Move:
    """v1beta1 keeps the field at `new` under `old`. Both are dotted paths from the record that lists it.

    `spelling` names a stored field of that record for v1beta1's own text, where encoding would not give
    it back: `5m` rather than `5m0s`.
    """

    new: str
    old: str
    codec: Codec | None = None
    spelling: str | None = None

    @cached_property
    def new_path(self) -> tuple[str, ...]:
        return tuple(self.new.split("."))

    @cached_property
    def old_path(self) -> tuple[str, ...]:
        return tuple(self.old.split("."))


# Edits a record's own shallow copy, given the object's namespace. Inner values must be replaced, not edited.
Adjust = Callable[[Object, str | None], None]


@dataclass(frozen=True, eq=False, repr=False)
class Record(Node):
    fields: Mapping[str, Node]
    # Applied in order on the way to v1beta1, after those of the fields; in reverse on the way back.
    moves: tuple[Move, ...] = ()
    # What moves cannot say. Each runs last in its direction.
    to_v1beta1: Adjust | None = None
    from_v1beta1: Adjust | None = None
    # Sees the record as it was sent, so it suits only fields that both versions write alike.
    rule: Callable[[Object, Path, Report], None] | None = None
    # The fields that this one value makes secret.
    secret_fields: Callable[[Object], tuple[str, ...]] | None = None
    # For another program's settings, which grow with each release: an unknown field stays, with a warning.
    keep_unknown: bool = False
    # The versions in which server-side apply replaces it whole, and one manager owns all of it.
    atomic_in: tuple[str, ...] = ()

    @cached_property
    def varying_fields(self) -> tuple[tuple[str, Node], ...]:
        return tuple((name, node) for name, node in self.fields.items() if node.varies or node.only)

    @cached_property
    def varies(self) -> bool:
        return bool(self.moves or self.to_v1beta1 or self.from_v1beta1 or self.varying_fields)

    @cached_property
    def _expected(self) -> tuple[tuple[str, Node], ...]:
        return tuple(
            (name, node) for name, node in self.fields.items() if node.required or node.default is not None
        )

    def check(self, value: Any, path: Path, report: Report) -> Object | None:
        if not isinstance(value, dict):
            report.fault(path, f"must be an object, not {_type_of(value)}", _WRONG_TYPE)
            return {}
        record: Object = {}
        written = False
        for name, raw in value.items():
            if raw is None:
                continue
            written = True
            if (node := self.fields.get(name)) is None and self.keep_unknown:
                report.warn((*path, str(name)), "is not a known field; it is passed on as it is")
                record |= Anything().check({name: raw}, path, report)
            elif node is None:
                report.note_unknown((*path, str(name)))
            elif (item := node.check(raw, (*path, name), report)) is not None:
                record[name] = item
        if not written and not self.keep_empty:
            return None
        for name, node in self._expected:
            if name in record:
                continue
            if node.required:
                report.require((*path, name), f"is required{self._unknown_advice(value)}")
            else:
                record[name] = node.check(node.default, (*path, name), report)
        if self.rule:
            self.rule(record, path, report)
        return record if record or self.keep_empty else None

    def _unknown_advice(self, value: Object) -> str:
        """Names the unknown fields in a fault, since a refusal carries no warnings and a typo is often the
        cause.
        """
        unknown = [printable(str(name)) for name in value if name not in self.fields]
        return f" (unknown here: {', '.join(unknown[:5])})" if unknown else ""


_N = TypeVar("_N", bound=Node)


def required(node: _N) -> _N:
    return replace(node, required=True)


def always(node: Record) -> Record:
    """Returns a record that is there, if only empty, in every stored object."""
    return replace(node, keep_empty=True, default={})


def only(version: str, node: _N) -> _N:
    return replace(node, only=version)


def keyed_list(item: Record, *keys: str) -> ListOf:
    """A list whose items differ in these fields, by which server-side apply merges them."""
    return ListOf(item, unique=keys, merged_by=keys)


def one_of(*choices: str) -> Text:
    return Text(choices=choices)


TEXT = Text()
TEXTS = ListOf(TEXT)
SECRET_TEXT = Text(secret=True)
BOOLEAN = Boolean()
COUNT = Integer(0)

_ANY_TEXT = Text(keep_empty=True)
_ANY_INTEGER = Integer(-INT64 - 1, INT64)


def _typed(value: Any) -> Any:
    return value.value if isinstance(value, Unquoted) else value


def _type_of(value: Any) -> str:
    names = {bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "an object"}
    if isinstance(value := _typed(value), str):
        # Further in, a variable is more likely a script's own.
        return "a string" + (variable_advice(value) if value.startswith("${") else "")
    return "null" if value is None else names.get(type(value), "a string")
