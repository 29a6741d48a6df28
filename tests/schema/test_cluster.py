import pytest

from bootstrap_api.errors import Refusal
from bootstrap_api.schema.endpoint import format_endpoint, parse_endpoint
from tests.schema.objects import CLUSTER, admit, faults

REFERENCE = {"apiGroup": "infrastructure.example.com", "kind": "Metal", "name": "demo"}
TOPOLOGY = {"classRef": {"name": "small"}, "version": "1.34.3"}


def network(pods, services):
    return {"clusterNetwork": {"pods": {"cidrBlocks": pods}, "services": {"cidrBlocks": services}}}


@pytest.mark.parametrize(
    "block", ["10.0.0.1", "10.0.0.0/33", "10.0.0.0/255.0.0.0", "fe80::%1/64", "a/8", "::/²"]
)
def test_a_range_must_be_a_cidr(block):
    assert list(faults(CLUSTER, network(["10.0.0.0/8", block], []))) == [
        "spec.clusterNetwork.pods.cidrBlocks[1]"
    ]


@pytest.mark.parametrize(
    ("pods", "services", "warning"),
    [
        (["10.1.0.0/16", "10.2.0.0/16", "fd00::/56"], [], "has 3 CIDRs"),
        ([], ["fd00::/108", "fd01::/108"], "two IPv6 CIDRs"),
        (["10.0.0.0/8"], ["10.96.0.0/12"], "overlaps"),
    ],
)
def test_ranges_that_kubeadm_cannot_use_are_warned_about(pods, services, warning):
    [found] = admit(CLUSTER, network(pods, services)).warnings
    assert warning in found


def test_dual_stack_is_fine():
    assert admit(CLUSTER, network(["fd00::/56", "10.1.0.0/16"], ["10.96.0.0/12"])).warnings == []


@pytest.mark.parametrize(
    "host", ["https://lb", "lb:6443", "a b", "lb/x", "[10.0.0.1]", "fe80::1%eth0", "a..b", "lb\n"]
)
def test_a_host_must_be_a_host(host):
    assert list(faults(CLUSTER, {"controlPlaneEndpoint": {"host": host}})) == [
        "spec.controlPlaneEndpoint.host"
    ]


def test_an_endpoint_that_go_left_unset_is_absent():
    assert admit(CLUSTER, {"controlPlaneEndpoint": {"host": "", "port": 0}}, "v1beta1").object["spec"] == {}


@pytest.mark.parametrize("text", ["lb.example.com:6443", "127.0.0.1:1", "[fd00::10]:6443"])
def test_an_endpoint_is_parsed_and_formatted(text):
    assert format_endpoint(parse_endpoint(text)) == text


def test_formatting_needs_both_parts_and_brackets_once():
    assert format_endpoint({"host": "a"}) == format_endpoint({"port": 1}) == format_endpoint({}) == ""
    assert format_endpoint({"host": "[::1]", "port": 1}) == "[::1]:1"


@pytest.mark.parametrize("text", ["", "lb", "lb:0", "lb:65536", "fd00::10:6443", "https://lb:6443", "[lb]:1"])
def test_a_bad_endpoint_is_refused(text):
    with pytest.raises(Refusal, match="HOST:PORT"):
        parse_endpoint(text)


def test_references_and_the_topology_cannot_be_removed():
    old = admit(
        CLUSTER, {"infrastructureRef": REFERENCE, "controlPlaneRef": REFERENCE, "topology": TOPOLOGY}
    ).object
    assert old["spec"]["topology"]["version"] == "v1.34.3"
    assert set(faults(CLUSTER, {}, old=old)) == {
        "spec.infrastructureRef",
        "spec.controlPlaneRef",
        "spec.topology",
    }


def test_a_rules_fault_has_the_path_of_the_version_sent():
    spec = """
        topology:
          class: small
          version: v1.34.3
          workers:
            machineDeployments:
              - {class: a, name: a}
              - {class: a, name: a, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}}
    """
    at = "spec.topology.workers.machineDeployments[1]"
    assert set(faults(CLUSTER, spec, "v1beta1")) == {
        f"{at}.name",
        f"{at}.strategy.rollingUpdate.maxUnavailable",
    }


def test_a_variable_is_free_form():
    spec = """
        topology:
          classRef: {name: a}
          version: v1.34.3
          variables: [{name: a, value: {b: [1, no, '1', ~, {}]}}]
    """
    [variable] = admit(CLUSTER, spec).object["spec"]["topology"]["variables"]
    assert variable["value"] == {"b": [1, False, "1", None, {}]}
