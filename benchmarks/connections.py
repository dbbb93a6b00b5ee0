"""How soon a connection finds a large organisation's repositories, and what they cost while nothing happens."""

import time
from collections.abc import Iterator

import httpx

from benchmarks import usage
from benchmarks.figures import Figure
from benchmarks.polling import QUOTA, TimedGitHub
from benchmarks.rig import BASE, WORKERS, Rig, rig, small_change
from benchmarks.scale import Scale
from tests.support.connected import WEBHOOK_SECRET, deliver
from tests.support.stack import wait_for

PROCESSES = ("web", *WORKERS, "scheduler", "postgres", "redis")
IDLE_SECONDS = 300  # One whole round of polls, with a working webhook.
SETTLE_SECONDS = 10


def _percent_of_a_core(portal: Rig, seconds: float) -> float:
    def spent() -> float:
        return sum(usage.cpu_seconds(portal.stack.pid(name)) for name in PROCESSES)

    began, before = time.monotonic(), spent()
    time.sleep(seconds)
    return 100 * (spent() - before) / (time.monotonic() - began)


def organisation(scale: Scale) -> Iterator[Figure]:
    count, window = scale.of(300), scale.of(IDLE_SECONDS, least=10)
    with TimedGitHub() as github, rig() as portal, httpx.Client(trust_env=False) as client:
        stack, repos = portal.stack, [github.create_repo(BASE) for _ in range(count)]
        for repo in repos:
            repo.allow_statuses()
            repo.pull(repo.open_pull(small_change()).number).updated_at = "2020-01-01T00:00:00Z"
        time.sleep(SETTLE_SECONDS)
        empty = _percent_of_a_core(portal, min(window, 60))

        token, began = github.issue_token(), time.monotonic()
        secrets = {"HOST_TOKEN": token, "WEBHOOK_SECRET": WEBHOOK_SECRET}
        stack.run("connection", "add", f"{github.url}/acme", "--host", "github", "--team", "web", env=secrets)
        discovered = time.monotonic() - began
        assert portal.value("SELECT count(*) FROM pulls_repository WHERE gate = 'sign-off'") == count

        address = f"{stack.url}/webhooks/connections/{portal.value('SELECT id FROM pulls_connection')}/"
        deliver(client, address, "ping", {})
        busy = "SELECT count(*) FROM jobs_job WHERE kind IN ('gate', 'record')"
        busy += " OR kind = 'poll' AND due_at < now() + interval '35 seconds'"
        wait_for(lambda: not portal.value(busy), "the first polls, statuses and records", seconds=200)
        # A smaller run has a shorter window, so its polls are brought forward to fall within it.
        spread = "UPDATE jobs_job SET due_at = now() + subject::int * %s * interval '1 second' WHERE kind = 'poll'"
        portal.database.execute(spread, [0.95 * window / count])
        asked, counted = len(github.requests), github.spent[token]
        idle = _percent_of_a_core(portal, window)
        asked, counted = len(github.requests) - asked, github.spent[token] - counted

        new = github.create_repo(BASE)
        began, about = time.monotonic(), {"repository": {"id": new.id, "full_name": new.name}}
        deliver(client, address, "repository", {"action": "created", **about})
        wait_for(lambda: portal.value("SELECT count(*) FROM pulls_repository") > count, "the new repository")
        noticed = time.monotonic() - began
    yield Figure(f"Connecting and discovering {count} repositories", discovered, "s", 60)
    yield Figure("CPU of an empty portal, of one core", empty, "%")
    yield Figure("  and above that, idle, with the webhook working", idle - empty, "%", 5)
    yield Figure("Requests to the host in one round of polls", asked)
    yield Figure(f"  counted against the quota of {QUOTA:,} an hour", counted)
    yield Figure("From a webhook until a new repository is connected", noticed, "s")
