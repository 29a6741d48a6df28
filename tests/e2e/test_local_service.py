"""Commands on a data folder that no service runs on."""

import json
import signal
import subprocess

import psutil
import pytest

from tests.e2e.service import MANAGE, Service, until
from tests.e2e.test_serve import is_running, query

pytestmark = pytest.mark.outside


@pytest.fixture
def idle(tmp_path):
    """A service that is not started, whose folder has the manifests `demo.yaml` and `other.yaml`."""
    with Service(tmp_path) as service:
        for name, port in (("demo", 1), ("other", 2)):
            made = service.command("new", name, "--endpoint", f"127.0.0.1:{port}", "--version", "v1.34.3")
            (tmp_path / f"{name}.yaml").write_text(made.stdout)
        yield service


def start(service, line):
    options = {"env": service.environment, "cwd": service.folder, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*MANAGE, *line.split()], **options)


def start_waiting(service, cluster):
    command = start(service, f"wait {cluster}")
    assert "a host begins to join only under" in command.stderr.readline()
    return command


def succeed(service, line):
    done = service.command(*line.split())
    assert done.returncode == 0, done.stderr
    return done


def find_local_services(service):
    return [
        each
        for each in psutil.process_iter(["cmdline", "environ"])
        if "--for-commands" in (each.info["cmdline"] or ())
        and (each.info["environ"] or {}).get("BOOTSTRAP_API_DATA_DIR") == str(service.data)
    ]


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("kubeconfig demo", 1, "There is no store in"),
        ("status", 1, "There is no store yet in"),
        ("apply absent.yaml", 1, "No such file"),
        ("apply demo.yaml --dry-run", 0, ""),
    ],
)
def test_a_command_that_stores_nothing_makes_no_folder(idle, line, status, said):
    done = idle.command(*line.split())

    assert (done.returncode, said in done.stderr) == (status, True), done.stderr
    assert not idle.data.exists()


def test_first_commands_at_once_share_one_store_which_can_then_be_served(idle):
    commands = [start(idle, f"apply {name}.yaml") for name in ("demo", "other", "demo")]

    for command in commands:
        said = command.communicate()[1]
        assert (command.returncode, "hosts follow only at the next" in said) == (0, True), said
        assert '"level"' not in said
    until(lambda: not find_local_services(idle), "the service's end")
    assert {path.stat().st_mode & 0o077 for path in (idle.data, *idle.data.rglob("*"))} == {0}

    waiting = start_waiting(idle, "demo")
    idle.start()  # beside the service of `wait`
    assert len(idle.request("GET", "/v1/status").json()["clusters"]) == 2
    assert waiting.poll() is None
    waiting.terminate()
    waiting.communicate()
    until(lambda: not find_local_services(idle), "the service's end")
    assert "/v1/apply" not in idle.log.read_text()
    assert "No service" not in succeed(idle, "apply demo.yaml").stderr
    until(lambda: "/v1/apply" in idle.log.read_text(), "the standing service's log")

    idle.stop()
    stub = succeed(idle, "machine add w --cluster demo --from demo-workers")
    assert "`bootstrap-api serve` is not running" in stub.stderr
    assert idle.url in stub.stdout


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_one_process_on_loopback_lasts_as_long_as_its_last_user(idle, ending):
    succeed(idle, "apply demo.yaml")
    assert find_local_services(idle) == []
    first, second = start_waiting(idle, "demo"), start_waiting(idle, "demo")
    [process] = find_local_services(idle)
    assert process.children() == []
    assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}

    first.send_signal(ending)
    first.communicate()
    succeed(idle, "operation list")
    assert find_local_services(idle) == [process]
    second.send_signal(ending)
    second.communicate()

    until(lambda: not is_running(process), "the service's end")


def test_a_command_ends_when_its_service_is_killed(idle):
    succeed(idle, "apply demo.yaml")
    waiting = start_waiting(idle, "demo")

    find_local_services(idle)[0].kill()

    assert "This command's service has ended" in waiting.communicate()[1]
    succeed(idle, "operation list")


def test_work_is_done_only_for_the_cluster_of_a_command_and_never_left_unsaid(idle):
    file = idle.folder / "demo.yaml"
    file.write_text(file.read_text().replace("\nspec:\n", "\nspec:\n  paused: true\n", 1))
    succeed(idle, "apply demo.yaml other.yaml")
    query(idle, "UPDATE bootstrap_api_cluster SET initialized_at = CURRENT_TIMESTAMP")
    tried = "SELECT DISTINCT name FROM bootstrap_api_job WHERE failure IS NOT NULL"
    succeed(idle, "operation list")
    assert query(idle, tried) == []

    cut_short = idle.command("snapshot", "create", "demo", "--timeout", "3")

    assert cut_short.returncode == 1
    assert "it goes on only while a command such as `bootstrap-api wait demo` runs" in cut_short.stderr
    assert query(idle, tried) == [("demo",)]
    [operation] = json.loads(succeed(idle, "operation list -o json").stdout)["items"]
    assert "Cancelled" in succeed(idle, f"operation cancel {operation['metadata']['name']}").stderr


def test_a_service_that_is_down_is_not_replaced_by_one_with_other_settings(idle):
    idle.environment["BOOTSTRAP_API_TOKEN_TTL"] = "600"
    idle.start().stop()
    del idle.environment["BOOTSTRAP_API_TOKEN_TTL"]

    lacking = idle.command("apply", "demo.yaml")
    (idle.data / "serving").unlink()  # which 0.2.0 did not write
    earlier = idle.command("apply", "demo.yaml")

    for refused, advice in ((lacking, "with: BOOTSTRAP_API_TOKEN_TTL."), (earlier, "its file `kubeconfig`")):
        assert refused.returncode == 1
        assert f"Cannot reach {idle.url}" in refused.stderr
        assert advice in refused.stderr
    assert not (idle.data / "local").exists()


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("DATABASE_URL", "postgresql://127.0.0.1:1/another-program", "Unset it, or start `serve` once."),
        ("BOOTSTRAP_API_TOKEN_TTL", "soon", "BOOTSTRAP_API_TOKEN_TTL: expected seconds"),
    ],
)
def test_a_setting_that_is_in_the_way_is_named(idle, variable, value, said):
    idle.environment[variable] = value

    refused = idle.command("apply", "demo.yaml")

    assert (refused.returncode, said in refused.stderr) == (1, True), refused.stderr
