"""Turns what was read of a cluster into a plan, and the Secrets that its files need."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bootstrap_api import names
from bootstrap_api.client.files import parse_file
from bootstrap_api.client.importing import kubelet, static_pods
from bootstrap_api.client.importing.facts import (
    CONFIG_MAPS,
    DAEMON_SETS,
    DEPLOYMENTS,
    ClusterFacts,
    HostFacts,
    Notes,
    read_release,
)
from bootstrap_api.client.importing.hosts import HostSettings, describe_host
from bootstrap_api.client.importing.keys import make_secret
from bootstrap_api.client.new.kubeadm_file import read_kubeadm
from bootstrap_api.client.new.manifests import name_fleets
from bootstrap_api.client.new.plan import Plan, PlannedFleet, PlannedHost
from bootstrap_api.client.new.takeover import take_over
from bootstrap_api.errors import Refusal
from bootstrap_api.render.profile.kubelet import PATCHES
from bootstrap_api.schema.endpoint import format_endpoint, parse_endpoint
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.schema.nodes import Object
from bootstrap_api.schema.paths import section

_OLDEST = "v1.25.0"  # the first whose kubeadm can give one kubelet settings of its own
_FIRST_TO_SKIP_ADDONS = (1, 32)
_KUBEADMS_DEFAULTS = {
    ("caCertificateValidityPeriodDays",): 3650,
    ("certificateValidityPeriodDays",): 365,
    ("certificatesDir",): "/etc/kubernetes/pki",
    ("encryptionAlgorithm",): "RSA-2048",
    ("etcd", "local", "dataDir"): "/var/lib/etcd",
    ("imageRepository",): "registry.k8s.io",
}
_ADDONS = (
    ("kube-proxy", DAEMON_SETS, names.SKIP_KUBE_PROXY),
    ("coredns", DEPLOYMENTS, names.SKIP_COREDNS),
)
_USUAL_MANAGERS = ("kubeadm", "kube-controller-manager", "kubectl-rollout", names.PROGRAM)


class Description:
    """`host_names` has the name of each Node's Host."""

    def __init__(
        self, name: str, namespace: str | None, facts: ClusterFacts, host_names: Mapping[str, str]
    ) -> None:
        if not (planes := facts.control_planes):
            raise Refusal("None of the Nodes is a control plane.")
        self.plan = Plan(name, namespace, len(planes), 0, virtual_ip=False, is_running=True)
        self.secrets: list[Object] = []
        self.losses, self.advice = Notes(), Notes()
        self._facts, self._host_names = facts, host_names
        self._describe_cluster()
        self._kubelets = kubelet.KubeletSettings(facts)
        self._settings = {host.name: self._describe_host(host) for host in facts.hosts}
        self._describe_control_plane(planes)
        self._describe_workers([host for host in facts.hosts if not host.is_control_plane])
        self._describe_addons()

    def _describe_cluster(self) -> None:
        plan, facts = self.plan, self._facts
        first = facts.control_planes[0]
        if not facts.kubeadm_config.get("controlPlaneEndpoint"):
            plan.endpoint = (
                static_pods.find_server(first)
                if first.ssh
                else parse_endpoint(facts.proxy_server or facts.server)
            )
            self.advice.add("kubeadm-config has no controlPlaneEndpoint, so no other control plane can join.")
        plan.virtual_ip = any(host.said.get("virtual-ip") == "enabled" for host in facts.control_planes)
        text = facts.read("kubeadm-config", "ClusterConfiguration")
        # What this leaves behind stays in kubeadm-config, so it is not lost.
        take_over(read_kubeadm(parse_file("kubeadm-config", text.encode())), plan)
        plan.losses, plan.advice = [], []
        if not plan.version or parse_version(plan.version) < parse_version(_OLDEST):
            raise Refusal(f"kubeadm-config must have a release from {_OLDEST} on. Upgrade the cluster first.")
        for host in facts.control_planes if first.ssh else ():
            if (runs := read_release(static_pods.find_image(host))) not in ("", read_release(plan.version)):
                raise Refusal(
                    f"The API server on {host.name} is {runs}, and kubeadm-config has {plan.version}. Finish "
                    "that upgrade first."
                )
        flat = kubelet.flatten(plan.control_plane.get("clusterConfiguration", {}))
        settings = kubelet.nest({path: v for path, v in flat.items() if v != _KUBEADMS_DEFAULTS.get(path)})
        static_pods.carry_edits(facts, settings, self.losses, self.advice)
        static_pods.carry_names(facts, settings, plan.endpoint["host"], self.advice)
        plan.control_plane = {"clusterConfiguration": settings}

    def _describe_host(self, host: HostFacts) -> HostSettings:
        settings = describe_host(self._facts, host, self.losses, self.advice)
        if not settings.version:
            raise Refusal(f"Node {host.name} has no kubelet's version. Leave it out with --without.")
        return replace(settings, kubelet=self._kubelets.describe(host))

    def _describe_control_plane(self, hosts: Sequence[HostFacts]) -> None:
        plan, name = self.plan, name_fleets(self.plan.name)[0]
        shared = self._share(hosts)
        plan.profile, spec = self._describe_fleet(f"KubeadmControlPlane/{name}", hosts, shared)
        if proxy := kubelet.describe_proxy(self._facts):
            plan.profile["kubeProxy"] = proxy
        node = spec.pop("joinConfiguration", {})
        taints = (taint for host in hosts for taint in section(host.node, "spec").get("taints") or ())
        if not any(taint["key"] == names.CONTROL_PLANE_ROLE for taint in taints):
            node.setdefault("nodeRegistration", {})["taints"] = []
        endpoint = self._describe_server(hosts)
        plan.control_plane |= {
            "initConfiguration": {**node, **endpoint},
            "joinConfiguration": {**node, **({"controlPlane": endpoint} if endpoint else {})},
            **spec,
        }
        if len(hosts) % 2 == 0 and not section(
            plan.control_plane, "clusterConfiguration", "etcd", "external"
        ):
            plan.control_planes += 1
            self.advice.add(
                "etcd needs an odd number of control planes, so the fleet has a free Machine too. `wait` "
                "ends only once that has a host."
            )
        for host in hosts:
            if (runs := self._settings[host.name].version) != read_release(plan.version):
                self.losses.add(
                    f"The kubelet is {runs} and the API server {plan.version}, and the manifests have one "
                    "version for both. So `up` drains this host and raises its kubelet, or, if that is the "
                    "newer one, asks you to raise the version.",
                    host,
                )

    def _describe_server(self, hosts: Sequence[HostFacts]) -> Object:
        """Says where a new API server is to listen, if these do not use kubeadm's defaults."""
        servers = {host.name: static_pods.find_server(host) for host in hosts if host.ssh}
        endpoint: Object = {}
        if servers and all(s["host"] == self._settings[n].values.get("node-ip") for n, s in servers.items()):
            endpoint["advertiseAddress"] = "{{ .host.values.node-ip }}"
        if len(ports := {server["port"] for server in servers.values()}) == 1 and ports != {6443}:
            endpoint["bindPort"] = ports.pop()
        return {"localAPIEndpoint": endpoint} if endpoint else {}

    def _share(self, hosts: Sequence[HostFacts]) -> HostSettings:
        """Control planes have one fleet. It gets the settings that all have, and the files that any has."""
        first, *_ = own = [self._settings[host.name] for host in hosts]
        shared = replace(first, printed={}, hidden={})
        shared.flags = [flag for flag in first.flags if all(flag in each.flags for each in own)]
        shared.kubelet = {p: v for p, v in first.kubelet.items() if all(e.kubelet.get(p) == v for e in own)}
        shared.profile = next(
            (each.profile for each in own if each.profile.get("install") == "none"), first.profile
        )
        for each in own:
            taken = {*shared.printed, *shared.hidden}
            shared.hidden |= {path: file for path, file in each.hidden.items() if path not in taken}
            for path, file in each.printed.items():
                needs = re.findall(r"\.host\.values\.([\w-]+)", file.text)
                if path not in taken and all(name in other.values for other in own for name in needs):
                    shared.printed[path] = file
        files = shared.printed | shared.hidden
        for host, each in zip(hosts, own, strict=True):
            has = each.printed | each.hidden
            unlike = [f"--{name}" for name, value in each.flags if (name, value) not in shared.flags]
            unlike += sorted(path for path in files | has if files.get(path) != has.get(path))
            if unlike:
                self.losses.add(
                    f"It differs from the control plane's manifests in {', '.join(unlike)}. That stays "
                    "until you edit it there, and a new host gets what they say.",
                    host,
                )
            if each.profile != shared.profile:
                self.losses.add(
                    "An upgrade installs from where the profile says, and not as this host did.", host
                )
        return shared

    def _describe_workers(self, hosts: Sequence[HostFacts]) -> None:
        groups: list[list[HostFacts]] = []
        for host in hosts:
            own = self._settings[host.name]
            if alike := next((each for each in groups if self._settings[each[0].name] == own), None):
                alike.append(host)
            else:
                groups.append([host])
        if len(groups) > 1:
            self.advice.add(
                f"The workers are in {len(groups)} fleets, and an upgrade drains one worker of each at a "
                "time. For fewer, raise the version of one fleet after another."
            )
        usual = {key: value for key, value in self.plan.profile.items() if key != "kubeProxy"}
        for number, group in enumerate(sorted(groups, key=lambda group: -len(group)), 1):
            name = name_fleets(self.plan.name)[1] + f"-{number}" * (number > 1)
            settings = self._settings[group[0].name]
            profile, spec = self._describe_fleet(f"MachineDeployment/{name}", group, settings)
            self.plan.fleets.append(
                PlannedFleet(name, len(group), settings.version, spec, None if profile == usual else profile)
            )

    def _describe_fleet(
        self, key: str, hosts: Sequence[HostFacts], settings: HostSettings
    ) -> tuple[Object, Object]:
        """Adds the fleet's Hosts and its Secret. Returns its profile and its config."""
        for host in hosts:
            self._kubelets.name_losses(host, settings.kubelet, self.losses)
            values = self._settings[host.name].values
            self.plan.hosts.append(PlannedHost(self._host_names[host.name], key, host.ssh, values))
        registration = {
            "name": dict(settings.flags).get("hostname-override"),
            "criSocket": settings.socket,
            "kubeletExtraArgs": [
                {"name": n, "value": v} for n, v in settings.flags if n != "hostname-override"
            ],
        }
        files = self._describe_files(f"{key.partition('/')[2]}-files", settings)
        has_patches = any(file["path"].startswith(f"{PATCHES}/") for file in files)
        join = {
            "nodeRegistration": _drop_empty(registration),
            "patches": has_patches and {"directory": PATCHES},
        }
        profile = {**settings.profile, "kubelet": kubelet.nest(settings.kubelet)}
        return _drop_empty(profile), _drop_empty({"joinConfiguration": _drop_empty(join), "files": files})

    def _describe_files(self, secret: str, settings: HostSettings) -> list[Object]:
        files, contents = [], {}
        for path, file in sorted((settings.printed | settings.hidden).items()):
            entry: Object = {"path": path, "permissions": f"{file.mode:04o}"}
            if file.owner != "root:root" and "UNKNOWN" not in file.owner:
                entry["owner"] = file.owner
            if path in settings.printed:
                entry["content"] = file.text
            else:
                key = re.sub(r"[^\w.-]+", "-", path, flags=re.ASCII)[-200:].strip(".-")
                key += f"-{hashlib.sha256(path.encode()).hexdigest()[:8]}" * (key in contents)
                entry["contentFrom"], contents[key] = (
                    {"secret": {"name": secret, "key": key}},
                    file.content or b"",
                )
            files.append(entry)
        if contents:
            self.secrets.append(make_secret(self.plan.name, secret, contents))
        return files

    def _describe_addons(self) -> None:
        """`kubeadm upgrade` writes these anew, also where they were deleted."""
        init = self.plan.control_plane["initConfiguration"]
        for name, path, annotation in _ADDONS:
            if not (addon := self._facts.find(path, name)):
                self.plan.control_plane_annotations[annotation] = ""
                init.setdefault("skipPhases", []).append(f"addon/{name}")
                if (
                    self._facts.find(CONFIG_MAPS, name)
                    and parse_version(self.plan.version) < _FIRST_TO_SKIP_ADDONS
                ):
                    self.losses.add(
                        f"An upgrade to a version before v1.32 installs {name} again. Delete its "
                        "ConfigMap in kube-system."
                    )
            editors = [
                each["manager"]
                for each in section(addon, "metadata").get("managedFields") or ()
                if not (each["manager"] in _USUAL_MANAGERS or each.get("subresource"))
                and section(each, "fieldsV1", "f:spec").keys() - {"f:replicas"}
            ]
            if editors:
                self.losses.add(
                    f"An upgrade undoes what {', '.join(editors)} has changed in the pods of {name}. To keep "
                    f"that, annotate the KubeadmControlPlane with {annotation}, and upgrade {name} yourself."
                )
        if (server := self._facts.proxy_server) not in ("", format_endpoint(self.plan.endpoint)):
            self.losses.add(f"An upgrade points kube-proxy at the cluster's endpoint. It now uses {server}.")


def _drop_empty(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value}
