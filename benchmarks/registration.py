"""Register workers, each with a token of its own in a real kube-apiserver, and print what one costs `serve`.

With --against, another release runs beside this tree and the two take turns.
"""

import argparse
import base64
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from benchmarks.serving import serve_on_postgres
from tests.control_plane import TOKENS, Client, ControlPlane, join_token
from tests.e2e.service import MANAGE, Service, free_port

VERSION = "v1.34.3"
CORE, BOOTSTRAP = "cluster.x-k8s.io/v1beta2", "bootstrap.cluster.x-k8s.io/v1beta2"
MACHINES = "/v1/namespaces/default/clusters/bench/machines?wait=60"
# Three files of about 650 bytes, three commands, a user and a node name that cloud-init expands.
WORKER = {
    "files": [{"path": f"/etc/bench/{name}.conf", "content": "key: some value\n" * 40} for name in "abc"],
    "preKubeadmCommands": ["modprobe overlay", "sysctl --system", "systemctl enable --now containerd"],
    "users": [{"name": "admin", "sshAuthorizedKeys": ["ssh-ed25519 AAAAbench admin@example.org"]}],
    "joinConfiguration": {"nodeRegistration": {"name": "{{ ds.meta_data.local_hostname }}"}},
}
_MACHINES_FOR_ONE_CLIENT = 30
_WARM_UP_MACHINES = 40
_SETTLING_SECONDS = 1  # for the last turn's cluster to finish signing
_CEILING_WRITES, _CEILING_CLIENTS = 1000, 8

Register = Callable[[Client, str], str]


def create(
    api: Client, api_version: str, kind: str, name: str, spec: dict[str, Any], **metadata: Any
) -> None:
    document = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}
    api.create(f"/apis/{api_version}/namespaces/default/{kind.lower()}s", document)


def register_with_one_call(api: Client, name: str) -> str:
    body = {"name": name, "role": "worker", "version": VERSION, "configTemplate": "workers"}
    return api.create(MACHINES, body)["bootstrap"]["data"]


def register_as_objects(api: Client, name: str) -> str:
    """Does what a client of Cluster API does: creates two objects, and polls for the data's Secret."""
    began = time.perf_counter()
    reference = {"apiGroup": BOOTSTRAP.partition("/")[0], "kind": "KubeadmConfig", "name": name}
    spec = {"clusterName": "bench", "version": VERSION, "bootstrap": {"configRef": reference}}
    create(api, CORE, "Machine", name, spec)
    create(api, BOOTSTRAP, "KubeadmConfig", name, WORKER)
    while not (reply := api.get(f"/api/v1/namespaces/default/secrets/{name}")).ok:
        if (waited := time.perf_counter() - began) > 120:
            raise TimeoutError(f"{name} got no data: {reply.text}")
        time.sleep(0.01 + waited / 4)
    return base64.b64decode(reply.json()["data"]["value"]).decode()


def run_clients(
    connect: Callable[[], Client], clients: int, job: Callable[[Client, str], Any], names: Sequence[str]
) -> tuple[float, list[float], list[Any]]:
    """Returns the jobs a second, each job's seconds and each job's result. A client keeps its connection."""
    own = threading.local()

    def timed(name: str) -> tuple[float, Any]:
        began = time.perf_counter()
        result = job(own.client, name)
        return time.perf_counter() - began, result

    began = time.perf_counter()
    with ThreadPoolExecutor(clients, initializer=lambda: setattr(own, "client", connect())) as pool:
        seconds, results = zip(*pool.map(timed, names), strict=True)
    return len(names) / (time.perf_counter() - began), list(seconds), list(results)


def measure_ceiling(plane: ControlPlane) -> float:
    """Returns how many small Secrets a second the API server takes with no service in between."""

    def write(api: Client, name: str) -> None:
        document = {"metadata": {"name": name}, "stringData": {"k": "v" * 200}}
        api.create("/api/v1/namespaces/default/secrets", document)

    def connect() -> Client:
        return Client(plane.url, plane.ca_file, certificate_file=plane.api.cert)

    names = [f"bare-{number}" for number in range(_CEILING_WRITES)]
    return run_clients(connect, _CEILING_CLIENTS, write, names)[0]


def check_tokens(plane: ControlPlane, data: Sequence[str]) -> None:
    live = {secret["metadata"]["name"] for secret in plane.api.get(TOKENS).json()["items"]}
    wanted = {f"bootstrap-token-{join_token(each).partition('.')[0]}" for each in data}
    if len(wanted & live) != len(data):
        raise RuntimeError(f"Only {len(wanted & live)} of {len(data)} workers have their own live token.")


