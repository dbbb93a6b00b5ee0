"""API tokens. Only a hash is stored; a token is random enough to need no salt or slow hash."""

import hashlib
import secrets
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from reviews.audit import log
from reviews.prepared import prepared
from reviews.teams.models import Agent, ApiToken, User

LAST_USED_PRECISION = timedelta(minutes=5)


@prepared
def _tokens_with(digest: str) -> QuerySet[ApiToken]:
    return ApiToken.objects.select_related("user", "agent").filter(digest=digest)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@log.atomic()
def issue_token(holder: User | Agent, name: str = "") -> str:
    token = f"cs_{secrets.token_hex(24)}"
    holder.tokens.create(name=name, digest=_digest(token), hint=token[-4:])
    return token


def holder_of(token: str) -> User | Agent | None:
    found = next(iter(_tokens_with(_digest(token))), None)
    if found is None or not found.holder.is_active:
        return None
    now = timezone.now()
    if found.last_used_at is None or now - found.last_used_at > LAST_USED_PRECISION:
        ApiToken.objects.filter(pk=found.pk).update(last_used_at=now)
    return found.holder
