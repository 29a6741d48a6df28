"""Each command's arguments and help. The work is in the module that the command imports when it runs."""

from typing import TYPE_CHECKING, Any

import click

from bootstrap_api import limits
from bootstrap_api.client import options
from bootstrap_api.client.options import FILE, NAME, with_service
from bootstrap_api.names import PROGRAM

if TYPE_CHECKING:
    from bootstrap_api.client.service import Service

_cluster = click.argument("cluster", type=NAME, shell_complete=options.complete_cluster)


def _machine(command: options.Callback) -> options.Callback:
    """Adds the host's name, and `--cluster`."""
    name = click.argument("name", type=NAME, shell_complete=options.complete_machine)
    cluster = click.option(
        "--cluster",
        type=NAME,
        shell_complete=options.complete_cluster,
        help="Its Cluster. Needed if several have a host of this name.",
    )
    return name(cluster(command))


@click.command()
@click.argument("name")
@click.option("--endpoint", metavar="HOST:PORT", help="Where nodes and the service reach the API server.")
@click.option("--version", metavar="VERSION", help="The Kubernetes version, such as v1.37.4.")
@click.option(
    "--control-plane-host",
    "control_plane_hosts",
    metavar="DEST",
    multiple=True,
    help="An installed host, as ssh takes it. The only one is also the default endpoint. Repeatable.",
)
@click.option("--worker-host", "worker_hosts", metavar="DEST", multiple=True, help="Likewise, for a worker.")
@click.option(
    "--control-planes",
    type=click.IntRange(1, limits.REPLICAS),
    metavar="N",
    help="How many control planes: an odd number, 1 by default.",
)
@click.option(
    "--workers",
    type=click.IntRange(0, limits.REPLICAS),
    metavar="N",
    help="How many workers, 2 by default where no host is given.",
)
@click.option("--virtual-ip", is_flag=True, help="Float the endpoint's address between the control planes.")
@click.option(
    "--format",
    type=click.Choice(["cloud-config", "ignition"]),
    default="cloud-config",
    help="What the hosts' image reads, cloud-config by default.",
)
@click.option(
    "--addon",
    "addons",
    type=FILE,
    multiple=True,
    help="Manifests to apply to the new cluster, such as its network plugin. Repeatable.",
)
@click.option(
    "--from-kubeadm",
    "kubeadm_files",
    type=FILE,
    multiple=True,
    help="A kubeadm configuration to take over. It may give the endpoint and the version. Repeatable.",
)
@click.option(
    "-n", "--namespace", metavar="NAME", help="The default is to name none, so that `apply` decides."
)
def new(**arguments: Any) -> None:
    """Print the manifests of a new cluster on stock hosts.

    \b
    bootstrap-api new demo --version v1.37.4 --control-plane-host root@a --worker-host root@b > demo.yaml
    bootstrap-api new demo --endpoint 10.0.0.10:6443 --version v1.37.4 > demo.yaml
    bootstrap-api new demo --from-kubeadm kubeadm.yaml > demo.yaml
    """
    from bootstrap_api.client.new.command import print_manifests

    print_manifests(**arguments)


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option("--endpoint", metavar="HOST:PORT", help="The control plane of the files' one Cluster.")
@click.option("--provisioned", is_flag=True, help="The infrastructure that the Cluster names exists.")
@click.option("--dry-run", is_flag=True, help="Check everything, and store nothing.")
@options.output
@with_service("For objects that name none. The default is the kubeconfig's, or `default`.", makes_store=True)
def apply(service: "Service", **arguments: Any) -> None:
    """Create or update the objects in the files, all or nothing.

    A FILE is YAML or JSON, and - is standard input.
    """
    from bootstrap_api.client.applying import apply_files

    apply_files(service, **arguments)
    if service.is_local and not arguments["dry_run"]:
        from bootstrap_api.client.output import warn

        warn(f"No service is running, so hosts follow only at the next `{PROGRAM} up` or `serve`.")


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option("--dry-run", is_flag=True, help="Check the files and the hosts, and print the plan.")
@click.option("--prune", is_flag=True, help="Retire and reset the Hosts that have left the files.")
@options.yes
@options.timeout
@with_service("For objects that name none. The default is the kubeconfig's, or `default`.", makes_store=True)
def up(service: "Service", **arguments: Any) -> None:
    """Apply a cluster's files, and bring its hosts there over SSH.

    It makes the cluster, adds hosts, upgrades, and renews what is due. It ends when all Nodes are Ready and
    up to date. If it is cut short, run it again.
    """
    from bootstrap_api.client.up.command import bring_up

    bring_up(service, **arguments)


