import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest

pytestmark = pytest.mark.outside

MACHINES = 50


def register(service, cluster, barrier, number):
    body = {"name": f"{cluster}-cp-{number}", "role": "control-plane", "version": "v1.34.3", "config": {}}
    barrier.wait()
    return service.request("POST", f"/v1/namespaces/default/clusters/{cluster}/machines", json=body)


def test_fifty_control_planes_at_once_get_one_init_document(postgres_url, make_service):
    service = make_service(DATABASE_URL=postgres_url).start()

    for name in (f"race-{number}" for number in range(20)):
        cluster = {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": name}}
        service.apply(json.dumps({**cluster, "spec": {}})).raise_for_status()
        with ThreadPoolExecutor(MACHINES) as pool:
            answers = list(pool.map(partial(register, service, name, Barrier(MACHINES)), range(MACHINES)))

        assert [answer.status_code for answer in answers] == [201] * MACHINES
        [data] = filter(None, (answer.json()["bootstrap"].get("data") for answer in answers))
        assert "kubeadm init" in data

    # Nor did a loser get one afterwards.
    configs = service.request(
        "GET", "/apis/bootstrap.cluster.x-k8s.io/v1beta2/namespaces/default/kubeadmconfigs"
    )
    assert sum("dataSecretName" in config.get("status", {}) for config in configs.json()["items"]) == 20