@dataclass
class Bench:
    """A running service with a Cluster, that Cluster's control plane, and a template for workers."""

    service: Service
    plane: ControlPlane
    connect: Callable[[], Client]
    numbers: Iterator[int] = field(default_factory=count)

    def register(self, how: Register, machines: int, clients: int) -> tuple[float, list[float], float]:
        """Returns the workers a second, each one's seconds, and the CPU seconds of `serve` for one."""
        names = [f"worker-{next(self.numbers)}" for _ in range(machines)]
        before = self._cpu_seconds()
        rate, seconds, data = run_clients(self.connect, clients, how, names)
        used = self._cpu_seconds() - before
        check_tokens(self.plane, data)
        return rate, seconds, used / machines

    def _cpu_seconds(self) -> float:
        processes = [psutil.Process(self.service.process.pid), *self.service.descendants()]
        return sum(sum(process.cpu_times()[:4]) for process in processes)


@contextmanager
def start_cluster(service: Service, annotations: Mapping[str, str]) -> Iterator[Bench]:
    token = (service.data / "admin-token").read_text().strip()

    def connect() -> Client:
        return Client(service.url, service.data / "ca.crt", token=token)

    api, endpoint = connect(), {"host": "127.0.0.1", "port": free_port()}
    create(api, CORE, "Cluster", "bench", {"controlPlaneEndpoint": endpoint}, annotations=annotations)
    create(api, BOOTSTRAP, "KubeadmConfigTemplate", "workers", {"template": {"spec": WORKER}})
    first = api.create(MACHINES, {"name": "cp-0", "role": "control-plane", "version": VERSION})
    with ControlPlane(first["bootstrap"]["data"]) as plane:
        register_with_one_call(api, "warm-up")
        yield Bench(service, plane, connect)


def print_rates(service: Service, register: Register, machines: int, client_counts: Iterable[int]) -> None:
    """Starts a control plane and prints a line for each number of clients."""
    with start_cluster(service, {}) as bench:
        ceiling = measure_ceiling(bench.plane)
        print(f"The ceiling: {ceiling:.0f} Secrets a second")
        for clients in client_counts:
            size = machines if clients > 1 else min(machines, _MACHINES_FOR_ONE_CLIENT)
            rate, seconds, _ = bench.register(register, size, clients)
            print(
                f"{clients:2} clients, {size} workers: {rate:.1f} a second, of_ceiling {rate / ceiling:.3f}, "
                f"median {statistics.median(seconds) * 1000:.0f} ms, slowest {max(seconds) * 1000:.0f} ms",
                flush=True,
            )


WAYS: Mapping[str, tuple[Register, Mapping[str, str]]] = {
    "one-call": (register_with_one_call, {}),
    "file-discovery": (register_with_one_call, {"bootstrap-api/discovery": "file"}),
    "objects": (register_as_objects, {}),
}


def describe_spread(values: Sequence[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def compare(way: str, programs: Mapping[str, tuple[str, str]], options: argparse.Namespace) -> None:
    """Gives each program a database and a cluster of its own, and prints the medians of their turns."""
    register, annotations = WAYS[way]
    benches = {}
    turns: dict[str, list[tuple[float, float]]] = {name: [] for name in programs}
    with ExitStack() as stack:
        for name, program in programs.items():
            service = stack.enter_context(serve_on_postgres(program))
            benches[name] = stack.enter_context(start_cluster(service, annotations))
            benches[name].register(register, _WARM_UP_MACHINES, options.clients)
        for turn in range(options.turns):
            for name in sorted(benches, reverse=bool(turn % 2)):  # neither always goes first
                time.sleep(_SETTLING_SECONDS)
                rate, _, cpu = benches[name].register(register, options.machines, options.clients)
                turns[name].append((cpu * 1000, rate))
    print(f"{way}: {options.turns} turns of {options.machines} workers, as median (least to most)")
    if len(turns) > 1:
        turns["ratio"] = [(a[0] / b[0], a[1] / b[1]) for a, b in zip(*turns.values(), strict=True)]
    for name, results in turns.items():
        cpu_ms, rates = (
            describe_spread(each, 2 if name == "ratio" else 1) for each in zip(*results, strict=True)
        )
        print(f"  {name:9}  ms of CPU in serve: {cpu_ms}  workers a second: {rates}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="MANAGE_PY", help="the manage.py of another release")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--machines", type=int, default=100, help="workers in each turn")
    parser.add_argument("--clients", type=int, default=4)
    options = parser.parse_args()
    programs = {"this tree": MANAGE}
    if options.against:
        programs["the other"] = (sys.executable, str(options.against.resolve(strict=True)))
    for way in options.ways:
        compare(way, programs, options)


if __name__ == "__main__":
    main()
