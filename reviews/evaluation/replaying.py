"""Runs the review graph on one case, in memory, and stops where it would wait for a lead."""

from langgraph.checkpoint.memory import InMemorySaver

from agent.contract import MODEL_SOURCE, Answer, Finished, ModelSettings, Paused, ReviewFailed, Run
from agent.run import advance
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Refusal
from reviews.evaluation.cases import case_of
from reviews.evaluation.changes import brief_of, workspace_of
from reviews.evaluation.metering import counted_on
from reviews.evaluation.models import EvaluationCase
from reviews.hosts.protocol import HostError
from reviews.pulls.drafts import to_json


def replay(row: EvaluationCase, model: ModelSettings) -> None:
    """Stores on the row what the model found or why it failed, with what that took."""
    with counted_on(row, model, row.repository) as counted:
        try:
            result = _read(row, counted)
        except (ReviewFailed, HostError, Refusal) as error:
            row.error = store_text(str(error))
        else:
            proposed = result.findings if isinstance(result, Paused) else ()
            row.found, row.error = store_text(to_json(each for each in proposed if each.source == MODEL_SOURCE)), None
            row.held_back = sum(held.finding.source == MODEL_SOURCE for held in result.report.held_back)
            row.is_unread = result.report.is_unread or not all(result.report.passes.values())


def _read(row: EvaluationCase, model: ModelSettings) -> Paused | Finished:
    if (case := case_of(row)) is None:
        raise Conflict("An admin erased its text.")
    brief, workspace, saver = brief_of(case, row.evaluation.depth), workspace_of(case), InMemorySaver()
    run = Run(brief=lambda: brief, workspace=workspace, mirror=workspace, model=model, publish=_never)
    answers: dict[str, Answer] = {}
    while True:
        result = advance(saver, str(row.pk), run, answers.get)
        if not isinstance(result, Paused) or result.question is None:
            return result
        answers[result.interrupt_id] = Answer()  # Nobody is there, so its question is declined.


def _never() -> None:
    raise AssertionError("An evaluation signs nothing, so it has nothing to publish.")
