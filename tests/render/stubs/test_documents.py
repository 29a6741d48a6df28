"""Stubs and fetched data as text, and as the outside programs judge them."""

import base64
import json
import subprocess
import textwrap
from dataclasses import replace

import pytest

from bootstrap_api.names import IGNITION_VERSION
from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.inputs import RenderError
from bootstrap_api.render.stubs import Callback, render_fetched, render_harmless, render_stub
from tests.render.machine import ignition_files, make_inputs, pem
from tests.render.outside import case_machines, effect_tool, from_environment

URL = "https://127.0.0.1:8443/boot/credential/"
KINDS = [("cloud-config", "2.3"), ("ignition", "2.3"), ("ignition", "3.3")]


def large_certificate(number):
    """As long as one with an RSA-4096 key and signature, and many extensions."""
    lines = textwrap.wrap(base64.b64encode(bytes([number]) * 1700).decode(), 64)
    return "\n".join(["-----BEGIN CERTIFICATE-----", *lines, "-----END CERTIFICATE-----", ""])


CA = large_certificate(0)
CALLBACK = Callback(URL, CA)


@pytest.mark.parametrize(("data_format", "version"), KINDS)
def test_a_chain_of_three_large_certificates_fits(data_format, version):
    stub = render_stub(data_format, version, Callback(URL, "".join(map(large_certificate, range(3)))))

    assert URL in stub and stub.isascii() and len(stub) < 16384


@pytest.mark.parametrize(("data_format", "version"), KINDS)
def test_a_whole_trust_store_is_refused_with_advice(data_format, version):
    with pytest.raises(RenderError, match=r"under 16384 bytes.*BOOTSTRAP_API_PUBLIC_CA"):
        render_stub(data_format, version, Callback(URL, "".join(map(large_certificate, range(20)))))


@pytest.mark.parametrize(("data_format", "version"), KINDS)
def test_only_certificates_leave_the_ca_file(data_format, version):
    untidy = f'# Société """\n{pem("PRIVATE KEY", "ca")}{CA}{CA}'.replace("\n", "\r\n")

    assert render_stub(data_format, version, Callback(URL, untidy)) == render_stub(
        data_format, version, CALLBACK
    )


def test_a_ca_without_a_certificate_does_not_fall_back_to_the_trust_store():
    with pytest.raises(RenderError, match="no PEM certificate"):
        render_stub("cloud-config", "2.3", Callback(URL, "/etc/ca.crt"))


@pytest.mark.parametrize("version", ["2.3", "3.3"])
def test_the_pointer_names_the_url_that_waits_and_each_certificate(version):
    pointer = json.loads(render_stub("ignition", version, Callback(URL, CA + large_certificate(1))))[
        "ignition"
    ]

    assert pointer["version"] == f"{version}.0"
    assert pointer["config"] == {"replace": {"source": URL + "data"}}
    assert len(pointer["security"]["tls"]["certificateAuthorities"]) == 2
    assert "security" not in render_stub("ignition", version, Callback(URL, ""))


@pytest.mark.parametrize("data_format", ["cloud-config", "ignition"])
def test_a_pool_fetches_the_inline_data(data_format):
    inputs = make_inputs({"format": data_format, "preKubeadmCommands": ["true"]})

    assert render_fetched(inputs, replace(CALLBACK, reports=False)) == render_bootstrap(inputs)


def test_only_root_can_read_the_credential_under_ignition():
    files = ignition_files(json.loads(render_fetched(make_inputs({"format": "ignition"}), CALLBACK).data))

    assert {path: file.mode for path, file in files.items() if URL.encode() in file.content} == {
        "/etc/bootstrap-api/url": 0o600
    }


@pytest.mark.outside
def test_every_cases_fetched_data_has_the_effect_of_its_inline_data():
    for case, machine, inputs in case_machines():
        inline = effect_tool().effect(render_bootstrap(inputs).data.encode())
        fetched = effect_tool().effect(render_fetched(inputs, CALLBACK).data.encode())
        files = {p: file for p, file in fetched["files"].items() if not p.startswith("/etc/bootstrap-api/")}
        lines = [line for line in fetched["script"].split("\n") if "BOOTSTRAP_API_STEPS" not in line]
        assert {**fetched, "files": files, "script": "\n".join(lines)} == inline, (case, machine)


@pytest.mark.outside
def test_ignition_accepts_the_pointer_the_harmless_data_and_what_is_fetched():
    program = from_environment("IGNITION_VALIDATE")
    texts = [render_harmless("ignition", "3.3")]
    texts += [render_stub("ignition", "3.3", Callback(URL, ca)) for ca in ("", CA + large_certificate(1))]
    for _, _, inputs in case_machines("ignition"):
        texts.append(render_fetched(replace(inputs, annotations={IGNITION_VERSION: "3.3"}), CALLBACK).data)

    results = [subprocess.run([program, "-"], input=text, capture_output=True, text=True) for text in texts]

    assert {(done.returncode, done.stdout + done.stderr) for done in results} == {(0, "")}
