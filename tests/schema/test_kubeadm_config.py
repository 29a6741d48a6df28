import base64
import gzip

import pytest

from bootstrap_api import limits
from tests.schema.objects import CONFIG, TEMPLATE, admit, faults

FROM = "{secret: {name: s, key: k}}"


def packed(path, data):
    return {"path": path, "encoding": "gzip+base64", "content": base64.encodebytes(data).decode()}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        (f"files: [{{path: /a, content: x, contentFrom: {FROM}}}]", "files[0]"),
        ("files: [{path: /a, contentFrom: {secret: {name: s, key: ''}}}]", "files[0].contentFrom.secret.key"),
        ("files: [{path: /a}, {path: /a}]", "files[1].path"),
        ("files: [{path: /a, permissions: 0648}]", "files[0].permissions"),
        ("files: [{path: /a, encoding: base64, content: hunter2!}]", "files[0].content"),
        ("files: [{path: /a, encoding: gzip, content: hunter2}]", "files[0].content"),
        ("files: [{path: /a, encoding: gzip+base64, content: aGk=}]", "files[0].content"),
        (f"users: [{{name: a, passwd: hunter2, passwdFrom: {FROM}}}]", "users[0]"),
        ("ignition: {containerLinuxConfig: {additionalConfig: hunter2}}", "format"),
        ("{format: ignition, bootCommands: [hunter2]}", "bootCommands"),
        ("{format: ignition, users: [{name: a, inactive: true}]}", "users[0].inactive"),
        (
            "{format: ignition, diskSetup: {partitions: [{device: a, layout: true, tableType: mbr}]}}",
            "diskSetup.partitions[0].tableType",
        ),
        (
            "{format: ignition, diskSetup: {filesystems: [{device: a, filesystem: b, partition: c}]}}",
            "diskSetup.filesystems[0].partition",
        ),
        ("diskSetup: {partitions: [{device: a}]}", "diskSetup.partitions[0].layout"),
        (
            "diskSetup: {partitions: [{device: a, layout: true, diskLayout: [{percentage: 1}]}]}",
            "diskSetup.partitions[0]",
        ),
        (
            "diskSetup: {partitions: [{device: a, diskLayout: [{percentage: 60}, {percentage: 41}]}]}",
            "diskSetup.partitions[0].diskLayout",
        ),
        (
            "initConfiguration: {bootstrapTokens: [{token: '${hunter2}'}]}",
            "initConfiguration.bootstrapTokens[0].token",
        ),
        (
            "joinConfiguration: {discovery: {bootstrapToken: {token: hunter2}}}",
            "joinConfiguration.discovery.bootstrapToken.token",
        ),
        (
            "joinConfiguration: {discovery: {file: {kubeConfigPath: /a}, "
            "bootstrapToken: {apiServerEndpoint: a}}}",
            "joinConfiguration.discovery",
        ),
        (
            "joinConfiguration: {discovery: {file: {kubeConfigPath: /a, kubeConfig: "
            "{user: {exec: {command: a}, authProvider: {name: b}}}}}}",
            "joinConfiguration.discovery.file.kubeConfig.user",
        ),
    ],
)
def test_faults_in_a_config_and_in_a_template(spec, field):
    found = faults(CONFIG, spec)
    assert list(found) == [f"spec.{field}"]
    assert "hunter2" not in str(found)
    assert list(faults(TEMPLATE, f"template:\n  spec:\n    {spec}")) == [f"spec.template.spec.{field}"]


def test_faults_have_the_paths_of_v1beta1():
    spec = """
        format: ignition
        useExperimentalRetryJoin: true
        clusterConfiguration: {apiServer: {timeoutForControlPlane: -5m, extraArgs: {a: [b]}}}
    """
    assert set(faults(CONFIG, spec, "v1beta1")) == {
        "spec.useExperimentalRetryJoin",
        "spec.clusterConfiguration.apiServer.timeoutForControlPlane",
        "spec.clusterConfiguration.apiServer.extraArgs[a]",
    }


def test_encoded_content_may_be_wrapped_gzipped_under_ignition_or_a_placeholder():
    files = [
        packed("/a", gzip.compress(bytes(range(256)))),
        {"path": "/b", "encoding": "base64", "content": "{{ ds.b }}"},
    ]
    assert admit(CONFIG, {"format": "ignition", "files": files}).object["spec"]["files"] == files


def test_the_gzip_limit_holds_across_an_objects_files():
    half = gzip.compress(bytes(limits.GUNZIPPED_BYTES // 2))
    files = [packed("/a", half), packed("/b", half), packed("/c", gzip.compress(b"x"))]
    assert faults(CONFIG, {"files": files}) == {
        "spec.files[2].content": "unpacks past the limit of 16 MiB for an object's files"
    }


@pytest.mark.parametrize(
    ("name", "warnings"), [("${HOST}", 0), ("@@HOST@@", 0), ("{{ v1.local_hostname }}", 1)]
)
def test_a_node_name_may_be_a_placeholder(name, warnings):
    spec = {"joinConfiguration": {"nodeRegistration": {"name": name}}}
    assert admit(CONFIG, spec).warnings == []
    assert len(admit(CONFIG, spec | {"format": "ignition"}).warnings) == warnings


def test_v1beta1_networking_is_warned_about():
    spec = "clusterConfiguration: {networking: {podSubnet: 'fd00::/8, 10.0.0.0/8', serviceSubnet: fd00::/9}}"
    [warning] = admit(CONFIG, spec, "v1beta1").warnings
    assert warning.startswith("spec.clusterConfiguration.networking.serviceSubnet: the service range")


def test_v1beta1_timeouts_land_in_v1beta2s_fields():
    spec = """
        clusterConfiguration: {apiServer: {timeoutForControlPlane: 20m0s}}
        joinConfiguration: {discovery: {timeout: 1m30s}}
    """
    assert admit(CONFIG, spec, "v1beta1").object["spec"] == {
        "clusterConfiguration": {},
        "initConfiguration": {"timeouts": {"controlPlaneComponentHealthCheckSeconds": 1200}},
        "joinConfiguration": {
            "timeouts": {"controlPlaneComponentHealthCheckSeconds": 1200, "tlsBootstrapSeconds": 90}
        },
    }


def test_v1beta1s_layout_gives_way_to_a_disk_layout():
    spec = "diskSetup: {partitions: [{device: a, layout: true, diskLayout: [{percentage: 100}]}]}"
    [partition] = admit(CONFIG, spec, "v1beta1").object["spec"]["diskSetup"]["partitions"]
    assert partition == {"device": "a", "diskLayout": [{"percentage": 100}]}
