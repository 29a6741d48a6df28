"""What Ignition refuses, in a spec or in a fragment. It would say so only on the console, at boot.

Each ValueError is fit to show: it quotes no value.
"""

import posixpath
import re
from collections.abc import Mapping

from bootstrap_api import names

SPEC_2, SPEC_3 = "2.3", "3.3"

KUBEADM_PATH = "/etc/kubeadm.yml"

_HIGHEST_ID = 2**32 - 1
_LONGEST_PATH = 4096
_LONGEST_UNIT_LINE = 2048
_LABEL_BYTES = {"ext4": 16, "btrfs": 256, "xfs": 12, "swap": 15, "vfat": 11}
_HIDDEN_AFTER_BOOT = ("/run/", "/tmp/", "/dev/", "/proc/", "/sys/")
_LINKS_INTO_VAR = ("/home/", "/mnt/", "/opt/", "/root/", "/srv/", "/usr/local/")  # on Fedora CoreOS
_WRITABLE = ("/etc/", "/var/", "/boot/", *_LINKS_INTO_VAR)
_FLATCAR_OEM = ("/oem/", "/usr/share/oem/")
_SECTION = re.compile(r"\[[^\]]*\]")


def clean_path(path: str) -> str:
    if not path.startswith("/") or "\0" in path or len(path) > _LONGEST_PATH:
        raise ValueError(f"must be an absolute path of at most {_LONGEST_PATH} characters")
    return posixpath.normpath("/" + path.lstrip("/"))


def read_owner(name: str) -> dict[str, int | str]:
    """Returns a file's user or group, as Ignition writes it."""
    if not name.isdecimal():
        return {"name": name} if name else {}
    if len(name) > len(str(_HIGHEST_ID)) or int(name) > _HIGHEST_ID:
        raise ValueError(f"must be a name, or an ID of at most {_HIGHEST_ID}")
    return {"id": int(name)}


def check_format(name: str) -> str:
    if name not in _LABEL_BYTES:
        raise ValueError(f"must be a filesystem that Ignition can make: {', '.join(_LABEL_BYTES)}")
    return name


def check_label(label: str, filesystem: str) -> None:
    if filesystem in _LABEL_BYTES and len(label.encode(errors="replace")) > _LABEL_BYTES[filesystem]:
        raise ValueError(f"is longer than the {_LABEL_BYTES[filesystem]} bytes that {filesystem} allows")


def check_unit_text(text: str) -> str:
    in_section = continued = False
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if len(raw.encode()) >= _LONGEST_UNIT_LINE:
            raise ValueError(f"its line {number} is too long: Ignition takes {_LONGEST_UNIT_LINE - 1} bytes")
        if continued or not line or line.startswith(("#", ";")):
            pass
        elif _SECTION.fullmatch(line):
            in_section = True
        elif line.startswith("[") or (in_section and "=" not in line):
            raise ValueError(f"its line {number} is neither a [Section] nor a Key=value")
        continued = line.endswith("\\")
    return text


def doubt_path(path: str, version: str) -> str:
    """Returns why a file may not land at this path, or nothing."""
    if path.startswith(_HIDDEN_AFTER_BOOT):
        return "is hidden by a mount once the machine has booted"
    if path.startswith((*_WRITABLE, *_FLATCAR_OEM)):
        return ""
    if path.startswith(("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/")):
        return "is read-only on Flatcar and Fedora CoreOS; use /etc, /var or /opt"
    return "cannot be created on Fedora CoreOS; use /etc, /var or /opt" if version == SPEC_3 else ""


def doubt_mount_point(path: str, version: str) -> str:
    if version == SPEC_3 and f"{path}/".startswith(_LINKS_INTO_VAR):
        return "is behind a symbolic link on Fedora CoreOS, where systemd will not mount it; use /var there"
    return doubt_path(f"{path}/", version) if version == SPEC_3 and not path.startswith("/run/") else ""


def doubt_mode(mode: int, version: str) -> str:
    dropped = version == SPEC_3 and mode > 0o777
    return "has a setuid, setgid or sticky bit, which Ignition ignores in spec 3.3" if dropped else ""


def choose_version(annotations: Mapping[str, str]) -> str:
    return SPEC_3 if annotations.get(names.IGNITION_VERSION) == SPEC_3 else SPEC_2
