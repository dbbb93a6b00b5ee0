"""pytest tests/gate_machine/test_machine.py --slow -s --gate-steps 100000 --gate-seed 1000"""

import itertools
import time
from collections import Counter

import hypothesis
import pytest
from hypothesis.stateful import run_state_machine_as_test

from tests.gate_machine.machine import GateMachine
from tests.gate_machine.world import Fault

pytestmark = pytest.mark.slow

# A run takes seconds, which is too long to shrink. A fault comes with every step that led to it.
SHARD = hypothesis.settings(
    max_examples=4,
    stateful_step_count=40,
    phases=[hypothesis.Phase.generate],
    derandomize=False,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)


def steps_in(counts):
    return sum(count for kind, count in counts.items() if not kind.startswith("checked"))


def test_no_gate_is_green_without_cause_or_shut_with_nobody_asked(stage, request):
    counts, faults, began = stage[-1], Counter(), time.monotonic()
    for seed in itertools.count(request.config.getoption("--gate-seed")):
        try:
            run_state_machine_as_test(hypothesis.seed(seed)(lambda: GateMachine(stage)), settings=SHARD)
        except Fault as fault:
            faults[fault.kind] += 1
            print(f"\nFAULT with --gate-seed {seed}: {fault}\n")
        print(
            f"Seed {seed}: {steps_in(counts):,} steps, {faults.total()} faults, {time.monotonic() - began:.0f} s",
            flush=True,
        )
        if steps_in(counts) >= request.config.getoption("--gate-steps"):
            break
    print(*(f"{count:8,} {kind}" for kind, count in sorted(counts.items())), sep="\n")
    assert not faults
