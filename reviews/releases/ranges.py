"""What the record says of a range of commits. The page, the command and the API all ask here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db import connection

from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.audit.release_rows import displaced_after
from reviews.errors import Invalid
from reviews.hosts.limits import is_commit_id
from reviews.hosts.mirror.history import LoggedCommit
from reviews.hosts.protocol import HostRefused
from reviews.pulls.models import Merge
from reviews.releases.coverage import Coverage, coverage_of
from reviews.releases.following import look_now
from reviews.releases.models import OUTCOMES, UNKNOWN, Closure, LandedCommit, Landing, open_exceptions, recorded_among
from reviews.repositories import histories
from reviews.repositories.access import host_errors_as_refusals
from reviews.repositories.models import Repository

MAX_COMMITS = 100_000
MAX_REF_CHARS = 300
_ABBREVIATED = re.compile(r"[0-9a-f]{7,63}")
_FIRST_PARENTS = """
WITH RECURSIVE line AS (
    SELECT id, parent, 1 AS place FROM releases_landedcommit WHERE repository_id = %(repository)s AND sha = %(end)s
    UNION ALL
    SELECT earlier.id, earlier.parent, place + 1 FROM line, LATERAL (
        SELECT id, parent FROM releases_landedcommit WHERE repository_id = %(repository)s AND sha = line.parent LIMIT 1
    ) earlier WHERE line.parent <> %(start)s AND place <= %(most)s
)
SELECT id, parent FROM line ORDER BY place
"""


@dataclass(frozen=True)
class Row:
    """One first-parent commit. Of one that is not on record, only git has anything to say."""

    sha: str
    parent: str = ""
    subject: str = ""
    author: str = ""
    committed_at: datetime | None = None
    landing: Landing | None = None
    subject_id: str = ""  # The hash of its subject, which its entry cites.

    @property
    def outcome(self) -> str:
        return self.landing.outcome if self.landing else UNKNOWN

    @property
    def outcome_label(self) -> str:
        return OUTCOMES[self.outcome]

    @property
    def number(self) -> int | None:
        return self.landing.number if self.landing else None

    @property
    def approved_by(self) -> list[str]:
        return self.landing.approved_by if self.landing else []

    @property
    def is_exception(self) -> bool:
        return self.landing is None or self.landing.is_exception

    @property
    def is_resolved(self) -> bool:
        return self.landing is not None and self.landing.closed is not None

    @property
    def passes(self) -> bool:
        return self.is_resolved or not self.is_exception


@dataclass(frozen=True)
class Release:
    repository: Repository
    from_ref: str  # As they were asked for.
    to_ref: str
    rows: Sequence[Row]  # Newest first, and never empty.
    start: str  # The commit that `from_ref` names, or else the one before the oldest row.

    @property
    def end(self) -> str:
        return self.rows[0].sha

    @cached_property
    def passed(self) -> bool:
        return all(row.passes for row in self.rows) and not self.obstacles

    @cached_property
    def all_approved(self) -> bool:
        return all(row.outcome == Merge.Outcome.SIGNED for row in self.rows) and not self.obstacles

    @cached_property
    def exceptions_first(self) -> list[Row]:
        """Those that do not pass, then the closed exceptions, then the rest."""
        return sorted(self.rows, key=lambda row: (row.passes, not row.is_exception))

    @cached_property
    def obstacles(self) -> list[str]:
        """Sentences on why it fails, whatever its rows say."""
        return [*self._unread_tree(), *self._displaced_exceptions()]

    def _unread_tree(self) -> Iterator[str]:
        """People read what a merge or a push comes to, and not each step on the way."""
        for landing, last in {row.landing: row for row in reversed(self.rows)}.items():
            is_cut_short = landing and last.passes and last.sha != landing.head_sha
            if landing and is_cut_short and not (landing.closed and landing.closed.how == Closure.How.EXPLAINED):
                whole = landing.head_sha[:8]
                yield f"{last.sha[:8]} is part-way through a change that was read only as a whole. It ends at {whole}."

    def _displaced_exceptions(self) -> Iterator[str]:
        displaced: list[str] = []
        for landing in {row.landing for row in self.rows if row.landing and row.landing.displaced}:
            displaced += displaced_after(self.start, landing.displaced)
        still_open = open_exceptions().filter(repository=self.repository, commits__sha__in=displaced)
        for sha in still_open.order_by("pk").values_list("commits__sha", flat=True):
            yield f"It also holds {sha[:8]}, an open exception that a merge has moved off the first-parent line."

    @cached_property
    def coverage(self) -> Coverage:
        return coverage_of(Repository.objects.filter(pk=self.repository.pk))[0]

    @cached_property
    def branch_events(self) -> list[Entry]:
        """The force-pushes to its branches and the lapses of enforcement, from its first commit to its last."""
        landings = [row.landing for row in self.rows if row.landing]
        if not landings:
            return []
        before = Landing.objects.filter(repository=self.repository, commits__sha=self.start).first()
        entries = Entry.objects.filter(
            type__in=[Event.BRANCH_FORCE_PUSHED, Event.ENFORCEMENT_CHANGED], repository_id=self.repository.pk
        )
        entries = entries.filter(time__gte=before.recorded_at) if before else entries
        branches, shas = {each.branch for each in landings}, {row.sha for row in self.rows}
        return [
            each
            for each in entries.defer("words").order_by("seq")
            if each.facts["branch"] in branches
            and (each.time <= landings[0].recorded_at or each.facts.get("commit") in shas)
        ]


def release_of(repository: Repository, from_ref: str, to_ref: str) -> Release:
    """The first-parent commits after `from_ref` up to `to_ref`. With no `from_ref`, it starts where the record does.

    The caller has checked who asks. It may ask the host, so call it outside a transaction. Raises a Refusal.
    """
    from_ref, to_ref = from_ref.strip(), to_ref.strip()
    if not to_ref:
        raise Invalid("Name the tag, branch or commit at which the range ends.")
    with host_errors_as_refusals():
        start, end = _commits_named(repository, from_ref, to_ref)
        if not recorded_among(repository, [end]):
            look_now(repository, end)
        rows = _rows(repository, start, end) if start != end else []
    if not rows:
        raise Invalid(
            f"{to_ref} has no commit that {from_ref} lacks. To ask about {to_ref} alone, leave out the start."
        )
    return Release(repository, from_ref, to_ref, rows, start or rows[-1].parent)


def commit_row(repository: Repository, ref: str) -> Row:
    """What the record says of one commit. It raises as `release_of` does."""
    with host_errors_as_refusals():
        _, sha = _commits_named(repository, "", ref.strip())
        if not recorded_among(repository, [sha]):
            look_now(repository, sha)
    return _recorded(repository, sha__in=[sha]).get(sha) or Row(sha)


def _commits_named(repository: Repository, *refs: str) -> list[str]:
    for ref in refs:
        if len(ref) > MAX_REF_CHARS or not ref.isprintable():
            raise Invalid(f"{ref[:80]!r} is not a tag, a branch or a commit.")
    named = histories.commits_named(repository, [ref for ref in refs if ref and not is_commit_id(ref.lower())])
    return [_only_commit(repository, ref, named[ref]) if ref in named else ref.lower() for ref in refs]


def _only_commit(repository: Repository, ref: str, found: set[str]) -> str:
    def abbreviating() -> set[str]:
        starts = repository.branches.filter(start__startswith=ref.lower()).values_list("start", flat=True)
        return {*starts, *repository.commits.filter(sha__startswith=ref.lower()).values_list("sha", flat=True)[:2]}

    if _ABBREVIATED.fullmatch(ref.lower()) and not (found := found | abbreviating()):
        look_now(repository)
        found = abbreviating()
    if not found:
        hint = " A commit that is not on record needs its full id." if _ABBREVIATED.fullmatch(ref.lower()) else ""
        raise Invalid(f"{repository} has no tag or branch named {ref}.{hint}")
    if len(found) > 1:
        raise Invalid(f"{ref} can mean several commits. Give refs/tags/NAME, refs/heads/NAME or a full commit id.")
    return found.pop()


def _rows(repository: Repository, start: str, end: str) -> list[Row]:
    """Follows the record's own links where they suffice, and otherwise asks git."""
    recorded = _recorded_line(repository, start, end)
    if recorded and (not start or recorded[-1].parent == start):
        return recorded
    stops = [start] if start else [each.tip for each in repository.branches.filter(is_deleted=False).exclude(tip="")]
    try:
        listed = histories.commits_after(repository, end, stops) if stops else []
    except HostRefused:
        if recorded:
            raise
        return [Row(end)]
    known, hide = _recorded(repository, sha__in=[each.sha for each in listed]), erased_secrets().removed_from

    def unknown(commit: LoggedCommit) -> Row:
        return Row(commit.sha, commit.parent, hide(commit.subject), hide(commit.author.name), commit.committed_at)

    rows = [known.get(each.sha) or unknown(each) for each in reversed(listed)]
    if start:
        return rows
    return [*rows, *_recorded_line(repository, "", rows[-1].parent)] if rows else [Row(end)]


def _recorded_line(repository: Repository, start: str, end: str) -> list[Row]:
    """A commit is recorded after its first parent, so a line that misses `start` ends where a record begins."""
    with connection.cursor() as cursor:
        cursor.execute(_FIRST_PARENTS, {"repository": repository.pk, "start": start, "end": end, "most": MAX_COMMITS})
        line = cursor.fetchall()
    if len(line) > MAX_COMMITS:
        raise Invalid(f"The range has more than {MAX_COMMITS:,} commits. Give it a later start.")
    by_parent = {row.parent: row for row in _recorded(repository, pk__in=[key for key, _ in line]).values()}
    return [by_parent[parent] for _, parent in line]


def _recorded(repository: Repository, **which: object) -> dict[str, Row]:
    commits = list(LandedCommit.objects.filter(repository=repository, **which).select_related("subject"))
    landings = Landing.objects.select_related("closure__reason").in_bulk({each.landing_id for each in commits})
    for landing in landings.values():
        landing.repository = repository
    return {
        each.sha: Row(
            each.sha,
            each.parent,
            each.subject.body,
            each.author,
            each.committed_at,
            landings[each.landing_id],
            each.subject_id,
        )
        for each in commits
    }
