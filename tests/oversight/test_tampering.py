"""A database superuser tampers, and `audit verify` says so."""

import pytest
from django.db import transaction

from reviews.audit import checkpoints, log
from reviews.audit.events import Event
from reviews.audit.formats import Signer
from reviews.audit.merkle import EMPTY_ROOT
from reviews.audit.models import Entry
from reviews.jobs.kinds import Kind
from reviews.oversight import models, schedule
from reviews.oversight.management.commands.audit import Command
from reviews.oversight.models import Run
from reviews.oversight.schedule import request_daily_check
from tests.audit.helpers import as_superuser, audit, logged, write
from tests.support.factories import approval_of, refund
from tests.support.pipeline import edit, sign, work


@pytest.fixture
def decided(team, lead):
    write(30)
    sign(lead, approval_of(team, refund(), refund()), edit(order="A-1", amount=5), {"type": "reject", "message": "No."})
    approval_of(team)
    write(5)
    checkpoints.sign()
    return logged(Event.APPROVAL_DECIDED)[0].seq


def test_an_untouched_log_verifies_live_and_exported(decided, tmp_path):
    code, said = audit("verify")
    assert (code, "2 stored decisions match" in said) == (0, True)
    assert audit("export", "--out", tmp_path, "--with-texts")[0] == 0
    assert audit("verify", tmp_path, "--key", audit("key")[1], "--since", tmp_path / "checkpoint")[0] == 0
    assert [entry.type for entry in logged()[-2:]] == [Event.VERIFIED, Event.EXPORTED]
    texts = tmp_path / "texts.jsonl"
    texts.write_text(texts.read_text().replace("No.", "Yes."))
    assert audit("verify", tmp_path)[0] == 1


FORGED = """
INSERT INTO approvals_decision (id, proposal_id, type, decided_by, role, digest, reason, redraft, created_at, final_id)
SELECT gen_random_uuid(), id, 'approve', 'lead', 'approver', '', '', false, now(), draft_id
FROM approvals_proposal LIMIT 1
"""
EDITED = "replace(line, 'lead', 'boss')"
REHASHED = f"line = {EDITED}, leaf = sha256('\\x00'::bytea || convert_to({EDITED}, 'UTF8'))"


@pytest.mark.parametrize(
    ("statement", "wording"),
    [
        (f"UPDATE audit_entry SET line = {EDITED} WHERE seq = 20", "Entry 20 was altered"),
        (f"UPDATE audit_entry SET {REHASHED} WHERE seq = 20", "Entry 20 was altered"),
        ("UPDATE audit_entry SET line = 'junk' WHERE seq = 20", "Entry 20 was altered"),
        ("DELETE FROM audit_entry WHERE seq = 20", "Entry 20 is missing"),
        (
            "UPDATE audit_entry a SET line = b.line, leaf = b.leaf FROM audit_entry b "
            "WHERE a.seq IN (20, 21) AND b.seq = 41 - a.seq",
            "Entry 20 is missing, altered or out of order",
        ),
        ("DELETE FROM audit_entry WHERE seq >= 37; DELETE FROM audit_checkpoint", "entry 37 onwards is gone"),
        ("UPDATE audit_entry SET actor = 'other' WHERE seq = 20", "Entry 20 is filed under a false actor"),
        ("UPDATE audit_node SET hash = sha256('') WHERE level = 4", "stored Merkle tree was altered"),
        ("DELETE FROM audit_mention", "search links"),
        ("UPDATE audit_text SET content = 'Yes.' WHERE content = 'No.'", "that entry {seq} cites was altered"),
        ("UPDATE audit_text SET content = NULL WHERE content = 'No.'", "the log has no record of that"),
        ("DELETE FROM audit_text WHERE content = 'No.'", "that entry {seq} cites was deleted"),
        (
            "UPDATE approvals_decision SET type = 'approve' WHERE type = 'reject'",
            "entry {seq} records, was altered: type",
        ),
        ("UPDATE approvals_decision SET decided_by = 'senior'", "was altered: person"),
        ("UPDATE approvals_decision SET created_at = now() - interval '1 day'", "was altered: time"),
        ("DELETE FROM approvals_decision WHERE type = 'reject'", "entry {seq} records, was deleted"),
        (FORGED, "has no entry in the log"),
        (
            "UPDATE approvals_proposal SET details = '{\"line\": 1}' "
            "WHERE id NOT IN (SELECT proposal_id FROM approvals_decision)",
            "was altered: details",
        ),
    ],
)
def test_tampering_is_caught_and_named(decided, statement, wording):
    as_superuser(statement)
    code, said = audit("verify")
    assert code == 1
    assert wording.format(seq=decided) in said
    assert models.latest(Event.VERIFIED).outcome == "failed"
    transaction.set_rollback(True)  # Or the deferred foreign keys would be checked on the way out.


