"""The cards of every round of one thread, and the choices posted for them."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from django.http import QueryDict

from reviews.approvals import rights
from reviews.approvals.choices import Choice
from reviews.approvals.models import Approval, Kind
from reviews.approvals.state import deciders
from reviews.errors import Invalid, Refusal
from reviews.pulls.models import Review
from reviews.pulls.rounds import Round, standing_of
from reviews.replies.consultations import consultations_of, why_cannot_consult
from reviews.teams.access import role_in
from reviews.teams.models import OWNER_ROLES, Role, Team, User
from reviews.teams.passkeys import keyring_of
from reviews.threads.models import Consultation
from reviews.web.deciding.cards import Card

MAX_ARGUMENT_FIELDS = 400  # Django reads at most 1,000 fields of a form. Past this, each action has one JSON field.
MAX_PREFILLED_BYTES = 2_000_000  # Django reads at most 2.5 MB of a form, and what is typed needs room.
PLAIN_WORDS = {
    "changed": "This changed after you opened it. Read it again, then submit.",
    "expired": "Time ran out before you submitted.",
    "stale": "The pull request changed before you submitted.",
    "cancelled": "This was withdrawn or closed before you submitted.",
}


@dataclass(frozen=True)
class Unsent:
    """Text that this person wrote for a proposal and that was not posted."""

    card: Card | None  # None for a comment of their own that was never stored.
    text: str
    kind: str = "body"  # The field that it was typed in: body, message or arg.
    id: str = ""  # Set where it is stored on the server, so that a browser can remember that it was discarded.
    where: str = ""  # Its place, as a person types it.
    severity: str = ""
    review: str = ""  # The id of the review whose diff that place is in, if not this one.


class DecidingForm:
    card_class = Card

    def __init__(self, user: User, team_id: int, rounds: Sequence[Round], posted: QueryDict | None = None) -> None:
        self.user, self.role = user, role_in(user, team_id)
        self.is_owner = self.role in OWNER_ROLES
        self.rounds = rounds
        self.posted = QueryDict() if posted is None else posted
        self.approval = rounds[-1].approval if rounds else None
        self.is_pending = bool(self.approval and self.approval.is_pending)
        self.barred = rights.why_barred(user, self.role, self.approval) if self.approval and self.is_pending else None
        self.cards = [card for each in rounds for card in self._cards_of(each)]
        self.mine = [card for card in self.cards if card.is_mine and not card.is_verdict]
        self.problem = ""
        self._leave_out_long_fields()

    def _leave_out_long_fields(self) -> None:
        """Leaves the longest fields out of a form that would be too large to send. They keep their text."""
        fields = [(_most_bytes_sent(text), name, card) for card in self.mine for name, text in card.prefilled.items()]
        room = MAX_PREFILLED_BYTES
        for size, name, card in sorted(fields, key=itemgetter(0)):
            room -= size
            if room < 0:
                card.too_long.add(name)

    def _cards_of(self, round_: Round) -> list[Card]:
        approval, states = round_.approval, round_.states
        mine = {each.proposal.pk for each in rights.decidable(self.user, self.role, approval, states)}
        is_crowded = sum(len(each.proposal.args) for each in states) > MAX_ARGUMENT_FIELDS
        is_live = approval.is_pending and not self.barred
        return [
            self.card_class(
                each,
                approval,
                self.posted,
                is_mine=each.proposal.pk in mine,
                why_not=(is_live and each.is_open and rights.why_not(self.user, self.role, each)) or "",
                is_earlier=approval != self.approval,
                has_one_field=is_crowded,
                is_forgotten=each.proposal.draft.erased,
            )
            for each in states
        ]

    def choices(self) -> list[Choice]:
        """Reads every card's choice. Marks each card that cannot be read with the reason, and raises Invalid."""
        found = []
        for card in self.cards:
            try:
                if (card.is_mine or card.chosen) and not card.is_verdict:
                    found.append(self._choice_of(card))
            except Invalid as error:
                card.error = error.detail
        if errors := [card.error for card in self.cards if card.error]:
            raise Invalid(errors[0] if len(errors) == 1 else f"{len(errors)} choices are missing or need mending.")
        return found

    def _choice_of(self, card: Card) -> Choice:
        return card.choice()

    @property
    def standing(self) -> str:
        """When this changes on an open page, the browser signs nothing until the person has acknowledged that."""
        return standing_of(self.rounds)

    @property
    def has_bar(self) -> bool:
        """Whether there is anything for this person to submit."""
        return bool(self.mine)

    @cached_property
    def needs_passkey(self) -> bool:
        """Whether submitting is sure to ask for one. A rule may also ask for one for an edit or a new comment."""
        if not self.has_bar:
            return False
        by_rule = any(card.is_mine and card.proposal.policy.get("passkey") for card in self.cards)
        return by_rule or bool(self.team and self.team.require_passkey)

    @property
    def team(self) -> Team | None:
        return self.approval.team if self.approval else None

    @property
    def lacks_passkey(self) -> bool:
        return self.needs_passkey and not keyring_of(self.user).usable_by(self.user.pk)

    @property
    def passkey_signers(self) -> list[str]:
        decisions = (each for state in self.rounds[-1].states for each in state.decisions) if self.rounds else ()
        return list(dict.fromkeys(each.decided_by for each in decisions if each.passkey))

    @property
    def has_field_errors(self) -> bool:
        return any(card.error for card in self.cards)

    @property
    def deciders(self) -> list[str]:
        return deciders(state for each in self.rounds for state in each.states)

    @property
    def round_number(self) -> int:
        """How many times drafts were put before people. A question or a sign-off is not a round."""
        return sum(each.approval.kind == Kind.COMMENT for each in self.rounds)

    @property
    def tally(self) -> str:
        """The outcomes over all rounds. Questions count only where there was nothing else."""
        counted = [card for card in self.cards if card.is_comment] or [
            card for card in self.cards if not card.is_verdict
        ]
        counts = Counter(card.outcome.lower() for card in counted if card.outcome)
        return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())

    @cached_property
    def sent(self) -> set[str]:
        """The texts of this person's that are stored. Whatever else they typed has not been sent."""
        return {text.strip() for card in self.cards for text in card.sent_by(self.user.pk)}

    @cached_property
    def sent_comments(self) -> set[tuple[str, str]]:
        """The place and text of each of those that is on a comment. The same words may be meant for other lines too."""
        comments = (card for card in self.cards if card.is_comment)
        return {(card.drafted_place, text.strip()) for card in comments for text in card.sent_by(self.user.pk)}

    @property
    def sent_json(self) -> str:
        return json.dumps({"texts": sorted(self.sent), "comments": sorted(self.sent_comments)}, ensure_ascii=False)

    @property
    def unsent(self) -> list[Unsent]:
        """What the posted form holds for cards that this person can no longer decide."""
        return [
            Unsent(card, label + text, kind, where=card.typed_place, severity=card.severity)
            for card in self.cards
            if not (card.is_mine or card.is_forgotten)
            for kind, label, text in card.typed
            if text.strip() not in self.sent
        ]

    def refuse(self, refusal: Refusal) -> None:
        """Sets the problem that the page shows. The API's wording speaks of approvals and proposals."""
        self.problem = PLAIN_WORDS.get(refusal.code, refusal.detail)
        if refusal.code == "already_decided" and self.posted.get("digest") and not self.is_pending:
            self.problem = f"Already decided by {' and '.join(self.deciders)}."

    @property
    def assignable(self) -> list[str]:
        if not (self.approval and self.is_pending and self.role == Role.SENIOR):
            return []
        owners = self.approval.team.memberships.filter(role__in=OWNER_ROLES, user__is_active=True)
        users = (each.user for each in owners.select_related("user").order_by("user__username"))
        return [user.username for user in users if not rights.is_barred_author(user, self.approval)]

    @property
    def decision_count(self) -> int:
        return sum(len(card.state.decisions) for card in self.cards)


