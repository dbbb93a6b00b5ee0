import threading

import pytest

from reviews.audit import alarms, checkpoints, witness_client, witnesses
from reviews.audit.cosignatures import WitnessKey, parse_witnesses
from reviews.audit.events import Event
from reviews.audit.formats import Note, Receipt, Unproven
from reviews.audit.models import WitnessState
from reviews.oversight import schedule
from tests.audit.forging import rewrite
from tests.audit.helpers import as_superuser, audit, download, logged, write
from tests.support.wire import Response
from tests.support.witness import FakeWitness

pytestmark = pytest.mark.django_db


@pytest.fixture
def witness(settings):
    write(21)
    with FakeWitness() as fake:
        fake.trust(checkpoints.key_for(checkpoints.sign()))
        settings.AUDIT_WITNESSES = parse_witnesses(fake.setting)
        yield fake


def ask():
    checkpoints.sign()
    schedule.ask_witnesses()
    return next(iter(witnesses.states().values()))


def test_exports_receipts_and_checkpoints_carry_both_kinds_of_cosignature(witness, settings, tmp_path):
    key, receipt = audit("key")[1], tmp_path / "receipt"
    with FakeWitness("witness.test/two", ml_dsa=True) as other:
        other.trust(key)
        settings.AUDIT_WITNESSES = parse_witnesses(f" {witness.setting} ,\r\n{other.setting},")
        both = ["--witness", witness.vkey, "--witness", other.vkey]
        ask()
        WitnessState.objects.all().delete()  # So that each witness has to say where it stands.
        audit("export", "--out", tmp_path / "out")
        receipt.write_text(audit("receipt", 3)[1], newline="\r\n")
        for command in (["verify", tmp_path / "out"], ["check-receipt", receipt], ["verify"]):
            code, said = audit(*command, "--key", key, *both)
            assert (code, said.count("Cosigned by witness.test/")) == (0, 2)
        assert download("zip") and "witness.test/two" in logged()[-1].facts["checkpoint"]
        assert [name for name, _ in Note.parse(audit("checkpoint")[1]).signatures[1:]] == [witness.name, other.name]
        assert not witnesses.due(checkpoints.sign())

    # A cosignature is good for its own checkpoint alone, and what has none still verifies for those who ask for none.
    file = tmp_path / "out" / "checkpoint"
    plain = "".join(file.read_text().splitlines(keepends=True)[:5])
    for text in (plain, plain + audit("checkpoint")[1].split("\n", 5)[5]):
        file.write_text(text)
        assert audit("verify", tmp_path / "out")[0] == 0
        for vkey in (witness.vkey, other.vkey):
            code, said = audit("verify", tmp_path / "out", "--witness", vkey)
            assert (code, "no valid cosignature" in said, "Intact" in said) == (1, True, False)


@pytest.mark.parametrize("later", [0, 5, -3])
def test_a_witness_catches_a_log_that_was_rewritten_and_signed_again(witness, tmp_path, later):
    ask()
    rewrite(lambda data: data | {"actor": "boss"} if data["seq"] < 21 + later else None)
    as_superuser("DELETE FROM audit_witnessstate")
    write(max(later, 0))
    assert "no longer begins with them" in ask().refusal
    audit("export", "--out", tmp_path)
    assert audit("verify", tmp_path)[0] == 0
    assert audit("verify", tmp_path, "--witness", witness.vkey)[0] == audit("verify", "--witness", witness.vkey)[0] == 1
    witness.fault = Response(503)
    assert ask().refusal
    (alarm,) = alarms.unanswered()
    assert alarm.entries == logged(Event.WITNESS_REFUSED) and len(alarm.entries) == 1


def test_a_witness_that_is_down_is_passed_over_until_it_answers_the_worker(witness, monkeypatch):
    before = ask().note
    write(1)
    witness.fault = Response(200, b"x" * 999, drips_until=threading.Event())
    with monkeypatch.context() as patch:
        patch.setattr(witness_client, "MAX_SECONDS", 0.1)
        assert (ask().outage, witnesses.refusing()) == ("It did not answer in time.", [])
    witness.fault.drips_until.set()
    witness.fault = None
    assert len(witnesses.cosigned(checkpoints.sign()).signatures) == 1
    assert Receipt.parse(str(witnesses.receipt(3))).note == before
    assert (ask().outage, ask().note.size) == ("", 22)


def test_being_overtaken_by_a_later_checkpoint_is_no_refusal(witness):
    earlier = checkpoints.sign()
    write(1)
    ask()
    assert witnesses.cosigned(earlier) == earlier
    assert (witnesses.refusing(), ask().note.size) == ([], 22)


def test_a_refusal_over_configuration_is_logged_once_and_ends_when_it_is_mended(witness):
    for fault, wording in [(Response(403), "trust"), (Response(200, b"<html>"), "no valid cosignature")]:
        witness.fault = fault
        assert wording in ask().refusal and ask().refusal
    witness.fault = None
    note = checkpoints.start_new_origin()
    assert "does not know this log" in ask().refusal
    witness.trust(checkpoints.key_for(note))
    assert (ask().refusal, alarms.unanswered(), len(logged(Event.WITNESS_REFUSED))) == ("", [], 3)


def test_a_public_witnesss_real_cosignature_verifies():
    key = WitnessKey.parse("witness.stagemole.eu+67f7aea0+BEqSG3yu9YrmcM3BHvQYTxwFj3uSWakQepafafpUqklv")
    text = (
        "log2025-1.rekor.sigstore.dev\n139911860\nEliTHtnx44DhEBH+5qIXBtQsSpc54Avam7mIYEvxnTA=\n\n"
        "— witness.stagemole.eu Z/euoAAAAABqxF18wrJCADsJ1G5Lc2JaRjZqqBwjpNqH24yQse4iJ4rKS6b5MtvHP+IbKYXwaWuWokdGA+"
        "BubLFi+TrwK7xpKr6XBw==\n"
    )
    assert key.require(Note.parse(text)).time.year == 2026
    assert not key.cosignature(Note.parse(text.replace("860", "861")))


def test_a_mistyped_witness_is_named(witness):
    for text, wording in [
        (witness.url, "a space and its key"),
        (f"ftp://witness.test {witness.vkey}", "http or https"),
        (f"{witness.url} {audit('key')[1]}", "not a witness's key"),
        (f"{witness.url} x{witness.vkey}", "mistyped"),
        (f"{witness.url} key", r"NAME\+ID\+KEY"),
    ]:
        with pytest.raises(Unproven, match=wording):
            parse_witnesses(text)
