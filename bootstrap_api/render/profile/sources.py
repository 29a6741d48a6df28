"""Where a host gets its packages, binaries and images, in the words of apt, dnf, curl and containerd."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import quote

from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import Inputs
from bootstrap_api.render.profile.proxy import is_direct
from bootstrap_api.render.profile.requirements import choose_containerd_series, needs_crictl
from bootstrap_api.schema.formats import parse_version, with_v
from bootstrap_api.schema.hosts.urls import Url, parse_url
from bootstrap_api.schema.paths import section

_PACKAGES = "https://pkgs.k8s.io/core:/stable:/{minor}/"
_BINARIES = "https://dl.k8s.io/release/{version}/bin/linux/{arch}/"
_CONTAINERD = "https://download.docker.com/linux/"
_CNI_PLUGINS = (
    "https://github.com/containernetworking/plugins/releases/download/"
    "v1.9.1/cni-plugins-linux-{arch}-v1.9.1.tgz"
)
_CRICTL = (
    "https://github.com/kubernetes-sigs/cri-tools/releases/download/"
    "{minor}.0/crictl-{minor}.0-linux-{arch}.tar.gz"
)


def describe_sources(inputs: Inputs, install: str) -> dict[str, str]:
    """The variables for install.sh and its parts. Only the host knows which of those it will run."""
    mirrors = section(inputs.profile_spec, "mirrors")

    def choose(name: str, public: str) -> str:
        # A host that takes Kubernetes from a mirror may have no way to the internet.
        return section(mirrors, name).get("url") or ("" if install in mirrors else public)

    return {
        **(_describe_packages(inputs) if install == "packages" else {}),
        **_describe_containerd(inputs, choose("containerd", _CONTAINERD)),
        # Under install: packages, these are the way out of a repository that apt no longer trusts.
        **_describe_binaries(inputs, choose("binaries", _BINARIES), choose("cniPlugins", _CNI_PLUGINS)),
    }


def _describe_packages(inputs: Inputs) -> dict[str, str]:
    mirror = section(inputs.profile_spec, "mirrors", "packages")
    deb, rpm = (mirror.get("url") or _PACKAGES + kind for kind in ("deb", "rpm"))
    apt, dnf = _locate_folder(deb, inputs.version), _locate_folder(rpm, inputs.version)
    any_minor = _locate_folder(deb, inputs.version, keep_minor=True)
    key = _read_key(mirror)
    repository = _write_dnf_repository(inputs, "kubernetes", dnf, "" if key else "repodata/repomd.xml.key")
    return {
        "APT_URL": apt.public,
        "APT_KEY_URL": f"{any_minor.public}Release.key",
        "APT_LOGIN": _apt_login(apt, apt.origin),
        "CURL_LOGIN": _curl_login(apt),
        "DNF_REPOSITORY": f"{repository}\nexclude=kubelet kubeadm kubectl cri-tools kubernetes-cni",
        "PACKAGES_KEY": key,
    }


def _describe_containerd(inputs: Inputs, text: str) -> dict[str, str]:
    if not text:
        return {"CONTAINERD_URL": ""}
    url, series = _locate_folder(text, inputs.version), choose_containerd_series(inputs.version)
    key = _read_key(section(inputs.profile_spec, "mirrors", "containerd"))
    rhel = replace(url, path=f"{url.path}rhel/")
    repository = _write_dnf_repository(inputs, "containerd", rhel, "" if key else "gpg", "9/$basearch/stable")
    return {
        "CONTAINERD_URL": url.public,
        "CONTAINERD_SERIES": series,
        "CONTAINERD_KEY": key,
        # With its path, since the mirror of Kubernetes may be on the same host and have another login.
        "CONTAINERD_APT_LOGIN": _apt_login(url, url.public),
        "CONTAINERD_CURL_LOGIN": _curl_login(url),
        "DNF_CONTAINERD_REPOSITORY": f"{repository}\nincludepkgs=containerd.io-{series}.*",
    }


def _describe_binaries(inputs: Inputs, text: str, plugins_text: str) -> dict[str, str]:
    if not text:
        return {"BINARIES_URL": ""}
    url = _locate_folder(text, inputs.version)
    crictl = _locate(_CRICTL, inputs.version).public if text == _BINARIES else f"{url.public}crictl"
    plugins = _locate(plugins_text, inputs.version) if plugins_text else None
    return {
        "BINARIES_URL": url.public,
        "BINARIES_LOGIN": _curl_login(url),
        "CRICTL_URL": crictl if needs_crictl(inputs.version) else "",
        "CNI_PLUGINS_URL": plugins.public if plugins else "",
        "CNI_PLUGINS_LOGIN": _curl_login(plugins) if plugins else "",
    }


def _write_dnf_repository(inputs: Inputs, name: str, url: Url, key_path: str, packages_path: str = "") -> str:
    """Both paths are below `url`. Without a `key_path`, dnf.sh writes the profile's key to a file."""
    lines = [
        f"[{name}]",
        f"name={name}",
        f"baseurl={url.public}{packages_path}",
        "gpgcheck=1",
        f"gpgkey={url.public}{key_path}"
        if key_path
        else f"gpgkey=file:///etc/pki/rpm-gpg/bootstrap-api-{name}",
        "skip_if_unavailable=0",
    ]
    if url.user:  # in the URL they would show in dnf's messages; it takes one pair of quotes off a value
        lines += [f'username="{url.user}"', f'password="{url.password}"']
    if is_direct(url, inputs):
        lines.append("proxy=_none_")
    return "\n".join(lines)


