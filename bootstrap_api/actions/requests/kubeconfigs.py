"""A kubeconfig for a workload cluster, signed by its CA."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from bootstrap_api import pki
from bootstrap_api.actions.clusters import key_rotation
from bootstrap_api.actions.clusters.certificates import find_secret, load_key_pair
from bootstrap_api.actions.clusters.versions import find_version
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict, Refusal, Unavailable
from bootstrap_api.models import Cluster, Machine
from bootstrap_api.names import Purpose
from bootstrap_api.schema.formats import encode_base64, format_time, parse_version
from bootstrap_api.workload.upgrades import ADMINS, FIRST_WITH_ADMINS

_ADMIN = "kubernetes-admin"
_DEFAULT_TTL, _LONGEST_TTL = 3600, 365 * 24 * 3600
_NAME_BYTES, _MOST_GROUPS = 64, 32  # X.509 allows no longer name


@dataclass(frozen=True)
class Grant:
    """Who a kubeconfig's certificate says that its holder is, and for how many seconds."""

    user: str
    groups: tuple[str, ...]
    ttl: int

    def __str__(self) -> str:
        return f"user {self.user}, groups [{', '.join(self.groups)}], ttl {self.ttl}"


def admit_grant(
    namespace: str, cluster: str, user: str | None, groups: Sequence[str], ttl: int | None
) -> Grant:
    """Fills in the defaults. Only a request that names neither a user nor a group is an admin's."""
    grant = Grant(
        _ADMIN if user is None else user, tuple(dict.fromkeys(groups)), _DEFAULT_TTL if ttl is None else ttl
    )
    for parameter, name in (("user", grant.user), *(("group", group) for group in grant.groups)):
        if not (name.isprintable() and 0 < len(name.encode()) <= _NAME_BYTES):
            raise Refusal(f"?{parameter}= must be a printable name of 1 to {_NAME_BYTES} bytes.")
    if len(grant.groups) > _MOST_GROUPS:
        raise Refusal(f"?group= may be given up to the limit of {_MOST_GROUPS} times.")
    if not 0 < grant.ttl <= _LONGEST_TTL:
        raise Refusal(f"?ttl= must be a number of seconds from 1 to {_LONGEST_TTL}, which is a year.")
    if user is None and not groups:
        return replace(
            grant, groups=(_choose_admin_group(Transaction().require(Cluster, namespace, cluster)),)
        )
    return grant


def _choose_admin_group(cluster: Cluster) -> str:
    """Returns the group that kubeadm binds through RBAC since 1.29. No binding can limit the earlier one."""
    own = cluster.select(Machine)
    known = [cluster.version]
    if not cluster.version:  # the service has not seen it run
        machines = list(own.filter(control_plane=True)) or own.order_by("id")[:1]
        known = [find_version(cluster, machine) for machine in machines]
    is_old = any(parse_version(version) < FIRST_WITH_ADMINS for version in known if version)
    return pki.ADMIN_GROUP if is_old else ADMINS


def issue_kubeconfig(namespace: str, name: str, grant: Grant) -> tuple[str, list[str]]:
    """Returns a kubeconfig with a new key, and warnings. Nothing is locked or stored."""
    tx = Transaction()
    cluster = tx.require(Cluster, namespace, name)
    if not cluster.endpoint:
        raise Unavailable(f'Cluster "{name}" has no spec.controlPlaneEndpoint yet.', "WaitingForEndpoint")
    if not cluster.initialized_at and not find_secret(tx, cluster, Purpose.CA):
        raise Unavailable(
            f'Cluster "{name}" has no CA yet. Register a control plane.', "WaitingForCertificates"
        )
    try:
        ca = load_key_pair(tx, cluster, Purpose.CA, with_key=True)
    except Waiting as wait:
        raise Conflict(f"A kubeconfig cannot be signed without the cluster's CA key. {wait}") from None
    life, warnings = timedelta(seconds=grant.ttl), []
    signer = key_rotation.find_lasting_ca(tx, cluster) or ca
    if cluster.rotation == key_rotation.Stage.TRUSTING:
        warnings.append("The cluster's keys are being replaced, and this kubeconfig ends with the old ones.")
    if (ca_ends := pki.find_expiry(signer.certificate)) and ca_ends < tx.now + life:
        warnings.append(f"The cluster's CA expires at {format_time(ca_ends)}, and this kubeconfig with it.")
    client = pki.issue_client_certificate(signer, grant.user, grant.groups, life)
    user = {
        "client-certificate-data": encode_base64(client.certificate),
        "client-key-data": encode_base64(client.key),
    }
    label = "admin" if grant.user == _ADMIN else grant.user
    return pki.build_kubeconfig(name, f"https://{cluster.endpoint}", ca.certificate, user, label), warnings
