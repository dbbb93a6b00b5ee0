"""A release in words, for a terminal and for the printable report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.timesince import timesince

from reviews.audit.branch_words import branch_event
from reviews.releases.grounds import Grounds
from reviews.releases.models import Closure
from reviews.releases.ranges import Release, Row
from reviews.text import counted, reveal


@dataclass(frozen=True)
class Line:
    """What is said of one commit. A part that does not apply is empty."""

    sha: str
    passes: bool
    outcome: str
    subject: str
    pull: str
    contributors: str
    pushed_by: str
    approvers: str
    ci: str
    issues: str
    exception: str
    recorded_at: str = ""


def as_text(release: Release) -> Iterator[str]:
    yield _title(release)
    yield _verdict(release)
    for line in map(_line, release.exceptions_first):
        yield ""
        yield f"{line.sha[:12]}  {'passes' if line.passes else 'FAILS '}  {line.outcome}: {line.subject}".rstrip()
        parts = {
            "Exception": line.exception,
            "Pull request": line.pull,
            "Contributors": line.contributors,
            "Landed by": line.pushed_by,
            "Approved by": line.approvers,
            "CI": line.ci,
            "Issues": line.issues,
        }
        yield from (f"    {name:<14}{value}" for name, value in parts.items() if value)
    for heading, sentences in _notes(release).items():
        yield from ("", heading, *(f"    {each}" for each in sentences))


def as_html(release: Release, grounds: Grounds, **more: Any) -> str:
    lines = [_dated_line(row, grounds) for row in release.exceptions_first]
    exceptions = sum(row.is_exception for row in release.rows)
    context = {
        "release": release,
        "title": _title(release),
        "verdict": _verdict(release),
        "outcomes": Counter(line.outcome for line in lines).most_common(),
        "notes": _notes(release).items(),
        "tables": [("Exceptions", lines[:exceptions]), ("Commits that met the gate", lines[exceptions:])],
        "made_at": _time(timezone.now()),
    }
    return render_to_string("releases/report.html", context | more)


def _title(release: Release) -> str:
    return _plain(f"{release.repository}: {release.from_ref or 'the start of the record'} to {release.to_ref}")


def _verdict(release: Release) -> str:
    commits, failing = counted(len(release.rows), "commit"), sum(not row.passes for row in release.rows)
    if not release.passed:
        why = f"{failing:,} neither met the gate nor had the exception closed" if failing else "see the obstacles"
        return f"Did NOT pass. It has {commits}: {why}."
    if release.all_approved:
        return f"Passed. It has {commits}: each was approved by someone who did not contribute to it."
    return (
        f"Passed. It has {commits}: each met the gate that was in force, or had its exception closed. "
        "Not all were approved before they landed."
    )


def _line(row: Row) -> Line:
    landing = row.landing
    return Line(
        sha=row.sha,
        passes=row.passes,
        outcome=row.outcome_label,
        subject=_plain(row.subject),
        pull=f"#{row.number}" if row.number else "",
        contributors=_plain(", ".join(landing.contributors) if landing else row.author),
        pushed_by=_plain(landing.pushed_by) if landing else "",
        approvers=_plain(", ".join(row.approved_by)) or "nobody",
        ci=landing.ci if landing else "",
        issues=_plain(", ".join(landing.issues)) if landing else "",
        exception=_plain(_exception(row)) if row.is_exception else "",
    )


def _dated_line(row: Row, grounds: Grounds) -> Line:
    line, times = _line(row), grounds.approved_at(row)
    approvers = (f"{name} on {_time(times[name])}" if name in times else name for name in row.approved_by)
    return replace(
        line,
        approvers=_plain(", ".join(approvers)) or line.approvers,
        recorded_at=_time(row.landing.recorded_at) if row.landing else "",
    )


def _exception(row: Row) -> str:
    if row.landing is None:
        return "The record has not reached it."
    closure, opened = row.landing.closed, row.landing.recorded_at
    if closure is None:
        return f"Open for {timesince(opened)}, since {_time(opened)}.".replace("\xa0", " ")
    who = ", ".join(closure.closed_by) + ("" if closure.is_independent else " (not independent of the change)")
    reason = f": {closure.reason.body}" if closure.reason else "."
    return f"{Closure.How(closure.how).label} by {who} on {_time(closure.closed_at)}{reason}"


def _notes(release: Release) -> dict[str, list[str]]:
    coverage = release.coverage
    record = [
        f"{each.name} is on record since {_time(each.started_at)}"
        + (f", after {each.start[:12]}." if each.start else ".")
        for each in coverage.branches
    ]
    if coverage.until:
        record.append(f"The record is complete until {_time(coverage.until)}.")
    notes = {
        "Obstacles": release.obstacles,
        "Force-pushes and enforcement": [f"{_time(each.time)}: {branch_event(each)}" for each in release.branch_events],
        "The record": [*record, *(f"Gap: {gap}" for gap in coverage.gaps)],
    }
    return {heading: [*map(_plain, sentences)] for heading, sentences in notes.items() if sentences}


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _plain(text: str) -> str:
    """A line break could pass for another row, and an escape could redraw the terminal."""
    return reveal(text).replace("\n", " ")
