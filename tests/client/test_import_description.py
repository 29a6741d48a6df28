"""What `import` makes of a cluster's facts. A stand-in for the service checks each object's schema."""

import base64
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import yaml

from bootstrap_api.actions.kinds import registry
from bootstrap_api.client import local
from bootstrap_api.client.importing import command
from bootstrap_api.client.importing.facts import DAEMON_SETS, DEPLOYMENTS
from tests.client.hand_made import (
    API_SERVER,
    IMPORT,
    KUBELET_FILE,
    KUBELET_FLAGS,
    MANIFESTS,
    PLANE,
    VERSION,
    HandMade,
    add_file,
    edit_pod,
    list_files,
    list_losses,
    make_keys,
    read,
    read_config,
)

CONTAINERD, SOURCE = "/etc/containerd/config.toml", "/etc/apt/sources.list.d/kubernetes.list"
WORKERS = "KubeadmConfigTemplate/demo-workers"
# The packets of a public key and of its signature, each with one byte.
SIGNING_KEY = bytes([0x98, 1, 4, 0x88, 1, 4])


@pytest.fixture
def clean(monkeypatch):
    def admit(service, name, body):
        for document in filter(None, yaml.load_all(body["manifests"], yaml.CSafeLoader)):
            schema = registry.BY_NAME[document["kind"]].schema
            assert not schema.admit(document, schema.versions[0]).warnings
        return []

    cluster, service = HandMade().undo_edits(), SimpleNamespace(named_namespace=None, is_local=False)
    monkeypatch.setattr(local, "open_service", lambda *_, **__: nullcontext(service))
    monkeypatch.setattr(command, "SshHosts", lambda: cluster)
    monkeypatch.setattr(command, "_list_hosts", lambda *_: ({}, set()))
    monkeypatch.setattr(command, "_store", admit)
    return cluster


def test_an_edit_with_a_volume_is_carried_with_its_file(run, clean):
    plane = clean.plane
    plane.edit(
        API_SERVER, "    - --secure-port", "    - --token-auth-file=/tokens/all.csv\n    - --secure-port"
    )
    plane.edit(API_SERVER, "    volumeMounts:\n", "    volumeMounts:\n    - {name: t, mountPath: /tokens}\n")
    plane.edit(API_SERVER, "  volumes:\n", "  volumes:\n  - {name: t, hostPath: {path: /srv/tokens}}\n")
    plane.files["/srv/tokens/all.csv"] = "s3cr3t,ann,1\n"
    result = run(IMPORT)
    server = read_config(result)["clusterConfiguration"]["apiServer"]
    assert server["extraArgs"][-1] == {"name": "token-auth-file", "value": "/tokens/all.csv"}
    assert server["extraVolumes"][-1] == {"name": "t", "mountPath": "/tokens", "hostPath": "/srv/tokens"}
    assert "contentFrom" in list_files(result)["/srv/tokens/all.csv"]
    assert list_losses(result) == [] and "s3cr3t" not in result.output


def tell(name, text):
    return lambda made: made.plane.said.update({name: text})


def add_many(folder):
    return lambda made: made.plane.files.update({f"{folder}/{number}": "" for number in range(100)})


def edit_addon(made):
    entry = {"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:template": {}}}}
    made.find("coredns", DEPLOYMENTS)["metadata"]["managedFields"].append(entry)


