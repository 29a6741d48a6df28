"""Bootstrap token Secrets in a workload cluster. Every call is safe to repeat."""

import base64
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Any, NamedTuple

from bootstrap_api.schema.formats import encode_base64, format_time
from bootstrap_api.workload.lists import list_items
from bootstrap_api.workload.members import CLUSTER_INFO
from bootstrap_api.workload.replies import EARLIEST, expecting_kubernetes, read_identifier, read_time
from bootstrap_api.workload.transport import Transport, WorkloadError

_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_TYPE = "bootstrap.kubernetes.io/token"
_USAGE = "usage-bootstrap-authentication"
INIT_TOKEN_LIFE = timedelta(hours=24)
_INIT_PHASE = timedelta(minutes=5)  # the longest that kubeadm takes from its token to `cluster-info`


class State(Enum):
    LIVE = "live"
    CREATED = "created"
    ABSENT = "absent"
    ID_TAKEN = "id taken"  # the Secret of that name holds another token, or none that Kubernetes accepts


class Found(NamedTuple):
    state: State
    created_at: datetime | None = None  # by the cluster's clock, as a Node's age is
    expires_at: datetime | None = None  # by our clock


@expecting_kubernetes()
def create_token(
    api: Transport,
    token: str,
    expires_at: datetime,
    description: str,
    *,
    signs: bool = True,
    group: str = "system:bootstrappers:kubeadm:default-node-token",
) -> Found:
    """Creates the token's Secret.

    With `signs`, the cluster adds the token's signature to `cluster-info`, as token discovery needs.
    """
    token_id, secret = token.split(".")
    lead = api.clock_lead  # the cluster judges the expiry by its own clock
    data = {
        "token-id": token_id,
        "token-secret": secret,
        "expiration": format_time(expires_at + lead),
        _USAGE: "true",
        **({"usage-bootstrap-signing": "true"} if signs else {}),
        "auth-extra-groups": group,
        "description": description,
    }
    body = {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": _TYPE,
        "metadata": {"name": _name(token)},
        "data": {key: encode_base64(value) for key, value in data.items()},
    }
    status, stored = api.call("POST", _SECRETS, body, expect=(409,))
    if status != 409:
        _check_stored(stored, token, expires_at + lead)
        if api.clock_lead > lead:  # this reply was the first to show that our clock is behind
            extend_token(api, token, expires_at)
        return Found(State.CREATED, _created_at(stored), expires_at)
    found = extend_token(api, token, expires_at)  # an earlier try may have lost only its reply
    if found.state is State.ABSENT:
        raise WorkloadError("WorkloadUnreachable", f"{api.server} removed a token while it was being made.")
    return found


@expecting_kubernetes()
def extend_token(api: Transport, token: str, expires_at: datetime) -> Found:
    """Makes the token last until `expires_at` at least. An endless or immutable one is left so."""
    for _ in range(3):
        state, stored = _read(api, token)
        if state is not State.LIVE:
            return Found(state)
        if not _authenticates(stored, token):
            return Found(State.ID_TAKEN)
        lead, current = api.clock_lead, _expiry(stored)
        current = current and current - lead
        if current is None or current >= expires_at:
            return Found(state, _created_at(stored), current)
        if stored.get("immutable"):
            has_expired = current <= datetime.now(UTC)
            return Found(State.ID_TAKEN) if has_expired else Found(state, _created_at(stored), current)
        patch = {
            "metadata": {"resourceVersion": stored["metadata"].get("resourceVersion")},
            "data": {"expiration": encode_base64(format_time(expires_at + lead))},
        }
        merge = "application/merge-patch+json"
        status, patched = api.call("PATCH", _path(token), patch, expect=(404, 409), content_type=merge)
        if status not in (404, 409):
            _check_stored(patched, token, expires_at + lead)
            return Found(state, _created_at(stored), expires_at)
    raise WorkloadError("WorkloadUnreachable", f"Something else keeps changing a token at {api.server}.")


@expecting_kubernetes()
def delete_token(api: Transport, token: str) -> Found:
    if _read(api, token)[0] is State.LIVE:
        status, reply = api.call("DELETE", _path(token), expect=(404,))
        if status != 404 and reply.get("status") != "Success":
            _check_name(reply, token)  # a Secret with a finalizer is returned in place of a Status
    return Found(State.ABSENT)


