"""The repository's files at the reviewed commit: context around a change, any one file, and the finder."""

import re
from collections.abc import Sequence
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponse
from django.views.decorators.http import require_safe
from django.views.decorators.vary import vary_on_headers

from agent.diff.model import Line
from reviews.errors import NotFound, Unavailable
from reviews.pulls import source
from reviews.pulls.access import get_review
from reviews.pulls.models import Review
from reviews.teams.access import require_owner
from reviews.text import clean
from reviews.web.diffs.highlight import highlight
from reviews.web.diffs.rows import CHUNK, Code, Unchanged
from reviews.web.requests import PageRequest, whole_number
from reviews.web.review import finder
from reviews.web.review.page import render_part

STEP = 20
UNREADABLE = "It is missing at this commit, binary, a link, or too large to show."


def _owned(request: PageRequest, review_id: UUID) -> Review:
    """Viewers and auditors read a review's diff. The rest of the repository is for those who decide."""
    review = get_review(request.user, review_id)
    require_owner(request.user, review.repository.team, "open the repository's files")
    return review


def _lines_of(review: Review, path: str) -> list[str] | None:
    if {"", ".", ".."} & set(path.split("/")):  # Such a path could name something else in a host's URL.
        return None
    text = source.read_file(review, path)
    return None if text is None else text.removesuffix("\n").split("\n")


def _code(path: str, lines: Sequence[str], first: int, last: int, shift: int | None = None) -> list[Code]:
    shown = lines[first - 1 : last]
    return [
        Code(Line("context", None if shift is None else number + shift, number, text), html)
        for number, (text, html) in enumerate(zip(shown, highlight(path, shown), strict=True), first)
    ]


@require_safe
@vary_on_headers("HX-Request")
def context_lines(request: PageRequest, review_id: UUID, position: int) -> HttpResponse:
    """Returns some lines from one end of a stretch that the diff leaves out, and links to the rest."""
    review = _owned(request, review_id)
    file = review.files.filter(position=position).first()
    if file is None:
        raise NotFound("There is no such file.")
    shift = int(typed) if re.fullmatch(r"-?\d{1,9}", typed := request.GET.get("shift", "")) else 0
    asked = Unchanged(whole_number(request.GET, "first") or 1, whole_number(request.GET, "last") or None, shift)
    problem = UNREADABLE
    try:
        lines = _lines_of(review, file.path)
    except Unavailable as error:
        lines, problem = None, error.detail
    if lines is None:
        return render_part(request, "context", review, file=file, above=asked, problem=problem)

    first, last = asked.first, min(asked.last or len(lines), len(lines))
    above = below = None
    if last - first >= STEP and "up" in request.GET:
        above, first = Unchanged(first, last - STEP, shift), last - STEP + 1
    elif last - first >= STEP:
        below, last = Unchanged(first + STEP, asked.last, shift), first + STEP - 1
    rows = _code(file.path, lines, first, last, shift)
    return render_part(request, "context", review, file=file, above=above, rows=rows, below=below)


@require_safe
@vary_on_headers("HX-Request")
def source_file(request: PageRequest, review_id: UUID) -> HttpResponse:
    """Shows the file that `path` names, or else the finder, with what it finds for `q` or `name`."""
    review = _owned(request, review_id)
    path = clean(request.GET.get("path", "")).removeprefix("./").lstrip("/")
    try:
        context = _file(request, review, path) if path else finder.search(review, request.GET)
    except Unavailable as error:
        context = {"problem": error.detail}
    return render_part(request, "source", review, **context)


def _file(request: PageRequest, review: Review, path: str) -> dict[str, object]:
    cited = request.GET.get("lines", "")
    numbers = [int(each) for each in re.findall(r"\d{1,9}", cited)[:2]] or [0]
    lines = _lines_of(review, path)
    if lines is None:
        # A reason often names a file without its folders.
        paths = [each for each in finder.paths_of(review) if f"/{each}".endswith(f"/{path}")]
        if len(paths) > 1:
            return {"search": path, "matches": paths[: finder.MAX_MATCHES], "match_count": len(paths), "cited": cited}
        if not paths:
            return {"search": path, "problem": f"There is no file {path} at this commit."}
        path = paths[0]
        lines = _lines_of(review, path)
    if lines is None:
        return {"problem": f"{path} cannot be shown. {UNREADABLE}"}

    start = whole_number(request.GET, "from") or max(1, min(*numbers, len(lines)) - CHUNK // 2)
    stop = min(start + CHUNK - 1, whole_number(request.GET, "to") or len(lines), len(lines))
    rows = _code(path, lines, start, stop)
    for number, row in enumerate(rows, start):
        row.is_commented = min(numbers) <= number <= max(numbers)
    here = {"path": path, "lines": cited}
    # A chunk that extends the lines already shown leads on in its own direction only.
    goes_up, goes_down = "to" in request.GET, "from" in request.GET and "to" not in request.GET
    return {
        "path": path,
        "rows": rows,
        "line_count": len(lines),
        "is_past_the_end": min(numbers) > len(lines),
        "is_chunk": bool(request.htmx) and "from" in request.GET,
        "earlier": start > 1 and not goes_down and urlencode(here | {"from": max(1, start - CHUNK), "to": start - 1}),
        "later": stop < len(lines) and not goes_up and urlencode(here | {"from": stop + 1}),
    }
