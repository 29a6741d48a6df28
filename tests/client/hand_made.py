"""A cluster that was made by hand, as `import` sees it: real facts, behind stand-ins for SSH and its API."""

import copy
import functools
import json
import shlex
import uuid
from pathlib import Path
from types import SimpleNamespace

import yaml

from bootstrap_api import pki
from bootstrap_api.client.importing.facts import CONFIG_MAPS, LISTS, NODES
from bootstrap_api.client.ssh.connection import SshError
from bootstrap_api.render.profile.programs import read_template
from bootstrap_api.schema.formats import encode_base64
from tests.stand_in import KUBEADM_CONFIG

IMPORT = "import demo --ssh debian@192.0.2.11"
PLANE = "KubeadmControlPlane/demo-control-plane"
VERSION = "v1.33.4"
MANIFESTS = "/etc/kubernetes/manifests"
API_SERVER, SCHEDULER = f"{MANIFESTS}/kube-apiserver.yaml", f"{MANIFESTS}/kube-scheduler.yaml"
KUBELET_FILE, KUBELET_FLAGS = "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env"
_SURVEYED = (
    *("/var/lib/kubelet/", "/etc/default/", "/etc/systemd/", MANIFESTS, "/etc/kubernetes/patches/"),
    *("/etc/containerd/", "/etc/apt/sources", "/etc/yum.repos.d/"),
)


@functools.cache
def _read_facts():
    return yaml.load(Path(__file__).with_name("made_by_hand.yaml").read_text(), yaml.CSafeLoader)


def make_keys():
    pairs = {name: pki.generate_ca(name, 1000, "ECDSA-P256") for name in ("ca", "etcd/ca", "front-proxy-ca")}
    files = {
        f"{name}.{end}": text
        for name, p in pairs.items()
        for end, text in (("crt", p.certificate), ("key", p.key))
    }
    account = pki.generate_service_account_keys("ECDSA-P256")
    files |= {"sa.pub": account.certificate, "sa.key": account.key}
    return pairs["ca"], {f"/etc/kubernetes/pki/{name}": text for name, text in files.items()}


class FakeHost:
    def __init__(self, node, said, files):
        self.node, self.said, self.files = node, said, files
        self.name, self.destination = node["metadata"]["name"], f"debian@{self.address}"

    @property
    def address(self):
        return self.node["status"]["addresses"][0]["address"]

    @property
    def info(self):
        return self.node["status"]["nodeInfo"]

    def edit(self, path, old, new):
        assert old in self.files[path]
        self.files[path] = self.files[path].replace(old, new)

    def send(self, *paths):
        for path, content in self.files.items():
            if any(f"{path}/".startswith(f"{each}/") for each in paths):
                encoded = "-" if content is None else encode_base64(content)
                yield f"file {encode_base64(path)} 600 root:root {encoded}"


class HandMade:
    """It has the control plane `cp-0` and the worker `plain`. It is also what `SshHosts()` returns."""

    def __init__(self, workload=None):
        self.workload, self.endpoint = workload, f"127.0.0.1:{workload.port if workload else 6443}"
        facts = copy.deepcopy(_read_facts())
        self.lists, self.hosts = facts["lists"], {}
        for node, host in zip(self.lists[NODES], facts["hosts"].values(), strict=True):
            self.hosts[node["metadata"]["name"]] = FakeHost(node, **host)
            host["files"]["/etc/apt/sources.list.d/kubernetes.list"] = (
                "deb [signed-by=/etc/apt/keyrings/k.gpg] https://pkgs.k8s.io/core:/stable:/v1.33/deb/ /\n"
            )
            del host["files"]["/etc/apt/sources.list.d/docker.list"]
        self.plane, self.worker = self.hosts.values()
        self.ca, keys = make_keys()
        self.plane.files |= keys
        self.edit("kubeadm-config", "192.0.2.11:6443", self.endpoint)
        self.edit("kube-proxy", "192.0.2.11:6443", self.endpoint, "kubeconfig.conf")
        if workload:
            self._answer, workload.answer = workload.answer, self._answer_with_lists
            workload.start(self.ca)

    def undo_edits(self):
        self.plane.files[SCHEDULER] = self.plane.said["rendered/kube-scheduler.yaml"]
        return self

    def clone(self, source, name):
        """Adds a host that is like another, at the next address."""
        text = json.dumps([source.node, source.said, source.files])
        text = text.replace(source.address, f"192.0.2.{11 + len(self.hosts)}").replace(source.name, name)
        host = self.hosts[name] = FakeHost(*json.loads(text))
        host.node["metadata"]["uid"] = host.info["bootID"] = host.said["boot-id"] = str(uuid.uuid4())
        self.lists[NODES].append(host.node)
        self._publish()
        return host

    def find(self, name, path=CONFIG_MAPS):
        return next(each for each in self.lists[path] if each["metadata"]["name"] == name)

    def edit(self, config_map, old, new, key=None):
        data = self.find(config_map)["data"]
        key = key or next(iter(data))
        assert old in data[key]
        data[key] = data[key].replace(old, new)
        self._publish()

    def _publish(self):
        if not self.workload:
            return
        data = dict(self.find("kubeadm-config")["data"])
        self.workload.objects[KUBEADM_CONFIG] = {"metadata": {"resourceVersion": "1"}, "data": data}
        self.workload.nodes = {name: host.node for name, host in self.hosts.items()}
        self.workload.servers = {
            n: VERSION for n, h in self.hosts.items() if f"{MANIFESTS}/etcd.yaml" in h.files
        }

    def _answer_with_lists(self, method, path, query, *rest):
        if path in LISTS and not query:
            return 200, {"items": self.lists[path]}
        return self._answer(method, path, query, *rest)

    def __enter__(self):
        self.open, self.failed = {}, {}
        return self

    def __exit__(self, *_):
        pass

    def connect(self, destinations):
        for destination in destinations:
            if host := next((each for each in self.hosts.values() if each.destination == destination), None):
                self.open[destination] = host
            else:
                self.failed[destination] = SshError("SSH failed: no route to host.")

    def for_each(self, work):
        return {
            destination: work(
                SimpleNamespace(destination=destination, run=functools.partial(self._run, host))
            )
            for destination, host in self.open.items()
        }

    def _run(self, host, script, timeout):
        """Answers the calls that follow survey.sh's functions."""
        call, *words = shlex.split(script.removeprefix(read_template("../import/survey.sh")))
        said, lines = host.said, []
        if call == "survey_host":
            lines = host.send(*(path for path in host.files if path.startswith(_SURVEYED)))
        elif call == "get":
            said = {path: json.dumps({"items": self.lists[path]}) for path in words if path != "get"}
        else:
            lines = host.send(*words)
        return "\n".join([*lines, *(f"fact {name} {encode_base64(text)}" for name, text in said.items())])


def read(result):
    documents = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in documents}


def read_config(result, key=PLANE):
    spec = read(result)[key]["spec"]
    return spec.get("kubeadmConfigSpec") or spec["template"]["spec"]


def list_losses(result):
    return [line.partition("over: ")[2] for line in result.stderr.splitlines() if "Not carried over" in line]


def list_files(result, key=PLANE):
    return {file["path"]: file for file in read_config(result, key).get("files", ())}


def edit_pod(old, new):
    return lambda made: made.plane.edit(API_SERVER, old, new)


def add_file(path, text):
    return lambda made: made.plane.files.update({path: text})
