"""A signed-in person's request, the values in it, and the team or repository that its address names."""

from django.http import HttpRequest, QueryDict
from django_htmx.middleware import HtmxDetails

from reviews.errors import NotFound
from reviews.repositories.access import visible_repositories
from reviews.repositories.models import Repository
from reviews.teams.access import visible_to
from reviews.teams.models import SiteSettings, Team, User
from reviews.text import clean

MAX_SEARCH_CHARS = 200


class PageRequest(HttpRequest):
    user: User
    htmx: HtmxDetails


def site_settings(request: HttpRequest) -> SiteSettings:
    """The settings as they were when this request first needed them."""
    if "site_settings" not in vars(request):
        vars(request)["site_settings"] = SiteSettings.load()
    return vars(request)["site_settings"]


def whole_number(values: QueryDict, name: str) -> int:
    """For numbers that our own links carry. Anything else counts as 0."""
    text = values.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def search_text(values: QueryDict, name: str = "q") -> str:
    return clean(values.get(name, "")).strip()[:MAX_SEARCH_CHARS]


def repository_for(request: PageRequest, repository_id: int) -> Repository:
    if found := visible_repositories(request.user).filter(pk=repository_id).first():
        return found
    raise NotFound("There is no such repository.")


def visible_team(user: User, team_id: int) -> Team:
    if team := Team.objects.filter(visible_to(user, "pk"), pk=team_id).first():
        return team
    raise NotFound("There is no such team.")
