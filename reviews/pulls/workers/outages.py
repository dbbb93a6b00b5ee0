"""What a review does when its model fails: it waits, then turns to the fallback, then goes on without a model."""

from dataclasses import replace

from agent.contract import ModelFailed, ModelSettings
from reviews.pulls import lifecycle
from reviews.pulls.access import reread
from reviews.pulls.drafting.additions import join_uploads
from reviews.pulls.locking import locked_for_step
from reviews.pulls.models import Review
from reviews.pulls.rounds import rounds_of
from reviews.pulls.settings.base_files import settings_for
from reviews.pulls.spending.metering import Purpose, model_to_call

WAITS = (15, 30, 60, 120)  # Seconds before each further try of one model.
LONGEST_WAIT = 900  # A server that asks for more, as when a day's quota is spent, is not waited for.


def model_of(review: Review) -> ModelSettings | None:
    """The model whose turn it is. It is looked up at each step, so one that is no longer named gets nothing more."""
    named = model_to_call(review.repository, Purpose.REVIEW)
    if named and (refusal := settings_for(review).model_refusal):
        return replace(named, fault=refusal, fallback=None)
    return named.fallback if named and named.fallback and review.uses_fallback else named


def handle_failure(review: Review, failure: ModelFailed, *, had_answered: bool) -> None:
    """A model that `had_answered` in this step gets all its tries again, so a rate limit only slows a long review."""
    cause = f"{str(failure).rstrip('.')}."
    with locked_for_step(review) as review:
        if not review.is_under_way:
            return
        if not review.model_gap and _try_again(review, failure, cause, 0 if had_answered else review.model_tries):
            return
        is_redraft = any(not each.is_question for each in rounds_of(review))
        if review.model_gap or is_redraft:
            lifecycle.fail(review, cause)
            join_uploads(reread(review))
        else:
            lifecycle.go_on_without_model(review, cause)
            lifecycle.make_due(review, starts=0)


def _try_again(review: Review, failure: ModelFailed, cause: str, tries: int) -> bool:
    if failure.is_passing and tries < len(WAITS) and failure.retry_after <= LONGEST_WAIT:
        note = f"{cause} It will be asked again (try {tries + 2} of {len(WAITS) + 1})."
        lifecycle.wait_for_model(review, max(WAITS[tries], failure.retry_after), note, tries + 1)
        return True
    if (model := model_of(review)) and model.fallback and not model.fallback.fault:
        lifecycle.fall_back(review, model.fallback.name, cause)
        return True
    return False
