"""Text search over entries and the texts that they cite."""

from typing import Any

from django.contrib.postgres.search import SearchQuery
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.expressions import RawSQL

from reviews.audit.models import Entry, Mention
from reviews.audit.words import words_in

WINDOW = 1500
SHORTEST_PREFIX = 4
INDEXED = """
SELECT unnest(ARRAY(
    SELECT seq FROM audit_entry WHERE words @@ %s::tsquery
    UNION SELECT m.seq FROM audit_text t JOIN audit_mention m ON m.text_id = t.id WHERE t.words @@ %s::tsquery
))
"""


def _tsquery(text: str) -> str:
    return " & ".join(f"'{word}'" + ":*" * (len(word) >= SHORTEST_PREFIX) for word in words_in(text))


class AllWords(SearchQuery):
    template = "%(expressions)s::tsquery"  # A cast, so that PostgreSQL does not cut the words again.

    def __init__(self, text: str) -> None:
        super().__init__(_tsquery(text))


def matching(entries: QuerySet[Entry], text: str) -> QuerySet[Entry]:
    """Through the indexes: the cost grows with the number of matches."""
    return entries.filter(seq__in=RawSQL(INDEXED, [_tsquery(text)] * 2))


def first_matching(entries: QuerySet[Entry], text: str, count: int) -> list[Entry]:
    """The first matches of an ordered query.

    A common word is found soonest by reading on, and a rare one through the indexes. PostgreSQL cannot tell which it
    has been given, and reads a million rows for a word that is not there. So read on for a while, then use the indexes.
    """
    window = list(entries.values_list("seq", flat=True)[:WINDOW])
    if not window:
        return []
    cited: Any = Mention.objects.filter(seq=OuterRef("seq"), text__words=AllWords(text)).values("seq")[:1]
    near = entries.filter(seq__range=(min(window), max(window))).alias(cited=Subquery(cited))
    found: list[Entry] = list(near.filter(Q(words=AllWords(text)) | Q(cited__isnull=False))[:count])
    if len(found) == count or len(window) < WINDOW:
        return found
    return list(matching(entries, text)[:count])
