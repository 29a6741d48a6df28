"""The data, judged by the programs that will read it."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jsonschema
import pytest
import yaml

from bootstrap_api import pki
from bootstrap_api.names import DISCOVERY, IGNITION_VERSION
from bootstrap_api.render.agent.work import write_renewal_config
from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.ignition.mounts import escape_path
from bootstrap_api.render.inputs import Path
from tests.render.fragment_samples import BUTANE, CLC, HOST, with_fragment
from tests.render.machine import TOKEN, instance_data, make_inputs, read_cloud_config, render, render_ignition
from tests.render.outside import admit, case_machines, effect_tool, from_environment, isolated, on_path

pytestmark = pytest.mark.outside

NODE_PLACEHOLDER = re.compile(r"\$\{\w+\}|@@\w+@@")
ENVIRONMENT = [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]
NODE = {
    "nodeRegistration": {"imagePullPolicy": "Never", "imagePullSerial": False, "taints": []},
    "timeouts": {"discoverySeconds": 1, "etcdAPICallSeconds": 61, "kubernetesAPICallSeconds": 3600},
}
# What no shared case has.
RARE_FIELDS = {
    "clusterConfiguration": {
        "apiServer": {"extraEnvs": ENVIRONMENT, "extraArgs": [{"name": "a", "value": "y"}]},
        "etcd": {"external": {"endpoints": ["https://e"], "caFile": "/c", "certFile": "/d", "keyFile": "/k"}},
        "caCertificateValidityPeriodDays": 400,
        "certificateValidityPeriodDays": 30,
        "encryptionAlgorithm": "ECDSA-P256",
    },
    "initConfiguration": {
        **NODE,
        "bootstrapTokens": [{"token": TOKEN, "ttlSeconds": 0, "description": "1e3"}],
    },
    "joinConfiguration": {**NODE, "caCertPath": "/ca.crt", "discovery": {"tlsBootstrapToken": TOKEN}},
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60, **options)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("variable", "api_version", "version"),
    [("KUBEADM_1_30", "v1beta3", "v1.30.3"), ("KUBEADM_1_34", "v1beta4", "v1.34.3")],
)
def test_kubeadm_accepts_its_documents(tmp_path, variable, api_version, version):
    kubeadm, isolation = from_environment(variable), isolated()
    rare = [("rare", path, make_inputs(admit(RARE_FIELDS), path, version=version)) for path in Path]
    by_file = [
        (
            "by-file",
            f"{path}-{form}",
            make_inputs({"format": form}, path, version=version, annotations={DISCOVERY: "file"}),
        )
        for path in Path
        for form in ("cloud-config", "ignition")
    ]
    texts = {}
    for case, machine, inputs in [*case_machines(), *rare, *by_file]:
        text = effect_tool().effect(render_bootstrap(inputs).data.encode())["kubeadm_text"]
        if f"kubeadm.k8s.io/{api_version}" in text:
            texts[NODE_PLACEHOLDER.sub("node-1", text)] = f"{case}.{machine}"

    def validate(text):
        file = tmp_path / texts[text]
        # A discovery file is the operator's to put on the host, and kubeadm checks only that it exists.
        file.write_text(re.sub(r"(?<=kubeConfigPath: ).*", str(file), text))
        status, output = run(*isolation, kubeadm, "config", "validate", "--config", file)
        return (texts[text], output) if status or "unknown field" in output else None

    with ThreadPoolExecutor(2) as pool:
        refused = dict(filter(None, pool.map(validate, texts)))
    assert len(texts) > len(rare)
    assert refused == {}


def cloud_init_package():
    return from_environment("CLOUD_INIT_ROOT") / "usr/lib/python3/dist-packages/cloudinit"


def test_cloud_inits_schema_accepts_the_cases():
    schema = json.loads((cloud_init_package() / "config/schemas/schema-cloud-config-v1.json").read_text())
    validator = jsonschema.Draft4Validator(schema)
    texts = {f"{c}/{m}": render_bootstrap(inputs).data for c, m, inputs in case_machines("cloud-config")}
    texts["inactive"] = render(
        {"users": [{"name": "a", "inactive": True}], "files": [{"path": "/a", "owner": "a"}]}
    )
    errors = [
        (name, e.message)
        for name, text in texts.items()
        for e in validator.iter_errors(read_cloud_config(text))
    ]
    assert errors == []


def test_cloud_inits_own_code_expands_and_parses_the_data():
    program = """if True:
        import json, sys
        from cloudinit import safeyaml
        from cloudinit.handlers.jinja_template import render_jinja_payload
        data, variables = json.load(sys.stdin)
        files = safeyaml.load(render_jinja_payload(data, "user-data", variables))["write_files"]
        print(json.dumps(files[0]["content"]))
    """
    text = ' ${#a[@]} {{.id}} "{{ ds.meta_data["hostname"] }}"\r\n{% if region %}\n🙂{% endif %}'
    data = render({"files": [{"path": "/f", "content": text}]})
    given = json.dumps([data, instance_data('a"\\\nb')])
    environment = {"PYTHONPATH": str(cloud_init_package().parent)}
    status, output = run(sys.executable, "-B", "-c", program, input=given, env=environment)
    assert status == 0, output
    assert json.loads(output) == ' ${#a[@]} {{.id}} "a"\\\nb"\r\n🙂'


def test_cloud_init_writes_deferred_files_after_the_users_and_before_the_commands():
    config = yaml.safe_load((from_environment("CLOUD_INIT_ROOT") / "etc/cloud/cloud.cfg").read_text())
    modules = [
        name.replace("_", "-")
        for stage in ("init", "config", "final")
        for name in config[f"cloud_{stage}_modules"]
    ]
    order = ["write-files", "users-groups", "write-files-deferred", "scripts-user"]
    assert [name for name in modules if name in order] == order


def spec_3_configs():
    for case, machine, inputs in case_machines("ignition"):
        data = render_bootstrap(replace(inputs, annotations={IGNITION_VERSION: "3.3"})).data
        yield f"{case}/{machine}", json.loads(data)
    for name, text in {"clc": CLC, "butane": BUTANE}.items():
        yield name, render_ignition(with_fragment(text, **HOST), "3.3")


def test_ignition_accepts_spec_3_without_a_warning():
    program = from_environment("IGNITION_VALIDATE")
    verdicts = {name: run(program, "-", input=json.dumps(config)) for name, config in spec_3_configs()}
    assert {name: verdict for name, verdict in verdicts.items() if verdict != (0, "")} == {}


def test_systemd_accepts_the_generated_units(tmp_path):
    mounts = [
        ["LABEL=d", "/srv/fast-disk", "ext4", "noatime"],
        ["/dev/sdc", "/var/100% é/.a b", "nofail"],
        ["tmpfs", "/var/t", "tmpfs", "size=10%"],
        ["/dev/sdd", "none", "swap"],
    ]
    config = render_ignition(with_fragment(BUTANE, mounts=mounts), "3.3")
    units = {unit["name"]: unit["contents"] for unit in config["systemd"]["units"] if "contents" in unit}
    for name, contents in units.items():
        (tmp_path / name).write_text(contents)
    assert len(units) == 7
    assert run(on_path("systemd-analyze"), "verify", "--man=no", *(tmp_path / name for name in units)) == (
        0,
        "",
    )


@pytest.mark.parametrize("path", ["/", "/srv/fast-disk", "/.a/.b", "/a b/é\\:_%"])
def test_unit_names_are_systemds_own(path):
    assert run(on_path("systemd-escape"), "--path", path) == (0, escape_path(path) + "\n")


@pytest.mark.parametrize(("variable", "version"), [("KUBEADM_1_30", "v1.30.3"), ("KUBEADM_1_34", "v1.34.3")])
def test_kubeadm_signs_with_the_settings_of_a_renewal_and_no_network(tmp_path, variable, version):
    ca = pki.generate_ca("kubernetes", 9, "ECDSA-P256")
    (tmp_path / "ca.crt").write_text(ca.certificate)
    (tmp_path / "ca.key").write_text(ca.key)
    config = write_renewal_config(RARE_FIELDS["clusterConfiguration"], version)
    (file := tmp_path / "config").write_text(f"{config}certificatesDir: {tmp_path}\n")
    command = ["kubeconfig", "user", "--config", file, "--org=system:nodes", "--client-name=system:node:a"]
    code, output = run(*isolated(), from_environment(variable), *command)
    assert code == 0 and "client-certificate-data" in output and "internet" not in output, output
