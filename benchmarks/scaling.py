"""The CPU time of background work, for ten times the add-ons, the clusters and the Nodes.

    .ci/with-postgres .venv/bin/python -m benchmarks.scaling

`serve` and PostgreSQL are real, and the API servers are stand-ins in this process. The time is that of all of
`serve`'s processes. Last, a second `serve` starts, and the two must observe a cluster once between them.
"""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from django.utils import timezone

from benchmarks.observing import Large, add_cluster, await_count
from benchmarks.serving import cpu_seconds, serve_on_postgres, share_database
from tests.e2e.service import Service, until

ROLE = "node-role.kubernetes.io/storage"
OBJECTS_A_MAP = 100
NODE_LIST = ("GET", "/api/v1/nodes")


def start_clusters(service: Service, stack: ExitStack, count: int, nodes: int) -> list[Large]:
    from bootstrap_api.models import Job

    clusters = [Large(nodes) for _ in range(count)]
    for number, cluster in enumerate(clusters):
        stack.callback(cluster.stop)
        add_cluster(service, f"c{number}", cluster)
    Job.objects.update(due_at=timezone.now())
    await_count(count * nodes, node_state="Ready")
    return clusters


def measure_addons(service: Service, stack: ExitStack, clusters: int, maps: int) -> float:
    """Each ConfigMap holds 0.7 MB."""
    from bootstrap_api.models import Cluster, Job
    from tests.addons import SELECTED, Objects, config_map, item, resource_set

    applied = [Objects(each) for each in start_clusters(service, stack, clusters, 1)]
    data = {f"key-{number}": "x" * 60 for number in range(95)}
    for name in (names := [f"m{number}" for number in range(maps)]):
        items = (item("ConfigMap", f"{name}-{number}", data=dict(data)) for number in range(OBJECTS_A_MAP))
        service.request("POST", "/v1/apply", json=config_map(name, *items)).raise_for_status()
    Cluster.objects.update(label_text=f",addons={SELECTED['metadata']['labels']['addons']},")
    before = cpu_seconds(service)
    service.request("POST", "/v1/apply", json=resource_set("s", *names)).raise_for_status()
    until(lambda: all(len(each) == maps * OBJECTS_A_MAP for each in applied), "the add-ons", 900)
    until(lambda: not Job.objects.filter(subject__startswith="addons").exists(), "the jobs' end")
    assert not Cluster.objects.exclude(failing_since=None).exists()
    return cpu_seconds(service) - before


def measure_labels(service: Service, stack: ExitStack, size: int) -> float:
    from bootstrap_api.models import Job, Machine

    [cluster] = start_clusters(service, stack, 1, size)
    before = cpu_seconds(service)
    Machine.objects.update(label_text=f",{ROLE}=,", due_at=timezone.now())
    until(
        lambda: all(ROLE in each["metadata"]["labels"] for each in cluster.nodes.values()), "the labels", 900
    )
    until(
        lambda: Job.objects.filter(subject="observing", due_at__gt=timezone.now()).exists(), "the job's end"
    )
    return cpu_seconds(service) - before


def count_observations(service: Service, stack: ExitStack, seconds: int) -> float:
    [cluster] = start_clusters(service, stack, 1, 1)
    stack.enter_context(Service(service.folder, DATABASE_URL=service.environment["DATABASE_URL"])).start()
    cluster.requests.clear()
    time.sleep(seconds)
    return cluster.requests.count(NODE_LIST)


def in_empty_store(service: Service, measure: Callable[..., float], *sizes: int) -> float:
    from bootstrap_api.models import Cluster, ClusterResourceSet, ConfigMap, Job, Machine, Secret

    with ExitStack() as stack:
        result = measure(service, stack, *sizes)
        for model in (Cluster, ClusterResourceSet, ConfigMap, Machine, Secret, Job):
            model.objects.all().delete()
    return result


def main() -> None:
    argparse.ArgumentParser(description=__doc__.partition("\n")[0]).parse_args()
    cases = (
        ("100 and 1,000 add-on objects", measure_addons, (1, 1), (1, 10)),
        ("100 add-on objects for 2 and 20 clusters", measure_addons, (2, 1), (20, 1)),
        ("A label for 150 and 1,500 Nodes", measure_labels, (150,), (1500,)),
    )
    is_met = True
    with ExitStack() as stack:
        service = stack.enter_context(serve_on_postgres())
        share_database(service)
        for title, measure, few, many in cases:
            _, small, large = (in_empty_store(service, measure, *each) for each in (few, few, many))
            print(f"{title}: {small:.2f} s and {large:.2f} s of CPU, {large / small:.1f} times", flush=True)
            is_met &= large <= 12 * small
        lists = in_empty_store(service, count_observations, 100)
        print(f"Two Celery workers listed a cluster's Nodes {lists} times in 100 s")
    sys.exit(not (is_met and 3 <= lists <= 5))


if __name__ == "__main__":
    main()
