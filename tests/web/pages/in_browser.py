"""What a lead does on the review page, for tests that drive a browser."""

from playwright.sync_api import expect

from reviews.approvals.state import proposal_states


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def rewrite(page, text):
    press(page, "e Control+a")
    page.keyboard.insert_text(text)
    press(page, "Control+Enter")


def choices(page):
    return page.locator("[name^=choice-]:checked").evaluate_all("inputs => inputs.map(input => input.value)")


def outcomes(review):
    return [(each.outcome, each.decisions[-1].reason) for each in proposal_states(review.approval)]


def posted(git_repo, review):
    return [each.body for each in git_repo.public(review.pull.ref)]


def acknowledge(page):
    """Waits for the page to say that it has changed, and says that this was seen."""
    expect(page.locator("#changed")).to_be_visible()
    press(page, "Alt+Enter")


def poll(page):
    """Asks the server for news now, as the page does every few seconds."""
    page.evaluate("document.getElementById('live')?.dispatchEvent(new Event('refresh'))")
