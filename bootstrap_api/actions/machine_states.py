"""Sorts machines into a few states, by two columns that one index holds."""

from typing import Any

from django.db.models import Case, Q, QuerySet, Value, When
from django.utils import timezone

from bootstrap_api.actions.machine_status import SILENCE, WAITING_FOR_BOOT
from bootstrap_api.actions.tokens import WAITING_FOR_TOKEN
from bootstrap_api.actions.turns import WAITING_FOR_TURN
from bootstrap_api.models import Machine

WAITING_FOR_NODE = "WaitingForNode"

# These end with nothing done to the machine itself. A reason that is named nowhere here needs a person.
_PASSING = (
    "",
    "Paused",
    "GeneratingCertificates",
    "WaitingForControlPlane",
    WAITING_FOR_TOKEN,
    WAITING_FOR_TURN,
)


def state_rules() -> dict[str, Q]:
    """Exactly one holds for each machine."""
    awaited, overdue = Q(reason=WAITING_FOR_NODE), timezone.now() - SILENCE
    named = (*_PASSING, WAITING_FOR_BOOT, WAITING_FOR_NODE, "BootFailed", "NodeJoined")
    return {
        "failed": Q(reason="BootFailed"),
        "stuck": ~Q(reason__in=named) | (awaited & Q(served_at__lt=overdue)),
        "waiting": Q(reason__in=_PASSING),
        "ready": Q(reason=WAITING_FOR_BOOT) | (awaited & Q(served_at=None)),
        "booting": awaited & Q(served_at__gte=overdue),
        "joined": Q(reason="NodeJoined"),
    }


def with_state(machines: QuerySet[Machine]) -> QuerySet[Any]:
    return machines.annotate(state=Case(*(When(rule, Value(state)) for state, rule in state_rules().items())))
