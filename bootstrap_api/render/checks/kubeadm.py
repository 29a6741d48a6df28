"""What kubeadm refuses when it reads its file. Pod and service ranges are in `networks`."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bootstrap_api.render.checks.settings import Finding, Settings, find_texts, quote
from bootstrap_api.render.checks.versions import KUBEADM_GATES, LAST_MEASURED, explain_absence
from bootstrap_api.schema import formats

_REFUSED = "kubeadm will refuse its configuration"

_DOMAIN_PART = r"[a-zA-Z0-9](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?"
_PATH_PART = r"[a-z0-9]++(?:(?:__|[._]|-++)[a-z0-9]++)*+"
_REGISTRY = rf"(?:{_DOMAIN_PART}(?:\.{_DOMAIN_PART})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
_HOST_AND_PORT = re.compile(r"(?:\[([^\[\]]*)\]|([^:\[\]]*)):([^:\[\]]*)")
_PORT = re.compile(r"\+?0*[0-9]{1,5}")
_PADDED_OCTET = re.compile(r"(?<![^.])0+(?=[0-9])")
_SCHEME = re.compile(r"([A-Za-z][-+.A-Za-z0-9]*):")
# Go's url.Parse refuses control characters, a bad escape, a space in the host and a port that is no number.
_BAD_URL = re.compile(
    r"[\0-\x1f\x7f]|%(?![0-9A-Fa-f]{2})|\A[^/]*+//(?:[^/?# ]*+ |[^/?#:@\[]*+:[0-9]*+[^/?#@:]++(?:[/?#]|\Z))"
)
_SEMANTIC_VERSION = re.compile(r"(?:ci/)?v?1\.([0-9]{1,4})\.[0-9]+(?:[-+][-+.\w]*)?")
_VERSION_LABEL = re.compile(r"(?:(?:ci|release)/)?(?:stable|latest)(?:-[0-9]+(?:\.[0-9]+)?)?")

_LONGEST_REPOSITORY = 512  # which also bounds the pattern's backtracking
_REPOSITORY = re.compile(rf"(?:{_REGISTRY}|{_PATH_PART})(?:/{_PATH_PART})*+")
_GROUP = re.compile(r"system:bootstrappers:[-a-z0-9:]{0,255}[a-z0-9]")

_SHARED_PHASES = ("preflight", "kubelet-start", "wait-control-plane")
PHASES = {
    "init": {
        *_SHARED_PHASES,
        *("certs", "kubeconfig", "etcd", "control-plane", "upload-config", "upload-certs"),
        *("mark-control-plane", "bootstrap-token", "kubelet-finalize", "addon", "show-join-command"),
    },
    "join": {
        *_SHARED_PHASES,
        *("control-plane-prepare", "control-plane-join", "check-etcd", "etcd-join", "kubelet-wait-bootstrap"),
    },
}
_ADDONS = ("", "all", "coredns", "kube-proxy")


def parse_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Parses as Kubernetes does: an octet may have leading zeros, and there is no zone."""
    try:
        return None if "%" in text else ipaddress.ip_address(_PADDED_OCTET.sub("", text))
    except ValueError:
        return None


def _is_domain(text: str) -> bool:
    return not formats.subdomain(text)


def _is_alternative_name(text: str) -> bool:
    return _is_domain(text.removeprefix("*.")) or bool(parse_address(text))


def _is_endpoint(text: str) -> bool:
    if found := _HOST_AND_PORT.fullmatch(text):
        text, port = found[1] or found[2] or "", found[3]
        if port and not (_PORT.fullmatch(port) and 0 < int(port[-6:]) < 65536):
            return False
    return _is_domain(text) or bool(parse_address(text))


def _find_scheme(url: str) -> str | None:
    """Returns "" for a path, and None for what is neither a path nor a URL."""
    if _BAD_URL.search(url):
        return None
    if found := _SCHEME.match(url):
        return found[1].lower()
    return None if ":" in url.partition("/")[0] else ""


def _is_socket(text: str) -> bool:
    url = text if text.startswith("unix") else f"unix://{text}"
    return _find_scheme(url) == "unix" or text.startswith("npipe:")  # the latter is for Windows


