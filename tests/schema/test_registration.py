import pytest

from bootstrap_api.names import CONTROL_PLANE_LABEL
from bootstrap_api.schema.registration import admit_registration
from tests.schema.objects import faults_of

BODY = {"name": "w-0", "role": "worker", "version": "1.34.3"}


def test_no_config_means_an_empty_one():
    admitted = admit_registration(BODY | {"colour": "red"})
    assert admitted.object == BODY | {"version": "v1.34.3", "config": {}, "labels": {}, "annotations": {}}
    assert admitted.unknown == ["colour"]


def test_a_template_stands_in_for_the_config():
    assert "config" not in admit_registration(BODY | {"configTemplate": "workers"}).object


def test_required_fields():
    assert set(faults_of(admit_registration, {})) == {"name", "role", "version"}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"role": "master"}, "role"),
        ({"configTemplate": "a", "config": {"verbosity": 1}}, "configTemplate"),
        ({"config": {"format": "ignition", "bootCommands": ["a"]}}, "config.bootCommands"),
        ({"labels": {CONTROL_PLANE_LABEL: ""}}, f"labels[{CONTROL_PLANE_LABEL}]"),
        (
            {"role": "control-plane", "labels": {CONTROL_PLANE_LABEL: "false"}},
            f"labels[{CONTROL_PLANE_LABEL}]",
        ),
        ({"labels": []}, "labels"),
        ({"annotations": {"bootstrap-api/on-error": "ignore"}}, "annotations[bootstrap-api/on-error]"),
    ],
)
def test_faults(change, field):
    assert list(faults_of(admit_registration, BODY | change)) == [field]
