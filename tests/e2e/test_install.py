"""The manual's own commands, against an installed package and outside the checkout."""

import os

import pytest

from tests.e2e.conftest import install, pip, run
from tests.e2e.scenes import register_worker, start_cluster, wait_for_refresh
from tests.e2e.service import ROOT, clean_environment, free_port
from tests.manual import read_commands, with_addresses

pytestmark = pytest.mark.outside


IMPORT_EVERY_MODULE = """
import importlib, os, pkgutil, django, bootstrap_api
os.environ["DJANGO_SETTINGS_MODULE"] = "bootstrap_api.settings"
django.setup()
for module in pkgutil.walk_packages(bootstrap_api.__path__, "bootstrap_api."):
    print(importlib.import_module(module.name).__name__)
"""


def test_every_module_can_be_imported_in_a_clean_install(installed, tmp_path):
    python, home = installed.with_name("python"), clean_environment(HOME=str(tmp_path))

    assert "bootstrap_api.tasks" in run(python, "-c", IMPORT_EVERY_MODULE, cwd=tmp_path, env=home)


def test_a_clean_install_keeps_tokens_alive_with_postgres_and_redis(
    installed, make_service, postgres_url, redis_url, workload
):
    settings = {"DATABASE_URL": postgres_url, "CELERY_BROKER_URL": redis_url, "BOOTSTRAP_API_TOKEN_TTL": "6"}
    service = make_service(program=[installed], **settings).start()

    start_cluster(service, workload)
    wait_for_refresh(workload, register_worker(service, "w"))

    assert '"level": "error"' not in service.log.read_text()


def test_the_guide_to_new_machines_runs_when_installed_from_a_wheel_and_from_git(
    installed, make_service, tmp_path
):
    follow_the_guide(make_service, installed, tmp_path / "wheel")

    pip(installed, "uninstall", "--yes", "bootstrap-api")
    install(installed, f"git+{ROOT.as_uri()}")
    follow_the_guide(make_service, installed, tmp_path / "git")


def follow_the_guide(make_service, program, home):
    """As a reader with no machines at hand does, and so up to `wait`. test_client.py goes on from there."""
    home.mkdir()
    (home / "kube-flannel.yml").write_text("apiVersion: v1\nkind: Namespace\nmetadata: {name: network}\n")
    service = make_service(program=[program], HOME=str(home), PATH=f"{program.parent}:{os.environ['PATH']}")
    del service.environment["BOOTSTRAP_API_DATA_DIR"]
    service.data = home / ".local/share/bootstrap-api"
    service.start()

    commands = read_commands("docs/user-data.md")
    for command in commands[1 : commands.index("bootstrap-api wait demo")]:
        line = with_addresses(command, f"127.0.0.1:{service.port}", f"127.0.0.1:{free_port()}")
        run("sh", "-c", line, cwd=home, env=service.environment)

    stubs = {file.read_text() for file in home.glob("*.user-data")}
    assert [f"{service.url}/boot/" in stub for stub in stubs] == [True] * 3
    assert service.request("GET", "/admin/login/").ok
    assert service.request("GET", "/admin/static/admin/css/base.css").ok
    service.stop()
