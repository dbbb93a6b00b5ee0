"""What a reader of the requirements should also know. Pages, the API and the command say it in the same words."""

from collections.abc import Iterator

from reviews.pulls.gate.state import GateState
from reviews.text import listed

MAX_PATHS_NAMED = 10


def notes_on(state: GateState) -> list[str]:
    return list(_notes(state))


def _notes(state: GateState) -> Iterator[str]:
    if source := state.carried_from:
        onto = f" on {source.base_ref}" if source.base_ref not in ("", state.pull.base_ref) else ""
        yield f"The approval was carried from {source.head_sha[:8]}{onto}: a replay shows that the change is the same."
    if (revision := state.revision) is None:
        return
    if revision.replay_gap and not state.is_approved:
        paths = revision.uncompared
        files = f" These files could not be compared: {listed(paths, most=MAX_PATHS_NAMED)}." if paths else ""
        yield f"An earlier approval was not carried. {revision.replay_gap}{files}"
    if revision.contributors_gap:
        yield f"Some contributors may not be known. {revision.contributors_gap}"
