import subprocess

import pytest


@pytest.fixture
def repository(tmp_path):
    """A local repository named app, whose branches `one` and `two` each add a fault that the analysers find."""
    path = tmp_path / "app"
    path.mkdir()

    def git(*args):
        identity = ["-c", "user.name=author", "-c", "user.email=author@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *identity, *args], cwd=path, check=True, capture_output=True, text=True).stdout

    git("init", "--initial-branch=main")
    git("commit", "--allow-empty", "--message=Start")
    for branch in ("one", "two"):
        git("switch", "--create", branch, "main")
        (path / f"{branch}.py").write_text("def run(text):\n    return eval(text)\n")
        git("add", ".")
        git("commit", f"--message=Add {branch}")
    git("switch", "main")
    return Repository(path, git)


class Repository:
    def __init__(self, path, git):
        self.path = path
        self.git = git

    def note(self, branch):
        return self.git("log", "-1", "--notes=countersign", "--format=%N", branch).strip()

    def register(self, stack):
        """Returns the API client of a lead who owns it."""
        lead = stack.add_user("lead", "--team", "web", "--role", "approver")
        stack.run("repo", "add", self.path, "--team", "web")
        return lead
