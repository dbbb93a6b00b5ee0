"""Shows the part of a text that a reader is looking for: what an edit changed, or where a search matched."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from os.path import commonprefix

from reviews.audit.words import words_in
from reviews.oversight.search import SHORTEST_PREFIX

MOST_COMPARED = 1500  # Pieces on either side. Comparing is quadratic, so past this the middle counts as one change.
_PIECE = re.compile(r"\w+|\s+|.", re.DOTALL)
Marked = list[tuple[str, bool]]  # Text, and whether it is changed.
CONTEXT = 80  # Characters kept before the part, and after it.
LONGEST = 500
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+")


def _shared_start(old: list[str], new: list[str]) -> int:
    return next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def word_diff(draft: str, final: str) -> tuple[Marked, Marked]:
    old, new = _PIECE.findall(draft), _PIECE.findall(final)
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    same = [(0, 0, head)]
    if max(old_end, new_end) - head <= MOST_COMPARED:
        blocks = SequenceMatcher(str.isspace, old[head:old_end], new[head:new_end]).get_matching_blocks()
        # A space alone between two changes would split one highlight into many.
        same += [(head + a, head + b, n) for a, b, n in blocks if "".join(old[head + a : head + a + n]).strip()]
    same.append((old_end, new_end, tail))
    return _marked(old, [(a, n) for a, _, n in same]), _marked(new, [(b, n) for _, b, n in same])


def _marked(pieces: list[str], same: list[tuple[int, int]]) -> Marked:
    parts, done = [], 0
    for start, length in same:
        parts += [("".join(pieces[done:start]), True), ("".join(pieces[start : start + length]), False)]
        done = start + length
    return [part for part in parts if part[0]]


def _clip(text: str, start: int, end: int) -> str:
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def changed_part(draft: str, final: str) -> tuple[str, str]:
    """Cuts both texts of an edit to where they differ. Short ones stay whole."""
    if max(len(draft), len(final)) <= LONGEST:
        return draft, final
    same_start = len(commonprefix([draft, final]))  # noqa: RUF071 (not paths)
    same_end = len(commonprefix([draft[same_start:][::-1], final[same_start:][::-1]]))  # noqa: RUF071
    start, left_out = max(same_start - CONTEXT, 0), max(same_end - CONTEXT, 0)
    old, new = (_clip(text, start, min(len(text) - left_out, start + LONGEST)) for text in (draft, final))
    return old, new


def excerpt(text: str, spans: Sequence[tuple[int, int]]) -> Marked:
    """Returns the text around the first span, with the spans in it marked. They are in order and do not overlap."""
    done = max(spans[0][0] - CONTEXT, 0)
    limit = done + LONGEST
    parts = [("…" if done else "", False)]
    for start, end in spans:
        if start < limit:
            parts += [(text[done:start], False), (text[start : min(end, limit)], True)]
            done = min(end, limit)
    parts.append((text[done : done + CONTEXT] + ("…" if done + CONTEXT < len(text) else ""), False))
    return [part for part in parts if part[0]]


def search_hits(text: str, wanted: Sequence[str]) -> tuple[int, list[tuple[int, int]]]:
    """Returns how many of the wanted words the text holds, and the span of each word of the text that matches."""
    met: set[str] = set()
    spans = []
    for found in _candidates(text, wanted):
        for word in words_in(found[0]):
            if hits := {one for one in wanted if word == one or (len(one) >= SHORTEST_PREFIX and word.startswith(one))}:
                met |= hits
                spans.append(found.span())
                break
    return len(met), spans


def _candidates(text: str, wanted: Sequence[str]) -> Iterator[re.Match[str]]:
    """The words that may match. ASCII folds to its lower case alone, so there one search passes over the rest."""
    if not text.isascii():
        return _WORD.finditer(text)
    return re.finditer(rf"(?<![a-z0-9])(?:{'|'.join(map(re.escape, wanted))})[a-z0-9]*", text.lower())
