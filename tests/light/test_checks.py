"""What `up` finds on real hosts, over real SSH, before it changes any."""

import pytest

from tests.guests.site import VERSION

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

STATE = "find /etc /opt /var/lib -xdev -type f ! -path '/var/lib/[ws]*' -printf '%p %T@\\n' | sort"
BREAK = """
hostname cp-0
mv /usr/bin/curl /usr/bin/apt-get /root
sed -i --follow-symlinks 's/^ID=.*/ID=void/; s/^PRETTY_NAME=.*/PRETTY_NAME=Void/' /etc/os-release
mkdir -p /opt/bin /var/lib/containerd
printf '#!/bin/sh\\nexec /usr/bin/date -d "10 minutes" "$@"\\n' >/opt/bin/date
chmod +x /opt/bin/date
mount -t tmpfs -o size=100M tmpfs /var/lib/containerd
"""
LISTEN = "systemd-run --quiet --unit listener --socket-property ListenStream={} /bin/true"


def test_every_problem_is_listed_and_nothing_is_changed(laptop):
    plane, worker = laptop.boot("cp-0"), laptop.boot("worker-0")
    first, second = laptop.admit(plane), laptop.admit(worker, "debian")

    def look(*options, workers=(second,), up=""):
        hosts = [f"--control-plane-host {first}", *(f"--worker-host {each}" for each in workers)]
        laptop.run(f"bootstrap-api new demo --version {VERSION} {' '.join([*hosts, *options])} >demo.yaml")
        done = laptop.try_run(f"bootstrap-api up demo.yaml {up or '--dry-run'}")
        print(done.stderr)
        return done.returncode, done.stderr

    def assert_refused(result, *sentences):
        assert result[0] == 1 and [each for each in sentences if each not in result[1]] == [], result[1]

    assert look() == (0, "")
    assert look("--endpoint 192.0.2.99:6443 --virtual-ip") == (0, "")
    assert_refused(look("--endpoint 192.0.2.99:6443"), "No host can reach the endpoint 192.0.2.99:6443")
    assert_refused(look("--endpoint 192.0.2.1:6443 --virtual-ip"), "Another host has 192.0.2.1")
    assert_refused(look(f"--endpoint {worker.address}:6443"), "is the worker")
    assert_refused(look("--endpoint cp-0:6443"), 'It cannot resolve "cp-0"')
    with (laptop.folder / "ssh/config").open("a") as file:
        file.write(f"Host again\nHostName {worker.address}\nUser debian\n")
    assert_refused(look(workers=(second, "again")), 'It is the same host as "demo-again"')

    worker.run(f"{BREAK}\necho {plane.read('/etc/machine-id').strip()} >/etc/machine-id")
    plane.run(f"{LISTEN.format(2379)}; mkdir -p /var/lib/etcd/member")
    before = [host.run(STATE) for host in (plane, worker)]
    assert_refused(
        look(workers=(second, "root@192.0.2.13"), up="--yes"),
        "demo-192-0-2-11: Another program listens on port 2379",
        "demo-192-0-2-11: /var/lib/etcd holds",
        "demo-192-0-2-12: It has no curl",
        'does not know the operating system "Void"',
        "demo-192-0-2-12: It has 100.0 MiB free on /var/lib/containerd",
        "seconds ahead of this computer's",
        "demo-192-0-2-13: SSH failed",
    )
    assert [host.run(STATE) for host in (plane, worker)] == before
    assert "no Cluster" in laptop.run("bootstrap-api status")

    worker.run("mkdir /etc/kubernetes; touch /etc/kubernetes/kubelet.conf")
    assert_refused(look(), "demo-192-0-2-12: It is a node of another cluster", "bootstrap-api import")
