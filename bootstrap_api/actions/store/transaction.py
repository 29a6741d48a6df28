"""A request's transactions, in each of which a row is read once and written once, and the steps between."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar, cast
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from bootstrap_api.actions.store import history
from bootstrap_api.actions.store.context import Delivery, TopologyWork
from bootstrap_api.actions.store.locks import LockNotHeld, Scope, whole
from bootstrap_api.actions.store.statements import Key, Write, read_rows
from bootstrap_api.errors import NotFound
from bootstrap_api.exchange import Entry
from bootstrap_api.models import ApiObject, AuditRecord, DataOwner, Fleet, Machine, Operation, Row

R = TypeVar("R", bound=Row)
T = TypeVar("T")
A = TypeVar("A", bound=ApiObject)

# How many machines one write reconciles before it answers, besides those it names. Celery does the rest.
INLINE_MACHINES = 100
_FEW_KEYS = 16  # reading these by key is quicker than compiling a query for them


class AfterCommitStep(ABC):
    """Slow work that must not happen inside a transaction, such as making keys or dialling a cluster.

    A request has little time for steps and may drop them, so whoever adds one also sets a due time.
    """

    is_required = False  # the reply depends on it, so it runs even when the time for steps is over

    @abstractmethod
    def run(self, context: "WriteContext") -> Scope | None:
        """Does the slow work, and returns the lock that `record` needs, or None if there is no result."""

    def record(self, tx: "Transaction") -> None:
        """Stores the result in a new transaction. The store may have changed since the step was added."""
        raise NotImplementedError


S = TypeVar("S", bound=AfterCommitStep)


class WriteContext:
    """Lasts from a request's first transaction to its last."""

    def __init__(self, *, may_dial: bool = True) -> None:
        self.may_dial = may_dial  # False for Celery, which leaves workload clusters to the jobs
        self.added_operations: list[Operation] = []
        self.warnings: list[str] = []
        self.findings: set[str] = set()  # those of the warnings that come from the checks
        self.host_addresses: dict[tuple[UUID, str], str] = {}  # by cluster and address, the first Host
        self.deliveries: dict[UUID, Delivery] = {}
        self.topologies = TopologyWork()
        self.postponed: dict[UUID, ApiObject] = {}  # what its next transactions are to reconcile
        self.pending_steps: list[AfterCommitStep] = []
        self._steps: dict[type, dict[Hashable, AfterCommitStep]] = {}
        self._written: dict[tuple[type[Row], int], Row] = {}

    def add_step(self, key: Hashable, step: AfterCommitStep) -> bool:
        """Queues the step unless the request has had one of its class and key. Returns whether it did."""
        if is_new := self._steps.setdefault(type(step), {}).setdefault(key, step) is step:
            self.pending_steps.insert(0 if step.is_required else len(self.pending_steps), step)
        return is_new

    def find_steps(self, class_: type[S]) -> dict[Hashable, S]:
        """Returns the steps of the class by key, in the order of their adding, whether or not they ran."""
        return cast(dict[Hashable, S], self._steps.get(class_, {}))

    def is_host_calling(self, owner: DataOwner) -> bool:
        return owner.uid in self.deliveries and self.deliveries[owner.uid].to_host

    def remember(self, row: Row) -> None:
        self._written[type(row), row.id] = row

    def latest(self, row: R) -> R:
        """Returns the row as the request's last transaction left it."""
        return cast(R, self._written.get((type(row), row.id), row))


