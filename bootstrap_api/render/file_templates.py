"""Expands the files that have `contentFormat: Template`, which are Go templates."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bootstrap_api import limits
from bootstrap_api.render.file_encodings import unwrap
from bootstrap_api.render.host import HostPlan
from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import RenderError
from bootstrap_api.topology.go_templates import render_template
from bootstrap_api.topology.sandbox import Failed, OverLimit, Sandbox

_NO_VALUE = "<no value>"  # what Go writes for a key that is missing
_LINE = re.compile(r"(?:fails at line |cannot be parsed: template:)(\d+)")


def is_template(file: Mapping[str, Any]) -> bool:
    return file.get("contentFormat") == "Template"


def has_templates(spec: Mapping[str, Any]) -> bool:
    return any(map(is_template, spec.get("files") or ()))


def expand_file_templates(host: HostPlan, control_plane_version: str) -> HostPlan:
    """Returns the host with its templates expanded. Raises RenderError."""
    data = {"controlPlane": {"version": control_plane_version}} if control_plane_version else {}
    sandbox, room = Sandbox(), limits.FILE_TEMPLATE_BYTES
    files, warnings = list[File](), list[str]()
    for file in host.files:
        if file.is_template and isinstance(file.content, str | bytes):
            text = _expand(file, file.content, data, sandbox)
            if (room := room - len(text.encode())) < 0:
                limit = limits.FILE_TEMPLATE_BYTES // limits.MIB
                raise RenderError(f"{file.origin}: takes the templates' output past the limit of {limit} MiB")
            if _NO_VALUE in text:
                warnings.append(
                    f'{file.origin}: the template writes "{_NO_VALUE}". Its one variable is '
                    ".controlPlane.version, which a worker has only beside a KubeadmControlPlane"
                )
            # What came from a Secret stays bytes, so that it is not searched for placeholders.
            file = replace(file, content=text if isinstance(file.content, str) else text.encode())
        files.append(file)
    return replace(host, files=tuple(files), warnings=tuple(warnings))


def _expand(file: File, source: str | bytes, data: dict[str, Any], sandbox: Sandbox) -> str:
    try:
        text = sandbox.run(render_template, source if isinstance(source, str) else source.decode(), data)
        unwrap(text, file.encoding)
    except OverLimit as failure:
        raise RenderError(f"{file.origin}: the template {failure}") from None
    except Failed as failure:
        # The failure may quote the template, and a file's content is hidden from viewers.
        where = f" at line {found[1]}" if (found := _LINE.match(str(failure))) else ""
        raise RenderError(
            f"{file.origin}: is no Go template that can be expanded{where}. Write a placeholder for "
            'cloud-init as {{ "{{ local_hostname }}" }}'
        ) from None
    except UnicodeDecodeError:
        raise RenderError(f"{file.origin}: is not UTF-8 text, so it cannot be a template") from None
    except ValueError as error:
        raise RenderError(f"{file.origin}: {error}") from None
    return text
