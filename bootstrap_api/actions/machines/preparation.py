"""The first part of a stub's data under a HostProfile, with which a host prepares itself while it waits.

It holds no key and no token, so it takes neither the init lock nor a turn. The host then asks for kubeadm's
files as other hosts ask for their data.
"""

from dataclasses import replace

from bootstrap_api.actions.clusters.reachability import waiting_for_endpoint
from bootstrap_api.actions.clusters.status import check_unpaused, require_cluster, waiting_for_infrastructure
from bootstrap_api.actions.machines import lifecycle, stubs
from bootstrap_api.actions.machines.agents import wants_agent
from bootstrap_api.actions.machines.applied import record_given
from bootstrap_api.actions.machines.data import find_published, is_prepared_by_script
from bootstrap_api.actions.machines.inputs import digest_preparation, gather_inputs, require_config
from bootstrap_api.actions.machines.reconcile import can_init, join_path
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.lookups import find_config
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, DataOwner, KubeadmConfig, Machine, Secret
from bootstrap_api.render import needs
from bootstrap_api.render.inputs import Inputs, RenderError
from bootstrap_api.render.installed import render_script_preparation
from bootstrap_api.render.stubs import Callback, render_preparation


def deliver_preparation(tx: Transaction, machine: Machine, *, as_script: bool) -> Secret | None:
    """Returns the Secret that holds the preparation, or None if the machine has none.

    It is made at the first call, and is then final. Needs the Machine's lock. Raises Waiting.
    """
    secret = find_published(tx, machine)
    if not (machine.stub and secret) or machine.token_revoked:
        return None
    if machine.preparation:
        if is_prepared_by_script(secret) != as_script:
            raise Conflict("A host has begun to boot with this Machine's data. Reset the machine first.")
        return secret
    cluster, config = require_cluster(tx, machine), require_config(machine, find_config(tx, machine))
    check_unpaused(cluster, machine, config)
    if not cluster.provisioned:
        raise waiting_for_infrastructure(cluster)
    stubs.check_shape(tx, cluster, machine, config)
    inputs = gather_inputs(tx, cluster, machine, config, join_path(machine))
    if machine.served_at or not inputs.profile:
        return None
    store_preparation(tx, cluster, machine, config, secret, inputs, as_script=as_script)
    record_given(tx, cluster, machine, config)
    lifecycle.record_preparation(tx, machine)
    return secret


def store_preparation(
    tx: Transaction,
    cluster: Cluster,
    owner: DataOwner,
    config: KubeadmConfig,
    secret: Secret,
    inputs: Inputs,
    *,
    as_script: bool = False,
) -> None:
    """Renders the preparation into a Secret that shows a stub, unless it is there already. Raises Waiting."""
    stub, digest = secret.stub_record, digest_preparation(tx, cluster, owner, config)
    if not (stub and inputs.profile):
        secret.preparation = None
    elif not secret.preparation or secret.preparation["inputs"] != digest:
        if not cluster.endpoint and needs.needs_endpoint(config.spec) and not can_init(owner, config.spec):
            raise waiting_for_endpoint(cluster)  # the host's proxy settings name it
        callback = Callback(stub["url"], stub["ca"], reports=False)
        if isinstance(owner, Machine):
            has_agent = wants_agent(tx, owner)
            callback = replace(callback, reports=True, has_agent=has_agent, host_name=owner.host_name)
        try:
            if as_script:
                text = render_script_preparation(inputs, callback)
                secret.preparation = {"inputs": digest, "text": text, "isScript": True}
            else:
                secret.preparation = {"inputs": digest, "text": render_preparation(inputs, callback).data}
        except RenderError as error:
            raise Waiting("InvalidConfig", f'KubeadmConfig "{config.name}": {error}', is_fault=True) from None
    tx.save(secret)
