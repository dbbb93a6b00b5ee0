"""The first section of Insights."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from reviews.oversight.history import moves_between_teams
from reviews.teams.models import User
from reviews.web.insights.charts import CHARTS, Group, headlines
from reviews.web.insights.figures import Figures, figures_for
from reviews.web.insights.scope import GROUPINGS, Filters, Scope, render_section


@require_safe
def insights(request: HttpRequest) -> HttpResponse:
    filters = Filters(cast(User, request.user), request.GET)
    if not filters.is_valid():
        return render_section(request, "page", filters)
    scope, link = filters.scope(), partial(filters.link, request.path)
    figures = figures_for(scope)
    context: dict[str, Any] = {"tabs": [(by, link(by=by)) for by in GROUPINGS]}
    context["moves"] = list(_moves(scope, {pk: name for name, pk in filters.teams.items()}))
    if figures.total.counts.total():
        groups = _groups(scope, figures, {str(pk): name for name, pk in filters.repositories.items()}, link)
        context["headlines"] = headlines(figures.total)
        context["panels"] = [chart.draw(groups, in_time=scope.by == "week") for chart in CHARTS]
    return render_section(request, "page", filters, **context)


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


def _moves(scope: Scope, teams: dict[int, str]) -> Iterator[dict[str, Any]]:
    """Yields each repository that entered or left these teams in the period, and took its history along."""
    shown = {scope.team_id} if scope.team_id else teams.keys()
    for entry in moves_between_teams(scope.weeks[0]):
        change = entry.facts["changes"]["team_id"]
        before, after = change["before"], change["after"]
        if (before in shown) != (after in shown) and scope.repository_id in (None, entry.facts["id"]):
            name = entry.facts["values"]["name"]
            yield {"repository": name, "time": entry.time, "before": teams.get(before), "after": teams.get(after)}
