"""Words the entries about a recorded branch, for pages, reports and notices."""

from collections.abc import Callable, Mapping
from typing import Any

from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.text import counted

Facts = Mapping[str, Any]


def short(commit: str) -> str:
    return commit[:8]


def _begun(facts: Facts) -> str:
    after = f" after {short(facts['commit'])}" if facts["commit"] else ""
    return f"Every commit that reaches {facts['branch']}{after} goes on record."


def _force_pushed(facts: Facts) -> str:
    who = f" by {facts['pushed_by']}" if facts["pushed_by"] else ""
    lost = "It is not known how many commits" if facts["dropped"] is None else counted(facts["dropped"], "commit")
    move = f"from {short(facts['before'])} to {short(facts['commit'])}"
    return f"The branch {facts['branch']} was force-pushed{who}, {move}. {lost} left it."


def _deleted(facts: Facts) -> str:
    return f"The branch {facts['branch']} was deleted. It stood at {short(facts['commit'])}."


def _enforcement(facts: Facts) -> str:
    status = f"the gate's status on {facts['branch']}"
    if facts["enforced"]:
        return f"The host requires {status}."
    if facts["enforced"] is None:
        return f"It is {'no longer' if facts['before'] else 'not'} known whether the host requires {status}."
    verb = "no longer requires" if facts["before"] else "does not require"
    return f"The host {verb} {status}, so the gate holds no merge there."


SENTENCES: dict[str, Callable[[Facts], str]] = {
    Event.RECORD_BEGUN: _begun,
    Event.BRANCH_FORCE_PUSHED: _force_pushed,
    Event.BRANCH_DELETED: _deleted,
    Event.ENFORCEMENT_CHANGED: _enforcement,
}


def branch_event(entry: Entry) -> str:
    """Empty for an entry that was altered and cannot be read."""
    return SENTENCES[entry.type](entry.facts) if entry.facts else ""