@pytest.mark.parametrize(
    ("change", "loss"),
    [
        (edit_pod("    - --allow-privileged=true\n", ""), "undoes the edits to --allow-privileged in"),
        (
            edit_pod("--audit-log-path=-", "--audit-log-path=/s3cr3t"),
            "undoes the edits to --audit-log-path in",
        ),
        (edit_pod("--secure-port", "--bind-address=192.0.2.11\n    - --secure-port"), "to --bind-address in"),
        (
            edit_pod("    image:", "    env: [{name: HTTPS_PROXY, value: s3cr3t}]\n    image:"),
            "env.HTTPS_PROXY",
        ),
        (add_file(f"{MANIFESTS}/kube-vip.yaml", "s3cr3t"), "kube-vip.yaml stays as it is"),
        (add_file("/etc/kubernetes/audit/large", None), "large is over 256 KiB"),
        (add_file(SOURCE, "deb https://ann:s3cr3t@mirror.test/v1.33/deb/ /"), "has a password"),
        (add_file(SOURCE, "deb [trusted=yes] http://mirror.test/v1.33/deb/ /"), "no key that could be read"),
        (add_file(SOURCE, "# deb https://pkgs.k8s.io/core:/stable:/v1.33/deb/ /"), "was not found"),
        (tell("kubeadm-errors", "unknown flag"), "kubeadm could not show them: unknown flag"),
        (tell("kubelet-arguments", "kubelet\n--root-dir=/s3cr3t"), "--root-dir from a file that its package"),
        (add_many("/etc/containerd/certs.d"), "certs.d has over 100 files"),
        (tell("proxies", "HTTPS_PROXY"), "containerd has a proxy"),
        (tell("kubelet-package", ""), "install: binaries"),
        (tell("kubelet-arguments", "kubelet\n--config\n/etc/own.yaml"), "reads /etc/own.yaml"),
        (lambda made: made.plane.edit(KUBELET_FILE, "maxPods: 77\n", ""), "An upgrade changes maxPods"),
        (lambda made: made.plane.edit(KUBELET_FILE, ": systemd", ": cgroupfs"), "changes cgroupDriver"),
        (lambda made: made.plane.info.update(containerRuntimeVersion="cri-o://1.33.0"), "cri-o://1.33.0"),
        (lambda made: made.plane.info.update(kubeletVersion="v1.33.1"), "The kubelet is v1.33.1"),
        (
            lambda made: made.plane.files.pop("/etc/kubernetes/pki/etcd/ca.key"),
            "has /etc/kubernetes/pki/etcd/",
        ),
        (lambda made: made.edit("kube-proxy", made.endpoint, "lb:1", "kubeconfig.conf"), "It now uses lb:1"),
        (edit_addon, "what kubectl-edit has changed in the pods of coredns"),
    ],
)
def test_what_cannot_be_carried_is_named_without_its_value(run, clean, change, loss):
    change(clean)
    result = run(IMPORT)
    [named] = list_losses(result)
    assert loss in named and "s3cr3t" not in result.output


@pytest.mark.parametrize(
    ("old", "new", "is_own"),
    [
        ("pause:3.10", "pause:3.8", False),
        ("registry.k8s.io/pause", "mirror.test/pause", True),
        ("SystemdCgroup = true", "SystemdCgroup = false", True),
        ("version = 3", "version = 3\nsandbox_mode = ''", False),
        ("size = 16384", "size = 1", True),
        ("version = 3", 'version = 3\n[plugins.x.registry.auth]\npassword = "s3cr3t"\n[y]', True),
    ],
)
def test_containerds_own_configuration_is_kept_from_the_profile(run, clean, old, new, is_own):
    clean.worker.edit(CONTAINERD, old, new)
    clean.worker.said["containerd"] = clean.worker.files[CONTAINERD]
    result = run(IMPORT)
    assert (
        (CONTAINERD in list_files(result, WORKERS)) == is_own == ("containerd has its own" in result.stderr)
    )
    assert CONTAINERD not in list_files(result) and "s3cr3t" not in result.output


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (
            SOURCE,
            "deb [arch=amd64 signed-by=/k.gpg] https://mirror.test/core:/stable:/v1.33/deb/ / # ours\r\n",
        ),
        (
            "/etc/apt/sources.list.d/k8s.sources",
            "Types: deb\nURIs: https://mirror.test/core:/stable:/v1.33/deb/\nSuites: /\nSigned-By: /k.gpg\n",
        ),
        (
            "/etc/yum.repos.d/kubernetes.repo",
            "[old]\nenabled=0\nbaseurl=https://old.test/v1.33/\n"
            "[kubernetes]\nbaseurl=https://mirror.test/core:/stable:/v1.33/deb/\ngpgkey=file:///k.gpg\n",
        ),
    ],
)
def test_a_mirror_of_packages_is_carried_with_its_key(run, clean, path, text):
    del clean.plane.files[SOURCE]
    clean.plane.files |= {path: text, "/k.gpg": SIGNING_KEY}
    mirror = read(run(IMPORT))["HostProfile/demo"]["spec"]["mirrors"]["packages"]
    assert mirror["url"] == "https://mirror.test/core:/stable:/{minor}/deb/"
    assert base64.b64decode(mirror["key"].splitlines()[2]) == SIGNING_KEY


