from datetime import date, timedelta
from decimal import Decimal

import pytest
from countersign_client import Action, AlreadyWaiting, CountersignError, NotWaiting, Refused
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from reviews.approvals.models import Approval
from tests.client.graphs import EMPTY, THREAD, State, asking, chain, in_words, side_by_side
from tests.client.people import answer, approving, reported
from tests.support.pipeline import sign


def test_a_plain_payload_is_shown_and_resumed_with_the_decider(connect_either_way, lead):
    payload = {"on": date(2030, 1, 2), "amount": Decimal("49.99"), "tags": {"b", "a"}}
    desk = connect_either_way(chain(asking(payload)), to_resume=in_words)
    desk.invoke(EMPTY, THREAD, wait=False)
    assert Approval.objects.get().proposals.get().args == {"on": "2030-01-02", "amount": 49.99, "tags": ["a", "b"]}
    answer(lead)
    assert desk.resume(THREAD).values == {"answers": ["approve by lead"]}


@pytest.mark.parametrize("value", [None, False, {}])
def test_an_empty_resume_value_is_delivered(connect, lead, value):
    desk = connect(chain(asking("Go?")), to_resume=lambda *_: value, on_waiting=approving(lead))
    assert desk.invoke(EMPTY, THREAD, timeout=60).values == {"answers": [value]}


def test_the_terms_can_come_from_the_state_and_outlive_a_release(connect, lead):
    graph = chain(asking("Go?"))
    terms = {"assignee": lambda state: state["answers"][0], "title": "A trip", "expires_in": timedelta(hours=1)}
    desk = connect(graph, to_resume=in_words, to_action=lambda text: Action("go", {}, text), **terms)
    first = desk.invoke({"answers": ["lead"]}, THREAD, wait=False)
    approval = Approval.objects.get()
    assert (approval.assignee, approval.title, approval.proposals.get().note.body) == (lead, "A trip", "Go?")
    assert approval.expires_at - approval.created_at < timedelta(hours=2)

    reworded = connect(graph, to_resume=in_words, to_action=lambda text: Action("go", {}, "Shall we?"))
    assert reworded.resume(THREAD, timeout=0.1).waiting == first.waiting


def test_parallel_and_repeated_interrupts_each_get_their_own_decision(connect, lead):
    desk = connect(side_by_side(asking("a", "c"), asking("b")), to_resume=in_words)
    first, second = desk.invoke(EMPTY, THREAD, wait=False).waiting
    sign(lead, Approval.objects.get(pk=first.id))
    assert desk.resume(THREAD, wait=False).waiting == [second]
    answer(lead, "reject")
    assert len(desk.resume(THREAD, wait=False).waiting) == 1
    assert reported() == []
    answer(lead, "reject")
    assert desk.resume(THREAD).values == {"answers": ["approve by lead", "reject by lead", "reject by lead"]}


def test_a_retry_does_not_hand_an_old_answer_to_the_nodes_next_question(connect, lead):
    troubles = [OSError()]

    def node(state):
        first = interrupt("first")
        if troubles:
            raise troubles.pop()
        return {"answers": [first, interrupt("second")]}

    desk = connect(chain(node), to_resume=in_words)
    desk.invoke(EMPTY, THREAD, wait=False)
    answer(lead)
    with pytest.raises(OSError):
        desk.resume(THREAD)
    [waiting] = desk.resume(THREAD, wait=False).waiting
    assert Approval.objects.get(pk=waiting.id).proposals.get().args == {"value": "second"}


def test_a_signature_does_not_cover_other_arguments_under_the_same_interrupt(connect, lead):
    payload = {"amount": 1}
    desk = connect(graph := chain(asking(payload)), to_resume=in_words)
    desk.invoke(EMPTY, THREAD, wait=False)
    answer(lead)
    payload["amount"] = 1000
    graph.invoke(None, THREAD)
    assert len(desk.resume(THREAD, wait=False).waiting) == 1


