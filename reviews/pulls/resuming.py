"""Sets going again what a host refused, once its credential is replaced or the repository is no longer archived."""

from contextlib import suppress

from django.utils import timezone

from reviews.errors import Conflict
from reviews.pulls import lifecycle
from reviews.pulls.access import all_reviews
from reviews.pulls.actions import retry_if_current
from reviews.pulls.gate.due import mark_all_due
from reviews.pulls.models import Repository, Review
from reviews.pulls.threads.due import retry_discussions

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
    retry_discussions(repository.pk, REFUSED)
    mark_all_due(repository)
    Repository.objects.filter(pk=repository.pk).exclude(poll_error="").update(poll_due_at=timezone.now())
