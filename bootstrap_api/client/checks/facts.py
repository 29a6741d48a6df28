"""What a host says of itself. templates/ssh/facts.sh is the host's side."""

import ipaddress
import re
import shlex
import time
from collections import defaultdict
from contextlib import suppress

from bootstrap_api.render.profile.programs import TEMPLATES, read_template
from bootstrap_api.render.profile.virtual_ip import asks_for_virtual_ip
from bootstrap_api.schema.endpoint import format_endpoint
from bootstrap_api.schema.nodes import Object
from bootstrap_api.schema.paths import section

Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface

_PROBE_SECONDS = 4  # long enough for ARP to give up, which tells an unreachable address from a silent one
# Of a new virtual IP it only matters whether a neighbour has it. In this time each host asks twice.
_VIRTUAL_IP_SECONDS = 1.2
# So that the check and the installation know the same systems.
_FROM_PROFILE = re.compile(r"(?ms)^(?:os_release|package_manager)\(\) \{\n.*?^\}\n")


def write_facts_script(cluster: Object) -> str:
    """Returns lines to add to host.sh."""
    endpoint = section(cluster, "spec", "controlPlaneEndpoint")
    is_virtual = asks_for_virtual_ip(section(cluster, "metadata", "annotations"))
    is_up = section(cluster, "status", "initialization").get("controlPlaneInitialized")
    seconds = _VIRTUAL_IP_SECONDS if is_virtual and not is_up else _PROBE_SECONDS
    own = (TEMPLATES / "ssh/facts.sh").read_text("ascii")
    call = ["facts", endpoint.get("host", "").strip("[]"), f"https://{format_endpoint(endpoint)}/livez"]
    return "".join(
        [*_FROM_PROFILE.findall(read_template("prepare.sh")), own, shlex.join([*call, str(seconds)]), "\n"]
    )


class Facts:
    """A fact that the host could not give is empty, and no check rests on it."""

    def __init__(self, output: str, asked_at: float) -> None:
        """Make it as soon as the output has come. `asked_at` is the time of day before the script ran."""
        self._values: dict[str, list[str]] = defaultdict(list)
        for key, _, value in (line.partition(" ") for line in output.splitlines()):
            self._values[key].append(value)
        clock = self.number("clock")
        # The seconds by which the host's clock is certainly ahead of ours, or behind if negative.
        self.clock_lead = 0.0 if clock is None else clock - min(max(clock, asked_at - 1), time.time())

    def all(self, key: str) -> list[str]:
        return self._values[key]

    def text(self, key: str) -> str:
        return " ".join(self._values[key])

    def lines(self, key: str) -> str:
        return "\n".join(self._values[key])

    def number(self, key: str) -> int | None:
        return int(text) if (text := self.text(key)).isdecimal() else None

    def interfaces(self, key: str) -> list[Interface]:
        found = []
        for text in dict.fromkeys(self._values[key]):
            with suppress(ValueError):
                found.append(ipaddress.ip_interface(text))
        return found

    def addresses(self, key: str) -> set[ipaddress.IPv4Address | ipaddress.IPv6Address]:
        return {each.ip for each in self.interfaces(key)}
