"""A short notation for the shape of free-form JSON, and its check.

A shape is a Python type, `None`, a set of the allowed values, a compiled pattern, `Items`, `Keys`, `Mode`,
or a tuple of shapes of which one must fit. No message quotes a value, since it may be a secret.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bootstrap_api.schema.nodes import Anything
from bootstrap_api.schema.paths import Path
from bootstrap_api.schema.reading.scalars import Unquoted, resolve
from bootstrap_api.schema.report import Report

Shape = Any

UNKNOWN_KEY = "is not a known key"
_NAMES = {
    str: "a string",
    bool: "true or false",
    int: "an integer",
    float: "a number",
    list: "a list",
    dict: "an object",
    None: "null",
}


@dataclass(frozen=True)
class Items:
    shape: Shape
    least: int = 0
    most: int | None = None
    unique: bool = False


@dataclass(frozen=True)
class Keys:
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    others: Shape = ()  # the shape under any other key; nothing fits an empty tuple
    least: int = 0


def keys(*groups: tuple[Shape, str], others: Shape = (), least: int = 0) -> Keys:
    """Each group is a shape, and the keys that have it. A required key ends in `!`."""
    listed = {name: shape for shape, names in groups for name in names.split()}
    required = frozenset(name[:-1] for name in listed if name.endswith("!"))
    return Keys({name.rstrip("!"): shape for name, shape in listed.items()}, required, others, least)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class Mode:
    """A file's mode as octal text. A number is the mode itself, as YAML makes 420 of 0644."""


@dataclass(frozen=True, eq=False, repr=False)
class Shaped(Anything):
    """Free-form JSON whose scalars take the type that a shape has for them. A rule checks the rest."""

    shape: Shape = object

    def check(self, value: Any, path: Path, report: Report) -> Any:
        return Anything().check(_convert_scalars(self.shape, value), path, report)


def _convert_scalars(shape: Shape, value: Any) -> Any:
    options = _flatten(shape)
    if isinstance(value, dict):
        records = [option for option in options if isinstance(option, Keys)]
        return {
            name: _convert_scalars(tuple(record.shapes.get(name, record.others) for record in records), item)
            for name, item in value.items()
        }
    if isinstance(value, list):
        inner = tuple(option.shape for option in options if isinstance(option, Items))
        return [_convert_scalars(inner, item) for item in value]
    typed = value.value if isinstance(value, Unquoted) else value
    if any(option is not object and _has_type(option, typed) for option in options):
        return typed
    if Mode() in options and type(typed) is int and 0 <= typed <= 0o777:  # a larger one is 644, say
        return f"0{typed:03o}"
    if str in options and (isinstance(value, Unquoted) or type(value) is int):
        return str(value)
    return resolved if isinstance(typed, str) and type(resolved := resolve(typed)) in options else typed


def find_misfits(
    shape: Shape, value: Any, path: Path, *, unknown_keys: bool = True
) -> Iterator[tuple[Path, str]]:
    """Without `unknown_keys`, it passes over the keys that the shape does not list."""

    def check(option: Shape) -> Iterator[tuple[Path, str]]:
        return _check(option, value, path, unknown_keys)

    alternatives = [option for option in _flatten(shape) if _has_type(option, value)]
    if not alternatives:
        advice = ": put it in quotes" if isinstance(value, int | float) and str in _flatten(shape) else ""
        yield path, f"must be {' or '.join(dict.fromkeys(map(_describe, _flatten(shape))))}{advice}"
    elif all(next(check(option), None) for option in alternatives[1:]):
        yield from check(alternatives[0])


def _flatten(shape: Shape) -> list[Shape]:
    return [inner for option in shape for inner in _flatten(option)] if isinstance(shape, tuple) else [shape]


def _has_type(shape: Shape, value: Any) -> bool:
    if isinstance(shape, frozenset):
        return any(type(value) is type(choice) and value == choice for choice in shape)
    if isinstance(shape, re.Pattern):
        return isinstance(value, str) and bool(shape.fullmatch(value))
    if isinstance(shape, Mode):
        return isinstance(value, str)
    if isinstance(shape, Items | Keys):
        return isinstance(value, list if isinstance(shape, Items) else dict)
    return shape in (object, type(value)) or (shape, type(value)) in ((None, type(None)), (float, int))


def _describe(shape: Shape) -> str:
    if isinstance(shape, frozenset):
        return f"one of {', '.join(sorted(json.dumps(choice) for choice in shape))}"
    if isinstance(shape, re.Pattern):
        return f"a string that matches {shape.pattern}"
    if isinstance(shape, Mode):
        return 'a mode such as "0644"'
    return _NAMES[list if isinstance(shape, Items) else dict if isinstance(shape, Keys) else shape]


def _check(shape: Shape, value: Any, path: Path, unknown_keys: bool) -> Iterator[tuple[Path, str]]:
    if isinstance(shape, Items | Keys) and len(value) < shape.least:
        yield path, "must not be empty" if shape.least == 1 else f"must have {shape.least} items"
    elif isinstance(shape, Items):
        if shape.most is not None and len(value) > shape.most:
            yield path, f"must have at most {shape.most} items"
        if shape.unique and len(set(map(json.dumps, value))) < len(value):
            yield path, "must not hold an item twice"
        for index, item in enumerate(value):
            yield from find_misfits(shape.shape, item, (*path, index), unknown_keys=unknown_keys)
    elif isinstance(shape, Keys):
        for name in sorted(shape.required - value.keys()):
            yield (*path, name), "is required"
        for name, item in value.items():
            if (inner := shape.shapes.get(name, shape.others)) != ():
                yield from find_misfits(inner, item, (*path, name), unknown_keys=unknown_keys)
            elif unknown_keys:
                yield (*path, name), f"{UNKNOWN_KEY}; those are {', '.join(sorted(shape.shapes)) or 'none'}"
