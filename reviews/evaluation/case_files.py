"""Reads a file of cases. Each is a JSON object, usually on a line of its own."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent.contract import Citation, Finding
from agent.files.encodings import decode
from agent.findings.placing import file_named
from reviews.errors import Invalid, Refusal
from reviews.evaluation.cases import MAX_CASES, Case
from reviews.evaluation.changes import commits_named, files_in
from reviews.evaluation.matching import Label
from reviews.hosts.protocol import HostError
from reviews.repositories.access import get_repository
from reviews.text import clean

MAX_FILE_BYTES = 20 * 2**20
MAX_LABELS = 200  # For one case.
MAX_PLACES = 20  # For one finding, besides its own.
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def read_cases(path: Path, limit: int | None) -> tuple[list[Case], list[str]]:
    """The cases, and notes for the operator. Any fault is found here, before a model is paid."""
    cases: dict[tuple[int, str, str], tuple[str, Case]] = {}
    notes: list[str] = []
    entries = list(_entries(path))[:limit]
    if not 0 < len(entries) <= MAX_CASES:
        raise Invalid(f"{path} has {len(entries):,} cases, and a run takes from 1 to {MAX_CASES:,}.")
    for where, entry in entries:
        try:
            case, elsewhere = _placed(_case(entry))
        except (Refusal, HostError) as error:
            raise Invalid(f"{path}, {where}: {error}") from None
        first, same = cases.setdefault((case.repository.pk, case.base_sha, case.head_sha), (where, case))
        if same is not case:
            raise Invalid(f"{path}, {where}: This is the same change as {first}. Make them one case.")
        notes += [f"{path}, {where}: The change does not touch {name!r}." for name in elsewhere]
    return [case for _, case in cases.values()], notes


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    """Each case with its place. One may span lines, and a list of them will do too."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise Invalid(f"{path} is over {MAX_FILE_BYTES // 2**20} MB.")
    if (decoded := decode(content)) is None:
        raise Invalid(f"{path} is not a text file. Save it as UTF-8.")
    text, end, line = re.sub(r"\r\n?", "\n", decoded), 0, 1
    while start := _NOT_SPACE.search(text, end):
        line += text.count("\n", end, start.start())
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise Invalid(f"{path}, line {line}: This is not JSON ({error}).") from None
        if isinstance(value, list):
            yield from ((f"case {number} of the list on line {line}", each) for number, each in enumerate(value, 1))
        else:
            yield f"line {line}", value
        line += text.count("\n", start.start(), end)


def _case(entry: Any) -> Case:
    fields = _fields(entry, "A case")
    repository = get_repository(None, _text(fields, "repository", required=True))
    base, head = commits_named(repository, _text(fields, "base", required=True), _text(fields, "head", required=True))
    if "expected" not in fields:
        raise Invalid("“expected” is missing. For a change with nothing to find, give an empty list.")
    labels = [*_labels(fields, "expected", is_signed=True), *_labels(fields, "rejected", is_signed=False)]
    return Case(repository, base, head, labels, _text(fields, "title"), _text(fields, "description"))


def _labels(fields: Mapping[str, Any], name: str, *, is_signed: bool) -> Iterator[Label]:
    entries = [] if fields.get(name) is None else fields[name]
    if not isinstance(entries, list) or len(entries) > MAX_LABELS:
        raise Invalid(f"“{name}” must be a list of at most {MAX_LABELS} findings.")
    for entry in entries:
        one = _fields(entry, f"A finding in “{name}”")
        path, body, side = _text(one, "path"), _text(one, "body"), _text(one, "side").lower() or "new"
        line, start = _line(one, "line"), _line(one, "start_line")
        if line and not path:
            raise Invalid(f"A finding in “{name}” has a line, and no “path”.")
        if not (line or body):
            raise Invalid(f"A finding in “{name}” needs a “line”, a “body”, or both.")
        if side not in ("new", "old") or (start and start > (line or 0)):
            raise Invalid("A finding's “side” is new or old, and its “start_line” is at most its “line”.")
        finding = Finding(body, path=path or None, line=line, start_line=start, side="old" if side == "old" else "new")
        yield Label(replace(finding, also=list(_other_places(one, path))), is_signed)


def _other_places(finding: Mapping[str, Any], own_path: str) -> Iterator[Citation]:
    entries = [] if finding.get("also") is None else finding["also"]
    if not isinstance(entries, list) or len(entries) > MAX_PLACES:
        raise Invalid(f"“also” must be a list of at most {MAX_PLACES} places.")
    for entry in entries:
        place = _fields(entry, "A place in “also”")
        path, line = _text(place, "path") or own_path, _line(place, "line")
        if not (path and line):
            raise Invalid("A place in “also” needs a “path” and a “line”.")
        yield Citation(posixpath.normpath(path), line, is_found=True)


def _placed(case: Case) -> tuple[Case, list[str]]:
    """The case with its paths as the diff spells them, and those of them that are not in it."""
    files = files_in(case)
    if not files:
        raise Invalid(
            "The head changes nothing. If it has been merged, give the commit that it branched from as the base."
        )
    known = {file.old_path: file for file in files} | {file.path: file for file in files}

    def spelled(path: str) -> str:
        file = file_named(Finding("", path=path), known)
        return file.path if file else path

    labels = []
    for label in case.labels:
        path, also = label.finding.path, [replace(each, path=spelled(each.path)) for each in label.finding.also]
        labels.append(replace(label, finding=replace(label.finding, path=path and spelled(path), also=also)))
    elsewhere = {path for label in labels if (path := label.finding.path) and path not in known}
    return replace(case, labels=labels), sorted(elsewhere)


def _fields(entry: Any, what: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise Invalid(f"{what} must be a JSON object.")
    return {name.strip().lower(): value for name, value in entry.items()}


def _text(fields: Mapping[str, Any], name: str, *, required: bool = False) -> str:
    value = fields.get(name)
    if value is not None and not isinstance(value, str):
        raise Invalid(f"“{name}” must be text, in quotes.")
    text = clean(value or "").strip()
    if required and not text:
        raise Invalid(f"“{name}” is missing.")
    return text


def _line(fields: Mapping[str, Any], name: str) -> int | None:
    typed = "" if fields.get(name) is None else str(fields[name]).strip()
    if not typed:
        return None
    if not (number := re.fullmatch(r"0*([1-9][0-9]{0,8})(?:\.0)?", typed)):
        raise Invalid(f"“{name}” must be a line's number, from 1, and not {typed[:40]!r}.")
    return int(number[1])
