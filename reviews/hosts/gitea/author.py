"""A rehearsal's author on Gitea and Forgejo."""

from base64 import b64encode
from urllib.parse import quote

from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.protocol import Pull, Thread
from reviews.hosts.remote.author import Author, Busy, MergeHeld, Need, NewFile, says
from reviews.hosts.remote.failures import Refusal

_READER = "Countersign's token needs the scope `write:repository`, and its account read access to the repository."
_WRITER = "Countersign's token needs the scope `write:repository`, and its account write access to the repository."
_METHODS = {
    "allow_merge_commits": "merge",
    "allow_squash_merge": "squash",
    "allow_rebase": "rebase",
    "allow_rebase_explicit": "rebase-merge",
    "allow_fast_forward_only_merge": "fast-forward-only",
}
_NEEDS = {
    Need.CODE: _READER,
    Need.CI: _READER,
    Need.COMMENTS: "To read plain comments and who pushed, Countersign's token needs the scope `read:issue`.",
    Need.REVIEWS: _READER,
    Need.RESOLVING: "Gitea 1.25 and Forgejo have no route to resolve a thread, so threads stay open. A later Gitea "
    "takes write access to the repository.",
    Need.VERDICTS: f"{_WRITER} If the branch restricts approvals to a list, add the account there.",
    Need.STATUSES: _WRITER,
    Need.AUTHORING: "AUTHOR_TOKEN needs the scopes `write:repository` and `read:user`, and its account write access to "
    'the repository. Under Settings > Pull Requests, "Enable updating pull request branch by rebase" must be selected.',
    Need.MERGING: "The author must be able to merge once Countersign has approved and its status has passed, with no "
    'other reviewer or check. If the branch\'s rule has "Enable Merge Allowlist", add the author there.',
    Need.NO_BYPASS: 'Under Settings > Branches, select "Administrators must follow branch protection rules".',
}


class GiteaAuthor(Author):
    NEEDS = _NEEDS
    api_class = GiteaApi
    _api: GiteaApi

    def start_branch(self, name: str, base: str, file: NewFile) -> str:
        content = b64encode(file.text.encode()).decode()
        fields = {"branch": base, "new_branch": name, "message": file.message, "content": content}
        return self._api.write("POST", f"~/contents/{quote(file.path)}", fields).record().commit("commit.sha")

    def reply(self, pull: Pull, thread: Thread, body: str) -> None:
        """The comments on one line are its conversation."""
        comment = {"path": thread.comment.path, "new_position": thread.comment.line, "body": body}
        self._api.write("POST", f"~/pulls/{pull.ref.number}/reviews", {"event": "COMMENT", "comments": [comment]})

    def rebase(self, pull: Pull, file: NewFile) -> None:
        self._api.write("POST", f"~/pulls/{pull.ref.number}/update?style=rebase")

    def counts(self, pull: Pull, review_id: str) -> bool:
        return self._api.get(f"~/pulls/{pull.ref.number}/reviews/{review_id}").record().flag("official")

    def merge(self, pull: Pull, message: str) -> None:
        fields = {"Do": self._allowed_method(_METHODS), "head_commit_id": pull.head_sha, "MergeTitleField": message}
        try:
            self._api.write("POST", f"~/pulls/{pull.ref.number}/merge", fields)
        except Refusal as refusal:
            if says(refusal, "required status checks"):
                raise MergeHeld(str(refusal)) from refusal
            if says(refusal, "try again later"):
                raise Busy(str(refusal)) from refusal
            raise

    def delete_branch(self, name: str) -> None:
        self._api.write("DELETE", f"~/branches/{quote(name)}")
