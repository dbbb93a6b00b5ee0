"""A git history that is known without asking git. Its objects are written to a real repository, for the portal.

A tree maps each place to its line. Places lie far enough apart that git merges them one by one, as `merged` does.
"""

import hashlib
import itertools
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tests.support.git_repo import address_of

GAP = 8  # Lines from one place in a file to the next.


class Place(NamedTuple):
    path: str
    line: int = 1


CODE = Place("src/app.txt")
MORE_CODE = Place("src/app.txt", 1 + GAP)
OTHER_CODE = Place("src/other.txt")
BILLING = Place("billing/pay.txt")
DOCS = Place("docs/guide.md")
LOCK_FILE = Place("uv.lock")
VENDORED = Place("vendor/lib.txt")
SETTINGS = Place(".countersign.toml")
OWNERS = Place("CODEOWNERS")
INSTRUCTIONS = Place("AGENTS.md")
PLACES = (CODE, MORE_CODE, OTHER_CODE, BILLING, DOCS, LOCK_FILE, VENDORED, SETTINGS, OWNERS, INSTRUCTIONS)
OWNER = "colead"  # Of billing/.


@dataclass(frozen=True, eq=False)
class Commit:
    sha: str
    serial: int
    parents: tuple["Commit", ...] = field(repr=False)
    tree: dict = field(repr=False)
    author: str
    committer: str
    coauthor: str | None
    message: str
    is_replay: bool  # It only repeats what other commits did.
    earlier: frozenset["Commit"] = field(repr=False)

    @property
    def ancestry(self):
        return self.earlier | {self}

    @property
    def written(self):
        """The lines that none of its parents has."""
        return set(self.tree.values()).difference(*(parent.tree.values() for parent in self.parents))

    def __str__(self):
        return f"c{self.serial}"


def merge_base(one, other):
    return max(one.ancestry & other.ancestry, key=lambda commit: commit.serial)


def commits_between(base, head):
    return sorted(head.ancestry - base.ancestry, key=lambda commit: commit.serial)


def difference(old, new):
    return {place: line for place, line in new.items() if old[place] != line}


def merged(base, ours, theirs):
    """The tree of a three-way merge, or None if it conflicts."""
    changes, others = difference(base, ours), difference(base, theirs)
    if any(others.get(place, line) != line for place, line in changes.items()):
        return None
    return theirs | changes


def files_of(tree):
    files = {}
    for place, line in tree.items():
        filler = "".join(f"# {place.path} {number}\n" for number in range(place.line + 1, place.line + GAP))
        files[place.path] = f"{files.get(place.path, '')}{line}\n{filler}"
    files[OWNERS.path] += f"/billing/ @{OWNER}\n"
    return files


class History:
    def __init__(self, folder):
        self._objects = Path(folder, "objects")
        self._serials = itertools.count()
        self._stored = set()
        self.commits = {}
        self.root = self.commit({place: f"# start {n}" for n, place in enumerate(PLACES)}, (), "admin")

    def commit(self, tree, parents, author, committer=None, coauthor=None, *, is_replay=False):
        serial, committer = next(self._serials), committer or author
        message = f"Change {serial}\n"
        message += f"\nCo-authored-by: {coauthor} <{address_of(coauthor)}>\n" if coauthor else ""
        lines = [f"tree {self._store_folder(files_of(tree))}", *(f"parent {parent.sha}" for parent in parents)]
        for role, person in (("author", author), ("committer", committer)):
            lines.append(f"{role} {person} <{address_of(person)}> {1_700_000_000 + serial} +0000")
        sha = self._store("commit", "\n".join([*lines, "", message]).encode())
        earlier = frozenset().union(*(parent.ancestry for parent in parents))
        people = author, committer, coauthor
        self.commits[sha] = Commit(sha, serial, tuple(parents), tree, *people, message, is_replay, earlier)
        return self.commits[sha]

    def _store_folder(self, files):
        folders, entries = {}, {}
        for path, text in files.items():
            name, slash, rest = path.partition("/")
            if slash:
                folders.setdefault(name, {})[rest] = text
            else:
                entries[name] = f"100644 {name}", self._store("blob", text.encode())
        entries |= {f"{name}/": (f"40000 {name}", self._store_folder(inner)) for name, inner in folders.items()}
        rows = (f"{entry}\0".encode() + bytes.fromhex(sha) for _, (entry, sha) in sorted(entries.items()))
        return self._store("tree", b"".join(rows))

    def _store(self, kind, content):
        whole = f"{kind} {len(content)}\0".encode() + content
        sha = hashlib.sha1(whole).hexdigest()
        if sha not in self._stored:
            self._stored.add(sha)
            (self._objects / sha[:2]).mkdir(exist_ok=True)
            (self._objects / sha[:2] / sha[2:]).write_bytes(zlib.compress(whole, 1))
        return sha
