"""Writes a host as a shell script, in the order in which cloud-init would set it up."""

import base64
import hashlib
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bootstrap_api.render import cloud_config
from bootstrap_api.render.agent.program import INSTALL, list_agent_files
from bootstrap_api.render.bootstrap import describe_machine
from bootstrap_api.render.file_encodings import Inflater, unwrap
from bootstrap_api.render.host import HostPlan
from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import Inputs, Rendered, RenderError, refuse_faults
from bootstrap_api.render.installed.faults import find_script_faults
from bootstrap_api.render.installed.modules import LOGIN, Command, Modules
from bootstrap_api.render.installed.placeholders import Placeholders
from bootstrap_api.render.mount_points import lies_beneath
from bootstrap_api.render.stubs.callback import Callback
from bootstrap_api.render.stubs.fetched import add_curl_reporting, add_wanted_agent
from bootstrap_api.render.stubs.programs import read_program
from bootstrap_api.render.stubs.two_parts import LAST_LINE, describe_preparation, list_kubeadm_files
from bootstrap_api.render.yaml_text import dump_documents

_BOOT_COMMANDS, _COMMANDS = "/run/bootstrap-api/boot-commands.sh", "/run/bootstrap-api/commands.sh"
_FORGET_BOOTS = "rm -f /run/cluster-api/bootstrap-success.complete /run/cluster-api-boot-commands.failed"
_BLANK_SETTINGS = "url='' ca=''"
_READABLE = re.compile(rb"[\t\n -~]*")
# On an installed host these tell of some earlier boot.
_CLOUD_INIT_RECORDS = re.compile(r"/var/log/cloud-init\.log(?= 2>)|/run/cloud-init/status\.json")


def _enclose(parts: Iterable[str]) -> str:
    """Returns one compound command, which a shell runs only once it has read the very last byte."""
    head = "#!/bin/sh\n# A script from bootstrap-api.\n# shellcheck disable=SC1003,SC2016,SC2317\n"
    return head + "{\n" + "".join(part.removesuffix("\n") + "\n" for part in parts) + "}"


def _read_part(name: str) -> str:
    return re.sub(r"(?m)^# shellcheck .*\n", "", read_program(name))


JOINED_SCRIPT = _enclose(
    ["echo 'bootstrap-api: this Machine has joined. To use it again, reset it.' >&2", "exit 1"]
)


def read_script_stub() -> str:
    """Returns the source of a script stub, whose settings are blank."""
    start, service, fetch = map(_read_part, ("script-start.sh", "service.sh", "script-fetch.sh"))
    return _enclose([start, _BLANK_SETTINGS, service, fetch])


def render_script_stub(callback: Callback, source: str = "") -> str:
    """Returns a script that holds no secret but its URL, and waits there for the real one."""
    settings = f"url={shlex.quote(callback.url)} ca={shlex.quote(''.join(callback.certificates))}"
    return (source or read_script_stub()).replace(_BLANK_SETTINGS, settings, 1)


def render_script(inputs: Inputs, callback: Callback | None = None) -> str:
    """Returns the data as a script, which reports to the callback if there is one. Raises RenderError."""
    refuse_faults(list(find_script_faults(inputs)))
    return _write_host(describe_machine(inputs)[0], inputs, callback)


def render_script_preparation(inputs: Inputs, callback: Callback) -> str:
    """Returns a script that prepares the host, and then waits for kubeadm's files. Raises RenderError."""
    refuse_faults(list(find_script_faults(inputs)))
    return _write_host(describe_preparation(inputs, callback), inputs, callback)


def render_script_kubeadm_files(inputs: Inputs) -> Rendered:
    """Returns those files for a host on which no cloud-init fills in placeholders. Raises RenderError."""
    files, warnings = list_kubeadm_files(inputs)
    writer = _Writer(_salt(inputs))
    steps = list(map(writer.write_file, files))
    start = [_read_part("script-start.sh"), "reports=''", *writer.define_host_name()]
    return Rendered("shell", _enclose([*start, _read_part("script-files.sh"), *steps, LAST_LINE]), warnings)


def _salt(inputs: Inputs) -> str:
    return hashlib.sha256(repr(inputs.spec).encode()).hexdigest()[:12]


