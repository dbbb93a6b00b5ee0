"""Every reason for which a gate is open or shut, with its fixed wording and the outcome of a merge at that moment."""

from enum import Enum
from typing import Literal

from reviews.pulls.models import Merge

Outcome = Merge.Outcome
State = Literal["pending", "success", "failure"]
STRICTNESS: dict[str, int] = {"success": 0, "pending": 1, "failure": 2}


class Reason(Enum):
    """The names are stored, in lower case. GitHub takes 140 characters of wording."""

    NOT_REVIEWED = "pending", Outcome.NOT_REVIEWED, "This commit has not been reviewed yet."
    DRAFTING = "pending", Outcome.WAITING, "The review is being drafted."
    WAITING = "pending", Outcome.WAITING, "The review waits for a lead."
    POSTING = "pending", Outcome.SIGNED, "The review is decided, and is being posted."
    NEEDS_SIGN_OFF = "pending", Outcome.WAITING, "This needs a lead's approval."
    SKIPPED_NEEDS_SIGN_OFF = "pending", Outcome.NOT_REVIEWED, "This was not reviewed, and needs a lead's approval."
    DRAFT_NEEDS_SIGN_OFF = "pending", Outcome.NOT_REVIEWED, "This needs a lead's approval once it is no draft."
    ASKED_AGAIN = "pending", Outcome.CHANGES_REQUESTED, "Changes were requested. A lead has been asked again."

    CLEAN = "success", Outcome.CLEAN, "The review found nothing to decide."
    NOTHING_NEW = "success", Outcome.CLEAN, "There is nothing new to decide. Earlier findings are still open."
    UNANALYSED = "success", Outcome.NOT_REVIEWED, "There is nothing to decide: no model or analyser could read this."
    UNCHECKED = "success", Outcome.CLEAN, "There is nothing to decide, but an analyser could not check some files."
    DECIDED_BY_RULES = "success", Outcome.CLEAN, "The team's rules decided every finding."
    DECIDED = "success", Outcome.SIGNED, "A lead has decided the review."
    APPROVED = "success", Outcome.SIGNED, "A lead approved this."
    OVERRIDDEN = "success", Outcome.OVERRIDDEN, "A senior let this through, with a reason on record."
    SKIPPED = "success", Outcome.NOT_REVIEWED, "Not reviewed: the repository's settings skip this."
    SKIPPED_DRAFT = "success", Outcome.NOT_REVIEWED, "Not reviewed: drafts are skipped."
    SKIPPED_BOT = "success", Outcome.NOT_REVIEWED, "Not reviewed: pull requests from bots are skipped."
    SKIPPED_UNLABELLED = "success", Outcome.NOT_REVIEWED, "Not reviewed: those without the label are skipped."
    SKIPPED_ON_REQUEST = "success", Outcome.NOT_REVIEWED, "Not reviewed: this is skipped unless someone asks."
    SKIPPED_INACTIVE = "success", Outcome.NOT_REVIEWED, "Not reviewed: all are skipped while reviews are switched off."
    SKIPPED_BACKLOG = "success", Outcome.NOT_REVIEWED, "Not reviewed: skipped, as it was open before reviews began."

    CHANGES_REQUESTED = "failure", Outcome.CHANGES_REQUESTED, "A lead requested changes."
    EXPIRED = "failure", Outcome.EXPIRED, "The review expired undecided. A lead must sign."
    FAILED = "failure", Outcome.FAILED, "The review failed. A lead must retry it or sign."
    UNREAD = "failure", Outcome.FAILED, "The model did not read all of this change. A lead must sign."
    WITHDRAWN = "failure", Outcome.NOT_REVIEWED, "The review was withdrawn. A lead must sign."

    def __init__(self, state: State, outcome: str, description: str) -> None:
        self.state, self.outcome, self.description = state, outcome, description

    @property
    def code(self) -> str:
        return self.name.lower()

    @classmethod
    def of(cls, code: str) -> "Reason":
        return cls[code.upper()]


# In these no approval waits, yet only a lead can open the gate.
AWAITING_SIGN_OFF = [Reason.NEEDS_SIGN_OFF.code, Reason.SKIPPED_NEEDS_SIGN_OFF.code]
SHUT_UNTIL_SIGNED = [each.code for each in (Reason.EXPIRED, Reason.FAILED, Reason.UNREAD, Reason.WITHDRAWN)]
