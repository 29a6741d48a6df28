"""A Cluster's key pairs: supplied ones are used, and missing ones are made once, before initialization."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from bootstrap_api import pki
from bootstrap_api.actions.store import locks
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.transaction import AfterCommitStep, Transaction, WriteContext
from bootstrap_api.models import Cluster, Json, Machine, Secret
from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.render.needs import Need
from bootstrap_api.workload.access import Access, UnusableKubeconfig, read_cluster_ca, read_kubeconfig

_COMMON_NAMES = {Purpose.CA: "kubernetes", Purpose.ETCD: "etcd-ca", Purpose.PROXY: "front-proxy-ca"}
_CA_DAYS = 3650
_GENERATION_TIME = timedelta(seconds=30)


def find_secret(tx: Transaction, cluster: Cluster, purpose: Purpose) -> Secret | None:
    return tx.get(Secret, cluster.namespace, purpose.secret_name(cluster.name))


def load_key_pair(tx: Transaction, cluster: Cluster, purpose: Purpose, *, with_key: bool) -> KeyPair:
    """Returns one checked key pair of the Cluster. Raises Waiting with what the operator must supply."""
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
    """Has the missing key pairs generated after the commit. Returns whether any is missing."""
    missing = [
        purpose for purpose, need in needs.items() if need.generated and not find_secret(tx, cluster, purpose)
    ]
    if not missing:
        return False
    if tx.context.topologies.written and tx.context.may_dial and not tx.context.deliveries:
        machine.due_at = tx.now  # a client that waits for a topology's objects does not need their keys
        return True
    tx.context.add_step(machine.uid, GenerateKeys(cluster, machine, missing, settings))
    # One cluster's keys can use up the time for steps, so Celery does not wait for those of a second.
    is_first = machine.uid == next(iter(tx.context.find_steps(GenerateKeys)))
    machine.due_at = tx.now + _GENERATION_TIME if is_first else tx.now
    return True


@dataclass(eq=False)
class GenerateKeys(AfterCommitStep):
    """Generates a Cluster's missing key pairs for the Machine that holds its init lock."""

    cluster: Cluster
    holder: Machine
    purposes: list[Purpose]
    settings: Json
    pairs: dict[Purpose, KeyPair] = field(default_factory=dict, repr=False)

    def run(self, context: WriteContext) -> locks.Scope:
        self.pairs = {purpose: generate_key_pair(purpose, self.settings) for purpose in self.purposes}
        return locks.whole(self.cluster.namespace)

    def record(self, tx: Transaction) -> None:
        """Stores those pairs that are still missing."""
        cluster = tx.reload(self.cluster)
        if cluster is None or cluster.initialized_at or cluster.paused:
            return
        missing = [purpose for purpose in self.pairs if not find_secret(tx, cluster, purpose)]
        made = [store_key_pair(tx, cluster, purpose, self.pairs[purpose]).name for purpose in missing]
        if made:
            record_event(tx, cluster, "CertificatesGenerated", f"Generated {', '.join(made)}.")
        tx.enqueue_reconcile(cluster)
        if machine := tx.get(Machine, self.holder.namespace, self.holder.name):
            tx.enqueue_reconcile(machine)


def store_key_pair(tx: Transaction, cluster: Cluster, purpose: Purpose, pair: KeyPair) -> Secret:
    """Stores a generated pair in a Secret that is deleted with the Cluster. Needs the whole namespace."""
    name = purpose.secret_name(cluster.name)
    secret = Secret(namespace=cluster.namespace, name=name, generated_for=cluster.name)
    secret.fill(cluster.name, {"tls.crt": pair.certificate, "tls.key": pair.key})
    tx.save(secret)
    return secret


def load_kubeconfig(tx: Transaction, cluster: Cluster) -> Access | None:
    """Returns the access that a supplied kubeconfig gives, if there is one.

    Raises Waiting for a faulty one.
    """
    if not (secret := find_secret(tx, cluster, Purpose.KUBECONFIG)):
        return None
    try:
        return read_kubeconfig(secret.read("value") or b"")
    except UnusableKubeconfig as error:
        message = f'The kubeconfig under the key "value" of Secret "{secret.name}" cannot be used: {error}.'
        raise Waiting("CredentialsUnusable", message, is_fault=True) from None


def find_kubeconfig_ca(tx: Transaction, cluster: Cluster) -> KeyPair | None:
    """Returns the CA certificate in the supplied kubeconfig, if there is one."""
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


def generate_key_pair(purpose: Purpose, settings: Json, suffix: str = "") -> KeyPair:
    """Returns a new pair with the algorithm and validity that `settings`, a clusterConfiguration, names."""
    algorithm = settings.get("encryptionAlgorithm", pki.DEFAULT_ALGORITHM)
    days = settings.get("caCertificateValidityPeriodDays", _CA_DAYS)
    if purpose is Purpose.SERVICE_ACCOUNT:
        return pki.generate_service_account_keys(algorithm)
    return pki.generate_ca(_COMMON_NAMES[purpose] + suffix, days, algorithm)
