"""Connecting repositories, their settings and their lessons."""

import re
from dataclasses import replace
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from reviews.connections import repositories
from reviews.connections.repositories import why_kept
from reviews.errors import Refusal
from reviews.releases.enforcement import answer_for
from reviews.repositories.access import host_errors_as_refusals, lock_repository
from reviews.repositories.lessons import MAX_LESSONS
from reviews.repositories.models import Lesson, Repository
from reviews.teams.models import Team
from reviews.web.admin.base import Button, Page, link_to
from reviews.web.admin.repository_actions import ACTIONS
from reviews.web.fields import LinesField
from reviews.web.settings.in_force import overrides_in

TYPED = ("url", "kind", "api_url", "app_id", "name")
GATE_OFF = Repository.GateMode.OFF
AUTOMATIC_GATE = f"{Repository.GateMode.SIGN_OFF.label}, if the token can write statuses"
DRAFTING = ("ignore", "instructions", "thorough", "deep", "deep_paths", "max_findings", "budget_chars")
CONNECTION = {"url", "kind", "api_url", "app_id", "token", "webhook_secret"}
HOST_HELP = "Choose it for a server of your own. For a public service, such as github.com, the address is enough."
NO_WEBHOOK = "A webhook is optional. To use one, store a secret first."


def _login(repository: Repository) -> str:
    return repository.account.partition("#")[0]


class WriteOnlyTextarea(forms.Textarea):
    def format_value(self, value: Any) -> None:
        return None


