"""Checks that a release's rows say what the log does, and that its verdict follows. Uses no database."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

from reviews.audit.formats import Unproven

Data = Mapping[str, Any]
Entries = Callable[[int, str], Data]  # Gives a proven entry by its number. The text says what it is wanted for.

DECIDED = "approval.decided"
ERASED = "[erased]"
NOT_ON_RECORD = {
    "outcome": "unknown",
    "approved_by": [],
    "is_exception": True,
    "is_resolved": False,
    "passes": False,
    "closure": None,
}


def approves(entry: Data) -> bool:
    """Whether an `approval.decided` entry signs the verdict "approve"."""
    verdicts = (each for each in entry["facts"]["decisions"] if each["tool"] == "submit_verdict")
    return any(each["type"] == "approve" and each["details"]["verdict"] == "approve" for each in verdicts)


def displaced_after(start: str, line: Sequence[str]) -> Sequence[str]:
    return line[line.index(start) + 1 :] if start in line else line


class RowCheck:
    def __init__(self, entries: Entries, repository_id: int) -> None:
        self._entries, self._repository_id = entries, repository_id
        self._displaced: dict[str, Sequence[str]] = {}
        self.unverified: list[str] = []

    def check(self, release: Data, *, end: str, base: str) -> None:
        """`base` is the first parent of the oldest commit."""
        rows = release["results"]
        _check_chain(rows, end, base)
        for row in (*rows, *release["displaced"]):
            self._check_row(row)
        for event in release["branch_events"]:
            what = f"the event in entry {event['entry']}"
            entry = self._entry(event["entry"], what, event["type"])
            _compare(what, event, {name: entry[name] for name in ("time", "facts")})
        is_clear = not release["obstacles"]
        if is_clear and (obstacle := next(self._obstacles(release), None)):
            raise Unproven(f"The release lists no obstacle, but {obstacle}.")
        verdict = {
            "count": len(rows),
            "passed": is_clear and all(row["passes"] for row in rows),
            "all_approved": is_clear and all(row["outcome"] == "signed" for row in rows),
        }
        if wrong := [name for name, value in verdict.items() if release[name] != value]:
            raise Unproven(f"The release's `{wrong[0]}` does not follow from its rows.")

    def _obstacles(self, release: Data) -> Iterator[str]:
        listed = {row["commit"]: row for row in release["displaced"]}
        for last in {row["landed_as"]: row for row in reversed(release["results"])}.values():
            is_explained = last["closure"] and last["closure"]["how"] == "explained"
            if last["passes"] and last["commit"] != last["landed_as"] and not is_explained:
                yield f"{last['commit'][:12]} is part-way through a change"
        landings = {row["landed_as"] for row in release["results"]} & self._displaced.keys()
        moved = {sha for each in landings for sha in displaced_after(release["start"], self._displaced[each])}
        for sha in sorted(moved & listed.keys()):
            if not listed[sha]["passes"]:
                yield f"it holds {sha[:12]}, an open exception"
        if unlisted := moved - listed.keys():
            self.unverified.append(f"commits that a fast-forward displaced, with no receipt ({len(unlisted):,}).")

    def _entry(self, seq: int, what: str, *types: str) -> Data:
        entry = self._entries(seq, what)
        if entry["type"] not in types or entry.get("repository_id") != self._repository_id:
            raise Unproven(f"Entry {seq} is cited for {what}, but is about something else.", seq)
        return entry

    def _check_row(self, row: Data) -> None:
        what, evidence = f"commit {row['commit'][:12]}", row["evidence"]
        if "recorded" not in evidence:
            if row["outcome"] != "unknown":
                raise Unproven(f"The log has no entry for {what}, though its row says {row['outcome']}.")
            return _compare(what, row, NOT_ON_RECORD)
        entry = self._entry(evidence["recorded"], what, "commit.recorded")
        facts, is_resolved = entry["facts"], row["closure"] is not None
        # Only the last commit of a merge or a push states what they all share.
        shared = self._entry(evidence.get("landed", entry["seq"]), what, "commit.recorded")["facts"]
        if shared["commit"] != facts["landed_as"]:
            raise Unproven(f"The row of {what} does not cite the commit that it landed with.")
        same = ("commit", "parent", "author", "branch", "landed_as", "approved_by", "pushed_by", "ci")
        logged = {name: facts[name] for name in same} | {
            "outcome": facts["stood"],
            "number": entry.get("pull"),
            "contributors": shared["contributors"],
            "issues": shared["issues"],
            "is_exception": facts["exception"],
            "is_resolved": is_resolved,
            "passes": is_resolved or not facts["exception"],
        }
        _compare(what, row, logged)
        if len({datetime.fromisoformat(each["committed_at"]).replace(microsecond=0) for each in (row, facts)}) > 1:
            raise _disagrees(what, "committed_at")
        if not _is_text(row["subject"], evidence.get("subject_salt"), facts["subject"]):
            raise _disagrees(what, "subject")
        self._displaced[facts["landed_as"]] = shared["displaced"]
        if facts["merge"] is not None:
            self._check_merge(row, facts["merge"], what)
        if is_resolved:
            self._check_closure(row, what)
        return None

    def _check_merge(self, row: Data, merge_id: int, what: str) -> None:
        evidence = row["evidence"]
        if "merged" not in evidence:
            raise Unproven(f"The log has no entry for the merge of {what}.")
        entry = self._entry(evidence["merged"], f"the merge of {what}", "pull.merged")
        facts = entry["facts"]
        if facts["id"] != merge_id:
            raise Unproven(f"The row of {what} cites another merge.")
        if row["outcome"] != "altered":
            _compare(what, row, {"outcome": facts["stood"], "approved_by": facts.get("approved_by") or []})
        approvals = (self._entry(seq, f"an approval of {what}", DECIDED) for seq in evidence.get("approvals", ()))
        approvers = {each["actor"] for each in approvals if approves(each) and each.get("pull") == row["number"]}
        if unproven := [name for name in row["approved_by"] if name not in approvers]:
            raise Unproven(f"No decision shows that {unproven[0]} approved {what}.")

    def _check_closure(self, row: Data, what: str) -> None:
        evidence, closure, what = row["evidence"], row["closure"], f"the closure of {what}"
        if "closed" not in evidence:
            raise Unproven(f"The log has no entry for {what}.")
        facts = self._entry(evidence["closed"], what, "exception.closed", "exception.explained")["facts"]
        if facts["commit"] != row["landed_as"]:
            raise Unproven(f"Entry {evidence['closed']} is cited for {what}, but closes another exception.")
        logged = {"how": facts["how"], "closed_by": facts["closed_by"], "is_independent": facts["independent"]}
        _compare(what, closure, logged)
        if not _is_text(closure["reason"], evidence.get("reason_salt"), facts["reason"]):
            raise _disagrees(what, "reason")
        grounds = [self._entry(seq, what, DECIDED, "pull.overridden") for seq in evidence.get("closed_on", ())]
        decisions = {one["id"] for each in grounds for one in each["facts"].get("decisions", ())}
        if not decisions.issuperset(facts.get("decisions", ())):
            raise Unproven(f"A decision behind {what} is missing.")


def _check_chain(rows: Sequence[Data], end: str, base: str) -> None:
    expected = end
    for row in rows:
        if row["commit"] != expected:
            found = f"in its place is {row['commit'][:12]}"
            raise Unproven(f"The row of commit {expected[:12]} is missing, altered or out of order: {found}.")
        expected = row["parent"]
    if expected != base or not rows:
        raise Unproven(f"The row of commit {expected[:12]} is missing: the rows end before the start of the range.")


def _compare(what: str, said: Data, logged: Data) -> None:
    for name, value in logged.items():
        if said[name] != value:
            raise _disagrees(what, name)


def _disagrees(what: str, name: str) -> Unproven:
    return Unproven(f"The row of {what} does not say what the log does: its `{name}` differs.")


def _is_text(body: str, salt: str | None, digest: str | None) -> bool:
    if digest is None or salt is None:
        return body == (ERASED if digest else "")
    return len(salt) == 32 and sha256(bytes.fromhex(salt) + body.encode()).hexdigest() == digest
