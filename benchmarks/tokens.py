"""Keep 10,000 join tokens alive over 100 clusters while 10 of them hang, and print the least life left.

    .ci/with-postgres .venv/bin/python -m benchmarks.tokens

`serve` and PostgreSQL are real. The API servers are stand-ins, which run in this process. A short
time to live only makes the goal harder: the same work is due more often, and timeouts stay as long.
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime

import psutil

from bootstrap_api import pki
from tests.e2e.service import Service, fresh_database, until
from tests.stand_in import SECRETS, StandIn, read_token

CA = pki.generate_ca("kubernetes", 1, "ECDSA-P256")

# One fleet of workers that never boot, so that every token stays wanted and every Node looked for.
MANIFEST = """
apiVersion: v1
kind: Secret
metadata: {{name: {name}-ca}}
stringData: {keys}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {{name: {name}, annotations: {{bootstrap-api/adopt: "true"}}}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {{name: {name}}}
spec: {{template: {{spec: {{}}}}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {{name: {name}}}
spec:
  clusterName: {name}
  replicas: {replicas}
  template:
    spec:
      clusterName: {name}
      version: v1.34.3
      bootstrap:
        configRef: {{apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: {name}}}
"""


def life_left(secret: dict) -> float:
    return datetime.fromisoformat(read_token(secret)[1]).timestamp() - time.time()


class Watched(StandIn):
    """Notes how much life each token had left when it was extended."""

    poll_seconds = 0.25

    def __init__(self) -> None:
        super().__init__()
        self.lives: list[float] = []

    def answer(self, method, path, *request):
        if method == "PATCH" and (secret := self.secrets.get(path.removeprefix(f"{SECRETS}/"))):
            self.lives.append(life_left(secret))
        return super().answer(method, path, *request)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--hanging", type=int, default=10)
    parser.add_argument("--tokens", type=int, default=100, help="in each cluster")
    parser.add_argument("--ttl", type=int, default=180, help="seconds; the hang lasts a third longer")
    return parser.parse_args()


def add_cluster(service: Service, name: str, cluster: StandIn, tokens: int) -> None:
    cluster.start(CA)
    keys = json.dumps({"tls.crt": CA.certificate, "tls.key": CA.key})
    manifest = MANIFEST.format(name=name, keys=keys, replicas=tokens)
    service.apply(manifest, endpoint=f"127.0.0.1:{cluster.port}").raise_for_status()


def cpu_seconds(service: Service) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in service.descendants())


def measure(service: Service, clusters: list[Watched], options: argparse.Namespace) -> bool:
    began = time.monotonic()
    for number, cluster in enumerate(clusters):
        add_cluster(service, f"c{number}", cluster, options.tokens)
    until(lambda: all(len(cluster.secrets) == options.tokens for cluster in clusters), "the tokens", 1800)
    total = len(clusters) * options.tokens
    print(
        f"{total:,} tokens in {len(clusters)} stand-in clusters after {time.monotonic() - began:.0f} s",
        flush=True,
    )

    hanging, reachable = clusters[: options.hanging], clusters[options.hanging :]
    released, seconds = threading.Event(), options.ttl * 4 / 3
    for cluster in hanging:
        cluster.before = lambda *_: released.wait() and None
    before, extended = cpu_seconds(service), sum(len(cluster.lives) for cluster in reachable)
    psutil.cpu_percent()
    time.sleep(seconds)
    used, busy = (cpu_seconds(service) - before) / seconds, psutil.cpu_percent()
    lives = [life for cluster in reachable for life in cluster.lives]
    rate = (len(lives) - extended) / seconds
    lives += [life_left(secret) for cluster in reachable for secret in list(cluster.secrets.values())]
    expired = sum(life <= 0 for life in lives)
    print(f"TTL {options.ttl} s, {len(hanging)} clusters hanging for {seconds:.0f} s")
    print(f"Expired in a reachable cluster, set-up included: {expired}")
    print(f"Least life left: {min(lives):.0f} s ({min(lives) / options.ttl:.0%} of the TTL)")
    print(
        f"Extended: {rate:.0f} a second, with {used:.0%} of one core in `serve`; the machine "
        f"was {busy:.0f}% busy"
    )

    for cluster in hanging:
        cluster.clean()
    began = time.monotonic()
    released.set()
    until(
        lambda: all(len(cluster.secrets) == options.tokens for cluster in hanging),
        "the tokens to return",
        600,
    )
    print(f"The hanging clusters had their tokens again after {time.monotonic() - began:.0f} s")
    return not expired


def main() -> None:
    options = parse_options()
    with ExitStack() as stack:
        clusters = [Watched() for _ in range(options.clusters)]
        for cluster in clusters:
            stack.callback(cluster.stop)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(fresh_database(os.environ["DATABASE_URL"]))
        service = stack.enter_context(
            Service(folder, DATABASE_URL=url, BOOTSTRAP_API_TOKEN_TTL=str(options.ttl))
        )
        if not measure(service.start(), clusters, options):
            sys.exit(1)


if __name__ == "__main__":
    main()
