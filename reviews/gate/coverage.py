"""The files of a change that need a person under `findings`: those that steer reviews, and code that nothing read."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from agent.contract import MODEL_SOURCE, Coverage
from agent.files.guidelines import is_instruction_file
from agent.files.ignore import is_lock_file
from reviews.pulls.models import DiffFile, Review
from reviews.repositories.settings_file import SETTINGS_FILE as SETTINGS_FILE

IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp", ".ico", ".tif", ".tiff")  # An SVG can hold code.


def protected_paths(paths: Iterable[str]) -> list[str]:
    """Those that decide how later changes are reviewed, and by whom."""
    return [
        path
        for path in paths
        if path == SETTINGS_FILE or path.rpartition("/")[2] == "CODEOWNERS" or is_instruction_file(path)
    ]


def unread_paths(readings: Sequence[Review]) -> list[str]:
    """The code that neither the model nor an analyser of its language read, in the best of these reviews."""
    unread: dict[UUID, list[str]] = {each.pk: [] for each in readings}
    for file in DiffFile.objects.filter(review__in=unread).exclude(checked_by__regex=rf"(^|, ){MODEL_SOURCE}(,|$)"):
        if _is_code(file) and not _was_read(file):
            unread[file.review_id].append(file.path)
    return min(unread.values(), key=len)


def _is_code(file: DiffFile) -> bool:
    if is_lock_file(file.path) or file.path.lower().endswith(IMAGES):
        return False
    if file.added or file.removed or file.gap or not file.patch:
        return True
    # With no line changed it is empty, or only moved, unless it is binary or its mode changed.
    return any(row.startswith(("Binary files ", "GIT binary patch", "new mode ")) for row in file.patch.split("\n"))


def _was_read(file: DiffFile) -> bool:
    return (
        bool(file.checked_by) and Coverage(file.path, file.reviewed, checked_by=file.checked_by.split(", ")).is_analysed
    )
