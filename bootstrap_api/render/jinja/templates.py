"""Rewrites a user's string so that its live tags expand into a YAML string, and nothing else changes."""

import re
from collections.abc import Callable, Iterator, Mapping

from bootstrap_api.render.jinja.scope import Budget, choose_live_tags
from bootstrap_api.render.jinja.tags import Syntax, Tag, find_tags, quote_string
from bootstrap_api.render.yaml_text import JINJA_OPENER, Code, Template

# JSON's escapes are YAML's too, so no expanded value can end the string that it stands in.
_ESCAPED = "{{ (v|tojson)[1:-1] }}"
# But YAML does not rejoin the surrogate pairs that JSON makes of characters past U+FFFF.
_ESCAPED_ONE_BY_ONE = r"{% for c in v %}{{ c if c > '\uffff' else (c|tojson)[1:-1] }}{% endfor %}"
_INERT = re.compile(r"[ !#-\[\]-z|-~]*")
_FIRST_LINE_END = re.compile(r"\A(?:\r\n?|\n)")
_BRACE = Code("{{ '{' }}")


def make_template(text: str, budget: Budget) -> str | Template:
    """Returns the text as a Template, or as a plain string if nothing in it is to be expanded."""
    pieces = split_live_tags(text, budget)
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(map(str, pieces))
    if any(isinstance(piece, Code) and piece.source.startswith("{%") for piece in pieces):
        # A block may repeat, capture or filter the text in it, so that is escaped afterwards, as a whole.
        source = "".join(_as_source(piece) for piece in pieces)
        return Template((_capture(source, _ESCAPED_ONE_BY_ONE),))
    return Template(tuple(p if isinstance(p, str) else _capture(p.source, _ESCAPED) for p in pieces))


def split_live_tags(text: str, budget: Budget) -> list[str | Code]:
    """Returns the text and the tags that cloud-init would expand, in turn."""
    if "{{" not in text and "{%" not in text:
        return [text]
    tags = find_tags(text)
    live = choose_live_tags(tags, budget)
    return list(_split(text, [tag for tag in tags if tag in live], live))


def write_jinja(text: str, budget: Budget, quote: Callable[[str], str]) -> str:
    """Returns a file for `cloud-init devel render` that expands the live tags, and keeps all other text."""
    pieces = (piece if isinstance(piece, Code) else quote(piece) for piece in split_live_tags(text, budget))
    return "## template: jinja\n" + "".join(map(_as_source, pieces))


def restore_braces_on_expansion(value: str | Template) -> str | Template:
    """Keeps `{{x}}` unescaped in YAML that lands on the host, where sed must be able to find it."""
    parts: list[str | Code] = []
    for part in value.parts if isinstance(value, Template) else (value,):
        if isinstance(part, Code):
            parts.append(part)
        else:
            first, *rest = JINJA_OPENER.split(part)
            parts += [first, *(piece for text in rest for piece in (_BRACE, text))]
    return Template(tuple(parts)) if len(parts) > 1 else value


def _split(text: str, tags: list[Tag], live: Mapping[Tag, Syntax]) -> Iterator[str | Code]:
    """Yields text and code in turn, with the whitespace taken out that Jinja would take from the original."""
    pending: list[str] = []
    for before, after in zip([None, *tags], [*tags, None], strict=True):
        between = text[before.end if before else 0 : after.start if after else len(text)]
        if before and before.right_mark == "-":
            between = between.lstrip()
        elif before and before.keyword not in (None, "raw") and not before.right_mark:
            between = _FIRST_LINE_END.sub("", between)  # cloud-init sets trim_blocks
        pending.append(between.rstrip() if after and after.left_mark == "-" else between)
        if after is None or live[after].source:
            if joined := "".join(pending):
                yield joined
            pending = []
            if after:
                yield Code(live[after].source)


def _as_source(piece: str | Code) -> str:
    if isinstance(piece, Code):
        return piece.source
    return piece if _INERT.fullmatch(piece) else f"{{{{ {quote_string(piece)} }}}}"


def _capture(source: str, escaped: str) -> Code:
    return Code(f"{{% set v %}}{source}{{% endset %}}{escaped}")
