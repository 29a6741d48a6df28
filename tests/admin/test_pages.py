import re
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from bootstrap_api import models, pki
from bootstrap_api.actions.kinds import registry
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.admin import site, states
from bootstrap_api.admin.links import list_url, object_url
from bootstrap_api.models import Cluster, JoinToken, Machine, MachineDeployment, MachinePool
from tests.admin.pages import links, listed, text, url
from tests.admin.scene import MARKUP, build_scene
from tests.clients import (
    QUICK_KEYS,
    age_tokens,
    key_secret,
    machine,
    manifest,
    secret,
    work,
    worker_fleet,
    workers_template,
)

MACHINES = list_url(Machine)


@pytest.fixture
def secrets(api, workload, stubs):
    return build_scene(api, workload)


def test_every_kind_has_a_list(admin_client):
    offered = links(admin_client.get("/admin/bootstrap_api/"))

    assert {list_url(kind.model) for kind in registry.KINDS} <= offered
    assert "ClusterClasses 0" in text(admin_client.get(list_url(models.ClusterClass)))


@pytest.mark.slow
def test_no_page_shows_a_secret_runs_markup_or_writes(admin_client, secrets):
    digests = [models.ApiToken.objects.get().digest, Machine.objects.get(name="worker-2").boot_digest]
    before = list(Machine.objects.order_by("id").values()), models.Revision.objects.count()
    seen, waiting, everything = set(), {"/admin/", object_url(models.Event, "default", "odd")}, ""

    while waiting:
        seen.add(address := waiting.pop())
        reply = admin_client.get(address)
        assert reply.status_code == 200, address
        assert "default-src 'none'" in reply["Content-Security-Policy"]
        assert "no-store" in reply["Cache-Control"]
        assert [each for each in (*secrets, *digests, "<img src=x", "<script>a") if each in reply.text] == []
        assert not re.search(r'(src|href|action)="(https?:)?//', reply.text)
        everything += reply.text
        waiting |= {each for each in links(reply) if not re.search(r"\?|/event/.*\.", each)} - seen

    assert {url("worker-2"), url("demo-ca", models.Secret), url("pool", MachinePool)} <= seen
    assert {list_url(model) for model in site._registry} <= seen
    assert "&lt;img src=x" in everything
    assert (list(Machine.objects.order_by("id").values()), models.Revision.objects.count()) == before


@pytest.mark.slow
def test_the_pages_explain_each_machine_and_cluster(viewer, secrets):
    overview = viewer.get("/admin/")
    assert "3 of 10 machines need attention" in text(overview)
    assert text(overview, "attention").startswith("Needs attention worker-2 default / demo Failed BootFailed")
    assert "edge-2 and 1 more default / demo Stuck WaitingForSecret" in text(overview, "attention")

    failed = viewer.get(url("worker-2"))
    assert f"The boot failed at kubeadm{MARKUP} with exit code 1." in text(failed, "verdict")
    assert "container runtime is not running" in text(failed, "report")
    assert [(step.title, step.mark) for step in failed.context["timeline"]] == [
        *(
            (title, "done")
            for title in ("Registered", "Stub handed out", "Host called", "Data ready", "Data fetched")
        ),
        ("Boot failed", "failed"),
        ("Changed", "done"),
        ("Node joined", "open"),
    ]
    token = JoinToken.objects.get(name="worker-2")
    for time in (token.expires_at, token.refreshed_at):
        assert f"{time:%Y-%m-%d %H:%M:%S} UTC" in text(failed, "token")
    for shown in ("/etc/typed 0600 ops:ops 12", "value: rack=7", "token: REDACTED", "Users ops"):
        assert shown in text(failed, "data")

    assert 'Secret "ingress-tls"' in text(viewer.get(url("edge-1")), "verdict")
    assert '"lab-cp-0" holds the init lock' in text(viewer.get(url("lab-worker")), "verdict")
    joined = viewer.get(url("cp-0"))
    assert "Joined as Node cp-0" in text(joined, "verdict")
    assert all(step.time for step in joined.context["timeline"])

    lab = text(viewer.get(url("lab", Cluster)), "control-plane")
    assert "Held by lab-cp-0, taken" in lab
    assert f"{models.InitLock.objects.get().created_at:%Y-%m-%d %H:%M:%S} UTC Its data was fetched" in lab
    demo = viewer.get(url("demo", Cluster))
    assert re.search(r"Cluster CA Expires \d{4}-\d\d-\d\d, in 9 years", text(demo, "certificates"))
    assert re.search("md MachineDeployment Stuck BootWillFail .* pool MachinePool", text(demo, "fleets"))
    assert "Units kubeadm.service" in text(viewer.get(url("pool", MachinePool)), "data")

    Machine.objects.update(served_at=F("served_at") - timedelta(hours=1))
    assert "fetched 1 hour ago, and no Node named worker-1 has joined" in text(viewer.get(url("worker-1")))
    for query, names in {
        "state=stuck": ["edge-1", "edge-2", "lab-cp-0", "worker-1"],
        "state=stuck&cluster=lab": ["lab-cp-0"],
        "state=nonsense": [],
        "role=control-plane": ["cp-0", "lab-cp-0"],
        "reason=BootFailed": ["worker-2"],
        "namespace=other": [],
        "q=+EDGE": ["edge-1", "edge-2"],
        "q=cluster.x-k8s.io/cluster-name%3Dlab": ["lab-cp-0", "lab-worker"],
    }.items():
        assert listed(viewer.get(f"{MACHINES}?{query}")) == names, query
    assert len(listed(viewer.get(f"{MACHINES}?fleet=MachineDeployment/md"))) == 3


