"""Starting and resuming a run: which model it uses, and whether that may have the code."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from django.db.models import QuerySet

from agent.contract import ModelSettings
from agent.llm import prompts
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


def _setup_of(model: ModelSettings) -> str:
    return hashlib.sha256(f"{model.name} {model.url} {model.context_tokens} {prompts.VERSION}".encode()).hexdigest()


def not_naming(model: ModelSettings, repositories: Iterable[Repository]) -> list[Repository]:
    """The repositories whose reviews use this model neither first nor as their fallback."""

    def names_it(repository: Repository) -> bool:
        named = profiles.model_for(repository)
        return named is not None and model.profile in [each.profile for each in (named, named.fallback) if each]

    return [repository for repository in dict.fromkeys(repositories) if not names_it(repository)]


@log.atomic()
def start(model: ModelSettings, cases: Sequence[Case]) -> Evaluation:
    evaluation = Evaluation.objects.create(
        profile=model.profile, model=model.name, setup=_setup_of(model), prompt_version=prompts.VERSION
    )
    rows = [case.as_row() for case in cases]
    for row in rows:
        row.evaluation = evaluation
    EvaluationCase.objects.bulk_create(rows)
    return evaluation


@contextmanager
def running(evaluation: Evaluation, model: ModelSettings) -> Iterator[list[EvaluationCase]]:
    """Holds the run's lock, logs whose code is about to go to the model, and gives the unfinished cases."""
    with locks.holding(f"evaluation:{evaluation.pk}") as connection:
        if connection is None:
            raise Conflict(f"Another command is working on run {evaluation.pk}.")
        # Failed cases go last, or a few that always fail would keep a resumed run from the rest.
        rows = sorted(cases_of(evaluation).filter(found=None), key=lambda row: row.error_id is not None)
        repositories = [row.repository for row in rows]
        unnamed = not_naming(model, repositories)
        with log.atomic():
            for repository in dict.fromkeys(repositories):
                log.record(
                    Event.EVALUATION_STARTED,
                    about=repository.about,
                    run=evaluation.pk,
                    model=model.name,
                    profile=model.profile,
                    cases=repositories.count(repository),
                    named_by_repository=repository not in unnamed,
                )
        yield rows


def cases_of(evaluation: Evaluation) -> QuerySet[EvaluationCase]:
    return evaluation.cases.select_related("repository__team", "review__pull__repository", "given", "found", "error")


def get_evaluation(number: int) -> Evaluation:
    if evaluation := Evaluation.objects.filter(pk=number).first():
        return evaluation
    raise NotFound(f"There is no run {number}. “eval --list” shows those that there are.")
