"""The commands of docs/api.md, and those of the page at /docs, against a real server."""

import html
import re
import subprocess

import pytest

from tests.e2e.conftest import require_programs
from tests.e2e.service import EXAMPLE, ROOT, free_port

pytestmark = pytest.mark.outside


@pytest.fixture
def service(make_service, tmp_path):
    require_programs("curl", "jq")
    service = make_service(HOME=str(tmp_path))
    del service.environment["BOOTSTRAP_API_DATA_DIR"]
    service.data = tmp_path / ".local/share/bootstrap-api"
    return service.start()


def run_blocks(service, blocks):
    """In one shell, where any refusal is a failure. Returns what each block printed."""
    # The service dials the endpoint, and 6443 may be a cluster of the developer's.
    port = str(free_port())
    (service.folder / "examples").mkdir()
    (service.folder / "examples/cluster.yaml").write_text(EXAMPLE.decode().replace("6443", port))
    script = "\nprintf '\\0'\n".join(blocks).replace(":8443", f":{service.port}").replace("6443", port)
    strict = 'set -euo pipefail; curl() { command curl --silent --fail-with-body "$@"; }\n'
    run = subprocess.run(
        ["bash", "-c", strict + script],
        cwd=service.folder,
        env=service.environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr
    return run.stdout.split("\0")


def test_manual_prints_what_it_says(service):
    manual = (ROOT / "docs/api.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", manual, re.DOTALL)

    printed = run_blocks(service, [commands for commands, _ in blocks])

    assert len(blocks) > 5
    assert printed == [shown for _, shown in blocks]


def test_page_examples_run(service):
    page = service.request("GET", "/docs").text
    blocks = [html.unescape(text) for text in re.findall(r"<pre[^>]*>(.*?)</pre>", page, re.DOTALL)]

    printed = run_blocks(service, blocks)

    assert len(printed) > 15
    assert all(printed[1:])
    assert any(text.startswith("## template: jinja") and "kubeadm init" in text for text in printed)
