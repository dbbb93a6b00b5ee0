"""What a deep review of a review's commit is likely to cost, and asking for one."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import person
from reviews.api.errors import errors
from reviews.api.reviews import ReviewSerializer
from reviews.api.scopes import for_deciding, for_reading
from reviews.llms.estimates import CALLS_WHEN_READING, Estimate
from reviews.reviewing.deep_reviews import deepen_review, offer_for

MONEY: dict[str, Any] = {"max_digits": None, "decimal_places": 6, "allow_null": True}


class SpendingSerializer(serializers.Serializer):
    calls = serializers.IntegerField()
    input_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    cost = serializers.DecimalField(**MONEY, help_text="Null if the model has no price.")


class DeepEstimateSerializer(serializers.Serializer):
    model = serializers.CharField()
    passes = serializers.ListField(child=serializers.CharField(), help_text="Those that would follow the first look.")
    at_once = SpendingSerializer(help_text="If each look takes one call.")
    when_reading = SpendingSerializer(help_text=f"If each takes {CALLS_WHEN_READING}. What the model opens adds to it.")
    budget_left = serializers.DecimalField(**MONEY, help_text="This month. Null if the team has no budget.")
    replaces = serializers.UUIDField(allow_null=True, help_text="The review under way that would give way to it.")


def _spending(estimate: Estimate, calls: int) -> dict[str, Any]:
    return {"calls": estimate.looks * calls, **estimate.tokens(calls), "cost": estimate.cost(calls)}


class DeepReview(APIView):
    @extend_schema(responses={200: DeepEstimateSerializer, **errors(409)})
    @for_reading
    def get(self, request: Request, id: UUID) -> Response:
        """What a deep review of this commit is likely to cost. It is refused if asking for one would be."""
        offer = offer_for(actor=person(request), review_id=id)
        estimate = offer.estimate
        shown = {
            "model": estimate.model.name,
            "passes": estimate.passes,
            "at_once": _spending(estimate, 1),
            "when_reading": _spending(estimate, CALLS_WHEN_READING),
            "budget_left": offer.budget and offer.budget.left,
            "replaces": offer.in_place_of and offer.in_place_of.pk,
        }
        return Response(DeepEstimateSerializer(shown).data)

    @extend_schema(request=None, responses={202: ReviewSerializer, **errors(409, 503)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """Start a deep review of this commit, in place of one that nobody has begun to decide. Answers with it."""
        return Response(ReviewSerializer(deepen_review(actor=person(request), review_id=id)).data, status=202)
