"""What only an outside agent does: ask, withdraw, claim a thread and report."""

from typing import Any
from uuid import UUID

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import caller
from reviews.api.errors import errors
from reviews.api.scopes import for_reading
from reviews.api.shapes import ApprovalSerializer, TextField, describe, valid_body
from reviews.approvals.access import get_approval
from reviews.outside import claims, payloads, submissions
from reviews.outside.models import Report
from reviews.outside.payloads import ActionRequestSerializer, ReviewConfigSerializer
from reviews.outside.reports import store_report

TAGS = ["outside agents"]


def _checked_by_action(shape: Any, **options: Any) -> serializers.Field:
    """Makes a field that shows `shape` in the OpenAPI schema, and leaves validation to the action that takes it."""
    return extend_schema_field(shape)(type("Described", (serializers.JSONField,), {}))(**options)


def _name(help_text: str) -> serializers.Field:
    shape = {"type": "string", "minLength": 1, "maxLength": payloads.MAX_NAME_CHARS}
    return _checked_by_action(shape, help_text=help_text)


class SubmissionSerializer(serializers.Serializer):
    key = _name("Your own name for this request. Sending it again gives the same approval.")
    pause = TextField(required=False, allow_null=True, help_text="Withdraws what still waits under this name.")
    action_requests = _checked_by_action(ActionRequestSerializer(many=True))
    review_configs = _checked_by_action(ReviewConfigSerializer(many=True))
    assignee = TextField(required=False, allow_blank=True, allow_null=True, help_text="The one member who may decide.")
    expires_in = _checked_by_action(
        {"oneOf": [{"type": "number"}, {"type": "string"}]},
        required=False,
        allow_null=True,
        help_text="Seconds, or a length of time such as 72h, which is the default.",
    )
    title = TextField(required=False, allow_blank=True, allow_null=True)


class ReportSerializer(serializers.Serializer):
    id = serializers.UUIDField(read_only=True)
    outcome = serializers.ChoiceField(Report.Outcome.values)
    proposal = serializers.UUIDField(source="proposal_id", default=None, allow_null=True, help_text="Null: all.")
    message = TextField(default="", allow_blank=True, allow_null=True)
    created_at = serializers.DateTimeField(read_only=True)


class ClaimingSerializer(serializers.Serializer):
    name = _name("Your own name for the thread.")
    holder = _name("A random name for the process that asks.")
    seconds = serializers.FloatField(
        default=claims.DEFAULT_SECONDS, min_value=0, max_value=claims.MAX_SECONDS, help_text="0 lets go."
    )
    renew = serializers.BooleanField(default=False, help_text="Refuse if anyone else has held it in between.")
    progress = serializers.DictField(required=False, allow_null=True, help_text="Kept for the next holder.")


class ClaimSerializer(serializers.Serializer):
    name = serializers.CharField()
    until = serializers.DateTimeField()
    progress = serializers.DictField()


class SubmitApproval:
    @extend_schema(
        tags=TAGS,
        request=SubmissionSerializer,
        responses={200: ApprovalSerializer, 201: ApprovalSerializer, **errors(409, 413)},
    )
    def post(self, request: Request) -> Response:
        """Ask for an approval. The same key and content again gives 200 and the same approval."""
        agent = submissions.require_agent(caller(request), "ask for an approval")
        approval, created = submissions.submit(agent=agent, **valid_body(SubmissionSerializer, request))
        return Response(describe(approval, agent), status=201 if created else 200)


class ByKey(APIView):
    @extend_schema(
        tags=TAGS, parameters=[OpenApiParameter("key", required=True)], responses={200: ApprovalSerializer, **errors()}
    )
    @for_reading
    def get(self, request: Request) -> Response:
        """The approval that you asked for with this key."""
        approval = submissions.submitted(agent=caller(request), key=request.query_params.get("key", ""))
        return Response(describe(approval, caller(request)))


class WithdrawApproval(APIView):
    @extend_schema(tags=TAGS, request=None, responses={200: ApprovalSerializer, **errors(409)})
    def post(self, request: Request, id: UUID) -> Response:
        """Take back an approval that is still waiting. Its `resume` rejects every action."""
        return Response(describe(submissions.withdraw(agent=caller(request), approval_id=id), caller(request)))


class Reports(APIView):
    @extend_schema(tags=TAGS, responses={200: ReportSerializer(many=True), **errors()})
    @for_reading
    def get(self, request: Request, id: UUID) -> Response:
        """What the agent has reported, oldest first."""
        reports = get_approval(caller(request), id).reports.select_related("message")
        return Response(ReportSerializer(reports, many=True).data)

    @extend_schema(
        tags=TAGS,
        request=ReportSerializer,
        responses={200: ReportSerializer, 201: ReportSerializer, **errors(409, 413)},
    )
    def post(self, request: Request, id: UUID) -> Response:
        """Say what happened when you acted. Saying it again gives 200 and the same report."""
        get_approval(caller(request), id)
        agent = submissions.require_agent(caller(request), "report on an approval")
        sent = valid_body(ReportSerializer, request)
        report, created = store_report(
            agent=agent,
            approval_id=id,
            outcome=sent["outcome"],
            proposal=sent["proposal_id"],
            message=sent["message"] or "",
        )
        return Response(ReportSerializer(report).data, status=201 if created else 200)


class Claims(APIView):
    @extend_schema(tags=TAGS, request=ClaimingSerializer, responses={200: ClaimSerializer, **errors(409, 413)})
    def post(self, request: Request) -> Response:
        """Take, renew or let go of a lease, so that only one of your processes resumes a thread."""
        agent = submissions.require_agent(caller(request), "claim a thread")
        return Response(ClaimSerializer(claims.claim(agent=agent, **valid_body(ClaimingSerializer, request))).data)


urlpatterns = [
    path("approvals/by-key/", ByKey.as_view(), name="approval-by-key"),
    path("approvals/<uuid:id>/withdraw/", WithdrawApproval.as_view(), name="withdraw-approval"),
    path("approvals/<uuid:id>/reports/", Reports.as_view(), name="reports"),
    path("claims/", Claims.as_view(), name="claims"),
]
