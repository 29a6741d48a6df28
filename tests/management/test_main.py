"""Which commands read the server's settings."""

import re
import subprocess
from importlib.metadata import version

import pytest
from django.core.management import get_commands

from tests.e2e.service import MANAGE, ROOT, clean_environment

pytestmark = pytest.mark.outside

BROKEN = {"DATABASE_URL": "nonsense", "CELERY_BROKER_URL": "nonsense://"}


def run(*arguments, **settings):
    command = [MANAGE[0], "-v", *MANAGE[1:], *arguments]  # -v names each imported module on stderr
    return subprocess.run(command, env=clean_environment(**settings), capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["help", "render"], "--placeholders"),
        (["render", ROOT / "examples/fleets.yaml"], "cloud-config"),
    ],
)
def test_commands_without_a_store_do_not_load_the_servers_settings(arguments, shown):
    result = run(*arguments, **BROKEN)
    assert (result.returncode, shown in result.stdout) == (0, True)
    assert "import 'bootstrap_api.apps'" in result.stderr
    assert "import 'bootstrap_api.settings'" not in result.stderr


def test_help_lists_the_commands_that_the_server_has():
    assert run("help", "--commands").stdout.split() == sorted(get_commands())


def test_other_commands_name_a_bad_setting():
    result = run("status", **BROKEN)
    assert (result.returncode, "bootstrap-api: DATABASE_URL" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ([], "  serve  "),
        (["help"], "  serve  "),
        (["--help"], "  serve  "),
        (["--version"], f"bootstrap-api {version('bootstrap-api')}\n"),
        (["version"], f"bootstrap-api {version('bootstrap-api')}\n"),
        (["help", "machine", "add"], "--cluster"),
        (["status", "--help"], "--kubeconfig"),
    ],
)
def test_help_imports_neither_django_nor_the_clients_libraries(arguments, shown):
    result = run(*arguments, **BROKEN)

    assert (result.returncode, shown in result.stdout, "flush" in result.stdout) == (0, True, False)
    imported = set(re.findall(r"^import '(\w+)", result.stderr, re.MULTILINE))
    assert imported & {"click", "django", "rich", "urllib3", "yaml"} == {"click"}


def test_writing_and_checking_manifests_import_nothing_slow_that_they_do_not_need(tmp_path):
    def imported(result):
        assert result.returncode == 0
        modules = set(re.findall(r"^import '(?:bootstrap_api\.)?([\w.]+)", result.stderr, re.MULTILINE))
        assert "yaml" in modules
        return modules

    new = run("new", "demo", "--endpoint", "192.0.2.10:6443", "--version", "v1.34.3")
    (tmp_path / "demo.yaml").write_text(new.stdout)
    render = run("render", tmp_path / "demo.yaml")

    neither = {
        "boto3",
        "celery",
        "h2",
        "jinja2",
        "kombu",
        "psycopg",
        "rest_framework",
        "rich",
        "urllib3",
        "uvicorn",
    }
    libraries = {"cryptography", "django", "subprocess"}
    own = {"client.new.takeover", "render.host", "schema.hosts.host", "schema.reading.documents"}
    assert not imported(new) & (neither | libraries | own)
    assert not imported(render) & {
        *neither,
        "actions.operations.table",
        "click",
        "django.contrib.auth",
        "django.views.debug",
        "render.ignition.fragment",
    }


def test_an_unknown_command_is_a_wrong_use(tmp_path):
    result = run("aply", BOOTSTRAP_API_DATA_DIR=str(tmp_path))

    assert (result.returncode, "Did you mean 'apply'?" in result.stderr) == (2, True)


def test_djangos_own_commands_still_work(tmp_path):
    result = run("check", BOOTSTRAP_API_DATA_DIR=str(tmp_path))

    assert (result.returncode, "no issues" in result.stdout) == (0, True)
