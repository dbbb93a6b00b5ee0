"""A deep review of one commit, which an owner asks for after seeing what it is likely to cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from uuid import UUID

from django.db.models import QuerySet

from agent.contract import EVERY_PATH, PASSES, Brief, ModelSettings
from agent.diff.model import FileDiff
from agent.diff.parse import parse_encoded_diff
from reviews.approvals.models import Approval
from reviews.approvals.settling import lock_open
from reviews.audit import log
from reviews.errors import Conflict, Forbidden, Invalid
from reviews.hosts.protocol import Pull
from reviews.llms.estimates import Estimate, estimate
from reviews.llms.spending import Budget, Purpose, budget_of, model_to_call
from reviews.pulls import lifecycle
from reviews.pulls.access import get_review, owned_review
from reviews.pulls.contributors import why_barred
from reviews.pulls.history import COMPLETE
from reviews.pulls.models import PullRequest, Review, files_of, reviews_of_change
from reviews.pulls.pull_requests import ask_host, ref_for
from reviews.pulls.rounds import rounds_of
from reviews.repositories.access import host_errors_as_refusals
from reviews.repositories.lessons import lessons_for
from reviews.repositories.models import Repository
from reviews.repositories.settings import Settings
from reviews.reviewing import observing
from reviews.reviewing.handing_over import give_to_leads
from reviews.teams.access import require_owner
from reviews.teams.model_profiles import model_label
from reviews.teams.models import User
from reviews.text import clean, listed

Status = Review.Status
TO_ASK = "ask for a deep review"


@dataclass(frozen=True)
class Offer:
    estimate: Estimate
    budget: Budget | None
    in_place_of: Review | None = None  # The review of this commit that is under way.

    @property
    def model_name(self) -> str:
        return model_label(self.estimate.model.name, self.estimate.model.profile)

    @property
    def passes(self) -> list[str]:
        return ["first look", *(PASSES[name] for name in self.estimate.passes)] if self.estimate.looks else []


def offer_for(*, actor: User, review_id: UUID | str) -> Offer:
    """From stored rows alone. It refuses what `deepen_review` would."""
    review = get_review(actor, review_id)
    require_owner(actor, review.repository.team, TO_ASK)
    _require_at_head(review)
    _require_active(review.repository)
    pull = review.as_reviewed
    if _deep_one_under_way(review.pull, pull) or _deep_one_since(review):
        raise Conflict("A deep review of this commit has been asked for already.", code="asked_already")
    replaced = _to_replace(actor, review.pull, pull)
    model = _usable_model(review.repository, pull)
    if not review.has_diff:
        raise Conflict("This review holds no diff, so the cost cannot be estimated from it.", code="no_diff")
    files = [file.parsed() for file in files_of(review.pk)]
    offer = _offer(review.repository, replace(pull, description=review.pull.description), files, model)
    return replace(offer, in_place_of=replaced)


def deepen_review(*, actor: User, review_id: UUID | str) -> Review:
    """Starts a deep review of this review's commit, unless one has been asked for since."""
    review = get_review(actor, review_id)
    require_owner(actor, review.repository.team, TO_ASK)
    _require_at_head(review)
    _require_active(review.repository)
    with host_errors_as_refusals():  # A push that no poll has seen yet would waste all that it costs.
        observing.sync(review.repository, review.pull.ref)
    with owned_review(actor, review_id, TO_ASK) as review:
        _require_at_head(review)
        return _deep_one_since(review) or _start(actor, review.pull, review.as_reviewed)


def request_deep_review(
    *,
    actor: User | None,
    repository: Repository,
    number: int | None = None,
    base: str = "",
    head: str = "",
    show: Callable[[Offer], None] | None = None,
) -> Review:
    """Of the head commit, which may have no review yet. No actor means a command. `show` is first given the cost."""
    if actor:
        require_owner(actor, repository.team, TO_ASK)
    _require_active(repository)
    with host_errors_as_refusals():
        pull, seen_at = ask_host(repository, ref_for(repository, number, base.strip(), head.strip()))
        if not pull.head_sha:  # A local branch that does not exist. The title says which.
            raise Invalid(pull.title)
        if show and pull.state == "open":
            model = _usable_model(repository, pull)
            files = parse_encoded_diff(clean(repository.host().fetch_diff(pull).text).encode())
            show(_offer(repository, pull, files, model))
    with log.atomic():
        row = observing.observe(repository, pull, seen_at, automatic=False)
        if pull.state == "open":
            if not (row.state == "open" and row.is_at(pull)):
                raise Conflict("The pull request has just moved on. Ask again.", code="stale")
            return _start(actor, row, pull)
    raise observing.nothing_to_review(row, pull)


