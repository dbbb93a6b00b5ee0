"""Words the entries of the record: branches, commits, exceptions and releases."""

from collections.abc import Callable

from reviews.audit import branch_words
from reviews.audit.branch_words import Facts, short
from reviews.audit.events import Event
from reviews.releases.models import ALTERED, DIRECT_PUSH, OUTCOMES, Closure
from reviews.text import counted


def _recorded(facts: Facts) -> str:
    stood, who = facts["stood"], f" by {facts['pushed_by']}" if facts["pushed_by"] else ""
    way = "a direct push" if stood == DIRECT_PUSH else "a merge"
    sentences = [f"{short(facts['commit'])} “{facts['subject']}” reached {facts['branch']} in {way}{who}."]
    if stood == ALTERED:
        sentences.append("What landed is not the change that was reviewed.")
    elif facts["approved_by"]:
        sentences.append(f"It was approved by {', '.join(facts['approved_by'])}.")
    elif stood != DIRECT_PUSH:
        sentences.append(f"Its outcome is “{OUTCOMES.get(stood, stood)}”.")
    return " ".join([*sentences, "It is an exception."] if facts["exception"] else sentences)


def _closed(facts: Facts) -> str:
    who, what = ", ".join(facts["closed_by"]), f"{short(facts['commit'])} on {facts['branch']}"
    deed = {
        Closure.How.REVIEWED: f"was approved after the fact by {who}.",
        Closure.How.EXPLAINED: f"was explained by {who}:",
        Closure.How.OVERRIDDEN: f"was explained by {who}, who let it through:",
        Closure.How.MERGED: f"was no direct push. The host reported it late as a merge that {who} approved.",
    }[facts["how"]]
    reason = f" “{facts['reason']}”" if facts["reason"] else ""
    caveat = "" if facts["independent"] else " They are not known to be independent of the change."
    return f"The exception {what} {deed}{reason}{caveat}"


def _attested(facts: Facts) -> str:
    start = f" after {short(facts['start'])}" if facts["start"] else ""
    result = "passed" if facts["passed"] else "did not pass"
    return f"The release of {counted(facts['commits'], 'commit')}{start} up to {short(facts['commit'])} {result}."


SENTENCES: dict[str, Callable[[Facts], str]] = {
    **branch_words.SENTENCES,
    Event.COMMIT_RECORDED: _recorded,
    Event.EXCEPTION_CLOSED: _closed,
    Event.EXCEPTION_EXPLAINED: _closed,
    Event.RELEASE_ATTESTED: _attested,
}
