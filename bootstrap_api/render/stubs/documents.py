"""The three things that a stub's machine is sent: the stub, its data, and nothing much after the join."""

import json

from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.ignition.specs import write_config
from bootstrap_api.render.inputs import Inputs, Rendered
from bootstrap_api.render.stubs.callback import Callback


def render_stub(format: str, ignition_version: str, callback: Callback) -> str:
    if format == "ignition":
        pointer = {"config": {"replace": {"source": callback.url + "data"}}}
        return write_config([{"ignition": pointer}], ignition_version)
    return f"#cloud-config\n# {json.dumps(callback.url)}\n{{}}\n"


def render_harmless(format: str, ignition_version: str) -> str:
    return write_config([], ignition_version) if format == "ignition" else "#cloud-config\n{}\n"


def render_fetched(inputs: Inputs, callback: Callback) -> Rendered:
    return render_bootstrap(inputs)
