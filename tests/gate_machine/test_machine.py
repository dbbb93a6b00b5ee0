"""pytest tests/gate_machine/test_machine.py --slow -s --gate-steps 100000 --gate-seed 1000"""

import itertools
import json
import time
from collections import Counter

import hypothesis
import pytest
from hypothesis.stateful import run_state_machine_as_test

from tests.gate_machine.machine import GateMachine
from tests.gate_machine.world import Fault

pytestmark = pytest.mark.slow
MAX_ALIKE = 3  # One fault that is met this often hides the others.

# A run takes seconds, which is too long to shrink. A fault comes with every step that led to it.
SHARD = hypothesis.settings(
    max_examples=4,
    stateful_step_count=70,
    phases=[hypothesis.Phase.generate],
    derandomize=False,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)


def steps_in(counts):
    return sum(count for kind, count in counts.items() if not kind.startswith("checked"))


def test_no_gate_is_green_without_cause_or_shut_with_nobody_asked(stage, request):
    """Prints a line for each shard. Runs that start from seeds far enough apart can be added up."""
    counts, faults, steps = stage[-1], Counter(), 0
    for seed in itertools.count(request.config.getoption("--gate-seed")):
        counts.clear()
        began, result = time.monotonic(), "ok"
        try:
            run_state_machine_as_test(hypothesis.seed(seed)(lambda: GateMachine(stage)), settings=SHARD)
        except Fault as fault:
            faults[result := fault.kind] += 1
            print(f"\nFAULT with --gate-seed {seed}: {fault}")
        steps += steps_in(counts)
        shard = {"seed": seed, "result": result, "steps": steps_in(counts), "seconds": round(time.monotonic() - began)}
        print("\nSHARD", json.dumps({**shard, "kinds": dict(sorted(counts.items()))}), flush=True)
        if steps >= request.config.getoption("--gate-steps") or max(faults.values(), default=0) >= MAX_ALIKE:
            break
    assert not faults
