"""Streams the entries that match a filter as CSV, JSON Lines or a ZIP of both. Each export is logged first."""

import codecs
import csv
import hashlib
import io
import json
import zipfile
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any

from django.http import StreamingHttpResponse
from django.utils import timezone

from reviews.audit import checkpoints, log, origin, witnesses
from reviews.audit.events import Event
from reviews.audit.export import text_lines
from reviews.audit.models import Entry
from reviews.audit.texts import store_text
from reviews.errors import Invalid
from reviews.oversight.filters import Filters
from reviews.oversight.reading import Reading, read
from reviews.text import reveal

CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl", "zip": "application/zip"}
BATCH = 500
LONGEST_CELL = 32_000  # Excel holds 32,767 characters, and spills the rest into new rows.
FORMULA_STARTS = tuple("=+-@＝＋－＠")
COLUMNS = [
    *("seq", "time (UTC)", "event", "type", "outcome", "person", "role", "channel", "address", "team", "repository"),
    *("pull request", "review", "approval", "commit", "decision", "tool", "source", "path", "lines", "draft"),
    *("final", "message", "reason", "details", "title", "local time", "time zone"),
    *("warning", "severity", "verdict"),
]


def cell(value: Any) -> str:
    text = "" if value is None else reveal(str(value))
    if len(text) > LONGEST_CELL // 2 and len(wide := text.encode("utf-16-le")) > 2 * LONGEST_CELL:
        text = wide[: 2 * LONGEST_CELL].decode("utf-16-le", "ignore") + " [cut: the rest is in texts.jsonl]"
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) or text.startswith("\t") else text


def _rows(reading: Reading, zone: tzinfo) -> Iterator[list[Any]]:
    """Yields one row for an entry, or one for each decision in it."""
    entry, data = reading.entry, reading.data
    shared = [entry.seq, f"{entry.time:%Y-%m-%d %H:%M:%S}", reading.label, entry.type, entry.outcome]
    shared += map(data.get, ("actor", "role", "channel", "address", "team", "repository", "pull", "review", "approval"))
    shared.append(entry.facts.get("commit"))
    read = ": ".join(filter(None, [reading.statement, ", ".join(reading.marked)]))
    details = "; ".join(filter(None, [reading.summary, *(f"{name}: {text}" for name, text in reading.details), read]))
    last = [details, reading.title, f"{entry.time.astimezone(zone):%Y-%m-%d %H:%M:%S}", zone, reading.warning]
    for one in reading.decisions:
        yield [
            *shared,
            one.verb,
            one.tool,
            one.source,
            one.path,
            one.lines,
            one.draft,
            one.final,
            one.message,
            one.reason,
            *last,
            one.severity,
            one.verdict,
        ]
    if not reading.decisions:
        yield [*shared, *[""] * 9, *last, "", ""]


class _Pipe(io.RawIOBase):
    """A buffer that cannot seek, which makes zipfile write straight through."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self.chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        chunks, self.chunks = self.chunks, []
        return b"".join(chunks)


@dataclass
class Export:
    seqs: "array[int]"
    manifest: dict[str, Any]
    csv_rows: int = 0
    zone: tzinfo = UTC

    def _batches(self) -> Iterator[list[Entry]]:
        for start in range(0, len(self.seqs), BATCH):
            wanted = self.seqs[start : start + BATCH]
            yield list(Entry.objects.filter(seq__in=wanted.tolist()).defer("words").order_by("seq"))

    def jsonl(self) -> Iterator[bytes]:
        for batch in self._batches():
            yield "".join(f"{entry.line}\n" for entry in batch).encode()

    def csv(self) -> Iterator[bytes]:
        yield codecs.BOM_UTF8 + as_csv([COLUMNS])  # Without the mark, Excel reads UTF-8 as a local code page.
        for batch in self._batches():
            rows = [row for reading in read(batch) for row in _rows(reading, self.zone)]
            self.csv_rows += len(rows)
            yield as_csv(rows)

    def texts(self) -> Iterator[bytes]:
        for batch in self._batches():
            yield b"".join(text_lines(read(batch)[0].texts.values()))

    def zip(self) -> Iterator[bytes]:
        files: dict[str, Iterable[bytes]] = {
            "entries.csv": self.csv(),
            "entries.jsonl": self.jsonl(),
            "texts.jsonl": self.texts(),
            "checkpoint": [self.manifest["checkpoint"].encode()],
            "key": [f"{self.manifest['key']}\n".encode()],
        }
        pipe, sums = _Pipe(), {}
        with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, chunks in files.items():
                digest = hashlib.sha256()
                with archive.open(name, "w", force_zip64=True) as file:
                    for chunk in chunks:
                        digest.update(chunk)
                        file.write(chunk)
                        yield pipe.drain()
                sums[name] = digest.hexdigest()
            manifest = self.manifest | {"csv_rows": self.csv_rows, "sha256": sums}
            archive.writestr("manifest.json", json.dumps(manifest, indent=2) + "\n")
        yield pipe.drain()


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_ALL).writerows(map(cell, row) for row in rows)
    return out.getvalue().encode()


def start(filters: Filters, form: str) -> Export:
    if form not in CONTENT_TYPES:
        raise Invalid(f"An export is one of {', '.join(CONTENT_TYPES)}.")
    filters.entries()  # Refuses bad filters before anything is signed.
    note = witnesses.cosigned(checkpoints.sign())
    wanted = filters.entries().filter(seq__lt=note.size).order_by("seq").values_list("seq", flat=True)
    seqs = array("q", wanted.iterator(20_000))
    facts: dict[str, Any] = {
        "format": form,
        "time_zone": str(filters.zone),
        "entries": len(seqs),
        "first_seq": seqs[0] if seqs else None,
        "last_seq": seqs[-1] if seqs else None,
        "checkpoint": str(note),
        "key": str(checkpoints.key_for(note)),
    }
    with log.atomic():
        # Someone hunting a leaked secret may have searched for it.
        erasable = {name: store_text(text) if name == "q" else text for name, text in filters.given.items()}
        log.record(Event.EXPORTED, filters=erasable, **facts)
    actor = origin.current().who()
    who = {"exported_at": timezone.now().isoformat(), "exported_by": actor and actor.name}
    return Export(seqs, {**who, "filters": filters.given, **facts}, zone=filters.zone)


def manifest_of(reading: Reading) -> dict[str, Any]:
    return {"exported_at": reading.data["time"], "exported_by": reading.data["actor"], **reading.facts}


def download(filters: Filters, form: str) -> StreamingHttpResponse:
    export = start(filters, form)
    name = f"audit-{timezone.now():%Y%m%d-%H%M%S}.{form}"
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Cache-Control": "no-store",
        "Countersign-Entries": str(len(export.seqs)),
    }
    return StreamingHttpResponse(getattr(export, form)(), content_type=CONTENT_TYPES[form], headers=headers)
