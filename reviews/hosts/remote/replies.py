"""A host's answers, read so that an odd one is a clear error and never an empty result."""

import base64
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx

from reviews.hosts import limits
from reviews.hosts.protocol import HostUnavailable
from reviews.text import clean

T = TypeVar("T")


class OddReply(HostUnavailable):
    """The reply is not what the API documents. It is often a proxy's or a maintenance page, so it is retried."""

    def __init__(self, source: str, fault: str) -> None:
        super().__init__(f"{source} sent an answer that {fault}. If this lasts, check the API's URL.")


class Record:
    """A JSON object. Names may be dotted, as in "head.sha". A field with no default must be there."""

    def __init__(self, fields: object, source: str) -> None:
        if not isinstance(fields, dict):
            raise OddReply(source, "is not the object expected")
        self._fields = fields
        self._source = source

    def _find(self, name: str) -> Any:
        value: Any = self._fields
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _typed(self, name: str, kind: type[T], default: T | None) -> T:
        value = self._find(name)
        if value is None:
            value = default
        if not isinstance(value, kind):
            raise OddReply(self._source, f"has no valid {name!r}")
        return value

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def flag(self, name: str, default: bool = False) -> bool:
        return self._typed(name, bool, default)

    def number(self, name: str, default: int | None = None) -> int:
        return self._typed(name, int, default)

    def text(self, name: str, default: str | None = None) -> str:
        return clean(self._typed(name, str, default))

    def texts(self, name: str) -> list[str]:
        return [clean(item) for item in self._typed(name, list, []) if isinstance(item, str)]

    def inner(self, name: str) -> "Record":
        return Record(self._find(name), self._source)

    def records(self, name: str) -> list["Record"]:
        return [Record(item, self._source) for item in self._typed(name, list, [])]

    def page(self, name: str) -> list["Record"]:
        """Like `records`, but the field must be there, if only as null."""
        if name not in self._fields:
            raise OddReply(self._source, f"has no {name!r}")
        return self.records(name)

    def link(self, name: str) -> str:
        """Gives the field only if it is a web address. Pages link to it, and anyone who sets a CI status chooses it."""
        url = self.text(name, "")
        return url if url.lower().startswith(("https://", "http://")) else ""

    def commit(self, name: str) -> str:
        if not limits.is_commit_id(sha := self.text(name)):
            raise OddReply(self._source, f"has no commit id in {name!r}")
        return sha

    def time(self, name: str) -> datetime | None:
        try:
            moment = datetime.fromisoformat(self.text(name, ""))
        except ValueError:
            return None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def decoded(self, name: str) -> bytes:
        try:
            return base64.b64decode(self.text(name))
        except ValueError:
            raise OddReply(self._source, f"has no valid {name!r}") from None


@dataclass(frozen=True)
class Reply:
    source: str
    status: int
    headers: httpx.Headers
    content: bytes
    is_unchanged: bool = False  # The host answered 304, and the content is from an earlier reply.

    def json(self) -> Any:
        try:
            return json.loads(self.content.decode(errors="replace"))
        except (ValueError, RecursionError):
            raise OddReply(self.source, "is not JSON") from None

    def record(self) -> Record:
        return Record(self.json(), self.source)

    def records(self) -> list[Record]:
        items = self.json()
        if not isinstance(items, list):
            raise OddReply(self.source, "is not the list expected")
        return [Record(item, self.source) for item in items]

    def git_diff(self) -> str:
        if self.content.strip() and not self.content.startswith(b"diff --git "):
            raise OddReply(self.source, "is not a diff")
        return clean(self.content.decode(errors="replace"))

    def header_number(self, name: str) -> int | None:
        value = self.headers.get(name, "").strip()
        return int(value) if value.isdecimal() and len(value) < 16 else None

    def header_time(self, name: str) -> datetime | None:
        try:
            moment = parsedate_to_datetime(self.headers.get(name, ""))
        except (ValueError, OverflowError):
            return None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    @property
    def sent_at(self) -> datetime:
        """When the reply was sent by the host's clock, the only one that its other times can be compared with."""
        return self.header_time("date") or datetime.now(UTC)
