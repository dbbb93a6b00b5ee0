"""GitHub's merge queues, read from their branches. A branch's name gives its pull request and the commit below it."""

import re

from reviews.hosts.github.api import GitHubApi
from reviews.hosts.protocol import QueueEntry

_BRANCH = re.compile(r"refs/heads/gh-readonly-queue/.+/pr-([1-9][0-9]{0,8})-([0-9a-f]+)")


def read_entries(api: GitHubApi) -> list[QueueEntry]:
    numbers: dict[str, int] = {}
    below: dict[str, str] = {}
    for ref in api.listing("~/git/matching-refs/heads/gh-readonly-queue/"):
        if branch := _BRANCH.fullmatch(ref.text("ref")):
            sha = ref.commit("object.sha")
            numbers[sha], below[sha] = int(branch[1]), branch[2]

    def held_by(sha: str) -> frozenset[int]:
        held = {sha}
        while (sha := below[sha]) in numbers and sha not in held:
            held.add(sha)
        return frozenset(numbers[each] for each in held)

    return [QueueEntry(number, sha, held_by(sha) - {number}) for sha, number in numbers.items()]
