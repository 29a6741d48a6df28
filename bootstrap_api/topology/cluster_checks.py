"""A Cluster's topology against its ClusterClass, and against what it was before."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from bootstrap_api.names import AUTOSCALER_MAX_SIZE, AUTOSCALER_MIN_SIZE
from bootstrap_api.schema.clusters.cluster_class_variables import schema_of
from bootstrap_api.schema.clusters.cluster_topology import fleets_in
from bootstrap_api.schema.fleets.health_checks import defines_health_check
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.schema.nodes import Object
from bootstrap_api.schema.paths import Key, Path, printable
from bootstrap_api.schema.report import Report
from bootstrap_api.topology.sandbox import Failed, Sandbox
from bootstrap_api.topology.variables import settle_value

TOPOLOGY: Path = ("spec", "topology")

_UNSAFE_ADOPTION = "unsafe.topology.cluster.x-k8s.io/disable-update-class-name-check"
_UNSAFE_VERSION = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check"


class Mismatch(NamedTuple):
    """It is the fault of whichever of the two is being written."""

    in_topology: Path
    in_class: Path
    message: str


def find_class_of(place: Path, fleet: Object, class_spec: Object) -> tuple[Path, Object] | None:
    """Returns the part of the class that describes a fleet which `fleets_in` gave."""
    matching = (
        (at, each)
        for at, each in fleets_in(class_spec)
        if at[:2] == place[:2] and each.get("class") == fleet.get("class")
    )
    return next(matching, None)


def find_mismatches(topology: Object, class_spec: Object) -> Iterator[Mismatch]:
    if topology["version"] not in class_spec.get("kubernetesVersions", [topology["version"]]):
        message = f"{topology['version']} must be among the class's kubernetesVersions"
        yield Mismatch(("version",), ("kubernetesVersions",), message)
    for place, fleet in fleets_in(topology):
        if (found := find_class_of(place, fleet, class_spec)) is None:
            message = f'the class must have "{printable(fleet["class"])}" among its {place[1]}'
            yield Mismatch((*place, "class"), place[:2], message)
            continue
        at, described = found
        if defines_health_check(fleet):
            if place[0] == "controlPlane" and "machineInfrastructure" not in described:
                message = "a control plane's health check needs machineInfrastructure in the class"
                yield Mismatch((*place, "healthCheck"), (*at, "machineInfrastructure"), message)
        elif fleet.get("healthCheck", {}).get("enabled") and not defines_health_check(described):
            message = "a health check that is enabled must be defined in the class or in the topology"
            yield Mismatch((*place, "healthCheck", "enabled"), (*at, "healthCheck"), message)
        annotations = {
            key for each in (fleet, described) for key in each.get("metadata", {}).get("annotations", ())
        }
        is_autoscaled = annotations & {AUTOSCALER_MIN_SIZE, AUTOSCALER_MAX_SIZE}
        if "machineDeployments" in place and "replicas" in fleet and is_autoscaled:
            message = "replicas cannot be set beside the autoscaler's annotations"
            yield Mismatch((*place, "replicas"), (*at, "metadata", "annotations"), message)


def check_update(cluster: Object, old: Object, report: Report) -> None:
    """Checks those rules for an update that need no class."""
    annotations, was = cluster["metadata"].get("annotations", {}), old["spec"].get("topology")
    if was is None:
        if _UNSAFE_ADOPTION not in annotations:
            report.forbid(
                TOPOLOGY, f"cannot be added to a Cluster that exists, unless it has {_UNSAFE_ADOPTION}"
            )
        return
    before, after, at = was["version"], cluster["spec"]["topology"]["version"], (*TOPOLOGY, "version")
    major, minor, _ = parse_version(before)
    if _UNSAFE_VERSION in annotations:
        report.warn(at, f"is not checked, because of {_UNSAFE_VERSION}")
    elif parse_version(after) < parse_version(before):
        report.fault(at, f"cannot go down from {before} to {after}")
    elif parse_version(after)[:2] > (major, minor + 1):
        report.fault(
            at, f"cannot skip a minor version, from {before} to {after}: go to v{major}.{minor + 1} first"
        )


def fit_to_class(topology: Object, old: Object, class_spec: Object, report: Report, *, private: bool) -> None:
    """Gives the variables their defaults, in place, and reports what does not fit.

    `old` is the topology before this write, or empty. Unless the report is `private` to whoever sent the
    values, it holds no part of them.
    """
    for mismatch in find_mismatches(topology, class_spec):
        report.fault((*TOPOLOGY, *mismatch.in_topology), mismatch.message)
    variables = _Variables(class_spec, report, private)
    if settled := variables.complete(topology.get("variables", [])):
        topology["variables"] = settled
    variables.settle(settled, old.get("variables", []), ("variables",))
    before = {(*place[:2], fleet.get("name")): overrides_of(fleet) for place, fleet in fleets_in(old)}
    for place, fleet in fleets_in(topology):
        was = before.get((*place[:2], fleet.get("name")), [])
        variables.settle(overrides_of(fleet), was, (*place, "variables", "overrides"))


def overrides_of(fleet: Object) -> list[Object]:
    overrides: list[Object] = fleet.get("variables", {}).get("overrides", [])
    return overrides


class _Variables:
    def __init__(self, class_spec: Object, report: Report, private: bool) -> None:
        self.definitions = {each["name"]: each for each in class_spec.get("variables", ())}
        # Such an extension would define further variables. The topology's condition names it.
        self.are_all_known = not any(
            "discoverVariablesExtension" in patch.get("external", ())
            for patch in class_spec.get("patches", ())
        )
        self.report, self.private, self.sandbox = report, private, Sandbox()

    def complete(self, given: list[Object]) -> list[Object]:
        names, added, missing = {variable["name"] for variable in given}, [], []
        for name, definition in self.definitions.items():
            if name not in names and "default" in schema_of(definition):
                added.append({"name": name, "value": schema_of(definition)["default"]})
            elif name not in names and definition["required"]:
                missing.append(f'"{name}"')
        if missing:
            message = f"must set {printable(', '.join(missing))}, which the class requires"
            self.report.require((*TOPOLOGY, "variables"), message)
        return given + added

    def settle(self, variables: list[Object], old: list[Object], path: Path) -> None:
        before = {variable["name"]: variable["value"] for variable in old}
        for index, variable in enumerate(variables):
            at, name = (*TOPOLOGY, *path, index), variable["name"]
            if name in self.definitions:
                self._settle_one(variable, before.get(name), (*at, "value"))
            elif self.are_all_known:
                self.report.fault((*at, "name"), f'the class defines no variable "{printable(name)}"')

    def _settle_one(self, variable: Object, old: object, path: Path) -> None:
        if self.sandbox.exhausted and self.report.faults:  # the variable that took the time is named
            return
        schema, subject = (
            schema_of(self.definitions[variable["name"]]),
            f'variable "{printable(variable["name"])}"',
        )
        try:
            variable["value"], findings = self.sandbox.run(settle_value, schema, variable["value"], old)
        except Failed as failure:
            self.report.fault(path, f"{failure} ({subject})")
            return
        for finding in findings:
            inner = (
                finding.path if self.private else takewhile(lambda step: type(step) is not Key, finding.path)
            )
            message = (self.private and finding.private_message) or finding.message
            self.report.fault((*path, *inner), f"{message} ({subject})", finding.reason)
