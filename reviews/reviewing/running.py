"""The one step that starts, resumes and recovers a review. It can run any number of times, from any worker."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from agent.contract import Brief, ModelFailed, ModelSettings, NothingToPropose, Paused, ReviewFailed, Run
from reviews.database import release_connection
from reviews.hosts.protocol import HeadMoved, HostError, HostRefused, HostUnavailable
from reviews.hosts.remote.failures import CredentialRefused, Refusal
from reviews.hosts.visits import visit
from reviews.jobs.kinds import Lane
from reviews.jobs.models import Job
from reviews.jobs.queue import DATABASE_AWAY, note_progress
from reviews.llms.spending import Purpose, model_to_call
from reviews.logs import current_review
from reviews.pulls import lifecycle
from reviews.pulls.access import all_reviews, locked_for_step, reread
from reviews.pulls.models import Review
from reviews.pulls.posting import Postponed
from reviews.pulls.read_marks import compare_for_readers
from reviews.pulls.rounds import Round, answer_to, has_something_to_post, rounds_of
from reviews.pulls.source import HostWorkspace
from reviews.repositories import credentials
from reviews.repositories.settings import Settings
from reviews.reviewing import observing, pausing, revisions
from reviews.reviewing.additions import join_uploads
from reviews.reviewing.briefing import brief_for, read_settings, store_diff, stored_settings
from reviews.reviewing.publishing import publish
from reviews.reviewing.retention import delete_checkpoints, purge_if_erased_meanwhile

logger = logging.getLogger(__name__)

Status = Review.Status
DRAFTING = (Status.QUEUED, Status.DRAFTING)
MAX_STARTS = 12
P = ParamSpec("P")
T = TypeVar("T")
WAITS = (15, 30, 60, 120)  # Seconds before each further try of one model.
LONGEST_WAIT = 900  # A server that asks for more, as when a day's quota is spent, is not waited for.


class Superseded(Exception):
    """Something happened meanwhile, such as a push, and this step is no longer wanted."""


def advance_review(job: Job) -> None:
    token = current_review.set(job.subject)
    try:
        for review in all_reviews().filter(pk=job.subject):
            review, rounds = _act_on_outcome(review) if review.status == Status.WAITING else (review, None)
            if review.status == Status.POSTING or (review.status in DRAFTING and job.lane == Lane.DRAFTS):
                _attempt(job, review, rounds)
            delete_checkpoints(review.pk, only_if_spent=True)
    finally:
        current_review.reset(token)


def _act_on_outcome(review: Review) -> tuple[Review, list[Round] | None]:
    """Moves a waiting review on, now that its approval is decided or has ended."""
    with locked_for_step(review) as review:
        if review.status != Status.WAITING or review.approval is None or review.approval.is_open:
            return review, None
        rounds = rounds_of(review)
        if not rounds[-1].is_decided:
            status = review.approval.status
            note = "Nobody decided in time." if status == Status.EXPIRED else "It ended before anyone decided."
            lifecycle.end(review, status, note, in_worker=True)
        elif rounds[-1].needs_model:
            lifecycle.return_to_model(review)
        elif has_something_to_post(rounds):
            lifecycle.ready_to_post(review)
        else:
            pausing.end_or_ask_for_verdict(review, rounds)
    return review, rounds


def _attempt(job: Job, review: Review, rounds: list[Round] | None) -> None:
    try:
        try:
            with visit():
                _run(job, review, rounds)
        except HeadMoved as moved:
            observing.sync(review.repository, review.pull.ref)
            raise HostUnavailable(str(moved)) from moved  # Counts only if the host now says otherwise.
    except Superseded:
        pass
    except Postponed as postponed:
        with locked_for_step(review) as review:
            if review.is_under_way:
                lifecycle.postpone_post(review, postponed.seconds, str(postponed))
    except HostUnavailable as outage:
        _back_off(job, review, outage)
    except CredentialRefused as refusal:  # What was signed still stands, so it waits for an admin.
        credentials.report(review.repository, str(refusal))
        _back_off(job, review, refusal)
    except (HostRefused, ReviewFailed) as refusal:
        if isinstance(refusal, Refusal) and refusal.status == 403:
            credentials.report(review.repository, str(refusal), need="reviews")
        lifecycle.fail(review, str(refusal))
    except DATABASE_AWAY:
        raise
    except Exception as error:
        logger.exception("The review hit a fault in Countersign.")
        lifecycle.fail(review, f"Countersign hit a fault of its own ({type(error).__name__}). The worker's log has it.")


def _back_off(job: Job, review: Review, error: HostError) -> None:
    with locked_for_step(review) as fresh:
        if not fresh.is_under_way:
            return
        if isinstance(error, CredentialRefused) and credentials.was_replaced(review.repository):
            lifecycle.schedule_step(fresh)
        else:
            lifecycle.note_delay(fresh, str(error))
            job.back_off(error)


def _begin_drafting(job: Job, review: Review) -> Review:
    with locked_for_step(review) as review:
        may_be_retargeted = review.status == Status.QUEUED and review.is_automatic
        if review.status not in DRAFTING or (may_be_retargeted and job.is_put_off()):
            raise Superseded
        if review.starts >= MAX_STARTS:
            raise ReviewFailed(f"Its worker died {MAX_STARTS} times while drafting it. It may have run out of memory.")
        # What counts as a repeat depends on whether that post reached the host.
        if not review.pull.reviews.filter(status=Status.POSTING, post_attempted=True).exists():
            model = None if review.is_follow_up else _model_in_turn(review)
            lifecycle.begin_drafting(review, model.name if model else "", model.profile if model else "")
            return review
        lifecycle.postpone(review, 1, "Waiting for an earlier review of this pull request to finish posting.")
    raise Superseded


def _gather(job: Job, review: Review, workspace: HostWorkspace) -> tuple[Review, Settings]:
    """Stores what the host has to say of the change. The default branch may have begun to skip more since last time."""
    needs_host = review.checks is None or not review.is_follow_up
    settings, files = read_settings(review, workspace) if needs_host else stored_settings(review), None
    if review.checks is None:
        review, files = store_diff(review, workspace, settings)
    if review.status == Status.DRAFTING and not review.is_follow_up:
        revisions.examine(review, settings, files, job.delays)
        review = reread(review) if review.revision > 1 else review  # An approval may have been carried to it.
    if review.status != Status.DRAFTING:
        raise Superseded
    if review.revision > 1:
        compare_for_readers(review)
    return review, settings


def _releasing(callback: Callable[P, T]) -> Callable[P, T]:
    """Releases the database connection after each call, since the graph goes on to wait for the model."""

    @wraps(callback)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return callback(*args, **kwargs)
        finally:
            release_connection()

    return call


def reading_run(review: Review, purpose: Purpose) -> Run:
    """What the agent needs in order to advise on the review's change. It cannot publish."""
    files = HostWorkspace(review)

    def brief() -> Brief:
        settings = read_settings(review, files)
        if refusal := settings.file.model_refusal:
            raise ReviewFailed(refusal)
        return brief_for(review, settings)

    model = model_to_call(review.repository, purpose)
    return Run(brief=cache(_releasing(brief)), workspace=files, mirror=files, model=model, publish=lambda: None)


