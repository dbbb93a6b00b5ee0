from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from reviews.approvals.assigning import reassign
from reviews.approvals.choices import Choice
from reviews.approvals.deciding import decide
from reviews.approvals.models import Approval
from reviews.approvals.opening import add_proposals
from reviews.approvals.settling import escalate_waiting
from reviews.notices import announcing, preferences
from reviews.notices.models import Announced, Notice
from tests.notices.helpers import deliver, heard
from tests.support.factories import RuleFactory, approval_of, member, refund
from tests.support.pipeline import edit, fresh, save_changes, sign, work


def let_pass(monkeypatch, **length):
    later = timezone.now() + timedelta(**length)
    monkeypatch.setattr(timezone, "now", lambda: later)


def test_review_needed_is_sent_once_through_a_resume(smtp, lead, waiting_review):
    deliver()
    deliver()
    sign(lead, waiting_review.approval)
    work()
    deliver()

    assert fresh(waiting_review).status == "posted"
    [message] = smtp.messages
    assert (message.recipients, message["Subject"]) == ([lead.email], "Review needed: Run commands")
    assert "app#1" in message.get_content()
    assert waiting_review.approval.url in message.get_content()


def test_only_those_who_can_decide_are_told(smtp, team, lead, senior, viewer, outsider, auditor, admin):
    author, gone = member(team, "approver", "author"), member(team, "approver", "gone")
    author.host_login, gone.is_active = "@Octo", False
    author.save()
    gone.save()
    approval_of(team, contributors=["login:octo"])
    assert heard(smtp) == ["lead: Review needed", "senior: Review needed"]


def test_an_approver_hears_of_a_seniors_approval_once_it_holds_something_for_them(smtp, team, lead, senior):
    RuleFactory(team=team, action="senior", condition="args.amount > 500")
    approval = approval_of(team, refund(900))
    assert heard(smtp) == ["senior: Review needed"]
    add_proposals(approval, [refund(5)])
    assert heard(smtp) == ["lead: Review needed"]


def test_nothing_is_sent_for_what_a_rule_settled(smtp, team, lead):
    RuleFactory(team=team, action="reject")
    assert approval_of(team).status == "decided"
    assert heard(smtp) == []
    assert not Announced.objects.exists()


@pytest.mark.parametrize(("lifetime", "warning"), [(4, 1), (72 * 60, 18 * 60), (30 * 24 * 60, 24 * 60)])
def test_one_reminder_comes_before_the_expiry(smtp, team, lead, monkeypatch, lifetime, warning):
    approval_of(team, expires_at=timezone.now() + timedelta(minutes=lifetime))
    assert heard(smtp) == ["lead: Review needed"]
    let_pass(monkeypatch, minutes=lifetime - warning - 0.9)
    assert heard(smtp) == []
    let_pass(monkeypatch, minutes=0.9)
    assert heard(smtp) == ["lead: Expires soon"]
    assert heard(smtp) == []


def test_someone_who_has_signed_is_not_reminded(smtp, team, lead, colead, monkeypatch):
    RuleFactory(team=team, action="two_people")
    approval = approval_of(team)
    heard(smtp)
    sign(lead, approval)
    let_pass(monkeypatch, hours=20)
    assert heard(smtp) == ["colead: Expires soon"]


def test_after_an_outage_one_message_tells_the_most_pressing_thing(smtp, team, lead, monkeypatch):
    approval_of(team)
    approval_of(team, expires_at=timezone.now() + timedelta(hours=1))
    let_pass(monkeypatch, hours=20)
    assert heard(smtp) == ["lead: Expires soon"]
    assert heard(smtp) == []


@pytest.mark.parametrize("assigned", [False, True])
def test_seniors_hear_of_an_escalation_once(smtp, team, lead, senior, monkeypatch, assigned):
    team.escalate_after = timedelta(hours=1)
    team.save()
    approval_of(team, assignee=lead if assigned else None)
    heard(smtp)
    let_pass(monkeypatch, hours=2)
    escalate_waiting()
    assert heard(smtp) == ["senior: Escalated"]
    assert heard(smtp) == []


def test_each_new_assignee_is_told_and_nobody_else(smtp, team, lead, colead, senior):
    approval = approval_of(team, assignee=lead)
    assert heard(smtp) == ["lead: Assigned to you"]
    for name in ("colead", "lead"):
        reassign(actor=senior, approval_id=approval.pk, assignee=name)
        assert heard(smtp) == [f"{name}: Assigned to you"]
    reassign(actor=senior, approval_id=approval.pk, assignee=None)
    assert heard(smtp) == ["senior: Review needed"]


def test_a_team_that_is_given_the_repository_is_told(smtp, lead, outsider, repository, waiting_review):
    heard(smtp)
    repository.team = outsider.memberships.get().team
    save_changes(repository)
    assert heard(smtp) == ["outsider: Review needed"]


