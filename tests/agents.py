"""A cluster whose hosts have agents, which a test plays through the routes that real ones call."""

import base64
import hashlib
import re
import secrets

from bootstrap_api.render.agent.program import digest_agent
from tests.clients import (
    QUICK_KEYS,
    VERSION,
    Host,
    condition,
    control_plane,
    manifest,
    observe,
    send,
    work,
    worker_fleet,
    workers_template,
)
from tests.control_plane import files_in
from tests.stand_in import ADDRESS

OPTIONS = {"bootstrap-api/profile": "stock", "bootstrap-api/delivery": "stub", "bootstrap-api/agent": "true"}
OPTIONS["bootstrap-api/snapshots"] = "off"  # there is no etcd
COMPONENTS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


def post(path, body=b"", expect=204):
    reply = send("POST", path, body, content_type="text/plain")
    assert reply.status_code == expect, reply.content
    return reply


def read_work(text):
    *lines, last = text.splitlines()
    assert last == "end", text
    return {
        name: base64.b64decode(code).decode() for name, _, code in (each.partition(" ") for each in lines)
    }


class Agent:
    def __init__(self):
        self.credential = "a" + secrets.token_hex(32)
        self.path, self.digest = (
            f"/boot/{self.credential}/",
            hashlib.sha256(self.credential.encode()).hexdigest(),
        )

    def enrol(self, boot_path, expect=204):
        return post(f"{boot_path}enrol?digest={self.digest}", expect=expect)

    def tell_facts(self, *lines, program=None):
        post(f"{self.path}facts", "\n".join([f"program {program or digest_agent()}", *lines]))

    def fetch(self, query="", expect=200):
        """Returns the values of its work, which are none if it has none."""
        reply = send("GET", f"{self.path}work{query}")
        assert reply.status_code == expect, reply.content
        return read_work(reply.content.decode()) if expect == 200 else {}

    def report(self, values, state, output="", expect=204):
        return post(f"{self.path}result?id={values['id']}&state={state}", output, expect)


class Site:
    """Two of three control planes, and two workers. A step that succeeds changes the cluster as it would."""

    def __init__(self, api, workload, version=VERSION):
        self.api, self.workload, self.agents, self.names, self.boots = api, workload, {}, {}, {}
        self.version, self.etcd, self.done = version, {}, []
        self._answer, workload.answer = workload.answer, self._answer_with_pods
        api.patch("Cluster", "demo", {"metadata": {"annotations": OPTIONS}})
        self.apply()
        self.boot("cp-0", "KubeadmControlPlane/kcp")
        self.boot("cp-1", "KubeadmControlPlane/kcp")
        self.boot("w-0", "MachineDeployment/md")
        self.boot("w-1", "MachineDeployment/md")

    def apply(self, version=None, profile=None, plane=None, workers=None, workers_version=None, query=""):
        version = version or self.version
        return self.api.apply(
            manifest("HostProfile", "stock", profile or {}),
            control_plane(3, version=version, kubeadmConfigSpec={**QUICK_KEYS, **(plane or {})}),
            workers_template(**(workers or {})),
            worker_fleet(version=workers_version or version),
            query=query,
        )

    def boot(self, name, fleet):
        answer, workload, is_plane = self.api.claim(name, fleet), self.workload, "Plane" in fleet
        host, agent = Host(answer["bootstrap"]), Agent()
        self.names[name], self.agents[name], self.boots[name] = (
            answer["machine"]["metadata"]["name"],
            agent,
            host,
        )
        data = host.get("data")
        assert "agent.sh install" in (data + str(files_in(data)) if data.startswith("{") else data)
        files = host.get("kubeadm")
        agent.enrol(host.path)
        if not workload.started:
            workload.start(self.api.key_pair("demo-ca"))
            workload.set_version(self.version)
        else:
            workload.add_request(re.search(r"[a-z0-9]{6}\.[a-z0-9]{16}", files)[0], name)
        workload.add_node(name, control_plane=is_plane)
        workload.report_node(name, version=self.version, bootID="first")
        if is_plane:
            workload.servers[name], self.etcd[name] = self.version, "registry.example/etcd:3.5.21-0"
        host.report({"result": "success"})
        work()
        observe()
        agent.tell_facts()
        assert agent.fetch() == {} and self.machine(name)["status"]["nodeRef"] == {"name": name}

    def _answer_with_pods(self, method, path, query, *rest):
        found = re.search(r"component=([\w-]+)", str(query))
        if not found:
            return self._answer(method, path, query, *rest)
        images = (
            self.etcd
            if found[1] == "etcd"
            else {n: f"r/server:{v}" for n, v in self.workload.servers.items()}
        )
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        specs = ({"nodeName": node, "containers": [{"image": image}]} for node, image in images.items())
        addresses = self.workload.server_addresses
        marks = ({"annotations": {ADDRESS: addresses.get(node, "")}} for node in images)
        pods = [{"metadata": m, "spec": s, "status": status} for m, s in zip(marks, specs, strict=True)]
        return 200, {"metadata": {}, "items": pods}

    def machine(self, name):
        return self.api.get("Machine", self.names[name])

    def up_to_date(self, name):
        return condition(self.machine(name), "UpToDate")

    def operations(self):
        return sorted(
            self.api.get("Operation")["items"], key=lambda each: int(each["metadata"]["resourceVersion"])
        )

    def status(self):
        """That of the operation which has changed last."""
        return self.operations()[-1]["status"]

    def plan(self):
        return [(step["name"], step.get("host")) for step in self.status().get("steps", ())]

    def list_work(self):
        """Returns the work that is waiting, by host."""
        work()
        return {name: values for name, agent in self.agents.items() if (values := agent.fetch())}

    def succeed(self, name, values):
        self.done.append((name, values))
        self.agents[name].report(values, "running")
        self.change_cluster(name, values)
        self.agents[name].report(values, "success")

    def change_cluster(self, name, values):
        facts = self.workload.nodes[name]["status"]["nodeInfo"]
        if values["step"] == "etcd":
            self.etcd[name] = values["etcd-image"]
        elif values["step"] == "reboot":
            facts["bootID"] = values["id"]
        elif values.get("upgrade") and values.get("kubelet"):
            facts["kubeletVersion"] = values["upgrade"]
        elif values.get("upgrade"):
            self.workload.servers[name] = values["upgrade"]

    def finish(self):
        """Lets every step succeed. Returns the operation's status."""
        while waiting := self.list_work() or self.list_work():
            for name, values in waiting.items():
                self.succeed(name, values)
        work()
        return self.status()
