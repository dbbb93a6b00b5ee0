"""Reads a case's change: the stored diff of its review, or else git's."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from agent.contract import EVERY_PATH, Brief, Check, Issue
from agent.diff.model import FileDiff
from agent.diff.parse import parse_diff
from reviews.audit.erased import erased_secrets
from reviews.errors import Conflict, Refusal
from reviews.evaluation.cases import Case
from reviews.evaluation.history import decided_before
from reviews.evaluation.models import Depth
from reviews.hosts.connect import dialect
from reviews.hosts.limits import is_commit_id
from reviews.hosts.mirror.workspace import MirrorWorkspace
from reviews.hosts.protocol import HostError, HostRefused, PullRef
from reviews.pulls.models import files_of
from reviews.repositories.lessons import lessons_for
from reviews.repositories.mirrors import RepositoryWorkspace, mirror_of, reader_of
from reviews.repositories.models import Repository
from reviews.repositories.patches import recoded, without_erased
from reviews.repositories.settings import Settings
from reviews.text import clean


def commits_named(repository: Repository, base: str, head: str) -> tuple[str, str]:
    """The ids of a base and a head. Raises HostError."""
    if mirror_of(repository):
        for name in (base, head):
            if not is_commit_id(name.lower()):
                raise HostRefused(f"{name[:80]!r} is not a full commit id, which a repository on a code host needs.")
        return base.lower(), head.lower()
    pull = repository.host().fetch_pull(PullRef(0, base, head))
    if not pull.head_sha:
        raise HostRefused(f"{repository} has no branch or revision {head!r}.")
    return pull.base_sha, pull.head_sha


def workspace_of(case: Case) -> MirrorWorkspace:
    return RepositoryWorkspace(case.repository, head=case.head_sha, base=case.base_sha)


def files_in(case: Case) -> list[FileDiff]:
    """Raises HostError, or Conflict."""
    if case.review:
        if case.review.diff_purged:
            raise Conflict("Its diff is no longer stored.")
        return [file.parsed() for file in files_of(case.review.pk)]
    reader, base = reader_of(case.repository), case.base_sha
    if (mirror := mirror_of(case.repository)) and (remote := case.repository.host().git_remote()):
        mirror.fetch(remote, [base, case.head_sha])  # Without history, so the base has to be the fork point itself.
    else:
        base = reader.merge_base(base, case.head_sha)
    files = parse_diff(clean(reader.diff_between(base, case.head_sha)))
    erased = erased_secrets()
    return [without_erased(erased, file) for file in recoded(files, workspace_of(case).read_as_compared)]


def brief_of(case: Case, depth: str = "") -> Brief:
    """The brief of a first reading, without what was learned from the decisions that the case is judged by."""
    repository, review = case.repository, case.review
    settings = Settings.read(repository, "", workspace_of(case))
    if refusal := settings.file.model_refusal:
        raise Conflict(refusal)
    lessons = lessons_for(repository.pk, repository.team_id)
    if review:
        first = review.pull.reviews.filter(head_sha=review.head_sha).earliest("created_at")
        lessons = lessons.filter(created_at__lt=first.created_at)
    brief = Brief(
        title=case.title,
        description=case.description,
        files=files_in(case),
        dialect=dialect(repository.location.kind),
        lessons=[lesson.text for lesson in lessons],
    )
    brief = settings.applied_to(brief)
    if depth:
        brief = replace(brief, second_look=depth != Depth.SINGLE, deep=EVERY_PATH if depth == Depth.DEEP else "")
    if review is None:
        return brief
    checks = [Check(**each) for each in review.checks or ()]
    issues = [Issue(**each) for each in review.issues if not each["gap"]]
    return replace(brief, checks=checks, issues=issues, earlier=decided_before(review))


def readable_briefs(cases: Iterable[Case], depth: str) -> Iterator[Brief]:
    """A case that cannot be read is passed over. The run will report it, and it will cost nothing."""
    for case in cases:
        with suppress(HostError, Refusal):
            yield brief_of(case, depth)
