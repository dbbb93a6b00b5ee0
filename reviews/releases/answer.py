"""A release as plain data. The API, `--json` and the folder for auditors all give this, so that they agree."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from reviews.releases.models import Closure
from reviews.releases.ranges import Release, Row

BRIEF = ("passed", "all_approved", "obstacles", "gaps")
BRIEF_ROW = ("commit", "outcome", "number", "approved_by", "is_resolved")


def answer_of(release: Release, rows: Sequence[Row] | None = None) -> dict[str, Any]:
    """`results` has `rows`, or else them all, newest first. The rest is of the whole range."""
    coverage = release.coverage
    return {
        "passed": release.passed,  # First, so that a shell can read it without parsing JSON.
        "all_approved": release.all_approved,
        "repository": release.repository.name,
        "from_ref": release.from_ref,
        "to_ref": release.to_ref,
        "start": release.start,
        "end": release.end,
        "count": len(release.rows),
        "obstacles": release.obstacles,
        "branch_events": [
            {"entry": each.seq, **{name: each.data[name] for name in ("time", "type", "facts")}}
            for each in release.branch_events
        ],
        "recorded_branches": [
            {"name": each.name, "start": each.start, "since": _time(each.started_at)} for each in coverage.branches
        ],
        "complete_until": _time(coverage.until),
        "gaps": list(coverage.gaps),
        "results": [row_answer(row) for row in (release.rows if rows is None else rows)],
    }


def in_brief(answer: dict[str, Any]) -> dict[str, Any]:
    """What a token of the scope `check` is told."""
    results = [{name: row[name] for name in BRIEF_ROW} for row in answer["results"]]
    return {name: answer[name] for name in BRIEF} | {"results": results}


def row_answer(row: Row) -> dict[str, Any]:
    landing = row.landing
    return {
        "commit": row.sha,
        "outcome": row.outcome,
        "number": row.number,
        "approved_by": row.approved_by,
        "is_resolved": row.is_resolved,
        "is_exception": row.is_exception,
        "passes": row.passes,
        "parent": row.parent,
        "subject": row.subject,
        "author": row.author,
        "committed_at": _time(row.committed_at),
        "branch": landing.branch if landing else "",
        "landed_as": landing.head_sha if landing else "",
        "pushed_by": landing.pushed_by if landing else "",
        "contributors": landing.contributors if landing else [],
        "ci": landing.ci if landing else "unknown",
        "issues": landing.issues if landing else [],
        "recorded_at": _time(landing.recorded_at) if landing else None,
        "closure": _closure(landing.closed) if landing and landing.closed else None,
    }


def _closure(closure: Closure) -> dict[str, Any]:
    return {
        "how": closure.how,
        "closed_by": closure.closed_by,
        "is_independent": closure.is_independent,
        "reason": closure.reason.body if closure.reason else "",
        "closed_at": _time(closure.closed_at),
    }


def _time(time: datetime | None) -> str | None:
    return time.astimezone(UTC).isoformat(timespec="seconds") if time else None
