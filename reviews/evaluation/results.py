"""A run's results: which findings match what was expected, and what that comes to."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agent.contract import Finding, ModelSettings
from reviews.errors import Invalid
from reviews.evaluation.cases import case_of, findings_of
from reviews.evaluation.matching import Label, Matched, Pair, Ruled, match
from reviews.evaluation.metering import total_cost
from reviews.evaluation.models import Attempt, Evaluation, EvaluationCase, Ruling
from reviews.evaluation.runs import cases_of, judge_setup

WORD_RULE = "the word rule"


@dataclass(frozen=True)
class Finished:
    """A case that the model has read, and of which no text has been erased."""

    row: EvaluationCase
    labels: Sequence[Label]
    findings: Sequence[Finding]

    @property
    def key(self) -> object:
        """Two can be compared if they are of one change, and are judged by the same findings."""
        return self.row.repository_id, self.row.base_sha, self.row.head_sha, frozenset(self.labels)

    def ruled_by(self, judge: ModelSettings) -> Ruled | None:
        """None if the judge has yet to answer."""
        if not (self.labels and self.findings):
            return Ruled()
        answer = (ruling := _ruling(self.row, judge)) and ruling.answer
        return Ruled(**json.loads(answer.body)) if answer and not answer.erased else None

    def matched(self, judge: ModelSettings | None) -> Matched | None:
        """By the word rule, if there is no judge. None if there is one, and it has yet to answer."""
        ruled = self.ruled_by(judge) if judge else None
        return None if judge and not ruled else match(self.labels, self.findings, ruled)


def _ruling(row: EvaluationCase, judge: ModelSettings) -> Ruling | None:
    return row.rulings.select_related("answer", "error").filter(setup=judge_setup(judge)).first()


def has_failed(row: EvaluationCase, judge: ModelSettings | None) -> bool:
    """Whether the last try at its replay, or at this judge's ruling, did."""
    ruling = judge and _ruling(row, judge)
    return bool(row.error_id or (ruling and ruling.error_id))


def as_finished(row: EvaluationCase) -> Finished | None:
    findings = findings_of(row)
    return Finished(row, case.labels, findings) if findings is not None and (case := case_of(row)) else None


def finished_in(evaluation: Evaluation) -> list[Finished]:
    return [each for row in cases_of(evaluation) if (each := as_finished(row))]


def finished_in_both(first: Evaluation, second: Evaluation) -> list[tuple[Finished, Finished]]:
    ours, theirs = ({each.key: each for each in finished_in(run)} for run in (first, second))
    if not (shared := [(ours[key], theirs[key]) for key in ours if key in theirs]):
        raise Invalid(f"Runs {first.pk} and {second.pk} have finished no case with the same change and findings.")
    return shared


def report(evaluation: Evaluation, judge: ModelSettings | None) -> dict[str, Any]:
    """Plain data, which is also the JSON that the command prints. A case without the judge's ruling is left out."""
    counted = [(each, matched) for each in finished_in(evaluation) if (matched := each.matched(judge))]
    return _report(evaluation, counted, judge)


def compare(first: Evaluation, second: Evaluation, judge: ModelSettings | None) -> list[dict[str, Any]]:
    """The two reports, of the cases that count in both, each with the signed findings that only its run found again."""
    ours, theirs = [], []
    for one, other in finished_in_both(first, second):
        if (matched := one.matched(judge)) and (also_matched := other.matched(judge)):
            ours.append((one, matched))
            theirs.append((other, also_matched))
    reports = []
    for run, own, rivals in ((first, ours, theirs), (second, theirs, ours)):
        alone = [
            {"case": str(each.row), **_shown(label.finding)}
            for (each, matched), (_, rival) in zip(own, rivals, strict=True)
            for label in matched.again
            if label in rival.missed
        ]
        reports.append(_report(run, own, judge) | {"found_only_here": alone})
    return reports


def _report(
    evaluation: Evaluation, counted: Sequence[tuple[Finished, Matched]], judge: ModelSettings | None
) -> dict[str, Any]:
    cases = [each for each, _ in counted]
    support = Counter(finding.support for each in cases for finding in each.findings)

    def count(*names: str) -> int:
        return sum(len(getattr(matched, name)) for _, matched in counted for name in names)

    failed = cases_of(evaluation).filter(error__isnull=False)
    return {
        "run": evaluation.pk,
        "profile": evaluation.profile,
        "model": evaluation.model,
        "prompt_version": evaluation.prompt_version,
        "depth": evaluation.depth or None,
        "paired_by": (judge.profile or judge.name) if judge else WORD_RULE,
        "judge": judge and _judging(evaluation, cases, judge),
        "cases": evaluation.cases.count(),
        "counted": len(cases),
        "partly_read": sum(each.row.is_unread for each in cases),
        "signed": count("again", "missed"),
        "found_again": count("again"),
        "rejected": count("come_back", "stayed_away"),
        "come_back": count("come_back"),
        "new": count("new"),
        "new_on_missed_lines": count("nearby"),
        "findings": support.total(),
        "quotes": {name: support[name] for name in ("checked", "wrong", "missing")},
        "held_back": sum(each.row.held_back for each in cases),
        **_spent([each.row for each in cases]),
        "failures": [{"case": str(row), "error": row.error.body} for row in failed if row.error],
        "results": [_described(each.row, matched) for each, matched in counted],
    }


def _judging(evaluation: Evaluation, cases: Sequence[Finished], judge: ModelSettings) -> dict[str, Any]:
    rulings = Ruling.objects.filter(case__evaluation=evaluation, setup=judge_setup(judge)).order_by("case")
    answers, failed = filter(None, (each.ruled_by(judge) for each in cases)), rulings.filter(error__isnull=False)
    return {
        "profile": judge.profile,
        "model": judge.name,
        "unseen": sum(len(each.unseen_labels) + len(each.unseen_findings) for each in answers),
        **_spent(list(rulings.filter(case__in=[each.row for each in cases]))),
        "failures": [{"case": str(each.case), "error": each.error.body} for each in failed if each.error],
    }


def _spent(rows: Sequence[Attempt]) -> dict[str, Any]:
    return {
        **{name: sum(getattr(row, name) for row in rows) for name in ("calls", "input_tokens", "output_tokens")},
        "seconds": round(sum(row.seconds for row in rows), 1),
        "cost": total_cost(row.cost for row in rows),
    }


def _described(row: EvaluationCase, matched: Matched) -> dict[str, Any]:
    labels = {"found_again": matched.again, "missed": matched.missed, "come_back": matched.come_back}
    return {
        "case": str(row),
        "repository": row.repository.name,
        "base": row.base_sha,
        "head": row.head_sha,
        "pairs": [_paired(pair) for pair in matched.pairs],
        **{name: [_shown(label.finding) for label in those] for name, those in labels.items()},
        "new": [_shown(finding) for finding in matched.new],
    }


def _paired(pair: Pair) -> dict[str, Any]:
    kind = "found_again" if pair.label.is_signed else "come_back"
    return {"kind": kind, "judged": _shown(pair.label.finding), "finding": _shown(pair.finding), "why": pair.why}


def _shown(finding: Finding) -> dict[str, Any]:
    also = [{"path": each.path, "line": each.line} for each in finding.also if each.is_found]
    return {"path": finding.path, "line": finding.line, "body": finding.body, "also": also}
