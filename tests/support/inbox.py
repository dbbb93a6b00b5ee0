"""What a person's inbox asks them to act on, read from the page's own queries."""

from collections import Counter

from reviews.approvals.models import Approval
from reviews.gate.models import Gate
from reviews.pulls.models import Review
from reviews.teams.access import roles_of
from reviews.web.inbox.filters import Filters
from reviews.web.inbox.tabs import Tabs


def pulls_in_inbox(user, tabs=("waiting", "attention")):
    """How many rows each pull request has in these tabs, by its id. A reply in a thread is not its pull request."""
    inbox = Tabs(user, roles_of(user), Filters())
    listed = [each for tab in tabs for source in inbox.sources(tab) for each in source.objects]
    threads = [each.thread for each in listed if isinstance(each, Approval) and each.is_review]
    reviews = Review.objects.filter(pk__in=threads)
    return Counter(each.pull_id for each in [*listed, *reviews] if isinstance(each, Gate | Review))
