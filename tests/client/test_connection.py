"""How the client finds the service, and what it says when it cannot use it."""

import socket

import pytest
import yaml

from bootstrap_api import pki
from bootstrap_api.actions.service import api_tokens
from tests.clients import manifest


@pytest.fixture
def complaint(run):
    def complaint(line="status"):
        result = run(line, expect=1)
        assert (result.stdout, result.stderr.count("\n")) == ("", 1)
        return result.stderr

    return complaint


def edit(server, part, /, **fields):
    config = yaml.safe_load(server.kubeconfig.read_text())
    entry = config[f"{part}s"][0]
    entry[part] = {**entry[part], **{name.replace("_", "-"): value for name, value in fields.items()}}
    server.kubeconfig.write_text(yaml.safe_dump(config))


def test_the_option_wins_over_the_variable_and_that_over_the_data_folder(server, run, complaint, monkeypatch):
    run("status")
    monkeypatch.setenv("BOOTSTRAP_API_KUBECONFIG", "absent")
    assert "absent: No such file" in complaint()
    run("status --kubeconfig kubeconfig")


def test_says_where_to_get_a_kubeconfig(complaint):
    assert "or a service's kubeconfig in BOOTSTRAP_API_KUBECONFIG" in complaint()


def test_the_context_gives_the_namespace_and_files_may_hold_the_credentials(api, server, run, tmp_path):
    (tmp_path / "ca.crt").write_text(server.ca.certificate)
    (tmp_path / "token").write_text(api.token + "\n")
    edit(server, "cluster", certificate_authority="ca.crt", certificate_authority_data=None)
    edit(server, "user", tokenFile="token", token=None)
    edit(server, "context", namespace="team")
    server.kubeconfig.write_bytes(b"\xef\xbb\xbf" + server.kubeconfig.read_bytes().replace(b"\n", b"\r\n"))

    run("apply -", input=yaml.safe_dump(manifest("Cluster", "a")))
    run("apply - -n other", input=yaml.safe_dump(manifest("Cluster", "b")))

    assert [api.names("Cluster", namespace=name) for name in ("team", "other")] == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("part", "fields", "said"),
    [
        ("cluster", {"server": "http://127.0.0.1:1"}, "must be https://"),
        ("cluster", {"server": "https://127.0.0.1:port"}, "kubeconfig: "),
        ("cluster", {"certificate_authority_data": "AAAA"}, "not a PEM certificate"),
        ("cluster", {"insecure_skip_tls_verify": True}, "Give certificate-authority"),
        (
            "cluster",
            {"tls_server_name": "other.example"},
            "is for another name. Set BOOTSTRAP_API_PUBLIC_URL",
        ),
        ("user", {"token": None, "client_key_data": "AAAA"}, "not a workload cluster's"),
        ("user", {"tokenFile": "absent"}, "absent: No such file"),
        ("context", {"user": "nobody"}, 'has no user "nobody"'),
        ("context", {"user": ["a"]}, "contexts[0].context.user: must be a string"),
    ],
)
def test_names_the_fault_in_a_kubeconfig(server, complaint, part, fields, said):
    edit(server, part, **fields)

    assert said in complaint()


@pytest.mark.parametrize("text", ["", "[]", "words", "a: [", "kind: Cluster", "\0"])
def test_refuses_what_is_no_kubeconfig(complaint, tmp_path, text):
    (tmp_path / "kubeconfig").write_text(text)

    assert complaint().startswith(f"Error: {tmp_path}/kubeconfig: ")


def test_an_unreachable_service(api, server, complaint):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        server.write_kubeconfig(api.token, url=f"https://127.0.0.1:{reserved.getsockname()[1]}")

        assert "Connection refused. Check that `bootstrap-api serve` runs there" in complaint()


def test_an_untrusted_certificate_gets_no_token(api, server, complaint):
    calls, server.application = [], lambda *call: calls.append(call)
    server.write_kubeconfig(api.token, ca=pki.generate_ca("other", 1, "ECDSA-P256"))

    assert "is not trusted" in complaint()
    assert calls == []


def test_a_revoked_token_is_not_shown(api, server, complaint):
    api_tokens.revoke_api_token("tests")

    said = complaint()

    assert "`bootstrap-api token create`" in said
    assert api.token not in said


@pytest.mark.parametrize("status", ["200 OK", "302 Found", "502 Bad Gateway"])
def test_a_proxys_own_page_is_named_and_not_followed(server, complaint, status):
    def proxy(environ, start):
        start(status, [("Content-Type", "text/html"), ("Location", f"{server.url}/login")])
        return [b"<html>"]

    server.application = proxy

    assert f"Something other than the service answered at {server.url}, with HTTP {status[:3]}" in complaint()
