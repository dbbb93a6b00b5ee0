"""A lead finishes a review: they decide its drafts, or sign one that has none, with their own comments and verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast
from uuid import UUID

from reviews.approvals import rights
from reviews.approvals.access import get_approval
from reviews.approvals.ceremony import Ceremony
from reviews.approvals.choices import Choice, reason_for_the_record
from reviews.approvals.deciding import decide, record_refusal, refuse_malformed
from reviews.approvals.models import Approval, DecisionType, Kind
from reviews.approvals.opening import Draft
from reviews.approvals.state import ProposalState, proposal_states
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Forbidden, Invalid, NotFound, Refusal
from reviews.gate.signatures import Signatures
from reviews.hosts.protocol import Verdict
from reviews.pulls import lapses, lifecycle
from reviews.pulls.access import get_review, owned_review, refuse_contributor
from reviews.pulls.contributors import why_barred, why_cannot_approve
from reviews.pulls.history import History
from reviews.pulls.models import PullRequest, Review, reviews_of_change
from reviews.pulls.pull_requests import mark_due_if_gated
from reviews.pulls.read_marks import Reader
from reviews.pulls.rounds import (
    Round,
    is_ready_to_post,
    rounds_of,
    standing_of,
    verdict_draft,
    verdict_in,
    verdict_to_post,
)
from reviews.reviewing.comments import OwnComment, Placer
from reviews.reviewing.pausing import open_signing_round
from reviews.teams.access import role_in
from reviews.teams.models import OWNER_ROLES, Agent, User

Status = Review.Status
UNPOSTED_AND_DECIDED = (Status.CLEAN, Status.REJECTED)


def decide_review(
    *,
    actor: User | Agent,
    approval_id: UUID | str,
    digest: str,
    choices: Sequence[Choice],
    comments: Sequence[OwnComment] = (),
    verdict: Verdict | None = None,
    ceremony: Ceremony | None = None,
) -> Approval:
    """Decides an approval, and signs the actor's own comments and verdict with it.

    An edit's `details` may hold a `place` and a `severity`. A verdict also decides any that is proposed already.
    """
    own: list[Draft] = []
    paths: list[str] = []
    if comments or verdict or any(each.details for each in choices):
        try:
            approval = get_approval(actor, approval_id)
            # A request that is out of date, or not this caller's to make, is refused for that by `decide`.
            if isinstance(actor, User) and approval.is_pending and digest == approval.digest:
                choices, own, paths = _with_additions(actor, approval, choices, comments, verdict)
        except (Invalid, NotFound) as error:
            refuse_malformed(actor, approval_id, error.detail, only_adds=not choices and verdict != Verdict.APPROVE)
        except Forbidden as refusal:
            record_refusal(actor, approval_id, refusal)
            raise
    reader = _reader_of(actor, approval_id)
    approval = decide(
        actor=actor,
        approval_id=approval_id,
        digest=digest,
        choices=choices,
        own=own,
        paths=paths,
        ceremony=ceremony,
        stated={"read": reader.statement()} if reader else None,
    )
    if reader:
        reader.note_signature()
    if approval.is_review and approval.is_pending:  # No step follows, yet the gate counts each signature.
        with log.atomic():
            mark_due_if_gated(get_review(cast(User, actor), approval.thread).pull)
    return approval


def _reader_of(actor: User | Agent, approval_id: UUID | str) -> Reader | None:
    """Answering a question signs no revision. The caller may hold a transaction, so git is not asked."""
    signed = Review.objects.filter(approval__pk=approval_id, approval__kind__in=[Kind.COMMENT, Kind.VERDICT])
    review = signed.only("pull", "revision", "unlisted_files").first() if isinstance(actor, User) else None
    return Reader(cast(User, actor), review, may_compare=False) if review else None


def _with_additions(
    actor: User, approval: Approval, choices: Sequence[Choice], comments: Sequence[OwnComment], verdict: Verdict | None
) -> tuple[list[Choice], list[Draft], list[str]]:
    """The choices in the form that `decide` takes, the actor's own proposals, and the paths that rules ask about."""
    if not approval.is_review or approval.is_question:
        if comments or verdict not in (None, Verdict.COMMENT) or any(each.details for each in choices):
            raise Invalid("Comments, places, severities and a verdict go with a review's drafts, and not with this.")
        return list(choices), [], []
    review, states = get_review(actor, approval.thread), proposal_states(approval)
    if verdict not in (None, Verdict.COMMENT) and not review.takes_verdicts:
        raise Invalid(
            f"The pull request is {review.pull.state}, so it can no longer be approved or have changes requested. "
            "Sign the comments without a verdict."
        )
    role = role_in(actor, approval.team_id)
    if verdict == Verdict.APPROVE and role in OWNER_ROLES and (refusal := why_cannot_approve(actor, review.pull)):
        raise Forbidden(refusal)
    placer, proposals = Placer(review), {str(each.proposal.pk): each.proposal for each in states}
    checked = []
    for choice in choices:
        if choice.details and choice.type == DecisionType.EDIT and (proposal := proposals.get(choice.proposal)):
            details = placer.changed_details(proposal, choice.details)
            choice = replace(choice, details=details, args=choice.args or {"body": proposal.draft.body})
        checked.append(choice)
    own = placer.own_drafts(comments)
    if verdict:
        verdicts = [each for each in states if each.proposal.kind == Kind.VERDICT]
        mine = rights.decidable(actor, role, approval, verdicts)
        checked += list(_verdict_choices(mine, checked, verdict))
        signs_nothing_else = not (checked or own)
        if verdict not in map(verdict_in, mine) and (verdict != Verdict.COMMENT or signs_nothing_else):
            own.append(verdict_draft(verdict))
    return checked, own, review.changed_paths


