"""Says for each changed file whether it was read, and what checked it."""

from collections.abc import Mapping, Sequence

from agent.contract import LINE_SCANS
from agent.diff.model import FileDiff
from agent.diff.render import MAX_LINE_CHARS
from agent.files.plan import Plan, has_cut_lines

DID_NOT_RUN = " did not run: "  # Between an analyser's name and the cause. Stored reviews and waiting threads hold it.


def gaps_in(reason: str) -> list[str]:
    """The notes of a file's coverage that say which analysers did not check it, and why."""
    return [note for note in reason.split("; ") if DID_NOT_RUN in note]


def coverage_of(
    files: Sequence[FileDiff],
    plan: Plan,
    unlinted: Mapping[str, str],
    checked_by: Mapping[str, Sequence[str]],
    read_before: Mapping[int, str],
) -> list[tuple[str, bool, str]]:
    """Each file's path, whether it was read, and any reservation, in the diff's order.

    `read_before` has a note for each file, by index, that the model did not need to read whole.
    """
    rows = []
    for index, file in enumerate(files):
        gaps = [unlinted[file.path]] if file.path in unlinted else []
        if index in plan.left_out:
            rows.append((file.path, False, "; ".join([plan.left_out[index], *gaps])))
            continue
        notes = [read_before[index]] if index in read_before else []
        if not (plan.parts or notes):
            notes.append(f"no model; checked by {_in_words(checked_by.get(file.path, LINE_SCANS))}")
        elif has_cut_lines(file):
            notes.append(f"lines were cut at {MAX_LINE_CHARS:,} characters")
        if file.link_target:
            notes.append(f"now {file.link_note}")
        rows.append((file.path, True, "; ".join([*notes, *gaps])))
    return rows


def _in_words(sources: Sequence[str]) -> str:
    scans = "the secret and conflict-marker scans" if set(LINE_SCANS) <= set(sources) else "the conflict-marker scan"
    return " and ".join([*(name for name in sources if name not in LINE_SCANS), scans])