def _run(job: Job, review: Review, decided: list[Round] | None) -> None:
    from agent.run import advance, saver_for  # The scheduler imports this module, and must not pay for LangGraph.

    if review.status in DRAFTING:
        review = _begin_drafting(job, review)
    workspace, settings = HostWorkspace(review), None
    if review.status == Status.DRAFTING:
        review, settings = _gather(job, review, workspace)
    rounds = decided or rounds_of(review)
    if review.status == Status.POSTING and (review.is_withdrawn or review.diff_purged or rounds[-1].is_outside_graph):
        publish(review, rounds, job.lock)  # The graph has nothing left to do, and its checkpoints may be gone.
        return
    reached_publisher, answered = False, threading.Event()

    def progress(note: str) -> None:
        if not Review.objects.filter(pk=review.pk, status__in=Review.UNDER_WAY).update(note=note):
            raise Superseded
        note_progress()

    def publish_signed() -> None:
        nonlocal reached_publisher
        reached_publisher = True
        publish(review, rounds, job.lock)

    may_call = review.status == Status.DRAFTING or rounds[-1].needs_model
    run = Run(
        brief=cache(_releasing(lambda: brief_for(review, settings))),
        workspace=workspace,
        mirror=workspace,
        model=model_of(review, settings) if may_call else None,
        model_gap=review.model_gap,
        publish=_releasing(publish_signed),
        progress=_releasing(progress),
        on_reply=answered.set,
    )
    release_connection()
    try:
        result = advance(saver_for(job.lock), str(review.pk), run, lambda key: answer_to(rounds, key))
    except ModelFailed as failure:
        handle_failure(review, failure, had_answered=answered.is_set())
        return
    finally:
        is_purged = review.status == Status.DRAFTING and purge_if_erased_meanwhile(review, workspace.erased)
    if is_purged:
        return

    if isinstance(result, Paused) and review.status == Status.DRAFTING:
        pausing.wait_for_people(review, result)
    elif not has_something_to_post(rounds):
        pausing.end_unposted(review, result.report)
    elif not reached_publisher:  # A finished thread does not prove a post.
        publish(review, rounds, job.lock)
    elif rounds[-1].needs_model:
        pausing.store_last_redraft(review, result.report)


def _model_in_turn(review: Review) -> ModelSettings | None:
    """It is looked up at each step, so one that is no longer named gets nothing more."""
    named = model_to_call(review.repository, Purpose.REVIEW)
    return named.fallback if named and named.fallback and review.uses_fallback else named


def model_of(review: Review, settings: Settings | None = None) -> ModelSettings | None:
    """While the files to skip are not known it has that as its fault, and the review goes on without it."""
    model = _model_in_turn(review)
    if model and (refusal := (settings or stored_settings(review)).file.model_refusal):
        return replace(model, fault=refusal, fallback=None)
    return model


def handle_failure(review: Review, failure: ModelFailed, *, had_answered: bool) -> None:
    """It waits, then turns to the fallback, then goes on without a model.

    A model that `had_answered` in this step gets all its tries again, so a rate limit only slows a long review.
    """
    cause = f"{str(failure).rstrip('.')}."
    with locked_for_step(review) as review:
        if not review.is_under_way:
            return
        if not review.model_gap and _try_again(review, failure, cause, 0 if had_answered else review.model_tries):
            return
        is_redraft = any(not each.is_question for each in rounds_of(review))
        if review.model_gap or is_redraft:
            if isinstance(failure, NothingToPropose):
                review.change(passes=dict(failure.passes))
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
