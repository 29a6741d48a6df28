"""A Cluster's key pairs: supplied ones are used, and missing ones are made once, before initialization."""

from collections.abc import Mapping
from datetime import timedelta

from bootstrap_api import pki
from bootstrap_api.actions import locks
from bootstrap_api.actions.conditions import Waiting
from bootstrap_api.actions.events import record_event
from bootstrap_api.actions.transaction import Step, Transaction
from bootstrap_api.errors import Conflict, Unavailable
from bootstrap_api.models import Cluster, Json, Machine, Secret
from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.render.needs import Need
from bootstrap_api.schema.formats import encode_base64
from bootstrap_api.workload.access import Access, UnusableKubeconfig, read_cluster_ca, read_kubeconfig

_COMMON_NAMES = {Purpose.CA: "kubernetes", Purpose.ETCD: "etcd-ca", Purpose.PROXY: "front-proxy-ca"}
_CA_DAYS = 3650
_GENERATION_TIME = timedelta(seconds=30)
_KUBECONFIG_LIFE = timedelta(hours=1)


def find_secret(tx: Transaction, cluster: Cluster, purpose: Purpose) -> Secret | None:
    return tx.get(Secret, cluster.namespace, purpose.secret_name(cluster.name))


def load_key_pair(tx: Transaction, cluster: Cluster, purpose: Purpose, *, with_key: bool) -> KeyPair:
    """Raises Waiting with what the operator must supply."""
    name, secret = purpose.secret_name(cluster.name), find_secret(tx, cluster, purpose)
    if secret is None and purpose is Purpose.CA and not with_key:
        from_kubeconfig = find_kubeconfig_ca(tx, cluster)
        if from_kubeconfig:
            return _checked(from_kubeconfig, Purpose.KUBECONFIG.secret_name(cluster.name), purpose)
    if secret is None:
        raise _missing([name], initialized=bool(cluster.initialized_at))
    wanted = ("tls.crt", "tls.key") if with_key else ("tls.crt",)
    parts = {key: secret.read(key) or b"" for key in wanted}
    if absent := [key for key, part in parts.items() if not part]:
        raise Waiting(
            "CertificateMissing", f'Secret "{name}" has no {" or ".join(absent)}. Add it.', is_fault=True
        )
    try:
        pair = KeyPair(*(part.decode("utf-8-sig") for part in parts.values()))
    except UnicodeDecodeError:
        raise Waiting(
            "CertificateInvalid", f'Secret "{name}" does not hold PEM text.', is_fault=True
        ) from None
    return _checked(pair, name, purpose)


def load_key_pairs(
    tx: Transaction, cluster: Cluster, needs: Mapping[Purpose, Need]
) -> dict[Purpose, KeyPair]:
    absent = [p.secret_name(cluster.name) for p in needs if not find_secret(tx, cluster, p)]
    if len(absent) > 1:
        raise _missing(absent, initialized=bool(cluster.initialized_at))
    return {p: load_key_pair(tx, cluster, p, with_key=need.key_required) for p, need in needs.items()}


def request_key_pairs(
    tx: Transaction, cluster: Cluster, machine: Machine, needs: Mapping[Purpose, Need], settings: Json
) -> bool:
    """Have the missing key pairs made after the commit. Returns whether any is missing."""
    missing = [
        purpose for purpose, need in needs.items() if need.generated and not find_secret(tx, cluster, purpose)
    ]
    if not missing:
        return False
    if tx.outcome.generated and tx.outcome.may_dial and not tx.outcome.answers:
        machine.due_at = tx.now  # a client that waits for a topology's objects does not need their keys
        return True

    def generate() -> Step:
        pairs = {purpose: generate_key_pair(purpose, settings) for purpose in missing}
        return locks.whole(cluster.namespace), lambda later: _store(later, cluster, machine, pairs)

    if machine.uid not in (makers := tx.outcome.key_makers):
        makers.append(machine.uid)
        tx.outcome.errands.append(generate)
    # One cluster's keys can use up the time for errands, so Celery does not wait for those of a second.
    machine.due_at = tx.now + _GENERATION_TIME if machine.uid == makers[0] else tx.now
    return True


