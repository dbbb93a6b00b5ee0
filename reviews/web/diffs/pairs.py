"""Which removed line became which added one, the words in which they differ, and whether only whitespace does."""

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape, unescape
from itertools import accumulate, groupby, zip_longest

from django.utils.safestring import SafeString, mark_safe

from agent.diff.comparing import compare
from agent.diff.model import Line

LOOK_AHEAD = 6  # Added lines that a removed one is tried against.
LEAST_IN_COMMON = 0.5
_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
# A space that parts or joins two words counts, and so do Unicode's other spaces, some of which end a line of code.
_SPACES = re.compile(r"[ \t]+|\r$")
_TAG = re.compile(r"(<[^>]*>)")

Pair = tuple[Line | None, Line | None]
Span = tuple[int, int]


def runs(lines: Iterable[Line]) -> Iterator[tuple[list[Line], list[Line], list[Line]]]:
    """Each run of unchanged lines, or of removed and added ones, as those three lists."""
    for _, group in groupby(lines, lambda line: line.kind == "context"):
        run = list(group)
        unchanged, removed, added = ([x for x in run if x.kind == kind] for kind in ("context", "removed", "added"))
        yield unchanged, removed, added


def without_whitespace(lines: Iterable[Line]) -> tuple[list[Line], set[Line]]:
    """The lines, with one unchanged line for each pair that differs only in whitespace. Those are also returned."""
    shown: list[Line] = []
    hidden = set()
    for unchanged, removed, added in runs(lines):
        shown += unchanged
        before, after = ([_SPACES.sub(" ", line.text).strip(" ") for line in side] for side in (removed, added))
        ends = [(each.before, each.after) for each in compare(before, after)]
        old = new = 0
        for gone, come in [*ends, (range(len(removed), len(removed)), range(len(added), len(added)))]:
            for one, other in zip(removed[old : gone.start], added[new : come.start], strict=True):
                shown.append(Line("context", one.old, other.new, other.text))
                hidden.add(shown[-1])
            shown += removed[gone.start : gone.stop] + added[come.start : come.stop]
            old, new = gone.stop, come.stop
    return shown, hidden


def paired(removed: Sequence[Line], added: Sequence[Line]) -> Iterator[Pair]:
    """Lines that are alike stand together, and those between them stand side by side as they come."""
    if len(removed) == len(added) or not (removed and added):
        yield from zip_longest(removed, added)
        return
    words = [set(line.text[:500].split()) | set(re.findall(r"\w+", line.text[:500])) for line in (*removed, *added)]

    def likeness(one: int, other: int) -> float:
        ours, theirs = words[one], words[len(removed) + other]
        return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)

    old = new = 0
    for one in range(len(removed)):
        best = max(range(new, min(new + LOOK_AHEAD, len(added))), key=lambda other: likeness(one, other), default=None)
        if best is not None and likeness(one, best) >= LEAST_IN_COMMON:
            yield from zip_longest(removed[old:one], added[new:best])
            yield removed[one], added[best]
            old, new = one + 1, best + 1
    yield from zip_longest(removed[old:], added[new:])


def changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Where each line differs from the other. Nowhere, if so much differs that marks would not help."""
    tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    before, after = ([0, *accumulate(map(len, side))] for side in tokens)
    differences = list(compare(*tokens))
    gone = [(before[each.before.start], before[each.before.stop]) for each in differences if each.before]
    come = [(after[each.after.start], after[each.after.stop]) for each in differences if each.after]
    kept = len(old.strip()) - sum(len(old[start:stop].strip()) for start, stop in gone)
    return (gone, come) if kept >= LEAST_IN_COMMON * min(len(old.strip()), len(new.strip())) else ([], [])


def with_marks(html: SafeString, spans: Sequence[Span]) -> SafeString:
    """Marks these stretches of a coloured line's text. No mark crosses a tag."""
    parts, offset, ahead = _TAG.split(html), 0, list(reversed(spans))
    for index in range(0, len(parts), 2):
        text, pieces, done = unescape(parts[index]), [], 0
        while ahead and ahead[-1][0] < offset + len(text):
            start, stop = max(ahead[-1][0] - offset, 0), ahead[-1][1] - offset
            pieces += [escape(text[done:start]), f"<mark>{escape(text[start:stop])}</mark>"] if text else []
            done = stop
            if stop > len(text):
                break
            ahead.pop()
        parts[index], offset = "".join([*pieces, escape(text[done:])]), offset + len(text)
    return mark_safe("".join(parts))
