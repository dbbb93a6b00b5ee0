import ctypes
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent.isolation import MAX_PROCESSES, MAX_RESULT_BYTES, Allowance, GaveUp, isolated, run_program
from tests.support.caps import capped

ENDLESS_MATCH = (r"(a+)+$", "a" * 60 + "!")


def test_calls_share_a_process_that_is_not_the_callers():
    used = {isolated(os.getpid, seconds=5) for _ in range(50)}
    assert os.getpid() not in used
    assert len(used) == 1


@pytest.mark.parametrize(
    ("function", "arguments", "seconds", "reason"),
    [
        (re.match, ENDLESS_MATCH, 0.05, "it took too long"),
        (bytearray, [500 * 10**6], 5, "it needed too much memory"),
        (bytes, [MAX_RESULT_BYTES], 5, "it needed too much memory"),
        (ctypes.string_at, [0], 5, "it failed on this file"),
        (int, ["x"], 5, "it failed on this file"),
    ],
)
def test_a_failure_costs_one_call(function, arguments, seconds, reason):
    with pytest.raises(GaveUp, match=reason):
        isolated(function, *arguments, seconds=seconds)
    assert isolated(len, "next", seconds=5) == 4


def test_the_log_names_an_error_without_quoting_the_text(caplog):
    with pytest.raises(GaveUp):
        isolated(int, "hunter2", seconds=5)
    assert "ValueError" in caplog.text and "hunter2" not in caplog.text


def test_a_process_that_was_killed_while_idle_costs_nothing():
    idle = isolated(os.getpid, seconds=5)
    os.kill(idle, signal.SIGKILL)
    os.waitid(os.P_PID, idle, os.WEXITED | os.WNOWAIT)
    assert isolated(len, "next", seconds=5) == 4


def test_many_threads_each_get_their_own_answer():
    with ThreadPoolExecutor(3 * MAX_PROCESSES) as threads:
        answers = list(threads.map(lambda number: isolated(str, number, seconds=5), range(200)))
    assert answers == [str(number) for number in range(200)]


def test_calls_that_share_an_allowance_stop_when_it_is_spent():
    allowance = Allowance(0.01)
    with pytest.raises(GaveUp, match="it took too long"):
        isolated(re.match, *ENDLESS_MATCH, seconds=0.05, within=allowance)
    with pytest.raises(GaveUp, match="other files used up the time"):
        isolated(len, "next", seconds=5, within=allowance)


def test_a_program_has_the_same_limits_and_none_of_our_environment(tmp_path):
    def run(code, seconds=5):
        return run_program([sys.executable, "-S", "-c", code], tmp_path, seconds=seconds)

    assert run("import os; print(os.getcwd(), 'PATH' in os.environ)").stdout == f"{tmp_path} False\n"
    assert "MemoryError" in run("bytearray(500 * 10**6)").stderr
    with pytest.raises(GaveUp, match="it took too long"):
        run("while True: pass", seconds=0.2)


def test_the_cap_for_tests_stops_what_is_slow_or_large():
    with pytest.raises(pytest.fail.Exception, match="processor time"), capped(seconds=0.05):
        re.match(*ENDLESS_MATCH)
    with pytest.raises(pytest.fail.Exception, match="200 MB"), capped():
        bytearray(300 * 10**6)
