"""Reads `.countersign.toml` and CODEOWNERS at a base commit, and at the tip of the default branch."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from agent.contract import NoMirror
from agent.files.encodings import decode
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.hosts import codeowners
from reviews.hosts.mirror.workspace import MirrorWorkspace
from reviews.hosts.registry import host_type
from reviews.prepared import prepared
from reviews.pulls.mirrors import RepositoryWorkspace
from reviews.pulls.models import Repository, Review
from reviews.pulls.settings import file
from reviews.pulls.settings.models import BaseFiles

MAX_LISTED = 200  # Of owners and of faults, for the repository's page.


@prepared
def _stored(repository_id: int, commit: str) -> QuerySet[BaseFiles]:
    return BaseFiles.objects.filter(repository=repository_id, commit=commit)


@prepared
def _of_default_branch(repository_id: int) -> QuerySet[BaseFiles]:
    return BaseFiles.objects.filter(repository=repository_id, default_at__isnull=False).order_by("-default_at")[:1]


def stored_for(review: Review) -> BaseFiles | None:
    return next(iter(_stored(review.pull.repository_id, review.base_sha)), None)


def default_files(repository_id: int) -> BaseFiles | None:
    """Those of the default branch, as it was when it was last read."""
    return next(iter(_of_default_branch(repository_id)), None)


def settings_in(files: BaseFiles | None) -> file.SettingsFile:
    if files is None or not files.has_settings:
        return file.SettingsFile()
    return file.unreadable(files.settings_gap) if files.settings_gap else file.parse(files.settings_text)


def settings_for(review: Review) -> file.SettingsFile:
    """From what `read_files_for` stored. What the base or the default branch skips is skipped."""
    base, default = stored_for(review), default_files(review.pull.repository_id)
    if _is_against(review, default):
        return settings_in(default).with_skips_of(settings_in(base), f"at the base commit {review.base_sha[:8]}")
    return with_default_skips(base, default)


def with_default_skips(base: BaseFiles | None, default: BaseFiles | None) -> file.SettingsFile:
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
    if stored := _stored(repository.pk, commit):
        return next(iter(stored))
    release_connection()
    files = BaseFiles(repository=repository, commit=commit, branch=branch, has_settings=_exists(file.NAME, workspace))
    if files.has_settings:
        content = workspace.read_bytes("base", file.NAME)
        text = decode(content) if content is not None and len(content) <= file.MAX_BYTES else None
        if text is None:
            files.settings_gap = f"It must be a text file of at most {file.MAX_BYTES // 2**10} KB, and not a link."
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
