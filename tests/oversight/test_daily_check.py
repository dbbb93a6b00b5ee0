"""The daily verification starts where the last one ended."""

from datetime import timedelta

import pytest

from reviews.audit import checkpoints
from reviews.audit.events import Event
from reviews.jobs.kinds import Kind
from reviews.oversight import schedule, verifying
from tests.audit.helpers import as_superuser, audit, logged, write
from tests.oversight.test_tampering import EDITED, FORGED
from tests.support.factories import approval_of
from tests.support.pipeline import sign, work


def daily():
    schedule.request("verify")
    work(Kind.AUDIT_RUN)
    return logged(Event.VERIFIED)[-1]


@pytest.fixture
def first(team, lead):
    """A full verification, with a decision on each side of it."""
    write(20)
    sign(lead, approval_of(team))
    entry = daily()
    sign(lead, approval_of(team), {"type": "reject", "message": "No."})
    write(20)
    checkpoints.sign()
    return entry


def test_old_entries_are_read_weekly_and_daily_after_a_failure(first, monkeypatch, client, auditor):
    as_superuser(f"UPDATE audit_entry SET line = {EDITED} WHERE seq = 10")
    second, third = daily(), daily()
    assert "from_entry" not in first.facts
    assert [(one.outcome, one.facts["from_entry"], one.facts["last_full"]) for one in (second, third)] == [
        ("ok", first.seq, first.seq),
        ("ok", second.seq, first.seq),
    ]
    assert (third.facts["decisions"], "Read from entry" in audit("verify", "--incremental")[1]) == (2, True)
    client.force_login(auditor)
    assert "Everything was last read on" in client.get("/audit/verification/").text
    with monkeypatch.context() as patch:
        patch.setattr(verifying, "FULL_AFTER", timedelta(0))
        assert daily().facts["first_bad"] == 10
    assert daily().facts["first_bad"] == 10


@pytest.mark.parametrize(
    ("statement", "wording"),
    [
        (f"UPDATE audit_entry SET line = {EDITED} WHERE seq = (SELECT max(seq) - 3 FROM audit_entry)", "was altered"),
        ("UPDATE audit_text SET content = 'Yes.' WHERE content = 'No.'", "cites was altered"),
        ("UPDATE approvals_decision SET decided_by = 'boss' WHERE type = 'reject'", "altered: person"),
        ("DELETE FROM approvals_decision WHERE type = 'approve'", "was deleted"),
        (FORGED, "has no entry"),
    ],
    ids=["entry", "text", "decision", "old decision", "forged decision"],
)
def test_it_finds_what_is_wrong_with_anything_new(first, statement, wording):
    as_superuser(statement)
    assert wording in daily().facts["problem"]
