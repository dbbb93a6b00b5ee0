"""Where a name is defined and used at a review's commit. It runs on each keystroke, so every step has a limit.

Names are matched by their spelling, and never resolved. What an admin erased is taken out before a file is searched.
"""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from agent.diff.paths import is_test
from agent.files.encodings import decode
from agent.symbols.parsing import Parser, can_parse
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.protocol import HostError, HostUnavailable
from reviews.hosts.visits import visit
from reviews.pulls import source
from reviews.pulls.models import Review
from reviews.repositories.models import Repository

SECONDS = 3.0  # For each of finding the files and searching them.
MAX_READ = 500
MAX_SEARCHED = 40
MAX_FROM_HOST = 20
MAX_PLACES = 100  # Of definitions, and of uses.
MAX_CODE_CHARS = 160
_DEFINING_WORDS = rb"class|const|def|define|enum|fn|fun|func|function|interface|let|module|struct|trait|type|var"


class Place(NamedTuple):
    path: str
    line: int
    code: str
    full_name: str = ""  # Of a definition, such as `Cart.total`.


@dataclass
class Found:
    definitions: list[Place] = field(default_factory=list)
    uses: list[Place] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # Sentences on what was left out.

    @property
    def places(self) -> list[Place]:
        return [*self.definitions, *self.uses]


def find(review: Review, name: str, *, owner: str = "", near: str = "") -> Found:
    """`owner` is the `Cart` of `Cart.total`. The files nearest to the path `near` come first, or else the changed."""
    search = _Search(review, name, owner, near)
    release_connection()
    with visit():
        return search.run()


