"""A passkey in software, for tests that need no browser. It writes the bytes that WebAuthn specifies."""

import json
import secrets
from hashlib import sha256

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from django.test import Client
from fido2 import cbor
from fido2.cose import ES256
from fido2.utils import websafe_encode

from reviews.audit.passkeys import encode_key, fingerprint_of
from tests.support.factories import PASSWORD

PRESENT, VERIFIED, HAS_KEY = 0x01, 0x04, 0x40
ADD = "/accounts/passkeys/add/"


class Passkey:
    def __init__(self, host="localhost"):
        self.private, self.id, self.host = ec.generate_private_key(ec.SECP256R1()), secrets.token_bytes(16), host
        self.origin = f"http://{host}"
        self.public = ES256.from_cryptography_key(self.private.public_key())
        self.fingerprint, self.handle = fingerprint_of(encode_key(self.public)), None

    def _parts(self, kind, options, flags):
        client_data = {"type": f"webauthn.{kind}", "challenge": options["challenge"], "origin": self.origin}
        return json.dumps(client_data).encode(), sha256(self.host.encode()).digest() + bytes([flags]) + bytes(4)

    def _credential(self, **response):
        name, response = websafe_encode(self.id), {key: websafe_encode(value) for key, value in response.items()}
        return {"type": "public-key", "id": name, "rawId": name, "response": response | {"userHandle": self.handle}}

    def create(self, options):
        client_data, data = self._parts("create", options, PRESENT | VERIFIED | HAS_KEY)
        data += bytes(16) + len(self.id).to_bytes(2) + self.id + cbor.encode(self.public)
        self.handle = options["user"]["id"]
        attestation = cbor.encode({"fmt": "none", "attStmt": {}, "authData": data})
        return self._credential(clientDataJSON=client_data, attestationObject=attestation)

    def get(self, options, flags=PRESENT | VERIFIED):
        client_data, data = self._parts("get", options, flags)
        signature = self.private.sign(data + sha256(client_data).digest(), ec.ECDSA(hashes.SHA256()))
        return self._credential(clientDataJSON=client_data, authenticatorData=data, signature=signature)

    def answer(self, prompt, **options):
        """The `passkey` field that the page's script adds to a form."""
        asked = prompt.json()
        return json.dumps({"ticket": asked["ticket"], "credential": self.get(asked["options"], **options)})


class Person:
    """Someone at a browser on localhost, who has just signed in with their password and added a passkey."""

    def __init__(self, user):
        self.client = Client(headers={"host": "localhost"})
        self.client.post("/accounts/login/", {"login": user.username, "password": PASSWORD})
        self.passkey = self.enrol()

    def enrol(self):
        passkey = Passkey()
        credential = passkey.create(self.client.get(ADD).context["options"])
        assert self.client.post(ADD, {"name": "Laptop", "credential": json.dumps(credential)}).status_code == 302
        return passkey

    def send(self, url, fields, **more):
        return self.client.post(url, fields | more, headers={"HX-Request": "true"})

    def sign(self, url, fields):
        """Submits a form, touches the passkey, and returns the answer with which the form was accepted."""
        answer = self.passkey.answer(self.send(url, fields))
        assert "HX-Redirect" in self.send(url, fields, passkey=answer)
        return answer


def require_passkeys(team):
    team.require_passkey = True
    team.save()


def form_of(approval, *answers, **more):
    """The deciding form's fields. An answer is a choice, or a dict of one card's fields."""
    fields = {"digest": approval.digest, **more}
    for proposal, answer in zip(approval.proposals.order_by("position"), answers, strict=False):
        for name, value in ({"choice": answer} if isinstance(answer, str) else answer).items():
            fields[f"{name}-{proposal.pk}"] = value
    return fields
