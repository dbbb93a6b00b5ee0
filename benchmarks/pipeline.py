"""Reviews on their way from a request to a post."""

import random
import statistics
import threading
import time
from collections.abc import Callable, Iterator

from benchmarks import counting, usage
from benchmarks.bare import bare_cycle
from benchmarks.figures import Figure, p95_ms
from benchmarks.rig import (
    PATIENCE,
    WORKERS,
    Rig,
    comment_and_finish,
    python_source,
    read_then_comment,
    rig,
    together,
)
from benchmarks.scale import Scale
from tests.support.model_server import Conversation, Reply, slowly
from tests.support.stack import wait_for

MODEL_SECONDS = 2
DRAFTS_THREADS = 50
ROUND = 10
TRANSACTION = ("BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE")
STORED = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
"""
CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"


def small(scale: Scale) -> Iterator[Figure]:
    count = scale.of(60)
    with counting.process_log() as (variables, started), rig(**variables) as portal:
        portal.model.script = comment_and_finish
        portal.warm_up()
        branches, more = portal.branches(count), portal.branches(count)
        portal.wait_until_idle()
        portal.database.execute("VACUUM FULL")
        stored_before = portal.value(STORED)
        bare, each, cpu = _in_turn(portal, branches)

        began = time.perf_counter()
        together(portal.finish, together(portal.request, more))
        portal.wait_until_idle()
        at_once = (time.perf_counter() - began) / count
        notes = portal.repository.git("notes", "--ref=countersign", "list").splitlines()
        assert len(notes) == portal.value("SELECT count(*) FROM pulls_review"), "A review did not reach git."

        unvacuumed = portal.value(STORED)
        portal.database.execute("VACUUM FULL")
        stored = portal.value(STORED)
        statements, processes = _work_for_each(portal, started)
    yield Figure("SQL statements for each", len(statements), at_most=110)
    yield Figure("  of which begin or end a transaction", sum(each.startswith(TRANSACTION) for each in statements))
    yield Figure("Processes started for each", len(processes), at_most=8)
    yield Figure("Bare graph, each", 1000 * bare, "ms")
    yield Figure(f"{count} one after another, each", 1000 * each, "ms")
    yield Figure("  against the bare graph", each / bare, "×")
    for name, seconds in cpu.items():
        yield Figure(f"  CPU for each, {name}", 1000 * seconds, "ms")
    yield Figure(f"{count} at once, wall time divided by {count}", 1000 * at_once, "ms")
    yield Figure("  against the bare graph", at_once / bare, "×", 5.5)
    yield Figure("Stored for each, with indexes", (stored - stored_before) / count / 2000, "KB", 30)
    yield Figure("  before vacuum reclaims its checkpoints", (unvacuumed - stored_before) / count / 2000, "KB")


def _work_for_each(portal: Rig, started: Callable[[], list[str]]) -> tuple[list[str], list[str]]:
    """The statements and the processes of the median review of five."""
    portal.stack.parts["scheduler"].stop()  # Its work goes by the clock, whether or not there is a review.
    statements, processes = [], []
    with counting.statement_log(portal) as made:
        for branch in portal.branches(5):
            statements_before, processes_before = len(made()), len(started())
            portal.finish(portal.request(branch))
            portal.wait_until_idle()
            time.sleep(0.2)  # The posts worker has yet to let go of its lock.
            statements.append(made()[statements_before:])
            processes.append(started()[processes_before:])
    return sorted(statements, key=len)[2], sorted(processes, key=len)[2]


def _in_turn(portal: Rig, branches: list[str]) -> tuple[float, float, dict[str, float]]:
    """Mean seconds for the bare graph and for the portal, which take turns so that noise falls on both alike."""
    cpu = dict.fromkeys(("web", "drafts", "posts", "postgres"), 0.0)
    bare, total = [], 0.0
    with bare_cycle(portal.stack.database_url, portal.repository.git("diff", "main", branches[0])) as cycle:
        for _ in range(5):
            cycle()
        for start in range(0, len(branches), ROUND):
            before = {name: usage.cpu_seconds(portal.stack.pid(name)) for name in cpu}
            began = time.perf_counter()
            for branch in branches[start : start + ROUND]:
                portal.finish(portal.request(branch))
            portal.wait_until_idle()
            total += time.perf_counter() - began
            for name in cpu:
                cpu[name] += (usage.cpu_seconds(portal.stack.pid(name)) - before[name]) / len(branches)
            bare += [cycle() for _ in range(ROUND)]
    return statistics.mean(bare), total / len(branches), cpu


def decision(scale: Scale) -> Iterator[Figure]:
    samples, queued = scale.of(40), scale.of(200)
    slow = min(queued, DRAFTS_THREADS)
    answering, chance = threading.Event(), random.Random(0)
    held: list[Conversation] = []

    def when_let_go(talk: Conversation) -> Reply:
        held.append(talk)
        answering.wait(PATIENCE)
        return slowly(read_then_comment, MODEL_SECONDS * chance.uniform(0.5, 1.5))(talk)

    with rig() as portal:
        portal.warm_up()
        waiting = together(portal.request, portal.branches(3 * samples))
        portal.wait_for(waiting, "waiting")
        drafting = []

        def sample() -> float:
            time.sleep(0.05)  # Lets the last post's follow-up end.
            drafting.append(portal.value("SELECT count(*) FROM pulls_review WHERE status = 'drafting'"))
            return portal.approve(waiting.pop())

        idle = p95_ms([sample() for _ in range(samples)])
        portal.model.script = when_let_go
        try:
            together(portal.request, portal.branches(queued))  # The queue keeps every thread drafting.
            wait_for(lambda: len(held) >= slow, "the drafts to reach the model")
            blocked = p95_ms([sample() for _ in range(samples)])
        finally:
            answering.set()
        time.sleep(MODEL_SECONDS)
        drafting.clear()
        busy = p95_ms([sample() for _ in range(samples)])
    yield Figure("Idle, p95", idle, "ms")
    yield Figure(f"While {slow} drafts wait on a model that does not answer, p95", blocked, "ms", 1000)
    yield Figure("  against idle", blocked / idle, "×", 2)
    yield Figure(f"While {slow} drafts run and are replaced, at {MODEL_SECONDS} s a call, p95", busy, "ms", 1000)
    yield Figure("  against idle", busy / idle, "×", 2)
    yield Figure("  drafts running meanwhile, mean", statistics.mean(drafting))


def burst(scale: Scale) -> Iterator[Figure]:
    count = scale.of(200)
    with rig() as portal:
        portal.warm_up()
        branches = portal.branches(count)
        portal.model.script = slowly(read_then_comment, MODEL_SECONDS)
        connections = []
        began = time.perf_counter()
        reviews = together(portal.request, branches, clients=50)
        portal.wait_for(reviews, "waiting", lambda: connections.append(portal.value(CONNECTIONS)))
        seconds = time.perf_counter() - began
        memory = sum(usage.peak_mb(portal.stack.pid(name)) for name in WORKERS)
    yield Figure(f"Until all {count} wait for a person, at {MODEL_SECONDS} s a call", seconds, "s", 60)
    yield Figure("Peak memory of the three workers, added up", memory, "MB", 700)
    yield Figure("Most connections to PostgreSQL", max(connections), at_most=100)


def large(scale: Scale) -> Iterator[Figure]:
    fewer = scale.of(300)
    with rig() as portal:
        portal.warm_up()
        portal.database.execute("UPDATE pulls_repository SET budget_chars = 20000000")
        before, after = _draft(portal, fewer), _draft(portal, 10 * fewer)
        memory = usage.peak_mb(portal.stack.pid("drafts"))
    yield Figure(f"{fewer:,} files", before, "s")
    yield Figure(f"{10 * fewer:,} files", after, "s")
    yield Figure("  against a tenth of them", after / before, "×", 12)
    yield Figure("Peak memory of the drafts worker", memory, "MB", 500)


def _draft(portal: Rig, count: int) -> float:
    files = {f"part_{n % 30}/file_{n}.py": python_source(range(40), f"file_{n:04}") for n in range(count)}
    branch = portal.repository.open_pull(files).head_ref
    began = time.perf_counter()
    review = portal.request(branch)
    portal.wait_for([review], "waiting")
    seconds = time.perf_counter() - began
    read = sum(file["reviewed"] for file in portal.lead.read(f"reviews/{review}/")["coverage"])
    assert read == count, f"The model was given only {read} of {count} files."
    return seconds
