"""Puts entries into words, with their texts, names and titles looked up and any sign of tampering noted."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from django.utils.dateparse import parse_duration

from reviews.approvals.models import LEAD_SOURCE
from reviews.audit.events import Event
from reviews.audit.models import Entry, Text
from reviews.audit.words import strings_in, words_in
from reviews.durations import format_duration
from reviews.hosts.protocol import Verdict
from reviews.oversight import merge_words, record_words
from reviews.oversight.excerpts import Marked, changed_part, excerpt, search_hits, word_diff
from reviews.oversight.history import Names
from reviews.oversight.schedule import latest
from reviews.oversight.verifying import altered_entries, altered_texts
from reviews.pulls.models import PullRequest, Review
from reviews.releases.models import LandedCommit
from reviews.text import counted

LABELS = {event.value: str(event.label) for event in Event}
VERBS = {"approve": "approved", "edit": "edited", "reject": "rejected", "respond": "answered"}
VERDICTS: dict[str, str] = {verdict.value: verdict.replace("_", " ") for verdict in Verdict}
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
LISTS = ("decisions", "proposals", "changes", "passkey", "moved", "read")  # Shown in a form of their own.
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DURATION = re.compile(r"P\d{1,6}DT\d\dH\d\dM\d\dS")  # As the log stores one.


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
    verdict: str = ""  # Its wording, if the proposal is a verdict.
    is_own: bool = False  # A lead wrote it, and no model or analyser.
    severity: str = ""

    @property
    def sides(self) -> tuple[Marked, Marked] | None:
        is_reworded = self.type == "edit" and self.final != self.draft
        return word_diff(self.draft, self.final) if is_reworded and self.final is not None else None

    def shortened(self) -> "Signed":
        if self.type == "edit" and self.final is not None:
            draft, final = changed_part(self.draft, self.final)
            return replace(self, draft=draft, final=final, message=_cut(self.message))
        return replace(self, draft=_cut(self.draft), final=_cut(self.final), message=_cut(self.message))


def _cut(text: Any) -> Any:
    return text[:BRIEF] + "…" if text and len(text) > BRIEF else text


def _lines(details: Mapping[str, Any]) -> str:
    start, end = details.get("start_line"), details.get("line")
    span = f"{start}–{end}" if start and start != end else str(end or "")
    return f"{span} (old)" if span and details.get("side") == "old" else span


def _signed(one: Mapping[str, Any]) -> Signed:
    details = one["details"]  # Empty for an outside agent, whatever it calls itself and its tools.
    verdict = VERDICTS.get(details.get("verdict"), "")
    is_own = bool(details) and one["source"] == LEAD_SOURCE
    verb = "sent back" if one["redraft"] else VERBS[one["type"]]
    if verdict:
        verb = "verdict" if one["type"] == "approve" else "verdict declined"
    elif is_own and one["type"] == "approve":
        verb = "own comment"
    return Signed(
        type=one["type"],
        verb=verb,
        tool=one["tool"],
        source=one["source"],
        path=details.get("path") or "",
        lines=_lines(details),
        draft=one["draft"],
        final=one["final"],
        message=one["message"],
        reason=_label(one["reason"]),
        verdict=verdict,
        is_own=is_own,
        severity=details.get("severity") or "",
    )


def _caption(proposal: Mapping[str, Any]) -> str:
    caption = f"{proposal['tool']} from {proposal['source']}"
    if details := proposal.get("details"):
        place = f"on {details['path']}:{_lines(details)}" if _lines(details) else "in the summary"
        return f"{caption}, now {details.get('severity')} and {place}"
    return caption


def _decisions_in_words(decisions: list[Signed]) -> str:
    counts = Counter(one.verb for one in decisions if not one.verdict)
    words = [counted(count, verb) if verb == "own comment" else f"{count} {verb}" for verb, count in counts.items()]
    return ", ".join([*words, *(f"{one.verb}: {one.verdict}" for one in decisions if one.verdict)])


def _worded(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
        return ", ".join(map(_worded, value))
    return (
        json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else "" if value is None else str(value)
    )


def _label(name: str) -> str:
    return name.removeprefix("is_").removeprefix("sealed_").removesuffix("_id").replace("_", " ")


@dataclass(frozen=True)
class Reading:
    entry: Entry
    texts: Mapping[str, Text]
    title: str = ""  # Of its pull request, as it is now. The log does not hold it.
    warning: str = ""  # Why the entry cannot be relied on.
    search: str = ""
    names: Names = field(default_factory=Names, compare=False)
    reviewed_late: PullRequest | None = None  # What its review is of, if that is after the fact.
    commit_url: str = ""  # Of the commit that it names, if that is on record.

    @property
    def data(self) -> dict[str, Any]:
        return self.entry.data

    @property
    def label(self) -> str:
        label = LABELS.get(self.entry.type, self.entry.type)
        return f"{label} (after the fact)" if self.reviewed_late else label

    @property
    def place(self) -> str:
        """Names its repository, with its pull request or else the push that its review is of."""
        within = f"#{self.entry.pull}" if self.entry.pull else self.reviewed_late.label if self.reviewed_late else ""
        return f"{self.data.get('repository') or ''}{within}"

    @property
    def sentences(self) -> str:
        """Words an entry of the record of a branch."""
        word = record_words.SENTENCES.get(self.entry.type)
        return word(self.facts) if word and self.facts else ""

    @property
    def cited(self) -> list[Text]:
        return [self.texts[key] for key in self.data.get("texts", ()) if key in self.texts]

    def spelt(self, value: Any) -> Any:
        """Returns the value with each text's hash replaced by the text."""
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
        if self.entry.type != Event.APPROVAL_DECIDED:
            return []
        return [_signed(one) for one in self.facts.get("decisions", ())]

    @property
    def proposals(self) -> list[tuple[str, str]]:
        """Lists a caption and the text of each proposal. One that was moved has its new place in the caption."""
        listed = self.facts.get("proposals")
        return [(_caption(one), one["draft"]) for one in listed] if isinstance(listed, list) else []

    @property
    def marked(self) -> list[str]:
        """The files that the signer had marked as read."""
        return self.facts["read"]["marked"] if self.statement else []

    @property
    def statement(self) -> str:
        """Words what the signer said they had read. An entry from before there were marks has none."""
        read = self.facts.get("read")
        if not (isinstance(read, dict) and isinstance(read.get("marked"), list) and isinstance(read.get("files"), int)):
            return ""
        files = f"{len(read['marked']):,} of {counted(read['files'], 'file')}"
        return f"{self.data.get('actor')} had marked {files} as read, which is their own statement"

    @property
    def passkey(self) -> Mapping[str, Any]:
        """The entry's passkey signature, if it has one. The page does not check it, and `audit verify` does."""
        signed = self.entry.facts.get("passkey")
        return signed if isinstance(signed, dict) else {}

    @property
    def reset_warning(self) -> str:
        if self.entry.type == Event.ACCOUNT_RESET:
            return "by an admin"
        return "key enrolled after a reset" if self.passkey.get("after_reset") is not None else ""

    @property
    def gate_wording(self) -> str:
        """Words the state of the gate that a merge met."""
        return merge_words.gate_wording(self.entry.facts)

    @property
    def note(self) -> str:
        """What a reader must know in order not to take a merge's outcome for more than it is."""
        return merge_words.note(self.entry.facts) if self.entry.type == Event.PULL_MERGED else ""

    @property
    def exempted_by(self) -> str:
        """The rule that let a merge through, by the name that it had then."""
        return self._in_words("rule_id", self.entry.facts.get("rule_id"))

    @cached_property
    def brief_decisions(self) -> list[Signed]:
        """Picks and shortens decisions for a list. Edits and refusals come first, since they say the most."""
        first = sorted(self.decisions, key=lambda one: one.verb == "approved")[:BRIEF_DECISIONS]
        return [one.shortened() for one in first]

    @property
    def match(self) -> Marked:
        """Shows where the search matched: in the text or fact that has the most of its words."""
        if not self.search:
            return []
        wanted = words_in(self.search)
        hits = [(*search_hits(text, wanted), text) for text in dict.fromkeys(strings_in(self.facts))]
        count, spans, text = max(hits, key=lambda hit: hit[0], default=(0, [], ""))
        return excerpt(text, spans) if count else []

    def _in_words(self, name: str, value: Any) -> str:
        """Words a setting's value, with a name in place of an id."""
        if name.endswith("_id") and type(value) is int:
            kind = "user" if name.endswith("_by_id") else name.removesuffix("_id")
            return self.names.at(self.entry.seq, kind, value) or str(value)
        if isinstance(value, str) and _DURATION.fullmatch(value) and (duration := parse_duration(value)):
            return format_duration(duration)
        return _worded(value)

    @property
    def brief_summary(self) -> str:
        return _cut(self.summary)

    @property
    def nobody(self) -> str:
        """Names the actor of an entry that has none."""
        if self.entry.type == Event.SIGN_IN_FAILED:
            return "Unknown"
        return {"command": "Command line", "webhook": "Webhook"}.get(self.data.get("channel", ""), "System")

    @property
    def changes(self) -> list[tuple[str, str | None, str | None]]:
        """Lists each changed field, with its value before and after. A secret has neither."""
        rows: list[tuple[str, str | None, str | None]] = []
        for name, one in self.facts.get("changes", {}).items():
            if not isinstance(one, dict):
                rows.append((_label(name), None, None))
            elif name == "inherited":  # Both lists are long, and differ in a name or two.
                before, after = set(one["before"] or ()), set(one["after"] or ())
                rows += [(_label(each), "the team's default", "its own") for each in sorted(before - after)]
                rows += [(_label(each), "its own", "the team's default") for each in sorted(after - before)]
            else:
                rows.append((_label(name), self._in_words(name, one["before"]), self._in_words(name, one["after"])))
        return rows

    @property
    def details(self) -> list[tuple[str, str]]:
        rest = {
            name: value for name, value in self.facts.items() if not (name in LISTS and isinstance(value, list | dict))
        }
        return [(_label(name), text) for name, value in _flattened(rest) if (text := self._in_words(name, value))]

    def _merge_in_words(self) -> str:
        facts = self.facts
        who = f" by {facts['merged_by']}" if facts["merged_by"] else ""
        approvers = f"Approved by {_worded(facts['approved_by'])}." if facts.get("approved_by") else ""
        rule = f"The rule was “{self.exempted_by}”." if self.exempted_by else ""
        sentences = [f"into {facts['base']}{who}.", self.gate_wording, approvers, rule, self.note]
        return " ".join(filter(None, sentences)).rstrip(".")

    @property
    def summary(self) -> str:
        facts = self.facts
        if not facts:
            return ""
        if sentences := self.sentences:
            return sentences.removesuffix(".")
        if decisions := self.decisions:
            return _decisions_in_words(decisions)
        if "values" in facts:
            changes = (
                f"{name}: {old or 'none'} → {new or 'none'}" if old != new else name for name, old, new in self.changes
            )
            role = f" as {facts['values']['role']}" if "role" in facts["values"] and not self.changes else ""
            cause = f" ({facts['cause']})" if "cause" in facts else ""
            return "; ".join([f"{facts['name']}{role}", *changes]) + cause
        if isinstance(facts.get("proposals"), list):
            return counted(len(facts["proposals"]), "proposal")
        if self.entry.type == Event.REVIEW_POSTED and "comments" in facts:
            words = counted(facts["comments"], "inline comment")
            if unplaced := facts.get("unplaced"):
                words += f", of which the host would not put {unplaced} on the line"
            if verdict := VERDICTS.get(facts.get("verdict", "")):
                words += f", verdict: {verdict}"
            if refusal := facts.get("verdict_refused"):
                words += f", which the host refused. {refusal}"
            return words
        if self.entry.type in (Event.PASSKEY_ENROLLED, Event.PASSKEY_REMOVED):
            return f"{facts['name']}: {facts['key']}"
        if self.entry.type in (Event.ACCOUNT_RESET, Event.RULE_SWITCHED_ON):
            return facts["name"]
        if self.entry.type == Event.REVIEW_ENDED and facts.get("status") == Review.Status.SIGNED:
            return "it was signed, and there was nothing that the host could take"
        if self.entry.type == Event.VERDICT_LIFTED:
            return VERDICTS.get(facts["verdict"], "")
        if self.entry.type == Event.PULL_MERGED:
            return self._merge_in_words()
        if self.entry.type == Event.PULL_REVISED:
            return f"revision {facts['revision']}, against {facts['base']}"
        if self.entry.type == Event.BLOCK_RECOVERED:
            return "it stands like a request for changes, until a lead approves"
        if self.entry.type == Event.APPROVAL_CARRIED:
            whose = f", as given by {_worded(facts['approved_by'])}" if facts["approved_by"] else ""
            return f"from revision {facts['from_revision']} to {facts['revision']}, which is the same change{whose}"
        if self.entry.type == Event.ERASED:
            return counted(len(facts["erased"]), "text")
        if self.entry.type == Event.RECONCILED:
            return f"{counted(facts['posts'], 'post')}, {counted(facts['found'], 'difference')}"
        if self.entry.type == Event.VERIFIED and self.entry.outcome == "ok":
            return f"intact from entry {facts['from_entry']} on" if "from_entry" in facts else "intact"
        return next((_worded(facts[name]) for name in SUMMARY_FACTS if facts.get(name)), "")


