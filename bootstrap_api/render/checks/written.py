"""The files that a config and its profile write, as far as their content is known before the boot."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from bootstrap_api.errors import Refusal
from bootstrap_api.render.checks.settings import Finding, Settings
from bootstrap_api.render.file_encodings import unwrap
from bootstrap_api.schema.paths import section
from bootstrap_api.schema.reading.yaml_stream import read_stream

_EDITORS = {"sed", "envsubst", "yq", "jq", "perl", "awk", "python3"}
_TEMPLATE = re.compile(r"\{\{|\{%")
_LONGEST = 128 * 1024
_MOST_FILES = 100  # each is looked for in all the scripts


class WrittenFile(NamedTuple):
    field: str
    path: str
    text: str | None  # None if it is a Secret's or compressed, or if something on the host may change it
    on_profile: bool

    def report(self, message: str, *, certain: bool = False) -> Finding:
        return Finding(self.field, message, certain, on_profile=self.on_profile)

    def read_yaml(self) -> list[Any] | None:
        """Returns its documents, or None if they are unknown. Raises Refusal, which may quote the text."""
        if self.text is None:
            return None
        try:
            stream = read_stream(self.text.encode(), keep_text=False, last_key_wins=True)
            return [document for document, _ in stream]
        except Refusal:
            if _TEMPLATE.search(self.text):
                return None
            raise


def find_files(settings: Settings, path: str = ".*", containing: str = "") -> Iterator[WrittenFile]:
    """Yields the files whose path matches the pattern. Of several with one path, the last one counts."""
    found: dict[str, tuple[str, Mapping[str, Any]]] = {}
    own = section(settings.inputs.profile_spec, "cloudConfig").get("write_files", ())
    for name, files in (("files", settings.files), ("cloudConfig.write_files", own)):
        for index, file in enumerate(files):
            place = posixpath.normpath(file["path"])
            if re.fullmatch(path, place) and containing in (file.get("content") or ""):
                found[place] = f"{name}[{index}]", file
    for place, (field, file) in islice(found.items(), _MOST_FILES):
        text = None if _may_be_edited(settings, place) else _decode(file)
        if file.get("append") and place != settings.kubeadm_file:
            text = None
        yield WrittenFile(field, place, text, on_profile=not field.startswith("files"))


def _decode(file: Mapping[str, Any]) -> str | None:
    encoding = file.get("encoding", "").replace("b64", "base64")
    if "content" not in file or len(file["content"]) > _LONGEST or encoding.startswith("gz"):
        return None
    try:
        return unwrap(file["content"], encoding).decode()
    except ValueError:  # the renderer reports a faulty encoding
        return None


def _may_be_edited(settings: Settings, path: str) -> bool:
    folder, name = posixpath.split(path)
    is_named = name in settings.scripts or f"{folder}/*" in settings.scripts
    is_written = re.search(rf"(?:>|\btee(?: -a)?) *[\"']?{re.escape(path)}", settings.scripts)
    return bool(is_written or (is_named and _EDITORS & settings.script_words))
