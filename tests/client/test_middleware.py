import pytest
from countersign_client import CannotResume
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException
from langgraph.checkpoint.memory import InMemorySaver

from reviews.approvals.models import Approval
from reviews.approvals.settling import expire
from reviews.errors import Invalid
from reviews.outside.models import Claim
from tests.client.graphs import HELLO, THREAD, around, assistant, chain
from tests.client.people import answer, approving, reported
from tests.support.factories import RuleFactory
from tests.support.pipeline import edit

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("mode", ["batched", "per_call"])]


def refuse_two(amount):
    if amount == 2:
        raise ToolException("The card has expired.")


def test_each_kind_of_decision_reaches_its_own_call(connect_either_way, lead, mode):
    paid = []
    desk = connect_either_way(assistant(paid.append, [1, 2, 3, 4], mode=mode))
    asked = desk.invoke(HELLO, THREAD, wait=False)
    assert (asked.finished, len(asked.waiting), paid) == (False, {"batched": 1, "per_call": 4}[mode], [])

    no, reply = {"type": "reject", "message": "Too late."}, {"type": "respond", "message": "Paid in cash."}
    answer(lead, "approve", edit(amount=20), no, reply)
    outcome = desk.resume(THREAD)

    results = {each.tool_call_id: each.text for each in outcome.values["messages"] if each.type == "tool"}
    assert (outcome.finished, sorted(paid)) == (True, [1, 20])
    assert results["call-0-2"].endswith("Too late.")
    assert results["call-0-3"] == "Paid in cash."
    assert {each.decided_by for each in outcome.acted_on} == {"lead"}
    assert reported() == [("succeeded", "")] * 2
    assert not Claim.objects.exists()


def test_it_waits_through_successive_pauses_for_the_same_thing(connect_either_way, lead, mode):
    paid = []
    desk = connect_either_way(assistant(paid.append, [5], [5], mode=mode), on_waiting=approving(lead))
    assert desk.invoke(HELLO, THREAD, timeout=60).finished
    assert (paid, Approval.objects.count()) == ([5, 5], 2)


def test_a_predicate_that_turns_false_cannot_run_what_was_rejected_or_edited(connect_either_way, lead, mode):
    paid, is_gated = [], [True]
    desk = connect_either_way(assistant(paid.append, [1, 2], mode=mode, when=lambda request: bool(is_gated)))
    desk.invoke(HELLO, THREAD, wait=False)
    answer(lead, "reject", edit(amount=20))
    is_gated.clear()
    for _ in range(2):
        with pytest.raises(CannotResume, match="nobody signed it"):
            desk.resume(THREAD)
    assert (paid, [outcome for outcome, _ in reported()]) == ([], ["failed"])


def test_an_edit_is_checked_against_the_tools_own_schema(connect, lead, mode):
    connect(assistant(print, [1], mode=mode)).invoke(HELLO, THREAD, wait=False)
    for bad, where in (({"amount": "lots"}, "amount"), ({"to": {"number": "x"}}, "to")):
        with pytest.raises(Invalid, match=f"^{where}"):
            answer(lead, edit(**bad))
    answer(lead, edit(to={"number": 7}))


def test_a_tool_that_fails_after_approval_is_reported(connect, lead, mode):
    connect(assistant(refuse_two, [1, 2], mode=mode), on_waiting=approving(lead)).invoke(HELLO, THREAD, timeout=60)
    assert sorted(reported()) == [("failed", "The card has expired."), ("succeeded", "")]


def test_a_tool_that_raises_is_reported_and_tried_again_without_a_second_approval(connect, lead, mode):
    troubles, paid = [ConnectionError("The bank is down.")], []

    def pay(amount):
        if troubles:
            raise troubles.pop()
        paid.append(amount)

    desk = connect(assistant(pay, [1], mode=mode), on_waiting=approving(lead))
    with pytest.raises(ConnectionError):
        desk.invoke(HELLO, THREAD, timeout=60)
    assert desk.resume(THREAD, wait=False).finished
    assert (paid, Approval.objects.count()) == ([1], 1)
    assert reported() == [("failed", "The run stopped with ConnectionError: The bank is down."), ("succeeded", "")]


def test_an_expiry_waits_until_the_tool_allows_a_rejection(connect, mode):
    paid, saver = [], InMemorySaver()
    desk = connect(assistant(paid.append, [1], mode=mode, allowed=["approve"], saver=saver))
    desk.invoke(HELLO, THREAD, wait=False)
    expire(Approval.objects.all(), Approval.objects.get().expires_at)
    with pytest.raises(CannotResume, match="refund does not allow 'reject'"):
        desk.resume(THREAD)

    mended = connect(assistant(paid.append, [1], mode=mode, allowed=["approve", "reject"], saver=saver))
    assert "expired" in mended.resume(THREAD, wait=False).values["messages"][-1].text
    assert (paid, reported(), Approval.objects.count()) == ([], [], 1)


def test_a_rules_rejection_waits_until_the_tool_allows_one(connect, team, mode):
    RuleFactory(team=team, action="reject")
    paid, saver = [], InMemorySaver()
    with pytest.raises(CannotResume, match="refund does not allow 'reject'"):
        connect(assistant(paid.append, [1], mode=mode, allowed=["approve"], saver=saver)).invoke(
            HELLO, THREAD, wait=False
        )
    mended = connect(assistant(paid.append, [1], mode=mode, allowed=["approve", "reject"], saver=saver))
    assert (mended.resume(THREAD, wait=False).finished, paid) == (True, [])


@pytest.mark.parametrize("how", ["as a node", "with its own state", "two deep", "with its own memory"])
def test_an_agent_in_a_subgraph_has_its_schema_sent_and_its_failure_reported(connect_either_way, lead, mode, how):
    agent = assistant(refuse_two, [1, 2], mode=mode, is_subgraph=True)
    if how == "with its own memory":
        agent.checkpointer = True

    def privately(state):
        agent.invoke(HELLO)

    graph = {
        "as a node": around(agent),
        "with its own state": around(privately),
        "with its own memory": around(privately),
        "two deep": around(chain(privately).builder.compile()),
    }[how]
    desk = connect_either_way(graph)
    desk.invoke(HELLO, THREAD, wait=False)
    with pytest.raises(Invalid, match=r"^amount"):
        answer(lead, edit(amount="lots"), "approve")
    answer(lead)
    assert desk.resume(THREAD).finished
    assert sorted(reported()) == [("failed", "The card has expired."), ("succeeded", "")]


def test_a_call_whose_result_cannot_be_read_is_not_reported_as_a_success(connect, lead, mode):
    agents = [assistant(refuse_two, [2], mode=mode, is_subgraph=True)]  # In a list, LangGraph does not find it.
    same_call = AIMessage("", tool_calls=[{"name": "refund", "args": {"order": "A-1", "amount": 2}, "id": "call-0-0"}])
    earlier = {"messages": [same_call, ToolMessage("Done.", tool_call_id="call-0-0")]}
    desk = connect(around(lambda state: agents[0].invoke(HELLO) and None), on_waiting=approving(lead))
    assert desk.invoke(earlier, THREAD, timeout=60).finished
    assert reported() == []
