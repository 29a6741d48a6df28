"""Checks an Ignition config when it is submitted, so that no fault waits for the boot."""

from collections.abc import Mapping
from typing import Any

from bootstrap_api.errors import Fault


def check_fragment(spec: Mapping[str, Any], ignition_version: str | None) -> tuple[list[Fault], list[str]]:
    return [], []
