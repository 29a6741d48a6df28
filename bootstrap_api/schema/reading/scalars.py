"""Unquoted YAML scalars, whose type only the field that receives them can tell."""

import math
import re

_BOOLEANS = {
    spelling: value
    for value, words in ((True, ("true", "yes", "on")), (False, ("false", "no", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9_]*|0x[0-9a-fA-F_]+|0b[01_]+|0o[0-7_]+|(?P<octal>0[0-7_]+))")
_FLOAT = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 80


class Unquoted(str):
    """The source text of a scalar that YAML would read as a number or a boolean."""

    __slots__ = ()

    @property
    def value(self) -> bool | int | float | str:
        return resolve(str(self))


def resolve(text: str) -> bool | int | float | str:
    """Returns what YAML makes of an unquoted scalar. Dates, and numbers that JSON cannot hold, stay text."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if len(text) > _LONGEST_NUMBER or text[:1] not in "0123456789+-.":
        return text
    if match := _INTEGER.fullmatch(text):
        try:
            return int(text.replace("_", ""), 8 if match["octal"] else 0)
        except ValueError:  # a prefix followed by nothing but underscores
            return text
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
