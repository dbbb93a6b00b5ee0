import re
import subprocess
import sys

import pytest

from benchmarks.figures import Figure, p95_ms
from portal.embedded.layout import IMPORT_ROOT

# These use the rig and the long history. Each of the others would start one more stack, or a browser.
MEASURES = ["small", "export", "live"]


def test_p95_is_a_time_that_was_seen():
    assert (p95_ms(range(100, 0, -1)), p95_ms([0.25])) == (95_000, 250)


def test_only_a_figure_with_a_target_has_a_verdict():
    assert [Figure("Ratio", 4.0, "×", target).verdict for target in (4, 3.99, None)] == ["met", "MISSED", ""]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_counts_of_what_the_model_is_sent_meet_their_targets():
    done = subprocess.run([sys.executable, "-m", "benchmarks", "cost"], cwd=IMPORT_ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count(" met\n")) == (0, 5), done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_benchmark_gives_sane_figures_at_a_tiny_scale():
    command = [sys.executable, "-m", "benchmarks", "--scale", "0.01", *MEASURES]
    done = subprocess.run(command, cwd=IMPORT_ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"(?m)^([a-z]+): ", done.stdout) == MEASURES
    rows = re.findall(r"(?m)^ +(\S.*?) +([\d,.]+)(?: \S+)? +≤ .* (met|MISSED)$", done.stdout)
    assert len(rows) == 8
    for name, value, _ in rows:
        assert (value == "0") if name.startswith("errors") else float(value.replace(",", "")) > 0, name
