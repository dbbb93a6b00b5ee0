"""The one row of site settings."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from reviews.teams.models import SiteSettings
from reviews.web.admin.base import Page, never, page_of


class SiteSettingsForm(forms.ModelForm):
    class Meta:
        help_texts = {
            "keep_diffs_days": "They are counted from the end of a review. Leave it empty to keep diffs for ever. "
            "Comments and decisions always stay.",
        }


@admin.register(SiteSettings)
class SiteSettingsPage(Page):
    form = SiteSettingsForm
    fields = ["posting_paused", "require_totp", "keep_diffs_days", "show_setup"]
    has_add_permission = has_delete_permission = never

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> SiteSettings:
        """Returns the stored settings, or the defaults if they were never changed."""
        return SiteSettings.load()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect(page_of(SiteSettings()))

    def response_change(self, request: HttpRequest, obj: SiteSettings) -> HttpResponse:
        messages.success(request, "The settings are saved.")
        return redirect(page_of(obj))
