"""In a browser, typed text goes only when it is sent or discarded, and the reader keeps their place."""

import pytest
from playwright.sync_api import expect

from reviews.repositories.models import Repository
from reviews.reviewing.additions import restore_finding
from tests.support.browser import PHONE, browser, chromium
from tests.support.factories import approval_of
from tests.support.model_server import calls, comment, question, turns
from tests.support.pipeline import drafted, edit, sign, work
from tests.web.pages.in_browser import choices, poll, press, rewrite
from tests.web.scenes import CART, THREE

__all__ = ["browser", "chromium"]
pytestmark = pytest.mark.slow


def pushed(git_repo, review):
    git_repo.push(review.pull.ref, {"other.txt": "x\n"})
    return drafted(review.repository, review.pull.ref)


def unsent(page):
    return expect(page.locator(".unsent pre"))


def test_an_edit_and_a_message_outlive_a_push_and_a_question(browser, three_comments, lead, git_repo, model):
    page = browser.signed_in(lead, three_comments.get_absolute_url())
    rewrite(page, "My edit.")
    press(page, "k b")
    page.keyboard.insert_text("My message.")
    model.script = turns(calls(question("Is it bounded?")), calls(*THREE))
    page.goto(pushed(git_repo, three_comments).get_absolute_url())
    unsent(page).to_have_text(["My edit.", "My message."])
    page.fill("[name^=message-]", "It is.")
    page.click("#submit")
    expect(page.locator("#decided-by")).to_be_visible()
    work()
    expect(page.locator("[data-mine]").first.locator(".unsent pre")).to_have_text("My edit.")
    unsent(page).to_have_text(["My message.", "My edit."])


def test_text_is_offered_on_the_right_one_of_two_drafts_and_using_it_can_be_undone(browser, draft, lead, git_repo):
    both = [comment(text, path="cart.js", line=1) for text in ("This can overflow.", "Name it after what it holds.")]
    review = draft({"cart.js": CART}, *both)
    page = browser.signed_in(lead, review.get_absolute_url())
    press(page, "j")
    rewrite(page, "Before the push.")
    page.goto(pushed(git_repo, review).get_absolute_url())
    second = page.locator(".draft").nth(1)
    expect(second.locator(".unsent pre")).to_have_text("Before the push.")
    press(page, "j")
    rewrite(page, "After the push.")
    page.get_by_role("button", name="Use this text").click()
    expect(second.locator("[name^=body-]")).to_have_value("Before the push.")
    unsent(page).to_have_text(["After the push."])
    press(page, "Escape u")
    expect(second.locator("[name^=body-]")).to_have_value("After the push.")
    unsent(page).to_have_text(["Before the push."])


def test_text_stays_when_i_submit_elsewhere_and_a_discarded_text_stays_gone(browser, three_comments, lead, git_repo):
    page = browser.signed_in(lead, three_comments.get_absolute_url())
    rewrite(page, "On the laptop.")
    rewrite(page, "On both.")
    sign(lead, three_comments.approval, "approve", edit(body="On both."), "approve")
    poll(page)
    unsent(page).to_have_text(["On the laptop."])
    page.goto(pushed(git_repo, three_comments).get_absolute_url())
    for left in (["On the laptop.", "On both."], ["On both."]):
        unsent(page).to_have_text(left)
        page.get_by_role("button", name="Discard").first.click()
        page.reload()
    expect(page.locator(".draft.current")).to_be_visible()
    unsent(page).to_have_count(0)


def test_a_second_tab_does_not_overwrite_what_the_first_typed(browser, three_comments, lead):
    page = browser.signed_in(lead, three_comments.get_absolute_url())
    other = page.context.new_page()
    other.goto(page.url)
    rewrite(page, "In the first tab.")
    expect(other.locator("[name^=body-]").first).to_have_value("In the first tab.")


def test_the_filter_is_kept_and_back_shows_the_true_state(browser, team, lead):
    approvals = [approval_of(team, title=title) for title in ("Refund one", "Something else", "Refund two")]
    page = browser.signed_in(lead, "/?q=refund")
    with page.expect_navigation():
        press(page, "j Enter")
    page.context.route(lambda url: "/live/" in url, lambda route: route.fulfill(status=204))
    with page.expect_navigation(url=f"**{approvals[2].get_absolute_url()}?q=refund"):
        press(page, "a s")
    with page.expect_navigation(url=f"{browser.url}/?q=refund"):
        press(page, "i")
    page.go_back()
    assert "no-store" in page.go_back().headers["cache-control"]
    expect(page.locator("#status")).to_have_text("Decided")


def test_my_place_is_kept_and_a_new_draft_is_marked(browser, draft, lead, colead):
    Repository.objects.update(max_findings=1)
    long = "".join(f"const n{number} = {number};\n" for number in range(1, 121))
    drafts = comment("Late.", path="b.js", line=110, severity="major"), comment("Early.", path="a.js", line=2)
    review = draft({"a.js": CART, "b.js": long, "c.js": CART}, *drafts)
    page = browser.signed_in(lead, review.get_absolute_url(), viewport=PHONE)
    for words in ("You have read 0 of 3", "1 held back"):
        expect(page.locator(".meta").get_by_text(words)).to_be_in_viewport()
    page.click("#file-2 .fold")
    line = page.locator('#file-1 [data-line=",60"]')
    line.scroll_into_view_if_needed()
    before = line.bounding_box()["y"]
    restore_finding(actor=colead, review_id=review.pk, held_id=review.held_back.get().pk)
    poll(page)
    expect(page.locator(".draft.fresh")).to_contain_text("Early.")
    assert line.bounding_box()["y"] == pytest.approx(before, abs=2)
    expect(page.locator("#file-2 .diff")).to_be_hidden()
    page.get_by_role("button", name="Go to 1 new").click()
    expect(page.locator(".draft.fresh")).to_be_in_viewport()


def test_a_held_back_finding_is_brought_back_and_decided_without_leaving_the_page(browser, draft, lead):
    Repository.objects.update(max_findings=1)
    page = browser.signed_in(lead, draft({"cart.js": CART}, *THREE).get_absolute_url())
    page.click("#held-back summary")
    page.get_by_role("button", name="Bring back").last.click()
    expect(page.locator(".draft.current")).to_contain_text("Name it after")
    press(page, "1")
    assert choices(page) == ["reject"]
    expect(page.locator(".held")).to_have_count(1)


def test_an_approver_who_was_removed_is_told_so(browser, team, lead):
    page = browser.signed_in(lead, approval_of(team).get_absolute_url())
    lead.memberships.all().delete()
    press(page, "a S")
    expect(page.locator("#bar-problem")).to_contain_text("You no longer have access")
    poll(page)
    expect(page.locator("#no-access")).to_be_visible()
