"""The template from which a fleet names its Machines."""

import re
from random import SystemRandom

from bootstrap_api.schema import formats
from bootstrap_api.schema.nodes import Record, Text

NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own: they spell no words

SUFFIX_LETTERS = 5
_ACTION = re.compile(r"\{\{(?:-\s)?\s*\.([A-Za-z.]+)\s*(?:\s-)?\}\}")
_LONGEST_TEMPLATE = 256
_LONGEST_NAME = 63


def random_suffix() -> str:
    return "".join(SystemRandom().choices(NAME_LETTERS, k=SUFFIX_LETTERS))


def shorten(name: str, suffix: str) -> str:
    """Returns the name, cut and ended with `suffix` if it is too long for a host or a label."""
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - len(suffix)] + suffix


def machine_name(template: str | None, *, cluster: str, fleet: str, random: str) -> str:
    values = {"cluster.name": cluster, "random": random}
    name = (
        _ACTION.sub(lambda action: values.get(action[1], fleet), template)
        if template
        else f"{fleet}-{random}"
    )
    return shorten(name, random)


def machine_naming(fleet_variable: str) -> Record:
    """Returns the tree of `machineNaming`. `fleet_variable` is the template's name for the owner."""
    variables = ("cluster.name", f"{fleet_variable}.name", "random")

    def check(template: str) -> str | None:
        if len(template) > _LONGEST_TEMPLATE:
            return f"must be at most {_LONGEST_TEMPLATE} characters"
        used = set(_ACTION.findall(template))
        if not used.issubset(variables) or "{{" in _ACTION.sub("", template):
            return "may use only " + ", ".join(f"{{{{ .{name} }}}}" for name in variables)
        if "random" not in used:
            return "must hold {{ .random }}"
        problem = formats.subdomain(_ACTION.sub("a", template))
        return problem and f"gives a name that is not valid: it {problem}"

    return Record({"template": Text(check)})
