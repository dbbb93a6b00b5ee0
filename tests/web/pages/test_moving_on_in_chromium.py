"""A lead works through the inbox without losing their place, or the news that a review was not posted."""

import threading

import pytest
from playwright.sync_api import expect

from reviews.approvals.models import Decision
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.factories import approval_of
from tests.support.hosted import connect_repo, hosted, proxy, repo
from tests.support.model_server import calls, turns
from tests.support.pipeline import drafted, fresh, work
from tests.web.pages.in_browser import posted, press
from tests.web.scenes import CART, THREE

__all__ = ["browser", "chromium", "connect_repo", "hosted", "proxy", "repo"]
pytestmark = pytest.mark.slow

CRITICAL, MAJOR, NIT = THREE


def titles(page):
    return expect(page.locator("[data-row] a"))


def test_an_arrow_key_in_a_filter_keeps_my_place(browser, draft, repository, team, lead):
    draft({"cart.js": CART}, CRITICAL, title="Critical")
    draft({"cart.js": CART + "\n"}, MAJOR, title="Major")
    approval_of(team, title="Refund")
    page = browser.signed_in(lead)
    loads = []
    page.on("load", loads.append)
    by_repository, by_severity = page.get_by_label("Repository", exact=True), page.get_by_label("Severity", exact=True)

    by_repository.focus()
    press(page, "ArrowDown")
    titles(page).to_have_text(["Critical", "Major"])
    expect(by_repository).to_be_focused()
    press(page, "Tab ArrowDown")
    titles(page).to_have_text(["Critical"])
    press(page, "ArrowDown")
    titles(page).to_have_text(["Critical", "Major"])
    press(page, "ArrowDown ArrowUp ArrowUp")
    titles(page).to_have_text(["Critical"])
    expect(by_severity).to_be_focused()
    expect(page.locator("#filtered")).to_have_text("1 shown")
    address = f"{browser.url}/?tab=waiting&repository={repository.pk}&severity=critical"
    expect(page).to_have_url(address)
    assert_accessible(page)

    draft({"cart.js": CART + "\n\n"}, NIT, title="Nit")
    draft({"cart.js": CART + "\n\n\n"}, CRITICAL, title="Later")
    expect(page.locator("#arrivals")).to_have_text("Show 1 new")

    page.go_back()
    titles(page).to_have_text(["Critical", "Later", "Major", "Nit"])
    expect(by_severity).to_have_value("")
    page.go_forward()
    titles(page).to_have_text(["Critical", "Later"])
    assert loads == []

    page.get_by_role("link", name="Later").click()
    page.wait_for_url("**/reviews/**")
    page.go_back()
    titles(page).to_have_text(["Critical", "Later"])
    expect(by_severity).to_have_value("critical")
    page.go_back()
    titles(page).to_have_count(4)
    expect(by_severity).to_have_value("")
    titles(browser.signed_in(lead, address)).to_have_text(["Critical", "Later"])


def decide_and_go_on(page, to):
    press(page, "a s")
    page.wait_for_url(f"**{to.get_absolute_url()}")


def test_submit_and_next_comes_back_to_a_skipped_review_only_at_the_end(browser, draft, lead):
    skipped, second, third = (draft({"cart.js": CART + "\n" * n}, each) for n, each in enumerate(THREE))
    page = browser.signed_in(lead)
    with page.expect_navigation(url=f"**{second.get_absolute_url()}"):
        press(page, "j j Enter")
    decide_and_go_on(page, third)
    decide_and_go_on(page, skipped)
    expect(page.locator(".messages")).to_contain_text("is stored. This is the next one.")


def test_submit_and_next_says_that_nothing_was_posted_when_the_head_has_moved(browser, draft, git_repo, lead):
    moved = draft({"cart.js": CART}, CRITICAL, title="Price the <b>cart</b>")
    following = draft({"cart.js": CART + "\n"}, MAJOR)
    page = browser.signed_in(lead, moved.get_absolute_url())
    git_repo.push(moved.pull.ref, {"more.txt": "more\n"})

    decide_and_go_on(page, following)

    title, head = fresh(moved).pull.title, git_repo.head(moved.pull.ref)[:8]
    assert "<b>" in title
    told = f"Nothing was posted on “{title}”. A push moved the head to {head}. This is the next one."
    expect(page.locator(".messages")).to_have_text(told)
    expect(page.locator(".messages a")).to_have_attribute("href", moved.get_absolute_url())
    assert_accessible(page)
    work()
    assert (fresh(moved).status, posted(git_repo, moved), Decision.objects.count()) == ("stale", [], 1)


@pytest.mark.parametrize("repo", ["github"], indirect=True)
def test_a_host_that_hangs_holds_nobody_up_and_a_later_page_has_the_news(browser, hosted, repo, proxy, model, lead):
    model.script = turns(calls(CRITICAL))
    moved, following = (drafted(hosted, repo.open_pull({"cart.js": CART + "\n" * n}, title="Cart")) for n in (0, 1))
    page = browser.signed_in(lead, moved.get_absolute_url())
    repo.push(moved.pull.ref, {"more.txt": "more\n"})
    answers = threading.Event()
    proxy.before(answers.wait, path=f"/pulls/{moved.pull.number}")
    try:
        decide_and_go_on(page, following)
    finally:
        answers.set()
    assert (Decision.objects.count(), fresh(moved).is_under_way) == (1, True)

    work()
    page.goto("/")
    expect(page.locator(".messages")).to_contain_text("Nothing was posted on “Cart”. A push moved the head to")
    page.reload()
    expect(page.locator(".messages")).to_have_count(0)
