"""Observe 100 clusters of 100 Nodes while 10 of them hang, and one cluster of 5,000 Nodes.

    .ci/with-postgres .venv/bin/python -m benchmarks.observing

`serve` and PostgreSQL are real. The API servers are stand-ins, which run in this process and answer with
Nodes of a real one's size. The Machines are written as rows, joined but never observed.
"""

import argparse
import json
import sys
import threading
import time
from contextlib import ExitStack

import psutil
from django.utils import timezone

from benchmarks.serving import cpu_seconds, serve_on_postgres, share_database
from benchmarks.tokens import CA, adopt_cluster
from tests.e2e.service import Service
from tests.stand_in import StandIn

VERSION = "v1.34.3"
IMAGES = [
    {
        "names": [f"registry.example/team/image-{n}@sha256:{n:064}", f"registry.example/team/image-{n}:v1"],
        "sizeBytes": n,
    }
    for n in range(40)
]
MANAGED = [{"manager": "kubelet", "fieldsV1": {f"f:field-{n}": {"f:a": {}, "f:b": {}} for n in range(80)}}]


class Large(StandIn):
    poll_seconds = 0.25

    def __init__(self, size: int) -> None:
        super().__init__()
        self.start(CA)
        self.set_version(VERSION)
        for name in (f"node-{number}" for number in range(size)):
            self.add_node(name)
            self.nodes[name]["metadata"]["managedFields"] = MANAGED
            self.report(name, "True")

    def report(self, name: str, ready: str) -> None:
        self.report_node(name, ready, osImage="Debian GNU/Linux 12 (bookworm)", systemUUID="0" * 36)
        self.nodes[name]["status"]["images"] = IMAGES

    def answer(self, method, path, query, *request):
        if path != "/api/v1/nodes":
            return super().answer(method, path, query, *request)
        start = int(query.get("continue", ["0"])[0])
        end = start + int(query["limit"][0])
        more = {"continue": str(end)} if end < len(self.nodes) else {}
        return 200, {"metadata": more, "items": list(self.nodes.values())[start:end]}


def add_cluster(service: Service, name: str, cluster: Large) -> None:
    from bootstrap_api.models import Machine

    adopt_cluster(service, name, cluster)
    machines, spec = [], {"clusterName": name, "version": VERSION, "bootstrap": {"dataSecretName": "own"}}
    for node, stored in cluster.nodes.items():
        joined = {"node_name": node, "last_node_uid": stored["metadata"]["uid"], "joined_at": timezone.now()}
        machines.append(Machine(namespace="default", name=f"{name}-{node}", cluster_name=name, **joined))
        machines[-1].assign({"spec": spec})
    Machine.objects.bulk_create(machines)


def await_count(wanted: int, **filters: object) -> float:
    """Returns the seconds until so many Machines fit."""
    from bootstrap_api.models import Machine

    began = time.monotonic()
    while Machine.objects.filter(**filters).count() != wanted:
        assert time.monotonic() - began < 1800, filters
        time.sleep(1)
    return time.monotonic() - began


def count_writes() -> int:
    """Returns a number that grows with each update of a Cluster or a Machine."""
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT (SELECT sum(xmin::text::bigint) FROM bootstrap_api_cluster)"
            " + (SELECT sum(xmin::text::bigint) FROM bootstrap_api_machine)"
        )
        return cursor.fetchone()[0]


def share_of_a_core(service: Service, seconds: int) -> float:
    before = cpu_seconds(service)
    time.sleep(seconds)
    return (cpu_seconds(service) - before) / seconds


def megabytes(service: Service) -> float:
    return sum(process.memory_full_info().pss for process in service.descendants()) / 1e6


def measure_large(service: Service, stack: ExitStack, size: int) -> bool:
    """It comes first, so that no memory from the other clusters is there to be used again."""
    from bootstrap_api.models import Cluster, Machine

    small, large = Large(1), Large(size)
    stack.callback(small.stop)
    stack.callback(large.stop)
    add_cluster(service, "small", small)
    await_count(1, node_state="Ready")
    before, used = megabytes(service), cpu_seconds(service)
    add_cluster(service, "large", large)
    peak = before
    while Machine.objects.filter(node_state="").exists():
        peak = max(peak, megabytes(service))
        time.sleep(1)
    first, used = cpu_seconds(service) - used, cpu_seconds(service)
    for _ in range(50):
        peak = max(peak, megabytes(service))
        time.sleep(1)
    print(f"One cluster of {size:,} Nodes, each {len(json.dumps(large.nodes['node-0'])):,} bytes")
    at_rest = (cpu_seconds(service) - used) / 50
    print(f"  Its first observation took {first:.0f} s of CPU; at rest, {at_rest:.1%} of one core")
    print(f"  PSS went from {before:.0f} MB to at most {peak:.0f} MB", flush=True)
    Machine.objects.all().delete()
    Cluster.objects.all().delete()
    return peak - before <= 50


def measure_many(service: Service, stack: ExitStack, options: argparse.Namespace) -> bool:
    idle = share_of_a_core(service, 10)
    clusters = [Large(options.nodes) for _ in range(options.clusters)]
    for number, cluster in enumerate(clusters):
        stack.callback(cluster.stop)
        add_cluster(service, f"c{number}", cluster)
    await_count(len(clusters) * options.nodes, node_state="Ready")

    hanging, reachable, released = clusters[: options.hanging], clusters[options.hanging :], threading.Event()
    stack.callback(released.set)
    for cluster in hanging:
        cluster.before = lambda *_: released.wait() and None
    outage = await_count(len(hanging) * options.nodes, node_state="Unreachable")
    for cluster in reachable:
        cluster.report("node-0", "False")
    change = await_count(len(reachable), node_state="NotReady")
    time.sleep(5)
    writes = count_writes()
    used, is_still = share_of_a_core(service, 75), count_writes() == writes
    print(f"{len(clusters)} clusters of {options.nodes} Nodes, {len(hanging)} of them hanging")
    print(f"  The last Machine of a hanging cluster said so after {outage:.0f} s")
    print(f"  A change in each of the others showed after at most {change:.0f} s")
    print(f"  `serve` used {used:.1%} of one core, and {idle:.1%} with no cluster")
    print(f"  Clusters and Machines were {'not ' * is_still}written meanwhile")
    return is_still and used <= 0.15 and max(outage, change) <= 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("clusters", 100), ("hanging", 10), ("nodes", 100), ("large", 5000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with ExitStack() as stack:
        service = stack.enter_context(serve_on_postgres())
        share_database(service)
        psutil.cpu_percent()
        is_met = [measure_large(service, stack, options.large), measure_many(service, stack, options)]
        print(f"The machine was {psutil.cpu_percent():.0f}% busy")
    sys.exit(not all(is_met))


if __name__ == "__main__":
    main()
