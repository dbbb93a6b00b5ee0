"""Starting and resuming a run: which model it uses, and whether that or a judge may have the code."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from django.db.models import QuerySet

from agent.contract import ModelSettings
from agent.llm import judge_prompt, prompts
from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Conflict, NotFound
from reviews.evaluation.cases import Case
from reviews.evaluation.models import Evaluation, EvaluationCase
from reviews.jobs import locks
from reviews.llms import profiles
from reviews.repositories.models import Repository
from reviews.teams.model_profiles import ModelProfile

DEFAULT_MODEL = "default"


def model_named(name: str) -> ModelSettings:
    """A profile, or for DEFAULT_MODEL the environment's. It has no fallback, whose findings would pass for its own."""
    if name.strip().lower() == DEFAULT_MODEL and not ModelProfile.objects.filter(name__iexact=DEFAULT_MODEL).exists():
        return _environments_model()
    model = profiles.profile_named(name).model_settings()
    if model.fault:
        raise Conflict(model.fault)
    return model


def _environments_model() -> ModelSettings:
    if model := profiles.model_settings():
        return model
    raise NotFound("The environment has no model. Set REVIEW_MODEL, or name one from “model list”.")


def model_to_resume(evaluation: Evaluation) -> ModelSettings:
    model = model_named(evaluation.profile) if evaluation.profile else _environments_model()
    if _setup_of(model) != evaluation.setup:
        raise Conflict(f"The model or the prompt has changed since run {evaluation.pk} began. Start a new run.")
    return model


def _setup_of(model: ModelSettings, prompt_version: str = prompts.VERSION) -> str:
    return hashlib.sha256(f"{model.name} {model.url} {model.context_tokens} {prompt_version}".encode()).hexdigest()


def judge_setup(judge: ModelSettings) -> str:
    """A stored ruling is used again only while this stays the same."""
    return _setup_of(judge, judge_prompt.VERSION)


def not_naming(model: ModelSettings, repositories: Iterable[Repository]) -> list[Repository]:
    """The repositories whose reviews use this model neither first nor as their fallback."""

    def names_it(repository: Repository) -> bool:
        named = profiles.model_for(repository)
        return named is not None and model.profile in [each.profile for each in (named, named.fallback) if each]

    return [repository for repository in dict.fromkeys(repositories) if not names_it(repository)]


@log.atomic()
def start(model: ModelSettings, cases: Sequence[Case], depth: str) -> Evaluation:
    evaluation = Evaluation.objects.create(
        profile=model.profile, model=model.name, setup=_setup_of(model), prompt_version=prompts.VERSION, depth=depth
    )
    rows = [case.as_row() for case in cases]
    for row in rows:
        row.evaluation = evaluation
    EvaluationCase.objects.bulk_create(rows)
    return evaluation


@contextmanager
def running(evaluation: Evaluation) -> Iterator[None]:
    """Holds the run's lock, so that no two commands pay for the same work."""
    with locks.holding(f"evaluation:{evaluation.pk}") as connection:
        if connection is None:
            raise Conflict(f"Another command is working on run {evaluation.pk}.")
        yield


@log.atomic()
def log_sending(rows: Sequence[EvaluationCase], model: ModelSettings, *, as_judge: bool) -> None:
    """Records whose code is about to go to the model. A judge gets findings, which quote it."""
    counts = Counter((row.evaluation_id, row.repository) for row in rows)
    unnamed = not_naming(model, (row.repository for row in rows))
    for (run, repository), cases in counts.items():
        log.record(
            Event.EVALUATION_STARTED,
            about=repository.about,
            run=run,
            model=model.name,
            profile=model.profile,
            cases=cases,
            named_by_repository=repository not in unnamed,
            as_judge=as_judge,
        )


def cases_of(evaluation: Evaluation) -> QuerySet[EvaluationCase]:
    return evaluation.cases.select_related("repository__team", "review__pull__repository", "given", "found", "error")


def get_evaluation(number: int) -> Evaluation:
    if evaluation := Evaluation.objects.filter(pk=number).first():
        return evaluation
    raise NotFound(f"There is no run {number}. “eval --list” shows those that there are.")
