"""The generated scripts in a real shell, with a stand-in for kubeadm."""

import pytest

from bootstrap_api.names import ON_ERROR
from bootstrap_api.render.script import SUCCESS_FILE
from tests.render.machine import read_cloud_config, render, run_script

STOP = {ON_ERROR: "stop"}


def run(root, pre=(), post=("echo post",), annotations=None, kubeadm_status=0, boot=()):
    spec = {"bootCommands": boot, "preKubeadmCommands": pre, "postKubeadmCommands": post}
    config = read_cloud_config(render(spec, annotations=annotations or {}))
    _, early = run_script("sh", "\n".join(config.get("bootcmd", [])), root)
    status, lines = run_script("sh", "\n".join(config["runcmd"]), root, kubeadm_status)
    return status, early + lines, (root / SUCCESS_FILE[1:]).exists()


@pytest.mark.parametrize("annotations", [{}, STOP])
def test_commands_share_one_shell(tmp_path, annotations):
    pre = ["mkdir sub && cd sub", "export A=b"]
    outcome = run(tmp_path, pre, ['echo "${PWD##*/} $A"'], annotations)
    assert outcome == (0, ["kubeadm join", "sub b"], True)


def test_a_failing_command_does_not_stop_the_rest(tmp_path):
    assert run(tmp_path, ["false"], ["false", "echo post"]) == (0, ["kubeadm join", "post"], True)


@pytest.mark.parametrize("annotations", [{}, STOP])
@pytest.mark.parametrize("pre", [[], ["set +e"], ["cd /"], ["set -e # a comment"]])
def test_a_failed_kubeadm_is_not_a_success(tmp_path, annotations, pre):
    assert run(tmp_path, pre, annotations=annotations, kubeadm_status=3) == (3, ["kubeadm join"], False)


@pytest.mark.parametrize(
    "pre",
    [
        ["false"],
        ["false\necho next"],
        ["false && echo next"],
        ["! true"],
        ["set +e", "false"],
        ["false && true # x"],
    ],
)
def test_on_error_stop_ends_the_run(tmp_path, pre):
    assert run(tmp_path, pre, annotations=STOP) == (1, [], False)


def test_on_error_stop_holds_after_kubeadm(tmp_path):
    outcome = run(tmp_path, post=["(exit 4) && true", "echo post"], annotations=STOP)
    assert outcome == (4, ["kubeadm join"], True)


def test_on_error_stop_lets_a_construct_span_entries(tmp_path):
    pre = ["if true && false", "then echo wrong", "else", "true && cat <<EOF", "a && b", "EOF", "fi"]
    pre += ["true &&", "echo c", "false || true"]
    assert run(tmp_path, pre, annotations=STOP) == (0, ["a && b", "c", "kubeadm join", "post"], True)


def test_on_error_stop_covers_boot_commands(tmp_path):
    assert run(tmp_path, boot=["echo a"], post=[], annotations=STOP) == (0, ["a", "kubeadm join"], True)
    assert run(tmp_path, boot=["false", "echo a"], annotations=STOP)[:2] == (1, [])
