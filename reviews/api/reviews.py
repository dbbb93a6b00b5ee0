"""Reviews, their findings, and SARIF reports for them."""

from dataclasses import asdict
from typing import Any
from uuid import UUID

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import person
from reviews.api.errors import errors
from reviews.api.limits import SarifParser
from reviews.api.lists import status_parameter, with_status
from reviews.api.scopes import for_deciding, for_reading, for_uploading
from reviews.api.shapes import CitingSerializer, TextField, valid_body
from reviews.errors import Invalid
from reviews.gate.state import GateState, gate_of, notes_on
from reviews.pulls.access import get_review, visible_reviews
from reviews.pulls.contributors import may_see_quotes, names_of
from reviews.pulls.drafts import citations_in, held_findings, still_held
from reviews.pulls.models import Review
from reviews.pulls.rounds import rounds_of, verdict_to_post
from reviews.repositories.access import get_repository
from reviews.reviewing import actions, additions, deep_reviews
from reviews.teams.access import require_owner
from reviews.text import clean
from reviews.threads.findings import get_finding, settle_finding
from reviews.threads.models import PostedFinding
from reviews.threads.tracking import unsettled_findings

REVIEW_STATUSES = Review.Status.values
MAX_HELD_BACK = 500


class ReviewRequestSerializer(serializers.Serializer):
    repository = TextField(max_length=200)
    number = serializers.IntegerField(required=False, min_value=1, max_value=2**53)
    base = TextField(required=False, max_length=500, help_text="For local git.")
    head = TextField(required=False, max_length=500, help_text="For local git.")
    deep = serializers.BooleanField(default=False, help_text="Add the specialist passes. Only an owner may.")


class CoverageSerializer(serializers.Serializer):
    path = serializers.CharField()
    reviewed = serializers.BooleanField()
    reason = serializers.CharField(allow_blank=True)
    checked_by = serializers.ListField(child=serializers.CharField(), help_text="`model`, and analysers by name.")


class HeldBackSerializer(CitingSerializer):
    id = serializers.IntegerField()
    reason = serializers.CharField()
    source = serializers.CharField()  # type: ignore[assignment]
    body = serializers.CharField()
    path = serializers.CharField(allow_null=True)
    line = serializers.IntegerField(allow_null=True)
    severity = serializers.CharField()


class FindingSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    path = serializers.SerializerMethodField(help_text="Null for one in the summary.")
    line = serializers.IntegerField(allow_null=True, help_text="Its last known line.")
    severity = serializers.CharField()
    state = serializers.ChoiceField(PostedFinding.State.values)
    source = serializers.CharField()  # type: ignore[assignment]
    body = serializers.CharField(source="text.body")

    def get_path(self, finding: PostedFinding) -> str | None:
        return finding.path or None


class RequirementSerializer(serializers.Serializer):
    name = serializers.CharField(help_text="ready, not_blocked, drafts_decided, approved or owners.")
    met = serializers.BooleanField()
    detail = serializers.CharField(allow_blank=True, help_text="What is missing, or how it is met.")


class GateSerializer(serializers.Serializer):
    state = serializers.CharField(source="reason.state", help_text="pending, success or failure.")
    reason = serializers.CharField(source="reason.code")
    description = serializers.CharField()
    turn = serializers.CharField(source="reason.turn", allow_blank=True, help_text="lead, author or portal, if shut.")
    requirements = RequirementSerializer(many=True)
    approved_by = serializers.ListField(child=serializers.CharField(), help_text="Those who did not contribute.")
    carried_from = serializers.UUIDField(
        source="carried_from.pk", allow_null=True, help_text="The review of an earlier revision whose approval holds."
    )
    exemption = serializers.CharField(
        source="exemption.name", allow_null=True, help_text="The rule that lets it merge."
    )
    notes = serializers.SerializerMethodField(help_text="What the pages say under the requirements.")

    def get_notes(self, state: GateState) -> list[str]:
        return notes_on(state)


