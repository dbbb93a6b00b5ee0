"""One line of a list, whether it stands for a review, an outside agent's approval or a repository."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import cast

from django.urls import reverse

from agent.contract import SEVERITIES
from reviews.approvals.models import Approval, Kind
from reviews.gate.models import Gate
from reviews.gate.reasons import Reason
from reviews.pulls.models import PullRequest, Review
from reviews.releases.models import Landing
from reviews.repositories.models import Repository
from reviews.reviewing.signing import can_reopen
from reviews.threads.models import Answer

# All that the rows read. Tests count the queries, so a column that is left out here shows.
STATUS_COLUMNS = (
    *("status", "is_for_author", "is_carried", "is_unread"),
    *("left_findings_open", "is_unanalysed", "unchecked_files"),
)
_PENDING_COLUMNS = ("status", "kind", "severities", "expires_at", "escalated_at", "routed_to", "assignee__username")
APPROVAL_COLUMNS = (*_PENDING_COLUMNS, "thread", "title", "context", "settled_at")
REVIEW_COLUMNS = (
    *STATUS_COLUMNS,
    *("is_after_the_fact", "is_delayed", "checks", "error", "note", "created_at", "ended_at"),
    *("pull__title", "pull__number", "pull__author", "pull__repository__name"),
    *(f"approval__{each}" for each in _PENDING_COLUMNS),
)
WITHOUT_MODEL = "Drafted without the model"
PARTLY_READ = "Not fully read by the model"
AFTER_THE_FACT = "After the fact"
ABSENT: dict[str, str] = {
    Repository.Absence.ARCHIVED: "Its repository is archived",
    Repository.Absence.NO_PULLS: "Its repository has pull requests switched off",
    Repository.Absence.MISSING: "Its repository has left the organisation",
    Repository.Absence.DISCONNECTED: "Its repository's connection was removed",
}
SOON = timedelta(hours=4)


@dataclass(frozen=True)
class Row:
    url: str
    title: str
    place: str
    status: str
    number: int | None = None
    author: str = ""
    ci: str = "none"
    severities: Mapping[str, int] = field(default_factory=dict)
    note: str = ""
    pending: Approval | None = None
    at: datetime | None = None
    review_id: str = ""
    gate: Reason | None = None
    action: tuple[str, str] | None = None  # A button's label, and the address that it posts to.
    size: str = ""
    label: str = ""  # What it is, if it is neither a review nor a request.

    @property
    def findings(self) -> list[tuple[str, int]]:
        return [(name, self.severities[name]) for name in SEVERITIES if self.severities.get(name)]

    @property
    def is_question(self) -> bool:
        return bool(self.pending and self.pending.is_question)

    @property
    def key(self) -> str:
        """Tells a row from the others in its list. Several can lead to one repository's page."""
        return f"{self.url}{self.number or ''}{self.label}"

    @property
    def is_sign_off(self) -> bool:
        return bool(self.pending and self.pending.kind == Kind.VERDICT)


def approval_row(approval: Approval) -> Row:
    context = approval.context
    of_review = approval.is_review
    gap = PARTLY_READ if context.get("model") else WITHOUT_MODEL
    return Row(
        url=f"/reviews/{approval.thread}/" if of_review else approval.get_absolute_url(),
        title=approval.title,
        place=context["repository"] if of_review or approval.is_reply else f"{context.get('agent', 'outside')} agent",
        status="waiting" if approval.is_pending else approval.status,
        number=context.get("number"),
        author=context.get("author", ""),
        ci=context.get("ci", "none"),
        severities=approval.severities,
        note=gap if of_review and context.get("without_model") else "",
        pending=approval if approval.is_pending else None,
        at=approval.settled_at,
        review_id=approval.thread if of_review else "",
        label="Reply" if approval.is_reply else AFTER_THE_FACT * bool(of_review and context.get("after_the_fact")),
    )


