import base64
import math
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml
from cryptography import x509

from bootstrap_api import pki
from bootstrap_api.actions.clusters import certificates
from bootstrap_api.actions.requests import write
from bootstrap_api.render.inputs import KeyPair
from tests.clients import (
    QUICK_KEYS,
    SHORTCUTS,
    condition,
    control_plane,
    files,
    key_secret,
    kubeadm,
    machine,
    manifest,
    secret,
    token_in,
    work,
)

PKI = "/etc/kubernetes/pki"
EXTERNAL = {
    "endpoints": ["https://127.0.0.1:2379"],
    "caFile": "/e/ca.crt",
    "certFile": "/e/c.crt",
    "keyFile": "/e/c.key",
}


def new_ca():
    return pki.generate_ca("kubernetes", 1, "ECDSA-P256")


def adopt(api, workload):
    spec = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": workload.port}}
    api.create(manifest("Cluster", "demo", spec, metadata={"annotations": {"bootstrap-api/adopt": "true"}}))


def test_generated_cas_are_rsa_backdated_and_good_for_ten_years(api, cluster):
    api.register("cp-0", "control-plane")
    pairs = [api.key_pair(f"demo-{name}") for name in ("ca", "etcd", "proxy", "sa")]
    assert len({pair.key for pair in pairs}) == 4
    certificate, now = x509.load_pem_x509_certificate(pairs[0].certificate.encode()), datetime.now(UTC)
    assert certificate.public_key().key_size == 2048
    assert now - timedelta(minutes=10) < certificate.not_valid_before_utc <= now - timedelta(minutes=5)
    assert (certificate.not_valid_after_utc - certificate.not_valid_before_utc).days == 3650


def test_the_config_chooses_the_algorithm_and_the_life(api, cluster):
    settings = {"encryptionAlgorithm": "ECDSA-P384", "caCertificateValidityPeriodDays": 30}
    api.register("cp-0", "control-plane", config={"clusterConfiguration": settings})
    certificate = x509.load_pem_x509_certificate(api.key_pair("demo-ca").certificate.encode())
    assert certificate.public_key().curve.name == "secp384r1"
    assert (certificate.not_valid_after_utc - certificate.not_valid_before_utc).days == 30


def test_a_supplied_ca_is_used_and_outlives_the_cluster(api, cluster):
    ca = new_ca()
    api.create(key_secret("demo-ca", ca))
    written = files(api.register("cp-0", "control-plane", config=QUICK_KEYS)["bootstrap"]["data"])
    assert (written[f"{PKI}/ca.crt"], written[f"{PKI}/ca.key"]) == (ca.certificate, ca.key)
    api.delete("Cluster", "demo")
    assert (api.names("Secret"), api.names("Machine"), api.names("KubeadmConfig")) == (["demo-ca"], [], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda ca: KeyPair(ca.certificate, new_ca().key), "does not belong"),
        (lambda ca: KeyPair("not PEM", ca.key), "not a PEM certificate"),
        (lambda ca: KeyPair(ca.certificate), "has no tls.key"),
        (lambda ca: pki.issue_server_certificate(ca, ["a"], 1), "not a CA"),
        (lambda ca: pki.issue_admin_certificate(ca, "a", timedelta(minutes=-1)), "expired"),
    ],
)
def test_an_unusable_supplied_ca_is_named_and_not_replaced(api, cluster, spoil, says):
    made = api.create(key_secret("demo-ca", spoil(new_ca())))
    bootstrap = api.register("cp-0", "control-plane", config=QUICK_KEYS)["bootstrap"]
    assert not bootstrap["ready"]
    assert says in bootstrap["message"] and "demo-ca" in bootstrap["message"]
    assert api.get("Secret", "demo-ca")["data"] == made["data"]


def test_workers_get_a_pin_and_no_key(api, running):
    data = api.register("w")["bootstrap"]["data"]
    assert "PRIVATE KEY" not in data
    pins = kubeadm(data)["JoinConfiguration"]["discovery"]["bootstrapToken"]["caCertHashes"]
    assert tuple(pins) == pki.ca_hashes(api.key_pair("demo-ca").certificate)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["demo-ca", "demo-etcd", "demo-proxy", "demo-sa"])
