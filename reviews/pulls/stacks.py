"""Pull requests that build on one another."""

from dataclasses import dataclass

from django.db.models import Q

from reviews.pulls.models import PullRequest
from reviews.repositories.models import BaseFiles

MAX_DEPTH = 10
MAX_ABOVE = 20


@dataclass(frozen=True)
class Stack:
    below: list[PullRequest]  # The one nearest to the trunk first.
    above: list[PullRequest]

    def __bool__(self) -> bool:
        return bool(self.below or self.above)


def stack_of(pull: PullRequest) -> Stack:
    """One from the default branch, as to a release branch, is not below every other."""
    trunk = BaseFiles.objects.filter(repository=pull.repository_id).exclude(default_at=None).values("branch")
    others = PullRequest.objects.filter(repository=pull.repository_id, state="open").defer("description")
    below: list[PullRequest] = []
    above: list[PullRequest] = []
    bottom, tops = pull.base_ref, [pull]
    for _ in range(MAX_DEPTH if pull.state == "open" else 0):
        heads = [each.head_ref for each in tops if not each.fork]
        near = (Q(head_ref=bottom, fork="") & ~Q(head_ref__in=trunk)) | (Q(base_ref__in=heads) & ~Q(base_ref__in=trunk))
        known = [each.pk for each in (pull, *below, *above)]
        found = list(others.filter(near).exclude(pk__in=known).order_by("number")[:MAX_ABOVE])
        if not found:
            break
        lower = [each for each in found if each.head_ref == bottom and not each.fork][:1]
        tops = [each for each in found if each.base_ref in heads and each not in lower]
        below, above, bottom = lower + below, above + tops, lower[0].base_ref if lower else ""
    return Stack(below, above[:MAX_ABOVE])
