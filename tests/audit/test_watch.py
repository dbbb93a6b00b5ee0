import pytest
from django.core.management import call_command

from reviews.audit import origin
from reviews.audit.events import Event
from reviews.errors import Invalid
from reviews.teams.models import Membership, Team, User
from tests.audit.helpers import logged

pytestmark = pytest.mark.django_db


@pytest.fixture
def member():
    return Membership.objects.create(user=User.objects.create(username="lead"), team=Team.objects.create(name="core"))


def by_save(member):
    member.role = "senior"
    member.save()


def by_update(member):
    Membership.objects.filter(user__username="lead").update(role="senior")


def by_bulk_update(member):
    member.role = "senior"
    Membership.objects.bulk_update([member], ["role"])


def by_upsert(member):
    again = Membership(user=member.user, team=member.team, role="senior")
    Membership.objects.bulk_create(
        [again], update_conflicts=True, update_fields=["role"], unique_fields=["team", "user"]
    )


@pytest.mark.parametrize("change", [by_save, by_update, by_bulk_update, by_upsert])
def test_a_change_by_any_route_is_logged_once_with_before_and_after(member, change):
    with origin.acting("admin", actor=origin.Actor("admin", "admin")):
        change(member)
        change(member)
    (entry,) = logged(Event.MEMBER_CHANGED)
    assert entry.facts["changes"] == {"role": {"before": "approver", "after": "senior"}}
    assert (entry.data["actor"], entry.data["channel"], entry.data["team"]) == ("admin", "admin", "core")


def test_what_was_changed_in_memory_but_not_saved_is_not_logged(member):
    member.user.is_admin, member.user.email = True, "lead@example.test"
    member.user.save(update_fields=["email"])
    assert list(logged(Event.USER_CHANGED)[0].facts["changes"]) == ["email"]


def test_a_secret_is_logged_only_as_changed(member):
    member.user.set_password("a long password")
    member.user.save()
    (entry,) = logged(Event.USER_CHANGED)
    assert entry.facts["changes"] == {"password": "changed"}
    assert member.user.password not in entry.line


def test_a_cascade_logs_each_removal(member):
    Team.objects.all().delete()
    assert logged(Event.MEMBER_REMOVED)[0].facts["name"] == "lead in core"
    assert logged(Event.TEAM_REMOVED)[0].facts["name"] == "core"


def test_rows_made_in_bulk_are_logged():
    Team.objects.bulk_create([Team(name="one"), Team(name="two")])
    assert [entry.facts["name"] for entry in logged(Event.TEAM_ADDED)] == ["one", "two"]


def test_a_fixture_cannot_be_loaded_behind_the_logs_back(tmp_path):
    fixture = tmp_path / "people.json"
    fixture.write_text('[{"model": "teams.user", "fields": {"username": "mallory", "is_admin": true}}]')
    with pytest.raises(Invalid, match="audit log"):
        call_command("loaddata", fixture)
    assert not User.objects.exists()
