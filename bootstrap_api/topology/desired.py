"""The objects that a Cluster's topology asks for, in their stored form."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from bootstrap_api import limits
from bootstrap_api.names import CLUSTER_NAME_LABEL, LAST_APPLIED, TOPOLOGY_OWNED_LABEL
from bootstrap_api.schema.clusters import cluster as cluster_kind
from bootstrap_api.schema.clusters.cluster_class import group_of
from bootstrap_api.schema.clusters.cluster_topology import fleets_in
from bootstrap_api.schema.fleets import (
    kubeadm_control_plane,
    kubeadm_control_plane_template,
    machine_deployment,
    machine_pool,
)
from bootstrap_api.schema.fleets.machine_naming import shorten
from bootstrap_api.schema.kind import Schema, Stored
from bootstrap_api.schema.kubeadm import kubeadm_config, kubeadm_config_template
from bootstrap_api.schema.machines.machine_spec import DELETION
from bootstrap_api.schema.nodes import V1BETA2, Object
from bootstrap_api.schema.paths import Path, look_up, printable
from bootstrap_api.topology.builtins import metadata_builtins, patch_variables, present
from bootstrap_api.topology.cluster_checks import find_class_of, overrides_of
from bootstrap_api.topology.naming import naming_values, render_name, stable_suffix
from bootstrap_api.topology.patching import Blocked, Target, patch_template
from bootstrap_api.topology.sandbox import Failed, Sandbox

CONTROL_PLANE = "controlPlane"

_NAME_LABELS = {
    "machineDeployments": "topology.cluster.x-k8s.io/deployment-name",
    "machinePools": "topology.cluster.x-k8s.io/pool-name",
}
_DEFER_UPGRADE = "topology.cluster.x-k8s.io/defer-upgrade"
_HOLD_UPGRADES = "topology.cluster.x-k8s.io/hold-upgrade-sequence"
_NOT_HANDED_ON = (_DEFER_UPGRADE, _HOLD_UPGRADES, LAST_APPLIED)
_SECONDS_FOR_A_FLEET = 0.02  # on top of the limit, so that no topology fails for its size alone


class Wanted(NamedTuple):
    role: str  # the same for as long as the topology has this object, whatever its name
    schema: Schema
    document: Stored

    @property
    def name(self) -> str:
        return str(self.document["metadata"]["name"])


class TopologyInputs(NamedTuple):
    cluster: Stored  # its topology fits the class, and has its defaults
    class_spec: Object
    find_template: Callable[[Schema, str], Stored | None]
    current: Mapping[str, Stored]  # by role


def plan_objects(inputs: TopologyInputs) -> list[Wanted]:
    """Returns the topology's objects, each config before the fleet that refers to it. Raises Blocked."""
    _refuse_extensions(inputs.class_spec)
    fleets = list(fleets_in(inputs.cluster["spec"]["topology"]))
    sandbox = Sandbox(limits.EVALUATION_SECONDS + _SECONDS_FOR_A_FLEET * len(fleets))
    wanted, holding = list[Wanted](), set[str]()
    for place, given in fleets:
        fleet = _Fleet(inputs, place, given, sandbox)
        annotations = given.get("metadata", {}).get("annotations", ())
        if _HOLD_UPGRADES in annotations:
            holding.add(fleet.group)
        is_deferred = _DEFER_UPGRADE in annotations or fleet.group in holding
        wanted += fleet.plan_workers(is_deferred) if fleet.group else [fleet.plan_control_plane()]
    _refuse_shared_names(wanted)
    return wanted


def _refuse_extensions(class_spec: Object) -> None:
    needs = [
        f'patch "{patch["name"]}" needs ' + ", ".join(f'"{name}"' for name in _extensions_of(patch))
        for patch in class_spec.get("patches", ())
        if "external" in patch
    ]
    if needs:
        raise Blocked(
            "RuntimeExtensionRequired",
            f"This service calls no runtime extension, and {printable('; '.join(needs))}. "
            "Replace each external patch with inline definitions, or remove it.",
        )


def _extensions_of(patch: Object) -> Iterator[str]:
    return (name for key, name in patch["external"].items() if key != "settings")


def _refuse_shared_names(wanted: list[Wanted]) -> None:
    roles: dict[tuple[str, str], str] = {}
    for each in wanted:
        kind, name = each.schema.kind, each.name
        if (first := roles.setdefault((kind, name), each.role)) != each.role:
            message = (
                f'Both {first} and {each.role} would be {kind} "{name}". Put topologyName in the '
                "naming template."
            )
            raise Blocked("NameTaken", message)


