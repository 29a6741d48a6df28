"""Decides which tags of a string are live: the valid ones that read only names that will exist."""

import re
from collections.abc import Iterable, Sequence

from bootstrap_api import limits
from bootstrap_api.render.inputs import RenderError
from bootstrap_api.render.jinja.tags import Syntax, Tag

# The top level of cloud-init's instance-data.json, then the keys of `v1`, which it copies there.
INSTANCE_DATA = frozenset(
    """
    base64_encoded_keys ds merged_cfg merged_system_cfg sensitive_keys sys_info v1
    _beta_keys availability_zone cloud_id cloud_name distro distro_release distro_version instance_id
    kernel_release local_hostname machine platform public_ssh_keys python_version region subplatform
    system_platform variant
    """.split()  # noqa: SIM905
)

_FUNCTIONS = frozenset(("range", "dict", "namespace", "cycler", "joiner"))
_LONGEST_TAG = 2000
_DEEPEST_BLOCK = 15  # Python compiles at most 20 nested loops
_MOST_BRANCHES = 200  # and it recurses at each `elif`
_WORD = re.compile(r"\w+")


class Budget:
    """Bounds the parsing done for one machine's data."""

    def __init__(self) -> None:
        self._left = limits.JINJA_CHARACTERS

    def read(self, tag: Tag) -> Syntax | None:
        from bootstrap_api.render.jinja.syntax import read_tag  # Jinja is slow to import, and seldom needed

        if len(tag.body) > _LONGEST_TAG:
            return None
        self._left -= tag.end - tag.start
        if self._left < 0:
            raise RenderError(
                f"the spec holds more than {limits.JINJA_CHARACTERS:,} characters of Jinja tags; "
                "give files that are templates of their own in base64"
            )
        return read_tag(tag.body, tag.keyword, tag.opens)


class _Scopes:
    def __init__(self) -> None:
        self.frames: list[set[str]] = [set(INSTANCE_DATA)]

    def knows(self, name: str) -> bool:
        return any(name in frame for frame in self.frames)

    def covers(self, names: Iterable[str]) -> bool:
        return all(name in _FUNCTIONS or self.knows(name) for name in names)


def choose_live_tags(tags: Sequence[Tag], budget: Budget) -> dict[Tag, Syntax]:
    live: dict[Tag, Syntax] = {}
    scopes = _Scopes()
    for tag in tags:
        if tag.keyword is None:
            if syntax := _read_expression(tag, scopes, budget):
                live[tag] = syntax
        elif tag.keyword in ("raw", "endraw"):
            if tag.block:
                live[tag] = Syntax("")
        elif tag.keyword in ("set", "do") and not tag.opens:
            if (syntax := budget.read(tag)) and scopes.covers(syntax.reads):
                live[tag] = syntax
                scopes.frames[-1] |= syntax.binds_after
        elif tag.block and tag is tag.block[0]:
            if block := _read_block(tag.block, scopes, budget):
                live.update(block)
                scopes.frames.append(set(live[tag].binds_inside))
        elif tag in live:
            _leave_branch(tag, live[tag.block[0]], scopes)
    return live


def _read_expression(tag: Tag, scopes: _Scopes, budget: Budget) -> Syntax | None:
    # A constant counts only in a block or as an escape: `{{"\n"}}` is everyday Go template text.
    in_block = len(scopes.frames) > 1
    has_brace = "{" in tag.body or "}" in tag.body
    if not (in_block or has_brace or any(map(scopes.knows, _WORD.findall(tag.body)))):
        return None
    syntax = budget.read(tag)
    if syntax is None or not scopes.covers(syntax.reads):
        return None
    if syntax.reads:
        return syntax if any(map(scopes.knows, syntax.reads)) else None
    return syntax if in_block or syntax.spells_delimiter else None


def _read_block(tags: Sequence[Tag], scopes: _Scopes, budget: Budget) -> dict[Tag, Syntax]:
    if len(scopes.frames) > _DEEPEST_BLOCK or len(tags) > _MOST_BRANCHES:
        return {}
    block = {}
    for tag in tags:
        syntax = budget.read(tag)
        if syntax is None or not scopes.covers(syntax.reads):
            return {}
        block[tag] = syntax
    return block


def _leave_branch(tag: Tag, opener: Syntax, scopes: _Scopes) -> None:
    inner = scopes.frames.pop()
    # Of all blocks, only `if` lets the variables that were set in it out.
    scopes.frames[-1] |= inner if tag.block[0].keyword == "if" else opener.binds_after
    if tag is not tag.block[-1]:
        scopes.frames.append(set())
