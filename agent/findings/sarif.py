"""Reads a linter's SARIF 2.1 report into findings."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from urllib.parse import unquote

from agent.contract import MAX_COMMENT_CHARS, MODEL_SOURCE, Finding, Severity
from agent.diff.notebooks import is_notebook
from agent.diff.paths import resolve
from agent.findings.json_fields import Json, objects_at, value_at
from agent.findings.locating import ANY_FOLDER, endings
from agent.redaction import redact
from reviews.text import clean, shorten

MAX_RUNS = 100
MAX_RESULTS = 25_000
MAX_NAME_CHARS = 60
MAX_URI_CHARS = 4096
# Results can share a rule's text and a folder's address, so a small report can stand for a huge one.
MAX_TEXT_CHARS = 30_000_000
MAX_PATH_CHARS = 100_000_000  # Each distinct path counts once for each of its folders, as finding its file does.
NOT_CHECKED = "not-checked"  # The rule of a finding that says that its tool failed, on one file or on all.
_MAX_BASE_DEPTH = 10
# How linters report a file that they could not parse, where they do so as a result. ESLint's has no rule.
_PARSE_FAILURE = "Parsing error:"
_PARSE_RULES = {"invalid-syntax", "E999", "SC1072", "ShellCheck.SC1072", "Lint/Syntax", "CssSyntaxError", NOT_CHECKED}
_LEVELS: dict[str, Severity] = {"error": "major", "warning": "minor", "note": "nit", "none": "nit"}


def parse_sarif(document: Json, paths: Collection[str] | None = None) -> list[Finding]:
    """Returns the open results, without those in other files than the changed `paths`. Raises ValueError.

    Where a tool says that it failed, that is a finding too: its silence on that code does not mean that all is well.
    """
    if not isinstance(document, dict) or not isinstance(document.get("runs"), list):
        raise ValueError("This is not a SARIF report: it must be an object with a list of `runs`.")
    if not (version := _written(document.get("version", "2.1.0"))).startswith("2.1"):
        raise ValueError(f"Only SARIF 2.1 is read; this report's `version` is {clean(version)[:20]}.")
    runs = objects_at(document, "runs")
    if len(runs) > MAX_RUNS:
        raise ValueError(f"The report has {len(runs):,} runs; the limit is {MAX_RUNS}.")
    if (total := sum(len(value_at(run, "results", list) or ()) + len(_errors_of(run)) for run in runs)) > MAX_RESULTS:
        raise ValueError(f"The report has {total:,} results; the limit is {MAX_RESULTS:,}.")
    findings: list[Finding] = []
    texts = _Texts()
    for number, run in enumerate(runs, start=1):
        try:
            findings += _Run(run, texts).findings()
        except ValueError as error:
            raise ValueError(f"Run {number}: {error}") from None
    return findings if paths is None else in_changed_files(findings, set(paths))


def in_changed_files(findings: Sequence[Finding], changed: Collection[str]) -> list[Finding]:
    """Those of a linter's findings that are in changed files, with the paths that the diff uses.

    One whose folder is unknown, and that may be in a changed file, keeps its path, so that it can be held back.
    One that is about the whole run has no path, and is kept.
    """
    paths = {f.path for f in findings if f.path}
    meant = {path: match for path in paths if (match := resolve(path.removeprefix(ANY_FOLDER), changed))}
    if unsure := {path for path in paths - meant.keys() if path.startswith(ANY_FOLDER)}:
        meant |= {path: path for path in unsure.intersection(ANY_FOLDER + e for c in changed for e in endings(c))}
    checkouts = {
        path: path.replace("\\", "/").removeprefix(ANY_FOLDER).removesuffix(match.removeprefix(ANY_FOLDER))
        for path, match in meant.items()
    }
    roots = {root for root in checkouts.values() if len(root) > len("./")}
    # If /ci/ is the checkout, /ci/lib/ is not: /ci/lib/setup.py only ends like the changed setup.py.
    mistaken = {root for root in roots if any(root[: slash.end()] in roots for slash in re.finditer("/(?=.)", root))}
    kept = {path: match for path, match in meant.items() if checkouts[path] not in mistaken}
    return [replace(f, path=kept[f.path]) if f.path else f for f in findings if not f.path or f.path in kept]


def _errors_of(run: Json) -> list[Json]:
    """What the tool says went wrong with its own work. ESLint puts a file that does not parse here."""
    kinds = ("toolExecutionNotifications", "toolConfigurationNotifications")
    notes = (note for each in objects_at(run, "invocations") for kind in kinds for note in objects_at(each, kind))
    return [note for note in notes if (value_at(note, "level", str) or "").lower() == "error"]


def _written(value: object) -> str:
    """A plain value as short text. Thousands of results may share it."""
    return "" if isinstance(value, list | dict) else str(value)[:500]


def _entry(table: Json | None, key: str | None) -> Json:
    """The object under a key that the tool chose. Such a key may hold dots, so `value_at` cannot read it."""
    value = (table or {}).get(key or "")
    return value if isinstance(value, dict) else {}


def _item(items: list[Json], index: int | None) -> Json:
    return items[index] if index is not None and 0 <= index < len(items) else {}


class _Texts:
    """Makes a report's texts fit to store, each once, and holds the whole report to the limits."""

    def __init__(self) -> None:
        self._storable: dict[str, str] = {}
        self._paths: dict[str, str] = {}
        self._chars = self._path_chars = 0
        self.decoded = cache(_decode)

    def count(self, chars: int) -> None:
        self._chars += chars
        if self._chars > MAX_TEXT_CHARS:
            raise ValueError(f"the report's messages come to over {MAX_TEXT_CHARS:,} characters, which is the limit.")

    def storable(self, text: str, limit: int) -> str:
        text = text[:MAX_COMMENT_CHARS]
        if text not in self._storable:
            self._storable[text] = redact(clean(text)).strip()
        return shorten(self._storable[text], limit)

    def path(self, path: str) -> str:
        if len(path) > MAX_URI_CHARS:
            raise ValueError(f"its path is longer than {MAX_URI_CHARS:,} characters.")
        if path not in self._paths:
            self._paths[path] = posixpath.normpath(path)
            self._path_chars += len(path) * path.count("/")
        if self._path_chars > MAX_PATH_CHARS:
            raise ValueError("the report names too many paths that are very long and deep.")
        return self._paths[path]


