"""The data that a stub fetches: the inline data, with what it takes to report how the run ended."""

from dataclasses import replace
from functools import partial

from bootstrap_api.render.agent.program import add_agent
from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.host import HostPlan
from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import Inputs, Rendered
from bootstrap_api.render.profile.programs import read_template
from bootstrap_api.render.stubs.callback import Callback
from bootstrap_api.render.stubs.programs import read_program
from bootstrap_api.render.stubs.steps import mark_steps

_FOLDER = "/etc/bootstrap-api"


def render_fetched(inputs: Inputs, callback: Callback) -> Rendered:
    """Raises RenderError."""
    return render_bootstrap(inputs, partial(add_reporting, inputs, callback))


def add_wanted_agent(inputs: Inputs, callback: Callback, host: HostPlan) -> HostPlan:
    is_wanted = callback.has_agent and inputs.profile
    return add_agent(host, callback.url, "".join(callback.certificates)) if is_wanted else host


def add_reporting(inputs: Inputs, callback: Callback, host: HostPlan) -> HostPlan:
    if not callback.reports:
        return host
    host = add_wanted_agent(inputs, callback, host)
    watch = read_program("watch.sh")
    if inputs.spec.get("format") != "ignition":  # the stub brings a send.sh, which needs no curl
        return _watch({"watch.sh": watch}, "/bin/sh", host)
    return add_curl_reporting(callback, replace(host, name=callback.host_name), "/bin/bash", watch)


def add_curl_reporting(callback: Callback, host: HostPlan, shell: str, watch: str) -> HostPlan:
    """Adds reporting for a host on which no part handler has run. `watch` is the text of watch.sh."""
    files = {
        "watch.sh": watch,
        "send.sh": read_template("../stubs/service.sh") + read_program("send.sh"),
        "url": callback.url,
        "ca.crt": "".join(callback.certificates),
    }
    return _watch(files, shell, host)


def _watch(files: dict[str, str], shell: str, host: HostPlan) -> HostPlan:
    # A parent process sees the end even where a user's command replaces the EXIT trap, or calls exec.
    restart = (
        f'[ -n "$BOOTSTRAP_API_STEPS" ] || [ ! -r {_FOLDER}/watch.sh ] || [ ! -r {_FOLDER}/send.sh ] || '
        f'exec /bin/sh {_FOLDER}/watch.sh run {shell} "$0"'
    )
    files = {"dying.sh": read_program("dying.sh"), **files}  # before watch.sh, which reads it
    # First, since cloud-init gives up at a file that it cannot write.
    ours = (File(f"{_FOLDER}/{name}", text.encode(), 0o600) for name, text in files.items() if text)
    return replace(mark_steps(host), files=(*ours, *host.files), opening=(restart,))
