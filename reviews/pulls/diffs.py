"""Stores a review's diff, without what was erased."""

import re
from collections.abc import Iterable, Mapping

from agent.diff.model import FileDiff
from agent.diff.parse import parse_diff
from reviews.audit.erased import Erased, erased_secrets
from reviews.database import copy_in
from reviews.pulls.models import DiffFile, Review
from reviews.text import ERASED_CODE

# What makes a row part of a hunk: its sign, the numbers of a hunk's header, or the note on a missing line break.
_MARGIN = re.compile(r"@@ [^@]* @@|\\.*|.?")


def store_files(review: Review, files: Iterable[FileDiff], gaps: Mapping[str, str]) -> None:
    """Call with the review locked. `gaps` says, by path, why the host sent no lines for a file."""
    erased = erased_secrets()
    rows = (
        DiffFile(
            review=review,
            position=position,
            gap=erased.removed_from(gaps.get(file.path, "")),
            patch=without_erased(erased, file).patch,
            **{name: getattr(file, name) for name in ("path", "old_path", "status", "added", "removed")},
        )
        for position, file in enumerate(files)
    )
    copy_in(DiffFile, rows)


def without_erased(erased: Erased, file: FileDiff) -> FileDiff:
    """Leaves the file's names and each row's margin, so that it still parses and takes comments on the same lines."""
    cleaned = erased.removed_from_code(file.patch)
    if cleaned == file.patch:
        return file
    rows, is_in_hunk = cleaned.split("\n"), False
    for at, old in enumerate(file.patch.split("\n")):
        is_in_hunk = is_in_hunk or old.startswith("@@ ")
        if rows[at] != old:
            rows[at] = _with_margin(old, rows[at]) if is_in_hunk else old
    return parse_diff("\n".join(rows))[0]


def _with_margin(old: str, new: str) -> str:
    margin = match[0] if (match := _MARGIN.match(old)) else ""
    if new.startswith(margin):
        return new
    return margin + (new if len(margin) == 1 else f" {ERASED_CODE}")
