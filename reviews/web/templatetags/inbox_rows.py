"""The rows of the inbox. A template would take longer over forty of them than the rest of the page does."""

from collections.abc import Iterator, Sequence

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator, capfirst

from reviews.web.inbox.rows import Row
from reviews.web.templatetags.display import gate_words, time_ago, time_left, tone

register = template.Library()

MAX_NOTE_CHARS = 200
_ROW = """
<li data-row="{0}">
  <div class="row-main">
    <a href="{1}" class="truncate" title="{2}">{3}</a>
    <span class="muted small truncate">{4}</span>
  </div>
  <div class="row-marks">{5}</div>
  <span class="row-ci">{6}</span>
  {7}
  <span class="row-time">{8}</span>
</li>"""
_STATUS = '<span class="row-status"><span class="badge {}">{}</span></span>'
_NOTHING = mark_safe("")


@register.simple_tag
def inbox_rows(rows: Sequence[Row], user_id: int, tab: str, query: str) -> SafeString:
    """`query` is added to each row's link."""
    shows_status = tab not in ("waiting", "mine")
    cells = (
        (
            row.key,
            row.url + query,
            row.title,
            row.title or "Untitled",
            " · ".join(_byline(row, user_id)),
            mark_safe(" ".join(_marks(row, shows_status))),
            _NOTHING if row.ci == "none" else format_html('<span class="ci {0}">CI {0}</span>', row.ci),
            format_html(_STATUS, tone(row.status), capfirst(row.status)) if shows_status else _NOTHING,
            time_left(row.pending.expires_at) if row.pending else time_ago(row.at) if row.at else _NOTHING,
        )
        for row in rows
    )
    return format_html_join("", _ROW, cells)


def _byline(row: Row, user_id: int) -> Iterator[str]:
    yield f"{row.place} #{row.number}" if row.number else row.place
    if row.author:
        yield row.author
    if row.size:
        yield row.size
    if row.pending and row.pending.assignee:
        yield f"assigned to {row.pending.assignee}"
    elif row.pending and row.pending.routed_to:
        yield "routed to you" if user_id in row.pending.routed_to else "routed to others"
    if row.note:
        yield Truncator(row.note).chars(MAX_NOTE_CHARS)


def _marks(row: Row, shows_status: bool) -> Iterator[SafeString]:
    if row.pending and row.pending.escalated_at:
        yield mark_safe('<span class="badge bad">Escalated</span>')
    for label in (row.is_question and "Question", row.label, row.is_sign_off and "Sign-off"):
        if label:
            yield format_html('<span class="badge violet">{}</span>', label)
    if (gate := row.gate) and not (shows_status and row.status == "blocked"):  # Its status says the same.
        yield format_html(
            '<span class="gate {}" title="{}">{}</span>', gate.state, gate.description, gate_words(gate.state)
        )
    for severity, count in row.findings:
        yield format_html('<span class="severity {}">{} {}</span>', tone(severity), count, severity)
    if row.action:
        yield format_html('<button class="small" form="row-action" formaction="{1}">{0}</button>', *row.action)
