"""Each setting in force for a repository, and where it came from."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.conf import settings
from django.template.defaultfilters import pluralize
from django.utils import timezone

from agent.files.ignore import patterns_in
from reviews.gate.owners import approvers_named
from reviews.repositories.models import INHERITABLE, BaseFiles, Repository, TeamDefaults
from reviews.repositories.settings import (
    Settings,
    ask_for_refresh,
    followed,
    settings_in,
)
from reviews.repositories.settings_file import SETTINGS_FILE, SettingsFile
from reviews.teams.models import Team
from reviews.web.settings.wording import FOR_PULL_REQUESTS, LABELS, in_words, on_or_off

TEAM, OWN, ADMIN = "Team's default", "This repository", "An admin"
WAIT_SECONDS = 30  # For a worker to read the default branch.


@dataclass(frozen=True)
class Setting:
    label: str
    value: str
    source: str
    is_code: bool = False
    note: str = ""


@dataclass(frozen=True)
class Reading:
    """A worker's reading of the default branch, for which the page waits."""

    asked_at: str  # In microseconds since the epoch.
    is_overdue: bool


def settings_context(repository: Repository, asked_at: str) -> dict[str, Any]:
    """What the next review against the default branch will use. `asked_at` comes back from a page that is waiting."""
    in_force = Settings.stored(repository)
    files, file, defaults = in_force.default, in_force.file, in_force.team_defaults
    return {
        "in_force": [
            *_single(repository, defaults, file),
            *_lists(repository, defaults, file),
            *_admins(repository, file),
        ],
        "base_files": files,
        "reading": _reading(repository, files, asked_at),
        "settings_file": file,
        "code_owners": list(
            approvers_named(files.owner_names if files else [], repository.team_id, repository.api_url).items()
        ),
    }


def _reading(repository: Repository, files: BaseFiles | None, asked_at: str) -> Reading | None:
    now = _microseconds(timezone.now())
    if not re.fullmatch("[0-9]{1,20}", asked_at):
        ask_for_refresh(repository)
        return Reading(str(now), is_overdue=False)
    if files and files.default_at and _microseconds(files.default_at) >= int(asked_at):
        return None
    return Reading(asked_at, is_overdue=now - int(asked_at) > WAIT_SECONDS * 10**6)


def _microseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 10**6)


def _set_by(file: SettingsFile) -> dict[str, bool]:
    """The switches that the file decides. It can switch a deep review on, and never off."""
    values = {"thorough": file.thorough, "deep": file.is_all_deep or None}
    return {name: value for name, value in values.items() if value is not None}


def overrides_in(repository: Repository) -> dict[str, str]:
    """A sentence for each of the form's fields that the default branch's file leaves without effect."""
    in_force = Settings.stored(repository)
    return {
        name: f"{SETTINGS_FILE} on {in_force.base_ref} sets this to {on_or_off(value)}, "
        "which overrides what is chosen here."
        for name, value in _set_by(in_force.file).items()
    }


def overrides_among(team: Team) -> dict[str, str]:
    """The same, for a team's defaults."""
    seen = BaseFiles.objects.filter(repository__team=team, default_at__isnull=False)
    newest = seen.order_by("repository_id", "-default_at").distinct("repository_id")
    counts = Counter(name for files in newest for name in _set_by(settings_in(files)))
    return {
        name: f"{SETTINGS_FILE} overrides this in {count} repositor{pluralize(count, 'y,ies')}."
        for name, count in counts.items()
    }


def _single(repository: Repository, defaults: TeamDefaults, file: SettingsFile) -> Iterator[Setting]:
    inherited, from_file = followed(repository, defaults), _set_by(file)
    for name in INHERITABLE:
        if name in FOR_PULL_REQUESTS and not repository.capabilities.pull_requests:
            continue
        if name in from_file:
            whose = "the team's default" if name in inherited else "this repository's own value"
            note = f"It overrides {in_words(repository, name)}, {whose}."
            yield Setting(LABELS[name], on_or_off(from_file[name]), SETTINGS_FILE, note=note)
        elif name != "label" or repository.mode == Repository.Mode.LABELLED:
            yield Setting(LABELS[name], in_words(repository, name), TEAM if name in inherited else OWN)


def _lists(repository: Repository, defaults: TeamDefaults, file: SettingsFile) -> Iterator[Setting]:
    skips = {TEAM: defaults.ignore, OWN: repository.ignore}
    yield Setting(LABELS["ignore"], "Lock files, generated and vendored code", "Built in")
    if file.skip:
        brings_back = any(pattern.startswith("!") for text in skips.values() for pattern in patterns_in(text))
        note = "It overrides the ! patterns below." if brings_back else ""
        yield Setting(LABELS["ignore"], "\n".join(file.skip), SETTINGS_FILE, is_code=True, note=note)
    yield from (Setting(LABELS["ignore"], text, source, is_code=True) for source, text in skips.items() if text)
    instructions = {TEAM: defaults.instructions, OWN: repository.instructions}
    yield from (Setting(LABELS["instructions"], text, source) for source, text in instructions.items() if text)
    yield from (Setting(f"Instructions for {pattern}", text, SETTINGS_FILE) for pattern, text in file.instructions)
    if not (repository.deep or file.is_all_deep):
        deep = {TEAM: defaults.deep_paths, OWN: repository.deep_paths, SETTINGS_FILE: "\n".join(file.deep)}
        yield from (Setting(LABELS["deep_paths"], text, source, is_code=True) for source, text in deep.items() if text)
    if file.muted:
        yield Setting(
            "Muted rules", "\n".join(f"{source} {rule}" for source, rule in file.muted), SETTINGS_FILE, is_code=True
        )


def _admins(repository: Repository, file: SettingsFile) -> Iterator[Setting]:
    team = repository.team
    note = f"No model is sent anything until {SETTINGS_FILE} is mended." if file.model_refusal else ""
    if model := repository.model or team.model:
        source = f"{ADMIN}, for {'this repository' if repository.model else 'the team'}"
        yield Setting("Model", model.name, source, note=note)
    else:
        yield Setting("Model", settings.REVIEW_MODEL or "None", "The portal's default", note=note)
    if fallback := repository.fallback_model or (None if repository.model else team.fallback_model):
        yield Setting("Fallback model", fallback.name, ADMIN)
    yield Setting("Merge gate", repository.get_gate_display(), ADMIN)
    yield Setting("Require code owners", on_or_off(repository.require_owners), ADMIN)
    yield Setting("Authors may decide", on_or_off(repository.authors_may_decide), ADMIN)
    yield Setting("A posted review shows", repository.get_frame_display(), ADMIN)
