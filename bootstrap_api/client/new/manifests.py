"""A plan as objects, and those as commented YAML."""

import re
import textwrap
from collections.abc import Iterator
from itertools import chain, count
from pathlib import PurePath
from typing import NamedTuple

from bootstrap_api import names
from bootstrap_api.client.new.plan import Plan, PlannedFleet
from bootstrap_api.render.yaml_text import dump
from bootstrap_api.schema.addons import cluster_resource_set
from bootstrap_api.schema.clusters import cluster
from bootstrap_api.schema.core import config_map
from bootstrap_api.schema.fleets import kubeadm_control_plane, machine_deployment
from bootstrap_api.schema.hosts import host_profile
from bootstrap_api.schema.kind import Schema
from bootstrap_api.schema.kubeadm import kubeadm_config_template
from bootstrap_api.schema.nodes import Object
from bootstrap_api.terminal import escape_controls

_WIDTH = 110
_ANNOTATIONS = {
    names.PROFILE: "how a stock host becomes a node",
    names.DELIVERY: "user-data holds no key: a host fetches the rest, and reports its boot",
    names.AGENT: "hosts follow later edits of this file, such as a new version",
    names.DISCOVERY: "a join is given the CA, and does not wait for cluster-info",
    names.ADOPT: "it runs already, so no host is ever told to start it",
    names.PROTECT: "deleting this Cluster or its keys is refused",
    names.SNAPSHOTS: "how often the service takes a snapshot of etcd",
    names.SNAPSHOTS_KEPT: "how many of those stay",
    names.VIRTUAL_IP: "the endpoint's address floats between the control planes",
    names.IGNITION_VERSION: "only Flatcar reads the default, 2.3",
}
_AT_BOOT = (
    "Hosts call the service while they boot, so it needs a BOOTSTRAP_API_PUBLIC_URL that they can reach."
)
_OVER_SSH = "Run `bootstrap-api up` on this file to make the cluster, and again after each edit."
_IMPORTED = "Run `bootstrap-api up` on this file to give each host the agent, and again after each edit."
_CLOUD_INIT_PROFILE = (
    "Installs containerd and Kubernetes on a stock cloud image. Mirrors and a proxy go here, and so does "
    "your SSH key: cloudConfig: {ssh_authorized_keys: [KEY]}"
)
_SSH_PROFILE = "Installs containerd and Kubernetes on each host. Mirrors and a proxy go here."
_IGNITION_PROFILE = (
    "Installs Kubernetes on an image that has containerd and curl. Mirrors and a proxy go here. Your SSH key "
    "goes beside each `format` below: users: [{name: core, sshAuthorizedKeys: [KEY]}]"
)


class Manifest(NamedTuple):
    comment: str
    schema: Schema
    value: Object


