"""Teams, their members, their outside agents, and API tokens."""

from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from reviews.approvals.agents import update_agent
from reviews.durations import format_duration
from reviews.llms.spending import unpriced_warning
from reviews.teams.models import OWNER_ROLES, Agent, ApiToken, Membership, Team, User
from reviews.teams.tokens import create_token, reach_of, repository_names
from reviews.web.admin.base import Button, Fields, LabelledRows, Page, link_to, never


class MembershipRows(LabelledRows):
    def add_fields(self, form: Any, index: int | None) -> None:
        super().add_fields(form, index)
        for name, field in form.fields.items():
            # Offering every person on every row would make a large team's page grow with the square of its size.
            if name in ("user", "team") and form.instance.pk and not field.widget.is_hidden:
                field.queryset = field.queryset.filter(pk=form.instance.serializable_value(name))
                field.disabled, field.empty_label = True, None
                field.widget.choices = field.choices


class MembershipInline(Fields, admin.TabularInline):
    model = Membership
    formset = MembershipRows
    extra = 1
    ordering = ["team__name", "user__username"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return super().get_queryset(request).select_related("user", "team")


def _links(rows: QuerySet[Any], team: Team) -> str:
    meta = rows.model._meta
    add = reverse(f"admin:{meta.app_label}_{meta.model_name}_add")
    listed = format_html_join("", "<div>{}</div>", ((link_to(row),) for row in rows))
    return format_html('{}<a class="addlink" href="{}?team={}">Add {}</a>', listed, add, team.pk, meta.verbose_name)


class TeamForm(forms.ModelForm):
    class Meta:
        help_texts = {
            "model": "Repositories that name no model use this one. Leave it empty to use the environment's model.",
            "fallback_model": "It reads a change when that model cannot, except in repositories that name their own.",
            "monthly_budget": "Give it in the currency of the models' prices. Past it, only the analysers run. "
            "Leave it empty for no limit.",
        }


@admin.register(Team)
class TeamPage(Page):
    form = TeamForm
    inlines = [MembershipInline]
    list_display = ["name", "owners", "escalates_after"]
    search_fields = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Team]:
        return Team.objects.prefetch_related("memberships__user")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["its_repositories", "its_rules"] if obj else []

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None or not (obj.repositories.exists() or obj.agents.exists() or obj.approvals.exists())

    def save_model(self, request: HttpRequest, obj: Team, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if warning := unpriced_warning(obj):
            messages.warning(request, warning)

    def owners(self, team: Team) -> str:
        members = (member for member in team.memberships.all() if member.role in OWNER_ROLES and member.user.is_active)
        return ", ".join(sorted(member.user.username for member in members)) or "Nobody can decide for this team"

    def escalates_after(self, team: Team) -> str:
        return format_duration(team.escalate_after) if team.escalate_after else ""

    @admin.display(description="Repositories")
    def its_repositories(self, team: Team) -> str:
        return _links(team.repositories.all(), team)

    @admin.display(description="Rules")
    def its_rules(self, team: Team) -> str:
        return _links(team.rules.all(), team)


@admin.register(Membership)
class MembershipPage(Page):
    list_display = ["user", "team", "role", "sso_group"]
    list_filter = ["role", "team"]
    list_select_related = ["user", "team"]
    search_fields = ["user__username", "team__name"]
    ordering = ["team__name", "user__username"]


@admin.register(Agent)
class AgentPage(Page):
    about = "An outside agent is a program of your own that asks a team to approve its actions, through the API."
    fields = ["name", "team", "is_active"]
    list_display = ["name", "team", "is_active"]
    list_filter = ["is_active", "team"]
    search_fields = ["name"]
    has_delete_permission = never  # Its approvals point at it. It is switched off instead.

    def save_model(self, request: HttpRequest, obj: Agent, form: Any, change: bool) -> None:
        if change:
            update_agent(actor=cast(User, request.user), agent=obj)
        else:
            obj.save()

    def response_add(self, request: HttpRequest, obj: Agent, post_url_continue: str | None = None) -> HttpResponse:
        return self.new_token(request, obj)

    def buttons(self, request: HttpRequest, row: Agent) -> list[Button]:
        return [Button("new_token", "Issue a token", f"Issue a token for {row}? Its others work until revoked.")]

    def new_token(self, request: HttpRequest, agent: Agent) -> HttpResponse:
        advice = "The agent sends it as “Authorization: Bearer TOKEN”."
        token = create_token(actor=cast(User, request.user), holder=agent)
        return self.show_once(request, agent, f"Token for {agent}", advice, token)


@admin.register(ApiToken)
class TokenPage(Page):
    """Lists and revokes tokens. It issues none, since an admin could then decide in a person's name."""

    about = "People make their own tokens under Settings, and an outside agent gets one on its page. Revoke them here."
    fields = ["holder", "name", "hint", "may", "repositories", "created_at", "expires_at", "last_used_at"]
    list_display = ["__str__", "name", "may", "created_at", "expires_at", "last_used_at"]
    list_filter = ["scope"]
    list_select_related = ["user", "agent"]
    search_fields = ["user__username", "agent__name", "name", "hint"]
    actions = ["revoke"]
    has_add_permission = has_change_permission = never

    @admin.display(description="Scope", ordering="scope")
    def may(self, token: ApiToken) -> str:
        scope = token.get_scope_display() or "Everything"
        return scope if token.repository_ids is None else f"{scope}, in some repositories"

    def repositories(self, token: ApiToken) -> str:
        return (token.user and reach_of(token, repository_names(token.user))) or "All that its holder may see"

    def get_actions(self, request: HttpRequest) -> Any:
        return {"revoke": super().get_actions(request)["revoke"]} if "_popup" not in request.GET else {}

    @admin.action(description="Revoke the selected tokens")
    def revoke(self, request: HttpRequest, tokens: QuerySet[ApiToken]) -> None:
        self.message_user(request, f"Tokens revoked: {tokens.delete()[0]}.")
