"""The values of `format` that Kubernetes checks. It ignores every other, and so do we."""

import ipaddress
import re
from collections.abc import Callable
from datetime import date
from urllib.parse import urlsplit

from bootstrap_api.schema import formats
from bootstrap_api.schema.durations import DURATION
from bootstrap_api.schema.nodes import Format
from bootstrap_api.schema.report import Report

Test = Callable[[str], object]


def accepts(parse: Callable[[str], object]) -> Callable[[str], bool]:
    def test(text: str) -> bool:
        try:
            parse(text)
        except ValueError:
            return False
        return True

    return test


def parse_range(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    if not text.partition("/")[2].isdigit():
        raise ValueError
    return ipaddress.ip_network(text, strict=False)


def _passes(check: Format) -> Test:
    return lambda text: check(text) is None


def _uuid(version: str, variant: str) -> Test:
    pattern = f"x{{8}}-?x{{4}}-?{version}x{{3}}-?{variant}x{{3}}-?x{{12}}".replace("x", "[0-9a-fA-F]")
    return re.compile(pattern).fullmatch


_TESTS: dict[str, Test] = {
    "byte": _passes(formats.base64_text),
    "cidr": accepts(parse_range),
    "date": lambda text: text[4::3] == "--" and accepts(date.fromisoformat)(text),
    "datetime": _passes(formats.timestamp),
    "duration": lambda text: DURATION.node.check(text, (), Report()),
    "email": re.compile(r"[^@\s]+@[^@\s]+").fullmatch,
    "hexcolor": re.compile(r"#?(?:[0-9a-fA-F]{3}){1,2}").fullmatch,
    "hostname": lambda text: formats.subdomain(text.lower()) is None,
    "ipv4": accepts(ipaddress.IPv4Address),
    "ipv6": accepts(ipaddress.IPv6Address),
    "k8slongname": _passes(formats.subdomain),
    "k8sshortname": _passes(formats.dns_label),
    "mac": re.compile(
        r"(?:\w\w[-:]){5,19}\w\w|(?:\w{4}\.){2,9}\w{4}".replace(r"\w", "[0-9a-fA-F]")
    ).fullmatch,
    "uri": lambda text: accepts(urlsplit)(text) and (urlsplit(text).scheme or text.startswith("/")),
    "uuid": _uuid("x", "x"),
    "uuid3": _uuid("3", "x"),
    "uuid4": _uuid("4", "[89abAB]"),
    "uuid5": _uuid("5", "[89abAB]"),
}
_INTEGER_BITS = {"int32": 32, "int64": 64}


def has_format(name: str, value: object) -> bool:
    if isinstance(value, str):
        return bool(_TESTS.get(name.replace("-", ""), lambda text: True)(value))
    if isinstance(value, int) and name in _INTEGER_BITS:
        return (~value if value < 0 else value).bit_length() < _INTEGER_BITS[name]
    return True
