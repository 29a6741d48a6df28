"""The fixed programs that run on a machine."""

from functools import cache

from bootstrap_api.render.profile.programs import TEMPLATES


@cache
def read_program(name: str) -> str:
    return (TEMPLATES / "stubs" / name).read_text("ascii")
