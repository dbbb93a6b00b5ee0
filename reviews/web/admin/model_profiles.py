"""The models that teams and repositories can choose."""

import copy

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from reviews.errors import Refusal
from reviews.llms import profiles
from reviews.teams.model_profiles import ModelProfile
from reviews.web.admin.base import Button, Page, page_of
from reviews.web.admin.repositories import WriteOnlyTextarea
from reviews.web.fields import LinesField


class ProfileForm(forms.ModelForm):
    key = LinesField(
        required=False,
        max_length=20_000,
        widget=WriteOnlyTextarea({"rows": 2, "autocomplete": "off", "spellcheck": "false"}),
        help_text="An API key, or for Vertex AI a service account's JSON. Stored encrypted and never shown, so paste "
        "it again after an error. Leave it empty to keep the stored one.",
    )
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)

    class Meta:
        help_texts = {
            "url": "Leave it empty to use the provider's own address.",
            "context_tokens": "This counts the tokens of prompt and reply together. "
            "Leave it empty to use what is usual for the provider.",
            "input_price": "This is the price of a million tokens of input. Leave it empty if you do not know it.",
            "output_price": "This is the price of a million tokens of output. Use one currency for all models.",
            "cached_price": "This is the price of a million tokens of input that its cache served. "
            "Leave it empty if they cost the same as other input.",
        }

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        typed, changed = self.cleaned_data, copy.copy(self.instance)
        changed.spec, changed.url = typed["spec"], typed["url"]
        try:
            profiles.set_key(changed, typed["key"] or ("" if typed.get("remove_key") else None))
        except Refusal as refusal:
            raise ValidationError({"key": refusal.detail}) from refusal
        self.instance.sealed_key = changed.sealed_key


@admin.register(ModelProfile)
class ProfilePage(Page):
    about = "A model drafts reviews once you have chosen it on the page of a team or a repository."
    form = ProfileForm
    list_display = ["name", "spec", "url", "context_tokens", "input_price", "output_price"]
    search_fields = ["name", "spec"]

    def get_fields(self, request: HttpRequest, obj: ModelProfile | None = None) -> list[str]:  # type: ignore[override]
        key = ["key", "remove_key"] if obj and obj.sealed_key else ["key"]
        return ["name", "spec", "url", *key, "context_tokens", "input_price", "output_price", "cached_price"]

    def buttons(self, request: HttpRequest, row: ModelProfile) -> list[Button]:
        return [Button("test", "Test", f"Have {row} call a tool and read its result? It is sent no code.")]

    def test(self, request: HttpRequest, profile: ModelProfile) -> HttpResponse:
        profiles.request_check(profile)
        return redirect(page_of(profile, "check"))

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_safe(self.last_check))
        return [path("<object_id>/check/", view, name="teams_modelprofile_check"), *super().get_urls()]

    def last_check(self, request: HttpRequest, object_id: str) -> HttpResponse:
        profile = self.get_object(request, object_id)
        check = profile and profile.checks.order_by("pk").last()
        if not profile or not check:
            raise Http404
        response = self.show(request, "admin/model_check.html", profile, title="Test", check=check)
        if check.is_awaited:
            response["Refresh"] = "2"
        return response
