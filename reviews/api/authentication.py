"""Who is calling. The API takes tokens only, so no page on another site can borrow a session."""

from typing import Any, cast

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from reviews.audit.origin import identify
from reviews.errors import Forbidden
from reviews.teams.models import Agent, User
from reviews.teams.tokens import holder_of


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, None] | None:
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        if not scheme:
            return None
        if scheme.lower() != "bearer":
            raise AuthenticationFailed("Send the token as: Authorization: Bearer TOKEN")
        holder = holder_of(token.strip())
        if holder is None:
            raise AuthenticationFailed("This token is unknown or revoked, or its holder is switched off.")
        identify(holder.as_actor())
        return holder, None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


def caller(request: Request) -> User | Agent:
    return cast(User | Agent, request.user)


def person(request: Request) -> User:
    who = caller(request)
    if isinstance(who, Agent):
        raise Forbidden("An agent's token reaches only its own approvals.")
    return who
