"""What of a change a review's page shows: all of it or what changed between two revisions, and in which layout."""

from functools import cached_property
from urllib.parse import parse_qsl, urlencode

from django.http import HttpRequest, QueryDict
from django.urls import reverse

from reviews.pulls.comparisons import compare, revisions_of
from reviews.pulls.models import Comparison, Review
from reviews.pulls.read_marks import Reader
from reviews.web.diffs.rows import Layout
from reviews.web.inbox.filters import inbox_query
from reviews.web.requests import PageRequest, whole_number

LAYOUT_COOKIE = "layout"
WHOLE = "start"


def asked_of(request: HttpRequest) -> QueryDict:
    """A form that is refused says how its page was drawn."""
    return request.POST if "since" in request.POST else request.GET


def layout_of(request: HttpRequest) -> Layout:
    """Side by side is remembered. Hiding whitespace is not, since whitespace can change what code does."""
    asked = asked_of(request)
    layout = asked.get("layout") or request.COOKIES.get(LAYOUT_COOKIE)
    return Layout(is_split=layout == "split", hides_whitespace=asked.get("whitespace") == "hide")


class Viewpoint:
    def __init__(self, request: PageRequest, review: Review) -> None:
        self.review, self.reader, self.layout = review, Reader(request.user, review), layout_of(request)
        self._inbox_query, asked = inbox_query(request), asked_of(request)
        self.revisions: dict[int, Review] = {}
        if review.revision > 1 and review.has_diff:
            self.revisions = {n: each for n, each in revisions_of(review.pull).items() if n < review.revision}
            self.revisions[review.revision] = review
        earlier = None if self.reader.has_signed else self.reader.earlier
        self.last_read = self.revisions.get(earlier.revision) if earlier else None
        self.last_marks = earlier

        self._whole_url = reverse("web:files", args=[review.pk])
        is_chosen = asked.get("since") or request.path == self._whole_url
        since = self.revisions.get(whole_number(asked, "since")) if is_chosen else self.last_read
        until = self.revisions.get(whole_number(asked, "until"), review) if since else review
        if since and since.revision > until.revision:
            since, until = until, since
        self.since, self.until = (since, until) if since != until and until.has_diff else (None, review)
        self.first_file = whole_number(asked, "from")

    @cached_property
    def comparison(self) -> Comparison | None:
        if self.since is None:
            return None
        if self.is_of_earlier:
            return compare(self.until, self.since.revision)
        return self.reader.comparison_with(self.since.revision)

    @property
    def is_of_earlier(self) -> bool:
        """Whether the lines shown are those of an earlier revision than the review's."""
        return self.until != self.review

    @property
    def is_what_is_new(self) -> bool:
        return self.since is not None and self.since == self.last_read and not self.is_of_earlier

    @property
    def takes_marks(self) -> bool:
        """Any other comparison leaves out lines that they may never have seen."""
        return self.since is None or self.is_what_is_new

    @property
    def read_before(self) -> set[str] | None:
        """The files that a comparison may stand for, if the reading that it starts from was left half done."""
        marks = self.last_marks
        return set(marks.paths) if marks and self.is_what_is_new and not marks.is_finished else None

    @cached_property
    def values(self) -> dict[str, str]:
        """What draws this view again. Until the diff is there, it is left open where the reading starts."""
        values = {
            "since": str(self.since.revision) if self.since else WHOLE if self.review.has_diff else "",
            "until": str(self.until.revision) if self.is_of_earlier else "",
            "from": str(self.first_file or ""),
            **self.layout.values,
        }
        return {name: value for name, value in values.items() if value}

    @property
    def suggested_since(self) -> Review | None:
        before = [each for number, each in self.revisions.items() if number < self.until.revision]
        return self.since or (before[-1] if before else None)

    @property
    def kept_values(self) -> list[tuple[str, str]]:
        """What another choice of revisions leaves as it is."""
        return [*parse_qsl(self._inbox_query[1:]), *self.layout.values.items()]

    @property
    def query(self) -> str:
        return urlencode(self.values)

    def url(self, **changes: str) -> str:
        query = urlencode({name: value for name, value in (self.values | changes).items() if value})
        return f"{self.review.get_absolute_url()}{self._inbox_query or '?'}{'&' * bool(self._inbox_query)}{query}"

    @property
    def links(self) -> dict[str, str]:
        afresh, layout = {"until": "", "from": ""}, self.layout
        return {
            "whole": self._whole_url + self._inbox_query,
            "new": self.url(since=str(self.last_read.revision), **afresh) if self.last_read else "",
            "layout": self.url(layout="unified" if layout.is_split else "split"),
            "whitespace": self.url(whitespace="" if layout.hides_whitespace else "hide"),
        }
