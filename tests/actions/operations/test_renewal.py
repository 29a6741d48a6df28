"""Renewals, with the agents played by the test. tests/light/test_renewal.py has real ones."""

from datetime import timedelta

import pytest
from django.utils import timezone

from bootstrap_api import pki
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.store import locks
from bootstrap_api.models import Cluster, Machine
from bootstrap_api.schema.formats import decode_base64
from tests.admin.pages import links, url
from tests.admin.test_buttons import action, confirm
from tests.agents import Site
from tests.clients import QUICK_KEYS, condition, control_plane, manifest, observe, work
from tests.hosts.racks import host

pytestmark = pytest.mark.slow

TYPE, PLANES = "RenewCertificates", ["cp-0", "cp-1"]
STEPS = [(step, host) for host in PLANES for step in ("RenewControlPlane", "VerifyControlPlane")]
CA = pki.generate_ca("any", 999, "ECDSA-P256")


class RenewingSite(Site):
    """Its hosts report new certificates with `life` days when they have renewed."""

    life = 365

    def __init__(self, api, workload):
        super().__init__(api, workload)
        self.approved, self.is_down, answer = [], False, workload.answer

        def answer_more(method, path, *rest):
            if path.endswith("/approval"):
                self.approved.append(path.split("/")[-2])
            is_taken = path.endswith(("/approval", "/clusterrolebindings"))
            return (503, {}) if self.is_down else (201, {}) if is_taken else answer(method, path, *rest)

        workload.answer = answer_more

    def tell(self, name, days=365, kubelet=365):
        self.agents[name].tell_facts(f"certificate {issue(days)}", f"kubelet-certificate {issue(kubelet)}")

    def change_cluster(self, name, values):
        self.tell(name, 0 if values["step"] == "sign-kubelet" else self.life)
        self.workload.report_node(name)

    def request(self, *machines, expect=201):
        spec = {"clusterName": "demo", "type": TYPE, "machines": list(machines)}
        return self.api.create(manifest("Operation", "mine", spec), expect=expect)

    def ask(self, name, token, node):
        """Makes a kubelet's request for a certificate."""
        self.workload.add_request(token, node, issued=False)
        self.workload.csrs[-1]["metadata"]["name"] = name


def issue(days):
    pair = pki.issue_client_certificate(CA, "any", [], timedelta(days=days, minutes=-1))
    return "".join(pair.certificate.splitlines()[1:-1])


@pytest.fixture
def site(api, cluster, workload):
    return RenewingSite(api, workload)


@pytest.fixture
def travel(monkeypatch):
    def move(**span):
        later = timezone.now() + timedelta(**span)
        monkeypatch.setattr(timezone, "now", lambda: later)
        Machine.objects.exclude(agent_due_at=None).update(agent_due_at=later + timedelta(hours=1))
        work()

    return move


def edit_cluster(**notes):
    with write_transaction(locks.whole("default")) as tx:
        tx.save(cluster := tx.require(Cluster, "default", "demo"))
        for name, value in notes.items():
            setattr(cluster, name, value)


def warning(api):
    observe()
    return condition(api.get("Cluster", "demo"), "CertificatesExpiring")["message"]


def test_a_dry_run_of_unchanged_ssh_hosts_plans_the_renewal_that_is_due(api, site, monkeypatch):
    hosts = [host(name, "KubeadmControlPlane/kcp", ssh=f"root@{name}.invalid") for name in PLANES]
    api.apply(*hosts)
    for name in PLANES:
        site.tell(name, 60.1)
    work()
    assert api.apply(*hosts, query="dryRun=All")["operations"] == []

    later = timezone.now() + timedelta(days=1)  # and no sweep has run since
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert [each["spec"]["type"] for each in api.apply(*hosts, query="dryRun=All")["operations"]] == [TYPE]


