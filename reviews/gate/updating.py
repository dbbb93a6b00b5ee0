"""Brings a due gate up to date: stores what it shows, has the host told, and lifts a verdict that no longer stands.

One worker at a time does this for a repository, and it works the gate out just before it writes. So retries and
messages that arrive out of order end on the newest state.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial

from django.db import transaction
from django.utils import timezone

from reviews.approvals.models import Approval, Decision
from reviews.approvals.settling import lock_open
from reviews.audit import log
from reviews.audit.events import Event
from reviews.database import release_connection
from reviews.gate.due import Rank, mark_due
from reviews.gate.models import Gate
from reviews.gate.recovery import recover_block
from reviews.gate.state import GateState, gate_of
from reviews.gate.statuses import UNKNOWN, last_written, tell_host
from reviews.hosts.protocol import HostError, Pull, StatusForbidden, Verdict
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.jobs.queue import schedule
from reviews.pulls import lapses, lifecycle
from reviews.pulls.access import locked_for_step
from reviews.pulls.models import PullRequest, Review
from reviews.repositories import credentials
from reviews.teams.models import SiteSettings

logger = logging.getLogger(__name__)

PAUSED_SECONDS = 5
LONGEST_YIELD = timedelta(seconds=10)  # Or a steady flow of other gates would keep an approved change shut.
WHEN_OPENING: dict[int, Rank] = {
    Rank.OWN_CHANGE: Rank.OWN_CHANGE_OPENS,
    Rank.BULK_SHOWN_OPEN: Rank.BULK_OPENS,
    Rank.BULK: Rank.BULK_OPENS,
}
LIFTED: dict[str, str] = {
    Verdict.APPROVE: "This approval, signed in Countersign, no longer applies to the pull request as it now is.",
    Verdict.REQUEST_CHANGES: "This request for changes was lifted in Countersign.",
}


def update_gate(job: Job) -> None:
    gate = Gate.objects.filter(pk=job.subject_id).select_related("pull__repository__team").first()
    if gate is None:
        for pull in PullRequest.objects.filter(pk=job.subject_id):
            mark_due(pull.repository, [pull.pk], Rank(job.rank))  # That makes its row.
        return
    if gate.unsure_until and gate.unsure_until <= timezone.now():
        gate.store(unsure_until=None)
    if job.rank == Rank.OWN_CHANGE:
        _bring_opening_forward(job.line)
    try:
        _write(gate, job)
    except HostError as error:
        logger.warning("Could not update the gate of %s: %s", gate.pull, error)
        gate.store(error=str(error))
        _end_turn(gate, partial(job.back_off, error))
    except Exception:
        gate.store(error=f"The gate of #{gate.pull.number} met an unexpected error, which the posts worker has logged.")
        raise


def _bring_opening_forward(line: str) -> None:
    """Gives a gate that has yielded for long enough its rank back. It takes one row, and so cannot deadlock."""
    overdue = Job.objects.filter(line=line, rank=Rank.OWN_CHANGE_OPENS, due_at__lt=timezone.now() - LONGEST_YIELD)
    Job.objects.filter(pk__in=overdue.order_by("due_at").values("pk")[:1]).update(rank=Rank.OWN_CHANGE)


@transaction.atomic
def _end_turn(gate: Gate, set_next_turn: Callable[[], bool]) -> None:
    """The host is known to have the statuses only if nothing has put them in doubt while we worked."""
    if set_next_turn():
        gate.store(confirmed_at=gate.confirmed_at)


def _write(gate: Gate, job: Job) -> None:
    pull, site = gate.pull, SiteSettings.load()
    restored_at = site.restored_at if pull.repository.is_gated and gate.restore_seen != site.restored_at else None
    if pull.state != "open":
        _note(gate, None)
    try:
        state = gate_of(pull)
    except Exception:
        if _shows_statuses(pull) and not restored_at:
            with suppress(HostError):
                tell_host(gate, UNKNOWN, may_open=lambda: False)
        raise
    try:
        if pull.state == "open":
            _note(gate, state)
        with calling_as(Caller(is_background=Rank(job.rank).is_bulk and _can_wait(gate, state))):
            if not (restored_at and pull.state != "merged" and recover_block(gate, state, restored_at)):
                _tell(gate, job, state, is_paused=site.posting_paused)
    finally:
        if pull.repository.is_gated and not Rank(job.rank).is_bulk:  # In bulk, they are all due anyway.
            mark_due(pull.repository, [each.pk for each in state.relatives if _is_outdated(each)])
        if pull.state == "open":
            _act_on(state)


def _act_on(state: GateState) -> None:
    """Does what the gate waits for that needs no lead, and takes back a request for a sign-off once it is open."""
    if state.awaits_examination:
        owner = f"{state.pull.repository.api_url} examinations"
        schedule(Kind.EXAMINATION, f"{state.pull.pk} {state.pull.revision}", owner=owner, hastens=True)
    if state.owed and state.review and state.review.has_diff:
        with locked_for_step(state.review) as review:
            if review.is_at_head and review.has_diff and lapses.excuse_without_code(review):
                mark_due(review.repository, [review.pull_id])
    if state.review and _asks_needlessly(state, state.review):
        with locked_for_step(state.review) as review:
            list(lock_open(Approval.objects.filter(pk__in=[review.approval_id])))  # A lead may be signing it just now.
            is_untouched = not Decision.objects.filter(proposal__approval=review.approval_id).exists()
            if is_untouched and _asks_needlessly(gate_of(review.pull), review):
                review.change(left_findings_open=bool(review.pull.open_findings))
                lifecycle.end(review, Review.Status.CLEAN, "No sign-off is needed any more.")


def _asks_needlessly(state: GateState, review: Review) -> bool:
    is_open = state.reason.state == "success" and not state.override and state.pull.state == "open"
    return is_open and review.status == Review.Status.WAITING


def _shows_statuses(pull: PullRequest) -> bool:
    return pull.repository.is_gated and pull.repository.capabilities.statuses


def _can_wait(gate: Gate, state: GateState) -> bool:
    """Whether to leave the end of the host's quota alone, so that thousands of gates cannot spend it all."""
    shows_success = any(each and each.state == "success" for each in last_written(gate).values())
    return not (shows_success and state.status.state != "success")


