"""Reads the add-ons, and compares the pod range in a network plugin's manifest with the Cluster's."""

import json
import re
from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from typing import Any

from bootstrap_api.client.files import describe_file, read_file
from bootstrap_api.client.new.plan import Plan
from bootstrap_api.errors import Refusal
from bootstrap_api.schema.addons.manifests import read_manifests
from bootstrap_api.schema.networks import cidr
from bootstrap_api.schema.paths import printable, section

_FLANNEL = re.compile(r'"(?:IPv6)?Network"\s*:\s*"([^"]*)"')  # also in Canal
_VARIABLES = ("CALICO_IPV4POOL_CIDR", "CALICO_IPV6POOL_CIDR", "IPALLOC_RANGE", "POD_CIDR")
_CILIUM = ("cluster-pool-ipv4-cidr", "cluster-pool-ipv6-cidr")
_FLANNEL_KEY = "net-conf.json"


def plan_addons(plan: Plan, files: Sequence[str]) -> None:
    plan.addons = list(map(_read_addon, files))
    plan.advice += _compare_pod_ranges(plan)


def _read_addon(file: str) -> tuple[str, str]:
    data, shown = read_file(file), describe_file(file)
    try:
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
        read_manifests("ConfigMap", {"": text})
    except UnicodeError:
        raise Refusal(f"{shown}: is not text in UTF-8") from None
    except Refusal as refusal:
        problem = str(refusal).removeprefix('key "", ')
        raise Refusal(f"{shown}: {problem}") from None
    return file, text


def _compare_pod_ranges(plan: Plan) -> Iterator[str]:
    texts = section(plan.network, "pods").get("cidrBlocks", ())
    own = [ip_network(text, strict=False) for text in texts if not cidr(text)]
    for file, content in plan.addons:
        bodies = [manifest.body for manifest in read_manifests("ConfigMap", {"": content})]
        for key, text in dict.fromkeys(_find_ranges(bodies)):
            if cidr(text) or (network := ip_network(text, strict=False)) in own:
                continue
            # Only Flannel needs the Cluster to have a range. The others may also take a part of it, or more.
            if key == _FLANNEL_KEY or (own and not any(map(network.overlaps, own))):
                has = f"the Cluster's is {','.join(map(str, own))}" if own else "the Cluster has none"
                yield (
                    f"The pod range in {printable(file)} is {network} ({key}), but {has}, so pods will not "
                    "start or will be misrouted. Change the add-on, or the Cluster's clusterNetwork.pods."
                )


def _find_ranges(value: Any) -> Iterator[tuple[str, str]]:
    """Yields each range with the key that holds it."""
    if isinstance(value, dict):
        yield from ((_FLANNEL_KEY, text) for text in _FLANNEL.findall(str(value.get(_FLANNEL_KEY, ""))))
        if value.get("name") in _VARIABLES:
            yield from ((value["name"], text) for text in str(value.get("value")).split(","))
        if value.get("ipam") == "cluster-pool":
            yield from ((key, text) for key in _CILIUM for text in str(value.get(key)).split())
        pools = [value.get("spec")] if value.get("kind") == "IPPool" else value.get("ipPools")  # Calico's
        for pool in pools if isinstance(pools, list) else ():
            if isinstance(pool, dict):
                yield "cidr", str(pool.get("cidr"))
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _find_ranges(item)
