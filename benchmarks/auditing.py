"""Exporting and verifying the log, by the commands that an auditor runs."""

import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import usage
from benchmarks.figures import Figure
from benchmarks.history import Company

PATIENCE = 1800


def _audit(company: Company, *arguments: object) -> tuple[float, float]:
    """Seconds, start-up included, and peak MB. A child's own `ru_maxrss` would count its parent's memory."""
    began, memory = time.perf_counter(), 0.0
    process = company.portal.stack.popen("audit", *arguments)
    while process.poll() is None:
        assert time.perf_counter() - began < PATIENCE, f"audit {arguments[0]} did not end."
        memory = max(memory, usage.peak_mb(process.pid))
        time.sleep(0.02)
    seconds, output = time.perf_counter() - began, "".join(process.communicate())
    assert process.returncode == 0, output
    return seconds, memory


def _parse_and_hash(path: Path) -> tuple[float, int]:
    began, count = time.perf_counter(), 0
    with path.open("rb") as file:
        for line in file:
            json.loads(line)
            hashlib.sha256(line).digest()
            count += 1
    return time.perf_counter() - began, count


def exported(company: Company) -> Iterator[Figure]:
    folder = company.portal.stack.directory / "export"
    export_seconds, export_memory = _audit(company, "export", "--out", folder)
    plain, count = _parse_and_hash(folder / "entries.jsonl")
    seconds, memory = _audit(company, "verify", folder)
    yield Figure(f"Exporting {count:,} entries", export_seconds, "s")
    yield Figure("  peak memory", export_memory, "MB", 200)
    yield Figure("  size of the file", (folder / "entries.jsonl").stat().st_size / 1e6, "MB")
    yield Figure("A plain pass that parses and hashes each line", plain, "s")
    yield Figure("Verifying the export", seconds, "s")
    yield Figure("  against the plain pass", seconds / plain, "×", 3)
    yield Figure("  peak memory", memory, "MB", 200)


def live(company: Company) -> Iterator[Figure]:
    seconds, memory = _audit(company, "verify")
    yield Figure("Verifying the live log with its texts, proposals and decisions", seconds, "s")
    yield Figure("  peak memory", memory, "MB", 200)