def _note(gate: Gate, state: GateState | None) -> None:
    """Stores what lists show. A new reason also concerns those that are queued behind the pull request."""
    pull = gate.pull
    reason = state.reason.code if state and pull.repository.is_gated else ""
    if reason != gate.reason and pull.repository.capabilities.merge_queues:
        queued = Gate.objects.filter(pull__repository=pull.repository).exclude(queue_sha="")
        mark_due(pull.repository, queued.filter(queued_behind__contains=[pull.number]).values_list("pk", flat=True))
    if state and reason != gate.reason and state.reason.state == "success":
        # While it was shut its base was not watched, and may have been rewound.
        pull.repository.poll_soon()
    if state:
        changed_at = gate.changed_at if reason == gate.reason else timezone.now()
        gate.store(reason=reason, changed_at=changed_at, review=state.review, approved_by=list(state.approved_by))
    else:
        gate.store(reason=reason, queue_sha="")


def _is_outdated(relative: PullRequest) -> bool:
    if relative.state != "open":
        return False
    try:
        code = gate_of(relative).reason.code
    except Exception:
        return True  # Its own turn reports the error.
    return not Gate.objects.filter(pull=relative, reason=code).exists()


def _tell(gate: Gate, job: Job, state: GateState, *, is_paused: bool) -> None:
    may_open = cache(lambda: not (is_paused or _must_yield(gate, job)))
    must_lift = gate.pull.state == "open" and has_verdict_to_lift(gate, state)
    try:
        is_told = not _shows_statuses(gate.pull) or tell_host(gate, state.status, may_open)
    except StatusForbidden as refusal:
        credentials.report(gate.pull.repository, str(refusal), need="statuses")
        if must_lift and not is_paused:
            lift_verdicts(gate, state)  # The refusal may last, and a verdict must not stand for as long.
        raise
    if not is_told or (must_lift and is_paused):
        rank = WHEN_OPENING.get(job.rank, job.rank)
        _end_turn(gate, partial(job.again, PAUSED_SECONDS if is_paused else 0, rank=rank))
        return
    if must_lift:
        lift_verdicts(gate, state)
    if gate.error:
        gate.store(error="")
    if gate.unsure_until:
        _end_turn(gate, partial(job.again, (gate.unsure_until - timezone.now()).total_seconds()))
    else:
        _end_turn(gate, job.finish)


def _must_yield(gate: Gate, job: Job) -> bool:
    """Whether a gate that opens should wait for others that may shut."""
    now = timezone.now()
    is_overdue = job.rank == Rank.OWN_CHANGE and gate.changed_at < now - LONGEST_YIELD
    if is_overdue or job.rank not in WHEN_OPENING:
        return False
    rivals = Job.objects.filter(line=job.line, due_at__lte=now, rank__lt=WHEN_OPENING[job.rank])
    return rivals.exclude(pk=job.pk).exists()


def has_verdict_to_lift(gate: Gate, state: GateState) -> bool:
    if any(each.status == Review.Status.POSTING for each in state.reviews):
        return False  # That post may bring the verdict that replaces this one, and marks the gate due when it ends.
    return bool(_outdated(state) or (gate.recovered_review and not state.is_blocked))


def lift_verdicts(gate: Gate, state: GateState) -> None:
    row = gate.pull
    for review in _outdated(state):
        _lift(gate, review.as_reviewed, review.posted_id, review.host_verdict)
        with log.atomic():
            verdict = review.host_verdict
            review.change(host_verdict="")
            log.record(Event.VERDICT_LIFTED, about=review.about, verdict=verdict, host_review=review.posted_id)
    if (host_review := gate.recovered_review) and not state.is_blocked:
        verdict = Verdict.REQUEST_CHANGES.value
        _lift(gate, Pull(row.ref, "open", row.head_sha, "", row.title, url=row.url), host_review, verdict)
        with log.atomic():
            gate.store(recovered_review="")
            log.record(Event.VERDICT_LIFTED, about=row.about, verdict=verdict, host_review=host_review)


def _lift(gate: Gate, pull: Pull, host_review: str, verdict: str) -> None:
    host = gate.pull.repository.host()
    release_connection()
    host.lift_verdict(pull, host_review, LIFTED[verdict])


def _outdated(state: GateState) -> list[Review]:
    stands = {Verdict.APPROVE: state.is_approved or _may_be_carried(state), Verdict.REQUEST_CHANGES: state.is_blocked}
    return [each for each in state.reviews if each.host_verdict and not stands[Verdict(each.host_verdict)]]


def _may_be_carried(state: GateState) -> bool:
    """Whether the revision is about to be examined, and may turn out to be the change that was approved."""
    if state.is_blocked or (state.revision and state.revision.is_examined):
        return False
    is_drafting = state.review is not None and state.review.status in (Review.Status.QUEUED, Review.Status.DRAFTING)
    return state.awaits_examination or is_drafting
