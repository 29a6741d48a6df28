"""How a joining node finds the cluster and comes to trust it."""

from collections.abc import Mapping
from typing import Any

from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import Inputs, RenderError, without_empty
from bootstrap_api.schema.formats import encode_base64
from bootstrap_api.schema.paths import section

_PATH = "joinConfiguration.discovery"


def fill_discovery(given: Mapping[str, Any], inputs: Inputs) -> Mapping[str, Any]:
    if "file" in given:
        return given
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
    """The file that `discovery.file.kubeConfig` describes."""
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
