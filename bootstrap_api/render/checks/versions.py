"""Which releases of Kubernetes have a flag, a feature gate or an admission plugin.

A word in `facts` is NAME[:TYPE][@FIRST-LAST][!LOCKED], with minor versions for the numbers. The facts come
from the programs, hidden flags included, and from the release notes. Where the release of a change is in
doubt, the name counts as present. Tests hold the tables to the kubelets and the control plane in .tools.
"""

import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from bootstrap_api.render.checks import facts

FIRST_WITH_ALL_GATES = 30  # before it, a feature gate that is not listed may exist
LAST_MEASURED = 34  # up to here, a name that is not listed does not exist
LAST_KNOWN = 37  # up to here, what was dropped is known; a later version is reported as unknown

_WORD = re.compile(r"([\w.-]+)(?::(\w+))?(?:@(\d*)-(\d*))?(?:!(\d+))?")


class Known(NamedTuple):
    type: str  # bool, int, duration, list (it may be repeated) or nothing
    first: int
    last: int
    locked: int  # from here on a feature gate cannot be turned off; 0 for never


def _read(words: str) -> dict[str, Known]:
    return {
        name: Known(type_, int(first or 0), int(last or sys.maxsize), int(locked or 0))
        for name, type_, first, last, locked in _WORD.findall(words)
    }


FLAGS = {
    "kubelet": _read(facts.KUBELET),
    "kube-apiserver": _read(facts.APISERVER),
    "kube-controller-manager": _read(facts.CONTROLLER_MANAGER),
    "kube-scheduler": _read(facts.SCHEDULER),
}
FEATURE_GATES = _read(facts.FEATURE_GATES + facts.OTHER_FEATURE_GATES)
ADMISSION_PLUGINS = _read(facts.ADMISSION_PLUGINS)
KUBEADM_GATES = _read(facts.KUBEADM_GATES)


def explain_absence(table: Mapping[str, Known], name: str, minor: int) -> str:
    """Returns the end of a sentence about the name, or nothing if it is present or may be."""
    if (known := table.get(name)) is None:
        return f"does not exist in 1.{minor}" if minor <= LAST_MEASURED else ""
    if minor < known.first:
        return f"does not exist yet in 1.{minor}"
    if minor <= known.last:
        return ""
    return f"no longer exists in 1.{minor}" if minor <= LAST_KNOWN else f"was dropped after 1.{known.last}"
