import pytest

from bootstrap_api import limits
from bootstrap_api.errors import TooLarge
from tests.schema.objects import (
    CLUSTER,
    CONFIG,
    EVENT,
    MACHINE,
    NAMESPACE,
    TEMPLATE,
    admit,
    faults,
    faults_of,
)


def test_a_field_gets_the_type_that_it_needs():
    spec = admit(
        CONFIG,
        """
        verbosity: 5
        files: [{path: /a, permissions: 0644, append: yes}]
        users: [{name: no, gecos: 2026-01-31}]
        clusterConfiguration: {apiServer: {extraArgs: {audit-log-maxage: 30}}}
        """,
        "v1beta1",
    ).object["spec"]
    assert spec == {
        "verbosity": 5,
        "files": [{"path": "/a", "permissions": "0644", "append": True}],
        "users": [{"name": "no", "gecos": "2026-01-31"}],
        "clusterConfiguration": {"apiServer": {"extraArgs": [{"name": "audit-log-maxage", "value": "30"}]}},
    }
    assert type(spec["files"][0]["permissions"]) is str


def test_a_json_number_is_not_a_string():
    found = faults(CONFIG, '{"files": [{"path": "/a", "permissions": 420}]}')
    assert found == {"spec.files[0].permissions": "must be a string, not a number: put it in quotes"}


def test_every_fault_is_listed_once():
    spec = {"verbosity": "5", "format": "x", "ignition": {"containerLinuxConfig": {"strict": True}}}
    spec["files"] = [5, None, {"path": 1}, {"path": "/a"}, {"path": "/a"}, {"pth": "/b"}]
    found = faults(CONFIG, spec)
    assert set(found) == {
        "spec.verbosity",
        "spec.format",
        "spec.files[0]",
        "spec.files[1]",
        "spec.files[2].path",
        "spec.files[4].path",
        "spec.files[5].path",
    }
    assert found["spec.files[5].path"] == "is required (unknown here: pth)"


def test_empty_values_are_absent_unless_they_mean_something():
    meaningful = {
        "initConfiguration": {},
        "clusterConfiguration": {},
        "joinConfiguration": {
            "controlPlane": {},
            "nodeRegistration": {"taints": [], "kubeletExtraArgs": [{"name": "a", "value": ""}]},
        },
        "ntp": {"enabled": False},
        "verbosity": 0,
        "mounts": [["a", "", "ext4"]],
    }
    empty = {"format": "", "files": [], "users": None, "ignition": {}, "preKubeadmCommands": ["", None]}
    assert admit(CONFIG, meaningful | empty).object["spec"] == meaningful


@pytest.mark.parametrize(
    ("schema", "spec"), [(CLUSTER, {}), (CONFIG, {}), (TEMPLATE, {"template": {"spec": {}}})]
)
def test_a_spec_may_be_missing(schema, spec):
    assert schema.admit({"metadata": {"name": "a"}}, "v1beta1").object == {
        "metadata": {"name": "a"},
        "spec": spec,
    }


def test_unknown_fields_are_named_and_dropped():
    admitted = admit(CONFIG, {"useExperimentalRetryJoin": True, "ntp": {"a\r\nb": 1}, "unset": None})
    assert admitted.unknown == ["spec.useExperimentalRetryJoin", "spec.ntp.a\\r\\nb"]
    assert admitted.object["spec"] == {}


def test_what_the_server_owns_is_dropped_silently():
    metadata = {"name": "a", "namespace": "b", "uid": "u", "resourceVersion": "7"}
    sent = {"kind": "Cluster", "metadata": metadata | {"generation": 2, "managedFields": [{}]}, "status": 5}
    admitted = CLUSTER.admit(sent, "v1beta2")
    assert (admitted.object, admitted.unknown) == ({"metadata": metadata, "spec": {}}, [])


@pytest.mark.parametrize(
    ("metadata", "field"),
    [
        ({"name": None}, "name"),
        ({"name": "Demo"}, "name"),
        ({"name": "demo\n"}, "name"),
        ({"name": "a" * 64}, "name"),
        ({"namespace": "a.b"}, "namespace"),
        ({"generateName": "A-"}, "generateName"),
        ({"labels": {"a b": "c"}}, "labels[a b]"),
        ({"labels": {"a": "b c"}}, "labels[a]"),
        ({"annotations": {"a": "\0"}}, "annotations[a]"),
        ({"annotations": {"a": "\ud800"}}, "annotations[a]"),
        ({"annotations": {"bootstrap-api/delivery": "post"}}, "annotations[bootstrap-api/delivery]"),
        ({"annotations": {"bootstrap-api/adopt": ""}}, "annotations[bootstrap-api/adopt]"),
        ({"finalizers": ["a b"]}, "finalizers[0]"),
        ({"ownerReferences": [{"apiVersion": "v1", "kind": "A", "name": "a"}]}, "ownerReferences[0].uid"),
    ],
)
def test_metadata_faults(metadata, field):
    assert list(faults(CLUSTER, {}, **metadata)) == [f"metadata.{field}"]


def test_an_unsubstituted_variable_is_named():
    found = faults(CLUSTER, "controlPlaneEndpoint:\n  port: ${PORT}", name="${CLUSTER_NAME}")
    assert "${CLUSTER_NAME} was not substituted" in found["metadata.name"]
    assert "envsubst" in found["spec.controlPlaneEndpoint.port"]


def test_annotations_without_effect_are_warned_about():
    adopt, typo = {"bootstrap-api/adopt": "true"}, {"bootstrap-api/delivry": "stub"}
    assert admit(CLUSTER, {}, annotations=adopt).warnings == []
    first, second = admit(CONFIG, {}, annotations=adopt | typo).warnings
    assert "only on a Cluster" in first
    assert second.startswith("metadata.annotations[bootstrap-api/delivry]: has no effect")


def test_only_the_object_limit_bounds_a_file():
    assert admit(CONFIG, {"files": [{"path": "/a", "content": "x" * limits.MIB}]}).object["spec"]["files"]
    with pytest.raises(TooLarge, match=r"1\.5 MiB"):
        admit(CONFIG, {"files": [{"path": "/a", "content": "é" * limits.MIB}]})


def test_a_status_is_stored_as_v1beta2():
    sent = {
        "spec": 5,
        "status": {"infrastructureReady": True, "failureDomains": {"b": {}, "a": {"controlPlane": True}}},
    }
    assert CLUSTER.admit_status(sent, "v1beta1").object == {
        "initialization": {"infrastructureProvisioned": True},
        "failureDomains": [{"name": "a", "controlPlane": True}, {"name": "b"}],
    }
    assert CLUSTER.admit_status({}, "v1beta2").object == {}


def test_a_status_takes_no_nul():
    found = faults_of(MACHINE.admit_status, {"status": {"failureMessage": "a\0"}}, "v1beta1")
    assert found == {"status.failureMessage": "must not hold a NUL character"}


def test_core_kinds():
    assert NAMESPACE.admit({"metadata": {"name": "a", "namespace": "b"}}, "v1").object["metadata"] == {
        "name": "a"
    }
    event = {"metadata": {"name": "a.17f"}, "involvedObject": {"kind": "Machine", "name": "a"}, "count": 2}
    assert EVENT.present(EVENT.admit(event, "v1").object, "v1") == {
        "apiVersion": "v1",
        "kind": "Event",
        **event,
    }


def test_a_refusal_stays_small_however_many_faults_there_are():
    assert len(faults(CONFIG, {"files": [1] * 5000})) == limits.FAULTS_LISTED
