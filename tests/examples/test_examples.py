import re
import sys
from datetime import UTC, datetime, timedelta

import pytest

from portal.embedded.layout import IMPORT_ROOT

pytestmark = pytest.mark.slow

REFUND, LEAVE, SHOP = "refund-triage", "leave-request", "shop-assistant"
TODAY = datetime.now(UTC).date()


def weeks(first, count):
    monday = TODAY + timedelta(weeks=first, days=-TODAY.weekday())
    return str(monday), str(monday + timedelta(weeks=count, days=-3))


def test_one_command_refunds_just_under_50_by_rule(demo):
    # PYTHON=true leaves out the installer, which must not touch the environment that the tests run in.
    process = demo.popen(
        IMPORT_ROOT / "examples/run", REFUND, "--amount", "49,99", env={"PYTHON": "true", "PYTHONPATH": ""}
    )
    assert demo.finish(process) == "Refunded 49.99 on order A-1001, signed by rule:Refunds under 50.\n"


def test_a_refund_of_50_waits_for_an_approver_through_a_restart_of_the_portal(demo):
    process = demo.start(REFUND, "--amount", "50")
    approval = demo.awaited_by(process)
    demo.stack.stop()
    demo.stack.start()
    assert demo.decide("lead", approval) == 201
    assert "Refunded 50.00 on order A-1001, signed by lead." in demo.finish(process)
    assert demo.logged_reports(approval) == ["ok"]


def test_a_refund_of_200_is_edited_and_paid_once_by_one_of_two_later_processes(demo):
    approval, thread = demo.pause(REFUND, "--amount", "200")
    later = [demo.start(REFUND, "--resume", thread) for _ in range(2)]
    assert [demo.awaited_by(process) for process in later] == [approval] * 2
    assert demo.decide("lead", approval, {"type": "edit", "args": {"amount": 150}}) == 201
    assert all("Refunded 150.00" in demo.finish(process) for process in later)
    assert demo.ledger(REFUND, "SELECT amount FROM refunds WHERE thread = ?", thread) == [(150,)]
    assert "is not waiting" in demo.run(REFUND, "--resume", thread, status=1)


def test_a_refund_just_above_200_needs_a_senior(demo):
    approval, thread = demo.pause(REFUND, "--amount", "200.01")
    assert (demo.decide("lead", approval), demo.decide("senior", approval)) == (403, 201)
    assert "Refunded 200.01 on order A-1001, signed by senior." in demo.run(REFUND, "--resume", thread)


def test_the_bands_are_the_teams_to_change(demo):
    switch = "UPDATE approvals_rule SET enabled = %s WHERE name = 'Refunds under 50'"
    demo.stack.sql(switch, False)
    try:
        assert "Waiting for a decision" in demo.run(REFUND, "--amount", "20", "--no-wait")
    finally:
        demo.stack.sql(switch, True)


def test_what_code_can_settle_troubles_nobody(demo):
    before = demo.count_approvals()
    saturday = TODAY + timedelta(days=12 - TODAY.weekday())
    expected = {
        (REFUND, "What are your opening hours?"): "not a refund request",
        (LEAVE, *reversed(weeks(2, 1))): "ends no earlier than it starts",
        (LEAVE, f"{saturday:%Y/%m/%d}"): "no working day",
        (LEAVE, *weeks(30, 6)): "It takes 30 working days and the balance is",
        (SHOP, "Where is a-1001?"): "Order A-1001 is delivered.",
    }
    for command, reply in expected.items():
        assert reply in demo.run(*command)
    assert demo.count_approvals() == before


def test_only_the_manager_decides_and_the_balance_is_checked_again(demo):
    (first, booked), (second, short) = demo.pause(LEAVE, *weeks(2, 3)), demo.pause(LEAVE, *weeks(10, 3))
    assert demo.decide("senior", first) == 403
    assert (demo.decide("lead", first), demo.decide("lead", second)) == (201, 201)
    assert "Booked 15 working days" in demo.run(LEAVE, "--resume", booked)
    assert "not booked. It takes 15 working days and the balance is 10." in demo.run(LEAVE, "--resume", short)
    assert (demo.logged_reports(first), demo.logged_reports(second)) == (["ok"], ["failed"])
    assert demo.ledger(LEAVE, "SELECT thread FROM leave") == [(booked,)]


def test_an_employee_withdraws_a_request(demo):
    approval, thread = demo.pause(LEAVE, "--employee", "designer")
    assert "Not booked. The request was withdrawn" in demo.run(LEAVE, "--withdraw", thread)
    assert demo.decide("senior", approval) == 409


def test_of_two_refunds_in_one_pause_one_is_approved_and_one_edited(demo):
    approval, thread = demo.pause(SHOP)
    assert demo.decide("lead", approval, {"type": "approve"}, {"type": "edit", "args": {"amount": -1}}) == 400
    assert demo.decide("lead", approval, {"type": "approve"}, {"type": "edit", "args": {"amount": 75}}) == 201
    output = demo.run(SHOP, "--resume", thread)
    assert "a script stands in for the model" in output
    assert "Assistant: Refunded 80.00 on order A-1001. Refunded 75.00 on order A-1002." in output
    paid = demo.ledger(SHOP, "SELECT order_id, amount FROM refunds WHERE thread = ? ORDER BY 1", thread)
    assert (paid, demo.logged_reports(approval)) == ([("A-1001", 80), ("A-1002", 75)], ["ok", "ok"])


@pytest.mark.parametrize(
    ("message", "decision", "reply"),
    [
        (
            "Refund A-1002, please.",
            {"type": "reject", "message": "It is past 30 days."},
            "declined. It is past 30 days.",
        ),
        ("When will A-1003 ship?", {"type": "respond", "message": "On Friday."}, "The warehouse says: On Friday."),
    ],
)
def test_a_persons_words_reach_the_customer(demo, message, decision, reply):
    process = demo.start(SHOP, message)
    approval = demo.awaited_by(process)
    assert demo.decide("lead", approval, decision) == 201
    assert reply in demo.finish(process)
    assert demo.logged_reports(approval) == []


def test_the_manuals_first_lines_lead_to_a_signed_action(demo):
    manual = (IMPORT_ROOT / "docs/outside-agents.md").read_text()
    shell, snippet = re.findall(r"```(?:sh|python)\n(.*?)```", manual, re.S)[:2]
    assert len((shell + snippet).splitlines()) < 15
    token = demo.stack.run(*re.search(r"bin/countersign (.*)\)", shell)[1].split()).stdout
    existing = (
        "from tests.client.graphs import assistant\nagent = assistant(lambda amount: print('Paid', amount), [80])\n"
    )

    env = {"COUNTERSIGN_URL": demo.stack.url, "COUNTERSIGN_TOKEN": token}
    process = demo.popen(sys.executable, "-c", existing + snippet, env=env)
    approval = demo.awaited_by(process)
    assert demo.decide("lead", approval) == 201
    assert (demo.finish(process), demo.logged_reports(approval)) == ("Paid 80\nRefunded 80.\n", ["ok"])
