"""Finds the callers of the functions that a part of the diff changes, and lists them within a budget."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent.context import RunContext
from agent.contract import NoMirror
from agent.diff.render import printable
from agent.files.ignore import is_excluded, skipped_by_default
from agent.files.plan import Part
from agent.languages import language_of
from agent.search.candidates import open_files
from agent.symbols.changes import ChangedFunction
from agent.symbols.grammars import calling_endings
from agent.symbols.parsing import Use
from reviews.text import shorten

MAX_FUNCTIONS = 40
MAX_FILES = 300
MAX_PARSED_CHARS = 6_000_000
MAX_LINES_LISTED = 5
_LAST_ROW_CHARS = 60


@dataclass(frozen=True)
class Caller:
    path: str
    lines: list[int]
    code: str  # The first of those lines.
    is_call: bool  # Otherwise the file only names the function, as an import or a callback does.
    is_likely: bool  # It also names the function's class or module.

    def row(self, *, with_code: bool) -> str:
        numbers = ", ".join(map(str, self.lines[:MAX_LINES_LISTED]))
        more = ", …" if len(self.lines) > MAX_LINES_LISTED else ""
        note = "" if self.is_call else " (no call)"
        return f"- {printable(self.path)}:{numbers}{more}{note}" + (f": {self.code}" if with_code else "")


def describe_callers(context: RunContext, part: Part, room: int) -> str:
    """For each changed function, a heading and a row for each calling file, in about `room` characters."""
    changed = sorted(_changed_functions(context, part), key=lambda function: function.change == "changed")
    functions = changed[:MAX_FUNCTIONS]
    if not functions:
        return ""
    candidates = _candidates(context, functions)
    uses = _Uses(context, functions, candidates)
    blocks = {}
    # The shortest lists go first, so that what they leave is shared among the longer ones.
    for done, function in enumerate(sorted(functions, key=lambda each: len(candidates[each]))):
        unread = sum(path not in uses.parsed for path in candidates[function])
        share = room // (len(functions) - done)
        blocks[function] = _block(function, uses.callers(function, candidates[function]), unread, share)
        room -= len(blocks[function]) + 1
    rows = [blocks[function] for function in functions]
    if len(changed) > len(functions):
        rows.append(f"Not looked up: {len(changed) - len(functions)} more changed functions.")
    return "\n".join(rows)


def _changed_functions(context: RunContext, part: Part) -> Iterator[ChangedFunction]:
    for index, start, stop in part:
        file = context.brief.files[index]
        if file.status != "added" and not is_excluded(file.path, context.brief.ignore):
            functions = context.outline(file).changed_functions(context.numbered(file).lines(start, stop))
            # The language itself calls a name such as `__eq__`.
            yield from (each for each in functions if not (each.called_as[:2] == each.called_as[-2:] == "__"))


def _candidates(context: RunContext, functions: Sequence[ChangedFunction]) -> dict[ChangedFunction, list[str]]:
    """The files that may call each function, nearest first. Without a mirror, only changed files are known."""
    names = sorted({function.called_as for function in functions})
    endings = {each: tuple(calling_endings(language_of(each.path) or "")) for each in functions}
    naming = _files_naming(context, names, sorted({ending for each in endings.values() for ending in each}))
    wanted = {
        path
        for path in set[str]().union(*naming.values())
        if not (is_excluded(path, context.brief.ignore) or skipped_by_default(path))
    }

    def nearest_first(function: ChangedFunction) -> list[str]:
        paths = (path for path in naming.get(function.called_as, ()) if path.lower().endswith(endings[function]))
        return sorted(
            wanted.intersection(paths), key=lambda path: (-len(posixpath.commonpath([path, function.path])), path)
        )

    return {function: nearest_first(function) for function in functions}


def _files_naming(context: RunContext, names: Sequence[str], endings: Sequence[str]) -> Mapping[str, Sequence[str]]:
    with suppress(NoMirror):
        return context.sources.mirror.files_naming(names, endings)
    files = (file for file in context.readable if file.path.lower().endswith(tuple(endings)))
    texts = {file.path: context.sources.whole(file) or "" for file in files}
    return {name: [path for path, text in texts.items() if name in text] for name in names}


class _Uses:
    """Parses a fair share of each function's candidates, each file once."""

    def __init__(
        self, context: RunContext, functions: Sequence[ChangedFunction], candidates: Mapping[ChangedFunction, list[str]]
    ) -> None:
        in_turn = sorted((rank, path) for paths in candidates.values() for rank, path in enumerate(paths))
        paths = list(dict.fromkeys(path for _, path in in_turn))[:MAX_FILES]
        names = {function.called_as for function in functions}
        self.parsed: dict[str, str] = {}
        self._found: dict[tuple[str, str], list[Use]] = defaultdict(list)
        room = MAX_PARSED_CHARS
        for path, text in open_files(context, paths):
            if (room := room - len(text)) < 0:
                break
            if file := context.parser.parse(path, text, names):
                self.parsed[path] = text
                for use in file.uses:
                    self._found[path, use.name].append(use)

    def callers(self, function: ChangedFunction, paths: Sequence[str]) -> list[Caller]:
        """Likeliest first."""
        parent = function.definition.parent
        owner = parent.name if parent else posixpath.splitext(posixpath.basename(function.path))[0]
        callers = []
        for path in paths:
            if uses := self._found.get((path, function.called_as)):
                calls = [use for use in uses if use.is_call]
                lines = list(dict.fromkeys(use.line for use in calls or uses))
                code = shorten(self.parsed[path].split("\n", lines[0])[lines[0] - 1].strip(), 120)
                callers.append(
                    Caller(path, lines, code, bool(calls), path == function.path or owner in self.parsed[path])
                )
        return sorted(callers, key=lambda caller: (not caller.is_call, not caller.is_likely))


def _block(function: ChangedFunction, callers: Sequence[Caller], unread: int, room: int) -> str:
    heading = f"{function.definition.full_name} in {printable(function.path)} ({function.change}):"
    if not (callers or unread):
        return f"{heading} none found"
    room -= len(heading) + _LAST_ROW_CHARS
    with_code = sum(len(caller.row(with_code=True)) + 1 for caller in callers) <= room
    rows = []
    for caller in callers:
        row = caller.row(with_code=with_code)
        if (room := room - len(row) - 1) < 0:
            break
        rows.append(row)
    if more := len(callers) - len(rows) + unread:
        rows.append(f"- and up to {more} more files; use find_symbol")
    return "\n".join([heading, *rows])
