"""A failure against a witness or an outside checkpoint reaches people, and stays until one of them answers."""

import pytest

from portal.health import healthz
from reviews.audit import checkpoints
from reviews.audit.cosignatures import parse_witnesses
from reviews.audit.events import Event
from reviews.errors import Conflict
from reviews.jobs.kinds import Kind
from reviews.notices import alerts
from reviews.oversight import schedule
from tests.audit.forging import rewrite
from tests.audit.helpers import audit, logged, write
from tests.support.pipeline import work
from tests.support.witness import FakeWitness

PAGE = "/audit/verification/"


def test_an_alarm_outlasts_later_checks_until_it_is_answered(
    client, api, auditor, admin, lead, settings, tmp_path, mailoutbox, monkeypatch, rf
):
    def signals():
        lines = scraper.get("/metrics").text.splitlines()
        figures = [
            line.split()[-1]
            for line in lines
            if line.startswith(("countersign_audit_alarms", "countersign_witness_ref"))
        ]
        return b'"audit": true' in healthz(rf.get("/healthz")).content, *figures

    monkeypatch.setattr("portal.health.connections.close_all", lambda: None)
    settings.MAIL_CONFIGURED, kept, scraper = True, tmp_path / "kept", api(auditor)
    client.force_login(auditor)
    write(3)
    with FakeWitness() as witness:
        witness.trust(audit("key")[1])
        settings.AUDIT_WITNESSES = parse_witnesses(witness.setting)
        kept.write_text(client.get("/audit/checkpoint/").text)
        assert witness.name in kept.read_text() and "Last cosigned" in client.get(PAGE).text
        assert signals() == (True, "0.0", "0.0")
        rewrite(lambda data: data | {"actor": "boss"})
        schedule.ask_witnesses()
    assert [audit("verify", "--since", kept)[0] for _ in range(2)] == [1, 1]
    code, said = audit("verify")
    assert (code, said.count("Unanswered alarm"), signals()) == (0, 2, (False, "2.0", "1.0"))
    for path in (PAGE, "/audit/", "/audit/merges/summary/"):
        page = client.get(path).text
        assert "refused the log" in page and "against a checkpoint kept elsewhere" in page

    alerts.announce_alerts()
    alerts.announce_alerts()
    work(Kind.MAIL)
    assert sorted(mail.to[0] for mail in mailoutbox) == sorted([admin.email, auditor.email] * 3)
    assert any("no longer begins with them" in mail.body for mail in mailoutbox)

    seq = logged(Event.VERIFIED)[1].seq
    assert client.post(PAGE, {"alarm": seq, "reason": " "}).status_code == 400
    assert client.post(PAGE, {"alarm": seq, "reason": "<b>Restored</b>"}).status_code == 302
    (answer,) = logged(Event.ALARM_ANSWERED)
    assert (answer.actor, answer.facts["answers"]) == ("auditor", [seq - 1, seq])
    assert "&lt;b&gt;Restored" in client.get(answer.get_absolute_url()).text
    late = client.post(PAGE, {"alarm": seq, "reason": "Mine too"})
    assert (late.status_code, "Mine too" in late.text, "kept elsewhere." in late.text) == (409, True, False)

    settings.AUDIT_WITNESSES = []  # Dropping the witness is no answer.
    assert signals() == (False, "1.0")
    with pytest.raises(Conflict):
        audit("answer", checkpoints.sign().size, "--reason", "No such alarm")
    audit("answer", logged(Event.WITNESS_REFUSED)[0].seq, "--reason", "Restored")
    assert signals() == (True, "0.0")