class _Rule(NamedTuple):
    fields: tuple[str, ...]  # a list's rule is for each of its items; NODE is this path's own section
    accepts: Callable[[str], object]
    cure: str
    is_secret: bool = False


def _in_cluster(*names: str) -> tuple[str, ...]:
    return tuple(f"clusterConfiguration.{name}" for name in names)


_NAME_CURE = "Use lower-case letters, digits, '-' and '.'."
_SAN_CURE = "Give an IP address or a lower-case DNS name, with no scheme, port or space."
_DISCOVERY = "joinConfiguration.discovery"
_ENDPOINT = _Rule(
    _in_cluster("controlPlaneEndpoint"),
    _is_endpoint,
    "Give HOST or HOST:PORT, in lower case, with no scheme, '_' or final dot.",
)
_DNS_DOMAIN = _Rule(_in_cluster("networking.dnsDomain"), _is_domain, _NAME_CURE)
_RULES = (
    _ENDPOINT,
    _DNS_DOMAIN,
    # kubeadm itself puts these two in lower case.
    _Rule(("NODE.nodeRegistration.name",), lambda name: _is_domain(name.strip().lower()), _NAME_CURE),
    _Rule(_in_cluster("apiServer.certSANs"), lambda name: _is_alternative_name(name.lower()), _SAN_CURE),
    _Rule(
        _in_cluster("etcd.local.serverCertSANs", "etcd.local.peerCertSANs"), _is_alternative_name, _SAN_CURE
    ),
    _Rule(("NODE.nodeRegistration.criSocket",), _is_socket, "Give a URL that starts with unix://."),
    _Rule(
        (
            "initConfiguration.localAPIEndpoint.advertiseAddress",
            "joinConfiguration.controlPlane.localAPIEndpoint.advertiseAddress",
        ),
        parse_address,
        "Give one of the host's own IP addresses, with no port or prefix length.",
    ),
    _Rule(
        _in_cluster("certificatesDir", "etcd.local.dataDir")
        + _in_cluster("etcd.external.caFile", "etcd.external.certFile", "etcd.external.keyFile"),
        lambda path: path.startswith("/"),
        "Give an absolute path.",
    ),
    _Rule(
        _in_cluster("imageRepository", "dns.imageRepository", "etcd.local.imageRepository"),
        lambda text: len(text) <= _LONGEST_REPOSITORY and _REPOSITORY.fullmatch(text),
        "Give a registry and a lower-case path, with no scheme, tag or final slash.",
    ),
    _Rule(
        _in_cluster("etcd.external.endpoints"),
        lambda url: _find_scheme(url) == "https",
        "Give a URL that starts with https://.",
    ),
    _Rule(
        _in_cluster("kubernetesVersion"),
        lambda text: _SEMANTIC_VERSION.fullmatch(text) or _VERSION_LABEL.fullmatch(text),
        "Give a whole version, such as v1.34.3, or remove the field.",
    ),
    _Rule(
        ("joinConfiguration.caCertPath",),
        lambda path: re.match(r"/|[A-Za-z]:[/\\]", path) and path.endswith(".crt"),
        "Give an absolute path that ends in .crt.",
    ),
    _Rule(
        (f"{_DISCOVERY}.bootstrapToken.apiServerEndpoint",),
        _HOST_AND_PORT.fullmatch,
        "Give HOST:PORT, with no scheme.",
    ),
    _Rule(
        (f"{_DISCOVERY}.bootstrapToken.caCertHashes",),
        re.compile(r"(?i)sha256:[0-9a-f]{64}").fullmatch,
        "Give sha256: and 64 hexadecimal digits, or remove the field, and the service fills it in.",
    ),
    _Rule(
        (f"{_DISCOVERY}.file.kubeConfigPath",),
        lambda place: _find_scheme(place) in ("", "https"),
        "Give a path on the host or a URL that starts with https://.",
        is_secret=True,
    ),
    _Rule(
        (f"{_DISCOVERY}.tlsBootstrapToken",),
        formats.JOIN_TOKEN.fullmatch,
        "Give 6 and 16 lower-case letters or digits, joined by '.'.",
        is_secret=True,
    ),
)


