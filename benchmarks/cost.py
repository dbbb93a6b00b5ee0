"""What the model is sent. These are counts, which do not depend on the machine."""

import json
import threading
from collections.abc import Iterator, Sequence

from agent.contract import PASSES
from benchmarks.figures import Figure
from benchmarks.rig import Rig, comment_and_finish, python_source, rig
from tests.support.model_server import Conversation, Reply
from tests.support.stack import wait_for

FILES = 20
ON_MAIN = "NOTES.md"
SIZES = {"40 lines": (1, 40), "320 lines": (2, 160), "3,200 lines": (FILES, 160)}  # Files, and the lines of each.


def cost() -> Iterator[Figure]:
    with rig() as portal:
        portal.model.script, portal.model.record = comment_and_finish, True
        yield Figure("Model calls for a small review", len(_sent_for(portal, portal.branches(1)[0])), at_most=1)
        yield from _pushes(portal, lines=160, target=15)
        # Every call holds the prompt and the tools, which are a larger share of a smaller change.
        yield from _pushes(portal, lines=64, target=None)
        yield from _depths(portal, "A standard")
        portal.stack.run("repo", "set", portal.repository.name, "--deep")
        yield from _depths(portal, "A deep")
        yield from _killed(portal)


def _new_files(count: int, lines: int) -> dict[str, str]:
    return {f"billing/part_{n}.py": python_source(range(lines // 4), f"part_{n}") for n in range(count)}


def _depths(portal: Rig, depth: str) -> Iterator[Figure]:
    for size, shape in SIZES.items():
        sent = _sent_for(portal, portal.repository.open_pull(_new_files(*shape)).head_ref)
        firsts = [talk for talk in sent if not talk.pass_name]
        yield Figure(f"{depth} review of {size}: calls", len(sent))
        yield Figure("  characters", _chars(sent))
        yield Figure(f"  in the {len(firsts)} of the first look", _chars(firsts))
        yield Figure("  share that a cache can serve", 100 * _repeated(sent, firsts) / _chars(sent), "%")


def _repeated(sent: Sequence[Conversation], firsts: Sequence[Conversation]) -> int:
    """The later passes' openings that are a whole request of the first look, which was answered before they began."""
    earlier = list(map(_as_cached, firsts))
    later = (_as_cached(talk) for talk in sent if talk.pass_name)
    return sum(len(first) for each in later for first in earlier if each.startswith(first))


def _killed(portal: Rig) -> Iterator[Figure]:
    """Kills the worker while one pass is at its second part, and every other look has finished."""
    is_dead, held = threading.Event(), list[Conversation]()

    def script(talk: Conversation) -> Reply:
        if talk.pass_name == "data" and "This is part 2 of 2" in talk.text and not held:
            held.append(talk)
            is_dead.wait(120)
        return comment_and_finish(talk)

    portal.model.script = script
    portal.model.requests.clear()
    review = portal.request(portal.repository.open_pull(_new_files(12, 160)).head_ref)
    saved = "SELECT count(*) FROM checkpoint_writes WHERE thread_id = %s AND channel = '__return__'"
    looks = 2 * (1 + len(PASSES))
    wait_for(lambda: held and portal.value(saved, review) == looks - 1, "every other look to be saved")
    portal.stack.parts["drafts"].kill()
    is_dead.set()
    before = len(_requests(portal))
    portal.stack.parts["drafts"].start()
    portal.wait_for([review], "waiting")
    repeated = [talk for talk in _requests(portal)[before:] if talk.messages != held[0].messages]
    yield Figure(
        f"Finished passes made again, of {before - 1}, after a deep review's worker is killed", len(repeated), at_most=0
    )


def _pushes(portal: Rig, lines: int, target: float | None) -> Iterator[Figure]:
    files = _new_files(FILES, lines)
    edited = {"billing/part_7.py": files["billing/part_7.py"].replace("* 8\n", "* 80\n")}
    repository = portal.repository
    pull = repository.open_pull(files)
    sent = _sent_for(portal, pull.head_ref)
    first, first_look = _chars(sent), _chars([talk for talk in sent if not talk.pass_name])
    repository.push(pull, edited)
    pushed = _chars(_sent_for(portal, pull.head_ref))
    repository.commit("main", {ON_MAIN: f"Merged beside {pull.head_ref}.\n"})
    repository.commit(pull.head_ref, files | edited, parent="main")
    yield Figure(f"Characters sent for {FILES} new files of {lines} lines", first)
    yield Figure("  after a push of one line", pushed)
    yield Figure("  against the first review", 100 * pushed / first, "%", target)
    yield Figure("  against its first look alone", 100 * pushed / first_look, "%")
    yield Figure("  model calls after a rebase that changes nothing", len(_sent_for(portal, pull.head_ref)), at_most=0)


def _sent_for(portal: Rig, branch: str) -> list[Conversation]:
    """The requests to the model for one review, which must end with drafts that wait for a lead."""
    portal.model.requests.clear()
    portal.wait_for([portal.request(branch)], "waiting")
    return _requests(portal)


def _requests(portal: Rig) -> list[Conversation]:
    """Without those for the pushes to main, which are reviewed after the fact whenever a poll finds them."""
    return [talk for talk in portal.model.requests if ON_MAIN not in talk.added_lines]


def _as_cached(talk: Conversation) -> str:
    """A request in the order in which a provider's cache reads it."""
    return json.dumps(talk.body["tools"]) + talk.text


def _chars(sent: Sequence[Conversation]) -> int:
    return sum(len(_as_cached(talk)) for talk in sent)
