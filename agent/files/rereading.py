"""Works out what the model has yet to read, after a push to a pull request that it has read before."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, groupby, islice

from agent.contract import Brief, Finding
from agent.diff.comparing import Difference, differences
from agent.diff.model import FileDiff, Line
from agent.files.ignore import skip_reason
from agent.files.kept_back import KeptBack
from agent.symbols.changes import Outline

LINES_AROUND = 3  # On each side of a difference that is in no function.


class Rereading:
    def __init__(self, brief: Brief, kept_back: KeptBack, outline: Callable[[FileDiff], Outline]) -> None:
        self._brief, self._outline = brief, outline
        before = brief.compared_with
        self.has_earlier = before is not None
        self._before = {(file.path, file.status): file for file in before or () if not kept_back.has_file(file)}
        self._differences: dict[tuple[str, str], list[Difference]] = {}

    def before(self, file: FileDiff) -> FileDiff | None:
        """The file's diff as the model last read it."""
        return self._before.get((file.path, file.status))

    def differences(self, file: FileDiff) -> list[Difference]:
        """For a file that the model has not read, that is all of it."""
        key = file.path, file.status
        if key not in self._differences:
            before = self.before(file)
            whole = Difference(range(0), range(sum(len(hunk.lines) for hunk in file.hunks)))
            self._differences[key] = differences(before, file) if before else [whole]
        return self._differences[key]

    def is_excerpt(self, file: FileDiff, start: int, stop: int) -> bool:
        """Whether these are only some lines of a diff that the model has read before."""
        return bool(self.before(file)) and stop - start < sum(len(hunk.lines) for hunk in file.hunks)

    def fresh(self, file: FileDiff, start: int, lines: Sequence[Line]) -> list[Line]:
        """Those of the diff's `lines`, which begin at position `start`, that the model has not read."""
        spans = (each.after for each in self.differences(file))
        return [line for span in spans for line in lines[max(span.start - start, 0) : max(span.stop - start, 0)]]

    @cached_property
    def taken_out(self) -> list[FileDiff]:
        """The diffs that the model read, of files that the pull request no longer changes."""
        paths = {file.path for file in self._brief.files}
        gone = (file for file in self._before.values() if file.path not in paths)
        return [file for file in gone if not skip_reason(file, self._brief.ignore)]

    def to_read(self, indexes: Iterable[int], in_doubt: Sequence[Finding]) -> dict[int, list[range]]:
        """For each of these files that was read before, the stretches to read again. There may be none.

        The model must see the code of each draft `in_doubt`, so its file is read whole unless a stretch holds that.
        """
        stretches = {}
        for index in indexes:
            file = self._brief.files[index]
            if self.before(file) and all(self._is_edited(file, each) for each in in_doubt if each.path == file.path):
                stretches[index] = self._stretches(file)
        return stretches

    def line_now(self, file: FileDiff, draft: Finding) -> int | None:
        """The new number of the last line of a draft on the earlier diff, if none of its lines was edited."""
        positions = self._positions(file, draft)
        if not positions or self._is_edited(file, draft):
            return None
        above = (each for each in self.differences(file) if each.before.stop <= positions[-1])
        position = positions[-1] + sum(len(each.after) - len(each.before) for each in above)
        return next(islice(file.lines(), position, None)).number(draft.side)

    def _positions(self, file: FileDiff, draft: Finding) -> list[int]:
        before, last = self.before(file), draft.line or 0
        numbers = enumerate(line.number(draft.side) for line in (before.lines() if before else ()))
        return [at for at, number in numbers if number and (draft.start_line or last) <= number <= last]

    def _is_edited(self, file: FileDiff, draft: Finding) -> bool:
        return any(at in each.before for at in self._positions(file, draft) for each in self.differences(file))

    def _stretches(self, file: FileDiff) -> list[range]:
        """Each difference with the diff's other lines in the same function, or else with a few lines of its hunk."""
        if not (differences := self.differences(file)):
            return []
        at_head = [line.new or 0 for line in file.lines()]
        for at in reversed(range(len(at_head) - 1)):  # A removed line goes with the next line that is still there.
            at_head[at] = at_head[at] or at_head[at + 1]
        edges = [0, *accumulate(len(hunk.lines) for hunk in file.hunks)]
        starts = [min(each.after.start, edges[-1] - 1) for each in differences]
        spans = [range(at, max(each.after.stop, at + 1)) for at, each in zip(starts, differences, strict=True)]
        touched = sorted({number for span in spans for at in span if (number := at_head[at])})
        extents = self._outline(file).extents(touched, touched)
        wanted = {at for at, number in enumerate(at_head) if number in extents}
        for span in spans:
            first, last = span[0], span[-1]
            start = first if first in wanted else max(first - LINES_AROUND, edges[bisect_right(edges, first) - 1])
            stop = last + 1 if last in wanted else min(last + 1 + LINES_AROUND, edges[bisect_right(edges, last)])
            wanted.update(range(start, stop))
        runs = ([at for _, at in run] for _, run in groupby(enumerate(sorted(wanted)), lambda pair: pair[1] - pair[0]))
        return [range(run[0], run[-1] + 1) for run in runs]