def test_a_key_pair_lost_after_initialization_is_a_condition_and_never_made_again(api, running, name):
    pair = api.key_pair(name)
    api.delete("Secret", name)
    bootstrap = api.register("cp-1", "control-plane")["bootstrap"]
    work()
    assert bootstrap["reason"] == "CertificateMissing" and name in bootstrap["message"]
    assert name in condition(api.get("Cluster", "demo"), "CertificatesAvailable")["message"]
    api.get("Secret", name, expect=404)
    api.create(key_secret(name, pair))
    assert pair.key in files(api.bootstrap("cp-1")["data"]).values()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["demo-ca", "demo-sa", "demo-kubeconfig", "demo-apiserver-etcd-client"])
def test_a_machine_cannot_take_a_name_that_its_cluster_reserves(api, running, name):
    ca = api.key_pair("demo-ca")
    api.register(name, expect=409)
    api.create(manifest("KubeadmConfig", name, {}), expect=409)
    api.create(machine(name))
    api.delete("Machine", name)
    assert api.key_pair("demo-ca") == ca


def test_whichever_comes_second_for_a_name_is_refused(api):
    api.create(manifest("KubeadmConfig", "later-ca", {}))
    api.create(manifest("Cluster", "later", {}), expect=409)
    api.create(secret("later-ca", a="b"), expect=409)
    api.create(secret("taken", a="b"))
    api.create(manifest("KubeadmConfig", "taken", {}), expect=409)


def test_external_etcd_waits_for_its_secrets_and_gets_no_etcd_ca_key(api, cluster, workload):
    config = {"clusterConfiguration": {**QUICK_KEYS["clusterConfiguration"], "etcd": {"external": EXTERNAL}}}
    waiting = api.register("cp-0", "control-plane", config=config)["bootstrap"]
    assert "demo-etcd" in waiting["message"] and "demo-apiserver-etcd-client" in waiting["message"]
    etcd = new_ca()
    client = pki.issue_admin_certificate(etcd, "client", timedelta(days=1))
    api.apply(key_secret("demo-etcd", etcd), key_secret("demo-apiserver-etcd-client", client))
    init = api.bootstrap("cp-0")["data"]
    workload.start(api.key_pair("demo-ca"))
    work()
    join = api.register("cp-1", "control-plane")["bootstrap"]["data"]  # its own config says nothing of etcd
    for written in (files(init), files(join)):
        assert (written["/e/ca.crt"], written["/e/c.key"]) == (etcd.certificate, client.key)
        assert etcd.key not in written.values()


@pytest.mark.parametrize("where", ["tls", "cluster-info"])
def test_another_ca_at_the_endpoint_is_a_condition(api, cluster, workload, where):
    api.register("cp-0", "control-plane", config=QUICK_KEYS)
    ca = api.key_pair("demo-ca")
    workload.start(new_ca() if where == "tls" else ca)
    workload.published_ca = new_ca().certificate
    work()
    assert api.reason("Cluster", "demo", "ControlPlaneInitialized") == "EndpointServesAnotherCluster"
    assert condition(api.get("Cluster", "demo"), "EndpointServesAnotherCluster")["status"] == "True"
    workload.start(ca)
    work()
    assert api.reason("Cluster", "demo", "ControlPlaneInitialized") == "Initialized"
    assert condition(api.get("Cluster", "demo"), "EndpointServesAnotherCluster") is None


def test_an_adopted_cluster_gets_no_init_and_no_ca(api, workload):
    adopt(api, workload)
    assert api.register("cp-0", "control-plane")["bootstrap"]["reason"] == "CertificateMissing"
    assert api.register("w")["bootstrap"]["reason"] == "CertificateMissing"
    assert api.names("Secret") == []
    workload.start(ca := new_ca())
    api.create(key_secret("demo-ca", ca))
    assert token_in(api.bootstrap("w")["data"]) in workload.tokens()


