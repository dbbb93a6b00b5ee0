"""The five requirements of a gate, each worked out from stored rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Q

from reviews.approvals.models import Kind, Rule
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.gate.coverage import protected_paths, unread_paths
from reviews.gate.models import Override
from reviews.gate.owners import missing_owners
from reviews.gate.reasons import Reason
from reviews.gate.rules import TeamRules, rules_as_of
from reviews.gate.signatures import Act, Signatures
from reviews.hosts.protocol import Verdict
from reviews.pulls import contributors
from reviews.pulls.history import COMPLETE, History, is_serious
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.rounds import Round, verdict_in
from reviews.repositories.models import Repository
from reviews.teams.models import Role
from reviews.text import counted, listed
from reviews.threads.models import PostedFinding

Status = Review.Status
LABELS = {
    "ready": "Ready",
    "not_blocked": "Not blocked",
    "drafts_decided": "Drafts decided",
    "approved": "Approved",
    "owners": "Owners",
}
ENDINGS: dict[str, tuple[Reason, str]] = {
    Status.EXPIRED: (Reason.EXPIRED, "its review expired"),
    Status.FAILED: (Reason.FAILED, "its review failed"),
    Status.CANCELLED: (Reason.WITHDRAWN, "its review was withdrawn"),
}
MOVES = (Event.REVIEW_ENDED, Event.REVIEW_FAILED, Event.REVIEW_RETRIED)
# Why an approval is needed, in words that anyone may read.
PLAIN_CAUSES: dict[Reason, str] = {
    **dict(ENDINGS.values()),
    Reason.NOT_REVIEWED: "it was not reviewed",
    Reason.UNREAD: "the model did not read all of it",
    Reason.CODE_UNREAD: "some code went unread",
    Reason.STEERS_REVIEWS: "it changes how reviews work",
    Reason.FINDINGS_OPEN: "findings of its review are open",
}


@dataclass(frozen=True)
class Requirement:
    name: str
    met: bool
    detail: str
    reason: Reason | None = None  # What the status says while it is not met.
    summary: str = ""  # For people with no account. It names no person, file, rule or error, and describes no draft.

    @property
    def label(self) -> str:
        return LABELS[self.name]


def _met(name: str, summary: str, *, detail: str = "") -> Requirement:
    return Requirement(name, True, detail or summary, summary=summary)


def _missing(name: str, reason: Reason, summary: str = "", *, detail: str = "") -> Requirement:
    summary = summary or reason.description
    return Requirement(name, False, detail or summary, reason, summary)


READY = _met("ready", "The pull request is not a draft.")
NOT_BLOCKED = _met("not_blocked", "No request for changes stands.")
DRAFTS_DECIDED = _met("drafts_decided", "No drafted comment waits for a decision.")
UNREVIEWED = (  # Of a local commit that nobody has asked to review.
    READY,
    NOT_BLOCKED,
    DRAFTS_DECIDED,
    _missing("approved", Reason.NOT_REVIEWED, "Nobody has asked for a review of this commit."),
    _met("owners", "They are looked up once it is reviewed."),
)


class Requirements:
    """`finishing` is a review that has just ended its reading, and counts as complete.

    With `ruled_at`, the team's rules and code owners are those of that moment.
    """

    def __init__(self, history: History, finishing: Review | None = None, ruled_at: datetime | None = None) -> None:
        self.history, self.pull, self.repository = history, history.pull, history.pull.repository
        self.signatures = Signatures(history)
        self.revision = history.revision if history.revision and history.revision.is_examined else None
        past_rules = rules_as_of(self.repository.team_id, ruled_at) if ruled_at else None
        self.rules = TeamRules(self.pull, self.revision, past_rules)
        self._finishing, self._ruled_at = finishing, ruled_at
        self._is_at_merge = history.until is not None

    @property
    def all(self) -> list[Requirement]:
        return [self.ready, self.not_blocked, self.drafts_decided, self.approved, self.owners]

    @cached_property
    def override(self) -> Override | None:
        """It waits until the senior is known to be no contributor, unless the host will not say."""
        stored = self.history.revision
        is_settled = self.revision or self.pull.state != "open" or (stored and stored.is_given_up)
        return self.signatures.override if is_settled else None

    @cached_property
    def ready(self) -> Requirement:
        if self.pull.is_draft:
            return _missing("ready", Reason.DRAFT, "It is a draft. Its author must mark it as ready.")
        return READY

    @cached_property
    def not_blocked(self) -> Requirement:
        blocks = self.signatures.blocks
        if not blocks:
            return NOT_BLOCKED
        detail = " ".join([*dict.fromkeys(map(self._block_in_words, blocks)), "Only an approval lifts that."])
        is_seen = any(each.review in self.history.current for each in blocks) or any(
            map(self.signatures.was_decided_since_the_blocks, self.history.current)
        )
        if self.waiting:
            reason = Reason.ASKED_AGAIN
        elif self._drafting:
            reason = Reason.REDRAFTING
        else:
            reason = Reason.CHANGES_REQUESTED if is_seen or self.pull.is_draft else Reason.LOOK_AGAIN
        summary = "A request for changes stands, from this pull request or one that it follows."
        return _missing("not_blocked", reason, f"{summary} Only a lead's approval lifts it.", detail=detail)

    def _block_in_words(self, block: Act) -> str:
        if block.review is None:
            return "After a restore, the host showed it as held, for a reason that the backup lacks."
        where = "" if block.review.pull_id == self.pull.pk else f" on #{block.review.pull.number}, which this follows"
        return f"{block.name} requested changes{where}."

    @cached_property
    def _under_way(self) -> list[Review]:
        """One of an earlier revision counts until the host says whether it has it."""
        reviews = self.history.current if self._is_at_merge else self.history.reviews
        found = (each for each in reviews if self.history.is_under_way(each) and each != self._finishing)
        return [each for each in found if not (self._ending_since_undone(each) or self._only_saw_a_replay(each))]

    def _only_saw_a_replay(self, review: Review) -> bool:
        """The outcome of a rebase and merge must not depend on whether we heard of the rebase first."""
        if not self._is_at_merge or self._rounds_so_far(review) or not (review.is_automatic or review.is_carried):
            return False
        return any(each.revision != review.revision for each in self.signatures.approvals)

    def _ending_since_undone(self, review: Review) -> str:
        """The status that it had at the merge, if it had ended by then and was retried or signed only afterwards."""
        if not (self._is_at_merge and self.history.is_under_way(review)):
            return ""
        moves = Entry.objects.filter(review=str(review.pk), type__in=MOVES, time__lte=self.history.until)
        last, rounds = moves.defer("words").order_by("seq").last(), self._rounds_so_far(review)
        if last is None or last.type == Event.REVIEW_RETRIED or (rounds and rounds[-1].approval.created_at > last.time):
            return ""
        if last.type == Event.REVIEW_FAILED:
            return Status.FAILED
        return last.facts["status"] if rounds != self.history.rounds(review) else ""

    def _rounds_so_far(self, review: Review) -> list[Round]:
        return [each for each in self.history.rounds(review) if self.history.was_in_time(each.approval.created_at)]

    @cached_property
    def waiting(self) -> Review | None:
        undecided = (each for each in self._under_way if not (self.history.is_decided(each) or each.is_for_author))
        return next((each for each in undecided if self._waits_for_people(each)), None)

    def _waits_for_people(self, review: Review) -> bool:
        rounds = self._rounds_so_far(review)
        if self._is_at_merge:  # Its status may have moved on since, so only the times tell.
            return bool(rounds) and not self.history.was_in_time(rounds[-1].approval.settled_at)
        return review.status == Status.WAITING and not (rounds[-1].is_decided and rounds[-1].needs_model)

    @cached_property
    def _drafting(self) -> bool:
        return any(not self.history.is_decided(each) and not self._waits_for_people(each) for each in self._under_way)

    def _open_drafts(self, review: Review) -> int:
        """A proposed approval is no draft: nothing is lost if it is never signed."""
        last, in_time = self._rounds_so_far(review)[-1], self.history.was_in_time
        # At a merge, what was decided only afterwards was still open.
        still_open = (
            each
            for each in last.states
            if last.is_decided or each.is_open or not in_time(each.closed_by[-1].created_at)
        )
        return sum(each.proposal.kind != Kind.VERDICT or verdict_in(each) != Verdict.APPROVE for each in still_open)

    @cached_property
    def drafts_decided(self) -> Requirement:
        name, undecided = "drafts_decided", [each for each in self._under_way if not self.history.is_decided(each)]
        waiting = [each for each in undecided if self._waits_for_people(each)]
        if count := sum(self._open_drafts(each) for each in waiting if not each.is_for_author):
            return _missing(name, Reason.WAITING, detail=f"A lead has {counted(count, 'draft')} to decide.")
        if self._drafting:
            return _missing(name, Reason.DRAFTING)
        if any(each.is_for_author for each in waiting):
            summary = "The drafts are with the author. A lead is asked once the pull request is marked as ready."
            return _missing(name, Reason.WITH_AUTHOR, summary)
        if len(undecided) < len(self._under_way) and not self._is_at_merge:
            return _missing(name, Reason.POSTING)
        if owed := self.history.owed:
            detail = f"Nobody has decided {counted(len(owed), 'serious finding')} of an earlier review."
            reason = self._bad_ending[0] if self._bad_ending and not self.is_approved else Reason.FINDINGS_OWED
            summary = "A lead must finish deciding an earlier review."
            return _missing(name, reason, summary, detail=f"{detail} A lead must sign or dismiss what is left.")
        return DRAFTS_DECIDED

    @cached_property
    def awaits_examination(self) -> bool:
        """Whether the gate could open once the revision is examined, and no review is about to do that."""
        history = self.history
        if self.revision or self._is_at_merge or self.pull.state != "open":
            return False
        if self.signatures.override:  # It must not wait for a drafts worker.
            return True
        if history.current:
            return not any(each.status in (Status.QUEUED, Status.DRAFTING) for each in history.current)
        may_pass = self.signatures.approved_revisions or self.skipped
        return not self.pull.is_draft and bool(may_pass or (self.rules.has_exemptions and not self.pull.is_backlog))

    def are_enough(self, approvals: Sequence[Act]) -> bool:
        demand = self.rules.demand
        return len(approvals) >= demand.signers and (not demand.senior or Role.SENIOR in {a.role for a in approvals})

    @cached_property
    def is_approved(self) -> bool:
        return bool(self.signatures.approvals) and self.are_enough(self.signatures.approvals)

    @cached_property
    def exemption(self) -> Rule | None:
        """The rule that stands in for a needed approval."""
        if self.revision is None or self.is_approved or not self.why_approval_is_needed:
            return None
        is_held = self.signatures.blocks or self._serious_findings or protected_paths(self.revision.paths)
        return None if is_held else self.rules.exemption

    @cached_property
    def approved(self) -> Requirement:
        name, why = "approved", self.why_approval_is_needed
        may_be_met = self.is_approved or not why or not self.history.current
        if self.awaits_examination and may_be_met:
            error = self.history.revision.error if self.history.revision else ""
            return _missing(name, Reason.EXAMINING, detail=f"{Reason.EXAMINING.description} {error}".strip())
        is_known = self.revision is not None or self.pull.state != "open"  # Only an open one is ever examined.
        if is_known and self.is_approved:
            names = listed([each.name for each in self.signatures.approvals])
            return _met(name, "It has the approval that it needs.", detail=f"Approved by {names}.")
        if self.exemption:
            detail = f"The rule “{self.exemption.name}” lets it merge without an approval."
            return _met(name, Reason.EXEMPT.description, detail=detail)
        if why is None:
            if is_known and (self._readings or self.skipped):
                return _met(name, f"Nothing {'else ' * bool(self.signatures.blocks)}calls for an approval.")
            return _missing(name, Reason.EXAMINING, "Whether it needs an approval is known once it has been read.")
        reason, because = why
        words = [self._who_must_approve(PLAIN_CAUSES.get(reason, "")), self.signature_count]
        if self.signatures.uncounted:
            words.append("An approval does not count if its signer contributed, or is linked to no host account.")
        summary, detail = " ".join(filter(None, words)), self._what_is_missing(because)
        return _missing(name, Reason.WAITING if self.waiting else reason, summary, detail=detail)

    def _who_must_approve(self, because: str) -> str:
        demand = self.rules.demand
        who = "a lead" if demand.signers == 1 else f"{demand.signers} leads"
        if demand.senior:
            who = "a senior" if demand.signers == 1 else f"{who}, one of them a senior"
        return f"It needs the approval of {who}{f', since {because}' if because else ''}."

    def _what_is_missing(self, because: str) -> str:
        demand, given = self.rules.demand, [each.name for each in self.signatures.approvals]
        words = [self._who_must_approve(because)]
        if demand.rule:
            words.append(f"The rule “{demand.rule}” applies{' until its files are known' * self._is_demand_a_guess}.")
        if signed := given + self._half_signed:
            words.append(f"Signed so far by {listed(signed)}.")
        for each in {each.user_id: each for each in self.signatures.uncounted}.values():
            how = contributors.how_contributed(self.pull, self.signatures.user(each.user_id))
            words.append(f"The approval of {each.name} does not count: they {how or 'are linked to no host account'}.")
        return " ".join(words)

    @property
    def _is_demand_a_guess(self) -> bool:
        return self.revision is None and self.rules.demand.reads_paths

    @property
    def _half_signed(self) -> list[str]:
        """Those who have signed an approval that waits for another person."""
        states = self.history.rounds(self.waiting)[-1].states if self.waiting else []
        verdicts = (each for each in states if each.proposal.kind == Kind.VERDICT)
        signed = (one for each in verdicts if verdict_in(each) == Verdict.APPROVE for one in each.signatures)
        approvers = {each.user_id for each in self.signatures.approvals}
        return list(dict.fromkeys(each.decided_by for each in signed if each.user_id not in approvers))

    @property
    def signature_count(self) -> str:
        """For the status. Empty where no approval is asked for, or it is not yet known how many."""
        is_asked_for = self.is_approved or self.why_approval_is_needed or self.signatures.blocks
        if self.exemption or self._is_demand_a_guess or not is_asked_for:
            return ""
        demand, signed = self.rules.demand, len(self.signatures.approvals) + len(self._half_signed)
        senior = ", and a senior's is needed" if demand.senior and not self.is_approved else ""
        return f"Signatures: {min(signed, demand.signers)} of {demand.signers}{senior}."

    @cached_property
    def why_approval_is_needed(self) -> tuple[Reason, str] | None:
        """What the status says while it is missing, and the rest of a sentence that begins with "since"."""
        is_drafting = self._drafting and not self._readings
        if self._bad_ending and not is_drafting:
            return self._bad_ending
        if not (self._readings or self.skipped or is_drafting):
            return Reason.NOT_REVIEWED, "it was not reviewed"
        # With the gate off nothing was required of a merge, so its record says only what was read and decided.
        if (self.repository.is_gated or not self._is_at_merge) and (wanted := self._why_a_person_is_wanted()):
            return wanted
        if self._readings and (unlisted := min(each.unlisted_files for each in self._readings)):
            return Reason.CODE_UNREAD, f"the host did not list {counted(unlisted, 'changed file')}"
        if self._readings and (unread := unread_paths(self._readings)):
            return Reason.CODE_UNREAD, f"neither the model nor an analyser read {listed(unread)}"
        return None

    def _why_a_person_is_wanted(self) -> tuple[Reason, str] | None:
        if serious := self._serious_findings:
            is_new = any(review in self.history.current and state == "open" for review, state in serious)
            are_open = f"{counted(len(serious), 'serious finding')} {'is' if len(serious) == 1 else 'are'} open"
            is_authors_turn = is_new and not self.signatures.approvals
            return Reason.FINDINGS_OPEN if is_authors_turn else Reason.NEEDS_SIGN_OFF, are_open
        if self.repository.needs_sign_off:
            return Reason.NEEDS_SIGN_OFF, ""
        if self.revision and (protected := protected_paths(self.revision.paths)):
            return Reason.STEERS_REVIEWS, f"it changes {listed(protected)}"
        if self.revision and self.revision.unlisted_files:
            return Reason.CODE_UNREAD, "the host did not list all of its files"
        return (Reason.NEEDS_SIGN_OFF, "") if self.rules.demand.reads_paths else None

    @cached_property
    def _readings(self) -> list[Review]:
        """The reviews of this change that got as far as their findings, and did not lose them undecided to a push."""
        return [
            each
            for each in self.history.reviews
            if each.revision in self.history.same_change and not each.is_follow_up
            if each.status != Status.STALE or self.history.is_decided(each) or self.history.is_under_way(each)
            if each.status in COMPLETE
            or each == self._finishing
            or any(not one.is_question for one in self.history.rounds(each))
        ]

    @cached_property
    def _bad_ending(self) -> tuple[Reason, str] | None:
        """How this revision's reviews ended, if that leaves something that no person or later reading made good."""
        ending = None
        for review in self.history.current:
            is_reading = review in self._readings
            if ending and ending[0] == Reason.EXPIRED and not self.signatures.was_decided_by_a_lead(review):
                continue  # A second run might simply miss what the first one found.
            if self._ending_since_undone(review) == Status.FAILED:
                ending = ENDINGS[Status.FAILED]
            elif review.status in ENDINGS and not self.history.is_under_way(review):
                ending = ENDINGS[review.status]
            elif self._readings and self.signatures.was_decided_by_a_lead(review):
                ending = None
            elif is_reading and review.status != Status.STALE:
                ending = (Reason.UNREAD, "the model did not read all of it") if review.is_unread else None
        return ending

    @cached_property
    def _serious_findings(self) -> list[tuple[Review, str]]:
        """The signed critical and major comments that are neither fixed nor dropped, each with its review and state."""
        history = self.history
        signed = {
            each.proposal.pk: review
            for pull in (*history.forerunners, self.pull)
            for review in history.reviews_of(pull)
            if review.status == Status.POSTED or review.post_attempted or history.is_under_way(review)
            for each in history.comments(review)
            if each.is_signed and is_serious(each)
        }
        # Local git is also asked about commits that their branch has left, and a later fix is not in those.
        fixed_later = Q(state=PostedFinding.State.FIXED, pull=self.pull, followed_to__revision__gt=self.pull.revision)
        posted = PostedFinding.objects.filter(proposal__in=signed).exclude(fixed_later)
        states = dict(posted.values_list("proposal", "state"))
        found = ((review, states.get(key, PostedFinding.State.OPEN)) for key, review in signed.items())
        return [(review, state) for review, state in found if state in PostedFinding.UNSETTLED]

    @cached_property
    def skipped(self) -> Reason | None:
        """Why it may pass unreviewed: its repository reviews only by label or on request, and nobody has asked."""
        repository, history = self.repository, self.history
        was_asked = any(history.reviews_of(each) for each in (self.pull, *history.forerunners))
        if (
            was_asked
            or repository.needs_sign_off
            or not (repository.is_active and repository.capabilities.pull_requests)
        ):
            return None
        if repository.mode == Repository.Mode.ON_REQUEST:
            return Reason.SKIPPED_ON_REQUEST
        is_unlabelled = self.pull.skip_reason == PullRequest.Skip.UNLABELLED
        return Reason.SKIPPED_UNLABELLED if is_unlabelled and repository.mode == Repository.Mode.LABELLED else None

    @cached_property
    def owners(self) -> Requirement:
        if not self.repository.require_owners or (self._is_at_merge and not self.repository.is_gated):
            return _met("owners", "This repository does not require code owners.")
        reason = Reason.WAITING if self.waiting else Reason.NEEDS_OWNERS
        if self.revision is None:
            return _missing("owners", reason, "Its files have not been compared with CODEOWNERS yet.")
        approvers = [each.user_id for each in self.signatures.approvals if each.user_id]
        if missing := missing_owners(self.pull, self.revision, approvers, self._ruled_at):
            summary = "An owner of each owned file must approve. CODEOWNERS on the base branch names them."
            return _missing("owners", reason, summary, detail=missing)
        if not self.revision.owned:
            return _met("owners", "None of its files has an owner.")
        return _met("owners", "An owner of each owned file has approved.")
