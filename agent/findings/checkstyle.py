"""Reads checkstyle's XML, which many linters write. No tree is built, and no entity is expanded or fetched."""

import re
from xml.parsers import expat

from agent.findings.diagnostics import TOO_MANY, Diagnostic
from agent.findings.sarif import MAX_RESULTS, NOT_CHECKED

MAX_ELEMENTS = 250_000  # Files with nothing to report are listed too.
MAX_ATTRIBUTES = 750_000  # Counted beforehand, since the parser gathers all of an element's at once.
_LEVELS = {
    **dict.fromkeys(["error", "fatal", "critical", "blocker"], "error"),
    **dict.fromkeys(["info", "information", "note", "notice", "style", "hint"], "note"),
}


def read_checkstyle(xml: str | bytes, tool: str = "") -> list[Diagnostic]:
    if (xml.count("=") if isinstance(xml, str) else xml.count(b"=")) > MAX_ATTRIBUTES:
        raise ValueError(f"The report has more than {MAX_ATTRIBUTES:,} attributes, which is the limit.")
    reader, parser = _Reader(tool or "checkstyle"), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    try:
        parser.Parse(xml, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"The report is not well-formed XML: {error}.") from None
    except ValueError as error:
        raise ValueError(f"Line {parser.CurrentLineNumber}: {error}") from None
    return reader.found


def _refuse_doctype(*declared: object) -> None:
    raise ValueError("a report may not have a DOCTYPE.")


class _Reader:
    def __init__(self, tool: str) -> None:
        self.tool, self.path, self.elements = tool, "", 0
        self.open: list[str] = []
        self.found: list[Diagnostic] = []

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self.open.append(name)
        self.elements += 1
        if self.open[0] != "checkstyle":
            raise ValueError("the only XML that is read is checkstyle's, which begins with <checkstyle>.")
        if self.elements > MAX_ELEMENTS:
            raise ValueError(f"the report has more than {MAX_ELEMENTS:,} elements, which is the limit.")
        if name == "file":
            self.path = attributes.get("name", "")
        elif name == "error":
            self._add(attributes)
        elif name == "exception":  # Its text is a stack trace.
            self._keep(Diagnostic(self.tool, self.path, "It stopped with an exception.", "error", NOT_CHECKED))

    def end(self, name: str) -> None:
        if self.open.pop() == "file":
            self.path = ""

    def _add(self, error: dict[str, str]) -> None:
        severity, line = error.get("severity", "").strip().lower(), error.get("line", "").strip()
        if not self.path:
            raise ValueError("an <error> must be in a <file> that has a `name`.")
        if line in ("", "undefined"):  # ESLint writes the word for a message about a whole file.
            line = "0"
        if not re.fullmatch(r"-?[0-9]{1,10}", line):
            raise ValueError("`line` must be a whole number.")
        if severity != "ignore":
            level, rule = _LEVELS.get(severity, "warning"), error.get("source", "")
            self._keep(Diagnostic(self.tool, self.path, error.get("message", ""), level, rule, int(line)))

    def _keep(self, diagnostic: Diagnostic) -> None:
        if len(self.found) == MAX_RESULTS:
            raise ValueError(TOO_MANY)
        self.found.append(diagnostic)
