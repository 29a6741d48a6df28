import pytest

from bootstrap_api.topology.go_templates import render_template
from bootstrap_api.topology.naming import render_name
from bootstrap_api.topology.sandbox import Failed, Sandbox
from tests.topology.classes import SECRET

DATA = {"n": 1_000_000, "secret": SECRET, "map": {"b": 2, "a": 1}}


def render(source):
    return Sandbox().run(render_template, source, DATA)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('{{ .n }} {{ printf "%d %.1f" .n .n }}', "1000000 1000000 1000000.0"),
        ("{{ eq .n 1e6 }} {{ gt .n 0 }} {{ lt .n 0.5 }}", "true true false"),
        ('{{ ne .absent "" }} {{ eq .absent "" }} {{ eq .absent nil }}', "true false true"),
        ('{{ .absent.deeper }} {{ .absent | default "d" }}', "<no value> d"),
        ('{{ hasKey .absent "a" }} {{ toJson .absent }} {{ toJson .map }}', 'false null {"a":1,"b":2}'),
        ("{{ range $key, $value := .map }}{{ $key }}={{ $value }},{{ end }}", "a=1,b=2,"),
        ('{{ (semver "v1.34.3").Minor }} {{ semverCompare "< 1.33.0-0" "v1.34.3" }}', "34 false"),
        ('{{ regexReplaceAll "(a+)" "baab" "<$1>" | b64enc | b64dec }}', "b<aa>b"),
    ],
)
def test_renders_as_go_does(source, text):
    assert render(source) == text


@pytest.mark.parametrize(
    "function", ["env", "expandenv", "getHostByName", "now", "uuidv4", "readFile", "call"]
)
def test_nothing_outside_can_be_read(function):
    with pytest.raises(Failed, match=r"not defined|fails at line"):
        render(f'{{{{ {function} "localhost" }}}}')


@pytest.mark.parametrize(
    "source",
    [
        "{{ .secret.__class__ }}",
        "{{ .secret.upper }}",
        "{{ fail .secret }}",
        "{{ semver .secret }}",
        "{{ eq .secret 1 }}",
    ],
)
def test_a_failure_gives_its_line_and_no_value(source):
    with pytest.raises(Failed, match="line 2") as failure:
        render(f"a\n{source}")

    assert SECRET not in str(failure.value)


def test_a_templates_own_complaint_is_passed_on():
    with pytest.raises(Failed, match="set a zone"):
        render('{{ fail "set a zone" }}')


@pytest.mark.parametrize(
    "source", ['{{ repeat 2000000 "a" }}', '{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}']
)
def test_output_and_depth_are_bounded(source):
    with pytest.raises(Failed, match="budget exceeded"):
        render(source)


def test_a_long_name_is_cut_before_its_random_end():
    name = render_name(
        "{{ .cluster.name }}-{{ .random }}", {"cluster": {"name": "a" * 63}, "random": "bcdfg"}, Sandbox()
    )

    assert name == "a" * 58 + "bcdfg"
