"""Repositories. Whoever may read a team's work may list them, and only admins change them."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import person
from reviews.api.errors import errors
from reviews.api.lists import HighestIdFirst
from reviews.api.scopes import for_reading
from reviews.api.shapes import AnyCaseChoiceField, LengthOfTimeField, StrictSerializer, TextField, valid_body
from reviews.connections import repositories
from reviews.connections.organisations import join
from reviews.errors import Invalid, NotFound
from reviews.llms.profiles import profile_named
from reviews.repositories.access import visible_repositories
from reviews.repositories.models import ADDITIVE, Repository
from reviews.teams.access import require_admin
from reviews.teams.models import Team
from reviews.text import clean

MAX_TEXT_CHARS = 20_000
TEXT: dict[str, Any] = {"required": False, "allow_blank": True}


class RepositorySerializer(StrictSerializer):
    noun = "A repository"
    id = serializers.IntegerField(read_only=True)
    name = TextField(required=False, max_length=200, help_text="By default, its name on the host.")
    team = TextField(max_length=100, help_text="The name of a team.")
    url = TextField(max_length=1000)
    host = AnyCaseChoiceField(
        Repository.Host.values, source="kind", required=False, help_text="Needed unless the URL tells."
    )
    api_url = TextField(max_length=1000, **TEXT)
    app_id = TextField(max_length=50, **TEXT)
    token = TextField(write_only=True, max_length=MAX_TEXT_CHARS, help_text="Or a GitHub App's private key.", **TEXT)
    webhook_secret = TextField(write_only=True, max_length=1000, **TEXT)
    connection = serializers.CharField(source="connection.url", read_only=True, allow_null=True)
    webhook_url = serializers.SerializerMethodField()
    problem = serializers.CharField(read_only=True, help_text="Why it was switched off, or its last poll failed.")

    is_active = serializers.BooleanField(required=False)
    mode = AnyCaseChoiceField(Repository.Mode.values, required=False)
    label = TextField(required=False, max_length=100)  # type: ignore[assignment]
    skip_drafts = serializers.BooleanField(required=False)
    skip_bots = serializers.BooleanField(required=False)
    gate = AnyCaseChoiceField(Repository.GateMode.values, required=False)
    require_owners = serializers.BooleanField(
        required=False, help_text="The gate also waits for an owner of each file that CODEOWNERS names."
    )
    frame = AnyCaseChoiceField(Repository.Frame.values, required=False)
    authors_may_decide = serializers.BooleanField(required=False)
    expires_after = LengthOfTimeField(required=False, max_length=100, help_text="Such as 72h.")
    model = TextField(max_length=100, allow_null=True, help_text="Null: its team's.", **TEXT)
    fallback_model = TextField(max_length=100, allow_null=True, **TEXT)
    thorough = serializers.BooleanField(required=False)
    deep = serializers.BooleanField(required=False, help_text="Every review gets the specialist passes.")
    deep_paths = TextField(
        max_length=MAX_TEXT_CHARS, help_text="Gitignore patterns, one a line, that get them.", **TEXT
    )
    ignore = TextField(max_length=MAX_TEXT_CHARS, **TEXT)
    instructions = TextField(max_length=MAX_TEXT_CHARS, **TEXT)
    max_findings = serializers.IntegerField(required=False, min_value=1, max_value=100)
    budget_chars = serializers.IntegerField(required=False, min_value=0, max_value=2**31 - 1)
    created_at = serializers.DateTimeField(read_only=True)

    def get_webhook_url(self, repository: Repository) -> str | None:
        return repository.webhook_url if repository.capabilities.webhooks else None

    def to_internal_value(self, data: Any) -> Any:
        given = super().to_internal_value(data)
        for name in {"model", "fallback_model"} & data.keys():
            given[name] = profile_named(given[name]) if given.get(name) else None
        for name in given.keys() & ADDITIVE:
            given[name] = given[name].replace("\r\n", "\n")
        if "team" in given:
            given["team"] = _team_named(given["team"])
        return given


class NewRepositorySerializer(RepositorySerializer):
    backlog = serializers.BooleanField(required=False, help_text="Also review the pull requests that are open now.")


def _team_named(name: str) -> Team:
    if team := Team.objects.filter(name__iexact=name).first():
        return team
    raise Invalid(f"There is no team named {name!r}.")


def _readable(request: Request) -> Any:
    return visible_repositories(person(request)).select_related("connection", "model", "fallback_model")


def _get(request: Request, repository_id: int) -> Repository:
    if repository := _readable(request).filter(pk=repository_id).first():
        return repository
    raise NotFound("There is no such repository.")


class Repositories(GenericAPIView):
    pagination_class = HighestIdFirst

    @extend_schema(
        operation_id="repositories_list",
        parameters=[OpenApiParameter("name"), OpenApiParameter("team")],
        responses={200: RepositorySerializer(many=True), **errors()},
    )
    @for_reading
    def get(self, request: Request) -> Response:
        """The repositories that you may read, newest first."""
        found = _readable(request)
        for parameter, lookup in (("name", "name__iexact"), ("team", "team__name__iexact")):
            if value := clean(request.query_params.get(parameter, "")).strip():
                found = found.filter(**{lookup: value})
        return self.get_paginated_response(RepositorySerializer(self.paginate_queryset(found), many=True).data)

    @extend_schema(request=NewRepositorySerializer, responses={201: RepositorySerializer, **errors(413, 503)})
    def post(self, request: Request) -> Response:
        """Connect one repository, after testing the credential."""
        require_admin(person(request), "connect a repository")
        added = repositories.save_repository(
            actor=person(request), repository=Repository(), **valid_body(NewRepositorySerializer, request)
        )
        return Response(RepositorySerializer(added).data, status=201)


class RepositoryDetail(APIView):
    @extend_schema(responses={200: RepositorySerializer, **errors()})
    @for_reading
    def get(self, request: Request, repository_id: int) -> Response:
        return Response(RepositorySerializer(_get(request, repository_id)).data)

    @extend_schema(request=RepositorySerializer, responses={200: RepositorySerializer, **errors(409, 413, 503)})
    def patch(self, request: Request, repository_id: int) -> Response:
        """Change the fields that are sent, and no others."""
        repository = _get(request, repository_id)
        require_admin(person(request), "change a repository")
        sent = RepositorySerializer(data=request.data, partial=True)
        sent.is_valid(raise_exception=True)
        changed = repositories.save_repository(actor=person(request), repository=repository, **sent.validated_data)
        return Response(RepositorySerializer(changed).data)

    @extend_schema(responses={204: None, **errors(409)})
    def delete(self, request: Request, repository_id: int) -> Response:
        """Remove a repository that has no reviews or merges."""
        repositories.remove_repository(actor=person(request), repository=_get(request, repository_id))
        return Response(status=204)


class Join(APIView):
    @extend_schema(request=None, responses={200: RepositorySerializer, **errors(409, 503)})
    def post(self, request: Request, repository_id: int) -> Response:
        """Have it use the credential of its organisation's connection."""
        join(actor=person(request), repository=_get(request, repository_id))
        return Response(RepositorySerializer(_get(request, repository_id)).data)


urlpatterns = [
    path("repositories/", Repositories.as_view(), name="repositories"),
    path("repositories/<int:repository_id>/", RepositoryDetail.as_view(), name="repository"),
    path("repositories/<int:repository_id>/join/", Join.as_view(), name="join-connection"),
]
