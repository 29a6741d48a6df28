"""Values with which the kubelet or kube-proxy exits. Tests hold each rule to the programs themselves."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from bootstrap_api.render.checks.components import Component, read_kube_proxy, read_kubelet
from bootstrap_api.render.checks.flags import judge_gate
from bootstrap_api.render.checks.kubeadm import parse_address
from bootstrap_api.render.checks.kubelet import judge_taint
from bootstrap_api.render.checks.patches import QUANTITY
from bootstrap_api.render.checks.settings import Finding, Settings
from bootstrap_api.render.checks.versions import FEATURE_GATES, LAST_KNOWN, LAST_MEASURED
from bootstrap_api.schema.durations import duration, to_exact_seconds
from bootstrap_api.schema.networks import cidr


class _Rule(NamedTuple):
    fields: str  # their values are the arguments of `holds`, with `_DEFAULTS` for those that are not set
    holds: Callable[..., object]
    demand: str  # goes on from the name of the first field, so it quotes no value
    first: int = 0  # the minor versions in which it applies
    last: int = sys.maxsize


def _one_of(field: str, words: str, first: int = 0, last: int = sys.maxsize) -> _Rule:
    choices = words.split()
    return _Rule(field, choices.__contains__, f"must be one of {', '.join(choices)}", first, last)


def _within(fields: str, least: int, most: int = sys.maxsize) -> Iterator[_Rule]:
    demand = f"must be at least {least}" if most == sys.maxsize else f"must be from {least} to {most}"
    return (_Rule(field, lambda number: least <= number <= most, demand) for field in fields.split())


def _each(fields: str, holds: Callable[[str], object], demand: str) -> Iterator[_Rule]:
    """A rule for every item of a list, or every value of a map."""

    def all_hold(given: Mapping[str, str] | Sequence[str]) -> bool:
        return all(map(holds, given.values() if isinstance(given, Mapping) else given))

    return (_Rule(field, all_hold, demand) for field in fields.split())


def _keys(fields: str, words: str) -> Iterator[_Rule]:
    names = words.split()
    demand = f"may name only {', '.join(names)}"
    return (_Rule(field, set(names).issuperset, demand) for field in fields.split())


def _needs_gate(field: str, gate: str, is_used: Callable[[Any], object] = bool, first: int = 0) -> _Rule:
    """A later release may turn the gate on."""
    return _Rule(
        f"{field} featureGates",
        lambda value, gates: not is_used(value) or any(gates.get(g) for g in (gate, "AllAlpha", "AllBeta")),
        f"needs the feature gate {gate}",
        first,
        LAST_MEASURED,
    )


def _is_amount(text: str) -> bool:
    return bool(QUANTITY.fullmatch(text)) and not text.startswith("-")


def _is_zero(text: str) -> bool:
    return not re.match(r"[+0.]*[1-9]", text)


def _is_percentage(text: str) -> bool:
    return bool(re.fullmatch(r"(?:[0-9]{1,3}(?:\.[0-9]*)?|\.[0-9]+)%", text)) and float(text[:-1]) <= 100


def _is_cpu_list(text: str) -> bool:
    ranges = [re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part) for part in text.split(",")]
    return all(found and int(found[1]) <= int(found[2] or found[1]) for found in ranges)


def _is_listener(text: str) -> bool:
    host, _, port = text.rpartition(":")
    has_port = re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536
    return bool(parse_address(text) or (has_port and parse_address(host.strip("[]"))))


def _are_ranges(text: str) -> bool:
    ranges = text.split(",")
    return not any(map(cidr, ranges)) and len({":" in each for each in ranges}) == len(ranges)


def _enforces(reservation: str) -> _Rule:
    return _Rule(
        f"enforceNodeAllocatable {reservation}ReservedCgroup",
        lambda items, cgroup: cgroup or not any(item.startswith(f"{reservation}-reserved") for item in items),
        f"needs {reservation}ReservedCgroup (the flag {reservation}-reserved-cgroup) for that item",
    )


_SIGNALS = """memory.available allocatableMemory.available nodefs.available nodefs.inodesFree pid.available
imagefs.available imagefs.inodesFree containerfs.available containerfs.inodesFree"""
_ENFORCED = "pods none system-reserved kube-reserved"
_NAMESPACED_SYSCTL = re.compile(r"net[./]|fs[./]mqueue[./]|kernel[./](?:shm|msg|sem|domainname)|user[./]")
_CIPHER = re.compile(
    r"TLS_(?:(?:ECDHE_(?:ECDSA|RSA)|RSA)_WITH_)?"
    r"(?:AES_128_(?:GCM_SHA256|CBC_SHA(?:256)?)|AES_256_(?:GCM_SHA384|CBC_SHA)"
    r"|CHACHA20_POLY1305(?:_SHA256)?|3DES_EDE_CBC_SHA|RC4_128_SHA)"
)
_MODES = ("iptables", "ipvs", "nftables")
_DEFAULTS: Mapping[str, Any] = {
    "cgroupsPerQOS": True,
    "cpuManagerPolicy": "none",
    "enforceNodeAllocatable": ["pods"],
    "imageGCHighThresholdPercent": 85,
    "imageGCLowThresholdPercent": 80,
    "imageMinimumGCAge": "2m",
    "mode": "iptables",
    **{f"{mode}.syncPeriod": "30s" for mode in _MODES},
    **{f"{mode}.minSyncPeriod": "0s" if mode == "ipvs" else "1s" for mode in _MODES},
    **{name: {} for name in ("evictionSoftGracePeriod", "featureGates", "kubeReserved", "systemReserved")},
}
_LOG_FORMAT = _one_of("logging.format", "text json")

_KUBELET_RULES = (
    _LOG_FORMAT,
    _one_of("cpuManagerPolicy", "none static"),
    _one_of("hairpinMode", "none hairpin-veth promiscuous-bridge"),
    _one_of("memoryManagerPolicy", "None Static"),
    _one_of("memorySwap.swapBehavior", "NoSwap LimitedSwap", first=30),
    _one_of("tlsMinVersion", "VersionTLS10 VersionTLS11 VersionTLS12 VersionTLS13"),
    _one_of("topologyManagerPolicy", "none best-effort restricted single-numa-node"),
    _one_of("topologyManagerScope", "container pod"),
    *_within("nodeStatusMaxImages", -1),
    *_within("eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxOpenFiles nodeLeaseDurationSeconds", 0),
    *_within("registryBurst registryPullQPS", 0),
    *_within("containerLogMaxWorkers maxParallelImagePulls", 1),
    *_within("containerLogMaxFiles", 2),
    *_within("iptablesDropBit iptablesMasqueradeBit", 0, 31),
    *_within("tracing.samplingRatePerMillion", 0, 1_000_000),
    *_keys("kubeReserved systemReserved", "cpu memory ephemeral-storage pid"),
    *_keys("evictionHard evictionSoft evictionSoftGracePeriod evictionMinimumReclaim", _SIGNALS),
    *_keys("enforceNodeAllocatable", f"{_ENFORCED} system-reserved-compressible kube-reserved-compressible"),
    *_each("kubeReserved systemReserved", _is_amount, "must hold quantities such as 200m, 512Mi or 1G"),
    *_each(
        "evictionHard evictionSoft",
        lambda text: _is_percentage(text) or (_is_amount(text) and not _is_zero(text)),
        "must hold percentages, or quantities above zero such as 200Mi",
    ),
    *_each(
        "evictionMinimumReclaim",
        lambda text: _is_amount(text) or (_is_percentage(text) and not _is_zero(text)),
        "must hold quantities such as 200Mi, or percentages above zero",
    ),
    *_each("evictionSoftGracePeriod", lambda text: not duration(text), "must hold durations such as 90s"),
    *_each("qosReserved", _is_percentage, "must hold percentages"),
    *_each(
        "allowedUnsafeSysctls", _NAMESPACED_SYSCTL.match, "may name only sysctls that a pod has its own of"
    ),
    *_each("tlsCipherSuites", _CIPHER.fullmatch, "must hold Go's names, such as TLS_AES_128_GCM_SHA256"),
    _Rule("address", parse_address, "must be an IP address"),
    _Rule("containerLogMaxSize", _is_amount, "must be a quantity such as 10Mi"),
    _Rule(
        "containerLogMonitorInterval",
        lambda text: to_exact_seconds(text) >= 3,
        "must be at least 3s",
        first=30,
    ),
    _Rule("containerRuntimeEndpoint", re.compile(r"/|unix://|npipe:").match, "must start with unix://"),
    _Rule(
        "enforceNodeAllocatable", lambda items: "none" not in items or len(items) == 1, "must hold none alone"
    ),
    _Rule("memoryThrottlingFactor", lambda factor: 0 < factor <= 1, "must be above 0 and at most 1"),
    _Rule("reservedSystemCPUs", _is_cpu_list, "must be a list of CPUs such as 0,2-3"),
    _Rule("runOnce", lambda is_on: not is_on, "must not be set", first=33),
    _Rule("shutdownGracePeriod", lambda text: not 0 < to_exact_seconds(text) < 1, "must be at least 1s"),
    _Rule(
        "userNamespaces.idsPerPod",
        lambda n: n > 0 and n % 65536 == 0,
        "must be a multiple of 65536",
        first=33,
    ),
    _needs_gate(
        "cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod", lambda text: to_exact_seconds(text) * 10 != 1
    ),
    _needs_gate("crashLoopBackOff.maxContainerRestartPeriod", "KubeletCrashLoopBackOffMax", first=32),
    _needs_gate("enableSystemLogQuery", "NodeLogQuery", first=27),
    _enforces("system"),
    _enforces("kube"),
    _Rule(
        "cgroupsPerQOS enforceNodeAllocatable",
        lambda is_on, items: is_on or set(items) <= {"none"},
        "must be on unless enforceNodeAllocatable is empty",
    ),
    _Rule(
        "cpuManagerPolicy kubeReserved systemReserved reservedSystemCPUs",
        lambda policy, kube, system, cpus: policy != "static" or cpus or "cpu" in kube | system,
        "can be static only if some CPU is reserved, in kubeReserved, systemReserved or reservedSystemCPUs",
    ),
    _Rule(
        "cpuManagerPolicyOptions cpuManagerPolicy",
        lambda options, policy: not options or policy != "none",
        "needs the cpuManagerPolicy static",
    ),
    _Rule(
        "evictionSoft evictionSoftGracePeriod",
        lambda soft, periods: all(name in periods or soft[name] in ("0%", "100%") for name in soft),
        "needs an evictionSoftGracePeriod for each of its signals",
    ),
    _Rule(
        "imageGCHighThresholdPercent imageGCLowThresholdPercent",
        lambda high, low: low < high,
        "must leave the low threshold (80 by default) under the high one (85)",
    ),
    _Rule(
        "imageMaximumGCAge imageMinimumGCAge",
        lambda most, least: not 0 < to_exact_seconds(most) <= to_exact_seconds(least),
        "must be over imageMinimumGCAge, which is 2m by default",
    ),
    _Rule(
        "maxParallelImagePulls serializeImagePulls",
        lambda pulls, is_serial: not (is_serial and pulls > 1),
        "must be 1 while serializeImagePulls is true",
    ),
    _Rule(
        "memoryManagerPolicy reservedMemory",
        lambda policy, reserved: policy != "Static" or reserved,
        "can be Static only with reservedMemory",
    ),
    _Rule(
        "reservedSystemCPUs kubeReservedCgroup systemReservedCgroup",
        lambda cpus, kube, system: not (kube or system),
        "must not be set beside kubeReservedCgroup or systemReservedCgroup",
        last=LAST_MEASURED,
    ),
    _Rule(
        "serverTLSBootstrap featureGates",
        lambda is_on, gates: not is_on or gates.get("RotateKubeletServerCertificate", True),
        "needs the feature gate RotateKubeletServerCertificate",
    ),
    _Rule(
        "shutdownGracePeriodCriticalPods shutdownGracePeriod",
        lambda part, whole: to_exact_seconds(part) <= to_exact_seconds(whole or ""),
        "is a part of shutdownGracePeriod, and must not be longer",
    ),
    _Rule(
        "shutdownGracePeriodByPodPriority shutdownGracePeriod",
        lambda periods, whole: not (periods and to_exact_seconds(whole or "")),
        "must not be set beside shutdownGracePeriod",
    ),
    _Rule("systemCgroups cgroupRoot", lambda _, root: root, "needs cgroupRoot"),
)

_KUBE_PROXY_RULES = (
    _LOG_FORMAT,
    _one_of("detectLocalMode", "ClusterCIDR NodeCIDR BridgeInterface InterfaceNamePrefix"),
    *_within("clientConnection.burst conntrack.maxPerCore conntrack.min", 0),
    _Rule("bindAddress", parse_address, "must be an IP address, with no port"),
    _Rule("healthzBindAddress", _is_listener, "must be an IP address, with or without a port"),
    _Rule("metricsBindAddress", _is_listener, "must be an IP address, with or without a port"),
    _Rule("clusterCIDR", _are_ranges, "must be one CIDR, or one for IPv4 and one for IPv6"),
    _Rule(
        "nodePortAddresses",
        lambda items: items == ["primary"] or not any(map(cidr, items)),
        'must hold CIDRs, or "primary" alone',
    ),
    _Rule(
        "nodePortAddresses", lambda items: items != ["primary"], 'can be "primary" only from 1.31', last=30
    ),
    _Rule(
        "ipvs.excludeCIDRs mode",
        lambda items, mode: mode != "ipvs" or not any(map(cidr, items)),
        "must hold CIDRs",
    ),
    *(
        _Rule(
            f"{name}.masqueradeBit mode",
            lambda bit, mode, name=name: mode != name or 0 <= bit <= 31,
            "must be from 0 to 31",
        )
        for name in ("iptables", "nftables")
    ),
    *(
        _Rule(
            f"{name}.minSyncPeriod {name}.syncPeriod mode",
            lambda least, most, mode, name=name: (
                mode != name or to_exact_seconds(least) <= to_exact_seconds(most)
            ),
            "must leave minSyncPeriod no longer than syncPeriod, which is 30s by default",
        )
        for name in _MODES
    ),
    *(
        _Rule(
            f"detectLocalMode detectLocal.{field}",
            lambda mode, value, field=field: value or mode.lower() != field.lower(),
            f"needs detectLocal.{field}",
        )
        for field in ("bridgeInterface", "interfaceNamePrefix")
    ),
)


def check_components(settings: Settings) -> Iterator[Finding]:
    if settings.is_windows:  # its kubelet has rules of its own
        return
    kubelet = read_kubelet(settings)
    for component, rules in ((kubelet, _KUBELET_RULES), (read_kube_proxy(settings), _KUBE_PROXY_RULES)):
        yield from component.faults
        yield from _check_gates(component)
        for rule in rules if component.values else ():
            if rule.first <= settings.minor <= rule.last:
                yield from _apply(component, rule)
    for index, taint in enumerate(kubelet.get("registerWithTaints") or ()):
        if cure := judge_taint(settings, *(taint.get(part, "") for part in ("key", "value", "effect"))):
            problem = f"is not a valid taint, so the kubelet will not start. {cure}"
            source = kubelet.find_source("registerWithTaints")
            yield source.report(f"registerWithTaints[{index}]", problem, certain=True)
    sets_kernel = settings.inputs.profile or settings.script_words & {"overcommit_memory", "sysctl"}
    if kubelet.get("protectKernelDefaults") and not sets_kernel:
        problem = (
            "stops the kubelet unless the image sets vm.overcommit_memory=1, kernel.panic=10 and "
            "kernel.panic_on_oops=1. Set them in a command, or use a HostProfile."
        )
        yield kubelet.find_source("protectKernelDefaults").report("protectKernelDefaults", problem)


def _check_gates(component: Component) -> Iterator[Finding]:
    """Those of a flag are checked with the other flags."""
    for source in component.sources:
        gates = source.values.get("featureGates")
        for gate, is_on in gates.items() if isinstance(gates, dict) and not source.flag else ():
            if problem := judge_gate(str(gate), bool(is_on), component.settings.minor):
                if not source.is_profiles_section and gate not in FEATURE_GATES:
                    problem = "One of its gates does not exist"  # a file's own words are not quoted
                problem = f"is refused. {problem}, so {component.program} will not start. Remove it."
                yield source.report("featureGates", problem, certain=True)


def _apply(component: Component, rule: _Rule) -> Iterator[Finding]:
    names, settings = rule.fields.split(), component.settings
    # As in the programs, these stand for the default.
    given = {name: value for name in names if (value := component.get(name)) not in (None, "", "0s")}
    values = given | {name: _DEFAULTS.get(name) for name in names if name not in given}
    if not given or values[names[0]] is None or component.unknown & {n.partition(".")[0] for n in names}:
        return
    if rule.holds(*(values[name] for name in names)):
        return
    lacking = [name for name in names if name not in given]
    if any(map(component.may_be_set_elsewhere, lacking)):
        return
    source = component.find_source(name := next(iter(given)))
    # The image may have flags that make up for what is lacking, unless a profile sets the host up.
    is_certain = (not lacking or source.on_profile) and settings.minor <= LAST_KNOWN
    yield source.report(name, f"{rule.demand}. {component.will_not_start}", certain=is_certain)