def _offer(repository: Repository, pull: Pull, files: Sequence[FileDiff], model: ModelSettings) -> Offer:
    lessons = list(lessons_for(repository.pk, repository.team_id).values_list("text", flat=True))
    brief = Brief(title=pull.title, description=pull.description, files=files, lessons=lessons)
    brief = Settings.stored(repository, pull.ref.base_ref, pull.base_sha).applied_to(brief)
    return Offer(estimate([replace(brief, deep=EVERY_PATH)], model), budget_of(repository.team))


def _start(actor: User | None, row: PullRequest, pull: Pull) -> Review:
    """Call with the repository locked."""
    if under_way := _deep_one_under_way(row, pull):
        return under_way
    # A decision takes only its approval's lock, and one that came after the check would be lost.
    list(lock_open(Approval.objects.filter(pk__in=_unsettled(row, pull).values("approval"))).order_by("pk"))
    replaced = _to_replace(actor, row, pull)
    _usable_model(row.repository, pull)
    if replaced:
        lifecycle.end(replaced, Status.STALE, f"{actor or 'An operator'} asked for a deep review in its place.")
        if replaced.pull_id != row.pk:  # In local git, under another name. Its drafts carry over only there.
            row, pull = replaced.pull, replaced.as_reviewed
    cause = "a deep review was asked for"
    for follow_up in row.reviews.filter(is_for_author=True, status__in=Review.UNDER_WAY):
        give_to_leads(follow_up, cause)
    return lifecycle.start(row, pull, cause=cause, is_deep_by_request=True)


def _deep_one_under_way(row: PullRequest, pull: Pull) -> Review | None:
    reviews = reviews_of_change(row, pull.head_sha, pull.base_sha)
    return reviews.filter(is_deep_by_request=True, status__in=Review.UNDER_WAY).first()


def _deep_one_since(review: Review) -> Review | None:
    """The review that the first of two clicks started may be complete by the second."""
    later = reviews_of_change(review.pull, review.head_sha, review.base_sha).filter(created_at__gt=review.created_at)
    return (
        later.filter(is_deep_by_request=True, status__in=[*Review.UNDER_WAY, *COMPLETE]).order_by("created_at").last()
    )


def _unsettled(row: PullRequest, pull: Pull) -> QuerySet[Review]:
    return reviews_of_change(row, pull.head_sha, pull.base_sha).filter(status__in=[*Review.UNDER_WAY, Status.FAILED])


def _to_replace(actor: User | None, row: PullRequest, pull: Pull) -> Review | None:
    """The review that must give way, if any. Refuses if that would lose a decision. A follow-up goes on beside."""
    reviews = list(_unsettled(row, pull).select_related("approval", "pull__repository__team").order_by("created_at"))
    for each in {row, *(review.pull for review in reviews)}:
        if actor and (refusal := why_barred(each, actor)):
            raise Forbidden(refusal)
    for review in reviews:
        is_decided = review.approval is not None and review.approval.status == Approval.Status.DECIDED
        if review.status == Status.POSTING or (review.status == Status.WAITING and is_decided):
            raise Conflict("A review of this commit is decided, and is being posted. Ask after that.", code="posting")
        if names := [] if review.is_follow_up else _deciders(review):
            first = "Retry or withdraw" if review.status == Status.FAILED else "Finish"
            raise Conflict(
                f"A review of this commit holds decisions by {listed(names)}, which a new one would lose. "
                f"{first} that review, and then ask for a deep one.",
                code="partly_decided",
            )
    return next((each for each in reviews if each.is_under_way and not each.is_follow_up), None)


def _deciders(review: Review) -> list[str]:
    states = (state for each in rounds_of(review) if not each.is_question for state in each.states)
    return list(dict.fromkeys(one.decided_by for state in states for one in state.decisions if one.user_id))


def _usable_model(repository: Repository, pull: Pull) -> ModelSettings:
    if (model := model_to_call(repository, Purpose.REVIEW)) is None:
        raise Conflict(f"A deep review needs a model, and {repository} has none.", code="no_model")
    if (budget := budget_of(repository.team)) and budget.is_spent:
        raise Conflict(budget.refusal, code="budget_spent")
    settings = Settings.stored(repository, pull.ref.base_ref, pull.base_sha)
    # A base that has not been read may have mended the file.
    if refusal := model.fault or (settings.base and settings.file.model_refusal):
        raise Conflict(refusal, code="no_model")
    return model


def _require_active(repository: Repository) -> None:
    if not repository.is_active:
        raise Conflict(f"{repository} is switched off.", code="inactive")


def _require_at_head(review: Review) -> None:
    if review.pull.state != "open":
        raise Conflict(f"{review.pull} is {review.pull.state}, so it cannot have a deep review.", code="closed")
    if not review.is_at_head:
        raise Conflict("The pull request has moved on since this review. Ask on its newest review.", code="stale")
