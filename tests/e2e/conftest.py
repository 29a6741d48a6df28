import os
import shutil
from contextlib import ExitStack

import pytest

from tests.e2e.service import TOOLS, Service, fresh_database
from tests.faults.servers import Redis


def require_programs(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)} on PATH: source .ci/env")


@pytest.fixture
def make_service(tmp_path):
    """Makes services that are not yet started. They share a data folder unless told otherwise."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Service(tmp_path, **options))


@pytest.fixture
def postgres_url():
    if not os.environ.get("DATABASE_URL", "").startswith("postgres"):
        pytest.skip("needs DATABASE_URL to name a PostgreSQL server: use .ci/with-postgres")
    with fresh_database(os.environ["DATABASE_URL"]) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else ""


@pytest.fixture
def redis_url(tmp_path):
    require_programs("redis-server")
    with Redis(tmp_path) as redis:
        yield redis.url


@pytest.fixture
def tools(monkeypatch):
    """The black-box checks, which can then also be imported."""
    if not TOOLS.is_dir():
        pytest.skip("needs the black-box checks in ../shared/tools")
    monkeypatch.syspath_prepend(TOOLS)
    monkeypatch.setattr("sys.dont_write_bytecode", True)


@pytest.fixture
def control_plane_programs(tools):
    require_programs("kubeadm", "etcd", "kube-apiserver", "kube-controller-manager")
    if os.geteuid():
        pytest.skip("needs root, because kubeadm is run in a chroot")


@pytest.fixture
def docker_compose():
    require_programs("docker-compose")
    return "docker-compose"
