"""Shows an admin which reviews hold a secret, and on which line, before it is erased."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from reviews.approvals.models import Approval, Proposal
from reviews.audit.models import Entry, Mention, Text
from reviews.oversight.excerpts import excerpt
from reviews.oversight.secret import Secret
from reviews.oversight.word_diff import Marked
from reviews.pulls.models import Review, Upload
from reviews.repositories.models import Lesson

MOST_LISTED = 50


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
    noted = Proposal.objects.filter(approval__thread=thread).values("note")
    for among in (cited, noted):
        yield from (("a draft, edit or message", body) for body in _bodies(texts, among))


def _of_review(review: Review, texts: Collection[str]) -> Iterator[tuple[str, str]]:
    yield from _of_thread(str(review.pk), texts)
    for path, patch in review.files.exclude(stored=None).values_list("path", "stored__text").iterator(20):
        yield f"the diff of {path}", patch
    yield "the title", review.pull.title
    yield "the description", review.pull.description
    uploads = Upload.objects.filter(repository=review.pull.repository_id, commit=review.head_sha)
    for findings in (review.held_back, uploads):
        yield from (("a finding", body) for body in _bodies(texts, findings.values("content")))


def _of_request(approval: Approval, texts: Collection[str]) -> Iterator[tuple[str, str]]:
    yield from _of_thread(approval.thread, texts)
    yield "the title", approval.title