def _merge_metadata(*sources: Object) -> Object:
    """Merges labels and annotations. Later sources win."""
    merged = {
        part: {key: value for source in sources for key, value in source.get(part, {}).items()}
        for part in ("labels", "annotations")
    }
    for key in _NOT_HANDED_ON:
        merged["annotations"].pop(key, None)
    return present(merged)


def reference_to(schema: Schema, name: str) -> Object:
    return {"apiGroup": schema.group, "kind": schema.kind, "name": name}


class _Fleet:
    """The control plane, or one group of workers."""

    def __init__(self, inputs: TopologyInputs, place: Path, given: Object, sandbox: Sandbox) -> None:
        self.inputs, self.given, self.sandbox = inputs, given, sandbox
        self.described = (find_class_of(place, given, inputs.class_spec) or ((), {}))[1]
        self.cluster_name = inputs.cluster["metadata"]["name"]
        self.version = inputs.cluster["spec"]["topology"]["version"]
        self.group = str(place[1]) if place[0] == "workers" else ""
        self.role = f"{self.group}/{given['name']}" if self.group else CONTROL_PLANE
        self.stem = f"{self.cluster_name}-{given['name']}" if self.group else self.cluster_name
        self.labels = {CLUSTER_NAME_LABEL: self.cluster_name, TOPOLOGY_OWNED_LABEL: ""}
        if self.group:
            self.labels[_NAME_LABELS[self.group]] = given["name"]
        sources = (self.described.get("metadata", {}), given.get("metadata", {}), {"labels": self.labels})
        self.metadata = _merge_metadata(*sources)

    def plan_control_plane(self) -> Wanted:
        name = look_up(self.inputs.cluster, "spec.controlPlaneRef.name") or self._name()
        infrastructure = self._infrastructure("machineInfrastructure")
        builtins = {
            **self._builtins(name, self.version),
            "machineTemplate": infrastructure and {"infrastructureRef": {"name": infrastructure["name"]}},
        }
        patched = self._patch(kubeadm_control_plane_template.SCHEMA, self.described, CONTROL_PLANE, builtins)
        template = patched["spec"]["template"]
        machine = template["spec"].get("machineTemplate", {})
        own = self._machine_settings("readinessGates", "taints")
        own["deletion"] = {**(look_up(machine, "spec.deletion") or {}), **own.get("deletion", {})}
        spec = {
            **template["spec"],
            "version": self.version,
            "replicas": self.given.get("replicas"),
            "rollout": {**template["spec"].get("rollout", {}), **self.given.get("rollout", {})},
            "machineTemplate": {
                "metadata": _merge_metadata(machine.get("metadata", {}), self.metadata),
                "spec": present({**machine.get("spec", {}), **own, "infrastructureRef": infrastructure}),
            },
        }
        metadata = _merge_metadata(template.get("metadata", {}), self.metadata, self._origin(self.described))
        return self._want(self.role, kubeadm_control_plane.SCHEMA, name, metadata, spec)

    def plan_workers(self, is_deferred: bool) -> list[Wanted]:
        is_pool, name, config_name = self.group == "machinePools", self._name(), self._generate("bootstrap")
        running = look_up(self.inputs.current.get(self.role), "spec.template.spec.version")
        version = (is_deferred and running) or self.version
        infrastructure = self._infrastructure("infrastructure")
        builtins = {
            **self._builtins(name, version),
            "class": self.given["class"],
            "topologyName": self.given["name"],
            "bootstrap": {"configRef": {"name": config_name}},
            "infrastructureRef": {"name": infrastructure["name"]},
        }
        holder = self.described["bootstrap"]
        patched = self._patch(kubeadm_config_template.SCHEMA, holder, self.group.removesuffix("s"), builtins)
        # A pool's hosts share one KubeadmConfig. A deployment's Machines each get theirs from a template.
        source = patched["spec"]["template"] if is_pool else patched
        config = self._want(
            f"{self.role}/bootstrap",
            (kubeadm_config if is_pool else kubeadm_config_template).SCHEMA,
            config_name,
            _merge_metadata(source.get("metadata", {}), {"labels": self.labels}, self._origin(holder)),
            source["spec"],
        )
        machine = {
            "clusterName": self.cluster_name,
            "version": version,
            "bootstrap": {"configRef": reference_to(config.schema, config_name)},
            "infrastructureRef": infrastructure,
            **self._machine_settings("readinessGates", "taints", "failureDomain", "minReadySeconds"),
        }
        spec = {
            "clusterName": self.cluster_name,
            "replicas": self.given.get("replicas"),
            "template": {"metadata": self.metadata, "spec": machine},
            **(
                {"failureDomains": self._setting("failureDomains")}
                if is_pool
                else self._deployment_settings()
            ),
        }
        schema = (machine_pool if is_pool else machine_deployment).SCHEMA
        return [config, self._want(self.role, schema, name, self.metadata, spec)]

    def _setting(self, path: str) -> Any:
        """Returns the topology's value, or else the class's."""
        return look_up(self.described, path) if (own := look_up(self.given, path)) is None else own

    def _machine_settings(self, *names: str) -> Object:
        deletion = {name: self._setting(f"deletion.{name}") for name in DELETION.fields}
        return present({"deletion": present(deletion), **{name: self._setting(name) for name in names}})

    def _deployment_settings(self) -> Object:
        return {
            "selector": {"matchLabels": self.labels},
            "rollout": present({name: self._setting(f"rollout.{name}") for name in ("after", "strategy")}),
            "deletion": present({"order": self._setting("deletion.order")}),
            "remediation": present({"maxInFlight": self._setting("healthCheck.remediation.maxInFlight")}),
        }

    def _builtins(self, name: str, version: str) -> Object:
        replicas, metadata = self.given.get("replicas"), metadata_builtins(self.metadata)
        return {"name": name, "version": version, "replicas": replicas, "metadata": metadata}

    def _suffix(self, *purpose: str) -> str:
        return stable_suffix(
            self.inputs.cluster["metadata"]["namespace"], self.cluster_name, self.role, *purpose
        )

    def _generate(self, *purpose: str) -> str:
        suffix = self._suffix(*purpose)
        return shorten(f"{self.stem}-{suffix}", suffix)

    def _name(self) -> str:
        """Returns the object's name, which it keeps when the class's naming template changes."""
        if current := self.inputs.current.get(self.role):
            return str(current["metadata"]["name"])
        if (template := look_up(self.described, "naming.template")) is None:
            return self._generate()
        values = naming_values(self.cluster_name, self.group, self.given.get("name", ""), self._suffix())
        try:
            return render_name(template, values, self.sandbox)
        except Failed as failure:
            raise Blocked("NamingFailed", f"The naming template for {self.role} {failure}.") from None

    def _infrastructure(self, part: str) -> Object:
        """Returns what a provider's copy of the template would be called.

        Another template gives another name.
        """
        if not (reference := look_up(self.described, f"{part}.templateRef")):
            return {}
        kind = reference["kind"].removesuffix("Template" if self.group == "machinePools" else "")
        return {
            "apiGroup": group_of(reference),
            "kind": kind,
            "name": self._generate(part, reference["name"]),
        }

    def _patch(self, schema: Schema, holder: Object, word: str, builtins: Object) -> Stored:
        reference = holder["templateRef"]
        named = f'{reference["kind"]} "{reference["name"]}"'
        if reference["kind"] != schema.kind or reference["apiVersion"] not in map(
            schema.api_version, schema.versions
        ):
            raise Blocked(
                "UnsupportedTemplate",
                f"The class gives {self.role} the {named} of {reference['apiVersion']}. "
                f"This service needs a {schema.kind} in {' or '.join(schema.versions)} there.",
            )
        if (template := self.inputs.find_template(schema, reference["name"])) is None:
            raise Blocked("WaitingForTemplate", f"Create the {named} in the namespace of the ClusterClass.")
        variables = patch_variables(self.inputs.cluster, overrides_of(self.given), {word: present(builtins)})
        label = f"{named} of {self.role}"
        target = Target(schema, template, holder, self.group, self.given.get("class", ""), variables, label)
        return patch_template(target, self.inputs.class_spec.get("patches", ()), self.sandbox)

    def _origin(self, holder: Object) -> Object:
        reference = holder["templateRef"]
        annotations = {
            "cluster.x-k8s.io/cloned-from-name": reference["name"],
            "cluster.x-k8s.io/cloned-from-groupkind": f"{reference['kind']}.{group_of(reference)}",
        }
        return {"annotations": annotations}

    def _want(self, role: str, schema: Schema, name: str, metadata: Object, spec: Object) -> Wanted:
        cluster = self.inputs.cluster["metadata"]
        owner = {"apiVersion": cluster_kind.SCHEMA.api_version(V1BETA2), "kind": "Cluster"}
        owner |= {"name": cluster["name"], "uid": cluster["uid"]}
        identity = {"name": name, "namespace": cluster["namespace"], "ownerReferences": [owner]}
        spec = {key: value for key, value in spec.items() if value is not None}
        return Wanted(role, schema, {"metadata": {**identity, **metadata}, "spec": spec})
