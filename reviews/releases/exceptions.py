"""An exception stays open until it is approved after the fact, explained, or found to be an approved merge."""

from contextlib import suppress
from typing import Any

from reviews.approvals import rights
from reviews.approvals.ceremony import Ceremony, exception_demand, fingerprint_in
from reviews.approvals.choices import reason_for_the_record
from reviews.approvals.models import Decision
from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Conflict, Forbidden, NotFound
from reviews.gate.signatures import Signatures
from reviews.gate.state import CLOCK_STEP
from reviews.hosts.mirror.fetching import CommitGone
from reviews.hosts.protocol import Pull, Verdict
from reviews.jobs.models import Job
from reviews.pulls import contributors, lifecycle
from reviews.pulls.access import all_reviews, locked
from reviews.pulls.history import COMPLETE, History
from reviews.pulls.models import Merge, PullRequest, Review
from reviews.pulls.rounds import PORTAL_SOURCE, approvals_in, rounds_of, verdict_draft, verdict_of
from reviews.releases.facts import about, closure_facts
from reviews.releases.models import DIRECT_PUSH, Closure, Landing, open_exceptions
from reviews.releases.spans import Span, merge_base_as_read
from reviews.repositories import histories
from reviews.repositories.access import lock_repository, may_read_repository
from reviews.repositories.models import Repository
from reviews.reviewing.actions import require_may_request
from reviews.reviewing.pausing import open_signing_round
from reviews.teams.access import role_in
from reviews.teams.models import Role, User

How = Closure.How


def get_landing(user: User, repository_id: int, sha: str) -> Landing:
    """Of the commit. Another team's answers like a missing one."""
    found = Landing.objects.filter(repository=repository_id, commits__sha=sha.lower())
    for landing in found.select_related("repository__team", "closure__reason", "merge__pull", "pull"):
        if may_read_repository(user, landing.repository):
            return landing
    raise NotFound("That commit is not on record.")


def note_opened(landing: Landing, *, may_review: bool) -> None:
    """Call it in the transaction that records the exception. No model reads it unasked where none reads changes so."""
    repository, pull = landing.repository, _pull_of(landing)
    if landing.outcome == Merge.Outcome.OVERRIDDEN and landing.merge:
        for override in landing.merge.pull.overrides.filter(head_sha=landing.merge.head_sha).order_by("-pk")[:1]:
            people = {"user": override.user, "closed_by": [override.decided_by]}
            is_independent = contributors.is_independent(pull, override.user)
            _close(
                Closure(landing=landing, how=How.OVERRIDDEN, is_independent=is_independent, **people), override.reason
            )
            return
    is_free = not pull.reviews.filter(status__in=Review.UNDER_WAY).exists()
    if may_review and is_free and repository.is_active and repository.mode == Repository.Mode.EVERY:
        _start(pull, cause="it landed unapproved", is_automatic=True)


def _pull_of(landing: Landing) -> PullRequest:
    assert landing.pull is not None
    landing.pull.repository = landing.repository
    return landing.pull


def _start(pull: PullRequest, *, cause: str, is_automatic: bool = False) -> Review:
    change = Pull(pull.ref, "merged", pull.head_sha, pull.merge_base or pull.head_sha, pull.title)
    kind = {"is_after_merge": True, "is_after_the_fact": True, "is_automatic": is_automatic}
    return lifecycle.start(pull, change, cause=cause, **kind)


@log.atomic()
def review_exception(*, actor: User, repository_id: int, sha: str) -> Review:
    """Gives the review that is under way, or else begins one. No model reads the change a second time."""
    landing = _locked_and_open(actor, repository_id, sha)
    require_may_request(actor, landing.repository)
    pull = _pull_of(landing)
    if under_way := pull.reviews.filter(status__in=Review.UNDER_WAY).order_by("created_at").first():
        return under_way
    last = pull.reviews.filter(is_after_the_fact=True).order_by("created_at").last()
    if last and last.has_diff and (last.status in COMPLETE or (last.model_gap and not last.approval_id)):
        review = lifecycle.start_signing(last, cause="asked for")
        open_signing_round(review, [verdict_draft(Verdict.APPROVE, PORTAL_SOURCE)])
        return review
    if not landing.repository.is_active:
        raise Conflict(f"{landing.repository} is switched off.", code="inactive")
    return _start(pull, cause="asked for")


def _locked_and_open(actor: User, repository_id: int, sha: str) -> Landing:
    get_landing(actor, repository_id, sha)
    lock_repository(repository_id)
    if not (landing := get_landing(actor, repository_id, sha)).is_open:
        raise Conflict("It is no exception, or it has been closed already.", code="closed")
    return landing


def why_cannot_explain(user: User, landing: Landing) -> str:
    repository, pull = landing.repository, _pull_of(landing)
    if role_in(user, repository.team_id) != Role.SENIOR:
        return f"Only a senior of {repository.team} can explain an exception."
    if repository.authors_may_decide or contributors.is_independent(pull, user):
        return ""
    return contributors.why_barred(pull, user) or rights.NEEDS_LOGIN


