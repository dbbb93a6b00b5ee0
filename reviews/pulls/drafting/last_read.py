"""Finds the model's last reading of a pull request, and the drafts of that reading which nobody has decided."""

from collections.abc import Iterator, Mapping, Sequence

from agent.contract import MODEL_SOURCE, NO_ROOM, Finding, LastRead
from agent.diff.model import FileDiff
from reviews.approvals.models import Kind, Proposal
from reviews.pulls.drafting.findings import finding_of, held_findings
from reviews.pulls.history import COMPLETE
from reviews.pulls.models import Review, files_of
from reviews.pulls.rounds import Round

Rounds = Mapping[str, Sequence[Round]]  # By the review's id.


def last_read(review: Review, reviews: Sequence[Review], rounds: Rounds) -> LastRead | None:
    """`reviews` are all of the pull request's. One that was cut short while drafting is passed over."""
    earlier = sorted((each for each in reviews if each.created_at < review.created_at), key=lambda r: r.created_at)
    last = next((each for each in reversed(earlier) if _has_read(each, rounds)), None)
    if last is None:
        return None
    if _is_asked_again(review, earlier) and last.is_of(review.head_sha, review.base_ref) and not last.model_gap:
        return None  # The lead wants another opinion of the same commit.
    since = earlier[earlier.index(last) + 1 :]
    drafting = [last, *(each for each in since if each.is_follow_up)]
    proposals = [proposal for each in drafting for proposal in _undecided(each, rounds.get(str(each.pk), ()))]
    drafts = [finding_of(each) for each in proposals if not each.draft.erased]
    is_whole = len(drafts) < len(proposals) or any(_is_asked_again(each, earlier) for each in (*since, review))
    return LastRead(
        commit=last.head_sha,
        model=last.model,
        prompt_version=last.prompt_version,
        files=[] if is_whole or last.diff_purged else _files_read(last),
        drafts=[*drafts, *_crowded_out(last)],
    )


def _has_read(review: Review, rounds: Rounds) -> bool:
    """Whether the model's drafts are on record. They are not while it has only asked questions."""
    has_drafted = any(not each.is_question for each in rounds.get(str(review.pk), ()))
    return bool(review.model) and not review.is_follow_up and (has_drafted or review.status in COMPLETE)


def _is_asked_again(review: Review, others: Sequence[Review]) -> bool:
    """Whether a person asked for it although its commit had had a review."""
    before = (each for each in others if each.created_at < review.created_at)
    is_asked = not (review.is_automatic or review.is_follow_up)
    return is_asked and any(each.is_of(review.head_sha, review.base_ref) for each in before)


def _files_read(review: Review) -> list[FileDiff]:
    """A very large file is left out, and so counts as new."""
    files = files_of(review.pk, large_ones=False)
    return [file.parsed() for file in files if file.reviewed and MODEL_SOURCE in file.checked_by.split(", ")]


def _undecided(review: Review, rounds: Sequence[Round]) -> Iterator[Proposal]:
    """The model's drafts that are open, signed but never posted, or sent back and not yet written again."""
    if review.status in COMPLETE or (review.status == Review.Status.FAILED and review.post_attempted):
        return
    drafted = [each for each in rounds if not each.is_question]
    for round_ in drafted:
        for each in round_.states:
            is_unsettled = each.is_open or each.is_signed or (each.sent_back and round_ is drafted[-1])
            if is_unsettled and each.original.kind == Kind.COMMENT and each.original.source == MODEL_SOURCE:
                yield each.original


def _crowded_out(review: Review) -> list[Finding]:
    """What the model found and the review had no room for. It would not be found again in code that is not read."""
    held = held_findings(review)
    return [finding for row, finding in held if finding.source == MODEL_SOURCE and row.reason.startswith(NO_ROOM)]
