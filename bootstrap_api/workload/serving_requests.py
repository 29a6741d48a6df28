"""Kubelets' requests for serving certificates."""

import base64
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from bootstrap_api.workload.lists import list_items
from bootstrap_api.workload.members import NODE_USER, REQUESTS
from bootstrap_api.workload.replies import SHAPE_ERRORS, expecting_kubernetes, read_identifier, read_time
from bootstrap_api.workload.transport import Transport

_SIGNER = "kubernetes.io/kubelet-serving"
_NODES = "system:nodes"
_SERVER_AUTH = "server auth"
_USAGES = {_SERVER_AUTH, "digital signature", "key encipherment"}
_UNREADABLE = (x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType)


@dataclass(frozen=True)
class ServingRequest:
    """One that was made with a credential of this Node's."""

    name: str
    node_name: str
    created_at: datetime
    is_pending: bool
    item: dict[str, Any] = field(repr=False)

    def read_signed(self) -> x509.CertificateSigningRequest | None:
        """Returns what is to be signed, if its subject is this Node's and no more."""
        with suppress(*SHAPE_ERRORS, *_UNREADABLE, UnsupportedAlgorithm):
            request = x509.load_pem_x509_csr(base64.b64decode(self.item["spec"]["request"]))
            subject = sorted((each.rfc4514_attribute_name, each.value) for each in request.subject)
            if subject == [("CN", NODE_USER + self.node_name), ("O", _NODES)] and request.is_signature_valid:
                return request
        return None

    def read_names(self) -> list[str] | None:
        """Returns its DNS names and IP addresses, or None if it asks for more than a kubelet would."""
        with suppress(*SHAPE_ERRORS, *_UNREADABLE, x509.ExtensionNotFound):
            if (request := self.read_signed()) and {_SERVER_AUTH} <= set(
                self.item["spec"]["usages"]
            ) <= _USAGES:
                names = list(request.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
                if all(isinstance(each, x509.DNSName | x509.IPAddress) for each in names):
                    return [str(each.value) for each in names] or None
        return None


def read_request(item: dict[str, Any], node_name: str) -> ServingRequest:
    metadata, is_pending = item["metadata"], not (item.get("status") or {}).get("conditions")
    name, created_at = read_identifier(metadata["name"], 253), read_time(metadata["creationTimestamp"])
    return ServingRequest(name, node_name, created_at, is_pending, item if is_pending else {})


@expecting_kubernetes()
def list_serving_requests(api: Transport) -> list[ServingRequest]:
    """Returns them oldest first. Within one second, pending ones count as later."""
    found = []
    for item in list_items(api, REQUESTS, "application/json", fieldSelector=f"spec.signerName={_SIGNER}"):
        with suppress(*SHAPE_ERRORS):
            spec = item["spec"]
            if (
                spec["signerName"] == _SIGNER
                and spec["username"].startswith(NODE_USER)
                and _NODES in spec["groups"]
            ):
                found.append(
                    read_request(item, read_identifier(spec["username"].removeprefix(NODE_USER), 253))
                )
    return sorted(found, key=lambda each: (each.created_at, each.is_pending))


def approve(api: Transport, request: ServingRequest, message: str) -> None:
    """Approves this very request: the API server refuses if it was changed or replaced since it was read."""
    condition = {"type": "Approved", "status": "True", "reason": "BootstrapApiApproved", "message": message}
    body = {**request.item, "status": {"conditions": [condition]}}
    api.call("PUT", f"{REQUESTS}/{request.name}/approval", body, expect=(404, 409))
