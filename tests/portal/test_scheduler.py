import pytest
from django.core.management import call_command
from django.core.management.base import CommandError

from portal import scheduler
from tests.support.stack import wait_for

calls = []


def failing():
    calls.append("failing")
    raise RuntimeError("out of order")


def waiting_for_the_other():
    wait_for(lambda: calls.count("failing") >= 3)
    calls.append("waited")


def test_a_job_that_fails_runs_again_and_a_slow_one_holds_up_no_other(caplog):
    with scheduler.running([(f"{__name__}.waiting_for_the_other", 60), (f"{__name__}.failing", 0.01)]):
        wait_for(lambda: "waited" in calls)
    assert "out of order" in caplog.text


def test_the_health_check_passes_only_after_a_heartbeat(db):
    with pytest.raises(CommandError, match="No heartbeat from scheduler"):
        call_command("alive", "scheduler")
    scheduler.heartbeat()
    call_command("alive", "scheduler")
