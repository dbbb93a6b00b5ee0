"""What a review's pages cost, so that a new feature has to pay for itself. The lists' tests count their own."""

import pytest

from reviews.approvals.models import Decision
from reviews.repositories.models import Repository
from reviews.teams.models import Membership, SiteSettings
from reviews.web import approvals
from tests.support.pipeline import give_login, sign, work
from tests.web.scenes import CART, THREE, ids, submit


@pytest.fixture
def client(client, repository, lead):
    client.force_login(lead)
    return client


def test_a_decision_and_the_finished_review(client, three_comments, django_assert_num_queries):
    approval = three_comments.approval
    form = {"digest": approval.digest, "verdict": "comment", **{f"choice-{each}": "approve" for each in ids(approval)}}
    with django_assert_num_queries(29):
        assert client.post(approval.get_absolute_url(), form).status_code == 302
    work()
    with django_assert_num_queries(13):
        assert "3 approved" in client.get(three_comments.get_absolute_url()).text


def test_a_review_behind_a_gate(client, repository, lead, draft, django_assert_num_queries):
    Repository.objects.update(gate="sign-off")
    give_login(lead)
    repository.refresh_from_db()
    review = draft({"cart.js": CART}, *THREE)
    with django_assert_num_queries(26):
        assert "Gate shut" in client.get(review.get_absolute_url()).text


def test_the_next_page_shows_a_decision_a_setting_and_a_lost_role(client, three_comments, lead, colead):
    url = three_comments.get_absolute_url()
    assert "3 to decide" in client.get(url).text
    sign(colead, three_comments.approval)
    SiteSettings.objects.create(posting_paused=True)
    page = client.get(url).text
    assert "3 approved" in page and "Posting is paused" in page
    Membership.objects.filter(user=lead).delete()
    assert client.get(url).status_code == 404


def test_a_role_that_is_lost_after_the_form_was_read_refuses_the_decision(client, three_comments, lead, monkeypatch):
    def demote(request):
        Membership.objects.filter(user=lead).update(role="viewer")

    monkeypatch.setattr(approvals, "ceremony_for", demote)
    assert submit(client, three_comments.approval, "approve", "approve", "approve").status_code == 403
    assert not Decision.objects.exists()
