from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from reviews.pulls.models import Repository
from reviews.web.admin.base import page_of
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.factories import AgentFactory, RuleFactory

__all__ = ["browser", "chromium"]
pytestmark = pytest.mark.slow


def test_a_first_team_and_repository_are_made_on_one_page(browser, admin, git_repo):
    page = browser.signed_in(admin, "/admin/pulls/repository/add/")
    with page.expect_popup() as opened:
        page.click("#add_id_team")
    popup = opened.value
    popup.fill("[name=name]", "core")
    with popup.expect_event("close"), suppress(Error):  # It may close before the click has returned.
        popup.click("[name=_save]")
    expect(page.locator("#id_team option:checked")).to_have_text("core")
    for address in ("/no/such/folder", git_repo.url):
        page.fill("[name=url]", address)
        with page.expect_navigation():
            page.click("[name=_save]")
        assert_accessible(page)
    assert Repository.objects.get().team.name == "core"


def test_each_kind_of_page_is_accessible(browser, admin, lead, team, waiting_review):
    rule, agent = RuleFactory(team=team, action="approve"), AgentFactory(team=team)
    page = browser.signed_in(admin, "/admin/")
    assert_accessible(page)
    forms = [page_of(row) for row in (team, rule, waiting_review)]
    for path in ("/admin/teams/user/", *forms):
        assert page.goto(path).ok
        assert_accessible(page)
    page.goto(page_of(agent, "do", "new_token"))
    with page.expect_navigation():
        page.get_by_role("button", name="Issue a token").click()
    assert_accessible(page)
    page.goto("/admin/teams/apitoken/")
    assert_accessible(page)
