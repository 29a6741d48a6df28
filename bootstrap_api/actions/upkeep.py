"""The store's own chores. Their times are columns, so neither a restart nor a second beat changes them."""

from datetime import timedelta

from django.contrib.sessions.models import Session
from django.db.models import Q
from django.utils import timezone

from bootstrap_api.actions import pruning
from bootstrap_api.actions.audit import prune_reads
from bootstrap_api.actions.events import prune_events
from bootstrap_api.actions.history import prune_history
from bootstrap_api.models import Store

_SWEEP_STEP = timedelta(seconds=5)  # an idle service need not write to its disk every second
PRUNE_INTERVAL = timedelta(minutes=5)


def note_sweep() -> None:
    _take_turn("swept_at", _SWEEP_STEP)


def prune_if_due() -> None:
    """Safe to repeat, and to cut short."""
    if _take_turn("pruned_at", PRUNE_INTERVAL):
        prune_history()
        prune_events()
        prune_reads()
        pruning.delete_in_batches(Session.objects.filter(expire_date__lt=timezone.now()))


def _take_turn(column: str, interval: timedelta) -> bool:
    now = timezone.now()
    # A time far ahead was written by a clock that has since been corrected.
    due = Store.objects.filter(~Q(**{f"{column}__range": (now - interval, now + interval)}))
    return due.exists() and bool(due.update(**{column: now}))  # looking takes no write lock on SQLite