class Transaction:
    """`write_transaction()` makes one. One that is made directly holds no lock, and is only for reading."""

    def __init__(self, scope: Scope | None = None, context: WriteContext | None = None) -> None:
        self.scope = scope or Scope(frozenset())
        self.holds_namespace = scope is not None and not scope.config
        self.context = context or WriteContext()
        self.now = timezone.now()
        self.queued: dict[type[Row], dict[int, Any]] = defaultdict(dict)  # what is still to be reconciled
        self.audited: list[tuple[Entry, datetime]] = []  # what the caller has done, and when
        self.scheduled: dict[tuple[str, str, str], datetime] = {}  # the due times that jobs are to get
        self._results: dict[Hashable, Any] = {}
        self._by_key: dict[type, dict[tuple[Any, ...], Row | None]] = defaultdict(dict)
        self._by_id: dict[type[Row], dict[int, Row]] = defaultdict(dict)
        self._unsaved: dict[type[Row], dict[int, Row]] = defaultdict(dict)

    def read_once(self, read: Callable[..., T], *arguments: Hashable) -> T:
        """Returns what the first such call returned, for what this transaction will not change."""
        if (key := (read, *arguments)) not in self._results:
            self._results[key] = read(*arguments)
        return cast(T, self._results[key])

    def load(self, *keys: Key) -> None:
        """Reads the rows that are not known yet in few queries, for later calls of `get` and `find`."""
        known = self._by_key
        if not (wanted := [key for key in dict.fromkeys(keys) if key not in known[key.model]]):
            return
        read = _read_many if len(wanted) > _FEW_KEYS else read_rows
        for key, row in zip(wanted, read(wanted), strict=True):
            known[key.model].setdefault(key, row and self._adopt([row])[0])

    def find(self, model: type[R], **unique: Any) -> R | None:
        """Returns the row with these values of one of the model's `unique_keys`, or None."""
        key = model, tuple(unique), tuple(unique.values())
        if key not in (known := self._by_key[model]):
            self.load(Key(*key))
        row: Any = known[key]
        # This transaction may have given the row another key since.
        return row if row and unique.items() <= row.__dict__.items() else None

    def get(self, model: type[R], namespace: str, name: str) -> R | None:
        return self.find(model, namespace=namespace, name=name)

    def reload(self, seen: A) -> A | None:
        """Returns the object as it is now, or None if it is gone or another one has taken its name."""
        current = self.get(type(seen), seen.namespace, seen.name)
        return current if current and current.uid == seen.uid else None

    def preload(self, model: type[Row], namespace: str, names: Collection[str]) -> None:
        """Looks up many names in one query, for later calls of `get`."""
        self.load(*(key_of(model, namespace=namespace, name=name) for name in names))

    def require(self, model: type[R], namespace: str, name: str) -> R:
        if (row := self.get(model, namespace, name)) is None:
            where = f' in namespace "{namespace}"' if namespace else ""
            raise NotFound(f'{model.__name__} "{name}" not found{where}')
        return row

    def query(self, rows: QuerySet[R]) -> list[R]:
        """Runs a query that sees this transaction's own changes to its model."""
        self.flush(rows.model)
        return self._adopt(rows)

    def pick(self, rows: QuerySet[R]) -> list[R]:
        """Does what `query` does, for a few rows that the transaction's lock keeps from changing.

        It asks for their names, and reads those that are not known yet by key. Django takes longer to
        compile a query for all of a Machine's columns than these two take together.
        """
        self.flush(model := rows.model)
        found = list(rows.values_list("namespace", "name"))
        self.load(*(key_of(model, namespace=namespace, name=name) for namespace, name in found))
        return [row for key in found if (row := self.get(model, *key))]

    def first(self, model: type[R], **filters: Any) -> R | None:
        return next(iter(self.query(model._default_manager.filter(**filters)[:1])), None)

    def save(self, row: Row) -> None:
        """Has the row's changed columns written before the commit."""
        self._unsaved[type(row)][id(row)] = row
        known = self._by_key[type(row)]
        for key in _keys(row):
            known[key] = row

    def enqueue_reconcile(self, row: Row) -> None:
        """Has the object reconciled and saved before the commit."""
        self.queued[type(row)][id(row)] = row
        self.save(row)

    def enqueue_each(self, rows: QuerySet[R]) -> None:
        """Enqueues all of the rows, which must be few."""
        for row in self.pick(rows):
            self.enqueue_reconcile(row)

    def enqueue_after_commit(self, row: Machine | Fleet) -> None:
        """Has the object reconciled after the commit, in a transaction that holds the whole namespace."""
        row.due_at = self.now
        self.save(row)
        self.context.add_step(id(row), ReconcileLater(row))

    def enqueue_machines(self, machines: QuerySet[Machine], first_by: str = "-control_plane") -> None:
        """Enqueues the first few Machines, and makes the others due. Needs the whole namespace."""
        self.enqueue_all(machines.order_by(first_by, "id"))

    def enqueue_all(self, rows: QuerySet[R]) -> None:
        """Enqueues the first few rows, and makes the others due. Needs the whole namespace."""
        self.check_namespace_held()
        first = self.pick(rows[:INLINE_MACHINES])
        for row in first:
            self.enqueue_reconcile(row)
        if len(first) == INLINE_MACHINES:
            rows.exclude(id__in=[row.id for row in first]).update(due_at=self.now)

    def delete(self, row: Row) -> None:
        model = type(row)
        self._check_held(row)
        self._by_key[model].update(dict.fromkeys(_keys(row)))
        self._unsaved[model].pop(id(row), None)
        self.queued[model].pop(id(row), None)
        if row.id is not None:
            history.delete_row(row)

    def delete_all(self, rows: QuerySet[Any]) -> None:
        """Deletes the rows without loading them. Needs the whole namespace."""
        self.check_namespace_held()
        self.flush()
        if queued := {row.id: key for key, row in self.queued[rows.model].items()}:
            for id_ in rows.filter(id__in=queued).values_list("id", flat=True):
                del self.queued[rows.model][queued[id_]]
        history.delete_recorded(rows)
        self._by_key[rows.model].clear()

    def flush(self, *models: type[Row], records: Iterable[AuditRecord] = ()) -> None:
        """Writes the saved rows of these models, or of all. The records go in the same round trip."""
        rows = [
            row for model in models or list(self._unsaved) for row in self._unsaved.pop(model, {}).values()
        ]
        changes = [(row, row.changed_columns()) for row in rows]
        for row, changed in changes:
            if row.id is None or changed.keys() - {"due_at"}:  # anybody may ask for a row to be looked at
                self._check_held(row)
        writes = [Write(row, changed) for row, changed in changes if changed or row.id is None]
        history.write_recorded([*writes, *map(Write, records)])
        for row in rows:
            row.mark_stored()
            self._by_id[type(row)][row.id] = row
            self.context.remember(row)

    def check_namespace_held(self) -> None:
        """Fails, in the tests, unless this transaction has a namespace to itself."""
        if settings.CHECK_LOCKS and not self.holds_namespace:
            raise LockNotHeld("This write needs the whole namespace.")

    def _check_held(self, row: Row) -> None:
        if settings.CHECK_LOCKS:
            machines = cast(Iterable[Machine | None], self._by_key[Machine].values())
            if not self.scope.covers(row, filter(None, machines)):
                raise LockNotHeld(f"{type(row).__name__} {row} is outside {self.scope}.")

    def _adopt(self, rows: Iterable[R]) -> list[R]:
        adopted = [cast(R, self._by_id[type(row)].setdefault(row.id, row)) for row in rows]
        for row in adopted:
            for key in _keys(row):
                self._by_key[type(row)].setdefault(key, row)
        return adopted


