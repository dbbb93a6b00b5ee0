"""Finds the code of an earlier finding in a later diff of the same pull request."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.contract import Finding
from agent.diff.model import FileDiff
from agent.findings.repeats import History

MAX_FILES_SEARCHED = 200  # For a file that has left the diff under its old name.


@dataclass(frozen=True)
class Followed:
    path: str
    line: int | None  # Its last known line, if its code has changed.
    has_changed: bool


class Follower:
    """Goes by the code's text and never by commits, so a rebase or a force-push is no obstacle."""

    def __init__(self, files: Sequence[FileDiff]) -> None:
        self._files = {file.path: file for file in files}
        self._renamed = {file.old_path: file.path for file in files if file.status == "renamed"}
        self._history = History(self._files, ())

    def has_code_of(self, finding: Finding) -> bool:
        """Whether one file still has all of its lines, in whatever order. They may have been moved to another."""
        paths = dict.fromkeys([*self._where(finding)[1], *list(self._files)[:MAX_FILES_SEARCHED]])
        return any(self._history.has_every_line(finding, each) for each in paths)

    def _where(self, finding: Finding) -> tuple[str, list[str]]:
        """Its file's present name, and the files to look in."""
        path = finding.path or ""
        path = path if path in self._files else self._renamed.get(path, path)
        # A file that the pull request itself added can be renamed with no trace of its old name.
        return path, [path] if path in self._files else list(self._files)[:MAX_FILES_SEARCHED]

    def place_of(self, finding: Finding) -> Followed:
        path, paths = self._where(finding)
        for with_neighbours in (True, False):
            found = [
                Followed(each, line, has_changed=False)
                for each in paths
                for line in self._history.lines_with_code(finding, each, with_neighbours=with_neighbours)
            ]
            # Without its neighbours a line such as "return None" could be any of its like.
            if found and (with_neighbours or len(found) == 1):
                return min(found, key=lambda each: abs((each.line or 0) - (finding.line or 0)))
        return Followed(path, finding.line, has_changed=True)
