"""The inbox's search and filters, which live in the URL."""

import re
from dataclasses import dataclass

from django.db.models import Q
from django.http import QueryDict

from agent.contract import SEVERITIES
from reviews.web.requests import search_text, whole_number

MAX_WORDS = 8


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

    def on_approvals(self) -> Q:
        found = self._words_in("title", "context__repository", "context__author", "context__agent", number="context")
        if self.repository:
            found &= Q(context__repository_id=self.repository)
        return found & self._severe_enough("severities")

    def on_reviews(self) -> Q:
        found = self._words_in("pull__title", "pull__repository__name", "pull__author", number="pull")
        if self.repository:
            found &= Q(pull__repository=self.repository)
        return found & self._severe_enough("approval__severities")

    def on_repositories(self) -> Q:
        if self.severity:
            return Q(pk__in=[])
        return self._words_in("name") & (Q(pk=self.repository) if self.repository else Q())

    def _words_in(self, *fields: str, number: str = "") -> Q:
        """Every word is in one of the fields, or is the pull request's number. `acme/app#12` is two words."""
        found = Q()
        for word in re.findall(r"[^\s#]+", self.search)[:MAX_WORDS]:
            anywhere = Q(*((f"{field}__icontains", word) for field in fields), _connector=Q.OR)
            if number and re.fullmatch(r"!?\d{1,15}", word):
                anywhere |= Q((f"{number}__number", int(word.lstrip("!"))))
            found &= anywhere
        return found

    def _severe_enough(self, field: str) -> Q:
        names: list[str] = list(SEVERITIES)
        return Q((f"{field}__has_any_keys", names[: names.index(self.severity) + 1])) if self.severity else Q()
