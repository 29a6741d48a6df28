"""One machine's bootstrap data."""

import hashlib
import json
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache

from bootstrap_api import limits
from bootstrap_api.render.cloud_config import write_cloud_config
from bootstrap_api.render.describe import describe_config, describe_host
from bootstrap_api.render.host import HostPlan, Kubeadm
from bootstrap_api.render.ignition.rules import choose_version
from bootstrap_api.render.inputs import Inputs, Path, Rendered, refuse_faults
from bootstrap_api.render.kubeadm import Configuration, complete_documents, translate_spec
from bootstrap_api.render.needs import find_file_faults
from bootstrap_api.render.profile.documents import amend_kubeadm
from bootstrap_api.render.profile.faults import find_profile_faults
from bootstrap_api.render.profile.preparation import add_preparation
from bootstrap_api.render.yaml_text import is_bare
from bootstrap_api.schema.formats import JOIN_TOKEN

_ROOM = 2 * limits.MIB
_ENTRY_SIZE = 1024


class _Candidate(NamedTuple):
    """Digests of one rendering, which waits for another to confirm it."""

    token: bytes
    rest: bytes


class _Pattern(NamedTuple):
    format: str
    pieces: list[str]  # the data, cut wherever the token stands
    warnings: tuple[str, ...]


def _measure(entry: _Candidate | _Pattern) -> int:
    return _ENTRY_SIZE + (sum(map(len, entry.pieces)) if isinstance(entry, _Pattern) else 0)


_known = LRUCache[bytes, _Candidate | _Pattern](_ROOM, _measure)
_lock = threading.Lock()


def render_bootstrap(inputs: Inputs, amend: Callable[[HostPlan], HostPlan] = lambda host: host) -> Rendered:
    """Returns a machine's data. The same inputs give the same bytes. Raises RenderError."""
    host, warnings = describe_machine(inputs)
    rendered = write_host(amend(host), inputs)
    return replace(rendered, warnings=(*warnings, *rendered.warnings))


def render_by_pattern(inputs: Inputs) -> Rendered:
    """Does what `render_bootstrap` does, but once for the workers whose data differs only in the token.

    A pattern is kept only once two tokens have given the same one, so it cannot hold a token in some
    encoded form. Data with a key or a Secret's content in it is never kept.
    """
    token = inputs.token
    holds_secrets = inputs.secrets or any(pair.key for pair in inputs.key_pairs.values())
    if inputs.path is not Path.WORKER_JOIN or holds_secrets or not JOIN_TOKEN.fullmatch(token):
        return render_bootstrap(inputs)
    key = _digest({**vars(inputs), "token": is_bare(token)})  # YAML puts some tokens in quotes
    with _lock:
        known = _known.get(key)
    if isinstance(known, _Pattern):
        return Rendered(known.format, token.join(known.pieces), known.warnings)
    rendered = render_bootstrap(inputs)
    pattern = _Pattern(rendered.format, rendered.data.split(token), rendered.warnings)
    seen = _Candidate(_digest(token), _digest(pattern))
    is_confirmed = known and known.rest == seen.rest and known.token != seen.token
    with _lock:
        _known[key] = pattern if is_confirmed and _measure(pattern) <= _ROOM else seen
    return rendered


def describe_machine(inputs: Inputs) -> tuple[HostPlan, list[str]]:
    """Returns what the host is to become, and warnings about kubeadm's settings. Raises RenderError."""
    configuration = check_inputs(inputs)
    host = amend_kubeadm(describe_host(inputs, complete_documents(configuration, inputs)), inputs)
    return add_preparation(host, inputs), configuration.warnings


def check_inputs(inputs: Inputs) -> Configuration:
    """Raises RenderError."""
    configuration = translate_spec(inputs.path, inputs.spec, inputs.version)
    refuse_faults([*configuration.faults, *find_file_faults(inputs.spec), *find_profile_faults(inputs)])
    return configuration


def check_profile(inputs: Inputs) -> None:
    """Raises RenderError for what keeps a profile or a virtual IP from working. Needs no key or token."""
    refuse_faults(find_profile_faults(inputs))
    if "cloudConfig" in inputs.profile_spec:  # a contradiction shows only when the two are merged
        write_host(add_preparation(describe_config(inputs, Kubeadm("join", documents=())), inputs), inputs)


def write_host(host: HostPlan, inputs: Inputs) -> Rendered:
    """Writes it in the config's format. Raises RenderError."""
    if inputs.spec.get("format") == "ignition":
        from bootstrap_api.render.ignition.config import write_ignition  # only this format pays for it

        rendered = write_ignition(host, inputs.spec, choose_version(inputs.annotations))
        return replace(rendered, warnings=(*host.warnings, *rendered.warnings))
    return Rendered("cloud-config", write_cloud_config(host), host.warnings)


def _digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value, default=vars).encode()).digest()
