"""Runs the code of one version, a release or today's, in processes of its own."""

import json
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from tests.support.stack import OF_THE_TEST_PROCESS, PASSWORD, PATIENCE, Stack

HERE = Path(__file__).parent

IN_TURN = """
import contextlib, io, json, sys
from django.core.management import call_command

given, printed = json.load(sys.stdin), []
for arguments in given["commands"]:
    sys.stdin = io.StringIO(given["input"])
    with contextlib.redirect_stdout(io.StringIO()) as output:
        call_command(*arguments)
    printed.append(output.getvalue())
print(json.dumps(printed))
"""


def run_in_turn(stack, *commands, env=None):
    """Runs the commands in one process, since starting it is most of their cost. Returns what each printed."""
    given = {"commands": [list(map(str, each)) for each in commands], "input": PASSWORD}
    return json.loads(stack.run("shell", "-v0", "-c", IN_TURN, input=json.dumps(given), env=env).stdout)


class Version:
    def __init__(self, root, scratch, *libraries):
        self.root, self.scratch = root.resolve(), scratch
        self.env = {"PYTHONPATH": os.pathsep.join(map(str, [self.root, self.root / "client" / "src", *libraries]))}

    def stack(self, directory, env=None):
        stack = Stack(directory, env=self.env | (env or {}), program=(sys.executable, str(self.root / "manage.py")))
        stack.env["COUNTERSIGN_URL"] = stack.url  # So that every version's links can be compared.
        return stack

    def stack_in_place_of(self, old, env=None):
        """On the same data directory and port."""
        stack = self.stack(old.directory, env)
        stack.port, stack.url, stack.env["COUNTERSIGN_URL"] = old.port, old.url, old.url
        return stack

    def _run_script(self, name, *arguments, **variables):
        env = {name: value for name, value in os.environ.items() if name not in OF_THE_TEST_PROCESS}
        command = [sys.executable, "-P", HERE / name, *arguments]
        done = subprocess.run(
            command, env=env | self.env | variables, cwd=self.scratch, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    @cached_property
    def surface(self):
        surface = self._run_script("surface.py", COUNTERSIGN_DATA_DIR=str(self.scratch / "data"))
        assert surface["root"] == str(self.root)
        return surface

    def outside_agent(self, agent, threads_file, *steps):
        """`agent` is the API client that holds its token. Returns the last outcome on each thread."""
        variables = {"COUNTERSIGN_URL": str(agent.base_url), "COUNTERSIGN_TOKEN": agent.token}
        printed = self._run_script("outside_agent.py", threads_file, *steps, **variables)
        assert Path(printed["client"]).is_relative_to(self.root / "client")
        return printed["outcomes"]
