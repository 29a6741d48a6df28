"""Stand-ins for the secrets that the service would make, or that the files leave out. Each says so."""

import base64
import gzip
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from bootstrap_api import pki
from bootstrap_api.actions.clusters.certificates import find_secret, generate_key_pair, store_key_pair
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Fault
from bootstrap_api.models import Cluster, Host, Json, Secret
from bootstrap_api.names import Purpose
from bootstrap_api.render.cloud_config import HEADER
from bootstrap_api.render.inputs import Inputs, KeyPair, Path, Rendered
from bootstrap_api.render.needs import key_pair_needs
from bootstrap_api.schema.formats import encode_base64
from bootstrap_api.schema.paths import section

TOKEN = "render.throwaway0000000"
CREDENTIAL = "THROWAWAY"
ENDPOINT = "control-plane.invalid:6443"

_OF_KEYS = ("encryptionAlgorithm", "caCertificateValidityPeriodDays")
_QUICKEST = "ECDSA-P256"
_HOST = "throwaway.invalid"
_NOTICE = "THROWAWAY: `bootstrap-api render` made up the keys and tokens in here. Boot no host with it.\n"
_PEM_NOTICE = "THROWAWAY: made up by `bootstrap-api render`\n"  # PEM readers skip text before a block


def provide_keys(
    tx: Transaction, cluster: Cluster, path: Path, spec: Json, *, placeholders: bool, lifelike: bool
) -> None:
    """Stores the keys that the service would generate and, with placeholders, those that it must be given.

    Only `lifelike` keys have the spec's algorithm. The others have the one that is quickest to generate.
    """
    key_settings = {
        key: value for key, value in section(spec, "clusterConfiguration").items() if key in _OF_KEYS
    }
    if not lifelike:
        key_settings["encryptionAlgorithm"] = _QUICKEST
    for purpose, need in key_pair_needs(path, spec).items():
        is_generated = need.generated and not cluster.adopted
        if find_secret(tx, cluster, purpose) or not (is_generated or placeholders):
            continue
        if purpose is Purpose.ETCD_CLIENT:
            pair = pki.generate_ca("etcd-client", days=1)
        else:
            pair = _make_up_pair(purpose is Purpose.SERVICE_ACCOUNT, json.dumps(key_settings))
        store_key_pair(tx, cluster, purpose, pair)


@cache
def _make_up_pair(is_for_accounts: bool, settings: str) -> KeyPair:
    """All CAs share one pair, since making RSA keys takes longer than all the checks."""
    return generate_key_pair(Purpose.SERVICE_ACCOUNT if is_for_accounts else Purpose.CA, json.loads(settings))


def find_missing_secrets(tx: Transaction, namespace: str, spec: Json) -> Iterator[tuple[Fault, Json]]:
    """Yields a fault for each Secret that is missing, with the file or user that reads it."""
    for group, source in (("files", "contentFrom"), ("users", "passwdFrom")):
        for index, entry in enumerate(spec.get(group, ())):
            if not (wanted := section(entry, source, "secret")):
                continue
            secret = tx.get(Secret, namespace, wanted["name"])
            if secret is None or secret.read(wanted["key"]) is None:
                message = f'the files hold no Secret "{wanted["name"]}" with the key "{wanted["key"]}"'
                yield Fault(f"{group}[{index}].{source}.secret", message), entry


def provide_host(tx: Transaction, namespace: str, references: list[str]) -> str:
    """Stores a Host with a value for each reference, and returns its name."""
    host = tx.get(Host, namespace, _HOST) or Host(namespace=namespace, name=_HOST)
    keys = [reference.removeprefix("values.") for reference in references if reference != "name"]
    host.assign({"spec": {"values": {key: f"/THROWAWAY/{key}" for key in keys}}})  # also fit for a device
    tx.save(host)
    return host.name


def provide_placeholder(tx: Transaction, namespace: str, entry: Mapping[str, Json]) -> None:
    wanted = (entry.get("contentFrom") or entry["passwdFrom"])["secret"]
    content = f"THROWAWAY-placeholder-for-{wanted['name']}/{wanted['key']}".encode()
    encoding = str(entry.get("encoding", ""))
    if encoding.startswith("gzip"):
        content = gzip.compress(content, mtime=0)
    if encoding.endswith("base64"):
        content = base64.b64encode(content)
    secret = tx.get(Secret, namespace, wanted["name"]) or Secret(namespace=namespace, name=wanted["name"])
    data = {**secret.body.get("data", {}), wanted["key"]: encode_base64(content)}
    secret.assign({**secret.body, "data": data})
    tx.save(secret)


def mark_inputs(tx: Transaction, cluster: Cluster, inputs: Inputs) -> Inputs:
    """Returns the inputs with a made-up token, and with a notice on each made-up key."""
    pairs = dict(inputs.key_pairs)
    for purpose, pair in pairs.items():
        if (secret := find_secret(tx, cluster, purpose)) and secret.generated_for:
            key = pair.key and _PEM_NOTICE + pair.key
            pairs[purpose] = replace(pair, certificate=_PEM_NOTICE + pair.certificate, key=key)
    spec = inputs.spec
    if spec.get("format") == "ignition":  # JSON has no comments, and a file's content is not shown as text
        spec = {**spec, "files": [*spec.get("files", ()), {"path": "/etc/THROWAWAY", "content": _NOTICE}]}
    return replace(inputs, spec=spec, key_pairs=pairs, token=TOKEN)


def mark_data(rendered: Rendered) -> Rendered:
    if rendered.format == "ignition":
        return rendered
    return replace(rendered, data=f"{HEADER}# {_NOTICE}{rendered.data.removeprefix(HEADER)}")
