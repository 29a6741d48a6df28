import pytest

from tests.guests.conftest import find_programs, pytest_runtest_makereport  # noqa: F401
from tests.light.cgroups import can_make_cgroups
from tests.light.laptop import LaptopSite
from tests.light.site import LightSite
from tests.light.upgrades import Keeper


@pytest.fixture
def site(request, tmp_path):
    programs = find_programs()
    if not can_make_cgroups():
        pytest.skip("light hosts need writable cgroup v1 hierarchies")
    with (LaptopSite if "laptop" in request.fixturenames else LightSite)(tmp_path, programs) as site:
        yield site


@pytest.fixture
def laptop(site):
    return site.laptop


@pytest.fixture
def keeper(site):
    """Its `create_cluster` makes a cluster with agents, from the manifests that `new` writes."""
    return Keeper(site)
