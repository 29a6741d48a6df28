"""Agents in the admin UI, the metrics and kubectl's columns."""

import pytest

from bootstrap_api.models import Cluster, Machine
from tests.admin.pages import found, links, text, url
from tests.admin.test_buttons import action, confirm
from tests.agents import Site
from tests.clients import TABLE, path, work

pytestmark = pytest.mark.slow


@pytest.fixture
def site(api, cluster, workload):
    return Site(api, workload)


def test_an_absent_agent_and_a_due_reboot_show_everywhere(api, site, viewer):
    away, due, well = (site.names[host] for host in ("w-0", "w-1", "cp-0"))
    site.agents["w-1"].tell_facts("kubelet v1.34.3", "reboot yes")
    Machine.objects.filter(name=away).update(agent_due_at="2020-01-01T00:00Z")
    work()

    overview = viewer.get("/admin/")
    assert "2 of 5 machines need attention" in text(overview)
    assert "No agent AgentDisconnected" in text(overview, "attention")
    assert "Needs reboot RebootRequired" in text(overview, "attention")
    for state, names in (("no-agent", {away}), ("reboot", {due}), ("attention", {away, due})):
        assert {machine.name for machine in found(viewer, Machine, state=state)} == names
    assert "journalctl -u bootstrap-api-agent" in text(viewer.get(url(away)), "verdict")
    assert "cluster reboot demo --machine w-1" in text(page := viewer.get(url(due)), "verdict")
    assert "Connected It runs kubelet v1.34.3." in text(page, "agent")
    assert "nothing to do" in text(viewer.get(url(well))) and "nothing to do" not in text(page)

    metrics = api.call("GET", "/metrics").text
    for sample in (
        'agents{state="connected"} 3.0',
        'agents{state="disconnected"} 1.0',
        "hosts_needing_reboot 1.0",
        f'machine="{away}",namespace="default",reason="AgentDisconnected",trouble="agent"}} 1.0',
        f'machine="{due}",namespace="default",reason="RebootRequired",trouble="reboot"}} 1.0',
    ):
        assert sample in metrics
    rows = api.call("GET", path("Machine"), accept=TABLE).json()["rows"]
    cells = {row["cells"][0]: row["cells"][-2:] for row in rows}
    assert cells[due] == ["True", "True"] and cells[away][0] == "False" and cells[well][1] != "True"


def test_the_button_reboots_one_host_once(api, site, admin_client, viewer):
    address = action("reboot", name := site.names["w-0"])
    assert address in links(admin_client.get(url(name))) and viewer.get(address).status_code == 403
    seen = admin_client.get(address).context["seen"]
    assert site.operations() == []
    confirm(admin_client, address)
    admin_client.post(address, {"seen": seen})
    [operation] = site.operations()
    assert site.list_work()["w-0"]["step"] == "reboot"
    assert operation["metadata"]["name"] in text(admin_client.get(url(name)), "agent")
    assert site.finish()["phase"] == "Succeeded"

    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/agent": None}}})
    assert "cannot be rebooted" in text(admin_client.get(address))


def test_the_button_starts_one_rotation_whose_stage_the_page_shows(site, admin_client, viewer):
    address = action("rotate-keys", "demo", Cluster)
    assert address in links(admin_client.get(url("demo", Cluster))) and viewer.get(address).status_code == 403
    confirm(admin_client, address)

    assert site.list_work()["cp-0"]["step"] == "keys"
    assert "replacing this cluster's keys already" in text(admin_client.get(address))
    assert "KeysRotating" in (page := text(viewer.get(url("demo", Cluster)))) and "PRIVATE" not in page
