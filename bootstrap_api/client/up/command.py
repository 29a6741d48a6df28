"""`up`, from top to bottom: read the files, look at the hosts, ask, apply, and follow."""

from collections.abc import Mapping, Sequence

import click

from bootstrap_api.client.applying import read_manifests, send_documents
from bootstrap_api.client.inventory import Inventory, Member
from bootstrap_api.client.operations import print_plan
from bootstrap_api.client.output import confirm, print_exactly, tell, warn
from bootstrap_api.client.service import Json, Service
from bootstrap_api.client.ssh.forwards import Forwards
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.client.up.following import Follower
from bootstrap_api.client.up.hosts import Look, needs_agent, needs_new_start
from bootstrap_api.client.up.looking import Survey, look_at_hosts
from bootstrap_api.client.up.manifests import Wanted, keep_replicas, read_wanted
from bootstrap_api.client.up.pruning import check_prunable, prune_hosts
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM, SCALING_DOWN
from bootstrap_api.terminal import escape_controls

_TRIED_AGAIN = ("Update", "RenewCertificates")  # the types of operation that `up` stands for


def bring_up(
    service: Service, files: Sequence[str], dry_run: bool, yes: bool, prune: bool, timeout: int | None
) -> None:
    documents = read_manifests(files)
    wanted = read_wanted(service, documents)
    with service.taking_turn(wanted.name), SshHosts() as hosts:
        inventory = Inventory.read(service, wanted.name, wanted.replicas)
        if not (wanted.hosts or inventory.hosts):
            warn(*wanted.applied["warnings"])
            raise Refusal(f"No Host in the files has `ssh`. For other hosts, use `{PROGRAM} apply`.")
        if any(
            each.uid != wanted.hosts.get(name, each.host)["metadata"]["uid"]
            for name, each in inventory.hosts.items()
        ):
            wanted = read_wanted(service, documents)  # another command has stored them while this one waited
        left = wanted.list_left(inventory)
        if not prune and keep_replicas(service, documents, wanted, left):
            wanted = read_wanted(service, documents)
        # Pruning goes first, so the fleet will have nothing to retire.
        warn(*(each for each in wanted.applied["warnings"] if not (prune and left and SCALING_DOWN in each)))

        known = {**{member.name: member.host for member in left}, **wanted.hosts}
        hosts.connect(host["spec"]["ssh"] for host in known.values())
        survey = look_at_hosts(service, wanted, known, inventory, hosts)
        looks, problems = survey.looks, survey.problems
        pruned = left if prune else ()
        if pruned:
            check_prunable(service, documents, wanted, inventory, survey)
        for member in left:
            if prune or not member.has_joined:
                problems.pop(member.name, None)
        _report_problems(wanted, inventory, survey)

        current = service.read_status(wanted.name)["clusters"][0]["operations"] if inventory.cluster else []
        failed = [each for each in current if each["phase"] == "Failed"]
        planned = [
            each for each in wanted.applied["operations"] if not pruned or each["spec"]["type"] != "Retire"
        ]
        retried = [] if planned else [each["name"] for each in failed if each["type"] in _TRIED_AGAIN]
        resumed = [f"Operation {name} has failed, and is tried again." for name in retried]
        if service.is_local:  # with no standing service, they go on only because this command runs
            resumed += _describe_unfinished(current)
        disturbs = _print_plan(wanted, inventory, looks, left, planned, resumed, prune=prune)
        if dry_run:
            if problems:
                raise click.exceptions.Exit(1)
            return
        if disturbs:
            confirm(f'Change the running Cluster "{wanted.name}" in this way?', yes)

        endpoint = Inventory(wanted.cluster, {}).endpoint
        with Forwards(service, hosts, endpoint) as forwards, service.working_on(wanted.name):
            for name, host in known.items():
                if name in looks and (error := hosts.failed.get(host["spec"]["ssh"])):
                    problems[name] = str(error)
            try:
                prune_hosts(service, wanted.name, pruned, hosts, timeout)
                send_documents(service, documents, {})
                for name in retried:
                    service.call("POST", service.locate("operations", name, "retry"))
                old = {each["name"] for each in failed} - {*retried}
                follower = Follower(service, wanted, hosts, looks, problems, forwards.at_endpoint, old)
                state = follower.follow(timeout)
            except KeyboardInterrupt:
                tell("Hosts finish the step that they are at. Run this again to go on.")
                raise
            except Refusal as refusal:
                raise Refusal(*refusal.args, "Correct the cause, and run this again to go on.") from None
    _print_result(service, state)


