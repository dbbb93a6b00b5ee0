"""Connecting an organisation, its team patterns, and making a GitHub App for it."""

import copy
import json
import secrets
from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.core.exceptions import ValidationError
from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_GET

from reviews.connections import organisations
from reviews.errors import Invalid, Refusal
from reviews.hosts.github import manifest
from reviews.repositories.access import lock_connection
from reviews.repositories.models import Connection, Repository, TeamPattern
from reviews.teams.models import User
from reviews.web.admin.base import Button, Fields, LabelledRows, Page, page_of
from reviews.web.admin.repositories import HOST_HELP, NO_WEBHOOK, SecretsForm
from reviews.web.middleware import POLICY

TYPED = ("url", "kind", "api_url", "app_id")
WORKED_OUT = ("path", "account", "sealed_token")
APP_STATE = "github_app_state"


def _login(connection: Connection) -> str:
    return connection.account.partition("#")[0]


class ConnectionForm(SecretsForm):
    make_app = forms.BooleanField(
        label="On GitHub, make an App instead of using a token",
        required=False,
        help_text="The next page sends you to GitHub.",
    )

    class Meta:
        help_texts = {
            "url": "The page of a GitHub or Gitea organisation, or of a GitLab group, whose subgroups come with it.",
            "kind": HOST_HELP,
            "api_url": "Needed only when the API is not at its usual place.",
            "app_id": "For a GitHub App that you have already. Its private key then goes in place of the token.",
            "include": "Leave it empty to connect them all, or give patterns such as web-*. "
            "A pattern that begins with ! leaves repositories out.",
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.answers: dict[str, Any] = getattr(self, "answers", {})
        for name in ("kind", "gate"):
            self.fields[name].required = False

    def clean(self) -> None:
        super().clean()
        typed, stored = self.cleaned_data, self.instance
        if self.errors:
            return
        typed["gate"] = typed["gate"] or stored.gate
        organisations.set_webhook_secret(stored, typed["webhook_secret"])
        if stored.pk and not {*TYPED, "token"} & set(self.changed_data):
            return
        # What was worked out from the old address must not be carried to another host.
        if stored.pk and not typed["url"].startswith("/".join(stored.url.split("/")[:3]) + "/"):
            typed |= {name: "" for name in ("kind", "api_url") if name not in self.changed_data}
        if "tested" not in self.answers:
            self.answers["tested"] = self._test(typed)
        if isinstance(tested := self.answers["tested"], Refusal):
            raise ValidationError(tested.detail)
        typed |= {name: getattr(tested, name) for name in TYPED}
        for name in WORKED_OUT:
            setattr(stored, name, getattr(tested, name))

    def _test(self, typed: dict[str, Any]) -> Connection | Refusal:
        """Asks the host. Returns a copy of the connection at its new address, or the refusal."""
        tested = copy.copy(self.instance)
        for name in TYPED:
            setattr(tested, name, typed[name])
        try:
            organisations.set_address(tested, typed["url"])
            if twin := organisations.twin_of(tested):
                return Invalid(f"{twin} is connected already.")
            if not typed.get("make_app"):
                organisations.set_credential(tested, typed["token"])
            elif typed["token"] or not organisations.may_make_app(tested):
                return Invalid("An App can be made only on GitHub, and takes the place of a token.")
        except Refusal as refusal:
            return refusal
        return tested


class TeamPatterns(Fields, admin.TabularInline):
    model = TeamPattern
    formset = LabelledRows
    extra = 1
    verbose_name_plural = "Teams by pattern, such as web-*. The first that matches counts"


@admin.register(Connection)
class ConnectionPage(Page):
    form = ConnectionForm
    calls_out = True
    inlines = [TeamPatterns]
    list_display = ["organisation", "kind", "team", "connected", "problem"]
    readonly_fields = ["state", "connected", "webhook"]

    def get_queryset(self, request: HttpRequest) -> Any:
        is_active = Q(repositories__is_active=True)
        is_read_only = Q(repositories__gate=Repository.GateMode.OFF, repositories__can_write_statuses=False)
        counts = {
            "total": Count("repositories"),
            "active": Count("repositories", is_active),
            "read_only": Count("repositories", is_active & is_read_only),
        }
        return super().get_queryset(request).annotate(**counts)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        main = ["url", "kind", "team", "token", "make_app", "webhook_secret"]
        if obj:
            main = ["state", "connected", "url", "kind", "team", "token", "webhook", "webhook_secret"]
        return [
            (None, {"fields": main}),
            ("For each repository that is found", {"fields": ["include", "gate"]}),
            ("API and App", {"fields": ["api_url", "app_id"], "classes": ["collapse"]}),
        ]

    def lock(self, row: Any) -> None:
        lock_connection(row.pk)

    @admin.display(ordering="url")
    def organisation(self, connection: Connection) -> str:
        return str(connection)

    def problem(self, connection: Any) -> str:
        if not connection.sealed_token:
            return "It has no credential yet."
        if connection.discovery_error or not connection.discovered_at:
            return connection.discovery_error
        if not connection.total:
            or_patterns = ", or change “Repositories to connect”" if connection.include else ""
            return f"No repository was found. On the host, give {_login(connection)} access to them{or_patterns}."
        if connection.read_only and connection.gate != Repository.GateMode.OFF:
            return (
                f"The gate is off in {connection.read_only:,} of its repositories, where {_login(connection)} could "
                "not write commit statuses. Allow that on the host, then switch it on in the list of repositories."
            )
        return ""

    def state(self, connection: Connection) -> str:
        if not connection.account and connection.install_url:
            link = '<a href="{}">Install the App on GitHub</a> to finish. {}'
            return format_html(link, connection.install_url, connection.discovery_error)
        if problem := self.problem(connection):
            return problem
        at = connection.discovered_at
        listing = f"were listed {naturaltime(at)}" if at else "are being listed"
        return f"It posts as {_login(connection)}. Its repositories {listing}."

    @admin.display(description="Repositories")
    def connected(self, connection: Any) -> str:
        listing = f"{reverse('admin:pulls_repository_changelist')}?connection__id__exact={connection.pk}"
        off = connection.total - connection.active
        return format_html(
            '<a href="{}">{} connected</a>{}', listing, connection.active, f", {off} switched off" if off else ""
        )

    def webhook(self, connection: Connection) -> str:
        state = "No delivery has come yet." if connection.sealed_webhook_secret else NO_WEBHOOK
        if connection.webhook_at:
            missed = "" if connection.webhook_works else " Polling has since found a change that it did not announce."
            state = f"The last delivery came {naturaltime(connection.webhook_at)}.{missed}"
        return format_html("<code>{}</code><br>{}", connection.webhook_url, state)

    def save_model(self, request: HttpRequest, obj: Connection, form: Any, change: bool) -> None:
        form.patterns_before = organisations.save_connection(actor=cast(User, request.user), connection=obj)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        organisations.apply_patterns(
            actor=cast(User, request.user), connection=form.instance, before=form.patterns_before
        )

    def response_add(self, request: HttpRequest, obj: Connection, post_url_continue: str | None = None) -> HttpResponse:
        if not obj.sealed_token:
            return redirect(page_of(obj, "app"))
        messages.success(request, f"{obj} is connected. Reload this page in a minute to see its repositories.")
        return redirect(page_of(obj))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        count = Repository.objects.filter(connection__in=objs).count()
        lost = f"Its credential. Its repositories ({count}) keep their history, and are switched off."
        return [lost], {"connections": len(objs)}, set(), []

    def delete_model(self, request: HttpRequest, obj: Connection) -> None:
        organisations.remove_connection(actor=cast(User, request.user), connection=obj)

    def buttons(self, request: HttpRequest, row: Connection) -> list[Button]:
        make_app = Button("make_app", "Make a GitHub App", f"Make a new GitHub App for {row}?")
        look = Button("look_now", "Look for repositories", f"Test the credential and list the repositories of {row}?")
        secret = Button("new_secret", "Make a webhook secret", "Make a secret? Any old one stops working.")
        return [*([make_app] if organisations.may_make_app(row) else []), *([look, secret] if row.sealed_token else [])]

    def make_app(self, request: HttpRequest, connection: Connection) -> HttpResponse:
        return redirect(page_of(connection, "app"))

    def look_now(self, request: HttpRequest, connection: Connection) -> str:
        organisations.set_credential(connection, "")
        connection.schedule_discovery(hastens=True)
        return "The credential works. New repositories will appear within a minute."

    def new_secret(self, request: HttpRequest, connection: Connection) -> HttpResponse:
        organisations.set_webhook_secret(connection, secret := secrets.token_hex(24))
        organisations.save_connection(actor=cast(User, request.user), connection=connection)
        advice = f"Give the organisation a webhook to {connection.webhook_url} with this secret."
        return self.show_once(request, connection, "Webhook secret", advice, secret)

    def get_urls(self) -> list[URLPattern]:
        steps = {"app": self.offer_app, "app_made": self.app_made, "app_installed": self.app_installed}
        own = [
            path(
                f"<int:object_id>/{name.replace('_', '/')}/",
                self.admin_site.admin_view(require_GET(view)),
                name=f"pulls_connection_{name}",
            )
            for name, view in steps.items()
        ]
        return own + super().get_urls()

    def _connection(self, request: HttpRequest, object_id: int) -> Connection:
        if connection := self.get_object(request, str(object_id)):
            return connection
        raise Http404

    def offer_app(self, request: HttpRequest, object_id: int) -> HttpResponse:
        """Shows the form that the browser posts to GitHub."""
        connection = self._connection(request, object_id)
        if not organisations.may_make_app(connection):
            return redirect(page_of(connection))
        state = request.session.setdefault(f"{APP_STATE}_{connection.pk}", secrets.token_urlsafe(32))
        addresses = {
            "home": settings.PORTAL_URL,
            "webhook": connection.webhook_url,
            "made": settings.PORTAL_URL + page_of(connection, "app_made"),
            "installed": settings.PORTAL_URL + page_of(connection, "app_installed"),
        }
        context = {
            "title": "Make a GitHub App",
            "target": f"{manifest.registration_url(connection.location)}?state={state}",
            "manifests": {
                contents: json.dumps(manifest.manifest(connection.location, contents, **addresses))
                for contents in ("read", "write")
            },
            "has_webhook": manifest.can_reach(connection.location, connection.webhook_url),
            "portal_url": settings.PORTAL_URL,
        }
        response = self.show(request, "admin/github_app.html", connection, **context)
        response["Content-Security-Policy"] = POLICY  # With no form-action: GitHub may redirect to any sign-in page.
        return response

    def app_made(self, request: HttpRequest, object_id: int) -> HttpResponse:
        connection = self._connection(request, object_id)
        key = f"{APP_STATE}_{connection.pk}"
        expected = request.session.get(key, "")
        try:
            if not expected or not secrets.compare_digest(expected.encode(), request.GET.get("state", "").encode()):
                raise Invalid("That App was not asked for from this browser, so it was not stored.")
            code = request.GET.get("code", "")
            organisations.store_new_app(actor=cast(User, request.user), connection=connection, code=code)
        except Refusal as refusal:
            messages.error(request, refusal.detail)
            return redirect(page_of(connection))
        del request.session[key]
        return redirect(connection.install_url)

    def app_installed(self, request: HttpRequest, object_id: int) -> HttpResponse:
        """Anyone can link here, so it only has the host asked."""
        connection = self._connection(request, object_id)
        connection.schedule_discovery(hastens=True)
        messages.success(request, "The repositories that the App is installed on will appear within a minute.")
        return redirect(page_of(connection))
