"""A site with no internet: the service, a mirror and guests on one bridge."""

import base64
import re
import subprocess
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import requests
import yaml

from tests.control_plane import Client, ControlPlane
from tests.e2e.service import MANAGE, Service
from tests.guests import mirror
from tests.guests.building import run
from tests.guests.guest import Guest, wait_for
from tests.guests.image import SUITE, build_image
from tests.guests.images import SHELL_IMAGE, build_registry, list_images
from tests.guests.network import HOST, SUBNET, SUBNET_6, closed_network
from tests.guests.packages import build_archive, build_repository
from tests.guests.signing import build_key

VERSION = "v1.34.3"
CLUSTER = "demo"
POD_SUBNET = "10.244.0.0/16"
PACKAGES_PATH = f"kubernetes/{VERSION.rpartition('.')[0]}/deb"

STUB = {"bootstrap-api/delivery": "stub"}
PROFILE = {"bootstrap-api/profile": "stock"}

_SHORTCUTS = "/v1/namespaces/default"
_OBJECTS = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default"


def find_condition(document, kind):
    conditions = document.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == kind), {})


class Site:
    """Inside `with Site(...)`, this thread and all that it starts can reach only the bridge and loopback."""

    suite, host_class, program = SUITE, Guest, MANAGE
    has_service = True
    build_image = staticmethod(build_image)

    def __init__(self, folder, programs):
        """Builds what is not cached, which needs the machine's own network. `programs` holds Kubernetes'."""
        self.folder, self.programs, self.guests = folder, programs, []
        debian_key, kubernetes_key = build_key("Debian stand-in"), build_key("Kubernetes stand-in")
        self.image = self.build_image(f"{mirror.URL}/debian", debian_key)
        archive = build_archive(self.suite, self.image, debian_key)
        self._published = {
            "debian": archive,
            PACKAGES_PATH: build_repository(programs, VERSION, archive, kubernetes_key),
            "v2": build_registry(programs, VERSION),
        }
        self.packages_key = (kubernetes_key / "public.asc").read_text()
        self.registry = list_images(programs, VERSION)[0].partition("/")[0]  # kubeadm's default

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self._cleanup.enter_context(closed_network())
            self.mirror = self._cleanup.enter_context(mirror.Mirror(self.folder / "mirror"))
            for path, target in self._published.items():
                self.mirror.publish(path, target)
            if self.has_service:
                self.serve()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def keep(self, resource):
        """Enters a context manager, which ends with the site."""
        return self._cleanup.enter_context(resource)

    def serve(self, **settings):
        networks = {"BOOTSTRAP_API_WORKLOAD_NETWORKS": f"{SUBNET},{SUBNET_6}"}
        self.service = self.keep(Service(self.folder, self.program, **networks, **settings))
        self.service.url = f"https://{HOST}:{self.service.port}"
        self.restart_service()

    def restart_service(self):
        """Starts it, once the processes of an earlier one have let go of the port."""
        wait_for(lambda: not run("ss", "-Hltn", f"sport = {self.service.port}"), "the service's port")
        self.service.start("--bind", f"{HOST}:{self.service.port}")

    def call(self, method, path, **options):
        reply = self.service.request(method, path, **options)
        assert reply.ok, reply.text
        return reply

    def apply(self, *documents):
        """Applies objects, or YAML texts, as they are."""
        texts = [each if isinstance(each, str) else yaml.safe_dump(each) for each in documents]
        body, headers = "\n---\n".join(texts).encode(), {"Content-Type": "application/yaml"}
        return self.call("POST", "/v1/apply", data=body, headers=headers).json()

    def create_cluster(self, address=HOST, annotations=None):
        spec = {
            "controlPlaneEndpoint": {"host": address, "port": 6443},
            "clusterNetwork": {"pods": {"cidrBlocks": [POD_SUBNET]}},
        }
        kind = {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster"}
        metadata = {"name": CLUSTER, "annotations": annotations, "labels": {"network": "bridge"}}
        self.apply({**kind, "metadata": metadata, "spec": spec})

    def describe_mirrors(self, url=mirror.URL):
        """Returns a HostProfile's `mirrors` for this site."""
        packages = {"url": f"{url}/kubernetes/{{minor}}/deb/", "key": self.packages_key}
        return {"packages": packages, "registries": {self.registry: [url]}}

    def create_profile(self, url=mirror.URL, **spec):
        """Makes the HostProfile that PROFILE names, with mirrors at `url`."""
        spec["mirrors"] = self.describe_mirrors(url)
        kind = {"apiVersion": "bootstrap-api/v1", "kind": "HostProfile"}
        self.apply({**kind, "metadata": {"name": "stock"}, "spec": spec})

    def read_network_plugin(self):
        """Returns the manifest of a network plugin, without which no Node turns Ready."""
        manifest = Path(__file__).with_name("network.yaml").read_text()
        return manifest.replace("BUSYBOX", f"{self.registry}/{SHELL_IMAGE}")

    def create_network_add_on(self):
        named = {"metadata": {"name": "network"}}
        spec = {"clusterSelector": {"matchLabels": {"network": "bridge"}}}
        spec["resources"] = [{"kind": "ConfigMap", "name": "network"}]
        self.apply(
            {
                "apiVersion": "addons.cluster.x-k8s.io/v1beta2",
                "kind": "ClusterResourceSet",
                **named,
                "spec": spec,
            },
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                **named,
                "data": {"network": self.read_network_plugin()},
            },
        )

    def register(self, name, config, role="worker", annotations=None):
        """Registers a Machine and returns its user-data."""
        body = {"name": name, "role": role, "version": VERSION, "config": config}
        body["annotations"] = annotations or {}
        self.call("POST", f"{_SHORTCUTS}/clusters/{CLUSTER}/machines", json=body)
        return self.user_data(name)

    def user_data(self, name):
        path = f"{_SHORTCUTS}/machines/{name}/bootstrap-data"
        return self.call("GET", path, params={"wait": 30}).content.decode()

    def machine(self, name):
        return self.call("GET", f"{_OBJECTS}/machines/{name}").json()

    def cluster(self):
        return self.call("GET", f"{_OBJECTS}/clusters/{CLUSTER}").json()

    def list_steps(self, name):
        """Returns the profile's steps that the Machine's Events name."""
        query = {"fieldSelector": f"involvedObject.name={name},reason=ProfileStep"}
        events = self.call("GET", "/api/v1/namespaces/default/events", params=query).json()["items"]
        return set(re.findall(r"profile/([\w-]+)", " ".join(event["message"] for event in events)))

    def find_report(self, name):
        """Returns the Machine's BootSucceeded condition, if its host has reported either result."""
        condition = find_condition(self.machine(name), "BootSucceeded")
        return condition if condition.get("reason") in ("BootSucceeded", "BootFailed") else None

    def wait_for_report(self, name):
        return wait_for(lambda: self.find_report(name), f"the boot report of {name}")

    def boot(self, name, user_data, **options):
        """Starts a host with the options of its class's `start`, and returns it at once."""
        guest = self.host_class(self.folder / name, name, 11 + len(self.guests))
        self.guests.append(guest)
        self._cleanup.callback(guest.stop)
        guest.start(self.image, user_data, **options)
        return guest

    def start_control_plane(self):
        """Runs the first control plane on this machine, where it costs far less than in a guest.

        The Cluster's endpoint must be HOST. Its Node, cp-0, has no kubelet.
        """
        data = self.register("cp-0", {}, "control-plane", {"bootstrap-api/delivery": "inline"})
        plane = self._cleanup.enter_context(ControlPlane(data, address=HOST, all_controllers=True))
        kubeconfig = f"--kubeconfig={plane.kubeconfig}"
        with (self.folder / "kube-scheduler.log").open("w") as log:
            command = [
                self.programs / "kube-scheduler",
                kubeconfig,
                "--leader-elect=false",
                "--secure-port=0",
            ]
            scheduler = self._cleanup.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self._cleanup.callback(scheduler.kill)
        flags = [f"--kubernetes-version={VERSION}", f"--pod-network-cidr={POD_SUBNET}", kubeconfig]
        run(self.programs / "kubeadm", "init", "phase", "addon", "kube-proxy", *flags)
        return plane

    def fetch_kubeconfig(self):
        return self.call("GET", f"{_SHORTCUTS}/clusters/{CLUSTER}/kubeconfig").text

    @cached_property
    def workload(self):
        """An administrator's client of the workload cluster, from the kubeconfig that the service gives."""
        kubeconfig = yaml.safe_load(self.fetch_kubeconfig())
        cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
        ca, identity = self.folder / "workload-ca.pem", self.folder / "workload-admin.pem"
        ca.write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
        parts = (user["client-certificate-data"], user["client-key-data"])
        identity.write_bytes(b"".join(map(base64.b64decode, parts)))
        return self._cleanup.enter_context(Client(cluster["server"], ca, certificate_file=identity))

    def wait_for_object(self, path, test=bool):
        """Returns the workload cluster's object once it exists and passes `test`. The API may be down."""
        last = None

        def find_object():
            nonlocal last
            with suppress(requests.ConnectionError, requests.Timeout):
                last = self.workload.get(path)
                return last.ok and test(last.json()) and last.json()

        try:
            return wait_for(find_object, path)
        except TimeoutError as error:
            error.add_note(f"The last answer was: {getattr(last, 'text', None)}")
            raise

    def wait_for_node(self, guest):
        """Returns the guest's Node once it is Ready in the guest's present boot."""
        boot_id = guest.read("/proc/sys/kernel/random/boot_id").strip()

        def is_ready(node):
            is_current = node["status"]["nodeInfo"]["bootID"] == boot_id
            return is_current and find_condition(node, "Ready").get("status") == "True"

        return self.wait_for_object(f"/api/v1/nodes/{guest.name}", is_ready)

    def run_pod(self, guest, script):
        """Runs a busybox script in a pod on the guest, and returns its log."""
        own_pods = f"10.244.{guest.address.rpartition('.')[2]}.0/24"
        run("ip", "route", "replace", own_pods, "via", guest.address)  # for this machine's answers to it
        container = {"name": "main", "image": f"{self.registry}/{SHELL_IMAGE}", "args": ["sh", "-ec", script]}
        spec = {
            "containers": [container],
            "restartPolicy": "Never",
            "nodeSelector": {"kubernetes.io/hostname": guest.name},
            "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
        }
        pods = "/api/v1/namespaces/default/pods"
        self.wait_for_object("/api/v1/namespaces/default/serviceaccounts/default")
        pod = self.workload.create(pods, {"metadata": {"generateName": "test-"}, "spec": spec})
        path = f"{pods}/{pod['metadata']['name']}"
        pod = self.wait_for_object(path, lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed"))
        log = self.workload.get(f"{path}/log").text
        assert pod["status"]["phase"] == "Succeeded", (pod["status"], log)
        return log
