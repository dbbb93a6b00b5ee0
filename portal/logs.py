"""Log lines: JSON for machines, text for a terminal. Both carry the review's id, and neither carries a secret."""

import json
import logging
import os
import re
from datetime import UTC, datetime
from typing import Any

from reviews.logs import current_review

HIDDEN = "[hidden]"
SECRET_NAME = re.compile(r"token$|secret|password|(?:^|_)key$|authorization|cookie", re.IGNORECASE)
# Chat webhooks and signed links keep their secret in the path or the query, so only a URL's host is safe to show.
URL = re.compile(r"(://)(?:[^\s/]*@)?([^\s/?#'\"<>]*)([/?#][^\s'\"<>]*)?")
# Django and gunicorn log a request by its bare path. Invitations, resets and authors' pages have their token there.
IN_PATH = re.compile(r"(/invitation/|/reset/key/|/for-authors/|/\?)[^\s'\"<>]+", re.IGNORECASE)
CREDENTIAL = re.compile(r"\b(Bearer|Basic|token) [\w.~+/=-]{16,}")
# Besides what every record has: Django's whole request, and Celery's task arguments.
NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "request", "data"}


class JsonFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self.secrets = [value for name, value in os.environ.items() if SECRET_NAME.search(name) and len(value) >= 8]

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if review := current_review.get(None):
            fields["review"] = review
        fields |= {name: value for name, value in vars(record).items() if name not in NOT_EXTRA}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return self.scrub(fields)

    def scrub(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, dict):
            return {
                str(name): HIDDEN if SECRET_NAME.search(str(name)) else self.scrub(item) for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.scrub(item) for item in value]
        text = str(value)
        for secret in self.secrets:
            text = text.replace(secret, HIDDEN)
        text = URL.sub(lambda url: url[1] + url[2] + ("/..." if url[3] else ""), text)
        text = IN_PATH.sub(rf"\1{HIDDEN}", text)
        return CREDENTIAL.sub(rf"\1 {HIDDEN}", text)


class TextFormatter(JsonFormatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        time, level, logger, message = (fields.pop(name) for name in ("time", "level", "logger", "message"))
        exception = fields.pop("exception", "")
        line = " ".join([time[11:19], level, f"{logger}:", message, *(f"{k}={v}" for k, v in fields.items())])
        printable = "".join(character if character.isprintable() else " " for character in line)
        return f"{printable}\n{exception}".rstrip()
