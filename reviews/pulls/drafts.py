"""A finding's three forms: the agent's, a proposal's, and stored JSON."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from typing import Any

from django.db.models import QuerySet

from agent.contract import COMMENT_TOOL, MAX_COMMENT_CHARS, MODEL_SOURCE, QUESTION_TOOL, Finding, HeldBack
from reviews.approvals.joining import joined_into
from reviews.approvals.models import LEAD_SOURCE, DecisionType, Proposal
from reviews.approvals.opening import Draft
from reviews.audit.models import Text
from reviews.audit.texts import store_texts
from reviews.hosts.connect import dialect
from reviews.pulls.models import HeldFinding, Review
from reviews.repositories.models import Repository

ANCHOR_AND_RANK = ("path", "line", "start_line", "side", "severity", "category")
CITATIONS = ("evidence", "also")
# Left out when empty, so that a finding that was held back before they existed keeps its key.
OPTIONAL = (*CITATIONS, "found_in")
NOT_TOO_LONG = {"maxLength": MAX_COMMENT_CHARS, "x-message": f"A comment is at most {MAX_COMMENT_CHARS:,} characters."}
# An edit is posted as it was signed, so a command in one is refused rather than rewritten.
NO_QUICK_ACTION = {
    "not": {"pattern": r"(?m)^/[A-Za-z_]+(\s|$)"},
    "x-message": "GitLab would run a line that starts with a slash as a command. Put it in backticks.",
}
SUMMARY_SEPARATOR = "\n\n"
# GitHub takes 65,536 characters, our marker included.
GITHUB_SUMMARY = joined_into("the summary", separator=SUMMARY_SEPARATOR, max_chars=65_000)
FRAMED_GITHUB_SUMMARY = joined_into("the summary", separator=SUMMARY_SEPARATOR, max_chars=50_000)


def text_schema(review: Review) -> dict[str, Any]:
    """What the review's host allows in the text of a comment or a reply."""
    limits: list[dict[str, Any]] = [NOT_TOO_LONG]
    if dialect(review.repository.location.kind).quick_actions:
        limits.append(NO_QUICK_ACTION)
    return {"properties": {"body": {"allOf": limits}}}


def comment_draft(review: Review, finding: Finding, *, can_redraft: bool = False) -> Draft:
    cited = {name: value for name in CITATIONS if (value := getattr(finding, name))}
    shared = {}
    if review.repository.kind == Repository.Host.GITHUB:
        shared = GITHUB_SUMMARY if review.repository.frame == Repository.Frame.OFF else FRAMED_GITHUB_SUMMARY
    return Draft(
        tool=COMMENT_TOOL,
        source=f"{LEAD_SOURCE} (uploaded)" if finding.source == LEAD_SOURCE else finding.source[:100],
        args={"body": finding.body, **{name: getattr(finding, name) for name in ANCHOR_AND_RANK}},
        text_arg="body",
        allowed_decisions=[DecisionType.APPROVE, DecisionType.EDIT, DecisionType.REJECT],
        note=finding.why,
        citations=_as_json(cited) if cited else "",
        schema=text_schema(review) | shared,
        fingerprint=finding.fingerprint,
        can_redraft=can_redraft and finding.source == MODEL_SOURCE,
    )


def question_draft(question: str) -> Draft:
    return Draft(
        tool=QUESTION_TOOL,
        source=MODEL_SOURCE,
        args={"question": question},
        text_arg="question",
        allowed_decisions=[DecisionType.RESPOND, DecisionType.REJECT],
        may_be_automatic=False,
    )


def finding_of(proposal: Proposal) -> Finding:
    why = proposal.note.body if proposal.note else ""
    stored = proposal.citations
    cited = json.loads(stored.body) if stored and not stored.erased else {}
    return Finding(
        proposal.draft.body, proposal.source, why=why, fingerprint=proposal.fingerprint, **proposal.details, **cited
    )


def to_json(findings: Iterable[Finding]) -> str:
    return _as_json([_fields_of(finding) for finding in findings])


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=asdict)


def _fields_of(finding: Finding) -> dict[str, Any]:
    """Several times faster than `asdict`, which copies every value."""
    values = ((field.name, getattr(finding, field.name)) for field in fields(finding))
    return {name: value for name, value in values if value or name not in OPTIONAL}


def citations_in(finding: Finding | None, *, with_code: bool) -> dict[str, Any]:
    """`with_code` is for a reader who passes `may_see_quotes`."""
    hidden = {} if with_code else {"text": ""}
    cited = {name: [asdict(each) | hidden for each in getattr(finding, name, ())] for name in CITATIONS}
    return {**cited, "support": finding.support if finding else ""}


def from_json(text: Text) -> list[Finding]:
    return [] if text.erased else [Finding(**stored) for stored in json.loads(text.body)]


def held_findings(review: Review, after: int = 0, limit: int | None = None) -> list[tuple[HeldFinding, Finding]]:
    """What is held back from this review and has not been brought back, in the order of the rows' ids."""
    rows = still_held(review).filter(pk__gt=after).select_related("content")[:limit]
    return [(row, finding) for row in rows for finding in from_json(row.content)]


def still_held(review: Review) -> QuerySet[HeldFinding]:
    """The held-back findings that have been neither brought back nor erased."""
    return review.held_back.filter(restored_to=None, content__content__isnull=False)


def hold_back(review: Review, held_back: Sequence[HeldBack]) -> None:
    """Stores the findings that the review does not hold back already."""
    if not held_back:
        return
    by_key = {hashlib.sha256(to_json([each.finding]).encode()).hexdigest(): each for each in held_back}
    for key in review.held_back.values_list("key", flat=True):
        by_key.pop(key, None)
    texts = store_texts(to_json([each.finding]) for each in by_key.values())
    HeldFinding.objects.bulk_create(
        HeldFinding(review=review, content=text, key=key, reason=each.reason)
        for text, (key, each) in zip(texts, by_key.items(), strict=True)
    )
