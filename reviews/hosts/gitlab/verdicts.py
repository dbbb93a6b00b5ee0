"""Our account's verdict on a merge request. GitLab keeps one for each person, apart from their notes."""

from collections.abc import Callable
from contextlib import suppress

from reviews.hosts.gitlab.api import GitLabApi
from reviews.hosts.protocol import HostRefused, Pull, Verdict
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record

ONE_REVIEWER = (
    "This GitLab allows one reviewer, and a person has that place, so our account cannot be marked as requesting "
    "changes. On the Free tier that mark blocks no merge in any case. The gate does, where it is on."
)


class Verdicts:
    def __init__(self, api: GitLabApi, account: Account) -> None:
        self._api = api
        self._account = account

    def standing(self, pull: Pull) -> Verdict:
        return self._standing(pull, self._account.is_named_by)

    def _standing(self, pull: Pull, is_ours: Callable[[Record], bool]) -> Verdict:
        path = f"~/merge_requests/{pull.ref.number}"
        approvals = self._api.get_unless((403, 404), f"{path}/approvals")
        if approvals and any(map(is_ours, approvals.record().records("approved_by"))):
            return Verdict.APPROVE
        ours = filter(is_ours, self._reviewers(pull))
        if any(reviewer.text("state", "") == "requested_changes" for reviewer in ours):
            return Verdict.REQUEST_CHANGES
        return Verdict.COMMENT

    def give(self, pull: Pull, verdict: Verdict) -> str:
        """Gives the verdict unless it stands already. Returns why GitLab refused it, or nothing."""
        if verdict == Verdict.COMMENT or (earlier := self.standing(pull)) == verdict:
            return ""
        refused = self._approve(pull) if verdict == Verdict.APPROVE else self._request_changes(pull)
        if refused and earlier != Verdict.COMMENT:  # It would otherwise outlive the verdict that replaces it.
            with suppress(HostRefused):
                self.lift(pull, earlier)
        return refused

    def lift(self, pull: Pull, verdict: Verdict) -> None:
        """Withdraws the verdict if it stands."""
        path = f"~/merge_requests/{pull.ref.number}"
        is_ours = self.standing(pull) == verdict
        if not (is_ours or (self._account.has_former and self._standing(pull, self._account.was_named_by) == verdict)):
            return
        if self._api.get(path).record().text("state") != "opened":
            return
        if not is_ours:
            raise HostRefused("GitLab lets only the account that Countersign used before withdraw its verdict.")
        if verdict == Verdict.APPROVE:
            self._api.write("POST", f"{path}/unapprove")
            return
        target = self._target(pull)
        refused = self._api.mutate(
            "mergeRequestDestroyRequestedChanges", "MergeRequestDestroyRequestedChangesInput", target
        )
        # Only paid tiers have that mutation. In the others, the request is only a reviewer's state.
        if "license" in refused or "destroyrequestedchanges" in refused.lower():
            again = {**target, "userId": f"gid://gitlab/User/{self._account.id}"}
            refused = self._api.mutate("mergeRequestReviewerRereview", "MergeRequestReviewerRereviewInput", again)
        if refused:
            raise HostRefused(f"{self._api.source} did not withdraw the request for changes: {refused}")

    def _approve(self, pull: Pull) -> str:
        try:
            self._api.write("POST", f"~/merge_requests/{pull.ref.number}/approve", {"sha": pull.head_sha})
        except Refusal as refusal:
            if refusal.status == 409:
                return "The merge request has a newer commit than the one that was approved."
            if refusal.status in (401, 403):  # GitLab gives no reason, and the token has just been seen to work.
                return "GitLab does not let our account approve: it lacks the role, is the author, or came too late."
            return str(refusal)
        return ""

    def _request_changes(self, pull: Pull) -> str:
        """Joins the reviewers first, since only they may request changes."""
        target = self._target(pull)
        username = self._api.get("/user").record().text("username")
        joining = {**target, "reviewerUsernames": [username], "operationMode": "APPEND"}
        try:
            refused = self._api.mutate("mergeRequestSetReviewers", "MergeRequestSetReviewersInput", joining)
            if not refused and not any(map(self._account.is_named_by, self._reviewers(pull))):
                return ONE_REVIEWER
            refused = refused or self._api.mutate(
                "mergeRequestRequestChanges", "MergeRequestRequestChangesInput", target
            )
        except Refusal as refusal:
            return str(refusal)
        return refused and f"GitLab did not take the request for changes: {refused}"

    def _reviewers(self, pull: Pull) -> list[Record]:
        reply = self._api.get_unless((403, 404), f"~/merge_requests/{pull.ref.number}/reviewers", {"per_page": 100})
        return reply.records() if reply else []

    def _target(self, pull: Pull) -> dict[str, str]:
        return {"projectPath": self._api.present_name(), "iid": str(pull.ref.number)}