def test_a_log_rebuilt_by_the_keys_holder_is_caught_only_by_a_checkpoint_kept_earlier(decided, tmp_path):
    kept = tmp_path / "kept"
    kept.write_text(audit("checkpoint")[1])
    origin, previous, rebuilt = checkpoints.stored().origin, None, []
    for entry in logged():
        fields = {name: value for name, value in entry.data.items() if name not in ("seq", "time", "prev")}
        rebuilt.append(
            previous := log.seal(fields | ({"actor": "boss"} if entry.seq == 20 else {}), previous, entry.time)
        )
    as_superuser("DELETE FROM audit_entry; DELETE FROM audit_node; DELETE FROM audit_checkpoint")
    Entry.objects.bulk_create(rebuilt)
    checkpoints.state_file("checkpoint").write_text(str(checkpoints.signer().sign(origin, 0, EMPTY_ROOT)))

    assert audit("verify")[0] == audit("export", "--out", tmp_path / "out")[0] == 0
    for arguments in (["verify"], ["verify", tmp_path / "out"]):
        code, said = audit(*arguments, "--since", kept)
        assert (code, "rewritten" in said) == (1, True)
    assert models.latest(Event.VERIFIED).outcome == "failed"


@pytest.mark.parametrize("flag", ["--key", "--since"])
def test_another_logs_key_or_checkpoint_leaves_the_verdict_as_it_was(decided, tmp_path, flag):
    other, given = Signer(bytes(32)), tmp_path / "given"
    given.write_text(str(other.key("other.test") if flag == "--key" else other.sign("other.test", 0, EMPTY_ROOT)))
    for verdict in ("ok", "failed"):
        audit("verify")
        assert audit("verify", flag, given)[0] == 1
        assert (logged()[-1].outcome, models.latest(Event.VERIFIED).outcome) == ("refused", verdict)
        as_superuser("DELETE FROM audit_mention")


def test_a_receipt_checks_offline(decided, tmp_path, django_assert_num_queries):
    receipt, key = tmp_path / "one.tlog-proof", tmp_path / "key"
    receipt.write_text(audit("receipt", decided)[1], newline="\r\n", encoding="utf-8-sig")
    key.write_text(audit("key")[1], newline="\r\n", encoding="utf-8-sig")
    with django_assert_num_queries(0):
        code, said = audit("check-receipt", receipt, "--key", key)
    assert (code, '"approval.decided"' in said) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "needed"),
    [
        ("verify", True),
        ("verify --key K --since F", True),
        ("verify --since=F dir", False),
        ("check-receipt F --key K", False),
    ],
)
def test_only_the_live_log_needs_a_database(arguments, needed):
    assert Command.needs_database(arguments.split()) is needed


@pytest.mark.django_db(transaction=True)
def test_a_log_that_is_a_day_old_is_verified_by_a_worker(monkeypatch):
    write(2)
    request_daily_check()
    assert not Run.objects.exists()
    monkeypatch.setattr(schedule, "VERIFY_EVERY", -schedule.VERIFY_EVERY)
    request_daily_check()
    work(Kind.AUDIT_RUN)
    work(Kind.AUDIT_RUN)
    assert [(entry.outcome, entry.facts["entries"]) for entry in logged(Event.VERIFIED)] == [("ok", 2)]
