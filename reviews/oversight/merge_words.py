"""What the entry of a merge or a branch says in words. One that version 0.2 wrote keeps the meaning that it had."""

from collections.abc import Mapping
from typing import Any

from reviews.gate.reasons import Reason
from reviews.pulls.models import Merge
from reviews.repositories.models import Repository

WORDS = {reason.code: reason.description for reason in Reason}
WORDS[Reason.CHANGES_REQUESTED.code] = "A lead requested changes."  # Once it is merged, it is nobody's turn.
WORDS_OF_0_2 = {
    "not_reviewed": "This commit has not been reviewed yet.",
    "drafting": "The review is being drafted.",
    "waiting": "The review waits for a lead.",
    "posting": "The review is decided, and is being posted.",
    "needs_sign_off": "This needs a lead's approval.",
    "skipped_needs_sign_off": "This was not reviewed, and needs a lead's approval.",
    "draft_needs_sign_off": "This needs a lead's approval once it is no draft.",
    "asked_again": "Changes were requested. A lead has been asked again.",
    "clean": "The review found nothing to decide.",
    "nothing_new": "There is nothing new to decide. Earlier findings are still open.",
    "unanalysed": "There is nothing to decide: no model or analyser could read this.",
    "unchecked": "There is nothing to decide, but an analyser could not check some files.",
    "decided_by_rules": "The team's rules decided every finding.",
    "decided": "A lead has decided the review.",
    "approved": "A lead approved this.",
    "overridden": "A senior let this through, with a reason on record.",
    "skipped": "Not reviewed: the repository's settings skip this.",
    "skipped_draft": "Not reviewed: drafts are skipped.",
    "skipped_bot": "Not reviewed: pull requests from bots are skipped.",
    "skipped_unlabelled": "Not reviewed: those without the label are skipped.",
    "skipped_on_request": "Not reviewed: this is skipped unless someone asks.",
    "skipped_inactive": "Not reviewed: all are skipped while reviews are switched off.",
    "skipped_backlog": "Not reviewed: skipped, as it was open before reviews began.",
    "changes_requested": "A lead requested changes.",
    "expired": "The review expired undecided. A lead must sign.",
    "failed": "The review failed. A lead must retry it or sign.",
    "unread": "The model did not read all of this change. A lead must sign.",
    "withdrawn": "The review was withdrawn. A lead must sign.",
}
ALTERED = "What landed is not the change that its pull request showed."
UNCHECKED = "Version 0.2 recorded this, and did not check who had contributed, apart from the author."


def is_from_0_2(facts: Mapping[str, Any]) -> bool:
    return facts.get("approved_by") is None


def gate_wording(facts: Mapping[str, Any]) -> str:
    reason = str(facts.get("reason"))
    if facts.get("stood") == Merge.Outcome.DECIDED and reason in (Reason.APPROVED.code, Reason.CARRIED.code):
        return "It was not approved by enough people who are known not to have contributed."
    return (WORDS_OF_0_2 if is_from_0_2(facts) else WORDS).get(reason, "")


def note(facts: Mapping[str, Any]) -> str:
    """Says where `signed` falls short of its meaning. In version 0.2 it took in a review that was only decided."""
    if facts.get("stood") != Merge.Outcome.SIGNED:
        return ""
    if not is_from_0_2(facts):
        gap = facts.get("contributors_gap")
        return f"The host did not name every contributor. {gap}" if gap else ""
    if facts.get("reason") == "approved" or facts.get("gate") == Repository.GateMode.SIGN_OFF:
        return f"It was approved. {UNCHECKED}"
    if facts.get("reason") == "decided":
        return f"It was only decided, and nobody approved it. {UNCHECKED}"
    return f"It was decided, and the entry does not say whether it was also approved. {UNCHECKED}"
