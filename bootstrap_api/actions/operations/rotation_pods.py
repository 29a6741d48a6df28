"""The steps of RotateKeys that bring pods, and Secrets with tokens, to the new keys.

Most programs read the CA only at their start, and some their token too. So pods are restarted once, when
new ones get both CAs and a new token, and before any API server shows a certificate of the new CA.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from bootstrap_api import pki
from bootstrap_api.actions.clusters.certificates import load_key_pair
from bootstrap_api.actions.operations.rotation_hosts import RENEW_KUBELET
from bootstrap_api.actions.operations.work import Blocked, NotYet, Work
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import name_some
from bootstrap_api.names import Purpose
from bootstrap_api.workload import drain, trust
from bootstrap_api.workload.trust import Client

_NAMED = 5
_AT_ONCE = 10  # evictions in one try
_REREADING = timedelta(seconds=75)  # client libraries read the token's file once a minute
_STALL_SECONDS = 300
_SETTLING_SECONDS = 60  # after that, a missing pod was scaled away, and an unready one is broken


def quote_some(items: Iterable[object]) -> str:
    return name_some(sorted(f'"{item}"' for item in items), _NAMED)


def describe_chores(work: Work) -> str:
    """Returns what only the operator can do, besides handing out kubeconfigs."""
    secrets = trust.list_token_secrets(work.api)
    left = [each.pod for each in trust.list_clients(work.api, secrets) if not each.owner]
    sentences = [
        left and f"Pods will be restarted, but not {quote_some(left)}: restart those that call the API.",
        secrets and f"The Secrets {quote_some(secrets)} will get new tokens, which ends any copy of the old.",
    ]
    return " ".join(each for each in sentences if each)


def read_signer(work: Work, purpose: Purpose) -> str:
    return pki.split_bundle(load_key_pair(Transaction(), work.cluster, purpose, with_key=False).certificate)[
        0
    ]


def renew_tokens(work: Work) -> None:
    key_id = pki.find_token_key_id(read_signer(work, Purpose.SERVICE_ACCOUNT))
    old = [each for each in trust.list_token_secrets(work.api) if each.key_id != key_id]
    if frozen := [each for each in old if each.is_immutable and each.key_id is not None]:
        raise Blocked(f"The tokens in the immutable Secrets {quote_some(frozen)} would end. Make those anew.")
    if old := [each for each in old if not each.is_immutable]:
        for secret in (each for each in old if each.key_id is not None):
            trust.clear_token(work.api, secret)
        wait = Blocked if work.seconds_spent > _STALL_SECONDS else NotYet
        raise wait(f"The controller manager has yet to put new tokens into {quote_some(old)}.", seconds=1)


def await_spared_pods(work: Work) -> None:
    """A pod that is not restarted has had a new token since its kubelet's step, and must read it again."""
    ends = (step["finishedAt"] for step in work.operation.steps if step["name"] == RENEW_KUBELET.name)
    left = max((datetime.fromisoformat(end) + _REREADING - timezone.now() for end in ends), default=None)
    if left and left > timedelta() and any(not each.owner for each in trust.list_clients(work.api, ())):
        message = "The pods that were not restarted are given a minute to read their new tokens."
        raise NotYet(message, seconds=left.total_seconds())


def restart_pods(work: Work) -> None:
    clients, now = trust.list_clients(work.api, trust.list_token_secrets(work.api)), work.seconds_spent
    # The latest pod of the first try marks the old ones, whatever the service's own clock says.
    latest = work.job.progress.setdefault("latestPod", max((each.created_at for each in clients), default=0))
    evictions = work.job.progress.setdefault("evictions", {})  # by workload, the last one's time and its size
    workloads = defaultdict[str, list[Client]](list)
    for client in clients:
        workloads[client.owner].append(client)
    old = [
        each for each in clients if each.owner and each.created_at <= latest and not each.pod.is_terminating
    ]
    if not old:
        return
    behind = trust.list_distrusting_namespaces(work.api, read_signer(work, Purpose.CA))
    obstacles, room = [f'namespace "{name}" lacks the new CA' for name in behind], _AT_ONCE
    for owner in dict.fromkeys(each.owner for each in old if each.pod.namespace not in behind):
        pods, (evicted_at, size) = workloads[owner], evictions.get(owner, (0, 0))
        size *= now - evicted_at < _SETTLING_SECONDS
        chosen, awaited = choose_pods(pods, latest, size, has_settled=now > _SETTLING_SECONDS)
        obstacles += [f'pod "{pod}" is {"ending" if pod.is_terminating else "not ready"}' for pod in awaited]
        for pod in chosen[:room]:
            if refusal := drain.evict_pod(work.api, pod):
                obstacles.append(f'pod "{pod}" stays, since {refusal}')
                break
            evictions[owner], room = (now, max(size, sum(not c.pod.is_terminating for c in pods))), room - 1
    message = "; ".join([f"Pods yet to be restarted: {len(old)}", *obstacles[:_NAMED]]) + "."
    if now - max((time for time, _ in evictions.values()), default=0) > _STALL_SECONDS:
        raise Blocked(
            f"{message} Repair that, delete the old pods yourself, or label them {drain.LABEL}=skip."
        )
    raise NotYet(message)


def choose_pods(
    pods: Sequence[Client], latest: float, size: int, *, has_settled: bool
) -> tuple[list[drain.Pod], list[drain.Pod]]:
    """Returns which of one workload's old pods may go now, and the pods that the others wait for.

    A tenth of them may be away, or one. `size` is how many it is to have, if that is known. An old pod may be
    unready from its kubelet's restart. One that stays so goes last, since its successor may never be ready.
    """
    live = [each for each in pods if not each.pod.is_terminating]
    ending = [each.pod for each in pods if each.pod.is_terminating]
    unready = [c.pod for c in live if not c.is_ready and (c.created_at > latest or not has_settled)]
    old = [each for each in live if each.created_at <= latest]
    serving = [each.pod for each in old if each.is_ready]
    if has_settled and not serving:
        return [each.pod for each in old], []
    room = max(1, len(live) // 10) - len(unready) - max(len(ending), size - len(live))
    return serving[: max(room, 0)], unready + ending
