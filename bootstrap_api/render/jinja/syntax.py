"""Judges one tag: whether cloud-init could compile it, and which names it reads and binds."""

import re
from functools import lru_cache

from jinja2 import Environment, TemplateSyntaxError, nodes

from bootstrap_api.render.jinja.tags import STRING, Syntax, quote_string

# Python refuses the code that Jinja makes of a much deeper expression.
_DEEPEST_EXPRESSION = 40
_RESERVED = frozenset(("loop", "caller", "varargs", "kwargs", "self"))
_ENVIRONMENT = Environment(extensions=["jinja2.ext.do"])
_STRING_OR_ODD_SPACE = re.compile(rf"({STRING})|[^\S ]", re.DOTALL)
_DELIMITER = re.compile(r"\{[{%#]|[}%#]\}|\A[{}]\Z")
_IMPLICIT = {"for": ("loop",), "macro": ("caller", "varargs", "kwargs")}

# The least that must stand around a tag for it to parse.
_SURROUNDINGS = {
    "elif": ("{% if 1 %}", "{% endif %}"),
    "set": ("", ""),
    "do": ("", ""),
}


@lru_cache(maxsize=512)
def read_tag(body: str, keyword: str | None, opens: bool) -> Syntax | None:
    """Returns what a tag means, or None if it is not valid. Only specs' text comes here, never a Secret's."""
    if keyword is not None and (keyword == "else" or keyword.startswith("end")):
        return Syntax(f"{{% {keyword} %}}") if body.strip() == keyword else None
    try:
        body = _STRING_OR_ODD_SPACE.sub(_respell, body)
        if keyword is None:
            source, before, after = f"{{{{{body}}}}}", "", ""
        elif opens or keyword in _SURROUNDINGS:
            source = f"{{% {body.strip()} %}}"
            before, after = ("", f"{{% end{keyword} %}}") if opens else _SURROUNDINGS[keyword]
        else:
            return None
        statements = _ENVIRONMENT.parse(before + source + after).body
    except (TemplateSyntaxError, UnicodeError, RecursionError):
        return None
    if len(statements) != 1 or not source.isascii() or not _compiles(statements[0], _DEEPEST_EXPRESSION):
        return None
    return _describe(source, keyword, statements[0])


def _respell(found: re.Match[str]) -> str:
    if found[1] is None:
        return " "
    # Jinja's own reading of a string: line ends are normalised, then Python's escapes apply.
    text = re.sub(r"\r\n?", "\n", found[1][1:-1])
    if "\\" in text:
        text = next(
            constant.value for constant in _ENVIRONMENT.parse(f"{{{{{found[1]}}}}}").find_all(nodes.Const)
        )
    return quote_string(text)


def _compiles(node: nodes.Node, depth: int) -> bool:
    """Looks for the faults that Jinja notices only after parsing. One would void the whole user-data."""
    if depth == 0:
        return False
    if isinstance(node, nodes.Filter) and node.name not in _ENVIRONMENT.filters:
        return False
    if isinstance(node, nodes.Test) and node.name not in _ENVIRONMENT.tests:
        return False
    if isinstance(node, nodes.Name) and node.ctx != "load" and node.name in _RESERVED:
        return False
    children = list(node.iter_child_nodes())
    if not isinstance(node, nodes.Getitem) and any(isinstance(child, nodes.Slice) for child in children):
        return False
    labels = [child.key for child in children if isinstance(child, nodes.Keyword)]
    if "__debug__" in labels:  # Python takes it for an assignment to its constant
        return False
    labels += [child.name for child in children if isinstance(child, nodes.Name) and child.ctx == "param"]
    return len(labels) == len(set(labels)) and all(_compiles(child, depth - 1) for child in children)


def _describe(source: str, keyword: str | None, statement: nodes.Node) -> Syntax:
    bound = _names(statement, "store", "param")
    reads = _names(statement, "load") | {reference.name for reference in statement.find_all(nodes.NSRef)}
    if keyword == "set":
        return Syntax(source, reads, binds_after=bound)
    inside, after = bound.union(_IMPLICIT.get(keyword or "", ())), frozenset[str]()
    if isinstance(statement, nodes.For) and statement.test:  # the filter sees the loop's variables
        reads = (reads - bound) | _names(nodes.Output([statement.iter]), "load")
    if isinstance(statement, nodes.Macro):
        after = frozenset((statement.name,))
    constant = statement.nodes[0] if isinstance(statement, nodes.Output) else None
    spells_delimiter = isinstance(constant, nodes.Const) and bool(_DELIMITER.search(str(constant.value)))
    return Syntax(source, reads, inside | after, after, spells_delimiter)


def _names(node: nodes.Node, *uses: str) -> frozenset[str]:
    return frozenset(name.name for name in node.find_all(nodes.Name) if name.ctx in uses)
