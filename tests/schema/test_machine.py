import pytest

from bootstrap_api.names import CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL
from tests.schema.objects import MACHINE, admit, faults

SPEC = {"clusterName": "demo", "bootstrap": {"dataSecretName": ""}}


def tainted(*keys):
    return SPEC | {"taints": [{"key": key, "effect": "NoSchedule", "propagation": "Always"} for key in keys]}


def test_defaults():
    stored = admit(MACHINE, SPEC | {"version": "1.34.3"}, labels={CLUSTER_NAME_LABEL: "other"}).object
    assert stored["metadata"]["labels"] == {CLUSTER_NAME_LABEL: "demo"}
    assert stored["spec"] == SPEC | {"version": "v1.34.3", "deletion": {"nodeDeletionTimeoutSeconds": 10}}


def test_a_cluster_and_a_bootstrap_are_required():
    assert set(faults(MACHINE, {})) == {"spec.clusterName", "spec.bootstrap"}


@pytest.mark.parametrize("version", ["1.34", "v1.034.0", "latest", "v1.34.3 "])
def test_a_version_is_semantic(version):
    assert list(faults(MACHINE, SPEC | {"version": version})) == ["spec.version"]


def test_a_machine_stays_in_its_cluster():
    old = admit(MACHINE, SPEC).object
    assert faults(MACHINE, SPEC | {"clusterName": "other"}, old=old) == {"spec.clusterName": "is immutable"}


def test_a_reference_stays_in_its_namespace():
    def spec(namespace):
        reference = {"apiVersion": "a.example/v1beta1", "kind": "A", "name": "a", "namespace": namespace}
        return SPEC | {"bootstrap": {"configRef": reference}}

    stored = admit(MACHINE, spec("default"), "v1beta1").object
    assert stored["spec"]["bootstrap"] == {"configRef": {"apiGroup": "a.example", "kind": "A", "name": "a"}}
    assert MACHINE.present(stored, "v1beta1")["spec"]["bootstrap"] == spec("default")["bootstrap"]
    assert list(faults(MACHINE, spec("other"), "v1beta1")) == ["spec.bootstrap.configRef.namespace"]


def test_taints():
    spec = tainted("node.kubernetes.io/out-of-service", "node-role.kubernetes.io/control-plane")
    assert admit(MACHINE, spec, labels={CONTROL_PLANE_LABEL: ""}).object["spec"]["taints"] == spec["taints"]
    assert list(faults(MACHINE, spec)) == ["spec.taints[1].key"]
    found = faults(
        MACHINE, tainted("a", "a", "node.kubernetes.io/unreachable", "node-role.kubernetes.io/master")
    )
    assert set(found) == {f"spec.taints[{index}].key" for index in (1, 2, 3)}
