"""One seed of the fault run. `python -m tests.faults SEED...` runs any others."""

import shutil
from dataclasses import replace

import psycopg
import pytest

from tests.e2e.conftest import require_programs
from tests.faults.run import Run
from tests.faults.servers import POSTGRES_PATH
from tests.faults.site import running_site

pytestmark = pytest.mark.outside


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    require_programs("redis-server")
    if not shutil.which("initdb", path=POSTGRES_PATH):
        pytest.skip("needs PostgreSQL's server: source .ci/env")
    with running_site(tmp_path_factory.mktemp("faults")) as site, Run(site, 1) as run:
        yield run, run.play()


def test_nothing_is_lost_under_faults(played):
    run, broken = played
    assert broken == []
    assert run.client.replies[503] >= 2


def test_the_checks_notice_each_kind_of_loss(played):
    run, _ = played
    rack = run.racks[0]
    first = next(host for host in rack.hosts if host.runs_init)
    with psycopg.connect(run.site.postgres.url) as database:
        database.execute("DELETE FROM bootstrap_api_machine WHERE uid = %s", [first.uid])
        database.execute("DELETE FROM bootstrap_api_secret WHERE name IN ('c0-counter', 'c0-etcd')")
    rack.hosts.append(replace(first, name="twin"))
    rack.hosts.append(replace(first, name="stray", kubeadm="abcdef.0123456789abcdef", fate="waits"))
    assert {
        f"{first.name} is lost",
        "the last write to c0-counter is lost",
        "c0 served another etcd/ca.key than it keeps",
        "c0 has 2 init documents",
        "two hosts of c0 got the same Machine",
        "the token of stray is missing",
    } <= set(run.check())
