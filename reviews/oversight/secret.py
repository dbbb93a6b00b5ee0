"""Recognises a leaked secret in stored text, and shows an admin which reviews hold it.

It may be whole, escaped for JSON, or in a text that was cut in the middle of it.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from django.db import models
from django.db.models import Q, QuerySet
from django.db.models.functions import Cast

from reviews.approvals.models import Approval, Proposal
from reviews.audit.models import ERASED, Entry, Mention, Text
from reviews.audit.texts import storable
from reviews.errors import Invalid
from reviews.oversight.excerpts import Marked, excerpt
from reviews.pulls.models import Review, Upload
from reviews.repositories.models import Lesson

SHORTEST, LONGEST, MOST_LINES = 6, 20_000, 200
SHORTEST_START = 12  # Fewer characters of a secret could be any word.
SHORTEST_CUT = 100  # No text is cut shorter than this without an ellipsis.
MOST_LISTED = 50


class Secret:
    """A leaked secret. Each line is looked for by itself, since a diff puts a sign before every line of a key."""

    def __init__(self, typed: str) -> None:
        self._typed = [line.strip() for line in storable(typed).lstrip("\ufeff").splitlines()]
        lines = [line for line in self._typed if line and not (line.startswith("-----") and line.endswith("-----"))]
        if len(typed) > LONGEST or len(lines) > MOST_LINES:
            raise Invalid(f"Give at most {LONGEST:,} characters, on at most {MOST_LINES} lines.")
        lines = [line for line in lines if len(line) >= SHORTEST]
        if not lines:
            raise Invalid(f"Give at least {SHORTEST} characters of the secret, or other text would be erased with it.")
        in_json = [json.dumps(line, ensure_ascii=only)[1:-1] for line in lines for only in (True, False)]
        self.spellings = sorted({*lines, *in_json}, key=len, reverse=True)
        self._lines = lines

    def by_line(self) -> dict[int, "Secret"]:
        """Returns each line that is looked for as a secret of its own, by its number in what was typed."""
        return {self._typed.index(line) + 1: Secret(line) for line in self._lines}

    def parts_in(self, text: str) -> list[str]:
        """Lists the spellings that the text holds, or just their start where it was cut in the middle of one."""
        cut = [
            one[:SHORTEST_START] for one in self.spellings if len([*_around_starts(text, one, _may_be_cut(text))]) > 1
        ]
        return [one for one in self.spellings if one in text] or cut

    def cuts_in(self, text: str) -> list[str]:
        """Lists each start of the secret that the text cuts short with an ellipsis, as a host does in a title."""
        starts = (
            (at, commonprefix([one, text[at : at + len(one)]]))  # noqa: RUF071 (not paths)
            for one in self.spellings
            for at in (found.start() for found in re.finditer(re.escape(one[:SHORTEST_START]), text))
        )
        return [f"{cut}…" for at, cut in starts if cut not in self.spellings and text.startswith("…", at + len(cut))]

    def held_by(self, model: type[models.Model], *columns: str) -> QuerySet[Any]:
        texts = {f"text_{name}": Cast(name, models.TextField()) for name in columns}
        starts = {spelling[:SHORTEST_START] for spelling in self.spellings}
        tests = [Q(**{f"{name}__contains": start}) for name in texts for start in starts]
        likely = model._base_manager.annotate(**texts).filter(Q(*tests, _connector=Q.OR))
        rows = likely.values_list("pk", *texts).iterator(200)
        keys = [key for key, *values in rows if self.removed_from(values) != values]
        return model._base_manager.filter(pk__in=keys)

    def removed_from(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.removed_from(name): self.removed_from(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.removed_from(item) for item in value]
        if not isinstance(value, str):
            return value
        ends_in_a_cut = _may_be_cut(value)
        for spelling in self.spellings:
            value = value.replace(spelling, ERASED)
        for spelling in self.spellings:
            value = ERASED.join(_around_starts(value, spelling, ends_in_a_cut))
        return value


def _may_be_cut(text: str) -> bool:
    return len(text) >= SHORTEST_CUT


def _around_starts(text: str, spelling: str, ends_in_a_cut: bool) -> Iterator[str]:
    """Splits the text wherever it was cut short in the middle of the secret, and leaves out that start."""
    done, at = 0, -1
    while (at := text.find(spelling[:SHORTEST_START], max(at + 1, done))) >= 0:
        end = at + len(commonprefix([spelling, text[at : at + len(spelling)]]))  # noqa: RUF071 (not paths)
        if text.startswith("…", end) or (ends_in_a_cut and end == len(text)):
            yield text[done:at]
            done = end
    yield text[done:]


@dataclass(frozen=True)
class Match:
    """A review, an outside agent's request or a lesson that holds the secret."""

    name: str
    url: str
    title: str
    status: str
    lines: list[int]  # The lines of the secret that it holds, numbered as they were typed.
    where: str
    line: Marked  # The first stored line that holds one of them.


