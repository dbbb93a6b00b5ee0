"""Lists the callers of changed functions, or the readers of changed constants, within a budget."""

from collections.abc import Iterator
from dataclasses import dataclass

from agent.diff.paths import is_test
from agent.diff.render import printable
from agent.search.excerpts import Shown
from agent.search.uses import Usage
from agent.symbols.changes import Changed
from agent.symbols.grammars import Kind
from reviews.text import counted, shorten

MAX_LINES_LISTED = 5
MAX_WITH_CODE = 2  # For each definition whose first line is as it was.
_LAST_ROW_CHARS = 60


@dataclass(frozen=True)
class Caller:
    path: str
    lines: list[int]
    only_names: bool  # The file does not call the function, but imports it or passes it on.

    @property
    def row(self) -> str:
        numbers = ", ".join(map(str, self.lines[:MAX_LINES_LISTED]))
        more = ", …" if len(self.lines) > MAX_LINES_LISTED else ""
        return f"- {printable(self.path)}:{numbers}{more}{' (no call)' if self.only_names else ''}"


def describe_users(usage: Usage, kind: Kind, shown: Shown, room: int) -> str:
    """For each changed definition of this kind, a heading and a row for each file, in about `room` characters."""

    def is_wanted(changed: Changed) -> bool:
        return changed.definition.kind == kind and changed.change != "added"

    callers = {each: sorted(_callers(usage, each), key=_order) for each in usage.uses if is_wanted(each)}
    blocks = {}
    # The shortest lists go first, so that what they leave is shared among the longer ones.
    for done, changed in enumerate(sorted(callers, key=lambda each: len(callers[each]))):
        blocks[changed] = _block(usage, changed, callers[changed], shown, room // (len(callers) - done))
        room -= len(blocks[changed]) + 1
    rows = [blocks[changed] for changed in callers if blocks[changed]]
    if more := sum(map(is_wanted, usage.passed_over)) + sum(not block for block in blocks.values()):
        rows.append(f"Not looked up: {more} more.")
    return "\n".join(rows)


def _callers(usage: Usage, changed: Changed) -> Iterator[Caller]:
    for path, references in usage.uses[changed].found.items():
        calls = [each for each in references if each.is_call]
        imports = usage.lookup.names(path).import_lines
        lines = [each.line for each in calls or references if calls or each.line not in imports]
        if not lines and changed.change == "removed or renamed":  # Otherwise a bare import comes to no harm.
            lines = [each.line for each in references]
        if lines:
            yield Caller(path, list(dict.fromkeys(lines)), changed.definition.kind == "function" and not calls)


def _order(caller: Caller) -> tuple[bool, bool]:
    return caller.only_names, is_test(caller.path)


def _block(usage: Usage, changed: Changed, callers: list[Caller], shown: Shown, room: int) -> str:
    heading = f"{changed.definition.qualified_name} in {printable(changed.path)} ({changed.change}):"
    doubtful = usage.uses[changed].doubtful
    if (room := room - len(heading) - _LAST_ROW_CHARS) < 0:
        return ""
    rows = []
    for caller in callers:
        if len(caller.row) >= room:
            break
        rows.append(caller.row)
        room -= len(caller.row) + 1
    most = MAX_WITH_CODE if changed.change == "changed" and changed.definition.kind == "function" else len(rows)
    for index, caller in enumerate(callers[: min(most, len(rows))]):
        line, lines = caller.lines[0], usage.lookup.lines(caller.path)
        if line not in shown.get(caller.path, ()) and line <= len(lines):
            code = f": {shorten(lines[line - 1].strip(), 120)}"
            if (room := room - len(code)) < 0:
                break
            rows[index] += code
    if more := len(callers) - len(rows) + doubtful:
        rows.append(f"- and up to {counted(more, 'more file')}; use find_symbol")
    return "\n".join([heading, *rows]) if rows else f"{heading} none found"
