import pytest

from reviews.notices.models import Notice
from tests.notices.helpers import deliver, heard
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.chat import SLACK_HOOK
from tests.support.factories import approval_of
from tests.support.pipeline import logged

__all__ = ["browser", "chromium"]

PAGE = "/settings/notifications/"


@pytest.fixture
def signed_in(client, lead):
    client.force_login(lead)
    return client


@pytest.mark.parametrize("path", ["", "chat/", "chat/remove/", "email/test/"])
def test_it_needs_a_sign_in(client, db, path):
    assert client.post(PAGE + path).url.startswith("/accounts/login/")


def test_choices_are_kept_and_are_ones_own(signed_in, smtp, team, colead):
    assert signed_in.get(PAGE).text.count(" checked") == 20
    page = signed_in.post(PAGE, {"email": ["expiring", "unknown"]}, follow=True)
    assert page.text.count(" checked") == 1
    approval_of(team)
    assert heard(smtp) == ["colead: Review needed"]


def test_a_webhook_is_never_shown_again_and_can_be_removed(signed_in, chat_service, team):
    page = signed_in.post(f"{PAGE}chat/", {"webhook": SLACK_HOOK}, follow=True)
    assert "Slack is connected" in page.text
    assert "slackSecret" not in page.text
    signed_in.post(f"{PAGE}chat/remove/")
    approval_of(team)
    deliver()
    assert chat_service.posts == []


def test_a_refused_address_is_not_repeated_and_leaves_the_old_one(signed_in, lead):
    signed_in.post(f"{PAGE}chat/", {"webhook": SLACK_HOOK})
    page = signed_in.post(f"{PAGE}chat/", {"webhook": "https://example.invalid/otherSecret"})
    assert page.status_code == 400
    assert "No other address is accepted" in page.text
    assert "otherSecret" not in page.text
    assert lead.subscriptions.get().service == "Slack"


def test_a_test_is_sent_once_for_a_double_click_and_the_page_says_how_it_went(signed_in, smtp):
    signed_in.post(f"{PAGE}email/test/")
    assert "Sending a test" in signed_in.post(f"{PAGE}email/test/", follow=True).text
    assert heard(smtp) == ["lead: A test from Countersign"]
    assert ">Sent<" in signed_in.get(f"{PAGE}email/test/").text

    smtp.refusal = "550 <b>No such user</b>"
    signed_in.post(f"{PAGE}email/test/")
    deliver()
    assert "answered 550 &lt;b&gt;No such user" in signed_in.get(PAGE).text
    assert not Notice.objects.exists()


def test_a_test_needs_somewhere_to_go(signed_in):
    assert "no mail server" in signed_in.get(PAGE).text
    assert [signed_in.post(f"{PAGE}{name}/test/").status_code for name in ("email", "chat", "fax")] == [400, 400, 404]


@pytest.mark.slow
def test_the_page_shows_a_tests_outcome_without_a_reload(browser, smtp, chat_service, lead):
    page = browser.signed_in(lead, PAGE)
    page.get_by_label("Webhook address").fill(SLACK_HOOK)
    page.get_by_label("An approval opens: by email").uncheck()
    with page.expect_navigation():
        page.get_by_role("button", name="Connect").click()
    assert not page.get_by_label("An approval opens: by email").is_checked()
    page.get_by_role("button", name="Send a test by chat").click()
    page.get_by_text("Sending a test").wait_for()
    deliver()
    page.get_by_text("Sent", exact=True).wait_for()
    assert len(chat_service.posts) == 1
    assert_accessible(page)


def test_connecting_and_removing_a_webhook_are_logged_without_its_address(signed_in):
    signed_in.post(f"{PAGE}chat/", {"webhook": SLACK_HOOK})
    signed_in.post(f"{PAGE}chat/remove/")
    signed_in.post(f"{PAGE}chat/remove/")
    entries = logged("account.chat_connected") + logged("account.chat_removed")
    assert [(entry.actor, entry.facts) for entry in entries] == [("lead", {"service": "Slack"})] * 2