def _verdict_choices(mine: Sequence[ProposalState], chosen: Sequence[Choice], verdict: Verdict) -> Iterator[Choice]:
    """Approves a proposed verdict that is the actor's too, and rejects any other."""
    types = {each.proposal: each.type for each in chosen}
    for state in mine:
        proposal_id = str(state.proposal.pk)
        meant = DecisionType.APPROVE if verdict_in(state) == verdict else DecisionType.REJECT
        if proposal_id not in types:
            yield Choice(proposal_id, meant)
        elif types[proposal_id] != meant:
            raise Invalid(f"Your verdict is {verdict}, but you {types[proposal_id]} the verdict {verdict_in(state)}.")


def sign_review(
    *,
    actor: User,
    review_id: UUID | str,
    verdict: Verdict,
    comments: Sequence[OwnComment] = (),
    seen: str | None = None,
    ceremony: Ceremony | None = None,
) -> Review:
    """Signs the current head when no draft waits, and returns the review that carries the signature.

    That is this review if it waits or ended with nothing to post, and otherwise a follow-up. Someone who may not decide
    its drafts always signs in a follow-up, and so can comment or request changes while they wait.
    `seen` is the review's standing as the actor saw it. With it, they cannot overrule a verdict that they never saw.
    """
    asked, ceremony = get_review(actor, review_id), ceremony or Ceremony()
    try:
        with owned_review(actor, review_id, "sign a review") as asked:
            if verdict == Verdict.APPROVE and (refusal := why_cannot_approve(actor, asked.pull)):
                raise Forbidden(refusal)
            only_adds = may_only_add(actor, asked)
            review = _review_to_follow(asked) if only_adds else review_to_sign(asked)
            _refuse_repeat(actor, review, verdict, comments)
            if seen is not None and not only_adds and _has_changed_since(asked, seen):
                raise Conflict("Someone has signed or asked for a review since you opened this one.", code="changed")
            ceremony.resume()
            if only_adds or not (review.approval and review.approval.is_pending):
                if only_adds or review.status not in UNPOSTED_AND_DECIDED:
                    review = lifecycle.start_signing(
                        review, cause="signed by a lead", review_id=ceremony.new_id("review")
                    )
                elif review.is_for_author:
                    lifecycle.hand_over(review, "signed by a lead")
                open_signing_round(review, [], approval_id=ceremony.new_id("approval"))
            approval = rounds_of(review)[-1].approval
            decide_review(
                actor=actor,
                approval_id=approval.pk,
                digest=approval.digest,
                choices=[],
                comments=comments,
                verdict=verdict,
                ceremony=ceremony,
            )
    except Refusal as error:
        with log.atomic():
            log.record(
                Event.SIGNING_REFUSED,
                actor=actor.as_actor(),
                outcome="refused",
                about=asked.about,
                code=error.code,
                detail=store_text(error.detail),
            )
        raise
    return get_review(actor, review.pk)


def review_standing(review: Review, rounds: Sequence[Round]) -> str:
    """It is empty only until the review first has something to show."""
    return standing_of(rounds) or ("" if review.is_under_way else str(review.pk))


def _has_changed_since(review: Review, seen: str) -> bool:
    has_newer = review.pull.reviews.filter(created_at__gt=review.created_at).exists()
    return has_newer or seen != review_standing(review, rounds_of(review))


def require_open(pull: PullRequest) -> None:
    if pull.state != "open":
        raise Conflict(f"The pull request is {pull.state}, so it can no longer be signed.", code="stale")


def may_only_add(user: User, review: Review) -> bool:
    """Whether this lead may add their own comments and request changes, and decide nothing else."""
    is_barred = review.repository.needs_sign_off and why_cannot_approve(user, review.pull)
    return bool(is_barred) or bool(why_barred(review.pull, user))


def _reviews_of_revision(review: Review) -> list[Review]:
    require_open(review.pull)
    if not review.is_at_head:
        raise Conflict("The pull request has moved on since this review.", code="stale")
    return list(reviews_of_change(review.pull, review.head_sha, review.base_sha).order_by("created_at"))


def _review_to_follow(review: Review) -> Review:
    if with_diff := [each for each in _reviews_of_revision(review) if each.checks is not None]:
        return with_diff[-1]
    if review.is_under_way:
        raise Conflict("The change is still being fetched. Sign it once that is done.", code="drafting")
    return review


