"""The Celery tasks. Their names are stored in waiting approvals and queued messages, so they never change."""

import logging
from collections.abc import Callable
from uuid import UUID

from celery import shared_task
from django.db.models import QuerySet

from reviews.connections import discovery, links
from reviews.gate.due import GATE_TASK
from reviews.gate.updating import write_due_gates
from reviews.intake import polling, webhooks
from reviews.intake.models import Delivery
from reviews.jobs import turns
from reviews.llms import profiles
from reviews.llms.profiles import CHECK_TASK
from reviews.pulls import lifecycle
from reviews.pulls.models import PullRequest, Review, Revision
from reviews.replies.answers import draft_answer
from reviews.replies.consultations import answer_consultation
from reviews.replies.discussion import take_turn
from reviews.repositories import settings
from reviews.repositories.models import Connection, Repository
from reviews.reviewing import revisions, sweeps
from reviews.reviewing.retention import apply_retention
from reviews.reviewing.running import DATABASE_AWAY, advance_review
from reviews.threads import due
from reviews.threads.models import Answer, Consultation

logger = logging.getLogger(__name__)


def _team_and_host(review_id: str) -> QuerySet[Review, tuple[int, str]]:
    return Review.objects.filter(pk=review_id).values_list("pull__repository__team", "pull__repository__api_url")


def _in_turn(lane: turns.Turns, step: Callable[[str], None], review_id: str) -> None:
    try:
        owners = _team_and_host(review_id)
    except DATABASE_AWAY as error:
        logger.warning("Lost the database; the scheduler will queue it again: %s", error)
        return
    for owner in owners:
        lane.run(owner, step, review_id)


def _draft(review_id: str) -> None:
    advance_review(review_id, may_draft=True)


def _advance(review_id: str) -> None:
    advance_review(review_id, may_draft=False)


def _poll(repository_id: int) -> None:
    for repository in _repository(repository_id):
        polling.poll(repository)


def _repository(repository_id: int) -> QuerySet[Repository]:
    return Repository.objects.select_related("team", "connection").filter(pk=repository_id)


@shared_task(name=lifecycle.DRAFT_TASK)
def draft(review_id: str) -> None:
    _in_turn(turns.drafts, _draft, review_id)


@shared_task(name=lifecycle.ADVANCE_TASK)
def advance(review_id: str) -> None:
    _in_turn(turns.posts, _advance, review_id)


@shared_task(name=GATE_TASK)
def gate(repository_id: int) -> None:
    for repository in _repository(repository_id):
        turns.posts.run((repository.team_id, repository.api_url), write_due_gates, repository_id)


@shared_task(name=revisions.EXAMINE_TASK)
def examine(revision_id: int) -> None:
    for api_url in Revision.objects.filter(pk=revision_id).values_list("pull__repository__api_url", flat=True):
        turns.polls.run((api_url, revisions.EXAMINE_TASK), revisions.examine_due, revision_id)


@shared_task(name=due.DISCUSSION_TASK)
def discussion(pull_id: int) -> None:
    for owner in PullRequest.objects.filter(pk=pull_id).values_list("repository__team", "repository__api_url"):
        turns.posts.run((owner, "threads"), take_turn, pull_id)  # Apart, so that no post or status waits behind them.


@shared_task(name=due.ANSWER_SETTLED_TASK)
def answer_settled(review_id: str) -> None:
    due.mark_due_for_answers(due.settled_answers().filter(finding__review=UUID(review_id)))


@shared_task(name=due.DRAFT_ANSWER_TASK)
def answer(answer_id: str) -> None:
    for review_id in Answer.objects.filter(pk=answer_id).values_list("finding__review", flat=True):
        for owner in _team_and_host(str(review_id)):
            turns.drafts.run(owner, draft_answer, answer_id)


@shared_task(name=due.CONSULTATION_TASK)
def consultation(consultation_id: str) -> None:
    for review_id in Consultation.objects.filter(pk=consultation_id).values_list("review", flat=True):
        for owner in _team_and_host(str(review_id)):
            turns.drafts.run(owner, answer_consultation, consultation_id)


@shared_task(name=CHECK_TASK)
def check_model(check_id: int) -> None:
    turns.drafts.run(CHECK_TASK, profiles.run_check, check_id)


@shared_task(name=polling.POLL_TASK)
def poll(repository_id: int) -> None:
    for repository in _repository(repository_id):
        turns.polls.run(repository.api_url, _poll, repository_id)


@shared_task(name=settings.REFRESH_TASK)
def read_default_branch(repository_id: int) -> None:
    for repository in _repository(repository_id):
        turns.polls.run(repository.api_url, settings.refresh, repository_id)


@shared_task(name=discovery.DISCOVERY_TASK)
def discover(connection_id: int) -> None:
    for api_url in Connection.objects.filter(pk=connection_id).values_list("api_url", flat=True):
        turns.polls.run((api_url, connection_id), discovery.discover, connection_id)


@shared_task(name=links.LOOK_UP_TASK)
def look_up_accounts() -> None:
    links.look_up_accounts()


@shared_task(name=webhooks.DELIVERY_TASK)
def delivery(delivery_id: int) -> None:
    for owner in Delivery.objects.filter(pk=delivery_id).values_list("repository__team", "repository__api_url"):
        turns.deliveries.run(owner, webhooks.handle, delivery_id)


@shared_task(name=sweeps.RETENTION_TASK)
def retention() -> None:
    apply_retention()