@click.command("import")
@click.argument("name")
@click.option(
    "--ssh",
    "destinations",
    metavar="DEST",
    multiple=True,
    help="A control plane, as ssh takes it. Repeat it for hosts that their Nodes' addresses do not lead to.",
)
@click.option(
    "--from-kubeconfig", "file", type=FILE, help="With no SSH: the cluster's, to attach its Nodes alone."
)
@click.option("--without", metavar="NODE", multiple=True, help="Leave this Node out. Repeatable.")
@with_service(makes_store=True)
def import_cluster(service: "Service", **arguments: Any) -> None:
    """Take over a running kubeadm cluster, and print its manifests.

    It stores the cluster's keys, and changes nothing on any host.

    \b
    bootstrap-api import prod --ssh root@10.0.0.11 > prod.yaml
    """
    from bootstrap_api.client.importing import command

    command.import_cluster(service, **arguments)


@click.group()
def machine() -> None:
    """Add a machine, print its data, or reset, accept or remove it."""


@machine.command()
@click.argument("name", type=NAME)
@click.option(
    "--cluster", type=NAME, required=True, shell_complete=options.complete_cluster, help="Its Cluster."
)
@click.option("--from", "fleet", metavar="[KIND/]NAME", help="Claim a free Machine of this fleet.")
@click.option(
    "--role", type=click.Choice(["control-plane", "worker"]), help="Register a Machine of no fleet."
)
@click.option("--version", metavar="VERSION", help="With --role: its Kubernetes version.")
@click.option("--template", metavar="NAME", help="With --role: its KubeadmConfigTemplate.")
@options.wait
@options.output
@with_service(attends=True)
def add(service: "Service", **arguments: Any) -> None:
    """Claim or register a machine for the host NAME, and print its data.

    \b
    bootstrap-api machine add cp-0 --cluster demo --from demo-control-plane > cp-0.yaml
    """
    from bootstrap_api.client.machines import add_machine

    add_machine(service, **arguments)


@machine.command()
@_machine
@click.option("--script", is_flag=True, help="As a shell script, for a host that is already installed.")
@options.wait
@options.output
@with_service(attends=True)
def data(service: "Service", **arguments: Any) -> None:
    """Print a machine's data again."""
    from bootstrap_api.client.machines import print_data

    print_data(service, **arguments)


@machine.command()
@_machine
@click.option(
    "--remove-node",
    is_flag=True,
    help="First drain its Node and remove it from the cluster. The default for --wait is then 600.",
)
@click.option("--force", is_flag=True, help="With --remove-node: evict no pods, because the host is dead.")
@options.yes
@options.wait
@options.output
@with_service(attends=True)
def reset(service: "Service", **arguments: Any) -> None:
    """Make new data for a host that is being reinstalled, and print it."""
    from bootstrap_api.client.machines import reset_machine

    source = click.get_current_context().get_parameter_source("wait")
    if arguments["remove_node"] and source is click.core.ParameterSource.DEFAULT:
        arguments["wait"] = limits.WAIT_SECONDS  # there is no data before the Node is gone
    reset_machine(service, **arguments)


@machine.command()
@_machine
@click.option("--force", is_flag=True, help="Evict no pods, because the host is dead.")
@click.option(
    "--node", is_flag=True, help="NAME is a Node or an etcd member, even if a Machine has that name."
)
@options.yes
@options.wait_for_operation
@with_service()
def retire(service: "Service", **arguments: Any) -> None:
    """Drain and remove a machine's Node, then delete the Machine."""
    from bootstrap_api.client.machines import retire_machine

    retire_machine(service, **arguments)


@machine.command()
@_machine
@with_service()
def accept(service: "Service", **arguments: Any) -> None:
    """Take a host that was changed by hand as being what the manifests say."""
    from bootstrap_api.client.machines import accept_machine

    accept_machine(service, **arguments)


