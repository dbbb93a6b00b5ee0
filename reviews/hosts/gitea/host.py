"""The adapter for Gitea and Forgejo: access, pull requests, diffs, statuses and files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from urllib.parse import quote

from agent.contract import Check, Issue
from reviews.hosts import limits
from reviews.hosts.gitea import activity, protection
from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.gitea.commits import merge_base_of, still_preparing
from reviews.hosts.gitea.contributions import contributions_to, with_true_merger
from reviews.hosts.gitea.diffs import exact_diff
from reviews.hosts.gitea.organisation import read_listed
from reviews.hosts.gitea.remarks import read_remarks
from reviews.hosts.gitea.threads import GiteaThreads, has_bot_author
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
from reviews.hosts.remote import shapes
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.api import Query
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record
from reviews.hosts.visits import visit

MAX_PEOPLE = 500


class Gitea(GiteaThreads):
    _api: GiteaApi

    def __init__(self, location: Location, credential: Credential, account: str = "") -> None:
        api = GiteaApi(location, credential)
        super().__init__(api, Account(account, lambda: _our_user(api)))
        self._name = location.name

    def check_access(self) -> str:
        """Tests the token. Gitea's own 403 names a scope that it lacks."""
        identity = self._account.identify()
        repository = self._api.get("~").record()
        if repository.flag("archived"):
            raise HostRefused(f"{self._name} is archived, so it takes no reviews.")
        if not repository.flag("has_pull_requests", True):
            raise HostRefused(f"{self._name} has pull requests switched off, or the token's account may not see them.")
        try:  # A token cannot list its scopes, so try a write that can change nothing.
            self._api.write("DELETE", "~/pulls/0/reviews/0")
        except Refusal as refusal:
            if refusal.status == 403:
                raise HostRefused("The token lacks the scope `write:repository`.") from refusal
        return identity

    def describe(self) -> ListedRepository:
        return read_listed(self._api.get("~").record())

    @visit()
    def default_branch(self) -> Branch | None:
        return shapes.default_branch(self._api, "commit.id")

    def branch_tip(self, name: str) -> str:
        return shapes.branch_tip(self._api, name, "commit.id")

    @visit()
    def protected_branches(self) -> Sequence[Branch]:
        return protection.protected_branches(self._api)

    def enforcement(self, branch: str) -> Enforcement:
        return protection.enforcement(self._api, branch)

    def pushes_to(self, branch: str) -> Iterator[BranchPush]:
        return activity.pushes_to(self._api, branch)

    @visit()
    def members(self) -> Sequence[Person]:
        """Those who can review or be assigned, which takes in the organisation's teams and needs no further scope."""
        listed = [*self._api.get("~/reviewers").records(), *self._api.get("~/assignees").records()]
        return list({person.id: person for person in map(shapes.read_person, listed)}.values())

    def person(self, login: str) -> Person | None:
        try:
            found = shapes.named_person(self._api, login)
        except Refusal as refusal:  # The token lacks `read:user`.
            if refusal.status != 403:
                raise
            found = next((each for each in self.members() if each.login.casefold() == login.casefold()), None)
        # Gitea redirects from a login that was given up to the account that had it.
        return found if found and found.login.casefold() == login.casefold() else None

    @visit()
    def fetch_pull(self, ref: PullRef) -> Pull:
        reply = self._api.get(f"~/pulls/{ref.number}")
        record = reply.record()
        if record.text("state") == "open" and not _has_both_branches(record):  # Gitea is about to move or close it.
            raise still_preparing(self._api)
        pull = with_true_merger(self._api, _pull(record), reply)
        merge_base = merge_base_of(self._api, record) if pull.state == "open" else record.text("merge_base", "")
        return self._with_merged_head(replace(pull, merge_base=merge_base))

    def _with_merged_head(self, pull: Pull) -> Pull:
        """Corrects a merged pull request's head. Gitea gives its branch's tip, which may have moved on since."""
        if pull.state != "merged":
            return pull
        reply = self._api.get_unless((404,), f"~/git/refs/pull/{pull.ref.number}/head")
        refs = reply.records() if reply else []
        return replace(pull, head_sha=refs[0].commit("object.sha")) if refs else pull

    @visit()
    def merged_pulls(self, since: datetime) -> list[Pull]:
        closed = self._pulls({"state": "closed", "sort": "recentupdate"}, size=10)
        # The listing does not say who merged.
        refs = [PullRef(pull.number("number")) for pull in shapes.merged_since(closed, since)]
        return shapes.newest_merge_first(map(self.fetch_pull, refs))

    def open_pulls(self) -> Sequence[Pull]:
        pulls = self._pulls({"state": "open", "sort": "oldest"})
        # One whose branch is gone has nothing to review, and must not hide the others.
        return [_pull(pull) for pull in pulls if _has_both_branches(pull)]

    def _pulls(self, query: Query, size: int = 50) -> Iterator[Record]:
        try:
            yield from self._api.listing("~/pulls", query, size=size)
        except Refusal as refusal:  # Until its first push, a repository has no list of pull requests.
            if refusal.status != 404 or not self._api.get("~").record().flag("empty"):
                raise

    @visit()
    def fetch_diff(self, pull: Pull) -> HostDiff:
        return HostDiff(exact_diff(self._api, pull))

    @visit()
    def fetch_contributions(self, pull: Pull) -> Contributions:
        return contributions_to(self._api, pull)

    @visit()
    def remarks(self, pull: Pull) -> Remarks:
        return read_remarks(self._api, self._account, pull, lambda: self._reviews(pull)[0])

    def fetch_issue(self, number: int) -> Issue:
        return shapes.read_issue(self._api, number, "body")

    def fetch_checks(self, pull: Pull) -> Sequence[Check]:
        statuses = [status for status in self._statuses(pull.head_sha) if not shapes.is_our_status(status)]
        return [shapes.read_status(status, status.text("status")) for status in statuses]

    def _statuses(self, sha: str) -> list[Record]:
        return list(self._api.listing(f"~/commits/{limits.commit_id(sha)}/status", {}, "statuses"))

    def can_write_statuses(self) -> bool:
        return self._api.get("~").record().flag("permissions.push")

    def set_status(
        self, sha: str, status: CommitStatus, ref: str = "", context: str = STATUS_CONTEXT, *, is_new: bool = False
    ) -> None:
        shapes.write_status(self._api, sha, status, () if is_new else self._statuses(sha), "status", context)

    def own_statuses(self, sha: str, ref: str = "") -> Mapping[str, CommitStatus]:
        return shapes.own_statuses(self._statuses(sha), "status")

    def read_file(self, sha: str, path: str) -> bytes | None:
        file = shapes.regular_file(self._api, sha, path)
        return file.decoded("content") if file and file.has("content") else None

    def git_remote(self) -> GitRemote:
        return self._api.git_remote(self._name, "countersign")

    @visit()
    def list_files(self, sha: str) -> Sequence[str]:
        files: list[str] = []
        entries = 0
        query = {"recursive": "true", "per_page": "1000"}
        for reply in self._api.pages(f"~/git/trees/{limits.commit_id(sha)}", query, lambda reply, page: True):
            tree = reply.record()
            page = len(tree.records("tree"))
            files += shapes.tree_files(tree)
            entries += page
            if not page or entries >= tree.number("total_count", 0):  # `truncated` stays true on the last page.
                break
        return files