def test_control_planes_are_renewed_in_turn_sixty_days_before_the_end(site, travel):
    site.tell("cp-0", 60.1)
    site.tell("cp-1", 60.3)
    site.tell("w-0", 1, kubelet=1)
    travel(hours=2)
    assert site.operations() == []
    travel(hours=1)
    assert site.plan() == STEPS and list(site.list_work()) == ["cp-0"]
    assert site.finish()["phase"] == "Succeeded" and len(site.operations()) == 1
    assert [(name, values["step"], values["yields"]) for name, values in site.done] == [
        (name, "renew", "yes") for name in PLANES
    ]


def test_the_control_plane_can_ask_for_another_notice(api, site):
    site.tell("cp-0", 80)
    assert site.operations() == []
    api.apply(control_plane(3, rollout={"before": {"certificatesExpiryDays": 90}}))
    assert site.plan() == STEPS[:2]


def test_short_lived_certificates_are_renewed_after_two_thirds_of_their_life(api, site):
    settings = {**QUICK_KEYS["clusterConfiguration"], "certificateValidityPeriodDays": 30}
    site.apply(plane={"clusterConfiguration": settings})
    site.life = 30
    site.finish()
    site.tell("cp-0", 11)
    assert TYPE not in [each["spec"]["type"] for each in site.operations()] and not warning(api)
    site.tell("cp-0", 9)
    assert "certificateValidityPeriod: 720h" in site.list_work()["cp-0"]["renewal-config"]


@pytest.mark.parametrize("life", [20, 0])
def test_new_certificates_that_are_due_at_once_start_no_loop(api, site, life):
    site.life = life
    site.tell("cp-0", 21)
    assert site.finish()["phase"] == "Succeeded"
    assert "renewal is overdue" in warning(api) and len(site.operations()) == 1
    assert (
        'cluster_certificates_expiring{cluster="demo",namespace="default"} 1.0'
        in api.call("GET", "/metrics").text
    )


def test_after_a_failure_it_is_tried_three_more_times(site, travel):
    def fail():
        [(name, values)] = site.list_work().items()
        site.agents[name].report(values, "failure", "no room")
        observe()
        site.agents[name].tell_facts(facts, "reboot yes")
        assert not site.list_work() and "no room" in site.status()["message"]
        return values["step"], len(site.operations())

    site.agents["cp-0"].tell_facts(facts := f"certificate {issue(59)}")
    assert fail() == ("renew", 1)
    travel(days=28)
    assert not site.list_work()
    for days, wanted in ((2, ("renew", 2)), (22, ("renew", 3)), (8, ("revive", 4))):
        travel(days=days)
        assert fail() == wanted


def test_a_node_without_a_network_holds_up_no_renewal(site, workload):
    site.request()
    site.succeed("cp-0", site.list_work()["cp-0"])
    workload.report_node("cp-0", ready="False")
    assert site.finish()["phase"] == "Succeeded"


def test_it_waits_while_pods_may_not_trust_the_ca_that_signs(site):
    edit_cluster(rotation="Issuing")
    site.tell("cp-0", 50)
    assert not site.list_work() and "RotateKeys" in site.status()["message"]


def test_large_certificates_are_read(site):
    names = [f"api-{number}.{'long' * 10}.example" for number in range(400)]
    text = "".join(pki.issue_server_certificate(CA, names, 59).certificate.splitlines()[1:-1])
    site.agents["cp-0"].tell_facts(f"certificate {text}")
    assert len(text) > 16 * 1024 and site.plan() == STEPS[:2]


def test_a_paused_cluster_waits(api, site):
    api.patch("Cluster", "demo", {"spec": {"paused": True}})
    site.tell("cp-0", 0)
    assert not site.list_work() and site.operations() == []
    api.patch("Cluster", "demo", {"spec": {"paused": False}})
    assert list(site.list_work()) == ["cp-0"]


