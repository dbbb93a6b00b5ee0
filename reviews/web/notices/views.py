"""Each person's own notification settings."""

from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST

from reviews.errors import Invalid
from reviews.notices import preferences as actions
from reviews.notices.models import Channel, Occasion, Subscription
from reviews.teams.models import User
from reviews.web.stale import SEEN, guarded

PAGE = "notices/preferences.html"


class OccasionsField(forms.MultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def valid_value(self, value: str) -> bool:
        return True  # The action ignores an occasion that it does not know.


class ChoicesForm(forms.Form):
    """The occasions that are ticked for each channel."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for channel in Channel.values:
            self.fields[channel] = OccasionsField(label=f"What you hear by {channel}", choices=Occasion, required=False)


@require_http_methods(["GET", "HEAD", "POST"])
@sensitive_post_parameters("webhook")
def preferences(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, PAGE, _page(cast(User, request.user)))
    if refusal := _save_typed(request, has_choices=True):
        return refusal
    messages.success(request, "Your choices are saved.")
    return redirect("notices:preferences")


@require_POST
@sensitive_post_parameters("webhook")
def connect_chat(request: HttpRequest) -> HttpResponse:
    return _save_typed(request, needs_webhook=True) or redirect("notices:preferences")


@require_POST
@sensitive_post_parameters("webhook")
def disconnect_chat(request: HttpRequest) -> HttpResponse:
    actions.disconnect_chat(cast(User, request.user))
    messages.success(request, "The webhook is removed.")
    return _save_typed(request) or redirect("notices:preferences")


@require_http_methods(["GET", "POST"])
@sensitive_post_parameters("webhook")
def test(request: HttpRequest, channel: str) -> HttpResponse:
    """POST asks for a test. GET gives the line that says how it went, which the page asks for until it knows."""
    user = cast(User, request.user)
    if channel not in Channel.values:
        raise Http404
    if request.method == "POST":
        if refusal := _save_typed(request):
            return refusal
        actions.request_test(user, channel)
        return redirect("notices:preferences")
    page = _page(user)
    return render(request, f"{PAGE}#outcome", page | {"subscription": page[channel]})


def _save_typed(request: HttpRequest, *, has_choices: bool = False, needs_webhook: bool = False) -> HttpResponse | None:
    """Saves the ticks and any webhook, which every button of the page sends. Returns the page if either is refused."""
    user, webhook = cast(User, request.user), request.POST.get("webhook", "")
    refused: dict[str, Any] = {}
    if has_choices or SEEN in request.POST:
        form = _choices_form(user, request.POST)
        if form.is_valid():
            actions.choose(user, {channel: form.cleaned_data[channel] for channel in Channel.values})
        else:
            refused["form"] = form
    if needs_webhook or webhook.strip():
        try:
            service = actions.connect_chat(user, webhook)
        except Invalid as refusal:
            refused["webhook_error"] = refusal.detail
        else:
            messages.success(request, f"{service} is connected. Send a test to see that it works.")
    return render(request, PAGE, _page(user) | refused, status=409 if "form" in refused else 400) if refused else None


def _choices_form(user: User, data: QueryDict | None = None) -> ChoicesForm:
    ticked = {
        channel: [each for each in Occasion.values if each not in subscription.muted]
        for channel, subscription in Subscription.all_of(user).items()
    }
    return guarded(ChoicesForm, data, initial=ticked)


def _page(user: User) -> dict[str, Any]:
    under_test = actions.channels_under_test(user)  # First, or a test that ends meanwhile would show no outcome.
    return {
        **Subscription.all_of(user),
        "form": _choices_form(user),
        "occasions": Occasion.choices,
        "under_test": under_test,
        "mail_configured": settings.MAIL_CONFIGURED,
    }
