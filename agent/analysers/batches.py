"""Takes an analyser through a change's files, so that a file that defeats it costs only itself."""

from collections import Counter
from collections.abc import Callable, Sequence

from agent.analysers.protocol import Outcome, Source
from agent.isolation import Allowance, GaveUp

SECONDS_FOR_BATCH = 10
SECONDS_FOR_CHANGE = 120
MAX_FINDINGS_IN_FILE = 1000
MAX_FINDINGS_IN_CHANGE = 25_000

Check = Callable[[Sequence[Source], float, Allowance], Outcome]  # Given its own seconds, and what the change has left.


def in_batches(check: Check, sources: Sequence[Source], size: int = 50) -> Outcome:
    """The files of a batch that fails are tried again one by one."""
    whole, allowance = Outcome(), Allowance(SECONDS_FOR_CHANGE)

    def take(batch: Sequence[Source]) -> None:
        try:
            if len(whole.findings) >= MAX_FINDINGS_IN_CHANGE:
                raise GaveUp(f"other files had {MAX_FINDINGS_IN_CHANGE:,} findings")
            _add(check(batch, SECONDS_FOR_BATCH, allowance), whole)
        except GaveUp as why:
            if len(batch) == 1:
                whole.unchecked[batch[0][0].path] = str(why)
            else:
                for source in batch:
                    take([source])

    for start in range(0, len(sources), size):
        take(sources[start : start + size])
    return whole


def _add(part: Outcome, whole: Outcome) -> None:
    whole.unchecked |= part.unchecked
    whole.silenced |= part.silenced
    counts = Counter[str]()
    for finding in part.findings:
        counts[path := finding.path or ""] += 1
        if counts[path] <= MAX_FINDINGS_IN_FILE:
            whole.findings.append(finding)
        else:
            whole.unchecked[path] = f"it stopped at {MAX_FINDINGS_IN_FILE:,} findings"
