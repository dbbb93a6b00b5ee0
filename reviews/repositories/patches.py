"""Makes a diff fit to store: its lines that are not UTF-8 are restored, and what an admin erased is taken out.

The host's diff has U+FFFD in place of such letters or, for UTF-16 and UTF-32, no lines at all.
"""

import mimetypes
import re
from collections.abc import Callable, Iterable

from agent.contract import At
from agent.diff.hunks import hunks_between
from agent.diff.model import FileDiff
from agent.diff.parse import BINARY, parse_diff
from agent.files.encodings import decode, is_wide
from reviews.audit.erased import Erased
from reviews.text import ERASED_CODE, clean

MAX_FILES = 300
MAX_BYTES = 20 * 2**20  # Of the text files among them, both versions together.
REPLACEMENT = "\ufffd"
ReadBytes = Callable[[At, str], bytes | None]
Readings = dict[tuple[int | None, str], str]  # Each line's text, by its number and its text in the diff.
# What makes a row part of a hunk: its sign, the numbers of a hunk's header, or the note on a missing line break.
_MARGIN = re.compile(r"@@ [^@]* @@|\\.*|.?")


def recoded(files: Iterable[FileDiff], read: ReadBytes) -> list[FileDiff]:
    """The same files with the same line numbers. A coding line is rarely in a hunk, so the whole file is read."""
    files, room = list(files), MAX_BYTES
    doubtful = [index for index, file in enumerate(files) if _may_hide_text(file)]
    for index in sorted(doubtful, key=lambda index: _is_named_as_media(files[index].path))[:MAX_FILES]:
        file = files[index]
        new = b"" if file.status == "deleted" else read("head", file.path)
        if new is None or (text := decode(new)) is None:
            continue
        old = (read("base", file.old_path) if file.status != "added" else None) or b""
        if len(old) + len(new) > room:
            continue
        if is_wide(new) or is_wide(old):
            files[index] = _with_hunks(file, hunks_between(decode(old) or "", text))
        elif file.hunks:
            files[index] = _with_letters(file, _readings(old, decode(old)), _readings(new, text))
        else:
            continue
        room -= len(old) + len(new)
    return files


def _may_hide_text(file: FileDiff) -> bool:
    """A host that lists files one by one may send no lines for a binary file, and not say why."""
    if file.hunks:
        return REPLACEMENT in file.patch
    return file.unreadable in (BINARY, "empty file", "no changed lines")


def _is_named_as_media(path: str) -> bool:
    """These are opened last, so that a folder of icons cannot use up the limit."""
    return (mimetypes.guess_type(f"./{path}")[0] or "").startswith(("image/", "font/", "audio/", "video/"))


def _with_hunks(file: FileDiff, hunks: str) -> FileDiff:
    headers = file.patch.partition("\n@@ ")[0].removesuffix("\n").split("\n")
    kept = (row for row in headers if not row.startswith("Binary files "))
    return parse_diff("\n".join([*kept, hunks]))[0]


def _with_letters(file: FileDiff, old: Readings, new: Readings) -> FileDiff:
    rows, position = file.patch.split("\n"), 0
    for line in file.lines():
        if REPLACEMENT in line.text:
            mark = {"added": "+", "removed": "-", "context": " "}[line.kind]
            position = rows.index(mark + line.text, position)
            # The base may have moved on from the diff's old side, so a line must match as well as its number.
            text = new.get((line.new, line.text)) if line.new else old.get((line.old, line.text))
            rows[position] = mark + (text or line.text)
            position += 1
    return parse_diff("\n".join(rows))[0]


def _readings(content: bytes, text: str | None) -> Readings:
    if text is None:
        return {}
    garbled, lines = clean(content.decode(errors="replace")).split("\n"), text.split("\n")
    return dict(zip(enumerate(garbled, start=1), lines, strict=True)) if len(garbled) == len(lines) else {}


def without_erased(erased: Erased, file: FileDiff) -> FileDiff:
    """Leaves the file's names and each row's margin, so that it still parses and takes comments on the same lines."""
    cleaned = erased.removed_from_code(file.patch)
    if cleaned == file.patch:
        return file
    rows, is_in_hunk = cleaned.split("\n"), False
    for at, old in enumerate(file.patch.split("\n")):
        is_in_hunk = is_in_hunk or old.startswith("@@ ")
        if rows[at] != old:
            rows[at] = _with_margin(old, rows[at]) if is_in_hunk else old
    return parse_diff("\n".join(rows))[0]


def _with_margin(old: str, new: str) -> str:
    margin = match[0] if (match := _MARGIN.match(old)) else ""
    if new.startswith(margin):
        return new
    return margin + (new if len(margin) == 1 else f" {ERASED_CODE}")
