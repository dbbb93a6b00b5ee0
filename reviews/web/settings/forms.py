"""The forms for a team's defaults and for one repository's review settings."""

from typing import Any

from django import forms
from django.http import QueryDict

from agent.files.ignore import validate_patterns
from reviews.repositories.models import ADDITIVE, INHERITABLE, PATTERN_LISTS, Repository, TeamDefaults
from reviews.repositories.settings import defaults_of, followed
from reviews.teams.models import Team
from reviews.web.fields import DurationField, LinesField
from reviews.web.settings.wording import FOR_PULL_REQUESTS, LABELS, in_words
from reviews.web.stale import guarded

HELP = {
    "label": "Used when only labelled pull requests are reviewed.",
    "expires_after": "Such as 72h or 3d. After that, nothing is posted.",
}
MAX_BUDGET_CHARS = 2**31 - 1


def _field(name: str) -> Any:
    stored: Any = TeamDefaults._meta.get_field(name)
    options: dict[str, Any] = {"label": LABELS[name], "help_text": HELP.get(name, stored.help_text)}
    if isinstance(stored.default, bool):
        choices = [("True", "On"), ("False", "Off")]
        return forms.TypedChoiceField(choices=choices, coerce="True".__eq__, empty_value=None, **options)
    if name in ADDITIVE:
        options |= {"form_class": LinesField, "widget": forms.Textarea({"rows": 4})}
    elif name == "expires_after":
        options["form_class"] = DurationField
    elif name in ("max_findings", "budget_chars"):
        options |= {"min_value": 1, "max_value": 100} if name == "max_findings" else {"max_value": MAX_BUDGET_CHARS}
    return stored.formfield(initial=None, **options)


class SettingsForm(forms.Form):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields.update({name: _field(name) for name in LABELS})

    def clean(self) -> None:
        for name in PATTERN_LISTS:
            try:
                validate_patterns(self.cleaned_data.get(name, ""))
            except ValueError as error:
                self.add_error(name, str(error))

    def values(self) -> dict[str, Any]:
        """What was chosen. None stands for the team's default."""
        typed = {name: value for name, value in self.cleaned_data.items() if name in LABELS}
        return {name: None if value == "" and name in INHERITABLE else value for name, value in typed.items()}


class RepositoryForm(SettingsForm):
    """An empty field follows the team's default."""

    def __init__(self, *args: Any, defaults: TeamDefaults, has_pulls: bool, **options: Any) -> None:
        super().__init__(*args, **options)
        for name in INHERITABLE:
            field, default = self.fields[name], f"Team's default: {in_words(defaults, name)}"
            field.required = False
            if isinstance(field, forms.ChoiceField):
                field.choices = [("", default), *field.choices]  # type: ignore[misc]
            else:
                field.widget.attrs["placeholder"] = default
        for name in () if has_pulls else FOR_PULL_REQUESTS:
            del self.fields[name]


def repository_form(repository: Repository, data: QueryDict | None) -> RepositoryForm:
    defaults = defaults_of(repository.team_id)
    inherited = followed(repository, defaults)
    own = {name: getattr(repository, name) for name in LABELS if name not in inherited}
    return guarded(
        RepositoryForm, data, initial=own, defaults=defaults, has_pulls=repository.capabilities.pull_requests
    )


def defaults_form(team: Team, data: QueryDict | None) -> SettingsForm:
    defaults = defaults_of(team.pk)
    return guarded(SettingsForm, data, initial={name: getattr(defaults, name) for name in LABELS})
