"""The tutorial by its own commands, from a laptop behind NAT, with the control plane behind a bastion."""

import json

import pytest

from tests.e2e.conftest import installed  # noqa: F401
from tests.guests.conftest import find_programs
from tests.guests.site import VERSION
from tests.light.laptop import UpgradeLaptopSite
from tests.light.upgrades import FILE, OLD_VERSION, raise_version
from tests.manual import SHOWN_VERSION, read_blocks

pytestmark = [pytest.mark.outside, pytest.mark.light]


@pytest.fixture
def site(tmp_path):
    with UpgradeLaptopSite(tmp_path, find_programs()) as site:
        yield site


def test_new_and_up_make_a_cluster_and_a_second_up_upgrades_it(installed, site, laptop):  # noqa: F811
    def follow(heading, block=-1):
        commands, _ = read_blocks("docs/tutorial.md", heading)[block]
        commands = commands.replace("192.168.122.", "192.0.2.").replace(SHOWN_VERSION, OLD_VERSION)
        print(said := laptop.run(f"exec 2>&1\n{commands}"))
        return said

    laptop.install([installed])
    plane, worker = laptop.boot("plane"), laptop.boot("worker")
    laptop.admit(worker)
    laptop.admit(plane, bastion=worker)
    (laptop.folder / "kube-flannel.yml").write_text(site.read_network_plugin())
    follow("2. Describe the cluster")
    laptop.use_mirror()

    said = follow("3. Bring it up")
    assert "bootstrap-api kubeconfig demo" in said and str(laptop.data) in said and "Warning" not in said
    assert laptop.list_nodes() == {"plane": OLD_VERSION, "worker": OLD_VERSION}
    assert site.run_pod(worker, "echo hello") == "hello\n"
    follow("4. Use the cluster", 0)
    direct = laptop.try_run("kubectl --kubeconfig demo.kubeconfig get nodes")
    assert "unreachable" in direct.stderr, "the laptop has no route of its own to the API server"

    with laptop.edit(FILE) as objects:
        raise_version(objects, VERSION)
    assert "UpdateControlPlane" in follow("5. Upgrade it")
    assert laptop.list_nodes() == {"plane": VERSION, "worker": VERSION}
    assert json.loads(laptop.kubectl("get --raw /version"))["gitVersion"] == VERSION
