"""What a rehearsal prints. The lines for the admin quote the host, and the report for us has none of its words."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from importlib.metadata import version

from agent.redaction import REDACTED, redact
from reviews.repositories.models import Repository
from reviews.text import reveal

# Any other part of a request's path may be private, such as the name of a repository, a branch or a person.
_ROUTE_WORDS = re.compile(
    r"access_tokens|actions|activit(y|ies)|app|approv(e|als)|branches|check-(runs|suites)|comments|commits|compare"
    r"|contents|diffs|discussions|dismissals|events|files|git|graphql|installations?|issues|members|merge"
    r"|merge_(base|requests)|notes|personal_access_tokens|projects|pulls|rebase|refs|replies|repos|repositor(y|ies)"
    r"|requested_reviewers|resolve|review(s|ers)|rules|runs|status(es)?|timeline|trees?|unapprove|update|users?|versions?"
)
_TOKEN_LIKE = re.compile(r"[\w+/=-]{10,}")


class Result(StrEnum):
    OK = "ok"
    LIMITED = "limited"  # Something optional is missing, and Countersign works without it.
    FAILED = "FAILED"
    SKIPPED = "skipped"


@dataclass
class Outcome:
    step: str
    result: Result = Result.FAILED
    error: str = ""  # The name of its class.
    replies: list[tuple[str, int]] = field(default_factory=list)  # Each request's route and status.

    @property
    def worked(self) -> bool:
        return self.result in (Result.OK, Result.LIMITED)


class Report:
    def __init__(self, author_token: str) -> None:
        self.outcomes: list[Outcome] = []
        self.host_version = ""
        self.author_asked_last = False
        self._author_token = author_token
        self._secrets = {author_token} - {""}

    def note_reply(self, method: str, path: str, token: str, status: int) -> None:
        """An App's tokens are known only from the requests that carry them."""
        self._secrets |= {token} - {""}
        self.author_asked_last = token == self._author_token
        if self.outcomes:
            route = "/".join(word if _ROUTE_WORDS.fullmatch(word) else "*" for word in path.split("/")[1:])
            who = "author" if self.author_asked_last else "portal"
            self.outcomes[-1].replies.append((f"{who} {method} /{route}", status))

    def as_text(self, line: str) -> str:
        """One line that a terminal cannot act on, with no token in it, nor the piece of one that a cut has left."""

        def unless_secret(word: re.Match[str]) -> str:
            return REDACTED if any(word[0] in secret for secret in self._secrets) else word[0]

        for secret in self._secrets:
            line = line.replace(secret, REDACTED)
        return reveal(redact(_TOKEN_LIKE.sub(unless_secret, line))).replace("\n", " ")

    def to_send(self, repository: Repository) -> list[str]:
        number = re.match(r"\d{1,4}(\.\d{1,4}){1,2}(-ee|\+gitea-\d\.\d\d?)?", self.host_version)
        is_app = (repository.connection or repository).app_id
        lines = [
            f"Countersign {version('countersign')} on {repository.kind} {number[0] if number else '(no version)'}",
            f"Credential: {'App' if is_app else 'token'}. Gate: {repository.gate}.",
        ]
        for each in self.outcomes:
            codes = sorted(Counter(status for _, status in each.replies).items())
            facts = filter(None, [each.error, *(f"{status} x{count}" for status, count in codes)])
            lines.append(f"{each.result:<8} {each.step:<34} {', '.join(facts)}".rstrip())
            refused = dict.fromkeys(f"{status} {route}" for route, status in each.replies if status >= 400)
            lines += [f"{'':<10} {request}" for request in refused if each.result != Result.OK]
        return lines
