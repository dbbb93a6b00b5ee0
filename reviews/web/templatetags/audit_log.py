"""The parts of the audit pages that repeat for each entry or option, where a template would take most of the time."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from functools import cache
from typing import Any

from django import template
from django.urls import reverse
from django.utils import dateformat
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator

from reviews.audit import alarms, witnesses
from reviews.audit.events import Outcome
from reviews.hosts.protocol import Verdict
from reviews.oversight.excerpts import Marked
from reviews.oversight.filters import OUTCOME_CHOICES, event_choices
from reviews.oversight.reading import VERDICTS, Reading, Signed

register = template.Library()

MAX_TITLE_CHARS = 80
VERDICT_TONES = {VERDICTS[Verdict.APPROVE]: "good", VERDICTS[Verdict.REQUEST_CHANGES]: "bad"}
_ROW = """
<tr>
  <td class="when muted nowrap">{}</td>
  <td class="who">{}</td>
  <td class="what">{}</td>
  <td class="where">{}</td>
  <td class="seq num muted">{}</td>
</tr>"""
_DECISION = """
<div class="signed">
  <p class="row small"><span class="badge {}">{}</span> {} <span class="muted">{}</span></p>
  <div class="sides">{}</div>
</div>"""
_FIGURE = '<figure><figcaption>{}</figcaption><div class="words">{}</div></figure>'
_WARNING = '<p class="notice bad signed" role="alert"><strong>Do not rely on this entry.</strong> {}</p>'


@register.simple_tag
def audit_alarms() -> dict[str, Any]:
    """Returns what every audit page warns of, or nothing. A refusal that is also an open alarm is listed once."""
    unanswered = alarms.unanswered()
    named = {alarms.facts_of(alarm.entry).get("witness") for alarm in unanswered}
    refusing = [state for state in witnesses.refusing() if state.name not in named]
    return {"unanswered": unanswered, "refusing": refusing} if unanswered or refusing else {}


@register.filter
def as_suggestions(names: Iterable[str]) -> SafeString:
    return mark_safe("".join(f'<option value="{escape(name)}">' for name in names))


@register.simple_tag
def outcome_options(chosen: str | None) -> SafeString:
    return _options(OUTCOME_CHOICES, chosen)


@register.simple_tag
@cache
def event_options(chosen: str) -> SafeString:
    """`chosen` is a cleaned value, so there are only as many answers to keep as there are events."""
    (_, anything), *groups = event_choices()
    grouped = ((name, _options(events, chosen)) for name, events in groups)
    return _options([("", anything)], None) + format_html_join("", '<optgroup label="{}">{}</optgroup>', grouped)


def _options(choices: Iterable[tuple[str, str]], chosen: str | None) -> SafeString:
    options = ((value, " selected" if value == chosen else "", label) for value, label in choices)
    return format_html_join("", '<option value="{}"{}>{}</option>', options)


@register.simple_tag
def entry_rows(readings: Sequence[Reading], zone: tzinfo) -> SafeString:
    cells = (
        (
            dateformat.format(each.entry.time.astimezone(zone), "j M Y, H:i:s"),
            who(each),
            _joined(_what(each)),
            _joined(_where(each)),
            each.entry.seq,
        )
        for each in readings
    )
    return format_html_join("", _ROW, cells)


def _what(reading: Reading) -> Iterator[SafeString]:
    url = reading.entry.get_absolute_url()
    yield format_html('<a class="label" href="{}">{}</a>', url, reading.label)
    yield badges(reading)
    yield format_html('<span class="muted">{}</span>', reading.brief_summary)
    yield warning(reading)
    if pieces := reading.match:
        yield format_html('<p class="match words">{}</p>', marked(pieces))
    yield from map(decision, reading.brief_decisions)
    if (count := len(reading.decisions)) > len(reading.brief_decisions):
        yield format_html('<p class="small signed"><a href="{}">All {} decisions</a></p>', url, count)


def _where(reading: Reading) -> Iterator[SafeString]:
    entry, repository, team = reading.entry, reading.data.get("repository"), reading.data.get("team") or ""
    if entry.review:
        name = reading.place if repository else f"Request to {team}"
        yield format_html('<a href="{}">{}</a>', reverse("audit:timeline", args=[entry.review]), name)
    else:
        yield escape(reading.place if repository else team)
    if reading.commit_url:
        yield format_html('<a href="{}"><code>{}</code></a>', reading.commit_url, entry.facts["commit"][:8])
    if title := reading.title:
        shown = title if len(title) <= MAX_TITLE_CHARS else Truncator(title).chars(MAX_TITLE_CHARS)
        yield format_html('<div class="muted small">{}</div>', shown)


@register.filter
def who(reading: Reading) -> SafeString:
    actor, role = reading.data.get("actor"), reading.data.get("role")
    if not actor:
        return format_html('<span class="muted">{}</span>', reading.nobody)
    if not role:
        return format_html("<strong>{}</strong>", actor)
    return format_html('<strong>{}</strong> <span class="muted small">as&nbsp;{}</span>', actor, role)


@register.filter
def badges(reading: Reading) -> SafeString:
    outcome, html = reading.entry.outcome, SafeString()
    if outcome != Outcome.OK:
        html += _badge("bad" if outcome == Outcome.FAILED else "warn", outcome)
    if reading.passkey:
        html += _badge("good", "passkey")
    return _joined([html, _badge("warn", reading.reset_warning)]) if reading.reset_warning else html


@register.filter
def warning(reading: Reading) -> SafeString:
    return format_html(_WARNING, reading.warning) if reading.warning else SafeString()


@register.filter
def marked(pieces: Marked) -> SafeString:
    return _wrapped(pieces, "mark")


@register.filter
def decision(one: Signed) -> SafeString:
    if one.verdict:
        tone = VERDICT_TONES.get(one.verdict, "info") if one.type == "approve" else ""
        message = format_html(' <span class="words">{}</span>', one.message) if one.message else ""
        return format_html('<p class="signed row small">{}{}</p>', _badge(tone, f"{one.verb}: {one.verdict}"), message)
    tone = "good" if one.verb == "approved" else "bad" if one.type == "reject" else "info"
    place = f"{one.path}:{one.lines}" if one.path and one.lines else one.path
    subject = format_html("<code>{}</code>", place or one.tool) if place or one.tool != "post_review_comment" else ""
    author = "written by a lead" if one.is_own else f"from {one.source}"
    about = " · ".join(filter(None, [one.severity, author, one.reason and f"reason: {one.reason}"]))
    return format_html(_DECISION, tone, one.verb, subject, about, format_html_join(" ", _FIGURE, _texts(one)))


def _texts(one: Signed) -> Iterator[tuple[str, str]]:
    """Each text of a decision, under its caption."""
    if sides := one.sides:
        yield "Draft", _wrapped(sides[0], "del")
        yield "Final", _wrapped(sides[1], "ins")
    elif one.verb == "own comment":
        yield "Comment", one.draft
    elif one.type == "edit" and one.severity:
        yield "The same words, with another place or severity", one.draft
    else:
        captions = {"approve": "Draft and final", "edit": "Draft and final", "respond": "Question"}
        yield captions.get(one.type, "Draft"), one.draft
    if one.message:
        yield "Answer" if one.type == "respond" else "Message", one.message


def _badge(tone: str, text: str) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', tone, text)


def _wrapped(pieces: Marked, tag: str) -> SafeString:
    parts = (f"<{tag}>{escape(text)}</{tag}>" if is_marked else escape(text) for text, is_marked in pieces)
    return mark_safe("".join(parts))


def _joined(parts: Iterable[SafeString]) -> SafeString:
    return mark_safe(" ".join(parts))
