"""API tokens. Only a hash is stored; a token is random enough to need no salt or slow hash."""

import hashlib
import secrets
from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Any

from django.utils import timezone

from reviews.audit import log
from reviews.errors import Conflict, Forbidden, Invalid, NotFound
from reviews.teams.access import require_admin, visible_to
from reviews.teams.models import Agent, ApiToken, Team, TokenScope, User

MAX_TOKENS = 100
LAST_USED_PRECISION = timedelta(minutes=5)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@log.atomic()
def issue_token(holder: User | Agent, name: str = "", **limits: Any) -> str:
    """Stores a new token and returns it, with no check. Pages and commands call `create_token`."""
    token = f"cs_{secrets.token_hex(24)}"
    holder.tokens.create(name=name, digest=_digest(token), hint=token[-4:], **limits)
    return token


@log.atomic()
def create_token(
    *,
    actor: User | None,
    holder: User | Agent,
    name: str = "",
    scope: str = "",
    repositories: Collection[str] = (),
    expires_after: timedelta | None = None,
) -> str:
    """Issues a token, up to the limit: a person's to that person, an agent's to an admin. No actor means a command."""
    if isinstance(holder, Agent):
        require_admin(actor, "issue an agent's token")
    elif actor and actor != holder:
        raise Forbidden("People make their own tokens, since a token can decide in its holder's name.")
    # Locked, so that requests at once cannot pass the limit together, or slip in as the account is closed.
    model = Agent if isinstance(holder, Agent) else User
    stored = model.objects.select_for_update(no_key=True).get(pk=holder.pk)
    if isinstance(stored, User) and not stored.is_active:
        raise Conflict(f"The account {holder} is closed.")
    if holder.tokens.count() >= MAX_TOKENS:
        raise Conflict(f"{holder} has {MAX_TOKENS} tokens, which is the limit. Revoke one first.")
    if scope not in ("", *TokenScope.values):
        raise Invalid(f"A token's scope is one of: {', '.join(TokenScope.values)}.")
    if isinstance(holder, Agent) and (repositories or scope not in ("", TokenScope.READ)):
        raise Invalid("An agent has no repositories and never decides, so its token's only scope is read.")
    return issue_token(
        holder,
        name,
        scope=scope,
        repository_ids=_ids_of(holder, repositories) if repositories and isinstance(holder, User) else None,
        expires_at=timezone.now() + expires_after if expires_after else None,
    )


def repository_names(user: User) -> dict[int, str]:
    """The repositories to which this person can limit a token, by id and in order of name."""
    teams = Team.objects.filter(visible_to(user, "pk"), repositories__isnull=False)
    return dict(teams.order_by("repositories__name").values_list("repositories", "repositories__name"))


def _ids_of(user: User, names: Iterable[str]) -> list[int]:
    known = {name.lower(): pk for pk, name in repository_names(user).items()}
    wanted = [name.strip().strip("/").lower() for name in names]
    if unknown := [name for name in wanted if name not in known]:
        raise NotFound(f"{user} can see no repository named {unknown[0]!r}.")
    return sorted({known[name] for name in wanted})


def reach_of(token: ApiToken, names: dict[int, str]) -> str:
    """The token's repositories in words, or "" if it has no such limit."""
    if token.repository_ids is None:
        return ""
    return ", ".join(name for pk, name in names.items() if pk in token.repository_ids) or "no repository any more"


@log.atomic()
def revoke_own_token(*, actor: User, token_id: int) -> ApiToken:
    if token := actor.tokens.filter(pk=token_id).first():
        token.delete()
        return token
    raise NotFound("You have no such token. It may be revoked already.")


def find_token(token: str) -> ApiToken | None:
    """The stored token, expired or not, unless its holder is switched off."""
    found = ApiToken.objects.select_related("user", "agent").filter(digest=_digest(token)).first()
    return found if found and found.holder.is_active else None


def use_token(token: ApiToken) -> User | Agent:
    """Notes the use, and returns the holder as limited to the token's repositories."""
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_PRECISION:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    if token.user:
        token.user.only_repositories = token.repository_ids
    return token.holder
