"""Where the script may note its progress."""

import subprocess

import pytest

from bootstrap_api.render.stubs.shell import ShellReader
from tests.render.outside import case_machines

WHOLE = [
    "echo done; echo if for { # it's",
    'echo "a $(echo "b)" \'(\') `echo c`"#d $((1 << n)) ${#x} $# <<<x',
    r"echo \" \' a\ b $'it\'s' \\",
    "if a; then for b in c; do d; done; elif [[ -e f ]]; then { g; }; fi",
    "case $a in (b) c;; d|e) f;; esac",
    "cat <<A <<-'B C'\nit's\nA\n\t(\n\tB C",
    "f() { a; }; x=(1 2); b &",
    "a \\\n  b",
    "echo {{ ds.meta_data['x'] }}",
]
SPLIT = [
    ["if a", "then b", "fi"],
    ["while a; do", "echo done", "done"],
    ["case $a in", "b)", "c;;", "esac"],
    ["cat <<EOF >a", "fi'", "EOF"],
    ['cat << "END-1"', "END", "END-1"],
    ["echo 'a", "b'"],
    ['echo "$(a', 'b)"'],
    ["echo `a", "b`"],
    ["a |", "# comment", "", "b"],
    ["a && # comment", "b"],
    ["a \\", "b"],
    ["x=(", "a", ")"],
    ["f()", "{", "a", "}"],
    ["function f", "{", "a", "}"],
    ["function f {", "a", "}"],
    ["[[ a", "]]"],
]


def between_commands(entries):
    reader = ShellReader()
    return [reader.read(entry) or reader.between_commands for entry in entries]


@pytest.mark.parametrize("entry", WHOLE)
def test_a_whole_command_ends_a_step(entry):
    assert between_commands([entry]) == [True]


@pytest.mark.parametrize("entries", SPLIT)
def test_nothing_goes_into_a_command_that_spans_entries(entries):
    assert between_commands(entries) == [False] * (len(entries) - 1) + [True]


@pytest.mark.outside
def test_bash_agrees_on_where_the_cases_commands_end():
    fields = ("preKubeadmCommands", "postKubeadmCommands")
    lists = {tuple(inputs.spec.get(field, ())) for _, _, inputs in case_machines() for field in fields}
    assert len(lists) > 20
    for entries in lists:
        for count, ours in enumerate(between_commands(entries), 1):
            text = "\n".join(entries[:count])
            parsed = subprocess.run(
                ["bash", "-n"], input=text, capture_output=True, text=True
            )  # runs nothing
            assert ours == (not parsed.stderr), text
