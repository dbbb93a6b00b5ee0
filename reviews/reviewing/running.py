"""The one step that starts, resumes and recovers a review. It can run any number of times, from any worker."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, wraps
from typing import ParamSpec, TypeVar
from uuid import UUID

import django.db
import psycopg
from django.db.models import QuerySet
from django.utils import timezone

from agent.contract import Brief, ModelFailed, ModelSettings, Paused, ReviewFailed, Run
from reviews.database import release_connection
from reviews.hosts.protocol import HeadMoved, HostError, HostRefused, HostUnavailable
from reviews.hosts.remote.failures import CredentialRefused, Refusal
from reviews.hosts.visits import visit
from reviews.jobs import locks
from reviews.jobs.backoff import seconds_to_wait
from reviews.jobs.queue import note_progress
from reviews.llms.spending import Purpose, model_to_call
from reviews.logs import current_review
from reviews.pulls import lifecycle
from reviews.pulls.access import all_reviews, locked_for_step, reread
from reviews.pulls.models import Review
from reviews.pulls.posting import Postponed
from reviews.pulls.rounds import answer_to, has_something_to_post, rounds_of
from reviews.pulls.source import HostWorkspace
from reviews.repositories import credentials
from reviews.repositories.settings import read_files_for, settings_for
from reviews.reviewing import observing, pausing, revisions
from reviews.reviewing.additions import join_uploads
from reviews.reviewing.briefing import brief_for, store_change
from reviews.reviewing.publishing import publish
from reviews.reviewing.retention import delete_checkpoints
from reviews.threads.tracking import track_untracked

logger = logging.getLogger(__name__)

Status = Review.Status
DRAFTING = (Status.QUEUED, Status.DRAFTING)
MAX_STARTS = 12
DATABASE_AWAY = (psycopg.OperationalError, psycopg.InterfaceError, django.db.OperationalError, django.db.InterfaceError)
P = ParamSpec("P")
T = TypeVar("T")
WAITS = (15, 30, 60, 120)  # Seconds before each further try of one model.
LONGEST_WAIT = 900  # A server that asks for more, as when a day's quota is spent, is not waited for.


class Superseded(Exception):
    """Something happened meanwhile, such as a push, and this step is no longer wanted."""


def _if_ended_and_due(review_id: str) -> QuerySet[Review, UUID]:
    ended = Review.objects.filter(pk=review_id, due_at__isnull=False).exclude(status__in=Review.UNDER_WAY)
    return ended.values_list("pk", flat=True)


def advance_review(review_id: str, *, may_draft: bool) -> None:
    token = current_review.set(review_id)
    try:
        with locks.thread_lock(review_id, for_draft=may_draft) as connection:
            if connection is None:
                return
            _step(review_id, connection, may_draft)
        # A message that came while we held the lock was dropped, so send another if a step is still due.
        for review in all_reviews().filter(lifecycle.due(timezone.now()), pk=review_id):
            lifecycle.enqueue_step(review_id, review.status)
    except DATABASE_AWAY as error:
        logger.warning("Lost the database; the scheduler will queue it again: %s", error)
    finally:
        current_review.reset(token)


def _step(review_id: str, connection: locks.Connection, may_draft: bool) -> None:
    review = all_reviews().filter(lifecycle.due(timezone.now()), pk=review_id).first()
    if review is None:
        return
    if review.status == Status.WAITING:
        review = _act_on_outcome(review)
    if review.status == Status.POSTING or (review.status in DRAFTING and may_draft):
        _attempt(review, connection)
    if _if_ended_and_due(review_id):
        delete_checkpoints(review_id)
        Review.objects.filter(pk=review_id).exclude(status__in=Review.UNDER_WAY).update(due_at=None)
    note_progress()


def _act_on_outcome(review: Review) -> Review:
    """Moves a waiting review on, now that its approval is decided or has ended."""
    with locked_for_step(review) as review:
        if review.status != Status.WAITING or review.approval is None or review.approval.is_pending:
            return review
        rounds = rounds_of(review)
        if not rounds[-1].is_decided:
            status = review.approval.status
            note = "Nobody decided in time." if status == Status.EXPIRED else "It ended before anyone decided."
            lifecycle.end(review, status, note, in_worker=True)
            return review
        if rounds[-1].needs_model:
            lifecycle.return_to_model(review)
        elif has_something_to_post(rounds):
            lifecycle.ready_to_post(review)
        else:
            pausing.end_or_ask_for_verdict(review, rounds)
    return review


def _attempt(review: Review, connection: locks.Connection) -> None:
    try:
        try:
            with visit():
                _run(review, connection)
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
        _back_off(review, outage)
    except CredentialRefused as refusal:  # What was signed still stands, so it waits for an admin.
        credentials.report(review.repository, str(refusal))
        _back_off(review, refusal)
    except (HostRefused, ReviewFailed) as refusal:
        if isinstance(refusal, Refusal) and refusal.status == 403:
            credentials.report(review.repository, str(refusal), need="reviews")
        lifecycle.fail(review, str(refusal))
    except DATABASE_AWAY:
        raise
    except Exception as error:
        logger.exception("The review hit a fault in Countersign.")
        lifecycle.fail(review, f"Countersign hit a fault of its own ({type(error).__name__}). The worker's log has it.")


def _back_off(review: Review, error: HostError) -> None:
    with locked_for_step(review) as fresh:
        if not fresh.is_under_way:
            return
        if isinstance(error, CredentialRefused) and credentials.was_replaced(review.repository):
            lifecycle.make_due(fresh)
        else:
            lifecycle.back_off(fresh, seconds_to_wait(error, fresh.delays), str(error))


def _begin_drafting(review: Review, workspace: HostWorkspace) -> Review:
    with locked_for_step(review) as review:
        if review.status not in DRAFTING or review.due_at is None or review.due_at > timezone.now():
            raise Superseded
        if review.starts >= MAX_STARTS:
            raise ReviewFailed(f"Its worker died {MAX_STARTS} times while drafting it. It may have run out of memory.")
        # What counts as a repeat depends on whether that post reached the host.
        undecided_post = Review.objects.filter(
            pull=review.pull_id, status=Status.POSTING, post_attempted=True
        ).values_list("pk", flat=True)
        if undecided_post:
            lifecycle.postpone(review, 1, "Waiting for an earlier review of this pull request to finish posting.")
        else:
            model = None if review.is_follow_up else model_of(review)
            lifecycle.begin_drafting(review, model.name if model else "", model.profile if model else "")
    if undecided_post:
        raise Superseded
    if review.checks is None:
        track_untracked(review.pull_id)
        review = store_change(review, workspace)
    elif not review.is_follow_up:
        read_files_for(review, workspace)  # The default branch may have begun to skip more.
    if review.status == Status.DRAFTING and not review.is_follow_up and revisions.examine(review, workspace):
        review = reread(review)
    if review.status != Status.DRAFTING:
        raise Superseded
    return review


def _releasing(callback: Callable[P, T]) -> Callable[P, T]:
    """Releases the database connection after each call, since the graph goes on to wait for the model."""

    @wraps(callback)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return callback(*args, **kwargs)
        finally:
            release_connection()

    return call


def reading_run(review: Review, purpose: Purpose = Purpose.REVIEW, workspace: HostWorkspace | None = None) -> Run:
    """What the agent needs in order to read the review's change. It cannot publish."""
    files = workspace or HostWorkspace(review)

    def brief() -> Brief:
        # A review itself goes on without the model instead, as `outages.model_of` arranges.
        if purpose != Purpose.REVIEW:
            read_files_for(review, files)
            if refusal := settings_for(review).model_refusal:
                raise ReviewFailed(refusal)
        return brief_for(review)

    return Run(
        brief=cache(_releasing(brief)),
        workspace=files,
        mirror=files,
        model=model_to_call(review.repository, purpose),
        publish=lambda: None,
    )


