"""The fixed programs that run on a machine."""

from functools import cache
from importlib.resources import files


@cache
def read_program(name: str) -> str:
    return (files("bootstrap_api") / "templates/stubs" / name).read_text("ascii")