def issue_kubeconfig(namespace: str, name: str) -> str:
    """An admin kubeconfig for the workload cluster, good for an hour. Nothing is stored."""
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
    client = pki.issue_admin_certificate(ca, "kubernetes-admin", _KUBECONFIG_LIFE)
    user = {
        "client-certificate-data": encode_base64(client.certificate),
        "client-key-data": encode_base64(client.key),
    }
    return pki.build_kubeconfig(name, f"https://{cluster.endpoint}", ca.certificate, user)


def load_kubeconfig(tx: Transaction, cluster: Cluster) -> Access | None:
    """The supplied kubeconfig, if there is one."""
    if not (secret := find_secret(tx, cluster, Purpose.KUBECONFIG)):
        return None
    try:
        return read_kubeconfig(secret.read("value") or b"")
    except UnusableKubeconfig as error:
        message = f'The kubeconfig under the key "value" of Secret "{secret.name}" cannot be used: {error}.'
        raise Waiting("CredentialsUnusable", message, is_fault=True) from None


def find_kubeconfig_ca(tx: Transaction, cluster: Cluster) -> KeyPair | None:
    secret = find_secret(tx, cluster, Purpose.KUBECONFIG)
    certificate = secret and read_cluster_ca(secret.read("value") or b"")
    return KeyPair(certificate) if certificate else None


def _checked(pair: KeyPair, secret_name: str, purpose: Purpose) -> KeyPair:
    try:
        pki.check_key_pair(pair, is_ca=purpose in _COMMON_NAMES)
    except pki.UnusableKeyPair as error:
        raise Waiting(
            "CertificateInvalid", f'Secret "{secret_name}" cannot be used: {error}.', is_fault=True
        ) from None
    return pair


def _missing(secret_names: list[str], *, initialized: bool) -> Waiting:
    listed = ", ".join(f'"{name}"' for name in secret_names)
    advice = "A running cluster never gets new keys: supply its own" if initialized else "Supply it"
    return Waiting(
        "CertificateMissing", f"Missing Secret {listed}. {advice}, as tls.crt and tls.key.", is_fault=True
    )


def generate_key_pair(purpose: Purpose, settings: Json) -> KeyPair:
    """`settings` is a clusterConfiguration."""
    algorithm = settings.get("encryptionAlgorithm", pki.DEFAULT_ALGORITHM)
    days = settings.get("caCertificateValidityPeriodDays", _CA_DAYS)
    if purpose is Purpose.SERVICE_ACCOUNT:
        return pki.generate_service_account_keys(algorithm)
    return pki.generate_ca(_COMMON_NAMES[purpose], days, algorithm)


def _store(tx: Transaction, seen: Cluster, holder: Machine, pairs: Mapping[Purpose, KeyPair]) -> None:
    """Keep the pairs that are still missing: the store may have changed while they were made."""
    cluster = tx.get(Cluster, seen.namespace, seen.name)
    if cluster is None or cluster.uid != seen.uid or cluster.initialized_at or cluster.paused:
        return
    made = {p.secret_name(cluster.name): pair for p, pair in pairs.items() if not find_secret(tx, cluster, p)}
    for name, pair in made.items():
        secret = Secret(namespace=cluster.namespace, name=name, generated_for=cluster.name)
        secret.fill(cluster.name, {"tls.crt": pair.certificate, "tls.key": pair.key})
        tx.save(secret)
    if made:
        record_event(tx, cluster, "CertificatesGenerated", f"Generated {', '.join(made)}.")
    tx.wake(cluster)
    if machine := tx.get(Machine, holder.namespace, holder.name):
        tx.wake(machine)
