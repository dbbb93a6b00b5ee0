"""Where a newcomer should look first. A stop is left out once it has nothing more to show."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

from django.conf import settings
from django.urls import reverse

from portal.demo import sample
from portal.demo.stories import BLOCKED, CARRIED, LAST_RELEASE, NEXT_RELEASE, SECOND_READING
from reviews.gate.links import authors_url
from reviews.pulls.models import Review
from reviews.repositories.models import Repository


def stops(repository: Repository) -> Iterator[tuple[str, str]]:
    """What each page shows, and its address."""
    if NEXT_RELEASE not in sample.existing_tags(Path(repository.url)):  # Its past is unfinished, or an older demo's.
        return
    pulls, portal = repository.pulls.filter(state="open"), settings.PORTAL_URL
    later = Review.objects.filter(pull__in=pulls, revision__gt=1, status__in=Review.UNDER_WAY)
    if review := later.filter(pull__head_ref=SECOND_READING.branch).first():
        yield (
            "A second reading. You asked for changes, and it opens on the one line that changed.",
            portal + review.get_absolute_url(),
        )
    if pull := pulls.filter(head_ref=CARRIED.branch, revision=2).first():
        yield (
            "An approval that was carried over a rebase. Nobody was asked again.",
            portal + pull.get_absolute_url(),
        )
    ends = urlencode({"from": LAST_RELEASE, "to": NEXT_RELEASE})
    yield (
        "A release with one exception: a change that was merged past a request for changes.",
        f"{portal}{reverse('web:releases', args=[repository.pk])}?{ends}",
    )
    if pull := pulls.filter(head_ref=BLOCKED.branch).first():
        yield "What an author with no account is told. Open it in a private window.", authors_url(pull)
