"""Signing a review that has no waiting draft, letting a pull request through, and acting on lapsed findings."""

from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import person
from reviews.api.errors import errors
from reviews.api.reviews import ReviewSerializer
from reviews.api.scopes import for_deciding
from reviews.api.shapes import StrictSerializer, TextField, VerdictField, own_comments, valid_body
from reviews.gate.overrides import override_gate
from reviews.pulls.access import get_review
from reviews.reviewing.signing import dismiss_lapsed, reopen_lapsed, sign_review
from reviews.teams.access import require_owner


class SignatureSerializer(StrictSerializer):
    noun = "A signature"
    verdict = VerdictField()
    comments = own_comments()


class ReasonSerializer(serializers.Serializer):
    reason = TextField(allow_blank=True, default="", help_text="Required. It goes on record.")


def _reason(request: Request, review_id: UUID) -> str:
    get_review(person(request), review_id)  # Another team's review answers like a missing one, whatever the body.
    return valid_body(ReasonSerializer, request)["reason"]


class Sign(APIView):
    @extend_schema(request=SignatureSerializer, responses={201: ReviewSerializer, **errors(409, 413)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """Sign the current head when no draft waits. Answers with the review that carries the signature.

        A contributor can comment or request changes at any time, and cannot approve.
        """
        actor = person(request)
        require_owner(actor, get_review(actor, id).repository.team, "sign a review")
        sent = valid_body(SignatureSerializer, request)
        review = sign_review(actor=actor, review_id=id, verdict=sent["verdict"], comments=sent.get("comments", ()))
        return Response(ReviewSerializer(review).data, status=201)


class Override(APIView):
    @extend_schema(request=ReasonSerializer, responses={201: ReviewSerializer, **errors(409, 413)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """A senior opens the gate for this review's head, with a reason."""
        override_gate(actor=person(request), review_id=id, reason=_reason(request, id))
        return Response(ReviewSerializer(get_review(person(request), id)).data, status=201)


class Reopen(APIView):
    @extend_schema(request=None, responses={201: ReviewSerializer, **errors(409)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """Propose lapsed findings again, even after the merge. Answers with the review in which they now wait."""
        return Response(ReviewSerializer(reopen_lapsed(actor=person(request), review_id=id)).data, status=201)


class Dismiss(APIView):
    @extend_schema(request=ReasonSerializer, responses={200: ReviewSerializer, **errors(409, 413)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """Take lapsed findings off Needs attention, with a reason."""
        review = dismiss_lapsed(actor=person(request), review_id=id, reason=_reason(request, id))
        return Response(ReviewSerializer(review).data)
