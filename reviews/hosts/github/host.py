"""The adapter for GitHub: access, pull requests, diffs, statuses and files."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from urllib.parse import urlsplit

from agent.contract import Check, Issue
from agent.diff.model import FileStatus
from reviews.hosts import limits
from reviews.hosts.github import checks, history, protection
from reviews.hosts.github.api import GitHubApi
from reviews.hosts.github.remarks import read_remarks
from reviews.hosts.github.threads import GitHubThreads
from reviews.hosts.protocol import (
    STATUS_CONTEXT,
    Branch,
    BranchPush,
    CommitStatus,
    Contributions,
    Credential,
    Enforcement,
    GitRemote,
    HostDiff,
    HostError,
    HostRefused,
    HostUnavailable,
    ListedRepository,
    Location,
    Person,
    Pull,
    PullRef,
    QueueEntry,
    Remarks,
)
from reviews.hosts.remote import pushes, shapes
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.patches import DiffBuilder, file_patch
from reviews.hosts.remote.replies import Record

MAX_FOLDER_REQUESTS = 200
MAX_COMPARED_FILES = 300  # A comparison lists no more, and does not say whether there are.
SECONDS_BETWEEN_CHECK_RUNS = 24 * 3600
_STATUSES: dict[str, FileStatus] = {"added": "added", "removed": "deleted", "renamed": "renamed", "copied": "copied"}
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_QUEUE_BRANCH = re.compile(r"refs/heads/gh-readonly-queue/.+/pr-([1-9][0-9]{0,8})-([0-9a-f]+)")


class GitHub(GitHubThreads):
    def __init__(self, location: Location, credential: Credential, account: str = "") -> None:
        api = GitHubApi(location, credential)
        super().__init__(api, Account(account, lambda: api.get(api.app.user_path() if api.app else "/user").record()))
        self._name = location.name
        self._site = urlsplit(location.url).hostname or ""
        self._check_run_due_at = 0.0

    def check_access(self) -> str:
        if self._api.app:
            self._api.app.check_permissions()
        identity = self._account.identify()
        reply = self._api.get("~")
        repository = reply.record()
        if repository.flag("archived"):
            raise HostRefused(f"{self._name} is archived, so it takes no reviews.")
        if "x-oauth-scopes" in reply.headers:  # Only a classic token has scopes.
            scopes = {scope.strip() for scope in reply.headers["x-oauth-scopes"].split(",")}
            if not scopes & ({"repo"} if repository.flag("private") else {"repo", "public_repo"}):
                raise HostRefused("The token lacks the scope `repo`.")
        elif not self._api.app:
            self._check_fine_grained()
        return identity

    def _check_fine_grained(self) -> None:
        """Tries one harmless request for each permission, since a fine-grained token does not list its own."""

        def may_read(path: str) -> bool:
            try:
                self._api.get(path, {"per_page": 1})
            except Refusal as refusal:
                return refusal.status != 403
            return True

        probes = {
            "Pull requests (write)": self._api.may_post,
            "Contents (read)": lambda: may_read("~/commits"),
            "Commit statuses (read)": lambda: may_read("~/commits/HEAD/status"),
        }
        lacking = []
        for permission, is_held in probes.items():
            with suppress(HostUnavailable):  # Says nothing about the token, which has just been seen to work.
                lacking += [] if is_held() else [permission]
        if lacking:
            raise HostRefused(f"The token lacks these permissions on {self._name}: {', '.join(lacking)}.")

    def describe(self) -> ListedRepository:
        found = self._api.get("~").record()
        return ListedRepository(
            found.number("id"),
            found.text("full_name"),
            found.flag("archived"),
            created_at=found.time("created_at"),
            default_branch=found.text("default_branch", ""),
            pushed_at=found.time("pushed_at"),
        )

    def default_branch(self) -> Branch | None:
        return shapes.default_branch(self._api, "commit.sha")

    def branch_tip(self, name: str) -> str:
        return shapes.branch_tip(self._api, name, "commit.sha")

    def protected_branches(self) -> Sequence[Branch]:
        return protection.protected_branches(self._api)

    def enforcement(self, branch: str) -> Enforcement:
        return protection.enforcement(self._api, branch)

    def pushes_to(self, branch: str) -> Iterator[BranchPush]:
        return pushes.recent_pushes(history.moves(self._api, branch))

    def members(self) -> Sequence[Person]:
        """Joins three lists, since each takes a different right. Any reader may list who can be assigned."""
        found = list(self._api.listing("~/assignees"))
        for path in ("~/collaborators", f"/orgs/{self._api.present_name().partition('/')[0]}/members"):
            found += self._api.listing_if_allowed(path) or ()
        return list(
            {each.number("id"): shapes.read_person(each) for each in found if each.text("type") != "Bot"}.values()
        )

    def person(self, login: str) -> Person | None:
        return shapes.named_person(self._api, login)

    def fetch_pull(self, ref: PullRef) -> Pull:
        """Asks the base branch itself for the merge base, since a pull request's `base.sha` does not follow it."""
        pull = _pull(self._api.get(f"~/pulls/{ref.number}").record())
        if pull.state != "open":
            return pull
        found = (history.merge_base(self._api, base, pull.head_sha) for base in (pull.ref.base_ref, pull.base_sha))
        return replace(pull, merge_base=next(filter(None, found), pull.base_sha))

    def fetch_contributions(self, pull: Pull) -> Contributions:
        return history.read_contributions(self._api, pull, self._site)

    def open_pulls(self) -> Sequence[Pull]:
        # Oldest first, so that one opened meanwhile does not shift the pages.
        return [_pull(pull) for pull in self._api.listing("~/pulls", {"state": "open", "direction": "asc"})]

    def merged_pulls(self, since: datetime) -> list[Pull]:
        closed = self._api.listing(
            "~/pulls", {"state": "closed", "sort": "updated", "direction": "desc", "per_page": 20}
        )
        # The listing does not say who merged.
        refs = [PullRef(pull.number("number")) for pull in shapes.merged_since(closed, since)]
        return shapes.newest_merge_first(map(self.fetch_pull, refs))

    def fetch_diff(self, pull: Pull) -> HostDiff:
        """Reads the diff between two checks of the head, since neither form of it takes a commit id."""
        path = f"~/pulls/{pull.ref.number}"
        now = shapes.unmoved(self._api, pull)
        if self._has_stale_diff(pull, now.commit("base.sha")):
            return self._compared_diff(history.comparison(pull.merge_base, pull.head_sha))
        diff = self._whole_diff(path) or self._diff_by_file(
            self._api.listing(f"{path}/files"), now.number("changed_files", 0)
        )
        shapes.unmoved(self._api, pull)
        return diff

    def _has_stale_diff(self, pull: Pull, base_sha: str) -> bool:
        """Until its next push, GitHub's own diff of a pull request hides what a rewound base has added to it."""
        if pull.merge_base in ("", base_sha):
            return False
        return history.merge_base(self._api, base_sha, pull.head_sha) != pull.merge_base

    def _compared_diff(self, path: str) -> HostDiff:
        if diff := self._whole_diff(path):
            return diff
        files = self._api.get(path, {"per_page": 1}).record().records("files")
        return self._diff_by_file(files, len(files) + (len(files) >= MAX_COMPARED_FILES))

    def _whole_diff(self, path: str) -> HostDiff | None:
        try:
            reply = self._api.get(
                path, accept="application/vnd.github.diff", limit=limits.MAX_DIFF_BYTES, what="The diff"
            )
        except Refusal as refusal:
            if refusal.status not in (406, 422):  # Over 300 files or 20,000 lines, or too slow to make.
                raise
            return None
        return HostDiff(reply.git_diff())

    def _diff_by_file(self, files: Iterable[Record], changed_files: int) -> HostDiff:
        diff = DiffBuilder()
        for file in files:
            path, hunks = file.text("filename"), file.text("patch", "")
            status = _STATUSES.get(file.text("status"), "modified")
            gap = ""
            if not hunks and file.number("changes", 0):
                gap = "too large for GitHub to show"
            elif not hunks and status not in ("renamed", "copied") and file.text("sha", "") != _EMPTY_BLOB:
                gap = "GitHub sent no lines: binary, too large, or only its mode changed"
            diff.add(path, file_patch(status, file.text("previous_filename", path), path, hunks), gap)
        return diff.build(changed_files)

    def remarks(self, pull: Pull) -> Remarks:
        return read_remarks(self._api, self._account, pull)

    def fetch_issue(self, number: int) -> Issue:
        return shapes.read_issue(self._api, number, "body")

    def fetch_checks(self, pull: Pull) -> Sequence[Check]:
        return checks.read_checks(self._api, pull.head_sha)

    def can_write_statuses(self) -> bool:
        """Sends a status with no state for a commit that cannot exist. Only a credential that may write gets 422."""
        if self._api.app:
            self._api.app.drop_token()  # A token keeps the permissions that it was made with.
        elif not self._api.get("~").record().flag("permissions.push", True):
            return False
        try:
            self._api.write("POST", f"~/statuses/{'0' * 40}", {})
        except Refusal as refusal:
            if refusal.status in (403, 404):
                return False
            if refusal.status != 422:
                raise
        return True

    def own_statuses(self, sha: str, ref: str = "") -> Mapping[str, CommitStatus]:
        return shapes.own_statuses(checks.read_statuses(self._api, sha), "state")

    def set_status(
        self, sha: str, status: CommitStatus, ref: str = "", context: str = STATUS_CONTEXT, *, is_new: bool = False
    ) -> None:
        shown = () if is_new else checks.read_statuses(self._api, sha)
        shapes.write_status(self._api, sha, status, shown, "state", context)
        if self._api.app and self._api.app.may_write_checks and time.time() >= self._check_run_due_at:
            with suppress(HostError):  # The gate does not rest on it, and the next status tries again.
                checks.introduce_app(self._api, sha)
                self._check_run_due_at = time.time() + SECONDS_BETWEEN_CHECK_RUNS

    def queue_entries(self) -> Sequence[QueueEntry]:
        """Reads the queues' branches. A branch's name gives its pull request and the commit below it."""
        numbers: dict[str, int] = {}
        below: dict[str, str] = {}
        for ref in self._api.listing("~/git/matching-refs/heads/gh-readonly-queue/"):
            if branch := _QUEUE_BRANCH.fullmatch(ref.text("ref")):
                sha = ref.commit("object.sha")
                numbers[sha], below[sha] = int(branch[1]), branch[2]

        def held_by(sha: str) -> frozenset[int]:
            held = {sha}
            while (sha := below[sha]) in numbers and sha not in held:
                held.add(sha)
            return frozenset(numbers[each] for each in held)

        return [QueueEntry(number, sha, held_by(sha) - {number}) for sha, number in numbers.items()]

    def read_file(self, sha: str, path: str) -> bytes | None:
        file = shapes.regular_file(self._api, sha, path)
        if file is None or file.has("submodule_git_url"):
            return None
        if file.text("encoding", "base64") == "none":  # Over 1 MB.
            file = self._api.get(f"~/git/blobs/{file.commit('sha')}").record()
        return file.decoded("content")

    def git_remote(self) -> GitRemote:
        return self._api.git_remote(self._name, "x-access-token")

    def list_files(self, sha: str) -> Sequence[str]:
        """Lists the files, folder by folder if the tree is too large for one answer."""
        files: list[str] = []
        folders = [("", limits.commit_id(sha))]
        for _ in range(MAX_FOLDER_REQUESTS):
            prefix, tree_id = folders.pop()
            tree = self._api.get(f"~/git/trees/{tree_id}", {"recursive": 1}).record()
            if tree.flag("truncated"):
                tree = self._api.get(f"~/git/trees/{tree_id}").record()
                inside = [entry for entry in tree.records("tree") if entry.text("type") == "tree"]
                folders += [(f"{prefix}{entry.text('path')}/", entry.commit("sha")) for entry in inside]
            files += [prefix + path for path in shapes.tree_files(tree)]
            if not folders:
                return sorted(files)
        raise HostRefused(f"{self._name} has too many files for GitHub to list.")


def _pull(pull: Record) -> Pull:
    return shapes.read_pull(pull, author_is_bot=pull.text("user.type", "") == "Bot")
