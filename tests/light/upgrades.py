"""A site whose cluster starts one minor version back, and what its stories look at."""

import json
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.e2e.service import ROOT, until
from tests.guests.building import cached, run
from tests.guests.images import build_registry
from tests.guests.network import VIRTUAL_IP
from tests.guests.packages import build_repository
from tests.guests.signing import build_key
from tests.guests.site import CLUSTER
from tests.light.operator import Operator
from tests.light.site import LightSite

OLD_VERSION = "v1.33.4"
FILE = f"{CLUSTER}.yaml"
RELEASE_0_2_0 = "83848e58bb97672137fcc17986e5d61d189b7373"
LONGEST_OUTAGE = 10  # seconds, as the manual promises
LONG = 1800  # seconds, for a whole update


@cached
def build_both_registries(folder, *registries):
    """Every etcd here is Debian's 3.5, also under the tag of the last one before 3.6."""
    for registry in registries:
        run("cp", "--archive", "--link", "--force", f"{registry}/.", folder)
    run("cp", folder / "etcd/manifests/3.5.21-0", folder / "etcd/manifests/3.5.26-0")


@cached
def build_release(folder, commit):
    """The source of an earlier release, with the web server that it ran on."""
    run("sh", "-c", f'git archive {commit} | tar -x -C "$0"', folder, cwd=ROOT)
    [pin] = (line for line in (folder / "requirements.txt").read_text().split() if "gunicorn" in line)
    run(sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, pin)


class UpgradeSite(LightSite):
    version = OLD_VERSION

    def __init__(self, folder, programs):
        super().__init__(folder, programs)
        old, published = Path(os.environ["KUBEADM_1_33"]).resolve().parent, self._published
        key = build_key("Kubernetes stand-in")
        published["kubernetes/v1.33/deb"] = build_repository(old, OLD_VERSION, published["debian"], key)
        published["v2"] = build_both_registries(published["v2"], build_registry(old, OLD_VERSION))


class Keeper(Operator):
    """An operator who keeps a cluster by editing the one file that `new` wrote."""

    def create_cluster(self, control_planes, workers, mirrors=None):
        """Returns the hosts by name, once all Nodes are Ready."""
        site = self.site
        (self.folder / "network.yaml").write_text(site.read_network_plugin())
        endpoint = f"{VIRTUAL_IP}:6443 --virtual-ip" if control_planes > 1 else "192.0.2.11:6443"
        options = f"--control-planes {control_planes} --workers {workers} --version {site.version}"
        self.run(f"bootstrap-api new {CLUSTER} --endpoint {endpoint} {options} --addon network.yaml >{FILE}")
        with self.applying() as objects:
            objects["HostProfile"]["spec"] = site.confine_profile(
                {"mirrors": mirrors or site.describe_mirrors()}
            )
        fleets = {f"cp-{n}": "control-plane" for n in range(control_planes)}
        fleets |= {f"worker-{n}": "workers" for n in range(workers)}
        for name, fleet in fleets.items():
            self.run(
                f"bootstrap-api machine add {name} --cluster {CLUSTER} --from {CLUSTER}-{fleet} "
                f">{name}.user-data"
            )
        hosts = {name: self.boot(name) for name in fleets}
        self.run(f"bootstrap-api wait {CLUSTER}")
        for host in hosts.values():
            site.wait_for_node(host)
        return hosts

    @contextmanager
    def applying(self):
        with self.edit(FILE) as objects:
            yield objects
        self.run(f"bootstrap-api apply {FILE}")

    def list_operations(self):
        return self.site.call("GET", "/apis/bootstrap-api/v1/namespaces/default/operations").json()["items"]

    def find_latest(self, type_="Update"):
        own = [each for each in self.list_operations() if each["spec"]["type"] == type_]
        return max(own, key=lambda each: int(each["metadata"]["resourceVersion"]), default=None)

    def wait_for_end(self, type_="Update"):
        """Returns the latest operation's status once it has ended, and prints its steps."""
        operation = self.wait_until(lambda status: "finishedAt" in status, type_)
        print(self.run(f"bootstrap-api operation show {operation['metadata']['name']}"))
        return operation["status"]

    def assert_done(self, type_="Update"):
        """Returns the latest operation's status once it has succeeded, and has left no cordon."""
        status = self.wait_for_end(type_)
        assert status["phase"] == "Succeeded", status["message"]
        assert not [node for node in self.get("nodes") if node["spec"].get("unschedulable")]
        return status

    def find_machine(self, name):
        return self.site.machine(self.list_machines()[name]["name"])

    def wait_until(self, test, type_="Update"):
        def find():
            time.sleep(0.5)
            operation = self.find_latest(type_)
            return operation and test(operation["status"]) and operation

        return until(find, f"the {type_}", LONG)

    def get(self, arguments):
        return json.loads(self.kubectl(f"get {arguments} -o json"))["items"]

    def list_versions(self):
        """Returns the versions of the kubelets, and of the images of Kubernetes' own programs that run."""
        images = [
            status["image"]
            for pod in self.get("pods -n kube-system")
            for status in pod["status"]["containerStatuses"]
            if "/kube-" in status["image"]
        ]
        kubelets = {node["status"]["nodeInfo"]["kubeletVersion"] for node in self.get("nodes")}
        return kubelets | {image.rpartition(":")[2] for image in images}

    def read_kubelet_settings(self, node):
        return self.site.wait_for_object(f"/api/v1/nodes/{node}/proxy/configz")["kubeletconfig"]


def raise_version(objects, version):
    objects["KubeadmControlPlane"]["spec"]["version"] = version
    objects["MachineDeployment"]["spec"]["template"]["spec"]["version"] = version


def find_api_server(objects):
    """Returns the API server's settings, for editing."""
    spec = objects["KubeadmControlPlane"]["spec"].setdefault("kubeadmConfigSpec", {})
    return spec.setdefault("clusterConfiguration", {}).setdefault("apiServer", {})
