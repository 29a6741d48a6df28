"""Where a workload cluster is, and what the service shows it."""

import base64
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import yaml

from bootstrap_api.errors import Refusal
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.schema.endpoint import is_host
from bootstrap_api.schema.formats import encode_base64
from bootstrap_api.schema.reading.documents import load_yaml


@dataclass(frozen=True)
class Access:
    server: str
    ca_certificate: str = field(repr=False)
    server_name: str = ""
    signer: KeyPair | None = None  # a CA, to sign a short-lived client certificate with
    client: KeyPair | None = None
    token: str = field(default="", repr=False)


class UnusableKubeconfig(ValueError):
    """Says what is wrong with a supplied kubeconfig, without quoting it."""


def read_kubeconfig(text: bytes) -> Access:
    """Returns the current context's inline settings. A plugin is never run and a file never opened."""
    try:
        config = load_yaml(text)
        context = _pick(config, "context", config.get("current-context"))
        cluster = _pick(config, "cluster", context.get("cluster"))
        user = _pick(config, "user", context.get("user"))
        server = urlsplit(cluster["server"])
        is_https = server.scheme == "https" and server.hostname and server.port != 0 and not server.username
        client = KeyPair(_inline(user, "client-certificate"), _inline(user, "client-key"))
        access = Access(
            server=server.geturl().rstrip("/"),
            ca_certificate=_inline(cluster, "certificate-authority"),
            server_name=str(cluster.get("tls-server-name") or ""),
            client=client if client.certificate and client.key else None,
            token=str(user.get("token") or "").strip(),
        )
    except Refusal as error:
        raise UnusableKubeconfig(str(error)) from None
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UnusableKubeconfig("it has no readable cluster and user for its current context") from None
    if not (is_https and access.server.isprintable()):
        raise UnusableKubeconfig("its server is not an https:// URL")
    if access.server_name and not is_host(access.server_name):
        raise UnusableKubeconfig("its tls-server-name is not a host name")
    if not (access.token.isascii() and access.token.isprintable()):
        raise UnusableKubeconfig("its token holds characters that a header cannot carry")
    if not access.client and not access.token:
        raise UnusableKubeconfig(
            "it has no inline token or client-certificate-data with client-key-data; "
            "exec plugins and file paths are not used"
        )
    return access


def read_cluster_ca(kubeconfig: bytes | str) -> str:
    """Returns the inline CA of the current cluster, or nothing. The kubeconfig needs no user."""
    try:
        config = load_yaml(kubeconfig)
        context = _pick(config, "context", config.get("current-context"))
        return _inline(_pick(config, "cluster", context.get("cluster")), "certificate-authority")
    except (Refusal, AttributeError, LookupError, TypeError, ValueError):
        return ""


def rewrite_kubeconfig(kubeconfig: bytes | str, ca: str, client: KeyPair | None = None) -> str:
    """Returns it with this CA, and maybe this client certificate, in its current context."""
    config = load_yaml(kubeconfig)
    context = _pick(config, "context", config.get("current-context"))
    _pick(config, "cluster", context.get("cluster"))["certificate-authority-data"] = encode_base64(ca)
    if client:
        user = _pick(config, "user", context.get("user"))
        user["client-certificate-data"] = encode_base64(client.certificate)
        user["client-key-data"] = encode_base64(client.key)
    return yaml.safe_dump(config, sort_keys=False)


def _pick(config: dict[str, Any], section: str, name: object) -> dict[str, Any]:
    """Returns the named entry or, where no name is given, the only one."""
    entries = [entry for entry in config.get(f"{section}s") or [] if not name or entry["name"] == name]
    if section == "context" and not entries and not name:
        return {}
    [entry] = entries
    if not isinstance(picked := entry[section], dict):
        raise TypeError(f"a {section} is a mapping")
    return picked


def _inline(entry: dict[str, Any], key: str) -> str:
    return base64.b64decode(entry.get(f"{key}-data") or "").decode("ascii")
