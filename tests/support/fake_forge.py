"""What the fake GitHub and GitLab share: repositories held in real git, pull requests, accounts and routing."""

import itertools
import re
import secrets
import shutil
import tempfile
import threading
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from agent.diff.parse import parse_diff
from reviews.hosts.protocol import PullRef, status_context
from tests.support.forges import HostedRepo, fresh_name
from tests.support.git_http import answer_git
from tests.support.git_repo import GitRepo, address_of
from tests.support.wire import Response, WireServer

USER_IDS = {"bot": 11, "author": 12, "admin": 14, "stranger": 15, "lead": 16, "senior": 17, "updater": 18}
WRITERS = ("author", "admin", "lead", "senior")
FORK_OFFSET = 10**9
ids = itertools.count(1000)


def now(after=None):
    """It is at least a second later than the time `after`."""
    moments = [datetime.now(UTC), *([datetime.fromisoformat(after) + timedelta(seconds=1)] if after else [])]
    return max(moments).strftime("%Y-%m-%dT%H:%M:%SZ")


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
    merged_by: str = "admin"
    landed_as: str = "merge"  # One of WAYS_TO_LAND.
    assignees: list = field(default_factory=list)


@dataclass(frozen=True)
class FakePush:
    branch: str
    fork: bool
    before: str | None
    after: str | None  # None if it deleted the branch.
    by: str
    kind: str = "push"  # Or "force_push" or "pr_merge", as GitHub calls them.


