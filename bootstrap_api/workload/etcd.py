"""A cluster's stacked etcd, mostly through the JSON form of its API, with a certificate under the etcd CA."""

import hashlib
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.schema.reading.protobuf import read_fields
from bootstrap_api.workload.access import Access
from bootstrap_api.workload.deadlines import time_limit
from bootstrap_api.workload.nodes import list_static_pods
from bootstrap_api.workload.replies import expecting_kubernetes, read_text
from bootstrap_api.workload.transport import Transport, WorkloadError, open_transport

_URLS = "kubeadm.kubernetes.io/etcd.advertise-client-urls"
_URL = re.compile(r"https://(?:[A-Za-z0-9.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\]):[0-9]{1,5}")
_SNAPSHOT, _BLOB = "/etcdserverpb.Maintenance/Snapshot", 3  # the method, and the field of its messages
_MOST_URLS = 16
_HEALTH_SECONDS = 2.5
UNREACHABLE = "EtcdUnreachable"


class Member(NamedTuple):
    id: int
    name: str  # its Node's, once it has started
    is_learner: bool
    healthy_url: str  # where it answered as healthy, or nothing

    @property
    def hex_id(self) -> str:
        """Its ID as etcdctl prints it."""
        return f"{self.id:x}"


class Source(NamedTuple):
    """A member that can give a snapshot."""

    url: str
    version: str
    revision: int
    is_leader: bool


class Pod(NamedTuple):
    node_name: str
    client_urls: list[str]
    is_ready: bool


@expecting_kubernetes()
def list_pods(api: Transport) -> list[Pod]:
    return [
        Pod(
            read_text(pod["spec"].get("nodeName", "")),
            (pod["metadata"].get("annotations") or {}).get(_URLS, "").split(","),
            any(
                (each["type"], each["status"]) == ("Ready", "True")
                for each in (pod.get("status") or {}).get("conditions") or ()
            ),
        )
        for pod in list_static_pods(api, "etcd")
    ]


def find_client_urls(api: Transport) -> list[str]:
    """Returns the members' addresses from their pods, where kubeadm looks for them too."""
    return [url for pod in list_pods(api) for url in pod.client_urls]


class Etcd:
    def __init__(self, ca: KeyPair) -> None:
        self._ca = ca
        self._problems: dict[str, str] = {}  # by URL, and empty for a healthy one

    @expecting_kubernetes()
    def list_members(self, urls: Collection[str]) -> list[Member]:
        """Asks a healthy member, since one that is cut off answers with an old list."""
        self._check_health(urls)
        if not (healthy := self._find_healthy(urls)):
            problem = next(iter(self._problems.values()), "no pod in kube-system gives its address")
            raise WorkloadError(UNREACHABLE, problem)
        listed = self._call(healthy, "/v3/cluster/member/list", {})["members"]
        self._check_health([url for each in listed for url in each.get("clientURLs", ())])
        return [
            Member(
                int(each["ID"]),
                read_text(each.get("name", "")),
                bool(each.get("isLearner")),
                self._find_healthy(each.get("clientURLs", ())),
            )
            for each in listed
        ]

    def remove_member(self, member: Member, successor: Member) -> None:
        """Removes the member through the successor, which first becomes the leader if the member is."""
        if member.healthy_url:
            with suppress(WorkloadError):  # the others then hold an election
                if self._call(member.healthy_url, "/v3/maintenance/status", {}).get("leader") == str(
                    member.id
                ):
                    move = {"targetID": str(successor.id)}
                    self._call(member.healthy_url, "/v3/maintenance/transfer-leadership", move)
        self._call(successor.healthy_url, "/v3/cluster/member/remove", {"ID": str(member.id)})

    def list_sources(self, urls: Collection[str]) -> list[Source]:
        """Returns the healthy voting members. The leader is last, since a snapshot would slow all writes."""
        sources, problem = [], "none of them is healthy"
        for member in self.list_members(urls):
            if member.healthy_url and not member.is_learner:
                try:
                    status = self._call(member.healthy_url, "/v3/maintenance/status", {})
                    with expecting_kubernetes():
                        revision, version = (
                            int(status["header"]["revision"]) % 2**63,
                            read_text(status["version"]),
                        )
                except WorkloadError as error:
                    problem = str(error)
                    continue
                sources.append(
                    Source(member.healthy_url, version, revision, status.get("leader") == str(member.id))
                )
        if not sources:
            raise WorkloadError(UNREACHABLE, problem)
        return sorted(sources, key=lambda source: source.is_leader)

    def stream_snapshot(self, source: Source) -> Iterator[bytes]:
        """Yields the file that `etcdctl snapshot save` would write. It ends with the SHA-256 of the rest.

        Raises a WorkloadError, maybe after the last piece, unless the file is whole.
        """
        from bootstrap_api.workload import grpc  # only a snapshot needs HTTP/2, which is slow to import

        digest, last = hashlib.sha256(), b""
        with self._dialling(source.url) as client, client.connect("h2") as connection:
            try:
                for message in grpc.stream_messages(connection, urlsplit(source.url).netloc, _SNAPSHOT):
                    digest.update(last)
                    last = b"".join(value for number, value in read_fields(message) if number == _BLOB)
                    yield last
            except (ValueError, IndexError) as error:
                raise WorkloadError(UNREACHABLE, f"{source.url} broke off its snapshot ({error})") from None
        if last != digest.digest():
            raise WorkloadError(UNREACHABLE, f"the snapshot from {source.url} does not match its checksum")

    def _find_healthy(self, urls: Collection[str]) -> str:
        return next((url for url in urls if self._problems.get(url) == ""), "")

    def _check_health(self, urls: Collection[str]) -> None:
        new = [url for url in dict.fromkeys(urls) if _URL.fullmatch(url) and url not in self._problems]
        with time_limit(_HEALTH_SECONDS), ThreadPoolExecutor(_MOST_URLS) as pool:
            asked = {
                url: pool.submit(copy_context().run, self._find_problem, url) for url in new[:_MOST_URLS]
            }
        self._problems |= {url: answer.result() for url, answer in asked.items()}

    def _find_problem(self, url: str) -> str:
        try:
            return "" if self._call(url, "/health").get("health") == "true" else f"{url} is not healthy"
        except WorkloadError as error:
            return str(error)

    @contextmanager
    def _dialling(self, url: str) -> Iterator[Transport]:
        try:
            yield open_transport(Access(url, self._ca.certificate, signer=self._ca))
        except WorkloadError as error:  # its advice is about API servers
            raise WorkloadError(UNREACHABLE, str(error).partition(". ")[0].rstrip(".")) from None

    def _call(self, url: str, path: str, body: object = None) -> dict[str, Any]:
        with self._dialling(url) as client:
            status, reply = client.call("GET" if body is None else "POST", path, body, expect=range(400, 600))
        if status >= 400:
            why = read_text(str(reply.get("message") or "not healthy"))
            raise WorkloadError("EtcdRefused", f"{url} answered {status} ({why})")
        return reply
