"""The log for programs: entries, checkpoints, proofs and exports."""

from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import remove_query_param, replace_query_param
from rest_framework.views import APIView

from reviews.api.scopes import for_reading_the_site
from reviews.audit import checkpoints, witnesses
from reviews.audit.formats import to_base64
from reviews.errors import Invalid
from reviews.oversight import access, exports
from reviews.oversight.filters import DatedFilters, Filters, position
from reviews.oversight.merges import MergeFilters, MergeRow
from reviews.oversight.reading import Reading, read
from reviews.pulls.models import Merge


def _parameters(form: type[DatedFilters]) -> list[OpenApiParameter]:
    return [OpenApiParameter(name, description=str(field.help_text)) for name, field in form.base_fields.items()]


PAGE_SIZE, LARGEST_PAGE = 100, 1000
FILTERS = _parameters(Filters)
PLAIN: Any = {(200, "text/plain"): OpenApiTypes.STR}
TAGS = ["audit"]


def number(name: str, description: str, *, required: bool = False) -> OpenApiParameter:
    return OpenApiParameter(name, int, description=description, required=required)


class AuditEntrySerializer(serializers.Serializer):
    seq = serializers.IntegerField()
    time = serializers.CharField()
    type = serializers.CharField()
    outcome = serializers.CharField()
    actor = serializers.CharField(allow_null=True, help_text="Their name at the time. Null for the system.")
    role = serializers.CharField(allow_null=True)
    channel = serializers.CharField(allow_null=True)
    address = serializers.CharField(allow_null=True)
    team = serializers.CharField(allow_null=True)
    repository = serializers.CharField(allow_null=True)
    pull = serializers.IntegerField(allow_null=True)
    review = serializers.CharField(allow_null=True)
    approval = serializers.CharField(allow_null=True)
    facts = serializers.DictField()
    texts = serializers.DictField(
        child=serializers.CharField(allow_null=True),
        help_text="The text behind each hash in `facts`. Null once erased.",
    )
    warning = serializers.CharField(allow_null=True, help_text="Why the entry cannot be relied on, if it was altered.")


class AuditPageSerializer(serializers.Serializer):
    next = serializers.URLField(allow_null=True)
    previous = serializers.URLField(allow_null=True)
    results = AuditEntrySerializer(many=True)


class ProofSerializer(serializers.Serializer):
    size = serializers.IntegerField()
    proof = serializers.ListField(child=serializers.CharField(), help_text="Hashes in base64, as RFC 6962 orders them.")


def _shown(reading: Reading) -> dict[str, Any]:
    texts = {text.pk: text.content for text in reading.cited}
    return reading.data | {"facts": reading.entry.facts, "texts": texts, "warning": reading.warning or None}


