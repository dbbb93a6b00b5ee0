"""The inbox's search and filters, which live in the URL."""

import re
from collections.abc import Mapping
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

    @property
    def words(self) -> list[str]:
        """Each must be found somewhere. `acme/app#12` is two words."""
        return re.findall(r"[^\s#]+", self.search)[:MAX_WORDS]

    def on_approvals(self) -> Q:
        found = Q(context__repository_id=self.repository) if self.repository else Q()
        for word in self.words:
            found &= _found(
                word, "context__number", "title", "context__repository", "context__author", "context__agent"
            )
        return found & self._severe_enough("severities")

    def on_reviews(self, repositories: Mapping[int, str]) -> Q:
        """Repositories are named by id, not joined, so that PostgreSQL can tell how few reviews they have."""
        found = Q(pull__repository__in=[pk for pk in repositories if self.repository in (0, pk)])
        for word in self.words:
            named = [pk for pk, name in repositories.items() if word.casefold() in name.casefold()]
            found &= _found(word, "pull__number", "pull__title", "pull__author") | Q(pull__repository__in=named)
        return found & self._severe_enough("approval__severities")

    def on_repositories(self, repositories: Mapping[int, str]) -> Q:
        chosen = [] if self.severity else [pk for pk in repositories if self.repository in (0, pk)]
        return Q(*(("name__icontains", word) for word in self.words), pk__in=chosen)

    def _severe_enough(self, field: str) -> Q:
        names: list[str] = list(SEVERITIES)
        return Q((f"{field}__has_any_keys", names[: names.index(self.severity) + 1])) if self.severity else Q()


def _found(word: str, number_field: str, *text_fields: str) -> Q:
    in_text = Q(*((f"{field}__icontains", word) for field in text_fields), _connector=Q.OR)
    return in_text | Q((number_field, int(word.lstrip("!")))) if re.fullmatch(r"!?\d{1,15}", word) else in_text