def _flattened(facts: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in facts.items():
        if isinstance(value, dict):
            yield from ((inner if name == "values" else f"{name}: {inner}", item) for inner, item in _flattened(value))
        elif not (name == "name" and "name" in facts.get("values", ())):
            yield name, value


def _is_readable(entry: Entry) -> bool:
    """Tells whether an entry has the shape that the pages rely on. An altered one may hold anything."""
    try:
        reading = Reading(entry, {})
        return (
            isinstance(reading.summary, str)
            and isinstance(
                reading.details + reading.changes + reading.brief_decisions + reading.proposals + reading.cited, list
            )
            and {"seq", "time", "type", "outcome", "actor"} <= entry.data.keys()
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _titles(entries: list[Entry]) -> dict[tuple[int | None, int | None], str]:
    pulls = PullRequest.objects.filter(
        repository__in={entry.repository_id for entry in entries if entry.pull},
        number__in={entry.pull for entry in entries if entry.pull},
    )
    return {
        (repository, number): title for repository, number, title in pulls.values_list("repository", "number", "title")
    }


def _reviewed_late(entries: list[Entry]) -> dict[str | None, PullRequest]:
    threads = {each.review for each in entries if each.repository_id and each.review and _UUID.fullmatch(each.review)}
    reviews = Review.objects.filter(pk__in=threads, is_after_the_fact=True).select_related("pull")
    return {str(each.pk): each.pull for each in reviews.only("pull__number", "pull__landed_as", "pull__title")}


def _commit_urls(entries: list[Entry]) -> dict[int, str]:
    """By seq. A branch can start at, or be pushed back to, a commit that is not on record and so has no page."""
    named = {
        each.seq: (each.repository_id, str(each.facts.get("commit")))
        for each in entries
        if each.type in record_words.SENTENCES
    }
    commits = LandedCommit.objects.filter(
        repository__in={key for key, _ in named.values()}, sha__in={sha for _, sha in named.values() if sha.isalnum()}
    )
    recorded = set(commits.values_list("repository", "sha"))
    return {seq: f"/repositories/{key}/commits/{sha}/" for seq, (key, sha) in named.items() if (key, sha) in recorded}


def read(entries: Iterable[Entry]) -> list[Reading]:
    """Prepares entries for showing, with one query for all their texts."""
    return read_after(latest(Event.VERIFIED), entries)


def read_after(verified: Entry | None, entries: Iterable[Entry], *, search: str = "") -> list[Reading]:
    """`read`, for a page that has the latest verification already. `search` is what the reader looked for."""
    entries = list(entries)
    warnings = altered_entries(entries, verified)
    for entry in entries:
        if entry.seq in warnings and not _is_readable(entry):
            columns = {name: getattr(entry, name) for name in ("seq", "type", "outcome", "actor")}
            entry.data = columns | {"time": entry.time.isoformat()}
    texts = Text.objects.defer("words").in_bulk({key for entry in entries for key in entry.data.get("texts", ())})
    warnings = altered_texts(entries, texts) | warnings
    titles, names, late, urls = _titles(entries), Names(), _reviewed_late(entries), _commit_urls(entries)
    readings = []
    for entry in entries:
        pull, warning = late.get(entry.review), warnings.get(entry.seq, "")
        title = pull.title if pull else titles.get((entry.repository_id, entry.pull), "")
        readings.append(Reading(entry, texts, title, warning, search, names, pull, urls.get(entry.seq, "")))
    return readings