class _Run:
    def __init__(self, run: Json, texts: _Texts) -> None:
        self.run, self.texts = run, texts
        self.driver = value_at(run, "tool.driver", dict) or {}
        name = " ".join(re.sub(r"[^\w.+#/() -]", " ", _written(value_at(self.driver, "name", str) or "")).split())
        if not name:
            raise ValueError("`tool.driver.name` is missing.")
        # Rules treat the model's comments apart from all others, so no tool may pass for it.
        self.source = f"{name} (uploaded)" if name.casefold() == MODEL_SOURCE else name[:MAX_NAME_CHARS]
        self.rules = objects_at(self.driver, "rules")
        self.extension_rules = [objects_at(extension, "rules") for extension in objects_at(run, "tool.extensions")]
        every_rule = [rule for rules in (*self.extension_rules, self.rules) for rule in rules]
        self.rules_by_id = {value_at(rule, "id", str): rule for rule in every_rule}
        self.artifacts = objects_at(run, "artifacts")

    def findings(self) -> Iterator[Finding]:
        for number, result in enumerate(objects_at(self.run, "results"), start=1):
            try:
                if _is_open(result) and (finding := self._finding(result)):
                    yield finding
            except ValueError as error:
                raise ValueError(f"result {number}: {error}") from None
        yield from self._failures()

    def _failures(self) -> Iterator[Finding]:
        errors = _errors_of(self.run)
        for note in errors:
            yield self._not_checked(self._message(note, {}) or "It reported an error.", *self._place(note))
        outcomes = [each.get("executionSuccessful") for each in objects_at(self.run, "invocations")]
        if not errors and False in outcomes:
            yield self._not_checked("Its report says that the run failed.")
        elif not (errors or outcomes) and self.run.get("results") is None:  # SARIF's way to say that it never began.
            yield self._not_checked("Its report has no list of results.")

    def _not_checked(
        self, why: str, path: str | None = None, line: int | None = None, start_line: int | None = None
    ) -> Finding:
        body = f"{self.source} could not check {'this file' if path else 'all of this change'}. {why}"
        return Finding(body, self.source, path, line, start_line, severity="major", category=NOT_CHECKED)

    def _finding(self, result: Json) -> Finding | None:
        rule = self._rule(result)
        message, severity = self._message(result, rule), _severity(result, rule)
        if not message:
            raise ValueError("it has no `message`.")
        path, line, start_line = self._place(result)
        rule_id = (value_at(result, "ruleId", str) or value_at(rule, "id", str) or "")[:500]
        rule_id = " ".join(clean(rule_id).replace("`", "").split())[:200]
        body = f"{message} (`{rule_id}`)" if rule_id not in ("", NOT_CHECKED) else message
        if rule_id in _PARSE_RULES or (not rule_id and message.startswith(_PARSE_FAILURE)):
            return self._not_checked(body, path, line, start_line)
        if not path and severity not in ("critical", "major"):
            return None
        why = self.texts.storable(value_at(rule, "shortDescription.text", str) or "", 500)
        return Finding(body, self.source, path, line, start_line, severity=severity, category=rule_id, why=why)

    def _place(self, result: Json) -> tuple[str | None, int | None, int | None]:
        """Its path, its last line and, for a range, its first."""
        location = value_at(_item(objects_at(result, "locations"), 0), "physicalLocation", dict) or {}
        path = self._path(value_at(location, "artifactLocation", dict) or {})
        if not path:
            return None, None, None
        start = max(value_at(location, "region.startLine", int) or 0, 0)
        end = max(value_at(location, "region.endLine", int) or 0, start)
        if end >= 2**31:
            raise ValueError("its line number is too large.")
        # The end is exclusive, except that Trivy writes column 1 for a range that includes its last line.
        if end > start and value_at(location, "region.endColumn", int) == 1 and self.source.casefold() != "trivy":
            end -= 1
        if self.source.casefold() == "ruff" and is_notebook(path):  # It counts lines of code, not of the file.
            start = 0
        return path, end if start else None, start if 0 < start < end else None

    def _rule(self, result: Json) -> Json:
        index = value_at(result, "ruleIndex", int) if "ruleIndex" in result else value_at(result, "rule.index", int)
        component = value_at(result, "rule.toolComponent.index", int)
        in_extension = component is not None and 0 <= component < len(self.extension_rules)
        rules = self.extension_rules[component or 0] if in_extension else self.rules
        rule_id = value_at(result, "ruleId", str) or value_at(result, "rule.id", str) or ""
        return _item(rules, index) or self.rules_by_id.get(rule_id, {})

    def _message(self, result: Json, rule: Json) -> str:
        message = value_at(result, "message", dict) or {}
        key = value_at(message, "id", str)
        candidates = (
            message,
            _entry(value_at(rule, "messageStrings", dict), key),
            _entry(value_at(self.driver, "globalMessageStrings", dict), key),
            value_at(rule, "shortDescription", dict) or {},
        )
        texts = (value_at(holder, form, str) or "" for holder in candidates for form in ("text", "markdown"))
        text = next(filter(str.strip, (each[:MAX_COMMENT_CHARS] for each in texts)), "")
        if arguments := value_at(message, "arguments", list):
            values = {f"{{{index}}}": _written(value) for index, value in enumerate(arguments[:100])}
            values |= {"{{": "{", "}}": "}"}
            text = re.sub(r"\{\{|\}\}|\{\d+\}", lambda match: values.get(match[0], match[0]), text, count=200)
        self.texts.count(len(text))
        # A link to a number points at one of the result's other locations, which a comment does not have.
        return self.texts.storable(re.sub(r"\[([^\[\]]++)\]\(\d+\)", r"\1", text), MAX_COMMENT_CHARS // 4)

    def _path(self, location: Json) -> str | None:
        if "uri" not in location:
            location = value_at(_item(self.artifacts, value_at(location, "index", int)), "location", dict) or {}
        path = self.texts.decoded(value_at(location, "uri", str) or "")
        if not path:
            return None
        for _ in range(_MAX_BASE_DEPTH):
            location = _entry(value_at(self.run, "originalUriBaseIds", dict), value_at(location, "uriBaseId", str))
            base = self.texts.decoded(value_at(location, "uri", str) or "")
            if not base:
                break
            path = posixpath.join(base, path)
        return self.texts.path(path)


def _decode(uri: str) -> str:
    if len(uri) > MAX_URI_CHARS:
        raise ValueError(f"its `uri` is longer than {MAX_URI_CHARS:,} characters.")
    return clean(unquote(re.sub(r"(?i)^file:(?://[^/]*)?", "", uri.strip()))).replace("\\", "/")


def _is_open(result: Json) -> bool:
    suppressed = any(item.get("status") in (None, "accepted") for item in objects_at(result, "suppressions"))
    passed = result.get("kind") in ("pass", "notApplicable", "informational")
    return not (suppressed or passed or result.get("baselineState") == "absent")


def _severity(result: Json, rule: Json) -> Severity:
    written = value_at(result, "level", str) or value_at(rule, "defaultConfiguration.level", str) or "warning"
    level = _written(written).lower()
    if level not in _LEVELS:
        raise ValueError(f"`level` must be one of {', '.join(_LEVELS)}.")
    score = _written((value_at(rule, "properties", dict) or {}).get("security-severity", ""))
    return "critical" if re.fullmatch(r"(?:9|10)(?:\.\d+)?", score) else _LEVELS[level]
