"""Policy rules. An admin writes them; only a senior of the team can switch on one that approves."""

from typing import Any, cast

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from reviews.approvals.models import DecisionType, Rule
from reviews.approvals.policy import is_switched_on, switch_rule
from reviews.teams.access import role_in
from reviews.teams.models import Role, User
from reviews.web.admin.base import Button, Page


class RuleForm(forms.ModelForm):
    allowed_decisions = forms.MultipleChoiceField(
        choices=DecisionType.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Limits what a person may decide. With none ticked there is no limit.",
    )

    def clean_allowed_decisions(self) -> list[str]:
        """The same choices in another order are no new version."""
        changed = "allowed_decisions" in self.changed_data
        return self.cleaned_data["allowed_decisions"] if changed else self.instance.allowed_decisions


@admin.register(Rule)
class RulePage(Page):
    form = RuleForm
    fields = ["team", "name", "position", "condition", "action", "allowed_decisions", "enabled"]
    readonly_fields = ["version", "state"]
    list_display = ["name", "team", "position", "condition", "action", "version", "state"]
    list_filter = ["action", "enabled", "team"]
    list_select_related = ["team", "switched_on_by"]
    search_fields = ["name", "condition"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["state", "version", *self.fields] if obj else self.fields

    def state(self, rule: Rule) -> str:
        if not rule.enabled:
            return "Disabled"
        if rule.action != Rule.Action.APPROVE:
            return "In force"
        if is_switched_on(rule):
            return f"In force: switched on by {rule.switched_on_by}"
        return f"Waiting for a senior of {rule.team} to switch it on"

    def buttons(self, request: HttpRequest, row: Rule) -> list[Button]:
        if row.action != Rule.Action.APPROVE or role_in(cast(User, request.user), row.team_id) != Role.SENIOR:
            return []
        if is_switched_on(row):
            return [Button("switch_off", "Switch off", f"Stop “{row}” from approving?")]
        question = f"Let version {row.version} approve, in your name, whatever meets this condition? {row.condition}"
        return [Button("switch_on", "Switch on", question, f"?version={row.version}")]

    def switch_on(self, request: HttpRequest, rule: Rule) -> str:
        seen = rule.version if request.GET.get("version") == str(rule.version) else 0
        switch_rule(actor=cast(User, request.user), rule_id=rule.pk, version=seen)
        return "The rule is switched on."

    def switch_off(self, request: HttpRequest, rule: Rule) -> str:
        switch_rule(actor=cast(User, request.user), rule_id=rule.pk, version=rule.version, on=False)
        return "The rule is switched off."
