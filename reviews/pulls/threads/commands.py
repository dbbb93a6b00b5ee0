"""The comment `/countersign review`, by which an author asks for a review."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache

from django.utils import timezone

from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Conflict
from reviews.hosts.protocol import CodeHost, Message
from reviews.pulls.actions import start_review
from reviews.pulls.intake import observing
from reviews.pulls.models import PullRequest
from reviews.pulls.threads.models import ReviewCommand
from reviews.pulls.threads.prose import prose_lines

COMMAND = re.compile(r"\s*/countersign\s+review[\s.!]*", re.I)
MAX_COMMENT_CHARS = 100_000
PER_PULL_AN_HOUR = 3
PER_REPOSITORY_AN_HOUR = 30
MAX_LOGINS_CHECKED = 5  # Each costs a request, and on a public repository anyone can comment.


def asks_for_review(comment: str) -> bool:
    may_ask = len(comment) <= MAX_COMMENT_CHARS and "/countersign" in comment.lower()
    return may_ask and any(map(COMMAND.fullmatch, prose_lines(comment)))


def obey_commands(pull: PullRequest, host: CodeHost, comments: Sequence[Message]) -> None:
    """Starts one review for the new comments that ask for it, if one of their writers may and the rate allows."""
    asking = [each for each in comments if not (each.is_ours or each.is_bot) and asks_for_review(each.body)]
    obeyed = set(pull.commands.values_list("host_id", flat=True)) if asking else set()
    # What was asked before an obeyed command has had its review.
    newest_obeyed = max((index for index, each in enumerate(asking) if each.id in obeyed), default=-1)
    asking = asking[newest_obeyed + 1 :]
    if not asking or _is_over_the_rate(pull) or not (command := _newest_allowed(pull, host, asking)):
        return
    current, seen_at = observing.ask_host(pull.repository, pull.ref)
    with log.atomic(), suppress(Conflict):  # It was closed or switched off meanwhile.
        review = start_review(pull.repository, current, seen_at, cause="asked for in a comment")
        pull.commands.create(host_id=command.id)
        log.record(Event.REVIEW_COMMANDED, about=review.about, author=command.author, url=command.url)


def _is_over_the_rate(pull: PullRequest) -> bool:
    recent = ReviewCommand.objects.filter(created_at__gt=timezone.now() - timedelta(hours=1))
    pull_ids = list(recent.filter(pull__repository=pull.repository_id).values_list("pull", flat=True))
    return len(pull_ids) >= PER_REPOSITORY_AN_HOUR or pull_ids.count(pull.pk) >= PER_PULL_AN_HOUR


def _newest_allowed(pull: PullRequest, host: CodeHost, asking: Sequence[Message]) -> Message | None:
    may_push = cache(host.may_push)
    for each in reversed(asking):
        if each.author.casefold() == pull.author.casefold():
            return each
        if may_push.cache_info().currsize < MAX_LOGINS_CHECKED and may_push(each.author):
            return each
    return None
