"""Lays a team's defaults, a repository's settings and its base branch's file over one another, for the agent."""

from dataclasses import replace

from agent.contract import Brief, PathInstruction, rule_key
from agent.files.ignore import each_by_itself, patterns_in
from reviews.audit.models import ERASED
from reviews.pulls.models import Repository
from reviews.pulls.muting import muted_in
from reviews.pulls.settings.defaults import defaults_of
from reviews.pulls.settings.file import NAME, SettingsFile


def muted_rules(repository: Repository, file: SettingsFile) -> list[tuple[str, str]]:
    return [*muted_in(repository.pk), *(rule_key(source, rule) for source, rule in file.muted)]


def with_settings(brief: Brief, repository: Repository, file: SettingsFile) -> Brief:
    team = defaults_of(repository.team_id)
    # The file cannot hide a change to itself.
    from_files = [[*skip, f"!/{NAME}"] for skip in (file.skip, file.also_skip) if skip]
    lists = [*from_files, [*patterns_in(team.ignore), *patterns_in(repository.ignore)]]
    return replace(
        brief,
        ignore=each_by_itself(*dict.fromkeys("\n".join(map(_widened, each)) for each in lists)),
        instructions="\n\n".join(filter(None, [team.instructions, repository.instructions])),
        path_instructions=[PathInstruction(NAME, pattern, text) for pattern, text in file.instructions],
        muted=muted_rules(repository, file),
        max_findings=repository.max_findings,
        budget_chars=repository.budget_chars,
        thorough=repository.thorough if file.thorough is None else file.thorough,
    )


def _widened(pattern: str) -> str:
    """A pattern from which a secret was erased skips all that it may have meant, and brings nothing back."""
    start, erased, _ = pattern.partition(ERASED)
    return pattern if not erased else "" if pattern.startswith("!") else f"{start}*"
