"""The `snapshot` commands, and `cluster reinitialize`."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from urllib3.exceptions import HTTPError

from bootstrap_api import limits
from bootstrap_api.atomic import replacing
from bootstrap_api.client.inventory import Inventory
from bootstrap_api.client.operations import start_operation
from bootstrap_api.client.output import confirm, print_exactly, print_json, tell, warn
from bootstrap_api.client.service import Json, Service
from bootstrap_api.errors import Refusal
from bootstrap_api.terminal import format_size, format_table

_READ_SECONDS = 1800  # the service checks all of a snapshot before it sends any


def create_snapshot(service: Service, cluster: str, wait: bool, timeout: int | None) -> None:
    status = start_operation(service, "Snapshot", cluster, (), wait, timeout)
    if wait:
        tell(status["steps"][0]["message"])


def list_snapshots(service: Service, cluster: str, output: str) -> None:
    listed = _list(service, cluster)
    if output == "json":
        print_json(listed)
    elif not listed["snapshots"]:
        service.read_status(cluster)  # which refuses a wrong name
        tell(f'Cluster "{cluster}" has no snapshot.')
    else:
        rows = [
            (
                *(each[key] for key in ("name", "takenAt", "kubernetesVersion", "etcdVersion")),
                *(format_size(each[key]) for key in ("size", "storedSize")),
                each["operation"],
            )
            for each in listed["snapshots"]
        ]
        heading = ("NAME", "TAKEN", "KUBERNETES", "ETCD", "SIZE", "STORED", "OPERATION")
        print_exactly(format_table([heading, *rows]) + "\n")


def save_snapshot(service: Service, cluster: str, name: str | None, file: str, keys: str | None) -> None:
    if "-" in (file, keys) and sys.stdout.isatty():
        raise Refusal("A snapshot holds every Secret. Redirect it, or name a file.")
    if keys and Path(keys).resolve() == Path(file).resolve():
        raise Refusal("--file and --keys must name two files.")
    name = name or _choose(service, cluster, None)["name"]
    for part, target in (("data", file), ("keys", keys)):
        if target:
            _download(service, service.locate("clusters", cluster, "snapshots", str(name), part), target)
    tell(f"Saved snapshot {name}. It is not encrypted, and holds every Secret of the cluster.")


def restore_snapshot(
    service: Service,
    cluster: str,
    name: str | None,
    machines: Sequence[str],
    yes: bool,
    wait: bool,
    timeout: int | None,
) -> None:
    chosen = _choose(service, cluster, name)
    left_out = f" Every control plane but {', '.join(machines)} is deleted." if machines else ""
    confirm(f'Take Cluster "{cluster}" back to {_describe(chosen)}? Later changes are lost.{left_out}', yes)
    if service.is_local and not Inventory.read(service, cluster).is_initialized:
        wait = False  # for a host that only `up` can set up
    start_operation(service, "Restore", cluster, machines, wait, timeout, snapshot=chosen["name"])


def reinitialize_cluster(
    service: Service, cluster: str, snapshot: str | None, empty: bool, yes: bool
) -> None:
    if empty and snapshot:
        raise Refusal("Give either --snapshot or --empty.")
    body, outcome = {"confirm": cluster}, "empty? Every host must be reinstalled"
    if not empty:
        chosen = _choose(service, cluster, snapshot, "To start it again without its objects, give --empty.")
        body["snapshot"] = chosen["name"]
        outcome = f"from {_describe(chosen)}? Every control plane must be reinstalled"
    confirm(f'Start Cluster "{cluster}" again, {outcome}.', yes)
    path = service.locate("clusters", cluster, "reinitialize")
    reply = service.call("POST", path, body=json.dumps(body).encode(), timeout=_READ_SECONDS).json()
    warn(*reply["warnings"])


def _choose(service: Service, cluster: str, name: str | None, *advice: str) -> Json:
    """Returns the named snapshot, or else the latest."""
    if not (found := [each for each in _list(service, cluster)["snapshots"] if name in (None, each["name"])]):
        which = f' "{name}" that can be used' if name else ""
        raise Refusal(f'Cluster "{cluster}" has no snapshot{which}.', *advice)
    return dict(found[-1])


def _describe(snapshot: Json) -> str:
    return f"snapshot {snapshot['name']} of {snapshot['takenAt']}"


def _list(service: Service, cluster: str) -> Json:
    listed = dict(service.call("GET", service.locate("clusters", cluster, "snapshots")).json())
    for warning in listed["warnings"]:
        warn(warning)
    return listed


def _download(service: Service, path: str, target: str) -> None:
    try:
        with _writing(target) as file:
            for chunk in service.call("GET", path, timeout=_READ_SECONDS, streams=True).stream(limits.MIB):
                file.write(chunk)
    except HTTPError:
        raise Refusal("The download was cut off. Read the service's log, and try again.") from None
    except OSError as error:
        raise Refusal(f"{target}: {error.strerror}") from None


@contextmanager
def _writing(target: str) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, and only its owner can read it."""
    if target == "-":
        yield sys.stdout.buffer
        sys.stdout.flush()
        return
    if (path := Path(target).resolve()).exists() and not path.is_file():
        raise Refusal(f"{target} is not a regular file. For standard output, give `-`.")
    with replacing(path, f".{path.name}.", keeps_owner=False) as file:
        yield file