@pytest.mark.slow
def test_each_page_takes_a_fixed_number_of_queries(admin_client, secrets):
    expected = {
        "/admin/": 18,
        MACHINES: 10,
        f"{MACHINES}?state=failed&q=worker": 13,
        url("worker-2"): 16,
        url("demo", Cluster): 26,
        url("md", MachineDeployment): 10,
        list_url(models.Event): 8,
        list_url(Cluster): 7,
    }
    for model, name in ((Machine, "worker-2"), (Cluster, "demo"), (models.Event, "noted")):
        row = model.objects.filter(name=name).values().get()
        unique = {"id": None, **({"config_name": None, "boot_digest": None} if model is Machine else {})}
        model.objects.bulk_create(model(**{**row, **unique, "name": f"{name}-{n}"}) for n in range(60))

    def count(address):
        with CaptureQueriesContext(connection) as queries:
            assert admin_client.get(address).status_code == 200
        return len(queries)

    assert {address: count(address) for address in expected} == expected
    first, second = (listed(admin_client.get(f"{MACHINES}?p={number}")) for number in (1, 2))
    assert (len(first), sorted(first + second)) == (50, sorted(row.name for row in Machine.objects.all()))


@pytest.mark.slow
def test_a_fleets_state_follows_its_template_and_its_machines(api, running, viewer):
    def state(model):
        return text(viewer.get(list_url(model))).rpartition("Created ")[2]

    running.report_node("cp-0")
    api.apply(worker_fleet(replicas=1), worker_fleet("MachinePool", "pool"))
    assert state(MachineDeployment).startswith("md Stuck WaitingForConfig")
    assert "A cluster or a fleet needs attention" in text(viewer.get("/admin/"))

    api.apply(workers_template(), manifest("KubeadmConfig", "workers", {}))
    work()
    assert state(MachineDeployment).startswith("md Waiting 0 of 1 joined.")
    assert state(MachinePool).startswith("pool Ready to boot")
    assert 'id="attention"' not in viewer.get("/admin/").text

    name = api.claim("host")["machine"]["metadata"]["name"]
    Machine.objects.filter(name=name).update(served_at=F("served_at") - timedelta(hours=1))
    assert state(MachineDeployment).startswith("md Stuck Some of its machines need attention.")
    api.patch("Machine", f"{name}/status", {"status": {"nodeRef": {"name": "host"}}})
    assert state(MachineDeployment).startswith("md Joined 1 of 1 joined.")


def test_joined_machines_share_a_line_with_those_of_the_same_worst_trouble(api, cluster, viewer):
    troubles = [
        {"node_state": "NotReady"},
        {"node_state": "NotReady", "agent_trouble": "AgentMissing", "needs_reboot": True},
        {"node_state": "Unknown"},
        {"node_state": "Ready", "agent_trouble": "AgentMissing"},
        {"node_state": "Unreachable", "agent_trouble": "AgentDisconnected", "needs_reboot": True},
        {"node_state": "Ready", "needs_reboot": True},
        {"node_state": "Ready"},
    ]
    api.apply(workers_template(), worker_fleet(replicas=len(troubles)))
    for member, columns in zip(Machine.objects.order_by("id"), troubles, strict=True):
        Machine.objects.filter(id=member.id).update(reason="NodeJoined", **columns)

    owners = object_url(Cluster, "default", "demo"), object_url(MachineDeployment, "default", "md")
    for page in ("/admin/", *owners):
        lines = viewer.get(page).context["troubles"]
        counts = [each["others"] + 1 for each in lines]
        assert counts == [len(listed(viewer.get(each["url"]))) for each in lines] == [1, 2, 1, 2]


def test_looking_is_not_fetching(api, cluster, admin_client):
    api.create(manifest("KubeadmConfig", "cp", QUICK_KEYS))
    api.create(machine("cp", control_plane=True))

    assert "kind: InitConfiguration" in text(admin_client.get(url("cp")), "data")
    assert (Machine.objects.get().served_at, models.InitLock.objects.get().fetched_at) == (None, None)


