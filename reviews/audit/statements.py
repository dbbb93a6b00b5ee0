"""An in-toto statement, signed in a DSSE envelope, inside the Sigstore bundle that cosign reads."""

import json
from base64 import b64decode
from hashlib import sha256
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from reviews.audit.formats import Signer, Unproven, VerifierKey, to_base64

STATEMENT = "https://in-toto.io/Statement/v1"
PAYLOAD = "application/vnd.in-toto+json"
BUNDLE = "application/vnd.dev.sigstore.bundle.v0.3+json"
# It trusts no authority. Given none, cosign would fetch Sigstore's.
EMPTY_TRUSTED_ROOT = b'{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}\n'

SUMMARY = "https://slsa.dev/verification_summary/v1"
FAILED_SUMMARY = "urn:countersign:failed-release:v1"
GATE_MET, TWO_PARTY = "ORG_SOURCE_GATE_MET_OR_EXCEPTION_CLOSED", "SLSA_SOURCE_TWO_PARTY_REVIEWED"


def claims(*, passed: bool, all_approved: bool) -> tuple[str, dict[str, Any]]:
    """The predicate's type, and its verdict. A failure has a type of its own, since cosign reads no verdict."""
    if not passed:
        return FAILED_SUMMARY, {"verificationResult": "FAILED", "verifiedLevels": []}
    levels = [GATE_MET, TWO_PARTY] if all_approved else [GATE_MET]
    return SUMMARY, {"verificationResult": "PASSED", "verifiedLevels": levels}


def subject_digest(*, passed: bool, commit: str, sums: str) -> dict[str, str]:
    """A failure is about its own files and not the commit, since cosign 3.0.4 does not check a bundle's type either."""
    return {"gitCommit": commit} if passed else {"sha256": sums}


def pem_of(key: VerifierKey) -> bytes:
    return _encoded(key, Encoding.PEM)


def _encoded(key: VerifierKey, encoding: Encoding) -> bytes:
    return Ed25519PublicKey.from_public_bytes(key.public).public_bytes(encoding, PublicFormat.SubjectPublicKeyInfo)


def _signed_bytes(payload: bytes) -> bytes:
    """One line, so that the signature can never pass for that of a checkpoint, which the same key signs."""
    return f"DSSEv1 {len(PAYLOAD)} {PAYLOAD} {len(payload)} ".encode() + payload


def sealed(statement: dict[str, Any], signer: Signer) -> bytes:
    payload = json.dumps(statement).encode()
    hint = to_base64(sha256(_encoded(signer.key(""), Encoding.DER)).digest())
    signature = {"keyid": "", "sig": to_base64(signer.signature(_signed_bytes(payload)))}  # cosign skips ids of ours.
    envelope = {"payloadType": PAYLOAD, "payload": to_base64(payload), "signatures": [signature]}
    bundle = {"mediaType": BUNDLE, "verificationMaterial": {"publicKey": {"hint": hint}}, "dsseEnvelope": envelope}
    return json.dumps(bundle, indent=2).encode() + b"\n"


def opened(bundle: bytes, key: VerifierKey) -> dict[str, Any]:
    """The statement, if this key signed it."""
    envelope = json.loads(bundle)["dsseEnvelope"]
    payload, [signature] = b64decode(envelope["payload"], validate=True), envelope["signatures"]
    try:
        public = Ed25519PublicKey.from_public_bytes(key.public)
        public.verify(b64decode(signature["sig"], validate=True), _signed_bytes(payload))
    except InvalidSignature:
        raise Unproven(f"The statement was altered, or was not signed with the key {key}.") from None
    if envelope["payloadType"] != PAYLOAD:
        raise Unproven("The statement was altered: its type is not the one that was signed.")
    return json.loads(payload)