class _Search:
    def __init__(self, review: Review, name: str, owner: str, near: str) -> None:
        self._review, self._name, self._owner, self._near = review, name, owner, near
        self._changed = dict.fromkeys(review.files.exclude(status="deleted").values_list("path", flat=True))
        self._erased = erased_secrets()
        self._parser = Parser()
        self._found = Found()

    def run(self) -> Found:
        found = self._found
        if self._is_erased(self._name):  # Even a note on what was left out would tell that the code holds it.
            return found
        reader = source.local_reader(self._review)
        changed = {} if reader else self._from_host()
        for any_case in (False, True):
            files = self._from_git(reader, any_case) if reader else changed
            if files is None:
                break
            self._search(files, any_case)
            if found.places:
                break
        ending = f".{self._owner}.{self._name}".casefold()
        owned = [each for each in found.definitions if f".{each.full_name}".casefold().endswith(ending)]
        found.definitions = self._nearest(owned or found.definitions, "definitions")
        found.uses = self._nearest(found.uses, "uses")
        return found

    def _is_erased(self, text: str) -> bool:
        return self._erased.removed_from(text) != text

    def _note(self, gap: str) -> None:
        if gap not in self._found.gaps:
            self._found.gaps.append(gap)

    def _distance(self, path: str) -> tuple[object, ...]:
        here, there = self._near.split("/")[:-1], path.split("/")[:-1]
        shared = sum(here[:depth] == there[:depth] for depth in range(1, min(len(here), len(there)) + 1))
        away = (path != self._near, -shared, len(there) > shared) if self._near else ()
        return (*away, not can_parse(path), path not in self._changed, is_test(path), path)

    def _code_first(self, paths: Sequence[str]) -> list[str]:
        """The order in which files are kept when there are too many."""
        return sorted(paths, key=lambda path: (path != self._near, not can_parse(path), self._distance(path)))

    def _nearest(self, places: list[Place], what: str) -> list[Place]:
        if len(places) > MAX_PLACES:
            self._note(f"Only the first {MAX_PLACES} {what} are listed.")
        distances = {path: self._distance(path) for path in {place.path for place in places}}
        return sorted(places, key=lambda place: (distances[place.path], place.line))[:MAX_PLACES]

    def _from_git(self, reader: CommitReader, any_case: bool) -> Mapping[str, bytes] | None:
        commit = self._review.head_sha
        try:
            paths = reader.files_with_word(commit, self._name, any_case=any_case, seconds=SECONDS)
            wanted = self._code_first(paths)[:MAX_READ]
            files = reader.read_blobs(commit, wanted) if wanted else {}
        except HostError as error:  # Its own words name folders of the server.
            cause = "took too long, or was interrupted" if isinstance(error, HostUnavailable) else "failed"
            self._note(f"The search of the code {cause}.")
            return None
        if len(paths) > MAX_READ:
            self._note(_too_many())
        if len(files) < len(wanted):
            self._note("Some files were too large to search.")
        return files

    def _from_host(self) -> Mapping[str, bytes]:
        """A fetch can take minutes, and a page never waits for one."""
        files, asked, ends_at = {}, 0, time.monotonic() + SECONDS
        problem = ""
        try:
            for path in self._code_first(list(self._changed))[:MAX_FROM_HOST]:
                if asked and time.monotonic() >= ends_at:
                    break
                if content := _hosted_file(self._review.repository, self._review.head_sha, path):
                    files[path] = content
                asked += 1
        except HostError as error:
            problem = str(error)
        which = "the" if asked == len(self._changed) else f"{asked} of the {len(self._changed):,}"
        self._note(f"The portal has no copy of this commit, so only {which} changed files were searched.")
        if problem:
            self._note(problem)
        return files

    def _search(self, files: Mapping[str, bytes], any_case: bool) -> None:
        flags, name = re.I if any_case else re.NOFLAG, re.escape(self._name)
        word = re.compile(rf"(?<!\w){name}(?!\w)", flags)
        # A guess, so that a name with hundreds of users still has its definition among the files that are parsed.
        defines = re.compile(
            rb"(?:%s) (?:\([^()\n]{0,80}\) )?%s\b|\n%s ?[:=]" % (_DEFINING_WORDS, *[name.encode()] * 2), flags
        )
        owner = self._owner.encode()
        paths = [path for path in files if not self._is_erased(path)]
        if len(paths) > MAX_SEARCHED:
            paths.sort(key=lambda path: (path != self._near, not defines.search(files[path]), owner not in files[path]))
            self._note(_too_many())
        ends_at = time.monotonic() + SECONDS
        for done, path in enumerate(paths[:MAX_SEARCHED]):
            if done and time.monotonic() >= ends_at:
                self._note("Time ran out before every file with this name in it was searched.")
                break
            text = self._erased.removed_from_code(decode(files[path]) or "")
            if spellings := set(word.findall(text)):
                self._search_file(path, text, word, spellings)

    def _search_file(self, path: str, text: str, word: re.Pattern[str], spellings: set[str]) -> None:
        lines = text.split("\n")
        numbers: Iterator[int]
        if parsed := self._parser.parse(path, text, spellings):
            defined = {each.name_line: each.full_name for each in parsed.definitions if each.name in spellings}
            numbers = iter(sorted({use.line for use in parsed.uses} - defined.keys()))
        else:
            defined, numbers = {}, (number for number, line in enumerate(lines, 1) if word.search(line))
        # One more than is shown, which tells that there are more.
        for number, full_name in islice(defined.items(), MAX_PLACES + 1):
            self._found.definitions.append(Place(path, number, _excerpt(lines[number - 1], word), full_name))
        for number in islice(numbers, MAX_PLACES + 1):
            self._found.uses.append(Place(path, number, _excerpt(lines[number - 1], word)))


def _too_many() -> str:
    return f"So many files have this name in them that only {MAX_SEARCHED} were searched."


@lru_cache(maxsize=2 * MAX_FROM_HOST)  # Or each keystroke would ask the host for the same files again.
def _hosted_file(repository: Repository, commit: str, path: str) -> bytes | None:
    return repository.host().read_file(commit, path)


def _excerpt(line: str, word: re.Pattern[str]) -> str:
    """The line, or the part of a long one that has the name."""
    line = line.strip()
    if len(line) <= MAX_CODE_CHARS:
        return line
    start = max(0, found.start() - MAX_CODE_CHARS // 3) if (found := word.search(line)) else 0
    end = start + MAX_CODE_CHARS
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"
