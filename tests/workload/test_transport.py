import ipaddress

import pytest

from bootstrap_api import pki
from bootstrap_api.workload.access import Access, UnusableKubeconfig, read_kubeconfig
from bootstrap_api.workload.forwards import offer_forwards
from bootstrap_api.workload.transport import Transport, WorkloadError, may_dial
from tests.relays import forwarding

CA = pki.generate_ca("kubernetes", 1, "ECDSA-P256")


@pytest.mark.parametrize(
    ("address", "allowed"),
    [
        ("10.1.2.3", True),
        ("::1", True),
        ("169.254.0.9", False),
        ("fe80::9", False),
        ("::ffff:169.254.0.9", False),
    ],
)
def test_by_default_any_address_but_a_link_local_one_is_allowed(settings, address, allowed):
    settings.WORKLOAD_NETWORKS = ()
    assert may_dial(address) is allowed


def test_the_resolved_address_is_checked_before_any_connection(settings, workload):
    workload.start(CA)
    access = Access(f"https://localhost:{workload.port}", CA.certificate, signer=CA)
    assert Transport(access).call("GET", "/api/v1/nodes")[0] == 200
    settings.WORKLOAD_NETWORKS = (ipaddress.ip_network("127.0.0.2/32"),)
    with pytest.raises(WorkloadError, match="BOOTSTRAP_API_WORKLOAD_NETWORKS"):
        Transport(access).call("GET", "/api/v1/nodes")
    assert len(workload.requests) == 1


def test_a_forward_is_used_under_the_same_guard_while_it_lasts(settings, workload, tmp_path_factory):
    workload.start(CA)
    settings.DATA_DIR = folder = tmp_path_factory.mktemp("f")
    access = Access("https://localhost:1", CA.certificate, "127.0.0.1", signer=CA)
    known = {("localhost", 1): {"127.0.0.9": str(folder / "api")}}
    with (
        forwarding(folder / "api", workload.port),
        offer_forwards(folder, lambda *target: known.get(target, {})),
    ):
        (killed := folder / "forwards/killed").symlink_to(folder / "gone")
        direct = Access(f"https://127.0.0.1:{workload.port}", CA.certificate, signer=CA)
        assert [Transport(each).call("GET", "/api/v1/nodes")[0] for each in (access, direct)] == [200, 200]
        assert not killed.is_symlink()
        settings.WORKLOAD_NETWORKS = (ipaddress.ip_network("127.0.0.1/32"),)
        with pytest.raises(WorkloadError, match=r"at 127\.0\.0\.9, which the service may not dial"):
            Transport(access).call("GET", "/api/v1/nodes")
    assert len(workload.requests) == 2 and not any((folder / "forwards").iterdir())


def test_a_certificate_for_another_name_is_not_taken_for_another_cluster(workload):
    workload.start(CA)
    access = Access(f"https://127.0.0.1:{workload.port}", CA.certificate, "other.example", signer=CA)
    with pytest.raises(WorkloadError) as refused:
        Transport(access).call("GET", "/api/v1/nodes")
    assert refused.value.reason == "WorkloadCertificateRefused"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows_reads_like_a_clean_one(encoding):
    text = pki.build_kubeconfig("x", "https://127.0.0.1:1", CA.certificate, {"token": "t"})
    saved = f"# mine\n{text}".replace("\n", "\r\n").encode(encoding)
    assert read_kubeconfig(saved) == Access("https://127.0.0.1:1", CA.certificate, token="t")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[",
        "- a",
        "clusters: 3",
        pki.build_kubeconfig("x", "http://127.0.0.1:1", CA.certificate, {"token": "s3cret"}),
        pki.build_kubeconfig("x", "https://127.0.0.1:99999", CA.certificate, {"token": "s3cret"}),
        pki.build_kubeconfig("x", "https://127.0.0.1:1", CA.certificate, {"token": "s3cret\r\nX: y"}),
    ],
)
def test_an_unusable_kubeconfig_is_refused_without_being_quoted(text):
    with pytest.raises(UnusableKubeconfig) as refused:
        read_kubeconfig(text.encode())
    assert "s3cret" not in str(refused.value)
