"""docs/user-data.md by its own commands, with three control planes, and what they then live through."""

import json
import time
from contextlib import contextmanager

import pytest

from tests.e2e.service import until
from tests.guests.images import SHELL_IMAGE
from tests.guests.network import VIRTUAL_IP
from tests.light.host import PATIENCE
from tests.light.operator import ApiClient, Operator
from tests.manual import read_blocks

pytestmark = [pytest.mark.outside, pytest.mark.light]

CONTROL_PLANES, WORKERS = ["cp-0", "cp-1", "cp-2"], ["worker-0", "worker-1"]
LONGEST_OUTAGE = 10  # seconds, as the manual promises


def test_user_data_gives_a_cluster_that_works_and_outlives_each_control_plane(site):
    operator = Operator(site)
    hosts = follow_the_guide(site, operator)
    check_addresses(operator, hosts)
    check_a_workload(site, operator)

    with fail_over(site, operator, hosts, "loses power") as holder:
        holder.cut_power()
    holder.power_on()
    wait_until_ready(site, holder)

    with fail_over(site, operator, hosts, "loses its API server") as holder:
        holder.run("systemctl stop kubelet; kill -KILL $(pidof kube-apiserver)")
    holder.run("systemctl start kubelet")
    wait_until_ready(site, holder)
    check_addresses(operator, hosts)

    with fail_over(site, operator, hosts, "is retired") as holder:
        operator.run(f"bootstrap-api machine retire {holder.name}")
        until(lambda: holder.name not in operator.list_machines(), "the retirement", PATIENCE)
    hosts.pop(holder.name).stop()

    operator.run("bootstrap-api machine add cp-3 --cluster demo --from demo-control-plane >cp-3.user-data")
    hosts["cp-3"] = operator.boot("cp-3")
    wait_for_joins(operator)
    operator.kubectl("wait --for condition=Ready nodes --all --timeout 5m")
    check_addresses(operator, hosts)
    operator.look_everywhere()
    assert "Traceback" not in site.service.log.read_text()


def follow_the_guide(site, operator):
    def read(heading):
        return operator.read_manual("docs/user-data.md", heading)

    (operator.folder / "kube-flannel.yml").write_text(site.read_network_plugin())
    operator.run(read("3. Describe the cluster").replace("--virtual-ip", "--virtual-ip --control-planes 3"))
    with operator.edit("demo.yaml") as objects:
        objects["HostProfile"]["spec"] = site.confine_profile({"mirrors": site.describe_mirrors()})
    operator.run(read("4. Apply it"))
    operator.look_everywhere()

    commands = read("5. Get each machine's user-data")
    first = commands.splitlines(keepends=True)[0]
    operator.run(commands + "".join(first.replace("cp-0", name) for name in CONTROL_PLANES[1:]))
    operator.look_everywhere()

    hosts = {name: operator.boot(name) for name in [*CONTROL_PLANES, *WORKERS]}
    wait_for_joins(operator)
    operator.run(read("6. Boot the machines"))
    ready = operator.run(read("7. Use the cluster"))
    assert ready.splitlines() == [f"node/{name} condition met" for name in hosts]
    assert {*read_blocks("docs/user-data.md", "7. Use the cluster")[-1][1].splitlines()} < {
        *ready.splitlines()
    }
    for host in hosts.values():
        assert host.wait_for_cloud_init() == []
    operator.look_everywhere()
    return hosts


def wait_for_joins(operator):
    """Looks everywhere at each state that some machine is the first to reach."""
    seen = set()

    def have_joined():
        time.sleep(1)
        machines = operator.list_machines().values()
        assert not [each for each in machines if each["state"] in ("failed", "stuck")]
        if (states := {(each["state"], each["reason"]) for each in machines}) - seen:
            seen.update(states)
            operator.look_everywhere()
        return all(each["state"] == "joined" for each in machines)

    until(have_joined, "the machines to join", PATIENCE)
    print("states:", sorted(seen))


def check_addresses(operator, hosts):
    nodes = json.loads(operator.kubectl("get nodes -o json"))["items"]
    found = {
        node["metadata"]["name"]: [
            a["address"] for a in node["status"]["addresses"] if a["type"] == "InternalIP"
        ]
        for node in nodes
    }
    assert found == {name: [host.address] for name, host in hosts.items()}
    for name in {*hosts} - {*WORKERS}:
        manifest = hosts[name].read("/etc/kubernetes/manifests/kube-apiserver.yaml")
        assert f"--advertise-address={hosts[name].address}\n" in manifest
    holder = find_holder(hosts)
    assert " deprecated " in holder.run(f"ip -o address show to {VIRTUAL_IP}"), "Flannel would choose it"
    assert VIRTUAL_IP not in holder.run("getent ahostsv4 $(hostname)").split()


def check_a_workload(site, operator):
    """One worker's pod serves a page, which the other's fetches through a Service."""

    def start(name, node, script):
        place = json.dumps({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}})
        image = f"{site.registry}/{SHELL_IMAGE}"
        operator.kubectl(f"run {name} --image {image} --overrides '{place}' -- sh -c '{script}'")

    start("server", "worker-0", "echo hello | tee index.html; httpd -f -p 8080")
    start("client", "worker-1", "sleep 9999")
    operator.kubectl("wait --for condition=Ready pods --all --timeout 5m")
    assert operator.kubectl("logs server") == "hello\n"
    address = operator.kubectl("expose pod server --port 80 --target-port 8080 -o jsonpath={.spec.clusterIP}")
    fetch = f"until wget -q -T 2 -O - http://{address}/; do sleep 1; done"
    assert operator.kubectl(f"exec client -- sh -c '{fetch}'") == "hello\n"


def find_holder(hosts):
    def find():
        holders = [host for host in hosts.values() if host.is_on and host.holds(VIRTUAL_IP)]
        return len(holders) == 1 and holders[0]

    return until(find, "one holder of the virtual IP")


@contextmanager
def fail_over(site, operator, hosts, what):
    """Yields the holder of the virtual IP. The API must soon be back, on another host."""
    with ApiClient(site) as client:
        yield (holder := find_holder(hosts))
        until(lambda: find_holder(hosts) is not holder, "the virtual IP to move")
        moved = time.monotonic()
        until(lambda: client.has_answered_since(moved + 2), "the API to answer")
    print(f"When the holder {what}, the API is away for {client.longest_outage:.1f} s.")
    assert client.longest_outage < LONGEST_OUTAGE
    operator.look_everywhere()


def wait_until_ready(site, host):
    """Until its API server answers, the loss of another control plane could cost the quorum."""
    site.wait_for_node(host)
    host.run("until curl --silent --fail --insecure https://127.0.0.1:6443/readyz; do sleep 1; done")
