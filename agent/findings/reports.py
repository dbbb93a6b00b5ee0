"""Tells an uploaded report's format by its content, and returns it as SARIF."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from agent.findings.checkstyle import read_checkstyle
from agent.findings.diagnostics import TOO_MANY, as_sarif
from agent.findings.rdjson import is_rdjson, read_rdjson
from agent.findings.sarif import MAX_RESULTS

FORMATS = "SARIF, rdjson, rdjsonl or checkstyle XML"
MAX_CONTAINERS = 1_500_000  # Each takes about a hundred times the memory of its two brackets.
_NOT_BLANK = re.compile(r"[^\s\ufeff]")  # Files that were joined with `cat` each keep their byte order mark.


def read_report(data: bytes, tool: str = "") -> Any:
    """`tool` names the linter where the report does not. Raises ValueError."""
    tool = tool.strip()
    try:
        text = data.decode(json.detect_encoding(data), "surrogatepass")
    except UnicodeDecodeError as error:
        if data.startswith(b"<?xml"):  # It may name an encoding of its own.
            return as_sarif(read_checkstyle(data, tool))
        raise ValueError(f"The report is not JSON or XML in UTF-8: {error}.") from None
    if text.lstrip().startswith("<"):
        return as_sarif(read_checkstyle(text.lstrip(), tool))
    if text.count("{") + text.count("[") > MAX_CONTAINERS:
        raise ValueError(f"The report has more than {MAX_CONTAINERS:,} objects and lists, which is the limit.")
    values = _json_values(text)
    first = list(itertools.islice(values, 2))
    if not first and not tool:
        raise ValueError(f"The report is empty. Send {FORMATS}, or name the tool if it found nothing.")
    if len(first) == 1 and not is_rdjson(document := first[0][1]):
        if not isinstance(document, dict) or "runs" not in document:
            raise ValueError(f"This is not a SARIF report, nor one of reviewdog's. Send {FORMATS}.")
        return document
    return as_sarif(read_rdjson(itertools.chain(first, values), tool))


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each value with the line on which it starts. They may span lines, as `jq` writes them."""
    decoder, start, end, line, count = json.JSONDecoder(), 0, 0, 1, 0
    while found := _NOT_BLANK.search(text, end):
        line, start, count = line + text.count("\n", start, found.start()), found.start(), count + 1
        if count > MAX_RESULTS:
            raise ValueError(TOO_MANY)
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise ValueError("The report's JSON nests too deep.") from None
        except ValueError as error:
            raise ValueError(f"The report is not JSON or XML: {error}. Send {FORMATS}.") from None
        yield line, value
