"""Mirroring and searching a real tree: the source of the installed Django."""

import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import django

from agent.context import RunContext
from agent.contract import Brief, ModelSettings, Run
from agent.diff.parse import parse_diff
from agent.tools.reading import read
from benchmarks.figures import Figure
from benchmarks.scale import Scale
from reviews.hosts.mirror.cache import Cache, Mirror
from reviews.hosts.mirror.fetching import size_of
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.mirror.workspace import MirrorWorkspace
from tests.support.git_repo import GitRepo
from tests.support.gitea import GiteaServer

QUERIES = (
    "get_language",
    "ImproperlyConfigured",
    "cached_property",
    "mark_safe",
    "transaction.atomic(",
    "no such text",
)


def searching(scale: Scale) -> Iterator[Figure]:
    root = Path(django.__file__).parent
    paths = (path for path in sorted(root.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    tree = {str(path.relative_to(root.parent)): path.read_bytes() for path in paths}
    yield Figure(f"Django {django.__version__}: {len(tree):,} files", sum(map(len, tree.values())) / 1e6, "MB")
    with GiteaServer() as server, tempfile.TemporaryDirectory() as folder:
        hosted = server.create_repo(tree)
        base, remote = hosted.clone.git("rev-parse", "main"), hosted.host().git_remote()
        mirror = Mirror(Cache(Path(folder), 2**30), "django")
        yield Figure("The first fetch from Gitea", _seconds(lambda: mirror.fetch(remote, [base])), "s")
        yield Figure("  the mirror on disk", (first := size_of(mirror.folder)) / 1e6, "MB")
        head = hosted.head(hosted.open_pull({"django/shortcuts.py": tree["django/shortcuts.py"] + b"LIMIT = 1\n"}))
        yield Figure("The fetch for a later one-line change", _seconds(lambda: mirror.fetch(remote, [head])), "s")
        yield Figure("  added to the mirror", (size_of(mirror.folder) - first) / 1e3, "KB")
        yield from _search(scale, hosted.clone, CommitReader("django", str(mirror.folder)), mirror.folder, head)


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _context(repo: GitRepo, reader: CommitReader, head: str, diff: str) -> RunContext:
    """A new one each time, so that nothing is answered from its cache. Its model is never called."""
    workspace = MirrorWorkspace(repo.host, reader, None, head=head, base=head)
    brief = Brief("Change", "", parse_diff(diff))
    return RunContext(Run(lambda: brief, workspace, ModelSettings("gemini"), lambda: None, mirror=workspace))


def _search(scale: Scale, repo: GitRepo, reader: CommitReader, folder: Path, head: str) -> Iterator[Figure]:
    diff = repo.run("diff", "main", head).decode()

    def ours(query: str) -> str:
        return read(_context(repo, reader, head, diff), [[0, 0, 1]], "search_files", {"query": query})

    def grep(query: str, option: str = "--context=2") -> str:
        command = ["git", "-C", str(folder), "grep", "-I", "-i", "-n", "-F", option, "-e", query, head]
        return subprocess.run(command, capture_output=True, env={"LC_ALL": "C"}).stdout.decode(errors="replace")

    wanted = missed = 0
    pairs = []
    for query in QUERIES:
        expected = {row.partition(":")[2] for row in grep(query, "-l").splitlines()}
        found = set(re.findall(r"(?m)^(\S.*?):\d", ours(query)))
        wanted, missed = wanted + len(expected), missed + len(expected - found)
        times = [(_seconds(partial(ours, query)), _seconds(partial(grep, query))) for _ in range(scale.of(9))]
        pairs.append([statistics.median(each) for each in zip(*times, strict=True)])
    yield Figure(f"Files that search_files missed, of {wanted} that git grep found", missed, at_most=0)
    yield Figure(f"git grep, mean of {len(QUERIES)} queries", 1000 * statistics.mean(grep for _, grep in pairs), "ms")
    yield Figure("search_files against it", sum(own for own, _ in pairs) / sum(grep for _, grep in pairs), "×", 2)
    yield Figure("  for the worst query", max(own / grep for own, grep in pairs), "×", 2)
