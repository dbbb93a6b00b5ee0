"""The tools that only read. The commit is fixed, so their results are worked out again instead of being stored."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agent.context import RunContext
from agent.diff.notebooks import is_notebook
from agent.diff.paths import is_inside
from agent.diff.render import printable
from agent.files.plan import Part
from agent.files.sources import MAX_CHARS
from agent.opening import describe_checks, part_diff
from agent.redaction import redact
from agent.search.candidates import as_shown, listing_notes, matching_paths
from agent.tools.arguments import number_argument, path_argument
from agent.tools.searching import MAX_RESULT_CHARS, find_symbol, search_files
from reviews.text import clean, shorten

Arguments = Mapping[str, Any]


def read(context: RunContext, part: Part, name: str, arguments: Arguments) -> str:
    key = (name, json.dumps(arguments, sort_keys=True), tuple(map(tuple, part[:1])))
    return context.cached(key, lambda: READERS[name](context, part, arguments))


def _get_diff(context: RunContext, part: Part, arguments: Arguments) -> str:
    path = path_argument(arguments)
    if not path:
        return part_diff(context, part) if part else "No file of this change can be shown."
    file = context.files.get(path)
    if file is None:
        return "That file is not changed by this pull request."
    if file.unreadable or context.kept_back.has_path(path):
        return f"That file is withheld: {file.unreadable or 'the repository ignores it'}."
    if len(file.patch) > MAX_CHARS:
        return "That file's diff is too large to open."
    diff = context.numbered(file)
    enclosing = context.outline(file).enclosing if file.status != "added" else lambda lines: []
    return _page([diff.heading(), *diff.render(enclosing=enclosing).split("\n")], "Use read_file for the rest.")


def _get_ci_status(context: RunContext, part: Part, arguments: Arguments) -> str:
    return redact(clean(describe_checks(context.brief.checks)))


def _read_file(context: RunContext, part: Part, arguments: Arguments) -> str:
    path = path_argument(arguments)
    start = number_argument(arguments, "start_line") or 1
    end = number_argument(arguments, "end_line")
    if not is_inside(path):
        return "Only files inside the repository can be read. Give a path from its root."
    if context.kept_back.has_path(path):
        return "That file is withheld: the repository ignores it."
    text = context.sources.read(path)
    if text is None:
        if target := context.sources.link_target(path):
            return redact(f"That is a symbolic link to {printable(shorten(target, 300))}.")
        return "There is no readable file with that path at this commit."
    if end and end < start:
        return "`end_line` is before `start_line`."
    lines = as_shown(path, text).removesuffix("\n").split("\n")
    numbered = enumerate(lines[start - 1 : end], start)
    rows = (f"{number} {shorten(line, 2000)}" for number, line in numbered if line or not is_notebook(path))
    return _page(rows, f"The file has {len(lines)} lines; use start_line to go on.") or "The file ends before that."


def _list_files(context: RunContext, part: Part, arguments: Arguments) -> str:
    rows = map(printable, matching_paths(context, path_argument(arguments)))
    listed = redact(_page(rows, "There are more; narrow the path.")) or "No file matches."
    return "\n".join([listed, *listing_notes(context)])


def _page(rows: Iterable[str], how_to_go_on: str) -> str:
    kept, room = [], MAX_RESULT_CHARS
    for row in rows:
        if (room := room - len(row) - 1) < 0:
            kept.append(f"[Cut here. {how_to_go_on}]")
            break
        kept.append(row)
    return "\n".join(kept)


READERS: dict[str, Callable[[RunContext, Part, Arguments], str]] = {
    "get_diff": _get_diff,
    "get_ci_status": _get_ci_status,
    "read_file": _read_file,
    "list_files": _list_files,
    "search_files": search_files,
    "find_symbol": find_symbol,
}
