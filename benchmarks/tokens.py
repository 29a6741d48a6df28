"""Keep 10,000 join tokens alive over 100 clusters while 10 of them hang, and print the least life left.

    .ci/with-postgres .venv/bin/python -m benchmarks.tokens

`serve` and PostgreSQL are real. The API servers are stand-ins, which run in this process. A short
time to live only makes the goal harder: the same work is due more often, and timeouts stay as long.
"""

import argparse
import json
import sys
import threading
import time
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import psutil

from benchmarks.serving import cpu_seconds, serve_on_postgres, share_database
from bootstrap_api import pki
from tests.e2e.service import Service, until
from tests.stand_in import SECRETS, StandIn, read_token

CA = pki.generate_ca("kubernetes", 1, "ECDSA-P256")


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
    parser.add_argument("--ttl", type=int, default=300, help="seconds; the hang lasts a third longer")
    return parser.parse_args()


def adopt_cluster(service: Service, name: str, cluster: StandIn, **query: str) -> None:
    keys = {"tls.crt": CA.certificate, "tls.key": CA.key}
    metadata = {"name": name, "annotations": {"bootstrap-api/adopt": "true"}}
    objects = [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": f"{name}-ca"}, "stringData": keys},
        {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": metadata},
    ]
    service.apply(json.dumps(objects), endpoint=f"127.0.0.1:{cluster.port}", **query).raise_for_status()


def add_cluster(service: Service, name: str, cluster: StandIn) -> None:
    """With one worker that never boots, so that its token stays wanted and its Node looked for."""
    cluster.start(CA)
    adopt_cluster(service, name, cluster)
    worker = {"name": name, "role": "worker", "version": "v1.34.3"}
    reply = service.request("POST", f"/v1/namespaces/default/clusters/{name}/machines?wait=60", json=worker)
    assert reply.json()["bootstrap"]["ready"], reply.text


def copy_workers(service: Service, copies: int) -> None:
    """Copy each Machine's row, with a new token that is due. Registering them all would take minutes."""
    share_database(service)
    from bootstrap_api.models import Job, JoinToken, Machine

    for first in JoinToken.objects.all():
        model, machines, tokens = Machine.objects.get(uid=first.machine_uid), [], []
        columns = {field.attname: getattr(model, field.attname) for field in Machine._meta.concrete_fields}
        for name in (f"{model.name}-{number}" for number in range(copies)):
            own = {"id": None, "uid": uuid.uuid4(), "name": name, "config_name": name, "sealed": b""}
            machines.append(machine := Machine(**columns | own))
            machine.assign(model.document())
            place = {"namespace": model.namespace, "name": name, "cluster_name": model.cluster_name}
            tokens.append(
                JoinToken(
                    **place, machine_uid=machine.uid, lapses_at=first.lapses_at, due_at=first.created_at
                )
            )
            tokens[-1].conceal(pki.new_join_token())
        Machine.objects.bulk_create(machines)
        JoinToken.objects.bulk_create(tokens)
    Job.objects.filter(subject="tokens").update(due_at=datetime.now(UTC))


def measure(service: Service, clusters: list[Watched], options: argparse.Namespace) -> bool:
    began = time.monotonic()
    for number, cluster in enumerate(clusters):
        add_cluster(service, f"c{number}", cluster)
    copy_workers(service, options.tokens - 1)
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
        service = stack.enter_context(serve_on_postgres(BOOTSTRAP_API_TOKEN_TTL=str(options.ttl)))
        if not measure(service, clusters, options):
            sys.exit(1)


if __name__ == "__main__":
    main()
