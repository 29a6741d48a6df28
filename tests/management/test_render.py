import base64
import gzip
import io
import json
import re
import socket
import subprocess
from collections import namedtuple
from functools import cache

import pytest
import yaml
from django.core.management import CommandError, call_command

from bootstrap_api import limits, pki
from bootstrap_api.management.offline_render import throwaway
from bootstrap_api.models import Cluster
from bootstrap_api.names import IGNITION_VERSION
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.schema.formats import JOIN_TOKEN
from tests.clients import (
    QUICK_KEYS,
    control_plane,
    files,
    key_secret,
    kubeadm,
    machine,
    manifest,
    secret,
    token_in,
    worker_fleet,
    workers_template,
)
from tests.e2e.service import EXAMPLE, MANAGE, ROOT, clean_environment
from tests.render.outside import from_environment, shared

Run = namedtuple("Run", "code out err")
ENDPOINT = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 9}}
CLUSTER = manifest("Cluster", "demo", ENDPOINT)
FROM_SECRET = {"path": "/etc/x", "contentFrom": {"secret": {"name": "cloud", "key": "conf"}}}
STUB = {"annotations": {"bootstrap-api/delivery": "stub"}}


def worker(name="w", **spec):
    return [machine(name), manifest("KubeadmConfig", name, spec)]


def first(**spec):
    return [machine("cp-0", control_plane=True), manifest("KubeadmConfig", "cp-0", {**QUICK_KEYS, **spec})]


def rows(run):
    return [line.split()[1:] for line in run.out.splitlines()[1:]]


@pytest.fixture
def render(capsys, tmp_path, monkeypatch, django_db_blocker):
    """The objects, or the text, go into a.yaml."""
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments):
        text = content if isinstance(content, str | bytes) else yaml.safe_dump_all(content, sort_keys=False)
        (tmp_path / "a.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        code = 0
        with django_db_blocker.unblock(), monkeypatch.context() as patch:
            patch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("render dialled"))
            try:
                call_command("render", "a.yaml", *arguments)
            except SystemExit as stop:
                code = stop.code
        return Run(code, *capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("delivery", "arguments", "algorithm"),
    [
        ("stub", [], "ECDSA-P256"),
        ("stub", ["-m", "kcp"], "RSA-3072"),
        ("inline", [], "RSA-3072"),
    ],
)
def test_keys_have_the_specs_algorithm_where_the_data_or_its_size_shows(
    render, monkeypatch, delivery, arguments, algorithm
):
    asked, generate = set(), pki._generate_key
    monkeypatch.setattr(pki, "_generate_key", lambda name: asked.add(name) or generate("ECDSA-P256"))
    monkeypatch.setattr(throwaway, "_make_up_pair", throwaway._make_up_pair.__wrapped__)
    cluster = manifest(
        "Cluster", "demo", ENDPOINT, metadata={"annotations": {"bootstrap-api/delivery": delivery}}
    )
    fleet = control_plane(kubeadmConfigSpec={"clusterConfiguration": {"encryptionAlgorithm": "RSA-3072"}})

    assert render([cluster, fleet], *arguments).code == 0
    assert asked == {algorithm}