@machine.command()
@_machine
@options.yes
@with_service()
def delete(service: "Service", **arguments: Any) -> None:
    """Delete a Machine with its data and token, and leave its Node alone."""
    from bootstrap_api.client.machines import delete_machine

    delete_machine(service, **arguments)


@click.group("cluster")
def cluster_commands() -> None:
    """Act on a whole cluster: renew, reboot, replace its keys, start it again."""


_machines = click.option(
    "--machine", "machines", type=NAME, multiple=True, help="Only this host. Repeatable."
)


def _add_host_command(name: str, type_: str, summary: str, question: str, default: str) -> None:
    """Adds a command that starts an operation for the hosts that are named, or else for its default ones."""

    @cluster_commands.command(name, help=summary)
    @_cluster
    @_machines
    @options.yes
    @options.wait_for_operation
    @with_service()
    def start(service: "Service", cluster: str, yes: bool, **arguments: Any) -> None:
        from bootstrap_api.client.operations import start_operation
        from bootstrap_api.client.output import confirm

        hosts = ", ".join(arguments["machines"]) or default
        confirm(question.format(f'{hosts} of Cluster "{cluster}"'), yes)
        start_operation(service, type_, cluster, **arguments)


_add_host_command(
    "renew",
    "RenewCertificates",
    "Renew each control plane's certificates now, or a named worker's.",
    "Renew the certificates of {}? Their programs restart in turn.",
    "every control plane",
)
_add_host_command(
    "reboot",
    "Reboot",
    "Drain, reboot and uncordon the cluster's hosts in turn.",
    "Reboot {}? Each is drained first.",
    "every host",
)


@cluster_commands.command("rotate-keys")
@_cluster
@options.yes
@options.wait_for_operation
@with_service()
def rotate_keys(service: "Service", cluster: str, yes: bool, **arguments: Any) -> None:
    """Replace the cluster's CAs and its service-account key.

    Once both old and new are trusted, it waits for `operation continue`.
    """
    from bootstrap_api.client.operations import start_operation
    from bootstrap_api.client.output import confirm

    confirm(f'Replace the keys of Cluster "{cluster}"? Its pods are restarted, and its kubeconfigs end.', yes)
    start_operation(service, "RotateKeys", cluster, (), **arguments)


@cluster_commands.command()
@_cluster
@click.option(
    "--snapshot", type=NAME, metavar="NAME", help="The one to start from. The default is the latest."
)
@click.option("--empty", is_flag=True, help="Restore no snapshot, and reset the workers too.")
@options.yes
@with_service()
def reinitialize(service: "Service", **arguments: Any) -> None:
    """Start a cluster again whose control planes are all lost.

    Their Machines are reset, and the first one that boots gets the snapshot. The workers stay as they are.
    """
    from bootstrap_api.client.snapshots import reinitialize_cluster

    reinitialize_cluster(service, **arguments)


@cluster_commands.command("boot-url")
@_cluster
@click.option("--replace", is_flag=True, help="Make a new one, and end the old one.")
@options.yes
@with_service()
def boot_url(service: "Service", **arguments: Any) -> None:
    """Print the one URL from which the cluster's Hosts boot. It is a secret."""
    from bootstrap_api.client.clusters import print_boot_url

    print_boot_url(service, **arguments)


@click.group()
def operation() -> None:
    """List and show operations, and retry, continue or cancel one."""


_operation = click.argument("name", type=NAME, shell_complete=options.complete_operation)


@operation.command("list")
@click.argument("cluster", type=NAME, required=False, shell_complete=options.complete_cluster)
@options.output
@with_service()
def list_operations(service: "Service", **arguments: Any) -> None:
    """Print the operations of a cluster, or of the namespace, oldest first."""
    from bootstrap_api.client import operations

    operations.list_operations(service, **arguments)


@operation.command()
@_operation
@options.output
@with_service()
def show(service: "Service", **arguments: Any) -> None:
    """Print an operation's steps, and what it waits for."""
    from bootstrap_api.client.operations import show_operation

    show_operation(service, **arguments)


def _steer(service: "Service", **arguments: Any) -> None:
    from bootstrap_api.client.operations import steer_operation

    steer_operation(service, str(click.get_current_context().command.name), **arguments)


