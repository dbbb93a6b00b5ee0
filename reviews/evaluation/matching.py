"""Pairs a model's findings with those that people judged: by the word rule, or as a judge has ruled."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agent.contract import Citation, Finding
from agent.findings.repeats import Point
from reviews.evaluation.terms import Terms, terms_of
from reviews.text import listed

SAME_LINES = 3
NEARBY_LINES = 40  # Stands for one function, since a stored run is matched without its code.
# The likeness that a pair needs. benchmarks/matching.py measures the first two.
ON_THE_LINES, NEARBY, ELSEWHERE = 0.2, 0.22, 0.3
MOST_TERMS_SHOWN = 8


@dataclass(frozen=True)
class Label:
    """A finding that people judged. `wording` is its other text, if a lead edited the draft."""

    finding: Finding
    is_signed: bool
    wording: str = ""


@dataclass(frozen=True)
class Ruled:
    """A judge's answer. Labels and findings are given by their indexes."""

    pairs: Sequence[tuple[int, int, str]] = ()  # A label, a finding and the reason, the surest first.
    unseen_labels: Collection[int] = ()  # Those that it could not be shown. The word rule pairs them.
    unseen_findings: Collection[int] = ()


@dataclass(frozen=True)
class Pair:
    label: Label
    finding: Finding
    why: str


@dataclass(frozen=True)
class Matched:
    pairs: list[Pair]
    missed: list[Label]
    stayed_away: list[Label]
    new: list[Finding]
    nearby: list[Finding]  # Those of the new that are on the lines of a missed one, in other words.

    @property
    def again(self) -> list[Label]:
        return [pair.label for pair in self.pairs if pair.label.is_signed]

    @property
    def come_back(self) -> list[Label]:
        return [pair.label for pair in self.pairs if not pair.label.is_signed]


class _Place(NamedTuple):
    path: str
    side: str
    first: int
    last: int


class _Comparable:
    def __init__(self, finding: Finding, wording: str = "") -> None:
        self.texts = [terms_of(text) for text in (finding.body, wording) if text]
        self.file = Point(finding).file
        self.places = _places(finding.also)
        if finding.path and finding.line:
            self.places.insert(0, _Place(finding.path, finding.side, finding.start_line or finding.line, finding.line))
        self.quoted = _places(finding.evidence)


class _Candidate(NamedTuple):
    label: int
    finding: int
    why: str
    place: int | None  # Which of the finding's places it takes. None: any that is free.


def match(labels: Sequence[Label], findings: Sequence[Finding], ruled: Ruled | None = None) -> Matched:
    """A label is in at most one pair, and a finding in at most one for each of its places."""
    judged, made = [_Comparable(one.finding, one.wording) for one in labels], [_Comparable(one) for one in findings]
    candidates = [
        _Candidate(at, index, f"The judge says: {why}", None) for at, index, why in (ruled or Ruled()).pairs
    ] + [
        each
        for each in _by_the_word_rule(labels, judged, made)
        if ruled is None or each.label in ruled.unseen_labels or each.finding in ruled.unseen_findings
    ]
    pairs: dict[int, Pair] = {}
    taken: list[set[int]] = [set() for _ in findings]
    for at, index, why, place in candidates:
        wanted = range(max(len(made[index].places), 1)) if place is None else [place]
        if at not in pairs and (free := set(wanted) - taken[index]):
            pairs[at] = Pair(labels[at], findings[index], why)
            taken[index].add(min(free))
    left = [at for at in range(len(labels)) if at not in pairs]
    missed, new = [at for at in left if labels[at].is_signed], [index for index, used in enumerate(taken) if not used]
    missed_places = [place for at in missed for place in judged[at].places]
    return Matched(
        pairs=[pairs[at] for at in sorted(pairs)],
        missed=[labels[at] for at in missed],
        stayed_away=[labels[at] for at in left if not labels[at].is_signed],
        new=[findings[index] for index in new],
        nearby=[findings[index] for index in new if _are_within(0, made[index].places, missed_places)],
    )


def _by_the_word_rule(
    labels: Sequence[Label], judged: Sequence[_Comparable], made: Sequence[_Comparable]
) -> list[_Candidate]:
    """Every pair that the rule allows, the most alike first."""
    ranked = [
        ((-margin, not labels[at].is_signed), _Candidate(at, index, why, place))
        for at, one in enumerate(judged)
        for index, other in enumerate(made)
        for margin, why, place in _ways_to_pair(one, other)
    ]
    return [candidate for _, candidate in sorted(ranked)]


def _ways_to_pair(judged: _Comparable, made: _Comparable) -> Iterator[tuple[float, str, int]]:
    """For each, how far it is over the likeness needed, the reason, and the index of the finding's place."""
    on_lines = [at for at, place in enumerate(made.places) if _are_within(SAME_LINES, [place], judged.places)]
    needed, where = (ON_THE_LINES, f"Within {SAME_LINES} lines") if on_lines else _when_apart(judged, made)
    if not judged.texts:
        yield from ((0, f"{where}, and the judged finding has no text.", at) for at in on_lines)
    for one, other in ((one, other) for one in judged.texts for other in made.texts):
        likeness = one.likeness(other)
        if likeness >= needed and (shared := _shared(one, other, needs_a_name=needed == ELSEWHERE)):
            why = f"{where}, and {likeness:.0%} alike. Both have {listed(shared, most=MOST_TERMS_SHOWN)}."
            yield from ((likeness - needed, why, at) for at in on_lines or [0])


def _when_apart(one: _Comparable, other: _Comparable) -> tuple[float, str]:
    if _are_within(NEARBY_LINES, one.places, other.places, on_either_side=True):
        return NEARBY, f"Within {NEARBY_LINES} lines"
    if _are_within(SAME_LINES, one.places + one.quoted, other.places + other.quoted):
        return NEARBY, "One quotes the other's lines"
    files = [{each.file, *(place.path for place in each.places)} - {""} for each in (one, other)]
    if all(files) and files[0].isdisjoint(files[1]):
        return ELSEWHERE, "In different files"
    return (ELSEWHERE, "Far apart in one file") if one.places and other.places else (NEARBY, "One is on no line")


def _shared(one: Terms, other: Terms, *, needs_a_name: bool) -> list[str]:
    """Their common terms, names first, or nothing if those are too few to show one point."""
    shared = [term for term in one.spelled if term in other.spelled]
    names, words = one.names | other.names, one.words | other.words
    if len(shared) < min(2, len(one.spelled), len(other.spelled)) or (needs_a_name and names.isdisjoint(shared)):
        return []
    if one.words and other.words and words.isdisjoint(shared):  # Any two comments on a line may name its code.
        return []
    return [one.spelled[term] for term in sorted(shared, key=lambda term: term not in names)]


def _places(citations: Iterable[Citation]) -> list[_Place]:
    return [
        _Place(each.path, each.side, each.line, each.line + each.text.rstrip("\n").count("\n"))
        for each in citations
        if each.is_found and each.line
    ]


def _are_within(lines: int, ours: Sequence[_Place], theirs: Sequence[_Place], *, on_either_side: bool = False) -> bool:
    return any(
        one.path == other.path
        and (on_either_side or one.side == other.side)
        and max(one.first - other.last, other.first - one.last) <= lines
        for one in ours
        for other in theirs
    )