def test_lists_every_machine_on_every_path(render):
    pool = [worker_fleet("MachinePool", "pool"), manifest("KubeadmConfig", "workers", {"format": "ignition"})]
    joiner = [
        machine("cp-1", True),
        manifest("KubeadmConfig", "cp-1", {"joinConfiguration": {"controlPlane": {}}}),
    ]
    own = machine("own", bootstrap={"dataSecretName": "mine"})

    run = render(
        [CLUSTER, *joiner, own, control_plane(), worker_fleet(replicas=0), workers_template(), *pool]
    )

    assert run.code == 0, run.err
    assert rows(run) == [
        ["Machine/cp-1", "control-plane-join", "cloud-config", "ok"],
        ["Machine/own", "-", "-", "own", "data"],
        ["KubeadmControlPlane/kcp", "init", "cloud-config", "ok"],
        ["KubeadmControlPlane/kcp", "control-plane-join", "cloud-config", "ok"],
        ["MachineDeployment/md", "worker-join", "cloud-config", "ok"],
        ["MachinePool/pool", "worker-join", "ignition", "ok"],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("role", ["init", "control-plane-join", "worker-join"])
def test_data_is_the_services_but_for_the_secrets(api, workload, render, role):
    spec = {"preKubeadmCommands": ["echo {{ ds.meta_data.hostname }} é"], "files": [FROM_SECRET]}
    layout = {"clusterConfiguration": {**QUICK_KEYS["clusterConfiguration"], "certificatesDir": "/srv/pki"}}
    cluster = manifest(
        "Cluster", "demo", {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": workload.port}}
    )
    joiner = [machine("j", role != "worker-join"), manifest("KubeadmConfig", "j", spec)]
    objects = [cluster, secret("cloud", conf="s3cret"), *first(**spec, **layout), *joiner]
    name = "cp-0" if role == "init" else "j"
    api.apply(*objects)
    workload.start(api.key_pair("demo-ca"))
    api.set_initialized()

    run = render(objects, "-m", name, "--path", role)

    def blank(data):
        kept = "".join(line for line in data.splitlines(True) if "THROWAWAY" not in line)
        return re.sub(r"(?s)-----BEGIN.*?-----END|sha256:\w+|token: \S+", "", kept)

    assert run.code == 0
    assert blank(run.out) == blank(api.bootstrap(name)["data"])


def test_throwaway_keys_are_marked_usable_and_never_the_same(render):
    runs = [render([CLUSTER, *first()], "-m", "cp-0").out for _ in range(2)]

    assert runs[0].splitlines()[1] == "#cloud-config"
    assert runs[0].splitlines()[2].startswith("# THROWAWAY")
    keys = {path: text for path, text in files(runs[0]).items() if "/pki/" in path}
    assert [text.split(":")[0] for text in keys.values()] == ["THROWAWAY"] * 8
    pki.check_key_pair(
        KeyPair(keys["/etc/kubernetes/pki/ca.crt"], keys["/etc/kubernetes/pki/ca.key"]), is_ca=True
    )
    assert keys.items().isdisjoint(files(runs[1]).items())


def test_ignition_is_marked_by_a_file(render):
    run = render([CLUSTER, *worker(format="ignition")], "-m", "w")

    assert "/etc/THROWAWAY" in [file["path"] for file in json.loads(run.out)["storage"]["files"]]


def test_adopted_cluster_uses_its_own_ca_and_is_not_dialled(render):
    ca = pki.generate_ca("kubernetes", 1, "ECDSA-P256")
    adopted = manifest("Cluster", "demo", ENDPOINT, metadata={"annotations": {"bootstrap-api/adopt": "true"}})

    run = render([adopted, key_secret("demo-ca", ca), *worker()], "-m", "w")
    lacking = render([adopted, *first()])

    assert pki.ca_hashes(ca.certificate)[0] in run.out
    assert JOIN_TOKEN.fullmatch(token_in(run.out))
    assert "throwaway" in token_in(run.out)
    assert (lacking.code, rows(lacking)) == (1, [["Machine/cp-0", "control-plane-join", "-", "fault"]])
    assert '"demo-ca"' in lacking.err
    assert render([adopted, *first()], "--placeholders").code == 0


def test_external_etcd_needs_its_certificates_or_placeholders(render):
    etcd = {
        "endpoints": ["https://127.0.0.1:9"],
        "caFile": "/e/ca",
        "certFile": "/e/crt",
        "keyFile": "/e/key",
    }
    objects = [
        CLUSTER,
        *first(clusterConfiguration={**QUICK_KEYS["clusterConfiguration"], "etcd": {"external": etcd}}),
    ]

    assert '"demo-apiserver-etcd-client"' in render(objects).err
    assert files(render(objects, "-m", "cp-0", "--placeholders").out)["/e/key"].startswith("THROWAWAY")


def test_endpoint_is_given_or_stood_in_for(render):
    objects = [
        manifest("Cluster", "demo", {"infrastructureRef": {"apiGroup": "a.io", "kind": "A", "name": "a"}}),
        *worker(),
    ]

    given, absent = render(objects, "-m", "w", "--endpoint", "[::1]:9"), render(objects, "-m", "w")

    assert (given.code, given.err) == (0, "")
    assert (
        kubeadm(given.out)["JoinConfiguration"]["discovery"]["bootstrapToken"]["apiServerEndpoint"]
        == "[::1]:9"
    )
    assert (absent.code, "control-plane.invalid:6443" in absent.out) == (0, True)
    assert re.fullmatch(r"warning: a.yaml, document 1, line 5: .*--endpoint.*\n", absent.err)


@pytest.mark.parametrize("format_", ["cloud-config", "ignition"])
def test_missing_secrets_are_faults_unless_placeholders_stand_in(render, format_):
    packed = {
        "path": "/z",
        "encoding": "gzip+base64",
        "contentFrom": {"secret": {"name": "cloud", "key": "z"}},
    }
    user = {"name": "ops", "lockPassword": False, "passwdFrom": {"secret": {"name": "login", "key": "hash"}}}
    objects = [
        CLUSTER,
        secret("cloud", conf="mine"),
        *worker(format=format_, files=[FROM_SECRET, packed], users=[user]),
    ]

    refused, run = render(objects, "-m", "w"), render(objects, "-m", "w", "--placeholders")

    assert (refused.code, refused.out) == (1, "")
    assert re.findall(
        r'(?m)^error: a.yaml, document 4, line \d+: KubeadmConfig "w": (\S+):', refused.err
    ) == [
        "spec.files[1].contentFrom.secret",
        "spec.users[0].passwdFrom.secret",
    ]
    assert (run.code, run.err.count("warning: ")) == (0, 2)
    assert "THROWAWAY-placeholder-for-login/hash" in run.out
    if format_ == "cloud-config":
        assert files(run.out)["/etc/x"] == "mine"
        assert gzip.decompress(base64.b64decode(files(run.out)["/z"])) == b"THROWAWAY-placeholder-for-cloud/z"


def test_stub_delivery_prints_what_the_stub_fetches(render):
    run = render([manifest("Cluster", "demo", ENDPOINT, metadata=STUB), *worker()], "-m", "w")

    assert (run.code, run.err) == (0, "")
    assert {"/etc/bootstrap-api/watch.sh", "/run/kubeadm/kubeadm-join-config.yaml"} <= files(run.out).keys()


def test_an_ignition_stubs_data_has_the_machines_name(render):
    objects = [manifest("Cluster", "demo", ENDPOINT, metadata=STUB), *worker(format="ignition")]

    assert "set-hostname w;" in render(objects, "-m", "w").out


@pytest.mark.parametrize("paused", ["", "  paused: true\n"])
def test_topology_fleets_have_steady_names(render, paused):
    head, _, cluster = (ROOT / "examples/clusterclass.yaml").read_text().rpartition("  topology:\n")

    run = render(f"{head}{paused}  topology:\n{cluster}", "-m", "machinedeployment/edge-workers")

    assert "JoinConfiguration" in run.out
    assert ("is paused" in run.err) == bool(paused)


def test_a_fleet_is_found_by_its_bare_name(render):
    objects = [CLUSTER, worker_fleet(), workers_template()]
    pool = [worker_fleet("MachinePool"), manifest("KubeadmConfig", "workers", {})]

    assert "JoinConfiguration" in render(objects, "-m", "md").out
    assert "Choose MachineDeployment/md or MachinePool/md." in render([*objects, *pool], "-m", "md").err


def test_admission_faults_name_their_file_and_line(render, tmp_path):
    (tmp_path / "b.json").write_text(json.dumps(machine("w", version="latest"), indent=1))

    run = render(EXAMPLE.replace(b"port: 6443", b"port: https"), "b.json")

    assert (run.code, run.out) == (1, "")
    assert [line.split(": ")[:4] for line in run.err.splitlines()] == [
        ["error", "a.yaml, document 1, line 8", 'Cluster "demo"', "spec.controlPlaneEndpoint.port"],
        ["error", "b.json, document 1, line 10", 'Machine "w"', "spec.version"],
    ]


BAD_MODE = {"files": [{"path": "/a", "content": "a", "permissions": "rwx"}]}
JOINS_AS_PLANE = {"joinConfiguration": {"controlPlane": {}}}
BAD_FRAGMENT = {
    "format": "ignition",
    "ignition": {"containerLinuxConfig": {"additionalConfig": "storage: 1"}},
}
TOPOLOGY = {"topology": {"classRef": {"name": "gone"}, "version": "v1.34.3"}}
FAULTS = {
    "no cluster": (worker(), 1, "clusterName: demo", 'spec.clusterName: Cluster "demo" does not exist'),
    "no config": ([CLUSTER, machine("w")], 2, "configRef:", 'KubeadmConfig "w" does not exist'),
    "no template": ([CLUSTER, worker_fleet()], 2, "configRef:", '"workers" does not exist'),
    "no class": ([manifest("Cluster", "demo", TOPOLOGY)], 1, "topology:", 'Create the ClusterClass "gone"'),
    "old version": (
        [CLUSTER, machine("w", version="v1.21.0"), worker()[1]],
        2,
        "version: v1.21.0",
        'Machine "w": spec.version: ',
    ),
    "skew": (
        [CLUSTER, control_plane(1), worker_fleet(version="v1.35.0"), workers_template()],
        3,
        "version: v1.35.0",
        "No Machine is made",
    ),
    "mode": (
        [CLUSTER, control_plane(1, kubeadmConfigSpec={**QUICK_KEYS, **BAD_MODE})],
        2,
        "permissions: rwx",
        "spec.kubeadmConfigSpec.files[0].permissions: ",
    ),
    "worker as control plane": (
        [CLUSTER, worker_fleet(replicas=0), workers_template(**JOINS_AS_PLANE)],
        3,
        "controlPlane: {}",
        "spec.template.spec.joinConfiguration.controlPlane: ",
    ),
    "fragment": (
        [CLUSTER, *worker(**BAD_FRAGMENT)],
        3,
        "additionalConfig: 'storage: 1'",
        "additionalConfig: ",
    ),
    "secret not base64": (
        [CLUSTER, secret("cloud", conf="!"), *worker(files=[{**FROM_SECRET, "encoding": "base64"}])],
        4,
        None,
        "spec.files[0]",
    ),
    "twice": ([CLUSTER, dict(CLUSTER)], 2, None, "is also in a.yaml, document 1"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", FAULTS)
def test_fault_names_its_place(render, tmp_path, case):
    objects, document, line, message = FAULTS[case]

    run = render(objects)

    [(number, line_number, said)] = re.findall(
        r"(?m)^error: a.yaml, document (\d+), line (\d+): (.*)", run.err
    )
    assert (run.code, int(number)) == (1, document)
    assert message in said
    assert line in (None, (tmp_path / "a.yaml").read_text().splitlines()[int(line_number) - 1].strip())


def test_unknown_field_warns_unless_strict(render):
    text = EXAMPLE.replace(b"preKubeadmCommands", b"preKubeadmComands", 1).replace(b"control-plane", b"x")
    said = 'a.yaml, document 3, line 29: KubeadmConfig "cp-0": unknown field "spec.preKubeadmComands"\n'

    assert render(text)[::2] == (0, f"warning: {said}")
    assert render(text, "--strict", "-m", "cp-0") == (1, "", f"error: {said}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a: [", [], "a.yaml, document 1, line 2: invalid YAML"),
        (b"a: \xff", [], "a.yaml, line 1: not YAML text"),
        ("# nothing\n", [], "There is no object in a.yaml."),
        ([CLUSTER], ["gone\x1b[2J.yaml"], r"gone\x1b[2J.yaml: No such file or directory"),
        ([CLUSTER], ["."], ".: Is a directory"),
        ([CLUSTER], ["/dev/zero"], "/dev/zero: more than the limit of 8 MiB"),
        ("---\na: 1\n" * (limits.OBJECTS_PER_APPLY - 1), ["a.yaml"], "a.yaml: more objects than the limit"),
        ([CLUSTER], ["--endpoint", "lb"], "endpoint must be HOST:PORT"),
        (worker(), ["--endpoint", "127.0.0.1:9"], "--endpoint is for the request's one Cluster"),
        ([CLUSTER], ["-n", "Not_A_Name"], "metadata.namespace: "),
        ([CLUSTER], ["-n", "\udcff"], "metadata.namespace: "),
        ([CLUSTER, *worker()], ["-m", "x"], "The files hold no x. They hold Machine/w."),
        ([CLUSTER, *worker()], ["-m", "w", "--path", "init"], "It can take worker-join."),
        ([CLUSTER, machine("w", bootstrap={"dataSecretName": "s"})], ["-m", "w"], "makes no data for it"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_input_gets_one_line(render, content, arguments, message):
    run = render(content, *arguments)

    assert (run.code, run.out, run.err.count("\n")) == (1, "", 1)
    assert message in run.err


def test_misspelt_kind_is_pointed_out_and_others_are_not(render):
    typo, foreign = ({**machine("w"), "kind": kind} for kind in ("machine", "MachineHealthCheck"))

    assert render([CLUSTER, typo]).err.endswith("Did you mean Machine?\n")
    assert render([CLUSTER, {"apiVersion": "v1", "kind": " list "}]).err.endswith("Did you mean List?\n")
    assert [render([CLUSTER, each], "--strict").code for each in (typo, foreign)] == [1, 0]


@pytest.mark.parametrize("arguments", [[], ["--endpoint", "127.0.0.1:9"]])
def test_a_cluster_that_is_missing_for_its_kinds_spelling_says_so(render, arguments):
    run = render([{**CLUSTER, "kind": "CLUSTER"}, *worker()], *arguments)
    assert run.code == 1
    assert re.search(r'(?m)^error: .*(its kind is spelt "CLUSTER"|Skipped CLUSTER "demo")', run.err)


def test_a_file_with_no_served_object_is_not_called_valid(render):
    foreign = [{**machine("w"), "kind": "MachineHealthCheck"}]
    for arguments, code in (([], 0), (["--strict"], 1)):
        run = render(foreign, *arguments)
        assert (run.code, run.out) == (code, "")
        assert "nothing was checked" in run.err


@pytest.mark.slow
@pytest.mark.parametrize("beside", [[], [CLUSTER, *worker()]], ids=["alone", "beside-a-machine"])
@pytest.mark.parametrize(
    ("api_version", "kind", "cure"),
    [
        ("kubeadm.k8s.io/v1beta4", "JoinConfiguration", "spec.joinConfiguration of a KubeadmConfig"),
        ("kubelet.config.k8s.io/v1beta1", "KubeletConfiguration", "of a HostProfile"),
    ],
)
def test_kubeadms_own_documents_are_said_to_be_lost(render, beside, api_version, kind, cure):
    objects = [*beside, {"apiVersion": api_version, "kind": kind}]
    run = render(objects)
    assert run.code == 0 and "no machine gets its settings" in run.err and cure in run.err
    assert render(objects, "--strict").code == 1


@pytest.mark.slow
def test_findings_are_placed_and_strict_makes_a_certain_one_a_fault(render):
    flag = {"nodeRegistration": {"kubeletExtraArgs": [{"name": "network-plugin", "value": "cni"}]}}
    objects = [CLUSTER, workers_template(joinConfiguration=flag), worker_fleet(replicas=3)]
    objects += worker(preKubeadmCommands=["source /a"])

    lenient, strict = render(objects), render(objects, "--strict")

    assert (lenient.code, [row[-1] for row in rows(lenient)]) == (0, ["ok", "ok"])
    assert (strict.code, [row[-1] for row in rows(strict)]) == (1, ["ok", "fault"])
    possible, certain = strict.err.splitlines()
    assert re.match(
        r'warning: a.yaml, document 5, line \d+: KubeadmConfig "w": spec.preKubeadmCommands', possible
    )
    assert re.match(r"error: a.yaml, document 2, line \d+: .* spec.template.spec.joinConfiguration", certain)
    assert lenient.err == strict.err.replace("error: ", "warning: ")
    assert render(objects, "--strict", "-m", "MachineDeployment/md")[:2] == (1, "")


def test_a_finding_in_the_clusters_spec_is_placed_there(render):
    cluster = manifest(
        "Cluster", "demo", {**ENDPOINT, "clusterNetwork": {"pods": {"cidrBlocks": ["10.8.0.0/25"]}}}
    )
    [line] = render([cluster, *first()]).err.splitlines()
    assert re.match(
        r'warning: a.yaml, document 1, .*Cluster "demo": spec.clusterNetwork.pods.cidrBlocks: ', line
    )


def test_a_lone_control_planes_file_template_gets_its_own_version(render):
    template = {"path": "/v", "contentFormat": "Template", "content": "{{ .controlPlane.version }}"}
    run = render([CLUSTER, *first(files=[template])], "-m", "cp-0")
    assert (run.err, files(run.out)["/v"]) == ("", "v1.34.3")


def test_a_pool_whose_inline_data_would_hold_the_ca_key_is_a_fault(render):
    key = {"path": "/k", "contentFrom": {"secret": {"name": "demo-ca", "key": "tls.key"}}}
    config = manifest("KubeadmConfig", "workers", {"files": [key]})
    run = render([CLUSTER, *first(), worker_fleet("MachinePool"), config], "--placeholders")
    assert run.code == 1 and "never leads to control-plane data or a cluster's key" in run.err


def test_path_needs_a_machine(render):
    with pytest.raises(CommandError, match="needs --machine"):
        render([CLUSTER], "--path", "init")


def test_namespace_chooses_between_namesakes(render):
    objects = [
        {**each, "metadata": {**each["metadata"], "namespace": space}}
        for space in "ab"
        for each in (CLUSTER, *worker(preKubeadmCommands=[f"echo in {space}"]))
    ]

    assert "in the namespaces a, b" in render(objects, "-m", "w").err
    assert "echo in b" in render(objects, "-m", "w", "-n", "b").out


def test_standard_input_is_a_file(render, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(yaml.safe_dump(machine("w")).encode())))

    assert render([CLUSTER], "-").err.startswith("error: standard input, document 1, line ")


def test_configured_store_is_left_alone(api, render):
    assert render([CLUSTER]) == (0, "The objects are valid. None of them is a machine.\n", "")
    assert not Cluster.objects.exists()


@pytest.mark.outside
def test_manual_runs_whatever_the_settings_and_leaves_no_file(tmp_path):
    blocks = re.findall(
        r"```sh\n(.*?)```\n\n```text\n(.*?)```",
        (ROOT / "docs/commands.md").read_text().partition("\n## render\n")[2],
        re.DOTALL,
    )
    script = "".join(commands for commands, _ in blocks).replace("bootstrap-api", " ".join(MANAGE))
    broken = {"DATABASE_URL": "nonsense", "BOOTSTRAP_API_ENCRYPTION_KEYS_FILE": "/gone"}
    environment = clean_environment(
        **broken, HOME=str(tmp_path), BOOTSTRAP_API_DATA_DIR=str(tmp_path / "data")
    )

    run = subprocess.run(["sh", "-ec", script], cwd=ROOT, env=environment, capture_output=True, text=True)

    assert (run.stdout, run.stderr) == ("".join(shown for _, shown in blocks), "")
    assert (len(blocks), list(tmp_path.iterdir())) == (2, [])


@pytest.mark.outside
def test_ignition_itself_accepts_marked_data(render):
    validate = from_environment("IGNITION_VALIDATE")
    cluster = manifest("Cluster", "demo", ENDPOINT, metadata={"annotations": {IGNITION_VERSION: "3.3"}})
    run = render([cluster, *first(format="ignition", files=[FROM_SECRET])], "-m", "cp-0", "--placeholders")

    judged = subprocess.run([validate, "-"], input=run.out, capture_output=True, text=True)

    assert (judged.returncode, judged.stdout + judged.stderr) == (0, "")


@pytest.mark.outside
def test_published_templates(render, monkeypatch):
    monkeypatch.setattr(pki, "_generate_key", cache(pki._generate_key))  # over 200 RSA keys take a minute
    runs = {
        path.stem: render(path.read_bytes(), "--placeholders") for path in shared("templates").glob("*.yaml")
    }

    # One needs runtime extensions, and two are not valid.
    refused = {"docker--e2e-clusterclass-runtimesdk", "eksanywhere--external-etcd", "linode--clusterclass"}
    assert {name for name, run in runs.items() if run.code} == refused
