import pytest

from tests.schema.objects import CONTROL_PLANE, CONTROL_PLANE_TEMPLATE, admit, faults, fetch

EXTERNAL = {
    "external": {"endpoints": ["https://etcd:2379"], "caFile": "/a", "certFile": "/b", "keyFile": "/c"}
}
CONFIGURATION = "kubeadmConfigSpec.clusterConfiguration"
SURGE = "rollout.strategy.rollingUpdate.maxSurge"


def plane(configuration=None, **spec):
    return {"version": "1.34.3", "kubeadmConfigSpec": {"clusterConfiguration": configuration}, **spec}


def surge(count):
    return {"strategy": {"rollingUpdate": {"maxSurge": count}}}


def test_a_version_is_enough():
    assert list(faults(CONTROL_PLANE, {})) == ["spec.version"]
    assert admit(CONTROL_PLANE, {"version": "1.34.3"}).object["spec"] == {
        "version": "v1.34.3",
        "replicas": 1,
        "kubeadmConfigSpec": {},
        "rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}},
    }


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        (plane(replicas=0), "replicas"),
        (plane(replicas=2), "replicas"),
        (plane(replicas=10_001), "replicas"),
        (plane(rollout={"strategy": {"rollingUpdate": 1}}), "rollout.strategy.rollingUpdate"),
        (plane(rollout=surge(0)), SURGE),
        (plane(rollout=surge(2), replicas=3), SURGE),
        (plane(rollout=surge("50%"), replicas=3), SURGE),
        (plane(machineNaming={"template": "{{ .machineSet.name }}{{ .random }}"}), "machineNaming.template"),
        (plane({"etcd": EXTERNAL | {"local": {"dataDir": "/d"}}}), f"{CONFIGURATION}.etcd.local"),
        (plane({"dns": {"imageTag": "v1+a"}}), f"{CONFIGURATION}.dns.imageTag"),
        (
            plane({"certificateValidityPeriodDays": 30, "caCertificateValidityPeriodDays": 29}),
            f"{CONFIGURATION}.certificateValidityPeriodDays",
        ),
        (
            plane({"certificateValidityPeriodDays": 30}, rollout={"before": {"certificatesExpiryDays": 30}}),
            "rollout.before.certificatesExpiryDays",
        ),
        (
            plane(kubeadmConfigSpec={"format": "ignition", "bootCommands": ["a"]}),
            "kubeadmConfigSpec.bootCommands",
        ),
    ],
)
def test_faults(spec, field):
    assert list(faults(CONTROL_PLANE, spec)) == [f"spec.{field}"]


def test_external_etcd_allows_an_even_number():
    assert admit(CONTROL_PLANE, plane({"etcd": EXTERNAL}, replicas=2)).object["spec"]["replicas"] == 2


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        (plane(version="v1.36.0-rc.1"), "version"),
        (plane(version="v2.0.0"), "version"),
        (plane({"controlPlaneEndpoint": "a:6443"}), f"{CONFIGURATION}.controlPlaneEndpoint"),
        (plane({"certificatesDir": "/a"}), f"{CONFIGURATION}.certificatesDir"),
        (plane({"etcd": EXTERNAL}), f"{CONFIGURATION}.etcd.external"),
    ],
)
def test_faulty_updates(spec, field):
    assert list(faults(CONTROL_PLANE, spec, old=admit(CONTROL_PLANE, plane()).object)) == [f"spec.{field}"]


def test_an_upgrade_by_one_minor():
    spec = plane({"imageRepository": "a"}, version="v1.35.9", replicas=3, rollout=surge(0))
    assert admit(CONTROL_PLANE, spec, old=admit(CONTROL_PLANE, plane()).object).warnings == []


def test_v1beta1_has_a_flat_machine_template():
    reference = {"apiVersion": "a.example/v1beta1", "kind": "A", "name": "a", "namespace": "default"}
    machine = {"infrastructureRef": reference, "nodeDrainTimeout": "5m"}
    stored = admit(CONTROL_PLANE, plane(machineTemplate=machine), "v1beta1").object
    assert fetch(CONTROL_PLANE, stored, "v1beta1")["spec"]["machineTemplate"] == machine
    assert fetch(CONTROL_PLANE, stored, "v1beta2")["spec"]["machineTemplate"]["spec"] == {
        "infrastructureRef": {"apiGroup": "a.example", "kind": "A", "name": "a"},
        "deletion": {"nodeDrainTimeoutSeconds": 300},
    }
    found = faults(CONTROL_PLANE, plane(machineTemplate=machine), "v1beta1", namespace="other")
    assert list(found) == ["spec.machineTemplate.infrastructureRef.namespace"]


@pytest.mark.parametrize("count", [0, 1])
def test_v1beta1s_ready_follows_from_its_count(count):
    status = {"deprecated": {"v1beta1": {"readyReplicas": count}}}
    shown = fetch(CONTROL_PLANE, admit(CONTROL_PLANE, plane()).object | {"status": status}, "v1beta1")
    assert shown["status"] == {"readyReplicas": count, "ready": bool(count)}
    assert "annotations" not in shown["metadata"]


def test_a_viewer_sees_no_command():
    config = {"kubeadmConfigSpec": {"preKubeadmCommands": ["login hunter2"]}}
    for schema, spec in (
        (CONTROL_PLANE, plane(**config)),
        (CONTROL_PLANE_TEMPLATE, {"template": {"spec": config}}),
    ):
        stored = admit(schema, spec).object
        assert "hunter2" in str(stored)
        assert "hunter2" not in str(schema.redact(stored))


def test_a_templates_spec_is_immutable_in_meaning():
    def template(**spec):
        return {"template": {"spec": spec}}

    written = template(remediationStrategy={"retryPeriod": "5m"}, rolloutStrategy={"type": "RollingUpdate"})
    old = admit(CONTROL_PLANE_TEMPLATE, written, "v1beta1").object
    assert (
        admit(CONTROL_PLANE_TEMPLATE, template(remediation={"retryPeriodSeconds": 300}), old=old).unknown
        == []
    )
    assert list(faults(CONTROL_PLANE_TEMPLATE, template(), old=old)) == ["spec.template.spec"]
