"""Compares stored proposals, decisions, overrides, merges, commits and closures with the log, in both directions."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from reviews.approvals.ceremony import fingerprint_in
from reviews.approvals.evidence import decision_facts, proposal_facts
from reviews.approvals.models import Decision, Proposal
from reviews.approvals.state import digest_of
from reviews.audit import log, tree
from reviews.audit.events import Event
from reviews.audit.formats import Unproven
from reviews.audit.models import Entry
from reviews.gate.merges import merge_facts
from reviews.gate.models import Override
from reviews.pulls.models import Merge
from reviews.releases.facts import closure_facts, commit_facts
from reviews.releases.models import Closure, LandedCommit, Landing

CLOCK_SLACK = timedelta(minutes=10)  # A decision is stamped before its transaction reaches the log's lock.
LANDING_SLACK = timedelta(days=1)  # A landing is stamped before git and the host are asked about it.

OPENINGS = (Event.APPROVAL_OPENED, Event.APPROVAL_UNASKED)
Compared = Callable[[Entry, dict[str, Any], Any], dict[str, tuple[Any, Any]]]  # Name -> logged, stored.


def check_stored_decisions(start: int = 0, counts: dict[str, int] | None = None) -> int:
    """Checks the rows that the entries from `start` on record, and that no table has more rows than are logged.

    `counts` gives, by noun, the rows that earlier entries record, and is brought up to date.
    """
    counts = {} if counts is None else counts
    entries = Entry.objects.filter(seq__gte=start).defer("words", "leaf")
    decisions = Decision.objects.select_related("proposal__approval", "proposal__draft", "final", "message")
    proposals = Proposal.objects.select_related("draft", "supersedes")
    proposed = entries.filter(type__in=[*OPENINGS, Event.APPROVAL_CHANGED])
    decided, overridden = entries.filter(type=Event.APPROVAL_DECIDED), entries.filter(type=Event.GATE_OVERRIDDEN)
    _Table("decision", decisions, "proposal__approval_id", decided, _decision).check(counts)
    _Table("proposal", proposals, "approval_id", proposed, _proposal).check(counts)
    _check_each("override", Override.objects.select_related("pull"), overridden, _override, counts)
    _check_each("merge", Merge.objects.all(), entries.filter(type=Event.PULL_MERGED), _merge, counts)
    commits = LandedCommit.objects.select_related("landing__pull", "landing__merge")
    _check_each("commit", commits, entries.filter(type=Event.COMMIT_RECORDED), _commit, counts)
    _check_landings()
    closed = entries.filter(type__in=[Event.EXCEPTION_CLOSED, Event.EXCEPTION_EXPLAINED])
    _check_each("closure", Closure.objects.select_related("landing"), closed, _closure, counts)
    return counts["decision"]


def _side_by_side(logged: dict[str, Any], stored: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    stored = log.as_logged(stored)
    return {name: (logged.get(name), stored.get(name)) for name in logged | stored}


def _is_of_its_time(entry: Entry, stored: datetime, slack: timedelta = CLOCK_SLACK) -> bool:
    return abs(datetime.fromisoformat(entry.data.get("clock", entry.data["time"])) - stored) < slack


def _decision(entry: Entry, logged: dict[str, Any], row: Decision) -> dict[str, tuple[Any, Any]]:
    return _side_by_side(logged, decision_facts(row)) | {
        "person": ((entry.data["actor"], entry.data.get("actor_id")), (row.decided_by, row.user_id)),
        "role": (entry.data.get("role"), row.role),
        "passkey": (fingerprint_in(entry.facts), row.passkey),
        "digest": (entry.facts["digest"], row.digest),
        "approval": (entry.approval, str(row.proposal.approval_id)),
        "commit": (entry.facts["commit"], row.proposal.approval.subject),
        "time": (True, _is_of_its_time(entry, row.created_at)),
    }


def _proposal(entry: Entry, logged: dict[str, Any], row: Proposal) -> dict[str, tuple[Any, Any]]:
    return _side_by_side(logged, proposal_facts(row)) | {"approval": (entry.approval, str(row.approval_id))}


def _override(entry: Entry, logged: dict[str, Any], row: Override) -> dict[str, tuple[Any, Any]]:
    return {
        "pull request": ((entry.repository_id, entry.pull), (row.pull.repository_id, row.pull.number)),
        "commit": (logged["commit"], row.head_sha),
        "passkey": (fingerprint_in(entry.facts), row.passkey),
        "base": (logged["base"], row.base_ref),
        "person": ((entry.data["actor"], entry.data.get("actor_id")), (row.decided_by, row.user_id)),
        "reason": (logged["reason"], row.reason_id),
        "time": (True, _is_of_its_time(entry, row.created_at)),
    }


def _merge(entry: Entry, logged: dict[str, Any], row: Merge) -> dict[str, tuple[Any, Any]]:
    stored = merge_facts(row)
    return _side_by_side({name: logged.get(name) for name in stored}, stored) | {
        "pull request": ((entry.repository_id, entry.pull), (row.repository_id, row.number)),
        "review": (entry.review or "", str(row.review_id or "")),
    }


def _commit(entry: Entry, logged: dict[str, Any], row: LandedCommit) -> dict[str, tuple[Any, Any]]:
    landing = row.landing
    return _side_by_side(logged, commit_facts(row) | {"subject": row.subject_id}) | {
        "repository": (entry.repository_id, row.repository_id),
        "pull request": ((entry.repository_id, entry.pull), (landing.repository_id, landing.number)),
        "where it is reviewed": (True, _is_reviewed_as_itself(landing)),
        "time": (True, _is_of_its_time(entry, landing.recorded_at, LANDING_SLACK)),
    }


def _is_reviewed_as_itself(landing: Landing) -> bool:
    """Otherwise the approval of some other change could close the exception."""
    if not (pull := landing.pull):
        return not landing.is_exception
    is_stand_in = (pull.repository_id, pull.landed_as) == (landing.repository_id, landing.head_sha)
    return is_stand_in or bool(landing.merge and landing.merge.pull_id == pull.pk)


def _check_landings() -> None:
    """A landing has no entry of its own, so it must begin and end where its commits do."""
    own = LandedCommit.objects.filter(landing=OuterRef("pk"))
    landings = Landing.objects.order_by("pk").values_list("pk", flat=True)
    if (stray := landings.exclude(Exists(own.filter(sha=OuterRef("head_sha")))).first()) is not None:
        raise Unproven(f"The stored landing {stray} has no entry in the log.")
    begins = Exists(own.filter(parent=OuterRef("base_sha"))) & ~Exists(own.filter(sha=OuterRef("base_sha")))
    if (stray := landings.exclude(begins).first()) is not None:
        raise Unproven(f"The stored landing {stray} was altered: base.")


def _closure(entry: Entry, logged: dict[str, Any], row: Closure) -> dict[str, tuple[Any, Any]]:
    stored = closure_facts(row) | {"reason": row.reason_id}
    is_explained = entry.type == Event.EXCEPTION_EXPLAINED
    return _side_by_side({name: logged.get(name) for name in stored}, stored) | {
        "repository": (entry.repository_id, row.landing.repository_id),
        "person": (entry.data.get("actor_id"), row.user_id if is_explained else None),
        "passkey": (fingerprint_in(entry.facts), row.passkey),
        "review": (entry.review or "", str(row.review_id or "")),
        "time": (True, _is_of_its_time(entry, row.closed_at)),
    }


def _compare(noun: str, compared: Compared, entry: Entry, item: dict[str, Any], row: Any) -> None:
    which = f"The stored {noun} {item['id']}, which entry {entry.seq} records,"
    if row is None:
        raise Unproven(f"{which} was deleted.", entry.seq)
    if wrong := [name for name, (logged, stored) in compared(entry, item, row).items() if logged != stored]:
        raise Unproven(f"{which} was altered: {', '.join(wrong)}.", entry.seq)


def _check_each(
    noun: str, rows: QuerySet[Any], entries: QuerySet[Entry], compared: Compared, counts: dict[str, int]
) -> None:
    """Checks a table that has one entry for each row."""
    logged: set[Any] = set()
    for batch in tree.in_batches(entries):
        stored = rows.in_bulk([entry.facts["id"] for entry in batch])
        for entry in batch:
            _compare(noun, compared, entry, entry.facts, stored.get(entry.facts["id"]))
        logged |= stored.keys()
    counts[noun] = counts.get(noun, 0) + len(logged)
    if counts[noun] != rows.count():
        unlogged = set(rows.values_list("pk", flat=True)) - logged
        raise Unproven(f"The stored {noun} {min(unlogged, default='')} has no entry in the log.")


class _Table:
    """Checks a table whose rows are logged in lists, several to an entry."""

    def __init__(
        self, noun: str, rows: QuerySet[Any], approval: str, entries: QuerySet[Entry], compared: Compared
    ) -> None:
        self.noun, self.rows, self.approval, self.compared = noun, rows, approval, compared
        self.entries = entries

    def logged(self, entries: Any) -> Iterator[tuple[Entry, dict[str, Any]]]:
        return ((entry, item) for entry in entries for item in entry.facts.get(f"{self.noun}s", ()))

    def check(self, counts: dict[str, int]) -> None:
        count = counts.get(self.noun, 0)
        for batch in tree.in_batches(self.entries, size=128):
            logged = list(self.logged(batch))
            stored = {str(row.pk): row for row in self.rows.filter(pk__in=[item["id"] for _, item in logged])}
            for entry, item in logged:
                _compare(self.noun, self.compared, entry, item, stored.get(item["id"]))
            for entry in batch:
                if entry.type in OPENINGS:
                    _check_digest(entry, [stored[item["id"]] for item in entry.facts["proposals"]])
            count += len(logged)
        if count != self.rows.count():
            raise Unproven(f"The stored {self.noun} {self.unlogged()} has no entry in the log.")
        counts[self.noun] = count

    def unlogged(self) -> str:
        for batch in tree.in_batches(self.rows.values_list("id", self.approval, named=True), key="id"):
            entries = self.entries.filter(approval__in={str(approval) for _, approval in batch})
            if strays := {str(key) for key, _ in batch} - {item["id"] for _, item in self.logged(entries)}:
                return min(strays)
        raise Unproven(f"The log records one {self.noun} twice.")


def _check_digest(entry: Entry, proposals: list[Proposal]) -> None:
    """Checks the proposals' paths and lines, which the opening entry holds only through its digest."""
    if digest_of(entry.facts["commit"], proposals) != entry.facts["digest"]:
        raise Unproven(f"A stored proposal that entry {entry.seq} records was altered: details.", entry.seq)
