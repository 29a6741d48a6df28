"""The samples of `program_samples`, held to the programs themselves.

They run in a chroot with namespaces of its own, in which all of this machine is read-only.
"""

import json
import subprocess

import pytest
import yaml

from bootstrap_api import pki
from tests.render.checks import program_samples as samples
from tests.render.outside import from_environment, isolated

pytestmark = pytest.mark.outside

SANDBOX = """
mount -t tmpfs none "$ROOT" && cd "$ROOT"
mkdir -p usr sys proc dev etc run tmp var/lib var/log in tools
for folder in bin lib lib64 sbin; do ln -s usr/$folder $folder; done
mount --rbind /usr usr; mount --rbind /sys sys; mount --bind "$INPUT" in; mount --bind "$TOOLS" tools
mount -t proc proc proc; mount --bind proc/sys proc/sys
findmnt -rno TARGET | grep "^$ROOT/" | grep -vx "$ROOT/proc" | xargs -n 1 mount -o remount,bind,ro
touch dev/null dev/kmsg etc/resolv.conf; mount --bind /dev/null dev/null
echo root:x:0:0::/:/bin/sh >etc/passwd; echo 0123456789abcdef0123456789abcdef >etc/machine-id
exec chroot . sh -c "$0"
"""
# until_it_says WORDS COMMAND...: prints its output once it has ended, or has said the words.
PRELUDE = """
PATH=/tools/kubernetes-1.34/bin:/tools/containerd/usr/bin:$PATH
start() {
    words=$1; shift; : >/tmp/log; "$@" >>/tmp/log 2>&1 &
    while kill -0 $! 2>/dev/null && ! grep -q "$words" /tmp/log; do sleep 0.02; done
}
until_it_says() { start "$@"; kill -9 $! 2>/dev/null; wait $!; cat /tmp/log; }
"""


@pytest.fixture
def run_each(tmp_path):
    """Runs the command once for each text, which is in the file $f. Returns what each run printed."""
    tools = from_environment("KUBEADM_1_34").parents[2]

    def run(texts, command, *, first=":", needs="kubernetes-1.34"):
        if not (tools / needs).exists():
            pytest.skip(f"{needs} is not unpacked beside kubeadm")
        for folder in ("in", "root"):
            (tmp_path / folder).mkdir()
        for number, text in enumerate(texts):
            (tmp_path / "in" / f"{number:03}.case").write_text(text)
        script = f"{PRELUDE}{first}\nfor f in /in/*.case; do echo @@; {command}; done 2>&1"
        places = [f"ROOT={tmp_path}/root", f"INPUT={tmp_path}/in", f"TOOLS={tools}"]
        unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--ipc", "--uts"]
        words = [*isolated(), "env", *places, *unshare, "sh", "-ec", SANDBOX, script]
        done = subprocess.run(words, capture_output=True, text=True, timeout=600)
        outputs = done.stdout.split("@@\n")[1:]
        assert len(outputs) == len(texts), done.stderr
        return outputs

    return run


def find_differences(rows, outputs, is_taken):
    return [(row, said[-300:]) for row, said in zip(rows, outputs, strict=True) if is_taken(said) != row[-1]]


def test_the_kubelet(run_each):
    """It has read all its settings by the time that it fails to change the kernel's."""
    base = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "failSwapOn": False,
        "authentication": {"webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
    texts = [f"\n{json.dumps(base | yaml.safe_load(text))}" for text, _ in samples.KUBELET_FIELDS]
    texts += [f"--{text.replace(' ', ' --')}\n{json.dumps(base)}" for text, _ in samples.KUBELET_FLAGS]
    command = (
        "rm -f /var/lib/kubelet/*_state; sed 1d $f >/tmp/c; timeout 60 kubelet --config /tmp/c $(head -1 $f)"
    )
    outputs = run_each(texts, command, first="start 'successfully booted' containerd", needs="containerd")
    rows = samples.KUBELET_FIELDS + samples.KUBELET_FLAGS
    assert find_differences(rows, outputs, lambda said: "Failed to start ContainerManager" in said) == []


def test_kube_proxy(run_each):
    head = {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"}
    rows = samples.KUBE_PROXY_FIELDS
    outputs = run_each(
        [json.dumps(head | yaml.safe_load(text)) for text, _ in rows], "kube-proxy --config $f"
    )
    assert find_differences(rows, outputs, lambda said: "in-cluster configuration" in said) == []


def test_containerd(run_each):
    def is_taken(said):
        return "Start cri plugin" in said and "SystemdCgroup:true" in said and "invalid plugin" not in said

    command = "until_it_says 'successfully booted' containerd --config $f"
    outputs = run_each([text for text, _ in samples.CONTAINERD], command, needs="containerd")
    assert find_differences(samples.CONTAINERD, outputs, is_taken) == []


def test_kubeadms_patches(run_each):
    def is_taken(said):
        pod = yaml.safe_load(said)
        return (
            bool(pod) and "--data-dir" in said and all("image" in each for each in pod["spec"]["containers"])
        )

    command = (
        "rm -rf /tmp/p /etc/kubernetes; mkdir /tmp/p; sed 1d $f >/tmp/p/$(head -1 $f); "
        "kubeadm init phase etcd local --patches /tmp/p >/dev/null 2>&1 && cat /etc/kubernetes/manifests/*"
    )
    outputs = run_each([f"{name}\n{text}\n" for name, text, _ in samples.ETCD_PATCHES], command)
    assert find_differences(samples.ETCD_PATCHES, outputs, is_taken) == []


def test_the_api_servers_encryption(run_each):
    """It names its reconciler once it has taken the file. It dials etcd meanwhile, which proves nothing."""
    command = (
        "until_it_says 'Using reconciler' kube-apiserver --etcd-servers=http://127.0.0.1:1 "
        "--service-account-issuer=a --service-account-key-file=/k --service-account-signing-key-file=/k "
        "--encryption-provider-config=$f"
    )
    first = f"echo '{pki.generate_ca('a', 1, 'ECDSA-P256').key}' >/k"
    outputs = run_each([text for text, _ in samples.ENCRYPTION], command, first=first)
    assert find_differences(samples.ENCRYPTION, outputs, lambda said: "Using reconciler" in said) == []
    assert find_differences(samples.ENCRYPTION, outputs, lambda said: "command failed" not in said) == []


def test_netplan(run_each):
    texts = [f"network: {{version: 2, ethernets: {{e: {{{text}}}}}}}" for text, _ in samples.ETHERNETS]
    command = (
        "cp $f /etc/netplan/a.yaml; LD_LIBRARY_PATH=$(echo /tools/libnetplan0/usr/lib/*-gnu) "
        "/tools/netplan.io/usr/libexec/netplan/generate --root-dir / && echo taken"
    )
    outputs = run_each(texts, command, first="mkdir /etc/netplan", needs="netplan.io")
    assert find_differences(samples.ETHERNETS, outputs, lambda said: said.endswith("taken\n")) == []
