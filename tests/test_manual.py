"""The manual against the source."""

import ast
import re
import shlex

import click
import pytest
import yaml
from django.core.management import load_command_class

from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.client.main import COMMANDS
from tests.manual import ROOT, SHOWN_VERSION, read_blocks, read_commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def reasons_raised():
    """The first argument of every Waiting and WorkloadError, through a module's constant if need be."""
    trees = [ast.parse(file.read_text()) for file in (ROOT / "bootstrap_api").glob("[aw]*/**/*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    constants = {
        ast.unparse(node.targets[0]): node.value.value
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    }
    calls = [
        n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) in ("Waiting", "WorkloadError")
    ]
    first = [call.args[0] for call in calls if call.args]
    return {a.value if isinstance(a, ast.Constant) else constants.get(ast.unparse(a)) for a in first} - {None}


def test_every_reason_has_a_remedy():
    reasons = reasons_raised()
    assert {"WaitingForTurn", "AddressNotAllowed"} <= reasons
    assert reasons <= set(re.findall(r"`(\w+)`", (ROOT / "docs/conditions.md").read_text()))


def test_every_setting_is_listed():
    settings = set(re.findall(r'env\.read\(\s*"(\w+)"', (ROOT / "bootstrap_api/settings.py").read_text()))
    assert "DATABASE_URL" in settings
    assert settings <= set(re.findall(r"`(\w+)`", (ROOT / "docs/service.md").read_text()))


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text())) == {page.name for page in PAGES[1:]}


def test_the_readme_shows_the_tutorials_commands():
    commands = read_commands("README.md")
    assert "bootstrap-api up demo.yaml" in commands
    assert commands == read_commands("docs/tutorial.md")[: len(commands)]


def parse_command(line):
    """Raises an error for a command, an option or a number of arguments that the program would refuse."""
    _, name, *words = shlex.split(re.split(r" [>|&]", line)[0], comments=True)
    if not (command := COMMANDS.get(name)):
        load_command_class("bootstrap_api", name).create_parser("bootstrap-api", name).parse_args(words)
        return
    if isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    _, left_over, _ = command.make_parser(click.Context(command)).parse_args(words)
    assert not left_over, line


def test_every_command_shown_is_one_that_the_program_takes():
    """This covers the commands that no other test runs, such as those of day-2.md."""
    lines = [line for page in PAGES for line in read_commands(page)]
    assert any("machine retire" in line for line in lines)
    for line in lines:
        parse_command(line)
    with pytest.raises(click.NoSuchOption):
        parse_command("bootstrap-api machine retire cp-0 --remove-node")


def test_the_guide_for_no_internet_shows_the_tested_profile():
    shown = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/offline.md").read_text(), re.DOTALL)[0]
    example = yaml.safe_load((ROOT / "examples/stock/offline.yaml").read_text())
    assert yaml.safe_load(shown)["spec"] == example["spec"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def test_the_network_boot_script_for_ignition_has_what_makes_it_run():
    [kernel] = re.findall(r"^kernel .*", (ROOT / "examples/netboot/ignition.ipxe").read_text(), re.MULTILINE)
    assert {"flatcar.first_boot=1", "ignition.firstboot", "ignition.platform.id=metal"} <= set(kernel.split())


def test_the_table_of_phases_and_states_is_the_lifecycles():
    section = (
        (ROOT / "docs/lifecycle.md").read_text().partition("## Phases and states")[2].partition("\n## ")[0]
    )
    listed = {}
    for reasons, phase, state in re.findall(r"^\| (.*) \| (.*) \| `(\w+)`.* \|$", section, re.MULTILINE):
        meaning = lifecycle.Meaning(state, "" if phase == "by its data" else phase.strip("`"))
        listed |= dict.fromkeys(re.findall(r"`(\w+)`", reasons) or [reasons], meaning)
    assert listed.pop("any other") == lifecycle.OTHERWISE
    assert listed == {reason: meaning for reason, meaning in lifecycle.MEANINGS.items() if reason}


def test_the_architecture_names_files_and_transitions_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    folders = [ROOT, ROOT / "bootstrap_api", ROOT / "bootstrap_api/actions"]
    files = re.findall(r"`([\w/]+(?:\.py|/))`", page)
    assert [file for file in files if not any((folder / file).exists() for folder in folders)] == []
    transitions = re.findall(r"--> \w+: (\w+)", page)
    assert len(transitions) > 8
    assert [name for name in transitions if not hasattr(lifecycle, name)] == []


def test_commands_and_examples_name_one_version():
    texts = [commands for page in PAGES for commands, _ in read_blocks(page)]
    texts += [file.read_text() for file in ROOT.glob("examples/**/*.yaml")]
    assert set(re.findall(r"\bv1\.\d+\.\d+", "".join(texts))) == {SHOWN_VERSION}
