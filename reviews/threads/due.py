"""Marks a pull request's discussion as due, and queues whatever about threads is due."""

from datetime import timedelta

from django.db.models import Exists, F, OuterRef, QuerySet, Value, Window
from django.db.models.functions import Coalesce, Greatest, RowNumber
from django.utils import timezone

from reviews.jobs.queue import Lane, enqueue_on_commit
from reviews.threads.models import Answer, Consultation, Discussion, PostedFinding

DISCUSSION_TASK = "pulls.discussion"
ANSWER_SETTLED_TASK = "pulls.answer_settled"
DRAFT_ANSWER_TASK = "pulls.draft_answer"
CONSULTATION_TASK = "pulls.consultation"
MESSAGE_LIFETIME = 30  # Seconds. The scheduler sends another for as long as the work is due.
BATCH_FOR_A_TEAM = 25  # Sending thousands again at every sweep would leave the worker no time for them.
DRAFT_AGAIN = timedelta(seconds=20)
SHORTEST_GAP = timedelta(seconds=5)
FIRST_LOOK_BACK = timedelta(hours=1)  # Older comments on a pull request that is new to us ask for nothing.


def mark_discussion_due(pull_id: int, *, soon: bool = False) -> None:
    """With `soon`, a turn that is due stays as it is and a new one keeps a gap, so a flood of comments costs few."""
    now = timezone.now()
    if soon:
        next_turn = Coalesce("due_at", Greatest(F("read_at") + SHORTEST_GAP, Value(now)))
        if Discussion.objects.filter(pk=pull_id).update(due_at=next_turn, changed_at=now):
            return
    Discussion.objects.bulk_create(
        [Discussion(pull_id=pull_id, due_at=now, changed_at=now)],
        update_conflicts=True,
        unique_fields=["pull"],
        update_fields=["due_at", "changed_at"],
    )
    enqueue_on_commit(DISCUSSION_TASK, pull_id, lane=Lane.POSTS, expires=MESSAGE_LIFETIME)


def read_thread_soon(finding: PostedFinding) -> None:
    PostedFinding.objects.filter(pk=finding.pk).update(needs_reading=True)
    mark_discussion_due(finding.pull_id, soon=True)


def settled_answers() -> QuerySet[Answer]:
    """The answers that people are done with, and that are still to be posted or closed."""
    return Answer.objects.filter(status=Answer.Status.WAITING, approval__settled_at__isnull=False)


def mark_due_for_answers(answers: QuerySet[Answer]) -> None:
    """Marks the discussions of these answers, unless one is due already and may be waiting for its host."""
    idle = answers.filter(finding__pull__discussion__due_at=None)
    for pull_id in set(idle.values_list("finding__pull", flat=True)):
        mark_discussion_due(pull_id)


def retry_discussions(repository_id: int, cause: str) -> None:
    """Marks those that met an error, and sends again each thread's last answer if its failure matches `cause`."""
    later = Answer.objects.filter(finding=OuterRef("finding"), created_at__gt=OuterRef("created_at"))
    failed = Answer.objects.filter(status=Answer.Status.FAILED, note__regex=cause).exclude(Exists(later))
    failed = failed.filter(finding__pull__repository=repository_id, finding__pull__state="open")
    pull_ids = set(failed.values_list("finding__pull", flat=True))
    failed.update(status=Answer.Status.WAITING, note="")
    unread = Discussion.objects.filter(pull__repository=repository_id).exclude(error="")
    for pull_id in sorted(pull_ids | set(unread.values_list("pk", flat=True))):
        mark_discussion_due(pull_id)


def enqueue_draft(answer_id: object) -> None:
    Answer.objects.filter(pk=str(answer_id)).update(due_at=timezone.now() + DRAFT_AGAIN)
    enqueue_on_commit(DRAFT_ANSWER_TASK, str(answer_id), lane=Lane.DRAFTS, expires=MESSAGE_LIFETIME)


def enqueue_consultation(consultation_id: object) -> None:
    unanswered = Consultation.objects.filter(pk=str(consultation_id)).exclude(due_at=None)
    if unanswered.update(due_at=timezone.now() + DRAFT_AGAIN):
        enqueue_on_commit(CONSULTATION_TASK, str(consultation_id), lane=Lane.DRAFTS, expires=MESSAGE_LIFETIME)


def enqueue_due() -> None:
    now = timezone.now()
    Discussion.objects.filter(look_at__lte=now, due_at=None).update(due_at=now)
    turn = Window(RowNumber(), partition_by="pull__repository__team", order_by=["due_at", "pk"])
    in_turn = Discussion.objects.filter(due_at__lte=now).annotate(turn=turn).filter(turn__lte=BATCH_FOR_A_TEAM)
    for pull_id in in_turn.values_list("pk", flat=True):
        enqueue_on_commit(DISCUSSION_TASK, pull_id, lane=Lane.POSTS, expires=MESSAGE_LIFETIME)
    mark_due_for_answers(settled_answers())
    for answer_id in Answer.objects.filter(status=Answer.Status.DRAFTING, due_at__lte=now).values_list("pk", flat=True):
        enqueue_draft(answer_id)
    for consultation_id in Consultation.objects.filter(due_at__lte=now).values_list("pk", flat=True):
        enqueue_consultation(consultation_id)
