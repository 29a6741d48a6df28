"""Each stated limit, just under and far over, against a real `serve` whose memory is capped."""

import base64
import gzip
import json
from urllib.parse import urlsplit

import pytest

from bootstrap_api.limits import MIB
from tests.clients import QUICK_KEYS, SHORTCUTS, VERSION, manifest, path, secret, worker_fleet
from tests.e2e.conftest import require_programs
from tests.e2e.service import MANAGE, Service, free_port

pytestmark = pytest.mark.outside

# For each process. The stacks of its threads count too, though they are hardly touched.
MEMORY_CAP = 768 * MIB
SECONDS = 120  # only so that a hang ends the test


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    require_programs("prlimit")
    capped = ("prlimit", f"--data={MEMORY_CAP}", f"--stack={2 * MIB}", *MANAGE)
    with Service(tmp_path_factory.mktemp("limits"), capped) as running:
        yield running.start()


@pytest.fixture(autouse=True)
def no_process_is_lost(service):
    yield
    assert service.request("GET", "/readyz").ok
    assert not any(
        word in service.log.read_text() for word in ("MemoryError", "Traceback", "starting it again")
    )


def apply(service, body, query="dryRun=All"):
    data = body if isinstance(body, bytes | str) or hasattr(body, "__next__") else json.dumps(body)
    return service.request("POST", f"/v1/apply?{query}", data=data, timeout=SECONDS)


def assert_refused(reply, status, limit):
    assert (reply.status_code, reply.json()["kind"]) == (status, "Status"), reply.text[:300]
    assert limit in reply.json()["message"]


def config(name="c", **spec):
    return manifest("KubeadmConfig", name, spec)


def with_content(size, name="c"):
    return config(name, files=[{"path": "/a", "content": "x" * size}])


def gzipped(mebibytes, more=0):
    """Members that follow each other unpack as one, so that a gigabyte is quick to make."""
    return base64.b64encode(gzip.compress(bytes(MIB)) * mebibytes + gzip.compress(bytes(more))).decode()


def from_secret(name, count=1, **more):
    source = {"secret": {"name": name, "key": "k"}}
    return [{"path": f"/f{number}", "contentFrom": source, **more} for number in range(count)]


def bootstrap(service, cluster, annotations=None, **spec):
    """That of a new cluster's first control plane."""
    assert apply(service, manifest("Cluster", cluster, {}), f"endpoint=127.0.0.1:{free_port()}").ok
    body = {"name": cluster, "role": "control-plane", "version": VERSION, "annotations": annotations}
    body["config"] = {**QUICK_KEYS, **spec}
    reply = service.request("POST", f"{SHORTCUTS}/clusters/{cluster}/machines", json=body, timeout=SECONDS)
    assert reply.status_code == 201, reply.text[:300]
    return reply.json()["bootstrap"]


def test_a_request(service):
    body = json.dumps([with_content(1_390_000, f"c{number}") for number in range(6)]).encode()
    assert apply(service, body.ljust(8 * MIB)).status_code == 200
    assert_refused(apply(service, body.ljust(8 * MIB + 1)), 413, "8 MiB")
    assert_refused(apply(service, bytes(60 * MIB)), 413, "8 MiB")
    assert_refused(apply(service, (bytes(MIB) for _ in range(60))), 413, "8 MiB")


