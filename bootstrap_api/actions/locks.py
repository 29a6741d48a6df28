"""Who may write at the same time.

A write holds its namespace alone, so no rule between objects can be raced. The exception is the busy
path: work on one worker shares the namespace and holds only that machine's config name, so a rack
registers in parallel. SQLite needs neither, as it runs one write at a time.
"""

import hashlib
from dataclasses import dataclass

from django.db import connection

from bootstrap_api.models import Joiner, Machine


@dataclass(frozen=True)
class Scope:
    namespaces: frozenset[str]
    config: str = ""  # when set, the one namespace is shared and only this name is held


def whole(*namespaces: str) -> Scope:
    return Scope(frozenset(namespaces))


def one_worker(namespace: str, config: str) -> Scope:
    return Scope(frozenset([namespace]), config)


def scope_of(machine: Joiner) -> Scope:
    if not isinstance(machine, Machine) or machine.control_plane or not machine.config_name:
        return whole(machine.namespace)
    return one_worker(machine.namespace, machine.config_name)


def lock(scope: Scope) -> None:
    """Held until commit. Namespaces come first and in one order, so two writes cannot deadlock."""
    if connection.vendor != "postgresql":
        return
    keys = sorted(map(_key, scope.namespaces))
    with connection.cursor() as cursor:
        if scope.config:
            name = _key(f"{min(scope.namespaces)}/{scope.config}")
            cursor.execute(
                "SELECT pg_advisory_xact_lock_shared(%s), pg_advisory_xact_lock(%s)", [*keys, name]
            )
        else:
            cursor.execute("SELECT pg_advisory_xact_lock(key) FROM unnest(%s::bigint[]) AS key", [keys])


def hold_classes() -> None:
    """For work on a ClusterClass that other namespaces may see. Held until commit.

    It is one lock for all classes, and comes after the namespaces, so that no two writes can deadlock.
    """
    lock(Scope(frozenset(["/classes"])))  # no namespace can have this name


def _key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)
