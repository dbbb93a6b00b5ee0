"""Reads a CODEOWNERS file in the syntax of its host. A faulty line is reported and left out."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Literal

from reviews.hosts.expressions import Expression, Unusable, read_expression
from reviews.text import shorten

logger = logging.getLogger(__name__)

Syntax = Literal["github", "gitlab", "gitea"]

MAX_RULES = 5000
MAX_PATHS = 1000
MAX_LINE_CHARS = 4000
MAX_TOTAL_SIZE = 1_000_000  # Of all its expressions. A usual rule's is about 100.
MAX_MATCHING_SECONDS = 10  # Of processor time. Each match is linear, but there can be five million of them.
_PATHS_AT_ONCE = 20

_OWNER = re.compile(r"@@?\w[\w.\[\]/-]*|[\w.+'-]+@[\w-]+(?:\.[\w-]+)+")
_FIRST_WORD = re.compile(r"((?:\\.|\S)+)(.*)")
_HEADING = re.compile(r"(?P<optional>\^)?\[(?P<name>[^\]]+)\](?:\[(?P<count>[^\]]*)\])?(?P<owners>\s.*|@.*|)")
_GLOB_PART = re.compile(r"(?:^|(?<=/))\*\*/|\*+|\[[!^]?[^\]\[\\]++\]|\\.|.")


@dataclass(frozen=True)
class Rule:
    expression: Expression
    owners: Sequence[str]
    excludes: bool = False  # Its files have no owner in its section, whatever follows.
    is_negated: bool = False  # It is for the files that do not match.


@dataclass(frozen=True)
class Claim:
    """Files that have the same owners, of whom `needed` must approve."""

    owners: Sequence[str]
    paths: Sequence[str]
    needed: int = 1


class TooSlow(Exception):
    pass


@dataclass
class CodeOwners:
    """In each section, the last rule that matches a file gives its owners. A file has those of every section."""

    sections: dict[str, list[Rule]] = field(default_factory=lambda: defaultdict(list))
    faults: list[str] = field(default_factory=list)
    gap: str = ""  # The first fault that may hide owners whom the host would find.
    needed: dict[str, int] = field(default_factory=dict)  # By section, where each must approve for itself.

    @property
    def names(self) -> list[str]:
        # Rules share their section's default owners, which need to be read only once.
        lists = {id(rule.owners): rule.owners for rules in self.sections.values() for rule in rules}
        return sorted(set[str]().union(*lists.values()))

    def of(self, paths: Iterable[str]) -> list[str]:
        """Nobody, if matching takes too long: a review that is routed to nobody is in the whole team's inbox."""
        try:
            matches = list(self._matches(list(islice(dict.fromkeys(paths), MAX_PATHS))))
        except TooSlow as error:
            logger.warning("CODEOWNERS: %s", error)
            return []
        return sorted({owner for _, rule, _ in matches for owner in rule.owners})

    def claims(self, paths: Iterable[str]) -> list[Claim]:
        """Whose approval these files need. Raises TooSlow."""
        owners: dict[tuple[str | None, str], set[str]] = defaultdict(set)
        for section, rule, matched in self._matches(list(dict.fromkeys(paths))):
            for path in matched:
                owners[section if section in self.needed else None, path].update(rule.owners)
        alike: dict[tuple[tuple[str, ...], int], set[str]] = defaultdict(set)
        for (heading, path), names in owners.items():
            needed = 1 if heading is None else self.needed[heading]
            if names and needed:
                alike[tuple(sorted(names)), needed].add(path)
        return [Claim(list(names), sorted(files), needed) for (names, needed), files in sorted(alike.items())]

    def _matches(self, paths: list[str]) -> Iterator[tuple[str, Rule, list[str]]]:
        """Each rule that has the last word on some of these files, with its section and those files."""
        deadline = time.thread_time() + MAX_MATCHING_SECONDS
        for section, rules in self.sections.items():
            unclaimed = paths
            for rule in sorted(rules, key=lambda rule: rule.excludes)[::-1]:
                if not unclaimed:
                    break
                matches = rule.expression.compiled()
                claimed: list[str] = []
                for start in range(0, len(unclaimed), _PATHS_AT_ONCE):
                    if time.thread_time() > deadline:
                        raise TooSlow(f"It took over {MAX_MATCHING_SECONDS} seconds to match.")
                    batch = unclaimed[start : start + _PATHS_AT_ONCE]
                    claimed += (path for path in batch if matches(path) != rule.is_negated)
                if taken := set(claimed):
                    yield section, rule, claimed
                    unclaimed = [path for path in unclaimed if path not in taken]


@lru_cache(maxsize=4)
def parse(text: str, syntax: Syntax) -> CodeOwners:
    reader = _Reader()
    read_line = {"github": reader.github, "gitlab": reader.gitlab, "gitea": reader.gitea}[syntax]
    rows = (row.strip() for row in re.split(r"\r\r?\n|[\r\n]", text.removeprefix("\ufeff")))
    lines = ((number, row) for number, row in enumerate(rows, 1) if row and not row.startswith("#"))
    for count, (reader.number, line) in enumerate(lines):
        if count == MAX_RULES:
            reader.give_up(f"Only the first {MAX_RULES:,} rules are read.")
            break
        if len(line) > MAX_LINE_CHARS:
            reader.give_up(f"It is longer than {MAX_LINE_CHARS:,} characters.")
            continue
        try:
            read_line(line)
        except Unusable as error:
            reader.give_up(f"“{shorten(_split(line)[0], 60)}” {error}.")
            reader.size += len(line)
        if reader.size > MAX_TOTAL_SIZE:
            reader.give_up("The patterns up to here are too complex together, so the rest is not read.")
            break
    return reader.found


