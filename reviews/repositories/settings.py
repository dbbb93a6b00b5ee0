"""The settings in force: a team's defaults, a repository's own values, and the files on its base and default branches.

A default's value is copied to each repository that follows it, so that every reader finds it there.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self

from django.db import transaction
from django.db.models import Q, Subquery
from django.utils import timezone

from agent.contract import EVERY_PATH, Brief, NoMirror, PathInstruction, rule_key
from agent.files.encodings import decode
from agent.files.ignore import each_by_itself, patterns_in
from reviews.audit.erased import erased_secrets
from reviews.audit.models import ERASED
from reviews.database import release_connection
from reviews.hosts import codeowners
from reviews.hosts.mirror.workspace import MirrorWorkspace
from reviews.hosts.protocol import HostError
from reviews.hosts.registry import host_type
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.jobs.queue import schedule
from reviews.repositories import settings_file
from reviews.repositories.access import visible_repositories
from reviews.repositories.mirrors import RepositoryWorkspace
from reviews.repositories.models import BaseFiles, Repository, TeamDefaults
from reviews.repositories.muting import muted_in
from reviews.repositories.settings_file import MAX_BYTES, SETTINGS_FILE, SettingsFile

logger = logging.getLogger(__name__)

MAX_LISTED = 200  # Of owners and of faults, for the repository's page.
NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass
class Settings:
    """What holds for a change into `base_ref`. Each part is read when it is first asked for, and once."""

    repository: Repository
    base_ref: str
    base: BaseFiles | None
    default: BaseFiles | None  # Those of the default branch, as it was when it was last read.

    @classmethod
    def stored(cls, repository: Repository, base_ref: str = "", base_sha: str = "") -> Self:
        """Asks no host. With no base, it is for the default branch."""
        seen = repository.base_files.exclude(default_at=None).order_by("-default_at")
        rows = list(repository.base_files.filter(Q(commit=base_sha) | Q(pk=Subquery(seen.values("pk")[:1]))))
        default = max(rows, key=lambda each: each.default_at or NEVER, default=None)
        default = default if default and default.default_at else None
        if not base_sha:
            return cls(repository, default.branch if default else "", default, default)
        return cls(repository, base_ref, next((each for each in rows if each.commit == base_sha), None), default)

    @classmethod
    def read(cls, repository: Repository, base_ref: str, workspace: MirrorWorkspace) -> Self:
        """Call before anything goes to a model. Raises HostError, so call it outside a transaction."""
        found = cls.stored(repository, base_ref, workspace.commits["base"])
        found.base = found.base or _read_files(repository, workspace, base_ref)
        found.read_default_branch()
        return found

    def read_default_branch(self) -> None:
        """Asks the host where the branch stands now."""
        repository, asked_at = self.repository, timezone.now()
        if self.default and self.default.default_at:  # The clock may have been set back.
            asked_at = max(asked_at, self.default.default_at + timedelta(microseconds=1))
        release_connection()
        if (tip := repository.host().default_branch()) is None:
            return
        at_tip = repository.base_files.filter(commit=tip.sha)
        files = next((each for each in (self.default, self.base) if each and each.commit == tip.sha), None)
        files = files or at_tip.first() or _read_files(repository, _workspace_at(repository, tip.sha), tip.name)
        at_tip.filter(Q(default_at=None) | Q(default_at__lt=asked_at)).update(branch=tip.name, default_at=asked_at)
        self.default, files.branch, files.default_at = files, tip.name, asked_at

    @property
    def _is_against_default(self) -> bool:
        """If so, the branch's tip counts, since a host may still name the commit on which the change began."""
        return self.default is not None and self.default.branch == self.base_ref

    @cached_property
    def file(self) -> SettingsFile:
        """What the base or the default branch skips is skipped."""
        base, default = settings_in(self.base), settings_in(self.default)
        if self._is_against_default:
            return default.with_skips_of(base, f"at the base commit {self.base.commit[:8]}") if self.base else default
        return base.with_skips_of(default, f"on {self.default.branch}") if self.default else base

    @cached_property
    def team_defaults(self) -> TeamDefaults:
        return defaults_of(self.repository.team_id)

    @cached_property
    def muted(self) -> list[tuple[str, str]]:
        return [*muted_in(self.repository.pk), *(rule_key(source, rule) for source, rule in self.file.muted)]

    def applied_to(self, brief: Brief) -> Brief:
        repository, team, file = self.repository, self.team_defaults, self.file
        # The file cannot hide a change to itself.
        from_files = [[*skip, f"!/{SETTINGS_FILE}"] for skip in (file.skip, file.also_skip) if skip]
        lists = [*from_files, [*patterns_in(team.ignore), *patterns_in(repository.ignore)]]
        deep_paths = [*patterns_in(team.deep_paths), *patterns_in(repository.deep_paths)]
        return replace(
            brief,
            ignore=_joined(lists),
            deep=EVERY_PATH if repository.deep or file.is_all_deep else _joined([file.deep, deep_paths]),
            instructions="\n\n".join(filter(None, [team.instructions, repository.instructions])),
            path_instructions=[PathInstruction(SETTINGS_FILE, pattern, text) for pattern, text in file.instructions],
            muted=self.muted,
            max_findings=repository.max_findings,
            budget_chars=repository.budget_chars,
            thorough=repository.thorough if file.thorough is None else file.thorough,
        )

    @cached_property
    def code_owners(self) -> codeowners.CodeOwners:
        """Empty if there is no CODEOWNERS. Raises HostError."""
        files = self.default if self._is_against_default else self.base
        if not (files and files.owners_path):
            return codeowners.CodeOwners()
        workspace = _workspace_at(self.repository, files.commit)
        release_connection()
        return _owners(self.repository, files.owners_path, workspace)


