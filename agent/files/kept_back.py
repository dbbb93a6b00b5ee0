"""What the repository's skip lists keep from a model: files, their other paths and copies, and what quotes them."""

import re
from collections.abc import Iterable, Iterator

from agent.contract import Brief, Finding, OpenFinding, Run
from agent.diff.model import FileDiff
from agent.files.copies import copies_of_skipped, lines_of_skipped, telling_lines
from agent.files.ignore import is_excluded, touches_excluded

COPIED = "holds the text of a file that the repository ignores"
LEAST_QUOTED_CHARS = 12
_PLACE_IN_SUMMARY = re.compile(r"In (`++) ?(.+?) ?\1[,:]")


class KeptBack:
    def __init__(self, brief: Brief, run: Run) -> None:
        self._brief, self._run = brief, run
        self._is_needed = bool(brief.ignore and run.model)
        around = brief.ignore, run.workspace, run.mirror
        copies = copies_of_skipped(brief.files, brief.earlier_files, *around) if self._is_needed else ()
        self._copies = set(map(id, copies))
        self._paths = {file.path for file in brief.files if self.has_file(file)}
        self._kept = kept = [file for file in (*brief.files, *brief.earlier_files) if self.has_file(file)]
        # Once a path holds other text, that may be read. What was said of the path before still may not.
        self._once = {file.path for file in kept} | {file.old_path for file in kept if file.status == "renamed"}
        self._is_private: dict[str, bool] = {}  # For each line that has been looked up.

    def has_file(self, file: FileDiff) -> bool:
        """For one of the brief's diffs, of this commit or of an earlier one."""
        return id(file) in self._copies or touches_excluded(file, self._brief.ignore)

    def has_path(self, path: str) -> bool:
        """For a file at the head."""
        return path in self._paths or is_excluded(path, self._brief.ignore)

    def has_finding(self, finding: Finding) -> bool:
        """Whether it is about such a file, or quotes a line of one."""
        named = _PLACE_IN_SUMMARY.match(finding.body[:1000])
        path = finding.path or (named[2] if named else "")
        is_about = path and (path in self._once or is_excluded(path, self._brief.ignore))
        return bool(is_about) or self.is_quoted_in([finding.body])

    def has_thread(self, thread: OpenFinding) -> bool:
        return self.has_finding(thread.finding) or self.is_quoted_in(each.body for each in thread.replies)

    def is_quoted_in(self, texts: Iterable[str]) -> bool:
        quoted = _quotations(texts) if self._is_needed else frozenset()
        if not quoted <= self._is_private.keys():
            # Looking up reads the skipped files, so all that may be asked about later is looked up with it.
            asked = quoted | _quotations(self._comments())
            shown = (line.text for file in self._brief.files if not self.has_file(file) for line in file.lines())
            unshown = asked.difference(telling_lines(shown))
            private = lines_of_skipped(unshown, self._kept, self._brief.ignore, self._run.workspace, self._run.mirror)
            self._is_private.update({line: line in private for line in asked})
        return any(self._is_private[line] for line in quoted)

    def _comments(self) -> Iterator[str]:
        brief = self._brief
        yield from (each.finding.body for each in brief.earlier)
        yield from (each.body for each in (brief.last_read.drafts if brief.last_read else ()))
        for thread in brief.open_findings:
            yield from (thread.finding.body, *(each.body for each in thread.replies))


def _quotations(texts: Iterable[str]) -> frozenset[str]:
    """What may be a line of a file: each line, each without the marks of a quotation or a diff, and each code span."""
    rows = [row for text in texts for row in text.split("\n")]
    pieces = (piece for row in rows for piece in (row, row.lstrip("> ").lstrip("+-"), *row.split("`")))
    return frozenset(line for line in telling_lines(pieces) if len(line) >= LEAST_QUOTED_CHARS)
