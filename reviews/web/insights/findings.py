"""The section on findings, and its export: what became of those posted, and of drafts that never got that far."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

from django.db.models import Case, Count, Exists, OuterRef, Q, Value, When
from django.db.models.fields.json import KeyTextTransform
from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from agent.contract import COMMENT_TOOL, SEVERITIES, rule_key
from reviews.approvals.models import Decision, DecisionType
from reviews.oversight.exports import CONTENT_TYPES, as_csv
from reviews.pulls.models import Merge
from reviews.repositories.models import MutedRule
from reviews.repositories.muting import can_be_muted
from reviews.teams.access import roles_of
from reviews.teams.models import OWNER_ROLES
from reviews.threads.models import PostedFinding
from reviews.web.insights.scope import Filters, Scope, render_section
from reviews.web.insights.units import count, percent, share
from reviews.web.requests import PageRequest

State = PostedFinding.State
K = TypeVar("K", bound=Hashable)
# A posted finding has exactly one of these.
OUTCOMES = {
    "fixed": "Fixed",
    "dropped": "Dropped",
    "merged_open": "Merged open",
    "closed": "Closed unmerged",
    "open": "Still open",
}
SHARES = OUTCOMES | {"disputed": "Disputed"}
COLUMNS = {"posted": "Posted"} | SHARES | {"rejected": "Rejected drafts"}
MOST_RULES = 100
MOST_REPOSITORIES = 10  # Under one rule.
HEADLINES = ("fixed", "disputed", "merged_open", "dropped")


class Key(NamedTuple):
    repository_id: int
    source: str
    rule: str
    severity: str


Outcomes = dict[Key, Counter[str]]  # The counts are named as in COLUMNS.


def outcomes_for(scope: Scope) -> Outcomes:
    outcomes: Outcomes = defaultdict(Counter)
    _count_posted(scope, outcomes)
    _count_rejected(scope, outcomes)
    return dict(outcomes)


def grouped(outcomes: Outcomes, by: Callable[[Key], K]) -> dict[K, Counter[str]]:
    """Adds up the counts, with the busiest group first."""
    groups: dict[K, Counter[str]] = defaultdict(Counter)
    for key, counts in sorted(outcomes.items()):
        groups[by(key)].update(counts)
    return dict(sorted(groups.items(), key=lambda group: -group[1]["posted"] - group[1]["rejected"]))


def _count_posted(scope: Scope, outcomes: Outcomes) -> None:
    # In local git a pair of branches can be merged, and then be open again.
    merged_since = Merge.objects.filter(pull=OuterRef("pull"), merged_at__gte=OuterRef("posted_at"))
    outcome = Case(
        When(state=State.FIXED, then=Value("fixed")),
        When(state=State.DROPPED, then=Value("dropped")),
        When(Q(pull__state="merged") | Exists(merged_since), then=Value("merged_open")),
        When(pull__state="closed", then=Value("closed")),
        default=Value("open"),
    )
    posted = PostedFinding.objects.filter(pull__repository__in=scope.repositories(), posted_at__gte=scope.weeks[0])
    if scope.source:
        posted = posted.filter(source=scope.source)
    rows = posted.order_by().values_list("pull__repository", "source", "rule", "severity", "was_disputed", outcome)
    for *key, was_disputed, name, n in rows.annotate(Count("pk")):
        outcomes[Key(*key)].update({"posted": n, name: n, "disputed": n * was_disputed})


def _count_rejected(scope: Scope, outcomes: Outcomes) -> None:
    rejections = Decision.objects.filter(
        scope.proposals("proposal__"),
        type=DecisionType.REJECT,
        redraft=False,
        user__isnull=False,
        proposal__tool=COMMENT_TOOL,
        proposal__approval__agent=None,
    )
    rows = rejections.order_by().values_list(
        KeyTextTransform("repository_id", "proposal__approval__context"),
        "proposal__source",
        KeyTextTransform("category", "proposal__details"),
        KeyTextTransform("severity", "proposal__details"),
    )
    for repository_id, source, rule, severity, n in rows.annotate(Count("pk")):
        outcomes[Key(int(repository_id), source, rule or "", severity or "")]["rejected"] += n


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
