"""The Merges page and its CSV. Given a range or a commit, the page is that of a release."""

from collections import Counter
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_safe

from reviews.audit.events import Event
from reviews.oversight.completeness import Completeness
from reviews.oversight.filters import position
from reviews.oversight.merges import OPEN, MergeFilters, count_by_repository
from reviews.oversight.models import latest
from reviews.oversight.record_csv import merges_download
from reviews.pulls.models import Merge
from reviews.repositories.models import Repository
from reviews.teams.models import Team
from reviews.web.audit import releases
from reviews.web.audit.release_form import is_asked_for
from reviews.web.audit.shared import for_readers, period_context, suggestions

PAGE_SIZE = 50
PUSHES_BESIDE_MERGES = 10
SCOPE = ("repository", "team", "tz")  # The filters that a summary keeps.


def totals(filters: MergeFilters, outcomes: Counter[str]) -> dict[str, Any]:
    """Builds the context of audit/record.html#still_open and #completeness, and the count of merges."""
    still_open, since = filters.exceptions_to_close().filter(closure=None), filters.wanted()["since"]
    return {
        "total": outcomes.total(),
        "exceptions": sum(count for outcome, count in outcomes.items() if outcome not in Merge.REGULAR),
        "open_count": still_open.count(),
        "oldest_open": still_open.select_related("repository").order_by("recorded_at").first(),
        "record": Completeness.of(filters.repositories(), since and since[0]),
    }


@require_safe
@for_readers
def merges(request: HttpRequest) -> HttpResponseBase:
    if is_asked_for(request.GET):
        return releases.for_auditor(request)
    filters = MergeFilters(request.GET)
    context: dict[str, Any] = period_context(filters) | {
        "suggested": {"team": suggestions(Team), "repository": suggestions(Repository)},
        "verified": latest(Event.VERIFIED),
    }
    if filters.is_valid():
        context |= totals(filters, sum(count_by_repository(filters.merges()).values(), Counter()))
        context |= _lists(request, filters) | _links(request, filters, context["start"] or context["last"])
    return render(request, "audit/merges.html", context, status=400 if filters.errors else 200)


def _lists(request: HttpRequest, filters: MergeFilters) -> dict[str, Any]:
    """Each list has pages of its own. Those of pushes are short where they would bury the merges."""
    rows, after = filters.page(PAGE_SIZE, position(request.GET, "after"))
    size = PUSHES_BESIDE_MERGES if rows else PAGE_SIZE
    return {
        "rows": rows,
        "after": after,
        "pushes": Paginator(filters.direct_pushes(), size).get_page(request.GET.get("pushes")),
        "forced": Paginator(filters.force_pushes(), size).get_page(request.GET.get("forced")),
    }


def _links(request: HttpRequest, filters: MergeFilters, shown: datetime | None) -> dict[str, str]:
    scope = {name: filters.given[name] for name in SCOPE if name in filters.given}
    period = {name: filters.given[name] for name in ("since", "until") if name in filters.given}
    links = {
        "open_query": urlencode(filters.given | {"outcome": OPEN}),
        "release_query": urlencode({"view": "release", "repository": filters.given.get("repository", "")}),
    }
    if len(period) < 2:
        links["month_link"] = "?" + urlencode(scope | ({"month": f"{shown:%Y-%m}"} if shown else {}))
    if period:
        links["period_link"] = "?" + urlencode(scope | period)
    if "repository" in scope and request.GET.get("to"):  # A tag can look like a date.
        links["as_tags_query"] = f"view=release&{request.GET.urlencode()}"
    return links


@require_GET
@for_readers
def export(request: HttpRequest) -> HttpResponseBase:
    if is_asked_for(request.GET):
        return releases.for_auditor(request, as_csv=True)
    return merges_download(MergeFilters(request.GET))
