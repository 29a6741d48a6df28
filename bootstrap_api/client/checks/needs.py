"""What the manifests ask of a host."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from bootstrap_api import names
from bootstrap_api.client.checks.facts import Facts
from bootstrap_api.client.service import Json
from bootstrap_api.schema.hosts.values import describe_references, fill_references
from bootstrap_api.schema.paths import section

# Returns the object of a kind and name, from the files or else from the service, or nothing.
Find = Callable[[str, str], Json]

_OWN_WORK = ("files", "bootCommands", "preKubeadmCommands")


@dataclass(frozen=True)
class Needs:
    is_control_plane: bool
    config: Json  # a KubeadmConfig's spec, with the Host's values filled in
    profile: Json | None  # a HostProfile's spec

    @property
    def install(self) -> str:
        return "" if self.profile is None else str(self.profile.get("install", "packages"))

    @property
    def registrations(self) -> list[Json]:
        """One for each way in which the host may come to join."""
        ways = ["joinConfiguration", *["initConfiguration"] * self.is_control_plane]
        return [dict(section(self.config, way, "nodeRegistration")) for way in ways]

    @property
    def api_port(self) -> int:
        return int(section(self.config, "initConfiguration", "localAPIEndpoint").get("bindPort", 6443))

    def ignores(self, check: str) -> bool:
        """Returns whether kubeadm is told to pass over its own check of this name."""
        ignored = {
            name.lower() for each in self.registrations for name in each.get("ignorePreflightErrors", ())
        }
        return bool(ignored & {"all", check.lower()})

    def mentions(self, *words: str) -> bool:
        """Returns whether the user's own files or commands may see to something before kubeadm runs."""
        work = [*map(self.config.get, _OWN_WORK), section(self.profile or {}, "cloudConfig")]
        return any(word in json.dumps(work, default=dict) for word in words)


@dataclass(frozen=True)
class Candidate:
    """A host that has been looked at."""

    name: str  # its Host's
    needs: Needs
    facts: Facts
    machine_id: str
    is_node: bool
    is_begun: bool  # `up` has run its script there, so it may be half a node
    machine: Json  # the status of its Machine, if it has one

    @property
    def has_joined(self) -> bool:
        return "nodeRef" in self.machine

    @property
    def is_new(self) -> bool:
        return not (self.has_joined or self.is_begun or self.is_node)

    @property
    def node_name(self) -> str:
        """Empty where only the run will tell."""
        if self.has_joined:
            return str(self.machine["nodeRef"]["name"])
        given, own = {each.get("name", "") for each in self.needs.registrations}, self.facts.text("name")
        if len(given) > 1 or "{" in "".join(given) or (given == {""} and self.needs.mentions("hostname")):
            return ""
        return str(given.pop() or own).lower()


def read_needs(host: Json, cluster: Json, find: Find) -> Needs:
    kind, _, name = host["spec"]["from"].partition("/")
    spec, is_control_plane = find(kind, name).get("spec", {}), kind == "KubeadmControlPlane"
    if is_control_plane:
        config, templates = section(spec, "kubeadmConfigSpec"), [section(spec, "machineTemplate")]
    else:
        reference = section(spec, "template", "spec", "bootstrap", "configRef").get("name")
        template = section(find("KubeadmConfigTemplate", reference) if reference else {}, "spec", "template")
        config, templates = section(template, "spec"), [template, section(spec, "template")]
    annotations = (section(each, "metadata", "annotations") for each in (*templates, cluster))
    profile = next((each[names.PROFILE] for each in annotations if names.PROFILE in each), "")
    values = describe_references(host["metadata"]["name"], host["spec"].get("values", {}))
    found = find("HostProfile", profile) if profile else {}
    return Needs(is_control_plane, fill_references(config, values), found.get("spec", {}) if found else None)
