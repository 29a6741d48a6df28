"""Certificates, keys and token values."""

import base64
import hashlib
import ipaddress
import re
import secrets
import string
import threading
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import yaml
from cachetools import LRUCache, cached
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.schema.formats import encode_base64

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

DEFAULT_ALGORITHM = "RSA-2048"
# kubeadm's own admin group is bound only from 1.29 on, and only late in `kubeadm init`.
ADMIN_GROUP = "system:masters"

# A new host's clock is often behind until NTP has run.
_BACKDATE = timedelta(minutes=5)
_BLOCK = re.compile(r"-----BEGIN (CERTIFICATE|(?:RSA )?PUBLIC KEY)-----[^-]*-----END \1-----")
_PEM = serialization.Encoding.PEM
_SPKI = serialization.PublicFormat.SubjectPublicKeyInfo


class UnusableKeyPair(ValueError):
    """Says what is wrong with supplied PEM text, without quoting it."""


def new_join_token() -> str:
    alphabet = string.ascii_lowercase + string.digits
    number = secrets.randbelow(len(alphabet) ** 22)  # one system call, not one for each character
    text = "".join([alphabet[number // len(alphabet) ** place % len(alphabet)] for place in range(22)])
    return f"{text[:6]}.{text[6:]}"


def generate_ca(common_name: str, days: int, algorithm: str = DEFAULT_ALGORITHM) -> KeyPair:
    key = _generate_key(algorithm)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    certificate = _start_certificate(name, key, timedelta(days=days), is_ca=True).issuer_name(name)
    return _key_pair(certificate.sign(key, hashes.SHA256()), key)


def generate_service_account_keys(algorithm: str = DEFAULT_ALGORITHM) -> KeyPair:
    key = _generate_key(algorithm)
    return KeyPair(key.public_key().public_bytes(_PEM, _SPKI).decode(), _private_pem(key))


def issue_server_certificate(ca: KeyPair, hosts: Sequence[str], days: int) -> KeyPair:
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "bootstrap-api server")])
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    names = x509.SubjectAlternativeName(map(_general_name, hosts))
    return _issue(ca, subject, timedelta(days=days), [usage, names])


def issue_admin_certificate(ca: KeyPair, user: str, life: timedelta) -> KeyPair:
    return issue_client_certificate(ca, user, [ADMIN_GROUP], life)


def issue_client_certificate(ca: KeyPair, user: str, groups: Sequence[str], life: timedelta) -> KeyPair:
    organizations = (x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups)
    subject = x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, user)])
    return _issue(ca, subject, life, [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])])


def reissue_client_certificate(ca: KeyPair, certificate: str) -> KeyPair:
    """Returns a new key, and a certificate of this CA with the other's subject and end."""
    old = _load_certificates(certificate)[0]
    life = max(old.not_valid_after_utc - datetime.now(UTC), timedelta())
    return _issue(ca, old.subject, life, [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])])


@lru_cache(maxsize=32)
def ca_hashes(bundle: str) -> tuple[str, ...]:
    """kubeadm's pins: the digest of each certificate's public key."""
    return tuple(_hash_key(certificate.public_key()) for certificate in _load_certificates(bundle))


def list_key_hashes(bundle: str) -> list[str]:
    """Returns the digest of each key in a bundle of certificates or of public keys, if all can be read."""
    try:
        return [_hash_key(_load_public_key(block)) for block in split_bundle(bundle)]
    except UnusableKeyPair:
        return []


def split_bundle(bundle: str) -> list[str]:
    """Returns each certificate or public key as PEM text of its own."""
    return [f"{found[0]}\n" for found in _BLOCK.finditer(bundle.replace("\r", ""))]


def find_token_key_id(bundle: str) -> str:
    """Returns the `kid` of the service-account tokens that the bundle's first key signs."""
    digest = hashlib.sha256(_public_der(_load_public_key(split_bundle(bundle)[0]))).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def find_common_name(bundle: str) -> str:
    names = _load_certificates(bundle)[0].subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return str(names[0].value) if names else ""


def share_a_ca(bundle: str, other: str) -> bool:
    try:
        return not set(ca_hashes(bundle)).isdisjoint(ca_hashes(other))
    except UnusableKeyPair:
        return False


def have_one_key(certificate: str, other: str) -> bool:
    """Returns whether both are for one private key. Each is a public key, or a bundle whose first counts."""
    try:
        return _public_der(_load_public_key(certificate)) == _public_der(_load_public_key(other))
    except UnusableKeyPair:
        return False


def find_expiry(bundle: str) -> datetime | None:
    """Returns when the bundle's first certificate, the one that signs, expires, or None if it has none."""
    try:
        return _load_certificates(bundle)[0].not_valid_after_utc
    except UnusableKeyPair:
        return None