def _most_bytes_sent(text: str) -> int:
    """Each byte may be percent-encoded, and each line feed gains a carriage return."""
    return 3 * (len(text.encode()) + text.count("\n"))


def version_of(approval: Approval | None, decision_count: int, *more: object) -> str:
    """A hash that changes whenever a page that shows this approval should be drawn again."""
    facts = approval and (approval.pk, approval.status, approval.digest, approval.assignee_id, approval.escalated_at)
    return hashlib.sha256(repr((facts, decision_count, more)).encode()).hexdigest()[:16]


def consultation_context(review: Review, form: DecidingForm, *, has_asked: bool = True) -> dict[str, object]:
    if not form.is_owner or why_cannot_consult(review):
        return {}
    asked = consultations_of(review.pk, form.user.pk) if has_asked else ()
    return {"may_consult": True, "consultations": place_consultations(asked, form.cards)}


def place_consultations(asked: Iterable[Consultation], cards: Sequence[Card]) -> list[Consultation]:
    """Adds each to its draft's card. Returns those that have no card, and do not belong on a reply's page."""
    by_proposal = {proposal.pk: card for card in cards for proposal in (card.state.original, card.proposal)}
    others = []
    for each in asked:
        if each.proposal_id and (card := by_proposal.get(each.proposal_id)):
            card.consultations.append(each)
        elif not each.reply_approval_id:
            others.append(each)
    return others
