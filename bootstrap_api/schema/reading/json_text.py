"""JSON to values, within limits, and without what Python's parser accepts beyond JSON."""

import json
import math
import re
from itertools import accumulate
from typing import Any

from bootstrap_api import limits
from bootstrap_api.errors import Refusal, TooLarge
from bootstrap_api.schema.reading.scalars import is_unicode
from bootstrap_api.schema.reading.yaml_stream import TOO_DEEP, TOO_MANY

_MARKS = b",:[{"
_START = re.compile(rb"[\s\0\x80-\xff]*+[\[{]")  # with any BOM, and the zero bytes of UTF-16
_TEXT_OR_EMPTY = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|\[\s*+\]|\{\s*+\}')


class NotJSON(Refusal):
    """The syntax is not JSON's. It may still be YAML."""


class DuplicateKey(Refusal):
    pass


def parse_json(data: bytes) -> Any:
    try:
        _check_count(data)
        value = json.loads(data, object_pairs_hook=_mapping, parse_float=_finite, parse_constant=_finite)
    except json.JSONDecodeError as error:
        raise NotJSON(f"line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}") from None
    except UnicodeError:
        raise NotJSON("invalid JSON: not text in UTF-8 or UTF-16") from None
    except RecursionError:
        raise Refusal(f"the JSON is {TOO_DEEP}") from None
    except ValueError:  # Python's own limit on the digits of an integer
        raise Refusal("invalid JSON: a number has too many digits") from None
    _check_depth_and_text(value)
    return value


def _check_count(text: bytes) -> None:
    """Refuses too many values.

    Each key and value but the first follows one of four marks. Only a flood pays for the exact count.
    """
    if sum(map(text.count, _MARKS)) < limits.VALUES or not _START.match(text):
        return
    bare = _TEXT_OR_EMPTY.sub(b"", text)
    if sum(map(bare.count, _MARKS)) >= limits.VALUES:
        depths = accumulate((mark in b"[{") - (mark in b"]}") for mark in bare[:100_000])
        raise Refusal(f"the JSON is {TOO_DEEP}") if max(depths) > limits.NESTING else TooLarge(TOO_MANY)


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise DuplicateKey("invalid JSON: duplicate key")
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise Refusal("invalid JSON: a number is NaN or infinite")
    return number


def _check_depth_and_text(value: Any) -> None:
    level, depth = [value], 0
    while level:
        depth += 1
        inner: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is str:
                if not item.isascii() and not is_unicode(item):
                    raise Refusal("invalid JSON: a string holds half of a surrogate pair")
            elif kind is dict or kind is list:
                if depth > limits.NESTING:
                    raise Refusal(f"the JSON is {TOO_DEEP}")
                inner += item
                if kind is dict:
                    inner += item.values()
        level = inner
