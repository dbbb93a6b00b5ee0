"""Forms for the usual rules, which write the condition for an admin or a senior."""

import re
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from reviews.approvals.conditions import MAX_CHARS, ConditionError
from reviews.approvals.models import VERDICT_TOOL, Rule
from reviews.approvals.path_conditions import path_test, quoted
from reviews.audit import log
from reviews.errors import NotFound
from reviews.gate.rule_trials import why_idle
from reviews.teams.host_accounts import fold_login
from reviews.teams.models import Team
from reviews.web.requests import PageRequest
from reviews.web.rules import team_for_rules, tried_on_pulls

LOCK_FILES = "package-lock.json, pnpm-lock.yaml, yarn.lock, uv.lock, poetry.lock, Cargo.lock, Gemfile.lock, go.sum"
NARROW_PATHS = "One to a line, or with commas between. docs/ is that folder at the root, and *.md any such file."


def _paths_field(label: str, help_text: str, initial: str = "") -> forms.CharField:
    widget = forms.Textarea({"rows": 4, "spellcheck": "false"})
    return forms.CharField(label=label, help_text=help_text, initial=initial, max_length=MAX_CHARS, widget=widget)


class ShortForm(forms.Form):
    title: str
    purpose: str
    action = Rule.Action.LET_MERGE
    rule: Rule

    name = forms.CharField(max_length=100, help_text="The gate and the log call the rule by this.")

    def __init__(self, team: Team, data: Any) -> None:
        super().__init__(data, initial={"name": self.title})
        self.team = team

    def clauses(self) -> list[str]:
        raise NotImplementedError

    def clean_paths(self) -> str:
        try:
            return path_test(self.cleaned_data["paths"], widely=self.action != Rule.Action.LET_MERGE)
        except ConditionError as error:
            raise ValidationError(str(error)) from error

    def clean(self) -> None:
        if self.errors:
            return
        condition = " &&\n".join(self.clauses())
        if len(condition) > MAX_CHARS:
            raise ValidationError({"paths": "That is too much for one rule. Put some of these in a second."})
        self.rule = Rule(team=self.team, name=self.cleaned_data["name"], action=self.action, condition=condition)
        if reason := why_idle(self.rule):
            raise ValidationError({"paths": reason})


class TwoPeopleForm(ShortForm):
    title = "Two people for some paths"
    purpose = "A change to any of these paths needs the approval of two people who did not contribute to it."
    action = Rule.Action.TWO_PEOPLE

    paths = _paths_field(
        "Paths",
        "One to a line, as in CODEOWNERS: migrations/ is any folder of that name, and /infra/ the one at the root.",
    )

    def clauses(self) -> list[str]:
        is_approval = f'tool == "{VERDICT_TOOL}" && args.verdict == "approve"'
        return [is_approval, f"paths.exists(p, {self.cleaned_data['paths']})"]


class DocsForm(ShortForm):
    title = "Let documentation merge"
    purpose = "A change to these paths and no others can merge with nobody's approval."

    paths = _paths_field("Paths", NARROW_PATHS, "*.md\n*.rst\n*.adoc")
    most_lines = forms.IntegerField(
        min_value=1, max_value=10**9, required=False, help_text="Added and removed. Leave it empty for any size."
    )
    needs_ci = forms.TypedChoiceField(
        label="CI", choices=[("", "Does not matter"), ("passed", "Must have passed")], coerce=bool, required=False
    )

    def clauses(self) -> list[str]:
        values = self.cleaned_data
        size = [f"lines <= {values['most_lines']}"] if values["most_lines"] else []
        return [f"paths.all(p, {values['paths']})", *size, *(['ci == "passed"'] if values["needs_ci"] else [])]


class BotForm(ShortForm):
    title = "Let a bot's lock files merge"
    purpose = "A change to these paths and no others can merge once CI has passed, if only the bot contributed to it."

    bots = forms.CharField(
        label="The bot's login",
        max_length=500,
        help_text="Such as renovate[bot]. Add its address too, if its pull requests list that as a contributor.",
    )
    paths = _paths_field("Paths", NARROW_PATHS, LOCK_FILES)

    def clean_bots(self) -> list[str]:
        names = [name.removeprefix("@") for name in re.findall(r"[^\s,;\"'<>]+", self.cleaned_data["bots"])]
        if not any(names):
            raise ValidationError("Name the bot.")
        return list(dict.fromkeys(fold_login(name) for name in names if name))

    def clauses(self) -> list[str]:
        values = self.cleaned_data
        return [
            f"contributors.all(c, c in {quoted(values['bots'])})",
            f"paths.all(p, {values['paths']})",
            'ci == "passed"',
        ]


FORMS: dict[str, type[ShortForm]] = {"two-people": TwoPeopleForm, "docs": DocsForm, "bot": BotForm}


@require_http_methods(["GET", "HEAD", "POST"])
def add(request: PageRequest, team_id: int) -> HttpResponse:
    team = team_for_rules(request.user, team_id, "add a rule")
    kind = FORMS.get(request.GET.get("kind", "two-people"))
    if kind is None:
        raise NotFound("There is no such form.")
    form = kind(team, request.POST if request.method == "POST" else None)
    context = {"team": team, "form": form}
    if form.is_valid():
        if "try" not in request.POST:
            return _save(request, form.rule)
        context |= tried_on_pulls(form.rule)
    return render(request, "repositories/short_rule.html", context)


@log.atomic()
def _save(request: PageRequest, rule: Rule) -> HttpResponse:
    """The team is locked, so that a double click adds one rule."""
    team = Team.objects.select_for_update(no_key=True).get(pk=rule.team_id)
    if same := team.rules.filter(action=rule.action, condition=rule.condition, enabled=True).first():
        messages.info(request, f"“{same}” already says that.")
    else:
        rule.save()
        state = "It does nothing until a senior switches it on." if rule.needs_switching_on else "It is in force."
        messages.success(request, f"“{rule}” is added. {state}")
    return redirect("web:rules", team.pk)
