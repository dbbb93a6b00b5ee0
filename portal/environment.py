"""Environment variables, read so that an empty one counts as unset and a wrong one is named.

django-environ does neither, and it takes a value that begins with `$`, as a secret may, for another variable's name.
"""

import os

from django.core.exceptions import ImproperlyConfigured


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def count(name: str, default: int, least: int = 1) -> int:
    value = text(name) or str(default)
    if not value.isdecimal() or int(value) < least:
        raise ImproperlyConfigured(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def choice(name: str, default: str, *others: str) -> str:
    value = text(name).lower() or default
    if value not in (default, *others):
        raise ImproperlyConfigured(f"{name} must be one of {', '.join((default, *others))}, not {value!r}.")
    return value
