"""Where a pull request's history leaves its base on GitHub, and who made it."""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import quote, unquote

from reviews.hosts import contributions
from reviews.hosts.contributions import BranchMove
from reviews.hosts.github.api import GitHubApi
from reviews.hosts.protocol import Contributions, Person, Pull, PullCommit
from reviews.hosts.remote import shapes
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record

MAX_ACTIVITY_PAGES = 30
_NEXT_CURSOR = re.compile(r'[?&]after=([^&>]+)[^>]*>; rel="next"')


def comparison(base: str, head_sha: str) -> str:
    return f"~/compare/{quote(base, safe='')}...{head_sha}"


def merge_base(api: GitHubApi, base: str, head_sha: str) -> str:
    """Gives "" if `base`, a branch or a commit, is gone or shares no history with the head."""
    # Only the first page carries the changed files, with their patches.
    reply = api.get_unless((404,), comparison(base, head_sha), {"per_page": 1, "page": 2})
    return reply.record().commit("merge_base_commit.sha") if reply else ""


def read_contributions(api: GitHubApi, pull: Pull, site: str) -> Contributions:
    """Reads a comparison, since the pull request's own list of commits stops at 250 and takes no commit id."""
    start = pull.merge_base or pull.base_sha
    listed = api.listing(comparison(start, pull.head_sha), key="commits")
    commits, parents = [], {start}
    for commit in islice(listed, contributions.MAX_COMMITS + 1):
        commits.append(_commit(commit, site))
        parents.update(parent.commit("sha") for parent in commit.records("parents"))
    below = parents - {commit.sha for commit in commits}
    try:
        pushes, is_whole = contributions.pushes_among(_moves(api, pull), pull.head_sha, commits, below)
        gap = "" if is_whole else "GitHub's activity list lacks some of the pushes to its branch."
    except Refusal as refusal:
        if refusal.status not in (403, 404):
            raise
        pushes, gap = [], f"GitHub does not show our account who pushed to its {'fork' if pull.fork else 'branch'}."
    return Contributions(
        commits, pushes, contributions.TOO_MANY_COMMITS if len(commits) > contributions.MAX_COMMITS else gap
    )


def _commit(commit: Record, site: str) -> PullCommit:
    def person(role: str) -> Person:
        name, email = commit.text(f"commit.{role}.name", ""), commit.text(f"commit.{role}.email", "")
        account = shapes.read_person(commit, role)
        if account.login == "web-flow" or email in ("noreply@github.com", f"noreply@{site}"):  # GitHub itself.
            return Person()
        return Person(account.login, account.id, email, name) if account.id else contributions.signer(name, email, site)

    authors = (person("author"), *contributions.coauthors(commit.text("commit.message", ""), site))
    return PullCommit(commit.commit("sha"), authors, person("committer"))


def _moves(api: GitHubApi, pull: Pull) -> Iterator[list[BranchMove]]:
    """This list is paged by a cursor, which is all that is taken from the address that GitHub sends."""
    path = f"/repositories/{int(pull.fork)}/activity" if pull.fork else "~/activity"
    query: dict[str, str | int] = {"ref": f"refs/heads/{pull.ref.head_ref}", "per_page": 100}
    for _ in range(MAX_ACTIVITY_PAGES):
        reply = api.get(path, query)
        yield [
            BranchMove(each.text("after"), shapes.read_person(each, "actor"), kind == "branch_creation")
            for each in reply.records()
            if (kind := each.text("activity_type")) != "branch_deletion"
        ]
        if not (cursor := _NEXT_CURSOR.search(reply.headers.get("link", ""))):
            return
        query["after"] = unquote(cursor[1])
