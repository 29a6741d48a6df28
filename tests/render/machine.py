"""Makes inputs, and reads data the way a machine would."""

import base64
import gzip
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path as FilePath
from typing import Any
from urllib.parse import unquote_to_bytes

import jinja2.sandbox
import yaml

from bootstrap_api.names import IGNITION_VERSION, Purpose
from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.inputs import Inputs, KeyPair, Path

TOKEN = "abcdef.0123456789abcdef"
CA_HASH = "sha256:" + "0" * 64
KUBEADM_FILES = ("/run/kubeadm/kubeadm.yaml", "/run/kubeadm/kubeadm-join-config.yaml", "/etc/kubeadm.yml")
JINJA = jinja2.sandbox.SandboxedEnvironment(trim_blocks=True, extensions=["jinja2.ext.do"])


def pem(label: str, purpose: str) -> str:
    return f"-----BEGIN {label}-----\n{base64.b64encode(purpose.encode()).decode()}\n-----END {label}-----\n"


KEY_PAIRS = {
    purpose: KeyPair(
        pem("PUBLIC KEY" if purpose is Purpose.SERVICE_ACCOUNT else "CERTIFICATE", purpose),
        pem("PRIVATE KEY", purpose),
    )
    for purpose in Purpose
}


def make_inputs(spec: dict[str, Any], path: Path = Path.WORKER_JOIN, **changes: Any) -> Inputs:
    defaults = {
        "version": "v1.34.3",
        "cluster_name": "demo",
        "endpoint": "127.0.0.1:6443",
        "key_pairs": KEY_PAIRS,
        "ca_hashes": (CA_HASH,),
        "token": TOKEN,
    }
    return Inputs(path=path, spec=spec, **{**defaults, **changes})


def render(spec: dict[str, Any], path: Path = Path.WORKER_JOIN, **changes: Any) -> str:
    return render_bootstrap(make_inputs(spec, path, **changes)).data


def render_ignition(spec: dict[str, Any], spec_version: str, **changes: Any) -> dict[str, Any]:
    data = render({"format": "ignition", **spec}, annotations={IGNITION_VERSION: spec_version}, **changes)
    return dict(json.loads(data))


def instance_data(hostname: str = "node-1") -> dict[str, Any]:
    v1 = {"local_hostname": hostname, "region": "north", "public_ssh_keys": ["k1", "k2"]}
    meta_data = {"hostname": hostname, "local_hostname": hostname, "local-ipv4": "127.0.0.9"}
    return {**v1, "v1": v1, "ds": {"meta_data": meta_data}}


def read_cloud_config(data: str, hostname: str = "node-1") -> dict[str, Any]:
    """cloud-init's steps: drop the first line, expand, and parse with the pure-Python loader."""
    header, template = data.split("\n", 1)
    assert header == "## template: jinja"
    text = JINJA.from_string(template).render(instance_data(hostname)) + "\n"
    assert text.startswith("#cloud-config\n")
    return dict(yaml.safe_load(text))


def cloud_config_files(config: dict[str, Any]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for entry in sorted(config["write_files"], key=lambda entry: entry.get("defer", False)):
        content, encoding = entry.get("content", "").encode(), entry.get("encoding", "")
        content = base64.b64decode(content) if "base64" in encoding else content
        content = gzip.decompress(content) if "gzip" in encoding else content
        files[entry["path"]] = (files.get(entry["path"], b"") if entry.get("append") else b"") + content
    return files


@dataclass
class Written:
    content: bytes
    mode: int
    owner: tuple[str | int, str | int]


def ignition_files(config: dict[str, Any], existing: bytes = b"") -> dict[str, Written]:
    """The files after Ignition, on an image in which each already holds `existing`."""
    files: dict[str, Written] = {}
    for entry in config["storage"]["files"]:
        before = files[entry["path"]].content if entry["path"] in files else existing
        if config["ignition"]["version"] == "2.3.0":
            content = (before if entry.get("append") else b"") + _fetch(entry.get("contents", {}))
        else:
            assert entry["path"] not in files, "spec 3 refuses a path that comes twice"
            assert "contents" not in entry or entry.get("overwrite") or not existing
            content = _fetch(entry["contents"]) if "contents" in entry else before
            content += b"".join(map(_fetch, entry.get("append", [])))
        user, group = (next(iter(entry.get(key, {}).values()), "root") for key in ("user", "group"))
        files[entry["path"]] = Written(content, entry.get("mode", 0o644), (user, group))
    return files


def _fetch(resource: dict[str, Any]) -> bytes:
    header, _, body = resource.get("source", "data:,").partition(",")
    content = base64.b64decode(body) if header.endswith(";base64") else unquote_to_bytes(body)
    return gzip.decompress(content) if resource.get("compression") else content


def kubeadm_documents(data: str, hostname: str = "node-1") -> dict[str, Any]:
    if data.startswith("{"):
        files = {path: file.content for path, file in ignition_files(json.loads(data)).items()}
    else:
        files = cloud_config_files(read_cloud_config(data, hostname))
    (text,) = (files[path] for path in KUBEADM_FILES if path in files)
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


def run_script(shell: str, text: str, root: FilePath, kubeadm_status: int = 0) -> tuple[int, list[str]]:
    """Run it with /run and /etc moved under `root`. Returns the exit status and the lines printed."""
    kubeadm = root / "bin/kubeadm"
    kubeadm.parent.mkdir(exist_ok=True)
    kubeadm.write_text(f'#!/bin/sh\necho "kubeadm $1"\nexit {kubeadm_status}\n')
    kubeadm.chmod(0o755)
    (root / "run").mkdir(exist_ok=True)
    script = root / "script"
    script.write_text(text.replace(" /run/", f" {root}/run/").replace(" /etc/", f" {root}/etc/"))
    environment = {"PATH": f"{kubeadm.parent}:/usr/bin:/bin"}
    done = subprocess.run(
        [shell, script], cwd=root, env=environment, capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout.splitlines()
