"""What a script does in place of cloud-init's modules for users, SSH keys, mounts, packages and files.

Each reader takes entries in cloud-init's form, and raises Unsupported for one that a script cannot do.
The commands are those of templates/stubs/script-modules.sh.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from bootstrap_api.render import cloud_config
from bootstrap_api.render.host import HostPlan
from bootstrap_api.render.host_file import File
from bootstrap_api.render.mount_points import clean_folder, takes_files

Command = Sequence[str]  # the step that a failure is reported as, a function of the script, and its arguments

LOGIN = "${SUDO_USER:-root}"  # stands in for an image's default user
NEEDS_CLOUD_INIT = "needs cloud-init, so this config has no script. Do it in a command, or on the host"

_USER_OPTIONS = {
    "gecos": "--comment",
    "homedir": "--home-dir",
    "primary_group": "--gid",
    "uid": "--uid",
    "shell": "--shell",
    "expiredate": "--expiredate",
    "inactive": "--inactive",
    "selinux_user": "--selinux-user",
}
_USER_FLAGS = {"no_user_group": "--no-user-group", "system": "--system", "no_log_init": "--no-log-init"}
_USER_KEYS = {
    *_USER_OPTIONS,
    *_USER_FLAGS,
    *("name", "groups", "create_groups", "no_create_home", "sudo", "ssh_authorized_keys"),
    *("passwd", "hashed_passwd", "plain_text_passwd", "lock_passwd", "lock-passwd"),
}
_MOUNT_DEFAULTS = ("", "", "auto", "defaults,nofail,_netdev", "0", "2")
_SHORT_DEVICE = re.compile(r"(x?[shv]d[a-z][0-9]*|sr[0-9]+)(\.[0-9]+)?")
_CLOUDS_DEVICE = re.compile(r"ami|root|swap|(ephemeral|ebs)[^:]*")
_PACKAGE = re.compile(r"[^-\s]\S*")
_UPDATES, _UPGRADES = ("package_update", "apt_update"), ("package_upgrade", "apt_upgrade")
_PLAIN_KEYS = {"bootcmd", "runcmd", "ssh_authorized_keys", *_UPDATES, *_UPGRADES}


class Unsupported(Exception):
    def __init__(self, key: str = "", message: str = NEEDS_CLOUD_INIT) -> None:
        self.key, self.message = key, message


def find_unsupported(config: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields the path and the reason of each part of a cloud-config that a script cannot do."""
    for key, entries in config.items():
        if key in _READERS and isinstance(entries, list):
            for index, entry in enumerate(entries):
                try:
                    _READERS[key](entry)
                except Unsupported as error:
                    yield f"{key}[{index}]{'.' * bool(error.key)}{error.key}", error.message
        elif key not in _PLAIN_KEYS:
            yield key, "must be a list for a script" if key in _READERS else NEEDS_CLOUD_INIT


class Modules:
    """The work of a host's config and of its profile's `cloudConfig`."""

    def __init__(self, host: HostPlan) -> None:
        self._given = given = host.modules.values if host.modules else {}
        self._users = [*map(cloud_config.describe_user, host.users), *given.get("users", ())]
        mounts = map(_read_mount, (*host.storage.mounts, *given.get("mounts", ())))
        self._mounts = sorted(filter(None, mounts), key=lambda entry: clean_folder(entry[1]).count("/"))
        self.files = list(map(_read_file, given.get("write_files", ())))
        self.deferred = {entry["path"] for entry in given.get("write_files", ()) if entry.get("defer")}
        self.mounted = {clean_folder(entry[1]) for entry in self._mounts if takes_files(entry[2:])}

    def list_commands(self) -> Iterator[Command]:
        yield from (("mounts", "add_mount", *entry) for entry in self._mounts)
        for user in self._users:
            yield from (("users_groups", *command) for command in _read_user(user))
        if rules := [rule for user in self._users for rule in _list_sudo_rules(user)]:
            yield "users_groups", "set_sudo_rules", *rules
        if keys := self._given.get("ssh_authorized_keys"):
            yield "ssh", "add_keys", LOGIN, *map(str.strip, keys)
        packages = list(map(_read_package, self._given.get("packages", ())))
        upgrades = any(map(self._given.get, _UPGRADES))
        if packages or upgrades or any(map(self._given.get, _UPDATES)):
            yield "package_update_upgrade_install", "add_packages", "yes" * upgrades, *packages


