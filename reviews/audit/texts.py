import hashlib
import re
import secrets
from collections.abc import Iterable

from reviews.audit.erased import erased_secrets
from reviews.audit.models import Text
from reviews.audit.words import vector

SALT_SIZE = 16
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Replaces NUL and half a surrogate pair, neither of which PostgreSQL can store."""
    return _UNSTORABLE.sub("\ufffd", text)


def salted_hash(salt: bytes, body: str) -> str:
    return hashlib.sha256(salt + body.encode()).hexdigest()


def unsaved(body: str, salt: bytes = b"") -> Text:
    body, salt = storable(body), salt or secrets.token_bytes(SALT_SIZE)
    return Text(id=salted_hash(salt, body), salt=salt, content=body, words=vector(body))


def store_texts(bodies: Iterable[str]) -> list[Text]:
    """Stores each text, without any secret that was erased before."""
    erased = erased_secrets()
    return Text.objects.bulk_create(unsaved(erased.removed_from(body)) for body in bodies)


def store_text(body: str) -> Text:
    return store_texts([body])[0]
