"""The page that sends an admin to GitHub to make an App, in a browser."""

import pytest

from reviews.repositories.models import Connection
from tests.connections.conftest import on
from tests.support.browser import assert_accessible, browser, chromium

__all__ = ["browser", "chromium"]
pytestmark = pytest.mark.slow


@on("github")
def test_the_app_cannot_push_unless_the_admin_chooses_that(browser, org, admin, team, settings):
    settings.PORTAL_URL = browser.url
    page = browser.signed_in(admin, "/admin/pulls/connection/add/")
    page.fill("[name=url]", org.url)
    page.select_option("[name=kind]", "github")
    page.select_option("[name=team]", str(team.pk))
    page.check("[name=make_app]")
    page.click("[name=_save]")
    assert page.get_by_label("The App cannot push").is_checked()
    assert_accessible(page)

    page.get_by_label("Read and write").check()
    page.get_by_role("button", name="Continue on GitHub").click()
    page.get_by_text("will appear within a minute").wait_for()

    assert org.forge.installations[org.name]["contents"] == "write"
    assert Connection.objects.get().app_id
