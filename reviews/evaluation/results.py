"""A run's results: which findings match what was expected, and what that comes to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from agent.contract import Finding
from agent.findings.repeats import Point
from reviews.errors import Invalid
from reviews.evaluation.cases import Label, case_of
from reviews.evaluation.models import Evaluation, EvaluationCase
from reviews.evaluation.runs import cases_of
from reviews.pulls.drafts import from_json

NEAR_LINES = 3
SHARED_ON_LINES = 0.25  # Of the shorter text's words.
SHARED_WITHOUT_LINES = 0.5
_CODE_BLOCK = re.compile(r"^ {0,3}(`{3,}).*?(?:^ {0,3}\1`*[ \t]*$|\Z)", re.M | re.S)


@dataclass(frozen=True)
class Matched:
    again: list[Label]
    missed: list[Label]
    come_back: list[Label]
    stayed_away: list[Label]
    new: list[Finding]
    nearby: list[Finding]  # Those of the new that are on the lines of a missed one, in other words.


def match(labels: Sequence[Label], findings: Sequence[Finding]) -> Matched:
    """Pairs findings with labels, the most alike first. Each is in at most one pair."""
    points = [_point(finding, finding.body) for finding in findings]
    pairs = []
    for at, label in enumerate(labels):
        wordings = [_point(label.finding, text) for text in (label.finding.body, label.wording) if text]
        for index, point in enumerate(points):
            distance = _distance(Point(label.finding), point)
            shared = max((_shared(wording, point) for wording in wordings), default=SHARED_ON_LINES)
            if distance is None:
                is_match = shared >= SHARED_WITHOUT_LINES and _may_be_one_file(Point(label.finding), point)
            else:
                is_match = shared >= SHARED_ON_LINES and distance <= NEAR_LINES
            if is_match:
                pairs.append(
                    (-shared, NEAR_LINES + 1 if distance is None else distance, not label.is_signed, at, index)
                )
    paired: dict[int, int] = {}
    for *_, at, index in sorted(pairs):
        if at not in paired and index not in paired.values():
            paired[at] = index

    def those(*, is_signed: bool, is_found: bool) -> list[Label]:
        return [one for at, one in enumerate(labels) if one.is_signed == is_signed and (at in paired) == is_found]

    missed = those(is_signed=True, is_found=False)
    new = [finding for index, finding in enumerate(findings) if index not in paired.values()]
    return Matched(
        again=those(is_signed=True, is_found=True),
        missed=missed,
        come_back=those(is_signed=False, is_found=True),
        stayed_away=those(is_signed=False, is_found=False),
        new=new,
        nearby=[each for each in new if any(_distance(Point(one.finding), Point(each)) == 0 for one in missed)],
    )


def _point(finding: Finding, text: str) -> Point:
    """Code is left out, since any two suggestions for one line share most of their words."""
    return Point(replace(finding, body=_CODE_BLOCK.sub("", text).strip() or text))


def _shared(one: Point, other: Point) -> float:
    if not (one.words and other.words):
        return float(one.text == other.text)
    return len(one.words & other.words) / min(len(one.words), len(other.words))


def _distance(one: Point, other: Point) -> float | None:
    """How many lines apart they are, or None if either is on no line."""
    if not (one.finding.anchor and other.finding.anchor):
        return None
    if (one.finding.path, one.finding.side) != (other.finding.path, other.finding.side):
        return float("inf")
    return max(one.lines[0] - other.lines[-1], other.lines[0] - one.lines[-1], 0)


def _may_be_one_file(one: Point, other: Point) -> bool:
    return len({point.finding.path or point.named_file.strip("` ") for point in (one, other)} - {""}) <= 1


@dataclass(frozen=True)
class Result:
    row: EvaluationCase
    labels: Sequence[Label]
    matched: Matched

    @property
    def key(self) -> object:
        """Two results can be compared if they are of one change, and are judged by the same findings."""
        return self.row.repository_id, self.row.base_sha, self.row.head_sha, frozenset(self.labels)


def result_of(row: EvaluationCase) -> Result | None:
    """None unless the case is finished, and none of its text has been erased."""
    if row.found is None or row.found.erased or (case := case_of(row)) is None:
        return None
    return Result(row, case.labels, match(case.labels, from_json(row.found)))


def results_of(evaluation: Evaluation) -> list[Result]:
    return [result for row in cases_of(evaluation) if (result := result_of(row))]


def report(evaluation: Evaluation, results: Sequence[Result] | None = None) -> dict[str, Any]:
    """Plain data, which is also the JSON that the command prints. The figures are of `results`, or of all."""
    results = results_of(evaluation) if results is None else results
    rows, costs = [each.row for each in results], [each.row.cost for each in results]

    def count(*names: str) -> int:
        return sum(len(getattr(each.matched, name)) for each in results for name in names)

    failed = cases_of(evaluation).filter(error__isnull=False)
    return {
        "run": evaluation.pk,
        "profile": evaluation.profile,
        "model": evaluation.model,
        "prompt_version": evaluation.prompt_version,
        "cases": evaluation.cases.count(),
        "counted": len(results),
        "partly_read": sum(row.is_unread for row in rows),
        "signed": count("again", "missed"),
        "found_again": count("again"),
        "rejected": count("come_back", "stayed_away"),
        "come_back": count("come_back"),
        "new": count("new"),
        "new_on_missed_lines": count("nearby"),
        **{
            name: sum(getattr(row, name) for row in rows)
            for name in ("held_back", "calls", "input_tokens", "output_tokens")
        },
        "seconds": round(sum(row.seconds for row in rows), 1),
        "cost": None if None in costs else sum(filter(None, costs), Decimal(0)),
        "failures": [{"case": str(row), "error": row.error.body} for row in failed if row.error],
        "results": [_described(each) for each in results],
    }


def compare(first: Evaluation, second: Evaluation) -> list[dict[str, Any]]:
    """The two reports, each with the signed findings that only its run found again."""
    ours, theirs = ({each.key: each for each in results_of(run)} for run in (first, second))
    if not (shared := [key for key in ours if key in theirs]):
        raise Invalid(f"Runs {first.pk} and {second.pk} have finished no case with the same change and findings.")
    reports = []
    for run, own, other in ((first, ours, theirs), (second, theirs, ours)):
        alone = [
            {"case": str(own[key].row), **_shown(label.finding)}
            for key in shared
            for label in own[key].matched.again
            if label not in other[key].matched.again
        ]
        reports.append(report(run, [own[key] for key in shared]) | {"found_only_here": alone})
    return reports


def _described(result: Result) -> dict[str, Any]:
    row, matched = result.row, result.matched
    labels = {"found_again": matched.again, "missed": matched.missed, "come_back": matched.come_back}
    return {
        "case": str(row),
        "repository": row.repository.name,
        "base": row.base_sha,
        "head": row.head_sha,
        **{name: [_shown(label.finding) for label in those] for name, those in labels.items()},
        "new": [_shown(finding) for finding in matched.new],
    }


def _shown(finding: Finding) -> dict[str, Any]:
    return {"path": finding.path, "line": finding.line, "body": finding.body}
