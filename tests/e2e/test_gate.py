"""The gate on a real Gitea with a protected branch, with whole processes and a browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import Browser, launched, sign_in
from tests.support.gitea import shared_gitea
from tests.support.stack import PASSWORD, Stack, wait_for

QUERY = "def find(cursor, name):\n    cursor.execute(f\"SELECT * FROM users WHERE name = '{name}'\")\n"
MENDED = 'def find(cursor, name):\n    cursor.execute("SELECT * FROM users WHERE name = %s", [name])\n'
QUICK = {"COUNTERSIGN_POLL_SECONDS": "1", "COUNTERSIGN_SETTLE_SECONDS": "1"}


def signed_in(browser, name):
    page = browser.new_page()
    page.goto("/")
    sign_in(page, name, PASSWORD)
    return page


@pytest.mark.slow
def test_a_merge_waits_for_a_leads_approval_and_an_auditor_finds_it(tmp_path):
    repo = shared_gitea().create_repo()
    repo.allow_statuses()
    repo.protect()
    with Stack(tmp_path, env=QUICK) as stack, launched() as chromium:
        lead = stack.add_user("lead", "--team", "shop", "--role", "approver")
        auditor = stack.add_user("auditor", "--auditor")
        stack.run("repo", "add", repo.url, "--team", "shop", "--host", "gitea", env={"HOST_TOKEN": repo.token})
        browser = Browser(chromium, stack.url)
        page = signed_in(browser, "lead")
        pull = repo.open_pull({"users.py": QUERY}, title="Find users")

        def status_becomes(state):
            def current():
                status = repo.statuses(repo.head(pull)).get("countersign")
                return status and status.state == state

            wait_for(current, f"the status {state}")

        def open_from_the_inbox():
            wait_for(lambda: lead.read("approvals/", status="pending")["results"], "a review to wait")
            page.goto("/")
            with page.expect_navigation():
                page.get_by_role("link", name="Find users").click()

        def sign(*keys):
            for key in (*keys, "S"):
                page.keyboard.press(key)
            expect(page.locator("#decided-by")).to_be_visible()

        open_from_the_inbox()
        status_becomes("pending")
        assert "status checks" in repo.try_merge(pull)

        sign("a", "x")
        status_becomes("failure")
        wait_for(lambda: repo.verdict(pull) == "request_changes", "the verdict to be posted")
        assert repo.public(pull)[0].body.startswith("**Countersign: changes requested.**")
        assert "status checks" in repo.try_merge(pull)

        head = repo.push(pull, {"users.py": MENDED})
        open_from_the_inbox()
        status_becomes("pending")
        assert "status checks" in repo.try_merge(pull)

        sign("y")
        status_becomes("success")
        wait_for(lambda: repo.verdict(pull) == "approve", "the verdict to be posted")
        assert repo.try_merge(pull) == ""

        (merge,) = wait_for(lambda: auditor.read("audit/merges/")["results"], "the merge to be recorded")
        assert (merge["head_sha"], merge["merged_by"], merge["outcome"]) == (head, "author", "signed")
        page = signed_in(browser, "auditor")
        page.goto("/audit/")
        page.get_by_role("link", name="Merges").click()
        expect(page.get_by_role("row").filter(has_text="Find users")).to_contain_text("Signed")
        browser.close()
