"""The commands of the manual, and those of the page at /docs, against a real server."""

import html
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bootstrap_api import pki
from bootstrap_api.api.docs.examples import SNAPSHOT
from tests.clients import files
from tests.e2e.conftest import require_programs
from tests.e2e.service import ROOT, free_port
from tests.manual import read_blocks
from tests.snapshots import plant_snapshot

pytestmark = pytest.mark.outside


@pytest.fixture
def service(make_service, tmp_path):
    require_programs("curl", "jq")
    service = make_service(HOME=str(tmp_path))
    del service.environment["BOOTSTRAP_API_DATA_DIR"]
    service.data = tmp_path / ".local/share/bootstrap-api"
    return service.start()


def run_blocks(service, blocks):
    """In one shell, which stops at a failure. Returns what each block printed."""
    # The service dials the endpoint, and 6443 may be a cluster of the developer's.
    port = str(free_port())
    (service.folder / "examples").mkdir()
    for example in (ROOT / "examples").glob("*.yaml"):
        (service.folder / "examples" / example.name).write_text(example.read_text().replace("6443", port))
    script = "\nprintf '\\0'\n".join(blocks).replace(":8443", f":{service.port}").replace("6443", port)
    run = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=service.folder,
        env={**service.environment, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr
    return run.stdout.split("\0")


@pytest.mark.parametrize("page", ["api.md", "commands.md", "fleets.md"])
def test_manual_prints_what_it_says(service, page):
    blocks = read_blocks(f"docs/{page}")

    printed = run_blocks(service, [commands for commands, _ in blocks])

    assert any(printed)
    assert printed == [shown for _, shown in blocks]


def test_a_token_is_made_listed_and_revoked(service):
    printed, _ = run_blocks(service, [commands for commands, _ in read_blocks("docs/access.md")])

    assert "rack-7" in printed
    token = (service.folder / "rack-7.token").read_text().strip()
    assert (
        service.request("GET", "/v1/namespaces/default/clusters/demo/machines/w", token=token).status_code
        == 401
    )


# As the manual of 0.2.0 has it.
ADOPTION_BY_HAND = """
export KUBECONFIG=~/.local/share/bootstrap-api/kubeconfig
kubectl apply -f - <<'END'
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: prod
  annotations: {bootstrap-api/adopt: "true"}
spec:
  controlPlaneEndpoint: {host: 127.0.0.1, port: 6443}
END
kubectl create secret tls prod-ca --cert pki/ca.crt --key pki/ca.key
kubectl wait cluster/prod --for condition=CertificatesAvailable
kubectl create secret tls prod-etcd --cert pki/etcd/ca.crt --key pki/etcd/ca.key
kubectl create secret tls prod-proxy --cert pki/front-proxy-ca.crt --key pki/front-proxy-ca.key
kubectl create secret generic prod-sa --from-file tls.crt=pki/sa.pub --from-file tls.key=pki/sa.key
"""


def test_a_running_clusters_keys_are_brought_in(service):
    require_programs("kubeadm", "kubectl")
    local = ["--cert-dir", service.folder / "pki"]
    for phase in ("ca", "etcd-ca", "front-proxy-ca"):  # with a version, kubeadm looks none up
        subprocess.run(
            ["kubeadm", "init", "phase", "certs", phase, *local, "--kubernetes-version", "v1.34.3"],
            check=True,
        )
    keys = pki.generate_service_account_keys()
    (service.folder / "pki/sa.pub").write_text(keys.certificate)
    (service.folder / "pki/sa.key").write_text(keys.key)

    run_blocks(service, [ADOPTION_BY_HAND])

    config = {"joinConfiguration": {"discovery": {"bootstrapToken": {"token": "abcdef.0123456789abcdef"}}}}
    body = {"name": "cp", "role": "control-plane", "version": "v1.34.3", "config": config}
    answer = service.request("POST", "/v1/namespaces/default/clusters/prod/machines", json=body).json()
    written = files(answer["bootstrap"]["data"])
    for name in ("ca.key", "etcd/ca.key", "front-proxy-ca.key", "sa.key"):
        assert written[f"/etc/kubernetes/pki/{name}"] == (service.folder / "pki" / name).read_text()


def test_page_examples_run(service, settings):
    settings.ENCRYPTION_KEYS = (service.data / "encryption-key").read_text().split()
    plant_snapshot(service.data / "snapshots", SNAPSHOT)
    page = service.request("GET", "/docs").text
    blocks = [html.unescape(text) for text in re.findall(r"<pre[^>]*>(.*?)</pre>", page, re.DOTALL)]
    # Steering needs an Operation in a certain phase, so tests/api/test_docs.py runs those examples.
    blocks = [block for block in blocks if "/operations/" not in block]

    printed = run_blocks(service, [block.replace("curl -K", "curl --fail -K") for block in blocks])

    assert len(printed) > 15
    assert all(printed[1:])
    assert any(text.startswith("## template: jinja") and "kubeadm init" in text for text in printed)
