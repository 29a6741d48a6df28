"""One machine's bootstrap data."""

from bootstrap_api import names
from bootstrap_api.render.cloud_config import write_cloud_config
from bootstrap_api.render.describe import describe_host
from bootstrap_api.render.inputs import Inputs, Rendered, RenderError
from bootstrap_api.render.kubeadm import complete_documents, translate_spec
from bootstrap_api.render.needs import find_host_faults

_FAULTS_IN_MESSAGE = 10


def render_bootstrap(inputs: Inputs) -> Rendered:
    """The same inputs give the same bytes. Raises RenderError."""
    configuration = translate_spec(inputs.path, inputs.spec, inputs.version)
    if faults := [*configuration.faults, *find_host_faults(inputs.spec, inputs.annotations)]:
        raise RenderError("; ".join(map(str, faults[:_FAULTS_IN_MESSAGE])))
    host = describe_host(inputs, complete_documents(configuration, inputs))
    warnings = list(configuration.warnings)
    if names.ON_ERROR in inputs.annotations and not host.stop_on_error:
        warnings.append(f'the annotation {names.ON_ERROR} has no effect unless it is "stop"')
    return Rendered("cloud-config", write_cloud_config(host), tuple(warnings))
