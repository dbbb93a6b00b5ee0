"""What polling quiet repositories costs, and how soon it still notices a new pull request."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks import usage
from benchmarks.figures import Figure
from benchmarks.rig import BASE, rig, small_change
from benchmarks.scale import Scale
from tests.support.connected import connect, copy_to
from tests.support.fake_github import FakeGitHub
from tests.support.stack import wait_for
from tests.support.wire import Request, Response

QUOTA = 5000
PROCESSES = ("chores", "scheduler", "postgres", "redis")


class TimedGitHub(FakeGitHub):
    """Notes when each repository's open pull requests are listed."""

    def __init__(self) -> None:
        super().__init__()
        self.quota = QUOTA
        self.listed_at: dict[int, list[float]] = defaultdict(list)

    def answer(self, request: Request) -> Response:
        response: Response = super().answer(request)
        if (listing := re.search(r"/repositories/(\d+)/pulls$", request.path)) and request.query["state"] == "open":
            self.listed_at[int(listing[1])].append(time.monotonic())
        return response


def quiet(scale: Scale) -> Iterator[Figure]:
    count = scale.of(300)
    with TimedGitHub() as github, rig() as portal:
        stack, repos = portal.stack, [github.create_repo(BASE) for _ in range(count + 1)]
        first = repos.pop()
        long_ago, longer_ago = (f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}" for days in (30, 31))
        for repo in repos:
            repo.created_at = long_ago
            repo.pull(repo.open_pull(small_change()).number).updated_at = long_ago
            repo.pushed_at = longer_ago
        stack.run("user", "add", "lead", "--team", "web", "--password-stdin", input="a long password")
        original = connect(stack, first, "web", "--gate", "off")
        portal.database.execute("UPDATE pulls_repository SET is_active = false")  # It is only there to be copied.
        stored = {"is_active": True, "backlog_known": False, "created_at": long_ago, "merges_known_until": long_ago}
        github.spent.clear()
        copy_to(stack, original, [(github.url, repo.name) for repo in repos], [repo.id for repo in repos], **stored)

        def all_listed(times: int) -> bool:
            return all(len(github.listed_at[repo.id]) >= times for repo in repos)

        unfinished = """
            SELECT count(*) FROM jobs_job
            WHERE kind IN ('poll', 'record') AND (due_at <= now() OR leased_until IS NOT NULL)
        """
        wait_for(lambda: all_listed(1) and not portal.value(unfinished), "the first round of polls")
        began, cpu = time.monotonic(), sum(usage.cpu_seconds(stack.pid(name)) for name in PROCESSES)
        first_round = github.spent[first.token]
        # The worst moment to open a pull request is just after a poll, so the wait is counted from that poll.
        changed = max(repos, key=lambda repo: github.listed_at[repo.id])
        changed.open_pull(small_change())
        wait_for(lambda: portal.value("SELECT count(*) FROM pulls_review"), "the new pull request to be noticed")
        noticed = time.monotonic() - github.listed_at[changed.id][0]
        wait_for(lambda: all_listed(2), "the second round of polls")
        second_round = github.spent[first.token] - first_round
        cpu = (sum(usage.cpu_seconds(stack.pid(name)) for name in PROCESSES) - cpu) / (time.monotonic() - began)
        gap = statistics.mean(github.listed_at[repo.id][1] - github.listed_at[repo.id][0] for repo in repos)
    rounds = 3600 / gap
    yield Figure(f"Polls an hour for {count} repositories", count * rounds)
    yield Figure("Counted against the quota in the first round, after a start", first_round)
    yield Figure("  in the next round, with one new pull request", second_round)
    yield Figure(
        f"Share of {QUOTA:,} an hour, if every later round is like that",
        100 * (first_round + second_round * rounds) / QUOTA,
        "%",
        20,
    )
    yield Figure("From the last poll until a new pull request is noticed", noticed, "s", 60)
    yield Figure("CPU of the chores worker, scheduler and servers, of one core", 100 * cpu, "%")
