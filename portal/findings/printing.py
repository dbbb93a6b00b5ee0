"""Findings go to standard output, and all else to standard error. Text from a model or a diff stays on its own line."""

import json
import sys
from typing import Any, TextIO

from reviews.text import counted, reveal, shorten

MAX_MESSAGE_CHARS = 500
Answer = dict[str, Any]  # As `GET findings/` gives it.


def print_answer(answer: Answer, *, as_json: bool) -> None:
    if as_json:
        _write(sys.stdout, json.dumps(answer, indent=2))  # In ASCII, so that it holds no control character.
    else:
        for finding in answer["findings"]:
            _write(sys.stdout, _line_for(finding, f"{answer['repository']}#{answer['number']}"))
    if review := answer["review"]:
        drafts = sum(each["state"] in ("unsigned", "signed") for each in answer["findings"])
        counts = f"{counted(drafts, 'draft')} and {counted(len(answer['findings']) - drafts, 'open finding')}"
        say(f"{counts}. Review of {review['head_sha'][:8]}: {review['url']}")
    for warning in answer["warnings"]:
        say(warning)


def _line_for(finding: dict[str, Any], pull: str) -> str:
    """One that has no place is put on the pull request."""
    is_removed = finding["side"] == "old" and finding["line"]
    path = reveal(finding["path"] or pull).replace("\n", "{U+000A}")
    place = f"{path}:{finding['line'] or 1}" if finding["path"] else path
    marks = [finding["severity"], finding["state"].replace("_", " "), *["on a removed line"] * bool(is_removed)]
    if finding["support"] == "wrong":
        marks.append("quote not found")
    return f"{place}: [{one_line(', '.join(marks))}] {shorten(one_line(finding['body']), MAX_MESSAGE_CHARS)}"


def one_line(text: str) -> str:
    return " ".join(reveal(text).split())


def say(text: str) -> None:
    _write(sys.stderr, one_line(text))


def _write(stream: TextIO, line: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
