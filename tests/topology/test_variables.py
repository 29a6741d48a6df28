import pytest

from bootstrap_api.schema.report import Report
from bootstrap_api.topology.class_checks import SCHEMA
from bootstrap_api.topology.cluster_checks import fit_to_class
from tests.schema.objects import admit
from tests.topology.classes import SECRET, cluster_class, rules, values, variable, workers

AT = "spec.topology.variables[0].value"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
NUMBERS = {"type": "array", "items": NUMBER}


def fit(definitions, topology, old=None, private=True):
    spec = admit(SCHEMA, cluster_class(variables=definitions, patches=[])["spec"]).object["spec"]
    report = Report()
    topology["version"] = "v1.34.3"
    fit_to_class(topology, old or {}, spec, report, private=private)
    return {fault.field: fault.message for fault in report.faults.values()}


def judge(schema, value, old=None, private=True):
    before = None if old is None else {"variables": values(v=old)}
    return fit([variable("v", **schema)], {"variables": values(v=value)}, before, private)


def holding(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "where"),
    [
        (TEXT, "", 1, ""),
        (NUMBER, 2.0, True, ""),
        ({"type": "number", "minimum": 1, "exclusiveMinimum": True}, 1.5, 1, ""),
        ({**NUMBER, "format": "int32"}, -(2**31), 2**31, ""),
        ({**TEXT, "enum": ["", "a"]}, "", "b", ""),
        ({**TEXT, "pattern": r"^\pL+$"}, "é", "a\n", ""),
        ({**TEXT, "pattern": "^(a+)+$"}, "a", "a" * 5000 + "b", ""),
        ({**TEXT, "format": "cidr"}, "10.0.0.1/8", "10.0.0.1", ""),
        ({**TEXT, "format": "date-time"}, "2026-01-31T12:00:00Z", "today", ""),
        ({**TEXT, "format": "uuid4"}, "0f8fad5b-d9cb-469f-a165-70867728950e", "0f8fad5b", ""),
        ({**TEXT, "format": "unheard-of", "maxLength": 2}, "ab", "abc", ""),
        ({"x-kubernetes-int-or-string": True}, "40%", [], ""),
        ({**TEXT, "oneOf": [{"minLength": 2}, {"maxLength": 2}]}, "a", "ab", ""),
        ({**TEXT, "not": {"enum": ["a"]}}, "b", "a", ""),
        ({**NUMBERS, "uniqueItems": True}, [1, 2], [1, 1], ""),
        (NUMBERS, [], [1, "a"], "[1]"),
        ({**holding(a=TEXT), "required": ["a"]}, {"a": ""}, {"a": None}, ".a"),
        (holding(a=TEXT), {}, {"b": 1}, "[b]"),
        ({"type": "object", "additionalProperties": NUMBER}, {"a": 1}, {"a": "b"}, "[a]"),
        ({**holding(a=TEXT), "x-kubernetes-preserve-unknown-fields": True}, {"b": {"c": 1}}, {"a": 1}, ".a"),
        ({"type": "number", **rules("self / 2.0 > 1")}, 3, 2, ""),
        (
            {**holding(a=NUMBER, b=NUMBER), **rules("self.a < self.b", fieldPath=".b")},
            {"a": 1, "b": 2},
            {"a": 1, "b": 1},
            ".b",
        ),
        ({**holding(a=NUMBER), **rules("self.a > 0")}, {"a": 1}, {}, ""),
        ({**holding(**{"a-b": NUMBER}), **rules("self.?a__dash__b.orValue(1) > 0")}, {}, {"a-b": 0}, ""),
        (
            {"type": "array", "items": {**TEXT, **rules("self.lowerAscii() == self")}},
            ["a"],
            ["a", "B"],
            "[1]",
        ),
        ({**NUMBERS, **rules("self.isSorted() && self.sum() < 9")}, [1, 2], [2, 1], ""),
        ({**TEXT, **rules("isIP(self) && cidr('10.0.0.0/8').containsIP(self)")}, "10.1.1.1", "::1", ""),
        ({**TEXT, **rules("quantity(self).isGreaterThan(quantity('1G'))")}, "1Gi", "much", ""),
        (
            {**TEXT, **rules("url(self).getScheme() == 'https'")},
            "https://example.com",
            "ftp://example.com",
            "",
        ),
        ({**TEXT, "format": "date", **rules("self.getFullYear() == 2026")}, "2026-01-31", "2025-01-31", ""),
        ({**TEXT, "format": "duration", **rules("self < duration('1h')")}, "5m", "2h", ""),
    ],
)
def test_values_against_their_schema(schema, good, bad, where):
    assert judge(schema, good) == {}
    assert list(judge(schema, bad)) == [AT + where]


def test_defaults_fill_in_at_every_depth_but_make_no_override():
    disk = holding(size={**NUMBER, "default": 10})
    definitions = [
        variable("disks", type="array", items=disk),
        variable("root", True, **disk, default={}),
        variable("off", type="boolean", default=False),
        variable("unset", **disk),
    ]
    fleet = {"class": "worker", "name": "a", "variables": {"overrides": values(unset={})}}
    topology = {"variables": values(disks=[{}, {"size": 0}]), "workers": workers(fleet)}

    assert fit(definitions, topology) == {}

    assert topology["variables"] == values(disks=[{"size": 10}, {"size": 0}], root={"size": 10}, off=False)
    assert fleet["variables"]["overrides"] == values(unset={"size": 10})


def test_missing_unknown_and_overridden_variables():
    fleet = {"class": "worker", "name": "a", "variables": {"overrides": values(a=1)}}

    found = fit([variable("a", True, **TEXT)], {"variables": values(b=1), "workers": workers(fleet)})

    assert '"a"' in found.pop("spec.topology.variables")
    assert set(found) == {
        "spec.topology.variables[0].name",
        "spec.topology.workers.machineDeployments[0].variables.overrides[0].value",
    }


def test_a_rule_about_the_old_value_counts_only_on_a_change():
    schema = holding(a={**TEXT, **rules("self == oldSelf", message="is immutable")})

    assert judge(schema, {"a": "x"}) == judge(schema, {"a": "x"}, old={}) == {}
    assert "is immutable" in judge(schema, {"a": "x"}, old={"a": "y"})[f"{AT}.a"]


def test_only_its_sender_is_told_a_message_that_quotes_a_value():
    schema = {**TEXT, **rules("self == ''", messageExpression="'got ' + self")}

    assert SECRET in judge(schema, SECRET)[AT]
    assert "failed rule: self == ''" in judge(schema, SECRET, private=False)[AT]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {"type": "object", "additionalProperties": NUMBER},
        {"type": "object", "additionalProperties": {**TEXT, **rules("int(self) > 0")}},
    ],
)
def test_a_report_for_a_condition_holds_no_key_and_no_value(schema):
    found = judge(schema, {SECRET: SECRET}, private=False)

    assert list(found) == [AT]
    assert SECRET not in found[AT]


def test_a_rule_with_too_many_steps_is_a_fault():
    schema = {**NUMBERS, **rules("self.all(a, self.all(b, self.all(c, true)))")}

    assert "10,000 steps" in judge(schema, list(range(1000)))[AT]
