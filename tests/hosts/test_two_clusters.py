"""A host's name is its cluster's own, and no host gets another cluster's data."""

import pytest
import yaml

from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.service import api_tokens
from bootstrap_api.actions.store import locks
from bootstrap_api.models import Machine
from tests.clients import (
    QUICK_KEYS,
    SHORTCUTS,
    Api,
    Host,
    at_once,
    kubeadm,
    manifest,
    observe,
    token_in,
    work,
    worker_fleet,
)
from tests.hosts.racks import BOOT_URL, MAC, calling, follow, held, host, rack, ready
from tests.stand_in import StandIn

pytestmark = pytest.mark.slow

THEIRS = "MachineDeployment/theirs"


@pytest.fixture
def second(api, running):
    """Cluster "second" runs beside "demo". Each has a fleet of workers."""
    stand_in = StandIn()
    endpoint = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": stand_in.port}}
    api.apply(manifest("Cluster", "second", endpoint))
    api.register("first", "control-plane", "second", config=QUICK_KEYS)
    stand_in.start(api.key_pair("second-ca"))
    api.set_initialized("second")
    fleet = worker_fleet(name="theirs", clusterName="second")
    fleet["spec"]["template"]["spec"]["clusterName"] = "second"
    rack(api, fleet)
    yield stand_in
    stand_in.stop()


def claim_in_second(api, name, expect=None):
    return api.call(
        "POST", f"{SHORTCUTS}/clusters/second/machines", {"name": name, "from": THEIRS}, expect
    ).json()


def at_fleet(api, name, id_):
    url = api.call("GET", f"{SHORTCUTS}/machinedeployments/{name}").json()["bootstrap"]["bootURL"]
    return Host({"data": "", "bootURL": f"{url}hosts/{id_}/"})


def at_second(api, id_):
    url = api.call("GET", BOOT_URL.replace("demo", "second")).json()["bootURL"]
    return Host({"data": "", "bootURL": f"{url}hosts/{id_}/"})


@pytest.mark.parametrize("there", ["claims", "registers"])
@pytest.mark.parametrize("here", ["claims", "registers", "is a Host"])
def test_each_cluster_has_a_host_of_one_name(api, running, second, here, there):
    def add():
        return claim_in_second(api, "w") if there == "claims" else api.register("w", cluster="second")

    def fetch(query, expect=200):
        return api.call("GET", f"{SHORTCUTS}/machines/w/bootstrap-data?{query}", expect=expect)

    {"claims": api.claim, "registers": api.register, "is a Host": lambda name: api.apply(host(name))}[here](
        "w"
    )
    added = add()
    assert added["name"] == "w" and add()["machine"]["metadata"]["uid"] == added["machine"]["metadata"]["uid"]
    assert token_in(fetch("cluster=demo").text) in running.tokens()
    assert token_in(fetch("cluster=second").text) in second.tokens()
    assert '"demo", "second". Name one with --cluster' in fetch("", 409).json()["message"]

    second.add_node("w")
    work()
    assert api.reason("Machine", added["machine"]["metadata"]["name"]) == "NodeJoined"
    api.call("DELETE", f"{SHORTCUTS}/machines/w?cluster=second")
    assert token_in(fetch("").text) in running.tokens()
    fetch("cluster=second", 404)


def test_no_route_guesses_which_of_two_is_meant(api, second):
    data = api.register("cp-0", "control-plane", "second")["bootstrap"]["data"]
    assert str(second.port) in str(kubeadm(data))
    routes = {"script": "GET", "reset": "POST", "retire": "POST", "token": "DELETE", "": "DELETE"}
    for tail, method in routes.items():
        url = f"{SHORTCUTS}/machines/cp-0/{tail}".rstrip("/")
        assert "Several Clusters" in api.call(method, url, expect=409).json()["message"]
        api.call(method, f"{url}?cluster=third", expect=404)
        api.call(method, f"{url}?cluster=%00", expect=400)
    assert 'in Cluster "second"' in api.register("cp-0", cluster="second", expect=409)["message"]


