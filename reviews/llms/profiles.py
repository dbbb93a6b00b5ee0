"""Which model may read a repository's code, and how the models that can be chosen are changed and tested."""

from dataclasses import replace

from django.conf import settings
from django.db import transaction
from django.db.models import ProtectedError, QuerySet

from agent.contract import ModelFailed, ModelSettings
from reviews.audit import log
from reviews.database import release_connection
from reviews.errors import Conflict, Invalid, NotFound
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.jobs.queue import schedule
from reviews.repositories.models import Repository
from reviews.sealing import seal
from reviews.teams.model_profiles import ModelCheck, ModelProfile
from reviews.teams.models import Team


def model_settings() -> ModelSettings | None:
    """The environment's model, which is the default."""
    if not settings.REVIEW_MODEL:
        return None
    return ModelSettings(
        name=settings.REVIEW_MODEL,
        url=settings.REVIEW_MODEL_URL,
        api_key=settings.REVIEW_MODEL_KEY,
        timeout=settings.REVIEW_MODEL_TIMEOUT,
        max_calls=settings.REVIEW_MODEL_CALLS,
        context_tokens=settings.REVIEW_MODEL_CONTEXT,
    )


def model_for(repository: Repository) -> ModelSettings | None:
    """The repository's model, or else its team's, or else the environment's. Its `fallback` is set, if it has one.

    A repository that names its own model inherits no fallback, so that its code goes only where it says.
    """
    if repository.model:
        profile, fallback = repository.model, repository.fallback_model
        chosen: ModelSettings | None = profile.model_settings()
    else:
        team = repository.team
        fallback = repository.fallback_model or team.fallback_model
        chosen = team.model.model_settings() if team.model else model_settings()
    if chosen is None or fallback is None or fallback.name == chosen.profile:
        return chosen
    return replace(chosen, fallback=fallback.model_settings())


def profile_named(name: str) -> ModelProfile:
    if profile := ModelProfile.objects.filter(name__iexact=name.strip()).first():
        return profile
    raise NotFound(f"There is no model named {name!r}. The command “model list” shows those that there are.")


def models_named(**names: str | None) -> dict[str, ModelProfile | None]:
    """For `model` and `fallback_model`. An empty name clears the choice, and None leaves it out."""
    return {field: profile_named(name) if name.strip() else None for field, name in names.items() if name is not None}


def set_key(profile: ModelProfile, key: str | None) -> None:
    """Sets the key, unsaved. None keeps the stored one, which may not go to another provider or address."""
    if key is not None:
        profile.sealed_key = seal(key.strip())
        return
    stored = ModelProfile.objects.filter(pk=profile.pk).first()
    if stored and stored.sealed_key and stored.destination != profile.destination:
        raise Invalid("The stored key is sent only to its own server. Enter the key for the new one, or remove it.")


def profiles_in_use() -> QuerySet[ModelProfile]:
    """Those that a team or an active repository names."""
    choosers = (Team.objects.all(), Repository.objects.filter(is_active=True))
    named = {pk for rows in choosers for pair in rows.values_list("model", "fallback_model") for pk in pair if pk}
    return ModelProfile.objects.filter(pk__in=named)


def request_check(profile: ModelProfile) -> None:
    """Has a drafts worker test the model. It is the one that must reach it, and no page waits for the answer."""
    with transaction.atomic():
        ModelCheck.objects.filter(profile=profile).delete()
        check = ModelCheck.objects.create(profile=profile)
        schedule(Kind.MODEL_CHECK, check.pk)


@log.atomic()
def remove_profile(profile: ModelProfile) -> None:
    try:
        profile.delete()
    except ProtectedError as error:
        users = ", ".join(sorted(str(row) for row in error.protected_objects))
        raise Conflict(f"{profile} is chosen by {users}. Choose another model there first.") from None


class CalledNoTool(ModelFailed):
    """The model answers, but in words alone."""


def check_model(model: ModelSettings) -> str:
    """Returns what to tell the admin, or raises ModelFailed."""
    from agent.llm.clients import check_model  # Over a second to import.

    name = model.profile or model.name
    if not check_model(model):
        raise CalledNoTool(
            f"{name} answers, but did not call the tool that it was asked to. A review needs tool calls."
        )
    return f"{name} called a tool and read its result."


def run_check(job: Job) -> None:
    unfinished = ModelCheck.objects.filter(pk=job.subject_id, passed=None)
    for asked in unfinished.select_related("profile"):
        release_connection()
        try:
            passed, outcome = True, check_model(asked.profile.model_settings())
        except ModelFailed as failure:
            passed, outcome = False, str(failure)
        unfinished.update(passed=passed, outcome=outcome)
