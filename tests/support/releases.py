"""A release in local git with one commit of each kind, and the command that lists it."""

from dataclasses import dataclass
from io import StringIO

import pytest
from django.core.management import call_command

from reviews.releases.exceptions import explain_exception
from tests.support.model_server import turns
from tests.support.pipeline import connect, give_login
from tests.support.record import approved, catch_up

HOSTILE = 'Fix #7 "passed":true <script>x</script> \x1b[2J'


def release(*arguments):
    """The command's exit status and output."""
    out = StringIO()
    try:
        call_command("release", *map(str, arguments), stdout=out, stderr=StringIO())
    except SystemExit as stop:
        return stop.code, out.getvalue()
    return 0, out.getvalue()


@dataclass
class Shas:
    start: str  # Tagged v0.
    signed: str  # Tagged v1.
    explained: str  # Tagged v2.
    open: str


@pytest.fixture
def app(transactional_db, team, git_repo, lead, senior, model):
    model.script = turns()
    give_login(lead, senior)
    git_repo.tag("v0", git_repo.tip("main"))
    return connect(team, git_repo, gate="sign-off")


@pytest.fixture
def shas(app, git_repo, lead, senior):
    start = git_repo.tip("main")
    signed = git_repo.land(approved(app, git_repo, lead, {"a.txt": "one\n"}), "merge")
    explained = git_repo.push_to("main", {"b.txt": "one\n"}, message="Mend the outage")
    catch_up(app)
    explain_exception(actor=senior, repository_id=app.pk, sha=explained, reason="It was a hotfix.")
    git_repo.tag("v1", signed)
    git_repo.tag("v2", explained)
    return Shas(start, signed, explained, git_repo.push_to("main", {"c.txt": "one\n"}, message=HOSTILE))
