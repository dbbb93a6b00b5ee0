"""What the audit pages share: their guard, the names that they suggest, and the period that they show."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from reviews.oversight import dates
from reviews.oversight.access import require_reader
from reviews.oversight.filters import DatedFilters

View = Callable[..., HttpResponseBase]
MOST_SUGGESTED = 500
PRESETS = ("Today", "Yesterday", "Last 7 days", "Last week", "This month", "Last month")


def for_readers(view: View) -> View:
    @login_required
    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> Any:
        require_reader(request.user)
        return view(request, **arguments)

    return guarded


def suggestions(model: Any, column: str = "name") -> list[str]:
    return list(model.objects.values_list(column, flat=True)[:MOST_SUGGESTED])


def period_context(filters: DatedFilters) -> dict[str, Any]:
    """Builds the context of audit/parts.html#period. A preset links to fixed dates, so that its link can be kept."""
    shown: dict[str, Any] = {"filters": filters, "query": urlencode(filters.given), "zone": filters.zone}
    since, until = (filters.cleaned_data.get(name) if filters.is_valid() else None for name in ("since", "until"))
    start, end = since and since[0], until and until[1]
    presets = []
    with timezone.override(filters.zone):
        for label in PRESETS:
            first, after = dates.period(label)
            days = {"since": first.date(), "until": after.date() - timedelta(days=1), "tz": filters.zone}
            presets.append((label, urlencode({**filters.given, **days}), (first, after) == (start, end)))
    own_zone = timezone.get_current_timezone_name()
    if own_zone != str(filters.zone):
        shown["in_own_zone"] = (own_zone, urlencode(filters.given | {"tz": own_zone}))
    return shown | {"presets": presets, "start": start, "last": end and end - timedelta.resolution}
