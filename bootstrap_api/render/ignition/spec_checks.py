"""The fields of a spec that only Ignition has trouble with."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from bootstrap_api.errors import Fault
from bootstrap_api.render.describe import describe_storage, split_owner
from bootstrap_api.render.host import Storage
from bootstrap_api.render.ignition import rules
from bootstrap_api.render.ignition.host_part import SCRIPT_PATH
from bootstrap_api.render.ignition.mounts import read_mount
from bootstrap_api.render.ignition.rules import KUBEADM_PATH
from bootstrap_api.schema.paths import section

# The name goes into a file name, a sudoers line and an sshd pattern.
_USER_NAME = re.compile(r"\w[\w.@-]*\$?")
_ONE_LINE = re.compile(r"[^\r\n]*")


@dataclass
class Findings:
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def checking(self, path: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.faults.append(Fault(path, f"{error} (with format: ignition)"))

    def doubt(self, path: str, reason: str) -> None:
        if reason:
            self.warnings.append(f"{path}: {reason}")


def check_spec(spec: Mapping[str, Any], version: str) -> Findings:
    findings = Findings()
    for index, file in enumerate(spec.get("files") or ()):
        with findings.checking(path := f"files[{index}].path"):
            findings.doubt(path, rules.doubt_path(place := rules.clean_path(file["path"]), version))
            if place in (KUBEADM_PATH, SCRIPT_PATH):
                findings.doubt(path, "is replaced by the service's own file; edit that in a command")
        with findings.checking(f"files[{index}].owner"):
            for name in split_owner(file):
                rules.read_owner(name)
        if file.get("permissions"):
            reason = rules.doubt_mode(int(file["permissions"], 8), version)
            findings.doubt(f"files[{index}].permissions", reason)
    for index, user in enumerate(spec.get("users") or ()):
        with findings.checking(f"users[{index}].name"):
            if not _USER_NAME.fullmatch(user["name"]):
                raise ValueError("must consist of letters, digits and _ . @ -")
    for index, server in enumerate(section(spec, "ntp").get("servers") or ()):
        with findings.checking(f"ntp.servers[{index}]"):
            if not _ONE_LINE.fullmatch(server):
                raise ValueError("must be one line")
    _check_storage(describe_storage(spec), version, findings)
    return findings


def _check_storage(storage: Storage, version: str, findings: Findings) -> None:
    for index, disk in enumerate(storage.disks):
        with findings.checking(f"diskSetup.partitions[{index}].device"):
            rules.clean_path(disk.device)
        with findings.checking(f"diskSetup.partitions[{index}].diskLayout"):
            if not isinstance(disk.layout, bool):
                raise ValueError("cannot be expressed: give sizes under storage.disks in additionalConfig")
    for index, filesystem in enumerate(storage.filesystems):
        with findings.checking(f"diskSetup.filesystems[{index}].device"):
            rules.clean_path(filesystem.device)
        with findings.checking(f"diskSetup.filesystems[{index}].filesystem"):
            rules.check_format(filesystem.format)
        with findings.checking(f"diskSetup.filesystems[{index}].label"):
            rules.check_label(filesystem.label, filesystem.format)
    for index, entry in enumerate(storage.mounts):
        with findings.checking(path := f"mounts[{index}]"):
            if where := read_mount(entry, storage.filesystems).where:
                findings.doubt(path, rules.doubt_mount_point(where, version))
