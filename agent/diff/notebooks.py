"""Leaves the outputs out of a Jupyter notebook. It goes line by line, so the code keeps its line numbers."""

import json
import re
from collections.abc import Iterable, Iterator

from agent.diff.model import FileDiff, Hunk
from agent.isolation import GaveUp, isolated

_CELL_KEY = re.compile(r'^[-+ ]?( +)"(?:cell_type|source|outputs)":', re.MULTILINE)
_CELL_DEPTH = 3  # Of a cell's keys. Its lines of code are one deeper, and all text of its outputs deeper still.
_USUAL_INDENTS = (4, 8, 16)
_SHORT_LINE_CHARS = 100_000  # Parsed JSON can take thirty times the room of its text.
_STRING = re.compile(r'( *)"(?:[^"\\]++|\\.)*+",?\s*')
_OTHER_JSON = re.compile(r' *+(?:"[\w./+ :-]*+":|[][{},\s]*+$|(?:[-\d.e+]++|true|false|null),?\s*$)')


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def code_in_diff(file: FileDiff) -> Iterator[list[str | None]]:
    """For each hunk of a notebook's diff, each line's text, or None for a line that is left out."""
    indents = _code_indents(file.patch, margin=1)

    def code_in(hunk: Hunk) -> list[str | None]:
        return list(_code((line.text for line in hunk.lines), indents))

    return map(code_in, file.hunks)


def without_outputs(text: str) -> str:
    """The notebook with every line blank that is not a cell's type or source."""
    return "\n".join(line or "" for line in _code(text.split("\n"), _code_indents(text, margin=0)))


def _code_indents(text: str, margin: int) -> tuple[int, ...]:
    """How far a line of code is indented. A hunk may show no key to measure that by."""
    widths = {key.end(1) - key.start() - margin for key in _CELL_KEY.finditer(text)}
    return (min(widths) // _CELL_DEPTH * (_CELL_DEPTH + 1),) if widths else _USUAL_INDENTS


def _code(lines: Iterable[str], indents: tuple[int, ...]) -> Iterator[str | None]:
    """Only what is plainly not code is left out, so that an odd layout cannot hide code from the model."""
    in_source = False
    for line in lines:
        if '"source"' in line or '"cell_type"' in line:
            in_source = line.rstrip().endswith("[")
            yield _cells_of(line) if line.startswith("{") else line
        elif string := _STRING.fullmatch(line):
            in_source = in_source or len(string[1]) in indents or not string[1]
            yield line if in_source else None
        elif _OTHER_JSON.match(line):
            in_source = in_source and "]" not in line and ":" not in line
            yield None
        else:
            yield line


def _cells_of(line: str) -> str:
    """Some tools write the whole notebook on one line."""
    try:
        return _cells_alone(line) if len(line) <= _SHORT_LINE_CHARS else isolated(_cells_alone, line, seconds=5)
    except GaveUp:
        return line


def _cells_alone(line: str) -> str:
    try:
        cells = [{key: cell[key] for key in ("cell_type", "source")} for cell in json.loads(line)["cells"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return line
    return json.dumps({"cells": cells})
