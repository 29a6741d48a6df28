"""The agent's program, and how it gets onto a host."""

import hashlib
from dataclasses import replace
from functools import cache

from bootstrap_api.render.host import HostPlan
from bootstrap_api.render.host_file import File
from bootstrap_api.render.profile.programs import read_template
from bootstrap_api.render.script import note_step

_FOLDER = "/etc/bootstrap-api/agent"
_PARTS = (
    "stubs/service.sh",
    "stubs/dying.sh",
    "agent/steps.sh",
    "agent/certificates.sh",
    "agent/keys.sh",
    "agent/restore.sh",
    "agent/agent.sh",
)

INSTALL = f"/bin/sh {_FOLDER}/agent.sh install"


@cache
def read_agent() -> str:
    return "#!/bin/sh\n" + "".join(read_template(f"../{part}") for part in _PARTS)


@cache
def digest_agent() -> str:
    """An agent that reports another digest is replaced."""
    return hashlib.sha256(read_agent().encode()).hexdigest()


def list_agent_files(enrolment_url: str, ca: str) -> list[File]:
    """An empty `ca` stands for the host's own trust store."""
    files = {"agent.sh": read_agent(), "enrolment": enrolment_url, "service-ca.crt": ca}
    return [File(f"{_FOLDER}/{name}", text.encode(), 0o600) for name, text in files.items()]


def add_agent(host: HostPlan, enrolment_url: str, ca: str) -> HostPlan:
    """The agent enrols before kubeadm runs, so before any pod can read the boot credential."""
    lines = (*host.preparation, note_step("agent"), f"{INSTALL} || exit $?")
    return replace(host, files=(*list_agent_files(enrolment_url, ca), *host.files), preparation=lines)
