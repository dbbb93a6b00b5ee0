"""Writes the folder with which an outside auditor checks a release, and signs the statement on it."""

import json
import tempfile
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from django.conf import settings
from django.utils import timezone

from reviews.audit import checkpoints, log, statements, witnesses
from reviews.audit import release_folder as files
from reviews.audit.events import Event
from reviews.audit.formats import Note, Unproven
from reviews.errors import Invalid
from reviews.releases import report
from reviews.releases.answer import answer_of, row_answer
from reviews.releases.grounds import Grounds
from reviews.releases.ranges import Release

FORMAT = "countersign-release-1"
POLICY = "urn:countersign:release-policy:v1"
_OPENING = f'{{"format": "{FORMAT}",\n'.encode()


def clear(folder: Path) -> None:
    """Removes an earlier release. It refuses, and changes nothing, if the folder holds anything else."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise Invalid(f"{folder} is a file. Give a directory for the release.")
    names, own = files.names_in(folder), {files.STATEMENT, files.SUMS, *files.SUMMED}
    foreign = {name for name in names if name not in own and not files.RECEIPT_NAME.fullmatch(name)}
    foreign |= {name for name in names if (folder / name).is_symlink() or not (folder / name).is_file()}
    # The names alone prove nothing: someone's own key.pem must never be deleted.
    if others := foreign or (set() if _is_ours(folder) else names):
        raise Invalid(
            f"{folder / min(others)} is not part of a release. Nothing there was changed. Choose another directory."
        )
    for name in sorted(names, key=lambda name: (name != files.STATEMENT, name == files.ROWS)):
        (folder / name).unlink()


def _is_ours(folder: Path) -> bool:
    """Either sign will do, since a run can be killed before its statement, and an auditor can edit the rows."""
    marks = {files.ROWS: FORMAT.encode(), files.REPORT: b'<meta name="generator" content="Countersign">'}
    return any(mark in _beginning(folder / name) for name, mark in marks.items())


def _beginning(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(256)


def write_release(release: Release, folder: Path, *, retry_down: bool = False) -> Note:
    """Replaces what `clear` would remove, and returns the checkpoint of the receipts. Raises a Refusal or OSError.

    The caller has checked who asks. Call it outside a transaction, since it signs a checkpoint and asks the witnesses.
    """
    clear(folder)
    grounds = Grounds(release)
    note = witnesses.cosigned(checkpoints.sign(), retry_down=retry_down)
    (folder / files.RECEIPTS).mkdir(parents=True, exist_ok=True)
    written, sums = [], []
    try:
        for name, content in _contents(release, grounds, note):
            written.append(name)
            (folder / name).write_bytes(content)
            sums.append(f"{sha256(content).hexdigest()}  {name}\n")
        manifest = "".join(sums).encode()
        (folder / files.SUMS).write_bytes(manifest)
        bundle = statements.sealed(_statement(release, manifest), checkpoints.signer())
        _verify(folder, note, bundle)
        log.record(
            Event.RELEASE_ATTESTED,
            about=release.repository.about,
            commit=release.end,
            start=release.start,
            commits=len(release.rows),
            passed=release.passed,
        )
        (folder / files.STATEMENT).write_bytes(bundle)
    except BaseException:
        for name in (files.STATEMENT, files.SUMS, *reversed(written)):
            (folder / name).unlink(missing_ok=True)
        raise
    return note


def zipped_release(release: Release) -> IO[bytes]:
    """The same files, in a temporary ZIP that is open at its start. Closing it deletes it."""
    with tempfile.TemporaryDirectory() as name:
        write_release(release, folder := Path(name))
        file = tempfile.TemporaryFile()  # noqa: SIM115
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:
            for each in sorted(files.names_in(folder)):
                archive.write(folder / each, each)
    file.seek(0)
    return file


def _verify(folder: Path, note: Note, bundle: bytes) -> None:
    try:
        files.verify_release(folder, checkpoints.key_for(note), bundle=bundle)
    except Unproven as error:
        raise checkpoints.Contradiction(f"No statement was issued. {error} Run `countersign audit verify`.") from error


def _contents(release: Release, grounds: Grounds, note: Note) -> Iterator[tuple[str, bytes]]:
    key = checkpoints.key_for(note)
    yield files.ROWS, _rows(release, grounds)  # First, since it marks the folder as ours.
    yield files.REPORT, report.as_html(release, grounds, note=note).encode()
    yield files.PEM, statements.pem_of(key)
    yield files.TRUSTED_ROOT, statements.EMPTY_TRUSTED_ROOT
    yield files.CHECKPOINT, str(note).encode()
    yield files.KEY, f"{key}\n".encode()
    for receipt in checkpoints.receipts(grounds.seqs, note):
        yield files.receipt_name(receipt.index), str(receipt).encode()


def _rows(release: Release, grounds: Grounds) -> bytes:
    """JSON, with each row on a line of its own."""
    fields = {name: json.dumps(value) for name, value in answer_of(release, rows=()).items()}
    for name, rows in (("results", release.rows), ("displaced", grounds.displaced)):
        lines = (json.dumps(row_answer(row) | {"evidence": grounds.evidence_of(row)}) for row in rows)
        fields[name] = "[" + ",".join(f"\n  {line}" for line in lines) + "\n ]"
    return _OPENING + ",\n".join(f' "{name}": {text}' for name, text in fields.items()).encode() + b"\n}\n"


def _statement(release: Release, manifest: bytes) -> dict[str, Any]:
    """It holds no free text. Subjects and reasons are bound only through the manifest's hash."""
    repository, landing = release.repository, release.rows[0].landing
    kind, verdict = statements.claims(passed=release.passed, all_approved=release.all_approved)
    sums = sha256(manifest).hexdigest()
    digest = statements.subject_digest(passed=release.passed, commit=release.end, sums=sums)
    named = (
        {"annotations": {"sourceRefs": [f"refs/heads/{landing.branch}"]}}
        if landing and release.passed
        else {"name": files.SUMS}
    )
    return {
        "_type": statements.STATEMENT,
        "subject": [{"digest": digest, **named}],
        "predicateType": kind,
        "predicate": {
            "verifier": {"id": settings.PORTAL_URL},
            "timeVerified": f"{timezone.now():%Y-%m-%dT%H:%M:%SZ}",
            "resourceUri": f"git+{Path(repository.url).as_uri() if repository.is_local else repository.url}",
            "policy": {"uri": POLICY},
            **verdict,
            "countersign": {
                "repository_id": repository.pk,
                "start": release.start,
                "base": release.rows[-1].parent,
                "end": release.end,
                "commits": len(release.rows),
                "sha256sums": sums,
            },
        },
    }
