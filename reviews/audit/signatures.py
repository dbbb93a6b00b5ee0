"""Checks the passkey signatures in a log or in one entry, against the log's keys and those that an auditor pinned.

Uses neither Django nor a database.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from reviews.audit.formats import Foreign, Unproven
from reviews.audit.passkeys import ENROLLED, KEY_EVENTS, MALFORMED, SIGNED_EVENTS, Keyring, signature_holds

HEADING = """\
# Pinned passkeys, for: countersign audit verify DIR --passkeys THIS_FILE
# Ask each person to confirm their fingerprints. Keep this file where the server's admins cannot reach.
#   key FINGERPRINT USER_ID NAME   This key is this person's.
#   team FIRST_ENTRY TEAM_ID NAME  From this entry on, every decision by a person in this team is signed.
"""
_KEY = re.compile(r"key\s+((?:[0-9a-f]{4}[ :-]?){7}[0-9a-f]{4})\s+([0-9]{1,19})\s+(\S+)", re.IGNORECASE)
_TEAM = re.compile(r"team\s+([0-9]{1,19})\s+([0-9]{1,19})\s+(.+)", re.IGNORECASE)
CHANGED = "approval.changed"
READ_EVENTS = (*KEY_EVENTS, *SIGNED_EVENTS, CHANGED)
CLOCK_SLACK = timedelta(hours=1)
MOST_LISTED = 10
Data = Mapping[str, Any]


@dataclass(frozen=True)
class PinnedKey:
    fingerprint: str
    user_id: int
    name: str

    def __str__(self) -> str:
        return f"key {self.fingerprint} {self.user_id} {self.name}"


@dataclass(frozen=True)
class PinnedTeam:
    first_entry: int
    team_id: int
    name: str

    def __str__(self) -> str:
        return f"team {self.first_entry} {self.team_id} {' '.join(self.name.split())}"


@dataclass
class Pins:
    keys: list[PinnedKey] = field(default_factory=list)
    teams: list[PinnedTeam] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str) -> "Pins":
        pins = cls()
        for number, line in enumerate(map(str.strip, text.lstrip("\ufeff").splitlines()), 1):
            if found := _KEY.fullmatch(line):
                pins.keys.append(PinnedKey(re.sub("[ :-]", "", found[1]).lower(), int(found[2]), found[3]))
            elif found := _TEAM.fullmatch(line):
                pins.teams.append(PinnedTeam(int(found[1]), int(found[2]), found[3]))
            elif line and not line.startswith("#"):
                raise Unproven(
                    f"Line {number} of the pinned passkeys should read "
                    "'key FINGERPRINT USER_ID NAME' or 'team FIRST_ENTRY TEAM_ID NAME'."
                )
        if not (pins.keys or pins.teams):
            raise Unproven("The file of pinned passkeys holds no key and no team.")
        return pins

    def __str__(self) -> str:
        return HEADING + "".join(f"{each}\n" for each in (*self.keys, *self.teams))


class Numbers:
    """Counts entries, and remembers the first few."""

    def __init__(self) -> None:
        self.count = 0
        self.first: list[int] = []

    def add(self, seq: int) -> None:
        self.count += 1
        self.first += [seq][: MOST_LISTED - len(self.first)]

    def __str__(self) -> str:
        more = f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else ""
        return f"{'entry' if self.count == 1 else 'entries'} {', '.join(map(str, self.first))}{more}"


class SignatureCheck:
    """Give `note` the entries in order, and then call `finish`."""

    def __init__(self, pins: Pins | None = None) -> None:
        self.pins, self.keyring = pins, Keyring()
        self.signed = self.unsigned = 0
        self._since_reset: dict[tuple[str, int], Numbers] = defaultdict(Numbers)
        self._unproven: dict[str, Numbers] = defaultdict(Numbers)
        self._nonces: set[str] = set()
        self._moved: Data = {}
        self._fault: Unproven | None = None

    def note(self, entry: Data) -> None:
        if self._fault or entry.get("type") not in READ_EVENTS:
            return
        try:
            self._read(entry)
        except Unproven as fault:
            self._fault = fault
        except MALFORMED:
            self._fault = Unproven(f"Entry {entry['seq']} was altered: it is not a well-formed entry.", entry["seq"])

    def finish(self) -> None:
        """Raises the first fault. It waits until now, since a break in the log's hashes would explain it better."""
        if self._fault:
            raise self._fault

    def _read(self, entry: Data) -> None:
        if entry["type"] in KEY_EVENTS:
            self.keyring.note(entry)
        elif entry["type"] == CHANGED:
            self._check_moves(entry)
        elif "passkey" in entry.get("facts", {}):
            self._check_signed(entry)
        else:
            self._check_unsigned(entry)

    def _check_signed(self, entry: Data) -> None:
        seq, signed = entry["seq"], entry["facts"]["passkey"]
        _check_signature(entry)
        key = self.keyring.keys.get(signed["enrolled"])
        is_theirs = key and key.user_id == entry["actor_id"] and key.removed is None
        if not (key and is_theirs and key.facts.items() <= signed.items()):
            raise Unproven(f"Entry {seq} is signed with a passkey that {entry['actor']} did not hold at the time.", seq)
        if signed["nonce"] in self._nonces:
            raise Unproven(f"Entry {seq} repeats the passkey signature of an earlier entry.", seq)
        _check_pinned_key(entry, self.pins)
        self._nonces.add(signed["nonce"])
        self._moved = entry["facts"].get("moved", {})
        self.signed += 1
        if key.after_reset is not None:
            self._since_reset[entry["actor"], key.after_reset].add(seq)

    def _check_moves(self, entry: Data) -> None:
        """A moved comment's new place is in an entry of its own, which follows the decision that signed it."""
        moved, self._moved = self._moved, {}
        for proposal in entry["facts"]["proposals"] if moved else ():
            if (place := moved.get(proposal.get("supersedes"))) and place != proposal.get("details", place):
                raise Unproven(f"Entry {entry['seq']} moves a comment to a place that was not signed.", entry["seq"])

    def _check_unsigned(self, entry: Data) -> None:
        is_by_rule = entry.get("role") == "rule"
        self.unsigned += not is_by_rule
        if self.pins is None:
            return
        _check_may_be_unsigned(entry, self.pins)
        is_by_pinned = any(key.user_id == entry.get("actor_id") or key.name == entry["actor"] for key in self.pins.keys)
        if is_by_pinned or _team_that_must_sign(entry, self.pins):
            self._unproven[entry["actor"]].add(entry["seq"])

    def report(self) -> Iterator[str]:
        if self.signed or self.pins:
            whose = "that you pinned" if self.pins else "in the log. Pass --passkeys with keys that you pinned"
            yield f"Decisions by people: {self.signed:,} signed with a passkey, {self.unsigned:,} not."
            yield f"Each signature holds, and was made with a key {whose}."
        for reset in self.keyring.resets:
            by, name = reset["actor"] or "an operator", reset["facts"]["name"]
            yield f"Attention: at entry {reset['seq']}, {by} reset the passkeys and second factors of {name}."
        for (name, seq), numbers in self._since_reset.items():
            yield f"Attention: {name} signed {numbers} with a key enrolled since the reset at entry {seq}."
        for name, numbers in self._unproven.items():
            yield f"Not signed with a passkey: {numbers}, by {name}."


