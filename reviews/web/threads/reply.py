"""The page on which a lead answers a reply in one of our threads, leaves it, or concedes."""

from functools import cached_property

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse

from reviews.approvals.choices import MAX_MESSAGE_CHARS, Choice
from reviews.approvals.models import Approval, Decision, DecisionType
from reviews.approvals.state import proposal_states
from reviews.errors import Conflict, Invalid, Refusal
from reviews.pulls.contributors import why_barred
from reviews.pulls.rounds import Round
from reviews.repositories.lessons import MAX_LESSON_CHARS
from reviews.teams.models import User
from reviews.threads.findings import read_thread_soon, settle_finding
from reviews.threads.models import Answer, Discussion, PostedFinding
from reviews.web.deciding.cards import Card
from reviews.web.deciding.form import DecidingForm, consultation_context, version_of
from reviews.web.inbox.filters import inbox_query
from reviews.web.requests import PageRequest
from reviews.web.threads.findings import cards_of


class AnswerCard(Card):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.concedes = bool(self.value("concede"))
        self.is_lesson = self.concedes and bool(self.value("lesson"))

    @cached_property
    def options(self) -> dict[str, tuple[str, str]]:
        labels = {"edit": ("Edit" if self.text else "Write an answer", "e"), "reject": ("Leave unanswered", "r")}
        return {kind: labels.get(kind, label) for kind, label in super().options.items()}

    @property
    def place(self) -> str:
        return "Your answer"

    @property
    def outcome(self) -> str:
        if not self.state.outcome:
            return ""
        return "Left unanswered" if self.state.outcome == DecisionType.REJECT else "Signed"

    def _verb(self, decision: Decision) -> str:
        if decision.type == DecisionType.REJECT:
            return "left this unanswered"
        return super()._verb(decision) if self.state.original.draft.body else "signed this"

    def choice(self) -> Choice:
        if self.chosen == DecisionType.EDIT and not self.body.strip():
            raise Invalid("The answer is empty. Write it, or leave the reply unanswered.")
        if self.is_lesson and not 0 < len(self.message.strip()) <= MAX_LESSON_CHARS:
            raise Invalid(f"Write the lesson in the note, in at most {MAX_LESSON_CHARS:,} characters.")
        if self.concedes and len(self.message) > MAX_MESSAGE_CHARS:
            raise Invalid(f"A note can be at most {MAX_MESSAGE_CHARS:,} characters long.")
        return super().choice()


class ReplyForm(DecidingForm):
    card_class = AnswerCard

    def __init__(self, user: User, approval: Approval, posted: QueryDict | None = None) -> None:
        super().__init__(user, approval.team_id, [Round(approval, proposal_states(approval))], posted)
        self.version = reply_version(approval, self.decision_count)  # First, so that it is never ahead of the page.
        related = ("pull__repository__team", "text", "reason", "proposal", "review", "followed_to")
        self.answer = Answer.objects.select_related(*(f"finding__{each}" for each in related)).get(approval=approval)
        self.finding = self.answer.finding
        self.reply_count = self.finding.messages.count()
        self.host_error = Discussion.objects.filter(pk=self.finding.pull_id).values_list("error", flat=True).first()

    def choices(self) -> list[Choice]:
        # An answer covers every reply so far, so one that the page did not show would never reach anybody.
        if self.posted.get("replies", str(self.reply_count)) != str(self.reply_count):
            raise Conflict("There is a new reply. Read it, then submit.", code="new_reply")
        return super().choices()

    @cached_property
    def sent(self) -> set[str]:
        return super().sent | ({self.finding.reason.body.strip()} if self.finding.reason else set())

    @property
    def standing(self) -> str:
        return self.version

    @property
    def tally(self) -> str:
        return ""

    @property
    def status(self) -> str:
        """The answer's status, which a worker stores a moment after the decision."""
        if self.answer.status != Answer.Status.WAITING or self.is_pending:
            return self.answer.status
        return "posting" if self.cards[0].state.is_signed else Answer.Status.UNANSWERED


def reply_version(approval: Approval, decision_count: int) -> str:
    facts = ("status", "is_outdated", "finding__state", "finding__followed_to", "finding__pull__discussion__error")
    news = Answer.objects.filter(approval=approval).values_list(*facts).annotate(Count("finding__messages")).get()
    drafting = Answer.objects.filter(finding__answers__approval=approval, status=Answer.Status.DRAFTING)
    return version_of(approval, decision_count, *news, drafting.exists())


def concede_if_asked(request: PageRequest, form: ReplyForm) -> None:
    """Drops the finding. It comes after the decision, since dropping a finding withdraws an undecided answer."""
    for card in form.mine:
        if isinstance(card, AnswerCard) and card.concedes:
            try:
                settle_finding(
                    actor=request.user,
                    finding_id=form.finding.pk,
                    state=PostedFinding.State.DROPPED,
                    reason=card.message,
                    lesson=card.message if card.is_lesson else "",
                )
            except Refusal as refusal:
                messages.warning(request, f"Your decision is stored, but conceding failed. {refusal.detail}")


def reply_page(request: PageRequest, form: ReplyForm, status: int = 200) -> HttpResponse:
    finding = form.finding
    finding.review.pull = finding.pull
    if form.is_pending and form.is_owner and not request.htmx:  # An edit or a deletion may have come with no sign.
        read_thread_soon(finding)
    earlier = finding.answers.filter(created_at__lt=form.answer.created_at).select_related("approval").last()
    context = {
        "approval": form.approval,
        "form": form,
        "answer": form.answer,
        "outdated": earlier if earlier and earlier.is_outdated and not earlier.posted_at else None,
        "pull": finding.pull,
        "repository": finding.pull.repository,
        "item": cards_of([finding])[0],
        "may_settle": form.is_owner and not form.has_bar and not bool(why_barred(finding.review.pull, request.user)),
        "back": reverse("web:approval", args=[form.answer.approval_id]),
        **consultation_context(finding.review, form),
        "unsent": form.unsent,
        "inbox_query": inbox_query(request),
    }
    return render(request, "threads/reply.html", context, status=status)
