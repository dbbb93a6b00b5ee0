"""Git's diff format, read in one pass."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from agent.diff.lines import PatchLines
from agent.diff.model import OVER_BUDGET, FileDiff, FileStatus, Hunk
from reviews.text import clean

_FILE_START = re.compile(r"diff --git (?<![^\n]diff --git )")  # The literal comes first, which is faster to find.
# Up to 32 rows with the same mark, or any one other row. Only "\n" ends a row: a form feed is content.
_RUN = re.compile(r"([-+ ]).*+\n?(?:\1.*+\n?){0,31}+|.++\n?|\n")
_HUNK_HEADER = re.compile(r"@@ -(\d{1,10})(?:,(\d{1,10}))? \+(\d{1,10})(?:,(\d{1,10}))? @@")
_FIELD = re.compile(
    r"(?m)^(diff --git|---|\+\+\+|index|(?:rename|copy) (?:from|to)|(?:old|new|new file|deleted file) mode"
    r"|Binary files|GIT binary) (.*)"
)
_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_ESCAPED = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
MAX_RUNS = 2_000_000  # In a diff. Each takes about 40 bytes, however short its rows are.
_RUNS_PER_HUNK = 10  # What a hunk takes.
BINARY = "binary file"
FRAGMENTED = f"{OVER_BUDGET} of separate edits"
_SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"


class _TooFragmented(Exception):
    pass


def parse_diff(text: str) -> list[FileDiff]:
    """Every file of a git diff, in order. Text before the first file's header is passed over."""
    text = clean(text)
    starts = [match.start() for match in _FILE_START.finditer(text)]
    return _parse_files(text[start:end] for start, end in pairwise([*starts, len(text)]))


def parse_encoded_diff(diff: bytes) -> list[FileDiff]:
    """As `parse_diff`, from clean UTF-8. With one emoji in it, the same diff as text takes four times the memory."""
    starts = [match.start() for match in re.finditer(_FILE_START.pattern.encode(), diff)]
    return _parse_files(str(memoryview(diff)[start:end], "utf-8") for start, end in pairwise([*starts, len(diff)]))


