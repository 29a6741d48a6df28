"""A running cluster whose keys are replaced."""

import base64
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from tests.control_plane import Client
from tests.e2e.service import until
from tests.guests.images import SHELL_IMAGE
from tests.light.operator import ApiClient
from tests.light.upgrades import LONGEST_OUTAGE, find_api_server

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

TYPE = "RotateKeys"
# The Deployment reads its CA and its token once. The pod that nothing makes again reads them for each call.
CALLERS = """
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: legacy, annotations: {kubernetes.io/service-account.name: default}}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: bare}
    spec: &pod
      nodeSelector: {kubernetes.io/hostname: worker-0}
      terminationGracePeriodSeconds: 1
      volumes: [{name: usr, hostPath: {path: /usr}}, {name: log, hostPath: {path: /var/log}}]
      containers:
        - name: main
          image: IMAGE
          volumeMounts: [{name: usr, mountPath: /host, readOnly: true}, {name: log, mountPath: /log}]
          args:
            - sh
            - -c
            - |
              given=/run/secrets/kubernetes.io/serviceaccount lib=/host/lib/x86_64-linux-gnu
              [ -d $given ] || given=/var$given
              [ $HOSTNAME = bare ] || { mkdir /copy && cp $given/* /copy && given=/copy; }
              while sleep 0.5; do
                $lib/ld-linux-x86-64.so.2 --library-path $lib /host/bin/curl -sSfo /dev/null -m 1 \\
                  --cacert $given/ca.crt -H "Authorization: Bearer $(cat $given/token)" \\
                  https://$KUBERNETES_SERVICE_HOST/api && date +%s >>/log/${HOSTNAME%%-*}.calls
              done
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shop}
    spec:
      replicas: 2
      selector: {matchLabels: {app: shop}}
      template: {metadata: {labels: {app: shop}}, spec: *pod}
"""


def ask(site, **credential):
    """Returns the status that the API gives a caller who trusts today's CA."""
    with Client(site.workload.server, site.workload.verify, **credential) as client:
        return client.get("/api").status_code


def read_legacy_token(keeper):
    return base64.b64decode(keeper.kubectl("get secret legacy -o jsonpath={.data.token}")).decode()


def keep_file(keeper, name, text):
    (keeper.folder / name).write_text(text)
    return keeper.folder / name


def collect_credentials(keeper, worker):
    """Returns one of each kind that the cluster's present keys have signed."""
    user = yaml.safe_load(keeper.site.fetch_kubeconfig())["users"][0]["user"]
    admin = "".join(base64.b64decode(part).decode() for part in user.values())
    kubelet = worker.read("/var/lib/kubelet/pki/kubelet-client-current.pem")
    return {
        "kubeconfig": {"certificate_file": keep_file(keeper, "admin.pem", admin)},
        "kubelet": {"certificate_file": keep_file(keeper, "kubelet.pem", kubelet)},
        "token": {"token": keeper.kubectl("create token default --duration 9h").strip()},
        "secret": {"token": until(lambda: read_legacy_token(keeper), "the Secret's token")},
    }


def take_new_kubeconfig(keeper):
    vars(keeper.site).pop("workload", None)
    (keeper.folder / "demo.kubeconfig").unlink(missing_ok=True)


def join(keeper, name):
    keeper.run(f"bootstrap-api machine add {name} --cluster demo --from demo-workers >{name}.user-data")
    keeper.site.wait_for_node(host := keeper.boot(name))
    return host


def kill_service_during(keeper, *names):
    for name in names:
        status = keeper.wait_until(
            lambda status, name=name: (
                "finishedAt" in status
                or any(step["name"] == name and "startedAt" in step for step in status["steps"])
            ),
            TYPE,
        )["status"]
        assert "finishedAt" not in status, status["message"]
        keeper.site.service.process.kill()
        keeper.site.restart_service()


def find_longest_gap(worker, caller):
    times = sorted(map(int, worker.run(f"cat /var/log/{caller}.calls; date +%s").split()))
    return max(later - earlier for earlier, later in pairwise(times))


def start_callers(keeper, worker):
    with keeper.applying() as objects:
        objects["HostProfile"]["spec"]["kubelet"] = {"serverTLSBootstrap": True}
        objects["MachineDeployment"]["spec"]["replicas"] = 3
    keeper.assert_done()
    keep_file(keeper, "callers.yaml", CALLERS.replace("IMAGE", f"{keeper.site.registry}/{SHELL_IMAGE}"))
    keeper.kubectl("apply -f callers.yaml")
    until(lambda: all(worker.path(f"/var/log/{n}.calls").exists() for n in ("bare", "shop")), "calls", 300)


def await_operator(keeper):
    waiting = keeper.wait_until(lambda s: "continue" in s.get("message", "") or "finishedAt" in s, TYPE)
    assert waiting["status"]["phase"] == "Blocked", waiting["status"]["message"]
    return waiting


