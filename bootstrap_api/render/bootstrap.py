"""One machine's bootstrap data."""

from collections.abc import Callable
from dataclasses import replace

from bootstrap_api.render.cloud_config import write_cloud_config
from bootstrap_api.render.describe import describe_host
from bootstrap_api.render.host import Host
from bootstrap_api.render.ignition.config import choose_version, write_ignition
from bootstrap_api.render.inputs import Inputs, Rendered, refuse_faults
from bootstrap_api.render.kubeadm import complete_documents, translate_spec
from bootstrap_api.render.needs import find_file_faults


def render_bootstrap(inputs: Inputs, amend: Callable[[Host], Host] = lambda host: host) -> Rendered:
    """The same inputs give the same bytes. Raises RenderError."""
    configuration = translate_spec(inputs.path, inputs.spec, inputs.version)
    refuse_faults([*configuration.faults, *find_file_faults(inputs.spec)])
    host = amend(describe_host(inputs, complete_documents(configuration, inputs)))
    if inputs.spec.get("format") == "ignition":
        rendered = write_ignition(host, inputs.spec, choose_version(inputs.annotations))
    else:
        rendered = Rendered("cloud-config", write_cloud_config(host))
    return replace(rendered, warnings=(*configuration.warnings, *rendered.warnings))
