"""A stand-in for a workload cluster's API server: TLS on loopback, and the few routes the service uses.

`tests/e2e` runs the same flows against the real kube-apiserver.
"""

import base64
import itertools
import json
import socket
import ssl
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bootstrap_api import pki
from bootstrap_api.schema.reading.patches import merge_patch

SECRETS = "/api/v1/namespaces/kube-system/secrets"
KUBEADM_CONFIG = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config"
ADDRESS = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"
PAGE = 2  # so that every list is paged


def encode(text):
    return base64.b64encode(text.encode()).decode()


def stamp(offset=timedelta()):
    return f"{datetime.now(UTC) + offset:%Y-%m-%dT%H:%M:%SZ}"


def read_token(secret):
    """A token Secret's value and expiry."""
    token_id, token_secret, expiry = (
        base64.b64decode(secret["data"].get(key, "")).decode()
        for key in ("token-id", "token-secret", "expiration")
    )
    return f"{token_id}.{token_secret}", expiry or None


class StandIn:
    """Its port is reserved at once, and refuses connections until `start`."""

    poll_seconds = 0.01  # how long `stop` may take
    certificate_days = 90

    def __init__(self):
        self.secrets, self.nodes, self.csrs, self.requests = {}, {}, [], []
        self.objects, self.pods = {}, []  # other objects by their paths, and the pods of all namespaces
        self.servers = {}  # the version of the API server on each Node
        self.server_addresses = {}  # and where it listens
        self.published_ca, self.connections = None, set()
        self.bearer = None  # set it to take this token in place of a client certificate
        self.before = lambda method, path: None  # may block, or return a status to answer with
        self.lose_reply = lambda method, path: False
        self.garble = lambda method, path, reply: reply  # may return other JSON, or the body's bytes
        self.drip = lambda method, path: 0  # the seconds to wait before each byte of the reply
        self.before_handshake = lambda: None  # may block
        self.clock_lead = timedelta()  # shows in the Date header
        self.retry_after = "1"  # sent with a 429
        self.cleaned = {}  # the tokens that `clean` removed, each with its expiry
        self._versions, self._lock = itertools.count(1), threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.stand_in, self._server.handle_error = self, lambda *_: None
        self._server.server_bind()
        self.port, self.started = self._server.server_address[1], False

    def start(self, ca, publish=True):
        pair = pki.issue_server_certificate(ca, ["127.0.0.1", "localhost"], self.certificate_days)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.verify_mode = ssl.CERT_OPTIONAL
        self.tls.load_verify_locations(cadata=ca.certificate)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "pem").write_text(pair.key + pair.certificate)
            self.tls.load_cert_chain(Path(folder, "pem"))
        self.published_ca = ca.certificate if publish else None
        self.published_at = stamp()
        if not self.started:
            self._server.server_activate()
            threading.Thread(
                target=self._server.serve_forever, args=(self.poll_seconds,), daemon=True
            ).start()
            self.started = True

    def stop(self):
        if self.started:
            self._server.shutdown()
        self._server.server_close()

    def drop_connections(self):
        for connection in list(self.connections):
            with suppress(OSError):  # it has been closed meanwhile
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def tokens(self):
        """Each token's value, with its expiry."""
        with self._lock:
            return dict(map(read_token, self.secrets.values()))

    def clean(self):
        """One pass of the controller manager's token cleaner."""
        with self._lock:
            now = stamp()
            for token, expiry in self.tokens().items():
                if expiry and expiry <= now:
                    self.cleaned[token] = expiry
                    del self.secrets[f"bootstrap-token-{token[:6]}"]

    def put_token(self, token, expiration=None, created=None, **more):
        token_id, secret = token.split(".")
        data = {
            "token-id": token_id,
            "token-secret": secret,
            "usage-bootstrap-authentication": "true",
            **({"expiration": expiration} if expiration else {}),
            **more,
        }
        self._store(
            {
                "metadata": {"name": f"bootstrap-token-{token_id}", "creationTimestamp": created or stamp()},
                "type": "bootstrap.kubernetes.io/token",
                "data": {k: encode(v) for k, v in data.items()},
            }
        )

    def add_node(self, name, provider_id="", age=timedelta(), control_plane=False):
        metadata = {"name": name, "uid": str(uuid.uuid4()), "creationTimestamp": stamp(-age)}
        metadata["labels"] = {"node-role.kubernetes.io/control-plane": ""} if control_plane else {}
        self.nodes[name] = {"metadata": metadata, "spec": {"providerID": provider_id}}

    def report_node(self, name, ready="True", version="v1.34.3", **facts):
        """Does what the Node's kubelet would."""
        self.nodes[name]["status"] = {
            "conditions": [{"type": "Ready", "status": ready, "message": "as the kubelet says"}],
            "nodeInfo": {"kubeletVersion": version, "machineID": name, **facts},
            "addresses": [{"type": "InternalIP", "address": "192.0.2.7"}],
        }

    def set_version(self, version):
        self.objects["/version"] = {"gitVersion": version}
        text = (
            f"apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: {version}\n"
        )
        self.objects[KUBEADM_CONFIG] = {
            "metadata": {"resourceVersion": "1"},
            "data": {"ClusterConfiguration": text},
        }

    def add_request(self, token, node_name, issued=True):
        subject = x509.Name.from_rfc4514_string(f"CN=system:node:{node_name},O=system:nodes")
        key = ec.generate_private_key(ec.SECP256R1())
        request = x509.CertificateSigningRequestBuilder().subject_name(subject).sign(key, hashes.SHA256())
        pem = request.public_bytes(serialization.Encoding.PEM).decode()
        spec = {"username": f"system:bootstrap:{token[:6]}", "request": encode(pem)}
        status = {"certificate": encode("issued")} if issued else {}
        self.csrs.append({"metadata": {"creationTimestamp": stamp()}, "spec": spec, "status": status})

    def join(self, token, node_name):
        assert self.tokens()[token] > stamp(), "the token has expired"
        self.add_request(token, node_name)
        self.add_node(node_name)

    def answer(self, method, path, query, body, accept):
        name = path.removeprefix(f"{SECRETS}/")
        if (method, path) == ("POST", SECRETS):
            return (409, {}) if body["metadata"]["name"] in self.secrets else (201, self._store(body))
        if name in self.secrets:
            secret = self.secrets.pop(name) if method == "DELETE" else self.secrets[name]
            if method == "PATCH":
                if body["metadata"]["resourceVersion"] != secret["metadata"]["resourceVersion"]:
                    return 409, {}
                secret = self._store({**secret, "data": {**secret["data"], **body["data"]}})
            return 200, secret
        if path.endswith("/kube-public/configmaps/cluster-info") and self.published_ca:
            cluster = {"certificate-authority-data": encode(self.published_ca)}
            data = {"kubeconfig": json.dumps({"clusters": [{"name": "", "cluster": cluster}]})}
            return 200, {"metadata": {"creationTimestamp": self.published_at}, "data": data}
        if path == SECRETS:
            return _page(list(self.secrets.values()), query)
        if path == "/api/v1/nodes":
            nodes = list(self.nodes.values())
            return _page(
                [{"metadata": n["metadata"]} for n in nodes] if "Partial" in accept else nodes, query
            )
        if path.endswith("/certificatesigningrequests"):
            return _page(self.csrs, query)
        if path.endswith("/pods") and "kube-apiserver" in str(query):
            specs = (
                {"nodeName": n, "containers": [{"image": f"server:{v}"}]} for n, v in self.servers.items()
            )
            marks = ({ADDRESS: self.server_addresses.get(node, "")} for node in self.servers)
            pods = [{"metadata": {"annotations": m}, "spec": s} for m, s in zip(marks, specs, strict=True)]
            return _page(pods, query)
        if path.endswith("/pods"):
            return _page([] if "labelSelector" in query else self.pods, query)
        for store, key in ((self.nodes, path.removeprefix("/api/v1/nodes/")), (self.objects, path)):
            if key in store:
                if method == "PATCH":
                    store[key] = merge_patch(store[key], body)
                return 200, store.pop(key) if method == "DELETE" else store[key]
        return 404, {}

    def _store(self, secret):
        metadata = {
            "creationTimestamp": stamp(),
            **secret["metadata"],
            "resourceVersion": str(next(self._versions)),
        }
        self.secrets[metadata["name"]] = {**secret, "metadata": metadata}
        return self.secrets[metadata["name"]]


