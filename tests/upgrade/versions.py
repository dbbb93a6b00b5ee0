"""Runs the code of one version, a release or today's, in processes of its own."""

import json
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from tests.support.stack import OF_THE_TEST_PROCESS, PATIENCE, Stack

HERE = Path(__file__).parent


class Version:
    def __init__(self, root, scratch, python=sys.executable):
        self.root, self.scratch, self.python = root.resolve(), scratch, python
        self.env = {"PYTHONPATH": os.pathsep.join([str(self.root), str(self.root / "client" / "src")])}

    def stack(self, directory, env=None):
        stack = Stack(directory, env=self.env | (env or {}), program=(self.python, str(self.root / "manage.py")))
        stack.env["COUNTERSIGN_URL"] = stack.url  # So that every version's links can be compared.
        return stack

    def stack_in_place_of(self, old, env=None):
        """On the same data directory and port."""
        stack = self.stack(old.directory, env)
        stack.port, stack.url, stack.env["COUNTERSIGN_URL"] = old.port, old.url, old.url
        return stack

    def _run_script(self, name, *arguments, **variables):
        env = {name: value for name, value in os.environ.items() if name not in OF_THE_TEST_PROCESS}
        command = [self.python, "-P", HERE / name, *arguments]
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
