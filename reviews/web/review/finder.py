"""Reads what was typed into the finder as words of a path, a place in a file, or a name in the code."""

import re
from collections.abc import Sequence

from django.http import QueryDict

from agent.languages import language_of
from reviews.audit.erased import erased_secrets
from reviews.pulls import names, source
from reviews.pulls.models import Review
from reviews.text import clean
from reviews.web.requests import search_text

MAX_MATCHES = 50
MIN_NAME_CHARS = 2
_QUOTES = " \t\"'`<>"
_COLUMN = r"(?:[:C]\d+)?"
# As editors, compilers, tracebacks and the hosts' links write it. A compiler's message may follow.
_PLACE = re.compile(
    r"(?:File )?(?P<path>.+?) ?(?:[:#(] ?L?|,? lines? )"
    rf"(?P<first>\d{{1,9}}){_COLUMN}(?: ?[-\u2013] ?L?(?P<last>\d{{1,9}})?{_COLUMN})?(?:[:,) ].*|[.\"'`>]*)"
)
_WORD = r"(?:[^\W\d]|\$)[\w$]*"
_NAME = re.compile(rf"(?:(?P<owner>{_WORD})?(?:\.|::|#|->))*(?P<name>{_WORD}[?!]?) ?(?P<call>\(.*)?")


def search(review: Review, asked: QueryDict) -> dict[str, object]:
    """The template's context. A `name` holds for as long as the person leaves it in the field."""
    name, near = search_text(asked, "name"), clean(asked.get("near", ""))
    typed = search_text(asked) if "q" in asked else name
    is_name_only = bool(name) and typed == name
    tidy = " ".join(typed.split()).strip(_QUOTES)
    paths, cited = ([], "") if is_name_only else _paths_for(tidy, paths_of(review))

    found = names.Found() if is_name_only else None
    parts = _NAME.fullmatch(tidy)
    if parts and (is_name_only or _is_meant_as_a_name(parts, paths)):
        found = names.find(review, parts["name"], owner=parts["owner"] or "", near=near)
    groups = [("Definitions", found.definitions), ("Uses", found.uses)] if found else []
    # Enter opens the first link. A word that nothing defines is more likely part of a file's name.
    side = "above_files" if found and found.definitions else "below_files"
    return {
        "search": typed,
        "asked_name": name,
        "near": near,
        "is_name_only": is_name_only,
        "matches": paths[:MAX_MATCHES],
        "match_count": len(paths),
        "cited": cited,
        "found": found,
        side: [(heading, places) for heading, places in groups if places],
    }


def paths_of(review: Review) -> list[str]:
    """The commit's files, but for any whose path holds an erased secret."""
    paths = source.list_files(review)
    intact = set(erased_secrets().removed_from("\0".join(paths)).split("\0"))
    return [path for path in paths if path in intact]


def _is_meant_as_a_name(parts: re.Match[str], paths: Sequence[str]) -> bool:
    """`cart.py` has the form of `Cart.total`, and so has `cart.p` while it is being typed."""
    is_file = "." in parts[0] and not parts["call"] and bool(paths or language_of(parts[0]))
    return len(parts["name"]) >= MIN_NAME_CHARS and not is_file


def _paths_for(typed: str, paths: Sequence[str]) -> tuple[list[str], str]:
    """The files that are meant, best first, and the lines."""
    place = _PLACE.fullmatch(typed)
    is_call = place and typed.startswith("(", place.end("path")) and not language_of(place["path"])  # `total(3)`.
    if place and not is_call and (found := _matching(place["path"], paths)):
        return found, "-".join(filter(None, place.group("first", "last")))
    return _matching(re.sub(r" ?(:|#L?)$", "", typed), paths), ""  # A place whose number has yet to be typed.


def _matching(typed: str, paths: Sequence[str]) -> list[str]:
    typed = re.sub(r" ?[/\\] ?", "/", typed.strip(_QUOTES).lstrip("("))
    typed = re.sub(r"^(\.{0,2}/)+", "", typed).casefold()
    if not (words := typed.split()):
        return list(paths)
    last = words[-1]

    def rank(path: str) -> tuple[bool, bool, int]:
        folded = path.casefold()
        return not f"/{folded}".endswith(f"/{typed}"), last not in folded.rpartition("/")[2], len(path)

    found = sorted((path for path in paths if all(word in path.casefold() for word in words)), key=rank)
    # A path from someone's checkout, or a link to the host, has more in front than the repository's own.
    return found or sorted((path for path in paths if typed.endswith(f"/{path.casefold()}")), key=len, reverse=True)
