"""Reads the commands that the manual shows."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The manual names a maintained version. The second is the newest whose programs .ci/install can get.
SHOWN_VERSION, TESTED_VERSION = "v1.37.4", "v1.34.3"


def read_blocks(page, heading=None):
    """Returns each block of commands in the page or in one section, with the output that is shown for it."""
    text = (ROOT / page).read_text()
    if heading:
        [text] = [section for section in text.split("\n## ") if section.startswith(f"{heading}\n")]
    return re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", text, re.DOTALL)


def read_commands(page):
    """Returns the page's `bootstrap-api` commands, each on one line."""
    lines = "".join(commands for commands, _ in read_blocks(page)).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("bootstrap-api ")]


def with_addresses(commands, service, endpoint):
    """Puts a test's own addresses in the place of the manual's, which may be a developer's machines."""
    commands = commands.replace("192.168.122.1:8443", service).replace("192.168.122.100:6443", endpoint)
    assert "192.168." not in commands
    return commands


def with_tested_version(text):
    return text.replace(SHOWN_VERSION, TESTED_VERSION)


def read_example(name):
    return with_tested_version((ROOT / "examples" / name).read_text())
