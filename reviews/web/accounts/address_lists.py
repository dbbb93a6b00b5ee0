"""Reads email addresses as people paste them, from a mail program, a spreadsheet or a message."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from reviews.errors import Invalid
from reviews.teams.models import Role
from reviews.text import shorten

MAX_ADDRESSES = 500
MAX_CHARS = 100_000
MAX_ADDRESS_CHARS = 254
MAX_CELL_LINES = 10
_QUOTES = "'‘’‚"
_QUOTED_NAME = re.compile(r"""(?<![^\s,;:])(?:"(?:[^"\\]|\\.){0,200}"|“[^”]{0,200}”|'[^'<>,;]{0,200}') *+(?=<)""")
# A remark such as "(Sales, EMEA)". One that holds an address is part of a name only if another address follows it.
_REMARK = re.compile(r"\([^()@]{0,200}+\)|\[[^][@]{0,200}+\]|\([^()]{0,200}+\)(?= ?<)")
_CELL_END = re.compile(r"[,;\t|、]")
_WORD = re.compile(r'[^\s<>()\[\]:"“”„«»•]+')
_HEADING = re.compile(r"(?i)e-?mail|\b(?:mail|address(?:es)?)\b|^sep=")
_OWN_COLUMN = re.compile(r"(?:work|primary|user|employee|member|business)?(?:e?mail(?:address)?|address)")


class _Row(NamedTuple):
    number: int
    addresses: list[str]  # Each once.
    others: list[str]  # Its cells that have none.
    has_tabs: bool = False


def read_addresses(text: str) -> list[str]:
    """Each address once, in order. Names are passed over, but anything that may be a mistyped address is refused."""
    # Copying from a page brings invisible marks, and spaces and punctuation of other widths. Normalising the text as a
    # whole would take time in the square of a run of accents.
    visible = (char for char in text[: MAX_CHARS + 1] if unicodedata.category(char) != "Cf")
    plain = "".join(unicodedata.normalize("NFKC", char) for char in visible)
    if max(len(text), len(plain)) > MAX_CHARS:
        raise Invalid(f"The list may have at most {MAX_CHARS:,} characters.")
    rows = list(_rows(plain.splitlines()))
    found = _distinct(address for row in rows for address in row.addresses)
    if len(found) > MAX_ADDRESSES:
        raise Invalid(f"The list has more than {MAX_ADDRESSES} addresses. Paste it in parts.")
    if not found:
        raise Invalid("There is no email address in that.")
    _refuse_a_table([row for row in rows if len(row.addresses) > 1])
    domains = tuple({address.lower().rpartition("@")[2] for address in found})
    for number, cell in ((row.number, cell) for row in rows for cell in row.others):
        if cell.lower().endswith(domains):
            raise _not_an_address(number, cell)
        if cell.lower() in Role.values:
            raise Invalid(f"Line {number} names the role “{cell}”. Paste one list for each role, with only addresses.")
    return found


def _distinct(addresses: Iterable[str]) -> list[str]:
    """Each as it was first spelt."""
    first: dict[str, str] = {}
    for address in addresses:
        first.setdefault(address.lower(), address)
    return list(first.values())


def _rows(lines: list[str]) -> Iterator[_Row]:
    """A heading is passed over, with any title above it."""
    first = next((at for at, line in enumerate(lines) if "@" in line), len(lines))
    start = next((at + 1 for at in reversed(range(first)) if _HEADING.search(lines[at])), 0)
    table = _Table(lines[start - 1] if start else "")
    numbered = list(_with_cells_whole(lines, start))
    for (number, line), (_, following) in pairwise([*numbered, (0, "")]):
        if "@" in line or not (following.lstrip().startswith("<") or not re.search(r"\w", line)):
            yield table.read(number, line)


