"""Moves a kubeadm configuration into a plan. Whatever stays behind is named among the plan's losses."""

import copy
import re
from collections.abc import Sequence
from typing import Any

from bootstrap_api.client.files import parse_file, read_file
from bootstrap_api.client.new.kubeadm_file import CONTROL_PLANE_JOIN, KubeadmFile, Part, read_kubeadm
from bootstrap_api.client.new.plan import Plan
from bootstrap_api.errors import Refusal
from bootstrap_api.render.inputs import Path
from bootstrap_api.render.kubeadm import translate_spec
from bootstrap_api.render.kubeadm_fields import TIMEOUTS, V1BETA3
from bootstrap_api.schema import formats
from bootstrap_api.schema.durations import to_seconds
from bootstrap_api.schema.endpoint import format_endpoint, is_host, parse_endpoint
from bootstrap_api.schema.kubeadm.kubeadm_spec import HEALTH_TIMEOUT
from bootstrap_api.schema.networks import cidr
from bootstrap_api.schema.nodes import Object
from bootstrap_api.schema.paths import format_path, look_up, section, walk

_DAY = 86400
_PLACEHOLDER = re.compile(r"\$\{|\{\{|^<[\w -]+>$")
CONTAINERD_SOCKET = re.compile(r"(?:unix://)?(?:/var)?/run/containerd/containerd\.sock")
_OWN_RUNTIME = "To keep it, use an image that has it, and set install: none in the HostProfile."
_ONE_HOST = "it is true of one host, and every machine of a fleet would get it."
_CREDENTIALS = "the service gives each machine its own token, the CA and the keys that it needs."

# What `kubeadm config print init-defaults` writes where it cannot know.
_SAMPLES = {"nodeRegistration.name": "node", "localAPIEndpoint.advertiseAddress": "1.2.3.4"}
_KUBELET_FLAGS_OF_ONE_HOST = ("node-ip", "hostname-override", "provider-id", "address")
_ETCD_FLAGS_OF_ONE_HOST = (
    *("name", "initial-cluster", "initial-advertise-peer-urls", "advertise-client-urls"),
    *("listen-peer-urls", "listen-client-urls", "listen-metrics-urls"),
)
_FLAGS_OF_ONE_CONTROL_PLANE = {
    "apiServer.extraArgs": ("advertise-address", "bind-address"),
    "controllerManager.extraArgs": ("bind-address",),
    "scheduler.extraArgs": ("bind-address",),
    "etcd.local.extraArgs": _ETCD_FLAGS_OF_ONE_HOST,
}
_ANY_HOST = re.compile(r"(?:(?:https?://)?(?:0\.0\.0\.0|127\.0\.0\.1|localhost|\[?::1?\]?)(?::\d+)?(?:,|$))+")


def take_over_files(files: Sequence[str], plan: Plan) -> None:
    documents = [document for file in files for document in parse_file(file, read_file(file))]
    take_over(read_kubeadm(documents), plan)


def take_over(file: KubeadmFile, plan: Plan) -> None:
    _Takeover(file, plan).run()