def test_ended_certificates_are_renewed_at_once_while_the_cluster_is_down(site):
    site.is_down = True
    edit_cluster(gate_closed_by="a-rotation-that-is-blocked")
    site.tell("cp-0", 0, kubelet=0)
    site.tell("cp-1", 0)
    assert site.finish()["phase"] == "Running" and "most of its control planes" in site.status()["message"]
    done = sorted((name, values["step"]) for name, values in site.done)
    assert done == [("cp-0", "revive"), ("cp-0", "sign-kubelet"), ("cp-1", "revive")]
    site.is_down = False
    site.finish()
    assert [each["status"]["phase"] for each in site.operations()] == ["Succeeded"] * 2


def test_a_renewal_that_was_held_up_until_the_end_goes_on(site, travel):
    site.is_down = True
    site.tell("cp-0", 0.01)
    assert not site.list_work() and site.status()["phase"] == "Blocked"
    travel(minutes=20)
    assert site.list_work()["cp-0"]["step"] == "revive" and len(site.operations()) == 1


def test_a_host_that_is_away_is_renewed_when_it_is_back(site, travel):
    site.tell("cp-0", 60.01)
    site.tell("cp-1", 60.01)
    Machine.objects.filter(name=site.names["cp-0"]).update(agent_due_at=None)
    travel(hours=1)
    assert site.plan() == STEPS[2:]
    site.finish()  # in which its agent calls again
    assert [name for name, _ in site.done] == ["cp-1", "cp-0"]


def test_a_workers_token_gets_only_its_own_certificate_and_is_then_deleted(site, workload, travel):
    site.tell("w-0", kubelet=0)
    assert not site.list_work()  # its Node is ready, so the report is stale
    workload.report_node("w-0", ready="Unknown")
    observe()
    travel(seconds=21)
    token = (values := site.list_work()["w-0"])["token"]
    assert set(values) == {"id", "step", "token"} and token not in str(site.operations())
    stored = workload.secrets[f"bootstrap-token-{token[:6]}"]["data"]
    assert b"kubeadm" not in decode_base64(stored["auth-extra-groups"])  # whose requests are all approved
    site.ask("own", token, "w-0")
    site.ask("for-another-node", token, "cp-0")
    site.ask("of-another-token", "abcdef", "w-0")
    work()
    assert set(site.approved) == {"own"}
    assert site.finish()["phase"] == "Succeeded" and token not in workload.tokens()


def test_a_failed_step_deletes_its_token(site, workload):
    site.request("w-1")
    values = site.list_work()["w-1"]
    assert values["token"] in workload.tokens()
    site.agents["w-1"].report(values, "failure", "no certificate")
    assert site.finish()["phase"] == "Failed" and values["token"] not in workload.tokens()


def test_an_api_server_that_still_shows_the_old_certificate_stops_it(site, workload, travel):
    workload.server_addresses = dict.fromkeys(PLANES, f"127.0.0.1:{workload.port}")
    site.request()
    assert "another certificate" in site.finish()["message"]
    travel(minutes=4)
    assert site.status()["phase"] == "Failed" and [name for name, _ in site.done] == ["cp-0"]


def test_an_api_server_is_waited_for_if_another_answers_at_its_address(site, workload, travel):
    workload.server_addresses = {"cp-1": f"127.0.0.1:{workload.port}"}
    site.request("cp-0")
    assert "does not answer yet" in site.finish()["message"]
    travel(minutes=4)
    assert site.status()["phase"] == "Succeeded"
    assert "CertificateNotChecked" in [each["reason"] for each in site.api.get("Event")["items"]]


def test_it_is_refused_without_agents_and_with_a_ca_that_has_ended(api, site, travel):
    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/agent": None}}})
    assert "cannot be renewed" in site.request(expect=409)["message"]
    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/agent": "true"}}})
    travel(days=3700)
    assert '"demo-ca" has ended' in site.request(expect=409)["message"]


def test_the_button_renews_every_control_plane(site, admin_client):
    address = action("renew", "demo", Cluster)
    assert address in links(admin_client.get(url("demo", Cluster)))
    confirm(admin_client, address)
    assert site.plan() == STEPS
