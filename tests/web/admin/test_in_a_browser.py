from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from reviews.repositories.models import Repository
from reviews.teams.models import User
from reviews.web.admin.base import page_of
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.factories import AgentFactory, RuleFactory, approval_of, holder_of, refund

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
    for path in ("/admin/teams/user/", "/admin/pulls/connection/add/", *forms):
        assert page.goto(path).ok
        assert_accessible(page)
    page.goto(page_of(agent, "do", "new_token"))
    with page.expect_navigation():
        page.get_by_role("button", name="Issue a token").click()
    assert_accessible(page)
    page.goto("/admin/teams/apitoken/")
    assert_accessible(page)


def test_a_stale_page_is_refused_and_a_reload_repeats_nothing(browser, admin, lead, team):
    page = browser.signed_in(admin, page_of(lead))
    User.objects.filter(pk=lead.pk).update(is_active=False)
    lead.memberships.update(role="viewer")
    page.fill("[name=host_login]", "octo")
    page.click("[name=_save]")
    expect(page.get_by_role("alert")).to_contain_text("Active is now off. lead in core: Role is now “Viewer”.")
    assert_accessible(page)
    with page.expect_navigation():
        page.click("[name=_save]")
    assert User.objects.values_list("is_active", "host_login", "memberships__role").get(pk=lead.pk) == (
        False,
        "octo",
        "viewer",
    )

    page.goto("/settings/tokens/")
    page.get_by_role("button", name="Make a token").click()
    token = page.locator(".secret").inner_text()
    page.reload()
    expect(page.get_by_text("nothing was repeated")).to_be_visible()
    assert (holder_of(token), admin.tokens.count()) == (admin, 1)


def test_a_rule_is_tried_in_a_new_tab_and_the_form_keeps_its_text(browser, admin, team):
    for amount in (10, 900, "many"):
        approval_of(team, refund(amount))
    page = browser.signed_in(admin, f"/admin/approvals/rule/add/?team={team.pk}")
    page.fill("[name=condition]", "args.amount < 50")
    with page.expect_popup() as opened:
        page.click("[name=_try]")
    expect(opened.value.get_by_text("It matches 1 of the last 3 proposals")).to_be_visible()
    assert_accessible(opened.value)
    expect(page.locator("[name=condition]")).to_have_value("args.amount < 50")
