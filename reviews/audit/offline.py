"""Verifies an exported folder, and matches its texts with the entries that cite or erase them. Uses no database."""

import json
import struct
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from hashlib import file_digest, sha256
from pathlib import Path
from typing import IO, Any

from reviews.audit.formats import LONGEST_LINE, Note, Unproven, VerifierKey
from reviews.audit.signatures import Pins, SignatureCheck
from reviews.audit.verifier import Progress, Verified, check_earlier, check_entries, check_origin, explained

BYTES_PER_PART = 32 * 2**20  # Of the export.
MOST_PARTS = 200  # Some systems let a process open only 256 files.
ERASURE = "log.erased"
_RECORD = struct.Struct("<B32sq")  # Kind, hash, and the number of an entry or a line.
ENTRIES, TEXTS, CSV = "entries.jsonl", "texts.jsonl", "entries.csv"


class _Kind(IntEnum):
    CITED = 0
    ERASED = 1
    PRESENT = 2
    BLANK = 3


@dataclass(frozen=True)
class TextCounts:
    matched: int = 0
    erased: int = 0
    uncited: int = 0


class Citations:
    def __init__(self, parts: list[IO[bytes]]) -> None:
        self._parts = parts

    def _add(self, kind: _Kind, key: str, number: int) -> None:
        digest = bytes.fromhex(key)
        if len(digest) != 32:
            raise ValueError(key)
        self._parts[int.from_bytes(digest[:4]) % len(self._parts)].write(_RECORD.pack(kind, digest, number))

    def note(self, entry: dict[str, Any]) -> None:
        seq = int(entry["seq"])
        try:
            for key in entry.get("texts", ()):
                self._add(_Kind.CITED, key, seq)
            if entry.get("type") == ERASURE:
                for key in entry["facts"]["erased"]:
                    self._add(_Kind.ERASED, key, seq)
        except (ValueError, KeyError, TypeError):
            raise Unproven(f"Entry {seq} was altered: it is not a well-formed entry.", seq) from None

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE), b""), 1):
                try:
                    text = json.loads(line)
                    sound = text["body"] is None or _has_its_hash(text)
                    self._add(_Kind.BLANK if text["body"] is None else _Kind.PRESENT, text["hash"], number)
                except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                    sound = False
                if not sound:
                    raise Unproven(f"The text on line {number} of {path.name} does not have the hash that it claims.")

    def check(self, texts: Path) -> TextCounts:
        """Compares the file's texts with the citations. Call it once every entry has been noted."""
        self._read(texts)
        counts: Counter[str] = Counter()
        faults = []
        for part in self._parts:
            cited, erased, present, blank = _first_numbers(part)
            if missing := cited.keys() - present.keys() - blank.keys():
                faults.append((min(cited[key] for key in missing), f"is missing from {texts.name}."))
            if unrecorded := (cited.keys() & blank.keys()) - erased.keys():
                fault = "was erased, and the log has no record of that. If that was during the export, export again."
                faults.append((min(cited[key] for key in unrecorded), fault))
            counts.update(
                matched=len(cited.keys() & present.keys()),
                erased=len(cited.keys() - present.keys()),
                uncited=len(present.keys() - cited.keys()),
            )
        if faults:
            seq, fault = min(faults)
            raise Unproven(f"A text that entry {seq} cites {fault}", seq)
        return TextCounts(**counts)


def _has_its_hash(text: dict[str, str]) -> bool:
    salt = bytes.fromhex(text["salt"])
    # With a salt of any length, the text's start could pass as salt.
    return len(salt) == 16 and sha256(salt + text["body"].encode()).hexdigest() == text["hash"]


def _first_numbers(part: IO[bytes]) -> list[dict[bytes, int]]:
    """Returns, for each kind, where each hash was first met."""
    found: list[dict[bytes, int]] = [{} for _ in _Kind]
    part.seek(0)
    for kind, digest, number in _RECORD.iter_unpack(part.read()):
        found[kind].setdefault(digest, number)
    return found


