"""Signing a decision with a passkey, which takes two requests.

The first works out the whole entry, raises `PasskeyPrompt` with its hash, and is rolled back. The second brings the
assertion, and must arrive at the same entry. So new ids and salts come from a seed, which travels in a signed ticket.
The seed is never stored: with it, an erased text could be guessed from its hash.
"""

import hmac
import json
import secrets
from collections import Counter
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.core import signing
from django.utils import timezone
from fido2.utils import websafe_decode, websafe_encode

from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event, Outcome
from reviews.audit.models import Entry, Text
from reviews.audit.passkeys import MALFORMED, SIGNED_EVENTS, Key, challenge_of, signature_holds
from reviews.audit.texts import SALT_SIZE, unsaved
from reviews.errors import Conflict, Forbidden, Invalid
from reviews.teams.models import Team, User
from reviews.teams.passkeys import keyring_of, lock_keys

LIFETIME = timedelta(minutes=5)
MAX_ANSWER_CHARS = 20_000
REQUIRED = "passkey_required"
NO_BROWSER = "An API token cannot sign with one, so decide this on its page in the portal."
_ASSERTION = {"client_data": "clientDataJSON", "authenticator_data": "authenticatorData", "signature": "signature"}


class PasskeyPrompt(Exception):
    """Nothing is stored yet. The browser must sign `options`, and send the same form again with the ticket."""

    def __init__(self, options: dict[str, Any], ticket: str) -> None:
        super().__init__("A passkey must sign this.")
        self.options, self.ticket = options, ticket


def team_demand(team: Team) -> str:
    """Why the team's decisions need a passkey. Empty if they do not."""
    return f"The team {team} requires a passkey for decisions." if team.require_passkey else ""


def exception_demand(team: Team) -> str:
    """The same for an override or an approving rule, either of which could pass what a rule holds for a passkey."""
    rule = None if team.require_passkey else team.rules.filter(enabled=True, needs_passkey=True).first()
    return f"This needs a passkey, since the rule “{rule}” requires one." if rule else team_demand(team)


class Ceremony:
    """One request's part in signing. `obstacle` says why it cannot prompt, and `answer` is the browser's JSON."""

    def __init__(self, host: str = "", obstacle: str = NO_BROWSER, answer: str = "") -> None:
        self._host, self._obstacle, self._answer = host, obstacle, answer
        self._seed, self._at = secrets.token_hex(32), timezone.now().isoformat(timespec="seconds")
        self._credential, self._assertion = "", dict[str, str]()
        self._counts: Counter[str] = Counter()

    def resume(self) -> None:
        """Takes up the first request's seed. Call it under the lock of what is decided, before any `new_` method."""
        if not self._answer or self._assertion:
            return
        try:
            if len(self._answer) > MAX_ANSWER_CHARS:
                raise ValueError
            answer = json.loads(self._answer)
            self._credential, response = answer["credential"]["id"], answer["credential"]["response"]
            assertion = {ours: websafe_encode(websafe_decode(response[name])) for ours, name in _ASSERTION.items()}
            self._seed, self._at = signing.loads(answer["ticket"], salt=__name__, max_age=LIFETIME)
        except signing.SignatureExpired:
            raise Conflict("The passkey prompt was open too long. Submit again.", code="passkey_expired") from None
        except (signing.BadSignature, *MALFORMED):
            raise Invalid("The passkey's answer could not be read. Submit again.", code="passkey_invalid") from None
        since = Entry.objects.filter(type__in=SIGNED_EVENTS, time__gte=datetime.fromisoformat(self._at) - LIFETIME)
        if since.filter(line__contains=self._nonce).exists():
            raise Conflict("That passkey signature has been used already.", code="passkey_used")
        self._assertion = assertion

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._seed.encode(), purpose.encode(), "sha256")

    def _next(self, kind: str) -> bytes:
        self._counts[kind] += 1
        return self._derive(f"{kind} {self._counts[kind]}")

    @property
    def _nonce(self) -> str:
        return self._derive("nonce")[:16].hex()

    def new_id(self, kind: str) -> UUID:
        return UUID(bytes=self._next(kind)[:16], version=4)

    def new_text(self, body: str) -> Text:
        """An unsaved text, which has the same hash in both requests."""
        erased_secrets().refuse(body)  # What a person signs is never altered for them.
        return unsaved(body, self._next("salt")[:SALT_SIZE])

    def store_text(self, body: str) -> Text:
        return Text.objects.bulk_create([self.new_text(body)])[0]

    def sign(
        self, demand: str, user: User, role: str, event: Event, about: log.About, facts: dict[str, Any]
    ) -> dict[str, Any]:
        """Returns the `passkey` fact for the entry that is about to be logged, or nothing if none is demanded."""
        if not (demand or self._answer):
            return {}
        keys = self._keys_of(user, demand)
        signed = {"nonce": self._nonce, "at": self._at}
        who = {"type": event.value, "outcome": Outcome.OK, "actor": user.username, "actor_id": user.pk, "role": role}
        entry = log.as_logged(who | asdict(about) | {"facts": facts | {"passkey": signed}})
        if not self._answer:
            raise self._prompt(challenge_of(entry), keys)
        key = next((each for each in keys if each.credential == self._credential), None)
        if key is None:
            raise Forbidden("That passkey is not one of yours, or it has been removed.", code="passkey_invalid")
        entry["facts"]["passkey"] = signed = signed | key.facts | self._assertion
        if not signature_holds(entry):
            raise Conflict(
                "Your passkey did not sign exactly this. Check it, and submit again.", code="passkey_invalid"
            )
        return {"passkey": signed}

    def _keys_of(self, user: User, demand: str) -> list[Key]:
        if self._obstacle:
            raise Forbidden(f"{demand} {self._obstacle}".strip(), code=REQUIRED)
        # Held to the end, so that a key cannot be removed between this check and the decision's entry.
        lock_keys(user)
        keys = keyring_of(user).usable_by(user.pk)
        if here := [each for each in keys if each.host == self._host]:
            return here
        have = f"Yours works only at {keys[-1].host}. Go there, or add" if keys else "You have none yet. Add"
        raise Forbidden(f"{demand} {have} one under Settings, Sign-in.".strip(), code=REQUIRED)

    def _prompt(self, challenge: bytes, keys: list[Key]) -> PasskeyPrompt:
        options = {
            "challenge": websafe_encode(challenge),
            "rpId": self._host,
            "allowCredentials": [{"type": "public-key", "id": each.credential} for each in keys],
            "userVerification": "discouraged",  # They have signed in, so a touch is enough.
            "timeout": int(LIFETIME.total_seconds() * 1000),
        }
        return PasskeyPrompt(options, signing.dumps([self._seed, self._at], salt=__name__))


def fingerprint_in(signature: dict[str, Any]) -> str:
    """The fingerprint of the key in what `Ceremony.sign` returned, or in an entry's facts."""
    return str(signature.get("passkey", {}).get("key", ""))
