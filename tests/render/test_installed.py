"""The script for a host that is already installed, run by real shells."""

import base64
import gzip
import subprocess

import pytest

from bootstrap_api.render.inputs import Path, Profile
from bootstrap_api.render.installed import (
    JOINED_SCRIPT,
    find_script_faults,
    render_script,
    render_script_stub,
)
from bootstrap_api.render.stubs import Callback
from tests.e2e.conftest import require_programs
from tests.render.installed_host import InstalledHost
from tests.render.machine import cloud_config_files, make_inputs, read_cloud_config, render
from tests.render.stubs.boot_server import BootServer, status

STOP = {"bootstrap-api/on-error": "stop"}
SUCCESS = "/run/cluster-api/bootstrap-success.complete"
PACKED = base64.b64encode(gzip.compress(b"\xff\x00packed")).decode()
BRACES = "{% raw %}{{ ds.x }}{% endraw %} {{ '{{' }}"
SPEC = {
    "bootCommands": ["echo boot"],
    "files": [
        {"path": "/etc/a b/$(c)'", "content": BRACES, "permissions": "0750"},
        {"path": "/etc/packed", "content": PACKED, "encoding": "gzip+base64"},
        {"path": "/etc/log", "content": "two\n", "append": True},
        {"path": "/etc/{{ local_hostname }}", "content": "{{ v1.local_hostname | lower }}\n"},
        {"path": "/etc/empty"},
    ],
    "preKubeadmCommands": ["x=kept", "cat", "false", 'echo "pre $x"'],
    "postKubeadmCommands": ["echo post {{ ds.meta_data['local-hostname'] }}"],
    "joinConfiguration": {"nodeRegistration": {"name": "{{ ds.meta_data.local_hostname }}"}},
}


def script(spec=SPEC, callback=None, **changes):
    return render_script(make_inputs(spec, **changes), callback)


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_a_script_does_what_cloud_init_would_and_a_second_run_changes_nothing(tmp_path, shell):
    host = InstalledHost(tmp_path)
    host.path("/etc").mkdir()
    host.path("/etc/log").write_text("one\n")
    done = host.run(script(), shell)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == ["boot", "pre kept", "kubeadm join", "post node-1.example"]
    paths = ("/etc/a b/$(c)'", "/etc/packed", "/etc/log", "/etc/node-1", "/etc/empty", SUCCESS)
    contents = [b"{{ ds.x }} {{", b"\xff\x00packed", b"one\ntwo\n", b"node-1\n", b"", b"success\n"]
    assert list(map(host.read, paths)) == contents
    assert [host.path(path).stat().st_mode & 0o777 for path in paths[:2]] == [0o750, 0o644]
    assert b'name: "node-1.example"' in host.read("/run/kubeadm/kubeadm-join-config.yaml")

    before, again = host.snapshot(), host.run(script(), shell)
    assert (again.returncode, again.stdout, host.snapshot()) == (1, "", before)
    assert "already a node" in again.stderr


def test_a_control_plane_gets_the_same_files_as_from_cloud_init(tmp_path):
    host = InstalledHost(tmp_path)
    assert host.run(script({}, path=Path.INIT)).stdout == "kubeadm init\n"
    files = cloud_config_files(read_cloud_config(render({}, Path.INIT)))
    assert {path: host.read(path) for path in files} == files
    assert host.path("/etc/kubernetes/pki/ca.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("spec", "annotations", "programs", "code"),
    [
        ({"postKubeadmCommands": ["echo post"]}, {}, {"kubeadm": "exit 7"}, 7),
        ({"preKubeadmCommands": ["false"]}, STOP, {}, 1),
        ({"bootCommands": ["false"]}, STOP, {}, 1),
        ({"files": [{"path": "/etc/f", "owner": "no-such-user"}]}, {}, {}, 1),
        ({}, {}, {"id": "echo 1000"}, 1),
        (SPEC, {}, {"uname": "echo 'a/b;c'"}, 1),
    ],
)
def test_a_failure_ends_the_run(tmp_path, spec, annotations, programs, code):
    host = InstalledHost(tmp_path, **programs)
    done = host.run(script(spec, annotations=annotations))
    assert (done.returncode, done.stdout) == (code, "") and not host.path(SUCCESS).exists()


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"format": "ignition"}, "spec.format"),
        ({"users": [{"name": "a"}], "mounts": [["LABEL=a", "/a"]]}, None),
        ({"users": [{"name": "{{ v1.region }}"}]}, "spec.users[0].name"),
        ({"diskSetup": {"partitions": [{"device": "/dev/a"}]}}, "spec.diskSetup"),
        ({"mounts": [["sdb", "/a"], ["ephemeral0", "/b"]]}, "spec.mounts[1]"),
        ({"ntp": {"servers": ["a"]}}, "spec.ntp"),
        ({"preKubeadmCommands": ["a", "{{ ds.meta_data.instance_id }}"]}, "spec.preKubeadmCommands[1]"),
        ({"files": [{"path": "/a", "content": "{% if v1.region %}a{% endif %}"}]}, "spec.files[0].content"),
        ({"ntp": {"enabled": False}, "initConfiguration": {"skipPhases": ["{{ region }}"]}}, None),
    ],
)
def test_what_needs_cloud_init_is_named(spec, field):
    assert [fault.field for fault in find_script_faults(make_inputs(spec))] == ([field] if field else [])


