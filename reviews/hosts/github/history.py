"""Where a pull request's history leaves its base on GitHub, and who made it."""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import quote, unquote

from reviews.hosts import contributions
from reviews.hosts.github.api import GitHubApi
from reviews.hosts.protocol import Contributions, Person, Pull, PullCommit
from reviews.hosts.remote import pushes, shapes
from reviews.hosts.remote.pushes import BranchMove
from reviews.hosts.remote.replies import Record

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
    history = (
        (_commit(commit, site), [parent.commit("sha") for parent in commit.records("parents")])
        for commit in islice(listed, contributions.MAX_COMMITS + 1)
    )
    return pushes.read_contributions(
        api, pull, f"~/pulls/{pull.ref.number}", history, moves(api, pull.ref.head_ref, pull.fork)
    )


def _commit(commit: Record, site: str) -> PullCommit:
    def person(role: str) -> Person:
        name, email = commit.text(f"commit.{role}.name", ""), commit.text(f"commit.{role}.email", "")
        account = shapes.read_person(commit, role)
        if account.login == "web-flow" or email in ("noreply@github.com", f"noreply@{site}"):  # GitHub itself.
            return Person()
        return Person(account.login, account.id, email, name) if account.id else contributions.signer(name, email, site)

    message = commit.text("commit.message", "").strip()
    authors = (person("author"), *contributions.coauthors(message, site))
    return PullCommit(commit.commit("sha"), authors, person("committer"), message)


def moves(api: GitHubApi, branch: str, fork: str = "") -> Iterator[list[BranchMove]]:
    """This list is paged by a cursor, which is all that is taken from the address that GitHub sends."""
    path = f"/repositories/{int(fork)}/activity" if fork else "~/activity"
    query: dict[str, str | int] = {"ref": f"refs/heads/{branch}", "per_page": 100}
    while True:
        reply = api.get(path, query)
        yield [
            BranchMove(
                each.text("after"),
                shapes.read_person(each, "actor"),
                kind == "branch_creation",
                each.text("before", ""),
            )
            for each in reply.records()
            if (kind := each.text("activity_type")) != "branch_deletion"
        ]
        if not (cursor := _NEXT_CURSOR.search(reply.headers.get("link", ""))):
            return
        query["after"] = unquote(cursor[1])
