"""Finds the issues that a description or a commit message names, and reads those that a pull request closes."""

import re
from collections.abc import Iterable, Iterator

from agent.contract import Issue
from reviews.hosts.protocol import CodeHost, HostRefused
from reviews.hosts.remote.failures import CredentialRefused
from reviews.pulls.models import PullRequest
from reviews.text import clean

MAX_ISSUES = 50
MAX_CLOSED = 5
MAX_CHARS = 65_536
_NUMBERED = re.compile(r"(?<![\w/&#.-])((?:[\w.-]{1,100}/[\w./-]{1,200})?#[1-9]\d{0,8})(?![\w-])")
_LINK = re.compile(r"https?://[\w.:/-]{1,300}/(?:issues|work_items|browse)/[\w-]{0,20}\d\b")
# A tracker's key looks like UTF-8 or SHA-256, so it counts only where people put one.
_KEY = re.compile(
    r"(?:\A\W{0,2}|\[|\b(?i:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|issue|ticket):? {1,3})"
    r"((?!(?:UTF|SHA|ISO|RFC|PEP)-)[A-Z][A-Z0-9]{1,9}-[1-9]\d{0,8})(?![\w-])"
)
_CLOSING = re.compile(r"\b(?:clos|resolv)(?:e[sd]?|ing)\b|\b(?:fix|implement)(?:e?s|ed|ing)?\b", re.I)
_NEXT_CLOSED = re.compile(
    r"(?:[ \t:,*_\[(<]|and\b|issues?\b){0,12}+"
    r"(?:(?P<name>[\w./-]{0,300}+)#|(?P<url>https?://[\w.:/-]{1,300}?)(?:/-)?/(?:issues|work_items)/)"
    r"(?P<number>[1-9]\d{0,8})\b",
    re.I,
)
_HIDDEN = re.compile(r"(?s)<!--.*?(?:-->|\Z)")  # A template's example is often in a comment.


def issues_named(texts: Iterable[str], own: int | None = None) -> list[str]:
    """As they were written: #12, acme/app#12, APP-12 or a link. `own` is the pull request's number, which is none."""
    found = (
        name for text in texts for pattern in (_NUMBERED, _KEY, _LINK) for name in pattern.findall(text[:MAX_CHARS])
    )
    return [name for name in dict.fromkeys(found) if name != f"#{own}"][:MAX_ISSUES]


def numbers_closed(text: str, repository_url: str) -> list[int]:
    """The issues that the text says it closes. Another repository's are left out: its readers may be other people."""
    text, url = _HIDDEN.sub("", text[:MAX_CHARS]), repository_url.rstrip("/").casefold()

    def after(position: int) -> Iterator[int]:
        for _ in range(MAX_ISSUES):  # Or each word of "fix#1 fix#2 ..." would read all the rest.
            if not (named := _NEXT_CLOSED.match(text, position)):
                return
            name, position = (named["name"] or "").casefold(), named.end()
            if named["url"].casefold() == url if named["url"] else not name or url.split("/", 3)[-1] == name:
                yield int(named["number"])

    return list(dict.fromkeys(number for word in _CLOSING.finditer(text) for number in after(word.end())))[:MAX_CLOSED]


def fetch_closed(pull: PullRequest, host: CodeHost) -> Iterator[Issue]:
    """One that the host refuses comes with the reason, and the review goes on without it."""
    if not pull.repository.capabilities.pull_requests:
        return
    for number in numbers_closed(f"{pull.title}\n{pull.description}", pull.repository.url):
        try:
            issue = host.fetch_issue(number)
        except CredentialRefused:
            raise
        except HostRefused as refusal:
            yield Issue(number, gap=clean(str(refusal)))
        else:
            yield Issue(number, clean(issue.title), clean(issue.text[:MAX_CHARS]))