class ReviewSummarySerializer(serializers.Serializer):
    id = serializers.UUIDField()
    repository = serializers.CharField(source="repository.name")
    number = serializers.IntegerField(source="pull.number", help_text="0 for what landed with no pull request.")
    title = serializers.CharField(source="pull.title", allow_blank=True)
    head_sha = serializers.CharField()
    base_ref = serializers.CharField(allow_blank=True)
    status = serializers.ChoiceField(REVIEW_STATUSES)
    is_after_the_fact = serializers.BooleanField(help_text="It is of an exception, which its approval closes.")
    is_for_author = serializers.BooleanField(help_text="A draft's author asked for it, and no lead is asked yet.")
    has_lapsed = serializers.BooleanField(help_text="A serious finding went unposted, and nobody has acted.")
    is_unanalysed = serializers.BooleanField(help_text="No model or analyser read any file, so `clean` says little.")
    is_unread = serializers.BooleanField(help_text="The model did not read all that it should have.")
    unchecked_files = serializers.IntegerField(help_text="How many files an analyser gave up on. `coverage` says why.")
    left_findings_open = serializers.BooleanField(help_text="It ended `clean` while earlier findings were open.")
    model_gap = serializers.CharField(allow_blank=True, help_text="Why it went on without the model, if it did.")
    deep = serializers.SerializerMethodField(
        help_text="The specialist passes were asked for, or were due for some file."
    )
    passes = serializers.DictField(
        child=serializers.BooleanField(),
        help_text="Those that were due after the first look, and whether each finished.",
    )
    approval = serializers.UUIDField(source="approval_id", allow_null=True)
    error = serializers.CharField(allow_blank=True, help_text="Why it failed.")
    note = serializers.CharField(allow_blank=True, help_text="What is happening now, or why it ended.")
    model = serializers.CharField(allow_blank=True, help_text="Empty when no model took part.")
    model_profile = serializers.CharField(allow_blank=True, help_text="Empty for the environment's model.")
    ci = serializers.CharField()
    url = serializers.CharField()
    posted_url = serializers.CharField(allow_blank=True)
    created_at = serializers.DateTimeField()

    def get_deep(self, review: Review) -> bool:
        return review.is_deep or review.is_deep_by_request


class ReviewSerializer(ReviewSummarySerializer):
    coverage = serializers.SerializerMethodField()
    history_gap = serializers.CharField(allow_blank=True, help_text="Why some commits were not checked for secrets.")
    unlisted_files = serializers.IntegerField(help_text="Changed files that the host would not name.")
    held_back = serializers.SerializerMethodField(help_text=f"The first {MAX_HELD_BACK}. `held_after` gives the next.")
    held_back_count = serializers.SerializerMethodField()
    verdict = serializers.SerializerMethodField()
    gate = serializers.SerializerMethodField(help_text="Null unless the gate is on and this is of the current head.")
    contributors = serializers.SerializerMethodField(help_text="To its pull request so far: logins, or else addresses.")
    open_findings = serializers.SerializerMethodField(help_text="Posted on the pull request, and not fixed or dropped.")

    @extend_schema_field(FindingSerializer(many=True))
    def get_open_findings(self, review: Review) -> Any:
        return FindingSerializer(unsettled_findings(review.pull), many=True).data

    def get_contributors(self, review: Review) -> list[str]:
        return names_of(review.pull)

    def get_verdict(self, review: Review) -> str:
        return verdict_to_post(rounds_of(review))

    @extend_schema_field(GateSerializer(allow_null=True))
    def get_gate(self, review: Review) -> Any:
        is_gated = review.repository.is_gated and review.is_at_head
        return GateSerializer(gate_of(review.pull)).data if is_gated else None

    @extend_schema_field(CoverageSerializer(many=True))
    def get_coverage(self, review: Review) -> list[Any]:
        files = review.files.values("path", "reviewed", "reason", "checked_by") if review.has_begun else []
        return [{**file, "checked_by": file["checked_by"].replace(",", "").split()} for file in files]

    @extend_schema_field(HeldBackSerializer(many=True))
    def get_held_back(self, review: Review) -> list[dict[str, Any]]:
        held = held_findings(review, self.context.get("held_after", 0), MAX_HELD_BACK) if review.has_begun else []
        reader = self.context.get("reader")  # With none, the route is for owners alone.
        with_code = not (held and reader) or may_see_quotes(review.pull, reader)
        return [
            {"id": row.pk, "reason": row.reason, **asdict(finding), **citations_in(finding, with_code=with_code)}
            for row, finding in held
        ]

    def get_held_back_count(self, review: Review) -> int:
        return still_held(review).count() if review.has_begun else 0


class ReviewQuerySerializer(serializers.Serializer):
    held_after = serializers.IntegerField(
        default=0, min_value=0, max_value=2**53, help_text="List only the held-back findings whose id is greater."
    )


class UploadedSerializer(serializers.Serializer):
    findings = serializers.IntegerField()
    reviews = serializers.IntegerField(help_text="How many reviews they joined. 0 if the commit has none yet.")