class SecretsForm(forms.ModelForm):
    token = LinesField(
        label="Token or App key",
        required=False,
        max_length=20_000,
        widget=WriteOnlyTextarea({"rows": 2, "autocomplete": "off", "spellcheck": "false"}),
        help_text="Stored encrypted and never shown, so paste it again after an error.",
    )
    webhook_secret = forms.CharField(
        required=False,
        max_length=1000,
        widget=forms.PasswordInput({"autocomplete": "new-password", "class": "vTextField"}),
        help_text="Optional: without webhooks the host is polled.",
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.instance.pk:
            for name in ("token", "webhook_secret"):
                self.fields[name].help_text += " Leave it empty to keep the stored one."


class RepositoryForm(SecretsForm):
    review_backlog = forms.BooleanField(label="Also review the pull requests that are open now", required=False)
    change = repositories.Change({})

    class Meta:
        help_texts = {
            "url": "As you would paste it: a clone address, or the link to any of its pages.",
            "kind": HOST_HELP,
            "api_url": "Needed only when the API is not at its usual place.",
            "app_id": "To act as a GitHub App. Its private key then goes in place of the token.",
            "name": "What to call it here. Leave it empty to use its name on the host.",
            "model": "Leave it empty to use its team's model, or else the environment's.",
            "fallback_model": "It reads a change when the model cannot. If both are empty, the team's is used.",
            "expires_after": "How long an approval waits, such as 72h or 3d.",
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.answers: dict[str, Any] = getattr(self, "answers", {})
        for name in ("kind", "name", "gate", "frame"):
            self.fields[name].required = False
        if self.instance.connection_id:
            self.fields["token"].help_text = "A token of its own takes it out of its connection."
        for name, override in overrides_in(self.instance).items() if self.instance.pk else ():
            self.fields[name].help_text = format_html("{} {}", self.fields[name].help_text, override)
        if not self.instance.pk:
            gate = cast(forms.ChoiceField, self.fields["gate"])
            gate.choices = [("", AUTOMATIC_GATE), *Repository.GateMode.choices]
            self.instance.frame = Repository.Frame.NAMED
            self.initial.update(gate="", frame=self.instance.frame)

    def clean(self) -> None:
        super().clean()
        typed, stored = self.cleaned_data, self.instance
        if self.errors:
            return
        typed["frame"] = typed["frame"] or stored.frame
        if stored.pk:
            typed["gate"] = typed["gate"] or stored.gate
        if stored.pk and not CONNECTION & set(self.changed_data) and typed["gate"] in (stored.gate, GATE_OFF):
            typed["name"] = typed["name"] or stored.path
            return
        if "change" not in self.answers:
            self.answers["change"] = self._ask_host(typed)
        if isinstance(self.answers["change"], Refusal):
            raise ValidationError(self.answers["change"].detail)
        self.change = self.answers["change"]
        typed |= {name: self.change.values.get(name, getattr(stored, name)) for name in (*TYPED, "gate")}

    def _ask_host(self, typed: dict[str, Any]) -> repositories.Change | Refusal:
        # What was worked out from the old address must not be carried to another host.
        values = {name: typed[name] for name in TYPED if name in ("url", "name", *self.changed_data)}
        values |= {"gate": typed["gate"] or None, "frame": typed["frame"], "backlog": typed["review_backlog"]}
        try:
            return repositories.check_change(
                self.instance, token=typed["token"], webhook_secret=typed["webhook_secret"], **values
            )
        except Refusal as refusal:
            return refusal


@admin.register(Repository)
class RepositoryPage(Page):
    form = RepositoryForm
    calls_out = True
    list_display = ["name", "team", "kind", "mode", "gate", "enforced", "is_active", "problem"]
    actions = ACTIONS
    list_filter = ["is_active", "kind", "gate", "team", "connection"]
    search_fields = ["name", "url"]
    readonly_fields = ["state", "webhook_address", "enforcement"]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        main = ["url", "team", "token", "webhook_secret"]
        if obj:
            main = ["state", "url", "team"] if obj.is_local else ["state", *main, "webhook_address"]
            if obj.connection_id:
                main = [name for name in main if name not in ("token", "webhook_secret")]
        leaving = [("Leave the connection", {"fields": ["token"], "classes": ["collapse"]})]
        enforcement = ["enforcement"] if obj and answer_for(obj) else []
        folded = [] if obj else ["collapse"]
        return [
            (None, {"fields": main if obj else [*main, "review_backlog"]}),
            ("Name and host", {"fields": ["name", "kind", "api_url", "app_id"]}),
            ("Model", {"fields": ["model", "fallback_model"]}),
            ("Merging and posting", {"fields": ["gate", *enforcement, "require_owners", "frame"]}),
            ("What to review", {"fields": Repository.INTAKE_SETTINGS, "classes": folded}),
            ("Deciding", {"fields": ["expires_after", "authors_may_decide"], "classes": folded}),
            ("Drafting", {"fields": DRAFTING, "classes": folded}),
            *(leaving if obj and obj.connection_id else []),
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Repository]:
        return super().get_queryset(request).prefetch_related("branches")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None or not why_kept(obj)

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        return {name: action for name, action in super().get_actions(request).items() if name != "delete_selected"}

    def response_action(self, request: HttpRequest, queryset: Any, *args: Any, **options: Any) -> Any:
        """Narrows a confirmed action to the repositories that its question counted, though more may match by now."""
        if "chosen" in request.POST:
            queryset = queryset.filter(pk__in=re.findall(r"[0-9]{1,18}", request.POST["chosen"]))
        return super().response_action(request, queryset, *args, **options)

    def lock(self, row: Any) -> None:
        lock_repository(row.pk)

    def problem(self, repository: Repository) -> str:
        return repository.problem

    @admin.display(description="On the host")
    def enforced(self, repository: Repository) -> str:
        answer = answer_for(repository)
        return format_html('<a href="/repositories/{}/">{}</a>', repository.pk, answer.label) if answer else ""

    @admin.display(description="On the host")
    def enforcement(self, repository: Repository) -> str:
        answer = answer_for(repository)
        return " ".join([answer.sentence, *answer.advice]).replace("`", '"') if answer else ""

    @admin.display(description="Connection")
    def state(self, repository: Repository) -> str:
        if repository.connection:
            state = repository.problem or f"Posts as {_login(repository)}."
            return format_html("It uses the credential of {}. {}", link_to(repository.connection), state)
        if repository.poll_error:
            return f"The last poll failed: {repository.poll_error}"
        return "On this machine." if repository.is_local else f"Posts as {_login(repository)}."

    def webhook_address(self, repository: Repository) -> str:
        state = "A secret is stored." if repository.has_webhook_secret else NO_WEBHOOK
        return format_html("<code>{}</code><br>{}", repository.webhook_url, state)

    def save_model(self, request: HttpRequest, obj: Repository, form: Any, change: bool) -> None:
        typed = {
            field.attname: getattr(obj, field.attname)
            for field in obj._meta.concrete_fields
            if field.name in form.fields
        }
        repositories.store_change(obj, replace(form.change, values={**form.change.values, **typed}))

    def response_add(self, request: HttpRequest, obj: Repository, post_url_continue: str | None = None) -> HttpResponse:
        if obj.capabilities.webhooks:
            messages.info(request, f"Connected as {_login(obj)}. Its webhook address is {obj.webhook_url}")
        return super().response_add(request, obj, post_url_continue)

    def buttons(self, request: HttpRequest, row: Repository) -> list[Button]:
        return [Button("test_connection", "Test the connection", f"Check that the portal can still reach {row}?")]

    def test_connection(self, request: HttpRequest, repository: Repository) -> str:
        with host_errors_as_refusals():
            repository.host().check_access()
        return "The connection works."


class LessonForm(forms.ModelForm):
    def clean_repository(self) -> Repository | None:
        return self._with_room("repository")

    def clean_team(self) -> Team | None:
        return self._with_room("team")

    def _with_room(self, name: str) -> Any:
        holder = self.cleaned_data[name]
        if holder and holder.lessons.exclude(pk=self.instance.pk).count() >= MAX_LESSONS:
            raise ValidationError(f"It has {MAX_LESSONS} lessons, which is the limit. Remove or merge some first.")
        return holder


@admin.register(Lesson)
class LessonPage(Page):
    about = "A lesson is a standing instruction to the model, for one repository or for all of a team's."
    form = LessonForm
    list_display = ["__str__", "repository", "team", "created_by", "created_at"]
    list_filter = ["repository", "team"]
    list_select_related = ["repository", "team", "created_by"]
    search_fields = ["text"]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if not change:
            obj.created_by = request.user
        obj.save()
