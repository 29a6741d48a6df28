"""How a joining node finds the cluster and comes to trust it."""

from collections.abc import Mapping
from typing import Any

from bootstrap_api.names import DISCOVERY, Purpose
from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import Inputs, RenderError, without_empty
from bootstrap_api.schema.formats import encode_base64
from bootstrap_api.schema.paths import section

_PATH = "joinConfiguration.discovery"
_CLOUD_CONFIG_FILE = "/run/kubeadm/discovery.conf"
_IGNITION_FILE = "/etc/kubeadm-discovery.conf"  # a mount hides what Ignition writes under /run


def discovers_by_file(spec: Mapping[str, Any], annotations: Mapping[str, str]) -> bool:
    """Returns whether the service writes the discovery file. A config's own `discovery.file` wins."""
    own_file = section(spec, "joinConfiguration", "discovery", "file")
    return annotations.get(DISCOVERY) == "file" and not own_file


def supplied_token(spec: Mapping[str, Any], annotations: Mapping[str, str]) -> str:
    """Returns the user's own token for a join, or nothing.

    Beside a discovery file it is `tlsBootstrapToken`.
    """
    discovery = section(spec, "joinConfiguration", "discovery")
    for_discovery = section(discovery, "bootstrapToken").get("token") or ""
    if section(discovery, "file"):
        return discovery.get("tlsBootstrapToken") or ""
    if discovers_by_file(spec, annotations):
        return discovery.get("tlsBootstrapToken") or for_discovery
    return for_discovery


def describe_discovery_file(inputs: Inputs) -> File:
    """Returns the endpoint and the CA, as a kubeconfig.

    It holds the token too. kubeadm asks for `cluster-info` with this file: it goes on after a 403, but keeps
    trying after the 401 that an anonymous request gets under `anonymous-auth=false`.
    """
    given = section(inputs.spec, "joinConfiguration", "discovery", "bootstrapToken")
    endpoint = given.get("apiServerEndpoint") or inputs.endpoint
    if not endpoint:
        raise RenderError(f"{_PATH}.bootstrapToken.apiServerEndpoint: is not set, and the Cluster has none")
    pins = {pin.lower() for pin in given.get("caCertHashes") or ()}
    if pins and pins.isdisjoint(inputs.ca_hashes):
        raise RenderError(
            f"{_PATH}.bootstrapToken.caCertHashes: names another CA than the Cluster's, which the "
            f"discovery file would hold. Remove the field, or set {DISCOVERY}: token"
        )
    kubeconfig = build_kubeconfig({"cluster": {"server": f"https://{endpoint}"}}, inputs)
    kubeconfig["users"][0]["user"] = {"token": _choose_token(inputs)}
    return File(locate_discovery_file(inputs), (kubeconfig,), 0o600)


def locate_discovery_file(inputs: Inputs) -> str:
    """Returns the path of the service's discovery file, or nothing where it writes none."""
    if not discovers_by_file(inputs.spec, inputs.annotations):
        return ""
    return _IGNITION_FILE if inputs.spec.get("format") == "ignition" else _CLOUD_CONFIG_FILE


def _choose_token(inputs: Inputs) -> str:
    return supplied_token(inputs.spec, inputs.annotations) or inputs.token


def fill_discovery(given: Mapping[str, Any], inputs: Inputs) -> Mapping[str, Any]:
    if "file" in given:
        return given
    if discovers_by_file(inputs.spec, inputs.annotations):
        others = {key: value for key, value in given.items() if key != "bootstrapToken"}
        file = {"kubeConfigPath": locate_discovery_file(inputs)}
        return {**others, "file": file, "tlsBootstrapToken": _choose_token(inputs)}
    defaults = {
        "apiServerEndpoint": inputs.endpoint,
        "caCertHashes": [*inputs.ca_hashes],
        "token": inputs.token,
    }
    token = {**without_empty(defaults), **section(given, "bootstrapToken")}
    for key in defaults:
        waived = key == "caCertHashes" and token.get("unsafeSkipCAVerification")
        if key not in token and not waived:
            raise RenderError(
                f"{_PATH}.bootstrapToken.{key}: is not set, and the Cluster gives no value for it"
            )
    return {**given, "bootstrapToken": token}


def build_kubeconfig(given: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """Returns the file that `discovery.file.kubeConfig` describes."""
    return {
        "apiVersion": "v1",
        "clusters": [{"cluster": _cluster(section(given, "cluster"), inputs), "name": "default"}],
        "contexts": [{"context": {"cluster": "default", "user": "default"}, "name": "default"}],
        "current-context": "default",
        "kind": "Config",
        "users": [{"name": "default", "user": _user(section(given, "user"))}],
    }


def _cluster(given: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    if not (given.get("server") or inputs.endpoint):
        raise RenderError(
            f"{_PATH}.file.kubeConfig.cluster.server: is not set, and the Cluster has no endpoint"
        )
    authority = given.get("certificateAuthorityData")
    if not authority and not given.get("insecureSkipTLSVerify"):  # client-go refuses the two together
        if Purpose.CA not in inputs.key_pairs:
            raise RenderError(f"{_PATH}.file.kubeConfig.cluster: names no CA, and the Cluster has none")
        authority = encode_base64(inputs.key_pairs[Purpose.CA].certificate)
    return without_empty(
        {
            "certificate-authority-data": authority,
            "insecure-skip-tls-verify": given.get("insecureSkipTLSVerify"),
            "proxy-url": given.get("proxyURL"),
            "server": given.get("server") or f"https://{inputs.endpoint}",
            "tls-server-name": given.get("tlsServerName"),
        }
    )


def _user(given: Mapping[str, Any]) -> dict[str, Any]:
    user = {}
    if provider := section(given, "authProvider"):
        settings = dict(sorted(section(provider, "config").items()))
        user["auth-provider"] = without_empty({"config": settings, "name": provider["name"]})
    if plugin := section(given, "exec"):
        user["exec"] = without_empty(
            {
                "apiVersion": plugin.get("apiVersion") or "client.authentication.k8s.io/v1",
                "args": plugin.get("args"),
                "command": plugin["command"],
                "env": [{"name": item["name"], "value": item["value"]} for item in plugin.get("env") or ()],
                "interactiveMode": "Never",
                "provideClusterInfo": plugin.get("provideClusterInfo"),
            }
        )
    return user