@contextmanager
def citations_in(*files: Path) -> Iterator[Citations]:
    count = min(1 + sum(file.stat().st_size for file in files) // BYTES_PER_PART, MOST_PARTS)
    with ExitStack() as stack:
        yield Citations([stack.enter_context(tempfile.TemporaryFile()) for _ in range(count)])


def verify_export(
    folder: Path,
    key: VerifierKey | None = None,
    since: Note | None = None,
    progress: Progress = lambda *_: None,
    pins: Pins | None = None,
) -> Verified:
    note = Note.parse(read_text(folder / "checkpoint"))
    key = key or VerifierKey.parse(read_text(folder / "key"))
    if not key.named(note.origin).signed(note):
        raise Unproven(f"The checkpoint was altered, or was not signed with the key {key}.")
    sums = _sums_in(folder / "manifest.json")
    if since:
        check_earlier(since, key)
    result, signatures = Verified(note, key), SignatureCheck(pins)
    if (folder / TEXTS).exists():
        with citations_in(folder / ENTRIES, folder / TEXTS) as citations:
            _check_log(folder, since, result, progress, signatures.note, citations.note)
            counts = citations.check(folder / TEXTS)
        result.texts, result.erased = counts.matched, counts.erased
        if counts.uncited:
            result.unverified.append(f"texts that no entry cites ({counts.uncited:,}).")
    else:
        _check_log(folder, since, result, progress, signatures.note)
        result.unverified.append(f"the drafts, edits and reasons. This export has no {TEXTS}.")
    signatures.finish()
    result.passkeys = list(signatures.report())
    for name in (TEXTS, CSV):
        if name in sums:
            _check_sum(folder / name, sums[name])
    if CSV in sums:
        result.unverified.append(f"{CSV}. It matches the manifest, but neither is signed.")
    elif (folder / CSV).exists():
        result.unverified.append(f"{CSV}. No manifest gives its SHA-256.")
    return result


def _check_log(
    folder: Path,
    since: Note | None,
    result: Verified,
    progress: Progress,
    *readers: Callable[[dict[str, Any]], None],
) -> None:
    def each(entry: dict[str, Any]) -> None:
        for read in readers:
            read(entry)

    note = result.note
    notes = sorted(filter(None, (since, note)), key=lambda one: one.size)
    try:
        check_entries(_lines_of(folder / ENTRIES), notes, result, progress, each)
    except Unproven as error:
        raise explained(error, since, note) from None
    if result.entries > note.size:
        raise Unproven(f"Entry {note.size} onwards was added: the checkpoint covers only {note.size}.", note.size)
    for origin in (result.key.name, since.origin if since else note.origin):
        check_origin(origin, result)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Unproven(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _lines_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        for seq, line in enumerate(iter(partial(file.readline, LONGEST_LINE), b"")):
            if line[-2:] == b"\r\n":
                raise Unproven(f"Entry {seq} ends in CRLF. Copy {path.name} again, without converting line ends.", seq)
            if line[-1:] != b"\n":
                raise Unproven(f"Entry {seq} is cut short, or longer than any real entry.", seq)
            yield line[:-1]


def _sums_in(manifest: Path) -> dict[str, Any]:
    if not manifest.exists():
        return {}
    try:
        fields = json.loads(read_text(manifest))
        filters, sums = fields.get("filters"), {**fields.get("sha256", {})}
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise Unproven(f"{manifest.name} is not a manifest.") from None
    if filters:
        raise Unproven("This export is a filtered part of the log. Export without filters to verify the whole.")
    return sums


def _check_sum(path: Path, expected: Any) -> None:
    if not path.exists():
        raise Unproven(f"{path.name} is missing, though the manifest lists it.")
    with path.open("rb") as file:
        if file_digest(file, "sha256").hexdigest() != expected:
            raise Unproven(f"{path.name} does not have the SHA-256 in the manifest. If you saved it, unzip it again.")
