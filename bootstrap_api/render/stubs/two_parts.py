"""The data of a machine with a profile, in two parts, so that its host is prepared while it waits.

The stub fetches the preparation, which is all of the data but what depends on the machine's turn. Its
script then fetches the files for kubeadm. The stub is the same with and without a profile.
"""

import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import replace

from bootstrap_api.render.bootstrap import check_inputs, write_host
from bootstrap_api.render.cloud_config import KUBEADM_PATHS, PLACEHOLDER, write_documents
from bootstrap_api.render.describe import describe_config, describe_host
from bootstrap_api.render.host import HostPlan, Kubeadm
from bootstrap_api.render.host_file import File
from bootstrap_api.render.ignition.rules import KUBEADM_PATH
from bootstrap_api.render.inputs import Inputs, Rendered
from bootstrap_api.render.jinja.scope import Budget
from bootstrap_api.render.kubeadm import complete_documents
from bootstrap_api.render.profile.documents import amend_kubeadm
from bootstrap_api.render.profile.preparation import TurnCallback, add_preparation
from bootstrap_api.render.stubs.callback import Callback
from bootstrap_api.render.stubs.fetched import add_reporting
from bootstrap_api.render.yaml_text import JINJA_OPENER, dump_documents
from bootstrap_api.schema.formats import encode_base64

LAST_LINE = "# end of the files for kubeadm"  # wait.sh runs nothing that lacks it
_COMMAND_PATH = "/run/bootstrap-api/kubeadm.sh"


class _FetchedKubeadm(Kubeadm):
    """Whether it is `init` or `join` is known only when the machine's turn has come."""

    def command(self, config_path: str) -> str:
        return f". {_COMMAND_PATH}"


def render_preparation(inputs: Inputs, callback: Callback) -> Rendered:
    """Needs no key or token, and is the same on both paths of a control plane. Raises RenderError."""
    return write_host(add_reporting(inputs, callback, describe_preparation(inputs, callback)), inputs)


def describe_preparation(inputs: Inputs, callback: Callback) -> HostPlan:
    check_inputs(inputs)
    wait = TurnCallback(callback.url, "".join(callback.certificates), callback.reports)
    return add_preparation(describe_config(inputs, _FetchedKubeadm("join", documents=())), inputs, wait)


def list_kubeadm_files(inputs: Inputs) -> tuple[list[File], tuple[str, ...]]:
    """Returns the files of the second part, and warnings about kubeadm's settings."""
    configuration = check_inputs(inputs)
    bare = replace(inputs, spec={**inputs.spec, "files": (), "users": ()})
    host = amend_kubeadm(describe_host(bare, complete_documents(configuration, inputs)), inputs)
    kubeadm, is_ignition = host.kubeadm, inputs.spec.get("format") == "ignition"
    path = KUBEADM_PATH if is_ignition else KUBEADM_PATHS[kubeadm.verb]
    # The config's files are on the host by now, and in data of one part they would replace these.
    replaced = {file["path"] for file in inputs.spec.get("files") or () if not file.get("append")}
    files = [
        *(file for file in host.files if file.path not in replaced),
        File(path, kubeadm.documents, 0o600 if is_ignition else 0o640),
        File(_COMMAND_PATH, f"{kubeadm.command(path)}\n".encode(), 0o600),
        *([] if is_ignition else [PLACEHOLDER]),  # /run is empty again if the host rebooted while it waited
    ]
    return files, tuple(configuration.warnings)


def render_kubeadm_files(inputs: Inputs) -> Rendered:
    """A shell script that writes the keys, the token and kubeadm's configuration. Raises RenderError."""
    files, warnings = list_kubeadm_files(inputs)
    budget = None if inputs.spec.get("format") == "ignition" else Budget()
    script = "\n".join(
        ["umask 077", *(line for file in files for line in _write(file, budget)), LAST_LINE, ""]
    )
    header = "## template: jinja\n" if budget and JINJA_OPENER.search(script) else ""
    return Rendered("shell", f"{header}#!/bin/sh\n{script}", warnings)


def _write(file: File, budget: Budget | None) -> Iterator[str]:
    """With a budget, placeholders in kubeadm's documents are left for cloud-init to expand."""
    path = _quote(file.path)
    yield f"(umask 022 && mkdir -p -- {_quote(posixpath.dirname(file.path) or '.')})"
    if isinstance(file.content, tuple):
        # YAML's own lines start with a key, a dash or a space, and an expanded value holds no line end.
        text = write_documents(file.content, budget) if budget else dump_documents(file.content, jinja=False)
        yield f"cat >{path} <<'=END='\n{text}=END="
    else:
        yield f"printf %s '{encode_base64(file.content)}' | base64 -d >{path}"
    yield f"chmod {file.mode:o} -- {path}"


def _quote(text: str) -> str:
    """Also against Jinja: the quotes after a brace keep it from opening a tag."""
    return shlex.quote(text).replace("{", "{''")
