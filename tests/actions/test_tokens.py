import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from bootstrap_api import pki
from bootstrap_api.models import JoinToken
from tests.clients import SHORTCUTS, age_tokens, at_once, condition, machine, manifest, token_in, work
from tests.stand_in import SECRETS, stamp

OWN = "abcdef.0123456789abcdef"
WITH_OWN = {"joinConfiguration": {"discovery": {"bootstrapToken": {"token": OWN}}}}
UNDER_HALF = timedelta(seconds=440)
SOON = timedelta(seconds=30)


def join_token(api, name="w"):
    return token_in(api.register(name)["bootstrap"]["data"])


def test_a_served_token_exists_as_kubeadm_would_make_it(api, running):
    token = join_token(api)
    made = running.secrets[f"bootstrap-token-{token[:6]}"]
    data = {key: base64.b64decode(value).decode() for key, value in made["data"].items()}
    assert made["type"] == "bootstrap.kubernetes.io/token"
    assert data["usage-bootstrap-signing"] == data["usage-bootstrap-authentication"] == "true"
    assert data["auth-extra-groups"] == "system:bootstrappers:kubeadm:default-node-token"
    assert stamp(timedelta(seconds=800)) < running.tokens()[token] <= stamp(timedelta(seconds=900))


def test_a_token_shows_in_no_object_event_or_log(api, running, caplog):
    token = join_token(api)
    running.secrets.clear()
    age_tokens(UNDER_HALF)
    work()
    shown = (
        json.dumps([api.get(kind) for kind in ("Machine", "KubeadmConfig", "Cluster", "Event")]) + caplog.text
    )
    assert "TokenRecreated" in shown
    assert token.split(".")[1] not in shown


def test_reconciles_at_once_make_one_token(api, running):
    running.before = lambda *_: 500
    api.register("w")
    running.before = lambda *_: None
    api.patch("Cluster", "demo", {"spec": {"clusterNetwork": {"serviceDomain": "x.local"}}})
    answers = at_once(lambda _: api.bootstrap("w"), range(6))
    assert {token_in(answer["data"]) for answer in answers} == set(running.tokens())
    assert len(running.tokens()) == 1


def test_the_same_registration_at_once_makes_one_token(api, running):
    answers = at_once(lambda _: api.register("w"), range(6))
    assert {token_in(answer["bootstrap"]["data"]) for answer in answers} == set(running.tokens())
    assert len(running.tokens()) == 1


def test_a_token_is_extended_before_half_its_life_also_once_the_infrastructure_is_ready(api, running):
    token = join_token(api)
    api.patch("Machine", "w/status", {"status": {"initialization": {"infrastructureProvisioned": True}}})
    running.put_token(token, stamp(SOON))
    work()
    assert running.tokens()[token] <= stamp(SOON)
    age_tokens(UNDER_HALF)
    work()
    assert running.tokens()[token] > stamp(timedelta(seconds=800))


def test_after_an_outage_longer_than_the_ttl_old_data_works_again(api, running):
    token = join_token(api)
    running.secrets.clear()
    age_tokens(timedelta(hours=2))
    work()
    assert running.tokens()[token] > stamp()


def test_a_paused_cluster_keeps_its_tokens_alive_and_does_nothing_else(api, running):
    token = join_token(api)
    api.patch("Cluster", "demo", {"spec": {"paused": True}})
    assert api.register("later")["bootstrap"]["reason"] == "Paused"
    running.join(token, "w")
    running.secrets.clear()
    age_tokens(timedelta(days=2))
    work()
    assert list(running.tokens()) == [token]
    assert api.reason("Machine", "w") == "WaitingForNode"
    api.reset("w", expect=409)
    api.patch("Cluster", "demo", {"spec": {"paused": False}})
    assert api.bootstrap("later")["ready"]


def test_a_token_lapses_after_a_day_and_a_fetch_revives_it(api, running):
    data = api.register("w")["bootstrap"]["data"]
    running.secrets.clear()
    age_tokens(timedelta(hours=25))
    work()
    assert running.tokens() == {}
    assert api.reason("Machine", "w") == "TokenLapsed"
    assert api.bootstrap("w")["data"] == data
    assert list(running.tokens()) == [token_in(data)]
    assert api.reason("Machine", "w") == "WaitingForNode"


def test_data_whose_token_cannot_be_revived_is_not_served(api, running):
    api.register("w")
    age_tokens(timedelta(hours=25))
    work()
    running.before = lambda *_: 500
    assert api.bootstrap("w")["reason"] == "WorkloadUnreachable"


def test_no_data_until_the_cluster_has_the_token(api, running):
    running.before = lambda *_: 500
    bootstrap = api.register("w")["bootstrap"]
    assert (bootstrap["reason"], bootstrap["data"]) == ("WorkloadUnreachable", "")
    assert condition(api.get("Cluster", "demo"), "WorkloadReachable")["status"] == "False"
    api.get("Secret", "w", expect=404)
    asked = len(running.requests)
    api.register("another")
    assert len(running.requests) == asked, "requests must leave a failing cluster to Celery"
    running.before = lambda *_: None
    age_tokens(SOON)
    work()
    assert {token_in(api.bootstrap(name)["data"]) for name in ("w", "another")} == set(running.tokens())
    assert api.reason("Cluster", "demo", "WorkloadReachable") == "Reachable"


