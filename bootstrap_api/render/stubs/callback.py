"""How a machine reaches this service."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Callback:
    url: str = field(repr=False)  # the bootURL, https://HOST/boot/{credential}/
    ca: str  # the PEM to pin; empty for the host's own trust store
    claims: bool = False  # a MachineDeployment's stub, whose host first claims a Machine
    reports: bool = True  # false for a MachinePool, which has no Machine to report on
