"""One light host: a stock system's own systemd, in namespaces, on this machine's kernel."""

import json
import subprocess
from pathlib import Path

from tests.e2e.service import until
from tests.guests.building import run, write
from tests.guests.network import BRIDGE, HOST, HOST_6
from tests.light import cgroups

PATIENCE = 600  # seconds, for any one step
_PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
_DIES_WITH_THE_TEST = ("setpriv", "--pdeathsig", "KILL")
_HOLD_DISK = (
    'mount -t tmpfs -o size=4G,mode=755 tmpfs "$1" && cp -a "$0/." "$1" && echo ready && read -r _ || :'
)
_START = (
    'echo && read -r _ && exec unshare --mount --pid --uts --ipc --cgroup --fork --kill-child sh "$0" "$1"'
)


class LightHost:
    """A host whose addresses end in `number`. Commands enter its namespaces, and need no network."""

    def __init__(self, folder, name, number):
        self.folder, self.name = folder, name
        self.address, self.address_6 = f"{HOST.rpartition('.')[0]}.{number}", f"{HOST_6[:-1]}{number}"
        self.mac, self.link = f"52:54:00:00:00:{number:02x}", f"light{number}"
        self._disk = self._power = self._init = None
        (folder / "root").mkdir(parents=True)

    def start(self, image, user_data):
        """Copies `image` to a new disk in memory, gives it a NoCloud seed, and boots it."""
        command = ["unshare", "--mount", "sh", "-c", _HOLD_DISK, image / "root", self.folder / "root"]
        self._disk = subprocess.Popen(command, **_PIPES)
        assert self._disk.stdout.readline(), "the disk was not made"
        seed = self.path("/var/lib/cloud/seed/nocloud")
        write(seed / "user-data", user_data)
        write(seed / "meta-data", json.dumps({"instance-id": self.name, "local-hostname": self.name}))
        self.power_on()

    def path(self, path):
        """Returns where this machine finds a file of the host's disk, also while the host is off."""
        return Path(f"/proc/{self._disk.pid}/root{self.folder}/root{path}")

    def power_on(self):
        enter = ["nsenter", "--mount", f"--target={self._disk.pid}", "unshare", "--net"]
        script = ["sh", "-c", _START, Path(__file__).with_name("start.sh"), self.folder / "root"]
        self._power = subprocess.Popen([*_DIES_WITH_THE_TEST, *enter, *script], **_PIPES)
        self._power.stdout.readline()
        self._cgroups = cgroups.confine(pid := self._power.pid)
        peer = f"peer name eth0 address {self.mac} netns {pid}"
        run(*f"ip link add {self.link} master {BRIDGE} up type veth {peer}".split())
        # The addresses have a lifetime, as those from DHCP and from a router do.
        lease = "dev eth0 valid_lft 864000 preferred_lft 864000"
        network = f"""
            link set lo up
            link set eth0 up
            address add {self.address}/24 {lease}
            address add {self.address_6}/64 nodad {lease}
            route add default via {HOST}
            route add default via {HOST_6}
        """
        run("nsenter", "--net", f"--target={pid}", "ip", "-batch", "-", input=network)
        print(file=self._power.stdin, flush=True)
        self._init = until(self._find_init, f"systemd on {self.name}", PATIENCE)

    def _find_init(self):
        assert self._power.poll() is None, f"{self.name} did not start"
        for pid in Path(f"/proc/{self._power.pid}/task/{self._power.pid}/children").read_text().split():
            if Path(f"/proc/{pid}/root/run/systemd/private").exists() and self._is_walled_in(pid):
                return pid
        return None

    def _is_walled_in(self, pid):
        """Until `pivot_root`, a command that entered the namespaces would see this machine's files."""
        return Path(f"/proc/{pid}/root").samefile(self.path(""))

    def cut_power(self):
        """The host says nothing more on the network, and keeps its disk. A repeat is safe."""
        if self._power:
            subprocess.run(["ip", "link", "delete", self.link], capture_output=True)
            self._power.kill()
            self._power.communicate()
            self._power = self._init = None
            cgroups.remove(self._cgroups)

    @property
    def is_on(self):
        return bool(self._init)

    @property
    def has_shut_down(self):
        """In its namespaces a reboot only ends systemd."""
        return self._power.poll() is not None

    def holds(self, address):
        return bool(self.run(f"ip -o address show to {address}"))

    def reboot(self):
        self.cut_power()
        self.power_on()

    def stop(self):
        """Cuts the power and destroys the disk. A repeat is safe."""
        self.cut_power()
        if self._disk:
            self._disk.communicate()
            self._disk = None

    def run(self, script, *, check=True):
        """Runs a shell script as root, behind the same walls as systemd. Returns its output and errors."""
        assert self._init, f"{self.name} is off"
        walls = ["setpriv", "--bounding-set", "-sys_time,-sys_module,-sys_rawio,-sys_boot"]
        done = subprocess.run(
            ["nsenter", "--all", f"--target={self._init}", *walls, "/bin/sh", "-ec", f"exec 2>&1\n{script}"],
            env={"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/opt/bin", "HOME": "/root"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE,
        )
        output = done.stdout + done.stderr
        assert not check or done.returncode == 0, f"`{script}` failed on {self.name}:\n{output}"
        return done.stdout

    def read(self, path):
        return self.run(f"cat {path}")

    def wait_for_cloud_init(self):
        """Waits until cloud-init has ended, well or badly, and returns the warnings in its log."""
        self.run("until [ -e /run/cloud-init/result.json ]; do sleep 0.5; done")
        return [line for line in self.read("/var/log/cloud-init.log").splitlines() if "[WARNING]" in line]

    def console(self):
        """Returns the ends of the logs that explain a failure."""
        if not self._init:
            return f"{self.name} is off."
        logs = "journalctl --no-pager -n 60; echo; tail -n 60 /var/log/cloud-init-output.log"
        return self.run(logs, check=False)
