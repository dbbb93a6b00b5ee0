"""Reads a first message back: the lines of code that it shows, and the callers that it lists."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_CODE_SECTIONS = ("definitions", "readers", "tests", "diff")
_FILE = re.compile(r"### (\S+)")
_CODE = re.compile(r"(\d+) (.*)")
_FUNCTION = re.compile(r"(\S+) in (\S+) \(.*?\):")
_CALLER = re.compile(r"- (\S+?):(\d+(?:, \d+)*)(?:, …)?( \(no call\))?")


@dataclass(frozen=True)
class Listed:
    """One row of the callers."""

    function: str  # Its full name.
    defined_in: str
    path: str
    lines: tuple[int, ...]
    is_call: bool


class Message:
    def __init__(self, text: str, headings: Mapping[str, str], seconds: float = 0) -> None:
        self.text, self.seconds = text, seconds
        titled = dict(section.partition("\n")[::2] for section in re.split(r"(?m)^## ", text))
        if headings["diff"] not in titled:
            raise SystemExit(f"A first message has no section for the diff:\n{text[:1000]}")
        rows: dict[str, list[str]] = defaultdict(list)
        for key, heading in headings.items():
            rows[key] = titled.get(heading, "").split("\n")
        self.callers = list(_callers(rows["callers"]))
        self._code: dict[tuple[str, int], set[str]] = defaultdict(set)
        for key in _CODE_SECTIONS:
            self._read_code(rows[key], is_diff=key == "diff")

    def _read_code(self, rows: list[str], *, is_diff: bool) -> None:
        path = ""
        for row in rows:
            if file := _FILE.match(row):
                path = file[1]
            elif (code := _CODE.match(row)) and not (is_diff and code[2].startswith("-")):
                self._code[path, int(code[1])] |= {code[2].strip(), re.sub(r"^[+~]", "", code[2]).strip()}

    def shows(self, path: str, line: int, text: str) -> bool:
        return text.strip() in self._code.get((path, line), ())


def _callers(rows: list[str]) -> Iterator[Listed]:
    function = ("", "")
    for row in rows:
        if caller := _CALLER.match(row):
            yield Listed(*function, caller[1], tuple(map(int, caller[2].split(", "))), not caller[3])
        elif heading := _FUNCTION.match(row):
            function = heading[1], heading[2]