def review_to_sign(review: Review) -> Review:
    """The review of this head that a signature would follow or join. Raises Conflict if it cannot be signed now."""
    of_head = _reviews_of_revision(review)
    unfinished = [each for each in of_head if each.is_under_way and not is_ready_to_post(each)]
    for each in unfinished:
        if each.is_with_author:
            raise Conflict("This review has drafts that are with the author. Decide those first.", code="undecided")
        last = rounds_of(each)[-1] if each.status == Status.WAITING else None
        if last is None or not last.approval.is_pending:
            raise Conflict("The review is still being drafted. Sign it once that is done.", code="drafting")
        if any(state.is_open and state.proposal.kind != Kind.VERDICT for state in last.states):
            raise Conflict("This review has drafts that wait. Give your verdict as you decide them.", code="undecided")
    return (unfinished or of_head)[-1]


def _refuse_repeat(actor: User, review: Review, verdict: Verdict, comments: Sequence[OwnComment]) -> None:
    """Refuses what this person has just signed, so that a double click or a retried request posts once."""
    rounds = rounds_of(review)
    if not rounds or review.status in (Status.FAILED, Status.EXPIRED, Status.CANCELLED, Status.STALE):
        return
    theirs = [each for each in rounds[-1].states if any(one.user_id == actor.pk for one in each.decisions)]
    signed = [each for each in theirs if each.is_open or each.is_signed]
    verdicts = [verdict_in(each) for each in signed if each.proposal.kind == Kind.VERDICT]
    written = [each.original.args for each in signed if each.proposal.kind == Kind.COMMENT]
    last = verdicts[-1] if verdicts else Verdict.COMMENT
    is_overruled = rounds[-1].is_decided and last not in (Verdict.COMMENT, verdict_to_post(rounds))
    is_repeat = last == verdict and all(draft.args in written for draft in Placer(review).own_drafts(comments))
    if theirs and is_repeat and not is_overruled and not (rounds[-1].is_decided and _is_undone(review, verdict)):
        raise Conflict("You have signed this already.", code="already_decided")


def _is_undone(review: Review, verdict: Verdict) -> bool:
    """Whether something since has set this verdict aside, so that giving it again is no repeat."""
    signatures = Signatures(History(review.pull))
    if verdict == Verdict.REQUEST_CHANGES:
        return not signatures.blocks
    return verdict == Verdict.APPROVE and not signatures.approvals


def can_reopen(review: Review) -> bool:
    """Whether its diff can take the findings that have lapsed, or that the gate is owed."""
    return review.has_diff and (review.is_at_head or (review.has_lapsed and review.pull.state == "merged"))


def reopen_lapsed(*, actor: User, review_id: UUID | str) -> Review:
    """Proposes the review's unposted comments again, in a follow-up that can be posted even after the merge."""
    with owned_review(actor, review_id, "reopen lapsed findings") as review:
        history = _require_lapsed(actor, review)
        if not review.has_diff:
            raise Conflict("Its diff is not stored, so its findings can only be dismissed.", code="purged")
        if not can_reopen(review):
            raise Conflict("The pull request has moved on since this review.", code="stale")
        if review.is_at_head and review.pull.reviews.filter(status__in=Review.UNDER_WAY).exists():
            raise Conflict("Another review of this commit is under way.", code="under_way")
        own = history.unposted(review)
        findings = [lapses.as_signed(each) for each in own]
        lapses.set_aside(history, lapses.with_twins(review, history))
        drafts = [lapses.again(review, *pair) for pair in zip(own, findings, strict=True)]
        drafts += lapses.take_up(review, findings) if review.is_at_head else []
        mark_due_if_gated(review.pull)
        if not drafts:  # Their code is gone.
            return review
        follow_up = lifecycle.start_signing(review, cause="lapsed findings reopened")
        open_signing_round(follow_up, drafts)
    return follow_up


def dismiss_lapsed(*, actor: User, review_id: UUID | str, reason: str) -> Review:
    with owned_review(actor, review_id, "dismiss lapsed findings") as review:
        history = _require_lapsed(actor, review)
        reason = reason_for_the_record(reason)
        dismissed = [*lapses.with_twins(review, history), *(history.owed if review.is_at_head else ())]
        lapses.set_aside(history, dismissed)
        review.has_lapsed = False
        log.record(
            Event.LAPSE_DISMISSED,
            about=review.about,
            commit=review.head_sha,
            reason=store_text(reason),
            proposals=list(dict.fromkeys(each.original.pk for each in dismissed)),
        )
        mark_due_if_gated(review.pull)
    return review


def _require_lapsed(actor: User, review: Review) -> History:
    refuse_contributor(actor, review)
    history = History(review.pull)
    if not (review.has_lapsed or (review.is_at_head and history.owed)):
        raise Conflict("This review has no lapsed findings, or someone has acted on them.", code="not_lapsed")
    return history
