"""An exception, from the inbox to its closing."""

import pytest
from playwright.sync_api import expect

from reviews.approvals.models import Approval
from reviews.oversight.verifying import verify_live
from reviews.repositories.models import Repository
from reviews.reviewing.actions import withdraw_review
from tests.passkeys.test_in_a_browser import Authenticator, click
from tests.support.browser import assert_accessible, browser, chromium, sign_in
from tests.support.factories import PASSWORD
from tests.support.passkey import require_passkeys
from tests.support.pipeline import BUGGY, work
from tests.support.record import catch_up, landing_of, review_of
from tests.web.pages.in_browser import press

__all__ = ["browser", "chromium"]


@pytest.fixture
def pushed(repository, git_repo):
    sha = git_repo.push_to("main", {"run.py": BUGGY}, message="Run <b>anything</b>\n\nFixes #4")
    catch_up(repository)
    return sha


def inbox(client, tab):
    return client.get("/", {"tab": tab}).text


def test_it_is_in_the_inbox_once_until_it_is_closed(client, pushed, senior):
    client.force_login(senior)
    review, url = review_of(pushed), landing_of(pushed).get_absolute_url()
    assert ("After the fact" in inbox(client, "waiting"), url in inbox(client, "attention")) == (True, False)
    withdraw_review(actor=senior, review_id=review.pk)
    assert (Approval.objects.filter(status="pending").count(), f"{url}review/" in inbox(client, "attention")) == (
        0,
        True,
    )
    assert client.post(f"{url}explain/", {"message-explain": "A hotfix."}).status_code == 302
    assert url not in inbox(client, "attention")


def test_a_repository_that_asked_for_no_gate_and_no_reviews_fills_no_inbox(client, repository, git_repo, lead):
    Repository.objects.update(mode="on-request")
    sha = git_repo.push_to("main", {"a.txt": "one\n"})
    catch_up(repository)
    client.force_login(lead)
    assert (landing_of(sha).is_open, sha in inbox(client, "attention")) == (True, False)


def test_a_refused_explanation_loses_nothing(client, pushed, senior):
    client.force_login(senior)
    url = landing_of(pushed).get_absolute_url()
    client.post(f"{url}explain/", {"message-explain": "A hotfix."})
    again = client.post(f"{url}explain/", {"message-explain": "My <i>own</i> words."})
    assert again.status_code == 409
    assert all(words in again.text for words in ("My &lt;i&gt;own", "A hotfix.", "Run &lt;b&gt;anything", "#4"))


@pytest.mark.slow
def test_a_lead_approves_one_and_a_senior_explains_another_with_a_passkey(
    browser, pushed, repository, git_repo, senior
):
    other = git_repo.push_to("main", {"a.txt": "one\n"}, message="Another")
    catch_up(repository)
    work()
    browser.url = browser.url.replace("127.0.0.1", "localhost")
    page = browser.new_page()
    authenticator = Authenticator(page)
    page.goto("/")
    sign_in(page, "senior", PASSWORD)
    click(page, "Run <b>anything</b>")
    expect(page.locator("#after-the-fact")).to_contain_text("This is already on main")
    assert_accessible(page)
    press(page, "A y S")
    expect(page.locator("#decided-by")).to_contain_text("Approve")
    work()
    page.reload()
    expect(page.locator("#after-the-fact")).to_contain_text("is closed")

    page.goto("/settings/security/")
    click(page, "Add a passkey")
    click(page, "Create the passkey")
    require_passkeys(repository.team)
    page.goto(landing_of(other).get_absolute_url())
    page.get_by_text("Explain it…").click()
    page.get_by_label("Why this may be released", exact=False).last.fill("The runbook asks for it.")
    assert_accessible(page)
    touches = authenticator.touches
    click(page, "Close it, on record")
    expect(page.locator("#standing")).to_contain_text("Explained by senior")
    assert (authenticator.touches, bool(landing_of(other).closed.passkey)) == (touches + 1, True)
    assert verify_live().entries
