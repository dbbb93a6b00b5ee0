"""Ruff's bug and security rules, on changed lines."""

import json
import re
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import digits
from typing import Any

from ruff import find_ruff_bin

from agent.analysers.protocol import Outcome, Source, first_added, in_batches
from agent.analysers.ruff_settings import unsilenced
from agent.contract import Finding, Severity
from agent.diff.model import FileDiff
from agent.diff.paths import is_test
from agent.files.sources import Sources, is_python
from agent.isolation import Allowance, GaveUp, run_program
from agent.redaction import redact
from reviews.text import shorten

_RULES = "F,B,S,PLE,E722,E902"
# Tidiness, or things that are usually meant: unused and star imports, asserts, any subprocess, any `random`.
_NOISY = "F401,F403,F405,F541,B007,B008,B009,B010,B904,B905,S101,S311,S603,S607"
_FINE_IN_TESTS = ("S1", "S301", "S608", "B011", "B017", "B018", "F811")
_MINOR = ("B", "E", "S1", "S324", "F811", "F841", "F842")
_SYNTAX_ERROR = "invalid-syntax"
_UNREADABLE = "E902"
_SWITCHED_OFF = re.compile(r"^[ \t]*+#[ \t]*+(?:ruff|flake8)[ \t]*+:[ \t]*+(?i:noqa)(?![ \t]*+:|\w)", re.MULTILINE)
_MAX_STATEMENT_LINES = 10

_ruff = cache(find_ruff_bin)


class Ruff:
    name = "ruff"

    def reads(self, file: FileDiff) -> bool:
        return is_python(file)

    def has_rule(self, rule: str) -> bool:
        return rule not in _NOISY.split(",") and not {rule, rule.rstrip(digits)}.isdisjoint(
            [*_RULES.split(","), _SYNTAX_ERROR]
        )

    def analyse(self, sources: Sequence[Source], repository: Sources) -> Outcome:
        outcome = in_batches(_lint, sources)
        kept = unsilenced(outcome.findings, repository)
        silenced = {(each.path or "", each.category) for each in set(outcome.findings).difference(kept)}
        return Outcome(kept, outcome.unchecked, outcome.silenced | silenced)


def _lint(sources: Sequence[Source], seconds: float, allowance: Allowance) -> Outcome:
    outcome = Outcome(
        unchecked={file.path: "the file switches it off" for file, text in sources if _SWITCHED_OFF.search(text)}
    )
    broken = set()
    for index, report in _reports(sources, seconds, allowance):
        file, code = sources[index][0], report["code"] or _SYNTAX_ERROR
        if code == _UNREADABLE:
            raise GaveUp("it could not read this file")
        if code == _SYNTAX_ERROR:  # Wherever it is, ruff may have skipped its rules for the whole file.
            outcome.unchecked[file.path] = "the file has a syntax error"
        first, last = report["location"]["row"], report["end_location"]["row"]
        rows = range(first, last + 1) if last - first < _MAX_STATEMENT_LINES else [first]
        line = first_added(file, rows)
        if line is None or index in broken:
            continue
        if is_test(file.path) and code.startswith(_FINE_IN_TESTS):
            outcome.silenced.add((file.path, code))
            continue
        if code == _SYNTAX_ERROR:  # Later syntax errors usually follow from the first.
            broken.add(index)
        severity: Severity = "minor" if code.startswith(_MINOR) else "major"
        body = f"{shorten(redact(report['message']), 1000)} (`{code}`)"
        outcome.findings.append(
            Finding(body, Ruff.name, file.path, line, severity=severity, category=code, why=report["url"] or "")
        )
    return outcome


def _reports(sources: Sequence[Source], seconds: float, allowance: Allowance) -> list[tuple[int, dict[str, Any]]]:
    """Each of ruff's reports, with the index of its file."""
    with tempfile.TemporaryDirectory(prefix="countersign-ruff-") as folder:
        root, copies = Path(folder).resolve(), {}
        for index, (file, text) in enumerate(sources):
            # Files are numbered, so no path from the diff touches the disk. Some rules treat packages differently.
            if file.path.rpartition("/")[2] == "__init__.py":
                (root / str(index)).mkdir()
                copy = root / str(index) / "__init__.py"
            else:
                copy = root / f"{index}.{'pyi' if file.path.endswith('.pyi') else 'py'}"
            copies[str(copy)] = index
            copy.write_bytes(text.replace("\r\n", "\n").replace("\r", " ").encode())  # Git counts lines by LF alone.
        options = "--isolated --no-cache --no-respect-gitignore --exit-zero --output-format=json --target-version=py314"
        command = [_ruff(), "check", *options.split(), f"--select={_RULES}", f"--ignore={_NOISY}", *copies]
        done = run_program(command, root, seconds=seconds, within=allowance)
    if done.returncode:
        raise GaveUp(f"it ended with status {done.returncode}")
    return [(copies[report["filename"]], report) for report in json.loads(done.stdout)]