class ReviewList(GenericAPIView):
    @extend_schema(
        operation_id="reviews_list",
        parameters=[status_parameter(REVIEW_STATUSES), OpenApiParameter("repository")],
        responses={200: ReviewSummarySerializer(many=True), **errors()},
    )
    @for_reading
    def get(self, request: Request) -> Response:
        """The reviews that you may read, newest first."""
        reviews = with_status(visible_reviews(person(request)), request, REVIEW_STATUSES)
        if name := clean(request.query_params.get("repository", "")):
            reviews = reviews.filter(pull__repository=get_repository(person(request), name))
        return self.get_paginated_response(ReviewSummarySerializer(self.paginate_queryset(reviews), many=True).data)

    @extend_schema(request=ReviewRequestSerializer, responses={202: ReviewSerializer, **errors(409, 413, 503)})
    @for_deciding
    def post(self, request: Request) -> Response:
        """Start a review, unless one of the same commit is under way. A deep one takes that one's place."""
        actor = person(request)
        sent = valid_body(ReviewRequestSerializer, request)
        repository = get_repository(actor, sent.pop("repository"))
        ask = deep_reviews.request_deep_review if sent.pop("deep") else actions.request_review
        review = ask(actor=actor, repository=repository, **sent)
        return Response(ReviewSerializer(review, context={"reader": actor}).data, status=202)


class ReviewDetail(APIView):
    @extend_schema(parameters=[ReviewQuerySerializer], responses={200: ReviewSerializer, **errors()})
    @for_reading
    def get(self, request: Request, id: UUID) -> Response:
        review, query = get_review(person(request), id), ReviewQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        return Response(ReviewSerializer(review, context={**query.validated_data, "reader": person(request)}).data)


class Withdraw(APIView):
    @extend_schema(request=None, responses={200: ReviewSerializer, **errors(409)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        return Response(ReviewSerializer(actions.withdraw_review(actor=person(request), review_id=id)).data)


class Retry(APIView):
    @extend_schema(request=None, responses={202: ReviewSerializer, **errors(409)})
    @for_deciding
    def post(self, request: Request, id: UUID) -> Response:
        """Carry on from where it failed. Decisions already taken stand.

        A review that waits with a `model_gap` is replaced, and the answer is the new one.
        """
        return Response(ReviewSerializer(actions.retry_review(actor=person(request), review_id=id)).data, status=202)


class Restore(APIView):
    @extend_schema(request=None, responses={202: ReviewSerializer, **errors(409)})
    @for_deciding
    def post(self, request: Request, id: UUID, held_id: int) -> Response:
        """Bring back a held-back finding. Answers with the review in which it now waits."""
        review = additions.restore_finding(actor=person(request), review_id=id, held_id=held_id)
        return Response(ReviewSerializer(review).data, status=202)


class Sarif(APIView):
    parser_classes = [SarifParser]

    @extend_schema(
        parameters=[
            OpenApiParameter("repository", required=True),
            OpenApiParameter("commit", required=True),
            OpenApiParameter("tool", description="The linter's name, for a report that has none."),
        ],
        request={"application/json": OpenApiTypes.OBJECT, "application/xml": OpenApiTypes.STR},
        responses={202: UploadedSerializer, **errors(413)},
    )
    @for_uploading
    def post(self, request: Request) -> Response:
        """A linter's report, in SARIF, rdjson, rdjsonl or checkstyle XML. Its findings join that commit's proposals."""
        actor = person(request)
        name, commit = (clean(request.query_params.get(each, "")) for each in ("repository", "commit"))
        if not name or not commit:
            raise Invalid("Give repository and commit in the query string.")
        repository = get_repository(actor, name)
        require_owner(actor, repository.team, "upload findings")
        # Not `request.data`, which skips the parser for an empty body: that is rdjsonl with nothing to report.
        document = SarifParser().parse(request.stream, parser_context={"request": request})
        count = additions.upload_sarif(actor=actor, repository=repository, commit=commit, document=document)
        return Response({"findings": count, "reviews": additions.count_reviews_joined(repository, commit)}, status=202)


class SettlingSerializer(serializers.Serializer):
    state = TextField(default="", help_text="Required: fixed, dropped or open.")
    reason = TextField(default="", allow_blank=True)
    lesson = TextField(default="", allow_blank=True, help_text="With dropped: advice for the model's later reviews.")


class Settle(APIView):
    @extend_schema(request=SettlingSerializer, responses={200: FindingSerializer, **errors(409, 413)})
    @for_deciding
    def post(self, request: Request, finding_id: int) -> Response:
        """Confirm a posted finding as fixed, drop it, or say that it is still open."""
        get_finding(person(request), finding_id)
        finding = settle_finding(
            actor=person(request), finding_id=finding_id, **valid_body(SettlingSerializer, request)
        )
        return Response(FindingSerializer(finding).data)
