"""Verifies the folder that `countersign release --out` writes. Uses no database."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import file_digest, sha256
from pathlib import Path

from reviews.audit import merkle, statements
from reviews.audit.formats import Note, Receipt, Unproven, VerifierKey
from reviews.audit.passkeys import MALFORMED, SIGNED_EVENTS
from reviews.audit.release_rows import Data, RowCheck
from reviews.audit.signatures import Pins, check_entry

STATEMENT, SUMS, ROWS, REPORT = "attestation.sigstore.json", "SHA256SUMS", "release.json", "report.html"
PEM, TRUSTED_ROOT, CHECKPOINT, KEY, RECEIPTS = "key.pem", "trusted-root.json", "checkpoint", "key", "receipts"
SUMMED = (ROWS, REPORT, PEM, TRUSTED_ROOT, CHECKPOINT, KEY)
RECEIPT_NAME = re.compile(rf"{RECEIPTS}/([0-9]{{1,19}})\.tlog-proof")


@dataclass(frozen=True)
class VerifiedRelease:
    note: Note
    release: Data  # As in release.json.
    receipts: int
    passkeys: list[str]  # What there is to say of the passkey signatures.
    unverified: list[str]


def receipt_name(seq: int) -> str:
    return f"{RECEIPTS}/{seq:d}.tlog-proof"


def is_release(folder: Path) -> bool:
    """Any one of these will do, so that a folder that has lost the others is told what it lacks."""
    has_log = (folder / "entries.jsonl").exists()
    names = (STATEMENT, ROWS) if has_log else (STATEMENT, ROWS, REPORT, PEM, RECEIPTS)
    return any((folder / name).exists() for name in names)


def names_in(folder: Path) -> set[str]:
    names = {path.name for path in folder.iterdir()}
    if (folder / RECEIPTS).is_dir() and not (folder / RECEIPTS).is_symlink():
        return names - {RECEIPTS} | {f"{RECEIPTS}/{path.name}" for path in (folder / RECEIPTS).iterdir()}
    return names


def verify_release(
    folder: Path, key: VerifierKey | None = None, pins: Pins | None = None, bundle: bytes | None = None
) -> VerifiedRelease:
    """Raises Unproven. `bundle` stands in for a statement that is yet to be written."""
    with _reading(KEY):
        key = key or VerifierKey.parse(_read(folder, KEY).decode())
    with _reading(STATEMENT):
        statement = statements.opened(bundle or _read(folder, STATEMENT), key)
        signed = statement["predicate"]["countersign"]
        sums = _sums(folder, signed["sha256sums"])
    if _read(folder, PEM) != statements.pem_of(key):
        raise Unproven(f"{PEM} is not the key {key}.")
    with _reading(CHECKPOINT):
        note = Note.parse(_read(folder, CHECKPOINT).decode())
    if not key.named(note.origin).signed(note):
        raise Unproven(f"The checkpoint was altered, or was not signed with the key {key}.")

    # The rows come before the digests, since they can say which commit a change concerns.
    receipts = _Receipts(folder, note, pins)
    with _reading(ROWS):
        release, rows = json.loads(_read(folder, ROWS)), RowCheck(receipts.entry, signed["repository_id"])
        rows.check(release, end=signed["end"], base=signed["base"])
        _check_statement(statement, release)
    for name, digest in sums.items():
        with _file(folder, name).open("rb") as file:
            if file_digest(file, "sha256").hexdigest() != digest:
                raise Unproven(f"{name} was changed: it does not have the SHA-256 that was signed.")
    extra = sorted(names_in(folder) - sums.keys() - {STATEMENT, SUMS})
    if added := [name for name in extra if RECEIPT_NAME.fullmatch(name)]:
        raise Unproven(f"{added[0]} was added: the statement does not cover it.")
    unverified = [*rows.unverified, *(f"{name}, which is no part of the release." for name in extra)]
    if signed["base"] != signed["start"]:
        unverified.append(
            f"that the range's start, {signed['start']}, holds {signed['base'] or 'every earlier commit'}. "
            "The rows do not lead back to the start itself, so ask git."
        )
    return VerifiedRelease(note, release, len(receipts.read), list(receipts.report()), unverified)


def _check_statement(statement: Data, release: Data) -> None:
    predicate = statement["predicate"]
    kind, verdict = statements.claims(passed=release["passed"], all_approved=release["all_approved"])
    if statement["predicateType"] != kind or any(predicate[name] != value for name, value in verdict.items()):
        raise Unproven("The statement's verdict does not follow from the rows.")
    signed = predicate["countersign"]
    digest = statements.subject_digest(passed=release["passed"], commit=signed["end"], sums=signed["sha256sums"])
    if [each["digest"] for each in statement["subject"]] != [digest]:
        raise Unproven("The statement's subject does not follow from the rows.")
    if (signed["start"], signed["end"], signed["commits"]) != (release["start"], release["end"], release["count"]):
        raise Unproven(f"{ROWS} is of another range than the statement.")


class _Receipts:
    """Gives the entries that the rows cite, once each is proven to be in the log."""

    def __init__(self, folder: Path, note: Note, pins: Pins | None) -> None:
        self._folder, self._note, self._pins = folder, note, pins
        self.read: set[int] = set()
        self._is_signed: dict[int, bool] = {}
        self._said: dict[str, None] = {}
        self._proven = lru_cache(maxsize=64)(self._prove)  # The commits of one push cite the same few.

    def entry(self, seq: int, what: str) -> Data:
        if seq not in self.read and not (self._folder / receipt_name(seq)).is_file():
            raise Unproven(f"{receipt_name(seq)} is missing. It is the receipt for {what}.", seq)
        return self._proven(seq)

    def _prove(self, seq: int) -> Data:
        name, note = receipt_name(seq), self._note
        with _reading(name):
            try:
                receipt = Receipt.parse(_read(self._folder, name).decode())
            except Unproven as error:
                raise Unproven(f"{name} was altered. {error}", seq) from None
            if not merkle.proves_inclusion(merkle.leaf_hash(receipt.entry), seq, note.size, receipt.proof, note.root):
                raise Unproven(f"{name} does not hold entry {seq} of the signed log.", seq)
            entry = json.loads(receipt.entry)
        self.read.add(seq)
        if entry["type"] in SIGNED_EVENTS:
            self._check_passkey(entry)
        return entry

    def _check_passkey(self, entry: Data) -> None:
        passkey = entry["facts"].get("passkey")
        enrolment = passkey and self.entry(passkey["enrolled"], f"the passkey that signed entry {entry['seq']}")
        lines = check_entry(entry, self._pins, enrolment)
        self._is_signed[entry["seq"]] = bool(passkey)
        if passkey:
            self._said[" ".join(lines).replace("signed it with", "signed with", 1)] = None

    def report(self) -> Iterator[str]:
        signed = sum(self._is_signed.values())
        if signed or self._pins:
            yield f"Decisions by people: {signed:,} signed with a passkey, {len(self._is_signed) - signed:,} not."
        yield from self._said


def _sums(folder: Path, signed: str) -> dict[str, str]:
    content = _read(folder, SUMS)
    if sha256(content).hexdigest() != signed:
        raise Unproven(f"{SUMS} was changed: it does not have the SHA-256 that was signed.")
    sums = {name: digest for digest, name in (line.split("  ") for line in content.decode().splitlines())}
    if {name for name in sums if not RECEIPT_NAME.fullmatch(name)} != set(SUMMED):
        raise Unproven(f"{SUMS} does not list the files of a release.")
    return sums


def _file(folder: Path, name: str) -> Path:
    if not (path := folder / name).is_file():
        raise Unproven(f"{name} is missing from the release's folder.")
    return path


def _read(folder: Path, name: str) -> bytes:
    return _file(folder, name).read_bytes()


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except MALFORMED:
        raise Unproven(f"{name} was altered: it is not well formed.") from None