def _read_user(entry: Any) -> list[Command]:
    if not isinstance(entry, Mapping):
        return [command for name in _split(entry) for command in _read_user({"name": name})]
    if unknown := sorted(entry.keys() - _USER_KEYS):
        raise Unsupported(unknown[0])
    if (name := entry["name"]) == "default":  # an installed host has its login already
        if len(entry) > 1:
            raise Unsupported("name")
        return []
    user = {key: value.decode() if isinstance(value, bytes) else value for key, value in entry.items()}
    groups, lock = _split(user.get("groups", "")), user.get("lock_passwd", user.get("lock-passwd"))
    has_home = not (user.get("no_create_home") or user.get("system"))
    options = [
        *(f"{option}={user[key]}" for key, option in _USER_OPTIONS.items() if user.get(key)),
        *(flag for key, flag in _USER_FLAGS.items() if user.get(key)),
        *[f"--groups={','.join(groups)}"] * bool(groups),
        "--create-home" if has_home else "--no-create-home",
    ]
    made = [*groups, *_split(user.get("primary_group", ""))] if user.get("create_groups", True) else []
    first = user.get("passwd") and "!" * (lock is not False) + user["passwd"]
    commands: list[Command] = [("add_user", name, " ".join(made), first or "", *options)]
    for key, flags in (("plain_text_passwd", ()), ("hashed_passwd", ("--encrypted",))):
        if user.get(key):
            commands.append(("set_password", name, user[key], *flags))
    # cloud-init locks every user unless told not to. Here that could be the operator, whom sudo asks for it.
    if lock or (lock is None and len(commands) > 1):
        commands.append(("usermod", "--lock", "--", name))
    if keys := user.get("ssh_authorized_keys"):
        commands.append(("add_keys", name, *map(str.strip, keys)))
    return commands


def _list_sudo_rules(user: Any) -> list[str]:
    rules = user.get("sudo") if isinstance(user, Mapping) else None
    listed = rules if isinstance(rules, list) else [rules]
    return [f"{user['name']} {rule}" for rule in listed if rule and isinstance(rule, str)]


def _split(names: Any) -> list[str]:
    """Returns the names in a list, in a map's keys, or between commas."""
    text = names if isinstance(names, str) else ",".join(names)
    return list(filter(None, map(str.strip, text.split(","))))


def _read_mount(entry: Sequence[str]) -> list[str]:
    """Returns fstab's six fields, or none for an entry that has no mount point."""
    if len(entry) < 2 or not entry[1]:
        return []
    fields = [given or usual for given, usual in zip([*entry, *[""] * 4], _MOUNT_DEFAULTS, strict=False)]
    if _CLOUDS_DEVICE.fullmatch(fields[0]):
        raise Unsupported(message="names a device that only cloud-init knows. Give its path, label or UUID")
    if not all(re.fullmatch(r"\S+", field) for field in fields):
        raise Unsupported(message=r"has a field that is empty or holds a space. Write a space as \040")
    return ["/dev/" * bool(_SHORT_DEVICE.fullmatch(fields[0])) + fields[0], *fields[1:]]


def _read_package(entry: Any) -> str:
    if isinstance(entry, Mapping):
        raise Unsupported
    package = entry if isinstance(entry, str) else "=".join(entry)
    if not _PACKAGE.fullmatch(package):
        raise Unsupported(message="is not the name of one package")
    return package


def _read_file(entry: Mapping[str, Any]) -> File:
    if "source" in entry:
        raise Unsupported("source")
    encoding, (user, _, group) = entry.get("encoding", ""), entry.get("owner", "").partition(":")
    steps = ["gzip"] * encoding.startswith("gz") + ["base64"] * encoding.endswith("64")
    mode = int(entry["permissions"], 8) if entry.get("permissions") else None
    content, append = entry.get("content", ""), bool(entry.get("append"))
    return File(entry["path"], content, mode, user, group, "+".join(steps), append)


_READERS: dict[str, Callable[[Any], object]] = {
    "users": _read_user,
    "mounts": _read_mount,
    "packages": _read_package,
    "write_files": _read_file,
}
