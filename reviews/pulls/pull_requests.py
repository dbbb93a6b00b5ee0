"""Naming a pull request to its host, turning the host's answer into columns, and asking for work on it."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import unquote

from django.utils import timezone

from reviews.audit.erased import Erased
from reviews.database import release_connection
from reviews.errors import Invalid
from reviews.hosts.protocol import Pull, PullRef
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import schedule
from reviews.pulls.models import PullRequest
from reviews.pulls.rebases import with_its_rebase
from reviews.pulls.rehearsals import Rehearsed, is_rehearsed
from reviews.repositories.models import Repository

PULL_LINK = re.compile(r"(?:https?://)?(.+?)(?:/-)?/(?:pulls?|merge_requests)/(\d{1,15})(?:[/?#].*)?", re.IGNORECASE)
PULL_NAME = re.compile(r"(\S*?)\s*[#!]?\s*(\d{1,15})")
Skip = PullRequest.Skip
MAX_DESCRIPTION_CHARS = 65_536
LISTING_LAG = timedelta(minutes=2)  # Allows for a listing of merges that is behind, and for the host's clock.


def pull_number(repository: Repository, typed: str) -> int:
    """From 12, #12, !12, acme/app#12 or the pull request's link."""
    text = typed.strip()
    if link := PULL_LINK.fullmatch(text):
        if unquote(link[1]).casefold() != repository.url.partition("://")[2].rstrip("/").casefold():
            raise Invalid(f"That link leads to another repository than {repository.url}.")
        return int(link[2])
    named = PULL_NAME.fullmatch(text[:300])
    if named and named[1].casefold() in ("", repository.name.casefold()):
        return int(named[2])
    raise Invalid("Give the pull request's number, or paste its link.")


def ref_for(repository: Repository, number: int | None, base: str, head: str) -> PullRef:
    if repository.capabilities.pull_requests:
        if number is None or base or head:
            raise Invalid(f"{repository} is on a code host: give a pull request's number, not branches.")
        return PullRef(number)
    if base and head and number is None:
        return PullRef(0, base.removeprefix("refs/heads/"), head.removeprefix("refs/heads/"))
    if number is not None and not base and not head and (known := repository.pulls.filter(number=number).first()):
        return known.ref
    raise Invalid(f"{repository} is a local repository: give a base and a head branch.")


def why_skipped(repository: Repository, pull: Pull) -> Skip | None:
    if pull.draft and repository.skip_drafts:
        return Skip.DRAFT
    if not repository.watches_pulls:
        return Skip.ON_REQUEST if repository.is_active else Skip.INACTIVE
    labels = {label.strip().casefold() for label in pull.labels}
    if repository.mode == Repository.Mode.LABELLED and repository.label.strip().casefold() not in labels:
        return Skip.UNLABELLED
    return Skip.BOT if pull.author_is_bot and repository.skip_bots else None


def columns(repository: Repository, pull: Pull, erased: Erased) -> dict[str, Any]:
    skipped = why_skipped(repository, pull)
    is_known_by_number = repository.capabilities.pull_requests  # Otherwise the branch's name is all that finds it.
    return {
        "base_ref": pull.ref.base_ref,
        "head_ref": erased.removed_from(pull.ref.head_ref) if is_known_by_number else pull.ref.head_ref,
        "head_sha": pull.head_sha,
        "fork": pull.fork,
        "state": pull.state,
        "is_draft": pull.draft,
        "title": erased.removed_from(pull.title)[:300],
        "description": erased.removed_from(pull.description)[:MAX_DESCRIPTION_CHARS],
        "author": pull.author[:300],
        "url": pull.url,
        "wanted": skipped is None,
        "skip_reason": skipped.value if skipped else "",
    }


def ask_host(repository: Repository, ref: PullRef) -> tuple[Pull, datetime]:
    """Fetches the pull request. The time of asking comes with it, to order answers that arrive out of order."""
    asked_at = timezone.now()
    release_connection()
    pull = repository.host().fetch_pull(ref)
    if is_rehearsed(repository, pull):
        raise Rehearsed(f"{repository}#{ref.number} belongs to a rehearsal, so it has no review and no gate.")
    return with_its_rebase(repository, pull), asked_at


def schedule_gates(repository: Repository, pull_ids: Iterable[int], rank: int = 0) -> None:
    """A repository's gates share a line, since several can answer for one status on the host."""
    schedule(Kind.GATE, *pull_ids, owner=repository.job_owner, line=gates_line(repository), rank=rank)


def gates_line(repository: Repository) -> str:
    return f"gates:{repository.pk}"


def mark_due_if_gated(pull: PullRequest) -> None:
    """Has its gate worked out again, if it has one or if a verdict of ours on the host may need lifting."""
    if pull.number and (pull.repository.is_gated or pull.has_had_verdict):
        schedule_gates(pull.repository, [pull.pk])