def _parse_files(patches: Iterable[str]) -> list[FileDiff]:
    files: list[FileDiff] = []
    room = MAX_RUNS
    for patch in patches:
        file, runs = _parse_file(patch, room // 2)  # So that no file leaves the rest without room.
        room -= runs
        if files and (files[-1].path, files[-1].status, file.status) == (file.path, "deleted", "added"):
            file = _with_new_type(files.pop(), file)
        files.append(file)
    return files


def _with_new_type(old: FileDiff, new: FileDiff) -> FileDiff:
    """Git writes a file that becomes a link or a submodule, or the reverse, as one deleted and one added."""
    if old.unreadable:
        return new
    headers = [
        old.patch.partition("\n")[0],
        f"old mode {_fields(old.patch).get('deleted file mode', '')}",
        f"new mode {_fields(new.patch).get('new file mode', '')}",
        f"@@ -1,{old.removed} +{min(new.added, 1)},{new.added} @@",
    ]
    rows = (f"{mark}{line.text}\n" for mark, file in (("-", old), ("+", new)) for line in file.lines())
    return _parse_file("\n".join([*headers, "".join(rows)]), MAX_RUNS // 2)[0]


def _first_hunk(patch: str) -> int:
    return patch.find("\n@@ ") + 1 or len(patch)


def _fields(patch: str) -> dict[str, str]:
    return {match[1]: match[2].removesuffix("\r") for match in _FIELD.finditer(patch, 0, _first_hunk(patch))}


def _parse_file(patch: str, most_runs: int) -> tuple[FileDiff, int]:
    """The file, and how many runs it keeps."""
    fields = _fields(patch)
    status = _status(fields)
    old_path, path = _paths(fields)
    modes = {
        fields.get(name, "").split(" ")[-1] for name in ("index", "new mode", "new file mode", "deleted file mode")
    }
    was_text = fields.get("old mode", "").startswith("100")  # Then its removed lines are code, whatever it is now.
    is_submodule = _SUBMODULE_MODE in modes and not was_text
    try:
        hunks, counts, runs = _parse_hunks(patch, len(patch) if is_submodule else _first_hunk(patch), most_runs)
    except _TooFragmented:
        added, removed = (patch.count(f"\n{mark}", _first_hunk(patch)) for mark in "+-")
        return FileDiff(path, old_path, status, (), patch, added, removed, FRAGMENTED), 0
    file = FileDiff(
        path=path,
        old_path=old_path,
        status=status,
        hunks=hunks,
        patch=patch,
        added=counts["+"],
        removed=counts["-"],
        unreadable="submodule" if is_submodule else "" if hunks else _why_no_lines(fields, status),
        link_target=hunks[-1].lines[-1].text if _LINK_MODE in modes and hunks else "",
    )
    if file.link_target and not was_text:
        file = replace(file, unreadable=f"{'was ' if status == 'deleted' else ''}{file.link_note}")
    return file, runs


def _status(fields: dict[str, str]) -> FileStatus:
    if "new file mode" in fields or fields.get("---") == "/dev/null":
        return "added"
    if "deleted file mode" in fields or fields.get("+++") == "/dev/null":
        return "deleted"
    if "rename to" in fields:
        return "renamed"
    return "copied" if "copy to" in fields else "modified"


def _why_no_lines(fields: dict[str, str], status: FileStatus) -> str:
    if "Binary files" in fields or "GIT binary" in fields:
        return BINARY
    if status in ("renamed", "copied"):
        return f"{status} with no change to its lines"
    if "new mode" in fields:
        return "only its mode changed"
    return "empty file" if status in ("added", "deleted") else "no changed lines"


def _paths(fields: dict[str, str]) -> tuple[str, str]:
    for verb in ("rename", "copy"):
        if f"{verb} from" in fields and f"{verb} to" in fields:
            return _unquote(fields[f"{verb} from"]), _unquote(fields[f"{verb} to"])
    # Git ends a name that holds a space with a tab.
    names = [fields[mark].removesuffix("\t") for mark in ("---", "+++") if fields.get(mark, "/dev/null") != "/dev/null"]
    if not names:
        both = fields["diff --git"]
        quoted = re.fullmatch(f"({_QUOTED}) ({_QUOTED})", both)
        # Without a rename the two names are equal, so the middle space parts them whatever they hold.
        names = list(quoted.groups()) if quoted else [both[: len(both) // 2], both[len(both) // 2 + 1 :]]
    old, new = (re.sub("^[ab]/", "", _unquote(name)) for name in (names[0], names[-1]))
    return old, new


def _unquote(name: str) -> str:
    if not re.fullmatch(_QUOTED, name):
        return name

    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 8) if len(code) == 3 else _ESCAPED.get(code[0], code[0])])

    return clean(_ESCAPE.sub(unescape, name[1:-1].encode()).decode(errors="replace"))


def _parse_hunks(patch: str, at: int, most_runs: int) -> tuple[tuple[Hunk, ...], Counter[str], int]:
    """The hunks from this offset on, the rows with each mark, and the runs. A row past its hunk is passed over."""
    hunks: list[tuple[str, PatchLines]] = []
    counts: Counter[str] = Counter()
    old = new = old_end = new_end = runs = 0
    for run in _RUN.finditer(patch, at):
        if (runs := runs + 1) > most_runs:
            raise _TooFragmented
        start, end = run.span()
        mark = patch[start]
        if mark == "@" and (header := _HUNK_HEADER.match(run[0])):
            old, new = int(header[1]), int(header[3])
            old_end, new_end = old + int(header[2] or 1), new + int(header[4] or 1)
            hunks.append((run[0].removesuffix("\n"), PatchLines(patch)))
            runs += _RUNS_PER_HUNK
        if mark not in "+- \n":
            continue
        if patch[end - 1] == "\n":
            end -= 1
        room = {"+": new_end - new, "-": old_end - old}.get(mark, min(new_end - new, old_end - old))
        count = patch.count("\n", start, end) + 1
        while count > max(room, 1):
            count, end = count - 1, patch.rindex("\n", start, end)
        if room > 0:
            hunks[-1][1].add_run(start, end, count, old, new)
            counts[mark] += count
            old += 0 if mark == "+" else count
            new += 0 if mark == "-" else count
    return tuple(Hunk(header, lines) for header, lines in hunks if lines), counts, runs
