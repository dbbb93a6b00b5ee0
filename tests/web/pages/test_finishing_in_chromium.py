"""A lead finishes a review in a browser: by keyboard, by touch, and without JavaScript."""

import pytest
from playwright.sync_api import expect

from reviews.approvals.state import proposal_states
from reviews.gate.state import gate_of
from reviews.pulls.outgoing import signed_review
from reviews.repositories.models import Repository
from tests.support.browser import PHONE, assert_accessible, browser, chromium
from tests.support.pipeline import drafted, fresh, give_login, work
from tests.web.pages.in_browser import choices, outcomes, press
from tests.web.scenes import CART, THREE

__all__ = ["browser", "chromium"]
pytestmark = pytest.mark.slow


def signed(page, review):
    """Once the page has confirmed it: each signed comment's text, first and last line, and severity."""
    expect(page.locator("#decided-by")).to_be_visible()
    comments = [each.final_args for each in proposal_states(fresh(review).approval) if each.is_signed]
    return [(each["body"], each["start_line"], each["line"], each["severity"]) for each in comments if "line" in each]


def test_three_drafts_and_a_verdict_take_at_most_six_keys(browser, three_comments, lead):
    page = browser.signed_in(lead, three_comments.get_absolute_url())
    page.evaluate("addEventListener('keydown', () => { sessionStorage.keys = 1 + +(sessionStorage.keys ?? 0) }, true)")
    press(page, "a 1 a x s")
    expect(page.locator("#decided-by")).to_contain_text("Verdict: Request changes")
    assert int(page.evaluate("sessionStorage.keys")) <= 6
    assert [outcome for outcome, _ in outcomes(three_comments)[:3]] == ["approve", "reject", "approve"]
    assert page.evaluate("localStorage.length") == 0


def test_comments_a_move_and_a_verdict_are_given_and_previewed_by_keyboard(browser, draft, senior):
    Repository.objects.update(frame="named", gate="findings")
    review = draft({"cart.js": CART}, *THREE)
    page = browser.signed_in(senior, review.get_absolute_url())
    press(page, "v j Enter a c a j Shift+J Enter")  # The second "a" comes while lines are picked, and does nothing.
    page.keyboard.type("Both are **cents**.")
    expect(page.locator('[data-line=",5"] ~ .own .preview strong')).to_have_text("cents")
    press(page, "Control+Enter C")
    page.keyboard.type("Nearly there.")
    press(page, "Tab")
    page.keyboard.type("Major")
    press(page, "Escape y")
    page.reload()
    expect(page.locator(".own textarea")).to_have_count(2)
    assert choices(page) == ["edit"]
    press(page, "R p")
    expect(page.locator("#post-body")).to_contain_text("Countersign: approved. Findings: 1 critical, 1 major, 1 minor.")
    assert_accessible(page)
    press(page, "Escape")
    page.click("#override summary")
    assert_accessible(page)
    press(page, "S")
    assert sorted(signed(page, review)) == [
        ("Both are **cents**.", 4, 5, "minor"),
        ("Nearly there.", None, None, "major"),
        ("This can overflow.", None, 2, "critical"),
    ]
    assert page.evaluate("localStorage.length") == 0


def test_on_a_phone_a_sign_off_gets_a_suggestion_on_a_range(browser, draft, lead):
    Repository.objects.update(gate="sign-off")
    give_login(lead)
    review = draft({"cart.js": CART})
    page = browser.signed_in(lead, review.get_absolute_url(), viewport=PHONE, has_touch=True, is_mobile=True)
    page.tap('[data-line=",2"] b:nth-child(2)')
    page.get_by_role("button", name="Pick lines").tap()
    for line in (2, 3):
        page.tap(f'[data-line=",{line}"] code')
    page.get_by_role("button", name="Use these lines").tap()
    page.get_by_role("button", name="Suggest a change").tap()
    expect(page.locator(".own .preview .added")).to_have_count(2)
    page.tap("#verdict [value=request_changes]")
    page.tap("#submit")
    [(body, *lines, _)] = signed(page, review)
    assert (body.split("\n")[0], lines, signed_review(fresh(review)).verdict) == ("```diff", [2, 3], "request_changes")


def test_a_contributor_cannot_approve_and_requests_changes_by_keyboard(browser, draft, lead):
    Repository.objects.update(gate="sign-off")
    give_login(lead)
    review = draft({"cart.js": CART}, *THREE, by=lead.host_login)
    page = browser.signed_in(lead, review.pull.get_absolute_url())
    assert_accessible(page)
    with page.expect_navigation():
        page.click("#current-review")
    expect(page.locator("#requirements .missing strong")).to_have_text(["Drafts undecided", "Not approved"])
    press(page, "y")
    expect(page.locator("#bar-problem")).to_contain_text("but not approve")
    assert_accessible(page)
    press(page, "C")
    page.keyboard.type("I pushed too soon.")
    press(page, "Escape x S")
    expect(page.locator("#decided-by")).to_contain_text("Verdict: Request changes")
    expect(page.locator("[data-requirement=not_blocked]")).to_contain_text("lead requested changes.")
    assert fresh(review).approval.is_pending


def test_my_comment_and_my_reason_are_rescued_like_an_edit(browser, draft, senior, git_repo):
    Repository.objects.update(gate="findings")
    review = draft({"cart.js": CART}, *THREE)
    page = browser.signed_in(senior, review.get_absolute_url())
    page.click('[data-line=",4"] b:nth-child(2)')
    page.keyboard.type("Mine.")
    page.get_by_role("button", name="Discard").click()
    press(page, "u")
    page.click("#override summary")
    page.fill("#reason-override", "For the outage.")
    git_repo.push(review.pull.ref, {"cart.js": f"// Prices.\n{CART}"})
    review = drafted(review.repository, review.pull.ref)
    page.goto(review.get_absolute_url())
    expect(page.locator(".unsent")).to_have_count(2)
    page.get_by_role("button", name="Use as my comment").click()
    expect(page.locator(".unsent pre")).to_have_text(["For the outage."])
    press(page, "Escape R S")
    assert signed(page, review) == [("Mine.", None, 5, "minor")]

    page.click("#override summary")
    page.fill("#reason-override", "Urgent.")
    page.get_by_role("button", name="Let it through, on record").click()
    expect(page.locator("#gate")).to_contain_text("Urgent.")
    assert gate_of(review.pull).reason.code == "overridden"
    expect(page.locator(".unsent pre")).to_have_text(["For the outage."])


def test_a_comment_and_a_verdict_are_given_without_javascript(browser, draft, lead, git_repo):
    review = draft({"cart.js": CART})
    page = browser.signed_in(lead, review.get_absolute_url(), java_script_enabled=False)
    page.click("#own-fallback summary")
    page.fill("#body-own0", "Use *cents*.")
    page.fill("#place-own0", "cart.js:2")
    page.check("[name=verdict][value=approve]")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("section.post-preview em")).to_have_text("cents")
    page.click("#submit")
    assert signed(page, review) == [("Use *cents*.", None, 2, "minor")]
    work()
    assert signed_review(fresh(review)).verdict == "approve"
