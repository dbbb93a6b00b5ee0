"""Writes reports for a terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from agent.findings.repeats import without_other_places
from reviews.evaluation.matching import Matched
from reviews.evaluation.metering import total_cost
from reviews.evaluation.models import Attempt, Ruling
from reviews.llms.spending import money
from reviews.text import listed, reveal, shorten

Report = Mapping[str, Any]
LONGEST_BODY = 200
AS_SET = "as set"  # For a run that took each repository's own depth.
PAIRED = {"found_again": ("Found again", "Signed:  "), "come_back": ("Came back", "Rejected:")}
UNPAIRED = {"missed": "Missed", "new": "New"}


def _of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.0%})" if whole else "")


def _cost(cost: Decimal | None) -> str:
    return "no price" if cost is None else money(cost)


def _model(named: Report) -> str:
    return f"{named['profile']} ({named['model']})" if named["profile"] else named["model"]


ROWS: dict[str, Callable[[Report], str]] = {
    "": lambda one: f"Run {one['run']}",
    "Model": _model,
    "Depth": lambda one: one["depth"] or AS_SET,
    "Prompt": lambda one: one["prompt_version"],
    "Paired by": lambda one: _model(one["judge"]) if one["judge"] else one["paired_by"],
    "Cases counted": lambda one: f"{one['counted']:,} of {one['cases']:,}",
    "  only partly read": lambda one: f"{one['partly_read']:,}",
    "Signed findings found again": lambda one: _of(one["found_again"], one["signed"]),
    "Rejected findings that came back": lambda one: _of(one["come_back"], one["rejected"]),
    "New findings": lambda one: f"{one['new']:,}",
    "  on the lines of a missed one": lambda one: f"{one['new_on_missed_lines']:,}",
    "Findings with checked quotes": lambda one: _of(one["quotes"]["checked"], one["findings"]),
    "Held back, and not counted": lambda one: f"{one['held_back']:,}",
    "Time": lambda one: f"{one['seconds']:,.1f} s",
    "Calls": lambda one: f"{one['calls']:,}",
    "Tokens": lambda one: f"{one['input_tokens']:,} in, {one['output_tokens']:,} out",
    "Cost": lambda one: _cost(one["cost"]),
}
JUDGE_ROWS: dict[str, Callable[[Report], str]] = {
    "The judge's calls": lambda one: f"{one['judge']['calls']:,}",
    "  and their cost": lambda one: _cost(one["judge"]["cost"]),
    "Findings left to the word rule": lambda one: f"{one['judge']['unseen']:,}",
}


def lines_of(reports: Sequence[Report], *, with_findings: bool) -> Iterator[str]:
    """Each case's pairs, a table with a column for each report, and then what failed and what differs."""
    for one in reports:
        for result in one["results"]:
            if lines := list(_findings_in(result, with_unpaired=with_findings)):
                yield from (f"Run {one['run']}, {_inert(result['case'])}:", *lines, "")
    cells = ROWS | JUDGE_ROWS if reports[0]["judge"] else ROWS
    rows = [[label, *map(cell, reports)] for label, cell in cells.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield reveal("   ".join(map(str.ljust, row, widths)).rstrip())
    for one in reports:
        for failure in one["failures"]:
            yield f"Run {one['run']} failed on {_inert(failure['case'])}: {_inert(failure['error'])}"
        for failure in one["judge"]["failures"] if one["judge"] else ():
            yield f"The judge failed on {_inert(failure['case'])} of run {one['run']}: {_inert(failure['error'])}"
        if alone := one.get("found_only_here"):
            yield f"\nFound again only in run {one['run']}:"
            yield from (f"  {_inert(each['case'])}, {_finding(each)}" for each in alone)


def _findings_in(result: Report, *, with_unpaired: bool) -> Iterator[str]:
    for pair in result["pairs"]:
        outcome, decision = PAIRED[pair["kind"]]
        yield f"  {outcome}. {_inert(pair['why'])}"
        yield f"    {decision} {_finding(pair['judged'])}"
        yield f"    Model:    {_finding(pair['finding'])}"
    for kind, label in UNPAIRED.items() if with_unpaired else ():
        yield from (f"  {label}: {_finding(each)}" for each in result[kind])


def progress(attempts: Sequence[Attempt], matched: Matched | None) -> str:
    """How one case went: its replay, its ruling, or both."""
    if matched is None:
        last = attempts[-1]
        who = "the judge failed" if isinstance(last, Ruling) else "failed"
        return f"{who}. {_inert(last.error.body if last.error else '')}"
    seconds, cost = sum(each.seconds for each in attempts), total_cost(each.cost for each in attempts)
    return (
        f"{len(matched.again)} of {len(matched.again) + len(matched.missed)} found again, "
        f"{len(matched.come_back)} came back, {len(matched.new)} new; {seconds:.1f} s, {_cost(cost)}"
    )


def _finding(shown: Mapping[str, Any]) -> str:
    places = (":".join(str(part) for part in (each["path"], each["line"]) if part) for each in (shown, *shown["also"]))
    where = listed([place or "the summary" for place in places])
    return _inert(f"{where}: {shorten(without_other_places(shown['body']), LONGEST_BODY)}")


def _inert(text: str) -> str:
    """On one line, with no character that a terminal would obey."""
    return reveal(" ".join(text.split()))
