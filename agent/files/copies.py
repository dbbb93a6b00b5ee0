"""Tells by their lines which files and comments hold the text of a skipped file, as after a move that git missed."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from agent.contract import Mirror, NoMirror, Workspace
from agent.diff.model import FileDiff, LineKind
from agent.files.ignore import is_excluded, touches_excluded
from agent.files.sources import each
from reviews.text import clean

# A file holds a skipped one's text if they share half of either. These bound that half, in characters.
ENOUGH_CHARS = 400
FEW_CHARS = 100  # Enough if the skipped file has gone. Fewer may be chance, unless they are half of the skipped file.
LEAST_LINE_CHARS = 6
MAX_LINES = 400_000  # Of the change, shared among its files.
MAX_SKIPPED_FILES = 5000
MAX_SKIPPED_CHARS = 50_000_000
MAX_LOOKED_UP = 100  # Lines that are searched for in the rest of the repository.
MAX_REQUESTS = 20  # Without a mirror, the skipped files that are fetched, and then the others.
_READ_AT_ONCE = 500

Lines = frozenset[str]


class _Source(NamedTuple):
    """The text of a skipped file."""

    lines: Lines
    has_gone: bool


def copies_of_skipped(
    files: Sequence[FileDiff], earlier: Sequence[FileDiff], ignore: str, workspace: Workspace, mirror: Mirror | None
) -> list[FileDiff]:
    """Those of the change's files, and of its diffs at earlier commits, that hold the text of a skipped file."""
    both = [*files, *earlier]
    skipped = [file for file in both if touches_excluded(file, ignore)]
    others = [file for file in both if not touches_excluded(file, ignore)]
    if not others:
        return []
    repository = _Repository(both, ignore, workspace, mirror)
    share = MAX_LINES // len(others) + 1
    # A file that is deleted here, or that the base has moved since, may have been moved to a skipped path.
    leaving = {
        at: _lines(file, ("removed", "context"), share) for at, file in enumerate(others) if repository.loses(file)
    }
    old = (_lines(file, ("removed", "context"), share) for at, file in enumerate(others) if at not in leaving)
    public = frozenset().union(*old)
    arriving = {at: _lines(file, ("added",), share) - public for at, file in enumerate(others)}
    suspects = {at: lines | leaving.get(at, frozenset()) for at, lines in arriving.items()}
    halves = {at: max(_size(lines) // 2, FEW_CHARS) for at, lines in suspects.items()}
    halves |= {at: _size(lines) // 2 for at, lines in leaving.items() if lines}

    present = {file.path for file in files}
    sources = chain(
        (_Source(_lines(file, ("removed", "context")), file.status in ("deleted", "renamed")) for file in skipped),
        (_Source(_lines(file, ("added",)), has_gone=True) for file in skipped if file.path not in present),
        repository.skipped_sources(),
    )
    # Of two files that are both new, neither is known to be the copy, so new lines count only against one that leaves.
    destinations = (_Source(_lines(file, ("added",)), has_gone=False) for file in skipped)
    matches = [*_matches(suspects, halves, sources), *_matches(leaving, halves, destinations)]

    # A licence header is in skipped files too, and must not keep every new file from the model.
    counts = Counter(line for _, shared, _ in matches for line in shared)
    common = repository.public_among(sorted(counts, key=lambda line: (-counts[line], -len(line), line))[:MAX_LOOKED_UP])
    return [others[at] for at in sorted({at for at, shared, needed in matches if _size(shared - common) >= needed})]


def lines_of_skipped(
    lines: Lines, kept: Sequence[FileDiff], ignore: str, workspace: Workspace, mirror: Mirror | None
) -> set[str]:
    """Those of the lines that are in these diffs or in a skipped file, and are not found elsewhere."""
    repository = _Repository(kept, ignore, workspace, mirror)
    in_diffs = (_lines(file, ("added", "removed", "context")) for file in kept)
    texts = chain(in_diffs, (source.lines for source in repository.skipped_sources()))
    found = {line for text in texts for line in lines & text}
    return found - repository.public_among(sorted(found)[:MAX_LOOKED_UP])


def telling_lines(lines: Iterable[str]) -> Iterator[str]:
    """The lines that say something of where they came from, without their indentation."""
    return (line for line in map(str.strip, lines) if len(line) >= LEAST_LINE_CHARS)


def _lines(file: FileDiff, kinds: Sequence[LineKind], most: int = MAX_LINES) -> Lines:
    return frozenset(islice(telling_lines(line.text for line in file.lines() if line.kind in kinds), most))


def _size(lines: Iterable[str]) -> int:
    return sum(map(len, lines))


def _matches(
    suspects: Mapping[int, Lines], halves: Mapping[int, int], sources: Iterable[_Source]
) -> Iterator[tuple[int, Lines, int]]:
    """Each suspect that shares enough with one source: its key, the lines that they share, and how much is enough."""
    holders = defaultdict(list)
    for at, lines in suspects.items():
        for line in lines:
            holders[line].append(at)
    if not holders:
        return
    # Sources that share the same lines, as with a header, are compared with the suspects only once.
    overlaps: dict[Lines, int] = {}
    for source in sources:
        overlap = frozenset(holders.keys() & source.lines)
        enough = min(_size(source.lines) // 2, FEW_CHARS if source.has_gone else ENOUGH_CHARS)
        overlaps[overlap] = min(enough, overlaps.get(overlap, enough))
    for overlap, enough in overlaps.items():
        shared: Counter[int] = Counter()
        for line in overlap:
            shared.update(dict.fromkeys(holders[line], len(line)))
        for at, size in shared.items():
            if size >= (needed := min(enough, halves[at])):
                yield at, overlap & suspects[at], needed


class _Repository:
    """The files around the change."""

    def __init__(self, changed: Sequence[FileDiff], ignore: str, workspace: Workspace, mirror: Mirror | None) -> None:
        self._ignore, self._workspace, self._mirror = ignore, workspace, mirror
        self._at_base = dict.fromkeys(workspace.list_files("base") or ())
        self._changed = {path for file in changed for path in (file.path, file.old_path)}
        self._names = {posixpath.basename(path) for path in self._changed}
        self._endings = {posixpath.splitext(path)[1] for path in self._changed}

    def loses(self, file: FileDiff) -> bool:
        has_moved = file.status != "added" and bool(self._at_base) and file.old_path not in self._at_base
        return file.status == "deleted" or has_moved

    def skipped_sources(self) -> Iterator[_Source]:
        paths = self._likeliest_first(path for path in self._at_base if is_excluded(path, self._ignore))
        room = MAX_SKIPPED_CHARS
        for text in self._texts(paths[:MAX_SKIPPED_FILES]):
            yield _Source(_in_text(text), has_gone=False)
            if (room := room - len(text)) < 0:
                return

    def public_among(self, lines: Sequence[str]) -> set[str]:
        """Those of the lines that are also in a file that is neither skipped nor changed."""
        if not lines:
            return set()
        if self._mirror:
            with suppress(NoMirror):
                return {
                    line for line, paths in self._mirror.files_naming(lines).items() if any(map(self._is_public, paths))
                }
        texts = self._fetched(self._likeliest_first(filter(self._is_public, self._at_base)))
        return set(lines).intersection(chain.from_iterable(map(_in_text, texts)))

    def _is_public(self, path: str) -> bool:
        return path not in self._changed and not is_excluded(path, self._ignore)

    def _likeliest_first(self, paths: Iterable[str]) -> list[str]:
        def unlikeness(path: str) -> tuple[bool, bool]:
            return posixpath.basename(path) not in self._names, posixpath.splitext(path)[1] not in self._endings

        return sorted(paths, key=unlikeness)

    def _texts(self, paths: Sequence[str]) -> Iterator[str]:
        if self._mirror:
            with suppress(NoMirror):
                for start in range(0, len(paths), _READ_AT_ONCE):
                    yield from self._mirror.read_files("base", paths[start : start + _READ_AT_ONCE]).values()
                return
        yield from self._fetched(paths)

    def _fetched(self, paths: Sequence[str]) -> Iterator[str]:
        return filter(None, each(lambda path: self._workspace.read_file("base", path), paths[:MAX_REQUESTS]))


def _in_text(text: str) -> Lines:
    return frozenset(telling_lines(clean(text).split("\n")))
