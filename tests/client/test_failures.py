import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from countersign_client import NotWaiting, Unreachable
from django.db import transaction
from django.utils import timezone
from langgraph.checkpoint.sqlite import SqliteSaver

from portal.embedded.layout import IMPORT_ROOT
from reviews.approvals.models import Approval
from reviews.outside.models import Claim
from reviews.outside.submissions import lock_agent
from tests.client.dying import agent_in
from tests.client.graphs import EMPTY, THREAD, asking, chain, doing, in_words
from tests.client.people import answer, approving, reported
from tests.support.factories import RuleFactory
from tests.support.flaky_proxy import ALWAYS, FlakyProxy
from tests.support.stack import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def proxy(address):
    with FlakyProxy(address["url"]) as proxy:
        yield proxy


@pytest.fixture
def approved(connect, lead):
    """A desk whose thread has been approved, and will then take these steps."""

    def desk_for(*steps, **options):
        desk = connect(chain(asking("Go?"), *map(doing, steps)), to_resume=in_words, **options)
        desk.invoke(EMPTY, THREAD, wait=False)
        answer(lead)
        return desk

    return desk_for


def test_of_several_resumes_at_once_one_acts(approved):
    acted, together = [], threading.Barrier(4)
    desk = approved(lambda: acted.append(1))

    def resume(_):
        together.wait()
        try:
            return desk.resume(THREAD, timeout=60).finished
        except NotWaiting:  # It came after the end.
            return True

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(resume, range(4)))
    assert (acted, len(reported())) == ([1], 1)


def test_a_long_action_keeps_its_lease_and_others_out(approved):
    acting, go_on = threading.Event(), threading.Event()
    desk = approved(lambda: (acting.set(), go_on.wait(60)), lease_seconds=6)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(desk.resume, THREAD)
        assert acting.wait(60)
        until = Claim.objects.get().until
        wait_for(lambda: Claim.objects.get().until > until, "a renewal")
        second = desk.resume(THREAD, wait=False)
        go_on.set()
    assert (second.finished, second.waiting, second.acted_on, first.result().finished) == (False, [], [], True)


def test_a_process_that_loses_its_lease_stops_before_the_next_step(approved):
    acting, go_on, acted = threading.Event(), threading.Event(), []
    desk = approved(lambda: (acting.set(), go_on.wait(60)), lambda: acted.append(1), lease_seconds=6)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(desk.resume, THREAD, wait=False)
        assert acting.wait(60)
        with transaction.atomic():
            lock_agent(Claim.objects.get().agent)
            Claim.objects.update(holder="other", until=timezone.now() + timedelta(hours=1))
        wait_for(lambda: all(each.name != "countersign-lease" for each in threading.enumerate()), "it to notice")
        go_on.set()
    assert (first.result().finished, acted) == (False, [])
    Claim.objects.update(until=timezone.now())
    assert (desk.resume(THREAD).finished, acted) == (True, [1])


def test_lost_answers_and_outages_change_nothing(connect_either_way, lead, proxy):
    for path in ("approvals/$", "claims/", "reports/"):
        proxy.store_then_drop(path=path)
    proxy.refuse(502, path="by-key", skip=2, times=2)
    acted = []
    graph = chain(asking("Go?"), doing(lambda: acted.append(1)))
    desk = connect_either_way(graph, url=proxy.url, to_resume=in_words, on_waiting=approving(lead))
    assert desk.invoke(EMPTY, THREAD, timeout=60).finished
    assert (acted, Approval.objects.count(), len(reported())) == ([1], 1, 1)


def test_a_report_that_could_not_be_sent_is_sent_by_the_next_resume(approved, proxy):
    acted = []
    desk = approved(lambda: acted.append(1), url=proxy.url, patience_seconds=0.3)
    proxy.refuse(503, path="reports/", times=ALWAYS)
    with pytest.raises(Unreachable, match="503"):
        desk.resume(THREAD)
    proxy.heal()
    assert (desk.resume(THREAD).finished, acted, len(reported())) == (True, [1], 1)


@pytest.fixture
def paid_after_a_kill(connect, address, team, senior, tmp_path):
    """The ledger, once one process has been killed and another has finished its thread."""
    RuleFactory(team=team, action="approve", switched_on_by=senior)
    env = os.environ | {
        "PYTHONPATH": "client/src",
        "COUNTERSIGN_URL": address["url"],
        "COUNTERSIGN_TOKEN": address["token"],
    }

    def paid(mode, where):
        command = [sys.executable, "-m", "tests.client.dying", tmp_path, mode, where]
        assert subprocess.run(command, cwd=IMPORT_ROOT, env=env).returncode == -signal.SIGKILL
        with SqliteSaver.from_conn_string(tmp_path / "threads.sqlite") as saver:
            assert connect(agent_in(tmp_path, mode, saver)).resume(THREAD, timeout=60).finished
        assert (reported(), Approval.objects.count()) == ([("succeeded", "")], 1)
        return (tmp_path / "paid").read_text().split()

    return paid


@pytest.mark.parametrize(
    ("mode", "where"),
    [
        ("batched", "before the graph"),
        ("batched", "before the first result is saved"),
        ("batched", "before its checkpoint"),
        ("batched", "in the tool"),
        ("batched", "after it"),
        ("per_call", "before its checkpoint"),
        ("per_call", "in the tool"),
    ],
)
def test_a_killed_process_is_taken_over_and_the_refund_paid_once(paid_after_a_kill, mode, where):
    assert paid_after_a_kill(mode, where) == ["1"]


def test_a_tool_whose_result_was_not_saved_runs_again(paid_after_a_kill):
    """Why the manual asks for an idempotency key. In this mode the tool is the first step after the pause."""
    assert paid_after_a_kill("per_call", "before the first result is saved") == ["1", "1"]
