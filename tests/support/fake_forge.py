"""What the fake GitHub and GitLab share: repositories held in real git, pull requests, accounts and routing."""

import itertools
import re
import secrets
import shutil
import tempfile
import threading
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from agent.diff.parse import parse_diff
from reviews.hosts.protocol import PullRef
from tests.support.forges import HostedRepo, fresh_name
from tests.support.git_repo import GitRepo
from tests.support.wire import Response, WireServer

USER_IDS = {"bot": 11, "author": 12, "admin": 14, "stranger": 15}
WRITERS = ("author", "admin")
ids = itertools.count(1000)


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def refusal(status, message, **more):
    return Response(status, {"message": message, **more})


def hunks_of(file):
    """A file's patch as hosts list it, without git's headers."""
    start = file.patch.find("\n@@ ")
    return file.patch[start + 1 :] if start >= 0 else ""


def route(method, pattern):
    def mark(handler):
        handler.route = method, re.compile(pattern)
        return handler

    return mark


@dataclass
class FakePull:
    ref: PullRef
    head: str
    title: str
    draft: bool
    labels: list
    fork: bool
    author: str = "author"
    state: str = "open"
    created_at: str = field(default_factory=now)
    posts: list = field(default_factory=list)
    base: str = ""  # The tip of its base branch.
    updated_at: str = field(default_factory=now)
    merged_at: str | None = None
    merge_sha: str | None = None


@dataclass(frozen=True)
class Entry:
    mode: str
    type: str
    sha: str
    path: str


class FakeRepo(HostedRepo):
    def __init__(self, forge, name, files):
        self.forge = forge
        self.id = next(ids)
        self.name = self.current_name = name
        self.url = f"{forge.url}/{name}"
        self.api_url = forge.url + forge.api_path
        self.token = forge.issue_token()
        self.archived = False
        self.created_at = now()
        self.pulls = {}
        self.status_log = []  # Every status that was set, in the host's own fields.
        self.may_write = False
        self.git = GitRepo(forge.folder / str(self.id), files, bare=True)
        self.base = self.git.git("rev-parse", "main")
        self.branches = {"main": self.base}
        self.diff = cache(self._diff)
        self.merge_base = cache(lambda base, head: self.git.git("merge-base", base, head))

    def _diff(self, base, head):
        return parse_diff(self.git.run("diff", "--find-renames", f"{base}...{head}").decode(errors="replace"))

    def entries(self, tree, *, recursive):
        listed = self.git.run("ls-tree", "-z", *(["-r", "-t"] if recursive else []), tree, check=False).decode()
        return [Entry(*re.split(r"[ \t]", row, maxsplit=3)) for row in listed.split("\0") if row]

    def entry(self, commit, path):
        return next((entry for entry in self.entries(commit, recursive=True) if entry.path == path), None)

    def blob(self, sha):
        return self.git.run("cat-file", "blob", sha)

    def pull(self, number):
        if int(number) not in self.pulls:
            raise refusal(404, "Not Found")
        return self.pulls[int(number)]

    def open_pull(self, files, *, title="Change things", draft=False, labels=(), fork=False, by="author"):
        ref = self.git.open_pull(files)
        with self.forge.lock:
            self.pulls[ref.number] = FakePull(
                ref, self.git.head(ref), title, draft, list(labels), fork, by, base=self.base
            )
        return ref

    def push(self, ref, files):
        self.pulls[ref.number].head = self.git.push(self.pulls[ref.number].ref, files)
        return self.head(ref)

    def head(self, ref):
        return self.pulls[ref.number].head

    def close(self, ref):
        self.pulls[ref.number].state = "closed"

    def merge(self, ref):
        """`main` stays where it was, so that the diffs of the other pull requests do too."""
        pull = self.pulls[ref.number]
        pull.merge_sha = self.git.commit(f"merged-{ref.number}", {}, message="Merge", parent=pull.base, merge=pull.head)
        pull.merged_at = pull.updated_at = now()
        pull.state = "merged"
        return pull.merge_sha

    def commit_to_main(self, files):
        """Open pull requests keep the base commit that they had, as on the real hosts."""
        self.base = self.branches["main"] = self.git.commit("main", files)
        return self.base

    def change_base(self, ref, files=None, branch="release"):
        pull = self.pulls[ref.number]
        tip = self.branches[branch] = self.git.commit(branch, files or {}, parent="main")
        with self.forge.lock:
            pull.ref, pull.base = replace(pull.ref, base_ref=branch), tip

    def allow_statuses(self, allowed=True):
        self.may_write = allowed

    def has_commit(self, sha):
        return self.git.git("cat-file", "-t", sha, check=False) == "commit"

    def mark_ready(self, ref):
        self.pulls[ref.number].draft = False

    def rename(self, name):
        self.current_name = f"{self.name.rpartition('/')[0]}/{name}"
        self.forge.repos[self.current_name] = self

    def archive(self, archived=True):
        self.archived = archived

    def delete(self):
        self.forge.repos = {name: repo for name, repo in self.forge.repos.items() if repo is not self}

    def revoke_token(self):
        del self.forge.tokens[self.token]


class FakeForge(WireServer):
    api_path: str
    repo_class: type

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="fake-forge-"))
        self.repos = {}
        self.organisation_ids = defaultdict(ids.__next__)  # By name.
        self.tokens = {}  # Token -> what it may do.
        self.logins = {id: login for login, id in USER_IDS.items()}
        self.lock = threading.RLock()
        handlers = (getattr(self, name) for name in dir(type(self)))
        self._routes = [(*handler.route, handler) for handler in handlers if hasattr(handler, "route")]
        super().__init__()

    def create_repo(self, files=None, *, name=None):
        name = name or fresh_name()
        repo = self.repo_class(self, name if "/" in name else f"acme/{name}", files)
        self.repos[repo.name] = repo
        return repo

    def create_organisation(self):
        return f"org-{secrets.token_hex(4)}"

    def repos_of(self, organisation):
        """Oldest first, with those of its subgroups."""
        found = {repo.id: repo for repo in self.repos.values() if repo.current_name.startswith(f"{organisation}/")}
        if not found:
            raise refusal(404, "Not Found")
        return [found[key] for key in sorted(found)]

    def issue_token(self, **grant):
        token = f"test-{secrets.token_hex(8)}"
        self.tokens[token] = grant
        return token

    def dispatch(self, request, path, *context):
        for method, pattern, handler in self._routes:
            if method == request.method and (found := pattern.fullmatch(path)):
                with self.lock:
                    answer = handler(request, *context, *found.groups())
                return answer if isinstance(answer, Response) else Response(200, answer)
        raise refusal(404, "Not Found")

    def page(self, request, items, default):
        """The items asked for, and the next page's number if there is one."""
        size, page = min(int(request.query.get("per_page", default)), 100), int(request.query.get("page", 1))
        return items[(page - 1) * size : page * size], page + 1 if page * size < len(items) else None

    def close(self):
        super().close()
        shutil.rmtree(self.folder, ignore_errors=True)
