"""The admin in a real browser. Screenshots of each page are left in the test's temporary folder."""

import base64
import hashlib
import json
import shutil
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import expect, sync_playwright

from tests.admin.pages import links
from tests.admin.scene import MARKUP, build_scene
from tests.clients import Api
from tests.e2e.conftest import require_programs

pytestmark = pytest.mark.outside

LOOPBACK_ONLY = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
VIEWS = {"desktop": (1280, "light"), "phone": (375, "dark")}


class ServedApi(Api):
    def __init__(self, service):
        super().__init__((service.data / "admin-token").read_text().strip())
        self.service = service

    def call(self, method, url, body=None, expect=range(200, 300), content_type="application/json"):
        data = body if body is None or isinstance(body, str) else json.dumps(body)
        reply = self.service.request(method, url, data=data, headers={"Content-Type": content_type})
        assert reply.status_code in (expect or range(200, 300)), reply.text
        return reply


def trust_flag(service):
    """Chromium takes no CA file, but it can be told the one key to trust."""
    pem = ssl.get_server_certificate(("127.0.0.1", service.port), ca_certs=str(service.data / "ca.crt"))
    key = x509.load_pem_x509_certificate(pem.encode()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    return f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}"


@pytest.fixture
def service(make_service):
    require_programs("chromium")
    return make_service().start()


@pytest.fixture
def page(service, tmp_path):
    """Fails the test if a page asks another host for anything, breaks its policy, or opens a dialog."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            tmp_path / "profile",
            executable_path=shutil.which("chromium"),
            args=[*LOOPBACK_ONLY, trust_flag(service)],
            base_url=service.url,
        )
        page = browser.new_page()
        page.on(
            "request", lambda request: request.url.startswith(f"{service.url}/") or faults.append(request.url)
        )
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield page
        browser.close()
    assert faults == []


def log_in(page, name, password):
    page.goto("/admin/")
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password.strip())
    page.get_by_role("button", name="Log in").click()


def test_an_operator_finds_a_stuck_machine_and_resets_it(service, workload, page, tmp_path):
    api = ServedApi(service)
    secrets = build_scene(api, workload)

    def look(name):
        page.wait_for_load_state()
        assert page.locator("#content :is(img, script)").count() == 0
        for view, (width, scheme) in VIEWS.items():
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=tmp_path / f"{name}-{view}.png", full_page=True, animations="disabled")
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (name, view)

    page.goto("/admin/")
    look("login")
    log_in(page, "admin", (service.data / "admin-password").read_text())
    expect(page.get_by_role("heading", level=1)).to_have_text("3 of 10 machines need attention")
    look("overview")

    page.locator("#attention").get_by_role("link", name="worker-2").click()
    expect(page.locator("#verdict")).to_contain_text(f"The boot failed at kubeadm{MARKUP} with exit code 1")
    expect(page.locator("#report")).to_contain_text("container runtime is not running")
    look("machine")

    # With the browser's session, but unrendered, which is many times quicker.
    session = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    seen, waiting = set(), {"/admin/"}
    while waiting:
        seen.add(address := waiting.pop())
        reply = service.request("GET", address, cookies=session, allow_redirects=False)
        assert (reply.status_code, [each for each in secrets if each in reply.text]) == (200, []), address
        waiting |= {each for each in links(reply) if "?" not in each} - seen
    assert len(seen) > 50
    for path in ("event/", "machine/default/worker-1/change/"):
        page.goto(f"/admin/bootstrap_api/{path}")
        expect(page.locator("#content")).to_contain_text(MARKUP)
    for name, path in {"cluster": "cluster/default/demo/change/", "machines": "machine/"}.items():
        page.goto(f"/admin/bootstrap_api/{path}")
        look(name)

    page.get_by_role("searchbox").fill("worker-2")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("link", name="worker-2").click()
    page.get_by_role("link", name="Reset machine").click()
    look("confirm")
    assert api.reason("Machine", "worker-2") == "BootFailed"
    page.get_by_role("button", name="Reset machine").click()
    expect(page.locator("#verdict")).to_contain_text("Boot the host with its stub")
    expect(page.locator("#events")).to_contain_text('Reset the machine, as login "admin".')
    assert api.reason("Machine", "worker-2") == "WaitingForBoot"
    look("reset")

    page.get_by_role("button", name="Log out").click()
    log_in(page, "guest", service.command("login", "create", "guest", "--role", "viewer").stdout)
    page.locator("#attention").get_by_role("link", name="edge-2").click()
    expect(page.locator("#verdict")).to_contain_text("ingress-tls")
    expect(page.get_by_role("link", name="Reset machine")).to_have_count(0)
