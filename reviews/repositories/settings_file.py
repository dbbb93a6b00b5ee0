"""Reads `.countersign.toml`. A fault costs only its own setting, unless it could hide files that are to be skipped."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from agent.contract import EVERY_PATH
from agent.files.ignore import MAX_PATTERNS, pattern_fault, patterns_in
from agent.files.toml import MAX_DEPTH, line_too_deep
from reviews.repositories.muting import MAX_MUTED, can_be_muted
from reviews.text import clean, shorten

SETTINGS_FILE = ".countersign.toml"
MAX_BYTES = 64 * 2**10
MAX_FAULTS = 50
MAX_INSTRUCTIONS = 100
MAX_INSTRUCTION_CHARS = 20_000  # All together.
KEYS = ("skip", "thorough", "deep", "mute", "instructions")
ONLY_IN_THE_PORTAL = frozenset(
    {"gate", "require_owners", "authors_may_decide", "model", "fallback_model", "team", "frame"}
    | {"mode", "label", "expires_after"}
)
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Fault:
    line: int | None
    message: str
    hides_skips: bool = False

    def __str__(self) -> str:
        return f"Line {self.line}: {self.message}" if self.line else self.message


@dataclass
class SettingsFile:
    skip: list[str] = field(default_factory=list)
    thorough: bool | None = None
    muted: list[tuple[str, str]] = field(default_factory=list)  # An analyser, and its rule.
    instructions: list[tuple[str, str]] = field(default_factory=list)  # A gitignore pattern, and the text for it.
    faults: list[Fault] = field(default_factory=list)
    also_skip: list[str] = field(default_factory=list)  # Another commit's list, which no `!` in this one overrides.
    deep: list[str] = field(default_factory=list)  # Patterns, which only add to the portal's.

    @property
    def is_all_deep(self) -> bool:
        return self.deep == [EVERY_PATH]

    def with_skips_of(self, other: "SettingsFile", place: str) -> "SettingsFile":
        """`place` says where the other file is, for a fault that hides its list."""
        hiding = (each for each in other.faults if each.hides_skips and each not in self.faults)
        faults = [replace(each, message=f"{each.message} That is in the file {place}.") for each in hiding]
        return replace(self, also_skip=other.skip, faults=[*self.faults, *faults])

    @property
    def model_refusal(self) -> str:
        """Why no model may be sent anything, if it is not known which files are to be skipped."""
        fault = next((each for each in self.faults if each.hides_skips), None)
        return (
            f"The files to skip cannot be read from {SETTINGS_FILE}, so nothing goes to a model. {fault}"
            if fault
            else ""
        )


def unreadable(cause: str, line: int | None = None) -> SettingsFile:
    return SettingsFile(faults=[Fault(line, cause, hides_skips=True)])


def parse(text: str) -> SettingsFile:
    text = re.sub(r"\r+\n?", "\n", text.removeprefix("\ufeff"))
    if deep := line_too_deep(text):
        return unreadable(f"This is nested more than {MAX_DEPTH} deep, in a key's dots or in brackets.", deep)
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        cause, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        number = int(line[1]) if line else text.rstrip().count("\n") + 1
        return unreadable(f"This is not valid TOML: {shorten(cause, 200)}.", number)
    reader = _Reader(text.split("\n"))
    for key, value in table.items():
        reader.read(key, value)
    return reader.found


class _Reader:
    def __init__(self, lines: list[str]) -> None:
        self.found = SettingsFile()
        self._lines = lines
        self._key = ""  # The setting that is being read.

    def read(self, key: str, value: Any) -> None:
        self._key = key
        name = _folded(key)
        if name in KEYS:
            getattr(self, f"_{name}")(value)
        elif name in ONLY_IN_THE_PORTAL and not isinstance(value, dict):
            self._fault(f"{_quoted(key)} can be set only in the portal, so it has no effect here.")
        else:  # Any text may be a list of files under a misspelt name.
            message = f"{_quoted(key)} is not a setting. The settings are {', '.join(KEYS)}."
            self._fault(message, hides_skips=not isinstance(value, bool | int | float))

    def _skip(self, value: Any) -> None:
        if (texts := _texts(value)) is None:
            self._fault('“skip” must be a list of patterns in quotes, such as ["secrets/"].', hides_skips=True)
            return
        self._add_patterns(self.found.skip, value, texts, hides_skips=True)

    def _deep(self, value: Any) -> None:
        if (is_on := _switch(value)) is not None:
            self.found.deep += [EVERY_PATH] if is_on else []
        elif (texts := _texts(value)) is None:
            message = '“deep” must be true, false or a list of patterns in quotes, such as ["auth/"].'
            self._fault(message, hides_skips=_holds_skip(value))
        else:
            self._add_patterns(self.found.deep, value, texts, hides_skips=False)

    def _add_patterns(self, patterns: list[str], value: Any, texts: list[str], *, hides_skips: bool) -> None:
        fault_at = partial(self._fault, hides_skips=hides_skips)
        for pattern in patterns_in("\n".join(texts)):
            if fault := pattern_fault(pattern) or list_fault(pattern):
                fault_at(f"The pattern {_quoted(pattern)} {fault}.", pattern)
            elif len(patterns) == MAX_PATTERNS:
                fault_at(f"“{_folded(self._key)}” has more than {MAX_PATTERNS:,} patterns.", pattern)
                return
            else:
                patterns.append(pattern)
        # In double quotes, the Windows path "keys\test" is valid TOML, with a tab in it.
        for text in texts if isinstance(value, list) else ():
            if not text.strip().isprintable():
                fault_at(f"The pattern {text[:60]!r} has a control character. Part folders with /.")

    def _thorough(self, value: Any) -> None:
        self.found.thorough = _switch(value)
        if self.found.thorough is None:
            self._fault("“thorough” must be true or false.")

    def _mute(self, value: Any) -> None:
        for source, listed in self._entries("mute", value, 'ruff = ["B006"]'):
            if (rules := _texts(listed)) is None:
                self._fault(f"The rules of {_quoted(source)} must be a list of names in quotes.", source)
                continue
            for rule in re.findall(r"[^\s,]+", " ".join(rules)):
                if not can_be_muted(source, rule):
                    self._fault(f"Only an analyser's rule can be muted, and {_quoted(source)} is no analyser.", source)
                    break
                if len(self.found.muted) == MAX_MUTED:
                    self._fault(f"Only the first {MAX_MUTED} rules are muted.", source)
                    return
                self.found.muted.append((source, rule))

    def _instructions(self, value: Any) -> None:
        table = {"*": value} if _texts(value) is not None else value
        for pattern, given in self._entries("instructions", table, '"api/" = "Check who may call it."'):
            texts = _texts(given)
            text = "\n".join(texts or ()).strip()
            room = MAX_INSTRUCTION_CHARS - sum(len(each) for _, each in self.found.instructions)
            if texts is None:
                self._fault(f"Put the path {_quoted(pattern)} and its instruction each in quotes.", pattern)
            elif fault := pattern_fault(pattern) or list_fault(pattern):
                self._fault(f"The pattern {_quoted(pattern)} {fault}.", pattern)
            elif len(text) > room or len(self.found.instructions) == MAX_INSTRUCTIONS:
                limits = f"{MAX_INSTRUCTIONS} instructions and {MAX_INSTRUCTION_CHARS:,} characters"
                self._fault(f"This is past the limit of {limits}.", pattern)
            elif text:
                self.found.instructions.append((pattern, text))

    def _entries(self, name: str, table: Any, example: str) -> list[tuple[str, Any]]:
        """A table's entries. In TOML, a setting that is written below a table's heading is one of them."""
        if not isinstance(table, dict):
            message = f"Write the heading [{name}], and under it lines such as {example}."
            self._fault(message, hides_skips=_holds_skip(table))
            return []
        entries = []
        for key, value in table.items():
            is_folder = name == "instructions" and _folded(key) == "deep" and isinstance(value, str)
            if _folded(key) in KEYS and not is_folder:
                message = f"{_quoted(key)} is under [{name}], where it has no effect. Move it to the top of the file."
                self._fault(message, key, hides_skips=_folded(key) == "skip")
            elif _holds_skip(value):
                self._fault(f"“skip” has no effect under {_quoted(key)}. Move it to the top.", key, hides_skips=True)
            else:
                entries.append((clean(key).strip(), value))
        return entries

    def _fault(self, message: str, near: str = "", *, hides_skips: bool = False) -> None:
        """Each costs a search for its line, so past MAX_FAULTS only one that stops the model is added."""
        if len(self.found.faults) >= MAX_FAULTS and (not hides_skips or self.found.model_refusal):
            return
        start = self._line_of(self._key, 1) or 1
        line = (near and self._line_of(near, start)) or start
        self.found.faults.append(Fault(line, message, hides_skips))

    def _line_of(self, word: str, start: int) -> int | None:
        """The first line from `start` that has this key, or else this text. tomllib keeps no positions."""
        as_key = re.compile(rf"""[\s\[]*+["']?{re.escape(word)}["']?\s*+[=.\]]""")
        rows = [(n, row) for n, row in enumerate(self._lines[start - 1 :], start) if not row.lstrip().startswith("#")]
        escaped = word.replace("\\", "\\\\")
        holding = [(n, row) for n, row in rows if word in row or escaped in row]
        return next((n for n, row in holding if as_key.match(row)), holding[0][0] if holding else None)


def _switch(value: Any) -> bool | None:
    return SWITCHES.get(_folded(str(value))) if isinstance(value, bool | str) else None


def _texts(value: Any) -> list[str] | None:
    """One text or a list of them, or None for anything else."""
    values = value if isinstance(value, list) else [value]
    return [clean(each) for each in values] if all(isinstance(each, str) for each in values) else None


def list_fault(pattern: str) -> str:
    """Refuses several patterns written as one, which gitignore syntax would take for one name that nothing has."""
    return "holds a list; give each pattern its own quotes" if re.search(r"(?<!\\)[,;]", pattern) else ""


def _holds_skip(value: Any) -> bool:
    values = [value]
    for each in values:  # It grows as it is read.
        if isinstance(each, dict) and "skip" in map(_folded, each):
            return True
        values += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()
    return False


def _folded(key: str) -> str:
    return key.strip().casefold().replace("-", "_")


def _quoted(text: str) -> str:
    return f"“{shorten(clean(text), 60)}”"
