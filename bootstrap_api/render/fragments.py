"""Checks an Ignition config when it is submitted, so that no fault waits for the boot."""

from collections.abc import Mapping
from typing import Any

from bootstrap_api.errors import Fault
from bootstrap_api.render.describe import describe_storage
from bootstrap_api.render.ignition.rules import SPEC_2, SPEC_3
from bootstrap_api.schema.hosts.values import uses_host


def check_fragment(spec: Mapping[str, Any], ignition_version: str | None) -> tuple[list[Fault], list[str]]:
    """Faults and warnings, relative to the spec, for the fragment and the fields that Ignition limits.

    Without a version, only what neither spec can serve is a fault.
    """
    if spec.get("format") != "ignition" or uses_host(spec):  # that is checked once it has its Host's values
        return [], []
    if ignition_version is not None:
        return _check(spec, ignition_version)
    faults, warnings = _check(spec, SPEC_2)
    if not faults:
        return faults, warnings
    newer_faults, newer_warnings = _check(spec, SPEC_3)
    if newer_faults:
        in_both = set(faults)
        return [fault for fault in newer_faults if fault in in_both] or newer_faults, newer_warnings
    return [], [*newer_warnings, *(f"{fault} (a fault only under the default spec, 2.3)" for fault in faults)]


def _check(spec: Mapping[str, Any], version: str) -> tuple[list[Fault], list[str]]:
    # These are slow to import, and only Ignition needs them.
    from bootstrap_api.render.ignition.fragment import Surroundings, read_fragment
    from bootstrap_api.render.ignition.host_part import name_filesystems
    from bootstrap_api.render.ignition.spec_checks import check_spec

    findings = check_spec(spec, version)
    filesystems = name_filesystems(describe_storage(spec).filesystems)
    paths = [file["path"] for file in spec.get("files") or ()]
    fragment = read_fragment(spec, version, Surroundings(filesystems, paths))
    return [*findings.faults, *fragment.faults], [*findings.warnings, *fragment.warnings]
