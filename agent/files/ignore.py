"""Which changed files are not worth a model's reading."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from agent.diff.model import FileDiff
from agent.files.patterns import PatternList, steps_of

MAX_PATTERNS = 1000
MAX_PATTERN_CHARS = 500

IGNORED = "matches the repository's ignore patterns"
MOVED = "comes from a path that the repository ignores"
_DEFAULTS = {
    "lock file": (
        "*.lock *.lockb *.lockfile package-lock.json npm-shrinkwrap.json pnpm-lock.yaml packages.lock.json go.sum "
        "go.work.sum Package.resolved .terraform.lock.hcl pylock.toml"
    ),
    "generated code": (
        "*.min.js *.min.css *.js.map *.css.map *_pb2.py *_pb2.pyi *_pb2_grpc.py *.pb.go *.pb.cc *.pb.h *.g.dart "
        "*.generated.* *.designer.cs *.snap __generated__/ dist/"
    ),
    "vendored code": "vendor/ vendored/ third_party/ node_modules/ bower_components/ Pods/ .yarn/ .venv/",
}
DEFAULT_REASONS = frozenset(_DEFAULTS)
_DEFAULT_LISTS = {reason: PatternList(patterns.split()) for reason, patterns in _DEFAULTS.items()}
_BETWEEN_LISTS = "\0"  # No stored text can hold it.
_GENERATED_MARK = re.compile(r"\W*(?:@generated\b|Code generated .* DO NOT EDIT)")


def validate_patterns(text: str) -> None:
    """Raise ValueError, naming the line, unless `text` is usable gitignore syntax."""
    for number, _ in islice(_numbered(text), MAX_PATTERNS, None):
        raise ValueError(f"Line {number} is past the limit of {MAX_PATTERNS} patterns.")
    for number, pattern in _numbered(text):
        if fault := pattern_fault(pattern):
            raise ValueError(f"Line {number} ({pattern[:60]}) {fault}.")


def is_excluded(path: str, patterns: str) -> bool:
    """Whether the repository's own patterns match. Such a file is kept from the analysers and the model's tools too."""
    return bool(_is_ignored(path, patterns))


def touches_excluded(file: FileDiff, patterns: str) -> bool:
    """Whether they match its path, or the one that it was moved or copied from."""
    return any(is_excluded(path, patterns) for path in {file.path, file.old_path})


def each_by_itself(*lists: str) -> str:
    """Joins lists of patterns so that a `!` in one cannot bring back what another skips."""
    return _BETWEEN_LISTS.join(filter(None, lists))


def _is_ignored(path: str, patterns: str) -> bool | None:
    """False if a pattern brings the file back, and None if none matches it."""
    answers = [each.ignores(path) for each in _compile(patterns)]
    return max((each for each in answers if each is not None), default=None)


def is_lock_file(path: str) -> bool:
    """By its own name, since a pattern also matches everything in a folder called `x.lock`."""
    return bool(_DEFAULT_LISTS["lock file"].ignores(path.rpartition("/")[2]))


def skipped_by_default(path: str) -> str:
    return next((reason for reason, patterns in _DEFAULT_LISTS.items() if patterns.ignores(path)), "")


def skip_reason(file: FileDiff, patterns: str) -> str:
    """Why the file is skipped, or nothing. The repository's patterns win, so `!uv.lock` brings a default back."""
    ignored = _is_ignored(file.path, patterns)
    if not ignored and file.old_path != file.path and is_excluded(file.old_path, patterns):
        return MOVED
    if ignored is not None:
        return IGNORED if ignored else ""
    if reason := skipped_by_default(file.path):
        return reason
    # Only a mark that the base already had counts: a change cannot exempt itself from review.
    opening = file.hunks[0].lines[:5] if file.hunks else ()
    marked = any(
        line.kind == "context" and (line.old or 0) <= 5 and _GENERATED_MARK.match(line.text) for line in opening
    )
    return "generated code" if marked else ""


def patterns_in(text: str) -> list[str]:
    return [pattern for _, pattern in _numbered(text)]


def _numbered(text: str) -> Iterator[tuple[int, str]]:
    for number, row in enumerate(text.splitlines(), start=1):
        row = row.removeprefix("\ufeff")
        pattern = row.lstrip() if row.endswith("\\ ") else row.strip()
        if pattern and not pattern.startswith("#"):
            yield number, pattern


@lru_cache(maxsize=32)
def _compile(text: str) -> list[PatternList]:
    return [PatternList(patterns_in(each)) for each in text.split(_BETWEEN_LISTS) if each]


def pattern_fault(pattern: str) -> str:
    """What is wrong with one pattern, as the rest of a sentence about it."""
    if len(pattern) > MAX_PATTERN_CHARS:
        return f"is longer than {MAX_PATTERN_CHARS} characters"
    if re.search(r"\\\w", pattern):
        return "has a backslash in a path; part folders with /"
    if pattern.removeprefix("!").startswith(("./", "../")):
        return "would match nothing; start it with / to mean the repository's root"
    try:
        steps_of(pattern)
    except ValueError as error:
        return str(error)
    return ""