def test_a_kubeconfig_alone_is_enough_to_adopt(api, workload):
    workload.start(ca := new_ca())
    workload.bearer = "s3cret"
    adopt(api, workload)
    server = f"https://127.0.0.1:{workload.port}"
    api.create(
        secret(
            "demo-kubeconfig", value=pki.build_kubeconfig("x", server, ca.certificate, {"token": "s3cret"})
        )
    )
    data = api.register("w")["bootstrap"]["data"]
    assert token_in(data) in workload.tokens()
    assert pki.ca_hashes(ca.certificate)[0] in data
    assert "CA key" in api.call("GET", f"{SHORTCUTS}/clusters/demo/kubeconfig", expect=409).json()["message"]


@pytest.mark.parametrize(
    "user", [{"exec": {"command": "true"}}, {"tokenFile": "/none"}, {"client-key": "/none"}]
)
def test_only_a_kubeconfigs_inline_credentials_count(api, workload, user):
    workload.start(ca := new_ca())
    adopt(api, workload)
    kubeconfig = pki.build_kubeconfig("x", f"https://127.0.0.1:{workload.port}", ca.certificate, user)
    api.create(secret("demo-kubeconfig", value=kubeconfig))
    assert api.register("w")["bootstrap"]["reason"] == "CredentialsUnusable"
    assert workload.requests == []


def test_the_workload_kubeconfig_is_a_short_lived_admin(api, cluster, workload):
    url = f"{SHORTCUTS}/clusters/demo/kubeconfig"
    api.call("GET", url, expect=503)
    api.register("cp-0", "control-plane", config=QUICK_KEYS)
    config = yaml.safe_load(api.call("GET", url).content)
    assert config["clusters"][0]["cluster"]["server"] == f"https://127.0.0.1:{workload.port}"
    client = x509.load_pem_x509_certificate(
        base64.b64decode(config["users"][0]["user"]["client-certificate-data"])
    )
    client.verify_directly_issued_by(
        x509.load_pem_x509_certificate(api.key_pair("demo-ca").certificate.encode())
    )
    assert "O=kubeadm:cluster-admins" in client.subject.rfc4514_string()
    assert client.not_valid_after_utc <= datetime.now(UTC) + timedelta(hours=1)


def test_keys_that_a_request_had_no_time_for_are_due_at_once(api, monkeypatch):
    generate = certificates.generate_key_pair

    def use_up_the_time(*arguments):
        monkeypatch.setattr(write, "time", SimpleNamespace(monotonic=lambda: math.inf, thread_time=float))
        return generate(*arguments)

    documents = [
        document
        for name in ("a", "b")
        for document in (
            manifest("Cluster", name, {}),
            manifest("KubeadmConfig", name, QUICK_KEYS),
            machine(name, control_plane=True, cluster=name),
        )
    ]
    monkeypatch.setattr(certificates, "generate_key_pair", use_up_the_time)
    assert [m["bootstrap"]["ready"] for m in api.apply(*documents)["machines"]] == [True, False]
    monkeypatch.setattr(certificates, "generate_key_pair", generate)
    monkeypatch.setattr(write, "time", time)
    work()
    assert api.reason("Machine", "b") == "WaitingForNode"


def test_a_ca_put_over_a_generated_one_outlives_the_cluster(api, cluster):
    api.apply(control_plane())
    work()
    own = pki.generate_ca("kubernetes", 10, "ECDSA-P256")
    api.apply({**key_secret("demo-ca", own), "type": "cluster.x-k8s.io/secret"})
    api.delete("Cluster", "demo")

    assert api.names("Secret") == ["demo-ca"]


def test_another_ca_in_the_kubeconfig_renews_unfetched_data(api, cluster, workload):
    wrong, right = (pki.generate_ca("kubernetes", 10, "ECDSA-P256").certificate for _ in range(2))
    server, discovery = (
        f"https://127.0.0.1:{workload.port}",
        {"bootstrapToken": {"token": "abcdef." + "0" * 16}},
    )
    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/adopt": "true"}}})
    api.create(manifest("KubeadmConfig", "w", {"joinConfiguration": {"discovery": discovery}}))
    api.create(machine("w"))
    for ca in (wrong, right):
        api.apply(secret("demo-kubeconfig", value=pki.build_kubeconfig("demo", server, ca, {"token": "t"})))

    assert pki.ca_hashes(right)[0] in api.bootstrap("w")["data"]
