"""Sets going again what a host refused, once its credential is replaced or the repository is no longer archived."""

from contextlib import suppress

from django.db.models import Exists, OuterRef
from django.utils import timezone

from reviews.errors import Conflict
from reviews.pulls import lifecycle
from reviews.pulls.access import all_reviews
from reviews.pulls.actions import retry_if_current
from reviews.pulls.gate.due import mark_all_due
from reviews.pulls.models import Answer, Discussion, Repository, Review
from reviews.pulls.threads.due import mark_discussion_due

# Matches the stored cause of a failure that may have been the credential's. Gitea answers 423 for what is archived.
REFUSED = r" answered (40[134]|423) to |stored under another key"


def resume(repository: Repository) -> None:
    """The caller has locked the repository. Each post still looks for an earlier attempt first, so none is doubled."""
    reviews = all_reviews().filter(pull__repository=repository)
    for review in reviews.filter(status__in=Review.UNDER_WAY, delays__gt=0, due_at__isnull=False):
        lifecycle.make_due(review)
    failed = reviews.filter(status=Review.Status.FAILED, error__regex=REFUSED, pull__state="open")
    for review in failed.order_by("-created_at"):
        with suppress(Conflict):
            retry_if_current(review)
    _resume_threads(repository)
    mark_all_due(repository)
    Repository.objects.filter(pk=repository.pk).exclude(poll_error="").update(poll_due_at=timezone.now())


def _resume_threads(repository: Repository) -> None:
    later = Answer.objects.filter(finding=OuterRef("finding"), created_at__gt=OuterRef("created_at"))
    failed = Answer.objects.filter(status=Answer.Status.FAILED, note__regex=REFUSED).exclude(Exists(later))
    failed = failed.filter(finding__pull__repository=repository, finding__pull__state="open")
    pull_ids = set(failed.values_list("finding__pull", flat=True))
    failed.update(status=Answer.Status.WAITING, note="")
    pull_ids |= set(
        Discussion.objects.filter(pull__repository=repository).exclude(error="").values_list("pk", flat=True)
    )
    for pull_id in sorted(pull_ids):
        mark_discussion_due(pull_id)
