"""A senior lets a pull request through, with a reason."""

from typing import Any
from uuid import UUID

from reviews.approvals.ceremony import Ceremony, exception_demand, fingerprint_in
from reviews.approvals.choices import reason_for_the_record
from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Conflict, Forbidden
from reviews.gate.due import mark_due
from reviews.gate.models import Override
from reviews.gate.state import gate_of
from reviews.pulls.access import get_review, locked
from reviews.pulls.contributors import why_cannot_approve
from reviews.pulls.models import Review
from reviews.teams.access import role_in
from reviews.teams.models import Role, User


def why_cannot_override(user: User, role: str | None, review: Review) -> str | None:
    if role != Role.SENIOR:
        return f"Only a senior of {review.repository.team} can let a pull request through."
    return why_cannot_approve(user, review.pull) or None


def override_gate(*, actor: User, review_id: UUID | str, reason: str, ceremony: Ceremony | None = None) -> Override:
    """Opens the gate for the review's revision, and lifts any request for changes. Drafts go on waiting."""
    with locked(get_review(actor, review_id)) as review:
        if refusal := why_cannot_override(actor, role_in(actor, review.repository.team_id), review):
            raise Forbidden(refusal)
        reason = reason_for_the_record(reason)
        if not review.is_at_head:
            raise Conflict("The pull request has moved on since this review.", code="stale")
        pull, before = review.pull, gate_of(review.pull).reason
        if before.state == "success":
            raise Conflict(f"The gate is open already. {before.description}", code="already_open")
        ceremony = ceremony or Ceremony()
        ceremony.resume()
        text = ceremony.store_text(reason)
        facts: dict[str, Any] = {"commit": pull.head_sha, "base": pull.base_ref, "before": before.code, "reason": text}
        demand = exception_demand(review.repository.team)
        signature = ceremony.sign(demand, actor, Role.SENIOR, Event.GATE_OVERRIDDEN, review.about, facts)
        override = pull.overrides.create(
            revision=pull.revision,
            head_sha=pull.head_sha,
            base_ref=pull.base_ref,
            user=actor,
            decided_by=actor.username,
            reason=text,
            passkey=fingerprint_in(signature),
        )
        log.record(
            Event.GATE_OVERRIDDEN,
            actor=actor.as_actor(Role.SENIOR),
            about=review.about,
            id=override.pk,
            **facts,
            **signature,
        )
        mark_due(review.repository, [pull.pk])
    return override
