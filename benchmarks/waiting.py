"""What 1,000 machines that wait at /boot cost: an operator's latency, and the service's threads and CPU.

`python -m benchmarks.waiting [MACHINES]`, with DATABASE_URL naming a PostgreSQL server.
"""

import asyncio
import multiprocessing
import os
import random
import re
import ssl
import statistics
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.connection import Connection
from urllib.parse import urlsplit

import psutil
import requests

from benchmarks.serve import processes
from tests.e2e.service import EXAMPLE, Service, fresh_database

MACHINES = "/v1/namespaces/default/clusters/demo/machines"
BOOT_SECONDS, SETTLE_SECONDS, MEASURE_SECONDS = 30, 100, 30


def register(session: requests.Session, service: Service, name: str) -> str:
    body = {"name": name, "role": "worker", "version": "v1.34.3", "configTemplate": "nodes"}
    answer = session.post(
        service.url + MACHINES, json={**body, "annotations": {"bootstrap-api/delivery": "stub"}}
    )
    answer.raise_for_status()
    return str(answer.json()["bootstrap"]["bootURL"])


async def wait_as_a_stub(url: str, context: ssl.SSLContext, answers: Counter[str]) -> None:
    """A new TLS connection for each try, and the cloud-init stub's growing pauses between them."""
    parts, pause = urlsplit(url), 0.0
    await asyncio.sleep(random.uniform(0, BOOT_SECONDS))
    while True:
        try:
            async with asyncio.timeout(15):
                reader, writer = await asyncio.open_connection(parts.hostname, parts.port, ssl=context)
                writer.write(f"GET {parts.path}data HTTP/1.1\r\nHost: {parts.netloc}\r\n".encode())
                writer.write(b"Connection: close\r\n\r\n")
                reply = (await reader.read()).decode()
                writer.close()
        except OSError:
            reply = ""
        answers[reply[9:12] or "no answer"] += 1
        least = re.search(r"Retry-After: (\d+)", reply)
        pause = max(int(least[1]) if least else 5, min(pause * 1.5, 30))
        await asyncio.sleep(pause * random.uniform(1, 1.3))


def run_rack(urls: list[str], ca_file: str, results: Connection) -> None:
    async def run() -> None:
        context, answers = ssl.create_default_context(cafile=ca_file), Counter[str]()
        tasks = [asyncio.create_task(wait_as_a_stub(url, context, answers)) for url in urls]
        for seconds in (SETTLE_SECONDS, MEASURE_SECONDS):
            await asyncio.sleep(seconds)
            results.send(dict(answers))
            answers.clear()
        for task in tasks:
            task.cancel()

    asyncio.run(run())


def measure(session: requests.Session, service: Service, label: str) -> dict[str, float]:
    """Prints a row, and returns the median of each request."""
    parts = processes(service)
    requests_ = {
        "read": lambda _: session.get(f"{service.url}{MACHINES}/waiting-0").raise_for_status(),
        "register": lambda number: register(session, service, f"{label}-{number}"),
    }
    times: dict[str, list[float]] = {name: [] for name in requests_}
    threads, began, cpu = 0, time.monotonic(), cpu_seconds(parts)
    while time.monotonic() - began < MEASURE_SECONDS:
        for name, request in requests_.items():
            time.sleep(0.1)
            start = time.perf_counter()
            request(len(times[name]))
            times[name].append(1000 * (time.perf_counter() - start))
        threads = max(threads, sum(part.num_threads() for part in parts))
    medians = {name: statistics.median(values) for name, values in times.items()}
    for name, values in times.items():
        print(
            f"{label}: {name} p50 {medians[name]:.1f} ms, p95 {statistics.quantiles(values, n=20)[-1]:.1f} ms"
        )
    print(
        f"{label}: at most {threads} threads, {(cpu_seconds(parts) - cpu) / MEASURE_SECONDS:.0%} of one core"
    )
    return medians


def cpu_seconds(parts: list[psutil.Process]) -> float:
    return sum(sum(part.cpu_times()[:2]) for part in parts)


def main(count: int = 1000) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_database(os.environ["DATABASE_URL"]) as url,
        Service(folder, DATABASE_URL=url) as service,
        requests.Session() as session,
    ):
        service.start().apply(EXAMPLE).raise_for_status()  # its control plane never comes up
        ca_file = str(service.data / "ca.crt")
        session.trust_env, session.verify = False, ca_file
        session.headers["Authorization"] = f"Bearer {(service.data / 'admin-token').read_text().strip()}"
        urls = [register(session, service, f"waiting-{number}") for number in range(count)]
        quiet = measure(session, service, "quiet")

        results, sender = multiprocessing.Pipe()
        rack = multiprocessing.Process(target=run_rack, args=(urls, ca_file, sender), daemon=True)
        rack.start()
        print(
            f"{count} machines boot within {BOOT_SECONDS} s. Answers in the first "
            f"{SETTLE_SECONDS} s: {results.recv()}"
        )
        busy = measure(session, service, "busy")
        print(f"Answers in those {MEASURE_SECONDS} s: {results.recv()}")
        rack.join()
        print(", ".join(f"{name} takes {busy[name] / quiet[name]:.2f} times as long" for name in quiet))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
