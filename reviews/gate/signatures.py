"""Which approvals, requests for changes and overrides stand. The log orders them, since a clock can step back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from django.db.models import Q

from reviews.approvals.models import Decision
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.gate.models import Override
from reviews.hosts.protocol import Verdict
from reviews.pulls import contributors
from reviews.pulls.history import History
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.rounds import approvals_in, verdict_given, verdict_of
from reviews.teams.models import User

RECOVERED = "recovered"  # The key of a block that was found on the host after a restore.


@dataclass(frozen=True)
class Act:
    """A signature on a verdict, or an override."""

    key: str  # Its id, as the log has it.
    user_id: int | None
    name: str
    role: str
    revision: int
    head_sha: str
    review: Review | None = None
    override: Override | None = None

    @classmethod
    def signed(cls, decision: Decision, review: Review) -> "Act":
        who = decision.user_id, decision.decided_by, decision.role
        return cls(str(decision.pk), *who, review.revision, review.head_sha, review)


class Signatures:
    def __init__(self, history: History) -> None:
        self._history, self._pull, self._repository = history, history.pull, history.pull.repository
        self._users: dict[int | None, User] = {}

    @cached_property
    def blocks(self) -> list[Act]:
        """The requests for changes that nobody has lifted."""
        return [block for block in self._all_blocks if not any(self._lifts(each, block) for each in self._own_lifts)]

    @cached_property
    def approvals(self) -> list[Act]:
        """One for each person whose approval holds for this revision, the newest."""
        same = [each for each in self._own_lifts if each.revision in self._history.same_change and not each.override]
        return list({each.user_id: each for each in same if self._follows_every_block(each)}.values())

    @cached_property
    def override(self) -> Override | None:
        here = [each for each in self._own_lifts if each.override and each.revision == self._pull.revision]
        return next((each.override for each in reversed(here) if self._follows_every_block(each)), None)

    @property
    def approved_revisions(self) -> list[int]:
        """Those whose approval could still be carried, newest first."""
        standing = (each for each in self._own_lifts if not each.override and self._follows_every_block(each))
        return sorted({each.revision for each in standing}, reverse=True)

    @property
    def uncounted(self) -> list[Act]:
        """The approvals of this change that are set aside because of who gave them."""
        given = self._approvals_on(self._pull)
        return [each for each in given if each.revision in self._history.same_change and not self.counts(each.user_id)]

    def user(self, user_id: int | None) -> User:
        if user_id not in self._users:
            self._users[user_id] = User.objects.get(pk=user_id or 0)
        return self._users[user_id]

    def is_independent(self, user_id: int | None) -> bool:
        return contributors.is_independent(self._pull, self.user(user_id))

    def counts(self, user_id: int | None) -> bool:
        if self._repository.authors_may_decide:
            return True
        if self._repository.is_gated:
            return self.is_independent(user_id)
        return not contributors.how_contributed(self._pull, self.user(user_id))

    def was_decided_by_a_lead(self, review: Review) -> bool:
        """Whether someone decided it who is no contributor, or who may all the same."""
        rounds = [each for each in self._history.rounds(review) if not each.is_question]
        deciders = {one.user_id for each in rounds for state in each.states for one in state.decisions} - {None}
        is_decided = self._history.is_decided(review) and review.status != Review.Status.CANCELLED
        return is_decided and any(not contributors.why_barred(self._pull, self.user(each)) for each in deciders)

    def was_decided_since_the_blocks(self, review: Review) -> bool:
        """A block can arrive from another pull request after a lead has dealt with this one."""
        states = (state for each in self._history.rounds(review) for state in each.states)
        acts = (Act.signed(one, review) for state in states for one in state.decisions if one.user_id)
        return self.was_decided_by_a_lead(review) and any(map(self._follows_every_block, acts))

    @cached_property
    def _all_blocks(self) -> list[Act]:
        return [*self._blocks_on(self._pull), *(each for pull in self._history.relatives for each in self._from(pull))]

    def _from(self, relative: PullRequest) -> Iterator[Act]:
        """The blocks that follow from another pull request. An approval there lifts one only with its commit."""
        commits, blocks = self._history.commits, list(self._blocks_on(relative))
        lifts = [each for each in self._lifts_on(relative) if each.head_sha in commits] if blocks else []
        for block in blocks:
            is_here = block.head_sha in commits or block.head_sha in self._history.copied_heads
            follows = is_here or relative.number < self._pull.number
            if follows and not any(self._lifts(each, block) for each in lifts):
                yield block

    def _blocks_on(self, pull: PullRequest) -> Iterator[Act]:
        """A request for changes counts once it is signed, even if its review was never posted."""
        if pull.has_recovered_block:
            yield Act(f"{RECOVERED} {pull.number}", None, "", "", revision=0, head_sha="")
        for review in self._history.reviews_of(pull):
            for given in filter(None, map(verdict_given, self._history.rounds(review))):
                last = given.state.closed_by[-1]
                if given.verdict == Verdict.REQUEST_CHANGES and self._history.was_in_time(last.created_at, review):
                    yield Act.signed(last, review)

    def _approvals_on(self, pull: PullRequest) -> Iterator[Act]:
        for review in self._history.reviews_of(pull):
            rounds = self._history.rounds(review)
            given = verdict_of(rounds)
            is_withdrawn = review.is_withdrawn or review.status == Review.Status.CANCELLED
            if given and given.verdict == Verdict.APPROVE and self._history.is_decided(review) and not is_withdrawn:
                signed_in = next(each for each in rounds if given.state in each.states)
                yield from (Act.signed(each, review) for each in approvals_in(signed_in))

    def _lifts_on(self, pull: PullRequest) -> list[Act]:
        overrides = (
            Act(str(each.pk), each.user_id, each.decided_by, "", each.revision, each.head_sha, override=each)
            for each in pull.overrides.order_by("pk")
            if self._history.was_in_time(each.created_at)
        )
        return [each for each in (*self._approvals_on(pull), *overrides) if self.counts(each.user_id)]

    @cached_property
    def _own_lifts(self) -> list[Act]:
        return self._lifts_on(self._pull)

    def _lifts(self, lift: Act, block: Act) -> bool:
        """Approving the fix does not lift the block from the commit that was blocked, should the branch go back."""
        is_back = block.head_sha == self._pull.head_sha and lift.head_sha != block.head_sha
        is_this_change = lift in self._own_lifts and lift.revision in self._history.same_change
        return self._is_after(lift, block) and (is_this_change or not is_back)

    def _follows_every_block(self, act: Act) -> bool:
        return all(self._is_after(act, block) for block in self._all_blocks)

    def _is_after(self, act: Act, other: Act) -> bool:
        # What the open transaction has done is not in the log yet, and is newer than all that is.
        return self._positions.get(act.key, math.inf) > self._positions.get(other.key, math.inf)

    @cached_property
    def _positions(self) -> dict[str, int]:
        pulls = [self._pull, *self._history.relatives]
        reviews = [str(review.pk) for pull in pulls for review in self._history.reviews_of(pull)]
        signed = Q(review__in=reviews, type__in=[Event.APPROVAL_DECIDED, Event.GATE_OVERRIDDEN])
        numbers = [each.number for each in pulls if each.has_recovered_block]
        recovered = Q(type=Event.BLOCK_RECOVERED, repository_id=self._repository.pk, pull__in=numbers)
        positions = {}
        for entry in Entry.objects.filter(signed | recovered).only("seq", "pull", "type", "line").order_by("seq"):
            if entry.type == Event.BLOCK_RECOVERED:
                positions[f"{RECOVERED} {entry.pull}"] = entry.seq
            else:
                positions |= {str(each["id"]): entry.seq for each in entry.facts.get("decisions", [entry.facts])}
        return positions
