"""Real git repositories for tests. Commits are made with no checkout, so bare repositories work too."""

import itertools
import os
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from reviews.hosts.protocol import PullRef
from tests.support.forges import WAYS_TO_LAND, Public, Repo, Symlink, fresh_name

_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_COMMITTER_NAME": "author",
    "GIT_COMMITTER_EMAIL": "author@example.invalid",
}
_serials = itertools.count(1)


@dataclass(frozen=True)
class Executable:
    text: str


@dataclass(frozen=True)
class Submodule:
    commit: str


def address_of(who):
    return f"{who}@example.invalid"


def _signature(who):
    zone = "+{:02}{:02}".format(
        *divmod(next(_serials) % 840, 60)
    )  # Or equal changes in one second would be one commit.
    return f"{who} <{address_of(who)}> {int(time.time())} {zone}"


def _data(content):
    content = content.encode() if isinstance(content, str) else content
    return b"data %d\n%s\n" % (len(content), content)


def _quoted(path):
    return b'"%s"' % b"".join(b"\\%03o" % byte for byte in path.encode())


class GitRepo(Repo):
    kind = "git"

    def __init__(self, path, files=None, *, bare=False, hashes="sha1"):
        self.path = Path(path)
        self.name, self.url = self.path.name, str(self.path)
        self._numbers = itertools.count(1)
        self._heads = {}
        self._writing = threading.Lock()
        self.path.mkdir(parents=True, exist_ok=True)
        options = ["--template=", "--initial-branch=main", f"--object-format={hashes}", *(["--bare"] if bare else [])]
        self.git("init", "--quiet", *options)
        self.commit("main", files or {"README.md": "# App\n"}, message="Start", parent="")

    def run(self, *arguments, stdin=b"", check=True):
        command = ["git", "-C", self.url, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, env=_ENVIRONMENT)
        assert not (check and done.returncode), done.stderr.decode()
        return done.stdout

    def git(self, *arguments, check=True):
        return self.run(*arguments, check=check).decode().strip()

    def commit(
        self,
        branch,
        files,
        *,
        message="Change things",
        parent=None,
        merge=None,
        by="author",
        author=None,
        coauthor=None,
        tree=None,
        written=None,
    ):
        """Returns the commit's id. `parent` is the branch itself unless given; "" starts a new history.

        `by` commits it, and wrote it unless `author` did. `files` change the parent's tree, or `tree`.
        `written` is an earlier commit's author line, which a rebase keeps.
        """
        parent = f"refs/heads/{branch}" if parent is None else parent
        people = f"author {written or _signature(author or by)}\ncommitter {_signature(by)}"
        script = bytearray(f"commit refs/heads/{branch}\nmark :1\n{people}\n".encode())
        script += _data(f"{message}\n\nCo-authored-by: {coauthor} <{address_of(coauthor)}>" if coauthor else message)
        script += f"from {parent}^0\n".encode() if parent else b""
        script += f"merge {merge}^0\n".encode() if merge else b""
        script += f'M 040000 {tree} ""\n'.encode() if tree else b""
        for path, content in files.items():
            if content is None:
                script += b"D %s\n" % _quoted(path)
            elif isinstance(content, Symlink):
                script += b"M 120000 inline %s\n%s" % (_quoted(path), _data(content.target))
            elif isinstance(content, Executable):
                script += b"M 100755 inline %s\n%s" % (_quoted(path), _data(content.text))
            elif isinstance(content, Submodule):
                script += b"M 160000 %s %s\n" % (content.commit.encode(), _quoted(path))
            else:
                script += b"M 100644 inline %s\n%s" % (_quoted(path), _data(content))
        with self._writing:
            done = self.run("fast-import", "--quiet", "--force", stdin=script + b"\nget-mark :1\n")
        return done.decode().strip()

    def tip(self, branch):
        return self.git("rev-parse", f"refs/heads/{branch}")

    def merged_tree(self, ours, theirs):
        return self.git("merge-tree", "--write-tree", ours, theirs)

    def open_pull(
        self,
        files=None,
        *,
        title="Change things",
        draft=False,
        labels=(),
        fork=False,
        base="main",
        at=None,
        branch=None,
        by="author",
    ):
        """Its head is a commit of `files` on `base`, or the commit `at`, or with neither the tip of `branch`."""
        number = next(self._numbers)
        ref = PullRef(number, base, branch or f"change-{number}")
        self._heads[ref.head_ref] = []
        if files is None:
            self.force_push(ref, at or self.tip(branch))
        else:
            self._moved(ref, self.commit(ref.head_ref, files, message=title, parent=at or base, by=by))
        return ref

    def push(self, ref, files, by="author", coauthor=None):
        return self._moved(ref, self.commit(ref.head_ref, files, by=by, coauthor=coauthor))

    def force_push(self, ref, sha, by="author"):
        self.git("update-ref", f"refs/heads/{ref.head_ref}", sha)
        return self._moved(ref, sha)

    def update_branch(self, ref, by="author"):
        tree = self.merged_tree(ref.head_ref, ref.base_ref)
        return self._moved(ref, self.commit(ref.head_ref, {}, message="Update", merge=ref.base_ref, by=by, tree=tree))

    def squash(self, ref, by="author"):
        start, tree = self.git("merge-base", ref.base_ref, ref.head_ref), self._tree_of(ref.head_ref)
        return self._moved(ref, self.commit(ref.head_ref, {}, parent=start, by=by, author="author", tree=tree))

    def rebase(self, ref, by="author", since=None):
        return self.force_push(ref, self.copies(ref.head_ref, ref.base_ref, by, since))

    def copies(self, head, base, by, since=None):
        """Copies each commit after `since`, or that the base lacks, onto the base's tip. They keep their authors."""
        tip, own = self.tip(base), f"{since or base}..{head}"
        layout = ("--date=raw", "--format=%H%n%an <%ae> %ad%n%B")
        for entry in self.git("log", "-z", "--reverse", "--no-merges", *layout, own).split("\0")[:-1]:
            sha, written, message = entry.split("\n", 2)
            # The tip's files, on the commit's own parent, so that a merge with it adds only that commit's change.
            stand_in = self.commit("rebasing", {}, parent=f"{sha}^", tree=self._tree_of(tip))
            tree = self.merged_tree(stand_in, sha)
            tip = self.commit("rebasing", {}, message=message, parent=tip, by=by, written=written, tree=tree)
        self.delete_branch("rebasing")
        return tip

    def _tree_of(self, commit):
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def _moved(self, ref, sha):
        self._heads[ref.head_ref].append(sha)
        return sha

    def commit_to_main(self, files):
        return self.commit("main", files)

    def rewind_main(self, sha):
        self.git("update-ref", "refs/heads/main", sha)

    def head(self, ref):
        return self._heads[ref.head_ref][-1]

    def heads(self, ref):
        return self._heads[ref.head_ref]

    def close(self, ref):
        self.git("update-ref", "-d", f"refs/heads/{ref.head_ref}")

    def merge(self, ref, lands=None):
        return self.land(ref, lands or "merge", by="author")

    def land(self, ref, how, by="admin"):
        return self.move_branch(ref.base_ref, self.landing(self.head(ref), ref.base_ref, how, by))

    def land_altered(self, ref, files, by="admin"):
        return self.move_branch(ref.base_ref, self.landing(self.head(ref), ref.base_ref, "merge", by, files))

    def landing(self, head, base, how, by, files=None):
        """Makes the commit that the branch `base` would be at with `head` landed, and moves no branch."""
        assert how in WAYS_TO_LAND
        if how.startswith("rebase"):
            head = self.copies(head, base, by)
        if how in ("rebase", "fast-forward"):
            assert self.is_ancestor(base, head), "The base has moved on, so it cannot be fast-forwarded."
            return head
        made = {"author": "author", "message": "Squash"} if how == "squash" else {"merge": head, "message": "Merge"}
        sha = self.commit("landing", files or {}, parent=base, by=by, tree=self.merged_tree(base, head), **made)
        self.delete_branch("landing")
        return sha

    def is_ancestor(self, older, newer):
        return not self.git("rev-list", "--max-count=1", older, f"^{newer}", "--")

    def push_to(self, branch, files, by="admin", message="Change things directly"):
        exists = self.git("rev-parse", "--quiet", "--verify", f"refs/heads/{branch}", check=False)
        return self.commit(branch, files, message=message, parent=None if exists else "main", by=by)

    def move_branch(self, branch, sha, by="admin"):
        self.git("update-ref", f"refs/heads/{branch}", sha)
        return sha

    def delete_branch(self, branch):
        self.git("update-ref", "-d", f"refs/heads/{branch}")

    def tag(self, name, sha, annotated=False):
        self.git("tag", "--force", *(["--message", f"Release {name}"] if annotated else []), name, sha)

    def whole_clone(self):
        return self

    def note(self, commit):
        return self.run("notes", "--ref=countersign", "show", commit, check=False).decode()

    def public(self, ref):
        found = []
        for head in self._heads[ref.head_ref]:
            for review in re.split(r"(?m)^Countersign review .*\n", self.note(head)):
                for place, body in re.findall(r"(?ms)^== ([^\n]*) \(\d+ lines?\)\n(.*?)\n*(?=^== |\Z)", review):
                    at = re.fullmatch(r"(.*):(?:\d+-)?(\d+)(, before the change)?", place)
                    found.append(Public(body, at[1], int(at[2]), "old" if at[3] else "new") if at else Public(body))
        return found


class LocalForge:
    def __init__(self, folder):
        self._folder = Path(folder)

    def create_repo(self, files=None, *, name=None):
        return GitRepo(self._folder / (name or fresh_name()), files)
