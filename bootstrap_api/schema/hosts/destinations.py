"""Where `ssh` finds a host: `[USER@]HOST` or `ssh://[USER@]HOST[:PORT]`. HOST may be an alias."""

import ipaddress
import re
from typing import NamedTuple

# Neither starts with `-`, and neither has a mark that a shell reads: ssh puts both into a ProxyCommand.
_PLAIN = re.compile(
    r"(?:(?P<user>\w[\w.@+-]*)@)?(?P<host>\w[\w.+-]*|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+(?:%\w[\w.-]*)?)(?P<port>)",
    re.ASCII,
)
# OpenSSH takes less in this form, and no IPv6 address.
_URL = re.compile(
    r"ssh://(?:(?P<user>\w[\w.-]*)@)?(?P<host>[A-Za-z0-9](?:\.?[\w-])*)(?::(?P<port>[0-9]{1,5}))?", re.ASCII
)
_LONGEST = 240
_USUAL_PORT, _HIGHEST_PORT = 22, 65535


class Destination(NamedTuple):
    user: str  # or "", which leaves it to the user's ssh configuration
    host: str  # in lower case, and an IPv6 address in its shortest form
    port: int

    @property
    def place(self) -> str:
        """What all spellings of one destination share, whichever user they name."""
        return self.host if self.port == _USUAL_PORT else f"{self.host}/{self.port}"


def parse_destination(text: str) -> Destination:
    """Raises ValueError unless ssh would take the text as a destination, and as nothing else."""
    found = len(text) <= _LONGEST and (_URL.fullmatch(text) or _PLAIN.fullmatch(text))
    if not found or not 0 < (port := int(found["port"] or _USUAL_PORT)) <= _HIGHEST_PORT:
        raise ValueError(text)
    host = found["host"].lower()
    return Destination(found["user"] or "", str(ipaddress.IPv6Address(host)) if ":" in host else host, port)


def ssh_destination(text: str) -> str | None:
    try:
        parse_destination(text)
    except ValueError:
        return (
            "must be an SSH destination, such as root@10.0.0.11, root@fd00::11, an alias or "
            "ssh://root@node:2222. Options, and the port of an IPv6 address, belong in ~/.ssh/config"
        )
    return None
