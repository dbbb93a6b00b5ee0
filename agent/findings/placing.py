"""Ties a finding to its lines of the diff and writes the exact text that would be posted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from agent.contract import MAX_COMMENT_CHARS, MODEL_SOURCE, PASSES, Citation, Dialect, Finding
from agent.diff.model import FileDiff, Line
from agent.diff.paths import resolve
from agent.diff.render import printable
from agent.findings.markdown import code_block, code_span, neutralise
from agent.findings.repeats import OTHER_PLACES, fingerprint
from agent.redaction import REDACTED, redact
from reviews.text import ERASED_CODE, reveal, shorten

MAX_WHY_CHARS = 2000
MAX_LABEL_CHARS = 60
MAX_PLACE_CHARS = 200
MAX_RANGE_LINES = 2000
_LONGEST_LINT_RANGE = 200


def file_named(finding: Finding, known: Mapping[str, FileDiff]) -> FileDiff | None:
    path = resolve(finding.path or "", known)
    if path is None and (finding.path or "").startswith(("a/", "b/")):
        path = resolve((finding.path or "")[2:], known)
    return known[path] if path else None


def anchor(finding: Finding, file: FileDiff | None) -> tuple[Line, ...]:
    """The lines that the finding sits on, or nothing. A linter's finding must touch a changed line."""
    if file is None or finding.line is None:
        return ()
    start, end = sorted((finding.start_line or finding.line, finding.line))
    lines = file.span(finding.side, start, end) if end - start < MAX_RANGE_LINES else ()
    if finding.source == MODEL_SOURCE:
        return lines
    if lines:
        return lines if any(line.kind != "context" for line in lines) else ()
    # A linter's range is often a whole statement, of which the diff shows a part.
    numbers = range(start, min(end, start + _LONGEST_LINT_RANGE) + 1)
    shown = (line for number in numbers for line in file.span(finding.side, number, number))
    return next(((line,) for line in shown if line.kind != "context"), ())


def place(
    finding: Finding, file: FileDiff | None, lines: Sequence[Line], dialect: Dialect, secrets: Sequence[str]
) -> Finding:
    """The finding as it would be posted: on `lines`, or in the summary if there are none."""
    start, end = (lines[0].number(finding.side), lines[-1].number(finding.side)) if lines else (None, None)
    if not lines:
        lead_in = _where(finding, file)
    elif start != end and not dialect.ranges:
        lead_in = f"Lines {start} to {end}:"
    else:
        lead_in = ""
    suggestion = _suggestion(finding, lines, dialect, secrets)
    also = [_as_shown(each, secrets) for each in finding.also]
    places = _other_places(also)
    room = MAX_COMMENT_CHARS - len(lead_in) - len(suggestion) - len(places) - len("\n\n") * (3 if places else 2)
    why = f"From the {PASSES[finding.found_in]}. {finding.why}" if finding.found_in else finding.why
    text = fit(redact(finding.body, secrets), room, dialect)
    return replace(
        finding,
        body="\n\n".join(filter(None, (lead_in, text, suggestion, places))),
        path=file.path if file and lines else None,
        line=end,
        start_line=start if start != end and dialect.ranges else None,
        side=finding.side if lines else "new",
        category=shorten(" ".join(reveal(redact(finding.category, secrets)).split()), MAX_LABEL_CHARS),
        why=shorten(reveal(redact(why, secrets)).strip(), MAX_WHY_CHARS),
        suggestion=None,
        fingerprint=fingerprint(file, finding.side, lines) if file and lines else finding.fingerprint,
        evidence=[_as_shown(each, secrets) for each in finding.evidence],
        also=also,
    )


def _as_shown(cited: Citation, secrets: Sequence[str]) -> Citation:
    path, text = (reveal(redact(each, secrets)) for each in (cited.path, cited.text))
    return replace(cited, path=path, text=text)


def _other_places(also: Sequence[Citation]) -> str:
    """The author is told only of places that the commit has."""
    named = (
        f"{printable(each.path)}:{each.line}" if each.line else printable(each.path) for each in also if each.is_found
    )
    listed = ", ".join(code_span(shorten(each, MAX_PLACE_CHARS)) for each in named)
    return listed and f"Also at {listed}."


def with_places(carried: Finding) -> Finding:
    """A draft of an earlier commit, whose text names its other places as they now stand."""
    if not carried.also:
        return carried
    body = "\n\n".join(filter(None, (OTHER_PLACES.sub("", carried.body), _other_places(carried.also))))
    return replace(carried, body=body) if len(body) <= MAX_COMMENT_CHARS else carried


def _where(finding: Finding, file: FileDiff | None) -> str:
    if not finding.path:
        return ""
    words = f"In {code_span(shorten(redact(file.path if file else finding.path), 500))}"
    numbers = sorted({number for number in (finding.start_line, finding.line) if number})
    if numbers:
        words += f", {'lines' if len(numbers) > 1 else 'line'} {' to '.join(map(str, numbers))}"
        if finding.side == "old":
            words += " of the old version"
    return f"{words}:"


def fit(text: str, room: int, dialect: Dialect) -> str:
    """Shortens and neutralises the text to fit. It cuts first, because a cut can open a fence or a span."""
    limit = room
    while len(safe := neutralise(shorten(text, limit), quick_actions=dialect.quick_actions)) > room:
        limit = min(limit, len(text)) * room // len(safe) - 10
    return safe


def _suggestion(finding: Finding, lines: Sequence[Line], dialect: Dialect, secrets: Sequence[str]) -> str:
    if finding.suggestion is None:
        return ""
    wanted = finding.suggestion.replace("\r\n", "\n").removesuffix("\n")
    current = "\n".join(line.text.removesuffix("\r") for line in lines)
    if lines and wanted == current:
        return ""
    shown = reveal(redact(wanted, secrets))
    code = shown.split("\n") if shown else []
    # One click commits a suggestion, so it is offered only if it is exactly the code that was meant.
    applicable = shown == wanted and REDACTED not in shown and ERASED_CODE not in shown and finding.side == "new"
    applicable &= not (dialect.quick_actions and any(row[:1] == "/" and row[1:2].isalpha() for row in code))
    if not lines:
        language = ""
    elif applicable and dialect.suggestions == "gitlab":
        language = f"suggestion:-{len(lines) - 1}+0"
    elif applicable and dialect.suggestions == "github" and (dialect.ranges or len(lines) == 1):
        language = "suggestion"
    else:
        language = "diff"
        code = [f"-{row}" for row in reveal(redact(current, secrets)).split("\n")] + [f"+{row}" for row in code]
    block = code_block(code, language, quick_actions=dialect.quick_actions) if code or lines else ""
    return block if len(block) <= MAX_COMMENT_CHARS // 2 else "(The suggested change was too long to include.)"
