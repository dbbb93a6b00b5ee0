"""A pull request's gate. It is shut until every requirement is met, or a senior lets it through."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.conf import settings

from reviews.approvals.models import Rule
from reviews.approvals.state import ProposalState
from reviews.database import snapshot
from reviews.gate.links import authors_url
from reviews.gate.models import Override
from reviews.gate.reasons import STRICTNESS, Outcome, Reason
from reviews.gate.requirements import Requirement, Requirements
from reviews.gate.signatures import Act
from reviews.hosts.protocol import CommitStatus
from reviews.pulls.history import History
from reviews.pulls.models import PullRequest, Review, Revision
from reviews.text import listed

CLOCK_STEP = timedelta(seconds=1)  # Hosts give the time of a merge in whole seconds.
MAX_PATHS_NAMED = 10


@dataclass(frozen=True)
class GateState:
    reason: Reason
    pull: PullRequest
    requirements: Sequence[Requirement]
    outcome: str  # That of a merge at this moment.
    signature_count: str = ""
    review: Review | None = None  # The one that waits, or else the newest of this revision.
    revision: Revision | None = None
    override: Override | None = None
    exemption: Rule | None = None
    approved_by: Sequence[str] = ()  # Only those who are known not to have contributed.
    carried_from: Review | None = None
    is_approved: bool = False
    blocks: Sequence[Act] = ()  # The requests for changes that stand.
    awaits_examination: bool = False
    owed: Sequence[ProposalState] = field(default=(), repr=False)
    reviews: Sequence[Review] = field(default=(), repr=False)
    relatives: Sequence[PullRequest] = ()

    @property
    def is_blocked(self) -> bool:
        return bool(self.blocks)

    @property
    def description(self) -> str:
        return f"{self.reason.description} {self.signature_count}".strip()

    @property
    def page(self) -> str:
        """Where someone who may read the review finds this gate."""
        if not self.pull.pk:  # A local commit that nobody has asked to review.
            return f"/repositories/{self.pull.repository_id}/"
        return (self.review or self.pull).get_absolute_url()

    @property
    def status(self) -> CommitStatus:
        url = authors_url(self.pull) if self.pull.pk else settings.PORTAL_URL + self.page
        return CommitStatus(self.reason.state, self.description, url)


def strictest(states: Iterable[GateState]) -> GateState:
    return max(states, key=lambda each: (STRICTNESS[each.reason.state], each.pull.number))


@snapshot()  # Half of a decision would look like a review with no open draft and no verdict.
def gate_of(pull: PullRequest, until: datetime | None = None, ruled_at: datetime | None = None) -> GateState:
    """The gate now, or as it stood at the merge. A repository whose gate is off is judged as under `findings`."""
    if until is None and pull.state == "merged" and (merge := pull.merges.filter(head_sha=pull.head_sha).first()):
        until = merge.merged_at + CLOCK_STEP
        if not pull.repository.is_local:  # A commit can claim any time, and must not reach back to looser rules.
            ruled_at = until
    history = History(pull, until)
    needs = Requirements(history, ruled_at=ruled_at)
    signatures, reason = needs.signatures, _reason(needs)
    independent = [each for each in signatures.approvals if needs.revision and signatures.is_independent(each.user_id)]
    is_signed = bool(independent) and needs.are_enough(independent)
    newest = next((each for each in reversed(history.current) if each.status != Review.Status.STALE), None)
    return GateState(
        reason,
        pull,
        needs.all,
        outcome=Outcome.DECIDED if reason.outcome == Outcome.SIGNED and not is_signed else reason.outcome,
        signature_count="" if needs.override else needs.signature_count,
        review=needs.waiting or newest,
        revision=history.revision,
        override=needs.override,
        exemption=needs.exemption if reason == Reason.EXEMPT else None,
        approved_by=[each.name for each in independent],
        carried_from=_carried_from(needs),
        is_approved=bool(signatures.approvals),
        blocks=signatures.blocks,
        awaits_examination=needs.awaits_examination,
        owed=history.owed,
        reviews=history.reviews,
        relatives=history.relatives,
    )


def needs_a_verdict(review: Review) -> bool:
    """Whether a lead must be asked although this review, which is ending, has no draft."""
    needs = Requirements(History(review.pull), finishing=review)
    if needs.override or not review.repository.is_gated:
        return not needs.not_blocked.met
    return not (needs.not_blocked.met and needs.approved.met and needs.owners.met)


def _reason(needs: Requirements) -> Reason:
    if needs.override:
        return Reason.OVERRIDDEN
    # What is being worked on comes first, since nobody else can move until that is done.
    is_busy = needs.drafts_decided.reason in (Reason.WAITING, Reason.WITH_AUTHOR, Reason.DRAFTING, Reason.POSTING)
    first = [needs.not_blocked, needs.drafts_decided] if is_busy else [needs.not_blocked]
    if missing := [each for each in (*first, *needs.all) if not each.met]:
        return missing[0].reason or Reason.NEEDS_SIGN_OFF
    if needs.is_approved:
        return Reason.CARRIED if _carried_from(needs) else Reason.APPROVED
    return Reason.EXEMPT if needs.exemption else needs.skipped or _how_it_was_reviewed(needs)


def _carried_from(needs: Requirements) -> Review | None:
    carried = (each for each in reversed(needs.signatures.approvals) if each.revision != needs.pull.revision)
    return next((each.review for each in carried), None)


def _how_it_was_reviewed(needs: Requirements) -> Reason:
    """The words for a gate whose requirements are met with no approval."""
    history = needs.history
    reviews = [each for each in history.reviews if each.revision in history.same_change]
    if any(map(needs.signatures.was_decided_by_a_lead, reviews)):
        return Reason.DECIDED
    if any(each.is_signed or not each.is_open for review in history.current for each in history.comments(review)):
        return Reason.DECIDED_BY_RULES
    if needs.pull.open_findings:
        return Reason.NOTHING_NEW
    if reviews[-1].is_unanalysed:
        return Reason.NO_CODE
    return Reason.UNCHECKED if reviews[-1].unchecked_files else Reason.CLEAN


def notes_on(state: GateState) -> list[str]:
    return list(_notes(state))


def _notes(state: GateState) -> Iterator[str]:
    if source := state.carried_from:
        onto = f" on {source.base_ref}" if source.base_ref not in ("", state.pull.base_ref) else ""
        yield f"The approval was carried from {source.head_sha[:8]}{onto}, since the change itself is the same."
    if (revision := state.revision) is None:
        return
    if revision.replay_gap and not state.is_approved:
        paths = revision.uncompared
        files = f" These files could not be compared: {listed(paths, most=MAX_PATHS_NAMED)}." if paths else ""
        yield f"An earlier approval was not carried. {revision.replay_gap}{files}"
    if revision.contributors_gap:
        yield f"Some contributors may not be known. {revision.contributors_gap}"
