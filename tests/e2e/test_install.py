"""The README's own commands, against an installed package and outside the checkout."""

import json
import re
import subprocess
import sys

import pytest

from tests.e2e.service import EXAMPLE, ROOT, clean_environment, free_port

pytestmark = pytest.mark.outside


def run(*command, **options):
    result = subprocess.run(
        command, capture_output=True, text=True, **{"env": clean_environment(), **options}
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def readme_curl_commands():
    blocks = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    return [line for line in blocks.replace("\\\n", "").splitlines() if line.startswith("curl ")]


@pytest.fixture(params=["wheel", "git"])
def requirement(request, tmp_path):
    """What is committed, as pip is given it."""
    if request.param == "git":
        return f"git+{ROOT.as_uri()}"
    run("git", "clone", ROOT, tmp_path / "clone")
    run(sys.executable, "-m", "build", tmp_path / "clone")  # builds the sdist, and the wheel from that
    return next(tmp_path.glob("clone/dist/*.whl"))


def test_readme_example_runs_when_installed(requirement, make_service, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "venv")
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", requirement)
    (tmp_path / "examples").mkdir()
    # The service dials the endpoint, and 6443 may be a cluster of the developer's.
    (tmp_path / "examples/cluster.yaml").write_bytes(EXAMPLE.replace(b"6443", b"%d" % free_port()))
    service = make_service(program=[tmp_path / "venv/bin/bootstrap-api"], HOME=str(tmp_path))
    del service.environment["BOOTSTRAP_API_DATA_DIR"]
    service.data = tmp_path / ".local/share/bootstrap-api"
    service.start()

    applied, data, worker = (
        run("sh", "-c", command.replace(":8443", f":{service.port}"), cwd=tmp_path, env=service.environment)
        for command in readme_curl_commands()
    )

    assert json.loads(applied)["machines"][0]["bootstrap"]["data"] == data
    assert "kubeadm init" in data
    assert json.loads(worker)["bootstrap"]["ready"] is False
    assert service.request("GET", "/admin/login/").ok
    assert service.request("GET", "/admin/static/admin/css/base.css").ok
