"""Finds and locks reviews. Fetching is authorising: another team's review answers like a missing one."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet

from reviews.audit import log
from reviews.errors import Forbidden, NotFound
from reviews.pulls.contributors import why_barred
from reviews.pulls.models import Review
from reviews.repositories.access import REPOSITORY_SPACE, lock_repository, may_read_repository
from reviews.teams.access import require_owner, visible_to, within_token
from reviews.teams.models import User


def all_reviews() -> QuerySet[Review]:
    return Review.objects.select_related("pull__repository__team", "approval__team")


def reread(review: Review) -> Review:
    return all_reviews().get(pk=review.pk)


def visible_reviews(user: User) -> QuerySet[Review]:
    return all_reviews().filter(visible_to(user, "pull__repository__team"), within_token(user, "pull__repository"))


def get_review(user: User, review_id: UUID | str) -> Review:
    for review in all_reviews().filter(pk=review_id):
        if may_read_repository(user, review.repository):
            return review
    raise NotFound("There is no such review.")


def lock_pull(repository_id: int, pull_id: int) -> None:
    """Locks one pull request, and shares the repository's lock with those who work on its others."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_advisory_xact_lock_shared(%s, %s);SELECT FROM pulls_pullrequest WHERE id = %s FOR NO KEY UPDATE",
            [REPOSITORY_SPACE, repository_id, pull_id],
        )


@contextmanager
def locked(review: Review) -> Iterator[Review]:
    """Opens a transaction, locks the review's whole repository, and gives the review as it then stands."""
    with log.atomic():
        lock_repository(review.pull.repository_id)
        yield reread(review)


@contextmanager
def locked_for_step(review: Review) -> Iterator[Review]:
    """Opens a transaction, locks only the review's pull request, and gives the review as it then stands.

    Workers on the repository's other pull requests go on, so the block must not touch those or call `locked`.
    """
    with log.atomic():
        lock_pull(review.pull.repository_id, review.pull_id)
        yield reread(review)


@contextmanager
def owned_review(actor: User, review_id: UUID | str, to: str) -> Iterator[Review]:
    with locked(get_review(actor, review_id)) as review:
        require_owner(actor, review.repository.team, to)
        yield review


def refuse_contributor(actor: User, review: Review) -> None:
    if refusal := why_barred(review.pull, actor):
        raise Forbidden(refusal)
