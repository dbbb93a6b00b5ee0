"""Tells the host what each due gate shows, and lifts a verdict there that no longer stands here.

One worker at a time does this for a repository, and it works the gate out just before it writes. So retries and
messages that arrive out of order end on the newest state.
"""

import logging
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from reviews.audit import log
from reviews.audit.events import Event
from reviews.database import release_connection
from reviews.hosts.protocol import CommitStatus, HostError, StatusForbidden, Verdict
from reviews.jobs import note_progress
from reviews.pulls import credentials
from reviews.pulls.gate.asking import act_on
from reviews.pulls.gate.due import mark_due
from reviews.pulls.gate.reasons import STRICTNESS
from reviews.pulls.gate.state import GateState, gate_of, strictest
from reviews.pulls.models import Gate, PullRequest
from reviews.pulls.workers import locks
from reviews.pulls.workers.backoff import seconds_to_wait
from reviews.teams.models import SiteSettings

logger = logging.getLogger(__name__)

GATES_IN_TURN = 25  # Then the worker is free for others, and the scheduler sends the next message.
PAUSED_SECONDS = 5
LIFTED: dict[str, str] = {
    Verdict.APPROVE: "This approval, signed in Countersign, no longer applies to the pull request as it now is.",
    Verdict.REQUEST_CHANGES: "This request for changes was lifted in Countersign.",
}


def write_due_gates(repository_id: int) -> None:
    gates = Gate.objects.filter(pull__repository=repository_id).select_related("pull__repository__team")
    note_progress()
    with locks.thread_lock(f"gates:{repository_id}") as connection:
        for _ in range(GATES_IN_TURN if connection else 0):
            gate = gates.filter(due_at__lte=timezone.now()).order_by("due_at").first()
            if gate is None:
                return
            _write(gate)


def _write(gate: Gate) -> None:
    pull = gate.pull
    if pull.state != "open":
        _note_reason(gate, "")
        _finish(gate, None, sent="", error="", queue_sha="")
        return
    state = gate_of(pull)
    act_on(state)
    _note_reason(gate, state.reason.code if pull.repository.is_gated else "", review=state.review)
    if SiteSettings.load().posting_paused:
        _finish(gate, _in(PAUSED_SECONDS))
        return
    try:
        try:
            _send_status(gate, state)
        except StatusForbidden as refusal:
            credentials.report(pull.repository, str(refusal), need="statuses")
            _lift_verdicts(state)  # The refusal may last, and a verdict must not stand for as long.
            raise
        _lift_verdicts(state)
    except HostError as error:
        logger.warning("Could not update the gate of %s: %s", pull, error)
        _finish(gate, _in(seconds_to_wait(error, gate.delays)), error=str(error), delays=gate.delays + 1)
    else:
        _finish(gate, gate.unsure_until, error="", delays=0)


def _note_reason(gate: Gate, reason: str, **columns: Any) -> None:
    """Stores the reason. A new one also concerns those that are queued behind the pull request."""
    pull = gate.pull
    if reason != gate.reason and pull.repository.capabilities.merge_queues:
        queued = Gate.objects.filter(pull__repository=pull.repository).exclude(queue_sha="")
        mark_due(pull.repository, queued.filter(queued_behind__contains=[pull.number]).values_list("pk", flat=True))
    _store(gate, reason=reason, **columns)


def _in(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def _store(gate: Gate, **columns: Any) -> None:
    Gate.objects.filter(pk=gate.pk).update(**columns)


def _finish(gate: Gate, due_at: datetime | None, **columns: Any) -> None:
    """Sets the gate's next turn, unless it changed while we worked and so is due again."""
    if columns:
        _store(gate, **columns)
    Gate.objects.filter(pk=gate.pk, changed_at=gate.changed_at).update(due_at=due_at)


def sharing_commit(pull: PullRequest) -> QuerySet[PullRequest]:
    """The other open pull requests with this head. A status belongs to the commit, so they all show the same one."""
    return pull.repository.pulls.filter(state="open", head_sha=pull.head_sha).exclude(pk=pull.pk)


def _send_status(gate: Gate, own: GateState) -> None:
    pull, repository = gate.pull, gate.pull.repository
    if not (repository.is_gated and repository.capabilities.statuses):
        gate.unsure_until = None
        return
    others = list(sharing_commit(pull))
    status = strictest([own, *map(gate_of, others)]).status
    statuses = {pull.head_sha: status}
    if gate.queue_sha:
        statuses[gate.queue_sha] = _in_queue(gate, status)
    if gate.sent == _as_text(statuses):
        return
    # A write that went unanswered may arrive after this one, so this one is repeated when that can no longer happen.
    if gate.unsure_until and gate.unsure_until <= timezone.now():
        gate.unsure_until = None
    Gate.objects.filter(pull__in=[pull, *others]).update(sent="")
    _store(gate, unsure_until=_in(settings.POST_QUIET_SECONDS))
    host = repository.host()
    release_connection()
    for sha, shown in statuses.items():
        host.set_status(sha, shown, pull.ref.head_ref)
    _store(gate, sent="" if gate.unsure_until else _as_text(statuses), unsure_until=gate.unsure_until)


def _in_queue(gate: Gate, own: CommitStatus) -> CommitStatus:
    """A queue's commit answers for every pull request that it holds, since merging it merges them all."""
    ahead = gate.pull.repository.pulls.filter(number__in=gate.queued_behind).exclude(state="merged")
    worst = strictest(map(gate_of, ahead)) if ahead else None
    if worst is None or STRICTNESS[worst.reason.state] <= STRICTNESS[own.state]:
        return own
    return replace(worst.status, description=f"#{worst.pull.number} is ahead in the queue. {worst.reason.description}")


def _as_text(statuses: dict[str, CommitStatus]) -> str:
    return " ".join(f"{sha} {status.state} {status.url} {status.description}" for sha, status in statuses.items())


def _lift_verdicts(history: GateState) -> None:
    stands = {Verdict.APPROVE: history.is_approved, Verdict.REQUEST_CHANGES: history.is_blocked}
    for review in history.reviews:
        if not review.host_verdict or stands[Verdict(review.host_verdict)]:
            continue
        if any(each.status == each.Status.POSTING for each in history.reviews):
            return  # That post may bring the verdict that replaces this one, and marks the gate due when it ends.
        host, verdict = review.repository.host(), review.host_verdict
        release_connection()
        host.lift_verdict(review.as_reviewed, review.posted_id, LIFTED[verdict])
        with log.atomic():
            review.change(host_verdict="")
            log.record(Event.VERDICT_LIFTED, about=review.about, verdict=verdict, host_review=review.posted_id)
