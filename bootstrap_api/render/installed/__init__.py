"""A machine's data as one POSIX shell script, for a host that is already installed."""

from bootstrap_api.render.installed.faults import find_script_faults
from bootstrap_api.render.installed.scripts import (
    JOINED_SCRIPT,
    read_script_stub,
    render_agent_script,
    render_script,
    render_script_kubeadm_files,
    render_script_preparation,
    render_script_stub,
)
