"""All that was reviewed, signed and overridden on a pull request, and on those with its branch or its work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property

from django.db.models import Exists, OuterRef, Q

from reviews.approvals.models import Kind
from reviews.approvals.state import ProposalState
from reviews.pulls.models import Merge, PullRequest, Review, Revision
from reviews.pulls.rounds import Round, rounds_of

Status = Review.Status
SERIOUS = ("critical", "major")
COMPLETE = (Status.POSTED, Status.SIGNED, Status.CLEAN, Status.REJECTED)
CLEARED = (Merge.Outcome.SIGNED, Merge.Outcome.CLEAN, Merge.Outcome.BY_POLICY, Merge.Outcome.OVERRIDDEN)


def is_serious(state: ProposalState) -> bool:
    return state.proposal.details.get("severity") in SERIOUS


def author_has_reviews(reviews: Iterable[Review]) -> bool:
    """Whether a pull request's reviews go to its author. A lead's remark, which is a follow-up, does not end that."""
    telling = [each for each in reviews if each.is_for_author or not each.is_follow_up]
    newest = max(telling, key=lambda each: each.created_at, default=None)
    # One can still be under way beside a lead's newer review, and must not be left behind.
    return any(each.is_for_author and (each == newest or each.is_under_way) for each in telling)


def _gist(state: ProposalState) -> tuple[object, ...]:
    """Equal for drafts that say the same of the same code."""
    draft = state.original
    return draft.draft.body, draft.fingerprint, draft.details.get("path"), draft.details.get("severity")


class Family:
    """A pull request's revisions, and the other pull requests that have its branch or its work."""

    def __init__(self, pull: PullRequest, revisions: Iterable[Revision]) -> None:
        self.pull, self.revisions = pull, {each.number: each for each in revisions}
        self.commits = {pull.head_sha, *(sha for each in self.revisions.values() for sha in each.commits)} - {""}
        copies, self.copied_heads = self._find_copies()
        self.relatives = self._find_relatives(copies)

    def _find_copies(self) -> tuple[set[int], set[str]]:
        """The ids of the pull requests whose change has held its own or been held by it, and the heads that it held.

        A rebase or a cherry-pick onto a new branch leaves no commit in common. One file changed alike, in changes that
        otherwise differ, is often chance, as with a version number.
        """
        own = {frozenset(each.edits) for each in self.revisions.values() if each.edits}
        pulls, heads = set(), set()
        alike = Revision.objects.filter(pull__repository=self.pull.repository_id, edits__overlap=[*set().union(*own)])
        for pull, head, edits in alike.exclude(pull=self.pull).values_list("pull", "head_sha", "edits") if own else ():
            if is_held := any(each.issuperset(edits) for each in own):
                heads.add(head)
            if is_held or any(each.issubset(edits) for each in own):
                pulls.add(pull)
        return pulls, heads

    def _find_relatives(self, copies: set[int]) -> list[PullRequest]:
        """The pull requests that have its branch, have had any of its commits, or are among the `copies`.

        A merged one counts only if it went past its gate, as it can into a branch that nothing protects.
        """
        pull, commits = self.pull, sorted(self.commits)
        if pull.landed_as:
            return []
        ids = PullRequest.objects.filter(repository=pull.repository_id).values_list("pk", flat=True)
        ways = [ids.filter(revisions__commits__overlap=commits)]
        if pull.ref.head_ref:
            by_branch = ids.filter(head_ref=pull.head_ref, fork=pull.fork)
            ways.append(by_branch.exclude(state="merged", base_ref=pull.base_ref))
        if not (others := copies.union(ids.filter(head_sha__in=commits).union(*ways)) - {pull.pk}):
            return []
        its_merges = Merge.objects.filter(pull=OuterRef("pk"), head_sha=OuterRef("head_sha"))
        counts = ~Q(state="merged") | Exists(its_merges.exclude(outcome__in=CLEARED))
        found = list(PullRequest.objects.filter(counts, pk__in=others).order_by("number"))
        for each in found:
            each.repository = pull.repository
        return found

    @property
    def forerunners(self) -> list[PullRequest]:
        return [each for each in self.relatives if each.number < self.pull.number]