def test_a_registrar_means_the_host_of_its_own_cluster(api, second):
    registrar = Api(api_tokens.create_api_token("r", "registrar", "default", "second"))
    api.claim("w"), claim_in_second(registrar, "w")
    assert token_in(registrar.call("GET", f"{SHORTCUTS}/machines/w/bootstrap-data").text) in second.tokens()
    registrar.call("GET", f"{SHORTCUTS}/machines/w/bootstrap-data?cluster=demo", expect=403)


def test_registrations_of_one_name_at_once_give_each_cluster_one_machine(api, second):
    api.register("second-w")  # so that the next choice of a name is taken too
    answers = at_once(lambda cluster: api.register("w", cluster=cluster)["machine"], ["demo", "second"] * 2)
    assert [each["spec"]["clusterName"] for each in answers] == ["demo", "second"] * 2
    assert len({each["metadata"]["name"] for each in answers}) == 2


def test_a_host_object_leaves_another_clusters_host_of_its_name_alone(api, second):
    api.claim("a"), at_fleet(api, "md", "b").get("meta-data")
    api.apply(host("a", THEIRS), host("b", THEIRS), host("c", THEIRS))
    assert held(api, "a").startswith("theirs-") and held(api, "b").startswith("theirs-")
    api.patch("MachineDeployment", "md", {"spec": {"replicas": 3}})
    assert token_in(follow(at_fleet(api, "md", "c").get("user-data")).get("data")) not in second.tokens()


def test_a_host_that_moves_gets_nothing_of_the_cluster_that_it_leaves(api, running, second):
    api.apply(host(ids=[MAC]))
    meta_data = calling(api).get("meta-data")
    running.join(token_in(follow(calling(api).get("user-data")).get("data")), "a")
    work()
    api.apply(host("a", THEIRS, ids=[MAC]))
    places = [at_fleet(api, "theirs", MAC), at_second(api, MAC), calling(api)]
    for place in places:  # it may reboot while it is still joined
        assert place.get("meta-data") == meta_data and not yaml.safe_load(place.get("user-data"))

    api.reset("a")
    for place in places:
        assert follow(place.get("user-data")).waits_for() == "FleetChanged"
        assert "FleetChanged" in place.get("script", 503)
    assert 'in Cluster "demo"' in claim_in_second(api, "a", 409)["message"]
    assert ready(api)["reason"] == "FleetChanged"

    api.delete("Machine", held(api))
    assert token_in(follow(places[0].get("user-data")).get("data")) in second.tokens()


def test_applying_a_moved_host_again_frees_it_from_a_machine_that_was_reset(api, running):
    rack(api, host(ids=[MAC]))
    api.apply(worker_fleet(name="other"))
    calling(api).get("user-data")
    moved = host("a", "MachineDeployment/other", ids=[MAC])
    api.apply(moved)
    assert ready(api)["reason"] == "FleetChanged"

    with write_transaction(locks.whole("default")) as tx:  # the API's reply would hand out the next stub
        lifecycle.reset(tx, tx.require(Machine, "default", held(api)))
    api.apply(moved)

    assert held(api).startswith("other-")


def test_a_second_clusters_manifests_do_not_overwrite_a_host_of_the_same_name(api, second):
    api.apply(host(ids=[MAC]), worker_fleet(name="more"))
    for fleet in (THEIRS, "MachineDeployment/yet-to-come"):
        assert 'in Cluster "demo"' in api.apply(host("a", fleet, ids=["other"]), expect=409)["message"]
    assert api.get("Host", "a")["spec"]["ids"] == [MAC]
    api.apply(host("a", "MachineDeployment/more", ids=["other"]))


def test_retiring_does_not_guess_between_a_machine_and_another_clusters_node(api, running, second):
    running.join(token_in(api.register("w")["bootstrap"]["data"]), "w")
    second.add_node("w")
    second.nodes["w"]["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    observe()
    assert '"demo", "second". Name one with --cluster' in api.retire("w", expect=409)["message"]
    api.retire("w", "cluster=demo")
    work()
    assert "w" not in running.nodes and "w" in second.nodes
