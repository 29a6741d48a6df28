"""What in a config only cloud-init can do."""

from collections.abc import Iterator

from bootstrap_api.errors import Fault
from bootstrap_api.render.checks.settings import COMMAND_LISTS, find_texts
from bootstrap_api.render.file_templates import is_template
from bootstrap_api.render.inputs import Inputs, Path, RenderError
from bootstrap_api.render.installed.modules import NEEDS_CLOUD_INIT, find_unsupported
from bootstrap_api.render.installed.placeholders import Placeholders
from bootstrap_api.render.profile.faults import name_field
from bootstrap_api.schema.paths import section


def find_script_faults(inputs: Inputs) -> Iterator[Fault]:
    """Yields a fault for each such field. It reads no key, token or Secret."""
    spec, ntp = inputs.spec, section(inputs.spec, "ntp")
    if spec.get("format") == "ignition":
        yield Fault("spec.format", "must be cloud-config for a script", "FieldValueNotSupported")
        return
    modules, in_profile = section(inputs.profile_spec, "cloudConfig"), name_field(inputs, "cloudConfig")
    uses = {"diskSetup": spec.get("diskSetup"), "ntp": ntp.get("enabled", ntp.get("servers"))}
    problems = [(f"spec.{name}", NEEDS_CLOUD_INIT) for name in uses if uses[name]]
    for start, config in (("spec", {"mounts": list(spec.get("mounts") or ())}), (in_profile, modules)):
        problems += [(f"{start}.{path}", message) for path, message in find_unsupported(config)]
    yield from (Fault(field, message, "FieldValueForbidden") for field, message in problems)

    is_init = inputs.path is Path.INIT
    settings = ("clusterConfiguration", "initConfiguration") if is_init else ("joinConfiguration",)
    used = {name: spec.get(name) for name in (*COMMAND_LISTS, *settings, "users", "mounts")}
    # What a Go template holds is known only once it is expanded.
    used["files"] = [{**f, "content": ""} if is_template(f) else f for f in spec.get("files") or ()]
    placeholders = Placeholders()
    for field, text in (*find_texts(used, "spec"), *find_texts(modules, in_profile)):
        try:
            placeholders.mark(text)
        except RenderError as error:
            yield Fault(field, str(error), "FieldValueForbidden")
