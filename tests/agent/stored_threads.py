"""Threads that earlier versions left waiting, kept as rows.

When the graph's nodes or state change, keep the old files and add one:

    .venv/bin/python -m tests.agent.stored_threads POSTGRES_URL NAME
"""

import json
import sys
from pathlib import Path

import psycopg
from psycopg import sql

from agent.contract import EVERY_PATH
from agent.run import saver_for
from tests.agent.harness import Review
from tests.support.model_server import ModelServer

FOLDER = Path(__file__).parent / "fixtures"
TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
HEAD = {"app.py": "total = eval(input())\n"}


def waiting_review(saver, model, rows):
    """A review whose thread is a copy of the stored one."""
    review = Review(saver, model, HEAD)
    for line in rows.splitlines():
        table, row = json.loads(line)
        insert = sql.SQL("INSERT INTO {0} SELECT * FROM json_populate_record(NULL::{0}, %s)")
        saver.conn.execute(insert.format(sql.Identifier(table)), [json.dumps({**row, "thread_id": review.thread_id})])
    return review


def record(saver):
    with ModelServer() as server:
        review = Review(saver, server.settings("gemini"), HEAD, deep=EVERY_PATH)
        review.advance()
    lines = []
    for table in TABLES:
        select = sql.SQL("SELECT to_jsonb(t) - 'thread_id' FROM {} t WHERE thread_id = %s").format(
            sql.Identifier(table)
        )
        lines += [json.dumps([table, row]) for (row,) in saver.conn.execute(select, [review.thread_id])]
    saver.delete_thread(review.thread_id)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    url, name = sys.argv[1:]
    with psycopg.connect(url, autocommit=True) as connection, (FOLDER / f"{name}.jsonl").open("x") as file:
        saver_for(connection).setup()
        file.write(record(saver_for(connection)))
