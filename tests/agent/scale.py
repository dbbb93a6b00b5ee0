"""Measures how a review's time and memory grow with the change.

.venv/bin/python -m tests.agent.scale POSTGRES_URL
"""

import resource
import sys
import time

import psycopg

from agent.run import saver_for
from tests.agent.harness import Review, numbered
from tests.support.model_server import ModelServer


def draft(saver, model, count):
    head = {f"part_{n % 30}/file_{n}.py": numbered(200, f"file_{n % 1000:03}") for n in range(count)}
    review = Review(saver, model, head, budget_chars=20_000_000)
    wall, cpu = time.perf_counter(), time.process_time()
    read = sum(entry.reviewed for entry in review.advance().report.coverage)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{read} files: {wall:.1f} s, {cpu:.1f} s of CPU, {len(review.stored()) // 1024} KB stored, peak {peak} MB")
    saver.delete_thread(review.thread_id)


if __name__ == "__main__":
    with psycopg.connect(sys.argv[1], autocommit=True) as connection, ModelServer(record=False) as server:
        saver_for(connection).setup()
        for count in (1, 300, 3000):  # The first pays for the imports.
            draft(saver_for(connection), server.settings(), count)
