"""A finding's whole life with nothing in this process: real Gitea, real servers and workers, and a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import Browser, launched, sign_in
from tests.support.gitea import shared_gitea
from tests.support.model_server import Call, ModelServer, Reply, calls, comment, turns
from tests.support.stack import PASSWORD, PATIENCE, Stack, wait_for
from tests.web.pages.in_browser import press
from tests.web.scenes import CART

FINDING, ANSWER = "This can overflow.", "The importer sets a rate with no bound."
PATIENCE_MS = PATIENCE * 1000


def mark_it_fixed(talk):
    number = int(re.search(r"Finding (\d+)", talk.text)[1])
    return turns(calls(Call("mark_fixed", {"finding": number, "reason": "The rate is capped now."})))(talk)


def open_from_the_inbox(page, label):
    row = page.locator("#rows li", has_text=label)
    wait_for(lambda: page.goto("/") and (row.count() or page.wait_for_timeout(500)), f"the inbox to list {label!r}")
    with page.expect_navigation():
        row.get_by_role("link", name="Price the cart").click()


@pytest.mark.slow
def test_a_finding_is_disputed_answered_outlives_an_unrelated_push_and_closes_when_it_is_fixed(tmp_path):
    repo = shared_gitea().create_repo()
    repo.allow_statuses()
    quick = {"COUNTERSIGN_POLL_SECONDS": "1", "COUNTERSIGN_SETTLE_SECONDS": "1"}
    with (
        ModelServer(turns(calls(comment(FINDING, path="cart.js", line=1, severity="minor")))) as model,
        Stack(tmp_path, env=model.environment() | quick) as stack,
        launched() as chromium,
    ):
        lead = stack.add_user("lead", "--team", "shop", "--role", "approver", "--host-login", "lead")
        options = ("--team", "shop", "--host", "gitea", "--gate", "findings")
        stack.run("repo", "add", repo.url, *options, env={"HOST_TOKEN": repo.token})
        ref = repo.open_pull({"cart.js": CART}, title="Price the cart")
        browser = Browser(chromium, stack.url)
        page = browser.new_page()
        page.goto("/")
        sign_in(page, "lead", PASSWORD)

        def status_says(words):
            wait_for(lambda: any(words in each.description for each in repo.statuses(repo.head(ref)).values()), words)

        open_from_the_inbox(page, "1 minor")
        press(page, "a s")
        expect(page.get_by_role("link", name="See it on Gitea")).to_be_visible(timeout=PATIENCE_MS)

        model.script = turns(Reply("It overflows for a huge rate."))
        repo.reply_as("author", ref, FINDING, "This is wrong, why?")
        open_from_the_inbox(page, "Reply")
        expect(page.locator(".posts")).to_contain_text("This is wrong, why?")
        expect(page.locator(".answer")).to_contain_text("It overflows for a huge rate.")
        model.script = turns(Reply(ANSWER))
        press(page, "q")
        page.keyboard.insert_text("Where does a huge rate come from?")
        press(page, "Control+Enter")
        page.get_by_role("button", name="Take as an edit").click(timeout=PATIENCE_MS)
        press(page, "Escape s")
        expect(page.get_by_role("link", name="See it on Gitea")).to_be_visible(timeout=PATIENCE_MS)

        model.script = turns()
        repo.push(ref, {"notes.txt": "Unrelated.\n", "cart.js": "// Prices.\n" + CART})
        (unrelated,) = wait_for(lambda: lead.read("reviews/", status="clean")["results"], "the second review")
        page.goto(f"/reviews/{unrelated['id']}/")
        expect(page.locator("#status")).to_have_text("Findings still open")
        expect(page.get_by_label("Finding on cart.js:2").locator("[data-state]")).to_have_text("Disputed")
        status_says("still open")

        model.script = mark_it_fixed
        repo.push(ref, {"cart.js": "// Prices.\n" + CART.replace("1 * rate", "Math.min(rate, 100)")})
        open_from_the_inbox(page, "Fix to confirm")
        expect(page.locator(".finding")).to_contain_text("Math.min(rate, 100)")
        press(page, "g")
        expect(page.locator("[data-state]")).to_have_text("Fixed")
        expect(page.locator("#status")).to_have_text("Clean")
        status_says("found nothing to decide")
        browser.close()

        # Gitea 1.25 has no route that resolves a thread, so the status is all that shows the fix there.
        (thread,) = repo.host().threads(repo.host().fetch_pull(ref))
        question, answer = (each.body for each in thread.replies)
        assert question == "This is wrong, why?" and answer.endswith(f"```\n{question}\n```\n\n{ANSWER}")
        assert lead.read("approvals/", status="pending")["results"] == []
        stack.run("audit", "verify")
