"""A lead asks the model about a draft or some lines. Only they see the answer, and it decides and posts nothing."""

import logging
from dataclasses import asdict
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agent.contract import OpenFinding, ReviewFailed
from agent.diff.model import Anchor
from reviews.approvals.choices import tidy
from reviews.approvals.models import Kind, Proposal
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Invalid, NotFound
from reviews.hosts.protocol import HostError
from reviews.jobs.kinds import Kind as JobKind
from reviews.jobs.models import Job
from reviews.jobs.queue import schedule
from reviews.llms.spending import Purpose
from reviews.pulls.access import all_reviews, get_review
from reviews.pulls.models import Review
from reviews.reviewing.comments import Place
from reviews.reviewing.running import reading_run
from reviews.teams.access import require_owner
from reviews.teams.models import User
from reviews.threads.findings import all_findings
from reviews.threads.models import Consultation
from reviews.threads.tracking import as_finding
from reviews.threads.transcripts import transcript_of

logger = logging.getLogger(__name__)

QUESTIONS_AN_HOUR = 30  # For one person.
MAX_QUESTION_CHARS = 2000
MAX_PATH_CHARS = 1000
WHOLE_CHANGE = Place()


def why_cannot_consult(review: Review) -> str:
    repository = review.repository
    if not (repository.model_id or repository.team.model_id or settings.REVIEW_MODEL):
        return "This repository has no model to ask."
    if not review.has_diff:
        return "This review has no stored diff for the model to read."
    return ""


def consultations_of(review_id: UUID, asker_id: int) -> QuerySet[Consultation]:
    return Consultation.objects.filter(review=review_id, asker=asker_id).select_related(
        "question", "answer", "proposal"
    )


def get_draft(review: Review, proposal_id: UUID | str) -> Proposal:
    drafts = Proposal.objects.filter(approval__thread=str(review.pk)).select_related("draft")
    for proposal in drafts:
        if str(proposal.pk) == str(proposal_id) and proposal.kind in (Kind.COMMENT, Kind.REPLY):
            return proposal
    raise NotFound("This review has no such draft.")


def _anchor_at(place: Place) -> Anchor | None:
    """The model can read any file, so the lines need not be in the diff."""
    if place.path and (len(place.path) > MAX_PATH_CHARS or 0 in (place.start_line, place.line)):
        raise Invalid(f"A path has at most {MAX_PATH_CHARS:,} characters, and its first line is 1.")
    return Anchor.read(asdict(place))


@transaction.atomic
def consult_model(
    *, actor: User, review_id: UUID, question: str, proposal_id: UUID | str = "", place: Place = WHOLE_CHANGE
) -> Consultation:
    """Stores a question about a draft, or else about `place`, and queues it. It is private, so it is not logged."""
    review = get_review(actor, review_id)
    require_owner(actor, review.repository.team, "ask the model")
    if cause := why_cannot_consult(review):
        raise Conflict(cause)
    question = tidy(question).strip()
    if not 0 < len(question) <= MAX_QUESTION_CHARS:
        raise Invalid(f"A question needs between 1 and {MAX_QUESTION_CHARS:,} characters.")
    proposal = get_draft(review, proposal_id) if proposal_id else None
    anchor = proposal.anchor if proposal else _anchor_at(place)
    where = asdict(anchor) if anchor else {}

    User.objects.select_for_update(no_key=True).get(pk=actor.pk)  # So that questions sent together are all counted.
    recent = Consultation.objects.filter(asker=actor, created_at__gt=timezone.now() - timedelta(hours=1))
    waiting = recent.filter(review=review, proposal=proposal, place=where, answer=None, error="")
    if same := next((each for each in waiting if each.question.body == question), None):
        return same
    if recent.count() >= QUESTIONS_AN_HOUR:
        raise Conflict(f"You can ask the model {QUESTIONS_AN_HOUR} questions an hour. Try again later.")
    asked = Consultation.objects.create(
        review=review, asker=actor, proposal=proposal, place=where, question=store_text(question)
    )
    schedule(JobKind.CONSULTATION, asked.pk, owner=review.repository.job_owner)
    return asked


def answer_consultation(job: Job) -> None:
    this = Consultation.objects.filter(pk=job.subject, answer=None, error="")
    for asked in this.select_related("question", "proposal__draft"):
        try:
            # Noted first, so that a question that kills its worker is not tried for ever.
            if not this.filter(asked_model=False).update(asked_model=True):
                raise ReviewFailed("The worker was interrupted. Ask again.")
            text, model = _ask_model(asked)
            if not this.filter(review__diff_purged=False, question__content__isnull=False).exists():
                raise ReviewFailed("What it was reading has been erased.")
        except (ReviewFailed, HostError) as error:
            logger.warning("The model gave no answer on review %s: %s", asked.review_id, error)
            this.update(error=str(error))
        else:
            this.update(answer=store_text(text), model=model)


def _ask_model(asked: Consultation) -> tuple[str, str]:
    from agent.advice import answer_question  # Web processes import this module, and must not pay for LangChain.

    reply = asked.reply_approval_id
    finding = all_findings().get(answers__approval=reply) if reply else None
    review = all_reviews().get(pk=finding.followed_to_id if finding else asked.review_id)
    if cause := why_cannot_consult(review):
        raise ReviewFailed(cause)
    if asked.question.erased:
        raise ReviewFailed("An admin erased the question.")
    run = reading_run(review, Purpose.QUESTION)
    draft = asked.proposal.draft.body if asked.proposal else ""
    thread = OpenFinding(finding.pk, as_finding(finding), transcript_of(finding)) if finding else None
    anchor = thread.finding.anchor if thread else asked.anchor
    advice = answer_question(run, asked.question.body, anchor, draft, thread)
    return advice.text, advice.model
