"""Fetching is authorising: another team's repository or review answers like a missing one."""

from uuid import UUID

from django.db.models import QuerySet

from reviews.errors import NotFound
from reviews.lookups import Lookup
from reviews.pulls.models import Repository, Review
from reviews.teams.access import visible_to
from reviews.teams.models import User


def visible_repositories(user: User | None) -> QuerySet[Repository]:
    """No user means a command, which sees everything."""
    repositories = Repository.objects.select_related("team")
    return repositories.filter(visible_to(user)) if user else repositories


def get_repository(user: User | None, name: str) -> Repository:
    if repository := visible_repositories(user).filter(name__iexact=name.strip().strip("/")).first():
        return repository
    raise NotFound(f"There is no repository named {name!r}.")


def all_reviews() -> QuerySet[Review]:
    return Review.objects.select_related("pull__repository__team", "approval__team")


_reviews_by_id = Lookup(all_reviews(), "pk")


def reread(review: Review) -> Review:
    (fresh,) = _reviews_by_id([review.pk])
    return fresh


def visible_reviews(user: User) -> QuerySet[Review]:
    return all_reviews().filter(visible_to(user, "pull__repository__team"))


def get_review(user: User, review_id: UUID | str) -> Review:
    if review := visible_reviews(user).filter(pk=review_id).first():
        return review
    raise NotFound("There is no such review.")
