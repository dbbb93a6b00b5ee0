"""The list of repositories, and each one's page: its reviews, record, settings, lessons and muted rules."""

from typing import Any

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST, require_safe

from reviews.connections.repositories import may_change_settings
from reviews.errors import Invalid, Refusal
from reviews.pulls.models import Review
from reviews.pulls.pull_requests import pull_number
from reviews.releases.coverage import coverage_of
from reviews.releases.enforcement import answer_for
from reviews.releases.protection import ask_again_if_old
from reviews.repositories.access import visible_repositories
from reviews.repositories.models import Repository
from reviews.repositories.muting import mute_rule, unmute_rule
from reviews.reviewing.actions import may_be_an_author, request_review, require_may_ask
from reviews.teams.access import role_in, visible_to
from reviews.teams.models import OWNER_ROLES, Team
from reviews.text import clean
from reviews.web import lessons
from reviews.web.inbox.paging import newest_first
from reviews.web.inbox.tabs import review_source
from reviews.web.requests import PageRequest, repository_for, search_text
from reviews.web.settings.in_force import settings_context


def repository_page(request: PageRequest, repository: Repository, status: int = 200, **context: Any) -> HttpResponse:
    is_owner = role_in(request.user, repository.team_id) in OWNER_ROLES
    reviews = review_source(Review.objects.filter(pull__repository=repository))
    (coverage,) = coverage_of(Repository.objects.filter(pk=repository.pk))
    answer = answer_for(coverage.repository)
    context |= {
        "repository": repository,
        "coverage": coverage,
        "answer": answer,
        "is_asking": answer and ask_again_if_old(repository, answer.branches),
        "is_owner": is_owner,
        "gate_error": repository.pulls.filter(gate__error__gt="").values_list("gate__error", flat=True).first(),
        "may_ask": is_owner or request.user.is_admin or may_be_an_author(request.user, repository),
        "page": newest_first([(reviews, "created_at")], request.GET.get("start", "")),
        **lessons.context_for(repository, context.get("refused")),
        "team_lessons": repository.team.lessons.all(),
        "may_change": may_change_settings(request.user, repository.team_id),
        **settings_context(repository, request.GET.get("asked", "")),
        "muted_rules": repository.muted_rules.select_related("muted_by"),
        "typed": request.POST,
    }
    return render(request, "repositories/detail.html", context, status=status)


@require_safe
def index(request: PageRequest) -> HttpResponse:
    search = search_text(request.GET)
    repositories = list(visible_repositories(request.user).filter(name__icontains=search).prefetch_related("branches"))
    waiting = Review.objects.filter(
        status=Review.Status.WAITING, is_for_author=False, pull__repository__in=repositories
    )
    counts = dict(waiting.values_list("pull__repository").annotate(Count("pk")))
    context = {
        "search": search,
        "repositories": [(each, counts.get(each.pk, 0), answer_for(each)) for each in repositories],
        "teams": Team.objects.filter(visible_to(request.user, "pk")),
    }
    return render(request, "repositories/index.html", context)


@require_safe
def detail(request: PageRequest, repository_id: int) -> HttpResponse:
    return repository_page(request, repository_for(request, repository_id))


@require_POST
def ask(request: PageRequest, repository_id: int) -> HttpResponse:
    repository = repository_for(request, repository_id)
    pull, base, head = (clean(request.POST.get(name, request.GET.get(name, ""))) for name in ("pull", "base", "head"))
    try:
        require_may_ask(request.user, repository)
        number = pull_number(repository, pull) if repository.capabilities.pull_requests else None
        return redirect(request_review(actor=request.user, repository=repository, number=number, base=base, head=head))
    except Refusal as refusal:
        if refusal.status == 403 and not may_be_an_author(request.user, repository):
            raise
        return repository_page(request, repository, refusal.status, ask_error=refusal.detail)


@require_POST
def lesson(request: PageRequest, repository_id: int, lesson_id: int | None = None) -> HttpResponse:
    """Adds a lesson, or changes or removes the one named."""
    repository = repository_for(request, repository_id)
    try:
        messages.success(request, lessons.submit(request.user, repository, lesson_id, request.POST))
    except lessons.LessonRefused as refused:
        return repository_page(request, repository, refused.status, refused=refused)
    return redirect("web:repository", repository.pk)


@require_POST
def mute(request: PageRequest, repository_id: int) -> HttpResponse:
    repository = repository_for(request, repository_id)
    typed = {name: request.POST.get(name, "") for name in ("source", "rule", "reason")}
    try:
        muted = mute_rule(actor=request.user, repository=repository, **typed)
    except Invalid as error:
        return repository_page(request, repository, error.status, mute_error=error.detail)
    messages.success(request, f"{muted} is muted in {repository}. Drafts that already wait must still be decided.")
    return _back(request, repository_id)


@require_POST
def unmute(request: PageRequest, repository_id: int) -> HttpResponse:
    repository = repository_for(request, repository_id)
    source, rule = request.POST.get("source", ""), request.POST.get("rule", "")
    unmute_rule(actor=request.user, repository=repository, source=source, rule=rule)
    messages.success(request, f"The rule's findings will be proposed again in {repository}.")
    return _back(request, repository_id)


def _back(request: PageRequest, repository_id: int) -> HttpResponse:
    page = request.POST.get("next", "")
    is_ours = page.startswith("/") and url_has_allowed_host_and_scheme(page, allowed_hosts=None)
    return redirect(page if is_ours else reverse("web:repository", args=[repository_id]))
