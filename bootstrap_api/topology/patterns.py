"""Users' regular expressions, in RE2: Go's syntax, and linear time. Runs in a `Sandbox`."""

from functools import lru_cache
from typing import Any

from bootstrap_api.topology.sandbox import Failed, load_library


@lru_cache(maxsize=64)
def compile_pattern(pattern: str) -> Any:
    re2 = load_library("re2")
    try:
        return re2.compile(pattern)
    except re2.error:
        raise Failed("must be a regular expression in RE2's syntax, which has no lookaround or \\1") from None
