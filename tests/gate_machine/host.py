"""The fake GitHub, with a repository that answers from `History`, and notes what the portal was shown and wrote."""

import difflib
import shutil
from dataclasses import dataclass, replace

from agent.diff.parse import parse_diff
from reviews.hosts.protocol import PullRef
from tests.gate_machine import history
from tests.gate_machine.history import History
from tests.gate_machine.oracle import Revision, View
from tests.support.fake_forge import FakeCommit, FakePull, FakePush, now, refusal
from tests.support.fake_github import FakeGitHub, GitHubRepo
from tests.support.git_http import serve_git
from tests.support.git_repo import address_of

MORE_ACCOUNTS = {name: number for number, name in enumerate(("helper", "colead", "elder", "unlinked", "viewer"), 101)}
LABEL = "countersign"


@dataclass
class Written:
    """A status that the portal wrote."""

    sha: str
    context: str
    state: str
    description: str


class Project(GitHubRepo):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.history = History(self.git.path)
        self.branches = dict.fromkeys(("main", "release"), self.history.root.sha)
        self.merge_base = lambda base, head: history.merge_base(self.commit(base), self.commit(head)).sha
        self.may_write = True

    def _diff(self, base, head):
        old, new = (history.files_of(self.commit(sha).tree) for sha in (self.merge_base(base, head), head))
        patches = [
            f"diff --git a/{path} b/{path}\n"
            + "".join(difflib.unified_diff(old[path].splitlines(True), text.splitlines(True), f"a/{path}", f"b/{path}"))
            for path, text in sorted(new.items())
            if text != old[path]
        ]
        return parse_diff("".join(patches))

    def _commits(self, base, head):
        def as_listed(commit):
            people = commit.author, address_of(commit.author), commit.committer, address_of(commit.committer)
            return FakeCommit(commit.sha, " ".join(each.sha for each in commit.parents), *people, commit.message)

        return [*map(as_listed, history.commits_between(self.commit(base), self.commit(head)))]

    def has_commit(self, sha):
        return sha in self.history.commits

    def commit(self, sha):
        return self.history.commits[sha]

    def tip(self, branch):
        return self.commit(self.branches[branch])

    def in_state(self, state):
        return [pull for pull in self.pulls.values() if pull.state == state]

    def pushes_to(self, branch):
        return [push for push in self.pushes if push.branch == branch]

    def revision(self, head, base, tip):
        return Revision(self.commit(head), base, self.commit(self.merge_base(tip, head)), self.commit(tip))

    def view(self, pull):
        revision = self.revision(pull.head, pull.ref.base_ref, pull.base)
        facts = pull.state, pull.draft, bool(pull.labels), frozenset(pull.assignees)
        return View(pull.ref.number, pull.ref.head_ref, pull.author, revision, *facts)

    def add_pull(self, branch, base, by, *, draft, labelled):
        number = len(self.pulls) + 1
        ref, labels = PullRef(number, base, branch), [LABEL] if labelled else []
        self.pulls[number] = FakePull(ref, self.branches[branch], f"Change {number}.", draft, labels, False, by)
        self.follow_branches(self.pulls[number])
        return self.pulls[number]

    def move(self, branch, commit, by):
        """Returns the pull requests that the host would send a webhook for."""
        self.pushes.append(FakePush(branch, False, self.branches.get(branch), commit.sha, by))
        self.branches[branch], self.pushed_at = commit.sha, now(after=self.pushed_at)
        touched = [pull for pull in self.in_state("open") if branch in (pull.ref.head_ref, pull.ref.base_ref)]
        for pull in touched:
            self.follow_branches(pull)
        return [pull for pull in touched if branch == pull.ref.head_ref or pull.state != "open"]

    def follow_branches(self, pull):
        """A pull request that has nothing left to merge is closed."""
        pull.head, pull.base = self.branches[pull.ref.head_ref], self.branches[pull.ref.base_ref]
        if self.merge_base(pull.base, pull.head) == pull.head:
            pull.state = "closed"

    def give_base(self, pull, branch):
        pull.ref = replace(pull.ref, base_ref=branch)
        self.follow_branches(pull)

    def mark_merged(self, pull, commit):
        pull.state, pull.merge_sha = "merged", commit.sha
        pull.merged_at = pull.updated_at = now()

    def colour(self, sha, context):
        return getattr(self.statuses(sha).get(context), "state", None)


class Host(FakeGitHub):
    repo_class = Project

    def __init__(self):
        super().__init__()
        self._first_logins = dict(self.logins)

    def start_afresh(self, on_shown):
        """Replaces the repository. `on_shown` is called with each view of a pull request that the portal is given."""
        for old in self.repos.values():
            shutil.rmtree(old.git.path)
        self.repos, self.logins = {}, dict(self._first_logins)
        self.project, self._on_shown = self.create_repo(), on_shown
        self.written, self.fetched = [], set()
        self.failures, self.fails_after_writing = 0, False
        serve_git(self, self.project)
        return self.project

    def intercept(self, answer, **where):
        self._answer_git = answer

    def respond(self, request):
        self.requests.clear()
        if ".git/" in request.path:
            return self._answer_git(request)
        if self.failures and not (self.fails_after_writing and request.method == "GET"):
            self.failures -= 1
            if self.fails_after_writing:
                self._respond_and_note(request)
            raise refusal(503, "Service Unavailable")
        return self._respond_and_note(request)

    def _respond_and_note(self, request):
        before = len(self.project.status_log)
        response = super().respond(request)
        for sha, sent in self.project.status_log[before:]:
            self.written.append(Written(sha, sent["context"], sent["state"], sent.get("description", "")))
        if (parts := request.path.split("/"))[-2] == "pulls":
            self.fetched.add(int(parts[-1]))
        return response

    def _pull_fields(self, repo, pull):
        self._on_shown(repo.view(pull))
        return super()._pull_fields(repo, pull)
