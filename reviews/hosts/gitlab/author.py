"""A rehearsal's author on GitLab, which rebases and checks a merge request in the background."""

from collections.abc import Iterator
from urllib.parse import quote

from reviews.hosts import limits
from reviews.hosts.gitlab.api import GitLabApi
from reviews.hosts.protocol import HostRefused, Pull, Thread
from reviews.hosts.remote.author import Author, Busy, ListedCommit, MergeHeld, Need, NewFile
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record

_REPORTER = "Countersign's token needs the scope `api`, and its account the role Reporter."
_DEVELOPER = "Countersign's token needs the scope `api`, and its account the role Developer."
_AT_WORK = ("unchecked", "checking", "preparing", "approvals_syncing")
_HELD = ("ci_must_pass", "ci_still_running", "")  # Releases before 15.6 give no reason.
_NEEDS = {
    Need.CODE: _REPORTER,
    Need.CI: _REPORTER,
    Need.COMMENTS: _REPORTER,
    Need.REVIEWS: _REPORTER,
    Need.RESOLVING: _DEVELOPER,
    Need.VERDICTS: _DEVELOPER,
    Need.STATUSES: _DEVELOPER,
    Need.AUTHORING: "AUTHOR_TOKEN needs the scope `api`, and its account the role Developer. No protected branch or "
    "push rule may hold back pushes to the rehearsal's branches.",
    Need.MERGING: 'The author needs a place under the branch\'s "Allowed to merge", which by default takes the role '
    "Maintainer. The merge must need no other approver, job or merge train. Auto DevOps adds jobs, so switch it off.",
    Need.NO_BYPASS: 'Under Settings > Merge requests > Merge checks, select "Pipelines must succeed", and clear '
    '"Skipped pipelines are considered successful".',
}


class GitLabAuthor(Author):
    NEEDS = _NEEDS
    api_class = GitLabApi
    _api: GitLabApi

    def branches(self) -> Iterator[str]:
        return (each.text("name") for each in self._api.listing("~/repository/branches", {}))

    def pulls(self) -> Iterator[tuple[int, str, bool]]:
        for each in self._api.listing("~/merge_requests", {}):
            yield each.number("iid"), each.text("source_branch", ""), each.text("state") == "opened"

    def history(self, sha: str) -> Iterator[ListedCommit]:
        for each in self._api.listing("~/repository/commits", {"ref_name": sha}):
            yield ListedCommit(each.texts("parent_ids"), each.text("message", ""))

    def start_branch(self, name: str, base: str, file: NewFile) -> str:
        action = {"action": "create", "file_path": file.path, "content": file.text}
        fields = {"branch": name, "start_branch": base, "commit_message": file.message, "actions": [action]}
        return self._api.write("POST", "~/repository/commits", fields).record().commit("id")

    def open_pull(self, branch: str, base: str, title: str, description: str) -> int:
        fields = {"source_branch": branch, "target_branch": base, "title": title, "description": description}
        return self._api.write("POST", "~/merge_requests", fields).record().number("iid")

    def reply(self, pull: Pull, thread: Thread, body: str) -> None:
        self._api.write("POST", f"{_path(pull)}/discussions/{limits.commit_id(thread.key)}/notes", {"body": body})

    def rebase(self, pull: Pull, file: NewFile) -> None:
        try:
            self._api.write("PUT", f"{_path(pull)}/rebase")
        except Refusal as refusal:
            if refusal.status == 409:  # Something else holds the merge request's lock.
                raise Busy(str(refusal)) from refusal
            raise

    def require_settled(self, pull: Pull) -> None:
        """An approval that is given before this would be removed along with those of the earlier head."""
        self._settled(pull)

    def rebase_error(self, pull: Pull) -> str:
        return self._settled(pull).text("merge_error", "")

    def _settled(self, pull: Pull) -> Record:
        request = self._api.get(_path(pull), {"include_rebase_in_progress": "true"}).record()
        if request.flag("rebase_in_progress") or request.text("detailed_merge_status", "") in _AT_WORK:
            raise Busy(f"{self._api.source} is still at work on the merge request.")
        return request

    def retarget(self, pull: Pull, base: str) -> None:
        self._api.write("PUT", _path(pull), {"target_branch": base})

    def merge(self, pull: Pull, message: str) -> None:
        """GitLab's refusal gives no reason, so that is read from the merge request."""
        self._settled(pull)
        must_squash = self._api.get("~").record().text("squash_option", "") == "always"
        words = {"merge_commit_message": message, "squash_commit_message": message}
        try:
            self._api.write("PUT", f"{_path(pull)}/merge", {"sha": pull.head_sha, "squash": must_squash, **words})
        except Refusal as refusal:
            if refusal.status == 401:  # The token has just been seen to work.
                raise HostRefused(f"{self._api.source} answered 401: the author may not merge.") from refusal
            if refusal.status not in (405, 406, 422):
                raise
            reason = self._settled(pull).text("detailed_merge_status", "")
            kind = MergeHeld if reason in _HELD else Busy if reason == "mergeable" else HostRefused
            raise kind(f"{refusal} Its merge status is `{reason or 'unknown'}`.") from refusal

    def close(self, pull: Pull) -> None:
        self._api.write("PUT", _path(pull), {"state_event": "close"})

    def delete_branch(self, name: str) -> None:
        self._api.write("DELETE", f"~/repository/branches/{quote(name, safe='')}")


def _path(pull: Pull) -> str:
    return f"~/merge_requests/{pull.ref.number}"
