"""Findings, replies and questions to the model, by keyboard and by touch."""

import pytest
from playwright.sync_api import expect

from reviews.threads.findings import settle_finding
from reviews.threads.models import Consultation
from tests.support.browser import PHONE, assert_accessible, browser, chromium
from tests.support.model_server import Reply, comment, turns
from tests.support.pipeline import work
from tests.web.pages.in_browser import acknowledge, choices, poll, press, rewrite
from tests.web.pages.threads import DRAFTED, posted, states

__all__ = ["browser", "chromium", "posted"]
pytestmark = pytest.mark.slow


def ask(page, keys, question, count):
    press(page, keys)
    page.keyboard.insert_text(question)
    press(page, "Control+Enter")
    expect(page.locator(".consultation")).to_have_count(count)
    work()


def shown_states(page):
    return page.locator("[data-state]")


def test_a_review_begins_with_earlier_findings_and_each_takes_one_key(browser, posted, lead):
    review = posted.fix_two(comment("Is `round` imported?", path="cart.js", line=3))
    page = browser.signed_in(lead, review.get_absolute_url())
    assert_accessible(page)
    press(page, "g n")
    expect(shown_states(page)).to_have_text(["Fixed", "Open", "Open"])
    rewrite(page, "Import it.")
    press(page, "j d")
    expect(shown_states(page)).to_have_text(["Fixed", "Open", "Dropped"])
    expect(page.locator("#open-count")).to_contain_text("1 open")
    press(page, "n")
    expect(shown_states(page)).to_have_text(["Fixed", "Open", "Open"])
    assert (states(), choices(page)) == (["fixed", "open", "open"], ["edit"])

    page.get_by_role("link", name="All findings and threads").click()
    expect(page.locator(".pull-reviews li")).to_have_count(2)
    assert_accessible(page)
    press(page, "j d")
    expect(shown_states(page)).to_have_text(["Open", "Dropped", "Fixed"])

    lead.memberships.update(role="viewer")
    press(page, "n")
    expect(page.locator(".current [data-problem]")).to_contain_text("settle a finding")
    assert states() == ["fixed", "open", "dropped"]


def test_a_reply_is_conceded_by_keyboard_and_the_text_outlives_a_reload_and_a_new_reply(browser, posted, model, lead):
    posted.reply("The rate is checked in `load()`.")
    page = browser.signed_in(lead)
    with page.expect_navigation():
        page.get_by_role("link", name="Price the cart").click()
    expect(page.locator(".answer textarea").first).to_have_value(DRAFTED)
    model.script = turns(Reply("You are right."))
    ask(page, "q", "Are they right?", 1)
    assert "> The rate is checked in `load()`." in model.requests[-1].text and DRAFTED in model.requests[-1].text
    page.get_by_role("button", name="Take as an edit").press("Enter")
    press(page, "Escape d")
    page.reload()
    posted.reply("See line 40.")
    poll(page)
    expect(page.locator(".posts li")).to_have_count(2)
    acknowledge(page)
    page.get_by_label("A note for the record").fill("Rates are bounded on loading.")
    page.get_by_label("Keep the note as a lesson").check()
    assert_accessible(page)
    press(page, "S")
    expect(page.locator("#decided-by")).to_be_visible()
    assert (posted.answers(), states()[0]) == (["You are right."], "dropped")
    assert posted.repository.lessons.get().text == "Rates are bounded on loading."
    expect(page.get_by_role("link", name="See it on GitHub")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_on_a_phone_an_answer_that_was_overtaken_is_offered_for_the_next_reply(browser, posted, lead, colead):
    approval = posted.reply("Why?", draft="")
    page = browser.signed_in(lead, approval.get_absolute_url(), viewport=PHONE, has_touch=True)
    page.get_by_label("Write an answer").tap()
    page.keyboard.insert_text("Try a huge rate.")
    settle_finding(actor=colead, finding_id=approval.answer.finding_id, state="dropped")
    poll(page)
    expect(page.locator(".unsent pre")).to_have_text("Try a huge rate.")

    posted.answers()
    page.goto(posted.reply("But why?").get_absolute_url())
    page.get_by_role("button", name="Use this text").tap()
    page.get_by_role("button", name="Submit and next").tap()
    expect(page.locator("#decided-by")).to_be_visible()
    assert posted.answers() == ["Try a huge rate."]


def test_the_models_answer_appears_beside_the_draft_and_becomes_an_edit(browser, three_comments, model, lead):
    model.script = turns(Reply("Only above `1e308`."))
    page = browser.signed_in(lead, three_comments.get_absolute_url())
    rewrite(page, "My own words.")
    ask(page, "k q", "Is this reachable?", 1)
    page.locator(".current").get_by_role("button", name="Take as an edit").press("Enter")
    expect(page.locator(".current .editor textarea")).to_have_value("Only above `1e308`.")
    expect(page.locator(".unsent pre")).to_have_text("My own words.")
    press(page, "Escape u")
    expect(page.locator(".current .editor textarea")).to_have_value("My own words.")

    ask(page, "Q j Shift+J Enter", "And these?", 2)
    assert Consultation.objects.last().anchor.lines_label == "lines 2 to 3"
    page.get_by_role("button", name="Use as my comment").press("Enter")
    expect(page.locator("[data-own] [data-where]")).to_have_text("cart.js:2-3")
    assert_accessible(page)

    page.get_by_text("More", exact=True).click()
    page.locator(".menu").get_by_role("link", name="Ask the model").click()
    page.get_by_label("Your question").fill("Why?")
    page.get_by_label("About", exact=True).fill("nowhere")
    press(page, "Enter")
    expect(page.locator("#consult [data-problem]")).to_contain_text("Give a place")
    assert_accessible(page)
    page.reload()
    press(page, "q")
    expect(page.get_by_label("Your question")).to_have_value("Why?")
