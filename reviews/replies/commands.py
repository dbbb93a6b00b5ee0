"""The comment `/countersign review`, by which an author asks for a review. It counts only in their own prose."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from django.utils import timezone
from markdown_it import MarkdownIt

from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Conflict
from reviews.hosts.protocol import CodeHost, Message
from reviews.pulls import pull_requests
from reviews.pulls.models import PullRequest
from reviews.reviewing.actions import start_review
from reviews.threads.models import ReviewCommand

COMMAND = re.compile(r"\s*/countersign\s+review[\s.!]*", re.I)
MAX_COMMENT_CHARS = 100_000
PER_PULL_AN_HOUR = 3
PER_REPOSITORY_AN_HOUR = 30
MAX_LOGINS_CHECKED = 5  # Each costs a request, and on a public repository anyone can comment.
# Blocks only. The parser's rules for quotes, references and inline markup can take quadratic time.
_blocks = MarkdownIt("commonmark").disable(["blockquote", "reference", "inline"])
_MARK = re.compile(r"\\[^\n]|`+|<!--|<(?P<closes>/?)(?P<tag>blockquote|code|pre)(?=[\s>])|\n", re.I)
_FENCED_QUOTE = ">>>"  # GitLab's.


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
    current, seen_at = pull_requests.ask_host(pull.repository, pull.ref)
    others = [each for each in asking if not _is_authors(each, pull)]  # The one review answers them too.
    by_author = _is_authors(command, pull) and not _newest_allowed(pull, host, others)
    with log.atomic(), suppress(Conflict):  # It was closed meanwhile, or its author has asked too often.
        review = start_review(pull.repository, current, seen_at, cause="asked for in a comment", by_author=by_author)
        pull.commands.create(host_id=command.id)
        log.record(Event.REVIEW_COMMANDED, about=review.about, author=command.author, url=command.url)


def _is_over_the_rate(pull: PullRequest) -> bool:
    recent = ReviewCommand.objects.filter(created_at__gt=timezone.now() - timedelta(hours=1))
    pull_ids = list(recent.filter(pull__repository=pull.repository_id).values_list("pull", flat=True))
    return len(pull_ids) >= PER_REPOSITORY_AN_HOUR or pull_ids.count(pull.pk) >= PER_PULL_AN_HOUR


def _is_authors(comment: Message, pull: PullRequest) -> bool:
    return comment.author.casefold() == pull.author.casefold()


def _newest_allowed(pull: PullRequest, host: CodeHost, asking: Sequence[Message]) -> Message | None:
    may_push = cache(host.may_push)
    for each in reversed(asking):
        if _is_authors(each, pull):
            return each
        if may_push.cache_info().currsize < MAX_LOGINS_CHECKED and may_push(each.author):
            return each
    return None


class _Mark(NamedTuple):
    line: int
    tags_opened: int = 0  # 1 or -1 for a tag. Otherwise this is the start of the line.


def prose_lines(text: str) -> Iterator[str]:
    """Yields, as they were typed, the lines that begin in prose."""
    typed = re.split(r"\r\n?|\n", text)
    open_tags, in_fenced_quote = 0, False
    for block in _blocks.parse(text):
        if block.type not in ("inline", "html_block") or not block.map:
            continue
        lines, in_quote = block.content.split("\n"), False
        for mark in _marks(block.content):
            if mark.tags_opened:
                open_tags = max(open_tags + mark.tags_opened, 0)
            elif (line := lines[mark.line].strip()) == _FENCED_QUOTE:
                in_fenced_quote = not in_fenced_quote
            elif line.startswith(">"):  # A quote takes in the unmarked lines after it, unless it ends in an empty one.
                in_quote = bool(line.strip("> "))
            elif block.type == "inline" and not (in_quote or in_fenced_quote or open_tags):
                yield typed[block.map[0] + mark.line]


def _marks(block: str) -> Iterator[_Mark]:
    """Yields the starts of lines and the tags that are outside code spans and comments."""
    runs = defaultdict(list)
    for run in re.finditer("`+", block):
        runs[run[0]].append(run.end())
    line = position = 0
    yield _Mark(line)
    while mark := _MARK.search(block, position):
        position = mark.end()
        if mark[0] == "<!--":
            position = block.find("-->", mark.start()) + 1 or len(block)
        elif (later := bisect_right(ends := runs.get(mark[0], []), position)) < len(ends):
            position = ends[later]
        line += block.count("\n", mark.start(), position)
        if mark[0] == "\n":
            yield _Mark(line)
        elif mark["tag"]:
            yield _Mark(line, -1 if mark["closes"] else 1)
