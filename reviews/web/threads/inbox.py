"""The inbox's rows for fixes to confirm and for answers that have been decided."""

from dataclasses import replace

from django.db.models import Exists, OuterRef, QuerySet
from django.urls import reverse

from reviews.approvals.models import Approval
from reviews.pulls.models import Review
from reviews.threads.models import Answer, PostedFinding
from reviews.web.inbox.rows import Row, approval_row, review_row


def with_fixes_to_confirm(reviews: QuerySet[Review]) -> QuerySet[Review]:
    """The newest review of each pull request where a finding looks fixed. One that is under way has a row already."""
    pulls = PostedFinding.objects.filter(state=PostedFinding.State.LOOKS_FIXED).values("pull")
    later = Review.objects.filter(pull=OuterRef("pull"), created_at__gt=OuterRef("created_at"))
    newest = reviews.filter(~Exists(later), pull__in=pulls).exclude(status__in=Review.UNDER_WAY)
    return newest.exclude(pull__state="closed").order_by("created_at", "pk")


def fixes_row(review: Review) -> Row:
    return replace(review_row(review), status="waiting", severities={}, note="", label="Fix to confirm")


def answer_row(approval: Approval) -> Row:
    is_decided = approval.status == Approval.Status.DECIDED and approval.answer.status != Answer.Status.WAITING
    return replace(approval_row(approval), status=approval.answer.status if is_decided else approval.status)


def failed_answers(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    """The answers that the host refused, until their thread has a later one or their pull request is over."""
    later = Answer.objects.filter(finding=OuterRef("answer__finding"), created_at__gt=OuterRef("answer__created_at"))
    failed = approvals.filter(~Exists(later), answer__status=Answer.Status.FAILED, answer__finding__pull__state="open")
    return failed.select_related("answer").order_by("settled_at", "pk")


def failed_answer_row(approval: Approval, may_act: bool) -> Row:
    retry = ("Retry", reverse("web:retry_answer", args=[approval.answer.finding_id])) if may_act else None
    note = f"The answer was not posted. {approval.answer.note}"
    return replace(approval_row(approval), status="failed", note=note, action=retry)