for _verb, _help in {
    "retry": "Take up a failed or cancelled operation where it stopped.",
    "continue": "Let an operation go on that waits for you.",
    "cancel": "Stop an operation at its next safe point, and lift its cordons.",
}.items():
    operation.command(_verb, help=_help)(
        _operation(options.yes(options.wait_for_operation(with_service()(_steer))))
    )


@click.group()
def snapshot() -> None:
    """Take, list, save and restore snapshots of a cluster's etcd."""


@snapshot.command("create")
@_cluster
@options.wait_for_operation
@with_service()
def create_snapshot(service: "Service", **arguments: Any) -> None:
    """Take a snapshot now."""
    from bootstrap_api.client import snapshots

    snapshots.create_snapshot(service, **arguments)


@snapshot.command("list")
@_cluster
@options.output
@with_service()
def list_snapshots(service: "Service", **arguments: Any) -> None:
    """Print the snapshots that are in the storage, oldest first."""
    from bootstrap_api.client import snapshots

    snapshots.list_snapshots(service, **arguments)


@snapshot.command("save")
@_cluster
@click.argument("name", type=NAME, required=False)
@click.option("--file", type=FILE, required=True, help="Where to write it, or `-` for standard output.")
@click.option("--keys", type=FILE, help="Also write the cluster's keys of that time there, as Secrets.")
@with_service()
def save_snapshot(service: "Service", **arguments: Any) -> None:
    """Write a snapshot, by default the latest, to a file that etcdutl reads."""
    from bootstrap_api.client import snapshots

    snapshots.save_snapshot(service, **arguments)


@snapshot.command("restore")
@_cluster
@click.argument("name", type=NAME, required=False)
@click.option(
    "--machine",
    "machines",
    type=NAME,
    multiple=True,
    help="A control plane that is left, if others are gone for good. Repeatable.",
)
@options.yes
@options.wait_for_operation
@with_service()
def restore_snapshot(service: "Service", **arguments: Any) -> None:
    """Put a snapshot, by default the latest, back on the control planes."""
    from bootstrap_api.client import snapshots

    snapshots.restore_snapshot(service, **arguments)


@click.command()
@_cluster
@options.timeout
@options.output
@with_service(attends=True)
def wait(service: "Service", **arguments: Any) -> None:
    """Show progress until all machines have joined and no operation runs.

    It exits with 1 at the first failed boot or operation, and prints that host's report.
    """
    from bootstrap_api.client.waiting import wait_for_cluster

    wait_for_cluster(service, **arguments)


@click.command()
@click.argument("cluster", type=NAME, required=False, shell_complete=options.complete_cluster)
@click.option("--reason", metavar="REASON", help="Only the machines with this reason.")
@click.option(
    "--all",
    "list_all",
    is_flag=True,
    help=f"List over {limits.MACHINES_IN_STATUS} machines, instead of counting by reason.",
)
@click.option("--check", is_flag=True, help="Exit with 1 if anything is failed, stuck or out of date.")
@options.output
@with_service("The default is every namespace.")
def status(service: "Service", **arguments: Any) -> None:
    """Print each cluster's machines, and why any has not joined.

    Where no kubeconfig is named, it reads the service's database, and needs no running server.
    """
    from bootstrap_api.client.clusters import print_status

    print_status(service, **arguments)


@click.command()
@_cluster
@click.option("--user", metavar="NAME", help="Sign it for this user, in place of an admin.")
@click.option("--group", "groups", metavar="NAME", multiple=True, help="A group of that user. Repeatable.")
@click.option(
    "--ttl", type=click.IntRange(1), metavar="SECONDS", help="How long it works. The default is 3600."
)
@options.output
@with_service()
def kubeconfig(service: "Service", **arguments: Any) -> None:
    """Print a kubeconfig for a workload cluster."""
    from bootstrap_api.client.clusters import print_kubeconfig

    print_kubeconfig(service, **arguments)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and names.

    \b
    In ~/.bashrc:  eval "$(bootstrap-api completion bash)"
    In ~/.zshrc:   eval "$(bootstrap-api completion zsh)"
    For fish:      bootstrap-api completion fish > ~/.config/fish/completions/bootstrap-api.fish
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, PROGRAM, "_BOOTSTRAP_API_COMPLETE", f"{shell}_source")
