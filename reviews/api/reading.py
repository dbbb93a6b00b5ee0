"""A review's change, what is new in it to the caller, and the caller's read marks."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import person
from reviews.api.errors import errors
from reviews.api.scopes import for_deciding, for_reading
from reviews.api.shapes import TextField, valid_body
from reviews.errors import Conflict
from reviews.pulls.access import get_review
from reviews.pulls.comparisons import revision_named, revisions_of
from reviews.pulls.models import DiffFile, Review, files_called, files_of
from reviews.pulls.read_marks import Reader

MAX_PATHS = 20_000


class SinceSerializer(serializers.Serializer):
    since = TextField(
        default="",
        allow_blank=True,
        help_text="`last`, for the revision that you last signed or marked, or a revision's head commit.",
    )


class ChangedFileSerializer(serializers.Serializer):
    path = serializers.CharField()
    patch = serializers.CharField(allow_blank=True, help_text="In git's format.")
    is_read = serializers.BooleanField(help_text="Whether you have marked it.")
    is_whole = serializers.BooleanField(help_text="The patch is the file's whole change, and no comparison.")


class ChangesSerializer(serializers.Serializer):
    since = serializers.CharField(allow_null=True, help_text="The earlier head commit. Null for the whole change.")
    files = ChangedFileSerializer(many=True)
    uncompared = serializers.ListField(child=serializers.CharField(), help_text="These are given whole.")
    gap = serializers.CharField(allow_blank=True, help_text="Why they could not be compared.")


class ReadSerializer(serializers.Serializer):
    paths = serializers.ListField(child=TextField(trim_whitespace=False), max_length=MAX_PATHS)


class Changes(APIView):
    @extend_schema(parameters=[SinceSerializer], responses={200: ChangesSerializer, **errors(409)})
    @for_reading
    def get(self, request: Request, id: UUID) -> Response:
        """The whole change, or what its author has changed since an earlier revision."""
        review, query = get_review(person(request), id), SinceSerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        if review.checks is None:
            raise Conflict("The change has not been fetched.", code="drafting")
        if review.diff_purged:
            raise Conflict("Its diff is no longer stored.", code="purged")
        reader = Reader(person(request), review)
        return Response(ChangesSerializer(_changes(reader, _earlier(reader, query.validated_data["since"]))).data)


def _earlier(reader: Reader, since: str) -> Review | None:
    if since.lower() == "last":
        return revisions_of(reader.review.pull).get(reader.last_revision or 0)
    return revision_named(reader.review, since) if since else None


def _changes(reader: Reader, since: Review | None) -> dict[str, Any]:
    def described(file: DiffFile, *, is_whole: bool) -> dict[str, Any]:
        return {"path": file.path, "patch": file.patch, "is_read": file.path in reader.marked, "is_whole": is_whole}

    review = reader.review
    answer: dict[str, Any] = {"since": since and since.head_sha, "files": [], "uncompared": [], "gap": ""}
    if since is None:
        answer["files"] = [described(file, is_whole=True) for file in files_of(review.pk)]
    elif since.revision < review.revision and (found := reader.comparison_with(since.revision)):
        whole = {file.path: file for file in files_called(review.pk, found.uncompared)}
        answer["files"] = [described(file, is_whole=False) for file in found.files]
        answer["files"] += [
            described(whole.get(path) or DiffFile(path=path), is_whole=True) for path in found.uncompared
        ]
        answer |= {"uncompared": found.uncompared, "gap": found.gap}
    return answer


class Read(APIView):
    @extend_schema(request=ReadSerializer, responses={204: None, **errors(409, 413)})
    @for_deciding
    def put(self, request: Request, id: UUID) -> Response:
        """Say which files you have read in this revision. Your marks on any others go."""
        review = get_review(person(request), id)
        Reader(person(request), review).mark(valid_body(ReadSerializer, request)["paths"], only=True)
        return Response(status=204)
