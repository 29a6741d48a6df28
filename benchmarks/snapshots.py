"""Fill a real etcd, and compare the service's snapshots with `etcdctl snapshot save`. Needs root.

It ends with 1 if a goal is missed. The default size needs 5 GB of free disk.
"""

import argparse
import base64
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import psutil
import requests

from tests.control_plane import StackedControlPlane
from tests.e2e.service import Service
from tests.s3 import S3

VALUE_BYTES = 500_000
MOST_MEGABYTES, MOST_RATIO, MOST_DELAY_MS = 50, 3, 50
CLUSTER = "/v1/namespaces/default/clusters/demo"
OPERATIONS = "/apis/bootstrap-api/v1/namespaces/default/operations"
MANIFEST = """
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: demo, annotations: {bootstrap-api/snapshots-kept: "1"}}
"""
numbers = count()


class OneMember(StackedControlPlane):
    members = 1


def fill(plane: StackedControlPlane, megabytes: int) -> None:
    """A quarter of each value is random, and the rest is text, so it compresses to about a third."""
    ca, certificate, key = map(str, plane.etcd_client)
    words = [random.randbytes(6).hex().encode() for _ in range(50)]
    text = b" ".join(random.choices(words, k=VALUE_BYTES // 13))[: VALUE_BYTES * 3 // 4]
    with requests.Session() as session:
        session.trust_env, session.verify, session.cert = False, ca, (certificate, key)
        for number in range(megabytes * 10**6 // VALUE_BYTES):
            pair = {"key": b"/filler/%d" % number, "value": random.randbytes(VALUE_BYTES // 4) + text}
            body = json.dumps({name: base64.b64encode(value).decode() for name, value in pair.items()})
            session.post(f"{plane.etcd_urls['cp-0']}/v3/kv/put", body).raise_for_status()


def measure_memory(service: Service) -> int:
    parts = [psutil.Process(service.process.pid), *service.descendants()]
    return sum(part.memory_full_info().pss for part in parts)


def timed(act: Callable[[], object]) -> float:
    began = time.perf_counter()
    act()
    return time.perf_counter() - began


def register(service: Service, name: str, role: str = "worker") -> str:
    body = {"name": name, "role": role, "version": "v1.34.3"}
    return service.request("POST", f"{CLUSTER}/machines?wait=60", json=body).json()["bootstrap"]["data"]


def take_snapshot(service: Service) -> None:
    name, spec = f"op-{next(numbers)}", {"clusterName": "demo", "type": "Snapshot"}
    service.request("POST", OPERATIONS, json={"metadata": {"name": name}, "spec": spec}).raise_for_status()
    while "finishedAt" not in (status := service.request("GET", f"{OPERATIONS}/{name}").json()["status"]):
        time.sleep(0.25)
    assert status["phase"] == "Succeeded", status


def sample_during(act: Callable[[], object], sample: Callable[[], float]) -> list[float]:
    samples = []
    with ThreadPoolExecutor(1) as pool:
        acting = pool.submit(act)
        while not acting.done():
            samples.append(sample())
            wait([acting], 0.25)
    acting.result()
    return samples


def describe(seconds: Sequence[float], unit: str = "s") -> str:
    values = [each * (1000 if unit == "ms" else 1) for each in seconds]
    return f"median {statistics.median(values):.1f} {unit}, from {min(values):.1f} to {max(values):.1f}"


def judge(what: str, value: float, most: float, unit: str) -> bool:
    print(f"  {what}: {value:.1f}{unit} ({'within' if value <= most else 'OVER'} the goal of {most}{unit})")
    return value <= most


def measure(service: Service, plane: StackedControlPlane, rounds: int) -> bool:
    """Returns whether every goal is met."""

    def time_token() -> float:
        return timed(lambda: register(service, f"w{next(numbers)}"))

    def save() -> None:
        plane.etcdctl(
            "cp-0", "snapshot", "save", str(file := plane.folder / "etcd.db"), "--command-timeout=1h"
        )
        file.unlink()

    def take() -> None:
        take_snapshot(service)

    def download() -> None:
        reply = service.request("GET", f"{CLUSTER}/snapshots/{last['name']}/data", stream=True, timeout=600)
        assert sum(map(len, reply.iter_content(2**20))) == last["size"]

    def find_added_megabytes(act: Callable[[], None]) -> float:
        before = measure_memory(service)
        return (max(sample_during(act, lambda: measure_memory(service))) - before) / 1e6

    resting = [time_token() for _ in range(20)]
    first, later = find_added_megabytes(take), find_added_megabytes(take)
    theirs, ours = zip(*((timed(save), timed(take)) for _ in range(rounds)), strict=True)
    beside_theirs, beside_ours = sample_during(save, time_token), sample_during(take, time_token)
    last = service.request("GET", f"{CLUSTER}/snapshots").json()["snapshots"][-1]
    print(f"  etcd {last['etcdVersion']}: {last['size'] / 1e6:.0f} MB, {last['storedSize'] / 1e6:.0f} stored")
    print(f"  etcdctl snapshot save: {describe(theirs)}")
    print(f"  From the request to Succeeded: {describe(ours)}")
    print(f"  A worker's data with its token, at rest: {describe(resting, 'ms')}")
    print(f"  During etcdctl's snapshot: {describe(beside_theirs, 'ms')}")
    print(f"  During the service's: {describe(beside_ours, 'ms')}")
    print(f"  The most PSS that reading it adds, as a restore does: {find_added_megabytes(download):.1f} MB")
    delay = (statistics.median(beside_ours) - statistics.median(beside_theirs)) * 1000
    verdicts = [
        judge("The most PSS that the first one adds", first, MOST_MEGABYTES, " MB"),
        judge("And the second", later, MOST_MEGABYTES, " MB"),
        judge("Its time by etcdctl's", statistics.median(ours) / statistics.median(theirs), MOST_RATIO, "x"),
        judge("A token's median delay beyond that under etcdctl's", delay, MOST_DELAY_MS, " ms"),
    ]
    return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--megabytes", type=int, default=820, help="of values; the default gives a file of 1 GB"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        service = stack.enter_context(Service(folder)).start()
        service.apply(MANIFEST).raise_for_status()
        plane = stack.enter_context(OneMember(register(service, "cp-0", "control-plane")))
        plane.publish_etcd("cp-0")
        fill(plane, options.megabytes)
        print("Into the data folder")
        is_met = measure(service, plane, options.rounds)

        service.stop()
        (folder / "s3").mkdir()
        service.environment["BOOTSTRAP_API_SNAPSHOT_URL"] = stack.enter_context(S3(folder / "s3")).url
        print("Into a bucket")
        is_met &= measure(service.start(), plane, options.rounds)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
