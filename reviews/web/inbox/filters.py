"""The inbox's search and filters, which live in the URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from django.db.models import Q
from django.http import HttpRequest, QueryDict

from agent.contract import SEVERITIES
from reviews.pulls.models import Review
from reviews.web.requests import search_text, whole_number

MAX_WORDS = 8
PULL_NAME = re.compile(r"([^\s#!]*)[#!](\d{1,15})(?!\S)")
BRANCHES = ("pull__head_ref", "pull__base_ref")


@dataclass(frozen=True)
class Filters:
    search: str = ""
    repository: int = 0
    severity: str = ""

    @classmethod
    def read(cls, values: QueryDict) -> "Filters":
        severity = search_text(values, "severity").lower()
        return cls(search_text(values), whole_number(values, "repository"), severity if severity in SEVERITIES else "")

    def __bool__(self) -> bool:
        return self != Filters()

    @property
    def words(self) -> list[str]:
        """The words of the search, other than a pull request's name. Each must be found somewhere."""
        return re.findall(r"[^\s#]+", PULL_NAME.sub(" ", self.search, count=1))[:MAX_WORDS]

    def _named_pull(self, repositories: Mapping[int, str]) -> tuple[list[int], int] | None:
        """For a search such as `web#7`, the repositories that it can mean and the number."""
        named = PULL_NAME.search(self.search)
        if named is None:
            return None
        wanted = named[1].casefold()
        exact = [pk for pk, name in repositories.items() if f"/{name.casefold()}".endswith(f"/{wanted}")]
        return exact or [pk for pk, name in repositories.items() if wanted in name.casefold()], int(named[2])

    def on_approvals(self, repositories: Mapping[int, str] | None = None) -> Q:
        found = Q(context__repository_id=self.repository) if self.repository else Q()
        if pull := self._named_pull(repositories or {}):
            found &= Q(context__repository_id__in=pull[0], context__number=pull[1])
        for word in self.words:
            on_branch = Review.objects.filter(_in_text(word, *BRANCHES), status=Review.Status.WAITING)
            fields = ("title", "context__repository", "context__author", "context__agent")
            found &= _found(word, "context__number", *fields) | Q(pk__in=on_branch.values("approval"))
        return found & self._severe_enough("severities")

    def on_reviews(self, repositories: Mapping[int, str]) -> Q:
        return self._on_pulls(repositories) & self._severe_enough("approval__severities")

    def on_gates(self, repositories: Mapping[int, str]) -> Q:
        return self._on_pulls(repositories) & self._severe_enough("review__approval__severities")

    def on_exceptions(self, repositories: Mapping[int, str]) -> Q:
        return Q(pk=None) if self.severity else self._on_pulls(repositories)

    def _on_pulls(self, repositories: Mapping[int, str]) -> Q:
        """Lists repositories by id, so that PostgreSQL can tell how few rows they have."""
        found = Q(pull__repository__in=[pk for pk in repositories if self.repository in (0, pk)])
        if pull := self._named_pull(repositories):
            found &= Q(pull__repository__in=pull[0], pull__number=pull[1])
        for word in self.words:
            named = [pk for pk, name in repositories.items() if word.casefold() in name.casefold()]
            found &= _found(word, "pull__number", "pull__title", "pull__author", *BRANCHES) | Q(
                pull__repository__in=named
            )
        return found

    def on_repositories(self, repositories: Mapping[int, str]) -> Q:
        chosen = [pk for pk in repositories if self.repository in (0, pk)]
        if self.severity or PULL_NAME.search(self.search):
            chosen = []
        return Q(*(("name__icontains", word) for word in self.words), pk__in=chosen)

    def _severe_enough(self, field: str) -> Q:
        names: list[str] = list(SEVERITIES)
        return Q((f"{field}__has_any_keys", names[: names.index(self.severity) + 1])) if self.severity else Q()


def inbox_query(request: HttpRequest) -> str:
    """The request's tab and filters, as a query to add to a link. Pages pass it on until it is back at the inbox."""
    filters, tab = Filters.read(request.GET), search_text(request.GET, "tab")
    values = {"tab": tab, "q": filters.search, "repository": filters.repository, "severity": filters.severity}
    query = urlencode({name: value for name, value in values.items() if value})
    return f"?{query}" if query else ""


def _in_text(word: str, *fields: str) -> Q:
    return Q(*((f"{field}__icontains", word) for field in fields), _connector=Q.OR)


def _found(word: str, number_field: str, *text_fields: str) -> Q:
    in_text = _in_text(word, *text_fields)
    return in_text | Q((number_field, int(word.lstrip("!")))) if re.fullmatch(r"!?\d{1,15}", word) else in_text
