"""Start `serve` and print its start time, memory and idle CPU; then, on PostgreSQL, its registration rate.

Any arguments go to the load generator.
"""

import os
import sys
import tempfile
import time

import psutil

from tests.e2e.service import TOOLS, Service, fresh_database

IDLE_SECONDS = 10


def processes(service: Service) -> list[psutil.Process]:
    return [psutil.Process(service.process.pid), *service.descendants()]


def print_memory(service: Service, when: str) -> None:
    sizes = [process.memory_full_info().pss for process in processes(service)]
    print(f"PSS {when}: {sum(sizes) / 1e6:.0f} MB in {len(sizes)} processes")


def print_start_time(service: Service, which: str) -> None:
    began = time.perf_counter()
    service.start()
    print(f"{which} start, to /readyz: {time.perf_counter() - began:.1f} s")


def print_idle_cpu(service: Service) -> None:
    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes(service))

    before = used()
    time.sleep(IDLE_SECONDS)
    print(f"CPU idle: {(used() - before) / IDLE_SECONDS:.1%} of one core")


def print_start_and_rest(service: Service) -> None:
    print_start_time(service, "First")
    service.stop()
    print_start_time(service, "Second")
    print_idle_cpu(service)
    print_memory(service, "idle")


def main() -> None:
    if not TOOLS.is_dir():
        sys.exit("The load generator, ../shared/tools/load.py, is not there.")
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        print("On SQLite")
        print_start_and_rest(service)
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_database(os.environ["DATABASE_URL"]) as url,
        Service(folder, DATABASE_URL=url) as service,
    ):
        print("On PostgreSQL")
        print_start_and_rest(service)
        for mode in (["--one-call"], []):
            result = service.tool("load.py", *mode, *sys.argv[1:])
            print(" ".join(["load.py", *mode]), result.stdout, sep="\n", end="", flush=True)
            if result.returncode:
                sys.exit(result.stderr)
        print_memory(service, "after the load")


if __name__ == "__main__":
    main()
