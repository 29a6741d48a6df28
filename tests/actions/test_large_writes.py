"""A large write costs no more than its size, and is reconciled in short transactions."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection, transaction
from django.utils import timezone

from bootstrap_api.actions.requests import write
from bootstrap_api.actions.store import database
from bootstrap_api.actions.store.lookups import spares_of
from bootstrap_api.models import Host, Machine, MachineDeployment, Store
from tests.agents import OPTIONS
from tests.clients import (
    SHORTCUTS,
    STUB,
    machine,
    manifest,
    noting_statements,
    work,
    worker_fleet,
    workers_template,
)
from tests.clients import Host as Caller
from tests.e2e.service import until
from tests.hosts.racks import MAC, claimed, held, host, rack


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(write, "_TRANSACTION_SECONDS", 600)


@pytest.fixture
def between(monkeypatch):
    """Ends each transaction after two objects. The functions in this list run between two, one each time."""
    acts = []
    monkeypatch.setattr(write, "_TRANSACTION_SECONDS", -1)
    monkeypatch.setattr(write, "_TRANSACTION_OBJECTS", 2)
    monkeypatch.setattr(database, "let_others_write", lambda _: acts and acts.pop(0)())
    return acts


def workers(count):
    names = [f"w{number}" for number in range(count)]
    return [each for name in names for each in (manifest("KubeadmConfig", name, {}), machine(name))]


def test_a_hosts_claim_costs_the_same_among_many_fleets(api, cluster):
    def count_parameters(name):
        with noting_statements() as statements:
            api.apply(host(name, ids=[name]))
        return len(statements), sum(len(parameters or ()) for _, parameters in statements)

    rack(api)
    few = count_parameters("a")
    api.apply(*(worker_fleet(name=f"other-{number}", replicas=1) for number in range(5)))

    assert count_parameters("b") == few


def test_the_next_free_machine_is_found_without_reading_the_fleet(api, cluster):
    rack(api)

    spares = spares_of(MachineDeployment.objects.get()).order_by("id")

    assert len(spares) == 2
    plan = spares.explain()
    if connection.vendor == "sqlite":  # PostgreSQL reads so small a table whole
        assert ("claimed=?" in plan, "TEMP B-TREE" in plan) == (True, False)


def test_a_claim_at_boot_is_found_after_the_fleets_credential_was_replaced(api, running):
    rack(api)
    fleet = f"{SHORTCUTS}/machinedeployments/md"
    Caller(api.call("GET", fleet).json()["bootstrap"]).get(f"hosts/{MAC}/meta-data")
    api.call("POST", f"{fleet}/reset")

    api.apply(host(ids=[MAC]))

    assert held(api) == claimed().get().name


def test_a_fleets_new_machines_are_written_once_and_in_batches(api, cluster):
    api.apply(workers_template(), worker_fleet(replicas=1))
    with noting_statements() as statements:
        api.apply(worker_fleet(replicas=41))

    assert not [sql for sql, _ in statements if 'UPDATE "bootstrap_api_machine"' in sql]
    assert len(statements) < 40
    status = api.get("MachineDeployment", "md")["status"]
    assert (status["replicas"], status["upToDateReplicas"]) == (41, 41)


def test_the_public_url_is_read_once_for_a_fleets_stubs(api, cluster):
    with noting_statements() as statements:
        api.apply(workers_template(), worker_fleet(replicas=5, metadata={"annotations": STUB}))

    assert Machine.objects.filter(stub=True).count() == 5
    assert sum("public_url" in sql for sql, _ in statements) == 1


def test_an_apply_reads_what_its_objects_need_in_batches(api, cluster, between, monkeypatch):
    def count_reads(*documents):
        with noting_statements() as statements:
            api.apply(*documents)
        return sum(sql.startswith("SELECT") for sql, _ in statements)

    api.apply(workers_template(), worker_fleet(replicas=60))
    hosts = [host(f"h{number}", ids=[f"id-{number}"]) for number in range(60)]
    api.apply(*hosts)
    monkeypatch.setattr(write, "_reconcile_postponed", lambda _: None)

    assert count_reads(*hosts) < 30 > count_reads(*workers(60))


def test_hosts_that_are_applied_again_cost_no_query_each(api, cluster):
    hosts = [host(f"h{number}", ids=[f"id-{number}"]) for number in range(40)]
    rack(api, *hosts, replicas=40)

    with noting_statements() as statements:
        api.apply(*hosts)

    assert len(statements) < 10


def test_joined_hosts_with_ssh_that_are_applied_again_cost_no_query_each(api, cluster):
    hosts = [host(f"h{number}", ssh=f"root@h{number}.invalid") for number in range(60)]
    api.patch("Cluster", "demo", {"metadata": {"annotations": OPTIONS}})
    api.apply(manifest("HostProfile", "stock", {}), workers_template(), worker_fleet(replicas=60), *hosts)
    work()
    Machine.objects.update(joined_at=timezone.now(), served_at=timezone.now())

    with noting_statements() as statements:
        api.apply(*hosts)

    assert len(statements) < 10


def test_a_large_apply_still_finds_what_is_in_its_way(api, cluster):
    hosts = [host(f"h{number}", ids=[f"id-{number}"]) for number in range(30)]
    api.apply(host("first", ids=["id-17"]), machine("w17") | {"metadata": {"name": "first"}})

    assert 'belongs to Host "first"' in api.apply(*hosts, expect=409)["message"]
    assert '"first"' in api.apply(*workers(30), expect=409)["message"]


@pytest.mark.parametrize("writer", [Store.objects.update, transaction.atomic(Store.objects.update)])
def test_batches_on_sqlite_pause_only_for_a_writer_that_waits(api, monkeypatch, writer):
    pauses, long_ago = [], timezone.now() - timedelta(seconds=1)
    monkeypatch.setattr(database, "time", SimpleNamespace(sleep=pauses.append))

    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic():
            pool.submit(Store.objects.count).result()
            database.let_others_write(long_ago)
            assert not pauses
            writing = pool.submit(writer, refresh_failures=1)
            if connection.vendor == "sqlite":  # PostgreSQL's writers queue
                until(lambda: database.let_others_write(long_ago) or pauses, "the writer to be noticed")
        writing.result()
        pool.submit(lambda: connection.close()).result()

    pauses.clear()
    database.let_others_write(long_ago)
    assert not pauses


@pytest.mark.parametrize(("waits", "expected"), [(0, 0), (1, 1), (2, 2), (9, 5)])
def test_batches_pause_again_while_a_writer_waits_but_not_for_ever(monkeypatch, waits, expected):
    pauses = []
    monkeypatch.setattr(database, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.setattr(
        database, "connection", SimpleNamespace(has_waiting_writer=lambda: len(pauses) < waits)
    )

    database.let_others_write(timezone.now() - timedelta(seconds=1))

    assert len(pauses) == expected


def test_celery_lets_others_write_between_two_namespaces(api, between):
    for namespace in "ab":
        api.apply(*workers(1), query=f"namespace={namespace}")
    due = Machine.objects.filter(due_at__isnull=False)
    Machine.objects.update(due_at=timezone.now())
    left = []
    between += [lambda: left.append(due.count())] * 2

    work()

    assert left == [1, 0]


def test_a_write_of_many_objects_may_commit_after_its_first(api, cluster, between, monkeypatch):
    monkeypatch.setattr(write, "_TRANSACTION_OBJECTS", 20)
    monkeypatch.setattr(write, "INLINE_MACHINES", 6)
    unreconciled = []
    between.append(lambda: unreconciled.append(Machine.objects.filter(reason="").count()))

    api.apply(*workers(6))

    assert unreconciled == [5]


@pytest.mark.parametrize(
    ("change", "is_reconciled"),
    [({}, False), ({"labels": {"rack": "7"}}, True), ({"annotations": {"rack": "7"}}, True)],
)
def test_a_host_that_is_applied_again_reconciles_its_machine_only_if_it_has_changed(
    api, cluster, change, is_reconciled
):
    rack(api)
    api.apply(manifested := host(ids=[MAC]))
    claimed().update(due_at=timezone.now() + timedelta(hours=1))  # a reconcile clears it

    api.apply(manifested | {"metadata": manifested["metadata"] | change})

    assert (claimed().get().due_at is None) == is_reconciled
    assert api.apply(host("other", ids=[MAC]), expect=409)["reason"] == "Conflict"


def test_another_programs_lock_on_the_data_folder_stops_no_write(api, settings, monkeypatch):
    pauses = []
    monkeypatch.setattr(database, "time", SimpleNamespace(sleep=pauses.append))
    folder = os.open(settings.DATA_DIR, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # as `flock FOLDER COMMAND` does in a crontab
        assert api.create(manifest("Cluster", "demo", {}))["metadata"]["uid"]
        database.let_others_write(timezone.now() - timedelta(seconds=1))
    finally:
        os.close(folder)
    assert not pauses


def test_a_large_apply_commits_early_and_still_answers_for_every_object(api, running, between):
    unreconciled = []
    between += [lambda: unreconciled.append(Machine.objects.filter(reason="").count())] * 2

    reply = api.apply(*workers(6))

    assert unreconciled == [4, 2]
    assert [each["bootstrap"]["ready"] for each in reply["machines"]] == [True] * 6
    assert not Machine.objects.filter(due_at__isnull=False)


def test_hosts_and_their_fleets_are_reconciled_across_transactions(api, cluster, between):
    fleets = [worker_fleet(name=f"md{number}") for number in range(3)]

    api.apply(workers_template(), *fleets, *(host(f"h{n}", f"MachineDeployment/md{n % 3}") for n in range(6)))

    assert set(Host.objects.values_list("machine_name")) == set(claimed().values_list("name"))
    assert claimed().count() == Machine.objects.exclude(reason="").count() == 6


def test_a_machine_that_is_deleted_between_two_transactions_gets_no_data(api, running, between):
    between.append(lambda: api.delete("Machine", "w3"))

    reply = api.apply(*workers(4))

    assert [each["bootstrap"]["ready"] for each in reply["machines"]] == [True, True, True, False]
    assert "w3" not in api.names("Machine") + api.names("Secret")


def test_celery_finishes_a_write_whose_process_has_died(api, cluster, between, monkeypatch):
    monkeypatch.setattr(write, "_reconcile_postponed", lambda _: None)
    api.apply(*workers(4))
    left = Machine.objects.filter(reason="")
    assert left.filter(due_at__lte=timezone.now() + write.LEASE).update(due_at=timezone.now()) == 2

    work()

    assert not left.exists()


def test_a_dry_run_is_never_split(api, cluster, between):
    reply = api.apply(*workers(4), query="dryRun=All")

    assert {each["bootstrap"]["reason"] for each in reply["machines"]} == {"WaitingForControlPlane"}
    assert not Machine.objects.exists()
