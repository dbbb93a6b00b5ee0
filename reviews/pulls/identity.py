"""Learns which repository on its host a stored name stands for. The host may have given the name to another since."""

from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING

from django.db.models import Max

from reviews.database import release_connection
from reviews.hosts.protocol import CodeHost, HostRefused, ListedRepository
from reviews.hosts.remote.failures import Refusal

if TYPE_CHECKING:
    from reviews.pulls.models import Repository

CLOCK_SKEW = timedelta(minutes=5)
COMMITS_TRIED = 5


class AnotherRepository(HostRefused):
    pass


def pin(repository: "Repository", reach: Callable[[int | None], CodeHost]) -> None:
    """Stores the id of what has its name, unless that seems to be another. `reach` gives the adapter for an id."""
    release_connection()
    found = reach(None).describe()
    if doubt := _doubt_about(repository, found, reach(found.id)):
        raise AnotherRepository(
            f"{repository.url} seems to be another repository now: {doubt}. An admin can enter the present URL of "
            f"{repository} with its token, or add the other as a new one."
        )
    type(repository).objects.filter(pk=repository.pk, url=repository.url, host_id=None).update(host_id=found.id)
    repository.host_id = found.id
    release_connection()


def _doubt_about(repository: "Repository", found: ListedRepository, host: CodeHost) -> str:
    if twin := twin_of(repository, found.id):
        return f"it is connected already, as {twin}"
    known_at = repository.pulls.aggregate(last=Max("reviews__created_at"))["last"] or repository.created_at
    if found.created_at and found.created_at > known_at + CLOCK_SKEW:
        return "it was made later"
    return "" if has_reviewed_commits(repository, host) else "it has none of the commits that were last reviewed"


def twin_of(repository: "Repository", host_id: int) -> "Repository | None":
    others = type(repository).objects.exclude(pk=repository.pk)
    return others.filter(api_url=repository.api_url, host_id=host_id).first()


def has_reviewed_commits(repository: "Repository", host: CodeHost) -> bool:
    """Whether the host has a commit that one of the latest reviews was against, or there are no reviews."""
    reviewed = repository.pulls.filter(reviews__isnull=False).order_by("-reviews__created_at")
    commits = set(reviewed.values_list("reviews__base_sha", flat=True)[:COMMITS_TRIED])
    release_connection()
    return not commits or any(_has_commit(repository, host, commit) for commit in commits)


def _has_commit(repository: "Repository", host: CodeHost, commit: str) -> bool:
    try:
        return bool(host.list_files(commit))
    except HostRefused as refusal:
        # What a code host did not refuse itself is past our own limits on a listing, and so it exists.
        return not (repository.is_local or isinstance(refusal, Refusal))