def test_only_the_newest_arguments_of_a_pause_wait_in_the_inbox(connect):
    payload = {"amount": 1}
    desk = connect(graph := chain(asking(payload)), to_resume=in_words)
    desk.invoke(EMPTY, THREAD, wait=False)
    for amount in (1000, 1):
        payload["amount"] = amount
        graph.invoke(None, THREAD)
        [waiting] = desk.resume(THREAD, wait=False).waiting
        pending = Approval.objects.get(status="pending")
        assert (str(pending.pk), pending.proposals.get().args) == (waiting.id, payload)


def test_subgraphs_and_the_functional_api_pause_too(connect, lead):
    inner = StateGraph(State).add_node("ask", asking("Go?")).add_edge(START, "ask").compile()
    function = entrypoint(InMemorySaver())(lambda state: {"answers": [interrupt("Go?")]})
    for graph in (chain(inner), function):
        outcome = connect(graph, to_resume=in_words, on_waiting=approving(lead)).invoke(EMPTY, THREAD, timeout=60)
        assert (outcome.finished, outcome.values) == (True, {"answers": ["approve by lead"]})


def test_a_failure_that_the_graph_notes_is_reported(connect, lead):
    desk = connect(chain(asking("Go?")), to_resume=in_words, failure_in=lambda state: "No seats.")
    desk.invoke(EMPTY, THREAD, wait=False)
    answer(lead)
    desk.resume(THREAD)
    assert reported() == [("failed", "No seats.")]


def test_a_withdrawal_comes_back_as_a_rejection(connect_either_way):
    desk = connect_either_way(chain(asking("Go?")), to_resume=in_words)
    desk.invoke(EMPTY, THREAD, wait=False)
    assert [each.status for each in desk.withdraw(THREAD)] == ["cancelled"]
    assert desk.resume(THREAD).values == {"answers": ["reject by None"]}


def test_it_is_too_late_to_withdraw_after_the_decision(connect, lead):
    desk = connect(chain(asking("Go?")), to_resume=in_words)
    desk.invoke(EMPTY, THREAD, wait=False)
    answer(lead)
    with pytest.raises(Refused, match="Already decided by lead"):
        desk.withdraw(THREAD)


def test_a_thread_that_is_not_waiting_is_refused_and_not_run(connect_either_way):
    runs = []
    graph = chain(lambda state: runs.append(1), lambda state: runs.append(2), interrupt_before=["step-1"])
    desk = connect_either_way(graph)
    for step, ran in (
        (lambda: None, []),
        (lambda: graph.invoke(EMPTY, THREAD), [1]),
        (lambda: graph.invoke(None, THREAD), [1, 2]),
    ):
        step()
        for method in (desk.resume, desk.withdraw):
            with pytest.raises(NotWaiting):
                method(THREAD)
        assert runs == ran


def test_new_input_never_replaces_a_pause_or_a_signed_action(connect, lead):
    desk = connect(chain(asking("Go?"), lambda state: 1 / 0), to_resume=in_words)
    desk.invoke(EMPTY, THREAD, wait=False)
    with pytest.raises(AlreadyWaiting):
        desk.invoke(EMPTY, THREAD)
    answer(lead)
    with pytest.raises(ZeroDivisionError):
        desk.resume(THREAD)
    with pytest.raises(AlreadyWaiting):
        desk.invoke(EMPTY, THREAD)


@pytest.mark.parametrize(
    ("payload", "options", "cause"),
    [
        ("Go?", {"to_resume": None}, "pass to_resume"),
        (float("nan"), {}, "cannot be sent as JSON"),
        (b"bytes", {}, "holds a bytes"),
        ("Go?", {"assignee": "nobody"}, "not an approver"),
        ("Go?", {"token": "cs_wrong"}, "token is unknown"),
        ("Go?", {"token": None}, "Set COUNTERSIGN_TOKEN"),
        ("Go?", {"url": "127.0.0.1"}, "must start with http"),
    ],
)
def test_a_mistake_is_named(connect, payload, options, cause):
    with pytest.raises(CountersignError, match=cause):
        connect(chain(asking(payload)), **{"to_resume": in_words} | options).invoke(EMPTY, THREAD, wait=False)
    assert not Approval.objects.exists()
