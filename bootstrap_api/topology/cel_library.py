"""The functions that Kubernetes adds to CEL. URLs, addresses and ranges stay text; a quantity is a number."""

import ipaddress
import operator
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from bootstrap_api.schema import formats
from bootstrap_api.topology.patterns import compile_pattern
from bootstrap_api.topology.value_formats import accepts, parse_range

_QUANTITY = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)([numkMGTPE]|[KMGTPE]i)?")
_SCALES = {
    **{suffix: 1000.0**power for power, suffix in enumerate(("n", "u", "m", None, *"kMGTPE"), -3)},
    **{f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", 1)},
}


def _quantity(text: str) -> float:
    if not (match := _QUANTITY.fullmatch(text)):
        raise ValueError
    return float(match[1]) * _SCALES[match[2]]


def _url(text: str) -> str:
    if not (urlsplit(text).scheme or text.startswith("/")):
        raise ValueError
    return text


def _find_all(text: str, pattern: str) -> list[str]:
    return [match[0] for match in compile_pattern(pattern).finditer(text)]


def _index_of(items: list[Any], item: Any) -> int:
    return items.index(item) if item in items else -1


def _contains_range(outer: str, inner: str) -> bool:
    ours, theirs = parse_range(outer), parse_range(inner)
    return theirs.network_address in ours and theirs.prefixlen >= ours.prefixlen


# The name, with a leading dot for a method; the types of the arguments and of the result; the code.
FUNCTIONS: tuple[tuple[str, str, Callable[..., Any]], ...] = (
    (".isSorted", "LIST BOOL", lambda items: all(a <= b for a, b in pairwise(items))),
    (".sum", "LIST DYN", sum),
    (".min", "LIST DYN", min),
    (".max", "LIST DYN", max),
    (".indexOf", "LIST DYN INT", _index_of),
    (".lastIndexOf", "LIST DYN INT", lambda xs, x: max((i for i, y in enumerate(xs) if y == x), default=-1)),
    ("sets.contains", "LIST LIST BOOL", lambda a, b: all(item in a for item in b)),
    ("sets.equivalent", "LIST LIST BOOL", lambda a, b: all(item in a and item in b for item in a + b)),
    ("sets.intersects", "LIST LIST BOOL", lambda a, b: any(item in a for item in b)),
    (".find", "STRING STRING STRING", lambda text, pattern: [*_find_all(text, pattern), ""][0]),
    (".findAll", "STRING STRING LIST", _find_all),
    ("isURL", "STRING BOOL", accepts(_url)),
    ("url", "STRING STRING", _url),
    (".getScheme", "STRING STRING", lambda url: urlsplit(url).scheme),
    (".getHost", "STRING STRING", lambda url: urlsplit(url).netloc.rpartition("@")[2]),
    (".getHostname", "STRING STRING", lambda url: urlsplit(url).hostname or ""),
    (".getPort", "STRING STRING", lambda url: str(urlsplit(url).port or "")),
    (".getEscapedPath", "STRING STRING", lambda url: quote(urlsplit(url).path, "/%")),
    (".getQuery", "STRING DYN", lambda url: parse_qs(urlsplit(url).query, keep_blank_values=True)),
    ("isIP", "STRING BOOL", accepts(ipaddress.ip_address)),
    ("ip", "STRING STRING", lambda text: str(ipaddress.ip_address(text))),
    (".family", "STRING INT", lambda ip: ipaddress.ip_address(ip).version),
    (".isLoopback", "STRING BOOL", lambda ip: ipaddress.ip_address(ip).is_loopback),
    (".isUnspecified", "STRING BOOL", lambda ip: ipaddress.ip_address(ip).is_unspecified),
    ("isCIDR", "STRING BOOL", accepts(parse_range)),
    ("cidr", "STRING STRING", lambda text: text if parse_range(text) else ""),
    (".ip", "STRING STRING", lambda cidr: str(ipaddress.ip_interface(cidr).ip)),
    (".masked", "STRING STRING", lambda cidr: str(parse_range(cidr))),
    (".prefixLength", "STRING INT", lambda cidr: parse_range(cidr).prefixlen),
    (".containsIP", "STRING STRING BOOL", lambda cidr, ip: ipaddress.ip_address(ip) in parse_range(cidr)),
    (".containsCIDR", "STRING STRING BOOL", _contains_range),
    ("isQuantity", "STRING BOOL", accepts(_quantity)),
    ("quantity", "STRING DOUBLE", _quantity),
    (".isGreaterThan", "DOUBLE DOUBLE BOOL", operator.gt),
    (".isLessThan", "DOUBLE DOUBLE BOOL", operator.lt),
    (".compareTo", "DOUBLE DOUBLE INT", lambda a, b: (a > b) - (a < b)),
    (".isInteger", "DOUBLE BOOL", float.is_integer),
    (".asInteger", "DOUBLE INT", int),
    (".asApproximateFloat", "DOUBLE DOUBLE", float),
    ("isSemver", "STRING BOOL", lambda text: text[:1] != "v" and not formats.kubernetes_version(text)),
)
