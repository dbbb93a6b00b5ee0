from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import caller, person
from reviews.api.errors import as_refusal, errors
from reviews.api.lists import status_parameter, with_status
from reviews.api.outside import SubmitApproval
from reviews.api.scopes import for_deciding, for_reading
from reviews.api.shapes import ApprovalSerializer, DecisionsSerializer, TextField, describe, describe_all, valid_body
from reviews.approvals.access import get_approval, visible_approvals
from reviews.approvals.assigning import reassign
from reviews.approvals.deciding import refuse_malformed
from reviews.approvals.models import Approval
from reviews.errors import Invalid
from reviews.reviewing.signing import decide_review


class ApprovalList(SubmitApproval, GenericAPIView):
    @extend_schema(
        operation_id="approvals_list",
        parameters=[status_parameter(Approval.Status.values)],
        responses={200: ApprovalSerializer(many=True), **errors()},
    )
    @for_reading
    def get(self, request: Request) -> Response:
        """The approvals that you may read, newest first."""
        approvals = with_status(visible_approvals(caller(request)), request, Approval.Status.values)
        return self.get_paginated_response(describe_all(self.paginate_queryset(approvals) or [], caller(request)))


class ApprovalDetail(APIView):
    @extend_schema(responses={200: ApprovalSerializer, **errors()})
    @for_reading
    def get(self, request: Request, id: UUID) -> Response:
        return Response(describe(get_approval(caller(request), id), caller(request)))


class Decisions(APIView):
    @extend_schema(request=DecisionsSerializer, responses={201: ApprovalSerializer, **errors(409, 413)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """One decision for each open proposal that you may decide. The token says who decides."""
        try:
            sent = valid_body(DecisionsSerializer, request)
        except (Invalid, ParseError, ValidationError) as error:
            refuse_malformed(caller(request), id, str(as_refusal(error)))
        approval = decide_review(
            actor=caller(request),
            approval_id=id,
            digest=sent["digest"],
            choices=sent["decisions"],
            comments=sent.get("comments") or (),
            verdict=sent.get("verdict"),
        )
        return Response(describe(approval, caller(request)), status=201)


class AssigneeSerializer(serializers.Serializer):
    assignee = TextField(allow_null=True, max_length=150, help_text="Null lets any owner decide.")


class Assignee(APIView):
    @extend_schema(request=AssigneeSerializer, responses={200: ApprovalSerializer, **errors(409)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """A senior gives the decision to another member."""
        get_approval(caller(request), id)
        sent = valid_body(AssigneeSerializer, request)
        approval = reassign(actor=person(request), approval_id=id, assignee=sent["assignee"])
        return Response(describe(approval, caller(request)))
