"""Form fields that the settings pages and the admin share."""

from datetime import timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from reviews.durations import format_duration, parse_duration
from reviews.errors import Refusal


class DurationField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return format_duration(value) if isinstance(value, timedelta) else value

    def to_python(self, value: Any) -> Any:
        try:
            return parse_duration(text) if (text := super().to_python(value)) else None
        except Refusal as refusal:
            raise ValidationError(refusal.detail) from refusal


class LinesField(forms.CharField):
    """Text with LF line ends. Browsers send CRLF, which would make an untouched text look changed."""

    def to_python(self, value: Any) -> Any:
        return (super().to_python(value) or "").replace("\r\n", "\n")
