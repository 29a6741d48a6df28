import json

import pytest

from bootstrap_api.names import CONVERSION_DATA
from bootstrap_api.schema.durations import from_seconds, to_seconds
from tests.schema.objects import CLUSTER, CONFIG, MACHINE, admit, faults_of, fetch

FLAGS = [{"name": "issuer", "value": "z"}, {"name": "issuer", "value": "a"}]
NETWORKING = "clusterConfiguration: {networking: {dnsDomain: a.local}}"


@pytest.mark.parametrize(
    ("text", "seconds", "printed"),
    [
        ("0", 0, "0s"),
        ("1500ms", 1, "1s"),
        ("5m", 300, "5m0s"),
        ("1.5h", 5400, "1h30m0s"),
        ("1h1s", 3601, "1h0m1s"),
    ],
)
def test_durations(text, seconds, printed):
    assert (to_seconds(text), from_seconds(seconds)) == (seconds, printed)


@pytest.mark.parametrize("version", CONFIG.versions)
def test_no_annotation_where_nothing_is_lost(version):
    stored = admit(CONFIG, {"clusterConfiguration": {"apiServer": {"extraArgs": FLAGS[:1]}}}).object
    assert "annotations" not in CONFIG.present(stored, version)["metadata"]


def test_a_loss_survives_an_edit_elsewhere_and_a_new_name():
    stored = admit(CONFIG, {"clusterConfiguration": {"apiServer": {"extraArgs": FLAGS}}}).object
    shown = fetch(CONFIG, stored, "v1beta1")
    shown["metadata"]["name"] = "copy"
    shown["spec"]["clusterConfiguration"]["apiServer"]["certSANs"] = ["a"]
    assert CONFIG.admit(shown, "v1beta1").object == {
        "metadata": {"name": "copy", "namespace": "default"},
        "spec": {"clusterConfiguration": {"apiServer": {"extraArgs": FLAGS, "certSANs": ["a"]}}},
    }


def test_the_clients_edit_wins_with_a_warning():
    stored = admit(CONFIG, {"clusterConfiguration": {"apiServer": {"extraArgs": FLAGS}}}).object
    shown = fetch(CONFIG, stored, "v1beta1")
    shown["spec"]["clusterConfiguration"]["apiServer"]["extraArgs"]["issuer"] = "new"
    admitted = CONFIG.admit(shown, "v1beta1")
    assert admitted.object["spec"]["clusterConfiguration"]["apiServer"]["extraArgs"] == [
        {"name": "issuer", "value": "new"}
    ]
    assert "its order or its repeats" in admitted.warnings[0]


def test_a_lost_field_joins_a_new_neighbour():
    stored = admit(CONFIG, {"joinConfiguration": {"timeouts": {"discoverySeconds": 1}}}).object
    shown = fetch(CONFIG, stored, "v1beta1")
    shown["spec"]["joinConfiguration"]["discovery"] = {"timeout": "2s"}
    timeouts = CONFIG.admit(shown, "v1beta1").object["spec"]["joinConfiguration"]["timeouts"]
    assert timeouts == {"discoverySeconds": 1, "tlsBootstrapSeconds": 2}


def test_what_the_client_removed_stays_removed():
    shown = fetch(CONFIG, admit(CONFIG, NETWORKING, "v1beta1").object, "v1beta2")
    del shown["spec"]["clusterConfiguration"]
    assert CONFIG.admit(shown, "v1beta2").object["spec"] == {}


def test_a_loss_follows_its_item():
    variables = [{"name": "a", "value": 1, "definitionFrom": "x"}, {"name": "b", "value": 2}]
    spec = {"topology": {"class": "a", "version": "v1.34.3", "variables": variables}}
    shown = fetch(CLUSTER, admit(CLUSTER, spec, "v1beta1").object, "v1beta2")
    shown["spec"]["topology"]["variables"].reverse()
    assert CLUSTER.admit(shown, "v1beta2").object["spec"]["topology"]["variables"] == variables[::-1]


def test_a_spelling_and_a_uid_go_with_the_value_they_belonged_to():
    reference = {"apiVersion": "a.example/v1alpha1", "kind": "A", "name": "a", "uid": "1"}
    spec = {"clusterName": "a", "bootstrap": {"configRef": reference}, "nodeDrainTimeout": "5m"}
    shown = fetch(MACHINE, admit(MACHINE, spec, "v1beta1").object, "v1beta2")
    shown["spec"]["deletion"]["nodeDrainTimeoutSeconds"] = 60
    shown["spec"]["bootstrap"]["configRef"]["name"] = "b"
    assert MACHINE.admit(shown, "v1beta2").object["spec"] == shown["spec"]


def test_a_restored_value_is_checked():
    shown = fetch(CONFIG, admit(CONFIG, NETWORKING, "v1beta1").object, "v1beta2")
    annotations = shown["metadata"]["annotations"]
    annotations[CONVERSION_DATA] = annotations[CONVERSION_DATA].replace('"a.local"', "5")
    [message] = faults_of(CONFIG.admit, shown, "v1beta2").values()
    assert "spec.clusterConfiguration.networking.dnsDomain: must be a string" in message


def test_the_annotation_cannot_reach_metadata():
    shown = fetch(CONFIG, admit(CONFIG, NETWORKING, "v1beta1").object, "v1beta2")
    [loss] = json.loads(shown["metadata"]["annotations"][CONVERSION_DATA])
    forged = loss | {"path": ["metadata", "labels"], "value": {"a": "b"}}
    shown["metadata"]["annotations"][CONVERSION_DATA] = json.dumps([forged])
    assert "labels" not in CONFIG.admit(shown, "v1beta2").object["metadata"]


@pytest.mark.parametrize("annotation", ["", "{", "{}", "[1]", '[{"path": [], "gave": ""}]', "[" * 5000, 5])
def test_an_unreadable_annotation_is_ignored_with_a_warning(annotation):
    admitted = admit(CONFIG, {}, annotations={CONVERSION_DATA: annotation})
    assert "annotations" not in admitted.object["metadata"]
    assert "cannot be read" in admitted.warnings[0]
