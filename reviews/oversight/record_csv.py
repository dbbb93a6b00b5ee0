"""The merges and pushes that match a filter, or the commits of a release, as CSV. Each export is logged first."""

import codecs
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain, zip_longest
from typing import Any

from django.http import StreamingHttpResponse
from django.utils import timezone

from reviews.audit import log
from reviews.audit.branch_words import branch_event
from reviews.audit.events import Event
from reviews.oversight import exports
from reviews.oversight.completeness import Completeness
from reviews.oversight.merges import FORCE_PUSH, MergeFilters, MergeRow, rows_for
from reviews.oversight.reading import Reading
from reviews.oversight.release_rows import CommitRow, commit_rows
from reviews.releases.models import Landing
from reviews.releases.ranges import Release

Cells = dict[str, object]

CLOSING = ["exception state", "hours open", "closed at (UTC)", "closed how", "closed by", "independent"]
CLOSING += ["closing reason", "closing review"]
MERGE_COLUMNS = [
    *("repository", "pull request", "title", "outcome", "exception", "merged at (UTC)", "local time", "time zone"),
    *("merged by", "author", "base", "head commit", "merge commit", "decided by", "reason", "review", "entry", "url"),
    *("warning", "approved by", "exempted by", "contributors checked", "note"),
    *("changes requested by", *CLOSING, "record begins (UTC)", "completeness"),
]
RELEASE_COLUMNS = [
    *("repository", "commit", "subject", "author", "committed at (UTC)", "branch", "outcome", "passes", "exception"),
    *("pull request", "url", "merged or pushed by", "contributors", "approved by", "exempted by"),
    *("changes requested by", "ci", "issues", "recorded at (UTC)", *CLOSING, "note", "warning"),
    *("from", "to", "release passes", "all approved", "obstacles", "branch events", "completeness"),
]


def merges_download(filters: MergeFilters) -> StreamingHttpResponse:
    ids = list(filters.merges().values_list("pk", flat=True))
    pushes, forced = list(filters.direct_pushes()), filters.force_pushes()
    since = filters.wanted()["since"]
    record = Completeness.of(filters.repositories(), since and since[0])
    counts: dict[str, Any] = {"merges": len(ids), "direct_pushes": len(pushes), "force_pushes": len(forced)}
    log.record(Event.EXPORTED, format="merges.csv", filters=filters.given, **counts, time_zone=str(filters.zone))
    coverages = {each.repository.pk: each for each in record.coverages}

    def placed(repository_id: int | None, time: datetime, cells: Cells) -> Cells:
        coverage = coverages.get(repository_id or 0)
        return cells | {
            "repository": coverage and coverage.repository.name,
            "merged at (UTC)": _utc(time),
            "local time": f"{time.astimezone(filters.zone):%Y-%m-%d %H:%M:%S}",
            "time zone": filters.zone,
            "record begins (UTC)": _utc(coverage.since if coverage else None),
        }

    batches = (ids[start : start + exports.BATCH] for start in range(0, len(ids), exports.BATCH))
    merges = (row for batch in batches for row in rows_for(list(filters.merges().filter(pk__in=batch))))
    rows = chain(
        (placed(each.repository_id, each.recorded_at, _push_cells(each)) for each in pushes),
        (placed(each.entry.repository_id, each.entry.time, _force_push_cells(each)) for each in forced),
        (placed(each.merge.repository_id, each.merge.merged_at, _merge_cells(each)) for each in merges),
    )
    return _download("merges", MERGE_COLUMNS, rows, {"completeness": record.in_words()})


def release_download(release: Release) -> StreamingHttpResponse:
    repository, ordered = release.repository, release.exceptions_first
    ends = {"from": release.start, "to": release.end}
    facts: dict[str, Any] = {"filters": ends, "commits": len(ordered), "passed": release.passed}
    log.record(Event.EXPORTED, about=repository.about, format="release.csv", **facts)
    shared = {"repository": repository.name, **ends}
    shared |= {"release passes": _yes(release.passed), "all approved": _yes(release.all_approved)}
    once = {
        "obstacles": " ".join(release.obstacles),
        "branch events": " ".join(f"{_utc(each.time)} UTC: {branch_event(each)}" for each in release.branch_events),
        "completeness": Completeness([release.coverage]).in_words(),
    }
    batches = (ordered[start : start + exports.BATCH] for start in range(0, len(ordered), exports.BATCH))
    rows = (_commit_cells(row) | shared for batch in batches for row in commit_rows(repository, batch))
    return _download("release", RELEASE_COLUMNS, rows, once)


