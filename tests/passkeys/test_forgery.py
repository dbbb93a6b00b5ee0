"""Someone who holds the database and the log's key changes a signed decision, and rebuilds the whole log."""

import copy

import pytest
from fido2.utils import websafe_encode

from reviews.audit import alarms, checkpoints
from reviews.audit.cosignatures import parse_witnesses
from reviews.audit.passkeys import challenge_of, encode_key
from reviews.oversight import schedule
from reviews.teams.tokens import issue_token
from tests.audit.forging import ServedPortal, rewrite
from tests.audit.helpers import audit, logged
from tests.support.factories import approval_of
from tests.support.passkey import Passkey, Person, form_of, require_passkeys
from tests.support.witness import FakeWitness

FORGERS_KEY = Passkey()


def approved_instead(entry):
    if entry["type"] != "approval.decided":
        return entry
    entry = copy.deepcopy(entry)
    (decision,) = entry["facts"]["decisions"]
    assert decision["type"] == "reject"
    decision["type"] = "approve"
    return entry


def unsigned(entry):
    entry = approved_instead(entry)
    entry.get("facts", {}).pop("passkey", None)
    return entry


def signed_by_the_forger(entry):
    """Puts the forger's key in the person's enrolment too, so that the log agrees with itself."""
    entry, passkey = approved_instead(entry), FORGERS_KEY
    key = {"key": passkey.fingerprint, "public_key": encode_key(passkey.public)}
    if entry["type"] == "passkey.enrolled":
        entry["facts"] |= key
    elif entry["type"] == "approval.decided":
        answer = passkey.get({"challenge": websafe_encode(challenge_of(entry))})["response"]
        assertion = {"client_data": answer["clientDataJSON"], "authenticator_data": answer["authenticatorData"]}
        entry["facts"]["passkey"] |= key | assertion | {"signature": answer["signature"]}
    return entry


@pytest.mark.parametrize(
    ("forge", "passes_without_pins", "wording"),
    [
        (approved_instead, False, "not what the passkey signed"),
        (unsigned, True, "with no passkey signature"),
        (signed_by_the_forger, True, "a passkey that you have not pinned"),
    ],
)
def test_pinned_keys_the_watcher_and_a_witness_each_catch_it(
    team, lead, auditor, settings, monkeypatch, tmp_path, forge, passes_without_pins, wording
):
    require_passkeys(team)
    approval = approval_of(team)
    Person(lead).sign(approval.get_absolute_url(), form_of(approval, "reject"))
    monkeypatch.setenv("COUNTERSIGN_TOKEN", issue_token(auditor))
    key, pins, receipt = audit("key")[1], tmp_path / "pins", tmp_path / "receipt"
    pins.write_text(audit("passkeys")[1])

    def verify(folder, *more):
        return audit("verify", tmp_path / folder, "--key", key, *more)

    with FakeWitness() as witness, ServedPortal() as portal:
        witness.trust(key)
        settings.AUDIT_WITNESSES = parse_witnesses(witness.setting)
        watch = ("watch", portal.url, "--key", key, "--state", tmp_path / "kept")
        audit("export", "--out", tmp_path / "true")
        assert verify("true", "--passkeys", pins, "--witness", witness.vkey)[0] == audit(*watch)[0] == 0

        rewrite(forge)
        audit("export", "--out", tmp_path / "forged")
        assert (verify("forged")[0] == 0) == passes_without_pins
        receipt.write_text(audit("receipt", logged("approval.decided")[0].seq)[1])
        for code, said in (
            verify("forged", "--passkeys", pins),
            audit("check-receipt", receipt, "--key", key, "--passkeys", pins),
        ):
            assert (code, wording in said) == (1, True), said

        code, said = audit(*watch)
        assert (code, "History was rewritten" in said) == (1, True), said

        checkpoints.sign()
        schedule.ask_witnesses()
        assert verify("forged", "--witness", witness.vkey)[0] == 1
        assert alarms.unanswered()
