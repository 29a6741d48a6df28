"""The fixed files that prepare a host, and where they lie on it."""

from functools import cache
from pathlib import Path

from bootstrap_api.render.host_file import File

FOLDER = "/etc/bootstrap-api/profile"
TEMPLATES = Path(__file__).parents[2] / "templates"


@cache
def read_template(name: str) -> str:
    """Without the lines that hold only a comment, since providers limit the size of user-data."""
    lines = (TEMPLATES / "profile" / name).read_text("ascii").splitlines(keepends=True)
    return "".join(line for line in lines if line.strip() and not line.lstrip().startswith("# "))


def make_file(name: str, text: str) -> File:
    """As bytes, in which no placeholder is expanded."""
    return File(f"{FOLDER}/{name}", text.encode(), 0o600)


def copy_program(name: str) -> File:
    return make_file(name, read_template(name))
