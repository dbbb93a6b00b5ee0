"""The deciding form of a review, which also takes the lead's own comments and verdict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from django.http import QueryDict
from django.urls import reverse

from agent.contract import SEVERITIES, Severity
from reviews.approvals.choices import Choice, tidy
from reviews.approvals.models import DecisionType
from reviews.approvals.state import proposal_states
from reviews.errors import Invalid
from reviews.hosts.protocol import Verdict
from reviews.pulls.contributors import why_cannot_approve
from reviews.pulls.models import Review
from reviews.pulls.rounds import VERDICT_LABELS, Round, rounds_of, verdict_after, verdict_given, verdict_of
from reviews.reviewing.comments import MAX_OWN_COMMENTS, OwnComment, Placer
from reviews.reviewing.signing import may_only_add, review_standing
from reviews.teams.models import Team, User
from reviews.web.deciding.cards import Card
from reviews.web.deciding.form import DecidingForm, Unsent
from reviews.web.deciding.places import plain_place, read_place
from reviews.web.review.contents import contents_of

VERDICT_KEYS = {Verdict.COMMENT: "", Verdict.APPROVE: "y", Verdict.REQUEST_CHANGES: "x"}


@dataclass
class OwnCard:
    """The fields of one comment that the lead is writing. The browser makes up its id."""

    id: str
    body: str = ""
    typed_place: str = ""
    severity: str = OwnComment.severity
    error: str = ""

    def comment(self) -> OwnComment:
        return OwnComment(self.body, read_place(self.typed_place), cast(Severity, self.severity))


class ReviewForm(DecidingForm):
    severities = SEVERITIES
    template_card = OwnCard("KEY")  # The browser copies this one, with another id.

    def __init__(self, user: User, review: Review, posted: QueryDict | None = None) -> None:
        self.contents = contents_of(review, user)
        if review.approval and not self.contents.other_approvals:  # Its only round was loaded with it.
            rounds = [Round(review.approval, proposal_states(review.approval))]
        else:
            rounds = rounds_of(review)
        super().__init__(user, review.repository.team_id, rounds, posted)
        self.review, self.placer = review, Placer(review)
        self.proposed_verdicts = [card for card in self.cards if card.is_mine and card.is_verdict]
        self.own = [card for card in map(self._own_card, self._own_ids()) if card.body.strip()]

    def _own_ids(self) -> list[str]:
        return [each for each in dict.fromkeys(self.posted.getlist("own")) if re.fullmatch(r"own\w{1,30}", each)]

    def _own_card(self, key: str) -> OwnCard:
        body, place, severity = (tidy(self.posted.get(f"{name}-{key}", "")) for name in ("body", "place", "severity"))
        return OwnCard(key, body, place, severity or OwnComment.severity)

    @property
    def blank_card(self) -> OwnCard:
        """One more comment, for a browser without JavaScript."""
        taken = set(self._own_ids())
        return OwnCard(next(key for number in range(len(taken) + 1) if (key := f"own{number}") not in taken))

    @cached_property
    def cannot_approve(self) -> str:
        """Why this lead may comment and request changes, and no more."""
        return why_cannot_approve(self.user, self.review.pull) if self.is_owner else ""

    @cached_property
    def only_adds(self) -> bool:
        """Whether they may decide no draft, so that what they sign goes out by itself."""
        return self.is_owner and may_only_add(self.user, self.review)

    @cached_property
    def signs_afresh(self) -> bool:
        """Whether this person has nothing to decide in the review, and may still sign its commit."""
        review = self.review
        if not self.is_owner or not review.is_at_head or review.status == Review.Status.STALE or review.diff_purged:
            return False
        if self.mine or self.proposed_verdicts:
            return False
        if review.is_under_way and review.status != Review.Status.POSTING:
            return self.only_adds and review.checks is not None
        return True

    @property
    def joins_round(self) -> bool:
        """Whether what they sign is posted together with what others sign here."""
        return self.is_pending and not self.signs_afresh

    @property
    def team(self) -> Team:
        return self.review.repository.team

    @property
    def has_bar(self) -> bool:
        return bool(self.mine or self.proposed_verdicts or self.signs_afresh)

    @property
    def may_add(self) -> bool:
        """Whether the form takes comments and a verdict. A round that is a question does not."""
        return self.has_bar and not any(card.is_question for card in self.mine)

    @property
    def action(self) -> str:
        if self.approval and not self.signs_afresh:
            return self.approval.get_absolute_url()
        return reverse("web:sign", args=[self.review.pk])

    @property
    def standing(self) -> str:
        return review_standing(self.review, self.rounds)

    def _posted_after(self, verdict: Verdict) -> Verdict:
        if not self.review.takes_verdicts:
            return Verdict.COMMENT
        return verdict_after(self.rounds, self.user.pk, verdict) if self.joins_round else verdict

    @cached_property
    def offered_verdicts(self) -> list[Verdict]:
        """Only those that would be posted as chosen, given what is signed already."""
        allowed = (each for each in VERDICT_KEYS if each != Verdict.APPROVE or not self.cannot_approve)
        return [each for each in allowed if self._posted_after(each) == each]

    @property
    def resting_verdict(self) -> str:
        """Beside drafts, what is posted if this person adds none. Anywhere else the verdict is the decision."""
        return self._posted_after(Verdict.COMMENT) if self.mine and not self.proposed_verdicts else ""

    @property
    def chosen_verdict(self) -> str:
        asked = self.posted.get("verdict", "")
        return asked if asked in self.offered_verdicts else self.resting_verdict

    @property
    def verdict_options(self) -> list[tuple[str, str, str]]:
        return [(each.value, VERDICT_LABELS[each], VERDICT_KEYS[each]) for each in self.offered_verdicts]

    @property
    def verdict_note(self) -> str:
        """Says why a verdict is not on offer, or that an approval has to be given again."""
        if not self.review.takes_verdicts:
            return f"The pull request is {self.review.pull.state}, so only comments are posted."
        given = self.joins_round and (verdict_given(self.rounds[-1]) or verdict_of(self.rounds))
        if not given or given.verdict == Verdict.COMMENT:
            return "You can comment or request changes, but not approve." if self.cannot_approve else ""
        signed = f"{given.state.closed_by[0].decided_by} signed “{VERDICT_LABELS[given.verdict]}”"
        if Verdict.COMMENT in self.offered_verdicts:
            return f"{signed} in an earlier round. It is posted only if it is chosen again."
        others = [VERDICT_LABELS[each] for each in self.offered_verdicts if each != given.verdict]
        return f"{signed}, and that is posted{f' unless you choose {others[0]}' if others else ''}."

    @property
    def signed_verdict(self) -> str:
        given = verdict_of(self.rounds)
        return VERDICT_LABELS[given.verdict] if given else ""

    def verdict(self) -> Verdict:
        """The verdict that this person signs. One that stands already, and that they left alone, is not theirs."""
        asked = self.posted.get("verdict") or self.resting_verdict
        if asked in VERDICT_KEYS and asked not in self.offered_verdicts:
            raise Invalid(f"“{VERDICT_LABELS[Verdict(asked)]}” would not be posted. {self.verdict_note}")
        if not asked and self.own and not self.proposed_verdicts:
            return Verdict.COMMENT
        if asked not in VERDICT_KEYS:
            raise Invalid("Choose a verdict.")
        return Verdict.COMMENT if asked == self.resting_verdict else Verdict(asked)

    def adds_nothing_to(self, choices: Sequence[Choice]) -> bool:
        """Whether these choices are the whole decision, which then needs neither the diff nor the changed paths."""
        if not choices or self.own or any(each.type == DecisionType.EDIT for each in choices):
            return False
        return not any(card.is_verdict for card in self.cards) and self.verdict() == Verdict.COMMENT

    def comments(self) -> list[OwnComment]:
        """Reads the lead's own comments. Marks each that cannot be posted with the reason, and raises Invalid."""
        if len(self.own) > MAX_OWN_COMMENTS:
            raise Invalid(f"You can add at most {MAX_OWN_COMMENTS} comments at once.")
        for card in self.own:
            try:
                self.placer.own_draft(card.comment())
            except Invalid as error:
                card.error = error.detail
        if error_text := next((card.error for card in self.own if card.error), ""):
            raise Invalid(error_text)
        return [card.comment() for card in self.own]

    def _choice_of(self, card: Card) -> Choice:
        choice = card.choice()
        if choice.details:
            self.placer.changed_details(card.proposal, choice.details)
        return choice

    @property
    def has_field_errors(self) -> bool:
        return super().has_field_errors or any(card.error for card in self.own)

    @property
    def unsent(self) -> list[Unsent]:
        homeless = [
            Unsent(None, card.body, where=card.typed_place, severity=card.severity)
            for card in self.own
            if not self.may_add and (plain_place(card.typed_place), card.body.strip()) not in self.sent_comments
        ]
        return super().unsent + homeless
