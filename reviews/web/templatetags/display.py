"""The tags and filters that pages share."""

import re
from datetime import datetime, timedelta

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from reviews.text import listed, reveal
from reviews.web.deciding.places import place_text
from reviews.web.inbox.rows import SOON
from reviews.web.markdown import render_markdown
from reviews.web.review.citations import link_citations
from reviews.web.review.evidence import evidence_of

register = template.Library()
TONES = {
    "bad": ("critical", "failed", "failure", "blocked"),
    "warn": (
        "major",
        "expired",
        "stale",
        "delayed",
        "not analysed",
        "not fully read by the model",
        "not fully checked",
        "findings still open",
    ),
    "info": ("minor", "waiting", "pending", "edit", "respond"),
    "good": ("posted", "signed", "clean", "decided", "passed", "succeeded", "success", "approve", "approval carried"),
    "violet": ("queued", "drafting", "posting"),
}
_TONE_OF = {word: name for name, words in TONES.items() for word in words}

register.filter("markdown", render_markdown)
register.filter("reveal", reveal)
register.filter("listed", listed)
register.filter("place_text", place_text)
register.filter("evidence", evidence_of)


@register.filter
def tone(word: str) -> str:
    return _TONE_OF.get(word, "")


@register.filter
def gate_words(state: str) -> str:
    return {"pending": "Gate shut", "failure": "Gate failing", "success": "Gate open"}[state]


@register.filter
def when_unmet(requirement: str) -> str:
    """A requirement's own name, such as "Approved", would say the opposite of what holds."""
    return {
        "ready": "Not ready",
        "not_blocked": "Blocked",
        "drafts_decided": "Drafts undecided",
        "approved": "Not approved",
        "owners": "Owners needed",
    }[requirement]


@register.filter
def code_spans(text: str) -> SafeString:
    """Sets what stands between backticks as code. It is no Markdown, so a branch's name cannot make a link."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def web_link(url: str) -> str:
    """Returns the URL if it is http or https, and otherwise nothing. Links come from hosts and CI systems."""
    return url if url.lower().startswith(("http://", "https://")) else ""


def _linked(text: str) -> str:
    """Makes a link of a text that is only an address, as an analyser's reason often is."""
    is_address = web_link(text) and len(text.split()) == 1
    return format_html('<a href="{0}" rel="noreferrer nofollow">{0}</a>', text) if is_address else text


@register.simple_tag
def reason(text: str, source_url: str, own_path: str | None) -> str:
    """A draft's reason, with links to what it cites. `source_url` is empty for someone who may not open files."""
    if not source_url or web_link(text):
        return _linked(text)
    return link_citations(text, source_url, own_path or "")


@register.filter
def time_left(moment: datetime) -> SafeString:
    left = moment - timezone.now()
    words = f"{_roughly(left)} left" if left > timedelta(0) else "expired"
    return _time(moment, words, "soon" if left < SOON else "")


@register.filter
def time_ago(moment: datetime) -> SafeString:
    age = timezone.now() - moment
    return _time(moment, f"{_roughly(age)} ago" if age >= timedelta(minutes=1) else "just now")


def _roughly(span: timedelta) -> str:
    """As HTML."""
    minutes = int(span.total_seconds() // 60)
    if minutes >= 72 * 60:
        return f"{minutes // (24 * 60)} d"
    return f"{minutes // 60} h" if minutes >= 60 else f"{minutes or '&lt;1'} min"


def _time(moment: datetime, words: str, css: str = "") -> SafeString:
    """Nothing here comes from a person, so nothing needs escaping."""
    exact = f"{timezone.localtime(moment):%Y-%m-%d %H:%M %Z}"
    return SafeString(f'<time datetime="{moment.isoformat()}" title="{exact}" class="{css}">{words}</time>')


@register.filter
def in_fours(fingerprint: str) -> str:
    """Groups a fingerprint's digits, so that two people can read it to each other."""
    return " ".join(fingerprint[start : start + 4] for start in range(0, len(fingerprint), 4))