def test_a_hanging_cluster_holds_up_no_other_request(api, running):
    arrived, release = threading.Event(), threading.Event()

    def hang(*_):
        arrived.set()
        release.wait(30)

    running.before = hang

    def register():
        try:
            return api.register("w")["bootstrap"]
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        hanging = pool.submit(register)
        assert arrived.wait(30)
        api.apply(manifest("Cluster", "other", {}))
        api.patch("Machine", "w", {"metadata": {"labels": {"a": "b"}}})
        assert not hanging.done()
        release.set()
        assert hanging.result()["ready"]


def test_a_lost_reply_does_not_make_a_second_token(api, running):
    running.lose_reply = lambda method, _: method == "POST"
    api.register("w")
    running.lose_reply = lambda *_: False
    age_tokens(SOON)
    work()
    assert list(running.tokens()) == [token_in(api.bootstrap("w")["data"])]


def test_a_token_id_that_is_taken_is_left_to_its_owner(api, running, monkeypatch):
    running.put_token(OWN)
    values = iter(["abcdef.zzzzzzzzzzzzzzzz", "uvwxyz.zzzzzzzzzzzzzzzz"])
    monkeypatch.setattr(pki, "new_join_token", lambda: next(values))
    assert join_token(api) == "uvwxyz.zzzzzzzzzzzzzzzz"
    assert running.tokens()[OWN] is None


@pytest.mark.parametrize(("kind", "name"), [("Machine", "w"), ("KubeadmConfig", "w"), ("Cluster", "demo")])
def test_deleting_an_owner_deletes_the_token(api, running, kind, name):
    join_token(api)
    api.delete(kind, name)
    assert running.tokens() == {}
    assert not JoinToken.objects.exists()
    api.get("Secret", "w", expect=404)


def test_a_machine_deleted_while_its_token_is_being_made_leaves_none(api, running):
    def delete_first(method, path):
        if (method, path) == ("POST", SECRETS):
            at_once(lambda _: api.delete("Machine", "w"), [0])

    running.before = delete_first
    assert not api.register("w")["bootstrap"]["ready"]
    work()
    assert running.tokens() == {}


def test_a_revoked_token_stays_away_until_a_reset(api, running):
    token = join_token(api)
    for _ in range(2):
        assert api.call("DELETE", f"{SHORTCUTS}/machines/w/token").json()["warnings"] == []
    age_tokens(UNDER_HALF)
    work()
    assert api.bootstrap("w")["reason"] == "TokenRevoked"
    assert running.tokens() == {}
    renewed = token_in(api.reset("w")["bootstrap"]["data"])
    assert renewed != token
    assert list(running.tokens()) == [renewed]


def test_a_revocation_that_cannot_be_delivered_says_so_and_is_retried(api, running):
    join_token(api)
    running.before = lambda *_: 503
    assert "not confirmed" in api.call("DELETE", f"{SHORTCUTS}/machines/w/token")["Warning"]
    running.before = lambda *_: None
    age_tokens(SOON)
    work()
    assert running.tokens() == {}


def test_a_supplied_token_is_served_at_once_and_never_created(api, running):
    running.before = lambda *_: 500
    assert token_in(api.register("w", config=WITH_OWN)["bootstrap"]["data"]) == OWN
    running.before = lambda *_: None
    work()
    assert running.tokens() == {}
    assert api.reason("Machine", "w") == "SuppliedTokenMissing"
    assert api.bootstrap("w")["ready"]


@pytest.mark.parametrize("life", [None, timedelta(days=9)])
def test_a_supplied_token_is_never_shortened_or_deleted(api, running, life):
    running.put_token(OWN, expiry := life and stamp(life))
    api.register("w", config=WITH_OWN)
    work()
    api.call("DELETE", f"{SHORTCUTS}/machines/w/token", expect=409)
    api.reset("w")
    api.delete("Machine", "w")
    work()
    assert running.tokens() == {OWN: expiry}


def test_a_supplied_token_is_extended(api, running):
    running.put_token(OWN, stamp(SOON))
    api.register("w", config=WITH_OWN)
    work()
    assert running.tokens()[OWN] > stamp(timedelta(seconds=800))


def test_an_edit_keeps_the_token_unless_it_brings_its_own(api, running):
    api.create(machine("w"))
    api.create(manifest("KubeadmConfig", "w", {}))
    [token] = running.tokens()
    api.patch("KubeadmConfig", "w", {"spec": {"verbosity": 3}})
    assert list(running.tokens()) == [token]
    api.patch("KubeadmConfig", "w", {"spec": WITH_OWN})
    assert running.tokens() == {}


def test_a_discovery_file_needs_no_token(api, running):
    config = {"joinConfiguration": {"discovery": {"file": {"kubeConfigPath": "/etc/d.conf"}}}}
    assert api.register("w", config=config)["bootstrap"]["ready"]
    assert running.requests == []
