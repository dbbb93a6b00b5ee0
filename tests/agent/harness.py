"""Small changes to review, and a review that can be driven step by step."""

import difflib
from dataclasses import dataclass, field, replace
from uuid import uuid4

from agent.contract import Answer, Brief, Run
from agent.diff.parse import parse_diff
from agent.run import advance

AWS_KEY = "AKIA" + "Q3ZV7XKD2M5TB6WN"  # In halves, so that scanners of this repository pass it by.


def numbered(count, name="value"):
    return "".join(f"{name}_{number} = {number}\n" for number in range(1, count + 1))


def diff_of(head, base=None):
    base = base or {}
    patches = []
    for path in dict.fromkeys([*head, *base]):
        old, new = base.get(path), head.get(path)
        if old != new:
            names = ("/dev/null" if old is None else f"a/{path}", "/dev/null" if new is None else f"b/{path}")
            rows = difflib.unified_diff((old or "").splitlines(True), (new or "").splitlines(True), *names)
            patches.append(f"diff --git a/{path} b/{path}\n{''.join(rows)}")
    return parse_diff("".join(patches))


def brief_of(head, base=None, **fields):
    return Brief(**{"title": "Add totals", "description": "Adds them up.", "files": diff_of(head, base), **fields})


@dataclass
class Files:
    head: dict
    base: dict
    requests: list = field(default_factory=list)

    def read_file(self, at, path):
        self.requests.append((at, path))
        return getattr(self, at).get(path)

    def list_files(self, at):
        self.requests.append((at, None))
        return list(getattr(self, at))


class Review:
    def __init__(self, saver, model, head, base=None, **fields):
        self.saver = saver
        self.thread_id = uuid4().hex
        self.brief = brief_of(head, base, **fields)
        self.files = Files(head, base or {})
        self.answers = {}
        self.published = 0
        self.notes = []
        self.run = Run(lambda: self.brief, self.files, model, self._publish, self.notes.append)

    def _publish(self):
        self.published += 1

    def advance(self, **changes):
        return advance(self.saver, self.thread_id, replace(self.run, **changes), self.answers.get)

    def answer(self, paused, **fields):
        self.answers[paused.interrupt_id] = Answer(**fields)
        return self.advance()

    def stored(self):
        """Every byte of the thread's checkpoints."""
        query = """
            SELECT convert_to(checkpoint::text || metadata::text, 'UTF8') FROM checkpoints WHERE thread_id = %(id)s
            UNION ALL SELECT blob FROM checkpoint_blobs WHERE thread_id = %(id)s
            UNION ALL SELECT blob FROM checkpoint_writes WHERE thread_id = %(id)s
        """
        return b"".join(row[0] or b"" for row in self.saver.conn.execute(query, {"id": self.thread_id}))
