"""Makes and upgrades a cluster as kubeadm's manual says, one host after another, without the service.

    cluster = ByHand(site, VERSION)
    cluster.install(host)            # on each
    cluster.init(first)
    cluster.join(other, control_plane=True)
    cluster.wait_until_ready()
    cluster.upgrade(host, NEWER)     # on each, the control planes first

A host is anything with an `address` and a `run` that takes a shell script for root.
"""

import json
import re
import shlex

import yaml

from tests.guests import mirror
from tests.guests.guest import wait_for
from tests.guests.site import POD_SUBNET, find_condition

_INSTALL = r"""
export DEBIAN_FRONTEND=noninteractive
echo 'net.ipv4.ip_forward = 1' >/etc/sysctl.d/k8s.conf
sysctl -q -p /etc/sysctl.d/k8s.conf
curl -fsS "$packages/Release.key" >/etc/apt/keyrings/kubernetes.asc
curl -fsS "$mirror/docker/debian/gpg" >/etc/apt/keyrings/docker.asc
echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $packages/ /" >/etc/apt/sources.list.d/kubernetes.list
echo "deb [signed-by=/etc/apt/keyrings/docker.asc] $mirror/docker/debian $suite stable" \
    >/etc/apt/sources.list.d/docker.list
apt-get -q update
apt-get -qy install 'containerd.io=2.*' "kubelet=$release-*" "kubeadm=$release-*" "kubectl=$release-*"
apt-mark hold kubelet kubeadm kubectl

pause=$(kubeadm config images list --kubernetes-version "v$release" | grep /pause:)
containerd config default | sed "
    s/SystemdCgroup = false/SystemdCgroup = true/
    s,sandbox = .*,sandbox = '$pause',
    /\.images'\.registry\]/,/config_path/s,config_path = .*,config_path = '/etc/containerd/certs.d',
    s/^\( *\[plugins\.\)'\(io.containerd.cri.v1.runtime\)'\]/\1\"\2\"]/
    /restrict_oom_score_adj/d
" >/etc/containerd/config.toml # the last two are for the light image's start-containerd
mkdir -p "/etc/containerd/certs.d/$registry"
printf '[host."%s"]\ncapabilities = ["pull", "resolve"]\n' "$mirror" \
    >"/etc/containerd/certs.d/$registry/hosts.toml"
systemctl restart containerd
systemctl enable --now kubelet
"""
_UPGRADE = """
export DEBIAN_FRONTEND=noninteractive
sed -i 's,/v1[.][0-9]*/,/{minor}/,' /etc/apt/sources.list.d/kubernetes.list
apt-mark unhold {names}
apt-get -q update
apt-get -qy install $(printf '%s={release}-* ' {names})
apt-mark hold {names}
"""
_KUBEADM = "kubeadm.k8s.io/v1beta4"
_KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf"


def write_file(host, path, text, mode="644"):
    folder = path.rpartition("/")[0]
    host.run(f"mkdir -p {folder} && printf %s {shlex.quote(text)} >{path} && chmod {mode} {path}")


class ByHand:
    def __init__(self, site, version):
        self.site, self.version, self.first = site, version, None

    def install(self, host):
        """Installs containerd and Kubernetes from the site's mirror."""
        packages = f"{mirror.URL}/kubernetes/{self.version.rpartition('.')[0]}/deb"
        variables = {"mirror": mirror.URL, "packages": packages, "release": self.version.removeprefix("v")}
        variables |= {"suite": self.site.suite, "registry": self.site.registry}
        host.run("".join(f"{name}={value}\n" for name, value in variables.items()) + _INSTALL)

    def init(self, host, cluster=None, init=None, kubelet=None, proxy=None):
        """Runs `kubeadm init` with these fields of its four documents, and applies the network plugin."""
        ours = {"kubernetesVersion": self.version, "networking": {"podSubnet": POD_SUBNET}}
        ours["controlPlaneEndpoint"] = f"{host.address}:6443"
        documents = [
            {"apiVersion": _KUBEADM, "kind": "ClusterConfiguration", **ours, **(cluster or {})},
            {"apiVersion": _KUBEADM, "kind": "InitConfiguration", **(init or {})},
            {
                "apiVersion": "kubelet.config.k8s.io/v1beta1",
                "kind": "KubeletConfiguration",
                **(kubelet or {}),
            },
            {
                "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
                "kind": "KubeProxyConfiguration",
                "conntrack": {"maxPerCore": 0},  # as in LightSite.confine_profile
                **(proxy or {}),
            },
        ]
        write_file(host, "/root/kubeadm.yaml", yaml.safe_dump_all(documents))
        output = host.run("kubeadm init --config /root/kubeadm.yaml --upload-certs")
        self.first = host
        self._join = " ".join(re.search(r"kubeadm join \S+ --token \S+", output)[0].split())
        self._join += " " + re.search(r"--discovery-token-ca-cert-hash \S+", output)[0]
        self._key = re.search(r"Using certificate key:\s+(\w+)", output)[1]
        write_file(host, "/root/network.yaml", self.site.read_network_plugin())
        self.kubectl("create namespace bridge")
        self.kubectl("apply -f /root/network.yaml")

    def join(self, host, *flags, control_plane=False):
        own = ["--control-plane", "--certificate-key", self._key] if control_plane else []
        host.run(f"{self._join} {shlex.join([*own, *flags])}")

    def upgrade(self, host, version):
        """Returns once the host is ready at this minor version. The first control plane comes first."""
        newer = {"minor": version.rpartition(".")[0], "release": version.removeprefix("v")}
        host.run(_UPGRADE.format(names="kubeadm", **newer))
        host.run(f"kubeadm upgrade {f'apply {version} --yes' if host is self.first else 'node'}")
        self._insist(f"drain {host.name} --ignore-daemonsets")
        host.run(_UPGRADE.format(names="kubelet kubectl", **newer))
        old = self._list_static_pods(host)
        host.run("systemctl daemon-reload; systemctl restart kubelet")
        for state in (f"jsonpath={{.status.nodeInfo.kubeletVersion}}={version}", "condition=Ready"):
            self._insist(f"wait node {host.name} --for {state}")

        def has_new_pods():
            """A kubelet of a new minor version replaces them, and the next host needs this one's."""
            pods = self._list_static_pods(host)
            return [ready for uid, ready in pods.items() if uid not in old] == ["True"] * len(old)

        if old:
            wait_for(has_new_pods, f"the control plane on {host.name}")
        self._insist(f"uncordon {host.name}")

    def _list_static_pods(self, host):
        """Returns the status of each one's Ready condition, by UID."""
        chosen = f"-n kube-system -l tier=control-plane --field-selector spec.nodeName={host.name}"
        pods = json.loads(self._insist(f"get pods {chosen} -o json 2>/dev/null"))["items"]
        return {pod["metadata"]["uid"]: find_condition(pod, "Ready").get("status") for pod in pods}

    def _insist(self, arguments):
        """Repeats a kubectl command, which fails while the API server restarts."""
        return self.first.run(f'until said=$({_KUBECTL} {arguments}); do sleep 1; done; printf %s "$said"')

    def kubectl(self, arguments):
        return self.first.run(f"{_KUBECTL} {arguments}")

    def wait_until_ready(self):
        self.kubectl("wait nodes --all --for condition=Ready --timeout 9m")
