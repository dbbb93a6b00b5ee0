from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from django.db import connections

from reviews.jobs import queue, turns
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.notices import announcing, mail, preferences, sending
from reviews.notices.alerts import announce_passkey_change
from reviews.notices.models import Notice
from reviews.teams.models import Membership
from tests.notices.helpers import deliver, deliver_later, heard
from tests.support.chat import SLACK_HOOK
from tests.support.factories import AgentFactory, approval_of
from tests.support.pipeline import sign, swept
from tests.support.ports import free_port
from tests.support.smtp import MailServer
from tests.support.stack import SplitStack, wait_for


def test_a_refused_mail_is_tried_again_later(smtp, team, lead):
    smtp.refusal = "451 Try later"
    approval_of(team)
    deliver()
    deliver()
    assert (smtp.attempts, lead.subscriptions.get().error) == (1, "The mail server answered 451 Try later")
    smtp.refusal = None
    deliver_later()
    deliver_later()
    assert (len(smtp.messages), lead.subscriptions.get().error) == (1, "")


@pytest.mark.parametrize(("deaths", "sent"), [(1, 1), (5, 0)])
def test_an_alert_goes_again_if_its_worker_dies(smtp, lead, monkeypatch, deaths, sent):
    def die(*_):
        raise SystemExit

    announce_passkey_change(lead, "A passkey was added to your account.")
    with monkeypatch.context() as patch:
        patch.setattr(mail, "send", die)
        for _ in range(deaths):
            with pytest.raises(SystemExit):
                sending.send_notice(Job.objects.get(kind=Kind.MAIL))
    deliver_later()
    assert (len(smtp.messages), Notice.objects.get().is_taken) == (sent, True)


def test_one_persons_many_notices_do_not_delay_anothers_one(smtp, team, lead, outsider):
    for _ in range(3):
        approval_of(team)
    announcing.announce_approvals()
    approval_of(outsider.memberships.get().team)
    deliver()
    assert [each.recipients[0] for each in smtp.messages] == [lead.email, outsider.email, lead.email, lead.email]


def test_it_gives_up_after_five_attempts(smtp, team, lead):
    smtp.refusal = "451 Try later"
    approval_of(team)
    for _ in range(8):
        deliver_later()
    assert smtp.attempts == 5


def test_a_mail_server_that_is_down_does_not_stop_chat(smtp, chat_service, settings, team, lead):
    settings.EMAIL_PORT = free_port()
    preferences.connect_chat(lead, SLACK_HOOK)
    approval_of(team)
    deliver()
    assert len(chat_service.posts) == 1
    assert "could not be used" in lead.subscriptions.get(channel="email").error


@pytest.mark.parametrize("change", ["decided", "demoted", "muted"])
def test_a_notice_that_no_longer_applies_is_dropped(smtp, team, lead, colead, change):
    preferences.choose(colead, {"email": []})
    approval = approval_of(team)
    announcing.announce_approvals()
    assert Notice.objects.count() == 1
    {
        "decided": lambda: sign(colead, approval),
        "demoted": lambda: Membership.objects.filter(user=lead).update(role="viewer"),
        "muted": lambda: preferences.choose(lead, {"email": []}),
    }[change]()
    assert heard(smtp) == []


def test_a_hanging_mail_server_holds_only_its_own_threads(transactional_db, smtp, chat_service, team, lead):
    preferences.connect_chat(lead, SLACK_HOOK)
    for _ in range(6):
        approval_of(team)
    announcing.announce_approvals()
    smtp.answering.clear()
    messages = sorted(swept(), key=lambda each: each.kind != Kind.MAIL)
    with ThreadPoolExecutor(turns.mail.threads + 1) as worker:
        for message in messages:
            worker.submit(lambda fields=message: (queue.take_turn(*fields), connections.close_all()))
        try:
            wait_for(lambda: len(chat_service.posts) == 6 and smtp.attempts == turns.mail.threads)
            assert smtp.messages == []
        finally:
            smtp.answering.set()
    assert len(smtp.messages) == 6


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("Fix\r\nBcc: outsider@example.invalid\r\n\r\nBody", "Fix Bcc: outsider@example.invalid Body"),
        ("<b>Größe</b> \u202e日本語\u2028x", "<b>Größe</b> 日本語 x"),
        ("=?utf-8?q?Other?=", "=\u200b?utf-8?q?Other?="),
        ("x" * 300, "x" * 119 + "…"),
    ],
)
def test_a_title_stays_text_in_mail(smtp, team, lead, title, shown):
    approval_of(team, title=title)
    deliver()
    [message] = smtp.messages
    assert (message["Subject"].strip(), message.recipients) == (f"Review needed: {shown}", [lead.email])
    assert message.get_content_type() == "text/plain"
    assert "Bcc" not in message


def test_it_names_an_outside_agent_and_gives_the_expiry_in_the_readers_zone(smtp, team, lead):
    lead.time_zone = "Asia/Tokyo"
    lead.save()
    approval_of(team, agent=AgentFactory(team=team, name="shop"), expires_at=datetime(2100, 1, 1, 20, tzinfo=UTC))
    deliver()
    [message] = smtp.messages
    assert message["Subject"] == "Approval needed: Refund"
    assert "shop waits for a decision from core." in message.get_content()
    assert "Sat 2 Jan at 05:00 JST" in message.get_content()


@pytest.mark.slow
def test_real_processes_send_once_through_a_flushed_broker_and_restarts(tmp_path, git_repo):
    from tests.support.pipeline import BUGGY

    ref = git_repo.open_pull({"run.py": BUGGY}, title="Run commands")
    with MailServer() as smtp:
        stack = SplitStack(tmp_path / "stack", env={"EMAIL_URL": smtp.url})
        try:
            stack.start("web", "drafts", "posts", "scheduler")
            lead = stack.add_user("lead", "--team", "web", "--role", "approver", "--email", "lead@example.invalid")
            stack.run("repo", "add", git_repo.url, "--team", "web")
            review = lead.wait_for_review(lead.request_review("app", base=ref.base_ref, head=ref.head_ref), "waiting")
            wait_for(lambda: stack.sql("SELECT 1 FROM notices_notice"), "the notice to be claimed")
            stack.flush_redis()
            stack.parts["chores"].start()
            wait_for(lambda: smtp.messages, "the mail")

            for name in ("chores", "scheduler"):
                stack.parts[name].kill()
                stack.parts[name].start()
            # A cold worker can take longer to start than one run of doctor waits.
            wait_for(lambda: stack.run("doctor", check=False).stdout.endswith("Nothing failed.\n"), "both to work")
            lead.decide(review["approval"])
            lead.wait_for_review(review["id"], "posted")
        finally:
            stack.close()
    assert [message["Subject"] for message in smtp.messages] == ["Review needed: Run commands"]