def _our_user(api: GiteaApi) -> Record:
    """Forgejo's tokens for specific repositories may not ask outright whose they are."""
    reply = api.get_unless((403,), "/user")
    return reply.record() if reply else _by_own_permission(api)


def _by_own_permission(api: GiteaApi) -> Record:
    """An account that is no admin may read its own permission and nobody else's. Only an admin may read the owner's."""
    listed = [*api.listing("~/collaborators", {}), *api.get("~/reviewers").records()]
    people = {each.text("login"): each for each in listed}

    def may_ask_about(login: str) -> bool:
        return api.get_unless((403,), f"~/collaborators/{quote(login, safe='')}/permission") is not None

    if not may_ask_about(api.get("~").record().text("owner.login")):
        for login in filter(may_ask_about, list(people)[:MAX_PEOPLE]):
            return people[login]
    raise HostRefused(
        "The token lacks the scope `read:user`. Without it, its account must be a collaborator of the repository, "
        "or in one of its teams, and not an admin."
    )


def _has_both_branches(pull: Record) -> bool:
    return bool(pull.text("head.sha", "") and pull.text("base.sha", ""))


def _pull(pull: Record) -> Pull:
    read = shapes.read_pull(pull, author_is_bot=has_bot_author(pull))
    # Once the branch is deleted, only the label has its name. That name ties it to the next one of a stack.
    if read.ref.head_ref.startswith("refs/pull/") and (branch := pull.text("head.label", "")):
        return replace(read, ref=replace(read.ref, head_ref=branch))
    return read
