"""Whether a range of commits passes, and closing the exceptions that keep it from passing."""

from typing import Any
from urllib.parse import urlencode

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.audit import TAGS, number
from reviews.api.authentication import BearerAuthentication, PageSessionAuthentication, person
from reviews.api.errors import errors
from reviews.api.reviews import ReviewSerializer
from reviews.api.scopes import for_checking, for_deciding
from reviews.api.shapes import valid_body
from reviews.api.signing import ReasonSerializer
from reviews.errors import Invalid
from reviews.oversight.filters import position
from reviews.releases.answer import answer_of, in_brief, row_answer
from reviews.releases.exceptions import explain_exception, get_landing, review_exception
from reviews.releases.models import OUTCOMES, Closure
from reviews.releases.ranges import MAX_COMMITS, commit_row, release_of
from reviews.repositories.access import get_repository
from reviews.teams.models import TokenScope
from reviews.text import clean

PAGE_SIZE = 10_000  # Each page works out the whole range, so the longest one must take few.


def _strings(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), **options)


# These only describe `answer_of`. A field that is not required is left out for a token of the scope check.
class ClosureSerializer(serializers.Serializer):
    how = serializers.CharField(help_text=f"One of: {', '.join(Closure.How.values)}.")
    closed_by = _strings()
    is_independent = serializers.BooleanField()
    reason = serializers.CharField(allow_blank=True)
    closed_at = serializers.DateTimeField()


class RangeCommitSerializer(serializers.Serializer):
    commit = serializers.CharField()
    outcome = serializers.CharField(help_text=f"One of: {', '.join(OUTCOMES)}.")
    number = serializers.IntegerField(allow_null=True, help_text="Of its pull request.")
    approved_by = _strings(help_text="User names.")
    is_resolved = serializers.BooleanField(help_text="It was an exception, and that has been closed.")
    is_exception = serializers.BooleanField(required=False)
    passes = serializers.BooleanField(required=False)
    parent = serializers.CharField(required=False, help_text="Its first.")  # type: ignore[assignment]
    subject = serializers.CharField(required=False)
    author = serializers.CharField(required=False, help_text="As the commit says.")
    committed_at = serializers.DateTimeField(required=False, allow_null=True)
    branch = serializers.CharField(required=False)
    landed_as = serializers.CharField(required=False, help_text="The last commit of its merge or push.")
    pushed_by = serializers.CharField(required=False, help_text="Who pushed or merged, if the host tells.")
    contributors = _strings(required=False)
    ci = serializers.CharField(required=False, help_text="As it stood when the commit was recorded.")
    issues = _strings(required=False)
    recorded_at = serializers.DateTimeField(required=False, allow_null=True, help_text="An exception opens then.")
    closure = ClosureSerializer(required=False, allow_null=True)


class BranchEventSerializer(serializers.Serializer):
    entry = serializers.IntegerField()
    time = serializers.DateTimeField()
    type = serializers.CharField()
    facts = serializers.DictField()


class RecordedBranchSerializer(serializers.Serializer):
    name = serializers.CharField()
    start = serializers.CharField(help_text="Every first-parent commit after this one is on record.")
    since = serializers.DateTimeField()


class RangeSerializer(serializers.Serializer):
    passed = serializers.BooleanField(help_text="Each commit of the whole range met its gate, or is resolved.")
    all_approved = serializers.BooleanField(help_text="Each commit of the whole range is signed.")
    repository = serializers.CharField(required=False)
    from_ref = serializers.CharField(required=False)
    to_ref = serializers.CharField(required=False)
    start = serializers.CharField(required=False)
    end = serializers.CharField(required=False)
    count = serializers.IntegerField(required=False)
    obstacles = _strings(help_text="Why the range fails, whatever its commits say.")
    branch_events = BranchEventSerializer(many=True, required=False)
    recorded_branches = RecordedBranchSerializer(many=True, required=False)
    complete_until = serializers.DateTimeField(required=False, allow_null=True)
    gaps = _strings(help_text="What the repository's record lacks.")
    results = RangeCommitSerializer(many=True)
    next = serializers.URLField(allow_null=True)


class Commits(APIView):
    authentication_classes = [BearerAuthentication, PageSessionAuthentication]

    @extend_schema(
        operation_id="audit_commits_list",
        summary="Whether a range passes, with its first-parent commits, newest first",
        tags=TAGS,
        parameters=[
            OpenApiParameter("repository", required=True, description="Its name."),
            OpenApiParameter("from", description="The range begins after this. Without it, where the record does."),
            OpenApiParameter("to", required=True, description="A tag, a branch or a commit."),
            number("offset", "As `next` gives it."),
            number("page_size", f"{PAGE_SIZE} unless given; at most {MAX_COMMITS}."),
        ],
        responses={200: RangeSerializer, **errors(503)},
    )
    @for_checking
    def get(self, request: Request) -> Response:
        user, query = person(request), request.query_params
        offset, size = position(query, "offset") or 0, min(position(query, "page_size") or PAGE_SIZE, MAX_COMMITS)
        if not (name := clean(query.get("repository", "")).strip()):
            raise Invalid("Give `repository`: the repository's name.")
        release = release_of(get_repository(user, name), query.get("from", ""), query.get("to", ""))
        answer = answer_of(release, release.rows[offset : offset + size])
        if getattr(request.auth, "scope", "") == TokenScope.CHECK:
            answer = in_brief(answer)
        # By id, since a branch or a tag can move between two pages.
        rest = {"repository": name, "from": release.start, "to": release.end, "page_size": size}
        following = request.build_absolute_uri(f"{request.path}?{urlencode(rest | {'offset': offset + size})}")
        return Response(answer | {"next": following if offset + size < len(release.rows) else None})


class ReviewException(APIView):
    @extend_schema(request=None, responses={202: ReviewSerializer, **errors(409)})
    @for_deciding
    def post(self, request: Request, repository_id: int, sha: str) -> Response:
        """Have an open exception reviewed after the fact. Answers with the review that is under way."""
        review = review_exception(actor=person(request), repository_id=repository_id, sha=sha)
        return Response(ReviewSerializer(review, context={"reader": person(request)}).data, status=202)


class ExplainException(APIView):
    @extend_schema(request=ReasonSerializer, responses={201: RangeCommitSerializer, **errors(409, 413)})
    @for_deciding
    def post(self, request: Request, repository_id: int, sha: str) -> Response:
        """A senior who did not contribute closes an exception, with a reason."""
        repository = get_landing(
            person(request), repository_id, sha
        ).repository  # Before the body, which may be refused too.
        reason = valid_body(ReasonSerializer, request)["reason"]
        explain_exception(actor=person(request), repository_id=repository_id, sha=sha, reason=reason)
        return Response(row_answer(commit_row(repository, sha)), status=201)


urlpatterns = [
    path("audit/commits/", Commits.as_view(), name="audit-commits"),
    path(
        "repositories/<int:repository_id>/commits/<slug:sha>/review/", ReviewException.as_view(), name="review-commit"
    ),
    path(
        "repositories/<int:repository_id>/commits/<slug:sha>/explain/",
        ExplainException.as_view(),
        name="explain-commit",
    ),
]
