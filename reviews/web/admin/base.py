"""What the admin pages share: audited transactions, buttons that act on one row, and form fields."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import models
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from reviews.audit import log
from reviews.errors import Refusal
from reviews.teams.models import Team
from reviews.web.accounts.resubmission import record_first
from reviews.web.admin.saving import GuardedAdmin
from reviews.web.admin.staffing import warning_of_lost_seniors
from reviews.web.fields import DurationField, LinesField


def page_of(row: models.Model, view: str = "change", *more: str) -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{view}", args=[row.pk, *more])


def link_to(row: models.Model) -> str:
    return format_html('<a href="{}">{}</a>', page_of(row), row)


@dataclass(frozen=True)
class Button:
    """Calls the page's method of this name with the request and the row, after asking."""

    name: str
    label: str
    question: str
    query: str = ""


class LabelledRows(forms.BaseInlineFormSet):
    """A column's heading is no label to a screen reader."""

    def add_fields(self, form: Any, index: int | None) -> None:
        super().add_fields(form, index)
        for field in form.fields.values():
            if not field.widget.is_hidden:
                getattr(field.widget, "widget", field.widget).attrs["aria-label"] = field.label


class Fields(admin.options.BaseModelAdmin):
    formfield_overrides = {
        models.DurationField: {"form_class": DurationField},
        models.TextField: {"form_class": LinesField, "widget": forms.Textarea({"rows": 5})},
    }

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        field: Any = super().formfield_for_dbfield(db_field, request, **options)
        if field and db_field.is_relation:
            field.widget.can_add_related &= db_field.related_model is Team and isinstance(self, admin.ModelAdmin)
            field.widget.can_change_related = field.widget.can_delete_related = field.widget.can_view_related = False
        return field


class Page(Fields, GuardedAdmin):
    about = ""  # Stands under the list, and says what its rows are for.
    actions: Any = None
    show_facets = admin.ShowFacets.NEVER
    change_list_template = "admin/list.html"
    change_form_template = "admin/row.html"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        title = str(self.opts.verbose_name_plural)
        with log.atomic() if request.method == "POST" and not self.calls_out else nullcontext():
            return super().changelist_view(request, {"title": title[0].upper() + title[1:]})

    @log.atomic()
    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        with warning_of_lost_seniors(request):
            return super().delete_view(request, object_id, extra_context)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """An admin lacks no permission: a row that cannot be deleted alone goes too, or is named as a user."""
        listed, counts, _, protected = super().get_deleted_objects(objs, request)
        return listed, counts, set(), protected

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        return redirect("/audit/")

    def log_addition(self, *args: Any, **options: Any) -> Any:
        """Writes nothing: Django's own history would keep a copy of text that must be erasable."""

    log_change = log_deletions = log_addition

    def buttons(self, request: HttpRequest, row: Any) -> list[Button]:
        return []

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **options: Any) -> Any:
        if row := context["original"]:
            links = [(each.label, page_of(row, "do", each.name) + each.query) for each in self.buttons(request, row)]
            context |= {"buttons": links, "title": str(row), "subtitle": None}
        return super().render_change_form(request, context, *args, **options)

    def get_urls(self) -> list[URLPattern]:
        name = f"{self.opts.app_label}_{self.opts.model_name}_do"
        own = [path("<object_id>/do/<slug:name>/", self.admin_site.admin_view(self.press), name=name)]
        return (own if type(self).buttons is not Page.buttons else []) + super().get_urls()

    def press(self, request: HttpRequest, object_id: str, name: str) -> HttpResponse:
        row = self.get_object(request, object_id)
        button = row and next((each for each in self.buttons(request, row) if each.name == name), None)
        if not row or not button:
            raise Http404
        if request.method != "POST":
            return self.show(request, "admin/confirm.html", row, title=button.label, question=button.question)
        act: Callable[..., HttpResponse | str] = getattr(self, name)
        try:
            record_first(request)
            outcome = act(request, row)
        except Refusal as refusal:
            messages.error(request, refusal.detail)
        else:
            if not isinstance(outcome, str):
                return outcome
            messages.success(request, outcome)
        return redirect(page_of(row))

    def show(self, request: HttpRequest, template: str, row: models.Model, **context: Any) -> HttpResponse:
        context |= {"opts": self.opts, "original": row, "back": page_of(row)}
        return TemplateResponse(request, template, self.admin_site.each_context(request) | context)

    def show_once(self, request: HttpRequest, row: models.Model, title: str, advice: str, secret: str) -> HttpResponse:
        """Shows a secret in the response itself. A message would leave it in a cookie or the session."""
        return self.show(request, "admin/secret.html", row, title=title, advice=advice, secret=secret)


def never(page: Any, request: HttpRequest, obj: Any = None) -> bool:
    return False