def test_an_object(service):
    assert apply(service, with_content(3 * MIB // 2 - 300)).status_code == 200
    assert_refused(apply(service, with_content(3 * MIB // 2)), 413, "1.5 MiB")
    assert_refused(apply(service, with_content(7 * MIB)), 413, "1.5 MiB")


def test_an_object_that_grows_by_patches(service):
    assert apply(service, secret("grows", a="x" * 700_000), "").ok
    patch = {
        "json": {"stringData": {"b": "x" * 700_000}},
        "headers": {"Content-Type": "application/merge-patch+json"},
    }
    assert_refused(service.request("PATCH", path("Secret", "grows"), **patch), 413, "1.5 MiB")
    doubling = [{"op": "copy", "from": "", "path": f"/k{number}"} for number in range(40)]
    patch = {"json": doubling, "headers": {"Content-Type": "application/json-patch+json"}}
    assert_refused(service.request("PATCH", path("Secret", "grows"), **patch), 413, "1.5 MiB")


def test_objects_in_an_apply(service):
    def stream(count):
        return "".join(
            f"---\n{{apiVersion: v1, kind: Secret, metadata: {{name: s{n}}}}}\n" for n in range(count)
        )

    assert len(apply(service, stream(2000)).json()["objects"]) == 2000
    assert_refused(apply(service, stream(2001)), 413, "2,000")
    assert_refused(apply(service, stream(100_000)), 413, "2,000")


@pytest.mark.parametrize("prefix", ["", "# YAML\n"])
def test_nesting(service, prefix):
    def nested(depth):
        return f'{prefix}{json.dumps(secret("s"))[:-1]}, "unknown": {"[" * (depth - 1)}{"]" * (depth - 1)}}}'

    assert apply(service, nested(100)).status_code == 200
    assert_refused(apply(service, nested(101)), 400, "limit of 100")
    assert_refused(apply(service, nested(4_000_000)), 400, "limit of 100")


@pytest.mark.parametrize(
    ("start", "unit", "end"), [("a: [", "a,", "]"), ("", "---\n", ""), ("[", "{},", "0]")]
)
def test_a_flood_of_values(service, start, unit, end):
    assert_refused(apply(service, start + unit * (8_000_000 // len(unit)) + end), 413, "1,000,000")


def test_values_just_under_their_limit(service):
    assert apply(service, f"{{apiVersion: a/v1, kind: A, values: [{'[],' * 999_000}]}}").status_code == 200


def test_aliases(service):
    head = "apiVersion: a/v1\nkind: A\n"
    assert apply(service, f"{head}a: &a {'x' * 100_000}\nb: [{'*a,' * 83}]").status_code == 200
    assert_refused(apply(service, f"{head}a: &a {'x' * 100_000}\nb: [{'*a,' * 84}]"), 413, "8 MiB")
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
    assert_refused(apply(service, f"{head}a0: &a0 []\n{levels}"), 413, "8 MiB")


def test_inline_gzip(service):
    def packed(*size):
        return config(files=[{"path": "/a", "encoding": "gzip+base64", "content": gzipped(*size)}])

    assert apply(service, packed(16)).status_code == 200
    assert_refused(apply(service, packed(16, 1)), 422, "16 MiB")
    assert_refused(apply(service, packed(1000)), 422, "16 MiB")


@pytest.mark.parametrize("format_", ["cloud-config", "ignition"])
@pytest.mark.parametrize(("mebibytes", "files", "ready"), [(16, 1, True), (1000, 1, False), (1, 1000, False)])
def test_gzip_from_a_secret(service, format_, mebibytes, files, ready):
    name = f"{format_}-{mebibytes}"
    assert apply(service, manifest("Secret", f"{name}-gz", data={"k": gzipped(mebibytes)}), "").ok
    answer = bootstrap(service, name, format=format_, files=from_secret(f"{name}-gz", files, encoding="gzip"))
    assert (answer["ready"], "16 MiB" in answer["message"]) == (ready, not ready)


@pytest.mark.parametrize(("files", "ready"), [(4, True), (5, False), (1000, False)])
def test_content_from_secrets(service, files, ready):
    assert apply(service, secret("large", k="x" * MIB), "").ok
    answer = bootstrap(service, f"files-{files}", files=from_secret("large", files))
    assert (answer["ready"], "4 MiB" in answer["message"]) == (ready, not ready)


def test_a_report(service):
    stub = bootstrap(service, "reporter", {"bootstrap-api/delivery": "stub"})
    url = f"{urlsplit(stub['bootURL']).path}report?result=failure"
    assert service.request("POST", url, data=b"x " * 8192).status_code == 204
    assert_refused(service.request("POST", url, data=b"x " * 8192 + b"x"), 413, "16 KiB")
    assert_refused(service.request("POST", url, data=bytes(60 * MIB)), 413, "16 KiB")


def test_replicas(service):
    assert apply(service, worker_fleet(replicas=10_000), "").status_code == 200
    assert service.request("DELETE", path("MachineDeployment", "md")).ok
    for replicas in (10_001, 10**30):
        assert_refused(apply(service, worker_fleet(replicas=replicas)), 422, "10000")
