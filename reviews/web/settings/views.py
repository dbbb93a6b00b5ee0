"""A team's page with its defaults and lessons, and the page that changes one repository's review settings."""

from collections import Counter
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from reviews.audit import log
from reviews.connections import links, repositories
from reviews.repositories.models import INHERITABLE
from reviews.repositories.settings import defaults_of, followed
from reviews.teams.access import role_in
from reviews.teams.models import OWNER_ROLES, Team
from reviews.web import lessons
from reviews.web.requests import PageRequest, repository_for, visible_team
from reviews.web.settings.forms import defaults_form, repository_form
from reviews.web.settings.in_force import overrides_among, overrides_in
from reviews.web.settings.wording import LABELS, in_words
from reviews.web.stale import SEEN


@require_http_methods(["GET", "HEAD", "POST"])
def repository_settings(request: PageRequest, repository_id: int) -> HttpResponse:
    repository = repository_for(request, repository_id)
    repositories.require_may_change(request.user, repository.team)
    if request.method != "POST":
        form = repository_form(repository, None)
    else:
        with log.atomic():
            form = repository_form(repositories.locked_repository(repository_id), request.POST)
            if form.is_valid():
                repositories.change_settings(actor=request.user, repository_id=repository_id, values=form.values())
                messages.success(request, "The settings are saved. They apply to what is drafted from now on.")
                return redirect("web:repository", repository_id)
    context = {"repository": repository, "form": form, "overrides": overrides_in(repository)}
    return render(request, "repositories/settings.html", context, status=_status(form))


@require_safe
def team(request: PageRequest, team_id: int) -> HttpResponse:
    return _team_page(request, visible_team(request.user, team_id))


@require_POST
def defaults(request: PageRequest, team_id: int) -> HttpResponse:
    team = visible_team(request.user, team_id)
    repositories.require_may_change(request.user, team)
    for_all = [name for name in INHERITABLE if name in request.POST.getlist("for_all")]
    with log.atomic():
        repositories.lock_defaults(team)
        form = defaults_form(team, request.POST)
        if form.is_valid():
            count = repositories.change_defaults(actor=request.user, team=team, values=form.values(), for_all=for_all)
            changed = f" {count} repositor{pluralize(count, 'y,ies')} changed with them." if count else ""
            messages.success(request, f"The defaults are saved.{changed}")
            return redirect("web:team", team_id)
    return _team_page(request, team, _status(form), form=form, for_all=for_all)


@require_POST
def lesson(request: PageRequest, team_id: int, lesson_id: int | None = None) -> HttpResponse:
    team = visible_team(request.user, team_id)
    try:
        messages.success(request, lessons.submit(request.user, team, lesson_id, request.POST))
    except lessons.LessonRefused as refused:
        return _team_page(request, team, refused.status, refused=refused)
    return redirect("web:team", team_id)


def _team_page(request: PageRequest, team: Team, status: int = 200, **context: Any) -> HttpResponse:
    stored = defaults_of(team.pk)
    following = [followed(repository, stored) for repository in team.repositories.all()]
    own = Counter(name for names in following for name in INHERITABLE if name not in names)
    if repositories.may_change_settings(request.user, team.pk):
        form = context.setdefault("form", defaults_form(team, None))
        context["fields"] = [(field, own[field.name]) for field in form.visible_fields()]
        context["overrides"] = overrides_among(team)
    members = team.memberships.filter(user__is_active=True).select_related("user__deputy").order_by("user__username")
    needed = links.hosts_needing_links(team.repositories.all())
    context |= {
        "team": team,
        "defaults": [(label, in_words(stored, name)) for name, label in LABELS.items()],
        "members": members,
        "unlinked": {each for each in members if links.lacks_link(each.user, team.pk, each.role, needed)},
        "is_owner": role_in(request.user, team.pk) in OWNER_ROLES,
        **lessons.context_for(team, context.get("refused")),
        "typed": request.POST,
    }
    return render(request, "repositories/team.html", context, status=status)


def _status(form: forms.BaseForm) -> int:
    return 409 if SEEN in form.errors else 400 if form.errors else 200
