"""Writes reports for a terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from reviews.evaluation.models import EvaluationCase
from reviews.evaluation.results import result_of
from reviews.llms.spending import money
from reviews.text import reveal, shorten

Report = Mapping[str, Any]
LONGEST_BODY = 200
KINDS = {"missed": "Missed", "come_back": "Came back", "new": "New"}


def _of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.0%})" if whole else "")


def _cost(cost: Decimal | None) -> str:
    return "no price" if cost is None else money(cost)


ROWS: dict[str, Callable[[Report], str]] = {
    "": lambda one: f"Run {one['run']}",
    "Model": lambda one: f"{one['profile']} ({one['model']})" if one["profile"] else one["model"],
    "Prompt": lambda one: one["prompt_version"],
    "Cases counted": lambda one: f"{one['counted']:,} of {one['cases']:,}",
    "  only partly read": lambda one: f"{one['partly_read']:,}",
    "Signed findings found again": lambda one: _of(one["found_again"], one["signed"]),
    "Rejected findings that came back": lambda one: _of(one["come_back"], one["rejected"]),
    "New findings": lambda one: f"{one['new']:,}",
    "  on the lines of a missed one": lambda one: f"{one['new_on_missed_lines']:,}",
    "Held back, and not counted": lambda one: f"{one['held_back']:,}",
    "Time": lambda one: f"{one['seconds']:,.1f} s",
    "Calls": lambda one: f"{one['calls']:,}",
    "Tokens": lambda one: f"{one['input_tokens']:,} in, {one['output_tokens']:,} out",
    "Cost": lambda one: _cost(one["cost"]),
}


def lines_of(reports: Sequence[Report], *, with_findings: bool) -> Iterator[str]:
    """A table with a column for each report, and then what failed and what differs."""
    rows = [[label, *map(cell, reports)] for label, cell in ROWS.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield reveal("   ".join(map(str.ljust, row, widths)).rstrip())
    for one in reports:
        for failure in one["failures"]:
            yield f"Run {one['run']} failed on {_inert(failure['case'])}: {_inert(failure['error'])}"
        if alone := one.get("found_only_here"):
            yield f"\nFound again only in run {one['run']}:"
            yield from (f"  {_inert(each['case'])}, {_finding(each)}" for each in alone)
        for result in one["results"] if with_findings else ():
            if any(result[kind] for kind in KINDS):
                yield f"\nRun {one['run']}, {_inert(result['case'])}:"
            yield from (f"  {label}: {_finding(each)}" for kind, label in KINDS.items() for each in result[kind])


def progress(row: EvaluationCase) -> str:
    if (result := result_of(row)) is None:
        return f"failed. {_inert(row.error.body if row.error else '')}"
    matched = result.matched
    return (
        f"{len(matched.again)} of {len(matched.again) + len(matched.missed)} found again, "
        f"{len(matched.come_back)} came back, {len(matched.new)} new; {row.seconds:.1f} s, {_cost(row.cost)}"
    )


def _finding(shown: Mapping[str, Any]) -> str:
    place = ":".join(str(part) for part in (shown["path"], shown["line"]) if part) or "the summary"
    return _inert(f"{place}: {shorten(shown['body'], LONGEST_BODY)}")


def _inert(text: str) -> str:
    """On one line, with no character that a terminal would obey."""
    return reveal(" ".join(text.split()))
