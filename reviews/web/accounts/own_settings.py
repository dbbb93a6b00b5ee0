"""Each person's own settings pages: profile, absence, sign-in and API tokens."""

from collections.abc import Iterable
from datetime import date, datetime, time
from functools import cache
from typing import Any, cast
from zoneinfo import ZoneInfo, available_timezones

from allauth.mfa.models import Authenticator
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from reviews.approvals.absence import come_back, go_away, possible_deputies
from reviews.approvals.models import Approval
from reviews.audit import log
from reviews.audit.events import Event
from reviews.durations import parse_duration
from reviews.errors import Invalid, Refusal
from reviews.teams.access import roles_of
from reviews.teams.models import OWNER_ROLES, SiteSettings, TokenScope, User
from reviews.teams.passkeys import key_entries
from reviews.teams.tokens import create_token, reach_of, repository_names, revoke_own_token
from reviews.text import counted
from reviews.web.accounts.passkeys import passkeys_of
from reviews.web.accounts.resubmission import Resubmitted, record_first
from reviews.web.accounts.second_factor import authenticator_of, factors_of
from reviews.web.accounts.single_sign_on import provider_name
from reviews.web.requests import PageRequest
from reviews.web.stale import guarded

LAST_YEAR = 2999


@cache
def _time_zones() -> list[tuple[str, str]]:
    names = sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))
    return [(name, name.replace("_", " ")) for name in ("UTC", *names)]


class TimeZoneForm(forms.Form):
    time_zone = forms.ChoiceField(choices=_time_zones, help_text="Pages show times in this zone.")


class TokenForm(forms.Form):
    name = forms.CharField(label="What is it for?", max_length=100, required=False)
    scope = forms.ChoiceField(
        label="What may it do?",
        choices=[*TokenScope.choices, ("", "Everything that you can")],
        initial=TokenScope.READ,
        required=False,
        help_text="For CI, choose “Upload findings”, or “Check commits” for a deploy. Neither can read or decide.",
    )
    expires_after = forms.TypedChoiceField(
        label="Expires after",
        choices=[("7d", "7 days"), ("30d", "30 days"), ("90d", "90 days"), ("365d", "A year"), ("", "Never")],
        initial="90d",
        coerce=parse_duration,
        empty_value=None,
        required=False,
    )
    repositories = forms.MultipleChoiceField(
        label="Limit it to some repositories",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, it reaches all that you do, now and later.",
    )

    def __init__(self, names: Iterable[str], data: QueryDict | None = None) -> None:
        super().__init__(data)
        cast(forms.ChoiceField, self.fields["repositories"]).choices = [(name, name) for name in names]


def profile(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form = guarded(TimeZoneForm, request.POST or None, initial={"time_zone": user.time_zone})
    if form.is_valid():
        user.time_zone = form.cleaned_data["time_zone"]
        user.save(update_fields=["time_zone"])
        messages.success(request, "Your time zone is saved.")
        return redirect("settings")
    memberships = user.memberships.select_related("team").order_by("team__name")
    return render(request, "accounts/profile.html", {"form": form, "memberships": memberships})


def security(request: HttpRequest) -> HttpResponse:
    codes = Authenticator.objects.filter(user=request.user, type=Authenticator.Type.RECOVERY_CODES).first()
    context = {
        "authenticator": authenticator_of(request.user),
        "codes_left": len(codes.wrap().get_unused_codes()) if codes else 0,
        "is_required": SiteSettings.load().require_totp and len(factors_of(request.user)) < 2,
        "provider": provider_name(),
        "passkeys": passkeys_of(request),
        "last_reset": key_entries(cast(User, request.user)).filter(type=Event.ACCOUNT_RESET).last(),
    }
    return render(request, "accounts/security.html", context)


@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    """Lists and makes tokens. A new one is shown in the response itself, so it is never stored, even in the session."""
    user, token = cast(User, request.user), ""
    names = repository_names(user)
    form = TokenForm(names.values(), request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            with log.atomic():
                record_first(request)
                token, form = create_token(actor=user, holder=user, **form.cleaned_data), TokenForm(names.values())
        except Resubmitted as refusal:
            messages.warning(request, refusal.detail)
            return redirect("settings_tokens")
        except Refusal as refusal:
            form.add_error(None, refusal.detail)
    rows = [(each, reach_of(each, names)) for each in user.tokens.all()]
    return render(request, "accounts/tokens.html", {"form": form, "new_token": token, "tokens": rows})


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = revoke_own_token(actor=cast(User, request.user), token_id=token_id)
    messages.success(request, f"The token ending in {token.hint} is revoked.")
    return redirect("settings_tokens")


class AwayForm(forms.Form):
    deputy = forms.ModelChoiceField(
        User.objects.none(),
        required=False,
        empty_label="Nobody",
        help_text="They take your work only where their own role already lets them decide.",
    )
    back_on = forms.DateField(
        label="First day back",
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date", "max": f"{LAST_YEAR}-12-31"}, format="%Y-%m-%d"),
        error_messages={"invalid": "Give the day as year, month and day, such as 2030-01-31."},
        help_text="Leave it empty to stay away until you say that you are back.",
    )

    def __init__(self, *args: Any, user: User, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["deputy"].queryset = possible_deputies(user)  # type: ignore[attr-defined]

    def clean_back_on(self) -> date | None:
        day = self.cleaned_data["back_on"]
        if day and day.year > LAST_YEAR:
            raise forms.ValidationError("That is too far ahead. Leave it empty instead.")
        return day


@require_http_methods(["GET", "HEAD", "POST"])
def away(request: PageRequest) -> HttpResponse:
    user, zone = request.user, ZoneInfo(request.user.time_zone)
    if "back" in request.POST:
        messages.success(request, f"You are back. {_moved(come_back(actor=user))}")
        return redirect("settings_away")
    initial = {"deputy": user.deputy_id, "back_on": user.back_at and user.back_at.astimezone(zone).date()}
    form = guarded(AwayForm, request.POST or None, initial=initial, user=user)
    if form.is_valid():
        day = form.cleaned_data["back_on"]
        try:
            back_at = datetime.combine(day, time(), zone) if day else None
            moved = go_away(actor=user, deputy=form.cleaned_data["deputy"], back_at=back_at)
        except Invalid as refusal:
            form.add_error(None, refusal.detail)
        else:
            messages.success(request, f"You are marked as away. {_moved(moved)}")
            return redirect("settings_away")
    context: dict[str, Any] = {"form": form}
    if user.is_away:
        owned = user.memberships.filter(role__in=OWNER_ROLES).select_related("team")
        context |= {
            "uncovered": [each.team for each in owned.exclude(team__in=_teams_of(user.deputy))] if user.deputy else [],
            "still_assigned": user.assigned_approvals.filter(status=Approval.Status.PENDING).count(),
        }
    return render(request, "accounts/away.html", context)


def _teams_of(user: User) -> list[int]:
    return [team for team, role in roles_of(user).items() if role in OWNER_ROLES]


def _moved(count: int) -> str:
    return f"{counted(count, 'waiting approval')} moved." if count else "No waiting work moved."
