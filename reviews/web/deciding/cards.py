"""One proposal as a page shows it: its state, and what this person has filled in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.http import QueryDict
from django.utils.safestring import SafeString

from agent.contract import rule_key
from reviews.approvals.choices import Choice, check_choice, edited_args, tidy
from reviews.approvals.models import Approval, Decision, DecisionType, Kind, Reason
from reviews.approvals.state import ProposalState
from reviews.errors import Invalid
from reviews.repositories.lessons import MAX_LESSON_CHARS
from reviews.repositories.muting import can_be_muted
from reviews.threads.models import Consultation
from reviews.web.deciding.arguments import Argument, arguments_of, read_arguments
from reviews.web.deciding.places import place_text, read_place
from reviews.web.markdown import render_markdown

SEND_BACK = "send_back"
OPTIONS = {
    "approve": ("Approve", "a"),
    "edit": ("Edit", "e"),
    "respond": ("Answer", "m"),
    "reject": ("Reject", "r"),
    SEND_BACK: ("Send back", "b"),
}
OUTCOMES = {"approve": "Approved", "edit": "Edited", "reject": "Rejected", "respond": "Answered"}


@dataclass
class Card:
    state: ProposalState
    approval: Approval
    posted: QueryDict
    is_mine: bool = False  # This person can decide it now.
    why_not: str = ""
    is_earlier: bool = False  # Of a round before the newest.
    has_one_field: bool = False
    is_forgotten: bool = False  # Its text was erased, so the browser drops any edit of it too.
    error: str = ""
    replaced: Sequence[str] = field(default_factory=list)  # The lines of code that it is about.
    too_long: set[str] = field(default_factory=set)  # The fields that the form has no room for.
    consultations: list[Consultation] = field(default_factory=list)  # What this person asked the model about it.

    reasons = Reason.choices

    def __post_init__(self) -> None:
        self.proposal = self.state.proposal
        self.id = str(self.proposal.pk)
        self.details = self.proposal.details
        self.is_question = self.proposal.is_question
        self.is_comment = self.proposal.kind == Kind.COMMENT
        self.is_verdict = self.proposal.kind == Kind.VERDICT
        self.anchor = self.proposal.anchor
        self.chosen = self.value("choice")
        self.reason = self.value("reason")
        self.message = self.value("message")
        self.is_lesson = bool(self.value("lesson")) and self.chosen == DecisionType.REJECT

    def value(self, name: str, default: str = "") -> str:
        return tidy(self.posted.get(f"{name}-{self.id}", default))

    @cached_property
    def options(self) -> dict[str, tuple[str, str]]:
        """Each choice on offer, with its label and its key."""
        allowed = set(self.proposal.allowed_decisions)
        if self.proposal.can_redraft and DecisionType.REJECT in allowed:
            allowed.add(SEND_BACK)
        if self.proposal.draft.erased:
            allowed -= {DecisionType.APPROVE, DecisionType.EDIT}
        labels = OPTIONS | ({"reject": ("Decline", "r")} if self.is_question else {})
        return {kind: label for kind, label in labels.items() if kind in allowed}

    @cached_property
    def rule(self) -> tuple[str, str] | None:
        """The analyser's rule that found this, if it is one that can be muted."""
        source, rule = self.proposal.source, self.details.get("category", "")
        return rule_key(source, rule) if self.is_comment and can_be_muted(source, rule) else None

    @property
    def keyed_reasons(self) -> list[tuple[int, str, str]]:
        """The reasons for rejecting, each with its key. Only a comment can be a nit."""
        numbered = enumerate(self.reasons, 1)
        return [(key, value, label) for key, (value, label) in numbered if self.is_comment or value != Reason.NIT]

    @property
    def lines(self) -> str:
        return self.anchor.lines_label if self.anchor else ""

    @property
    def place(self) -> str:
        if self.anchor:
            return f"{self.anchor.path}, {self.lines}"
        names: dict[str, str] = {Kind.COMMENT: "Summary", Kind.QUESTION: "Question", Kind.VERDICT: "Verdict"}
        return names.get(self.proposal.kind, self.proposal.tool)

    @property
    def drafted_place(self) -> str:
        return place_text(self.anchor)

    @property
    def typed_place(self) -> str:
        return self.value("place", self.drafted_place)

    @property
    def severity(self) -> str:
        return self.value("severity", self.details.get("severity", ""))

    @property
    def changed_details(self) -> dict[str, Any]:
        """The new place and severity that the form asks for, if any."""
        details: dict[str, Any] = {}
        if self.is_comment and self.typed_place != self.drafted_place:
            details["place"] = read_place(self.typed_place)
        if self.is_comment and self.severity != self.details.get("severity", ""):
            details["severity"] = self.severity
        return details

    @property
    def earlier_details(self) -> str:
        """Says where the comment was drafted and how severe it was, if an edit has changed either."""
        first, said = self.state.original, []
        if first.anchor != self.anchor:
            said.append(f"Moved from {place_text(first.anchor) or 'the summary'}.")
        if first.details.get("severity") != self.details.get("severity"):
            said.append(f"Its severity was {first.details['severity']}.")
        return " ".join(said)

    @property
    def match(self) -> str:
        """A key that one source's drafts on the same code share, in any review of the pull request."""
        fingerprint = self.proposal.fingerprint
        return f"{self.proposal.source} {self.anchor.path} {fingerprint}" if fingerprint and self.anchor else ""

    @property
    def outcome(self) -> str:
        if self.state.sent_back:
            return "Sent back"
        if self.is_question and self.state.outcome == DecisionType.REJECT:
            return "Declined"
        if self.state.outcome == DecisionType.APPROVE and self.proposal.is_by_lead:
            return "Added"
        return OUTCOMES.get(self.state.outcome or "", "")

    @property
    def history(self) -> list[tuple[Decision, str, bool]]:
        """Each decision, the words for it, and whether it is a signature that a later edit made void."""
        void = self.state.voided
        return [(each, self._verb(each), each in void) for each in self.state.decisions]

    def _verb(self, decision: Decision) -> str:
        if decision.redraft:
            return "sent this back"
        is_first_signature = decision == self.state.decisions[0] and decision.type == DecisionType.APPROVE
        if is_first_signature and self.proposal.is_by_lead:
            return "signed this"
        return f"{OUTCOMES[decision.type].lower()} this"

    @property
    def was_edited(self) -> bool:
        return self.text != self.state.original.draft.body

    @property
    def text(self) -> str:
        return (self.state.final or self.proposal.draft).body

    @property
    def body(self) -> str:
        return self.value("body", self.text)

    @cached_property
    def html(self) -> SafeString:
        return render_markdown(self.text, self.replaced)

    @property
    def preview(self) -> SafeString:
        return self.html if self.body == self.text else render_markdown(self.body, self.replaced)

    @cached_property
    def arguments(self) -> list[Argument]:
        args = self.state.final_args
        fields = arguments_of(f"arg-{self.id}", args, self.proposal.schema, as_one=self.has_one_field)
        for each in fields:
            each.typed = self.posted.get(each.field)
        return fields

    @property
    def prefilled(self) -> dict[str, str]:
        """The initial value of each field of an edit, by name."""
        if DecisionType.EDIT not in self.options:
            return {}
        return {"body": self.text} if self.proposal.text_arg else {each.field: each.shown for each in self.arguments}

    @property
    def written(self) -> str:
        """All that this person typed here, as one text."""
        return "\n".join(label + text for _, label, text in self.typed)

    @property
    def typed(self) -> list[tuple[str, str, str]]:
        """The kind, label and text of each field that this person typed in, whichever option is chosen."""
        if not self.posted:
            return []
        found = []
        if not self.proposal.text_arg:
            drafted = arguments_of(f"arg-{self.id}", self.proposal.args, None, as_one=self.has_one_field)
            for each in drafted:
                if (text := tidy(self.posted.get(each.field, each.shown))) != tidy(each.shown):
                    found.append(("arg", f"{each.label}: ", text))
        elif self.body not in (self.text, self.proposal.draft.body):
            found.append(("body", "", self.body))
        return [each for each in [*found, ("message", "", self.message)] if each[2].strip()]

    def sent_by(self, user_id: int) -> list[str]:
        """The texts that this person's stored decisions on the card hold, as they would stand in its fields."""
        found = []
        for decision in self.state.decisions:
            if decision.user_id != user_id:
                continue
            if decision.message:
                found.append(decision.message.body)
            if decision.final and (decision.type == DecisionType.EDIT or self.proposal.is_by_lead):
                if self.proposal.text_arg:
                    found.append(decision.final.body)
                else:
                    args = self.proposal.args_with(decision.final)
                    found += [each.shown for each in arguments_of("", args, None, as_one=self.has_one_field)]
        return found

    def choice(self) -> Choice:
        """Reads the chosen option from the form, and ignores the fields of the others."""
        if self.chosen == DecisionType.RESPOND and not self.message.strip():
            raise Invalid("Write your answer, or choose something else.")
        if self.chosen == DecisionType.EDIT:
            name = self.proposal.text_arg
            if name and not self.body.strip():
                raise Invalid("The comment is empty. Write it, or reject the draft.")
            args = {name: self.body} if name else read_arguments(self.arguments)
            choice = Choice(self.id, self.chosen, args=args, details=self.changed_details or None)
            edited_args(choice.args, self.proposal)
        elif self.chosen == SEND_BACK:
            if not self.message.strip():
                raise Invalid("Tell the model what to change.")
            choice = Choice(self.id, DecisionType.REJECT, message=self.message, redraft=True)
        elif self.chosen == DecisionType.REJECT:
            if self.is_lesson and not 0 < len(self.message.strip()) <= MAX_LESSON_CHARS:
                raise Invalid(f"Write the lesson in the note, in at most {MAX_LESSON_CHARS:,} characters.")
            choice = Choice(self.id, self.chosen, message=self.message, reason=self.reason)
        elif self.chosen:
            choice = Choice(self.id, self.chosen, message=self.message if self.chosen == DecisionType.RESPOND else "")
        else:
            raise Invalid("Choose what to do with this.")
        check_choice(choice, self.proposal)
        return choice
