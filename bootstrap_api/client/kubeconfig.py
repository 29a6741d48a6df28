"""Finds the service's kubeconfig, and reads its current context."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs
from urllib3.util import parse_url

from bootstrap_api.client.files import read_file
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM
from bootstrap_api.schema.formats import base64_text, decode_base64
from bootstrap_api.schema.nodes import BOOLEAN, TEXT, ListOf, Node, Object, Record, Text
from bootstrap_api.schema.reading.documents import load_yaml
from bootstrap_api.schema.report import Report

_TOKEN = re.compile(r"[!-~]+")


def _named(part: str, **fields: Node) -> Node:
    return ListOf(
        Record({"name": TEXT, part: Record({name.replace("_", "-"): fields[name] for name in fields})})
    )


_KUBECONFIG = Record(
    {
        "current-context": TEXT,
        "contexts": _named("context", cluster=TEXT, user=TEXT, namespace=TEXT),
        "users": _named("user", token=Text(secret=True), tokenFile=TEXT),
        "clusters": _named(
            "cluster",
            server=TEXT,
            certificate_authority=TEXT,
            certificate_authority_data=Text(base64_text),
            insecure_skip_tls_verify=BOOLEAN,
            tls_server_name=TEXT,
        ),
    }
)


@dataclass(frozen=True)
class Kubeconfig:
    path: Path
    server: str
    tls: ssl.SSLContext
    tls_server_name: str | None
    namespace: str | None
    token: str = field(repr=False)


def read_kubeconfig(name: str) -> Kubeconfig:
    """Reads the named file. `$KUBECONFIG` is not used: it names a workload cluster."""
    path = Path(name).expanduser()
    data = read_file(str(path))
    try:
        return _read(path, load_yaml(data, keep_text=True))
    except ssl.SSLError:
        raise Refusal(f"{path}: its certificate authority is not a PEM certificate.") from None
    except OSError as error:
        raise Refusal(f"{path}: {error.filename}: {error.strerror}") from None
    except (Refusal, ValueError) as error:
        raise Refusal(f"{path}: {error}") from None


def find_data_folder() -> Path:
    """Returns the folder that the service's settings would. Its default is the user's, wherever they are."""
    folder = os.environ.get("BOOTSTRAP_API_DATA_DIR", "").strip()
    if not folder and (holder := os.environ.get("BOOTSTRAP_API_DATA_DIR_FILE")):
        folder = os.fsdecode(read_file(holder)).strip()
    return Path(folder).expanduser().absolute() if folder else platformdirs.user_data_path(PROGRAM)


def _read(path: Path, document: Any) -> Kubeconfig:
    report = Report()
    config = (_KUBECONFIG.check(document, (), report) if isinstance(document, dict) else None) or {}
    if report.faults:
        raise Refusal(str(next(iter(report.faults.values()))))
    if "current-context" not in config:
        raise Refusal("is not a kubeconfig with a current-context.")
    context = _find(config, "context", config["current-context"])
    cluster, user = (_find(config, part, context.get(part, "")) for part in ("cluster", "user"))

    url = parse_url(cluster.get("server", ""))
    if url.scheme != "https" or not url.host or url.auth:
        raise Refusal("its server must be https://HOST:PORT, since the token is sent there.")
    token = (path.parent / user["tokenFile"]).read_text() if "tokenFile" in user else user.get("token", "")
    if not _TOKEN.fullmatch(token := token.strip()):
        raise Refusal("its user has no API token. Name the service's kubeconfig, not a workload cluster's.")
    server, tls = url.url.rstrip("/"), _make_tls_context(path, cluster)
    return Kubeconfig(path, server, tls, cluster.get("tls-server-name"), context.get("namespace"), token)


def _find(config: Object, part: str, name: str) -> Object:
    for entry in config.get(f"{part}s", ()):
        if entry.get("name") == name:
            return dict(entry.get(part, {}))
    raise Refusal(f'has no {part} "{name}".')


def _make_tls_context(path: Path, cluster: Object) -> ssl.SSLContext:
    """Trusts the kubeconfig's certificate authority alone, or the system's where it has none."""
    if cluster.get("insecure-skip-tls-verify"):
        raise Refusal("insecure-skip-tls-verify is not supported. Give certificate-authority in its place.")
    authority = decode_base64(cluster.get("certificate-authority-data", ""))
    if not authority and "certificate-authority" in cluster:
        authority = (path.parent / cluster["certificate-authority"]).read_bytes() or b"empty"
    context = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") if authority else None)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as kubectl does: the authority need not be a root
    return context