def _check_signature(entry: Data) -> None:
    seq = entry["seq"]
    if not signature_holds(entry):
        raise Unproven(f"Entry {seq} was altered: it is not what the passkey signed.", seq)
    logged, asked = entry.get("clock", entry["time"]), entry["facts"]["passkey"]["at"]
    if abs(datetime.fromisoformat(logged) - datetime.fromisoformat(asked)) > CLOCK_SLACK:
        raise Unproven(f"Entry {seq} is dated {logged}, but the passkey signed it at {asked}.", seq)


def _check_pinned_key(entry: Data, pins: Pins | None) -> None:
    used = PinnedKey(entry["facts"]["passkey"]["key"], entry["actor_id"], entry["actor"])
    if pins and not any((key.fingerprint, key.user_id) == (used.fingerprint, used.user_id) for key in pins.keys):
        raise Foreign(
            f"Entry {entry['seq']} is signed with a passkey that you have not pinned for {used.name}. "
            f"Only if they confirm that it is theirs, add this line to your file: {used}",
            entry["seq"],
        )


def _team_that_must_sign(entry: Data, pins: Pins) -> str:
    theirs = (team for team in pins.teams if team.team_id == entry.get("team_id") or team.name == entry.get("team"))
    return next((team.name for team in theirs if entry["seq"] >= team.first_entry), "")


def _check_may_be_unsigned(entry: Data, pins: Pins) -> None:
    is_by_rule = entry.get("role") == "rule" and str(entry["actor"]).startswith("rule:") and "actor_id" not in entry
    if not is_by_rule and (team := _team_that_must_sign(entry, pins)):
        raise Foreign(
            f"Entry {entry['seq']} is a decision by {entry['actor']} with no passkey signature, "
            f"and you pinned that {team} requires one.",
            entry["seq"],
        )


def check_entry(entry: Data, pins: Pins | None = None, enrolment: Data | None = None) -> list[str]:
    """Checks the signature in one entry of a receipt, and returns what there is to say of it. Raises Unproven."""
    if entry.get("type") not in SIGNED_EVENTS:
        return []
    try:
        if "passkey" not in entry.get("facts", {}):
            _check_may_be_unsigned(entry, pins or Pins())
            return ["It carries no passkey signature."]
        _check_signature(entry)
        _check_pinned_key(entry, pins)
        return _describe_key(entry, pins, enrolment)
    except MALFORMED:
        raise Unproven(f"Entry {entry.get('seq')} was altered: it is not a well-formed entry.") from None


def _describe_key(entry: Data, pins: Pins | None, enrolment: Data | None) -> list[str]:
    signed = entry["facts"]["passkey"]
    lines = [f"{entry['actor']} signed it with the passkey {signed['key']}{', which you pinned' if pins else ''}."]
    if enrolment:
        facts = enrolment.get("facts", {})
        given = (enrolment["type"], enrolment["seq"], facts.get("user_id"), facts.get("public_key"))
        if given != (ENROLLED, signed["enrolled"], entry["actor_id"], signed["public_key"]):
            raise Unproven(f"The other receipt does not enrol that key. It should be of entry {signed['enrolled']}.")
        lines.append(f"They enrolled that key at entry {signed['enrolled']}.")
    elif not pins:
        lines.append(
            "To check whose key that is, pass --passkeys, "
            f"or --enrolment with the receipt of entry {signed['enrolled']}."
        )
    if signed["after_reset"] is not None:
        lines.append(f"Attention: the key was enrolled since the reset at entry {signed['after_reset']}.")
    return lines