@dataclass(eq=False)
class ReconcileLater(AfterCommitStep):
    """Reconciles an object for which the first transaction held too small a lock."""

    row: Machine | Fleet

    def run(self, context: WriteContext) -> Scope:
        return whole(self.row.namespace)

    def record(self, tx: Transaction) -> None:
        if current := tx.get(type(self.row), self.row.namespace, self.row.name):
            tx.enqueue_reconcile(current)


def key_of(model: type[Row], **unique: Any) -> Key:
    return Key(model, tuple(unique), tuple(unique.values()))


def _read_many(keys: Sequence[Key]) -> list[Any]:
    """Does what `read_rows` does, with one query for many keys of the same columns and namespace."""
    groups: dict[Hashable, list[Key]] = defaultdict(list)
    for key in keys:
        groups[key.model, key.columns, key.columns[0] == "namespace" and key.values[0]].append(key)
    few = [key for group in groups.values() if len(group) <= _FEW_KEYS for key in group]
    found: dict[tuple[Any, ...], Any] = dict(zip(few, read_rows(few), strict=True))
    for group in (group for group in groups.values() if len(group) > _FEW_KEYS):
        model, columns, _ = group[0]
        among = {f"{column}__in": {key.values[at] for key in group} for at, column in enumerate(columns)}
        for row in model._default_manager.filter(**among):
            found[model, columns, tuple(getattr(row, column) for column in columns)] = row
    return [found.get(key) for key in keys]


def _keys(row: Row) -> list[tuple[Any, ...]]:
    """Returns what equals each of the row's Keys, and is quicker to make."""
    read = row.__dict__.__getitem__
    return [(type(row), columns, tuple(map(read, columns))) for columns in row.unique_keys]
