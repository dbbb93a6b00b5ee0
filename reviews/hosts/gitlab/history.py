"""Where a merge request's history leaves its base on GitLab, and who made it."""

from collections.abc import Iterator
from itertools import islice

from reviews.hosts import contributions
from reviews.hosts.gitlab.api import GitLabApi
from reviews.hosts.protocol import Contributions, Person, Pull, PullCommit
from reviews.hosts.remote import pushes, shapes
from reviews.hosts.remote.pushes import BranchMove
from reviews.hosts.remote.replies import Record


def merge_base(api: GitLabApi, base_sha: str, head_sha: str) -> str:
    """Gives "" if they share no history, or if a fork's commit has yet to reach the project."""
    reply = api.get_unless((400, 404), "~/repository/merge_base", {"refs[]": [base_sha, head_sha]})
    return reply.record().commit("id") if reply else ""


def read_contributions(api: GitLabApi, pull: Pull, site: str) -> Contributions:
    """Reads a range, since the merge request's own list of commits takes no commit id."""
    start = pull.merge_base or pull.base_sha
    listed = api.listing("~/repository/commits", {"ref_name": f"{start}..{pull.head_sha}"})
    history = [
        (_commit(each, site), each.texts("parent_ids")) for each in islice(listed, contributions.MAX_COMMITS + 1)
    ]
    if not history and start != pull.head_sha:  # GitLab answers so for a commit that it does not have yet.
        raise api.preparing()
    return pushes.read_contributions(
        api, pull, f"~/merge_requests/{pull.ref.number}", history[::-1], moves(api, pull.ref.head_ref, pull.fork)
    )


def _commit(commit: Record, site: str) -> PullCommit:
    def person(role: str) -> Person:
        name, email = commit.text(f"{role}_name", ""), commit.text(f"{role}_email", "")
        return Person() if email == f"noreply@{site}" else contributions.signer(name, email, site)  # GitLab itself.

    message = commit.text("message", "").strip()
    authors = (person("author"), *contributions.coauthors(message, site))
    return PullCommit(commit.commit("id"), authors, person("committer"), message)


def moves(api: GitLabApi, branch: str, fork: str = "") -> Iterator[list[BranchMove]]:
    """GitLab lists the pushes to all of a project's branches together."""
    path = f"/projects/{int(fork)}/events" if fork else "~/events"
    for events in api.paged(path, {"action": "pushed"}):
        yield [
            BranchMove(
                sha,
                shapes.read_person(event, "author"),
                event.text("push_data.action") == "created",
                event.text("push_data.commit_from", ""),
            )
            for event in events
            if (event.text("push_data.ref_type", ""), event.text("push_data.ref", "")) == ("branch", branch)
            and (sha := event.text("push_data.commit_to", ""))
        ]
