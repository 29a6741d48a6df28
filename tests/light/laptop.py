"""An operator's laptop behind NAT. It reaches the sshd of some hosts, and nothing reaches it.

A story takes the fixture `laptop`, whose `site` runs no service:

    worker, cp = laptop.boot("worker-0"), laptop.boot("cp-0")    # stock hosts, with no user-data
    laptop.admit(worker, "debian")                               # returns "debian@192.0.2.11"
    laptop.admit(cp, "root", bastion=worker)
    laptop.run("bootstrap-api up demo.yaml")
"""

import json
import os
import shlex
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tests.e2e.service import clean_environment
from tests.guests.building import run, write
from tests.guests.network import SUBNET, SUBNET_6, enter_network
from tests.guests.site import CLUSTER, VERSION, find_condition
from tests.light.host import PATIENCE
from tests.light.operator import Operator
from tests.light.site import LightSite
from tests.light.upgrades import FILE, UpgradeSite
from tests.relays import relay


class Laptop(Operator):
    """Has a network namespace with only loopback, a data folder of its own, and no standing service."""

    def __init__(self, site):
        self.site, self.folder = site, site.folder / "laptop"
        self.data, self._relayed, self._bastions = self.folder / "data", [], {}
        self.install(site.program)
        # `ssh` takes its home from /etc/passwd, and not from $HOME.
        ssh = f'#!/bin/sh\nexec {shutil.which("ssh")} -F {self.folder}/ssh/config "$@"\n'
        write(self.folder / "bin/ssh", ssh, 0o755)
        self.known_hosts, key = self.folder / "ssh/known_hosts", self.folder / "ssh/key"
        write(key.with_name("config"), f"IdentityFile {key}\nUserKnownHostsFile {self.known_hosts}\n")
        run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", key)
        self._environment = clean_environment(
            PATH=f"{self.folder}/bin:{os.environ['PATH']}",
            HOME=str(self.folder),
            BOOTSTRAP_API_DATA_DIR=str(self.data),
            BOOTSTRAP_API_WORKLOAD_NETWORKS=f"{SUBNET},{SUBNET_6}",
        )
        hold = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo && read -r _ || :"]
        holder = site.keep(subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        holder.stdout.readline()
        self._network = Path(f"/proc/{holder.pid}/ns/net")

    def install(self, program):
        """Makes `bootstrap-api` run this command."""
        script = f'#!/bin/sh\nexec {shlex.join(map(str, program))} "$@"\n'
        write(self.folder / "bin/bootstrap-api", script, 0o755)

    def start(self, script, **options):
        """Starts shell commands, and returns their process."""
        options = {"cwd": self.folder, "env": self._environment, "stdin": subprocess.DEVNULL, **options}
        return subprocess.Popen(["nsenter", f"--net={self._network}", "bash", "-euc", script], **options)

    def try_run(self, script):
        with self.start(script, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                output, errors = process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        return subprocess.CompletedProcess(script, process.returncode, output, errors)

    def kubectl(self, arguments):
        """Runs kubectl on the site's own network, since the laptop has no route to the API server."""
        file = self.folder / "workload.kubeconfig"
        if not file.exists():
            file.write_text(self.site.fetch_kubeconfig())
        return run("kubectl", "--kubeconfig", file, *shlex.split(arguments))

    def boot(self, name):
        return self.site.boot(name, "")

    def admit(self, host, user="root", *, bastion=None, password=None):
        """Lets the laptop log in as `root`, or as `debian` with sudo. Returns the destination."""
        host.wait_for_cloud_init()
        key = (self.folder / "ssh/key.pub").read_text().strip()
        host.run(f"echo '{key}' >>~{user}/.ssh/authorized_keys")
        if password:
            host.run(f"echo {user}:{password} | chpasswd; sed -i s/NOPASSWD:// /etc/sudoers.d/*")
        with self.known_hosts.open("a") as file:
            file.write(f"{host.address} {host.read('/etc/ssh/ssh_host_ed25519_key.pub')}")
        if bastion:
            with (self.folder / "ssh/config").open("a") as file:
                file.write(f"Host {host.address}\nProxyJump {self._bastions[bastion]}\n")
        else:
            self._relay(host.address)
        self._bastions[host] = f"{user}@{host.address}"
        return self._bastions[host]

    def describe_cluster(self, control_planes, workers, version=VERSION, options=""):
        """Writes FILE with `new` for these destinations, and points its profile at the site's mirror."""
        (self.folder / "network.yaml").write_text(self.site.read_network_plugin())
        options += "".join(f" --control-plane-host {each}" for each in control_planes)
        options += "".join(f" --worker-host {each}" for each in workers)
        self.run(f"bootstrap-api new {CLUSTER} --version {version} --addon network.yaml {options} >{FILE}")
        self.use_mirror()

    def use_mirror(self):
        with self.edit(FILE) as objects:
            objects["HostProfile"]["spec"] = self.site.confine_profile(
                {"mirrors": self.site.describe_mirrors()}
            )

    def up(self, options="", expect=0):
        """Returns all that `up` has printed."""
        began, done = time.monotonic(), self.try_run(f"bootstrap-api up {FILE} {options} 2>&1")
        print(f"$ up {options}\n{done.stdout}({time.monotonic() - began:.1f} s)")
        assert done.returncode == expect and "Traceback" not in done.stdout
        return done.stdout

    def list_nodes(self):
        """Returns each Ready Node's version."""
        return {
            node["metadata"]["name"]: node["status"]["nodeInfo"]["kubeletVersion"]
            for node in json.loads(self.kubectl("get nodes -o json"))["items"]
            if find_condition(node, "Ready").get("status") == "True"
        }

    def cut_connections(self):
        """Breaks every SSH connection, as a change of network does."""
        while self._relayed:
            with suppress(OSError):
                self._relayed.pop().shutdown(socket.SHUT_RDWR)

    def _relay(self, address):
        """Answers at the host's port 22 in the laptop's namespace, and dials the host in the site's."""
        with enter_network(self._network):
            run("ip", "address", "add", address, "dev", "lo")
            listener = self.site.keep(socket.create_server((address, 22)))

        def accept():
            with suppress(OSError):
                while near := listener.accept()[0]:
                    try:
                        far = socket.create_connection((address, 22))
                    except OSError:
                        near.close()
                        continue
                    self._relayed += [near, far]
                    for end in (near, far):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    relay(near, far)

        threading.Thread(target=accept, daemon=True).start()


class LaptopSite(LightSite):
    has_service = False

    @cached_property
    def laptop(self):
        return Laptop(self)

    def fetch_kubeconfig(self):
        return self.laptop.run(f"bootstrap-api kubeconfig {CLUSTER}")


class UpgradeLaptopSite(UpgradeSite, LaptopSite):
    """Its mirror also has the minor version before."""
