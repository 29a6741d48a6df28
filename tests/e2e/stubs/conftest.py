import os
from contextlib import ExitStack

import pytest

from tests.e2e.conftest import require_programs
from tests.e2e.service import Service
from tests.e2e.stubs.cloud_host import CloudHost
from tests.render.outside import from_environment


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service")) as started:
        yield started.start()
        assert "Traceback" not in started.log.read_text()


@pytest.fixture
def make_host(tmp_path):
    package = from_environment("CLOUD_INIT_ROOT").resolve()
    require_programs("unshare", "ip", "useradd")
    if os.geteuid():
        pytest.skip("needs root, because cloud-init is run in a chroot")
    with ExitStack() as stack:
        yield lambda service, name="node-1": stack.enter_context(
            CloudHost(tmp_path / name, package, service.port, name)
        )
