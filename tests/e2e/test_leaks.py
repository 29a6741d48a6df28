"""After a whole journey, no secret is in the database's dump, the logs, the metrics or the events."""

import base64
import json
import re
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest

from bootstrap_api.render.inputs import KeyPair
from tests.clients import (
    QUICK_KEYS,
    SHORTCUTS,
    STUB,
    VERSION,
    files,
    manifest,
    path,
    secret,
    token_in,
    worker_fleet,
    workers_template,
)
from tests.e2e.conftest import require_programs
from tests.e2e.service import until

TYPED = {
    "Secret content": "content-Zq81xWv0pLk3",
    "a password": "$6$salt$password0Rt5Yu7Io9",
    "an inline file": "inline-Hn4Jm6Bv8Cx2",
    "a command": "command-Ws3Ed5Rf7Tg9",
    "last-applied": "applied-Pl0Ok9Ij8Uh7",
    "a supplied token": "abcdef.supplied01234567",
}
SPEC = {
    "files": [
        {"path": "/a", "contentFrom": {"secret": {"name": "s", "key": "k"}}},
        {"path": "/b", "content": TYPED["an inline file"]},
    ],
    "users": [{"name": "u", "passwd": TYPED["a password"]}],
    "preKubeadmCommands": [f"login {TYPED['a command']}"],
}


