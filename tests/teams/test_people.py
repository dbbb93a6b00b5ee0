import io
from functools import partial

import pytest
from django.core.management import call_command

from reviews.errors import Invalid
from reviews.teams.models import Membership, Team
from reviews.teams.people import add_agent
from tests.support.racing import at_once


def role_after(*words):
    call_command("user", *words, stdout=io.StringIO(), stderr=io.StringIO())
    return Membership.objects.get(user__username=words[1]).role


@pytest.mark.parametrize(
    ("flags", "role"), [([], "approver"), (["--auditor"], "viewer"), (["--auditor", "--role", "senior"], "senior")]
)
def test_an_auditor_decides_only_when_given_such_a_role_by_name(db, monkeypatch, flags, role):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert role_after("add", "new", "--team", "web", *flags) == role


def test_joining_changes_a_role_only_when_one_is_named(senior, auditor):
    assert role_after("join", "senior", "--team", "core") == "senior"
    assert role_after("join", "senior", "--team", "core", "--role", "viewer") == "viewer"
    assert role_after("join", "auditor", "--team", "core") == "viewer"


def test_two_commands_that_first_mention_a_team_at_once_share_it(transactional_db):
    for number in range(10):
        one, two = at_once(
            partial(add_agent, f"a{number}", f"web{number}"), partial(add_agent, f"b{number}", f"WEB{number}")
        )
        assert one.team == two.team


@pytest.mark.parametrize("name", [" ", "x" * 101])
def test_a_team_needs_a_name_that_fits(db, name):
    with pytest.raises(Invalid, match="name"):
        add_agent("shop", name)
    assert not Team.objects.exists()
