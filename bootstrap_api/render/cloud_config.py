"""Writes a host as cloud-init user-data."""

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

from bootstrap_api.render import script
from bootstrap_api.render.file_encodings import Inflater, unwrap
from bootstrap_api.render.host import Disk, Filesystem, HostPlan, Partition, User
from bootstrap_api.render.host_file import Documents, File
from bootstrap_api.render.inputs import RenderError, without_empty
from bootstrap_api.render.jinja.scope import Budget
from bootstrap_api.render.jinja.templates import make_template, restore_braces_on_expansion
from bootstrap_api.render.mount_points import clean_folder, lies_beneath, takes_files
from bootstrap_api.render.profile.merge import merge_cloud_config
from bootstrap_api.render.yaml_text import Nested, dump, dump_documents

HEADER = "## template: jinja\n#cloud-config\n"
KUBEADM_PATHS = {"init": "/run/kubeadm/kubeadm.yaml", "join": "/run/kubeadm/kubeadm-join-config.yaml"}
PLACEHOLDER = File("/run/cluster-api/placeholder", "", 0o640)  # people's commands count on its folder

_BOOT_FAILED = "/run/cluster-api-boot-commands.failed"
# cloud-init ignores `inactive: true`. An expiry date in the past is how useradd disables an account.
_LONG_AGO = "1970-01-02"
_PARTITION_CODES: Mapping[str, int | str] = {
    "Linux": 83,
    "LinuxSwap": 82,
    "LinuxRAID": "fd",
    "LVM": "8e",
    "Fat32": "0c",
    "NTFS": "07",
    "LinuxExtended": 85,
}


def write_cloud_config(host: HostPlan) -> str:
    budget = Budget()
    config = {
        "write_files": list(_write_files(host, budget)),
        "bootcmd": list_boot_commands(host),
        "runcmd": list_commands(host),
        "ntp": without_empty({"enabled": host.ntp.enabled, "servers": host.ntp.servers}),
        "users": [describe_user(user) for user in host.users],
        "disk_setup": {disk.device: _disk(disk) for disk in host.storage.disks},
        "fs_setup": [_filesystem(filesystem) for filesystem in host.storage.filesystems],
        "mounts": host.storage.mounts,
    }
    config = without_empty(config)
    if host.modules:
        config = merge_cloud_config(config, host.modules)
    _defer_hidden_files(config)
    _spell_out_whole_disks(config)
    return HEADER + dump(_make_templates(config, budget), jinja=True)


def _defer_hidden_files(config: dict[str, Any]) -> None:
    """cloud-init writes files before it mounts, unless they are deferred to its last stage."""
    mounts = (entry for entry in config.get("mounts", ()) if len(entry) > 1)
    folders = {clean_folder(entry[1]) for entry in mounts if takes_files(entry[2:])}
    config["write_files"] = [
        {**entry, "defer": True} if lies_beneath(entry["path"], folders) else entry
        for entry in config["write_files"]
    ]


def _spell_out_whole_disks(config: dict[str, Any]) -> None:
    """For `true` in MBR, its default, cloud-init before 23.1 has sfdisk start at sector 0, which fails."""
    for device, disk in config.get("disk_setup", {}).items():
        if disk.get("layout") is True and disk.get("table_type", "mbr") == "mbr":
            config["disk_setup"] = {**config["disk_setup"], device: {**disk, "layout": [100]}}


def write_documents(documents: Documents, budget: Budget) -> str:
    """Returns a Jinja template that expands to the YAML file."""
    return dump_documents(_make_templates(documents, budget, nested=True), jinja=True)


def _make_templates(value: Any, budget: Budget, nested: bool = False) -> Any:
    if isinstance(value, str):
        template = make_template(value, budget)
        return restore_braces_on_expansion(template) if nested and "{" in value else template
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, dict):
        return {
            _make_templates(k, budget, nested): _make_templates(v, budget, nested) for k, v in value.items()
        }
    if isinstance(value, list | tuple):
        return [_make_templates(item, budget, nested) for item in value]
    return value


def list_files(host: HostPlan) -> list[File]:
    documents = host.kubeadm.documents
    kubeadm = [File(KUBEADM_PATHS[host.kubeadm.verb], documents, 0o640)] if documents else []
    return [*host.files, *kubeadm, PLACEHOLDER]


