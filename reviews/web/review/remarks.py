"""What colleagues wrote on the host. It is fetched for each page and never stored, so there is no copy to erase."""

from dataclasses import dataclass, replace
from functools import cache
from uuid import UUID

from django.http import HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agent.diff.model import Anchor
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.hosts.protocol import HostError, Remark, Verdict
from reviews.pulls.access import get_review
from reviews.pulls.comparisons import revisions_of
from reviews.pulls.models import Review
from reviews.reviewing.comments import anchor_in
from reviews.web.deciding.places import place_text
from reviews.web.diffs.highlight import legible
from reviews.web.requests import PageRequest
from reviews.web.review.files import commented_lines
from reviews.web.review.page import render_part

NEWEST_SHOWN = 6
MAX_FOLLOWED = 50  # Places in earlier revisions that are looked for in this one.
VERDICTS = {Verdict.APPROVE: ("Approved", "good"), Verdict.REQUEST_CHANGES: ("Requested changes", "bad")}


@dataclass(frozen=True)
class ShownRemark:
    remark: Remark
    place: str  # In the review's diff. Empty if it has none there.
    is_of_another_commit: bool

    @property
    def verdict(self) -> str:
        return VERDICTS.get(self.remark.verdict, ("", ""))[0]

    @property
    def tone(self) -> str:
        return VERDICTS[self.remark.verdict][1]


@never_cache
@require_safe
def remarks(request: PageRequest, review_id: UUID) -> HttpResponse:
    review = get_review(request.user, review_id)
    host = review.repository.get_kind_display()
    release_connection()
    try:
        found = review.repository.host().remarks(review.as_reviewed)
    except HostError as error:
        return render_part(request, "remarks", review, host=host, problem=erased_secrets().removed_from(str(error)))
    hide = erased_secrets().removed_from
    said = [replace(each, body=hide(each.body), author=hide(each.author)) for each in found.said]
    shown = _placed(review, said)
    general = [each for each in shown if not each.place]
    newest = [each for each in general if not each.remark.is_bot][-NEWEST_SHOWN:]
    first = [each for each in general if each in newest or (each.verdict and each.remark.is_standing)]
    older, on_lines = [each for each in general if each not in first], [each for each in shown if each.place]
    return render_part(
        request, "remarks", review, host=host, first=first, older=older, on_lines=on_lines, gap=found.gap
    )


def _placed(review: Review, said: list[Remark]) -> list[ShownRemark]:
    """A comment on an earlier revision follows its code, if we have that revision's diff.

    One whose commit is unknown goes on its line only if that still holds the code that the host quotes.
    """
    has_earlier = any(each.line and each.commit not in ("", review.head_sha) for each in said)
    earlier = {each.head_sha: each for each in revisions_of(review.pull).values()} if has_earlier else {}
    follow = cache(lambda commit, anchor: anchor_in(review, earlier[commit], anchor))
    read = cache(lambda anchor: commented_lines(review, anchor))
    shown = []
    for remark in reversed(said):
        anchor = Anchor(remark.path, remark.line, None, remark.side) if remark.line else None
        is_other = remark.commit not in ("", review.head_sha)
        has_room = follow.cache_info().currsize + read.cache_info().currsize < MAX_FOLLOWED
        if anchor and is_other:
            anchor = follow(remark.commit, anchor) if has_room and remark.commit in earlier else None
        elif anchor and not remark.commit:
            is_same = has_room and remark.code is not None and read(anchor) == [legible(remark.code)]
            anchor = anchor if is_same else None
        shown.append(ShownRemark(remark, place_text(anchor), is_other))
    return shown[::-1]
