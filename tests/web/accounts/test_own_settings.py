from datetime import UTC, datetime

import pytest
from django.utils import timezone

from reviews.teams.tokens import issue_token
from tests.support.factories import holder_of
from tests.web.accounts.helpers import logged


@pytest.fixture(autouse=True)
def as_lead(client, lead):
    client.force_login(lead)


def test_times_are_shown_in_the_chosen_zone(client, lead):
    issue_token(lead)
    lead.tokens.update(created_at=datetime(2026, 1, 1, 12, tzinfo=UTC))
    client.post("/settings/", {"time_zone": "Asia/Kolkata"})
    assert "1 Jan 2026, 17:30" in client.get("/settings/tokens/").text
    assert timezone.get_current_timezone_name() == "UTC"
    assert "valid choice" in client.post("/settings/", {"time_zone": "../etc"}).text


def test_a_token_is_shown_once_and_works_until_revoked(client, lead):
    answer = client.post("/settings/tokens/", {"name": "<b>laptop</b>"})
    token = answer.context["new_token"]
    assert token in answer.text and "<b>laptop" not in answer.text and "no-store" in answer["Cache-Control"]
    assert token not in client.get("/settings/tokens/").text
    assert holder_of(token) == lead
    client.post(f"/settings/tokens/{lead.tokens.get().pk}/revoke/")
    assert holder_of(token) is None
    assert [logged(kind)[0]["actor"] for kind in ("token.added", "token.removed")] == ["lead", "lead"]


def test_another_persons_token_cannot_be_revoked(client, senior):
    token = issue_token(senior)
    assert client.post(f"/settings/tokens/{senior.tokens.get().pk}/revoke/").status_code == 404
    assert holder_of(token) == senior
