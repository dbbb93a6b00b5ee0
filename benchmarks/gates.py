"""How soon a request for changes shuts the gate on the host: alone, and while every other gate is due."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.rig import BASE, LIMITS, PATIENCE, rig, seconds_until, small_change
from benchmarks.scale import Scale
from tests.support.connected import connect
from tests.support.fake_github import FakeGitHub

SAMPLES = 10
PAUSE_SECONDS = 0.5  # Lets the last sample's post end.
CONTEXTS = ("countersign", "countersign/main")
DUE = "SELECT count(*) FROM jobs_job WHERE kind = 'gate'"
# Examining each of the others would take a quarter of an hour, and is no part of what is timed.
STORE_AS_EXAMINED = """
INSERT INTO pulls_revision (
    pull_id, number, head_sha, base_ref, merge_base, change, replay_gap, uncompared, commits, contributors_gap,
    paths, unlisted_files, lines, owned, checks, checks_read_at, created_at, is_given_up, error
)
SELECT id, revision, head_sha, base_ref, merge_base, revision, '', '[]', ARRAY[head_sha], '',
       jsonb_build_array(number || '.txt'), 0, 1, '[]', '[]', now(), now(), false, ''
FROM pulls_pullrequest WHERE number > %s
"""


def all_due(scale: Scale) -> Iterator[Figure]:
    count, samples = scale.of(2000), scale.of(SAMPLES)
    with FakeGitHub() as github, rig() as portal:
        repo = github.create_repo(BASE)
        repo.allow_statuses()
        refs = [repo.open_pull(small_change()) for _ in range(2 * samples)]
        for number in range(count - len(refs)):
            repo.open_pull({f"{number}.txt": "one\n"})
        flags = ("--team", "web", "--role", "approver", "--host-login", "lead")
        lead = portal.lead = portal.stack.api(portal.stack.add_user("lead", *flags).token, limits=LIMITS)
        connect(portal.stack, repo, "web", "--mode", "on-request", "--gate", "off")
        portal.database.execute(STORE_AS_EXAMINED, [len(refs)])
        portal.stack.run("repo", "set", repo.name, "--gate", "findings")

        def wait_for_gates() -> None:
            seconds_until(lambda: not portal.value(DUE), time.perf_counter(), patience=3 * PATIENCE)

        def shows(state: str, sha: str) -> bool:
            shown = repo.statuses(sha)
            return all(context in shown and shown[context].state == state for context in CONTEXTS)

        def sign(review: str, sha: str, verdict: str, state: str) -> float:
            began = time.perf_counter()
            lead.post(f"reviews/{review}/sign/", json={"verdict": verdict}).raise_for_status()
            return seconds_until(lambda: shows(state, sha), began)

        def sample() -> float:
            time.sleep(PAUSE_SECONDS)
            review, sha = approved.pop()
            assert shows("success", sha), "The gate was shut already."
            return sign(review, sha, "request_changes", "failure")

        wait_for_gates()
        approved = [(lead.request_review(repo.name, number=ref.number), repo.head(ref)) for ref in refs]
        for review, sha in approved:
            portal.finish(review)
            sign(review, sha, "approve", "success")
        portal.wait_until_idle()
        wait_for_gates()
        alone = statistics.mean(sample() for _ in range(samples))

        # The hardest case: every other gate is open on the host, and has to be shut too.
        portal.stack.run("repo", "set", repo.name, "--gate", "sign-off")
        began = time.perf_counter()
        beside = statistics.mean(sample() for _ in range(samples))
        still_due = portal.value(DUE)
        wait_for_gates()
        drained = time.perf_counter() - began
    yield Figure("A request for changes, until the host shows both statuses, alone", 1000 * alone, "ms")
    yield Figure(f"  with {count:,} gates due, against alone", beside / alone, "×", 2)
    yield Figure("Gates still due by then", still_due)
    yield Figure("Until all are written", drained, "s")
