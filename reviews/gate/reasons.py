"""What a gate's status can say, with whose turn it then is, and the outcome of a merge at that moment."""

from enum import Enum
from typing import Literal

from reviews.pulls.models import Merge

Outcome = Merge.Outcome
State = Literal["pending", "success", "failure"]
Turn = Literal["lead", "author", "portal", ""]
STRICTNESS: dict[str, int] = {"success": 0, "pending": 1, "failure": 2}


class Reason(Enum):
    """The names are stored, in lower case. GitHub takes 140 characters, which must leave room for the signatures."""

    DRAFT = "pending", "author", Outcome.NOT_REVIEWED, "This is a draft, and waits for its author."
    WITH_AUTHOR = (
        "pending",
        "author",
        Outcome.NOT_REVIEWED,
        "Unsigned drafts are ready for the author. The command countersign findings prints them.",
    )
    EXAMINING = "pending", "portal", Outcome.NOT_REVIEWED, "Countersign is finding out what changed, and who did it."
    DRAFTING = "pending", "portal", Outcome.WAITING, "The review is being drafted."
    POSTING = "pending", "portal", Outcome.WAITING, "The review is decided, and is being posted."
    WAITING = "pending", "lead", Outcome.WAITING, "The review waits for a lead."
    ASKED_AGAIN = "pending", "lead", Outcome.CHANGES_REQUESTED, "Changes were requested. A lead has been asked again."
    FINDINGS_OWED = "pending", "lead", Outcome.WAITING, "Serious findings of an earlier review wait for a lead."
    FINDINGS_OPEN = "pending", "author", Outcome.WAITING, "Serious findings wait for the author, or for an approval."
    NEEDS_SIGN_OFF = "pending", "lead", Outcome.WAITING, "This needs a lead's approval."
    NEEDS_OWNERS = "pending", "lead", Outcome.WAITING, "This needs the approval of its code owners."
    STEERS_REVIEWS = "pending", "lead", Outcome.WAITING, "This changes how reviews work, and needs a lead's approval."
    CODE_UNREAD = "pending", "lead", Outcome.NOT_REVIEWED, "Some code went unread, so this needs a lead's approval."
    NOT_REVIEWED = "pending", "lead", Outcome.NOT_REVIEWED, "This was not reviewed, and needs a lead's approval."

    CHANGES_REQUESTED = (
        "failure",
        "author",
        Outcome.CHANGES_REQUESTED,
        "A lead requested changes. It is the author's turn.",
    )
    REDRAFTING = "failure", "portal", Outcome.CHANGES_REQUESTED, "Changes were requested. A review is being drafted."
    LOOK_AGAIN = "failure", "lead", Outcome.CHANGES_REQUESTED, "Changes were requested. A lead must look again."
    EXPIRED = "failure", "lead", Outcome.EXPIRED, "The review expired undecided. A lead must sign."
    FAILED = "failure", "lead", Outcome.FAILED, "The review failed. A lead must retry it or approve."
    UNREAD = "failure", "lead", Outcome.FAILED, "The model did not read all of this change. A lead must sign."
    WITHDRAWN = "failure", "lead", Outcome.NOT_REVIEWED, "The review was withdrawn. A lead must ask again or approve."

    APPROVED = "success", "", Outcome.SIGNED, "A lead approved this."
    CARRIED = "success", "", Outcome.SIGNED, "A lead approved the same change, in an earlier revision."
    EXEMPT = "success", "", Outcome.BY_POLICY, "A rule of the team lets this merge without an approval."
    OVERRIDDEN = "success", "", Outcome.OVERRIDDEN, "A senior let this through, with a reason on record."
    DECIDED = "success", "", Outcome.DECIDED, "A lead has decided the review."
    DECIDED_BY_RULES = "success", "", Outcome.CLEAN, "The team's rules decided every finding."
    CLEAN = "success", "", Outcome.CLEAN, "The review found nothing to decide."
    NOTHING_NEW = "success", "", Outcome.CLEAN, "There is nothing new to decide. Earlier findings are still open."
    NO_CODE = "success", "", Outcome.CLEAN, "There is nothing to decide: no code changed."
    UNCHECKED = "success", "", Outcome.CLEAN, "There is nothing to decide, but an analyser could not check some files."
    SKIPPED_UNLABELLED = "success", "", Outcome.NOT_REVIEWED, "Not reviewed: those without the label are skipped."
    SKIPPED_ON_REQUEST = "success", "", Outcome.NOT_REVIEWED, "Not reviewed: this is skipped unless someone asks."

    def __init__(self, state: State, turn: Turn, outcome: str, description: str) -> None:
        self.state, self.turn, self.outcome, self.description = state, turn, outcome, description

    @property
    def code(self) -> str:
        return self.name.lower()

    @classmethod
    def of(cls, code: str) -> "Reason":
        return cls[code.upper()]


# In these no approval is pending, so the inbox lists the gate itself.
LEADS_TURN = [each.code for each in Reason if each.turn == "lead" and each not in (Reason.WAITING, Reason.ASKED_AGAIN)]
AUTHORS_TURN = [each.code for each in Reason if each.turn == "author"]
