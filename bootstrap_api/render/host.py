"""What a machine is to become, whatever the format that tells it so.

A `str` comes from the spec and may hold placeholders. `bytes` come from a Secret, and are never
searched for any.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from bootstrap_api.render.host_file import Documents, File


@dataclass(frozen=True, repr=False)
class User:
    name: str
    gecos: str = ""
    groups: str = ""
    primary_group: str = ""
    home: str = ""
    shell: str = ""
    sudo: str = ""
    password_hash: bytes = b""
    lock_password: bool | None = None
    inactive: bool = False
    ssh_keys: tuple[str, ...] = ()

    @property
    def group_names(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.groups.split(",") if (name := part.strip())))


class Partition(NamedTuple):
    percentage: int
    type: str = ""


class Disk(NamedTuple):
    device: str
    layout: bool | tuple[Partition, ...]  # true is one partition over the whole disk
    table_type: str = ""
    overwrite: bool | None = None


class Filesystem(NamedTuple):
    device: str
    format: str
    label: str = ""
    partition: str = ""
    overwrite: bool | None = None
    replaces: str = ""
    options: tuple[str, ...] = ()


class Ntp(NamedTuple):
    enabled: bool | None = None
    servers: tuple[str, ...] = ()


class Storage(NamedTuple):
    disks: tuple[Disk, ...] = ()
    filesystems: tuple[Filesystem, ...] = ()
    mounts: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, repr=False)
class Kubeadm:
    verb: str
    documents: Documents
    verbosity: int | None = None
    first_script: str = ""  # runs just before, with the path of the configuration

    def command(self, config_path: str) -> str:
        flag = "" if self.verbosity is None else f" --v {self.verbosity}"
        if self.verb == "init" and not any("bootstrapTokens" in document for document in self.documents):
            flag += " --skip-token-print"  # kubeadm makes a token that nobody asked for
        first = f"/bin/sh {self.first_script} {config_path} && " if self.first_script else ""
        return f"{first}kubeadm {self.verb} --config {config_path}{flag}"


@dataclass(frozen=True, repr=False)
class Modules:
    """Further keys for cloud-config."""

    values: Mapping[str, Any]
    origin: str  # the field to name in a message


@dataclass(frozen=True, repr=False)
class HostPlan:
    kubeadm: Kubeadm
    files: tuple[File, ...]
    users: tuple[User, ...]
    ntp: Ntp
    storage: Storage
    boot_commands: tuple[str, ...]
    pre_commands: tuple[str, ...]
    post_commands: tuple[str, ...]
    stop_on_error: bool
    name: str = ""  # under Ignition, for a host that starts without one
    opening: tuple[str, ...] = ()  # lines that come before anything in the script can fail
    discovery_file: str = ""  # where the service puts one, which holds a token
    warnings: tuple[str, ...] = ()
    preparation: tuple[str, ...] = ()  # a profile's lines, which come before the pre commands
    modules: Modules | None = None