def _with_cells_whole(lines: list[str], at: int) -> Iterator[tuple[int, str]]:
    """Each line with its number. A quoted cell may run over a few lines, unless that would swallow an address."""
    while at < len(lines):
        count = 1
        if lines[at].count('"') % 2:
            rest = "\n".join([lines[at].rpartition('"')[2], *lines[at + 1 : at + MAX_CELL_LINES]])
            cell, closing, _ = rest.partition('"')
            count += cell.count("\n") if closing and "@" not in cell else 0
        yield at + 1, " ".join(lines[at : at + count])
        at += count


class _Table:
    """What a heading says of the rows under it."""

    def __init__(self, heading: str) -> None:
        self._separator = next((mark for mark in "\t;,|" if mark in heading), "")
        self._names = self._cells(heading)
        words = (re.sub("[^a-z0-9]", "", name.lower()) for name in self._names)
        own = [at for at, word in enumerate(words) if _OWN_COLUMN.fullmatch(word)]
        mailing = [at for at in own if "mail" in self._names[at].lower()] or own  # "Address" may be a street's.
        self._own = mailing[0] if len(mailing) == 1 else None

    def _cells(self, line: str) -> list[str]:
        if not self._separator:
            return [line]
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self._separator, skipinitialspace=True))]

    def read(self, number: int, line: str) -> _Row:
        cells = self._cells(line)
        # With more cells than the heading has, a name holds a comma, and the columns have slipped.
        if self._own is not None and 1 < len(cells) <= len(self._names):
            if self._own >= len(cells) or not cells[self._own]:
                raise Invalid(f"Line {number} has nothing under “{shorten(self._names[self._own], 40)}”.")
            row = _read_line(number, cells[self._own])
            return row._replace(others=[*row.others, *(cell for cell in cells if cell.lower() in Role.values)])
        row = _read_line(number, line)
        if len(self._names) > 1 and len(row.addresses) > 1:
            raise _ambiguous(row)
        return row


def _read_line(number: int, line: str) -> _Row:
    bare = _REMARK.sub(" ", _QUOTED_NAME.sub("", line))
    cells = [cell for each in _CELL_END.split(bare) if (cell := each.strip(' "'))]
    addresses = [_address(number, word) for cell in cells for word in _WORD.findall(cell) if "@" in word]
    if not addresses:
        raise _not_an_address(number, line.strip())
    distinct = _distinct(addresses)
    row = _Row(number, distinct, [cell for cell in cells if "@" not in cell], "\t" in line.strip())
    # In a list of several, only a name such as "Doe, Jane, Jr. <…>" has cells to spare.
    is_in_name = False
    for cell in reversed(cells) if len(distinct) > 1 else ():
        if "@" in cell:
            is_in_name = bool(re.match(r"[^<@]+<", cell))
        elif not is_in_name:
            raise _ambiguous(row, cell)
    return row


def _refuse_a_table(rows: list[_Row]) -> None:
    """Lines of several addresses are a table if they have tabs, or share a later address, as with a manager's."""
    later = [address.lower() for row in rows for address in row.addresses[1:]]
    is_repeated = len(set(later)) < len(later) and len({row.addresses[0].lower() for row in rows}) > 1
    if is_repeated or sum(row.has_tabs for row in rows) > 1:
        raise _ambiguous(rows[0])


def _ambiguous(row: _Row, spare: str = "") -> Invalid:
    first, second = (f"“{shorten(address, 80)}”" for address in row.addresses[:2])
    otherwise = f" If it is a list, correct or remove “{shorten(spare, 80)}”." if spare else ""
    return Invalid(
        f"Line {row.number} looks like a table's row with both {first} and {second}, so it is not clear whom to invite."
        f" Paste only the column to invite, or put a heading above the rows that calls it “Email”.{otherwise}"
    )


def _address(number: int, word: str) -> str:
    address = word.rstrip(f"{_QUOTES}.").lstrip(_QUOTES)
    try:
        validate_email(address)
    except ValidationError:
        raise _not_an_address(number, word) from None
    if len(address) > MAX_ADDRESS_CHARS:
        raise _not_an_address(number, word)
    return address


def _not_an_address(number: int, text: str) -> Invalid:
    return Invalid(f"Line {number}: “{shorten(text, 80)}” is not an email address. Correct it or remove it.")
