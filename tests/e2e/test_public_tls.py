"""The operator's own certificate, and a proxy that terminates TLS."""

import ssl
from urllib.parse import urlsplit

import pytest
import requests
import yaml

from bootstrap_api import pki
from bootstrap_api.schema.formats import encode_base64
from tests.clients import manifest
from tests.e2e.service import until

pytestmark = pytest.mark.outside

CA = pki.generate_ca("the operator's", 1, "ECDSA-P256")
PAIR = pki.issue_server_certificate(CA, ["127.0.0.1"], 1)
OWN_CERTIFICATE = {"BOOTSTRAP_API_TLS_CERTIFICATE": PAIR.certificate, "BOOTSTRAP_API_TLS_KEY": PAIR.key}
STUB = {
    "name": "w",
    "role": "worker",
    "version": "v1.34.3",
    "annotations": {"bootstrap-api/delivery": "stub"},
}


def register_stub(service, url, verify):
    """Returns the stub's bootURL, and the CA that its Ignition form pins."""
    until(lambda: "is serving" in service.log.read_text(), "the start")
    with requests.Session() as http:
        http.trust_env, http.verify = False, verify
        http.headers["Authorization"] = f"Bearer {(service.data / 'admin-token').read_text().strip()}"
        http.post(f"{url}/v1/apply", json=manifest("Cluster", "demo", {})).raise_for_status()
        body = {**STUB, "config": {"format": "ignition"}}
        bootstrap = http.post(f"{url}/v1/namespaces/default/clusters/demo/machines", json=body).json()[
            "bootstrap"
        ]
        assert http.get(f"{url}{urlsplit(bootstrap['bootURL']).path}ignition").text == bootstrap["data"]
    return bootstrap["bootURL"], "certificateAuthorities" in bootstrap["data"]


def test_the_operators_certificate_is_served_and_its_ca_is_pinned(make_service, tmp_path):
    service = make_service(**OWN_CERTIFICATE, BOOTSTRAP_API_PUBLIC_CA=CA.certificate + CA.key)
    service.environment["BOOTSTRAP_API_PUBLIC_URL"] = service.url
    service.launch()
    (tmp_path / "ca").write_text(CA.certificate)
    assert register_stub(service, service.url, str(tmp_path / "ca"))[1]
    cluster = yaml.safe_load((service.data / "kubeconfig").read_text())["clusters"][0]["cluster"]
    assert cluster["certificate-authority-data"] == encode_base64(CA.certificate)
    assert ssl.get_server_certificate(("localhost", service.port), ca_certs=str(service.data / "ca.crt"))


def test_behind_a_proxy_the_service_speaks_http_and_stubs_trust_the_system(make_service):
    service = make_service(BOOTSTRAP_API_BEHIND_PROXY="true", BOOTSTRAP_API_PUBLIC_URL="https://boot.example")
    service.launch()
    boot_url, is_pinned = register_stub(service, f"http://127.0.0.1:{service.port}", True)
    assert boot_url.startswith("https://boot.example/boot/") and not is_pinned


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (OWN_CERTIFICATE, "BOOTSTRAP_API_PUBLIC_URL"),
        (
            {**OWN_CERTIFICATE, "BOOTSTRAP_API_TLS_KEY": CA.key, "BOOTSTRAP_API_PUBLIC_URL": "https://a"},
            "not the certificate's key",
        ),
    ],
)
def test_faulty_tls_settings_stop_the_start_with_their_cause(make_service, settings, says):
    service = make_service(**settings)
    done = service.command("serve", "--bind", f"127.0.0.1:{service.port}")
    assert done.returncode == 1 and says in done.stderr and "PRIVATE" not in done.stderr
