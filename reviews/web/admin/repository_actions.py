"""What an admin can do to many repositories at once."""

from collections.abc import Callable
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from reviews.connections import repositories
from reviews.connections.organisations import join
from reviews.repositories.models import Repository
from reviews.teams.model_profiles import ModelProfile
from reviews.teams.models import Team, User

UNCHANGED = "Leave as it is"
MAX_REFUSALS_SHOWN = 5
MAX_NAMES_SHOWN = 10


def _choice(name: str) -> forms.ChoiceField:
    field: Any = Repository._meta.get_field(name)
    return forms.ChoiceField(
        label=field.verbose_name.capitalize(), choices=[("", UNCHANGED), *field.choices], required=False
    )


class BulkSettingsForm(forms.Form):
    team = forms.ModelChoiceField(Team.objects.all(), required=False, empty_label=UNCHANGED)
    gate = _choice("gate")
    mode = _choice("mode")
    frame = _choice("frame")
    model = forms.ModelChoiceField(ModelProfile.objects.all(), required=False, empty_label=UNCHANGED)

    def clean(self) -> dict[str, Any]:
        chosen = {name: value for name, value in self.cleaned_data.items() if value}
        if not chosen and not self.errors:
            raise forms.ValidationError("Choose at least one setting to change.")
        return chosen


def _run(request: HttpRequest, chosen: QuerySet[Repository], change: Callable[..., object], **values: Any) -> None:
    actor = cast(User, request.user)
    outcome = repositories.in_bulk(chosen, lambda repository: change(actor=actor, repository=repository, **values))
    if outcome.done:
        messages.success(request, f"Done for {outcome.done} of {len(chosen)}.")
    for refusal in outcome.refusals[:MAX_REFUSALS_SHOWN]:
        messages.error(request, refusal)
    if more := len(outcome.refusals[MAX_REFUSALS_SHOWN:]):
        messages.error(request, f"Refused as well: {more} more.")
    if outcome.not_reached:
        messages.warning(request, f"Time ran out with {outcome.not_reached} still to do. Do the same again to go on.")


@admin.action(description="Change team, gate or other settings…")
def change_settings(page: Any, request: HttpRequest, chosen: QuerySet[Repository]) -> HttpResponse | None:
    form = BulkSettingsForm(request.POST if "apply" in request.POST else None)
    if form.is_valid():
        _run(request, chosen, repositories.save_repository, **form.cleaned_data)
        return None
    context = {
        "title": f"Change {len(chosen)} {'repository' if len(chosen) == 1 else 'repositories'}",
        "opts": page.opts,
        "form": form,
        # In one field, since a form may have only so many.
        "chosen": ",".join(str(each.pk) for each in chosen),
        "first": chosen[0].pk if chosen else "",
        "named": chosen[:MAX_NAMES_SHOWN],
        "more": len(chosen[MAX_NAMES_SHOWN:]),
    }
    return TemplateResponse(request, "admin/bulk_settings.html", page.admin_site.each_context(request) | context)


@admin.action(description="Switch on")
def switch_on(page: Any, request: HttpRequest, chosen: QuerySet[Repository]) -> None:
    _run(request, chosen, repositories.save_repository, is_active=True)


@admin.action(description="Switch off")
def switch_off(page: Any, request: HttpRequest, chosen: QuerySet[Repository]) -> None:
    _run(request, chosen, repositories.save_repository, is_active=False)


@admin.action(description="Join their organisation's connection")
def join_connection(page: Any, request: HttpRequest, chosen: QuerySet[Repository]) -> None:
    _run(request, chosen, join)


ACTIONS = [change_settings, switch_on, switch_off, join_connection]
