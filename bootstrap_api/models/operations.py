"""An Operation: work that takes steps and disturbs a cluster."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NotRequired, TypedDict

from django.db import models

from bootstrap_api.models.base import ApiObject
from bootstrap_api.models.notes import ClusterContent, Note


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    BLOCKED = "Blocked"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


class StepStatus(TypedDict):
    """One item of `status.steps`."""

    name: str
    stage: int
    machine: NotRequired[str]
    host: NotRequired[str]  # if people know it by another name than its Machine's
    startedAt: NotRequired[str]
    finishedAt: NotRequired[str]  # without `startedAt` if it was skipped
    message: NotRequired[str]
    blocked: NotRequired[bool]  # it may need a person
    committed: NotRequired[bool]  # it is run even if the operation is cancelled, or fails on another host


class Ending(TypedDict):
    phase: str
    message: str


class Timer(TypedDict):
    seconds: float  # that had passed before `since`
    since: str | None  # None during a pause


class Cordon(TypedDict):
    node: str
    owner: str  # the Machine's UID, which the Node's annotation has too
    problem: NotRequired[str]  # why it could not be lifted


class Target(TypedDict):
    """What an Update is to change on one host."""

    goal: str  # the digest of what was wanted
    fields: dict[str, str]  # each with its kind of change


class Restoration(TypedDict):
    """What a Restore knows of its snapshot, and of the etcd that it makes."""

    isInPlace: bool
    size: int
    etcdVersion: str
    kubernetesVersion: str
    given: ClusterContent
    version: str  # the cluster's, before the restore
    bump: int
    revision: int  # whatever has a higher one was written after the restore
    members: dict[str, str]  # by Machine, as `--initial-cluster` has them
    silent: list[str]  # the Machines that are left out, and whose agents have not answered


class Operation(ApiObject):
    cluster_name = models.CharField(max_length=63, default="")
    type = models.CharField(max_length=63, default="")
    phase = models.CharField(max_length=12, default="")  # empty until it has a plan
    finished_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True, db_index=True)  # when it is next to be reconciled
    # The Machines that the gate has let it disturb, each with its group, and the group that it waits for.
    turns = models.JSONField(null=True)
    awaited_group = models.CharField(max_length=280, default="")

    planned_at = Note[str]("plannedAt")  # a retry sets it anew
    ending = Note[Ending]("ending")  # how it is to end, once it has reached a safe point
    timers = Note[dict[str, Timer]]("timers")  # by the number of a step that is running
    cordons = Note[dict[str, Cordon]]("cordons")  # by Machine, those that it may have set
    targets = Note[dict[str, Target]]("targets")  # of an Update, by Machine
    earlier_settings = Note[str]("earlierSettings")  # kube-proxy's, to which an Update can go back
    restoration = Note[Restoration]("restoration")

    class Meta(ApiObject.Meta):
        indexes = [
            models.Index(fields=["cluster_name", "namespace", "finished_at"], name="operation_cluster")
        ]

    @property
    def steps(self) -> Sequence[StepStatus]:
        """Within a stage, each Machine's steps are next to each other."""
        steps: list[StepStatus] = self.status.get("steps", [])
        return steps

    @property
    def steps_done(self) -> int:
        return sum("finishedAt" in step for step in self.steps)

    @property
    def message(self) -> str:
        return str(self.status.get("message", ""))

    @property
    def title(self) -> str:
        """How a message names it."""
        return f'Operation "{self.name}"'

    @property
    def job(self) -> str:
        return f"operation/{self.name}"
