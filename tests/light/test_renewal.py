"""Certificates that are renewed on request, when they are due, and after they have ended."""

import base64
import re
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.e2e.service import until
from tests.guests.site import find_condition
from tests.light.operator import ApiClient
from tests.light.upgrades import LONG, LONGEST_OUTAGE

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

TYPE = "RenewCertificates"
FIND_PROGRAMS = "pgrep --full -- '--(listen-peer-urls|etcd-servers|leader-elect)='"
PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n", re.DOTALL)


def sign_again(pem, plane, end):
    """Returns the text with its first certificate ending then, since no host's clock can be moved."""
    old = x509.load_pem_x509_certificate(pem)
    ca = {"kubernetes": "ca", "etcd-ca": "etcd/ca", "front-proxy-ca": "front-proxy-ca"}
    file = plane.path(f"/etc/kubernetes/pki/{ca[old.issuer.rfc4514_string().removeprefix('CN=')]}.key")
    dates = end - timedelta(days=365), end
    builder = x509.CertificateBuilder(
        old.issuer, old.subject, old.public_key(), old.serial_number, *dates, list(old.extensions)
    )
    new = builder.sign(serialization.load_pem_private_key(file.read_bytes(), None), hashes.SHA256())
    return PEM.sub(new.public_bytes(serialization.Encoding.PEM), pem, 1)


def age_control_plane(host, days_left):
    end, folder = datetime.now(UTC) + timedelta(days=days_left), host.path("/etc/kubernetes")
    for file in folder.glob("pki/**/*.crt"):
        if not file.name.endswith("ca.crt"):
            file.write_bytes(sign_again(file.read_bytes(), host, end))
    for file in folder.glob("*.conf"):
        if found := re.search(rb"client-certificate-data: (.*)", text := file.read_bytes()):
            new = sign_again(base64.b64decode(found[1]), host, end)
            file.write_bytes(text.replace(found[1], base64.b64encode(new)))


def end_kubelets_certificate(host, plane):
    for file in host.path("/var/lib/kubelet/pki").glob("kubelet-client-2*.pem"):
        file.write_bytes(sign_again(file.read_bytes(), plane, datetime.now(UTC) - timedelta(days=1)))


def read_served_end(host, port=6443):
    pem = ssl.get_server_certificate((host.address, port), timeout=10)
    return x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc


def count_days(host):
    """Returns how many whole days each certificate has left, by kubeadm's account and on the socket."""
    listed = host.run("kubeadm certs check-expiration").partition("CERTIFICATE AUTHORITY   EXPIRES")[0]
    days = re.findall(r"UTC +(\S+)", listed)
    assert len(days) >= 10, listed
    return {*days, f"{(read_served_end(host) - datetime.now(UTC)).days}d"}


def list_pids(planes):
    return {(host.name, pid) for host in planes for pid in host.run(FIND_PROGRAMS).split()}


def await_renewals(keeper, hosts, known):
    """Waits until operations that were not known have dealt with all of these hosts."""

    def find():
        new = [o for o in keeper.list_operations() if o["spec"]["type"] == TYPE]
        new = [o["status"] for o in new if o["metadata"]["name"] not in known]
        assert "Failed" not in [status["phase"] for status in new], new
        covered = {step["host"] for status in new for step in status["steps"]}
        return covered == set(hosts) and all(status["phase"] == "Succeeded" for status in new)

    until(find, "the renewals", LONG)
    print(keeper.run("bootstrap-api operation list"))


def name_operations(keeper):
    return {each["metadata"]["name"] for each in keeper.list_operations()}


def renew_on_request(keeper, planes):
    before, pids = list(map(read_served_end, planes)), list_pids(planes)
    with ApiClient(keeper.site) as client:
        keeper.run("bootstrap-api cluster renew demo --wait")
    print(f"The API was away for at most {client.longest_outage:.1f} s.")
    assert client.longest_outage < LONGEST_OUTAGE
    assert {step["host"] for step in keeper.assert_done(TYPE)["steps"]} == {host.name for host in planes}
    assert all(read_served_end(host) > old for host, old in zip(planes, before, strict=True))
    assert len(pids) == 4 * len(planes) and not pids & list_pids(planes)


def renew_when_due(keeper, host):
    known = name_operations(keeper)
    age_control_plane(host, 59)
    host.run("systemctl restart bootstrap-api-agent")  # or it would look within half an hour
    await_renewals(keeper, [host.name], known)
    assert count_days(host) == {"364d"}


def revive_after_a_year(keeper, planes, worker):
    site, hosts, known = keeper.site, [*planes, worker], name_operations(keeper)
    for host in hosts:
        host.cut_power()
    for host in planes:
        age_control_plane(host, -1)
    for host in (*planes[:2], worker):
        end_kubelets_certificate(host, planes[0])

    # The first host is renewed while it is alone, and cannot become ready.
    for host in (worker, planes[0]):
        host.power_on()
    until(lambda: "most of its control planes" in str(keeper.list_operations()), "the first renewal", LONG)
    for host in planes[1:]:
        host.power_on()
    await_renewals(keeper, [host.name for host in hosts], known)

    for host in hosts:
        site.wait_for_node(host)
        host.run("test ! -e /etc/kubernetes/bootstrap-kubelet.conf")
    assert all(count_days(host) == {"364d"} for host in planes)
    assert site.run_pod(worker, "echo hello") == "hello\n"
    assert not keeper.get("secrets -n kube-system --field-selector type=bootstrap.kubernetes.io/token")
    assert not worker.run("find /etc/kubernetes -name '*.key'")
    until(
        lambda: find_condition(site.cluster(), "CertificatesExpiring")["status"] == "False", "the dates", 90
    )
    keeper.run("bootstrap-api wait demo && bootstrap-api status demo --check")


def test_a_cluster_is_renewed_without_an_outage_and_comes_back_after_its_certificates_ended(keeper):
    *planes, worker = keeper.create_cluster(3, 1).values()
    renew_on_request(keeper, planes)
    renew_when_due(keeper, planes[1])
    revive_after_a_year(keeper, planes, worker)
    keeper.run("bootstrap-api cluster renew demo --machine worker-0 --wait")
    assert "CertificateNotChecked" not in keeper.look_everywhere()
    assert "Traceback" not in keeper.site.service.log.read_text()
