"""How long a ClusterClass takes to become its objects, and an edit to a class with many Clusters.

Run `python -m benchmarks.topology [CLUSTERS]`. With DATABASE_URL it uses a new database on that server.
"""

import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import nullcontext

import yaml

from benchmarks.serve import print_memory
from tests.e2e.service import Service, fresh_database, until
from tests.topology.classes import (
    CLASS,
    PLANE_TEMPLATE,
    PUBLISHED,
    WORKER_TEMPLATE,
    cluster,
    cluster_class,
    published_class,
)

ROUNDS = 5
DEPLOYMENTS = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machinedeployments"


def timed_apply(service: Service, text: str, namespace: str = "default") -> float:
    began = time.perf_counter()
    reply = service.request("POST", "/v1/apply", data=text.encode(), params={"namespace": namespace})
    if not reply.ok:
        sys.exit(reply.text)
    return time.perf_counter() - began


def print_published_classes(service: Service) -> None:
    """The whole file in one request, each time into an empty namespace. The reply comes after the objects."""
    times: dict[str, list[float]] = defaultdict(list)
    for number in range(ROUNDS):
        for path in sorted(PUBLISHED.glob("*.expected.json")):
            name = path.name.partition(".")[0]
            namespace = f"{name}-{number}"
            times[name].append(timed_apply(service, published_class(name, namespace), namespace))
            time.sleep(3)  # its keys are made in the background
    for name, seconds in times.items():
        print(
            f"{name}: median {statistics.median(seconds) * 1000:.0f} ms, slowest {max(seconds) * 1000:.0f} ms"
        )


def print_edit(service: Service, count: int) -> None:
    def count_deployments(selector: str) -> int:
        time.sleep(1)  # listing them competes with the work
        return len(service.request("GET", DEPLOYMENTS, params={"labelSelector": selector}).json()["items"])

    # With no endpoint the service dials nothing.
    clusters = [
        cluster(f"c{n}") | {"spec": {"topology": cluster()["spec"]["topology"]}} for n in range(count)
    ]
    seconds = timed_apply(service, yaml.safe_dump_all([CLASS, PLANE_TEMPLATE, WORKER_TEMPLATE, *clusters]))
    print(f"A class and {count} Clusters in one request: answered in {seconds:.2f} s")
    until(lambda: count_deployments("") == count, "the Clusters' objects", 900)

    edited = cluster_class()
    edited["spec"]["workers"]["machineDeployments"][0]["metadata"] = {"labels": {"edited": "yes"}}
    edited["spec"]["patches"][0]["enabledIf"] = "false"
    began = time.perf_counter()
    print(f"An edit to that class: answered in {timed_apply(service, yaml.safe_dump(edited)):.2f} s")
    until(lambda: count_deployments("edited") == count, "the edit to spread", 900)
    print(f"The edit reached every Cluster in {time.perf_counter() - began:.0f} s")


def main() -> None:
    server = os.environ.get("DATABASE_URL")
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_database(server) if server else nullcontext("") as url,
        Service(folder, DATABASE_URL=url) as service,
    ):
        service.start()
        if PUBLISHED.is_dir():
            print_published_classes(service)
        print_edit(service, int(sys.argv[1]) if sys.argv[1:] else 500)
        print_memory(service, "afterwards")


if __name__ == "__main__":
    main()
