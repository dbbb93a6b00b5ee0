"""Works out which of the repository's files an uploaded report means.

A linter writes paths from wherever it ran: the checkout's absolute path, the root, or a folder below it. Of the places
that could explain a path, the one that explains most of the tool's paths is taken.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from agent.contract import Finding

ANY_FOLDER = "**/"  # Begins a path whose folder could not be told.
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_ACTIONS_CHECKOUT = re.compile(r"/([^/]+)/\1/$")  # GitHub Actions checks out into NAME/NAME.


def locate(findings: Sequence[Finding], files: Collection[str] | None) -> list[Finding]:
    """The findings with the repository's own paths. `files` is None if the commit's files could not be listed."""
    written = defaultdict(set)
    for finding in findings:
        if finding.path:
            written[finding.source].add(finding.path)
    names = {path.rpartition("/")[2] for paths in written.values() for path in paths}
    files = None if files is None else [file for file in files if file.rpartition("/")[2] in names]
    meant = {source: _meant(paths, files) for source, paths in written.items()}
    return [replace(each, path=meant[each.source][each.path]) if each.path else each for each in findings]


def endings(path: str) -> Iterator[str]:
    """The path, and then the path without each of its leading folders in turn."""
    yield path
    yield from (path[slash.end() :] for slash in re.finditer("/", path))


def _meant(paths: set[str], files: Collection[str] | None) -> dict[str, str]:
    absolute = {path for path in paths if _ABSOLUTE.match(path)}
    relative = {path: re.sub(r"^(?:\.\./)+", "", path) for path in paths - absolute}
    if files is None:
        return {path: path for path in absolute} | {path: ANY_FOLDER + end for path, end in relative.items()}
    # Only their hashes, since a deep path has many long ends. A collision adds an entry that nothing looks up.
    wanted = {*map(hash, relative.values()), *(hash(end) for path in absolute for end in endings(path))}
    folders = defaultdict(list)  # The end of a path, and each folder of the repository in which it exists.
    for file in files:
        for end in endings(file):
            if hash(end) in wanted:
                folders[end].append(file.removesuffix(end))
    return _from_checkout(absolute, folders) | _from_folder(relative, folders)


def _from_folder(paths: dict[str, str], folders: dict[str, list[str]]) -> dict[str, str]:
    votes = Counter(folder for end in set(paths.values()) for folder in folders[end])
    meant = {}
    for end in set(paths.values()):
        most = max((votes[folder] for folder in folders[end]), default=0)
        best = [folder for folder in folders[end] if votes[folder] == most]
        if "" in best or not best:
            meant[end] = end
        else:
            meant[end] = (best[0] if len(best) == 1 else ANY_FOLDER) + end
    return {path: meant[end] for path, end in paths.items()}


def _from_checkout(paths: set[str], folders: dict[str, list[str]]) -> dict[str, str]:
    votes = Counter(path.removesuffix(end) for path in paths for end in endings(path) if "" in folders.get(end, ()))
    meant = {}
    for path in paths:
        roots = [root for end in endings(path) if (root := path.removesuffix(end)) in votes]
        if roots:
            root = max(roots, key=lambda root: (votes[root], bool(_ACTIONS_CHECKOUT.search(root)), -len(root)))
            meant[path] = path.removeprefix(root)
        else:  # A container may have been given only one folder of the repository.
            meant[path] = next((ANY_FOLDER + end for end in endings(path) if folders.get(end)), path)
    return meant
