"""How long large fleets take to make, and whether a claim or a registration costs more among many Machines.

`python -m benchmarks.fleets`, on the PostgreSQL server that DATABASE_URL names. The workload cluster is the
tests' stand-in, and only the registrations dial it.
"""

import base64
import os
import statistics
import tempfile
import time

import psycopg
import requests

from benchmarks.lists import copy_machine
from bootstrap_api.render.inputs import KeyPair
from tests.e2e.service import EXAMPLE, Service, fresh_database, until
from tests.stand_in import StandIn

GROUP = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default"
MACHINES = "/v1/namespaces/default/clusters/demo/machines"
CALLS = 100


def median_ms(service: Service, prefix: str, body: dict[str, str]) -> float:
    with requests.Session() as http:
        http.trust_env, http.verify = False, str(service.data / "ca.crt")
        http.headers["Authorization"] = f"Bearer {(service.data / 'admin-token').read_text().strip()}"
        replies = [
            http.post(service.url + MACHINES, json={"name": f"{prefix}-{n}", **body}) for n in range(CALLS)
        ]
    assert {reply.status_code for reply in replies} == {201}
    return statistics.median(reply.elapsed.total_seconds() * 1000 for reply in replies)


def measure_fleet(service: Service, replicas: int) -> None:
    service.apply(EXAMPLE).raise_for_status()
    reference = {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "nodes"}
    template = {"spec": {"clusterName": "demo", "version": "v1.34.3", "bootstrap": {"configRef": reference}}}
    fleet = {
        "metadata": {"name": "set"},
        "spec": {"clusterName": "demo", "replicas": replicas, "template": template},
    }
    began = time.perf_counter()
    service.request("POST", f"{GROUP}/machinesets", json=fleet).raise_for_status()
    answered = time.perf_counter() - began
    while service.request("GET", f"{GROUP}/machinesets/set").json()["status"]["replicas"] < replicas:
        time.sleep(0.25)
    made, claim = time.perf_counter() - began, median_ms(service, "host", {"from": "MachineSet/set"})
    print(
        f"{replicas:,} replicas: answered in {answered:.2f} s, all made in {made:.1f} s, a "
        f"claim {claim:.1f} ms"
    )


def measure_registration(service: Service, stored: int) -> None:
    workload = StandIn()
    service.apply(EXAMPLE, endpoint=f"127.0.0.1:{workload.port}").raise_for_status()
    data = service.request("GET", "/api/v1/namespaces/default/secrets/demo-ca").json()["data"]
    workload.start(KeyPair(*(base64.b64decode(data[key]).decode() for key in ("tls.crt", "tls.key"))))
    workload.add_node("cp-0")
    until(
        lambda: service.request("GET", f"{GROUP}/machines/cp-0").json()["status"].get("nodeRef"), "the join"
    )
    copy_machine(service, service.environment["DATABASE_URL"], stored)
    copy_rows(service.environment["DATABASE_URL"])
    body = {"role": "worker", "version": "v1.34.3", "configTemplate": "nodes"}
    median_ms(service, "warm-up", body)
    print(f"A registration among {stored:,} Machines: {median_ms(service, 'worker', body):.1f} ms")
    workload.stop()


def copy_rows(database_url: str) -> None:
    """Give each copied Machine a config and a data Secret, as a registration would."""
    with psycopg.connect(database_url) as database:
        for table in ("bootstrap_api_kubeadmconfig", "bootstrap_api_secret"):
            described = database.execute(f"SELECT * FROM {table} LIMIT 0").description or ()
            columns = [column.name for column in described if column.name != "id"]
            values = ", ".join("copy.name" if name == "name" else f"source.{name}" for name in columns)
            database.execute(
                f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM {table} source, "
                "bootstrap_api_machine copy WHERE source.name = 'cp-0' AND copy.name <> 'cp-0'"
            )
        database.execute("ANALYZE")
        database.commit()
        database.execute("CHECKPOINT")


def main() -> None:
    for measure, size in (
        (measure_fleet, 1000),
        (measure_fleet, 10_000),
        (measure_registration, 100),
        (measure_registration, 100_000),
    ):
        with (
            tempfile.TemporaryDirectory() as folder,
            fresh_database(os.environ["DATABASE_URL"]) as url,
            Service(folder, DATABASE_URL=url) as service,
        ):
            measure(service.start(), size)


if __name__ == "__main__":
    main()
