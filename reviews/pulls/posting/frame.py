"""The fixed wording around a signed review: its opening, and a label above each comment.

Reconciliation builds every past post again, so this wording is stored data and never changes. It holds no word of a
model's or a linter's.
"""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from agent.contract import MODEL_SOURCE, SEVERITIES
from agent.diff.model import Anchor
from agent.findings.markdown import code_span
from reviews.approvals.models import LEAD_SOURCE
from reviews.hosts.connect import dialect
from reviews.hosts.protocol import Verdict
from reviews.pulls.models import Repository, Review

HEADINGS = {
    Verdict.COMMENT: "**Countersign: reviewed.**",
    Verdict.APPROVE: "**Countersign: approved.**",
    Verdict.REQUEST_CHANGES: "**Countersign: changes requested.**",
}


class Frame(TypedDict):
    """What a review's frame is made with. It is stored when the post begins, since settings change."""

    names: bool
    url: str


def frame_for(review: Review) -> Frame | None:
    """The frame that the review was posted with, or else the one that it would get now."""
    if review.post_attempted or review.status == Review.Status.POSTED:
        return review.frame
    setting = review.repository.frame
    return None if setting == Repository.Frame.OFF else Frame(names=setting == Repository.Frame.NAMED, url=review.url)


def opening(frame: Frame, verdict: Verdict, severities: Sequence[str], signers: Sequence[str]) -> str:
    """One paragraph. `signers` are people; there are none if the team's rules decided everything."""
    counts = Counter(severities)
    found = ", ".join(f"{counts[severity]} {severity}" for severity in SEVERITIES if counts[severity])
    signed = signed_by(signers, names=frame["names"])
    return f"{HEADINGS[verdict]} Findings: {found or 'none'}. {signed} [The record]({frame['url']})"


def signed_by(signers: Sequence[str], *, names: bool) -> str:
    if not signers:
        return "Approved by the team's rules."
    if names:
        return f"Signed by {' and '.join(map(code_span, signers))}."
    return "Signed by a lead." if len(signers) == 1 else f"Signed by {len(signers)} leads."


def label(review: Review, severity: str, source: str, *, edited: bool, anchor: Anchor | None) -> str:
    """The line above a comment. It names a range where the host would show only the range's last line."""
    writer = {MODEL_SOURCE: "Drafted by a model", LEAD_SOURCE: "Written by a lead"}.get(source, "Found by an analyser")
    parts = [
        f"**{severity.capitalize()}**",
        writer + (", edited by a lead" if edited and source != LEAD_SOURCE else ""),
    ]
    if anchor and anchor.start_line and not dialect(review.repository.location.kind).ranges:
        parts.append(f"Lines {anchor.start_line} to {anchor.line}")
    return " · ".join(parts)


def split_opening(summary: str) -> tuple[str, str]:
    """A summary's opening, if it has one, and the rest."""
    if not summary.startswith(tuple(HEADINGS.values())):
        return "", summary
    first, _, rest = summary.partition("\n\n")
    return first, rest
