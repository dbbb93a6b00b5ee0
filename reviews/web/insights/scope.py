"""Which approvals a page of insights covers, and how it groups them. All of it comes from the URL."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any, cast
from urllib.parse import urlencode

from django import forms
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from agent.contract import MODEL_SOURCE
from reviews.approvals.models import UNASKED_KEY, Approval, Proposal
from reviews.pulls.models import Review
from reviews.repositories.access import visible_repositories
from reviews.repositories.models import Repository
from reviews.teams.access import visible_to
from reviews.teams.models import Team, User

GROUPINGS = ("week", "repository", "source")
PERIODS = (4, 12, 26, 52, 104)
DEFAULTS = {"by": "week", "weeks": "12"}
RECENT_APPROVALS = 1000
SECTIONS = {"insights": "Decisions", "insights_findings": "Findings", "insights_spending": "Spending"}


@dataclass(frozen=True)
class Scope:
    user: User
    by: str
    weeks: list[datetime]  # Each Monday's midnight in the person's time zone, oldest first.
    team_id: int | None = None
    repository_id: int | None = None
    source: str = ""

    def covers(self, through: str = "") -> Q:
        """A filter, all but the source's, for approvals or for rows that lead to one `through` a relation."""
        wanted = {
            "created_at__gte": self.weeks[0],
            "team": self.team_id,
            "context__repository_id": self.repository_id,
        }
        given = {through + name: value for name, value in wanted.items() if value is not None}
        return visible_to(self.user, f"{through}team") & Q(**given)

    def approvals(self) -> QuerySet[Approval]:
        approvals = Approval.objects.filter(self.covers()).exclude(key__startswith=UNASKED_KEY, agent=None)
        if self.source:
            return approvals.filter(Exists(Proposal.objects.filter(approval=OuterRef("pk"), source=self.source)))
        return approvals

    def proposals(self, through: str = "") -> Q:
        return self.covers(f"{through}approval__") & Q(**{f"{through}source": self.source} if self.source else {})

    def repositories(self) -> QuerySet[Repository]:
        wanted = {"team": self.team_id, "pk": self.repository_id}
        return visible_repositories(self.user).filter(**{name: value for name, value in wanted.items() if value})

    def model_reviews(self) -> QuerySet[Review]:
        if self.source not in ("", MODEL_SOURCE):
            return Review.objects.none()
        wanted = {"pull__repository__team": self.team_id, "pull__repository": self.repository_id}
        return Review.objects.filter(
            visible_to(self.user, "pull__repository__team"),
            Q(input_tokens__gt=0) | Q(output_tokens__gt=0),
            created_at__gte=self.weeks[0],
            **{name: value for name, value in wanted.items() if value},
        )


class NameField(forms.ChoiceField):
    def to_python(self, value: Any) -> str:
        typed = str(value or "").strip()
        names = [name for name, _ in cast(list[tuple[str, str]], self.choices)]
        return typed if typed in names else next((name for name in names if name.lower() == typed.lower()), typed)


class Filters(forms.Form):
    """Another team's name is refused in the same words as a name that does not exist."""

    by = NameField(choices=[(each, each) for each in GROUPINGS], widget=forms.HiddenInput)
    weeks = NameField(label="Period", choices=[(str(each), f"Last {each} weeks") for each in PERIODS])
    team = NameField(required=False)
    repository = NameField(required=False)
    source = NameField(required=False)

    def __init__(self, user: User, query: Mapping[str, Any]) -> None:
        given = {name: value for name in self.base_fields if (value := query.get(name, "").strip())}
        super().__init__(DEFAULTS | given, label_suffix="")
        self.user = user
        self.teams = dict(Team.objects.filter(visible_to(user, "pk")).values_list("name", "pk"))
        self.repositories = dict(visible_repositories(user).values_list("name", "pk"))
        self._offer("team", "All teams", list(self.teams))
        self._offer("repository", "All repositories", list(self.repositories))
        self._offer("source", "All sources", self._sources(given.get("source", "").replace("\x00", "")))
        for name, field in self.fields.items():
            field.error_messages = {"invalid_choice": f"“%(value)s” is not one of the choices for “{name}”."}
        self.data = {name: self.fields[name].to_python(value) for name, value in self.data.items()}

    def scope(self) -> Scope:
        chosen = self.cleaned_data
        today = timezone.localdate()
        mondays = [today - timedelta(days=today.weekday(), weeks=back) for back in range(int(chosen["weeks"]))]
        return Scope(
            user=self.user,
            by=chosen["by"],
            weeks=[timezone.make_aware(datetime.combine(monday, time())) for monday in reversed(mondays)],
            team_id=self.teams.get(chosen["team"]),
            repository_id=self.repositories.get(chosen["repository"]),
            source=chosen["source"],
        )

    def link(self, path: str, **changes: str) -> str:
        """That page, with these filters."""
        chosen = self.cleaned_data | changes
        query = {name: value for name, value in chosen.items() if value != DEFAULTS.get(name, "")}
        return f"{path}?{urlencode(query)}".rstrip("?")

    def _offer(self, name: str, everything: str, names: list[str]) -> None:
        self.fields[name].choices = [("", everything), *zip(names, names, strict=True)]  # type: ignore[attr-defined]

    def _sources(self, asked: str) -> list[str]:
        """Those of recent approvals, since listing all would read every proposal. An older one can still be named."""
        recent = Approval.objects.filter(visible_to(self.user)).order_by("-created_at")[:RECENT_APPROVALS]
        sources = set(Proposal.objects.filter(approval__in=recent).values_list("source", flat=True).distinct())
        if asked and asked.lower() not in map(str.lower, sources):
            sources.add(asked)
        return sorted(sources, key=str.lower)


def render_section(request: HttpRequest, template: str, filters: Filters, **context: object) -> HttpResponse:
    """With filters that are not valid, the page shows only what is wrong with them."""
    is_valid = filters.is_valid()
    paths = {reverse(name): label for name, label in SECTIONS.items()}
    context |= {
        "filters": filters,
        "scope": filters.scope() if is_valid else None,
        "sections": [(label, filters.link(path), path == request.path) for path, label in paths.items()],
    }
    return render(request, f"insights/{template}.html", context, status=200 if is_valid else 400)