def describe_registries(inputs: Inputs) -> Iterator[File]:
    """containerd tries the mirrors in order, and then the registry itself."""
    for registry, mirrors in sorted(section(inputs.profile_spec, "mirrors", "registries").items()):
        lines = []
        for name, url in {url.public.rstrip("/"): url for url in map(parse_url, mirrors)}.items():
            table = f"host.{json.dumps(name)}"
            lines += [f"[{table}]", 'capabilities = ["pull", "resolve"]']
            if "/v2/" in f"{url.path}/":  # otherwise containerd appends /v2
                lines.append("override_path = true")
            if url.user:
                lines += [f"[{table}.header]", f'authorization = "Basic {url.basic_login}"']
        if lines:
            yield File(
                f"/etc/containerd/certs.d/{registry}/hosts.toml", "\n".join([*lines, ""]).encode(), 0o600
            )


def write_registry_logins(inputs: Inputs) -> str:
    """Tables for config.toml. Before 2.1, containerd sends no header of hosts.toml to a token endpoint."""
    registries = sorted(section(inputs.profile_spec, "mirrors", "registries").items())
    logins: dict[str, str] = {}
    for url in (parse_url(text) for _, mirrors in registries for text in mirrors):
        if url.user:
            logins.setdefault(url.origin.partition("://")[2], url.basic_login)
    return "".join(
        f'[plugins."{{plugin}}".registry.configs.{json.dumps(host)}.auth]\nauth = "{login}"\n'
        for host, login in logins.items()
    )


def _locate(text: str, version: str, keep_minor: bool = False) -> Url:
    """The URL for this release. `{arch}` is left for the host to fill in."""
    url, (major, minor, _) = parse_url(text), parse_version(version)
    path = url.path if keep_minor else url.path.replace("{minor}", f"v{major}.{minor}")
    return replace(url, path=path.replace("{version}", quote(with_v(version), "+")))


def _locate_folder(text: str, version: str, keep_minor: bool = False) -> Url:
    url = _locate(text, version, keep_minor)
    return replace(url, path=url.path.rstrip("/") + "/")


def _read_key(mirror: Mapping[str, str]) -> str:
    return mirror.get("key", "").strip().replace("\r", "")


def _apt_login(url: Url, place: str) -> str:
    # apt takes each word as it stands, and sends a login without TLS only to an entry that names the scheme.
    return f"machine {place} login {url.user} password {url.password}" if url.user else ""


def _curl_login(url: Url) -> str:
    # For printable ASCII, a curl config file has JSON's escapes.
    return f"user = {json.dumps(f'{url.user}:{url.password}')}\n" if url.user else ""