class History(Family):
    """With `until`, it holds only what had happened by then. That is the host's time of a merge."""

    def __init__(self, pull: PullRequest, until: datetime | None = None) -> None:
        super().__init__(pull, pull.revisions.all())
        self.until = until
        pulls = {each.pk: each for each in (pull, *self.relatives)}
        found = Review.objects.filter(pull__in=pulls).order_by("created_at")
        self._reviews: dict[int, list[Review]] = defaultdict(list)
        for review in found:
            review.pull = pulls[review.pull_id]
            if not review.is_after_merge and self.was_in_time(review.created_at, review):
                self._reviews[review.pull_id].append(review)
        self._rounds: dict[str, list[Round]] = defaultdict(list)
        for each in rounds_of(*found):
            self._rounds[each.approval.thread].append(each)
        self.reviews = self.reviews_of(pull)
        self.current = [each for each in self.reviews if each.is_of_current_revision]

    @property
    def revision(self) -> Revision | None:
        return self.revisions.get(self.pull.revision)

    @cached_property
    def same_change(self) -> set[int]:
        """The numbers of this revision, and of the earlier ones that a replay has shown to be the same change."""
        change = self.revision and self.revision.change
        same = {number for number, each in self.revisions.items() if change and each.change == change}
        return same | {self.pull.revision}

    def reviews_of(self, pull: PullRequest) -> list[Review]:
        return self._reviews[pull.pk]

    def rounds(self, review: Review) -> list[Round]:
        return self._rounds[str(review.pk)]

    def comments(self, review: Review) -> Iterator[ProposalState]:
        return (state for each in self.rounds(review) for state in each.states if state.proposal.kind == Kind.COMMENT)

    def was_in_time(self, time: datetime | None, review: Review | None = None) -> bool:
        """A post was in time whatever the clocks say, since only an open pull request is posted to."""
        if review and review.status == Status.POSTED:
            return True
        return time is not None and (self.until is None or time <= self.until)

    def is_under_way(self, review: Review) -> bool:
        return review.is_under_way or not self.was_in_time(review.ended_at or review.created_at, review)

    def is_decided(self, review: Review) -> bool:
        """Whether its last round is decided, and the model owes it no answer."""
        rounds = self.rounds(review)
        if not rounds or not rounds[-1].is_decided or (rounds[-1].needs_model and review.status not in COMPLETE):
            return False
        return self.was_in_time(rounds[-1].approval.settled_at, review)

    def unposted(self, review: Review) -> list[ProposalState]:
        """Its comments that nobody has rejected, that the host never got, and that were not taken up since."""
        if review.status in COMPLETE or (review.post_attempted and review.status in (Status.POSTING, Status.FAILED)):
            return []
        last = next((each.states for each in reversed(self.rounds(review)) if not each.is_question), [])
        taken = {*review.pull.drafts_taken_up, *self.pull.drafts_taken_up}
        return [
            each
            for each in self.comments(review)
            if (each.is_open or each.is_signed or (each.sent_back and each in last))
            and each.original.pk not in taken
            and not (each.final or each.proposal.draft).erased
        ]

    @cached_property
    def undecided(self) -> list[tuple[Review, ProposalState]]:
        """The serious drafts that this pull request answers for, though none of its reviews has them waiting."""
        ended = [(review, each) for review in self.reviews if not review.is_under_way for each in self.unposted(review)]
        return [(review, each) for review, each in (*self._inherited_drafts(), *ended) if is_serious(each)]

    def _inherited_drafts(self) -> list[tuple[Review, ProposalState]]:
        """A forerunner proposes its drafts anew at each push, so those that were proposed here too are left out."""
        earlier = [review for pull in self.forerunners for review in self.reviews_of(pull)]
        own = {_gist(each) for review in self.reviews for each in self.comments(review)} if earlier else set()
        return [(review, each) for review in earlier for each in self.unposted(review) if _gist(each) not in own]

    @property
    def owed(self) -> list[ProposalState]:
        """Those of them whose code this revision is not known to lack."""
        return [each for _, each in self.undecided if each.original.pk not in self.pull.drafts_without_code]
