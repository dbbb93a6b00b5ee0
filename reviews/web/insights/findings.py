"""The section on findings, and its export."""

import codecs
from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from agent.contract import SEVERITIES, rule_key
from reviews.oversight.exports import CONTENT_TYPES, as_csv
from reviews.repositories.models import MutedRule
from reviews.repositories.muting import can_be_muted
from reviews.teams.access import roles_of
from reviews.teams.models import OWNER_ROLES
from reviews.web.insights.outcomes import COLUMNS, SHARES, Outcomes, grouped, outcomes_for
from reviews.web.insights.scope import Filters, Scope
from reviews.web.insights.sections import render_section
from reviews.web.insights.units import count, percent, share
from reviews.web.requests import PageRequest

MOST_RULES = 100
MOST_REPOSITORIES = 10  # Under one rule.
HEADLINES = ("fixed", "disputed", "merged_open", "dropped")


@require_safe
def findings(request: PageRequest) -> HttpResponse:
    filters = Filters(request.user, request.GET)
    if not (filters.is_valid() and (outcomes := outcomes_for(filters.scope()))):
        return render_section(request, "findings", filters)
    by_source, by_severity = grouped(outcomes, lambda key: key.source), grouped(outcomes, lambda key: key.severity)
    by_rule = grouped(outcomes, lambda key: (key.source, key.rule))
    mutes = _mutes(filters.scope(), outcomes)
    rules: list[dict[str, Any]] = [
        {"label": source, "rule": rule, "cells": _cells(counts), "mutes": mutes.get((source, rule), [])}
        for (source, rule), counts in list(by_rule.items())[:MOST_RULES]
    ]
    for row in rules:
        row["may_mute"] = any(place["is_owner"] for place in row["mutes"])
    severities = [name for name in SEVERITIES if name in by_severity]
    tables = {
        "source": [{"label": source, "cells": _cells(counts)} for source, counts in by_source.items()],
        "severity": [{"label": name.capitalize(), "cells": _cells(by_severity[name])} for name in severities],
        "rule": rules,
    }
    return render_section(
        request,
        "findings",
        filters,
        headlines=list(_headlines(sum(by_source.values(), Counter()))),
        headings=COLUMNS.values(),
        tables=tables,
        rules_left_out=len(by_rule) - len(rules),
        export_url=filters.link(reverse("insights_findings_csv")),
    )


@require_safe
def findings_csv(request: PageRequest) -> HttpResponse:
    filters = Filters(request.user, request.GET)
    if not filters.is_valid():
        return render_section(request, "findings", filters)
    scope = filters.scope()
    names = {each.pk: (each.team.name, each.name) for each in scope.repositories()}
    rows = sorted(
        [*names[key.repository_id], key.source, key.rule, key.severity, *(counts[name] for name in COLUMNS)]
        for key, counts in outcomes_for(scope).items()
        if key.repository_id in names
    )
    headings = ["team", "repository", "source", "rule", "severity", *map(str.lower, COLUMNS.values())]
    name = f"findings-{scope.weeks[0]:%Y%m%d}-{timezone.localdate():%Y%m%d}.csv"
    return HttpResponse(
        codecs.BOM_UTF8 + as_csv([headings, *rows]),
        content_type=CONTENT_TYPES["csv"],
        headers={"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"},
    )


def _headlines(total: Counter[str]) -> Iterator[tuple[str, str, str]]:
    yield "Posted", count(total["posted"]), f"{count(total['open'])} still open"
    for name in HEADLINES:
        yield (
            SHARES[name],
            percent(share(total[name], total["posted"])),
            f"{count(total[name])} of {count(total['posted'])}",
        )


def _cells(counts: Counter[str]) -> list[str]:
    return [
        f"{count(counts[name])} ({percent(counts[name] / counts['posted'])})"
        if name in SHARES and counts[name]
        else count(counts[name])
        for name in COLUMNS
    ]


def _mutes(scope: Scope, outcomes: Outcomes) -> dict[tuple[str, str], list[dict[str, Any]]]:
    """For each analyser's rule, the busiest repositories in which it is muted or this person could mute it."""
    repositories, roles = {each.pk: each for each in scope.repositories()}, roles_of(scope.user)
    muted = {(each.repository_id, each.key) for each in MutedRule.objects.filter(repository__in=list(repositories))}
    found: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for repository_id, source, rule in grouped(outcomes, lambda key: key[:3]):
        if not (can_be_muted(source, rule) and (repository := repositories.get(repository_id))):
            continue
        is_muted = (repository_id, rule_key(source, rule)) in muted
        is_owner = roles.get(repository.team_id) in OWNER_ROLES
        places = found.setdefault((source, rule), [])
        if (is_muted or is_owner) and len(places) < MOST_REPOSITORIES:
            places.append({"repository": repository, "is_muted": is_muted, "is_owner": is_owner})
    return found
