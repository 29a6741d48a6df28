"""What the report says of a program that keeps dying, with stand-ins for systemd and the kubelet's logs."""

import pytest

from bootstrap_api.render.profile.programs import TEMPLATES
from tests.render.machine import TOKEN

pytestmark = pytest.mark.slow

START_KUBELET = "mkdir -p /var/lib/kubelet; echo >/var/lib/kubelet/kubeadm-flags.env\n"
# Lasts until a report is sent, or for more looks than the host has patience, however busy this machine is.
LINGER = """n=$(($(wc -l </run/pauses) + 16))
until [ -e /run/sent ] || [ $(wc -l </run/pauses) -gt $n ]; do /bin/sleep 0.05; done
"""
STATIC_UID = "0f" * 16
NO_ETCD = "F0102 03:04:05.6 1 instance.go:232] Error creating leases: context deadline exceeded"


@pytest.fixture(autouse=True)
def stand_ins(host):
    host.write("/run/pauses", "")
    host.write("/bin/sleep", "#!/bin/sh\n[ $1 != 2 ] || echo >>/run/pauses\nexec /bin/sleep 0.01")
    host.write("/bin/systemctl", '#!/bin/sh\n[ -e "/run/$4.log" ] && echo SubState=auto-restart')
    host.write("/bin/journalctl", '#!/bin/sh\nfor u; do :; done; u=${u#*=}; cat "/run/${u%.service}.log"')


def kill_pod(name, error, life=2, uid=STATIC_UID, id_=""):
    """Returns the commands that leave what the kubelet and the runtime would."""
    log = f"/var/log/pods/kube-system_{name}-host_{uid}/{name}/{life}.log"
    lines = "".join(f"2026-01-02T03:04:05Z stderr F {line}\n" for line in ("I0102 starting", error))
    return (
        f"mkdir -p $(dirname {log}) /var/log/containers; printf '{lines}' >{log}\n"
        f"ln -s {log} /var/log/containers/{name}-host_kube-system_{name}-{id_ or name.encode().hex()}.log\n"
    )


def use_etcd(host, url):
    host.write("/etc/kubernetes/manifests/kube-apiserver.yaml", f"    - --etcd-servers={url}\n")


def list_reports(host):
    return (host.root / "run/all-sent").read_text()


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("kubelet", 'E0102 03:04:05.6 7 run.go:72] "command failed" err="connection refused"'),
        ("containerd", "containerd: failed to load TOML: (3, 1): bad key"),
    ],
)
def test_a_dying_service_is_reported_once_while_kubeadm_waits_and_again_at_its_end(host, name, error):
    host.write("/log", f"E0102 an older error\nI0102 starting\n{error} {TOKEN}\n")

    assert host.run(kubeadm=f"{START_KUBELET}cp log /run/{name}.log\n{LINGER}echo timed out; exit 1") == 1

    assert list_reports(host) == (
        f"failure dying/{name} 1\n{error} [redacted]\n"
        f"failure kubeadm 1\ntimed out\n\n{name} has died. Its last error:\n{error} [redacted]"
    )


def test_the_pod_that_is_at_fault_is_named_and_not_the_one_that_waits_for_it(host):
    use_etcd(host, "https://127.0.0.1:2379")
    pods = kill_pod("kube-apiserver", NO_ETCD) + kill_pod("own", "flag provided but not defined: -x", 10)

    host.run(kubeadm=f"{START_KUBELET}{pods}{LINGER}exit 1")

    assert list_reports(host).startswith(
        "failure dying/own 1\nflag provided but not defined: -x\nfailure kubeadm"
    )
    assert NO_ETCD in host.output


def test_an_api_server_does_not_wait_for_an_etcd_on_other_hosts(host):
    use_etcd(host, "https://etcd.example:2379")

    host.run(kubeadm=f"{START_KUBELET}{kill_pod('kube-apiserver', NO_ETCD)}{LINGER}exit 1")

    assert list_reports(host).startswith(f"failure dying/kube-apiserver 1\n{NO_ETCD}\n")


def test_a_component_that_kubeadm_does_not_wait_for_fails_the_boot(host):
    assert host.run(kubeadm=START_KUBELET + kill_pod("kube-scheduler", "Error: unknown flag: --x")) == 0

    assert host.verdict == ("failure", "kube-scheduler")
    assert host.output.endswith("keeps dying. Its last error:\nError: unknown flag: --x")


def test_a_slow_and_healthy_boot_raises_no_alarm(host):
    use_etcd(host, "https://127.0.0.1:2379")
    host.write("/var/lib/kubelet/kubeadm-flags.env", "from the image")
    host.write(f"/var/log/pods/kube-system_old_{STATIC_UID}/old/7.log", "x stderr F Error: of an earlier run")
    host.write("/proc/7/cgroup", f"0::/kubepods/cri-containerd-{b'recovered'.hex()}.scope")
    host.write("/proc/8/cgroup", "0::/kubepods/cri-containerd-5cc5.scope")
    for name in ("kubelet", "containerd"):
        host.write(f"/run/{name}.log", "Error: not yet configured")
    pods = [
        kill_pod("kube-apiserver", NO_ETCD, 4),
        kill_pod("kube-scheduler", 'E0102 03:04:05.6 1 server.go:1] "leaderelection lost"'),
        kill_pod("recovered", "Error: at first"),
        kill_pod("init", "done", 0),
        kill_pod("replaced", "serving", 0, uid="1f" * 16, id_="5cc5"),
        kill_pod("replaced", "Error: killed"),  # its folder is the newer, as while the kubelet clears it out
        kill_pod("not-static", "Error: no network", uid="0f-0f"),
    ]
    kubeadm = f"{LINGER}rm /run/kubelet.log\n{START_KUBELET}{''.join(pods)}{LINGER}"

    assert host.run(pre=[LINGER, "rm /run/containerd.log"], kubeadm=kubeadm) == 0

    assert list_reports(host) == "success end 0\n"


@pytest.mark.parametrize(("successor", "verdict"), [(False, "success"), (True, "failure")])
def test_a_pod_that_the_agent_stops_has_not_died_unless_its_next_life_does(host, successor, verdict):
    host.write("/run/steps.sh", (TEMPLATES / "agent/steps.sh").read_text())
    stop = "work=/run/bootstrap-api; . /run/steps.sh; stop_containers 5cc5\n"
    dies = kill_pod("kube-apiserver", "Error: unknown flag: --x", 3) * successor

    host.run(kubeadm=kill_pod("kube-apiserver", "Shutting down", id_="5cc5") + stop + dies + START_KUBELET)

    assert host.verdict[0] == verdict


def test_a_boot_that_recovers_ends_as_a_success(host):
    dies = f"echo Error: for now >/run/kubelet.log\n{LINGER}rm /run/kubelet.log"

    assert host.run(kubeadm=START_KUBELET + dies) == 0

    assert list_reports(host) == "failure dying/kubelet 1\nError: for now\nsuccess end 0\n"
