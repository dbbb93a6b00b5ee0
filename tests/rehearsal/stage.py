"""A connected scratch repository whose branch requires our status, and the command as an admin runs it."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass

from django.core.management import CommandError, call_command

from reviews.pulls.models import Rehearsal
from reviews.repositories.models import Repository
from reviews.sealing import seal
from tests.support.fake_forge import USER_IDS
from tests.support.pipeline import connect


@dataclass
class Played:
    passed: bool
    output: str

    def steps(self, result):
        return re.findall(rf"(?m)^{result} +(.*)$", self.output.partition("A report that")[0])

    @property
    def report(self):
        return self.output.partition("A report that")[2]


class Stage:
    def __init__(self, team, repo, monkeypatch, **settings):
        self.repo, self._monkeypatch, self.output = repo, monkeypatch, io.StringIO()
        repo.allow_statuses()
        repo.protect("main")
        self.repository = connect(team, repo, gate="sign-off", **settings)
        self.author_has(self.token_of("author"))

    def token_of(self, who, **grant):
        if self.repo.kind == "gitea":
            return self.repo.server.issue_token(who, **grant)
        return self.repo.forge.issue_token(user=USER_IDS[who], **grant)

    def author_has(self, token):
        self.author_token = token
        self._monkeypatch.setenv("AUTHOR_TOKEN", token)

    def portal_has(self, token, app_id=""):
        """As when a right is taken away on the host. `repo set` would refuse the credential."""
        Repository.objects.update(
            sealed_token=seal(token), app_id=app_id, **{"account": "app[bot]#13"} if app_id else {}
        )
        self.repository.refresh_from_db()

    def rehearse(self, *flags):
        self.output, passed = io.StringIO(), False
        with suppress(CommandError):
            call_command("repo", "rehearse", self.repository.name, *flags, stdout=self.output)
            passed = True
        print(self.output.getvalue())
        return Played(passed, self.output.getvalue())

    @property
    def rehearsal(self):
        return Rehearsal.objects.latest("pk")

    def left(self):
        """The host's branches and open pull requests."""
        if self.repo.kind == "gitea":
            branches = [each["name"] for each in self.repo.call("GET", "/branches")]
            return branches, [each["number"] for each in self.repo.call("GET", "/pulls?state=open")]
        return list(self.repo.branches), [number for number, each in self.repo.pulls.items() if each.state == "open"]


TIDY = (["main"], [])