class AuditView(APIView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        access.require_reader(request.user)

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # Several of these answers are not JSON.


class Entries(AuditView):
    @extend_schema(
        operation_id="audit_list",
        summary="Entries, newest first",
        tags=TAGS,
        parameters=[
            *FILTERS,
            number("before", "Only entries with a lower seq."),
            number("after", "The entries that follow this seq."),
            number("page_size", f"{PAGE_SIZE} unless given; at most {LARGEST_PAGE}."),
        ],
        responses=AuditPageSerializer,
    )
    @for_reading_the_site
    def get(self, request: Request) -> Response:
        query = request.query_params
        size = min(position(query, "page_size") or PAGE_SIZE, LARGEST_PAGE)
        page = Filters(query).page(size, before=position(query, "before"), after=position(query, "after"))
        url = remove_query_param(remove_query_param(request.build_absolute_uri(), "before"), "after")
        found = page.entries
        body = {
            "next": replace_query_param(url, "before", found[-1].seq) if found and page.older else None,
            "previous": replace_query_param(url, "after", found[0].seq) if found and page.newer else None,
            "results": [_shown(reading) for reading in read(found)],
        }
        return Response(AuditPageSerializer(body).data)


class MergeSerializer(serializers.Serializer):
    repository = serializers.CharField(source="merge.repository.name")
    number = serializers.IntegerField(source="merge.number")
    head_sha = serializers.CharField(source="merge.head_sha")
    merged_by = serializers.CharField(source="merge.merged_by", help_text="The host login. Empty if it is not known.")
    merged_at = serializers.DateTimeField(source="merge.merged_at")
    outcome = serializers.CharField(
        source="review_outcome", help_text=f"How the merged head stood: {', '.join(Merge.Outcome.values)}."
    )
    is_exception = serializers.BooleanField(help_text=f"Unless it is one of: {', '.join(Merge.REGULAR)}.")
    is_altered = serializers.BooleanField(help_text="What landed is not the change that the pull request showed.")
    title = serializers.CharField(source="merge.title")
    url = serializers.CharField(source="merge.url")
    author = serializers.CharField(source="merge.author")
    base = serializers.CharField(source="merge.base")
    merge_sha = serializers.CharField(source="merge.merge_sha")
    review = serializers.UUIDField(source="merge.review_id", allow_null=True)
    decided_by = serializers.ListField(child=serializers.CharField(), help_text="Or who let it through.")
    approved_by = serializers.ListField(child=serializers.CharField(), help_text="User names.")
    exempted_by = serializers.CharField(allow_null=True, help_text="The rule's name, if the outcome is by_policy.")
    contributors_checked = serializers.BooleanField(
        help_text="False if version 0.2 recorded it: signed then meant decided or approved, by anyone but the author."
    )
    note = serializers.CharField(
        allow_null=True,
        help_text="Where a signed one falls short of that word, as when it was only decided.",
    )
    reason = serializers.CharField(help_text="The senior's reason, or else the gate's wording at the time.")
    warning = serializers.SerializerMethodField(help_text="Why it cannot be relied on, if it was altered.")

    def get_warning(self, row: MergeRow) -> str | None:
        return row.warning or None


class MergePageSerializer(serializers.Serializer):
    next = serializers.URLField(allow_null=True)
    results = MergeSerializer(many=True)


class Merges(AuditView):
    @extend_schema(
        operation_id="audit_merges_list",
        summary="Merges, with the exceptions first and then the newest first",
        tags=TAGS,
        parameters=[
            *_parameters(MergeFilters),
            number("after", "As `next` gives it."),
            number("page_size", f"{PAGE_SIZE} unless given; at most {LARGEST_PAGE}."),
        ],
        responses=MergePageSerializer,
    )
    @for_reading_the_site
    def get(self, request: Request) -> Response:
        query = request.query_params
        size = min(position(query, "page_size") or PAGE_SIZE, LARGEST_PAGE)
        rows, after = MergeFilters(query).page(size, position(query, "after"))
        following = after and replace_query_param(request.build_absolute_uri(), "after", after)
        return Response(MergePageSerializer({"next": following, "results": rows}).data)


def _plain(text: object) -> HttpResponse:
    return HttpResponse(str(text), content_type="text/plain; charset=utf-8")


class LatestCheckpoint(AuditView):
    @extend_schema(summary="A signed checkpoint over the whole log", tags=TAGS, responses=PLAIN)
    @for_reading_the_site
    def get(self, request: Request) -> HttpResponse:
        return _plain(witnesses.cosigned(checkpoints.sign()))


class Key(AuditView):
    @extend_schema(summary="The verifier key", tags=TAGS, responses=PLAIN)
    @for_reading_the_site
    def get(self, request: Request) -> HttpResponse:
        return _plain(f"{checkpoints.key_for(checkpoints.covering(0))}\n")


class EntryReceipt(AuditView):
    @extend_schema(summary="An entry with its proof and checkpoint, as a tlog-proof", tags=TAGS, responses=PLAIN)
    @for_reading_the_site
    def get(self, request: Request, seq: int) -> HttpResponse:
        return _plain(witnesses.receipt(seq))


def _size(request: Request) -> int:
    given = position(request.query_params, "size")
    return checkpoints.sign().size if given is None else given


SIZE = number("size", "The size of the checkpoint to prove against. The whole log unless given.")


class Inclusion(AuditView):
    @extend_schema(summary="Proof that an entry is in the log", tags=TAGS, parameters=[SIZE], responses=ProofSerializer)
    @for_reading_the_site
    def get(self, request: Request, seq: int) -> Response:
        size = _size(request)
        return Response({"size": size, "proof": [*map(to_base64, checkpoints.inclusion_proof(seq, size))]})


class Consistency(AuditView):
    @extend_schema(
        summary="Proof that the log has only grown",
        tags=TAGS,
        parameters=[number("old", "The size of the earlier checkpoint.", required=True), SIZE],
        responses=ProofSerializer,
    )
    @for_reading_the_site
    def get(self, request: Request) -> Response:
        old = position(request.query_params, "old")
        if old is None:
            raise Invalid("Give `old`: the size of the earlier checkpoint.")
        size = _size(request)
        return Response({"size": size, "proof": [*map(to_base64, checkpoints.consistency_proof(old, size))]})


class Export(AuditView):
    @extend_schema(
        summary="Every entry that matches, as csv, jsonl, or a zip of both with a manifest",
        tags=TAGS,
        parameters=[*FILTERS, OpenApiParameter("form", location="path", enum=list(exports.CONTENT_TYPES))],
        responses={(200, kind.partition(";")[0]): OpenApiTypes.BINARY for kind in exports.CONTENT_TYPES.values()},
    )
    @for_reading_the_site
    def get(self, request: Request, form: str) -> HttpResponseBase:
        return exports.download(Filters(request.query_params), form)


urlpatterns = [
    path("audit/", Entries.as_view(), name="audit-entries"),
    path("audit/merges/", Merges.as_view(), name="audit-merges"),
    path("audit/checkpoint/", LatestCheckpoint.as_view(), name="audit-checkpoint"),
    path("audit/key/", Key.as_view(), name="audit-key"),
    path("audit/consistency/", Consistency.as_view(), name="audit-consistency"),
    path("audit/export/<slug:form>/", Export.as_view(), name="audit-export"),
    path("audit/<int:seq>/proof/", Inclusion.as_view(), name="audit-proof"),
    path("audit/<int:seq>/receipt/", EntryReceipt.as_view(), name="audit-receipt"),
]
