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


def test_readme_example_runs_when_installed_from_a_wheel_and_from_git(make_service, tmp_path):
    run("git", "clone", ROOT, tmp_path / "clone")
    run(sys.executable, "-m", "build", tmp_path / "clone")  # builds the sdist, and the wheel from that
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "venv")

    sources = {"wheel": next(tmp_path.glob("clone/dist/*.whl")), "git": f"git+{ROOT.as_uri()}"}
    for name, source in sources.items():
        run(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", source)
        follow_readme(make_service, tmp_path / "venv/bin/bootstrap-api", tmp_path / name)
        run(*pip, "uninstall", "--yes", "bootstrap-api")


def follow_readme(make_service, program, home):
    (home / "examples").mkdir(parents=True)
    # The service dials the endpoint, and 6443 may be a cluster of the developer's.
    (home / "examples/cluster.yaml").write_bytes(EXAMPLE.replace(b"6443", b"%d" % free_port()))
    service = make_service(program=[program], HOME=str(home))
    del service.environment["BOOTSTRAP_API_DATA_DIR"]
    service.data = home / ".local/share/bootstrap-api"
    service.start()

    applied, data, worker = (
        run("sh", "-c", command.replace(":8443", f":{service.port}"), cwd=home, env=service.environment)
        for command in readme_curl_commands()
    )

    assert json.loads(applied)["machines"][0]["bootstrap"]["data"] == data
    assert "kubeadm init" in data
    assert json.loads(worker)["bootstrap"]["ready"] is False
    assert service.request("GET", "/admin/login/").ok
    assert service.request("GET", "/admin/static/admin/css/base.css").ok
    service.stop()
