"""`up` against a script that follows kubeadm's manual host by host: a new cluster, and its upgrade.

The two take turns, each on new stock light hosts, until all Nodes are Ready at the version. `up` works
through SSH and sets up a virtual IP for several control planes, while the script enters each host directly
and names the first as the endpoint. To upgrade, `up` also takes a snapshot and raises etcd in two steps.
Needs root, cgroup v1 and `source .ci/env`.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.guests.building import run
from tests.guests.network import VIRTUAL_IP
from tests.guests.site import VERSION
from tests.light.by_hand import ByHand
from tests.light.host import LightHost
from tests.light.laptop import Laptop, LaptopSite, UpgradeLaptopSite
from tests.light.upgrades import FILE, OLD_VERSION, raise_version

STATE = "/var/lib/bootstrap-api/up"
# What a host's output holds once it has come so far.
MARKS = {"begun": "", "prepared": "profile/wait", "kubeadm": "[preflight]"}
UP = f"bootstrap-api up {FILE} --yes >up.log 2>&1"
WAIT = "kubectl --kubeconfig /etc/kubernetes/admin.conf wait nodes --all --timeout 9m --for"
READY = f"{WAIT} condition=Ready"
UPGRADED = f"{WAIT} jsonpath={{.status.nodeInfo.kubeletVersion}}={VERSION}; {READY}"

Hosts = list[LightHost]
Figures = Iterator[tuple[str, float]]
Times = dict[LightHost, dict[str, float]]


@contextmanager
def boot_hosts(planes: int, workers: int, megabits: int) -> Iterator[tuple[LaptopSite, Hosts, Hosts]]:
    programs = Path(os.environ["KUBEADM_1_34"]).resolve().parent
    with tempfile.TemporaryDirectory() as folder, UpgradeLaptopSite(Path(folder), programs) as site:
        hosts = [site.laptop.boot(f"host-{number}") for number in range(planes + workers)]
        for host in hosts:
            host.wait_for_cloud_init()
            if megabits:
                limit = f"root tbf rate {megabits}mbit burst 256kb latency 50ms"
                run("tc", "qdisc", "add", "dev", host.link, *limit.split())
        yield site, hosts[:planes], hosts[planes:]


def time_script(site: LaptopSite, planes: Hosts, workers: Hosts, *, upgrades: bool) -> Figures:
    cluster, began = ByHand(site, OLD_VERSION), time.monotonic()
    for host in (*planes, *workers):
        cluster.install(host)
        if host is planes[0]:
            cluster.init(host)
        else:
            cluster.join(host, control_plane=host in planes)
    cluster.wait_until_ready()
    yield "the script", time.monotonic() - began
    if upgrades:
        began = time.monotonic()
        for host in (*planes, *workers):
            cluster.upgrade(host, VERSION)
        planes[0].run(UPGRADED)
        yield "an upgrade by the script", time.monotonic() - began


def time_up(site: LaptopSite, planes: Hosts, workers: Hosts, *, upgrades: bool) -> Figures:
    laptop, endpoint = site.laptop, f"--endpoint {VIRTUAL_IP}:6443 --virtual-ip" * (len(planes) > 1)
    laptop.describe_cluster(
        [*map(laptop.admit, planes)], [*map(laptop.admit, workers)], OLD_VERSION, endpoint
    )
    times: Times = {host: {} for host in (*planes, *workers)}
    began = time.monotonic()
    with laptop.start(UP) as up:
        while up.poll() is None and not all("ended" in each for each in times.values()):
            note_progress(times)
            time.sleep(0.1)
        note_progress(times)
        if not up.poll():
            planes[0].run(READY)
        ready_at = time.monotonic()
    if up.returncode:
        raise subprocess.SubprocessError((laptop.folder / "up.log").read_text())
    total, path = time.monotonic() - began, find_critical_path(times, ready_at)
    yield from {"up": total, **path, "  added by up": total - sum(path.values())}.items()
    yield "an idle up", run_up(laptop)
    if upgrades:
        with laptop.edit(FILE) as objects:
            raise_version(objects, VERSION)
        seconds, ended = run_up(laptop), time.monotonic()
        planes[0].run(UPGRADED)
        yield "an upgrade by up", seconds + time.monotonic() - ended


def run_up(laptop: Laptop) -> float:
    began = time.monotonic()
    if laptop.start(UP).wait():
        raise subprocess.SubprocessError((laptop.folder / "up.log").read_text())
    return time.monotonic() - began


def note_progress(times: Times) -> None:
    for host, own in times.items():
        if (output := host.path(f"{STATE}/output")).exists():
            text = output.read_text()
            reached = [mark for mark, sign in MARKS.items() if sign in text]
            for mark in reached + ["ended"] * host.path(f"{STATE}/status").exists():
                own.setdefault(mark, time.monotonic())


def find_critical_path(times: Times, ready_at: float) -> dict[str, float]:
    """Returns the time in which some host was at work that the cluster waited for. The rest is `up`'s."""
    first, *others = sorted(times.values(), key=lambda own: own["kubeadm"])
    joining, until = 0.0, first["ended"]
    for own in others:
        for start, end in ((own["begun"], own["prepared"]), (own["kubeadm"], own["ended"])):
            joining, until = joining + max(0, end - max(start, until)), max(until, end)
    return {
        "  the first control plane is prepared": first["prepared"] - first["begun"],
        "  kubeadm init": first["ended"] - first["kubeadm"],
        "  the joins": joining,
        "  the last Node turns Ready": max(0, ready_at - until),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--control-planes", type=int, default=3)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--upgrades", type=int, default=1, help="how many turns at each rate also upgrade")
    parser.add_argument(
        "--megabits", type=int, nargs="+", default=[100, 0], help="for each host; 0 is no limit"
    )
    options = parser.parse_args()
    for megabits in options.megabits:
        seconds: dict[str, list[float]] = defaultdict(list)
        print(f"With {f'{megabits} Mbit/s a host' if megabits else 'no limit'}:", flush=True)
        for turn in range(options.turns):
            for measure in (time_up, time_script):
                with boot_hosts(options.control_planes, options.workers, megabits) as scene:
                    for name, value in measure(*scene, upgrades=turn < options.upgrades):
                        seconds[name].append(value)
                        print(f"  turn {turn + 1}, {name}: {value:.1f} s", flush=True)
        medians = {name: statistics.median(values) for name, values in seconds.items()}
        for name, values in seconds.items():
            print(f"  {name}: {medians[name]:.1f} s ({min(values):.1f} to {max(values):.1f})")
        share = medians["  added by up"] / (medians["up"] - medians["  added by up"])
        ratio = medians["up"] / medians["the script"]
        print(f"  up takes {ratio:.2f} of the script's time, and adds {share:.0%} to its path.", flush=True)
        if options.upgrades:
            ratio = medians["an upgrade by up"] / medians["an upgrade by the script"]
            print(f"  Its upgrade takes {ratio:.2f} of the script's time.", flush=True)


if __name__ == "__main__":
    main()
