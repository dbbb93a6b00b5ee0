"""Keeps what an admin erased from being stored again, without keeping it.

Of each secret we keep its length, a salted hash and a 16-bit hint that says where trying the hash is worthwhile. All
three are sealed, so the database alone does not let anyone test a guess.
"""

import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count
from typing import Any, NamedTuple

from django.db import connection, transaction

from reviews.audit.models import ERASED, Erasure
from reviews.errors import Invalid
from reviews.sealing import OtherKey, seal, unseal
from reviews.text import ERASED_CODE

LOCK = 0x45524153  # "ERAS"
HINT_BYTES = 4
_LOW_HALVES = bytes(byte % 16 for byte in range(256))


class Fingerprint(NamedTuple):
    length: int
    hint: str  # The low half of each of its last bytes. A token's first bytes are shared by every token of its kind.
    salt: str
    digest: str

    @classmethod
    def of(cls, secret: str) -> "Fingerprint":
        data, salt = secret.encode(), secrets.token_hex(8)
        return cls(len(data), data[-HINT_BYTES:].translate(_LOW_HALVES).hex(), salt, _digest(salt, data))

    def is_of(self, data: bytes) -> bool:
        return _digest(self.salt, data) == self.digest


def _digest(salt: str, data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16, salt=salt.encode()).hexdigest()


@dataclass(frozen=True)
class Erased:
    """The secrets that had been erased when this was loaded. It needs no database, so any thread may use it."""

    by_hint: dict[int, list[Fingerprint]]

    @classmethod
    def of(cls, fingerprints: Iterable[Fingerprint]) -> "Erased":
        by_hint = defaultdict(list)
        for each in fingerprints:
            by_hint[_words(bytes.fromhex(each.hint), 0)[0]].append(each)
        return cls(dict(by_hint))

    def removed_from(self, text: str, mark: str = ERASED) -> str:
        if not self.by_hint:
            return text
        data = text.encode(errors="surrogatepass")
        pieces, done = [], 0
        for start, end in sorted(self._spans(data)):
            if start >= done:  # Secrets that overlap leave one mark.
                pieces += [data[done:start], mark.encode()]
            done = max(done, end)
        return b"".join([*pieces, data[done:]]).decode(errors="surrogatepass") if pieces else text

    def removed_from_code(self, text: str) -> str:
        return self.removed_from(text, ERASED_CODE)

    def removed_from_all(self, value: Any, mark: str = ERASED) -> Any:
        """`removed_from`, for every string among the values of JSON-like data."""
        if isinstance(value, dict):
            return {name: self.removed_from_all(item, mark) for name, item in value.items()}
        if isinstance(value, list):
            return [self.removed_from_all(item, mark) for item in value]
        return self.removed_from(value, mark) if isinstance(value, str) else value

    def refuse(self, text: str) -> None:
        if self.removed_from(text) != text:
            raise Invalid("This holds a secret that an admin erased. Take it out, and send it again.")

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Looks up every run of four bytes, in a loop that stays in C, and so takes no longer for more secrets."""
        hints = data.translate(_LOW_HALVES)
        for offset in range(HINT_BYTES):
            words = _words(hints, offset)
            for index in compress(count(), map(self.by_hint.__contains__, words)):
                end = offset + (index + 1) * HINT_BYTES
                for each in self.by_hint[words[index]]:
                    if each.length <= end and each.is_of(data[end - each.length : end]):
                        yield end - each.length, end


def _words(data: bytes, offset: int) -> memoryview:
    rest = memoryview(data)[offset:]
    return rest[: len(rest) - len(rest) % HINT_BYTES].cast("I")


def erased_secrets() -> Erased:
    """Load them in the transaction that stores the text. An erasure then waits for it, and finds what it stored."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock_shared(%s, 0); SELECT sealed FROM audit_erasure", [LOCK])
        cursor.nextset()
        return Erased.of(each for (sealed,) in cursor.fetchall() for each in _opened(sealed))


def _opened(sealed: str) -> list[Fingerprint]:
    with suppress(OtherKey):
        return [Fingerprint(*each) for each in json.loads(unseal(sealed))]
    return []


def is_lost(erasure: Erasure) -> bool:
    """Whether it was sealed under another encryption key, so that its secret is no longer recognised."""
    return not _opened(erasure.sealed)


def lost_erasures() -> list[Erasure]:
    return [each for each in Erasure.objects.all() if is_lost(each)]


def sealed_fingerprints(spellings: Iterable[str]) -> str:
    return seal(json.dumps([Fingerprint.of(each) for each in spellings]))


@transaction.atomic
def wait_for_importers() -> None:
    """Returns once every transaction that has already loaded the erased secrets is over. Hold no other lock."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, 0)", [LOCK])