@dataclass(frozen=True)
class FakeCommit:
    sha: str
    parents: str
    author_name: str
    author_email: str
    committer_name: str
    committer_email: str
    message: str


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
        self.issues = {}  # Number -> its title, text, and whether it is confidential.
        self.status_log = []  # Every status that was set, in the host's own fields.
        self.may_write = False
        self.git = GitRepo(forge.folder / str(self.id), files, bare=True)
        self.branches = {"main": self.git.tip("main")}
        self.fork_id = self.id + FORK_OFFSET  # The repository that every pull request from a fork comes from.
        self.pushes = []  # Oldest first.
        self.pushed_at = now()  # Each push moves it, even within one second, which on GitHub it does not.
        self.protections = {}  # Branch -> the statuses that it requires.
        self.serves_git = True
        self.shows_pushes = True
        self.diff = cache(self._diff)
        self.commits = cache(self._commits)
        self.merge_base = cache(lambda base, head: self.git.git("merge-base", base, head, check=False))

    @property
    def base(self):
        return self.branches["main"]

    def _commits(self, base, head):
        """Those that only `head` has, oldest first."""
        fields = "--format=%H%n%P%n%an%n%ae%n%cn%n%ce%n%B"
        listed = self.git.run("log", "-z", "--reverse", fields, f"{base}..{head}", check=False).decode()
        return [FakeCommit(*entry.split("\n", 6)) for entry in listed.split("\0") if entry]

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

    def open_pull(self, files=None, *, title="Change things", draft=False, labels=(), fork=False, by="author", **where):
        with self.forge.lock:
            ref = self.git.open_pull(files, by=by, **where)
            head, base = self.git.head(ref), self.branches[ref.base_ref]
            self.pulls[ref.number] = FakePull(ref, head, title, draft, list(labels), fork, by, base=base)
            self._pushed(self.pulls[ref.number], head, by)
        return ref

    def open_issue(self, title, text, confidential=False):
        self.issues[number := 900 + len(self.issues)] = title, text, confidential
        return number

    def push(self, ref, files, by="author", coauthor=None):
        return self._push_with(self.git.push, ref, files, by=by, coauthor=coauthor)

    def force_push(self, ref, sha, by="author"):
        return self._push_with(self.git.force_push, ref, sha, by=by)

    def rebase(self, ref, by="author", since=None):
        return self._push_with(self.git.rebase, ref, by=by, since=since)

    def update_branch(self, ref, by="author"):
        return self._push_with(self.git.update_branch, ref, by=by)

    def squash(self, ref, by="author"):
        return self._push_with(self.git.squash, ref, by=by)

    def _push_with(self, act, ref, *arguments, by, **options):
        pull = self.pulls[ref.number]
        return self._pushed(pull, act(pull.ref, *arguments, by=by, **options), by)

    def _pushed(self, pull, sha, by):
        source = pull.ref.head_ref, pull.fork
        with self.forge.lock:
            before = next((push.after for push in reversed(self.pushes) if (push.branch, push.fork) == source), None)
            if before != sha:
                self.pushes.append(FakePush(*source, before, sha, by))
            if not pull.fork:
                self._set_branch(pull.ref.head_ref, sha)
            self._follow(source, sha)
        return sha

    def _follow(self, source, sha):
        for each in self.pulls.values():
            if each.state == "open" and (each.ref.head_ref, each.fork) == source:
                each.head = sha
                self._synchronise(each)

    def _synchronise(self, pull):
        """Between these, a pull request keeps the base commit that it had, as on the real hosts."""
        pull.base, pull.updated_at = self.branches.get(pull.ref.base_ref, pull.base), now()

    def _set_branch(self, name, sha):
        self.branches[name], self.pushed_at = sha, now(after=self.pushed_at)
        return sha

    def head(self, ref):
        return self.pulls[ref.number].head

    def close(self, ref):
        self.pulls[ref.number].state = "closed"

    def reopen(self, ref):
        pull = self.pulls[ref.number]
        pull.state = "open"
        self._pushed(pull, self.git.tip(pull.ref.head_ref), pull.author)

    def merge(self, ref, lands=None):
        """If it `lands` as a "merge" or a "squash", its branch is deleted, and pull requests into that are moved."""
        pull = self.pulls[ref.number]
        with self.forge.lock:
            self.land(ref, lands or "merge")
            if lands and not pull.fork:
                self.branches.pop(pull.ref.head_ref, None)
                for child in self.pulls.values():
                    if (child.state, child.ref.base_ref) == ("open", pull.ref.head_ref):
                        self.retarget(child.ref, pull.ref.base_ref)
        return pull.merge_sha

    def land(self, ref, how, by="admin"):
        pull = self.pulls[ref.number]
        with self.forge.lock:
            sha = self.git.landing(pull.head, pull.ref.base_ref, how, by)
            self._mark_merged(pull, sha, how, by)
            return self._move(pull.ref.base_ref, sha, by, "pr_merge")

    def land_altered(self, ref, files, by="admin"):
        pull = self.pulls[ref.number]
        return self.move_branch(
            pull.ref.base_ref, self.git.landing(pull.head, pull.ref.base_ref, "merge", by, files), by
        )

    def _mark_merged(self, pull, sha, how, by):
        pull.state, pull.merge_sha, pull.landed_as, pull.merged_by = "merged", sha, how, by
        pull.merged_at = pull.updated_at = now()

    def push_to(self, branch, files, by="admin", message="Change things directly"):
        with self.forge.lock:
            return self._move(branch, self.git.push_to(branch, files, by, message), by)

    def move_branch(self, branch, sha, by="admin"):
        with self.forge.lock:
            for pull in self.pulls.values():
                if (pull.state, pull.ref.base_ref) == ("open", branch) and self.git.is_ancestor(pull.head, sha):
                    merges = self.git.git("rev-list", "--ancestry-path", "--merges", f"{pull.head}..{sha}").split()
                    self._mark_merged(pull, *((merges[-1], "merge") if merges else (pull.head, "fast-forward")), by)
            return self._move(branch, sha, by)

    def _move(self, branch, sha, by, kind="push"):
        with self.forge.lock:
            before = self.branches.get(branch)
            kind = "force_push" if before and not self.git.is_ancestor(before, sha) else kind
            if before != sha:
                self.pushes.append(FakePush(branch, False, before, sha, by, kind))
            self._set_branch(branch, self.git.move_branch(branch, sha))
            self._follow((branch, False), sha)
        return sha

    def delete_branch(self, branch):
        with self.forge.lock:
            self.git.delete_branch(branch)
            self.pushes.append(FakePush(branch, False, self.branches.pop(branch), None, "admin"))
            self.pushed_at = now(after=self.pushed_at)

    def tag(self, name, sha, annotated=False):
        self.git.tag(name, sha, annotated)
        self.pushed_at = now(after=self.pushed_at)

    def whole_clone(self):
        return self.git

    def protect(self, branch, contexts=None):
        self.protections[branch] = [status_context(branch)] if contexts is None else list(contexts)

    def unprotect(self, branch):
        del self.protections[branch]

    def commit_to_main(self, files):
        return self._move("main", self.git.commit_to_main(files), "author")

    def rewind_main(self, sha):
        self._move("main", sha, "author")

    def change_base(self, ref, files=None, branch="release"):
        self._move(branch, self.git.commit(branch, files or {}, parent="main"), "author")
        self.retarget(ref, branch)

    def retarget(self, ref, branch):
        pull = self.pulls[ref.number]
        with self.forge.lock:
            pull.ref = replace(pull.ref, base_ref=branch)
            self._synchronise(pull)

    def assign(self, ref, who):
        self.pulls[ref.number].assignees.append(who)
        self.pulls[ref.number].updated_at = now()

    def rename_user(self, who, login):
        self.forge.logins[USER_IDS[who]] = login

    def overwrite_status(self, ref, context, state):
        self.set_status(ref, context, {"success": "passed", "failure": "failed"}.get(state, state))

    def mark_draft(self, ref):
        self.pulls[ref.number].draft = True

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
    updater_login: str  # Of a bot that opens pull requests, as `by="updater"`.

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="fake-forge-"))
        self.repos = {}
        self.organisation_ids = defaultdict(ids.__next__)  # By name.
        self.tokens = {}  # Token -> what it may do.
        self.logins = {id: login for login, id in USER_IDS.items()}
        self.logins[USER_IDS["updater"]] = self.updater_login
        self.lock = threading.RLock()
        handlers = (getattr(self, name) for name in dir(type(self)))
        self._routes = [(*handler.route, handler) for handler in handlers if hasattr(handler, "route")]
        super().__init__()

    def create_repo(self, files=None, *, name=None):
        name = name or fresh_name()
        repo = self.repo_class(self, name if "/" in name else f"acme/{name}", files)
        self.repos[repo.name] = repo
        return repo

    def account_of(self, email):
        return next((id for who, id in USER_IDS.items() if address_of(who) == email), None)

    def account_named(self, login):
        return next((id for id, name in self.logins.items() if name.lower() == login.lower()), None)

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

    def respond(self, request):
        asked = re.fullmatch(r"/(.+)\.git/(?:info/refs|git-upload-pack)", request.path)
        if asked and (repo := self.repos.get(asked[1])) and repo.serves_git:
            return answer_git(request, repo)
        return self.respond_as_api(request)

    def respond_as_api(self, request):
        raise NotImplementedError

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
