"""Reads reviewdog's formats: rdjson is one object of `diagnostics`, and rdjsonl has a diagnostic on each line."""

from collections.abc import Iterable, Iterator
from typing import Any

from agent.findings.diagnostics import Diagnostic
from agent.findings.json_fields import Json, objects_at, value_at

# Protocol Buffers write a severity by its name or its number.
_LEVELS = {"ERROR": "error", "1": "error", "WARNING": "warning", "2": "warning", "INFO": "note", "3": "note"}
_UNKNOWN = ("", "0", "UNKNOWN_SEVERITY")


def is_rdjson(value: Any) -> bool:
    return isinstance(value, dict) and "runs" not in value and (_is_result(value) or "message" in value)


def _is_result(value: Json) -> bool:
    """Protocol Buffers leave out an empty list, so a clean run may name only its source."""
    return "diagnostics" in value or (isinstance(value.get("source"), dict) and value.keys() <= {"source", "severity"})


def read_rdjson(values: Iterable[tuple[int, Any]], tool: str = "") -> Iterator[Diagnostic]:
    """`values` are the file's JSON values, each with the line on which it starts."""
    for line, value in values:
        where = f"Line {line}"
        try:
            if not is_rdjson(value):
                raise ValueError("it is not one of reviewdog's diagnostics. Send SARIF reports one at a time.")
            if not _is_result(value):
                yield _diagnostic(value, {}, tool)
            for number, each in enumerate(objects_at(value, "diagnostics"), start=1):
                where = f"Diagnostic {number}"
                yield _diagnostic(each, value, tool)
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None


def _diagnostic(own: Json, result: Json, tool: str) -> Diagnostic:
    start = value_at(own, "location.range.start.line", int) or 0
    end = value_at(own, "location.range.end.line", int) or 0
    stops_before_its_last_line = end > start and value_at(own, "location.range.end.column", int) == 1
    return Diagnostic(
        tool=value_at(own, "source.name", str) or value_at(result, "source.name", str) or tool or "reviewdog",
        path=value_at(own, "location.path", str) or "",
        message=value_at(own, "message", str) or "",
        level=_level(own) or _level(result) or "warning",
        rule=value_at(own, "code.value", str) or "",
        line=start,
        last_line=end - 1 if stops_before_its_last_line else end,
    )


def _level(holder: Json) -> str | None:
    written = holder.get("severity") or ""
    severity = str(written)[:100].strip().upper() if isinstance(written, str | int) else "?"
    if severity not in (*_LEVELS, *_UNKNOWN):
        raise ValueError("`severity` must be ERROR, WARNING or INFO.")
    return _LEVELS.get(severity)