def test_an_unreachable_cluster_shows_on_its_page_and_its_machines(api, running, viewer):
    api.register("w", config={})
    running.before = lambda *_: 500
    age_tokens(timedelta(hours=1))
    work()

    assert "Not reachable. It first failed" in text(viewer.get(url("demo", Cluster)), "control-plane")
    page = viewer.get(url("w"))
    assert "Cluster demo says WorkloadUnreachable" in text(page, "verdict")
    assert "Expired" in text(page, "token")


def test_faulty_and_short_lived_certificates_are_marked(api, cluster, viewer):
    api.create(key_secret("demo-ca", pki.generate_ca("kubernetes", 2, "ECDSA-P256")))
    api.create(secret("demo-etcd", **{"tls.crt": "hunter2"}))
    api.create(secret("demo-kubeconfig", value="hunter2"))

    page = viewer.get(url("demo", Cluster))

    assert [each["is_urgent"] for each in page.context["certificates"]] == [True] * 3
    assert "etcd CA Cannot be read demo-etcd, supplied" in text(page, "certificates")
    assert "hunter2" not in page.text


def test_supplied_data_is_not_shown(api, cluster, viewer):
    api.create(secret("own", value="#cloud-config\nusers: [{name: hunter2}]"))
    api.create(machine("w", bootstrap={"dataSecretName": "own"}))

    page = viewer.get(url("w"))

    assert "It is supplied in Secret own" in text(page, "data")
    assert "hunter2" not in page.text


def test_a_machine_with_no_cluster_needs_attention(api, viewer):
    api.create(machine("orphan", cluster="absent"))

    assert "orphan default / absent Stuck WaitingForCluster" in text(viewer.get("/admin/"), "attention")
    assert 'Cluster "absent" does not exist' in text(viewer.get(url("orphan")), "verdict")


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"])
def test_a_condition_that_a_client_wrote_is_shown(api, cluster, viewer, time):
    odd = {"type": "Odd", "status": "Unknown", "reason": "Odd", "message": MARKUP, "lastTransitionTime": time}
    api.patch("Cluster", "demo/status", {"status": {"conditions": [odd]}})

    assert f"Odd: Unknown Odd {MARKUP}" in text(viewer.get(url("demo", Cluster)), "conditions")


def test_a_time_that_no_page_could_show_is_refused(api, cluster):
    odd = {
        "type": "Odd",
        "status": "True",
        "reason": "Odd",
        "lastTransitionTime": "0001-01-01T00:00:00+23:00",
    }

    refusal = api.patch("Cluster", "demo/status", {"status": {"conditions": [odd]}}, 422)

    assert "status.conditions[0].lastTransitionTime" in refusal["message"]


@pytest.mark.django_db
def test_each_machine_is_in_exactly_one_state():
    now = models.Machine().created_at
    reasons = (
        "",
        "Paused",
        "WaitingForNode",
        "WaitingForBoot",
        "BootFailed",
        "BootSilent",
        "NodeJoined",
        "New",
    )
    cases = [(reason, at) for reason in reasons for at in (None, now, now - timedelta(hours=1))]
    Machine.objects.bulk_create(Machine(name=n, reason=r, served_at=at) for n, (r, at) in enumerate(cases))

    counts = states.Census(Machine.objects.all()).tally().counts

    assert counts == {"failed": 3, "stuck": 7, "waiting": 6, "ready": 4, "booting": 1, "joined": 3}
    assert {
        state: Machine.objects.filter(rule).count() for state, rule in lifecycle.state_rules().items()
    } == counts


def test_bad_addresses_get_a_page_that_says_so(admin_client):
    expected = {
        f"{MACHINES}?boot_digest__startswith=a": 400,
        f"{list_url(models.ApiToken)}?digest__startswith=a": 400,
        f"{list_url(models.Secret)}?status__icontains=a": 400,
        f"{MACHINES}?q=%00": 400,
        f"{MACHINES}?_to_field=sealed": 400,
        f"{MACHINES}default/a%00/change/": 400,
        f"{MACHINES}?q={'a+' * 1500}&o=99.x.-1&p=x&all&_popup&_facets": 200,
        f"{MACHINES}?q=%ff%22%27%25": 200,
        f"{MACHINES}{'9' * 30}/change/": 404,
        f"{MACHINES}{'9' * 30}/reset/": 404,
        f"{MACHINES}add/": 404,
        url("absent"): 404,
        "/admin/auth/user/": 404,
    }

    replies = {address: admin_client.get(address) for address in expected}

    assert {address: reply.status_code for address, reply in replies.items()} == expected
    assert {reply["Content-Type"] for reply in replies.values()} == {"text/html; charset=utf-8"}
