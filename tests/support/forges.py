"""One way for a test to act as the people on a code host, whichever host it is.

repo = forge.create_repo({"app.py": "x = 1\\n"})      # LocalForge, FakeGitHub, FakeGitLab or GiteaServer
ref = repo.open_pull({"app.py": "x = 2\\n"})
...                                                   # The product reviews repo.url with repo.token.
assert repo.public(ref) == [Public("Why 2?", "app.py", 1)]
"""

import itertools
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from reviews.hosts.connect import connect
from reviews.hosts.locate import locate
from reviews.hosts.protocol import Credential

WAYS_TO_LAND = ("merge", "squash", "rebase", "rebase-merge", "fast-forward")
_names = itertools.count(1)


def fresh_name():
    return f"app{next(_names)}"


@dataclass(frozen=True)
class Public:
    """A summary (no path) or an inline comment that anyone can read, without its hidden marker."""

    body: str
    path: str | None = None
    line: int | None = None
    side: str = "new"


def visible(body):
    return re.sub(r"\s*<!-- countersign:[^>]*-->\s*$", "", body)


@dataclass(frozen=True)
class Symlink:
    target: str


class Repo(ABC):
    """`files` map a path to its text, its bytes, a Symlink, or None to delete it. The base branch is `main`."""

    kind: str
    name: str
    url: str
    api_url = ""
    token = ""

    @property
    def location(self):
        return locate(self.url, self.kind, self.api_url)

    def host(self, proxy=None, account=""):
        """The product's adapter for this repository, through a FlakyProxy if one is given."""
        location = self.location
        if proxy:
            location = replace(location, api_url=proxy.route(location.api_url))
        return connect(location, Credential(self.token), account)

    @abstractmethod
    def open_pull(self, files=None, *, title, draft, labels, fork, base="main", at=None, branch=None, by="author"):
        """Returns its PullRef. Its head is a commit of `files`, or the commit `at`, or the tip of `branch`.

        The people are "author", "lead", "senior", "admin" and "stranger". "bot" is the product's own account, and
        "updater" is a bot that opens pull requests.
        """

    @abstractmethod
    def push(self, ref, files, by="author", coauthor=None):
        """Returns the new head's id, as do the next four."""

    @abstractmethod
    def force_push(self, ref, sha, by="author"): ...

    @abstractmethod
    def rebase(self, ref, by="author", since=None):
        """Copies its commits, or those after `since`, onto the tip of its base branch."""

    @abstractmethod
    def update_branch(self, ref, by="author"):
        """Merges its base branch into it."""

    @abstractmethod
    def squash(self, ref, by="author"): ...

    @abstractmethod
    def commit_to_main(self, files): ...

    @abstractmethod
    def rewind_main(self, sha): ...

    @abstractmethod
    def head(self, ref): ...

    @abstractmethod
    def close(self, ref): ...

    @abstractmethod
    def merge(self, ref):
        """Merges it as `admin` (in local git, `author`), and returns the merge commit's id."""

    @abstractmethod
    def land(self, ref, how, by="admin"):
        """Merges it in one of WAYS_TO_LAND, whatever the gate says, and returns its base branch's new tip.

        "rebase" fast-forwards to copies of its commits, and "rebase-merge" merges those copies. Its branch stays.
        """

    @abstractmethod
    def land_altered(self, ref, files, by="admin"):
        """Pushes a merge commit of it that also changes `files`, and returns that commit. The host calls it merged."""

    @abstractmethod
    def push_to(self, branch, files, by="admin", message="Change things directly"):
        """Pushes one commit and returns its id. A branch that is missing starts from `main`."""

    @abstractmethod
    def move_branch(self, branch, sha, by="admin"):
        """Pushes an existing commit, by force if need be. The host calls merged each pull request that this brings."""

    @abstractmethod
    def delete_branch(self, branch): ...

    @abstractmethod
    def tag(self, name, sha, annotated=False): ...

    @abstractmethod
    def whole_clone(self):
        """A GitRepo with the host's branches and tags as they are now, and the commits that were pushed away."""

    @abstractmethod
    def public(self, ref):
        """Every Public that the product's account has on the pull request, read without the adapter."""


class HostedRepo(Repo):
    """What only a code host has."""

    @abstractmethod
    def protect(self, branch, contexts=None):
        """Requires the statuses `contexts`, by default `countersign/BRANCH`. `admin` can still push and force-push.

        GitLab names no statuses. Its pipelines must succeed while any branch is protected with a context.
        """

    @abstractmethod
    def unprotect(self, branch): ...

    @abstractmethod
    def set_status(self, ref, name, state):
        """`state` is "passed", "failed" or "pending"."""

    @abstractmethod
    def statuses(self, sha):
        """The commit's newest CommitStatus under each name, read without the adapter."""

    def gate(self, ref, context="countersign"):
        """The state of the product's status on the head, or None."""
        status = self.statuses(self.head(ref)).get(context)
        return status and status.state

    @abstractmethod
    def verdict(self, ref):
        """The verdict of the product's account that counts: "approve", "request_changes" or None."""

    @abstractmethod
    def allow_statuses(self, allowed=True):
        """Gives the product's account the access that statuses and verdicts need, which at first it lacks."""

    @abstractmethod
    def change_base(self, ref, files=None, branch="release"):
        """Moves the pull request to a new base branch, which is `main` and then a commit of `files`."""

    @abstractmethod
    def retarget(self, ref, branch): ...

    @abstractmethod
    def reopen(self, ref): ...

    @abstractmethod
    def mark_draft(self, ref): ...

    @abstractmethod
    def mark_ready(self, ref): ...

    @abstractmethod
    def assign(self, ref, who): ...

    @abstractmethod
    def rename_user(self, who, login):
        """Tests still call the account `who`."""

    @abstractmethod
    def overwrite_status(self, ref, context, state):
        """Someone else writes "success", "failure" or "pending" under one of the product's names."""

    @abstractmethod
    def review_as(self, who, ref, body):
        """Posts by hand, as "author" or as the product's own account, "bot"."""

    @abstractmethod
    def reply_as(self, who, ref, to, body):
        """Replies by hand in the thread of the product's first comment whose text holds `to`."""

    @abstractmethod
    def comment_as(self, who, ref, body):
        """Writes a plain comment on the pull request."""

    @abstractmethod
    def comment_on_line_as(self, who, ref, body, path, line, side="new"):
        """Begins a thread on a line of the present diff."""

    @abstractmethod
    def decide_as(self, who, ref, verdict, body=""):
        """Someone other than the product's account gives the verdict "approve" or "request_changes"."""

    @abstractmethod
    def resolve_as_author(self, ref, to):
        """Resolves the thread of the product's first comment whose text holds `to`."""

    @abstractmethod
    def rename(self, name):
        """`url` stays the old one, as the portal would have it."""

    @abstractmethod
    def archive(self, archived=True): ...

    @abstractmethod
    def delete(self): ...

    @abstractmethod
    def revoke_token(self): ...
