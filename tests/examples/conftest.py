"""One `up --demo` for all of these tests, and each example as a process of its own."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from portal.embedded.layout import IMPORT_ROOT
from tests.support.stack import PATIENCE, Stack, wait_for


class Demo:
    def __init__(self, stack):
        self.stack = stack
        self.people = {name: stack.api(stack.run("token", "add", name).stdout.strip()) for name in ("lead", "senior")}
        self.started = []

    def popen(self, *command, env=None):
        paths = os.pathsep.join(map(str, [IMPORT_ROOT / "client/src", IMPORT_ROOT]))
        env = self.stack.env | {"PYTHONPATH": paths} | (env or {})
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": self.stack.directory}
        self.started.append(subprocess.Popen(command, env=env, **options))
        return self.started[-1]

    def start(self, example, *args):
        return self.popen(sys.executable, IMPORT_ROOT / "examples" / f"{example.replace('-', '_')}.py", *args)

    def finish(self, process, status=0):
        output, _ = process.communicate(timeout=PATIENCE)
        assert process.returncode == status, output
        return output

    def run(self, example, *args, status=0):
        return self.finish(self.start(example, *args), status)

    def pause(self, example, *args):
        """The approval and the thread that a process leaves behind when it exits while paused."""
        output = self.run(example, *args, "--no-wait")
        return re.search(r"/approvals/(.+)/", output)[1], re.search(r"--resume (\w+)", output)[1]

    def awaited_by(self, process):
        for line in process.stdout:
            if found := re.search(r"/approvals/(.+)/", line):
                return found[1]
            print(line, end="")
        raise AssertionError("It ended without waiting.")

    def decide(self, who, approval, *decisions):
        """The status of the answer. With no decisions, approves the one proposal."""
        seen = self.people[who].read(f"approvals/{approval}/")
        paired = zip(seen["proposals"], decisions or [{"type": "approve"}], strict=True)
        body = {"digest": seen["digest"], "decisions": [{"proposal": each["id"], **answer} for each, answer in paired]}
        return self.people[who].post(f"approvals/{approval}/decisions/", json=body).status_code

    def logged_reports(self, approval):
        reports = "SELECT outcome FROM audit_entry WHERE type = 'approval.action_reported' AND approval = %s"
        return [outcome for (outcome,) in self.stack.sql(reports, approval)]

    def count_approvals(self):
        return self.stack.sql("SELECT count(*) FROM outside_submission")[0][0]

    def ledger(self, example, query, *values):
        with closing(sqlite3.connect(self.stack.data_dir / "examples" / f"{example}.sqlite")) as database:
            return database.execute(query, values).fetchall()


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("examples"), "--demo") as stack:
        wait_for(lambda: "Sign in at" in stack.output or stack.up.poll() is not None, "the demo's accounts")
        demo = Demo(stack)
        yield demo
        for process in demo.started:
            process.kill()
            process.communicate()
