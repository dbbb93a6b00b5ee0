"""Finds and opens the files that a search needs. Without a mirror it opens only a few, and says so."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from agent.context import RunContext
from agent.contract import Mirror, NoMirror
from agent.diff.notebooks import is_notebook, without_outputs
from agent.files.ignore import skipped_by_default
from agent.files.plan import Part
from agent.files.sources import each
from agent.llm.prompts import NOTES
from agent.redaction import redact

MAX_OPENED = 400  # Matching files that one search opens.
MAX_SEARCH_READS = 40  # Without a mirror, the files fetched for one search.
MAX_REQUESTS = 600  # Past this many files fetched in a run, such searches use those already fetched.


@dataclass(frozen=True)
class Opened:
    texts: dict[str, str]  # As the model may see them, nearest to the change first.
    notes: list[str]  # What was not searched.


def as_shown(path: str, text: str) -> str:
    """The text without secrets or a notebook's outputs. Searches match this, or a secret could be guessed at."""
    return redact(without_outputs(text) if is_notebook(path) else text)


def matching_paths(context: RunContext, wanted: str, paths: Iterable[str] | None = None) -> list[str]:
    """Those of `paths`, or of all files, that are in the folder or match the glob `wanted`, and are not kept back."""
    if paths is None:
        paths = context.sources.paths()
    if paths is None:
        paths = [file.path for file in context.brief.files if file.status != "deleted"]
    globs = (wanted, wanted.replace("**/", ""))
    return [
        path
        for path in paths
        if (not wanted or f"{path}/".startswith(f"{wanted}/") or any(fnmatchcase(path, glob) for glob in globs))
        and not context.kept_back.has_path(path)
    ]


def listing_notes(context: RunContext) -> list[str]:
    return [NOTES["unlisted"]] if context.sources.paths() is None else []


def open_files(context: RunContext, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each path with its text as shown, in order. Without a mirror, only those already fetched."""
    sources = context.sources
    paths = [path for path in paths if not context.kept_back.has_path(path)]
    texts = {path: sources.read(path) for path in paths if sources.at_hand(path)}
    with suppress(NoMirror):
        texts.update(sources.mirror.read_files("head", [path for path in paths if path not in texts]))
    return ((path, as_shown(path, text)) for path in paths if (text := texts.get(path)) is not None)


def open_matches(
    context: RunContext, part: Part, wanted: str, text: str, find: Callable[[Mirror], Sequence[str]]
) -> Opened:
    """Opens the files under `wanted` that may hold `text`. `find` asks the mirror which those are."""
    try:
        paths = _nearest_first(context, part, matching_paths(context, wanted, find(context.sources.mirror)))
    except NoMirror:
        return _open_a_few(context, part, wanted, text)
    texts = dict(open_files(context, paths[:MAX_OPENED]))
    if len(texts) == len(paths):
        return Opened(texts, [])
    return Opened(texts, [f"{len(paths) - len(texts)} files were too many or too large to open; narrow the search."])


def _open_a_few(context: RunContext, part: Part, wanted: str, text: str) -> Opened:
    sources = context.sources
    paths = [path for path in matching_paths(context, wanted) if not skipped_by_default(path)]
    paths = _nearest_first(context, part, paths)
    affordable = max(min(MAX_SEARCH_READS, MAX_REQUESTS - sources.requests), 0)
    each(sources.read, [path for path in paths if not sources.at_hand(path)][:affordable])
    opened = [path for path in paths if sources.at_hand(path)]
    notes = []
    if len(opened) < len(paths):
        notes.append(f"Only {len(opened)} of {len(paths)} files were searched; narrow the path to search others.")
    holding = [path for path in opened if text.casefold() in (sources.read(path) or "").casefold()]
    return Opened(dict(open_files(context, holding)), [*notes, *listing_notes(context)])


def _nearest_first(context: RunContext, part: Part, paths: Iterable[str]) -> list[str]:
    """Callers are most often near the change and in its language. Vendored and generated code comes last."""
    changed = [context.brief.files[piece[0]].path for piece in part]
    folders = {posixpath.dirname(path) for path in changed}
    endings = {posixpath.splitext(path)[1] for path in changed}

    def distance(path: str) -> tuple[bool, bool, bool]:
        is_foreign = posixpath.splitext(path)[1] not in endings
        return bool(skipped_by_default(path)), is_foreign, posixpath.dirname(path) not in folders

    return sorted(paths, key=distance)