def _write_files(host: HostPlan, budget: Budget) -> Iterator[dict[str, Any]]:
    new_users = {user.name for user in host.users} - {"root"}
    new_groups = {g for user in host.users for g in (user.name, user.primary_group, *user.group_names)}
    new_groups -= {"root", ""}
    deferred, inflater = set(), Inflater()
    for file in list_files(host):
        # cloud-init writes files before it creates users, and gives up at the first unknown owner.
        # Deferred files are written in its last stage, before the commands. Later entries for the
        # same path must wait too, to keep their order.
        if file.user in new_users or file.group in new_groups:
            deferred.add(file.path)
        content, encoding = _content(file, budget, inflater)
        entry = {
            "path": file.path,
            "owner": f"{file.user or 'root'}:{file.group}" if file.group else file.user,
            "permissions": None if file.mode is None else f"{file.mode:04o}",
            "encoding": encoding,
            "append": file.append or None,
            "defer": file.path in deferred or None,
            "content": content,
        }
        yield without_empty(entry)


def _content(file: File, budget: Budget, inflater: Inflater) -> tuple[str | bytes | Nested, str]:
    if isinstance(file.content, tuple):
        return Nested(write_documents(file.content, budget)), ""
    if isinstance(file.content, str):
        return file.content, file.encoding
    try:
        content = unwrap(file.content, file.encoding)
        if file.encoding.startswith("gzip"):
            inflater.inflate(content)  # a Secret's gzip is held to what admission asks of inline gzip
    except ValueError as error:
        raise RenderError(f"{file.origin}: {error}") from None
    if file.encoding.startswith("gzip"):
        return base64.b64encode(content), "gzip+base64"
    if content.isascii() and content.translate(None, b"\t\r\n").decode().isprintable():
        return content, ""
    return base64.b64encode(content), "base64"


def list_boot_commands(host: HostPlan) -> list[str]:
    if not (host.stop_on_error and host.boot_commands):
        return list(host.boot_commands)
    # These run in a shell of their own, and cloud-init goes on whatever it returns.
    leave_note = f"trap '[ $? = 0 ] || touch {_BOOT_FAILED}' EXIT"
    return ["set -e", leave_note, *script.stop_at_failure(host.boot_commands)]


def list_commands(host: HostPlan) -> list[str]:
    kubeadm = host.kubeadm.command(KUBEADM_PATHS[host.kubeadm.verb])
    commands = [*host.preparation, *script.run_kubeadm(host.pre_commands, kubeadm), *host.post_commands]
    if not host.stop_on_error:
        return [*host.opening, *commands]
    start = [*host.opening, "set -e"]
    if host.boot_commands:
        start.append(f"if [ -e {_BOOT_FAILED} ]; then echo 'a boot command failed' >&2; exit 1; fi")
    return [*start, *script.stop_at_failure(commands)]


def describe_user(user: User) -> dict[str, Any]:
    return without_empty(
        {
            "name": user.name,
            "gecos": user.gecos,
            "groups": user.groups,
            "primary_group": user.primary_group,
            "homedir": user.home,
            "shell": user.shell,
            "sudo": user.sudo,
            "passwd": user.password_hash,
            "lock_passwd": user.lock_password,
            "expiredate": _LONG_AGO if user.inactive else None,
            "ssh_authorized_keys": user.ssh_keys,
        }
    )


def _disk(disk: Disk) -> dict[str, Any]:
    layout = disk.layout if isinstance(disk.layout, bool) else [_partition(part) for part in disk.layout]
    return without_empty({"table_type": disk.table_type, "layout": layout, "overwrite": disk.overwrite})


def _partition(partition: Partition) -> int | list[int | str]:
    if not partition.type:
        return partition.percentage
    return [partition.percentage, _PARTITION_CODES.get(partition.type, partition.type)]


def _filesystem(filesystem: Filesystem) -> dict[str, Any]:
    partition = filesystem.partition
    return without_empty(
        {
            "device": filesystem.device,
            "filesystem": filesystem.format,
            "label": filesystem.label,
            "partition": int(partition) if re.fullmatch(r"[0-9]{1,9}", partition) else partition,
            "overwrite": filesystem.overwrite,
            "replace_fs": filesystem.replaces,
            "extra_opts": filesystem.options,
        }
    )
