"""The page on which a person marks themselves away and names a deputy."""

from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods

from reviews.approvals.absence import come_back, go_away, possible_deputies
from reviews.approvals.models import Approval
from reviews.errors import Invalid
from reviews.teams.access import roles_of
from reviews.teams.models import OWNER_ROLES, User
from reviews.web.requests import PageRequest
from reviews.web.stale import guarded

LAST_YEAR = 2999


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
    return f"{count} waiting approval{pluralize(count)} moved." if count else "No waiting work moved."
