"""Gives the demo a past. The workers draft and post each review, and the actions are those that the pages call."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path

from django.db.models import Q

from portal.demo import sample
from portal.demo.stories import APPROVE, CARRIED, LAST_RELEASE, NEXT_RELEASE, SECOND_READING, STORIES, Story
from reviews.approvals.choices import Choice
from reviews.approvals.models import Kind
from reviews.approvals.state import proposal_states
from reviews.connections.repositories import Change, store_change
from reviews.errors import Conflict
from reviews.hosts.protocol import Verdict
from reviews.llms.profiles import model_for
from reviews.pulls.access import all_reviews
from reviews.pulls.models import Review
from reviews.pulls.read_marks import Reader
from reviews.releases.following import note_push
from reviews.repositories.models import Repository
from reviews.reviewing import observing
from reviews.reviewing.actions import request_review
from reviews.reviewing.signing import decide_review, sign_review
from reviews.teams.models import User

PATIENCE_SECONDS = 120
WITH_WORKERS = (Review.Status.QUEUED, Review.Status.DRAFTING, Review.Status.POSTING)


def play(repository: Repository) -> None:
    """Every entry has its true time, so the past is some seconds long. The workers finish its last step later."""
    path, people = Path(repository.url), {user.username: user for user in User.objects.all()}
    sample.tag(path, LAST_RELEASE)
    for story in STORIES:
        sample.push(path, story.branch, story.message, story.files)
    with _unread_by_the_model(repository):
        first = _reviewed(repository, STORIES)
        for story in STORIES:
            _decide(people[story.signer], first[story.branch], story)
        _wait_for_workers(repository)

        fixed = [story for story in STORIES if story.fix and story.is_merged]
        for story in fixed:
            sample.rebase(path, story.branch, story.fixed_files)
        second = _reviewed(repository, fixed)
        for story in fixed:
            sign_review(actor=people[story.signer], review_id=second[story.branch].pk, verdict=Verdict.APPROVE)
        _wait_for_workers(repository)

    for story in STORIES:
        if story.is_merged:
            sample.merge(path, story.branch, story.message)
    sample.tag(path, NEXT_RELEASE)
    sample.rebase(path, SECOND_READING.branch, SECOND_READING.fixed_files)
    request_review(actor=None, repository=repository, base="main", head=SECOND_READING.branch)
    sample.rebase(path, CARRIED.branch, {})
    # Local git has no webhooks. This is what they would set off, and what the next poll would do anyway.
    observing.sync(repository, first[CARRIED.branch].pull.ref)
    note_push(repository, "main")


@contextmanager
def _unread_by_the_model(repository: Repository) -> Iterator[None]:
    """A model's drafts would cost money, and a script would sign them unread. With no budget, only analysers draft."""
    if model_for(repository) is None:
        yield
        return
    _budget_marker(repository).touch()
    store_change(repository, Change({"budget_chars": 0}))
    try:
        yield
    finally:
        restore_budget(repository)


def restore_budget(repository: Repository) -> None:
    """Also mends what a killed start left. A budget that a person has set stays."""
    if (marker := _budget_marker(repository)).exists():
        if Repository.objects.filter(pk=repository.pk, budget_chars=0).exists():
            store_change(repository, Change({"budget_chars": None}))
        marker.unlink()


def _budget_marker(repository: Repository) -> Path:
    return Path(repository.url).with_name("budget-withheld")


def _reviewed(repository: Repository, stories: Sequence[Story]) -> Mapping[str, Review]:
    asked = [request_review(actor=None, repository=repository, base="main", head=each.branch) for each in stories]
    _wait_for_workers(repository)
    return {story.branch: all_reviews().get(pk=review.pk) for story, review in zip(stories, asked, strict=True)}


def _decide(signer: User, review: Review, story: Story) -> None:
    if review.status not in (Review.Status.WAITING, Review.Status.CLEAN):
        raise Conflict(f"The demo's review of {story.branch} is {review.status}. {review.error}")
    Reader(signer, review).mark(story.files)
    if review.approval is None:
        sign_review(actor=signer, review_id=review.pk, verdict=story.verdict, comments=story.comments)
        return
    drafts = [each.proposal for each in proposal_states(review.approval) if each.proposal.kind == Kind.COMMENT]
    answers = zip(drafts, chain(story.answers, repeat(APPROVE)), strict=False)
    decide_review(
        actor=signer,
        approval_id=review.approval.pk,
        digest=review.approval.digest,
        choices=[Choice(str(draft.pk), **answer) for draft, answer in answers],
        comments=story.comments,
        verdict=story.verdict,
    )


def _wait_for_workers(repository: Repository) -> None:
    deadline, reviews = time.monotonic() + PATIENCE_SECONDS, Review.objects.filter(pull__repository=repository)
    while reviews.filter(
        Q(status__in=WITH_WORKERS) | Q(status=Review.Status.WAITING, approval__settled_at__isnull=False)
    ).exists():
        if time.monotonic() > deadline:
            raise Conflict("The workers did not finish the demo's reviews. Run `countersign doctor`.")
        time.sleep(0.1)
