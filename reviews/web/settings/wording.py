"""Review settings as pages name them."""

from datetime import timedelta

from reviews.durations import format_duration
from reviews.repositories.models import ReviewSettings

LABELS = {
    "mode": "What to review",
    "label": "Label",
    "skip_drafts": "Skip draft pull requests",
    "skip_bots": "Skip pull requests by bots",
    "expires_after": "Drafts wait for",
    "thorough": "Thorough review",
    "deep": "Deep review",
    "max_findings": "Most findings in a review",
    "budget_chars": "Reading budget",
    "ignore": "Files to skip",
    "instructions": "Instructions",
    "deep_paths": "Paths for a deep review",
}
FOR_PULL_REQUESTS = ("mode", "label", "skip_drafts", "skip_bots")  # Local git is reviewed only on request.


def in_words(settings: ReviewSettings, name: str) -> str:
    value = getattr(settings, name)
    if name == "mode":
        return settings.get_mode_display()
    if isinstance(value, bool):
        return on_or_off(value)
    if isinstance(value, timedelta):
        return format_duration(value)
    return f"{value:,} characters" if name == "budget_chars" else str(value)


def on_or_off(value: bool) -> str:
    return "On" if value else "Off"
