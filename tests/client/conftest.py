"""The client in this process, calling the service's own application over TLS on loopback."""

import shlex
import ssl
import threading
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pytest
from click.testing import CliRunner
from django.core.handlers.wsgi import WSGIHandler
from django.db import connection

from bootstrap_api import pki
from bootstrap_api.client.main import program


class _Handler(WSGIRequestHandler):
    def log_message(self, *_):
        pass

    def finish(self):
        connection.close()
        super().finish()


class Server:
    """A test may put another WSGI application in `application`."""

    def __init__(self, folder):
        self.ca, self.application = pki.generate_ca("tests", 1, "ECDSA-P256"), WSGIHandler()
        pair = pki.issue_server_certificate(self.ca, ["127.0.0.1"], 1)
        (folder / "server.pem").write_text(pair.key + pair.certificate)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "server.pem")
        self.http = make_server("127.0.0.1", 0, lambda *call: self.application(*call), handler_class=_Handler)
        self.http.socket = tls.wrap_socket(self.http.socket, server_side=True)
        self.url, self.kubeconfig = f"https://127.0.0.1:{self.http.server_port}", folder / "kubeconfig"

    def write_kubeconfig(self, token, url=None, ca=None):
        authority = (ca or self.ca).certificate
        self.kubeconfig.write_text(
            pki.build_kubeconfig("tests", url or self.url, authority, {"token": token})
        )


@pytest.fixture
def server(api, tmp_path, settings):
    settings.PUBLIC_URL = "https://bootstrap-api.invalid"  # only stubs name it
    server = Server(tmp_path)
    server.write_kubeconfig(api.token)
    threading.Thread(target=server.http.serve_forever, args=(0.005,), daemon=True).start()
    yield server
    server.http.shutdown()
    server.http.server_close()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, which is also the data folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BOOTSTRAP_API_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("BOOTSTRAP_API_KUBECONFIG", raising=False)
    monkeypatch.delenv("DATABASE_URL", raising=False)  # with it, no command works on the folder alone

    def run(line, expect=0, **options):
        result = CliRunner().invoke(program, shlex.split(line), catch_exceptions=False, **options)
        assert result.exit_code == expect, result.output
        return result

    return run