def _report_problems(wanted: Wanted, inventory: Inventory, survey: Survey) -> None:
    problems = survey.problems
    lines = [f"{name}: {line}" for name, problem in problems.items() for line in problem.splitlines()]
    planes = {name for name, host in wanted.hosts.items() if Member(host, {}).is_control_plane}
    warn(*survey.doubts)
    if survey.of_all or (planes and planes <= problems.keys() and not inventory.is_initialized):
        listed = (f"  {line}" for line in (*survey.of_all, *lines))
        raise Refusal("Nothing was changed, since the cluster cannot be set up:", *listed)
    warn(*lines)


def _describe_unfinished(operations: Sequence[Json]) -> list[str]:
    """Returns a line for each operation that has yet to finish, and disturbs the cluster."""
    return [
        f"Operation {each['name']} ({each['type']}) has yet to finish, and goes on."
        for each in operations
        if each["phase"] != "Failed" and each["type"] != "Snapshot"
    ]


def _print_plan(
    wanted: Wanted,
    inventory: Inventory,
    looks: Mapping[str, Look],
    left: Sequence[Member],
    operations: Sequence[Json],
    resumed: Sequence[str],
    *,
    prune: bool,
) -> bool:
    """Returns whether it disturbs a running cluster. Refuses an Update that the service would."""
    for each in operations:
        if each["status"]["phase"] == "Failed":
            raise Refusal(
                f"Nothing was changed: the {each['spec']['type']} is refused.", each["status"]["message"]
            )
    calm, disturbing = [], [*resumed]
    for name, host in wanted.hosts.items():
        member, title = inventory.hosts.get(name, Member(host, {})), f"{name} ({host['spec']['ssh']})"
        if name not in looks:
            continue
        if needs_agent(member):
            disturbing.append(f"{title} gets the agent, which then brings it to what the files say.")
        elif not member.has_joined and needs_new_start(member, looks[name]):
            calm.append(f"{title} has not joined. It is reset, and tried again.")
        elif not member.has_joined:
            calm.append(f"{title} becomes a {'control plane' if member.is_control_plane else 'worker'}.")
    for member in left:
        if prune:
            disturbing.append(f"{member.name} ({member.destination}) is drained, retired and reset.")
        else:
            warn(f'Host "{member.name}" has left the files, and stays. `up --prune` retires and resets it.')
    print_exactly("".join(f"{escape_controls(line)}\n" for line in (*calm, *disturbing)))
    for each in operations:
        print_plan(each, dry_run=True)
    return bool(disturbing or any(each["status"].get("steps") for each in operations))


def _print_result(service: Service, state: Json) -> None:
    warn(*(note["message"] for note in state["notes"]))
    name, count = state["name"], state["joined"]
    lines = [
        f'Cluster "{name}" is Ready: {count} Node{"s" * (count != 1)} on {state["version"]}.',
        f"For its kubeconfig, run: {PROGRAM} kubeconfig {name}{service.options} > {name}.kubeconfig",
    ]
    if service.is_local:
        lines += [
            f"Its keys and snapshots are in {service.folder}. Keep that folder safe, and back it up.",
            "With no standing service, snapshots are taken and certificates renewed only while a command "
            "such as `up` runs. Run it on a schedule.",
        ]
    else:
        lines.append(f"Its keys are kept by the service at {service.server}.")
    print_exactly("".join(f"{escape_controls(line)}\n" for line in lines))