@pytest.mark.parametrize(
    ("modules", "path"),
    [
        ({"timezone": "UTC"}, "timezone"),
        ({"users": ["default", {"name": "a", "ssh_import_id": ["a"]}]}, "users[1].ssh_import_id"),
        ({"users": "a,b"}, "users"),
        ({"packages": ["a", ["b", "1"], {"snap": ["c"]}]}, "packages[2]"),
        ({"packages": ["-oAPT::x=y"]}, "packages[0]"),
        ({"mounts": [["/dev/a", "/a\n/dev/b /"]]}, "mounts[0]"),
        ({"write_files": [{"path": "/a", "source": {"uri": "https://a"}}]}, "write_files[0].source"),
        ({"runcmd": ["echo {{ v1.region }}"]}, "runcmd[0]"),
    ],
)
def test_what_needs_cloud_init_in_a_profile_is_named(modules, path):
    [fault] = find_script_faults(make_inputs({}, profile=Profile("p", {"cloudConfig": modules})))
    assert fault.field == f'HostProfile "p" spec.cloudConfig.{path}'


def test_a_run_that_is_repeated_appends_as_much_as_one_run(tmp_path):
    def append(path, content, **more):
        return {"path": path, "content": content, "append": True, **more}

    files = [
        *[append("/etc/log", "a\n")] * 2,
        append("/etc/log", PACKED, encoding="gzip+base64"),
        {"path": "/etc/anew", "content": "a"},
        *[append("/etc/anew", "a")] * 2,
        append("/etc/lost", "a"),
    ]
    host = InstalledHost(tmp_path, kubeadm="exit 7")
    host.path("/etc").mkdir()
    host.path("/etc/log").write_text("# a\n")
    for _ in range(3):
        assert host.run(script({"files": files})).returncode == 7
        contents = [host.read(f"/etc/{name}") for name in ("log", "anew", "lost")]
        assert contents == [b"# a\na\na\n\xff\x00packed", b"aaa", b"a"]
        host.path("/etc/lost").unlink()
    assert not list(host.root.glob("tmp*"))


@pytest.mark.outside
def test_a_stub_waits_and_then_runs_the_script_which_reports(tmp_path):
    require_programs("curl")
    host = InstalledHost(tmp_path)
    with BootServer(tmp_path) as server:
        wait = status(503, "WaitingForTurn", 'It is the turn of "a".')
        real = host.relocate(script({"postKubeadmCommands": ["exit 3"]}, server.callback))
        server.answers += [wait, (200, "<html>"), (403, "a proxy"), (200, real)]
        done = host.run(render_script_stub(server.callback))
    assert (done.returncode, done.stdout) == (3, "kubeadm join\n")
    assert 'waiting: It is the turn of "a".' in done.stderr and "/var/log/cloud-init.log 2>" not in real
    report = "report?result=failure&step=postKubeadmCommands%5B0%5D&exitCode=3"
    assert [path for path, _ in server.requests] == ["script", "script?wait=50", "script", "script", report]
    assert not list(host.root.glob("tmp*"))


@pytest.mark.outside
@pytest.mark.parametrize("code", [409, 410])
def test_a_refusal_ends_a_stub_and_a_file_that_fails_is_reported(tmp_path, code):
    require_programs("curl")
    host, spec = InstalledHost(tmp_path), {"files": [{"path": "/etc/f", "owner": "absent"}]}
    with BootServer(tmp_path) as server:
        server.answers.append(status(code, "Expired", "Too late."))
        assert host.run(render_script_stub(server.callback)).stderr == "bootstrap-api: Too late.\n"
        assert host.run(script(spec, server.callback)).returncode
    path, body = server.requests[-1]
    assert "step=write_files" in path and b"absent" in body


@pytest.mark.outside
@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_a_script_that_is_cut_short_at_any_byte_runs_nothing(tmp_path, shell):
    """Its first act is to refuse a host that is a node, which it does aloud."""
    host = InstalledHost(tmp_path)
    host.run(script({}))
    whole = host.relocate(script({"files": SPEC["files"][:2], "preKubeadmCommands": ["f() {", "}", "}"]}))
    loop = f'for ((n = 0; n <= ${{#0}}; n++)); do printf %s "${{0:0:n}}" >part; {shell} <part 2>&1; done'
    said = subprocess.run(["bash", "-c", loop, whole], cwd=tmp_path, capture_output=True, text=True).stdout
    assert said.count("bootstrap-api: this host is already a node") == 1 and said.endswith("first.\n")


@pytest.mark.outside
def test_shellcheck_finds_nothing(tmp_path):
    require_programs("shellcheck")
    callback = Callback("https://127.0.0.1/boot/c/", "")
    profile = Profile("p", {"cloudConfig": {"packages": ["a"], "ssh_authorized_keys": ["k"]}})
    scripts = [script({}), script(SPEC, callback, profile=profile), render_script_stub(callback)]
    for index, text in enumerate([*scripts, JOINED_SCRIPT]):
        (tmp_path / f"{index}.sh").write_text(text)
    done = subprocess.run(["shellcheck", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
