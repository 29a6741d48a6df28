"""Finds the new flags and volumes of the control plane that name a file which one of its hosts lacks.

`kubeadm upgrade` writes a host's static pods from kubeadm-config, and such a pod would not start there.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bootstrap_api.models import Cluster, Json, Machine, NodeState
from bootstrap_api.render.named_files import is_made_by_kubeadm, list_host_paths
from bootstrap_api.render.parts import digest_parts, list_differences
from bootstrap_api.schema.paths import section
from bootstrap_api.workload.cluster_configuration import COMPONENTS, HOST_VALUE


class MissingFile(NamedTuple):
    component: str  # a key of the ClusterConfiguration
    field: str
    hosts: list[str]


def list_missing_files(
    cluster: Cluster, planes: Sequence[Machine], old: Json, new: Json
) -> Iterator[MissingFile]:
    """Yields the changes between two `clusterConfiguration`s that some control plane could not run.

    A host can run a setting that it joined with, or one whose file it was given. Of an API server that has
    no Machine, nothing is known.
    """
    hosts = [each for each in planes if each.is_data_final and each.node_state != NodeState.DELETED]
    others = sorted((cluster.server_versions or {}).keys() - {each.node_name for each in planes})
    for keys in COMPONENTS:
        name, settings = ".".join(("config.clusterConfiguration", *keys)), section(new, *keys)
        parts, before = digest_parts(name, settings), section(old, *keys)
        changed = list_differences(digest_parts(name, before), parts)
        known = set(list_host_paths(name, before))  # a changed volume can move an unchanged flag's file
        for field, path in list_host_paths(name, settings):
            if (field, path) in known or HOST_VALUE.search(path) or is_made_by_kubeadm(path):
                continue
            cause = {each: parts.get(each) for each in ([field] if field in changed else changed)}
            if (
                lacking := sorted(each.host_name for each in hosts if not _can_run(each, cause, path))
                + others
            ):
                yield MissingFile(keys[0], field.removeprefix("config."), lacking)


def _can_run(machine: Machine, settings: Mapping[str, str | None], path: str) -> bool:
    parts = machine.applied["parts"] if machine.applied else {}
    itself_or_inside = (f"config.files[{path}]", f"config.files[{path.rstrip('/')}/")
    has_settings = all(parts.get(field) == digest for field, digest in settings.items())
    return has_settings or any(part.startswith(itself_or_inside) for part in parts)
