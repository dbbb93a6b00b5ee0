"""Measures the evaluation's word rule on labelled pairs: `python -m benchmarks.matching FOLDER`.

Each line of a `.jsonl` file there is one pull request. Its `golden` comments each have a `comment` and the `match`
that was found for it, or null, and `unmatched` holds the reviewer's other comments.
"""

import json
import sys
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from agent.contract import Finding
from agent.findings.repeats import Point
from reviews.evaluation.matching import Label, match

Rule = Callable[[Sequence[Finding], Sequence[Finding]], set[tuple[str, str]]]
# The data has no lines. Putting every comment on one line shows the rule where a place tells nothing apart.
PLACES: dict[str, dict[str, Any]] = {"no lines": {}, "one line": {"path": "file", "line": 1}}


def word_rule(golden: Sequence[Finding], made: Sequence[Finding]) -> set[tuple[str, str]]:
    pairs = match([Label(each, is_signed=True) for each in golden], made).pairs
    return {(pair.label.finding.body, pair.finding.body) for pair in pairs}


def earlier_rule(golden: Sequence[Finding], made: Sequence[Finding]) -> set[tuple[str, str]]:
    """The baseline: a quarter of the shorter text's words on the same lines, or half of them without lines."""

    def share(pair: tuple[Point, Point]) -> float:
        ours, theirs = (each.words for each in pair)
        return len(ours & theirs) / max(min(len(ours), len(theirs)), 1)

    paired: dict[str, str] = {}
    for pair in sorted(product(map(Point, golden), map(Point, made)), key=share, reverse=True):
        one, other = (each.finding for each in pair)
        if share(pair) >= (0.25 if one.line else 0.5) and one.body not in paired and other.body not in paired.values():
            paired[one.body] = other.body
    return set(paired.items())


def measure(path: Path) -> None:
    pulls = []
    for entry in map(json.loads, filter(str.strip, path.read_text(encoding="utf-8").split("\n"))):
        true = {(each["comment"], each["match"]) for each in entry["golden"] if each["match"]}
        made = sorted({*entry["unmatched"], *(text for _, text in true)})  # So that no tie favours a true match.
        pulls.append(([each["comment"] for each in entry["golden"]], made, true))
    pairs, matches = sum(len(golden) * len(made) for golden, made, _ in pulls), sum(len(true) for *_, true in pulls)
    print(f"{path.name}: {len(pulls)} pull requests, {pairs} pairs, {matches} of them matches")
    rules: dict[str, Rule] = {"word rule": word_rule, "earlier rule": earlier_rule}
    for (where, place), (name, rule) in product(PLACES.items(), rules.items()):
        right = given = counted = 0
        for golden, made, true in pulls:
            found = rule(*([Finding(text, **place) for text in texts] for texts in (golden, made)))
            right, given = right + len(found & true), given + len(found)
            counted += len(dict(found).keys() & dict(true).keys())
        print(f"  {where}, {name}")
        print(f"    the very pair:    precision {_share(right, given)}, recall {_share(right, matches)}")
        print(f"    counted as found: precision {_share(counted, given)}, recall {_share(counted, matches)}")


def _share(part: int, whole: int) -> str:
    return f"{part / max(whole, 1):.0%} ({part} of {whole})"


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).glob("*.jsonl")) if len(sys.argv) == 2 else []
    if not paths:
        sys.exit("Usage: python -m benchmarks.matching FOLDER, where FOLDER holds .jsonl files of labelled pairs.")
    for each in paths:
        measure(each)
