"""Which of a repository's settings follow its team. Their values are copied to it, so every reader finds them there."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from agent.contract import Brief, NoMirror, PathInstruction, rule_key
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
from reviews.jobs.queue import Lane, enqueue_on_commit
from reviews.pulls.models import Review
from reviews.repositories import settings_file
from reviews.repositories.access import visible_repositories
from reviews.repositories.mirrors import RepositoryWorkspace
from reviews.repositories.models import BaseFiles, Repository, TeamDefaults
from reviews.repositories.muting import muted_in
from reviews.repositories.settings_file import SETTINGS_FILE, SettingsFile

logger = logging.getLogger(__name__)

MAX_LISTED = 200  # Of owners and of faults, for the repository's page.
WAIT_SECONDS = 30  # For which a page waits for the answer.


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


def follow_team(repository: Repository) -> None:
    """Gives a repository that is about to be added or changed its team's defaults, where it has no value of its own."""
    stored = Repository.objects.filter(pk=repository.pk).values_list("team", flat=True) if repository.pk else ()
    before = next(map(defaults_of, stored), TeamDefaults())
    inherit(repository, followed(repository, before), defaults_of(repository.team_id))


def stored_for(review: Review) -> BaseFiles | None:
    return BaseFiles.objects.filter(repository=review.pull.repository_id, commit=review.base_sha).first()


def default_files(repository_id: int) -> BaseFiles | None:
    """Those of the default branch, as it was when it was last read."""
    return BaseFiles.objects.filter(repository=repository_id, default_at__isnull=False).order_by("-default_at").first()


def settings_in(files: BaseFiles | None) -> settings_file.SettingsFile:
    if files is None or not files.has_settings:
        return settings_file.SettingsFile()
    return (
        settings_file.unreadable(files.settings_gap) if files.settings_gap else settings_file.parse(files.settings_text)
    )


def settings_for(review: Review) -> settings_file.SettingsFile:
    """From what `read_files_for` stored. What the base or the default branch skips is skipped."""
    base, default = stored_for(review), default_files(review.pull.repository_id)
    if _is_against(review, default):
        return settings_in(default).with_skips_of(settings_in(base), f"at the base commit {review.base_sha[:8]}")
    return with_default_skips(base, default)


def with_default_skips(base: BaseFiles | None, default: BaseFiles | None) -> settings_file.SettingsFile:
    found = settings_in(base)
    return found.with_skips_of(settings_in(default), f"on {default.branch}") if default else found


def _is_against(review: Review, default: BaseFiles | None) -> bool:
    """If so, the branch's tip counts, since a host may still name the commit that the pull request was opened on."""
    return default is not None and default.branch == (review.base_ref or review.pull.base_ref)


def read_files_for(review: Review, workspace: MirrorWorkspace) -> None:
    """Call before anything goes to a model. Raises HostError, so call it outside a transaction."""
    base_files_of(review, workspace)
    read_default_branch(review.repository)


def base_files_of(review: Review, workspace: MirrorWorkspace) -> BaseFiles:
    return files_at(review.repository, workspace, review.base_ref or review.pull.base_ref)


def read_default_branch(repository: Repository) -> BaseFiles | None:
    """Asks the host where the branch stands now. Raises HostError, so call it outside a transaction."""
    last, asked_at = default_files(repository.pk), timezone.now()
    if last and last.default_at:  # The clock may have been set back.
        asked_at = max(asked_at, last.default_at + timedelta(microseconds=1))
    release_connection()
    tip = repository.host().default_branch()
    if tip is None:
        return last
    if not (last and last.commit == tip.sha):
        files_at(repository, RepositoryWorkspace(repository, head=tip.sha, base=tip.sha), tip.name)
    older = repository.base_files.filter(Q(default_at=None) | Q(default_at__lt=asked_at), commit=tip.sha)
    older.update(branch=tip.name, default_at=asked_at)
    return default_files(repository.pk)


def files_at(repository: Repository, workspace: MirrorWorkspace, branch: str = "") -> BaseFiles:
    """Those of the workspace's base. Each commit is read once. Raises HostError."""
    commit = workspace.commits["base"]
    if stored := BaseFiles.objects.filter(repository=repository.pk, commit=commit):
        return next(iter(stored))
    release_connection()
    files = BaseFiles(
        repository=repository,
        commit=commit,
        branch=branch,
        has_settings=_exists(settings_file.SETTINGS_FILE, workspace),
    )
    if files.has_settings:
        content = workspace.read_bytes("base", settings_file.SETTINGS_FILE)
        text = decode(content) if content is not None and len(content) <= settings_file.MAX_BYTES else None
        if text is None:
            files.settings_gap = (
                f"It must be a text file of at most {settings_file.MAX_BYTES // 2**10} KB, and not a link."
            )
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


def code_owners(review: Review, workspace: MirrorWorkspace, paths: Iterable[str]) -> list[str]:
    return owners_file(review, workspace).of(paths)


def owners_file(review: Review, workspace: MirrorWorkspace) -> codeowners.CodeOwners:
    """The base's CODEOWNERS, which is empty if there is none. Call `read_files_for` first."""
    files, default = base_files_of(review, workspace), default_files(review.pull.repository_id)
    if default and default.commit != files.commit and _is_against(review, default):
        files, workspace = default, RepositoryWorkspace(review.repository, head=default.commit, base=default.commit)
    release_connection()
    return _owners(review.repository, files.owners_path, workspace) if files.owners_path else codeowners.CodeOwners()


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


def muted_rules(repository: Repository, file: SettingsFile) -> list[tuple[str, str]]:
    return [*muted_in(repository.pk), *(rule_key(source, rule) for source, rule in file.muted)]


def with_settings(brief: Brief, repository: Repository, file: SettingsFile) -> Brief:
    team = defaults_of(repository.team_id)
    # The file cannot hide a change to itself.
    from_files = [[*skip, f"!/{SETTINGS_FILE}"] for skip in (file.skip, file.also_skip) if skip]
    lists = [*from_files, [*patterns_in(team.ignore), *patterns_in(repository.ignore)]]
    return replace(
        brief,
        ignore=each_by_itself(*dict.fromkeys("\n".join(map(_widened, each)) for each in lists)),
        instructions="\n\n".join(filter(None, [team.instructions, repository.instructions])),
        path_instructions=[PathInstruction(SETTINGS_FILE, pattern, text) for pattern, text in file.instructions],
        muted=muted_rules(repository, file),
        max_findings=repository.max_findings,
        budget_chars=repository.budget_chars,
        thorough=repository.thorough if file.thorough is None else file.thorough,
    )


def _widened(pattern: str) -> str:
    """A pattern from which a secret was erased skips all that it may have meant, and brings nothing back."""
    start, erased, _ = pattern.partition(ERASED)
    return pattern if not erased else "" if pattern.startswith("!") else f"{start}*"


REFRESH_TASK = "pulls.read_default_branch"


def ask_for_refresh(repository: Repository) -> None:
    enqueue_on_commit(REFRESH_TASK, repository.pk, lane=Lane.CHORES, expires=WAIT_SECONDS)


def refresh(repository_id: int) -> None:
    for repository in visible_repositories(None).filter(pk=repository_id):
        try:
            with calling_as(Caller(is_background=True)):
                read_default_branch(repository)
        except HostError as error:
            logger.warning("The default branch of %s could not be read: %s", repository, error)