def rotate(keeper):
    """Returns the longest outage at the endpoint, and a worker that has joined midway."""
    with ApiClient(keeper.site) as before:
        keeper.run("bootstrap-api cluster rotate-keys demo --yes")
        kill_service_during(keeper, "TrustBoth")
        waiting = await_operator(keeper)
        assert '"default/bare"' in waiting["status"]["message"]
    take_new_kubeconfig(keeper)
    with ApiClient(keeper.site) as after:
        kill_service_during(keeper, "HandOutKubeconfigs")
        late = join(keeper, "worker-1")
        until(lambda: "nodeRef" in keeper.find_machine("worker-1")["status"], "the join to be seen")
        keeper.run(f"bootstrap-api operation continue {waiting['metadata']['name']} --yes")
        kill_service_during(keeper, "IssueCertificates", "RenewKubelet", "RestartPods", "TrustNewOnly")
        keeper.assert_done(TYPE)
    take_new_kubeconfig(keeper)
    return max(before.longest_outage, after.longest_outage), late


def check_cluster(keeper, hosts):
    """Everything trusts the new CA alone, and works with it."""
    ca = keeper.site.workload.verify
    assert (bundle := Path(ca).read_text()).count("BEGIN") == 1
    extensions = "get configmap extension-apiserver-authentication -n kube-system -o yaml"
    assert yaml.safe_load(keeper.kubectl(extensions))["data"]["client-ca-file"] == bundle
    for name, host in hosts.items():
        assert host.read("/etc/kubernetes/pki/ca.crt") == bundle
        assert ("ca.key" in host.run("ls /etc/kubernetes/pki")) == name.startswith("cp")
    keeper.kubectl("wait --for condition=Ready pods --all --all-namespaces --timeout 3m")
    for selector in ("k8s-app=kube-proxy", "tier=control-plane"):
        logs = keeper.kubectl(f"logs -n kube-system -l {selector} --since 5s --tail 99")
        assert "Unauthorized" not in logs and "unknown authority" not in logs


def test_keys_are_replaced_without_an_outage(keeper):
    site, hosts = keeper.site, keeper.create_cluster(3, 1)
    start_callers(keeper, worker := hosts["worker-0"])
    old = collect_credentials(keeper, worker)
    assert {ask(site, **each) for each in old.values()} == {200}

    outage, hosts["worker-1"] = rotate(keeper)

    gaps = {"endpoint": outage, **{name: find_longest_gap(worker, name) for name in ("bare", "shop")}}
    print("The most seconds between two answers:", gaps)
    check_cluster(keeper, hosts)
    for host in hosts.values():
        kubelet = f"https://{host.address}:10250"
        with Client(kubelet, site.workload.verify, certificate_file=site.workload.cert) as client:
            assert client.get("/healthz").text == "ok"
    assert {name: ask(site, **each) for name, each in old.items()} == dict.fromkeys(old, 401)
    assert ask(site, token=read_legacy_token(keeper)) == 200
    keeper.run("bootstrap-api machine retire worker-1 --yes --wait")
    hosts["worker-1"].stop()
    assert site.run_pod(join(keeper, "worker-2"), "echo hello") == "hello\n"
    assert (
        keeper.run("bootstrap-api snapshot list demo").count(keeper.find_latest(TYPE)["metadata"]["name"])
        == 2
    )
    keeper.look_everywhere()
    assert "Traceback" not in site.service.log.read_text()
    assert max(gaps.values()) <= LONGEST_OUTAGE


def test_one_host_comes_through_a_failure_a_power_cut_and_an_update_that_waits(keeper):
    [host] = keeper.create_cluster(1, 0).values()
    old_key, kubeadm = host.read("/etc/kubernetes/pki/ca.key"), host.run("command -v kubeadm").strip()
    keeper.run("bootstrap-api cluster rotate-keys demo --yes")
    name = await_operator(keeper)["metadata"]["name"]
    take_new_kubeconfig(keeper)
    with keeper.applying() as objects:
        find_api_server(objects)["extraArgs"] = [{"name": "max-requests-inflight", "value": "401"}]
    keeper.wait_until(lambda status: "until the keys are replaced" in status.get("message", ""))

    host.run(f"chmod -x {kubeadm}")
    keeper.run(f"bootstrap-api operation continue {name} --yes")
    assert "The change was taken back." in keeper.wait_for_end(TYPE)["message"]
    assert host.read("/etc/kubernetes/pki/ca.key") == old_key and keeper.get("nodes")
    assert "Issuing" in keeper.run("bootstrap-api status demo")

    host.run(f"chmod +x {kubeadm}")
    keeper.run(f"bootstrap-api operation retry {name} --yes")
    until(lambda: host.path("/etc/kubernetes/pki/ca.key").read_text() != old_key, "the new key", 300)
    host.reboot()
    keeper.assert_done(TYPE)
    take_new_kubeconfig(keeper)
    keeper.assert_done()
    check_cluster(keeper, {"cp-0": host})
    assert "inflight=401" in host.run("xargs -0 </proc/$(pidof -s kube-apiserver)/cmdline")
    first = keeper.run("bootstrap-api snapshot list demo").splitlines()[1].split()[0]
    assert "demo-ca" in keeper.try_run(f"bootstrap-api snapshot restore demo {first} --yes").stderr