def _download(
    name: str, columns: Sequence[str], rows: Iterable[Cells], once: Mapping[str, str]
) -> StreamingHttpResponse:
    """`once` holds for the whole file. It goes in the first row, and runs on in the next if a cell cannot hold it."""

    def lines() -> Iterator[bytes]:
        yield codecs.BOM_UTF8 + exports.as_csv([columns])
        pieces = (textwrap.wrap(text, exports.LONGEST_CELL // 2, break_on_hyphens=False) for text in once.values())
        for row, texts in zip_longest(rows, zip_longest(*pieces)):
            cells = (row or {}) | dict(zip(once, texts or (), strict=False))
            yield exports.as_csv([map(cells.get, columns)])

    disposition = f'attachment; filename="{name}-{timezone.now():%Y%m%d-%H%M%S}.csv"'
    headers = {"Content-Disposition": disposition, "Cache-Control": "no-store"}
    return StreamingHttpResponse(lines(), content_type=exports.CONTENT_TYPES["csv"], headers=headers)


def _utc(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}" if time else ""


def _yes(is_so: bool) -> str:
    return "yes" if is_so else "no"


def _closing_cells(landing: Landing | None) -> Cells:
    if landing is None or not landing.is_exception:
        return {}
    cells: Cells = {"exception state": "open", "hours open": f"{landing.open_for.total_seconds() / 3600:.1f}"}
    if closure := landing.closed:
        cells |= {
            "exception state": "closed",
            "closed at (UTC)": _utc(closure.closed_at),
            "closed how": closure.how,
            "closed by": ", ".join(closure.closed_by),
            "independent": _yes(closure.is_independent),
            "closing reason": closure.reason and closure.reason.body,
            "closing review": closure.review_id,
        }
    return cells


def _pull_cells(row: MergeRow) -> Cells:
    return {
        "url": row.merge.url,
        "approved by": ", ".join(row.approved_by),
        "exempted by": row.exempted_by,
        "changes requested by": ", ".join(dict.fromkeys(each.by for each in row.passed_over)),
        "note": row.note,
        "warning": row.warning,
    }


def _merge_cells(row: MergeRow) -> Cells:
    merge = row.merge
    return {
        "pull request": merge.number,
        "title": merge.title,
        "outcome": row.outcome,
        "exception": _yes(row.is_exception),
        "merged by": merge.merged_by,
        "author": merge.author,
        "base": merge.base,
        "head commit": merge.head_sha,
        "merge commit": merge.merge_sha,
        "decided by": ", ".join(row.decided_by),
        "reason": row.reason,
        "review": merge.review_id,
        "entry": row.reading and row.reading.entry.seq,
        "contributors checked": _yes(row.contributors_checked),
        **_pull_cells(row),
        **_closing_cells(row.landing),
    }


def _push_cells(landing: Landing) -> Cells:
    return {
        "title": landing.pull and landing.pull.title,
        "outcome": landing.outcome,
        "exception": "yes",
        "merged by": landing.pushed_by,
        "author": ", ".join(landing.contributors),
        "base": landing.branch,
        "head commit": landing.head_sha,
        **_closing_cells(landing),
    }


def _force_push_cells(reading: Reading) -> Cells:
    facts = reading.entry.facts
    return {
        "outcome": FORCE_PUSH,
        "exception": "yes",
        "merged by": facts.get("pushed_by"),
        "base": facts.get("branch"),
        "head commit": facts.get("commit"),
        "reason": branch_event(reading.entry),
        "entry": reading.entry.seq,
        "warning": reading.warning,
    }


def _commit_cells(row: CommitRow) -> Cells:
    commit, landing = row.commit, row.commit.landing
    cells: Cells = {
        "commit": commit.sha,
        "subject": commit.subject,
        "author": commit.author,
        "committed at (UTC)": _utc(commit.committed_at),
        "outcome": commit.outcome,
        "passes": _yes(commit.passes),
        "exception": _yes(commit.is_exception),
    }
    if landing:
        cells |= {
            "branch": landing.branch,
            "pull request": landing.number,
            "merged or pushed by": landing.pushed_by,
            "contributors": ", ".join(landing.contributors),
            "approved by": ", ".join(landing.approved_by),
            "ci": landing.ci,
            "issues": ", ".join(landing.issues),
            "recorded at (UTC)": _utc(landing.recorded_at),
        }
    return cells | (_pull_cells(row.merged) if row.merged else {}) | _closing_cells(landing)