class _Takeover:
    """It takes each field out of its part. What is left of a part goes into the manifests as it is."""

    def __init__(self, file: KubeadmFile, plan: Plan) -> None:
        self.plan, self.parts = plan, file.parts
        plan.losses += file.losses

    def run(self) -> None:
        cluster, init = (
            self.parts.get(kind, Part({})) for kind in ("ClusterConfiguration", "InitConfiguration")
        )
        self._take_identity(cluster, init)
        self._take_network(cluster)
        self._take_periods(cluster)
        self._take_node(init, "", is_one_host=self.plan.control_planes == 1)
        for path, names in _FLAGS_OF_ONE_CONTROL_PLANE.items():
            self._drop_flags(cluster, path, names)
        for role in (CONTROL_PLANE_JOIN, "JoinConfiguration"):
            if role in self.parts:
                self._take_join(self.parts[role])
        self._take_health_timeout(cluster, init)
        self._skip_disabled_addons(cluster, init)
        self._take_components()
        self._advise(cluster, init)

        own_join = self.parts.get(CONTROL_PLANE_JOIN)
        join = own_join.fields if own_join else _derive_join(init.fields)
        spec = {
            "clusterConfiguration": cluster.fields,
            "initConfiguration": init.fields,
            "joinConfiguration": join,
        }
        self.plan.control_plane = _prune(spec)
        self.plan.worker = _prune({"joinConfiguration": self.parts.get("JoinConfiguration", Part({})).fields})

    def _lose(self, part: Part, path: str, why: str) -> None:
        if _take(part.fields, path) not in (None, False, [], {}, ""):
            self.plan.losses.append(f"{part.locate(path)}: {why}")

    def _take_identity(self, cluster: Part, init: Part) -> None:
        plan, fields = self.plan, cluster.fields
        if fields.get("clusterName") != plan.name:
            self._lose(cluster, "clusterName", f'kubeadm gets the Cluster\'s name, "{plan.name}".')
        version = fields.get("kubernetesVersion", "")
        if not plan.version and not formats.kubernetes_version(version):
            plan.version = formats.with_v(version)
        if formats.with_v(version) != plan.version:
            self._lose(cluster, "kubernetesVersion", f"--version says {plan.version}.")
        text = fields.get("controlPlaneEndpoint", "")
        if is_host(text):  # kubeadm then takes the API server's own port
            port = look_up(init.fields, "localAPIEndpoint.bindPort") or 6443
            text = format_endpoint({"host": text, "port": port})
        if text and not plan.endpoint:
            try:
                plan.endpoint = parse_endpoint(text)
            except Refusal:
                where = cluster.locate("controlPlaneEndpoint")
                raise Refusal(
                    f"{where}: must be HOST or HOST:PORT. Correct it, or give --endpoint."
                ) from None
        if text != format_endpoint(plan.endpoint):
            self._lose(cluster, "controlPlaneEndpoint", f"--endpoint says {format_endpoint(plan.endpoint)}.")
        for name in ("clusterName", "kubernetesVersion", "controlPlaneEndpoint"):
            fields.pop(name, None)

    def _take_network(self, cluster: Part) -> None:
        networking = cluster.fields.pop("networking", {})
        for ours, name in (("pods", "podSubnet"), ("services", "serviceSubnet")):
            if name in networking:
                blocks = [block.strip() for block in networking[name].split(",")]
                if problem := next(filter(None, map(cidr, blocks)), None):
                    raise Refusal(f"{cluster.locate(f'networking.{name}')}: {problem}")
                self.plan.network[ours] = {"cidrBlocks": blocks}
        if "dnsDomain" in networking:
            self.plan.network["serviceDomain"] = networking["dnsDomain"]
        if "podSubnet" not in networking:
            self.plan.advice.append(
                "The file has no networking.podSubnet, so neither has the Cluster. Flannel needs one."
            )

    def _take_periods(self, cluster: Part) -> None:
        for name, most in (("certificateValidityPeriod", 1095), ("caCertificateValidityPeriod", 36500)):
            if seconds := to_seconds(cluster.fields.pop(name, "0")):
                days = cluster.fields[f"{name}Days"] = min(max(seconds // _DAY, 1), most)
                if days * _DAY != seconds:
                    why = f"a manifest takes whole days, from 1 to {most}, so it is {days}."
                    self.plan.losses.append(f"{cluster.locate(name)}: {why}")

    def _take_health_timeout(self, cluster: Part, init: Part) -> None:
        """v1beta3 has one for the cluster, and v1beta4 one for each node."""
        if timeout := _take(cluster.fields, "apiServer.timeoutForControlPlane"):
            roles = (
                [CONTROL_PLANE_JOIN] if self._reads_v1beta3() else [CONTROL_PLANE_JOIN, "JoinConfiguration"]
            )
            for part in (init, *(self.parts[role] for role in roles if role in self.parts)):
                part.fields["timeouts"].setdefault(HEALTH_TIMEOUT, to_seconds(timeout))

    def _reads_v1beta3(self) -> bool:
        return translate_spec(Path.INIT, {}, self.plan.version).api_version == V1BETA3

    def _skip_disabled_addons(self, cluster: Part, init: Part) -> None:
        for path, phase in (("dns.disabled", "addon/coredns"), ("proxy.disabled", "addon/kube-proxy")):
            if look_up(cluster.fields, path) and phase not in init.fields.setdefault("skipPhases", []):
                init.fields["skipPhases"].append(phase)
            self._lose(
                cluster, path, f"skipPhases has {phase} in its place, which has the same effect at init."
            )

    def _take_node(self, part: Part, endpoint_under: str, *, is_one_host: bool = False) -> None:
        self._lose(part, "dryRun", "a machine's data is always run.")
        self._lose(part, "timeouts.upgradeManifests", "only `kubeadm upgrade` reads it.")
        for path in ("bootstrapTokens", f"{endpoint_under}certificateKey"):
            self._lose(part, path, _CREDENTIALS)
        timeouts = part.fields.pop("timeouts", {})
        part.fields["timeouts"] = {
            f"{name}Seconds": to_seconds(timeouts[name]) for name in TIMEOUTS if name in timeouts
        }
        self._drop_other_runtime(part, "nodeRegistration.criSocket")
        flags = look_up(part.fields, "nodeRegistration.kubeletExtraArgs") or []
        for flag in [flag for flag in flags if _is_for_other_runtime(flag["name"], flag["value"])]:
            flags.remove(flag)
            where = part.locate(f"nodeRegistration.kubeletExtraArgs.{flag['name']}")
            self.plan.losses.append(
                f"{where}: the profile installs containerd, with systemd's cgroups. {_OWN_RUNTIME}"
            )

        for path in ("nodeRegistration.name", f"{endpoint_under}localAPIEndpoint.advertiseAddress"):
            value = look_up(part.fields, path)
            if value == _SAMPLES.get(path, ""):
                self._lose(part, path, "it is kubeadm's sample value. Each host uses its own.")
            elif value and is_one_host and path != "nodeRegistration.name":
                self.plan.advice.append(
                    f"{part.locate(path)}: is kept, so the first control plane must be that host."
                )
            elif value and not _ANY_HOST.fullmatch(value):
                self._lose(part, path, f"{_ONE_HOST} Each host uses its own.")
        if not is_one_host:
            self._drop_flags(part, "nodeRegistration.kubeletExtraArgs", _KUBELET_FLAGS_OF_ONE_HOST)

    def _take_join(self, join: Part) -> None:
        self._take_node(join, "controlPlane.")
        if timeout := _take(join.fields, "discovery.timeout"):
            # For a kubeadm that reads v1beta3, this is the field that is written as `discovery.timeout`.
            name = "tlsBootstrapSeconds" if self._reads_v1beta3() else "discoverySeconds"
            join.fields["timeouts"][name] = to_seconds(timeout)
        self._lose(join, "discovery", _CREDENTIALS)

    def _drop_other_runtime(self, part: Part, path: str) -> None:
        if not CONTAINERD_SOCKET.fullmatch(look_up(part.fields, path) or ""):
            self._lose(
                part, path, f"the profile installs containerd, and this names another runtime. {_OWN_RUNTIME}"
            )

    def _drop_flags(self, part: Part, path: str, names: tuple[str, ...]) -> None:
        flags = look_up(part.fields, path) or []
        for flag in [
            flag for flag in flags if flag["name"] in names and not _ANY_HOST.fullmatch(flag["value"])
        ]:
            flags.remove(flag)
            self.plan.losses.append(f"{part.locate(f'{path}.' + flag['name'])}: {_ONE_HOST}")

    def _take_components(self) -> None:
        if kubelet := self.parts.get("KubeletConfiguration"):
            # In a file these mean "the default". The profile is a patch, where they would replace it.
            unset = [
                name for name, value in kubelet.fields.items() if value in ("", "0s") and name != "resolvConf"
            ]
            for name in unset:
                del kubelet.fields[name]
            if kubelet.fields.get("cgroupDriver") == "cgroupfs":
                self._lose(kubelet, "cgroupDriver", f"the profile's containerd uses systemd. {_OWN_RUNTIME}")
            self._drop_other_runtime(kubelet, "containerRuntimeEndpoint")
            self._drop_addresses(kubelet, "address", "healthzBindAddress", "providerID")
            self.plan.profile["kubelet"] = kubelet.fields
        if proxy := self.parts.get("KubeProxyConfiguration"):
            self._drop_addresses(
                proxy, "bindAddress", "healthzBindAddress", "metricsBindAddress", "hostnameOverride"
            )
            self.plan.profile["kubeProxy"] = proxy.fields
        self.plan.profile = {name: fields for name, fields in self.plan.profile.items() if fields}

    def _drop_addresses(self, part: Part, *names: str) -> None:
        for name in names:
            if part.fields.get(name) and not _ANY_HOST.fullmatch(part.fields[name]):
                self._lose(part, name, _ONE_HOST)

    def _advise(self, cluster: Part, init: Part) -> None:
        """Names what is carried over, but needs something that the file does not hold."""
        advice = self.plan.advice
        for part in self.parts.values():
            for path, value in walk(part.fields):
                where = part.locate(format_path(path))
                if path[-1] == "hostPath" or path == ("patches", "directory"):
                    advice.append(
                        f"{where}: if kubeadm expects files at {value}, add them to the config's `files`."
                    )
                elif isinstance(value, str) and _PLACEHOLDER.search(value):
                    advice.append(f"{where}: looks like a placeholder, and is copied as it is. Fill it in.")
        if section(cluster.fields, "etcd", "external"):
            advice.append(
                f"{cluster.locate('etcd.external')}: supply etcd's CA in the Secret {self.plan.name}-etcd, "
                f"and the API server's client certificate in {self.plan.name}-apiserver-etcd-client."
            )
        if "JoinConfiguration" not in self.parts and look_up(
            init.fields, "nodeRegistration.kubeletExtraArgs"
        ):
            advice.append(
                f"{init.locate('nodeRegistration.kubeletExtraArgs')}: only the control planes get these. "
                "For the workers, add a JoinConfiguration to the file."
            )


def _is_for_other_runtime(flag: str, value: str) -> bool:
    if flag == "container-runtime-endpoint":
        return not CONTAINERD_SOCKET.fullmatch(value)
    return (flag, value) == ("cgroup-driver", "cgroupfs")


def _derive_join(init: Object) -> Object:
    """Returns the settings of a later control plane: the first one's, without what is true of one host."""
    join = copy.deepcopy({name: init.get(name, {}) for name in ("nodeRegistration", "patches", "timeouts")})
    registration = join["nodeRegistration"]
    registration.pop("name", None)
    flags = registration.get("kubeletExtraArgs", [])
    flags[:] = [
        f for f in flags if f["name"] not in _KUBELET_FLAGS_OF_ONE_HOST or _ANY_HOST.fullmatch(f["value"])
    ]
    if port := look_up(init, "localAPIEndpoint.bindPort"):
        join["controlPlane"] = {"localAPIEndpoint": {"bindPort": port}}
    return join


def _take(fields: Object, path: str) -> Any:
    holder, _, name = path.rpartition(".")
    return ((look_up(fields, holder) if holder else fields) or {}).pop(name, None)


def _prune(value: Any) -> Any:
    """Leaves out what became empty. An empty list of taints stays: it keeps a control plane untainted."""
    if not isinstance(value, dict):
        return value
    pruned = {name: _prune(item) for name, item in value.items()}
    return {name: item for name, item in pruned.items() if item not in ({}, []) or name == "taints"}
