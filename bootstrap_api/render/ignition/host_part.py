"""The host, as a part of an Ignition config."""

from collections.abc import Iterator, Sequence
from typing import Any

from bootstrap_api.render import script
from bootstrap_api.render.file_encodings import Inflater, unwrap
from bootstrap_api.render.host import Disk, Filesystem, HostPlan, User
from bootstrap_api.render.host_file import File
from bootstrap_api.render.ignition.mounts import Mount, read_mount
from bootstrap_api.render.ignition.rules import KUBEADM_PATH, SPEC_3, clean_path, read_owner
from bootstrap_api.render.inputs import RenderError, without_empty
from bootstrap_api.render.yaml_text import dump_documents

SCRIPT_PATH = "/etc/kubeadm.sh"


def build_host_part(host: HostPlan, version: str) -> dict[str, Any]:
    storage, inflater = host.storage, Inflater()
    mounts = [read_mount(entry, storage.filesystems) for entry in storage.mounts]
    files = (
        *_login_files(host.users),
        *_ntp_files(host),
        *host.files,
        File(SCRIPT_PATH, _script(host), 0o700),
        File(KUBEADM_PATH, host.kubeadm.documents, 0o600),
    )
    ntp = [{"name": "ntpd.service", "enabled": True}] if host.ntp.enabled else []
    return {
        "passwd": {"users": [_user(user) for user in host.users]},
        "storage": {
            "disks": [_disk(disk) for disk in storage.disks],
            "filesystems": list(map(_filesystem, storage.filesystems, name_filesystems(storage.filesystems))),
            "files": [_file(file, version, inflater) for file in files],
        },
        "systemd": {"units": [_kubeadm_unit(host, mounts), *ntp, *map(_mount_unit, mounts)]},
    }


def name_filesystems(filesystems: Sequence[Filesystem]) -> list[str]:
    """Returns a name for each filesystem, by which a fragment's files may choose it.

    None is called `root`, since that one would get every file.
    """
    return [
        filesystem.label if filesystem.label not in ("", "root") else f"filesystem-{index}"
        for index, filesystem in enumerate(filesystems)
    ]


def _script(host: HostPlan) -> str:
    steps = [
        *host.preparation,
        *script.run_kubeadm(host.pre_commands, host.kubeadm.command(KUBEADM_PATH)),
        # It holds a token: post commands can still read it there, and it is gone at the next boot.
        "mkdir -p /run/kubeadm",
        f"chmod 600 {KUBEADM_PATH}",
        f"mv {KUBEADM_PATH} /run/kubeadm/",
        *([f"[ ! -e {path} ] || mv {path} /run/kubeadm/"] if (path := host.discovery_file) else []),
        *host.post_commands,
    ]
    start = ["#!/bin/bash", "set -e", f"[ -e {KUBEADM_PATH} ] || exit 0", *host.opening]
    return "\n".join([*start, *script.stop_at_failure(steps, allow_guards=True), ""])


