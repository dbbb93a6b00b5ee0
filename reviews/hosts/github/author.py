"""A rehearsal's author on GitHub."""

from urllib.parse import quote

from reviews.hosts.github.api import GitHubApi
from reviews.hosts.protocol import Pull, Thread
from reviews.hosts.remote.author import Author, Busy, MergeHeld, Need, NewFile, says
from reviews.hosts.remote.failures import Refusal

_CLASSIC = "A classic token needs the scope `repo`."
_WRITER = "A token's account also needs the role Write in the repository."
# A squash comes first, since a rule for linear history refuses a merge commit that the repository allows.
_METHODS = {"allow_squash_merge": "squash", "allow_merge_commit": "merge", "allow_rebase_merge": "rebase"}
_NEEDS = {
    Need.CODE: f"Countersign needs the permissions Contents (read) and Pull requests (read). {_CLASSIC}",
    Need.CI: "Countersign needs the permission Commit statuses (read), with Checks (read) for an App or "
    "Actions (read) for a fine-grained token.",
    Need.COMMENTS: "Countersign needs the permission Pull requests (read).",
    Need.REVIEWS: f"Countersign needs the permission Pull requests (read and write). {_CLASSIC}",
    Need.RESOLVING: f"To resolve threads, Countersign needs the permission Contents (read and write). {_WRITER}",
    Need.VERDICTS: f"Countersign needs the permission Pull requests (read and write). {_WRITER} If the branch has "
    '"Restrict who can dismiss pull request reviews", add Countersign there.',
    Need.STATUSES: f"Countersign needs the permission Commit statuses (read and write). {_WRITER}",
    Need.AUTHORING: "AUTHOR_TOKEN needs the permissions Contents (read and write) and Pull requests (read and write). "
    f"{_CLASSIC} Its account needs the role Write, and no rule may hold back pushes to the rehearsal's branches.",
    Need.MERGING: "The author must be able to merge once Countersign has approved and its status has passed, with no "
    "other reviewer, check or merge queue. An App's approval counts only with Contents (read and write), and \"Require "
    'conversation resolution" takes that permission too.',
    Need.NO_BYPASS: "The author's account can bypass the rule. Use an author who is no admin, or select \"Do not allow "
    'bypassing the above settings" in a classic rule, or take the account off the ruleset\'s "Bypass list".',
}


class GitHubAuthor(Author):
    NEEDS = _NEEDS
    api_class = GitHubApi
    _api: GitHubApi

    def version(self) -> str:
        """Only Enterprise Server has one."""
        return self._api.get("/user").headers.get("x-github-enterprise-version", "")

    def start_branch(self, name: str, base: str, file: NewFile) -> str:
        sha = self._commit_on(base, file)
        self._api.write("POST", "~/git/refs", {"ref": f"refs/heads/{name}", "sha": sha})
        return sha

    def _commit_on(self, base: str, file: NewFile) -> str:
        parent = self._api.get(f"~/git/commits/{self.host.branch_tip(base)}").record()
        entry = {"path": file.path, "mode": "100644", "type": "blob", "content": file.text}
        tree = self._api.write("POST", "~/git/trees", {"base_tree": parent.commit("tree.sha"), "tree": [entry]})
        fields = {"message": file.message, "tree": tree.record().commit("sha"), "parents": [parent.commit("sha")]}
        return self._api.write("POST", "~/git/commits", fields).record().commit("sha")

    def reply(self, pull: Pull, thread: Thread, body: str) -> None:
        self._api.write("POST", f"~/pulls/{pull.ref.number}/comments/{thread.id}/replies", {"body": body})

    def rebase(self, pull: Pull, file: NewFile) -> None:
        """REST has no rebase. The branch moves in one step, since GitHub closes a pull request that has no commits."""
        fields = {"sha": self._commit_on(pull.ref.base_ref, file), "force": True}
        self._api.write("PATCH", f"~/git/refs/heads/{quote(pull.ref.head_ref)}", fields)

    def require_settled(self, pull: Pull) -> None:
        if not self._api.get(f"~/pulls/{pull.ref.number}").record().has("mergeable"):  # Asking sets it going.
            raise Busy("GitHub is still working out whether the pull request can be merged.")

    def merge(self, pull: Pull, message: str) -> None:
        self.require_settled(pull)
        fields = {"sha": pull.head_sha, "merge_method": self._allowed_method(_METHODS), "commit_title": message}
        try:
            self._api.write("PUT", f"~/pulls/{pull.ref.number}/merge", fields)
        except Refusal as refusal:
            if refusal.status == 405 and says(refusal, "required status check"):
                raise MergeHeld(str(refusal)) from refusal
            if says(refusal, "base branch was modified|is not mergeable|out of date|already in progress"):
                raise Busy(str(refusal)) from refusal
            raise

    def delete_branch(self, name: str) -> None:
        self._api.write("DELETE", f"~/git/refs/heads/{quote(name)}")
