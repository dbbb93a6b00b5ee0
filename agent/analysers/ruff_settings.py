"""What the base branch's ruff settings switch off. They are read as data, and ruff itself never sees them."""

import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from agent.contract import Finding
from agent.files.sources import Sources
from agent.isolation import Allowance, GaveUp, isolated

SECONDS_FOR_FILE = 2
SECONDS_FOR_CHANGE = 20
_NAMES = (".ruff.toml", "ruff.toml", "pyproject.toml")  # In ruff's order of preference.
_MAX_EXTENDS = 5
_MAX_ALTERNATIVES = 100

Table = dict[str, Any]


@dataclass
class RuffSettings:
    """The settings as they apply to one file."""

    excluded: bool = False
    builtins: set[str] = field(default_factory=set)
    selected: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)
    ignored_here: set[str] = field(default_factory=set)

    def silences(self, code: str, message: str) -> bool:
        """A rule that is merely not selected stays on: most projects never chose against the security rules."""
        if self.excluded or _closeness(code, self.ignored_here) >= 0:
            return True
        if code == "F821" and self.builtins.intersection(re.findall(r"`(\w+)`", message)[:1]):
            return True
        return _closeness(code, self.ignored) >= max(_closeness(code, self.selected), 0)


def unsilenced(findings: Sequence[Finding], repository: Sources) -> list[Finding]:
    """Settings that cannot be read, or matched within the limits, silence nothing."""
    by_path = defaultdict(list)
    for finding in findings:
        by_path[finding.path or ""].append(finding)
    files, kept = _SettingsFiles(repository), []
    # Settings are fetched only for files with a finding, since each read may be a request to the host.
    for path, found in by_path.items():
        if tables := list(files.over(path)):
            with suppress(GaveUp):
                found = isolated(_left_by, tables, path, found, seconds=SECONDS_FOR_FILE, within=files.allowance)
        kept += found
    return kept


def _left_by(tables: Sequence[tuple[str, Table]], path: str, findings: Sequence[Finding]) -> list[Finding]:
    settings = RuffSettings()
    for folder, table in tables:
        relative = PurePosixPath(posixpath.relpath(f"/{path}", f"/{folder}"))
        excluded = _strings(table, "exclude", "extend-exclude") + _strings(_table(table, "lint"), "exclude")
        settings.excluded |= any(_matches(each, glob) for glob in excluded for each in (relative, *relative.parents))
        settings.builtins.update(_strings(table, "builtins"))
        for lint in (table, _table(table, "lint")):  # Older versions of ruff had these at the top.
            settings.selected.update(_strings(lint, "select", "extend-select"))
            settings.ignored.update(_strings(lint, "ignore", "extend-ignore"))
            for by_glob in (_table(lint, "per-file-ignores"), _table(lint, "extend-per-file-ignores")):
                for glob in by_glob:
                    if _matches(relative, glob.removeprefix("!")) != glob.startswith("!"):
                        settings.ignored_here.update(_strings(by_glob, glob))
    return [each for each in findings if not settings.silences(each.category, each.body)]


class _SettingsFiles:
    """Parses each file once."""

    def __init__(self, repository: Sources) -> None:
        self.allowance = Allowance(SECONDS_FOR_CHANGE)
        self._repository = repository
        self._tables: dict[str, Table | None] = {}

    def over(self, path: str) -> Iterator[tuple[str, Table]]:
        """The nearest settings above the file and those that they extend, each with its folder."""
        listed = self._repository.paths("base")
        names = (str(folder / name) for folder in PurePosixPath(path).parents for name in _NAMES)
        present = (name for name in names if listed is None or name in listed)
        name = next((name for name in present if self._read(name) is not None), None)
        for _ in range(_MAX_EXTENDS):
            if name is None or name.startswith(("/", "../")) or (table := self._read(name)) is None:
                return
            folder, extended = posixpath.dirname(name), table.get("extend")
            yield folder, table
            name = posixpath.normpath(posixpath.join(folder, extended)) if isinstance(extended, str) else None

    def _read(self, name: str) -> Table | None:
        if name not in self._tables:
            self._tables[name] = None
            if (text := self._repository.read(name, "base")) is not None:
                with suppress(GaveUp):
                    self._tables[name] = isolated(_parse, name, text, seconds=SECONDS_FOR_FILE, within=self.allowance)
        return self._tables[name]


def _parse(name: str, text: str) -> Table | None:
    try:
        table = tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError:
        return None
    if posixpath.basename(name) == "pyproject.toml":
        tools = _table(table, "tool")
        return _table(tools, "ruff") if "ruff" in tools else None
    return table


def _table(holder: Table, key: str) -> Table:
    return holder[key] if isinstance(holder.get(key), dict) else {}


def _strings(holder: Table, *keys: str) -> list[str]:
    lists = (holder[key] for key in keys if isinstance(holder.get(key), list))
    return [item for items in lists for item in items if isinstance(item, str)]


def _closeness(code: str, selectors: set[str]) -> int:
    """The length of the longest selector that covers the rule, or -1. In ruff the more specific one wins."""
    prefixes = ("" if selector == "ALL" else selector for selector in selectors if selector)
    return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=-1)


def _matches(path: PurePosixPath, glob: str) -> bool:
    """As ruff matches: the whole path or its last name, with `{a,b}` for alternatives."""
    globs = [glob.removeprefix("./").rstrip("/")]
    while len(globs) < _MAX_ALTERNATIVES and (group := re.search(r"\{([^{}]*)\}", globs[0])):
        globs = [each.replace(group[0], choice, 1) for each in globs for choice in group[1].split(",")]
    globs += [each.replace("**/", "") for each in globs]
    return any(fnmatchcase(str(path), each) or fnmatchcase(path.name, each) for each in globs)
