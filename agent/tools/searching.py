"""The tools that search the whole commit: for text, and for a name in the code."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from agent.context import RunContext
from agent.diff.render import printable
from agent.files.plan import Part
from agent.languages import language_of
from agent.search.candidates import Opened, open_matches
from agent.search.lookup import Lookup
from agent.symbols.parsing import NAME, Definition
from agent.symbols.resolving import Symbol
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
    pattern, found = re.escape(query.casefold()), []
    if str(arguments.get("whole_word")).strip().lower() in ("true", "1", "yes"):
        # An end that is no letter or digit, as in `total(`, needs no gap beside it.
        pattern = rf"(?:(?<!\w)|(?!\w)){pattern}(?:(?!\w)|(?<!\w))"
    holds = re.compile(pattern).search
    for path, text in opened.texts.items():
        numbers = [number for number, line in enumerate(text.casefold().split("\n"), start=1) if holds(line)]
        if numbers:
            found.append(Hits(path, text.removesuffix("\n").split("\n"), numbers))
    return "\n".join([*(_rows(found, LINES_AROUND, MAX_RESULT_CHARS) or ["No match."]), *opened.notes])


def find_symbol(context: RunContext, part: Part, arguments: Mapping[str, Any]) -> str:
    written = re.sub(r"::|#|->", ".", text_argument(arguments, "name", required=True).strip().removesuffix("()"))
    written = re.sub(r"^\$?(?:self|this|cls)\.|\.prototype(?=\.)|[(*)]", "", written).lstrip(".")
    name, wanted = written.rpartition(".")[2], path_argument(arguments)
    if not NAME.fullmatch(name):
        return "Give one name as the code spells it, such as `total` or `Cart.total`."

    def search(within: str) -> _Found:
        opened = open_matches(context, part, within, name, lambda mirror: mirror.files_naming([name]).get(name, ()))
        return _Found(context, opened, written)

    found, where = search(wanted), f" in {printable(wanted)}" if wanted else ""
    rows = [f"Looked only{where}."] if wanted else []
    rows += [_definition(definition, hits) for definition, hits in found.defined[:MAX_DEFINITIONS_SHOWN]]
    if others := [hits for _, hits in found.defined[MAX_DEFINITIONS_SHOWN:]]:
        rows += ["Also defined:", *_rows(others, 0, MAX_RESULT_CHARS // 8)]
    if not found.defined:
        rows.append(f"No definition was found{where}.")
    if found.belongs_to_others:
        return "\n".join([*rows, f"Others define `{name}`, and it may be inherited. Ask for that name alone."])
    heading, none = "Used, by this name:", "No use was found."
    if wanted and not found.used:
        found = search("")
        heading, none = f"Not used{where}, but elsewhere, by this name:", "No use was found, there or elsewhere."
    room = MAX_RESULT_CHARS - sum(map(len, rows))
    rows += [heading, *_rows(found.used, 0, room)] if found.used else [none]
    if found.unparsed:
        rows.append(f"No parser reads {found.unparsed} more files that hold this word; use search_files.")
    return "\n".join([*rows, *found.notes])


class _Found:
    """A name's definitions and uses. With a type or a module before it, what belongs to another is left out."""

    def __init__(self, context: RunContext, opened: Opened, written: str) -> None:
        owner, _, name = written.rpartition(".")
        parsed = {path: context.parser.parse(path, text, [name]) for path, text in opened.texts.items()}
        files = {path: file for path, file in parsed.items() if file}
        named = [(path, each) for path, file in files.items() for each in file.definitions if each.name == name]
        own = [(path, each) for path, each in named if _is_called(written, path, each.qualified_name)]
        self.notes = opened.notes
        self.unparsed = sum(name in text for path, text in opened.texts.items() if path not in files)
        self.defined = [(each, Hits(path, files[path].lines, [each.name_line])) for path, each in own]
        self.defined.sort(key=lambda each: each[0].is_local)
        others: dict[str, set[int]] = {}
        self.belongs_to_others = False
        if owner and files:
            lookup = Lookup(context)
            lookup.read(list(files))
            lookup.search([name], files)
            one_of_each = {language_of(path): path for path in files}.values()
            namesakes = [each for path in one_of_each for each in lookup.namesakes(name, path)[0]]
            places = {(path, each.name_line) for path, each in own}
            meant = [
                each
                for each in namesakes
                if (each.path, each.binding.line) in places
                or _is_called(written, each.path, f"{each.binding.owner}.{name}".lstrip("."))
            ]
            self.belongs_to_others = bool(namesakes) and not (meant or own)
            others = {path: _lines_meaning_another(lookup, path, name, meant) for path in files if meant}
        lines = {
            path: [use.line for use in file.uses if use.line not in others.get(path, ())]
            for path, file in files.items()
        }
        self.used = [Hits(path, files[path].lines, list(dict.fromkeys(each))) for path, each in lines.items() if each]


def _is_called(written: str, path: str, defined_as: str) -> bool:
    """As `Cart.total`, `cart.total`, `prices.Cart.total` or, with a package's name, `shop.total`."""
    modules = posixpath.splitext(path)[0], posixpath.dirname(path)
    names = (f".{module.replace('/', '.')}.{defined_as}" for module in modules)
    return any(name.lower().endswith(f".{written}".lower()) for name in names)


def _lines_meaning_another(lookup: Lookup, path: str, name: str, meant: Sequence[Symbol]) -> set[int]:
    """Those on which each use of the name is known to lead to some other definition."""
    others, open_to_it = set[int](), set[int]()
    for reference in lookup.references(path, [name]) or ():
        symbols = lookup.resolver.resolve(path, reference)
        symbols = lookup.guess(path, reference, path) if symbols is None else symbols
        may_be = not symbols or any(
            own == each or lookup.resolver.may_run(own, path, reference, each) for own in meant for each in symbols
        )
        (open_to_it if may_be else others).add(reference.line)
    return others - open_to_it


def _definition(definition: Definition, hits: Hits) -> str:
    last = min(definition.last, definition.first + MAX_DEFINITION_LINES - 1)
    heading = (
        f"{definition.qualified_name} is defined in {printable(hits.path)}, lines {definition.first}-{definition.last}:"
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
