"""A diff as the model reads it: real line numbers, the code around each hunk, and no secrets."""

import json
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate

from agent.diff.model import FileDiff, Line, Side
from agent.diff.notebooks import code_in_diff, is_notebook
from agent.redaction import redact, secret_values
from reviews.text import shorten

MAX_LINE_CHARS = 16_000
_MARKS = {"added": "+", "removed": "-", "context": " "}


def printable(path: str) -> str:
    return path if path.isprintable() else json.dumps(path)


def secrets_in(files: Iterable[FileDiff]) -> list[str]:
    """The values to hide in prose about these files. A very large diff is passed over."""
    return secret_values("\n".join(file.patch for file in files if len(file.patch) < 100_000))


class NumberedDiff:
    """One file. It is redacted whole, once, so that a secret is hidden even where a split falls inside it."""

    def __init__(self, file: FileDiff) -> None:
        self.file = file
        self._lines = list(file.lines())
        self._hunk_starts = [0, *accumulate(len(hunk.lines) for hunk in file.hunks)]

    @cached_property
    def _secrets(self) -> list[str]:
        return secret_values("\n".join(line.text for line in self._lines))

    @cached_property
    def _redacted(self) -> dict[Line, str]:
        """Only the lines that redaction changes."""
        changed: dict[Line, str] = {}
        # Each side alone, since a removed line can part a secret from the name on the line above it.
        sides: tuple[Side, ...] = ("old", "new") if self.file.removed else ("new",)
        for side in sides:
            if lines := [line for line in self._lines if line.number(side)]:
                texts = redact("\n".join(line.text for line in lines), self._secrets).split("\n")
                changed |= {line: text for line, text in zip(lines, texts, strict=True) if text != line.text}
        return changed

    @cached_property
    def _notebook_code(self) -> list[str | None] | None:
        return [text for hunk in code_in_diff(self.file) for text in hunk] if is_notebook(self.file.path) else None

    def _text(self, index: int) -> str | None:
        """One line as the model sees it, or None if it is left out."""
        line = self._lines[index]
        if self._notebook_code and (code := self._notebook_code[index]) != line.text:
            return None if code is None else redact(code, self._secrets)
        return self._redacted.get(line, line.text)

    def lines(self, start: int = 0, stop: int | None = None) -> Sequence[Line]:
        return self._lines[start:stop]

    def heading(self) -> str:
        file = self.file
        origin = f" from {printable(file.old_path)}" if file.old_path != file.path else ""
        note = "; a notebook, shown without its outputs" if is_notebook(file.path) else ""
        note += f"; now {file.link_note}" if file.link_target else ""
        return redact(f"### {printable(file.path)} ({file.status}{origin}{note})")

    def render(
        self,
        start: int = 0,
        stop: int | None = None,
        whole: str | None = None,
        around: Iterable[int] = (),
        enclosing: Callable[[Sequence[Line]], Sequence[str]] = lambda lines: (),
    ) -> str:
        """Lines `start` to `stop`, and with them the lines `around` of the `whole` file, which are outside the diff.

        `enclosing` names the functions that a hunk's lines are in.
        """
        stop = len(self._lines) if stop is None else stop
        ahead = deque(sorted(around))
        texts = redact(whole, self._secrets).split("\n") if whole and ahead else []
        hunks = range(bisect_right(self._hunk_starts, start) - 1, bisect_right(self._hunk_starts, stop - 1))
        rows = []
        for index in hunks:
            first, last = max(self._hunk_starts[index], start), min(self._hunk_starts[index + 1], stop)
            numbers = [line.new for line in self._lines[first:last] if line.new]
            names = shorten(", ".join(enclosing(self._lines[first:last])), 200)
            rows.append(redact(f"@@ in {names}", self._secrets) if names else "@@")
            while ahead and numbers and ahead[0] < numbers[0]:
                rows.append(f"{ahead[0]} ~{texts[ahead.popleft() - 1]}")
            for position, line in enumerate(self._lines[first:last], first):
                if (text := self._text(position)) is not None:
                    rows.append(f"{line.new or line.old} {_MARKS[line.kind]}{shorten(text, MAX_LINE_CHARS)}")
            while ahead and (index == hunks[-1] or (numbers and ahead[0] == numbers[-1] + 1)):
                numbers.append(ahead.popleft())
                rows.append(f"{numbers[-1]} ~{texts[numbers[-1] - 1]}")
        return "\n".join(rows)
