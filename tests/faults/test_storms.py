"""docs/reliability.md gives the method, and the command for the big size."""

import os
import time

import pytest

from tests.faults.judge import Judge, broken_log, broken_record, crashes, slow_recoveries
from tests.faults.storm import DURING_AN_ANSWER, KINDS, run_storms
from tests.faults.summary import summarise
from tests.faults.world import World

SEED = int(os.environ.get("FAULTS_SEED", "1"))
PULLS = int(os.environ.get("FAULTS_PULLS", "36"))
FAULTS = int(os.environ.get("FAULTS_COUNT", len(KINDS)))
LOCAL_SHARE = float(os.environ.get("FAULTS_LOCAL_SHARE", "0.3"))


@pytest.mark.slow
def test_whatever_fails_nothing_is_unsigned_duplicated_lost_or_stuck(tmp_path, capsys):
    began = time.monotonic()

    def say(text):
        with capsys.disabled():
            print(f"\nSeed {SEED}, after {time.monotonic() - began:.0f} s. {text}", flush=True)

    with World(tmp_path, gitea_repos=2, local_repos=1 + PULLS // 200, relayed=True) as world:
        storms = []
        for storm in run_storms(world, SEED, PULLS, FAULTS, LOCAL_SHARE):
            storms.append(storm)
            say(f"Storm {len(storms)} is over: {len(storm.pulls)} pull requests, {len(storm.faults)} faults.")
        judge = Judge(world)
        problems = judge.problems([pull for storm in storms for pull in storm.pulls])
        problems += slow_recoveries(storms) + crashes(world) + broken_record(world) + broken_log(world)
        say(f"The logs are in {tmp_path}.\n{summarise(world, judge, storms, problems)}")

    assert not problems, "\n".join(map(str, problems))
    assert sum(len(storm.faults) for storm in storms) == FAULTS
    assert judge.comments_read
    assert judge.statuses_read
    assert judge.answers_read > len(DURING_AN_ANSWER)
    assert {"approve", "request_changes"} <= set(judge.verdicts_read)
    assert set(judge.outcomes_read) == {"signed", "decided", "overridden", "changes_requested", "waiting"}