def defaults_of(team_id: int) -> TeamDefaults:
    return TeamDefaults.objects.filter(team=team_id).first() or TeamDefaults(team_id=team_id)


def followed(repository: Repository, defaults: TeamDefaults) -> list[str]:
    """The settings that follow these defaults. One that has been given another value is the repository's own."""
    return [name for name in repository.inherited if getattr(repository, name) == getattr(defaults, name)]


def inherit(repository: Repository, names: list[str], defaults: TeamDefaults) -> None:
    """Makes exactly these settings follow the defaults, unsaved."""
    repository.inherited = names
    for name in names:
        setattr(repository, name, getattr(defaults, name))


def settings_in(files: BaseFiles | None) -> SettingsFile:
    if files is None or not files.has_settings:
        return SettingsFile()
    return (
        settings_file.unreadable(files.settings_gap) if files.settings_gap else settings_file.parse(files.settings_text)
    )


def _workspace_at(repository: Repository, commit: str) -> MirrorWorkspace:
    return RepositoryWorkspace(repository, head=commit, base=commit)


def _read_files(repository: Repository, workspace: MirrorWorkspace, branch: str) -> BaseFiles:
    """Reads and stores those of the workspace's base."""
    release_connection()
    files = BaseFiles(repository=repository, commit=workspace.commits["base"], branch=branch)
    files.has_settings = _exists(SETTINGS_FILE, workspace)
    if files.has_settings:
        content = workspace.read_bytes("base", SETTINGS_FILE)
        text = decode(content) if content is not None and len(content) <= MAX_BYTES else None
        if text is None:
            files.settings_gap = f"It must be a text file of at most {MAX_BYTES // 2**10} KB, and not a link."
        files.settings_text = text or ""
    places = host_type(repository.kind).codeowners.places
    files.owners_path = next((path for path in places if _exists(path, workspace)), "")
    if files.owners_path:
        owners = _owners(repository, files.owners_path, workspace)
        files.owner_names, files.owners_faults = owners.names[:MAX_LISTED], owners.faults[:MAX_LISTED]
    with transaction.atomic():
        erased = erased_secrets()
        files.settings_text = erased.removed_from(files.settings_text)
        files.owners_faults = erased.removed_from_all(files.owners_faults)
        BaseFiles.objects.bulk_create([files], ignore_conflicts=True)
    return files


def _owners(repository: Repository, path: str, workspace: MirrorWorkspace) -> codeowners.CodeOwners:
    text = workspace.read_file("base", path)
    if text is None:
        fault = "It must be a text file of at most 2 MB, and not a link."
        return codeowners.CodeOwners(faults=[fault], gap=fault)
    return codeowners.parse(text, host_type(repository.kind).codeowners.syntax)


def _exists(path: str, workspace: MirrorWorkspace) -> bool:
    listed = workspace.list_files("base")
    if listed is None:
        return workspace.read_file("base", path) is not None
    links: Sequence[str] = ()
    with suppress(NoMirror):
        links = workspace.list_links("base")
    return path in listed or path in links


def _joined(lists: Sequence[Sequence[str]]) -> str:
    return each_by_itself(*dict.fromkeys("\n".join(map(_widened, each)) for each in lists))


def _widened(pattern: str) -> str:
    """A pattern from which a secret was erased skips all that it may have meant, and brings nothing back."""
    start, erased, _ = pattern.partition(ERASED)
    return pattern if not erased else "" if pattern.startswith("!") else f"{start}*"


REFRESH_TASK = "pulls.read_default_branch"


def ask_for_refresh(repository: Repository) -> None:
    """Has a worker read the default branch for a page. That can take a fetch, for which no web thread may wait."""
    schedule(Kind.DEFAULT_BRANCH, repository.pk, owner=repository.api_url)


def refresh_default_branch(job: Job) -> None:
    for repository in visible_repositories(None).filter(pk=job.subject_id):
        try:
            with calling_as(Caller(is_background=True)):
                Settings.stored(repository).read_default_branch()
        except HostError as error:
            logger.warning("The default branch of %s could not be read: %s", repository, error)