def _run(review: Review, connection: locks.Connection) -> None:
    from agent.run import advance, saver_for  # Web processes import this module, and must not pay for LangGraph.

    workspace = HostWorkspace(review)
    if review.status in DRAFTING:
        review = _begin_drafting(review, workspace)
    rounds = rounds_of(review)
    if review.status == Status.POSTING and (review.is_withdrawn or review.diff_purged or rounds[-1].is_outside_graph):
        publish(review, connection)  # The graph has nothing left to do, and its checkpoints may be gone.
        return
    reached_publisher = False

    def progress(note: str) -> None:
        if not Review.objects.filter(pk=review.pk, status__in=Review.UNDER_WAY).update(note=note):
            raise Superseded
        note_progress()

    def publish_signed() -> None:
        nonlocal reached_publisher
        reached_publisher = True
        publish(review, connection)

    run = reading_run(review, workspace=workspace)
    run = replace(run, publish=_releasing(publish_signed), progress=_releasing(progress))
    answered = threading.Event()
    run = replace(run, model=model_of(review), model_gap=review.model_gap, on_reply=answered.set)
    release_connection()
    try:
        result = advance(saver_for(connection), str(review.pk), run, lambda key: answer_to(rounds, key))
    except ModelFailed as failure:
        handle_failure(review, failure, had_answered=answered.is_set())
        return

    if isinstance(result, Paused) and review.status == Status.DRAFTING:
        pausing.wait_for_people(review, result)
    elif not has_something_to_post(rounds):
        pausing.end_unposted(review, result.report)
    elif not reached_publisher:  # A finished thread does not prove a post.
        publish(review, connection)
    elif rounds[-1].needs_model:
        pausing.store_last_redraft(review, result.report)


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
