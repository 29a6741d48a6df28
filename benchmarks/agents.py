"""What 5,000 agents at rest cost, and the time that the service adds between two steps of an Update.

    .ci/with-postgres .venv/bin/python -m benchmarks.agents

`serve` and PostgreSQL are real. The agents are played over HTTPS, and the API server is a stand-in.
"""

import argparse
import statistics
import sys
import threading
import time
from contextlib import ExitStack, suppress

import psutil
import requests
from django.db.models import Max
from django.utils import timezone

from benchmarks.observing import megabytes, share_of_a_core
from benchmarks.serving import serve_on_postgres, share_database
from benchmarks.waiting import Caller, calling
from bootstrap_api.limits import AGENT_WAIT_SECONDS
from tests.e2e.service import EXAMPLE, Service, until
from tests.stand_in import StandIn

START_SECONDS, MEASURE_SECONDS = 90, 60
VERSIONS = ("v1.33.4", "v1.33.5", "v1.34.3", "v1.34.4")


def measure_rest(service: Service, count: int) -> bool:
    """The Machines are written as rows, in a cluster that is not observed."""
    from bootstrap_api.models import Machine, Revision
    from tests.agents import Agent

    service.start().apply(EXAMPLE).raise_for_status()
    agents, machines = [Agent() for _ in range(count)], []
    for number, agent in enumerate(agents):
        machine = Machine(namespace="default", name=f"node-{number}", cluster_name="demo")
        machine.assign({"spec": {"clusterName": "demo", "bootstrap": {"dataSecretName": "own"}}})
        machine.agent, machine.agent_digest = {"program": "", "versions": {}}, agent.digest
        machine.agent_due_at = timezone.now() + timezone.timedelta(hours=1) if number else None
        machines.append(machine)  # the first one's call starts the job that looks for silent agents
    Machine.objects.bulk_create(machines)
    idle, before = share_of_a_core(service, 10), megabytes(service)
    # The first holds end at the even pace of agents that have long been running.
    callers = [
        Caller(
            f"{service.url}{agent.path}work",
            START_SECONDS * number / count,
            START_SECONDS + (AGENT_WAIT_SECONDS - START_SECONDS) * number // count,
            AGENT_WAIT_SECONDS,
        )
        for number, agent in enumerate(agents)
    ]
    with calling(callers, str(service.data / "ca.crt")) as count_requests:
        time.sleep(START_SECONDS)
        until(lambda: count_requests()["open"] >= count - 5, "every agent")
        time.sleep(10)
        revision, earlier = Revision.objects.aggregate(Max("id")), count_requests()
        used, more = share_of_a_core(service, MEASURE_SECONDS), megabytes(service) - before
        is_still, answers = Revision.objects.aggregate(Max("id")) == revision, count_requests()
    pace = (answers["held to the end"] - earlier["held to the end"]) / MEASURE_SECONDS
    print(f"{count:,} agents at rest, of which {pace:.1f} ask again in a second. Requests: {answers}")
    print(f"  `serve` used {used:.1%} of one core, and {idle:.1%} without them")
    print(f"  Its PSS rose by {more:.0f} MB, from {before:.0f} MB")
    print(f"  {'No' if is_still else 'An'} object was written", flush=True)
    return is_still and used <= 0.05 and more <= 150 and not answers["failed"]


def measure_steps(service: Service, stack: ExitStack) -> bool:
    """Upgrades two control planes and two workers three times. Their steps take no time."""
    from bootstrap_api.actions.service.api_tokens import create_api_token
    from bootstrap_api.models import Operation
    from tests import agents
    from tests.clients import Api, manifest

    api, workload = Api(create_api_token("benchmark", "admin")), StandIn()
    stack.callback(workload.stop)
    endpoint = {"host": "127.0.0.1", "port": workload.port}
    api.create(manifest("Cluster", "demo", {"controlPlaneEndpoint": endpoint}))
    site, ends, gaps = agents.Site(api, workload, VERSIONS[0]), [], []
    service.start()

    def play(name: str, url: str) -> None:
        options = {"verify": str(service.data / "ca.crt"), "proxies": {"https": ""}, "timeout": 1000}
        with suppress(requests.ConnectionError):
            while (reply := requests.get(f"{url}work?wait=900", **options)).ok:
                if values := agents.read_work(reply.text):
                    if values["step"] != "prepare":  # which has no step before it
                        gaps.append(time.monotonic() - ends[-1])
                    result = f"{url}result?id={values['id']}&state="
                    requests.post(f"{result}running", **options).raise_for_status()
                    site.change_cluster(name, values)
                    ends.append(time.monotonic())
                    requests.post(f"{result}success", **options).raise_for_status()

    for name, agent in site.agents.items():
        threading.Thread(target=play, args=(name, service.url + agent.path), daemon=True).start()
    for version in VERSIONS[1:]:
        site.apply(version)
        until(lambda: not Operation.objects.filter(finished_at=None).exists(), "the Update", 300)
        assert site.status()["phase"] == "Succeeded", site.status()
    median = statistics.median(gaps)
    print(f"From a host's result to the next host's work, {len(gaps)} times, with the steps between them")
    print(f"  {median:.2f} s ({min(gaps):.2f} to {max(gaps):.2f})", flush=True)
    return max(gaps) <= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--agents", type=int, default=5000, help="with 0, only the steps are measured")
    count = parser.parse_args().agents
    with ExitStack() as stack:
        service = stack.enter_context(serve_on_postgres())
        service.stop()  # the cluster is made in this process, which does the jobs meanwhile
        share_database(service)
        psutil.cpu_percent()
        is_met = measure_rest(service, count) if count else measure_steps(service, stack)
        print(f"The machine was {psutil.cpu_percent():.0f}% busy")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
