"""What is measured. A scene fills an empty service to a size, and names each row `interface: feature`."""

import json
import random
import re
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.table.bench import Bench
from benchmarks.tokens import CA
from bootstrap_api.schema.reading.patches import merge_patch
from tests.clients import (
    QUICK_KEYS,
    SHORTCUTS,
    STUB,
    TABLE,
    VERSION,
    key_secret,
    machine,
    manifest,
    path,
    token_in,
    worker_fleet,
    workers_template,
)
from tests.e2e.service import until
from tests.hosts.racks import BOOT_URL, host
from tests.snapshots import SNAPSHOTS, Members
from tests.topology import classes

ADMIN = "/admin/bootstrap_api"
OURS = "namespace <> 'neighbour'"
_HOSTS_A_FLEET, _TEMPLATES = 20, 8
_LISTS = ("machine", "cluster", "machinedeployment", "host", "secret", "kubeadmconfig", "jointoken", "event")


def apply(bench: Bench, *documents: dict) -> None:
    bench.call("POST", "/v1/apply", list(documents))


def write_file(bench: Bench, *documents: dict) -> str:
    (file := bench.folder / "manifests.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    return str(file)


def then(*actions: Callable[[], object]) -> Callable[[], object]:
    return lambda: [action() for action in actions]


def fill(bench: Bench, documents: list[dict], await_result: Callable[[], object]) -> None:
    bench.once("/v1: apply them", then(partial(apply, bench, *documents), await_result), is_needed=True)


def write_manifests(bench: Bench, size: int) -> None:
    """Clusters as `new` writes them."""
    new = "--endpoint", "192.0.2.10:6443", "--version", VERSION
    text = bench.run("new", "demo", *new)
    (file := bench.folder / "new.yaml").write_text(
        "\n---\n".join(text.replace("demo", f"c{n}") for n in range(size))
    )
    bench.repeat("client: `--help`", bench.run, "--help")
    bench.repeat("client: `new`", bench.run, "new", "demo", *new)
    bench.repeat("client: `render`", bench.run, "render", file)


def make_fleet(bench: Bench, size: int) -> None:
    """Machines in one MachineSet."""
    apply(bench, manifest("Cluster", "demo", {}), workers_template())
    made = partial(bench.await_rows, "machine", size)
    fill(bench, [worker_fleet("MachineSet", replicas=size)], partial(made, OURS))

    def claim() -> None:
        body = {"name": f"host-{next(bench.numbers)}", "from": "MachineSet/md"}
        bench.call("POST", f"{SHORTCUTS}/clusters/demo/machines", body)

    bench.repeat("/v1: claim one", claim)
    label = {"spec": {"template": {"metadata": {"labels": {"rack": "7"}}}}}
    patch = partial(
        bench.execute, "kubectl", "patch", "machineset/md", "--type=merge", "-p", json.dumps(label)
    )
    bench.once("kubectl: label their template", then(patch, partial(made, "label_text LIKE '%,rack=7,%'")))
    bench.once("kubectl: delete their Cluster", partial(bench.execute, "kubectl", "delete", "cluster/demo"))


def make_stock_fleet(bench: Bench, size: int) -> None:
    """Workers of a cluster as `new` writes it, with stubs and a HostProfile."""
    text = bench.run("new", "demo", "--endpoint", "127.0.0.1:1", "--version", VERSION, "--workers", size)
    (file := bench.folder / "new.yaml").write_text(text)
    made = partial(bench.await_rows, "machine", size + 1, OURS)
    bench.once("client: `apply`", then(partial(bench.client, "apply", file), made), is_needed=True)
    edit = json.dumps({"spec": {"kubelet": {"maxPods": 77}}})
    patch = partial(bench.execute, "kubectl", "patch", "hostprofile/demo", "--type=merge", "-p", edit)
    done = partial(bench.await_rows, "machine", 0, "due_at IS NOT NULL")
    bench.once("kubectl: edit the profile", then(patch, done))


def make_hosts(bench: Bench, size: int, fleets: int = 1) -> None:
    """Hosts in one fleet."""
    made = [worker_fleet(name=f"md{number}", replicas=size // fleets) for number in range(fleets)]
    apply(bench, manifest("Cluster", "demo", {}), workers_template(), *made)
    bench.await_rows("machine", size, OURS)
    macs = [f"52:54:00:{number.to_bytes(3).hex(':')}" for number in range(size)]
    hosts = [
        host(f"host-{n}", f"MachineDeployment/md{n % fleets}", ids=[mac], network={"version": 2})
        for n, mac in enumerate(macs)
    ]
    fill(bench, hosts, partial(bench.await_rows, "host", size, "machine_name <> ''"))
    bench.once("client: `apply` them again", partial(bench.client, "apply", write_file(bench, *hosts)))
    boot = urlsplit(bench.call("GET", BOOT_URL).json()["bootURL"]).path
    bench.repeat("/boot: find one by its id", bench.call, "GET", f"{boot}hosts/{macs[-1]}/network-config")
    bench.repeat("admin: their list", bench.call, "GET", f"{ADMIN}/host/")
    bench.repeat("admin: their Cluster", bench.call, "GET", f"{ADMIN}/cluster/default/demo/change/")


def spread_hosts(bench: Bench, size: int) -> None:
    """Hosts in fleets of 20."""
    make_hosts(bench, size, size // _HOSTS_A_FLEET)


def make_machines(bench: Bench, size: int) -> None:
    """Machines, each with a KubeadmConfig, in one file."""
    apply(bench, manifest("Cluster", "demo", {}))
    spec = {"files": [{"path": f"/etc/{name}.conf", "content": "key: value\n" * 40} for name in "abc"]}
    pairs = [(manifest("KubeadmConfig", f"m{n}", spec), machine(f"m{n}")) for n in range(size)]
    file = write_file(bench, *(each for pair in pairs for each in pair))
    bench.once("client: `apply --dry-run`", partial(bench.client, "apply", "--dry-run", file))
    bench.once("client: `apply`", partial(bench.client, "apply", file), is_needed=True)
    bench.once("kubectl: delete their Cluster", partial(bench.execute, "kubectl", "delete", "cluster/demo"))


def edit_class(bench: Bench, size: int) -> None:
    """Clusters of one ClusterClass."""
    topology = {
        "spec": {"topology": classes.CLUSTER["spec"]["topology"]}
    }  # with no endpoint, nothing is dialled
    clusters = [classes.cluster(f"c{number}") | topology for number in range(size)]
    quick = {"spec": {"template": {"spec": {"kubeadmConfigSpec": QUICK_KEYS}}}}
    plane = merge_patch(classes.PLANE_TEMPLATE, quick)
    done = partial(bench.await_rows, "cluster", size, f"{OURS} AND topology_due_at IS NULL")
    fill(bench, [classes.CLASS, plane, classes.WORKER_TEMPLATE, *clusters], done)
    bench.await_rows("machine", size, f"{OURS} AND data_ready")  # each first control plane's keys are made
    edited = classes.cluster_class()
    edited["spec"]["workers"]["machineDeployments"][0]["metadata"] = {"labels": {"edited": "yes"}}
    edited["spec"]["patches"][0]["enabledIf"] = "false"
    spread = partial(
        bench.await_rows, "machinedeployment", size, "label_text LIKE '%,edited=%' AND due_at IS NULL"
    )
    bench.once("/v1: edit the class", then(partial(apply, bench, edited), spread))
    bench.repeat("admin: the overview", bench.call, "GET", "/admin/")


def fill_namespaces(bench: Bench, size: int) -> None:
    """Namespaces, each with a Cluster and a fleet."""
    each = manifest("Cluster", "demo", {}), workers_template(), worker_fleet(replicas=3)
    placed = [{**d, "metadata": {**d["metadata"], "namespace": f"n{n}"}} for n in range(size) for d in each]
    fill(bench, placed, partial(bench.await_rows, "machine", 3 * size, OURS))
    bench.repeat("/v1: status", bench.call, "GET", "/v1/status")
    bench.repeat("/metrics", bench.call, "GET", "/metrics")
    bench.repeat("kubectl: get clusters", bench.execute, "kubectl", "get", "clusters", "--all-namespaces")
    bench.repeat("admin: the overview", bench.call, "GET", "/admin/")


def apply_templates(bench: Bench, size: int) -> None:
    """Published templates, each in a namespace of its own."""
    files = sorted(classes.PUBLISHED.glob("*.yaml"))
    usable = [f.stem for f in files if len(re.findall("^kind: Cluster$", f.read_text(), re.MULTILINE)) == 1]
    chosen = random.Random(0).sample(usable, _TEMPLATES)

    def apply_all() -> None:
        for number in range(size):  # `Service.apply` replaces the Cluster's endpoint with one on loopback
            text = classes.published_class(chosen[number % _TEMPLATES], f"n{number}")
            bench.service.apply(text.encode(), namespace=f"n{number}").raise_for_status()

    bench.once("/v1: apply them", apply_all)


def join_machines(bench: Bench, size: int) -> None:
    """Joined Machines in one cluster. Each has a config, data and Events."""
    workload = bench.adopt("demo")
    apply(bench, workers_template(), worker_fleet(replicas=1))
    body = {"name": "node", "from": "MachineDeployment/md"}
    claim = bench.call("POST", f"{SHORTCUTS}/clusters/demo/machines?wait=600", body).json()
    workload.join(token_in(claim["bootstrap"]["data"]), "node")
    workload.report_node("node")
    bench.await_rows("machine", 1, "node_state = 'Ready'")
    # Observing has a benchmark of its own, and would find the copies' Nodes missing.
    pause = "SET paused_until = '2999-01-01 00:00:00' WHERE subject = 'observing' AND leased_until IS NULL"
    until(lambda: bench.sql(f"UPDATE bootstrap_api_job {pause}").rowcount, "the observation's end")
    name = claim["machine"]["metadata"]["name"]
    numbered = {
        column: f"{column} || '-' || n" for column in ("config_name", "host", "node_name", "last_node_uid")
    }
    bench.multiply("machine", f"name = '{name}'", size - 1, **numbered)
    for table in ("kubeadmconfig", "secret"):
        bench.multiply(table, f"name = '{name}'", size - 1)
    bench.multiply("event", f"involved_name = '{name}'", size - 1, involved_name="involved_name || '-' || n")

    get = partial(bench.call, "GET")
    bench.repeat("client: `status`", bench.client, "status", "demo")
    bench.repeat("client: `wait`", bench.client, "wait", "demo")
    bench.repeat("/v1: status", get, f"{SHORTCUTS}/status?cluster=demo")
    bench.repeat("/metrics", get, "/metrics")
    bench.repeat("/apis: a page of 50", get, path("Machine") + "?limit=50")
    bench.repeat(
        "/apis: a page of 50, as a Table", get, path("Machine") + "?limit=50", headers={"Accept": TABLE}
    )
    bench.repeat("/apis: by a label that none has", get, path("Machine") + "?labelSelector=absent")
    bench.repeat("kubectl: get machines", bench.execute, "kubectl", "get", "machines")
    bench.repeat("kubectl: describe one", bench.execute, "kubectl", "describe", "machine", name)
    bench.repeat("admin: the overview", get, "/admin/")
    pages = {
        **{f"the list of {kind}s": f"{kind}/" for kind in _LISTS},
        "the audit record": "auditrecord/",
        "Machines that need attention": "machine/?state=attention",
        "Machines by state, last page": f"machine/?o=-4&p={size}",
        "a search for a Node": f"machine/?q=node-{size - 1}",
        "a search of Events": "event/?q=absent",
        "a Machine": f"machine/default/{name}/change/",
        "their fleet": "machinedeployment/default/md/change/",
        "their Cluster": "cluster/default/demo/change/",
    }
    for row, page in pages.items():
        bench.repeat(f"admin: {row}", get, f"{ADMIN}/{page}")
    bench.repeat("client: `backup`", lambda: bench.run("backup", f"backup-{next(bench.numbers)}"))
    bench.repeat("client: `kubeconfig`", bench.client, "kubeconfig", "demo")
    bench.repeat("/v1: register a worker", bench.register)
    add = "--cluster", "demo", "--role", "worker", "--version", VERSION
    bench.repeat(
        "client: `machine add`", lambda: bench.client("machine", "add", f"new-{next(bench.numbers)}", *add)
    )
    boot = urlsplit(bench.register(annotations=STUB)["bootURL"]).path
    bench.repeat("/boot: fetch data", get, f"{boot}data?wait=600")


def keep_history(bench: Bench, size: int) -> None:
    """Finished operations and snapshots of one cluster."""
    workload = bench.adopt("demo")
    apply(bench, key_secret("demo-etcd", CA))
    bench.stack.callback(Members(SimpleNamespace(key_pair=lambda _: CA), workload).stop)
    bench.client("snapshot", "create", "demo", "--wait")
    [(operation,)] = bench.sql("SELECT name FROM bootstrap_api_operation")
    bench.multiply("operation", "TRUE", size - 1)
    uid = "substr('00000000000000000000000000000000' || n, length('' || n) + 1)"
    bench.multiply("snapshot", "TRUE", size - 1, uid=f"({uid})::uuid" if bench.postgres else uid)
    bench.repeat("client: `operation list`", bench.client, "operation", "list")
    bench.repeat("client: `operation show`", bench.client, "operation", "show", operation)
    bench.repeat("client: `snapshot list`", bench.client, "snapshot", "list", "demo")
    bench.repeat("/v1: list snapshots", bench.call, "GET", SNAPSHOTS)
    bench.repeat("kubectl: get operations", bench.execute, "kubectl", "get", "operations")
    for kind in ("operation", "snapshot"):
        bench.repeat(f"admin: the list of {kind}s", bench.call, "GET", f"{ADMIN}/{kind}/")
    bench.repeat("admin: their Cluster", bench.call, "GET", f"{ADMIN}/cluster/default/demo/change/")


class Scene(NamedTuple):
    play: Callable[[Bench, int], None]
    size: int  # a usual one
    is_comparable: bool = True  # with 0.2.0, which has no jobs, operations or snapshots


SCENES = {
    "manifests": Scene(write_manifests, 1),
    "fleet": Scene(make_fleet, 1000),
    "stock": Scene(make_stock_fleet, 100),
    "hosts": Scene(make_hosts, 200),
    "hosts-in-fleets": Scene(spread_hosts, 200),
    "machines": Scene(make_machines, 100),
    "class": Scene(edit_class, 50),
    "namespaces": Scene(fill_namespaces, 20),
    "templates": Scene(apply_templates, _TEMPLATES),
    "joined": Scene(join_machines, 500, is_comparable=False),
    "history": Scene(keep_history, 50, is_comparable=False),
}