def check_values(settings: Settings) -> Iterator[Finding]:
    for rule in _RULES:
        for name in rule.fields:
            field = name.replace("NODE", settings.node)
            for path, text in find_texts(settings.get(field), field):
                yield from _judge(settings, rule, path, text)
    if settings.is_init:  # the Cluster's values stand where the config has none
        for rule, field, value in (
            (_ENDPOINT, "controlPlaneEndpoint", settings.inputs.endpoint),
            (
                _DNS_DOMAIN,
                "clusterNetwork.serviceDomain",
                settings.inputs.cluster_network.get("serviceDomain"),
            ),
        ):
            if value and not settings.get(rule.fields[0]):
                yield from _judge(settings, rule, field, value, on_cluster=True)


def _judge(
    settings: Settings, rule: _Rule, field: str, text: str, on_cluster: bool = False
) -> Iterator[Finding]:
    if settings.is_final(text) and not rule.accepts(text):
        message = f"kubeadm will refuse {'this value' if rule.is_secret else quote(text)}. {rule.cure}"
        yield Finding(field, message, certain=True, on_cluster=on_cluster)


def check_combinations(settings: Settings) -> Iterator[Finding]:
    for field, problem, cure in (*_find_cluster_faults(settings), *_find_node_faults(settings)):
        yield Finding(field, f"{problem}, so {_REFUSED}. {cure}", certain=True)


def _find_cluster_faults(settings: Settings) -> Iterator[tuple[str, str, str]]:
    minor, cluster = settings.minor, settings.get("clusterConfiguration") or {}
    if {"local", "external"} <= cluster.get("etcd", {}).keys():
        yield "clusterConfiguration.etcd", "both local and external are set", "Remove one of them."
    for gate in cluster.get("featureGates") or ():
        if absence := explain_absence(KUBEADM_GATES, gate, minor):
            cure = "Remove it. A component's gate goes in the flag feature-gates of its extraArgs."
            yield "clusterConfiguration.featureGates", f"kubeadm's feature gate {quote(gate)} {absence}", cure
    if cluster.get("encryptionAlgorithm") == "ECDSA-P384" and 31 <= minor < 34:
        problem = "ECDSA-P384 needs Kubernetes 1.34"
        yield "clusterConfiguration.encryptionAlgorithm", problem, "Use ECDSA-P256 or one of the RSA sizes."
    asked = _SEMANTIC_VERSION.fullmatch(cluster.get("kubernetesVersion", ""))
    if asked and int(asked[1]) < minor - 1:
        problem = f"1.{asked[1]} is too old for the kubeadm of the Machine's version, 1.{minor}"
        yield "clusterConfiguration.kubernetesVersion", problem, "Remove the field."


def _find_node_faults(settings: Settings) -> Iterator[tuple[str, str, str]]:
    for index, token in enumerate(settings.get("initConfiguration.bootstrapTokens") or ()):
        field, usages = f"initConfiguration.bootstrapTokens[{index}]", token.get("usages")
        if "expires" in token and "ttlSeconds" in token:
            yield field, "it has both a time to live and an expiry", "Remove one of them."
        if usages and set(usages) - {"signing", "authentication"}:
            yield f"{field}.usages", "it holds an unknown usage", "Use signing and authentication."
        elif usages and "authentication" not in usages:  # kubeadm gives every token a group
            yield f"{field}.usages", "it lacks authentication, which a token's groups need", "Add it."
        if not all(map(_GROUP.fullmatch, filter(settings.is_final, token.get("groups") or ()))):
            cure = "Start each with system:bootstrappers: and use lower case."
            yield f"{field}.groups", "it holds a group that a token cannot have", cure
    ignored = {name.lower() for name in settings.registration.get("ignorePreflightErrors") or ()}
    if "all" in ignored and len(ignored) > 1:
        field = f"{settings.node}.nodeRegistration.ignorePreflightErrors"
        yield field, 'it names single checks beside "all"', "Keep one or the other."
    for field, phase in find_texts(settings.get(at := f"{settings.node}.skipPhases"), at):
        name, _, part = phase.partition("/")
        is_known = name in PHASES[settings.verb] and (name != "addon" or part in _ADDONS)
        if not is_known and settings.is_final(phase) and settings.minor <= LAST_MEASURED:
            cure = f"`kubeadm {settings.verb} --help` lists them; addon/kube-proxy is one of init only."
            yield field, f"{quote(phase)} is no phase of kubeadm {settings.verb}", cure