def _kubeadm_unit(host: HostPlan, mounts: Sequence[Mount]) -> dict[str, Any]:
    lines = [
        "[Unit]",
        "Description=Bootstrap this node with kubeadm",
        f"ConditionPathExists={KUBEADM_PATH}",
        "Wants=network-online.target",
        # Only ordered after containerd: the runtime may be another, or be installed by a pre command.
        "After=network-online.target containerd.service",
        *(f"After={mount.unit_name}" for mount in mounts),
        # Or etcd would quietly settle on the root disk.
        *(f"Requires={m.unit_name}" for m in mounts if not {"nofail", "noauto"}.intersection(m.options)),
        "[Service]",
        "Type=oneshot",
        # Ignition reads no meta-data, so without a name from DHCP or a cloud, every Node would be localhost.
        # systemd puts the machine id in place of %m.
        "ExecStartPre=-/bin/sh -c 'case $$(uname -n) in localhost | localhost.*) "
        f"hostnamectl set-hostname {host.name or 'node-%m'};; esac'",
        # Through bash, so that SELinux need not let systemd execute a file in /etc.
        f"ExecStart=/bin/bash {SCRIPT_PATH}",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return {"name": "kubeadm.service", "enabled": True, "contents": "\n".join(lines) + "\n"}


def _mount_unit(mount: Mount) -> dict[str, Any]:
    contents = f"{mount.section()}[Install]\nWantedBy=multi-user.target\n"
    return {"name": mount.unit_name, "enabled": "noauto" not in mount.options, "contents": contents}


def _login_files(users: Sequence[User]) -> Iterator[File]:
    for user in users:
        if user.sudo:
            # sudo skips a file whose name holds a dot.
            yield File(f"/etc/sudoers.d/{user.name.replace('.', '%2e')}", f"{user.name} {user.sudo}\n", 0o600)
    if names := ",".join(user.name for user in users if user.lock_password is False):
        text = f"Match User {names}\n  PasswordAuthentication yes\n"
        yield File("/etc/ssh/sshd_config.d/10-bootstrap-api.conf", text, 0o600)


def _ntp_files(host: HostPlan) -> Iterator[File]:
    """Yields the files for both ntpd (Flatcar) and chrony (Fedora CoreOS), since either may boot."""
    if host.ntp.enabled and host.ntp.servers:
        servers = "".join(f"server {server} iburst\n" for server in host.ntp.servers)
        access = (
            "restrict default limited kod nomodify notrap nopeer noquery\nrestrict 127.0.0.1\nrestrict ::1\n"
        )
        yield File("/etc/ntp.conf", servers + access)
        yield File("/etc/chrony.conf", servers + "driftfile /var/lib/chrony/drift\nmakestep 1.0 3\nrtcsync\n")


def _file(file: File, version: str, inflater: Inflater) -> dict[str, Any]:
    try:
        path, resource = clean_path(file.path), _resource(file, version, inflater)
    except ValueError as error:
        raise RenderError(f"{file.origin or file.path}: {error}") from None
    entry: dict[str, Any]
    if file.append:  # without a mode, the file keeps its own
        entry = {"mode": file.mode, "append": [resource]}
    else:
        entry = {"mode": 0o644 if file.mode is None else file.mode, "overwrite": True, "contents": resource}
    return without_empty(
        {"path": path, "user": read_owner(file.user), "group": read_owner(file.group), **entry}
    )


def _resource(file: File, version: str, inflater: Inflater) -> dict[str, Any]:
    if isinstance(file.content, tuple):
        return {"source": dump_documents(file.content, jinja=False).encode()}
    content = unwrap(file.content, file.encoding)
    if not file.encoding.startswith("gzip"):
        return {"source": content}
    inflated = inflater.inflate(content)
    # The releases of Ignition that read spec 2 cannot unpack a data URL.
    return {"source": content, "compression": "gzip"} if version == SPEC_3 else {"source": inflated}


def _user(user: User) -> dict[str, Any]:
    return without_empty(
        {
            "name": user.name,
            "gecos": user.gecos,
            "groups": user.group_names,
            "primaryGroup": user.primary_group,
            "homeDir": user.home,
            "shell": user.shell,
            "passwordHash": user.password_hash.decode(),
            "sshAuthorizedKeys": user.ssh_keys,
        }
    )


def _disk(disk: Disk) -> dict[str, Any]:
    # Flatcar does not boot with a partition that has neither a number nor a label.
    partitions = [{"number": 1}] if disk.layout else []
    return without_empty(
        {"device": clean_path(disk.device), "wipeTable": disk.overwrite, "partitions": partitions}
    )


def _filesystem(filesystem: Filesystem, name: str) -> dict[str, Any]:
    return without_empty(
        {
            "name": name,
            "device": clean_path(filesystem.device),
            "format": filesystem.format,
            "label": filesystem.label,
            "options": filesystem.options,
            "wipeFilesystem": bool(filesystem.overwrite),
        }
    )
