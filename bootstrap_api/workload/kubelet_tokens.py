"""Tokens with which one Node's kubelet gets a new client certificate. Every call is safe to repeat.

A join token would get a certificate for any name. The requests of these wait for the service's approval.
"""

from datetime import UTC, datetime, timedelta

from bootstrap_api.workload.lists import list_items
from bootstrap_api.workload.members import KUBELET_SIGNER, REQUESTS, TOKEN_USER
from bootstrap_api.workload.replies import expecting_kubernetes
from bootstrap_api.workload.serving_requests import approve, read_request
from bootstrap_api.workload.tokens import create_token
from bootstrap_api.workload.transport import Transport
from bootstrap_api.workload.upgrades import bind_role

_GROUP = "system:bootstrappers:bootstrap-api:renewal"
_LIFE = timedelta(minutes=10)


def provide_token(api: Transport, token: str, node_name: str) -> None:
    """Makes the token work for the next ten minutes."""
    bind_role(api, "bootstrap-api:kubelet-renewal", "system:node-bootstrapper", "Group", _GROUP)
    description = f"bootstrap-api: renews the client certificate of Node {node_name}"
    create_token(api, token, datetime.now(UTC) + _LIFE, description, signs=False, group=_GROUP)


@expecting_kubernetes()
def approve_requests(api: Transport, token: str, node_name: str) -> None:
    """Approves what the token has asked for in this Node's name, and nothing else."""
    for item in list_items(api, REQUESTS, "application/json", fieldSelector=KUBELET_SIGNER):
        if item["spec"].get("username") == TOKEN_USER + token.partition(".")[0]:
            request = read_request(item, node_name)
            if request.is_pending and request.read_signed():
                approve(api, request, "Its token was made for this Node.")
