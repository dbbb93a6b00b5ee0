"""Each person's own notification settings."""

from typing import Any, cast

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST

from reviews.errors import Invalid
from reviews.notices import preferences as actions
from reviews.notices.models import Channel, Occasion, Subscription
from reviews.teams.models import User

PAGE = "notices/preferences.html"


@require_http_methods(["GET", "HEAD", "POST"])
def preferences(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    if request.method == "POST":
        actions.choose(user, {channel: request.POST.getlist(channel) for channel in Channel.values})
        messages.success(request, "Your choices are saved.")
        return redirect("notices:preferences")
    return render(request, PAGE, _page(user))


@require_POST
@sensitive_post_parameters("webhook")
def connect_chat(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    try:
        service = actions.connect_chat(user, request.POST.get("webhook", ""))
    except Invalid as refusal:
        return render(request, PAGE, _page(user) | {"webhook_error": refusal.detail}, status=400)
    messages.success(request, f"{service} is connected. Send a test to see that it works.")
    return redirect("notices:preferences")


@require_POST
def disconnect_chat(request: HttpRequest) -> HttpResponse:
    actions.disconnect_chat(cast(User, request.user))
    messages.success(request, "The webhook is removed.")
    return redirect("notices:preferences")


@require_http_methods(["GET", "POST"])
def test(request: HttpRequest, channel: str) -> HttpResponse:
    """POST asks for a test. GET gives the line that says how it went, which the page asks for until it knows."""
    user = cast(User, request.user)
    if channel not in Channel.values:
        raise Http404
    if request.method == "POST":
        actions.request_test(user, channel)
        return redirect("notices:preferences")
    page = _page(user)
    return render(request, f"{PAGE}#outcome", page | {"subscription": page[channel]})


def _page(user: User) -> dict[str, Any]:
    subscriptions = Subscription.all_of(user)
    return {
        **subscriptions,
        "subscriptions": subscriptions.values(),
        "occasions": Occasion.choices,
        "under_test": actions.channels_under_test(user),
        "mail_configured": settings.MAIL_CONFIGURED,
    }
