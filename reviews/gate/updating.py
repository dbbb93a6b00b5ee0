"""Works through a repository's due gates: stores what each shows, and has the host told.

One worker at a time does this for a repository, and it works the gate out just before it writes. So retries and
messages that arrive out of order end on the newest state.
"""

import logging
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

from django.db.models import QuerySet
from django.utils import timezone

from reviews.approvals.models import Decision
from reviews.audit import log
from reviews.audit.events import Event
from reviews.database import release_connection
from reviews.gate.due import enqueue_writer, mark_due
from reviews.gate.models import Gate
from reviews.gate.recovery import recover_block
from reviews.gate.state import GateState, gate_of
from reviews.gate.statuses import SUCCESS_FIRST, UNKNOWN, last_written, tell_host
from reviews.hosts.protocol import HostError, Pull, StatusForbidden, Verdict
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.intake.polling import poll_soon
from reviews.jobs import locks
from reviews.jobs.backoff import LONGEST_BACKOFF_SECONDS, seconds_to_wait
from reviews.jobs.queue import note_progress
from reviews.pulls import lapses, lifecycle
from reviews.pulls.access import locked_for_step
from reviews.pulls.models import PullRequest, Review
from reviews.repositories import credentials
from reviews.repositories.models import Repository
from reviews.reviewing import revisions
from reviews.teams.models import SiteSettings

logger = logging.getLogger(__name__)

GATES_IN_TURN = 50  # Then other jobs have their turn, and a new message brings the worker back.
PAUSED_SECONDS = 5
Rank = Gate.Rank
WHEN_OPENING: dict[int, Rank] = {Rank.OWN_CHANGE: Rank.OWN_CHANGE_OPENS, Rank.BULK: Rank.BULK_OPENS}
LIFTED: dict[str, str] = {
    Verdict.APPROVE: "This approval, signed in Countersign, no longer applies to the pull request as it now is.",
    Verdict.REQUEST_CHANGES: "This request for changes was lifted in Countersign.",
}


def write_due_gates(repository_id: int) -> None:
    note_progress()
    with locks.thread_lock(f"gates:{repository_id}") as connection:
        if connection is None:
            return
        for _ in range(GATES_IN_TURN):
            due = _due(repository_id).select_related("pull__repository__team")
            # Within a rank, those that the host shows as open have the most to lose by waiting.
            if (gate := due.order_by("rank", SUCCESS_FIRST, "due_at", "pk").first()) is None:
                break
            _take_turn(gate)
    if _due(repository_id).exists():  # Asked after the lock is free, since a message that met it was dropped.
        enqueue_writer(repository_id)


def _due(repository_id: int) -> QuerySet[Gate]:
    return Gate.objects.filter(pull__repository=repository_id, due_at__lte=timezone.now())


def _take_turn(gate: Gate) -> None:
    if gate.unsure_until and gate.unsure_until <= timezone.now():
        gate.store(unsure_until=None)
    try:
        _write(gate)
    except HostError as error:
        logger.warning("Could not update the gate of %s: %s", gate.pull, error)
        _try_again(gate, seconds_to_wait(error, gate.delays), str(error))
    except Exception:
        logger.exception("Could not update the gate of %s", gate.pull)
        problem = f"The gate of #{gate.pull.number} met an unexpected error, which the posts worker has logged."
        _try_again(gate, LONGEST_BACKOFF_SECONDS, problem)


def _write(gate: Gate) -> None:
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
        with calling_as(Caller(is_background=_can_wait(gate, state))):
            if not (restored_at and pull.state != "merged" and recover_block(gate, state, restored_at)):
                _tell(gate, state, is_paused=site.posting_paused)
    finally:
        if pull.repository.is_gated and gate.rank < Rank.BULK:  # In bulk, they are all due anyway.
            mark_due(pull.repository, [each.pk for each in state.relatives if _is_outdated(each)])
        if pull.state == "open":
            _act_on(state)


def _act_on(state: GateState) -> None:
    """Does what the gate waits for that needs no lead, and takes back a request for a sign-off once it is open."""
    if state.awaits_examination:
        revisions.examine_soon(state.pull)
    if state.owed and state.review and state.review.has_diff:
        with locked_for_step(state.review) as review:
            if review.is_at_head and review.has_diff and lapses.excuse_without_code(review):
                mark_due(review.repository, [review.pull_id])
    if state.review and _asks_needlessly(state, state.review):
        with locked_for_step(state.review) as review:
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
    return gate.rank >= Rank.BULK and not (shows_success and state.status.state != "success")


def _note(gate: Gate, state: GateState | None) -> None:
    """Stores what lists show. A new reason also concerns those that are queued behind the pull request."""
    pull = gate.pull
    reason = state.reason.code if state and pull.repository.is_gated else ""
    if reason != gate.reason and pull.repository.capabilities.merge_queues:
        queued = Gate.objects.filter(pull__repository=pull.repository).exclude(queue_sha="")
        mark_due(pull.repository, queued.filter(queued_behind__contains=[pull.number]).values_list("pk", flat=True))
    if state and reason != gate.reason and state.reason.state == "success":
        # While it was shut its base was not watched, and may have been rewound.
        poll_soon(Repository.objects.filter(pk=pull.repository_id))
    if state:
        gate.store(reason=reason, review=state.review, approved_by=list(state.approved_by))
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


def _tell(gate: Gate, state: GateState, *, is_paused: bool) -> None:
    @cache
    def may_open() -> bool:
        rivals = _due(gate.pull.repository_id).filter(rank__lte=gate.rank).exclude(pk=gate.pk)
        return not is_paused and not (gate.rank in WHEN_OPENING and rivals.exists())

    must_lift = gate.pull.state == "open" and has_verdict_to_lift(gate, state)
    try:
        is_told = not _shows_statuses(gate.pull) or tell_host(gate, state.status, may_open)
    except StatusForbidden as refusal:
        credentials.report(gate.pull.repository, str(refusal), need="statuses")
        if must_lift and not is_paused:
            lift_verdicts(gate, state)  # The refusal may last, and a verdict must not stand for as long.
        raise
    if not is_told or (must_lift and is_paused):
        next_turn = _in(PAUSED_SECONDS) if is_paused else gate.due_at
        _finish(gate, next_turn, rank=WHEN_OPENING.get(gate.rank, gate.rank))
        return
    if must_lift:
        lift_verdicts(gate, state)
    if gate.error or gate.delays:
        gate.store(error="", delays=0)
    _finish(gate, gate.unsure_until, rank=gate.rank if gate.unsure_until else Rank.BULK)


def _in(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def _try_again(gate: Gate, seconds: float, error: str) -> None:
    gate.store(error=error, delays=gate.delays + 1)
    _finish(gate, _in(seconds), rank=gate.rank)


def _finish(gate: Gate, due_at: datetime | None, *, rank: int) -> None:
    """Sets the gate's next turn, unless it changed while we worked and so is due again."""
    unchanged = Gate.objects.filter(pk=gate.pk, changed_at=gate.changed_at)
    unchanged.update(due_at=due_at, rank=rank, confirmed_at=gate.confirmed_at)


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
