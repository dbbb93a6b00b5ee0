"""Policy rules. An admin writes them; only a senior of the team can switch on one that acts in their name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse

from reviews.approvals.ceremony import exception_demand
from reviews.approvals.conditions import VARIABLES
from reviews.approvals.models import DecisionType, Rule
from reviews.approvals.policy import is_switched_on, switch_rule
from reviews.errors import Forbidden, Invalid
from reviews.gate.rule_trials import why_idle
from reviews.teams.access import role_in
from reviews.teams.models import Role, User
from reviews.web.admin.base import Button, Page
from reviews.web.requests import PageRequest, whole_number
from reviews.web.rules import try_condition


class RuleForm(forms.ModelForm):
    allowed_decisions = forms.MultipleChoiceField(
        choices=DecisionType.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Limits what a person may decide. With none ticked there is no limit.",
    )

    class Meta:
        help_texts = {
            "condition": f"An expression in CEL, which can use {', '.join(VARIABLES)}. "
            'For example: paths.exists(p, p.startsWith("migrations/"))'
        }

    def clean_allowed_decisions(self) -> list[str]:
        """Keeps the stored list if only its order differs, which would otherwise make a new version."""
        changed = "allowed_decisions" in self.changed_data
        return self.cleaned_data["allowed_decisions"] if changed else self.instance.allowed_decisions

    def clean(self) -> None:
        """A stored rule that cannot act can still be disabled."""
        super().clean()
        values = self.cleaned_data
        is_being_disabled = not values.get("enabled") and not {"condition", "action"} & set(self.changed_data)
        if is_being_disabled or not {"condition", "action"} <= values.keys():
            return
        if reason := why_idle(Rule(condition=values["condition"], action=values["action"])):
            self.add_error("condition", reason)


@contextmanager
def _naming_rules_switched_off(request: HttpRequest) -> Iterator[None]:
    were_on = list(Rule.objects.exclude(switched_on_by=None).values_list("pk", flat=True))
    yield
    for rule in Rule.objects.filter(pk__in=were_on, switched_on_by=None).select_related("team"):
        messages.warning(request, f"“{rule}” does nothing until a senior of {rule.team} switches it on again.")


@admin.register(Rule)
class RulePage(Page):
    about = "A rule says who must decide what. A team's rules page, under Repositories, has ready-made forms."
    form = RuleForm
    change_form_template = "admin/approvals/rule.html"
    fields = ["team", "name", "position", "condition", "action", "allowed_decisions", "needs_passkey", "enabled"]
    readonly_fields = ["version", "state"]
    list_display = ["name", "team", "position", "condition", "action", "version", "state"]
    list_filter = ["action", "enabled", "team"]
    list_select_related = ["team", "switched_on_by"]
    search_fields = ["name", "condition"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["state", "version", *self.fields] if obj else self.fields

    def changeform_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        if "_try" not in request.POST:
            return super().changeform_view(request, *args, **options)
        if team_id := whole_number(request.POST, "team"):
            return try_condition(cast(PageRequest, request), team_id)
        raise Invalid("Choose the team on whose proposals to try the rule.")

    def save_model(self, request: HttpRequest, obj: Rule, form: Any, change: bool) -> None:
        with _naming_rules_switched_off(request):
            super().save_model(request, obj, form, change)

    def delete_model(self, request: HttpRequest, obj: Rule) -> None:
        with _naming_rules_switched_off(request):
            super().delete_model(request, obj)

    def state(self, rule: Rule) -> str:
        if not rule.enabled:
            return "Disabled"
        if reason := why_idle(rule, list(rule.team.rules.all()) if rule.action == Rule.Action.LET_MERGE else ()):
            return f"Cannot act as written. {reason}"
        if not rule.needs_switching_on:
            return "In force"
        if is_switched_on(rule):
            return f"In force: switched on by {rule.switched_on_by}"
        return f"Waiting for a senior of {rule.team} to switch it on"

    def buttons(self, request: HttpRequest, row: Rule) -> list[Button]:
        if not row.needs_switching_on or role_in(cast(User, request.user), row.team_id) != Role.SENIOR:
            return []
        if is_switched_on(row):
            return [Button("switch_off", "Switch off", f"Stop “{row}” from acting in your name?")]
        if why_idle(row):
            return []
        act = "approve" if row.action == Rule.Action.APPROVE else "pass for merging"
        question = f"Let version {row.version} {act}, in your name, whatever meets this condition? {row.condition}"
        return [Button("switch_on", "Switch on", question, f"?version={row.version}")]

    def switch_on(self, request: HttpRequest, rule: Rule) -> str:
        if demand := exception_demand(rule.team):
            raise Forbidden(f"{demand} Switch it on from the team's rules, under Repositories.")
        seen = rule.version if request.GET.get("version") == str(rule.version) else 0
        switch_rule(actor=cast(User, request.user), rule_id=rule.pk, version=seen)
        return "The rule is switched on."

    def switch_off(self, request: HttpRequest, rule: Rule) -> str:
        switch_rule(actor=cast(User, request.user), rule_id=rule.pk, version=rule.version, on=False)
        return "The rule is switched off."
