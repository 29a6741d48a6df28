"""The routes that list a cluster's snapshots, and read one. The Cluster need not exist any more."""

from collections.abc import Iterator

from django.http import HttpResponse, StreamingHttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from bootstrap_api import names
from bootstrap_api.actions.snapshots import archive
from bootstrap_api.actions.store import audit
from bootstrap_api.api.base import Route
from bootstrap_api.models import Json, Role, Snapshot
from bootstrap_api.render.yaml_text import dump
from bootstrap_api.schema.formats import format_time


class Snapshots(Route):
    readers = (Role.VIEWER,)

    def get(self, request: Request, namespace: str, name: str) -> Response:
        listing = archive.list_snapshots(namespace, name)
        self.warnings += [
            f'Snapshot "{each}" cannot be used: {why}.' for each, why in listing.unreadable.items()
        ]
        self.warnings += [
            f'The data of snapshot "{each.name}" is not in the storage.' for each in listing.missing
        ]
        return Response({"snapshots": list(map(_present, listing.snapshots)), "warnings": self.warnings})


class Data(Route):
    def get(self, request: Request, namespace: str, name: str, snapshot: str) -> StreamingHttpResponse:
        found = archive.find_snapshot(namespace, name, snapshot)
        archive.verify_snapshot(found)  # once the reply has begun, it could only be cut off
        audit.note_read("Cluster snapshot", namespace, name, snapshot)
        return respond_with_snapshot(found.size, archive.read_data(found))


def respond_with_snapshot(size: int, pieces: Iterator[bytes]) -> StreamingHttpResponse:
    return StreamingHttpResponse(pieces, "application/octet-stream", headers={"Content-Length": str(size)})


class Keys(Route):
    def get(self, request: Request, namespace: str, name: str, snapshot: str) -> HttpResponse:
        keys = archive.read_record(archive.find_snapshot(namespace, name, snapshot))["keys"]
        contents = {
            purpose: {key: text for key, text in zip(("tls.crt", "tls.key"), pair, strict=True) if text}
            for purpose, pair in keys["pairs"].items()
        }
        if keys["encryptionConfig"]:
            contents["encryption-config"] = {"value": keys["encryptionConfig"]}
        secrets = [
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": f"{name}-{purpose}", "namespace": namespace},
                "type": names.CLUSTER_SECRET_TYPE,
                "stringData": texts,
            }
            for purpose, texts in contents.items()
        ]
        audit.note_read("Cluster snapshot keys", namespace, name, snapshot)
        text = "---\n".join(dump(secret, jinja=False) for secret in secrets)
        return HttpResponse(text, content_type="application/yaml")


def _present(snapshot: Snapshot) -> Json:
    return {
        "name": snapshot.name,
        "takenAt": format_time(snapshot.taken_at),
        "operation": snapshot.operation,
        "kubernetesVersion": snapshot.kubernetes_version,
        "etcdVersion": snapshot.etcd_version,
        "revision": snapshot.revision,
        "size": snapshot.size,
        "storedSize": snapshot.stored_size,
    }
