"""A Machine's data as a shell script, for a host that is already installed.

A whole script is not stored. It is written from the inputs of the data that was delivered, so both have one
token, one turn and one boot credential. Under a stub and a profile, `machines/preparation.py` has the script.
"""

from dataclasses import replace

from bootstrap_api.actions.clusters.certificates import load_key_pairs
from bootstrap_api.actions.clusters.status import require_cluster
from bootstrap_api.actions.machines.agents import wants_agent
from bootstrap_api.actions.machines.data import find_published, is_made_from, is_prepared_by_script, read_data
from bootstrap_api.actions.machines.inputs import add_discovery, digest_inputs, gather_inputs, require_config
from bootstrap_api.actions.machines.reconcile import list_paths
from bootstrap_api.actions.machines.restoring import add_snapshot
from bootstrap_api.actions.machines.stub_sources import find_source
from bootstrap_api.actions.machines.tokens import find_token
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.context import Bootstrap
from bootstrap_api.actions.store.lookups import find_config, find_held_machine, keys_of_machine
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict, Fault, Invalid
from bootstrap_api.models import Host, Machine, Secret
from bootstrap_api.render import needs
from bootstrap_api.render.inputs import Inputs, Path, RenderError
from bootstrap_api.render.installed import (
    JOINED_SCRIPT,
    find_script_faults,
    render_script,
    render_script_stub,
)
from bootstrap_api.render.stubs import Callback

JOINED = Bootstrap(True, "Ready", "", "script", JOINED_SCRIPT)

_CHANGED = "The machine has just changed. Ask again."


def check_script(machine: Machine) -> None:
    """Refuses a Machine that can have no script. Call it first, so that no data is delivered in vain."""
    if machine.own_data_secret:
        fault = Fault("spec.bootstrap.dataSecretName", "names data of your own, which cannot become a script")
        raise Invalid("Machine", machine.name, [fault])
    tx = Transaction()
    tx.load(*keys_of_machine(machine))
    if machine.preparation and not machine.retirement:
        if is_prepared_by_script(find_published(tx, machine)):
            return
        raise Conflict("A host has begun to boot with this Machine's data. Reset the machine for a script.")
    if faults := list_script_faults(tx, machine):
        raise Invalid("KubeadmConfig", str(machine.config_name), faults)


def check_ssh_host(tx: Transaction, host: Host) -> None:
    """Refuses a Host that `up` is yet to install, and for which it would get no script."""
    machine = find_held_machine(tx, host)
    if machine and not machine.is_delivery_final and (faults := list_script_faults(tx, machine)):
        start = f"needs a script, but in the config of {host.fleet},"
        raise Invalid("Host", host.name, [Fault("spec.ssh", f"{start} {f}", f.reason) for f in faults])


def list_script_faults(tx: Transaction, machine: Machine) -> list[Fault]:
    if (config := find_config(tx, machine)) is None:
        return []
    for path in list_paths(tx, machine, config):
        try:
            inputs = gather_inputs(tx, require_cluster(tx, machine), machine, config, path)
        except Waiting:
            inputs = Inputs(path, config.spec, machine.version, machine.cluster_name)
        if faults := list(find_script_faults(inputs)):
            return faults
    return []


def as_script(seen: Machine, delivered: Bootstrap) -> Bootstrap:
    """Returns the data or the stub that was just delivered as a script. It only reads."""
    if not delivered.ready:
        return delivered
    tx = Transaction()
    try:
        machine = tx.reload(seen)
        if machine and machine.is_done:
            return JOINED
        if not (machine and (secret := find_published(tx, machine))):
            raise Waiting("Reconciling", _CHANGED)
        stub = secret.stub_record
        callback = Callback(stub["url"], stub["ca"], has_agent=wants_agent(tx, machine)) if stub else None
        # The caller's right was checked on what was delivered, so nothing newer may stand in for that.
        if callback and delivered.data.encode() == secret.read("value"):
            script = render_script_stub(callback, find_source(callback).script)
        elif machine.data_path and delivered.data == read_data(secret):
            script = render_script(_gather_again(tx, machine, secret), callback)
        else:
            raise Waiting("Reconciling", _CHANGED)
    except Waiting as wait:
        return Bootstrap(False, wait.reason, str(wait))
    except RenderError as error:
        field, _, message = str(error).partition(": ")
        raise Invalid("KubeadmConfig", str(seen.config_name), [Fault(field, message)]) from None
    return replace(delivered, format="script", data=script)


def _gather_again(tx: Transaction, machine: Machine, secret: Secret) -> Inputs:
    cluster, config = require_cluster(tx, machine), require_config(machine, find_config(tx, machine))
    path = Path(machine.data_path)
    if not is_made_from(secret, digest_inputs(tx, cluster, machine, config, path)):
        raise Conflict(
            f'The data of Machine "{machine.name}" was handed out, and its inputs have changed since. Reset '
            "the machine for a script."
        )
    inputs = gather_inputs(tx, cluster, machine, config, path)
    if path is Path.INIT:
        inputs = add_snapshot(tx, cluster, machine, inputs)
        return replace(inputs, key_pairs=load_key_pairs(tx, cluster, needs.key_pair_needs(path, inputs.spec)))
    if needs.needs_token(inputs.spec, inputs.annotations):
        if (token := find_token(tx, machine)) is None:
            raise Waiting("Reconciling", _CHANGED)
        inputs = replace(inputs, token=token.reveal())
    return add_discovery(tx, cluster, inputs)