def _page(items, query):
    start = int(query.get("continue", ["0"])[0])
    more = {"continue": str(start + PAGE)} if start + PAGE < len(items) else {}
    return 200, {"metadata": more, "items": items[start : start + PAGE]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server.stand_in.before_handshake()
        self.request = self.server.stand_in.tls.wrap_socket(self.request, server_side=True)
        self.server.stand_in.connections.add(self.request)
        super().setup()

    def handle(self):
        if self.request.selected_alpn_protocol() == "h2":
            self.server.stand_in.serve_http2(self.request)
        else:
            super().handle()

    def finish(self):
        self.server.stand_in.connections.discard(self.request)
        super().finish()
        self.request.close()

    def respond(self):
        cluster, url = self.server.stand_in, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        cluster.requests.append((self.command, url.path))
        has_token = cluster.bearer and self.headers["Authorization"] == f"Bearer {cluster.bearer}"
        is_admin = "system:masters" in str(self.request.getpeercert())
        status, reply = cluster.before(self.command, url.path) if has_token or is_admin else 401, {}
        if not status:
            with cluster._lock:
                status, reply = cluster.answer(
                    self.command, url.path, parse_qs(url.query), body, self.headers["Accept"]
                )
        if cluster.lose_reply(self.command, url.path):
            self.close_connection = True
            return
        reply = cluster.garble(self.command, url.path, reply)
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        headers = {"Date": self.date_time_string(time.time() + cluster.clock_lead.total_seconds())}
        headers |= {
            "Content-Length": len(data),
            **({"Retry-After": cluster.retry_after} if status == 429 else {}),
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        whole = f"HTTP/1.1 {status} -\r\n{head}\r\n".encode() + data
        if not (pause := cluster.drip(self.command, url.path)):
            self.request.sendall(whole)
            return
        for byte in whole:  # until the client hangs up
            time.sleep(pause)
            self.request.sendall(bytes([byte]))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