@expecting_kubernetes()
def delete_init_token(api: Transport) -> bool | None:
    """Deletes the token that `kubeadm init` makes by default, and returns whether there was one.

    Returns None until kubeadm has got that far. The token has no mark. It is known by its life of a day, its
    lack of a description, and by being made just before `cluster-info`, which no command of a config can be.
    """
    status, info = api.call("GET", CLUSTER_INFO, expect=(404,))
    if status == 404:
        return None
    published_at = _created_at(info)
    candidates = [
        stored
        for stored in list_items(api, _SECRETS, "application/json", fieldSelector=f"type={_TYPE}")
        if timedelta() <= published_at - _created_at(stored) <= _INIT_PHASE and _has_init_defaults(stored)
    ]
    if not candidates:
        return False
    # Times are in whole seconds, so a post command's token may seem as old. It has the later version.
    first = min(candidates, key=lambda stored: int(stored["metadata"]["resourceVersion"]))
    api.call("DELETE", f"{_SECRETS}/{read_identifier(first['metadata']['name'], 253)}", expect=(404,))
    return True


@expecting_kubernetes()
def list_disposable_tokens(api: Transport, *, with_defaults: bool) -> set[str]:
    """Returns the IDs of the tokens that this program has made, and of those with kubeadm's defaults."""
    return {
        read_identifier(stored["metadata"]["name"], 253).removeprefix(_name(""))
        for stored in list_items(api, _SECRETS, "application/json", fieldSelector=f"type={_TYPE}")
        if base64.b64decode(stored.get("data", {}).get("description", "")).startswith(b"bootstrap-api: ")
        or (with_defaults and _has_init_defaults(stored))
    }


def delete_token_by_id(api: Transport, token_id: str) -> None:
    api.call("DELETE", _path(token_id), expect=(404,))


def _has_init_defaults(stored: dict[str, Any]) -> bool:
    expires_at = _expiry(stored) if "data" in stored else None
    if expires_at is None or stored["data"].get("description"):
        return False
    return abs(expires_at - _created_at(stored) - INIT_TOKEN_LIFE) <= _INIT_PHASE


def _read(api: Transport, token: str) -> tuple[State, dict[str, Any]]:
    status, stored = api.call("GET", _path(token), expect=(404,))
    if status == 404:
        return State.ABSENT, stored
    _check_name(stored, token)
    return State.LIVE if _holds(stored, token) else State.ID_TAKEN, stored


def _check_name(stored: dict[str, Any], token: str) -> None:
    if stored["metadata"]["name"] != _name(token):
        raise ValueError("the reply is not the token's Secret")


def _check_stored(stored: dict[str, Any], token: str, expires_at: datetime) -> None:
    """Raises unless the reply shows a Secret that makes the token work until `expires_at`."""
    _check_name(stored, token)
    lasts = (_expiry(stored) or expires_at) >= expires_at.replace(microsecond=0)
    if not (lasts and _holds(stored, token) and _authenticates(stored, token)):
        raise ValueError("the reply does not show what was written")


def _holds(stored: dict[str, Any], token: str) -> bool:
    return bool(stored.get("data", {}).get("token-secret") == encode_base64(token.split(".")[1]))


def _authenticates(stored: dict[str, Any], token: str) -> bool:
    """Returns whether the Secret has what the API server asks for, besides the token and its expiry."""
    found = stored.get("type"), stored["data"].get("token-id"), stored["data"].get(_USAGE)
    return found == (_TYPE, encode_base64(token.split(".")[0]), encode_base64("true"))


def _name(token: str) -> str:
    return f"bootstrap-token-{token.split('.')[0]}"


def _path(token: str) -> str:
    return f"{_SECRETS}/{_name(token)}"


def _created_at(stored: dict[str, Any]) -> datetime:
    return read_time(stored["metadata"]["creationTimestamp"])


def _expiry(stored: dict[str, Any]) -> datetime | None:
    if not (encoded := stored["data"].get("expiration")):
        return None
    try:
        return read_time(base64.b64decode(encoded).decode())
    except ValueError:  # Kubernetes takes an expiration that it cannot read as past
        return EARLIEST
