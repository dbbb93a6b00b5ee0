"""Has each change's first message written by today's code and by the earlier code, and reports both."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.context.changes import Change, Releases
from benchmarks.context.judging import PROGRAMS, facts_of
from benchmarks.context.message import Message
from benchmarks.context.projects import PROJECTS, Project
from benchmarks.context.scoring import Score
from benchmarks.context.tools import require, run
from benchmarks.figures import Figure
from benchmarks.scale import Scale
from portal.embedded.layout import IMPORT_ROOT

EARLIER = "d5a9bbd724f283594b357cd8fb8c191ab6c48b10"  # The last commit that listed callers by their name alone.
TUNING_CHANGES = 30
HELD_OUT_CHANGES = 60


@dataclass(frozen=True)
class Outcome:
    """What one version of the code wrote for one project."""

    messages: Sequence[Message]
    score: Score

    @property
    def characters(self) -> list[int]:
        return [len(each.text) for each in self.messages]


def context(scale: Scale) -> Iterator[Figure]:
    for project, now, earlier in outcomes(PROJECTS, scale, IMPORT_ROOT):
        yield from figures(project, now, earlier)


def outcomes(projects: Sequence[Project], scale: Scale, code: Path) -> Iterator[tuple[Project, Outcome, Outcome]]:
    require(*sorted({program for each in projects for program in PROGRAMS[each.language]}))
    with _earlier_code() as earlier:
        for project in projects:
            trees = project.tree(project.old), project.tree(project.new)
            facts = facts_of(project, project.old), facts_of(project, project.new)
            with tempfile.TemporaryDirectory() as folder:
                releases = Releases(Path(folder), trees, facts)
                changes = releases.changes(scale.of(HELD_OUT_CHANGES if project.is_held_out else TUNING_CHANGES))
                yield project, outcome(code, releases, changes), outcome(earlier, releases, changes)


@contextmanager
def _earlier_code() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        if not run("git", "rev-list", "--max-count=1", "--ignore-missing", EARLIER, cwd=IMPORT_ROOT):
            raise SystemExit(f"This clone lacks commit {EARLIER[:7]} to compare with. Run `git fetch --unshallow`.")
        run("git", "archive", f"--output={folder}/code.tar", EARLIER, "agent", "portal", "reviews", cwd=IMPORT_ROOT)
        run("tar", "-xf", "code.tar", cwd=Path(folder))
        yield Path(folder)


def outcome(code: Path, releases: Releases, changes: Sequence[Change]) -> Outcome:
    asked = json.dumps([(releases.repo.url, each.base, each.head) for each in changes])
    writer = Path(__file__).with_name("writer.py")
    written = run(sys.executable, "-P", writer, cwd=code, stdin=asked, PYTHONPATH=str(code))
    messages, score = [Message(**each) for each in json.loads(written)], Score()
    for change, message in zip(changes, messages, strict=True):
        score.add(releases, change, message)
    return Outcome(messages, score)


def _share(name: str, answers: Iterable[bool], at_least: float | None = None) -> Figure:
    """A share of nothing is 0, so that no target is met by saying nothing."""
    given = list(answers)
    return Figure(f"{name}, of {len(given):,}", 100 * sum(given) / (len(given) or 1), "%", at_least=at_least)


def figures(project: Project, now: Outcome, earlier: Outcome) -> Iterator[Figure]:
    def target(value: float) -> float | None:
        return value if project.is_held_out else None

    role = "held out" if project.is_held_out else "for tuning"
    title = f"{project.language}, {role}: {project.name} {project.old} to {project.new}"
    yield Figure(title, len(now.messages), "changes")
    new, old = now.score, earlier.score
    yield _share("Called definitions that are shown", (each.is_shown for each in new.called), target(90))
    yield _share("  by the earlier code", (each.is_shown for each in old.called))
    yield _share("  shown whole", (each.is_whole for each in new.called))
    yield _share("  those outside the diff", (each.is_shown for each in new.called if not each.is_in_diff))
    yield _share("  the same by the earlier code", (each.is_shown for each in old.called if not each.is_in_diff))
    yield Figure("  calls left out, as the judge cannot resolve them", len(new.unresolved))

    verdicts = [verdict for row, verdict in new.listed if row.is_call]
    yield _share("Listed callers that are real", (each == "real" for each in verdicts), target(80))
    yield _share("  by the earlier code", (verdict == "real" for row, verdict in old.listed if row.is_call))
    yield Figure("  counted as not real, as the judge cannot resolve them", verdicts.count("unresolved"))
    yield _share("  rows marked (no call) that are real", (v == "real" for row, v in new.listed if not row.is_call))

    yield _share("Real calling files that are listed", (each.is_listed for each in new.calling))
    yield _share("  by the earlier code", (each.is_listed for each in old.calling))
    yield _share("  those that call it directly", (each.is_listed for each in new.calling if each.is_direct))

    yield Figure("Characters in the first message, median", median := statistics.median(now.characters))
    yield Figure("  against the earlier code", median / statistics.median(earlier.characters), "×", target(1))
    yield Figure("  the same for all changes added up", sum(now.characters) / sum(earlier.characters), "×")
    for name, each in (("Writing it, median", now), ("  by the earlier code", earlier)):
        yield Figure(name, 1000 * statistics.median(message.seconds for message in each.messages), "ms")
