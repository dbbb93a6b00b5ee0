"""The summary of a month, or of any other period, for printing."""

from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from reviews.audit import checkpoints
from reviews.audit.events import Event
from reviews.errors import Invalid
from reviews.oversight import dates
from reviews.oversight.merges import EXCEPTIONS, MERGE_OUTCOMES, MergeFilters, count_by_repository
from reviews.oversight.models import latest
from reviews.oversight.reading import Reading
from reviews.pulls.models import Merge
from reviews.releases.models import DIRECT_PUSH
from reviews.web.audit.merges import SCOPE, totals
from reviews.web.audit.shared import for_readers, period_context

MOST_PRINTED = 1000


@require_safe
@for_readers
def summary(request: HttpRequest) -> HttpResponse:
    filters = _filters(request)
    if unknown := filters.unknown_names:
        raise Invalid(" ".join(unknown))
    counts, pushes, forced = count_by_repository(filters.merges()), filters.direct_pushes(), filters.force_pushes()
    total: Counter[str] = sum(counts.values(), Counter())
    signed = MergeFilters(filters.given | {"outcome": Merge.Outcome.SIGNED}).merges()
    context = period_context(filters) | totals(filters, total)
    context |= {
        "is_unfinished": context["last"] is None or context["last"] > timezone.now(),
        "signed_in_0_2": signed.filter(approved_by__isnull=True).count(),
        "outcomes": MERGE_OUTCOMES.values(),
        "repositories": [(name, *_figures(each)) for name, each in counts.items()],
        "all": _figures(total),
        "follow_up": _follow_up(filters, forced),
        "most": MOST_PRINTED,
        "rows": MergeFilters(filters.given | {"outcome": EXCEPTIONS}).page(MOST_PRINTED)[0],
        "pushes": pushes[:MOST_PRINTED],
        "push_count": pushes.count(),
        "forced": forced[:MOST_PRINTED],
        "forced_count": len(forced),
        "verified": latest(Event.VERIFIED),
        "contradiction": checkpoints.contradiction(),
    }
    return render(request, "audit/merge_summary.html", context | _as_a_month(filters))


def _filters(request: HttpRequest) -> MergeFilters:
    asked = MergeFilters(request.GET)
    kept = {name: asked.given[name] for name in (*SCOPE, "since", "until") if name in asked.given}
    if kept.keys() & {"since", "until"}:
        return MergeFilters(kept)
    with timezone.override(asked.zone):
        start, end = dates.period(request.GET.get("month", "").strip()[:60] or "this month")
    months = {"since": f"{start:%Y-%m}", "until": f"{end - timedelta.resolution:%Y-%m}"}
    return MergeFilters(kept | months)


def _as_a_month(filters: MergeFilters) -> dict[str, Any]:
    """The links to its neighbours, if the period is one whole month."""
    since, until = filters.wanted()["since"], filters.wanted()["until"]
    with timezone.override(filters.zone):
        if not (since and until and dates.period(f"{since[0]:%Y-%m}") == (since[0], until[1])):
            return {}
    scope = {name: filters.given[name] for name in SCOPE if name in filters.given}
    return {
        "is_month": True,
        "earlier": urlencode(scope | {"month": f"{since[0] - timedelta(days=1):%Y-%m}"}),
        "later": urlencode(scope | {"month": f"{until[1]:%Y-%m}"}),
    }


def _figures(counts: Counter[str]) -> tuple[int, list[int]]:
    return counts.total(), [counts[outcome] for outcome in MERGE_OUTCOMES]


def _follow_up(filters: MergeFilters, forced: list[Reading]) -> list[tuple[str, list[int]]]:
    """For each repository that has any: its direct pushes, open exceptions, closed ones and force-pushes."""
    counted = filters.exceptions_to_close().values_list("repository").order_by()
    kinds = (Q(outcome=DIRECT_PUSH), Q(closure=None), Q(closure__isnull=False))
    figures: dict[int | None, list[int]] = defaultdict(lambda: [0] * len(kinds))
    for key, *counts in counted.annotate(**{f"n{at}": Count("pk", filter=kind) for at, kind in enumerate(kinds)}):
        figures[key] = counts
    force_pushes = Counter(each.entry.repository_id for each in forced)
    names = filters.repositories().order_by("name").values_list("pk", "name")
    return [(name, [*figures[key], force_pushes[key]]) for key, name in names if key in figures or force_pushes[key]]
