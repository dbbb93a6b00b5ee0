"""The adapter for GitLab: access, merge requests, diffs and files."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Literal
from urllib.parse import quote, urlsplit

from agent.contract import Check, Issue
from agent.diff.model import FileStatus
from agent.diff.parse import parse_diff
from reviews.hosts import limits
from reviews.hosts.gitlab import history, pipelines, protection
from reviews.hosts.gitlab.api import DIFF_REFS, GitLabApi
from reviews.hosts.gitlab.group import read_listed
from reviews.hosts.gitlab.remarks import read_remarks
from reviews.hosts.gitlab.threads import DEVELOPER, GitLabThreads, has_bot_author, is_bot_name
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
    HostRefused,
    ListedRepository,
    Location,
    Person,
    Pull,
    PullRef,
    Remarks,
)
from reviews.hosts.remote import pushes, shapes
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.patches import DiffBuilder, file_patch
from reviews.hosts.remote.replies import Record

_STATES: dict[str, Literal["open", "closed", "merged"]] = {"closed": "closed", "merged": "merged"}
_STATUS_FLAGS: dict[str, FileStatus] = {"new_file": "added", "deleted_file": "deleted", "renamed_file": "renamed"}


class GitLab(GitLabThreads):
    def __init__(self, location: Location, credential: Credential, account: str = "") -> None:
        api = GitLabApi(location, credential)
        super().__init__(api, Account(account, lambda: api.get("/user").record()))
        self._name = location.name
        self._site = urlsplit(location.url).hostname or ""

    def check_access(self) -> str:
        token = self._api.get_unless((400, 403, 404), "/personal_access_tokens/self")
        if token and "api" not in token.record().texts("scopes"):
            raise HostRefused("The token lacks the scope `api`.")
        identity = self._account.identify()
        if self._api.get("~").record().flag("archived"):
            raise HostRefused(f"{self._name} is archived, so it takes no reviews.")
        if self._api.get_unless((403,), "~/merge_requests", {"per_page": 1}) is None:
            raise HostRefused(f"The token's account needs the Reporter role in {self._name}, with merge requests on.")
        return identity

    def describe(self) -> ListedRepository:
        return read_listed(self._api.get("~").record())

    def default_branch(self) -> Branch | None:
        name = self._api.repository().text("default_branch", "")
        return Branch(name, tip) if name and (tip := self.branch_tip(name)) else None

    def fetch_pull(self, ref: PullRef) -> Pull:
        pull = _pull(self._api.get(f"~/merge_requests/{ref.number}").record(), self.branch_tip)
        if pull.state != "open" or pull.merge_base:
            return pull
        if not pull.head_sha:
            raise self._api.preparing()
        if merge_base := history.merge_base(self._api, pull.base_sha, pull.head_sha):
            return replace(pull, merge_base=merge_base)
        raise self._api.preparing()

    def fetch_contributions(self, pull: Pull) -> Contributions:
        return history.read_contributions(self._api, pull, self._site)

    def members(self) -> Sequence[Person]:
        members = map(shapes.read_person, self._api.listing("~/members/all"))  # With those of the groups above it.
        return [member for member in members if not is_bot_name(member.login)]

    def person(self, login: str) -> Person | None:
        found = self._api.get("/users", {"username": login}).records() if limits.is_login(login) else []
        return shapes.read_person(found[0]) if found else None

    def open_pulls(self) -> Sequence[Pull]:
        tip = cache(self.branch_tip)
        requests = self._api.listing("~/merge_requests", {"state": "opened", "sort": "asc"})
        pulls = [_pull(request, tip) for request in requests]
        return [pull for pull in pulls if pull.head_sha and pull.base_sha]

    def merged_pulls(self, since: datetime) -> list[Pull]:
        tip = cache(self.branch_tip)
        query = {"state": "merged", "order_by": "updated_at", "updated_after": since.isoformat(timespec="seconds")}
        requests = shapes.merged_since(self._api.listing("~/merge_requests", query), since)
        return shapes.newest_merge_first(_pull(request, tip) for request in requests)

    def branch_tip(self, name: str) -> str:
        reply = self._api.get_unless((404,), f"~/repository/branches/{quote(name, safe='')}")
        return reply.record().commit("commit.id") if reply else ""

    def protected_branches(self) -> Sequence[Branch]:
        return protection.protected_branches(self._api)

    def enforcement(self, branch: str) -> Enforcement:
        return protection.enforcement(self._api, branch)

    def pushes_to(self, branch: str) -> Iterator[BranchPush]:
        return pushes.recent_pushes(history.moves(self._api, branch))

    def fetch_diff(self, pull: Pull) -> HostDiff:
        path = f"~/merge_requests/{pull.ref.number}"
        count = self._api.prepared(pull).text("changes_count", "")
        diff = DiffBuilder()
        for file in self._api.listing(f"{path}/diffs", {"per_page": 30}):  # Some servers fail on larger pages.
            diff.add(file.text("new_path"), *_patch(file))
        if diff.gaps:
            self._fill_gaps(path, diff)
        self._api.prepared(pull)
        # "1000+" says only that there are more.
        known = re.fullmatch(r"(\d{1,9})(\+?)", count)
        return diff.build(int(known[1]) + bool(known[2]) if known else 0)

    def _fill_gaps(self, path: str, diff: DiffBuilder) -> None:
        """Reads collapsed files from the diff as text, which newer releases serve."""
        try:
            reply = self._api.get(f"{path}/raw_diffs", limit=limits.MAX_DIFF_BYTES)
        except (Refusal, limits.TooLarge):
            return
        for file in parse_diff(reply.git_diff()):
            if file.path in diff.gaps:
                diff.add(file.path, file.patch)

    def remarks(self, pull: Pull) -> Remarks:
        return read_remarks(self._api, self._account, pull)

    def fetch_issue(self, number: int) -> Issue:
        return shapes.read_issue(self._api, number, "description")

    def fetch_checks(self, pull: Pull) -> Sequence[Check]:
        return pipelines.read_checks(self._api, pull)

    def can_write_statuses(self) -> bool:
        member = self._api.get_unless((403, 404), f"~/members/all/{self._account.id}")
        return member is not None and member.record().number("access_level") >= DEVELOPER

    def set_status(
        self, sha: str, status: CommitStatus, ref: str = "", context: str = STATUS_CONTEXT, *, is_new: bool = False
    ) -> None:
        if status.is_abandoned:
            pipelines.cancel_status(self._api, sha, status, context)
        else:
            pipelines.write_status(self._api, sha, status, ref, context)

    def own_statuses(self, sha: str, ref: str = "") -> Mapping[str, CommitStatus]:
        return pipelines.own_statuses(self._api, sha, ref)

    def unheld_pipelines(self, numbers: Sequence[int]) -> Mapping[int, str]:
        return pipelines.unheld_pipelines(self._api, numbers)

    def read_file(self, sha: str, path: str) -> bytes | None:
        if not limits.is_plain_path(path):
            return None
        query = {"ref": limits.commit_id(sha)}
        try:
            address = f"~/repository/files/{quote(path, safe='')}/raw"
            content = self._api.get(address, query, limit=limits.MAX_FILE_BYTES).content
        except limits.TooLarge:
            return None
        except Refusal as refusal:
            if refusal.status not in (400, 404):
                raise
            return None
        # A symbolic link comes as its target's name, and only its folder's listing tells them apart.
        if len(content) <= 4096 and b"\n" not in content:
            folder = path.rpartition("/")[0]
            return content if path in self._files({**query, "path": folder} if folder else query) else None
        return content

    def git_remote(self) -> GitRemote:
        return self._api.git_remote(self._name, "oauth2")

    def list_files(self, sha: str) -> Sequence[str]:
        return self._files({"ref": limits.commit_id(sha), "recursive": "true"})

    def _files(self, query: dict[str, str]) -> list[str]:
        entries = self._api.listing("~/repository/tree", query)
        return [entry.text("path") for entry in entries if entry.text("mode").startswith("100")]


def _pull(request: Record, tip: Callable[[str], str]) -> Pull:
    target, author = request.text("target_branch"), request.text("author.username", "")
    head = request.commit("sha") if request.has("sha") else ""
    refs = {name: request.text(f"diff_refs.{name}", "") for name in DIFF_REFS}
    if not all(refs.values()) or refs["head_sha"] != head:  # Lists never have them, and a new request not yet.
        refs = {}
    state = _STATES.get(request.text("state"), "open")
    source = request.number("source_project_id", 0)  # A deleted fork has none.
    # A fast-forward makes no merge commit.
    merge_sha = request.text("merge_commit_sha", "") or request.text("squash_commit_sha", "") or head
    return Pull(
        PullRef(request.number("iid"), target, request.text("source_branch", "")),
        state=state,
        head_sha=head,
        base_sha=refs.get("start_sha") or tip(target),
        title=request.text("title", ""),
        description=request.text("description", ""),
        author=author,
        author_is_bot=has_bot_author(request),
        draft=request.flag("draft") or request.flag("work_in_progress"),
        labels=tuple(request.texts("labels")),
        url=request.link("web_url"),
        created_at=request.time("created_at"),
        extra=refs,
        updated_at=request.time("updated_at"),
        # Before the merge, these name whoever set it to merge automatically.
        merged_by=request.text("merge_user.username", "") if state == "merged" else "",
        merged_at=request.time("merged_at"),
        merge_sha=merge_sha if state == "merged" else "",
        merge_base=refs.get("base_sha", "") if state == "open" else "",
        author_id=shapes.read_person(request, "author").id,
        assignees=tuple(map(shapes.read_person, request.records("assignees"))),
        fork="" if source == request.number("project_id", 0) else str(source),
    )


def _patch(file: Record) -> tuple[str, str]:
    """Returns a file's part of the diff, and why it has no lines if it should have."""
    flagged = [status for flag, status in _STATUS_FLAGS.items() if file.flag(flag)]
    status: FileStatus = flagged[0] if flagged else "modified"
    hunks, old_mode, mode = file.text("diff", ""), file.text("a_mode", ""), file.text("b_mode", "")
    gap = ""
    if not hunks and (file.flag("too_large") or file.flag("collapsed")):
        gap = "too large for GitLab to show"
    elif not hunks and not file.has("collapsed") and old_mode == mode and status == "modified":
        gap = "GitLab sent no lines"
    elif not hunks and not file.has("collapsed") and status != "modified":  # Older releases do not say why.
        gap = "GitLab sent no lines: none changed, or too many"
    return file_patch(status, file.text("old_path"), file.text("new_path"), hunks, old_mode, mode), gap
