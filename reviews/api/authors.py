"""What is left to mend on a pull request, and handing an author's review to the leads."""

from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import person
from reviews.api.errors import errors
from reviews.api.reviews import REVIEW_STATUSES, ReviewSerializer
from reviews.api.scopes import for_deciding, for_reading
from reviews.api.shapes import CitingSerializer, TextField
from reviews.pulls.pull_requests import pull_number
from reviews.repositories.access import get_repository
from reviews.reviewing.actions import hand_over_review
from reviews.reviewing.outstanding import outstanding


class PullQuerySerializer(serializers.Serializer):
    repository = TextField(max_length=200)
    number = TextField(max_length=2000, help_text="The pull request's number, as 12 or #12, or its link.")
    check_head = serializers.BooleanField(default=False, help_text="Ask the host whether there is a newer commit.")


class OutstandingFindingSerializer(CitingSerializer):
    state = serializers.CharField(help_text="unsigned or signed for a draft; open, disputed or looks_fixed if posted.")
    commit = serializers.CharField(help_text="The one that its line is counted in.")
    path = serializers.CharField(allow_null=True, help_text="Null for one in the summary.")
    line = serializers.IntegerField(allow_null=True)
    start_line = serializers.IntegerField(allow_null=True)
    side = serializers.CharField(help_text="new, or old for lines that the change removes.")
    severity = serializers.CharField()
    category = serializers.CharField(allow_blank=True)
    source = serializers.CharField()  # type: ignore[assignment]
    body = serializers.CharField()
    why = serializers.CharField(allow_blank=True)


class LatestReviewSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    status = serializers.ChoiceField(REVIEW_STATUSES)
    head_sha = serializers.CharField()
    is_current = serializers.BooleanField(help_text="It is of the pull request as that now is.")
    is_for_author = serializers.BooleanField()
    note = serializers.CharField(allow_blank=True)
    error = serializers.CharField(allow_blank=True)
    url = serializers.CharField()


class OutstandingSerializer(serializers.Serializer):
    repository = serializers.CharField()
    number = serializers.IntegerField()
    head_sha = serializers.CharField(allow_blank=True)
    is_under_way = serializers.BooleanField(help_text="A review is being drafted, or the portal is behind the host.")
    review = LatestReviewSerializer(allow_null=True)
    warnings = serializers.ListField(child=serializers.CharField(), help_text="Why the list may be incomplete.")
    findings = OutstandingFindingSerializer(many=True)


class Findings(APIView):
    @extend_schema(parameters=[PullQuerySerializer], responses={200: OutstandingSerializer, **errors()})
    @for_reading
    def get(self, request: Request) -> Response:
        """A pull request's undecided drafts and open findings."""
        reader, query = person(request), PullQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        asked = query.validated_data
        repository = get_repository(reader, asked["repository"])
        number = pull_number(repository, asked["number"])
        return Response(outstanding(reader, repository, number, check_head=asked["check_head"]))


class HandOver(APIView):
    @extend_schema(request=None, responses={202: ReviewSerializer, **errors(409)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """Have the leads decide a review that is with its author. One that failed gives way to a new one."""
        return Response(ReviewSerializer(hand_over_review(actor=person(request), review_id=id)).data, status=202)
