"""Has a model rule on which findings of a finished case are pairs."""

import json
from dataclasses import asdict, replace

from agent.contract import Finding, ModelSettings, ReviewFailed, Run
from agent.diff.render import secrets_in
from agent.files.kept_back import KeptBack
from agent.findings.repeats import without_other_places
from agent.judge import same_points
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Refusal
from reviews.evaluation.cases import case_of, findings_of
from reviews.evaluation.changes import brief_of, workspace_of
from reviews.evaluation.matching import Ruled
from reviews.evaluation.metering import counted_on
from reviews.evaluation.models import EvaluationCase, Ruling
from reviews.evaluation.runs import judge_setup
from reviews.hosts.protocol import HostError


def rule_on(row: EvaluationCase, judge: ModelSettings) -> Ruling:
    """Stores the judge's answer or why there is none, with what that took."""
    key = {"case": row, "setup": judge_setup(judge)}
    ruling = Ruling.objects.filter(**key).first() or Ruling(**key)
    with counted_on(ruling, judge, row.repository) as model:
        try:
            ruled = _ask(row, model)
        except (ReviewFailed, HostError, Refusal) as error:
            ruling.answer, ruling.error = None, store_text(str(error))
        else:
            ruling.answer, ruling.error = store_text(json.dumps(asdict(ruled), ensure_ascii=False)), None
    return ruling


def _ask(row: EvaluationCase, judge: ModelSettings) -> Ruled:
    """The judge is not told which findings were signed, nor which model made the others."""
    case, findings = case_of(row), findings_of(row)
    if case is None or findings is None:
        raise Conflict("An admin erased its text.")
    brief, workspace = brief_of(case), workspace_of(case)
    kept_back = KeptBack(brief, Run(lambda: brief, workspace, judge, publish=lambda: None, mirror=workspace))

    def shown(every: list[Finding]) -> dict[int, Finding]:
        """Today's skip lists decide, whatever they were when a finding was made."""
        return {
            at: replace(
                each,
                body=without_other_places(each.body),
                also=[place for place in each.also if place.is_found and not kept_back.has_path(place.path)],
            )
            for at, each in enumerate(every)
            if each.body and not kept_back.has_finding(each)
        }

    judged, made = shown([label.finding for label in case.labels]), shown(findings)
    secrets = secrets_in(brief.files)
    return Ruled(
        pairs=same_points(judge, judged, made, secrets) if judged and made else [],
        unseen_labels=[at for at in range(len(case.labels)) if at not in judged],
        unseen_findings=[at for at in range(len(findings)) if at not in made],
    )