def test_a_muted_occasion_is_not_sent(smtp, team, lead, monkeypatch):
    preferences.choose(lead, {"email": ["expiring"]})
    approval_of(team)
    assert heard(smtp) == []
    let_pass(monkeypatch, hours=20)
    assert heard(smtp) == ["lead: Expires soon"]


def test_with_no_mail_server_and_no_webhook_nothing_is_owed(team, lead):
    approval_of(team)
    announcing.announce_approvals()
    assert not Notice.objects.exists()


def test_schedulers_and_workers_that_race_send_each_notice_once(transactional_db, smtp, team, lead):
    for number in range(12):
        approval_of(team, title=f"Refund {number}")

    def run(_):
        deliver()
        connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(8)))
    assert sorted(each["Subject"] for each in smtp.messages) == sorted(f"Review needed: Refund {n}" for n in range(12))


def test_rows_are_pruned_when_their_approval_settles(smtp, team, lead):
    settled, waiting = approval_of(team), approval_of(team)
    heard(smtp)
    sign(lead, settled)
    announcing.prune()
    assert [each.approval for each in (*Announced.objects.all(), *Notice.objects.all())] == [waiting, waiting]
    assert heard(smtp) == []


def test_the_schedulers_queries_do_not_grow_with_approvals_or_people(smtp, team, lead, django_assert_num_queries):
    for number in range(5):
        member(team, "senior", f"senior-{number}")
        approval_of(team)
    with django_assert_num_queries(15):
        announcing.announce_approvals()
    assert Notice.objects.count() == 6 * Approval.objects.count()
    with django_assert_num_queries(4):
        announcing.announce_approvals()


def test_someone_whose_signature_an_edit_voids_is_told_once(smtp, team, lead, colead, senior):
    RuleFactory(team=team, action="two_people")
    approval = approval_of(team)
    heard(smtp)
    sign(lead, approval)
    sign(colead, approval, edit(amount=70))
    deliver()
    assert ["An edit voided your signature" in each.get_content() for each in smtp.messages] == [True]
    assert heard(smtp) == ["lead: Review needed"]
    add_proposals(approval, [refund(5)])
    assert heard(smtp) == ["colead: Review needed"]


def test_seniors_hear_each_time_that_an_assignee_is_stuck(smtp, team, lead, colead, senior):
    def after_two_sweeps():
        escalate_waiting()
        escalate_waiting()
        return heard(smtp)

    RuleFactory(team=team, action="two_people")
    approval = sign(lead, approval_of(team, assignee=lead))
    assert after_two_sweeps() == ["senior: Escalated"]
    reassign(actor=senior, approval_id=approval.pk, assignee="colead")
    assert after_two_sweeps() == ["colead: Assigned to you"]
    sign(colead, approval, edit(amount=70))
    assert after_two_sweeps() == ["senior: Escalated"]
    reassign(actor=senior, approval_id=approval.pk, assignee="lead")
    assert after_two_sweeps() == ["lead: Assigned to you"]


def test_a_senior_who_has_signed_as_the_assignee_is_told_to_reassign(smtp, team, senior):
    RuleFactory(team=team, action="two_people")
    sign(senior, approval_of(team, assignee=senior))
    escalate_waiting()
    deliver()
    assert ["You can reassign it" in each.get_content() for each in smtp.messages] == [True]


def test_seniors_hear_when_an_edit_makes_a_request_theirs_alone(smtp, team, lead, colead, senior):
    RuleFactory(team=team, action="senior", condition="args.amount > 500")
    approval = approval_of(team, refund(100))
    heard(smtp)
    choice = Choice(proposal=str(approval.proposals.get().pk), type="edit", args={"order": "A-1", "amount": 900})
    decide(actor=lead, approval_id=approval.pk, digest=approval.digest, choices=[choice])
    deliver()
    assert "cannot go ahead without a senior" in smtp.messages[0].get_content()
    assert (heard(smtp), heard(smtp)) == (["senior: Escalated"], [])


def test_admins_hear_when_a_request_needs_a_senior_and_the_team_has_none(smtp, team, lead, senior, admin):
    RuleFactory(team=team, action="senior", condition="args.amount > 500")
    approval_of(team, refund(900))
    approval_of(team, refund(100))
    heard(smtp)
    senior.memberships.update(role="viewer")
    deliver()
    assert "It needs a senior, and core has none" in smtp.messages[0].get_content()
    assert (heard(smtp), heard(smtp)) == (["admin: Escalated"], [])
    member(team, "senior", "successor")
    assert heard(smtp) == ["successor: Review needed"]


def test_with_assignments_switched_off_an_assignee_is_not_mailed_that_it_opened(smtp, team, lead):
    preferences.choose(lead, {"email": ["opened"]})
    add_proposals(approval_of(team, assignee=lead), [refund()])
    assert heard(smtp) == []
    approval_of(team)
    assert heard(smtp) == ["lead: Review needed"]