@log.atomic()
def explain_exception(
    *, actor: User, repository_id: int, sha: str, reason: str, ceremony: Ceremony | None = None
) -> Landing:
    landing = _locked_and_open(actor, repository_id, sha)
    if refusal := why_cannot_explain(actor, landing):
        raise Forbidden(refusal)
    reason, pull, ceremony = reason_for_the_record(reason), _pull_of(landing), ceremony or Ceremony()
    ceremony.resume()
    closure = Closure(landing=landing, how=How.EXPLAINED, user=actor, closed_by=[actor.username])
    closure.is_independent, closure.reason = contributors.is_independent(pull, actor), ceremony.store_text(reason)
    facts = {**closure_facts(closure), "reason": closure.reason}
    demand = exception_demand(landing.repository.team)
    signature = ceremony.sign(demand, actor, Role.SENIOR, Event.EXCEPTION_EXPLAINED, about(landing), facts)
    closure.passkey = fingerprint_in(signature)
    closure.save()
    signer = actor.as_actor(Role.SENIOR)
    log.record(Event.EXCEPTION_EXPLAINED, actor=signer, about=about(landing), id=closure.pk, **facts, **signature)
    _cancel_reviews(landing, f"{actor} explained the exception.")
    return landing


def _cancel_reviews(landing: Landing, note: str) -> None:
    undecided = all_reviews().filter(pull=landing.pull, is_after_the_fact=True, status__in=Review.UNDER_WAY)
    for review in undecided.exclude(status=Review.Status.POSTING):
        lifecycle.cancel(review, note)


def close_late_merges(repository: Repository) -> None:
    """Closes each direct push that the host has since called the merge of an approved change. Raises HostError."""
    pushes = open_exceptions().filter(repository=repository, outcome=DIRECT_PUSH)
    signed = repository.merges.filter(outcome=Merge.Outcome.SIGNED, merge_sha__in=pushes.values("head_sha"))
    for merge in signed.select_related("pull"):
        merge.pull.repository = repository
        for landing in pushes.filter(head_sha=merge.merge_sha, branch=merge.base).exclude(base_sha=""):
            if _is_exactly(landing, merge):
                _close_as_merged(landing, merge)


def _is_exactly(landing: Landing, merge: Merge) -> bool:
    with suppress(CommitGone):
        span = Span(histories.commits_after(merge.pull.repository, landing.head_sha, [landing.base_sha]), [merge])
        span.compare_with_what_was_read()
        # A fast-forward is not replayed, so it must hold nothing from before its change began.
        return not span.is_altered and (not span.is_fast_forward or merge_base_as_read(merge) == span.base)
    return False


@log.atomic()
def _close_as_merged(landing: Landing, merge: Merge) -> None:
    lock_repository(landing.repository_id)
    approvals = Signatures(History(merge.pull, merge.merged_at + CLOCK_STEP)).approvals
    # A pull request can stay open after its change was pushed, be approved, and then be marked as merged.
    signed_later = Decision.objects.filter(pk__in=[each.key for each in approvals], created_at__gt=landing.recorded_at)
    if approvals and not signed_later.exists() and open_exceptions().filter(pk=landing.pk).exists():
        closure = Closure(landing=landing, how=How.MERGED, closed_by=merge.approved_by, is_independent=True)
        closure.review = approvals[-1].review
        decisions = [each.key for each in approvals if each.review == closure.review]
        _close(closure, decisions=decisions, merge=merge.pk, number=merge.number)
        _cancel_reviews(landing, f"The host has since reported it as the merge of #{merge.number}, which was approved.")


def close_if_approved(job: Job) -> None:
    for found in all_reviews().filter(pk=job.subject):
        with locked(found) as review:
            for landing in open_exceptions().filter(pull=review.pull):
                _close_if_approved(landing, review)


def _close_if_approved(landing: Landing, review: Review) -> None:
    rounds = rounds_of(review)
    given = verdict_of(rounds)
    if not (given and given.verdict == Verdict.APPROVE and rounds[-1].is_decided):
        return
    signatures = approvals_in(next(each for each in rounds if given.state in each.states))
    is_independent = all(each.user and contributors.is_independent(review.pull, each.user) for each in signatures)
    if is_independent or review.repository.authors_may_decide:
        names = list(dict.fromkeys(each.decided_by for each in signatures))
        closure = Closure(landing=landing, how=How.REVIEWED, closed_by=names, is_independent=is_independent)
        closure.review = review
        _close(closure, decisions=[each.pk for each in signatures])


def _close(closure: Closure, reason: Any = None, **grounds: Any) -> None:
    closure.reason = reason
    closure.save()
    subject = about(closure.landing, closure.review)
    facts = {"id": closure.pk, **closure_facts(closure), "reason": reason, **grounds}
    log.record(Event.EXCEPTION_CLOSED, actor=None, about=subject, **facts)
