"""What each host was given, part by part, and what it would be given now.

The record is the Machine's note `applied`. Its parts are digests, named by where the setting comes from:
`config.…`, `profile.…`, `cluster.…`, `host.…` and `secrets[NAME/KEY]`. A file's digest covers the Secret and
the Host's values that it reads, so a change of either names both the file and its cause. A later release
may add a part only for a setting that is present, or it would put every host out of date.
"""

from collections.abc import Collection

from bootstrap_api import names
from bootstrap_api.actions.clusters.versions import find_version
from bootstrap_api.actions.machines.host_values import fill_known_values, find_known_values
from bootstrap_api.actions.machines.inputs import (
    find_control_plane_version,
    find_machine_options,
    find_profile,
)
from bootstrap_api.actions.store.lookups import enqueue_fleet
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, KubeadmConfig, Machine, Secret
from bootstrap_api.models.notes import Applied
from bootstrap_api.render import needs
from bootstrap_api.render.file_templates import is_template
from bootstrap_api.render.inputs import Path
from bootstrap_api.render.parts import digest_part, digest_parts
from bootstrap_api.schema.hosts.values import list_references
from bootstrap_api.schema.paths import section

VERSION = "version"
APPENDED = (
    "+"  # begins the digest of a file that is appended to, which an Update must never replace or remove
)
KUBE_PROXY = "profile.kubeProxy."

CLUSTER, INIT, JOIN = (f"config.{name}Configuration." for name in ("cluster", "init", "join"))


def shapes_host(machine: Machine, field: str) -> bool:
    """Returns whether the field has a lasting effect on the host, by its role and the way that it joined."""
    unread = [JOIN, f"{INIT}bootstrapTokens"] if machine.data_path == Path.INIT else [INIT]
    unread += ["config.verbosity", f"{JOIN}discovery.", f"{JOIN}timeouts.", f"{INIT}timeouts."]
    if not machine.control_plane and field != f"{CLUSTER}imageRepository":
        unread += [CLUSTER, KUBE_PROXY]
    return not field.startswith(tuple(unread))


def describe_wanted(tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig) -> Applied:
    """Returns the record that a host would get from these objects now."""
    options, spec = find_machine_options(cluster, machine, config), fill_known_values(tx, machine, config)
    profile, values = find_profile(tx, machine.namespace, options), find_known_values(tx, machine)
    has_own_endpoint = section(spec, "clusterConfiguration").get("controlPlaneEndpoint")
    about_cluster = {
        "controlPlaneEndpoint": not has_own_endpoint and cluster.endpoint,
        "clusterNetwork": (machine.control_plane or profile) and cluster.spec.get("clusterNetwork"),
        "virtualIP": options.get(names.VIRTUAL_IP),
    }
    parts = {
        **digest_parts("config", spec),
        **digest_parts("profile", profile.spec if profile else {}),
        **digest_parts("cluster", {key: value for key, value in about_cluster.items() if value}),
    }
    for reference in values.keys() & list_references(config.spec) if values else ():
        parts[f"host.{reference}"] = digest_part(values[reference])
    for key, named_by in (("files", "path"), ("users", "name")):
        for item in spec.get(key, ()):
            field = f"config.{key}[{item[named_by]}]"
            for name, entry in needs.secret_references({key: [item]}):
                secret = tx.get(Secret, machine.namespace, name)
                content = digest_part(secret and secret.body.get("data", {}).get(entry))
                parts |= {f"secrets[{name}/{entry}]": content, field: digest_part([parts[field], content])}
            if key == "files" and is_template(item):
                version = find_control_plane_version(tx, cluster, machine, config)
                parts[field] = digest_part([parts[field], version])
    for field in {f"config.files[{file['path']}]" for file in spec.get("files", ()) if file.get("append")}:
        parts[field] = APPENDED + parts[field]
    return {"version": find_version(cluster, machine), "parts": parts}


def record_given(tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig) -> None:
    """Records the inputs of the data that has just been made. It counts once a host may have that data."""
    new = describe_wanted(tx, cluster, machine, config)
    if machine.preparation and (old := machine.applied) and old["parts"]:
        # Its host has all else already, and now calls for kubeadm's files.
        fields = [each for each in {*old["parts"], *new["parts"]} if each.startswith((CLUSTER, INIT, JOIN))]
        new = _merge(old, new, fields)
    machine.applied = new


def record_applied(tx: Transaction, machine: Machine, wanted: Applied, fields: Collection[str]) -> None:
    """Records that the host now has these fields as `wanted` has them, or lacks them as it does.

    `wanted` is the record from which the work was made, so a later edit stays a difference. Needs the whole
    namespace; a repeat changes nothing.
    """
    machine.applied = _merge(machine.applied or {"version": "", "parts": {}}, wanted, fields)
    tx.enqueue_reconcile(machine)
    enqueue_fleet(tx, machine)  # kubeadm-config may have waited for a file


def _merge(old: Applied, new: Applied, fields: Collection[str]) -> Applied:
    parts = {field: part for field, part in old["parts"].items() if field not in fields}
    parts |= {field: part for field, part in new["parts"].items() if field in fields}
    return {"version": (new if VERSION in fields else old)["version"], "parts": parts}
