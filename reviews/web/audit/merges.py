"""The Merges page, its CSV, and a month's summary for printing."""

from collections import Counter
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_safe

from reviews.audit import checkpoints
from reviews.audit.events import Event
from reviews.oversight import dates, history
from reviews.oversight.filters import position
from reviews.oversight.merges import EXCEPTIONS, MergeFilters, count_by_repository, download
from reviews.oversight.models import latest
from reviews.pulls.models import Merge
from reviews.repositories.models import Repository
from reviews.teams.models import Team
from reviews.web.audit.shared import for_readers, period_context, suggestions

PAGE_SIZE = 50
MOST_PRINTED = 1000
SCOPE = ("repository", "team", "tz")  # The filters that a summary keeps.


def _exceptions(counts: Counter[str]) -> int:
    return sum(count for outcome, count in counts.items() if outcome not in Merge.REGULAR)


def _unreadable(filters: MergeFilters) -> list[str]:
    """Names the repositories in scope whose host could not be read at the last poll, so that merges may be missing."""
    repositories = Repository.objects.exclude(poll_error="")
    for kind, column in (("repository", "pk"), ("team", "team")):
        if name := filters.given.get(kind):
            repositories = repositories.filter(**{f"{column}__in": history.ids_named(kind, name)})
    return list(repositories.values_list("name", flat=True))


@require_safe
@for_readers
def merges(request: HttpRequest) -> HttpResponse:
    filters = MergeFilters(request.GET)
    context = period_context(filters) | {
        "suggested": {"team": suggestions(Team), "repository": suggestions(Repository)}
    }
    if filters.is_valid():
        rows, after = filters.page(PAGE_SIZE, position(request.GET, "after"))
        total: Counter[str] = sum(count_by_repository(filters.merges()).values(), Counter())
        scope = {name: filters.given[name] for name in SCOPE if name in filters.given}
        if shown := context["start"] or context["last"]:
            scope["month"] = f"{shown:%Y-%m}"
        context |= {
            "rows": rows,
            "after": after,
            "total": total.total(),
            "exceptions": _exceptions(total),
            "unreadable": _unreadable(filters),
            "summary_query": urlencode(scope),
        }
    context["verified"] = latest(Event.VERIFIED)
    return render(request, "audit/merges.html", context, status=400 if filters.errors else 200)


@require_GET
@for_readers
def export(request: HttpRequest) -> HttpResponseBase:
    return download(MergeFilters(request.GET))


@require_safe
@for_readers
def summary(request: HttpRequest) -> HttpResponse:
    scope = {name: request.GET[name] for name in SCOPE if request.GET.get(name)}
    with timezone.override(MergeFilters(scope).zone):
        start = dates.period(request.GET.get("month", "").strip()[:60] or "this month")[0]
        month = {"since": f"{start:%Y-%m}", "until": f"{start:%Y-%m}"}
        filters = MergeFilters(scope | month)
    start, end = filters.wanted()["since"]
    counts = count_by_repository(filters.merges())
    total: Counter[str] = sum(counts.values(), Counter())
    scope["tz"] = str(filters.zone)
    context: dict[str, Any] = {
        **period_context(filters),
        "is_unfinished": end > timezone.now(),
        "signed_in_0_2": filters.merges().filter(outcome=Merge.Outcome.SIGNED, approved_by__isnull=True).count(),
        "outcomes": Merge.Outcome.labels,
        "repositories": [(name, *_figures(each)) for name, each in counts.items()],
        "all": _figures(total),
        "total": total.total(),
        "exceptions": _exceptions(total),
        "rows": MergeFilters(filters.given | {"outcome": EXCEPTIONS}).page(MOST_PRINTED)[0],
        "unreadable": _unreadable(filters),
        "earlier": urlencode(scope | {"month": f"{start - timedelta(days=1):%Y-%m}"}),
        "later": urlencode(scope | {"month": f"{end:%Y-%m}"}),
        "verified": latest(Event.VERIFIED),
        "contradiction": checkpoints.contradiction(),
    }
    return render(request, "audit/merge_summary.html", context)


def _figures(counts: Counter[str]) -> tuple[int, list[int]]:
    return counts.total(), [counts[outcome] for outcome in Merge.Outcome.values]
