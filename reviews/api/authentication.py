"""Who is calling. Whatever changes anything takes tokens only, so no page on another site can borrow a session."""

from typing import Any, cast

from django.http import HttpRequest
from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from reviews.api.scopes import require_scope
from reviews.audit.origin import identify
from reviews.errors import Forbidden
from reviews.teams.models import Agent, ApiToken, SiteSettings, User
from reviews.teams.tokens import find_token, use_token
from reviews.web.accounts.second_factor import PROVEN, factors_of


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, ApiToken] | None:
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        if not scheme:
            return None
        if scheme.lower() != "bearer":
            raise AuthenticationFailed("Send the token as: Authorization: Bearer TOKEN")
        found = find_token(token.strip())
        if found is None:
            raise AuthenticationFailed("This token is unknown or revoked, or its holder is switched off.")
        if found.is_expired:
            raise AuthenticationFailed(f"This token expired on {found.expires_at:%Y-%m-%d at %H:%M} UTC. Make another.")
        holder = use_token(found)
        identify(holder.as_actor())
        # Here and not in a permission class, which a view could replace without meaning to lift the limits.
        require_scope(found, cast(HttpRequest, request))
        return holder, found

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class PageSessionAuthentication(SessionAuthentication):
    """For a route that only reads. The middleware that requires a second factor leaves the API alone, so this asks."""

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        found = super().authenticate(request)
        if found and SiteSettings.load().require_totp and request.session.get(PROVEN) not in factors_of(found[0]):
            raise AuthenticationFailed("This session has yet to use a second factor. Open the portal first.")
        return found


class PageSessionScheme(SessionScheme):
    target_class = PageSessionAuthentication  # type: ignore[assignment]


def caller(request: Request) -> User | Agent:
    return cast(User | Agent, request.user)


def person(request: Request) -> User:
    who = caller(request)
    if isinstance(who, Agent):
        raise Forbidden("An agent's token reaches only its own approvals.")
    return who
