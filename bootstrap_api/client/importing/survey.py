"""Reads a cluster through SSH: its objects from one control plane, and then every Node's host."""

import base64
import json
import shlex
from collections.abc import Collection, Mapping, Sequence

from bootstrap_api.client.importing import kubelet, sources, static_pods
from bootstrap_api.client.importing.facts import LISTS, NODES, ClusterFacts, HostFacts, HostFile
from bootstrap_api.client.importing.keys import list_key_files
from bootstrap_api.client.ssh.connection import SshError
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.errors import Refusal
from bootstrap_api.render.profile.programs import read_template
from bootstrap_api.schema.hosts.destinations import parse_destination, ssh_destination

_SECONDS = 180
_ADDRESSES = ("InternalIP", "ExternalIP")


def survey_cluster(
    ssh: SshHosts, destinations: Sequence[str], known: Mapping[str, str], without: Collection[str]
) -> ClusterFacts:
    """`known` has a destination for some Nodes. Raises a Refusal that names every host with a problem."""
    given, problems = _survey(ssh, destinations)
    _refuse([f"{destination}: {problem}" for destination, problem in problems.items()])
    if not (plane := next((host for host in given if host.is_control_plane), None)):
        raise Refusal("None of these hosts runs a kubeadm control plane. Give --ssh for one that does.")
    _refuse_failures(_run(ssh, {plane.ssh: "\n".join(f"get {path}" for path in LISTS)}, [plane]))
    facts = ClusterFacts({path: json.loads(plane.said.pop(path))["items"] or [] for path in LISTS})
    nodes = select_nodes(facts, without)
    found: dict[str, HostFacts] = {}
    for host in given:
        if not (node := next((each for each in nodes if _is_host_of(host, each)), None)):
            raise Refusal(
                f"{host.ssh} is the host of no Node that is being imported, or its kubelet is down."
            )
        host.node = node.node
        found.setdefault(node.name, host)
    found |= _find_others(ssh, [each for each in nodes if each.name not in found], plane, known)
    facts.hosts = [found[node.name] for node in nodes]
    scripts = {host.ssh: _ask_for_more(facts, host) for host in facts.hosts}
    _refuse_failures(_run(ssh, scripts, facts.hosts))
    return facts


def select_nodes(facts: ClusterFacts, without: Collection[str]) -> list[HostFacts]:
    nodes = sorted(map(HostFacts, facts.lists[NODES]), key=lambda node: node.name)
    for name in set(without) - {node.name for node in nodes}:
        raise Refusal(f'--without: the cluster has no Node "{name}".')
    return [node for node in nodes if node.name not in without]


def _find_others(
    ssh: SshHosts, nodes: list[HostFacts], example: HostFacts, known: Mapping[str, str]
) -> dict[str, HostFacts]:
    """Tries each Node's destinations in turn, until the host that answers is that Node's."""
    guesses = {node.name: _guess_destinations(node, example, known.get(node.name)) for node in nodes}
    found, said = dict[str, HostFacts](), {node.name: list[str]() for node in nodes}
    while tries := [(n, guesses[n.name].pop(0)) for n in nodes if n.name not in found and guesses[n.name]]:
        reached, problems = _survey(ssh, [destination for _, destination in tries])
        for node, destination in tries:
            if host := next((h for h in reached if h.ssh == destination and _is_host_of(h, node)), None):
                host.node, found[node.name] = node.node, host
            else:
                problem = problems.get(destination, "It is another host, or its kubelet is down.")
                said[node.name].append(f"{destination}: {problem}")
    lines = [
        f"Node {name}: {' '.join(said[name]) or 'It has no address.'}" for name in said if name not in found
    ]
    _refuse(lines, "Give --ssh DEST for each of these Nodes, or leave it out with --without NODE.")
    return found


def _guess_destinations(node: HostFacts, example: HostFacts, known: str | None) -> list[str]:
    """The example's user and port, first at the kind of address that the example has."""
    user, place, port = parse_destination(example.ssh)
    kinds = [kind for kind in _ADDRESSES if place in example.list_addresses(kind)]
    places = (
        node.list_addresses(*kinds, *_ADDRESSES) if kinds else [node.name, *node.list_addresses(*_ADDRESSES)]
    )
    login, form = f"{user}@" * bool(user), "{}{}" if port == 22 else "ssh://{}{}:{}"
    guesses = [*filter(None, [known]), *(form.format(login, each, port) for each in places)]
    return [each for each in dict.fromkeys(guesses) if not ssh_destination(each)]


def _is_host_of(host: HostFacts, node: HostFacts) -> bool:
    """Hosts that were cloned may share a machine id, and containers a boot id."""
    return (host.said["machine-id"], host.said["boot-id"]) == (
        node.info.get("machineID"),
        node.info.get("bootID"),
    )


def _ask_for_more(facts: ClusterFacts, host: HostFacts) -> str:
    """Returns the calls for what its first answers have named."""
    paths, calls = [*kubelet.list_named_files(host), *sources.list_key_files(host)], []
    if host.is_control_plane:
        paths += [static_pods.locate_certificate(facts), *list_key_files(facts)]
        paths += static_pods.list_named_files(facts, host)
        calls.append(shlex.join(["render_static_pods", *static_pods.describe_rendering(facts, host)]))
    return "\n".join([shlex.join(["send", *paths]), *calls])


def _survey(ssh: SshHosts, destinations: Sequence[str]) -> tuple[list[HostFacts], dict[str, str]]:
    """Returns the hosts that have answered, and what is wrong with the other destinations."""
    ssh.connect(destinations)
    problems = {each: str(ssh.failed[each]) for each in destinations if each in ssh.failed}
    hosts = [HostFacts({}, each) for each in dict.fromkeys(destinations) if each not in problems]
    problems |= _run(ssh, {host.ssh: "survey_host" for host in hosts}, hosts)
    return [host for host in hosts if host.ssh not in problems], problems


def _run(ssh: SshHosts, calls: Mapping[str, str], hosts: Sequence[HostFacts]) -> dict[str, str]:
    """Adds what each host prints to its facts. Returns the failures by destination."""
    program, failures = read_template("../import/survey.sh"), {}
    outputs = ssh.for_each(
        lambda connection: (
            connection.run(program + calls[connection.destination], timeout=_SECONDS)
            if connection.destination in calls
            else ""
        )
    )
    for host in hosts:
        if isinstance(output := outputs[host.ssh], SshError):
            failures[host.ssh] = str(output)
        else:
            _read_output(host, output)
    return failures


def _read_output(host: HostFacts, output: str) -> None:
    def decode(word: str) -> str:
        return base64.b64decode(word).decode(errors="replace")

    for line in output.splitlines():
        match line.split(" "):
            case ["fact", name, text]:
                host.said[name] = decode(text)
            case ["file", path, mode, owner, content]:
                data = None if content == "-" else base64.b64decode(content)
                host.files[decode(path)] = HostFile(data, int(mode, 8), owner)


def _refuse_failures(failures: Mapping[str, str]) -> None:
    _refuse([f"{destination}: {problem}" for destination, problem in failures.items()])


def _refuse(problems: Sequence[str], *advice: str) -> None:
    if problems:
        raise Refusal("Nothing was imported.", *(f"  {' '.join(each.split())}" for each in problems), *advice)
