"""Against what Cluster API generated, and against the inputs that have a stated result."""

import json
from dataclasses import replace
from functools import reduce

import pytest
import yaml

from bootstrap_api.names import IGNITION_VERSION
from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.inputs import Path
from tests.render.machine import render
from tests.render.outside import admit, case_machines, effect_tool, shared

pytestmark = pytest.mark.outside


def observe(inputs):
    """The comparable effect, without the parts whose text is free."""
    seen = effect_tool().comparable(render_bootstrap(inputs).data.encode())
    for name, unit in seen.get("modules", {}).get("units", {}).items():
        if name == "kubeadm.service" or name.endswith(".mount"):
            del unit["contents"]
    seen.get("files", {}).pop("/run/cluster-api/placeholder", None)
    return effect_tool().prune(seen)


def test_the_cases_have_the_recorded_effect():
    problems = []
    for case, machine, inputs in case_machines():
        expected = json.loads(shared(f"cases/{case}.expected.json").read_text())[machine]
        seen = observe(inputs)
        assert expected.pop("command") in seen.pop("script")
        del expected["steps_in_order"]
        problems += effect_tool().differences(expected, seen, f"{case}/{machine}")
    assert problems == []


def test_the_ignition_cases_have_the_same_effect_in_spec_3():
    for _, _, inputs in case_machines("ignition"):
        newer = observe(replace(inputs, annotations={IGNITION_VERSION: "3.3"}))
        assert newer == {**observe(inputs), "version": "3.3.0"}


def dig(value, key):
    return value.get(key) if isinstance(value, dict) else value and value[key]


@pytest.mark.parametrize("ignition_version", ["2.3", "3.3"])
def test_the_stated_results_hold(ignition_version):
    for row in yaml.safe_load(shared("exact.yaml").read_text()):
        network = row.get("cluster", {}).get("clusterNetwork", {})
        annotations = {IGNITION_VERSION: ignition_version}
        data = render(admit(row["spec"]), Path.INIT, cluster_network=network, annotations=annotations)
        for expectation in row["expect"]:
            found = reduce(dig, expectation["at"], effect_tool().effect(data.encode()))
            held = expectation["has"] in found if "has" in expectation else found == expectation["is"]
            assert held, (row["name"], found)
