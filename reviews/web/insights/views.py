from collections.abc import Callable
from typing import Any, cast
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from reviews.teams.models import User
from reviews.web.insights.charts import CHARTS, Group, headlines
from reviews.web.insights.figures import Figures, figures_for
from reviews.web.insights.scope import DEFAULTS, GROUPINGS, Filters, Scope


@require_safe
def insights(request: HttpRequest) -> HttpResponse:
    filters = Filters(cast(User, request.user), request.GET)
    if not filters.is_valid():
        return render(request, "insights/page.html", {"filters": filters}, status=400)

    def link(**changes: str) -> str:
        query = {
            name: value for name, value in (filters.cleaned_data | changes).items() if value != DEFAULTS.get(name, "")
        }
        return f"{request.path}?{urlencode(query)}".rstrip("?")

    scope = filters.scope()
    figures = figures_for(scope)
    context: dict[str, Any] = {"filters": filters, "scope": scope, "tabs": [(by, link(by=by)) for by in GROUPINGS]}
    if figures.total.counts.total():
        groups = _groups(scope, figures, {str(pk): name for name, pk in filters.repositories.items()}, link)
        context["headlines"] = headlines(figures.total)
        context["panels"] = [chart.draw(groups, in_time=scope.by == "week") for chart in CHARTS]
    return render(request, "insights/page.html", context)


def _groups(scope: Scope, figures: Figures, repositories: dict[str, str], link: Callable[..., str]) -> list[Group]:
    if scope.by == "week":
        short = "%b %Y" if len(scope.weeks) > 52 else "%b"
        return [
            Group(f"{monday.day} {monday:%b %Y}", f"{monday.day} {monday:{short}}", "", figures.groups[place])
            for place, monday in enumerate(scope.weeks, 1)
        ]
    groups = []
    for key, tally in figures.groups.items():
        name = key if scope.by == "source" else repositories.get(key)
        label = name or ("Outside agents" if key is None else f"Repository {key}")
        groups.append(Group(label, label, link(by="week", **{scope.by: name}) if name else "", tally))
    return sorted(groups, key=lambda group: group.label.lower())