def find_matches(
    secret: Secret,
    texts: Collection[str],
    reviews: Iterable[Review],
    requests: Iterable[Approval],
    lessons: Iterable[Lesson],
) -> list[Match]:
    """Describes where each of them holds the secret. `texts` are the ids of the stored texts that do."""
    lines = secret.by_line()

    def match(name: str, url: str, title: str, status: str, sources: Iterable[tuple[str, str]]) -> Match:
        holding = [(where, text) for where, text in sources if secret.parts_in(text)]
        numbers = [number for number, line in lines.items() if any(line.parts_in(text) for _, text in holding)]
        if not holding:
            return Match(name, url, title, status, [], "the agent's saved state, or a note on the review", [])
        where, text = holding[0]
        return Match(name, url, title, status, numbers, where, _first_line(text, secret.parts_in(text)))

    return [
        *(match(str(x.pull), x.get_absolute_url(), x.pull.title, x.status, _of_review(x, texts)) for x in reviews),
        *(match(str(x.agent), x.get_absolute_url(), x.title, x.status, _of_request(x, texts)) for x in requests),
        *(match(str(x.holder), "", "", "", [("a lesson", x.text)]) for x in lessons),
    ]


def _first_line(text: str, parts: list[str]) -> Marked:
    at, part = min((text.index(part), part) for part in parts)
    start = text.rfind("\n", 0, at) + 1
    return excerpt(text[start:].partition("\n")[0], [(at - start, at - start + len(part))])


def _bodies(texts: Collection[str], among: QuerySet[Any, Any]) -> list[str]:
    return [text.body for text in Text.objects.filter(pk__in=texts).filter(pk__in=among).defer("words")]


def _of_thread(thread: str, texts: Collection[str]) -> Iterator[tuple[str, str]]:
    cited = Mention.objects.filter(seq__in=Entry.objects.filter(review=thread).values("seq")).values("text")
    proposals = Proposal.objects.filter(approval__thread=thread)
    for among in (cited, proposals.values("note")):
        yield from (("a draft, edit or message", body) for body in _bodies(texts, among))
    yield from (("the code that a draft quotes", body) for body in _bodies(texts, proposals.values("citations")))


def _of_review(review: Review, texts: Collection[str]) -> Iterator[tuple[str, str]]:
    yield from _of_thread(str(review.pk), texts)
    for path, patch in review.files.exclude(stored=None).values_list("path", "stored__text").iterator(20):
        yield f"the diff of {path}", patch
    yield "the title", review.pull.title
    yield "the description", review.pull.description
    yield from ((f"issue {each['number']}", f"{each['title']}\n{each['text']}") for each in review.issues)
    uploads = Upload.objects.filter(repository=review.pull.repository_id, commit=review.head_sha)
    for findings in (review.held_back, uploads):
        yield from (("a finding", body) for body in _bodies(texts, findings.values("content")))


def _of_request(approval: Approval, texts: Collection[str]) -> Iterator[tuple[str, str]]:
    yield from _of_thread(approval.thread, texts)
    yield "the title", approval.title
