"""Bootstrap token Secrets in a workload cluster. Every call is safe to repeat."""

import base64
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from typing import Any

from bootstrap_api.schema.formats import encode_base64, format_time
from bootstrap_api.workload.transport import Transport, WorkloadError, expecting_kubernetes

_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_TYPE = "bootstrap.kubernetes.io/token"
_USAGE = "usage-bootstrap-authentication"
# As Go reads it. Kubernetes takes any other expiration as past.
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:\d\d)")
_PAST = datetime.min.replace(tzinfo=UTC)


class State(Enum):
    LIVE = "live"
    CREATED = "created"
    ABSENT = "absent"
    ID_TAKEN = "id taken"  # the Secret of that name holds another token, or none that Kubernetes accepts


@dataclass(frozen=True)
class Found:
    state: State
    created_at: datetime | None = None  # by the cluster's clock, as a Node's age is
    expires_at: datetime | None = None


@expecting_kubernetes()
def create_token(api: Transport, token: str, expires_at: datetime, description: str) -> Found:
    token_id, secret = token.split(".")
    data = {
        "token-id": token_id,
        "token-secret": secret,
        "expiration": format_time(expires_at),
        _USAGE: "true",
        "usage-bootstrap-signing": "true",
        "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        "description": description,
    }
    body = {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": _TYPE,
        "metadata": {"name": f"bootstrap-token-{token_id}"},
        "data": {key: encode_base64(value) for key, value in data.items()},
    }
    status, stored = api.call("POST", _SECRETS, body, expect=(409,))
    if status != 409:
        return Found(State.CREATED, _created_at(stored), expires_at)
    found = extend_token(api, token, expires_at)  # an earlier try may have lost only its reply
    if found.state is State.ABSENT:
        raise WorkloadError("WorkloadUnreachable", f"{api.server} removed a token while it was being made.")
    return found


@expecting_kubernetes()
def extend_token(api: Transport, token: str, expires_at: datetime) -> Found:
    """Make the token last until `expires_at` at least. An endless or immutable one is left so."""
    for _ in range(3):
        state, stored = _read(api, token)
        if state is not State.LIVE:
            return Found(state)
        if not _authenticates(stored, token):
            return Found(State.ID_TAKEN)
        current = _expiry(stored)
        if current is None or current >= expires_at or stored.get("immutable"):
            return Found(state, _created_at(stored), current)
        patch = {
            "metadata": {"resourceVersion": stored["metadata"].get("resourceVersion")},
            "data": {"expiration": encode_base64(format_time(expires_at))},
        }
        merge = "application/merge-patch+json"
        if api.call("PATCH", _path(token), patch, expect=(404, 409), content_type=merge)[1]:
            return Found(state, _created_at(stored), expires_at)
    raise WorkloadError("WorkloadUnreachable", f"Something else keeps changing a token at {api.server}.")


@expecting_kubernetes()
def delete_token(api: Transport, token: str) -> Found:
    if _read(api, token)[0] is State.LIVE:
        api.call("DELETE", _path(token), expect=(404,))
    return Found(State.ABSENT)


def _read(api: Transport, token: str) -> tuple[State, dict[str, Any]]:
    status, stored = api.call("GET", _path(token), expect=(404,))
    if status == 404:
        return State.ABSENT, stored
    is_ours = stored.get("data", {}).get("token-secret") == encode_base64(token.split(".")[1])
    return State.LIVE if is_ours else State.ID_TAKEN, stored


def _authenticates(stored: dict[str, Any], token: str) -> bool:
    """What the API server asks of a token's Secret, besides the token and its expiry."""
    found = stored.get("type"), stored["data"].get("token-id"), stored["data"].get(_USAGE)
    return found == (_TYPE, encode_base64(token.split(".")[0]), encode_base64("true"))


def _path(token: str) -> str:
    return f"{_SECRETS}/bootstrap-token-{token.split('.')[0]}"


def _created_at(stored: dict[str, Any]) -> datetime | None:
    text = stored.get("metadata", {}).get("creationTimestamp")
    return datetime.fromisoformat(text) if text else None


def _expiry(stored: dict[str, Any]) -> datetime | None:
    if not (encoded := stored["data"].get("expiration")):
        return None
    try:
        text = base64.b64decode(encoded).decode()
        return datetime.fromisoformat(text) if _RFC_3339.fullmatch(text) else _PAST
    except ValueError:
        return _PAST
