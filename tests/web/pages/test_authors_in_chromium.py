"""An author follows the link in a real Gitea's status."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_accessible, browser, chromium, sign_in
from tests.support.factories import PASSWORD
from tests.support.hosted import connect_repo, gated, proxy, repo
from tests.support.model_server import calls, turns
from tests.support.pipeline import drafted, work_later
from tests.web.scenes import CART, THREE

__all__ = ["browser", "chromium", "connect_repo", "gated", "proxy", "repo"]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize(("repo", "mode"), [("gitea", "sign-off")], indirect=["repo"])]


def test_the_statuss_link_says_what_the_merge_waits_for(browser, gated, repo, model, settings):
    settings.PORTAL_URL = browser.url
    model.script = turns(calls(*THREE))
    ref = repo.open_pull({"cart.js": CART}, title="Price the cart <img src=x onerror=alert(1)>")
    review = drafted(gated, ref)
    work_later()
    link = repo.statuses(repo.head(ref))["countersign/main"].url

    page = browser.new_page()
    page.goto(link)
    expect(page.get_by_role("heading", level=1)).to_have_text(review.pull.title)
    expect(page.locator("#turn")).to_have_text("Gate shut. It is a lead's turn.")
    expect(page.locator(".met strong")).to_have_text(["Ready", "Not blocked", "Owners"])
    expect(page.locator(".missing strong")).to_have_text(["Drafts undecided", "Not approved"])
    assert "overflow" not in page.content() and "cart.js" not in page.content()
    assert_accessible(page)

    with page.expect_request(review.pull.url) as back, page.expect_navigation():
        page.route(review.pull.url, lambda route: route.fulfill(body="The host's page"))
        page.get_by_role("link", name="Back to the pull request").click()
    assert not back.value.headers.get("referer")

    page.goto(link)
    page.get_by_role("link", name="Sign in to read the review").click()
    sign_in(page, "lead", PASSWORD)
    expect(page).to_have_url(review.url)
    page.goto(link)
    expect(page).to_have_url(review.url)
