import os
import subprocess
import sys

import pytest
from django.core.management import call_command
from django.core.management.base import CommandError

from portal import health, scheduler, work
from reviews.jobs.kinds import Kind
from tests.support.stack import wait_for

calls = []


def failing():
    calls.append("failing")
    raise RuntimeError("out of order")


def waiting_for_the_other():
    wait_for(lambda: calls.count("failing") >= 3)
    calls.append("waited")


def test_a_job_that_fails_runs_again_and_a_slow_one_holds_up_no_other(caplog):
    with scheduler.running({waiting_for_the_other: 60, failing: 0.01}):
        wait_for(lambda: "waited" in calls)
    assert "out of order" in caplog.text


def test_the_health_check_passes_only_after_a_heartbeat(db):
    with pytest.raises(CommandError, match="No heartbeat from scheduler"):
        call_command("alive", "scheduler")
    health.beat_for_scheduler()
    call_command("alive", "scheduler")


def test_every_kind_of_job_has_a_function():
    assert set(work.HANDLERS) == set(Kind)


@pytest.mark.slow
def test_the_scheduler_and_the_pages_load_no_graph_library(tmp_path):
    code = "import sys, django; django.setup(); import portal.urls, portal.work; print(*sys.modules)"
    environment = {**os.environ, "DJANGO_SETTINGS_MODULE": "portal.settings", "COUNTERSIGN_DATA_DIR": str(tmp_path)}
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, env=environment).split()
    assert "reviews.web.review.views" in loaded and "reviews.reviewing.running" in loaded
    assert [name for name in loaded if name.startswith("lang")] == []
