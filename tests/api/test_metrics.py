import math
import os
import re
import subprocess
import time
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from bootstrap_api import pki, tasks
from bootstrap_api.actions.service import api_tokens
from bootstrap_api.models import JoinToken, Machine, Store
from tests.clients import (
    Api,
    Host,
    age_tokens,
    key_secret,
    machine,
    manifest,
    observe,
    run_job,
    secret,
    token_in,
    work,
)
from tests.e2e.service import ROOT
from tests.operations import start
from tests.snapshots import annotate

ALERTS = ROOT / "examples/alerts.yaml"


@pytest.fixture(autouse=True)
def _store_row(api):
    Store.objects.get_or_create()  # an earlier test's flush removes it


def scrape(api):
    """Each value, by its name without the prefix, with its label's value if it has one."""
    families = text_string_to_metric_families(api.call("GET", "/metrics").content.decode())
    return {
        " ".join([sample.name.removeprefix("bootstrap_api_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def test_only_a_viewer_or_an_admin_may_scrape(api):
    assert Client().get("/metrics").status_code == 401
    Api(api_tokens.create_api_token("pxe", "registrar", cluster="demo")).call("GET", "/metrics", expect=403)
    assert scrape(Api(api_tokens.create_api_token("prometheus", "viewer"))) == scrape(api)


def test_an_empty_store_has_zeros_and_no_expiry(api):
    found = scrape(api)

    assert found.pop("last_sweep_age_seconds") == math.inf
    assert found.pop("token_ttl_seconds") == 900
    assert max(found.values()) < 1 and not any("expiry" in name for name in found)


def test_machines_are_counted_by_state_and_reason(api, running):
    running.join(token_in(api.register("joined")["bootstrap"]["data"]), "joined")
    api.register("served")
    api.create(machine("without-config"))
    api.create(manifest("KubeadmConfig", "ready", {}))
    api.create(machine("ready"))
    host = Host(api.register("failed", annotations={"bootstrap-api/delivery": "stub"})["bootstrap"])
    host.get("data")
    host.report({"result": "failure", "step": "kubeadm", "exitCode": 1})
    work()

    found = scrape(api)

    states = {name.split()[1]: value for name, value in found.items() if name.startswith("machines ")}
    assert states == {"joined": 2, "booting": 1, "stuck": 1, "waiting": 0, "ready": 1, "failed": 1}
    assert found["unjoined_machines WaitingForNode"] == 2
    assert found["clusters initialized"] == found["cluster_reachable demo default"] == 1
    assert [name for name in found if name.startswith("machine_trouble") and " node" not in name] == [
        "machine_trouble demo failed default BootFailed failed",
        "machine_trouble demo without-config default WaitingForConfig stuck",
    ]


def test_time_to_data_runs_from_creation_and_outlasts_a_reset(api, running):
    api.create(machine("slow"))
    Machine.objects.filter(name="slow").update(created_at=timezone.now() - timedelta(hours=5))
    api.create(manifest("KubeadmConfig", "slow", {}))
    api.register("quick")
    found = scrape(api)

    api.reset("slow")

    assert 5 <= found["time_to_data_seconds max"] / 3600 < 6
    assert found["time_to_data_seconds median"] < 3600
    assert scrape(api)["time_to_data_seconds max"] == found["time_to_data_seconds max"]
    Machine.objects.update(first_data_at=timezone.now() - timedelta(hours=2))
    assert "time_to_data_seconds max" not in scrape(api)


def test_a_cluster_that_fails_shows_in_the_failures_and_the_expiry(api, running):
    api.register("w")
    before = scrape(api)
    assert before["token_expiry_timestamp_seconds"] == JoinToken.objects.get().expires_at.timestamp()

    running.before = lambda method, path: 500
    age_tokens(timedelta(seconds=1000))
    work()

    after = scrape(api)
    assert (before["token_refresh_failures_total"], after["token_refresh_failures_total"]) == (0, 1)
    assert (before["join_tokens live"], after["join_tokens expired"], after["clusters failing"]) == (1, 1, 1)
    assert after["token_expiry_timestamp_seconds"] < time.time()


def test_the_soonest_ca_expiry_counts_supplied_ones_and_skips_what_is_no_certificate(api, running):
    short = pki.generate_ca("etcd", 3, "ECDSA-P256")
    api.apply(manifest("Cluster", "other", {}), key_secret("other-etcd", short))
    api.create(secret("other-ca", **{"tls.crt": "not PEM"}))

    found = scrape(api)

    days = {p: (found[f"ca_expiry_timestamp_seconds {p}"] - time.time()) / 86400 for p in ("ca", "etcd")}
    assert (round(days["ca"]), round(days["etcd"])) == (3650, 3)


def test_a_sweep_shows(api):
    tasks.sweep()

    assert scrape(api)["last_sweep_age_seconds"] < 3600


def test_the_queries_do_not_grow_with_the_machines(api, running, django_assert_num_queries):
    for number in range(5):
        api.register(f"w{number}")

    with django_assert_num_queries(23):
        scrape(api)


def test_the_example_alerts_name_only_metrics_that_exist(api, running):
    observe()
    api.register("w")
    api.create(machine("stuck"))
    api.retire("w")
    annotate(api, snapshots="6h")
    start(api, "Snapshot")
    run_job("operation/op")
    served = {name.split()[0] for name in scrape(api)}

    assert served >= set(re.findall(r"bootstrap_api_(\w+)", ALERTS.read_text())) != set()


@pytest.mark.outside
def test_prometheus_takes_the_metrics_and_the_alerts(api, running):
    if not (promtool := os.environ.get("PROMTOOL")):
        pytest.skip("needs PROMTOOL: source .ci/env")
    api.register("w")

    subprocess.run([promtool, "check", "metrics"], input=api.call("GET", "/metrics").content, check=True)
    subprocess.run([promtool, "check", "rules", ALERTS], check=True)
    subprocess.run([promtool, "test", "rules", ROOT / "tests/api/alerts_test.yaml"], check=True)
