"""A /boot on loopback that answers from a list, for the faults that the real service does not have."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bootstrap_api import pki
from bootstrap_api.render.stubs import Callback

CREDENTIAL = "c0ffee-credential"
HANG_UP, CUT_SHORT = "hang up", "cut short"


def status(code, reason, message):
    return code, json.dumps({"kind": "Status", "code": code, "reason": reason, "message": message})


class BootServer(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        ca = pki.generate_ca("test", 1, "ECDSA-P256")
        pair = pki.issue_server_certificate(ca, ["127.0.0.1", "localhost"], 1)
        (folder / "server.pem").write_text(pair.key + pair.certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.callback = Callback(f"https://127.0.0.1:{self.server_port}/boot/{CREDENTIAL}/", ca.certificate)
        self.answers, self.requests = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answers.pop(0) if self.server.answers else (204, "")
        self.server.requests.append((self.path.removeprefix(f"/boot/{CREDENTIAL}/"), body))
        if answer == HANG_UP:
            return
        code, text = (200, "#cloud-config\nrunc") if answer == CUT_SHORT else answer
        self.send_response(code)
        self.send_header("Content-Length", str(len(text.encode()) + (answer == CUT_SHORT)))
        if code == 503:
            self.send_header("Retry-After", "2")
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass
