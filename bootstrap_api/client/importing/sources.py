"""Where a host takes its packages from, as a profile's `mirrors`."""

import base64
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from bootstrap_api.client.importing.facts import HostFacts, Notes
from bootstrap_api.schema.hosts.public_keys import armored_key
from bootstrap_api.schema.hosts.urls import url_format
from bootstrap_api.schema.nodes import Object

_OWN_FILES = ("/etc/apt/sources.list.d/kubernetes.list", "/etc/yum.repos.d/kubernetes.repo")
_PUBLIC = {"packages": "https://pkgs.k8s.io/", "containerd": "https://download.docker.com/linux/"}
_APT_LINE = re.compile(
    r"(?m)^[ \t]*deb[ \t]+(?:\[(?P<options>[^]]*)\][ \t]*)?(?P<url>\S+)[ \t]+(?P<rest>[^#\n]*)"
)
_CONTAINERD = re.compile(
    r"(.*/)(?:(?:debian|ubuntu)/? \w+ stable|(?:rhel|centos)/[^/]+/\$basearch/stable/? )"
)


class _Source(NamedTuple):
    mirror: str  # its name in the profile
    url: str
    key_file: str
    listed_in: str


def _list_entries(host: HostFacts) -> Iterator[tuple[str, str, str, str]]:
    """Yields each repository's file, its URL, its suite and components, and the text that names its key."""

    def find(field: str, block: str) -> str:
        return found[1].strip() if (found := re.search(rf"(?mi)^{field}[ \t]*[:=](.*)", block)) else ""

    for path in host.files:
        text = host.read(path)
        if path.startswith("/etc/apt/") and path.endswith(".list"):
            for line in _APT_LINE.finditer(text):
                yield path, line["url"], " ".join(line["rest"].split()), line["options"] or ""
        elif path.startswith(("/etc/apt/", "/etc/yum.repos.d/")) and path.endswith((".sources", ".repo")):
            for block in re.split(r"\n\s*\n" if path.endswith(".sources") else r"(?m)^\[", text):
                if find("enabled", block) not in ("no", "0"):
                    suite = f"{find('Suites', block)} {find('Components', block)}".strip()
                    yield path, find("(?:URIs|baseurl)", block), suite, find("(?:Signed-By|gpgkey)", block)


def _list_sources(host: HostFacts) -> Iterator[_Source]:
    minor = ".".join(host.info.get("kubeletVersion", "").split(".")[:2])
    for path, url, suite, keys in _list_entries(host):
        key = found[1] if (found := re.search(r"(?:^|signed-by=|file://)(/[^\s,]+)", keys)) else ""
        if found := _CONTAINERD.fullmatch(f"{url} {suite}"):
            yield _Source("containerd", found[1], key, path)
        elif suite in ("/", "") and re.search(rf"[/:]{re.escape(minor)}(/|$)", url):
            yield _Source("packages", re.sub(rf"{re.escape(minor)}(?=/|$)", "{minor}", url), key, path)


def list_key_files(host: HostFacts) -> list[str]:
    return [source.key_file for source in _list_sources(host) if source.key_file]


def describe_mirrors(host: HostFacts, losses: Notes) -> Object:
    """An upgrade writes the host's source of Kubernetes anew, from the profile."""
    sources, mirrors = {source.mirror: source for source in _list_sources(host)}, Object()
    advice = "Set mirrors.packages in the HostProfile, or an upgrade takes Kubernetes' own repository."
    if not (packages := sources.get("packages")):
        losses.add(f"Its source of Kubernetes' packages was not found. {advice}", host)
    elif packages.listed_in not in _OWN_FILES:
        losses.add(
            f"An upgrade lists Kubernetes' repository itself. Remove it from {packages.listed_in}.", host
        )
    for name, source in sorted(sources.items(), reverse=True):
        # With a mirror of Kubernetes, a host asks no public site unless the profile names it.
        if source.url.startswith(_PUBLIC[name]) and not mirrors:
            continue
        key = _read_key(host, source.key_file)
        is_trusted = key or source.url.startswith("https:")
        if is_trusted and "@" not in source.url and not url_format("minor")(source.url):
            mirrors[name] = {"url": source.url, **({"key": key} if key else {})}
        else:
            losses.add(
                f"The mirror in {source.listed_in} has a password, or no key that could be read. Set "
                f"mirrors.{name} in the HostProfile, or the host is sent to the public repository.",
                host,
            )
    return mirrors


def _read_key(host: HostFacts, path: str) -> str:
    """Kubernetes' manual has the key stored in binary form, and a profile takes it armored."""
    if armored_key(text := host.read(path)) and (file := host.files.get(path)) and file.content:
        lines = textwrap.wrap(base64.b64encode(file.content).decode(), 64)
        lines.append(f"={base64.b64encode(_sum_crc24(file.content)).decode()}")
        text = "\n".join(
            ["-----BEGIN PGP PUBLIC KEY BLOCK-----\n", *lines, "-----END PGP PUBLIC KEY BLOCK-----\n"]
        )
    return "" if armored_key(text) else text


def _sum_crc24(data: bytes) -> bytes:
    """RFC 9580 has made this checksum optional, but older releases of apt, gpg and rpm expect it."""
    value = 0xB704CE
    for byte in data:
        value ^= byte << 16
        for _ in range(8):
            value = (value << 1) ^ (0x1864CFB if value & 0x800000 else 0)
    return value.to_bytes(3)
