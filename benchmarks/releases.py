"""How the cost of recording a range, asking about it and writing it out grows with its length."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.figures import Figure
from benchmarks.rig import Rig, rig
from benchmarks.scale import Scale
from tests.support.git_repo import GitRepo

GROWTH = 12
REPEATS = 3
# Each commit is recorded by itself, as squashed merges are. That costs most, and a long run is otherwise kept together.
RECORD = """
import time
from reviews.releases import arrivals, following
from reviews.repositories.models import Repository
arrivals.MAX_APART, began = 10**9, time.perf_counter()
following.look(Repository.objects.get())
print(time.perf_counter() - began)
"""


def _push(repository: GitRepo, count: int) -> str:
    """Each commit changes one of a hundred files."""
    script = bytearray(b"reset refs/heads/main\nfrom %s\n" % repository.tip("main").encode())
    for number in range(count):
        message, text = b"Change %d, which fixes #%d" % (number, number + 1), b"%d of %d\n" % (number, count)
        script += b"commit refs/heads/main\ncommitter author <author@example.invalid> %d +0000\n" % time.time()
        script += b"data %d\n%s\nM 100644 inline %d.txt\ndata %d\n%s\n" % (
            len(message),
            message,
            number % 100,
            len(text),
            text,
        )
    repository.run("fast-import", "--quiet", stdin=bytes(script))
    return repository.tip("main")


def _seconds(act: Callable[[], object], repeats: int = 1) -> float:
    def once() -> float:
        began = time.perf_counter()
        act()
        return time.perf_counter() - began

    return min(once() for _ in range(repeats))


def _read_every_page(portal: Rig, start: str, end: str, count: int) -> None:
    page = portal.lead.read("audit/commits/", **{"repository": "app", "from": start, "to": end})
    read = len(page["results"])
    while page["next"]:
        page = portal.lead.get(page["next"]).raise_for_status().json()
        read += len(page["results"])
    assert read == count, f"The range had {read} commits."


def ranges(scale: Scale) -> Iterator[Figure]:
    many = scale.of(10_000, least=100)
    few = many // 10
    with rig(started=False) as portal:
        stack, repository = portal.stack, GitRepo(portal.stack.directory / "app", bare=True)
        stack.start("web")
        assert portal.lead
        stack.run("repo", "add", repository.url, "--team", "web", "--mode", "on-request")
        start, ends, recording = repository.tip("main"), {}, {}
        for count, more in ((few, few), (many, many - few)):
            ends[count] = _push(repository, more)
            seconds, errors = stack.popen("shell", "-v", "0", "-c", RECORD).communicate()
            assert seconds, errors
            recording[count] = recording.get(few, 0) + float(seconds)
        portal.database.execute("ANALYZE")

        def ask(count: int) -> object:
            return portal.lead.read("audit/commits/", **{"repository": "app", "from": start, "to": ends[count]})

        def write(count: int) -> None:
            done = stack.run("release", "app", f"{start}..{ends[count]}", "--out", f"out-{count}", check=False)
            assert (stack.directory / f"out-{count}" / "attestation.sigstore.json").exists(), done.stderr

        acts: dict[str, Callable[[int], object]] = {
            "Asking the API whether they pass": ask,
            "Reading every page of its answer": lambda count: _read_every_page(portal, start, ends[count], count),
            "`release --out`, start-up included": write,
            "Verifying that folder, start-up included": lambda count: stack.run("audit", "verify", f"out-{count}"),
        }
        yield Figure(f"Catching up on {many:,} commits", recording[many], "s")
        yield Figure(f"  against {few:,}", recording[many] / recording[few], "×", GROWTH)
        for name, act in acts.items():
            short, long = (_seconds(partial(act, count), REPEATS) for count in (few, many))
            yield Figure(name, long, "s")
            yield Figure(f"  against {few:,}", long / short, "×", GROWTH)
