"""What goes in and out for approvals and decisions."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request

from agent.contract import SEVERITIES
from reviews.approvals.choices import Choice
from reviews.approvals.models import Approval, DecisionType, Kind, Reason
from reviews.approvals.rights import decidable
from reviews.approvals.state import ProposalState, deciders, proposal_states_by_approval
from reviews.durations import format_duration, parse_duration
from reviews.hosts.protocol import Verdict
from reviews.outside.payloads import plain_json
from reviews.outside.submissions import resume_value
from reviews.pulls.access import all_reviews
from reviews.pulls.contributors import is_opener
from reviews.pulls.drafts import citations_in, finding_of
from reviews.reviewing.comments import MAX_OWN_COMMENTS, OwnComment, Place
from reviews.teams.access import roles_of
from reviews.teams.models import OWNER_ROLES, Agent, User
from reviews.text import clean

APPROVAL_STATUSES = Approval.Status.values


def valid_body(shape: type[serializers.Serializer], request: Request) -> dict[str, Any]:
    body = shape(data=request.data)
    body.is_valid(raise_exception=True)
    return body.validated_data


class TextField(serializers.CharField):
    """DRF would turn a number into text without a word."""

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(clean(data))


class LengthOfTimeField(TextField):
    def run_validation(self, data: Any = serializers.empty) -> Any:
        text = super().run_validation(data)
        return parse_duration(text) if text else None

    def to_representation(self, value: timedelta) -> str:  # type: ignore[override]
        return format_duration(value)


class AnyCaseChoiceField(serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(str(data).strip().lower())


class StrictSerializer(serializers.Serializer):
    """Refuses a field that it does not know. Dropping one would sign something other than what the caller meant."""

    noun = ""

    def to_internal_value(self, data: Any) -> Any:
        fields = super().to_internal_value(data)
        if unknown := sorted(data.keys() - self.fields.keys()):
            raise serializers.ValidationError({unknown[0][:100]: f"{self.noun} has no such field."})
        return self.build({name: value for name, value in fields.items() if value is not None})

    def build(self, given: dict[str, Any]) -> Any:
        return given


class PlaceSerializer(StrictSerializer):
    noun = "A place"
    path = TextField(required=False, allow_null=True, max_length=4096, trim_whitespace=False)
    line = serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=2**31)
    start_line = serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=2**31)
    side = serializers.ChoiceField(["new", "old"], required=False, allow_null=True)

    def build(self, given: dict[str, Any]) -> Any:
        return Place(**given)


class OwnCommentSerializer(PlaceSerializer):
    noun = "A comment"
    body = TextField(trim_whitespace=False)
    severity = serializers.ChoiceField(SEVERITIES, required=False, allow_null=True)

    def build(self, given: dict[str, Any]) -> Any:
        rest = {name: given.pop(name) for name in ("body", "severity") if name in given}
        return OwnComment(place=Place(**given), **rest)


class ChoiceSerializer(StrictSerializer):
    noun = "A decision"
    proposal = serializers.UUIDField()
    type = serializers.ChoiceField(DecisionType.values)
    args = serializers.DictField(required=False, allow_null=True, help_text="For an edit: the changed arguments.")
    message = TextField(required=False, allow_blank=True, allow_null=True)
    reason = serializers.ChoiceField(Reason.values, required=False, allow_blank=True, allow_null=True)
    redraft = serializers.BooleanField(required=False, allow_null=True)
    place = PlaceSerializer(required=False, allow_null=True, help_text="For an edit: new lines, or {} for the summary.")
    severity = serializers.ChoiceField(SEVERITIES, required=False, allow_null=True, help_text="For an edit.")

    def validate_args(self, args: Any) -> Any:
        return plain_json(args, "args")

    def build(self, given: dict[str, Any]) -> Choice:
        details: dict[str, Any] = {name: given.pop(name) for name in ("place", "severity") if name in given}
        return Choice(str(given.pop("proposal")), **given, details=details or None)


class VerdictField(serializers.ChoiceField):
    def __init__(self, **options: Any) -> None:
        super().__init__([each.value for each in Verdict], **options)

    def to_internal_value(self, data: Any) -> Verdict:
        return Verdict(super().to_internal_value(data))


def own_comments() -> serializers.ListField:
    return serializers.ListField(
        child=OwnCommentSerializer(),
        required=False,
        allow_null=True,
        max_length=MAX_OWN_COMMENTS,
        help_text="The caller's own. One with no path and line goes in the summary.",
    )


class DecisionsSerializer(serializers.Serializer):
    digest = TextField(max_length=200)
    decisions = serializers.ListField(child=ChoiceSerializer(), max_length=1000)
    comments = own_comments()
    verdict = VerdictField(required=False, allow_null=True, help_text="The default is comment.")


class CitationSerializer(serializers.Serializer):
    path = serializers.CharField(allow_blank=True)
    line = serializers.IntegerField(allow_null=True, help_text="The first.")
    text = serializers.CharField(
        allow_blank=True,
        help_text="The commit's own lines, or what the model claimed if they were not found. Empty for most viewers.",
    )
    side = serializers.CharField(help_text="new, or old for lines that the change removes.")
    is_found = serializers.BooleanField()
    is_unchecked = serializers.BooleanField(help_text="It was not looked for, since the review quotes too many files.")


class CitingSerializer(serializers.Serializer):
    evidence = CitationSerializer(many=True, help_text="The lines that it quotes.")
    also = CitationSerializer(many=True, help_text="Other places that it names.")
    support = serializers.CharField(
        allow_blank=True,
        help_text="checked (every quote was found), unchecked, wrong or missing. Empty if erased or not a model's.",
    )


class ProposalSerializer(CitingSerializer):
    id = serializers.UUIDField()
    tool = serializers.CharField()
    args = serializers.DictField()
    source = serializers.CharField()  # type: ignore[assignment]
    why = serializers.CharField(allow_blank=True)
    allowed_decisions = serializers.ListField(child=serializers.ChoiceField(DecisionType.values))
    can_redraft = serializers.BooleanField()
    can_decide = serializers.BooleanField(help_text="Whether the caller's decisions must include it.")
    signers_needed = serializers.IntegerField()
    needs_senior = serializers.BooleanField()
    signed_by = serializers.ListField(child=serializers.CharField())
    policy = serializers.DictField()
    outcome = serializers.CharField(allow_null=True, help_text="Null while it is open.")
    final_args = serializers.DictField(allow_null=True)
    decided_by = serializers.ListField(child=serializers.CharField())


class ApprovalSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    status = serializers.ChoiceField(APPROVAL_STATUSES)
    title = serializers.CharField(allow_blank=True)
    team = serializers.CharField()
    review = serializers.UUIDField(allow_null=True)
    agent = serializers.CharField(allow_null=True)
    assignee = serializers.CharField(allow_null=True)
    routed_to = serializers.ListField(child=serializers.CharField(), help_text="Its code owners, or their deputies.")
    digest = serializers.CharField()
    url = serializers.CharField()
    created_at = serializers.DateTimeField()
    expires_at = serializers.DateTimeField(help_text="It means nothing while the status is unasked.")
    settled_at = serializers.DateTimeField(allow_null=True)
    proposals = ProposalSerializer(many=True)
    resume = serializers.DictField(allow_null=True, help_text="For an outside agent, once it is settled.")
    decided_by = serializers.CharField(allow_null=True, help_text="Everyone who decided, separated by commas.")


def describe_all(approvals: Sequence[Approval], caller: User | Agent) -> list[dict[str, Any]]:
    states = proposal_states_by_approval([approval.pk for approval in approvals])
    quoting = [each for each in approvals if any(state.proposal.citations_id for state in states[each.pk])]
    needs_roles = quoting or any(each.is_pending for each in approvals)
    roles = roles_of(caller) if isinstance(caller, User) and needs_roles else {}
    routed = User.objects.filter(pk__in={pk for each in approvals for pk in each.routed_to})
    names = dict(routed.values_list("pk", "username"))
    own = _opened_by(caller, [each.thread for each in quoting if roles.get(each.team_id) not in OWNER_ROLES])
    described = []
    for approval in approvals:
        its, role = states[approval.pk], roles.get(approval.team_id)
        mine = decidable(caller, role, approval, its) if isinstance(caller, User) else []
        routed_to = [name for pk, name in names.items() if pk in approval.routed_to]
        with_code = role in OWNER_ROLES or approval.thread in own
        shown = _approval(approval, its, {each.proposal.pk for each in mine}, with_code=with_code)
        described.append(shown | {"routed_to": routed_to})
    return described


def _opened_by(caller: User | Agent, review_ids: Sequence[str]) -> set[str]:
    """The other half of `may_see_quotes`, for many reviews at once."""
    if not isinstance(caller, User):
        return set()
    return {str(each.pk) for each in all_reviews().filter(pk__in=review_ids) if is_opener(each.pull, caller)}


def describe(approval: Approval, caller: User | Agent) -> dict[str, Any]:
    return describe_all([approval], caller)[0]


def _approval(
    approval: Approval, states: list[ProposalState], decidable_ids: set[Any], *, with_code: bool
) -> dict[str, Any]:
    same = ("id", "status", "title", "digest", "url", "created_at", "expires_at", "settled_at")
    is_decided = approval.status == Approval.Status.DECIDED
    return {
        **{name: getattr(approval, name) for name in same},
        "team": approval.team.name,
        "review": None if approval.agent else approval.thread,
        "agent": approval.agent and approval.agent.name,
        "assignee": approval.assignee and approval.assignee.username,
        "proposals": [_proposal(each, each.proposal.pk in decidable_ids, with_code) for each in states],
        "resume": resume_value(approval, states) if approval.agent else None,
        "decided_by": ", ".join(deciders(states)) if is_decided else None,
    }


def _proposal(state: ProposalState, can_decide: bool, with_code: bool) -> dict[str, Any]:
    proposal = state.proposal
    same = ("id", "tool", "args", "source", "allowed_decisions", "can_redraft", "signers_needed", "needs_senior")
    is_finding = proposal.kind == Kind.COMMENT and not (proposal.citations and proposal.citations.erased)
    return {
        **{name: getattr(proposal, name) for name in same},
        "why": proposal.note.body if proposal.note else "",
        **citations_in(finding_of(proposal) if is_finding else None, with_code=with_code),
        "policy": proposal.policy,
        "can_decide": can_decide,
        "signed_by": [signature.decided_by for signature in state.signatures],
        "outcome": state.outcome,
        "final_args": state.final_args if state.is_signed else None,
        "decided_by": deciders([state]),
    }
