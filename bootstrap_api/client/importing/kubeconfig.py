"""Reads a cluster's objects through a kubeconfig. Nothing is then known of its hosts."""

import ssl
from collections.abc import Collection
from urllib.parse import urlsplit

import urllib3

from bootstrap_api.client.files import describe_file, read_file
from bootstrap_api.client.importing.facts import LISTS, ClusterFacts
from bootstrap_api.client.importing.survey import select_nodes
from bootstrap_api.errors import Refusal
from bootstrap_api.schema.endpoint import format_endpoint
from bootstrap_api.schema.nodes import Object
from bootstrap_api.workload.access import Access, UnusableKubeconfig, read_kubeconfig
from bootstrap_api.workload.tls import make_tls_context

_PATIENCE = urllib3.Timeout(connect=10, read=60)


def read_access(file: str) -> Access:
    try:
        access = read_kubeconfig(read_file(file))
        if not access.ca_certificate:
            raise UnusableKubeconfig("it has no certificate-authority-data")
    except UnusableKubeconfig as error:
        advice = "`kubectl config view --minify --flatten` puts files inline."
        raise Refusal(f"{describe_file(file)} cannot be used: {error}. {advice}") from None
    return access


def read_cluster(access: Access, without: Collection[str]) -> ClusterFacts:
    headers = {"Authorization": f"Bearer {access.token}"} if access.token else {}
    try:
        tls = make_tls_context(access)
    except (ssl.SSLError, ValueError, TypeError):
        raise Refusal("The kubeconfig holds a certificate or a key that cannot be used.") from None
    name, url = access.server_name or None, urlsplit(access.server)
    with urllib3.PoolManager(1, headers, ssl_context=tls, server_hostname=name, retries=False) as pool:
        facts = ClusterFacts({path: _list(pool, access.server + path) for path in LISTS})
    facts.hosts = select_nodes(facts, without)
    facts.server = format_endpoint({"host": url.hostname, "port": url.port or 443})
    return facts


def _list(pool: urllib3.PoolManager, url: str) -> list[Object]:
    try:
        reply = pool.request("GET", url, timeout=_PATIENCE)
        if reply.status != 200:
            raise Refusal(f"{url} answered {reply.status}. Give an administrator's kubeconfig.")
        return [each for each in reply.json()["items"] or () if each["metadata"]["name"]]
    except urllib3.exceptions.HTTPError as error:
        raise Refusal(f"{url} cannot be read: {str(error).rpartition('): ')[2]}") from None
    except (LookupError, TypeError, ValueError):
        raise Refusal(f"{url} does not answer as an API server does.") from None
