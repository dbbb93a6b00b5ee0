"""The buttons that mute and unmute a rule. They are on several pages, and each leads back to its own."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from reviews.errors import Invalid
from reviews.repositories.muting import mute_rule, unmute_rule
from reviews.web.repositories import repository_for, repository_page
from reviews.web.requests import PageRequest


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
