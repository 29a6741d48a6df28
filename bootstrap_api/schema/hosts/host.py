"""Host: one physical or virtual host, known before it boots."""

import json
import re
from itertools import chain, islice

from bootstrap_api import limits
from bootstrap_api.schema.conditions import CONDITIONS, OBSERVED_GENERATION
from bootstrap_api.schema.hosts.addresses import find_address_doubts
from bootstrap_api.schema.hosts.destinations import ssh_destination
from bootstrap_api.schema.hosts.ids import host_id
from bootstrap_api.schema.hosts.network import NETWORK, find_network_faults
from bootstrap_api.schema.hosts.values import value_key, value_text
from bootstrap_api.schema.kind import OWN_GROUP, Schema, Stored
from bootstrap_api.schema.machines.registration import fleet_key
from bootstrap_api.schema.nodes import BOOLEAN, TEXT, ListOf, MapOf, Record, Text, always, required
from bootstrap_api.schema.paths import Key
from bootstrap_api.schema.report import Report

# netplan has these for 802.1X, Wi-Fi and tunnels.
_SECRET_KEY = re.compile(r'(?:password|"keys?)":')
_SPEC = Record(
    {
        "from": required(Text(fleet_key)),
        "ids": ListOf(Text(host_id)),
        "ssh": Text(ssh_destination),
        "values": MapOf(Text(value_text), value_key),
        "network": NETWORK,
        "approved": BOOLEAN,
    },
    secret_fields=lambda spec: ("network",) if _SECRET_KEY.search(json.dumps(spec.get("network"))) else (),
)
_STATUS = Record({"machineName": TEXT, "conditions": CONDITIONS, "observedGeneration": OBSERVED_GENERATION})


def _rules(host: Stored, old: Stored | None, report: Report) -> None:
    spec = host.get("spec", {})
    if len(spec.get("ids", ())) > limits.HOST_IDS:
        report.fault(("spec", "ids"), f"must have at most {limits.HOST_IDS} items")
    for key, value in spec.get("values", {}).items():
        if not value:
            report.fault(("spec", "values", Key(key)), "must not be empty")
    if (network := spec.get("network", {})) == {}:
        return
    at = ("spec", "network")
    for path, problem in islice(find_network_faults(network, at, unknown_keys=False), limits.FAULTS_LISTED):
        report.fault(path, problem)
    if report.is_sound(at):
        doubts = chain(find_network_faults(network, at, unknown_keys=True), find_address_doubts(network, at))
        for path, problem in islice(doubts, limits.FAULTS_LISTED):
            report.warn(path, problem)


SCHEMA = Schema(
    group=OWN_GROUP, kind="Host", plural="hosts", fields={"spec": always(_SPEC)}, status=_STATUS, rules=_rules
)
