"""Keeps two processes of one agent from resuming a thread at once. LangGraph and its savers do not."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from reviews.errors import Conflict, Invalid
from reviews.outside import payloads
from reviews.outside.models import Claim
from reviews.outside.submissions import lock_agent, require_agent
from reviews.teams.models import Agent, User

DEFAULT_SECONDS, MAX_SECONDS = 60, 3600
MAX_PROGRESS_CHARS = 200_000


@transaction.atomic
def claim(
    *,
    agent: User | Agent,
    name: str,
    holder: str,
    seconds: float = DEFAULT_SECONDS,
    renew: bool = False,
    progress: dict[str, Any] | None = None,
) -> Claim:
    """Holds `name` for `seconds` from now, or releases it for 0. A renewal is refused if another has held it since."""
    agent = require_agent(agent, "claim a thread")
    name, holder = payloads.identifier(name, "name"), payloads.identifier(holder, "holder")
    if not 0 <= seconds <= MAX_SECONDS:
        raise Invalid(f"seconds must be between 0 and {MAX_SECONDS}.")
    progress = payloads.plain_json(progress, "progress", max_chars=MAX_PROGRESS_CHARS)

    lock_agent(agent)
    now = timezone.now()
    held = agent.claims.filter(name=name).first() or Claim(agent=agent, name=name, until=now)
    if held.holder != holder and renew:
        raise Conflict("This claim was let go, or has lapsed and been taken.", code="claim_lost")
    if held.holder != holder and held.until > now:
        raise Conflict(f"Another process holds this claim until {held.until:%H:%M:%S} UTC.", code="claimed")
    # Without a holder, a renewal that was slow to arrive cannot bring back a claim that was let go.
    held.holder, held.until = holder if seconds else "", now + timedelta(seconds=seconds)
    held.progress = held.progress if progress is None else progress
    if seconds or held.progress:
        held.save()
    elif held.pk:
        held.delete()
    return held
