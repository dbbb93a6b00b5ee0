"""What a passkey signs in an entry, and whether that signature holds. Uses neither Django nor a database."""

import hashlib
import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fido2 import cbor
from fido2.cose import CoseKey
from fido2.server import Fido2Server, reject_cross_origin
from fido2.utils import websafe_decode, websafe_encode
from fido2.webauthn import Aaguid, AttestedCredentialData, PublicKeyCredentialRpEntity

ENROLLED, REMOVED, RESET = "passkey.enrolled", "passkey.removed", "account.reset"
KEY_EVENTS = (ENROLLED, REMOVED, RESET)
SIGNED_EVENTS = ("approval.decided", "pull.overridden", "approval.rule_switched_on", "exception.explained")
CONTEXT = b"countersign/passkey/v1\n"
# The rest is known only once the entry is appended, or says how the request arrived.
SIGNED_FIELDS = (
    *("type", "outcome", "actor", "actor_id", "role"),
    *("team", "team_id", "repository", "repository_id", "pull", "review", "approval"),
)
# What fido2 raises for bytes that are not what they claim to be.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, NotImplementedError, RecursionError, struct.error)


def challenge_of(entry: Mapping[str, Any]) -> bytes:
    """Hashes what an entry says was decided. Of its `passkey` fact, only the nonce and the time count."""
    facts = {name: value for name, value in entry["facts"].items() if name != "id"}  # A row's number comes later.
    facts["passkey"] = {name: facts["passkey"][name] for name in ("nonce", "at")}
    statement = {name: entry[name] for name in SIGNED_FIELDS if entry.get(name) not in (None, "")} | {"facts": facts}
    return hashlib.sha256(CONTEXT + json.dumps(statement, sort_keys=True, separators=(",", ":")).encode()).digest()


def encode_key(key: CoseKey) -> str:
    return websafe_encode(cbor.encode(key))


def fingerprint_of(public_key: str) -> str:
    return hashlib.sha256(websafe_decode(public_key)).hexdigest()[:32]


def signature_holds(entry: Mapping[str, Any]) -> bool:
    """Whether the key in the entry's `passkey` fact signed this entry. It does not ask whose key that is."""
    try:
        signed = entry["facts"]["passkey"]
        key: Any = cbor.decode(websafe_decode(signed["public_key"]))
        credential = AttestedCredentialData.create(Aaguid.NONE, b"key", CoseKey.parse(key))
        portal = PublicKeyCredentialRpEntity(id=signed["host"], name=signed["host"])
        server = Fido2Server(portal, verify_top_origin=reject_cross_origin)
        _, state = server.authenticate_begin([credential], challenge=challenge_of(entry))
        response = {
            "clientDataJSON": signed["client_data"],
            "authenticatorData": signed["authenticator_data"],
            "signature": signed["signature"],
        }
        name = websafe_encode(credential.credential_id)
        answer = {"type": "public-key", "id": name, "rawId": name, "response": response}
        server.authenticate_complete(state, [credential], answer)
        return bool(signed["key"] == fingerprint_of(signed["public_key"]))
    except MALFORMED:
        return False


@dataclass
class Key:
    """One enrolment of a passkey, as the log has it."""

    user_id: int
    name: str
    public_key: str
    credential: str
    host: str
    enrolled: int  # This and the next two are the numbers of entries.
    after_reset: int | None
    removed: int | None = None

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.public_key)

    @property
    def facts(self) -> dict[str, Any]:
        """What a signed entry repeats about its key, so that its receipt can be checked alone."""
        named = {"key": self.fingerprint, "public_key": self.public_key, "host": self.host}
        return named | {"enrolled": self.enrolled, "after_reset": self.after_reset}


@dataclass
class Keyring:
    """Everyone's passkeys, worked out from the entries about them, which must come in order."""

    keys: dict[int, Key] = field(default_factory=dict)  # By the entry that enrolled each.
    resets: list[Mapping[str, Any]] = field(default_factory=list)

    def note(self, entry: Mapping[str, Any]) -> None:
        facts, seq = entry["facts"], entry["seq"]
        user_id = facts["user_id"]
        if entry["type"] == ENROLLED:
            reset = max((each["seq"] for each in self.resets if each["facts"]["user_id"] == user_id), default=None)
            self.keys[seq] = Key(
                user_id, facts["name"], facts["public_key"], facts["credential"], facts["host"], seq, reset
            )
            return
        if entry["type"] == RESET:
            self.resets.append(entry)
        for key in self.usable_by(user_id):
            if entry["type"] == RESET or key.fingerprint == facts["key"]:
                key.removed = seq

    def usable_by(self, user_id: int) -> list[Key]:
        return [key for key in self.keys.values() if key.user_id == user_id and key.removed is None]
