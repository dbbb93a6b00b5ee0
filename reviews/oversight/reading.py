"""Entries put into words, with the texts that they cite looked up."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from reviews.audit.events import Event
from reviews.audit.models import Entry, Text
from reviews.oversight.word_diff import Marked, word_diff

LABELS = {event.value: str(event.label) for event in Event}
VERBS = {"approve": "approved", "edit": "edited", "reject": "rejected", "respond": "answered"}
SUMMARY_FACTS = (
    "problem",
    "detail",
    "error",
    "cause",
    "status",
    "note",
    "change",
    "result",
    "method",
    "reason",
    "trigger",
    "username",
    "format",
    "origin",
)
BRIEF = 500  # Characters of a text in a list of entries.
BRIEF_DECISIONS = 3
LISTS = ("decisions", "proposals", "changes")  # Shown in a form of their own.


@dataclass(frozen=True)
class Signed:
    """One decision of an entry."""

    type: str
    verb: str
    tool: str
    source: str
    path: str
    lines: str
    draft: str
    final: str | None
    message: str | None
    reason: str

    @property
    def sides(self) -> tuple[Marked, Marked] | None:
        return word_diff(self.draft, self.final) if self.type == "edit" and self.final is not None else None


def _cut(text: Any) -> Any:
    return text[:BRIEF] + "…" if text and len(text) > BRIEF else text


def _lines(details: Mapping[str, Any]) -> str:
    start, end = details.get("start_line"), details.get("line")
    span = f"{start}–{end}" if start and start != end else str(end or "")
    return f"{span} (old)" if span and details.get("side") == "old" else span


def _worded(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
        return ", ".join(map(_worded, value))
    return (
        json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else "" if value is None else str(value)
    )


def _label(name: str) -> str:
    return name.removeprefix("is_").removeprefix("sealed_").replace("_", " ")


@dataclass(frozen=True)
class Reading:
    entry: Entry
    texts: Mapping[str, Text]

    @property
    def data(self) -> dict[str, Any]:
        return self.entry.data

    @property
    def label(self) -> str:
        return LABELS.get(self.entry.type, self.entry.type)

    @property
    def cited(self) -> list[Text]:
        return [self.texts[key] for key in self.data.get("texts", ()) if key in self.texts]

    def spelt(self, value: Any) -> Any:
        """The value with each text's hash replaced by the text."""
        if isinstance(value, dict):
            return {name: self.spelt(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.spelt(item) for item in value]
        return self.texts[value].body if isinstance(value, str) and value in self.texts else value

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.spelt(self.entry.facts)

    @cached_property
    def decisions(self) -> list[Signed]:
        return [
            Signed(
                one["type"],
                "sent back" if one["redraft"] else VERBS[one["type"]],
                one["tool"],
                one["source"],
                one["details"].get("path") or "",
                _lines(one["details"]),
                one["draft"],
                one["final"],
                one["message"],
                _label(one["reason"]),
            )
            for one in (self.facts["decisions"] if self.entry.type == Event.APPROVAL_DECIDED else ())
        ]

    @cached_property
    def brief_decisions(self) -> list[Signed]:
        """For a list of entries. What a person changed or refused says more than what they let through."""
        first = sorted(self.decisions, key=lambda one: one.type == "approve")[:BRIEF_DECISIONS]
        return [replace(one, draft=_cut(one.draft), final=_cut(one.final), message=_cut(one.message)) for one in first]

    @property
    def brief_summary(self) -> str:
        return _cut(self.summary)

    @property
    def nobody(self) -> str:
        """What to call the actor of an entry that has none."""
        if self.entry.type == Event.SIGN_IN_FAILED:
            return "Unknown"
        return {"command": "Command line", "webhook": "Webhook"}.get(self.data.get("channel", ""), "System")

    @property
    def changes(self) -> list[tuple[str, str | None, str | None]]:
        """Field, before and after. A secret has neither."""
        return [
            (_label(name), _worded(one["before"]), _worded(one["after"]))
            if isinstance(one, dict)
            else (_label(name), None, None)
            for name, one in self.facts.get("changes", {}).items()
        ]

    @property
    def details(self) -> list[tuple[str, str]]:
        rest = {
            name: value for name, value in self.facts.items() if not (name in LISTS and isinstance(value, list | dict))
        }
        return [(_label(name), text) for name, value in _flattened(rest) if (text := _worded(value))]

    @property
    def summary(self) -> str:
        facts = self.facts
        if decisions := self.decisions:
            return ", ".join(f"{count} {verb}" for verb, count in Counter(one.verb for one in decisions).items())
        if "values" in facts:
            changes = (
                f"{name}: {old or 'none'} → {new or 'none'}" if old != new else name for name, old, new in self.changes
            )
            role = f" as {facts['values']['role']}" if "role" in facts["values"] and not self.changes else ""
            return "; ".join([f"{facts['name']}{role}", *changes])
        if isinstance(facts.get("proposals"), list):
            return _counted(len(facts["proposals"]), "proposal")
        if self.entry.type == Event.REVIEW_POSTED and "comments" in facts:
            return _counted(facts["comments"], "inline comment")
        if self.entry.type == Event.ERASED:
            return _counted(len(facts["erased"]), "text")
        if self.entry.type == Event.RECONCILED:
            return f"{_counted(facts['posts'], 'post')}, {_counted(facts['found'], 'difference')}"
        if self.entry.type == Event.VERIFIED and self.entry.outcome == "ok":
            return "intact"
        return next((_worded(facts[name]) for name in SUMMARY_FACTS if facts.get(name)), "")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _flattened(facts: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in facts.items():
        if isinstance(value, dict):
            yield from ((inner if name == "values" else f"{name}: {inner}", item) for inner, item in _flattened(value))
        elif not (name == "name" and "name" in facts.get("values", ())):
            yield name, value


def read(entries: Iterable[Entry]) -> list[Reading]:
    """One query for all the texts."""
    entries = list(entries)
    texts = Text.objects.defer("words").in_bulk({key for entry in entries for key in entry.data.get("texts", ())})
    return [Reading(entry, texts) for entry in entries]