def _write_host(host: HostPlan, inputs: Inputs, callback: Callback | None) -> str:
    if callback:
        watch = _CLOUD_INIT_RECORDS.sub("/dev/null", read_program("watch.sh"))
        host = add_curl_reporting(callback, add_wanted_agent(inputs, callback, host), "/bin/sh", watch)
    writer = _Writer(_salt(inputs))
    steps = []
    if boot_commands := cloud_config.list_boot_commands(host):
        steps += [writer.write_commands(_BOOT_COMMANDS, boot_commands), f"/bin/sh {_BOOT_COMMANDS} || :"]
    modules = Modules(host)
    files = [*cloud_config.list_files(host), *modules.files]
    late = modules.deferred | {file.path for file in files if _must_wait(file, modules)}
    steps += (writer.write_file(file) for file in files if file.path not in late)
    if commands := list(map(writer.write_call, modules.list_commands())):
        steps += [_read_part("script-modules.sh"), *commands]
    steps += (writer.write_file(file) for file in files if file.path in late)
    steps += [writer.write_commands(_COMMANDS, cloud_config.list_commands(host)), f"/bin/sh {_COMMANDS}"]
    start = [_read_part("script-start.sh"), "reports=yes" if callback else "reports=''", _FORGET_BOOTS]
    return _enclose([*start, *writer.define_host_name(), _read_part("script-files.sh"), *steps])


def _must_wait(file: File, modules: Modules) -> bool:
    """Returns whether its owner may not exist yet, or a mount would hide it."""
    return bool({file.user, file.group} - {"", "root"}) or lies_beneath(file.path, modules.mounted)


def render_agent_script(callback: Callback, machine_id: str) -> str:
    """Returns a script that installs only the agent, on a host that has joined with this /etc/machine-id."""
    files = map(_Writer("").write_file, list_agent_files(callback.url, "".join(callback.certificates)))
    start = [f"machine_id={shlex.quote(machine_id)} reports=''", _read_part("script-agent.sh")]
    done = "echo 'bootstrap-api: the agent is installed.'"
    return _enclose([*start, _read_part("script-files.sh"), *files, f"{INSTALL} && {done}"])


class _Writer:
    """Writes the lines that put files on the host, byte for byte."""

    def __init__(self, salt: str) -> None:
        self._placeholders, self._inflater = Placeholders(salt), Inflater()
        self._marks, self._is_marked = self._placeholders.marks, False
        self._appends = Counter[str]()

    def define_host_name(self) -> list[str]:
        if not self._is_marked:
            return []
        edits = "; ".join(f"s/{mark}/${variable}/g" for variable, mark in self._marks.items())
        return [
            "full_name=$(uname -n | tr '[:upper:]' '[:lower:]')",
            "short_name=${full_name%%.*}",
            """case $full_name in '' | *[!a-z0-9._-]*) fail "this host has no valid host name." ;; esac""",
            f'with_host_name() {{ LC_ALL=C sed "{edits}"; }}',
        ]

    def write_commands(self, path: str, commands: Sequence[str]) -> str:
        # Each by itself, since a Jinja block cannot span two entries.
        text = "".join(f"{line}\n" for line in self._placeholders.mark(commands))
        return self._put(File(path, "", 0o600), text.encode(), has_marks=self._holds_mark(text))

    def write_call(self, command: Command) -> str:
        words = self._placeholders.mark(command)
        return " ".join(
            ["attempt", *(f'"{LOGIN}"' if word == LOGIN else self._quote(word) for word in words)]
        )

    def write_file(self, file: File) -> str:
        try:
            content = self._placeholders.mark(file.content)
            if isinstance(content, list):
                content = dump_documents(content, jinja=False)
            data = unwrap(content, file.encoding)
            if file.encoding.startswith("gzip"):
                data = self._inflater.inflate(data)
        except (RenderError, ValueError) as error:
            raise RenderError(f"{file.origin or file.path}: {error}") from None
        path, user, group = self._placeholders.mark((file.path, file.user, file.group))
        has_marks = isinstance(content, str) and self._holds_mark(content)
        return self._put(replace(file, path=path, user=user, group=group), data, has_marks=has_marks)

    def _put(self, file: File, data: bytes, *, has_marks: bool) -> str:
        owner = f"{file.user or 'root'}:{file.group}" if file.group else file.user
        words = [posixpath.join("/", file.path), f"{0o644 if file.mode is None else file.mode:04o}", owner]
        self._appends[words[0]] += file.append
        put = " ".join(["put", *map(self._quote, words), *[str(self._appends[words[0]])] * file.append])
        filters = ["with_host_name"] if has_marks else []
        if not _READABLE.fullmatch(data):
            text, filters = base64.encodebytes(data).decode(), ["base64 -d", *filters]
        elif (text := data.decode()) and not text.endswith("\n"):
            text, filters = f"{text}\n", ["without_line_end", *filters]
        end = f"END_{hashlib.sha256(data).hexdigest()[:12]}" if "EOF" in text.upper() else "EOF"
        first, *others = *filters, put
        return " | ".join([f"{first} <<'{end}'", *others]) + f"\n{text}{end}"

    def _holds_mark(self, text: str) -> bool:
        holds = any(mark in text for mark in self._marks.values())
        self._is_marked |= holds
        return holds

    def _quote(self, word: str) -> str:
        if not self._holds_mark(word):
            return shlex.quote(word)
        return f'"$(printf %s {shlex.quote(word)} | with_host_name)"'
