"""An admin takes an empty portal to a first gated review in a real Gitea organisation, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.e2e.test_gate import QUERY, QUICK, signed_in
from tests.support.browser import Browser, assert_accessible, launched
from tests.support.gitea import shared_gitea
from tests.support.stack import PASSWORD, Stack, wait_for

REPOSITORIES = 50


def organisation(gitea):
    """Its address, and the one of its repositories that has code and a protected branch."""
    name = gitea.create_organisation()
    units = {"repo.code": "write", "repo.pulls": "write"}
    team = {"name": "reviewers", "permission": "write", "includes_all_repositories": True, "units_map": units}
    team_id = gitea.call("POST", f"/orgs/{name}/teams", team)["id"]
    for login in ("bot", "lead", "senior"):
        gitea.call("PUT", f"/teams/{team_id}/members/{login}")
    for number in range(REPOSITORIES - 1):
        gitea.call("POST", f"/orgs/{name}/repos", {"name": f"service-{number}", "private": True})
    repo = gitea.create_repo(name=f"{name}/shop")
    repo.protect(status="countersign/main")
    return f"{gitea.url}/{name}", repo


def follow(page, role, name):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).click()


@pytest.mark.slow
def test_four_forms_take_an_empty_portal_to_a_gated_review(tmp_path):
    address, repo = organisation(shared_gitea())
    with Stack(tmp_path, env=QUICK | {"COUNTERSIGN_POLL_SECONDS": "10"}) as stack, launched() as chromium:
        stack.run("user", "add", "admin", "--admin", "--password-stdin", input=PASSWORD)
        browser = Browser(chromium, stack.url)
        page = signed_in(browser, "admin")
        assert_accessible(page)

        follow(page, "link", "Add a team")
        page.fill("[name=name]", "shop")
        follow(page, "button", "Save")

        page.goto("/")
        follow(page, "link", "Invite people")
        page.fill("[name=email]", "Lead <lead@example.invalid>; second@example.invalid")
        page.select_option("[name=team]", label="shop")
        follow(page, "button", "Save")
        link = next(word for word in page.locator("#content").inner_text().split() if word.startswith(stack.url))

        page.goto("/")
        follow(page, "link", "Connect an organisation")
        page.fill("[name=url]", address)
        page.select_option("[name=kind]", "gitea")
        page.select_option("[name=team]", label="shop")
        page.fill("[name=token]", repo.token)
        follow(page, "button", "Save")
        wait_for(lambda: page.reload() and f"{REPOSITORIES} connected" in page.content(), "the discovery")
        page.goto("/")
        expect(page.locator("#first-run .badge")).to_have_count(4)

        follow(page, "link", "Link people")
        expect(page.get_by_label("lead@example.invalid")).to_have_value("lead")
        page.get_by_label("second@example.invalid").fill("senior")
        assert_accessible(page)
        follow(page, "button", "Save")
        page.goto("/")
        expect(page.locator("#first-run .badge")).to_have_count(5)
        page.goto("/admin/accounts/invitation/add/")
        page.focus("[name=host_login]")
        expect(page.locator("datalist option[value=senior]")).to_have_count(1)

        pull = repo.open_pull({"users.py": QUERY}, title="Find users")

        def status():
            found = repo.statuses(repo.head(pull)).get("countersign/main")
            return found and found.state

        lead = browser.new_page()
        lead.goto(link)
        for field in ("password1", "password2"):
            lead.fill(f"[name={field}]", PASSWORD)
        follow(lead, "button", "Create the account")
        wait_for(lambda: lead.goto("/") and "Find users" in lead.content(), "the review")
        wait_for(lambda: status() == "pending", "the gate to hold")
        assert "status checks" in repo.try_merge(pull)
        follow(lead, "link", "Find users")
        for key in "ayS":
            lead.keyboard.press(key)
        wait_for(lambda: status() == "success", "the gate to open")
        assert any(each.path == "users.py" for each in repo.public(pull))
        browser.close()