def list_manifests(plan: Plan) -> Iterator[Manifest]:
    def make(
        comment: str, schema: Schema, name: str, metadata: Object | None = None, **parts: Object
    ) -> Manifest:
        place = {"namespace": plan.namespace} if plan.namespace else {}
        head = {"apiVersion": schema.api_version(schema.versions[0]), "kind": schema.kind}
        return Manifest(
            comment, schema, {**head, "metadata": {"name": name, **place, **(metadata or {})}, **parts}
        )

    control_plane, workers = name_fleets(plan.name)
    label = {names.CLUSTER_NAME_LABEL: plan.name}
    annotations = {
        names.PROFILE: plan.name,
        names.DELIVERY: "stub",
        names.AGENT: "true",
        names.DISCOVERY: "file",
        names.PROTECT: "true",
        names.SNAPSHOTS: "6h",
        names.SNAPSHOTS_KEPT: "28",
        **({names.VIRTUAL_IP: "true"} if plan.virtual_ip else {}),
        **({names.IGNITION_VERSION: "3.3"} if plan.is_ignition else {}),
        **({names.ADOPT: "true"} if plan.is_running else {}),
    }
    has_ssh = any(each.ssh for each in plan.hosts)
    if plan.is_running and not has_ssh:  # its hosts and etcd's keys are out of reach
        for key in (names.AGENT, names.SNAPSHOTS, names.SNAPSHOTS_KEPT):
            del annotations[key]
    yield make(
        (_IMPORTED if plan.is_running else _OVER_SSH) if has_ssh else _AT_BOOT,
        cluster.SCHEMA,
        plan.name,
        {"labels": label, "annotations": annotations},
        spec={
            "controlPlaneEndpoint": plan.endpoint,
            **({"clusterNetwork": plan.network} if plan.network else {}),
            "controlPlaneRef": _refer(kubeadm_control_plane.SCHEMA, control_plane),
        },
    )
    yield make(
        _SSH_PROFILE if plan.hosts else _IGNITION_PROFILE if plan.is_ignition else _CLOUD_INIT_PROFILE,
        host_profile.SCHEMA,
        plan.name,
        spec=plan.profile,
    )
    yield make(
        _explain_fleet(plan, control_plane),
        kubeadm_control_plane.SCHEMA,
        control_plane,
        {"annotations": plan.control_plane_annotations} if plan.control_plane_annotations else None,
        spec={
            "replicas": plan.control_planes,
            "version": plan.version,
            "kubeadmConfigSpec": plan.control_plane,
        },
    )
    for fleet in plan.fleets or [PlannedFleet(workers, plan.workers, plan.version, plan.worker)]:
        bootstrap = {"configRef": _refer(kubeadm_config_template.SCHEMA, fleet.name)}
        machine = {"clusterName": plan.name, "version": fleet.version, "bootstrap": bootstrap}
        yield make(
            _explain_fleet(plan, fleet.name),
            machine_deployment.SCHEMA,
            fleet.name,
            None if fleet.profile is None else {"annotations": {names.PROFILE: fleet.name}},
            spec={"clusterName": plan.name, "replicas": fleet.replicas, "template": {"spec": machine}},
        )
        yield make(
            "The workers' files, commands and kubeadm settings.",
            kubeadm_config_template.SCHEMA,
            fleet.name,
            spec={"template": {"spec": fleet.config}},
        )
        if fleet.profile is not None:
            yield make("These workers' own profile.", host_profile.SCHEMA, fleet.name, spec=fleet.profile)
    for each in plan.hosts:
        from bootstrap_api.schema.hosts import host  # a large schema, which not every plan needs

        spec = {"from": each.fleet, "ssh": each.ssh, "values": dict(each.values)}
        yield make("", host.SCHEMA, each.name, spec={key: value for key, value in spec.items() if value})
    if not plan.addons:
        return
    stems = _name_addons([file for file, _ in plan.addons])
    yield make(
        "Applies these ConfigMaps' objects to the new cluster, and again whenever they change.",
        cluster_resource_set.SCHEMA,
        f"{plan.name}-addons",
        spec={
            "clusterSelector": {"matchLabels": label},
            "strategy": "Reconcile",
            "resources": [{"kind": "ConfigMap", "name": f"{plan.name}-{stem}"} for stem in stems],
        },
    )
    for stem, (_, text) in zip(stems, plan.addons, strict=True):
        comment = "An add-on, as it was given. A pod network in it must be the Cluster's."
        yield make(comment, config_map.SCHEMA, f"{plan.name}-{stem}", data={f"{stem}.yaml": text})


def _explain_fleet(plan: Plan, fleet: str) -> str:
    if plan.hosts:
        return f"For another host, raise `replicas`, and add a Host that is from {fleet}."
    return f"For each host: bootstrap-api machine add HOST --cluster {plan.name} --from {fleet}"


def _name_addons(files: list[str]) -> list[str]:
    """Returns a different name for each file, made from its own."""
    stems: list[str] = []
    for file in files:
        stem = re.sub(r"[^a-z0-9]+", "-", PurePath(file).stem.lower())[:50].strip("-") or "addon"
        choices = chain([stem], (f"{stem}-{number}" for number in count(2)))
        stems.append(next(choice for choice in choices if choice not in stems))
    return stems


def name_fleets(cluster_name: str) -> tuple[str, str]:
    """Returns the names of the control plane and of the workers' fleet."""
    return f"{cluster_name}-control-plane", f"{cluster_name}-workers"


def write_manifests(plan: Plan, manifests: list[Manifest]) -> str:
    head = []
    if plan.losses:
        head = [
            f"# Not carried over from the {'cluster' if plan.is_running else 'kubeadm configuration'}:\n",
            *(_comment(x, "- ") for x in plan.losses),
            "---\n",
        ]
    return "".join(head) + "---\n".join(_comment(each.comment) + _write(each) for each in manifests)


def _refer(schema: Schema, name: str) -> Object:
    return {"apiGroup": schema.group, "kind": schema.kind, "name": name}


def _write(manifest: Manifest) -> str:
    text = dump(manifest.value, jinja=False)
    if manifest.schema is cluster.SCHEMA:
        return re.sub(r"(?m)^    (\S+): .*", _explain_annotation, text)
    return text


def _explain_annotation(line: re.Match[str]) -> str:
    return f"{line[0]}  # {comment}" if (comment := _ANNOTATIONS.get(line[1])) else line[0]


def _comment(text: str, bullet: str = "") -> str:
    first, others = f"# {bullet}", f"# {' ' * len(bullet)}"
    wrapper = textwrap.TextWrapper(_WIDTH, first, others, break_long_words=False, break_on_hyphens=False)
    return "".join(f"{line}\n" for line in wrapper.wrap(escape_controls(text)))