class _Reader:
    def __init__(self) -> None:
        self.found = CodeOwners()
        self.number = 0
        self.size = 0
        self._section = ""
        self._default_owners: list[str] = []

    def fault(self, message: str) -> None:
        self.found.faults.append(f"Line {self.number}: {message}")

    def give_up(self, message: str) -> None:
        self.fault(message)
        self.found.gap = self.found.gap or self.found.faults[-1]

    def github(self, line: str) -> None:
        pattern, rest = _split(line)
        words = _words(rest.partition("#")[0])
        if pattern.startswith("!"):
            self.fault("A pattern cannot begin with ! on this host. To leave files unowned, name them with no owner.")
        elif self._is_pattern(pattern) and ((owners := self._owners(words)) or not words):
            glob = pattern.strip("/")
            start = "" if "/" in pattern.rstrip("/") else "(?:.*/)?"
            end = "/.*" if pattern.endswith("/") else "" if glob.endswith("/*") or glob == "*" else "(?:/.*)?"
            regex = f"^{start}{glob_regex(glob, has_classes=False)}{end}$" if glob else "^"
            self.found.sections[""].append(Rule(self._expression(regex), owners))

    def gitlab(self, line: str) -> None:
        if heading := _HEADING.fullmatch(line):
            self._section = heading["name"].strip().casefold()
            self._default_owners = self._gitlab_owners(heading["owners"])
            count = (heading["count"] or "").strip()
            needed = 0 if heading["optional"] else max(int(count), 1) if count.isdecimal() else 1
            self.found.needed[self._section] = max(needed, self.found.needed.get(self._section, 0))
            return
        pattern, rest = _split(line)
        if re.fullmatch(r"\^?\[[^\]]*", pattern):
            self.fault("This section's heading has no closing ].")
        elif self._is_pattern(pattern):
            excludes, glob = pattern.startswith("!"), pattern.removeprefix("!")
            glob = glob[1:] if glob.startswith("/") else f"**/{glob}"
            glob += "**/*" if pattern.endswith("/") else ""
            owners = [] if excludes else self._gitlab_owners(rest) or self._default_owners
            rule = Rule(self._expression(f"^{glob_regex(glob, has_classes=True)}$"), owners, excludes)
            self.found.sections[self._section].append(rule)

    def gitea(self, line: str) -> None:
        """Every rule that matches counts, so each is a section. The host takes one backslash off the pattern."""
        escaped, rest = _split(re.split(r"(?<!\\)#", line)[0])
        pattern = re.sub(r"\\(.)", r"\1", escaped)
        if not (words := _words(rest)):
            self.fault("It names no owner.")
        elif owners := self._owners([word if "@" in word else f"@{word}" for word in words]):
            # A folder, as other hosts write it. As a regular expression it would match no file, and so own none.
            within = ".*" if pattern.endswith("/") else ""
            expression = self._expression(f"^{pattern.removeprefix('!').removeprefix('/')}{within}$")
            rule = Rule(expression, owners, is_negated=pattern.startswith("!"))
            self.found.sections[str(self.number)].append(rule)

    def _expression(self, regex: str) -> Expression:
        expression = read_expression(regex)
        self.size += expression.size
        expression.compiled()
        return expression

    def _gitlab_owners(self, text: str) -> list[str]:
        """GitLab has no comments at the end of a line, so an owner who is named in one counts."""
        listed, _, comment = text.partition("#")
        return self._owners([*_words(listed), *filter(_OWNER.fullmatch, _words(comment))])

    def _owners(self, words: Sequence[str]) -> list[str]:
        if wrong := next((word for word in words if not _OWNER.fullmatch(word)), None):
            self.fault(f"“{shorten(wrong, 60)}” is not an owner. Write @login, @group/team or an email address.")
        return [word.casefold() for word in words if _OWNER.fullmatch(word)]

    def _is_pattern(self, pattern: str) -> bool:
        if pattern.startswith(("./", "../")):
            self.fault(f"“{shorten(pattern, 60)}” would match nothing. Start it with / to mean the repository's root.")
        elif re.search(r"\\\w", pattern):
            self.fault(f"“{shorten(pattern, 60)}” has a backslash in a path. Part folders with /.")
        else:
            return True
        return False


def _split(line: str) -> tuple[str, str]:
    """A line's pattern, in which a backslash can escape a space, and the rest."""
    found = _FIRST_WORD.match(line)
    return (found[1], found[2]) if found else ("", "")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text)


def glob_regex(glob: str, *, has_classes: bool) -> str:
    def translate(part: re.Match[str]) -> str:
        text = part[0]
        if text == "**/":
            return "(?:.*/)?"
        if text.startswith("*"):
            return "[^/]*"
        if text == "?":
            return "[^/]"
        if has_classes and text.startswith("[") and len(text) > 1:
            return re.sub(r"^\[!", "[^", text)
        return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text[-1] if text.startswith("\\") else text)

    return _GLOB_PART.sub(translate, glob)
