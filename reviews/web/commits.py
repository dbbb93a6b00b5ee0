"""The page of a commit on record, where an exception is sent for review or explained."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from reviews.errors import Refusal
from reviews.pulls.contributors import why_cannot_approve
from reviews.releases.exceptions import explain_exception, get_landing, review_exception, why_cannot_explain
from reviews.releases.models import Landing
from reviews.teams.models import Role
from reviews.web.deciding.form import DecidingForm
from reviews.web.deciding.onwards import go_to
from reviews.web.inbox.filters import inbox_query
from reviews.web.passkeys import ceremony_for
from reviews.web.requests import PageRequest

MOST_LISTED = 100


@never_cache
@require_safe
def commit(request: PageRequest, repository_id: int, sha: str) -> HttpResponse:
    return _page(request, get_landing(request.user, repository_id, sha), sha.lower())


def _page(request: PageRequest, landing: Landing, sha: str, refusal: Refusal | None = None) -> HttpResponse:
    user, pull, commits = request.user, landing.pull, landing.commits.select_related("subject")
    form = DecidingForm(user, landing.repository.team_id, [])
    form.problem = refusal.detail if refusal else ""
    reviews = list(pull.reviews.filter(is_after_the_fact=True).order_by("-created_at")[:MOST_LISTED]) if pull else []
    context = {
        "landing": landing,
        "repository": landing.repository,
        "commit": commits.get(sha=sha),
        "commits": commits.order_by("-pk")[:MOST_LISTED],
        "commit_count": commits.count(),
        "form": form,
        "reviews": reviews,
        "under_way": next((each for each in reviews if each.is_under_way), None),
        "may_ask": form.is_owner or user.is_admin,
        "cannot_close": why_cannot_approve(user, pull) if pull and form.is_owner else "",
        "may_explain": landing.is_open and form.role == Role.SENIOR and not why_cannot_explain(user, landing),
        "typed": request.POST.get("message-explain", ""),
        "inbox_query": inbox_query(request),
    }
    return render(request, "releases/commit.html", context, status=refusal.status if refusal else 200)


@require_POST
def review(request: PageRequest, repository_id: int, sha: str) -> HttpResponse:
    begun = review_exception(actor=request.user, repository_id=repository_id, sha=sha)
    return redirect(begun.get_absolute_url() + inbox_query(request))


@require_POST
def explain(request: PageRequest, repository_id: int, sha: str) -> HttpResponse:
    try:
        landing = explain_exception(
            actor=request.user,
            repository_id=repository_id,
            sha=sha,
            reason=request.POST.get("message-explain", ""),
            ceremony=ceremony_for(request),
        )
    except Refusal as refusal:
        return _page(request, get_landing(request.user, repository_id, sha), sha.lower(), refusal)
    messages.success(request, "The exception is closed, and your reason is on record.")
    return go_to(request, landing.get_absolute_url())
