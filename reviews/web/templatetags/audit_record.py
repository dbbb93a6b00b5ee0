"""Filters for the pages that show the record of a branch."""

from datetime import timedelta

from django import template

from reviews.audit.branch_words import branch_event
from reviews.text import counted

register = template.Library()
register.filter("branch_event", branch_event)


@register.filter
def lasting(span: timedelta) -> str:
    minutes = int(span.total_seconds() // 60)
    if minutes >= 48 * 60:
        return counted(minutes // (24 * 60), "day")
    if minutes >= 60:
        return counted(minutes // 60, "hour")
    return counted(minutes, "minute") if minutes > 0 else "less than a minute"
