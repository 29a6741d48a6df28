"""Writes a host, with the user's fragment, as Ignition data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bootstrap_api import names
from bootstrap_api.render.host import HostPlan
from bootstrap_api.render.ignition.fragment import FIELD, Surroundings, read_fragment
from bootstrap_api.render.ignition.hidden_files import uncover_files
from bootstrap_api.render.ignition.host_part import build_host_part, name_filesystems
from bootstrap_api.render.ignition.rules import SPEC_2, SPEC_3
from bootstrap_api.render.ignition.spec_checks import check_spec
from bootstrap_api.render.ignition.specs import repeats_a_path, write_config
from bootstrap_api.render.inputs import Rendered, refuse_faults

_REPEATED_PATH = (
    f"{FIELD} gives a file in several parts, one of them from a URL. Flatcar refuses that in spec 2.3: "
    f'give the parts inline, or set the annotation {names.IGNITION_VERSION}: "{SPEC_3}"'
)


def write_ignition(host: HostPlan, spec: Mapping[str, Any], version: str) -> Rendered:
    findings = check_spec(spec, version)
    refuse_faults(findings.faults)
    part = build_host_part(host, version)
    paths = [file["path"] for file in part["storage"]["files"]]
    fragment = read_fragment(spec, version, Surroundings(name_filesystems(host.storage.filesystems), paths))
    refuse_faults(fragment.faults)
    if uncovering := uncover_files(host, [part, fragment.part]):
        part = build_host_part(replace(host, preparation=(*uncovering, *host.preparation)), version)
    data = write_config([part, fragment.part], version)
    repeats = [_REPEATED_PATH] if version == SPEC_2 and repeats_a_path([part, fragment.part]) else []
    return Rendered("ignition", data, (*findings.warnings, *fragment.warnings, *repeats))