def spellings(value):
    """Plain, and in base64 at each of the three offsets; and all of those in hex, as `bytea` is dumped."""
    raw = value.encode()
    shifted = [base64.b64encode(raw[skip : skip + (len(raw) - skip) // 3 * 3]) for skip in range(3)]
    forms = [raw, *shifted, *(form.translate(bytes.maketrans(b"+/", b"-_")) for form in shifted)]
    return {text for form in forms for text in (form.decode(), form.hex(), form.hex().upper())}


def find_leaks(known, places):
    return [
        f"{what} in {place}"
        for what, value in known.items()
        for place, text in places.items()
        if any(form in text for form in spellings(value))
    ]


@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_the_search_sees_through_encodings(before):
    raw = f"{before}{TYPED['a command']}z".encode()
    places = {"base64": base64.b64encode(raw).decode(), "hex": raw.hex(), "both": base64.b64encode(raw).hex()}
    assert find_leaks(TYPED, places) == [f"a command in {place}" for place in places]


class Journey:
    def __init__(self, service, workload):
        self.service, self.workload, self.known = service, workload, dict(TYPED)
        for name in ("admin-token", "admin-password", "encryption-key"):
            self.known[name] = (service.data / name).read_text().strip()

    def call(self, method, url, **options):
        reply = self.service.request(method, url, **options)
        assert reply.ok, reply.text
        return reply

    def register(self, name, token=None, **request):
        url = f"{SHORTCUTS}/clusters/demo/machines?wait=30"
        return self.call("POST", url, json={"name": name, **request}, token=token).json()["bootstrap"]

    def note_keys(self, where, text):
        for number, line in enumerate(re.findall(r"PRIVATE KEY-----\n(\S{64})\n", text)):
            self.known[f"key {number} of {where}"] = line[-24:]  # its start is the same in every key

    def note_boot_url(self, name, bootstrap):
        boot = urlsplit(bootstrap["bootURL"]).path
        self.known[f"the credential of {name}"] = boot.split("/")[2][5:]
        return boot

    def start_cluster(self):
        held = secret("s", k=TYPED["Secret content"])
        held["metadata"]["annotations"] = {
            "kubectl.kubernetes.io/last-applied-configuration": TYPED["last-applied"]
        }
        fleet = worker_fleet(metadata={"annotations": STUB})
        objects = [manifest("Cluster", "demo", {}), held, workers_template(**SPEC), fleet]
        assert self.service.apply(json.dumps(objects), endpoint=f"127.0.0.1:{self.workload.port}").ok
        first = self.register("cp", role="control-plane", version=VERSION, config={**SPEC, **QUICK_KEYS})
        written = files(first["data"])
        self.note_keys("the cluster", "".join(written.values()))
        self.ca = KeyPair(*(written[f"/etc/kubernetes/pki/ca.{end}"] for end in ("crt", "key")))
        self.workload.start(self.ca)
        self.call("GET", f"{SHORTCUTS}/clusters/demo/kubeconfig")

    def join_workers(self):
        made = self.service.command("token", "create", "r", "--role", "registrar", "--cluster", "demo")
        self.known["a registrar's token"] = registrar = made.stdout.strip()
        worker = {"role": "worker", "version": VERSION}
        token = token_in(self.register("w", registrar, configTemplate="workers", **worker)["data"])
        self.workload.join(token, "w")
        supplied = {"discovery": {"bootstrapToken": {"token": TYPED["a supplied token"]}}}
        self.register("own", config={"joinConfiguration": supplied}, **worker)
        self.known["a join token"] = token.partition(".")[2]
        until(lambda: token not in self.workload.tokens(), "the join")

    def fail_a_boot(self):
        boot = self.note_boot_url("a claim", self.register("h", **{"from": "MachineDeployment/md"}))
        self.note_boot_url(
            "the fleet", self.call("GET", f"{SHORTCUTS}/machinedeployments/md").json()["bootstrap"]
        )
        token = token_in(until(lambda: self.service.request("GET", f"{boot}data"), "the data").text)
        self.known["a stub's join token"] = token.partition(".")[2]
        output = "\n".join(
            [boot, token, TYPED["Secret content"], TYPED["a password"], self.ca.key, "it broke"]
        )
        self.call("POST", f"{boot}report", json={"result": "failure", "step": token, "output": output})
        self.workload.secrets.clear()
        self.note_boot_url("a reset", self.call("POST", f"{SHORTCUTS}/machines/h/reset").json()["bootstrap"])

    def send_bad_requests(self):
        text = " ".join(self.known.values())
        faulty = [
            f'a: "{text}',
            f'{{"a": "{text}", "a": 1}}',
            json.dumps(manifest("Secret", "bad", data={"k": text})),
            json.dumps(manifest("KubeadmConfig", "bad", {"verbosity": text, "format": text, text: 1})),
        ]
        replies = [self.service.request("POST", "/v1/apply", data=body) for body in faulty]
        for value in self.known.values():
            replies += [
                self.service.request("GET", f"/boot/{value}/data"),
                self.service.request("GET", f"/{value}", params={"token": value}),
                self.service.request("GET", path("Secret"), token=f"{value}x"),
                self.service.request("GET", path("Secret"), params={"labelSelector": f"({value}"}),
            ]
        assert all(400 <= reply.status_code < 500 for reply in replies)
        kubeconfig = secret("demo-kubeconfig", value=f"users: [{{user: {{token: {text}")
        self.call("POST", path("Secret"), json=kubeconfig)
        self.call("POST", f"{SHORTCUTS}/machines/w/reset")  # which has to read it
        context = ssl.create_default_context(cafile=self.service.data / "ca.crt")
        for request in (
            f"GET /boot/{text} HTTP/9\r\n\r\n",
            f"GET / HTTP/1.1\r\nAuthorization {text}\r\n\r\n",
        ):
            plain = socket.create_connection(("127.0.0.1", self.service.port))
            with context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
                connection.sendall(request.encode())
                assert b" 400 " in connection.recv(100)


@pytest.mark.outside
def test_no_secret_is_left_where_it_should_not_be(make_service, postgres_url, workload):
    require_programs("pg_dump")
    service = make_service(DATABASE_URL=postgres_url).start()
    journey = Journey(service, workload)
    journey.start_cluster()
    journey.join_workers()
    journey.fail_a_boot()
    journey.send_bad_requests()
    places = {
        "the metrics": journey.call("GET", "/metrics").text,
        "the events": journey.call("GET", path("Event", namespace="")).text,
        "the audit record": service.command("audit").stdout,
    }
    service.stop()
    places["the log"] = service.log.read_text()
    places["the dump"] = subprocess.check_output(["pg_dump", postgres_url], text=True)
    assert "it broke" in places["the events"] and "it broke" in places["the dump"] and all(places.values())
    assert sum(what.startswith("key ") for what in journey.known) == 4
    assert find_leaks(journey.known, places) == []
