"""The gate on a real Gitea with a protected branch, with whole processes and a browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import Browser, launched, sign_in
from tests.support.gitea import SCOPES, shared_gitea
from tests.support.stack import PASSWORD, Stack, wait_for

QUERY = "def find(cursor, name):\n    cursor.execute(f\"SELECT * FROM users WHERE name = '{name}'\")\n"
MENDED = 'def find(cursor, name):\n    cursor.execute("SELECT * FROM users WHERE name = %s", [name])\n'
QUICK = {"COUNTERSIGN_POLL_SECONDS": "1", "COUNTERSIGN_SETTLE_SECONDS": "1"}
REQUIRED = "countersign/main"


def signed_in(browser, name):
    page = browser.new_page()
    page.goto("/")
    sign_in(page, name, PASSWORD)
    return page


@pytest.mark.slow
def test_a_stack_of_three_is_approved_once_each_and_merges_and_an_auditor_finds_it(tmp_path):
    gitea = shared_gitea()
    repo = gitea.create_repo()
    repo.allow_statuses()
    repo.protect(status=REQUIRED)
    token = gitea.issue_token(scopes=[*SCOPES, "read:issue"])
    with Stack(tmp_path, env=QUICK) as stack, launched() as chromium:
        lead = stack.add_user("lead", "--team", "shop", "--role", "approver", "--host-login", "lead")
        auditor = stack.add_user("auditor", "--auditor")
        stack.run("repo", "add", repo.url, "--team", "shop", "--host", "gitea", env={"HOST_TOKEN": token})
        browser = Browser(chromium, stack.url)
        page = signed_in(browser, "lead")

        def waiting():
            return lead.read("approvals/", status="pending")["results"]

        def status_becomes(pull, state, context=REQUIRED):
            wait_for(lambda: repo.gate(pull, context) == state, f"{context} to be {state} on #{pull.number}")

        def sign(title, *keys):
            page.goto("/")
            with page.expect_navigation():
                page.get_by_role("link", name=title).click()
            for key in (*keys, "S"):
                page.keyboard.press(key)
            expect(page.locator("#decided-by")).to_be_visible()

        bottom = repo.open_pull({"users.py": QUERY}, title="Find users")
        wait_for(waiting, "a review to wait")
        status_becomes(bottom, "pending")
        assert "status checks" in repo.try_merge(bottom)

        sign("Find users", "a", "x")
        status_becomes(bottom, "failure")
        wait_for(lambda: repo.verdict(bottom) == "request_changes", "the verdict to be posted")
        assert repo.public(bottom)[0].body.startswith("**Countersign: changes requested.**")
        assert "status checks" in repo.try_merge(bottom)

        repo.push(bottom, {"users.py": MENDED})
        middle = repo.open_pull({"users.py": f"{MENDED}    return cursor\n"}, title="Return them", base=bottom.head_ref)
        top = repo.open_pull({"README.md": "# App\n\nIt finds users.\n"}, title="Say so", base=middle.head_ref)
        pulls = {"Find users": bottom, "Return them": middle, "Say so": top}
        wait_for(lambda: len(waiting()) == len(pulls), "three reviews to wait")
        status_becomes(bottom, "pending")
        assert "status checks" in repo.try_merge(bottom)

        for title in pulls:
            sign(title, "y")
        for pull in pulls.values():
            status_becomes(pull, "success", f"countersign/{pull.base_ref}")
            wait_for(lambda pull=pull: repo.verdict(pull) == "approve", "the verdict to be posted")
        assert [repo.gate(pull, REQUIRED) for pull in (middle, top)] == [None, None]

        # Gitea moves each onto main as the one below it merges. After a squash, the next has to be rebased as well.
        assert repo.try_merge(bottom, who="lead", lands="merge") == ""
        status_becomes(middle, "success")
        assert repo.try_merge(middle, lands="squash") == ""
        repo.rebase(top, since=repo.head(middle))
        status_becomes(top, "success")
        assert repo.try_merge(top, lands="merge") == ""

        wait_for(lambda: len(auditor.read("audit/merges/")["results"]) == len(pulls), "the merges to be recorded")
        merges = {merge["head_sha"]: merge for merge in auditor.read("audit/merges/")["results"]}
        recorded = [merges[repo.head(pull)] for pull in pulls.values()]
        assert [(merge["outcome"], merge["approved_by"]) for merge in recorded] == [("signed", ["lead"])] * 3
        assert [merge["merged_by"] for merge in recorded] == ["lead", "author", "author"]
        assert waiting() == []
        page = signed_in(browser, "auditor")
        page.goto("/audit/")
        page.get_by_role("link", name="Merges").click()
        for title in pulls:
            expect(page.get_by_role("row").filter(has_text=title)).to_contain_text("Signed")
        browser.close()
