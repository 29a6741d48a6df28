"""Finds the tags in a string, and pairs those that make a block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bootstrap_api.render.yaml_text import escape_character

STRING = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""

# Outside its strings a tag holds no other opener and no backslash. So at most three attempts at a
# match (outside a string, or in either kind) pass over any character, and the search is linear.
_ATOM = rf"""[^'"{{}}%\\]++|%(?!\}})|{STRING}"""
_BODY = f"(?:{_ATOM})*+"
for _ in range(4):  # dict literals
    _BODY = rf"(?:{_ATOM}|\{{(?![{{%]){_BODY}\}})*+"
_TAG = re.compile(rf"\{{\{{(?!\{{)({_BODY})\}}\}}|\{{%({_BODY})%\}}", re.DOTALL)
_END_RAW = re.compile(r"\{%([-+]?\s*+endraw\s*+[-+]?)%\}")
_KEYWORD = re.compile(r"\s*(\w*)")
_ASSIGNMENT = re.compile(r"[^|=]*=")
_UNSAFE_IN_STRING = re.compile(r"[^ !#-&(-\[\]-~]")

_OPENERS = frozenset(("if", "for", "filter", "with", "macro", "call", "set", "raw"))
_BRANCHES = {"if": ("elif", "else"), "for": ("else",)}


@dataclass(eq=False)
class Tag:
    start: int
    end: int
    body: str  # without the delimiters and their whitespace marks
    keyword: str | None  # None for an expression
    left_mark: str
    right_mark: str
    block: list["Tag"] = field(default_factory=list)  # all tags of its block, if that is balanced

    @property
    def opens(self) -> bool:
        return self.keyword in _OPENERS and not (self.keyword == "set" and _ASSIGNMENT.match(self.body))


class Syntax(NamedTuple):
    source: str  # on one line and without double quotes, so that it is valid inside a YAML string
    reads: frozenset[str] = frozenset()
    binds_inside: frozenset[str] = frozenset()
    binds_after: frozenset[str] = frozenset()
    spells_delimiter: bool = False  # `{{ '{{' }}`, the usual way to get braces past cloud-init


def quote_string(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return r"\n" if found[0] == "\n" else escape_character(found[0])

    return f"'{_UNSAFE_IN_STRING.sub(escape, text)}'"


def find_tags(text: str) -> list[Tag]:
    tags = list(_scan(text))
    unclosed: list[list[Tag]] = []
    depths: dict[str, list[int]] = {keyword: [] for keyword in _OPENERS}
    for tag in tags:
        if tag.keyword is None:
            continue
        if tag.opens:
            depths[tag.keyword].append(len(unclosed))
            unclosed.append([tag])
        elif unclosed and tag.keyword in _BRANCHES.get(str(unclosed[-1][0].keyword), ()):
            if unclosed[-1][-1].keyword != "else":
                unclosed[-1].append(tag)
        elif tag.keyword.startswith("end") and (open_at := depths.get(tag.keyword[3:])):
            depth = open_at[-1]
            block = [*unclosed[depth], tag]
            for member in block:
                member.block = block
            while len(unclosed) > depth:  # what was opened inside and never closed is only text
                depths[str(unclosed.pop()[0].keyword)].pop()
    return tags


def _scan(text: str) -> Iterator[Tag]:
    position, raw_can_end = 0, True
    while found := _TAG.search(text, position):
        is_expression = found[1] is not None
        tag = _tag(found, found[1] if is_expression else found[2], is_expression)
        position = tag.end
        if tag.keyword != "raw":
            yield tag
        elif raw_can_end and tag.body.strip() == "raw":
            if end := _END_RAW.search(text, position):
                yield tag
                yield _tag(end, end[1], is_expression=False)
                position = end.end()
            else:
                raw_can_end = False


def _tag(found: re.Match[str], body: str, is_expression: bool) -> Tag:
    left = body[:1] if body.startswith(("-", "+")) else ""
    body = body[len(left) :]
    right = body[-1:] if body.endswith("-" if is_expression else ("-", "+")) else ""
    body = body.removesuffix(right)
    keyword = None if is_expression else _KEYWORD.match(body)
    return Tag(found.start(), found.end(), body, keyword[1] if keyword else None, left, right)
