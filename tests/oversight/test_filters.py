from datetime import UTC, datetime
from unittest.mock import patch

import pytest

from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.origin import Actor
from reviews.audit.texts import store_text
from reviews.errors import Invalid
from reviews.oversight import dates, history, search
from reviews.oversight.filters import Filters
from reviews.repositories.models import Repository
from reviews.teams.models import Membership, User
from tests.audit.helpers import write
from tests.support.factories import TeamFactory, approval_of, member
from tests.support.pipeline import sign

pytestmark = pytest.mark.django_db


def on(day, hour=12):
    return patch("django.utils.timezone.now", return_value=datetime(2026, 3, day, hour, tzinfo=UTC))


def found(**query):
    filters = Filters(query)
    page = filters.page(100).entries
    assert page == list(filters.entries().order_by("-seq"))
    return [entry.facts.get("n") for entry in page if "n" in entry.facts]


@pytest.fixture
def three():
    with on(1):
        team = TeamFactory(name="Payments")
        app = Repository.objects.create(team=team, name="acme/app", url="one")
        log.record(Event.SIGNED_IN, actor=Actor("Léa"), n=1)
    with on(2, 23):
        about = log.About(team_id=team.pk, repository_id=app.pk, pull=7)
        log.record(Event.DECISION_REFUSED, outcome="refused", about=about, why=store_text("Use the CAFÉ's cache"), n=2)
    with on(3, 0):
        log.record(Event.REVIEW_POSTED, about=app.about, commit="abc1234" + "f" * 33, path="src/refunds.py", n=3)
        Repository.objects.update(name="acme/shop")


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ({"person": " LÉA "}, [1]),
        ({"actor": "léa"}, [1]),
        ({"team": "payments"}, [3, 2]),
        ({"team": "pay"}, []),
        ({"repository": "ACME/app"}, [3, 2]),
        ({"repository": "acme/shop", "pull": "#7"}, [2]),
        ({"event": "Review.Posted"}, [3]),
        ({"outcome": "refused"}, [2]),
        ({"since": "2 March 2026", "until": "2026-03-02"}, [2]),
        ({"since": "April 2026"}, []),
        ({"until": "March 2026"}, [3, 2, 1]),
        ({"q": "cafe cache"}, [2]),
        ({"q": "refund"}, [3]),
        ({"q": "abc1234"}, [3]),
        ({"q": "' | !cache & ("}, [2]),
        ({"q": "cafe absent"}, []),
    ],
)
def test_filters_choose_entries(three, query, numbers):
    assert found(**query) == numbers


def test_search_finds_what_lies_beyond_the_newest_entries(three, monkeypatch):
    monkeypatch.setattr(search, "WINDOW", 5)
    write(10)
    assert (found(q="cache"), found(q="refunds")) == ([2], [3])


@pytest.mark.parametrize(
    "query",
    [
        {"since": "soon"},
        {"pull": "9" * 30},
        {"event": "x"},
        {"q": "??"},
        {"person": "\x00"},
        {"since": "May 2026", "until": "2026-01"},
    ],
)
def test_a_bad_filter_is_refused_by_name(query):
    with pytest.raises(Invalid, match=list(query)[-1]):
        found(**query)


def test_entries_stand_under_the_name_that_their_actor_had(team, lead):
    sign(lead, approval_of(team))
    User.objects.update(username="renamed", is_active=False)
    assert [entry.data["role"] for entry in Filters({"person": "lead"}).entries()] == ["approver"]


def test_who_could_approve_follows_roles_accounts_and_ownership():
    with on(1):
        first, second = TeamFactory(name="first"), TeamFactory(name="second")
        app = Repository.objects.create(team=first, name="app", url="one")
        lead, viewer = member(first, "approver", "lead"), member(first, "viewer", "viewer")
        member(second, "senior", "senior")
    with on(5):
        Membership.objects.filter(user=viewer).update(role="approver")
    with on(10):
        User.objects.filter(pk=lead.pk).update(is_active=False, username="gone")
    with on(15):
        Repository.objects.update(team=second)
    with on(20):
        second.memberships.all().delete()

    def could(day):
        return [one.person for one in history.who_could_approve(app.pk, dates.period(f"2026-03-{day}"))]

    assert [could(day) for day in (2, 5, 10, 11, 15, 16, 21)] == [
        *(["lead"], ["lead", "viewer"], ["lead", "viewer"], ["viewer"], ["senior", "viewer"], ["senior"], [])
    ]
