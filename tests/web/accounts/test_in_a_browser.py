import pytest
from playwright.sync_api import expect

from reviews.teams.models import SiteSettings
from reviews.web.accounts import invitations
from reviews.web.accounts.models import Invitation
from tests.support.browser import assert_accessible, browser, chromium, sign_in
from tests.support.factories import PASSWORD
from tests.web.accounts.helpers import code_for, link_in

__all__ = ["browser", "chromium"]
pytestmark = pytest.mark.slow


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).click()
    assert_accessible(page)


def test_from_an_invitation_to_signing_in_with_a_code(browser, admin, team, settings):
    settings.PORTAL_URL = browser.url
    SiteSettings.objects.create(require_totp=True)
    page = browser.new_page()
    page.goto(invitations.invite(Invitation(email="newcomer@example.invalid", team=team), actor=admin))
    assert_accessible(page)
    page.fill("[name=password1]", PASSWORD)
    page.fill("[name=password2]", PASSWORD)
    press(page, "Create the account")
    secret = page.inner_text(".secret")
    page.fill("[name=code]", code_for(secret))
    press(page, "Switch it on")
    expect(page.locator(".recovery-codes li")).to_have_count(10)

    page.context.clear_cookies()
    page.goto("/settings/")
    sign_in(page, "newcomer", PASSWORD)
    assert_accessible(page)
    page.fill("[name=code]", code_for(secret, steps_ahead=1))
    press(page, "Sign in")
    expect(page.get_by_text("Approver in core")).to_be_visible()
    press(page, "Sign-in")
    press(page, "Change your password")
    press(page, "API tokens")
    page.fill("[name=name]", "long" * 25)
    press(page, "Make a token")
    expect(page.locator(".secret")).to_contain_text("cs_")


def test_a_forgotten_password_and_single_sign_on(browser, lead, smtp, provider, settings):
    settings.PORTAL_URL = browser.url
    page = browser.new_page()
    page.goto("/accounts/login/")
    sign_in(page, "lead", "wrong")
    assert_accessible(page)
    press(page, "Forgotten your password?")
    page.fill("[name=email]", lead.email)
    press(page, "Send the link")
    page.goto(link_in(smtp.messages[0].get_content()))
    assert_accessible(page)

    provider.person = {"email": "stranger@example.invalid", "email_verified": True}
    page.goto("/accounts/login/")
    press(page, "Continue with Acme ID")
    provider.person["email"] = lead.email
    page.goto("/settings/")
    press(page, "Continue with Acme ID")
    expect(page.get_by_role("heading", name="Profile")).to_be_visible()


@pytest.mark.parametrize("path", ["/admin/", "/accounts/logout/"])
def test_signing_out_from_any_page_forgets_unsent_text(browser, admin, path):
    page = browser.signed_in(admin, path)
    page.evaluate("localStorage.setItem('countersign:unsent:1', JSON.stringify({text: 'Mine.', at: Date.now()}))")
    with page.expect_navigation():
        page.get_by_role("button", name="Sign out").click()
    assert page.evaluate("localStorage.length") == 0
