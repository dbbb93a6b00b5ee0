"""A case: one change, with the findings that people signed and rejected on it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from agent.contract import Finding
from reviews.audit.texts import store_text
from reviews.evaluation.matching import Label
from reviews.evaluation.models import EvaluationCase
from reviews.pulls.drafts import from_json
from reviews.pulls.models import Review
from reviews.repositories.models import Repository

MAX_CASES = 1000


@dataclass(frozen=True)
class Case:
    repository: Repository
    base_sha: str
    head_sha: str
    labels: Sequence[Label]
    title: str = ""
    description: str = ""
    review: Review | None = None

    def as_row(self) -> EvaluationCase:
        """An unsaved row. Its text is stored."""
        given = {"title": self.title, "description": self.description, "labels": [asdict(one) for one in self.labels]}
        return EvaluationCase(
            repository=self.repository,
            review=self.review,
            base_sha=self.base_sha,
            head_sha=self.head_sha,
            given=store_text(json.dumps(given, ensure_ascii=False)),
        )


def case_of(row: EvaluationCase) -> Case | None:
    """None if an admin has erased its text."""
    if row.given.erased:
        return None
    given = json.loads(row.given.body)
    labels = [Label(**one | {"finding": Finding(**one["finding"])}) for one in given.pop("labels")]
    return Case(row.repository, row.base_sha, row.head_sha, labels, review=row.review, **given)


def findings_of(row: EvaluationCase) -> list[Finding] | None:
    """The model's. None if the case is unfinished, or if an admin has erased them."""
    return None if row.found is None or row.found.erased else from_json(row.found)
