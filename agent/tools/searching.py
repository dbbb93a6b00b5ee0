"""The tools that search the whole commit: for text, and for a name in the code."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from agent.context import RunContext
from agent.diff.render import printable
from agent.files.plan import Part
from agent.search.candidates import open_matches
from agent.symbols.parsing import NAME, Definition
from agent.tools.arguments import path_argument, text_argument
from reviews.text import shorten

MAX_RESULT_CHARS = 24_000
MAX_HITS = 60  # Shown with their code. The rest are listed by path and line.
MAX_QUERY_CHARS = 1000
LINES_AROUND = 2
MAX_LINES_LISTED = 10
MAX_DEFINITIONS_SHOWN = 3
MAX_DEFINITION_LINES = 40
_LINE_CHARS = 200


class Hits(NamedTuple):
    path: str
    lines: Sequence[str]  # The whole file.
    numbers: Sequence[int]


def search_files(context: RunContext, part: Part, arguments: Mapping[str, Any]) -> str:
    query = text_argument(arguments, "query", required=True).strip("\r\n")
    if len(query) > MAX_QUERY_CHARS or re.search("[\r\n\0]", query):
        return f"Search for one line of at most {MAX_QUERY_CHARS} characters."
    opened = open_matches(context, part, path_argument(arguments), query, lambda mirror: mirror.files_containing(query))
    folded, found = query.casefold(), []
    for path, text in opened.texts.items():
        numbers = [number for number, line in enumerate(text.casefold().split("\n"), start=1) if folded in line]
        if numbers:
            found.append(Hits(path, text.removesuffix("\n").split("\n"), numbers))
    return "\n".join([*(_rows(found, LINES_AROUND, MAX_RESULT_CHARS) or ["No match."]), *opened.notes])


def find_symbol(context: RunContext, part: Part, arguments: Mapping[str, Any]) -> str:
    written = re.sub(r"::|#|->", ".", text_argument(arguments, "name", required=True).strip().removesuffix("()"))
    name = written.rpartition(".")[2]
    if not NAME.fullmatch(name):
        return "Give one name as the code spells it, such as `total` or `Cart.total`."
    opened = open_matches(
        context, part, path_argument(arguments), name, lambda mirror: mirror.files_naming([name]).get(name, ())
    )
    defined: list[tuple[Definition, Hits]] = []
    used: list[Hits] = []
    unparsed = 0
    for path, text in opened.texts.items():
        if (file := context.parser.parse(path, text, [name])) is None:
            unparsed += name in text
            continue
        defined += [(each, Hits(path, file.lines, [each.name_line])) for each in file.definitions if each.name == name]
        if numbers := list(dict.fromkeys(use.line for use in file.uses)):
            used.append(Hits(path, file.lines, numbers))
    defined.sort(key=lambda each: (not f".{each[0].full_name}".endswith(f".{written}"), each[0].is_local))

    rows = [_definition(definition, hits) for definition, hits in defined[:MAX_DEFINITIONS_SHOWN]]
    if others := [hits for _, hits in defined[MAX_DEFINITIONS_SHOWN:]]:
        rows += ["Also defined:", *_rows(others, 0, MAX_RESULT_CHARS // 8)]
    rows = rows or ["No definition was found."]
    room = MAX_RESULT_CHARS - sum(map(len, rows))
    rows += ["Used, by this name:", *_rows(used, 0, room)] if used else ["No use was found."]
    if unparsed:
        rows.append(f"No parser reads {unparsed} more files that hold this word; use search_files.")
    return "\n".join([*rows, *opened.notes])


def _definition(definition: Definition, hits: Hits) -> str:
    last = min(definition.last, definition.first + MAX_DEFINITION_LINES - 1)
    heading = (
        f"{definition.full_name} is defined in {printable(hits.path)}, lines {definition.first}-{definition.last}:"
    )
    code = (f"{number} {shorten(hits.lines[number - 1], _LINE_CHARS)}" for number in range(definition.first, last + 1))
    return shorten("\n".join([heading, *code]), MAX_RESULT_CHARS // 8)


def _rows(found: Sequence[Hits], around: int, room: int) -> list[str]:
    """Names every file if that fits, and spends the room that is left on showing the first hits with their code."""
    rows: list[str] = []
    for hits in found:
        row = _listed(hits)
        if (room := room - len(row) - 1) < 0:
            return [*rows, f"{len(found) - len(rows)} more files match; narrow the search."]
        rows.append(row)
    allowed = MAX_HITS
    for index, hits in enumerate(found):
        shown = hits.numbers[: min(allowed, MAX_LINES_LISTED)]
        block = _with_code(hits, shown, around)
        if not shown or (room := room - len(block) + len(rows[index])) < 0:
            break
        rows[index], allowed = block, allowed - len(shown)
    return rows


def _listed(hits: Hits) -> str:
    more = f" and {len(hits.numbers) - MAX_LINES_LISTED} more" if len(hits.numbers) > MAX_LINES_LISTED else ""
    return f"{printable(hits.path)}:{', '.join(map(str, hits.numbers[:MAX_LINES_LISTED]))}{more}"


def _with_code(hits: Hits, shown: Sequence[int], around: int) -> str:
    """The file's row, and under it `12: ` before a hit and `11- ` before a line around one."""
    near = {line for number in shown for line in range(number - around, number + around + 1)}
    matching = set(hits.numbers)
    code = (
        f"  {number}{':' if number in matching else '-'} {shorten(hits.lines[number - 1].rstrip(), _LINE_CHARS)}"
        for number in sorted(near)
        if 0 < number <= len(hits.lines)
    )
    return "\n".join([_listed(hits), *code])