def test_a_kubelets_file_as_people_save_it_gives_the_same_manifests(run, clean):
    plain = run(IMPORT).stdout
    text = clean.worker.files[KUBELET_FILE].replace("maxPods: 77", "maxPods: 1  # too few") + "maxPods: 77\n"
    clean.worker.files[KUBELET_FILE] = f"\ufeff---\n{text}---\n".replace("\n", "\r\n")
    assert run(IMPORT).stdout == plain


def test_control_planes_that_differ_keep_what_is_their_own(run, clean):
    other = clean.clone(clean.plane, "cp-1")
    other.edit(KUBELET_FILE, "podPidsLimit: 4321", "podPidsLimit: 1")
    other.edit(KUBELET_FLAGS, '="', '="--v=4 ')
    other.edit("/etc/kubernetes/audit/policy.yaml", "None", "Metadata")
    other.edit(
        f"{MANIFESTS}/etcd.yaml",
        "--initial-cluster=",
        "--initial-cluster-state=existing\n    - --initial-cluster=a,",
    )
    other.edit(API_SERVER, "--secure-port", "--profiling=false\n    - --secure-port")
    result = run(IMPORT)
    assert [loss.partition(" in /")[0][:62] for loss in list_losses(result)] == [
        "cp-1: An upgrade undoes the edits to --profiling",
        "cp-1: It differs from the control plane's manifests in --v, /e",
        "cp-0, cp-1: An upgrade changes podPidsLimit",
    ]
    assert read(result)[PLANE]["spec"]["replicas"] == 3


def test_an_addon_that_was_removed_is_not_brought_back(run, clean):
    clean.lists[DAEMON_SETS].clear()
    result = run(IMPORT)
    assert [*read(result)[PLANE]["metadata"]["annotations"]] == [
        "controlplane.cluster.x-k8s.io/skip-kube-proxy"
    ]
    assert read_config(result)["initConfiguration"]["skipPhases"] == ["addon/kube-proxy"]
    assert list_losses(result) == []

    clean.edit("kubeadm-config", VERSION, "v1.31.4")
    clean.plane.edit(API_SERVER, VERSION, "v1.31.4")
    assert "before v1.32 installs kube-proxy again" in list_losses(run(IMPORT))[-1]


def test_a_folder_of_network_plugins_that_is_only_debians_default_is_kept(run, clean):
    for name in ("containerd", "containerd-default"):
        clean.worker.said[name] += "[plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = '/usr/lib/cni'\n"
    assert CONTAINERD in list_files(run(IMPORT), WORKERS)


def test_patches_and_eviction_that_is_turned_off_are_carried(run, clean):
    clean.worker.files[KUBELET_FILE] += "evictionHard: {}\n"
    for name in ("etcd+json.json", "kubeletconfiguration-profile+merge.json"):
        clean.plane.files[f"/etc/kubernetes/patches/{name}"] = "[]"
    result = run(IMPORT)
    assert read(result)["HostProfile/demo-workers"]["spec"]["kubelet"] == {"maxPods": 77, "evictionHard": {}}
    assert [path for path in list_files(result) if "/patches/" in path] == [
        "/etc/kubernetes/patches/etcd+json.json"
    ]
    assert read_config(result)["joinConfiguration"]["patches"] == {"directory": "/etc/kubernetes/patches"}


def test_control_planes_with_different_keys_are_refused(run, clean):
    other = clean.clone(clean.plane, "cp-1")
    other.files |= {path: text for path, text in make_keys()[1].items() if "/sa." in path}
    assert "differ in /etc/kubernetes/pki/sa.pub" in run(IMPORT, expect=1).stderr


def test_a_virtual_ip_that_an_earlier_store_has_set_up_is_kept(run, clean):
    clean.plane.said["virtual-ip"] = "enabled"
    assert read(run(IMPORT))["Cluster/demo"]["metadata"]["annotations"]["bootstrap-api/virtual-ip"] == "true"


def test_a_cluster_with_no_endpoint_gets_its_api_servers_address(run, clean):
    clean.edit("kubeadm-config", f"controlPlaneEndpoint: {clean.endpoint}\n", "")
    result = run(IMPORT)
    assert read(result)["Cluster/demo"]["spec"]["controlPlaneEndpoint"] == {
        "host": "192.0.2.11",
        "port": 6443,
    }
    assert "no other control plane can join" in result.stderr