def review_row(review: Review) -> Row:
    approval, is_delayed = review.approval, review.is_under_way and review.is_delayed
    return Row(
        url=review.get_absolute_url(),
        title=review.pull.title,
        place=review.repository.name,
        status="delayed" if is_delayed else review.status_label,
        number=review.pull.number,
        author=review.pull.author,
        ci=review.ci,
        severities=approval.severities if approval else {},
        note=review.error or (review.note if review.is_under_way else ""),
        pending=approval if approval and approval.is_pending else None,
        at=review.ended_at or review.created_at,
        review_id=str(review.pk),
        label=AFTER_THE_FACT * review.is_after_the_fact,
    )


def lapsed_row(review: Review, may_act: bool) -> Row:
    cause = "Merged past" if review.pull.state == "merged" else "Expired"
    action = ("Sign and post now", reverse("web:reopen", args=[review.pk])) if may_act and can_reopen(review) else None
    return replace(review_row(review), note=f"{cause}, with serious findings unposted", action=action)


def gate_row(gate: Gate, may_act: bool) -> Row:
    """A pull request whose gate is shut, and that has no approval waiting."""
    pull, reason = gate.pull, Reason.of(gate.reason)
    ask = f"{reverse('web:ask', args=[pull.repository_id])}?pull={pull.number}"
    return Row(
        url=reverse("web:review", args=[gate.review_id]) if gate.review_id else pull.get_absolute_url(),
        title=pull.title,
        place=pull.repository.name,
        status="waiting" if reason.state == "pending" else "blocked",
        number=pull.number,
        author=pull.author,
        note=reason.description,
        at=gate.changed_at,
        review_id=str(gate.review_id or ""),
        gate=reason,
        action=("Review it", ask) if may_act and not gate.review_id and pull.repository.is_active else None,
    )


def exception_row(landing: Landing, may_act: bool) -> Row:
    """An open exception that has no review under way."""
    ask = reverse("web:review_commit", args=[landing.repository_id, landing.head_sha])
    pull = cast(PullRequest, landing.pull)
    return Row(
        url=landing.get_absolute_url(),
        title=pull.title,
        place=landing.repository.name,
        status="blocked",
        number=landing.number,
        author=pull.author,
        note=landing.account,
        at=landing.recorded_at,
        action=("Review it", ask) if may_act else None,
        label="Exception",
    )


def with_gates(rows: Sequence[Row]) -> list[Row]:
    """Adds the gate's state to the rows of reviews that a gate rests on."""
    gates = Gate.objects.filter(review__in=[row.review_id for row in rows if row.review_id]).exclude(reason="")
    reasons = {str(review_id): Reason.of(code) for review_id, code in gates.values_list("review", "reason")}
    return [replace(row, gate=reasons[row.review_id]) if row.review_id in reasons else row for row in rows]


def with_absences(rows: Sequence[Row], absences: Mapping[str, str]) -> list[Row]:
    """Says on each waiting row what keeps it from being posted. `absences` are by the repository's name."""
    return [
        replace(row, note=note) if row.pending and (note := ABSENT.get(absences.get(row.place, ""))) else row
        for row in rows
    ]


def repository_row(repository: Repository) -> Row:
    return Row(
        url=reverse("web:repository", args=[repository.pk]),
        title="The host cannot be asked for pull requests",
        place=repository.name,
        status="failed",
        note=repository.poll_error,
    )


def fixes_row(review: Review) -> Row:
    return replace(review_row(review), status="waiting", severities={}, note="", label="Fix to confirm")


def answer_row(approval: Approval) -> Row:
    is_decided = approval.status == Approval.Status.DECIDED and approval.answer.status != Answer.Status.WAITING
    return replace(approval_row(approval), status=approval.answer.status if is_decided else approval.status)


def failed_answer_row(approval: Approval, may_act: bool) -> Row:
    retry = ("Retry", reverse("web:retry_answer", args=[approval.answer.finding_id])) if may_act else None
    note = f"The answer was not posted. {approval.answer.note}"
    return replace(approval_row(approval), status="failed", note=note, action=retry)