def check_key_pair(pair: KeyPair, *, is_ca: bool) -> None:
    """Raises UnusableKeyPair unless the certificate is in date and the key, if there is one, is its own."""
    if not is_ca and _is_public_key(pair.certificate):
        public = _load_public_key(pair.certificate)
    else:
        certificate = _load_certificates(pair.certificate)[0]
        if certificate.not_valid_after_utc < datetime.now(UTC):
            raise UnusableKeyPair(f"its certificate expired on {certificate.not_valid_after_utc:%Y-%m-%d}")
        constraints = (e.value for e in certificate.extensions if isinstance(e.value, x509.BasicConstraints))
        if is_ca and not any(constraint.ca for constraint in constraints):
            raise UnusableKeyPair("its certificate is not a CA's")
        public = certificate.public_key()
    if pair.key and _find_public_der(pair.key) != _public_der(public):
        raise UnusableKeyPair("tls.key does not belong to tls.crt")


@cached(LRUCache(maxsize=1024), key=lambda pem: hashlib.sha256(pem.encode()).digest(), lock=threading.Lock())
def _find_public_der(pem: str) -> bytes:
    """Returns a private key's public half. The cache holds only a digest of the private one."""
    return _public_der(_load_key(pem).public_key())


def build_kubeconfig(
    name: str, server: str, ca_certificate: str, user: Mapping[str, str], label: str = "admin"
) -> str:
    """Returns a kubeconfig. With no CA certificate, a client uses its own trust store."""
    trust = {"certificate-authority-data": encode_base64(ca_certificate)} if ca_certificate else {}
    cluster = {"server": server, **trust}
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": f"{name}-{label}", "user": dict(user)}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": f"{name}-{label}"}}],
            "current-context": name,
        },
        sort_keys=False,
    )


def _generate_key(algorithm: str) -> PrivateKey:
    family, _, size = algorithm.partition("-")
    if family == "RSA":
        return rsa.generate_private_key(public_exponent=65537, key_size=int(size))
    return ec.generate_private_key({"P256": ec.SECP256R1(), "P384": ec.SECP384R1()}[size])


def _start_certificate(
    subject: x509.Name, key: PrivateKey, life: timedelta, *, is_ca: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_encipherment=isinstance(key, rsa.RSAPrivateKey),
        key_cert_sign=is_ca,
        content_commitment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _BACKDATE)
        .not_valid_after(now + life)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _issue(ca: KeyPair, subject: x509.Name, life: timedelta, extensions: list[x509.ExtensionType]) -> KeyPair:
    key, issuer = _generate_key("ECDSA-P256"), _load_certificates(ca.certificate)[0]
    builder = _start_certificate(subject, key, life, is_ca=False).issuer_name(issuer.subject)
    # Copied, not derived: a supplied CA may have made its identifier in another way.
    authority = [
        x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
        for extension in issuer.extensions
        if isinstance(extension.value, x509.SubjectKeyIdentifier)
    ]
    for extension in (*extensions, *authority):
        builder = builder.add_extension(extension, critical=False)
    return _key_pair(builder.sign(_load_key(ca.key), hashes.SHA256()), key)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


@lru_cache(maxsize=32)
def _load_certificates(bundle: str) -> Sequence[x509.Certificate]:
    try:
        certificates = x509.load_pem_x509_certificates(bundle.encode())
        for certificate in certificates:  # both are parsed on first use
            _ = certificate.public_key(), certificate.extensions
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension):
        raise UnusableKeyPair("tls.crt is not a PEM certificate") from None
    return certificates


def _is_public_key(bundle: str) -> bool:
    """Returns whether it begins with one. During a rotation, a certificate may be followed by a key."""
    return "PUBLIC KEY-----" in bundle.partition("CERTIFICATE-----")[0]


def _load_public_key(pem: str) -> PublicKeyTypes:
    if not _is_public_key(pem):
        return _load_certificates(pem)[0].public_key()
    try:
        return serialization.load_pem_public_key(pem.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise UnusableKeyPair("tls.crt is not a PEM public key") from None


def _load_key(pem: str) -> PrivateKey:
    try:
        # The primality check takes a tenth of a second, and the key is the operator's own.
        key = serialization.load_pem_private_key(pem.encode(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise UnusableKeyPair("tls.key is not an unencrypted PEM private key") from None
    if not isinstance(key, PrivateKey):
        raise UnusableKeyPair("tls.key is neither RSA nor ECDSA, and kubeadm takes no other")
    return key


def _public_der(key: PublicKeyTypes) -> bytes:
    return key.public_bytes(serialization.Encoding.DER, _SPKI)


def _hash_key(key: PublicKeyTypes) -> str:
    return f"sha256:{hashlib.sha256(_public_der(key)).hexdigest()}"


def _private_pem(key: PrivateKey) -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(_PEM, form, serialization.NoEncryption()).decode()


def _key_pair(certificate: x509.Certificate, key: PrivateKey) -> KeyPair:
    return KeyPair(certificate.public_bytes(_PEM).decode(), _private_pem(key))
