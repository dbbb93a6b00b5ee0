"""Which page "Submit and next" opens, what it says of the last one, and what that costs."""

import pytest

from reviews.reviewing import observing
from reviews.web.inbox import paging
from tests.support.factories import approval_of
from tests.support.pipeline import fresh, work
from tests.web.scenes import CART, THREE, ids, submit

PAGE = {"Accept": "text/html"}


@pytest.fixture
def client(client, lead):
    client.force_login(lead)
    return client


def go_on_from(client, review):
    return submit(client, review.approval, "approve", "approve", "approve", then="next")


def test_the_next_one_may_be_on_a_later_page_of_the_inbox(client, team, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    waiting = [approval_of(team) for _ in range(5)]
    assert submit(client, waiting[1], "approve", then="next").url == waiting[2].get_absolute_url()
    assert submit(client, waiting[3], "approve", then="next").url == waiting[4].get_absolute_url()
    assert submit(client, waiting[4], "approve", then="next").url == waiting[0].get_absolute_url()


def test_signing_a_review_with_no_draft_says_so_too(client, draft, git_repo):
    review = draft({"cart.js": CART}, title="Clean")
    standing = client.get(review.get_absolute_url()).context["form"].standing
    git_repo.push(review.pull.ref, {"more.txt": "more\n"})
    form = {"verdict": "approve", "standing": standing, "then": "next"}
    page = client.post(f"{review.get_absolute_url()}sign/", form, follow=True).text
    assert (
        "Nothing was posted on" in page and "Nothing else waits for you." in page and "decision is stored" not in page
    )


def test_a_push_after_the_check_is_told_to_that_lead_on_a_whole_page(client, three_comments, team, git_repo):
    approval_of(team)
    assert "is stored" in client.get(go_on_from(client, three_comments).url, headers=PAGE).text
    git_repo.push(three_comments.pull.ref, {"more.txt": "more\n"})
    observing.sync(three_comments.repository, three_comments.pull.ref)
    assert "Nothing was posted" not in client.get("/", headers={"HX-Request": "true", "Accept": "*/*"}).text
    assert "Nothing was posted" in client.get("/", headers=PAGE).text


def test_someone_else_at_the_same_browser_is_not_told(client, three_comments, team, git_repo, colead):
    approval_of(team)
    go_on_from(client, three_comments)
    git_repo.push(three_comments.pull.ref, {"more.txt": "more\n"})
    work()
    client.force_login(colead)
    assert fresh(three_comments).status == "stale"
    assert "Nothing was posted" not in client.get("/", headers=PAGE).text


def test_what_going_on_costs(client, three_comments, draft, django_assert_num_queries):
    following = draft({"cart.js": CART + "\n"}, *THREE).get_absolute_url()
    approval = three_comments.approval
    form = {"digest": approval.digest, "then": "next", **{f"choice-{each}": "approve" for each in ids(approval)}}
    with django_assert_num_queries(35):
        assert client.post(approval.get_absolute_url(), form).url == following
    work()
    with django_assert_num_queries(5):  # One more than usual, to learn that it was posted.
        assert "Nothing was posted" not in client.get("/settings/", headers=PAGE).text
    with django_assert_num_queries(4):
        client.get("/settings/", headers=PAGE)
