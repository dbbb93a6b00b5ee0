"""Follows a portal's log from another machine, keeping only its latest checkpoint. Needs no database."""

import json
import re
from base64 import b64decode
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
from filelock import FileLock

from reviews.audit import merkle
from reviews.audit.checkpoints import write_whole
from reviews.audit.cosignatures import is_web_address
from reviews.audit.formats import LONGEST_LINE, Note, Receipt, Unproven, VerifierKey, to_base64
from reviews.audit.offline import read_text
from reviews.deadlines import deadline
from reviews.durations import format_duration
from reviews.errors import Invalid, Refusal

# An idle portal still logs its daily verification, so a healthy log is never silent for much more than a day.
QUIET_AFTER, SHORTEST_QUIET = timedelta(hours=36), timedelta(hours=25)
MAX_SECONDS = 60
LONGEST_ANSWER = 2 * LONGEST_LINE  # A receipt holds an entry in base64.


class NotChecked(Refusal):
    def __init__(self, reason: str) -> None:
        super().__init__(f"NOT CHECKED. {reason}")


@dataclass(frozen=True)
class Watched:
    before: Note | None
    note: Note


class Portal:
    def __init__(self, url: str, token: str) -> None:
        url, token = url.strip(), token.strip()
        if not is_web_address(url):
            raise Invalid("Give the portal's address, such as https://reviews.example.com.")
        if not re.fullmatch("[!-~]+", token):
            raise Invalid("Set COUNTERSIGN_TOKEN to an auditor's API token.")
        self._base = re.sub(r"(/api/v1)?(/audit(/verification|/checkpoint)?)?/*$", "", url) + "/api/v1/audit/"
        self._headers = {"Authorization": f"Bearer {token}"}

    def get(self, path: str) -> str:
        content = bytearray()
        try:
            with (
                deadline(MAX_SECONDS),
                httpx.stream("GET", self._base + path, headers=self._headers, timeout=MAX_SECONDS) as response,
            ):
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > LONGEST_ANSWER:
                        raise NotChecked("The portal's answer is longer than any real one.")
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            raise NotChecked(f"The portal could not be reached: {error}") from None
        if response.status_code == 409:
            raise Unproven("The portal says that its log contradicts a checkpoint which it signed.")
        if response.status_code in (401, 403):
            raise NotChecked("The portal refused COUNTERSIGN_TOKEN. It must be an auditor's or admin's API token.")
        if response.status_code != 200:
            raise NotChecked(f"The portal answered {response.status_code} for /api/v1/audit/{path}")
        return content.decode(errors="replace")

    def proof(self, path: str) -> list[bytes]:
        text = self.get(path)
        try:
            return [b64decode(one, validate=True) for one in json.loads(text)["proof"]]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise Unproven("The portal was asked for a proof, and gave something else.") from None


def watch(portal: Portal, key: VerifierKey, state: Path, quiet_after: timedelta = QUIET_AFTER) -> Watched:
    """Proves that the log extends the checkpoint in `state`, and only then replaces that. Raises Unproven."""
    if quiet_after < SHORTEST_QUIET:
        raise Invalid(f"An idle portal writes one entry a day, so allow at least {format_duration(SHORTEST_QUIET)}.")
    state = state.resolve()
    state.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(state.with_name(f".{state.name}.lock")):  # Or the slower of two runs could put an older one back.
        kept, note = _kept(state, key), _newest(portal, key)
        if kept:
            _check_extends(portal, kept, note, state)
        if not kept or kept.body != note.body or len(note.signatures) >= len(kept.signatures):
            write_whole(state, str(note))
    _check_alive(portal, note, quiet_after)
    return Watched(kept, note)


def _kept(state: Path, key: VerifierKey) -> Note | None:
    if not state.exists():
        return None
    try:
        note = Note.parse(read_text(state))
    except Unproven as error:
        raise NotChecked(f"{state} was left as it is. {error}") from None
    if not key.named(note.origin).signed(note):
        raise NotChecked(f"{state} was left as it is. Its checkpoint was altered, or was not signed with this key.")
    return note


def _newest(portal: Portal, key: VerifierKey) -> Note:
    note = Note.parse(portal.get("checkpoint/"))
    if not key.named(note.origin).signed(note):
        raise Unproven(f"The portal's checkpoint was not signed with the key {key}.")
    return note


def _check_extends(portal: Portal, kept: Note, note: Note, state: Path) -> None:
    if kept.size == 0 or (kept.size, kept.root) == (note.size, note.root):
        return
    proof: list[bytes] = []
    if note.size < kept.size:
        finding = f"The log has {note.size} entries, and it once had {kept.size}."
    elif note.size == kept.size:
        finding = f"The log's key has signed two different logs of {note.size} entries."
    else:
        proof = portal.proof(f"consistency/?old={kept.size}&size={note.size}")
        if merkle.proves_consistency(kept.size, note.size, proof, kept.root, note.root):
            return
        finding = f"The portal's proof does not show that the log still begins with the {kept.size} entries it had."
    if note.origin != kept.origin:
        finding += " It also has a new origin, as it does after a restore from a backup."
    evidence = f"The checkpoint that was kept:\n{kept}\nThe portal's checkpoint:\n{_printable(note)}"
    if proof:
        evidence += "\nThe portal's consistency proof:\n" + "".join(f"{to_base64(one)}\n" for one in proof)
    # Named for the kept checkpoint, and written once, so that an hourly run does not fill the disk.
    file = state.with_name(f"{state.name}.evidence-{kept.size}")
    try:
        if not file.exists():
            write_whole(file, evidence)
        saved = f"The first evidence of this is in {file}."
    except OSError as error:
        saved = f"The evidence could not be saved ({error.strerror})."
    raise Unproven(f"History was rewritten or lost. {finding} {state} is unchanged. {saved}\n\n{evidence}")


def _printable(note: Note) -> Note:
    """Drops the signature lines that could steer a terminal. Nothing signs their names."""
    return replace(note, signatures=tuple(one for one in note.signatures if one[0].isprintable()))


def _check_alive(portal: Portal, note: Note, quiet_after: timedelta) -> None:
    """Dates the log by its newest entry, since a checkpoint has no time and an old one could be served for ever."""
    if not note.size:
        raise Unproven("The log is empty, though even the making of a token is an entry.")
    seq = note.size - 1
    entry = Receipt.parse(portal.get(f"{seq}/receipt/")).entry
    proof = portal.proof(f"{seq}/proof/?size={note.size}")
    if not merkle.proves_inclusion(merkle.leaf_hash(entry), seq, note.size, proof, note.root):
        raise Unproven(f"What the portal gave as entry {seq} is not the entry that it signed.", seq)
    try:
        data = json.loads(entry)
        written = datetime.fromisoformat(data.get("clock", data["time"])).astimezone(UTC)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise Unproven(f"Entry {seq} is not a well-formed entry.", seq) from None
    age, dated = datetime.now(UTC) - written, f"Its newest entry, {seq}, is dated {written:%Y-%m-%d %H:%M} UTC"
    if age > quiet_after:
        raise Unproven(
            f"The log has gone quiet. {dated}, and a working portal writes one at least daily. Its scheduler or "
            f"workers have stopped, or you are being shown an old copy.\n\n{_printable(note)}"
        )
    if -age > quiet_after:
        raise Unproven(f"The log's clock or this machine's is wrong, so a silence would go unnoticed. {dated}.")
