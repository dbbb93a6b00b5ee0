import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from reviews.approvals.models import Decision
from reviews.approvals.opening import Draft
from reviews.approvals.state import proposal_states
from reviews.repositories.models import Repository
from tests.support.browser import assert_accessible, browser, chromium, sign_in
from tests.support.factories import PASSWORD, RuleFactory, approval_of
from tests.support.model_server import comment
from tests.support.pipeline import BUGGY, ask, drafted, sign, work
from tests.web.pages.in_browser import choices, outcomes, poll, posted, press, rewrite
from tests.web.scenes import CART, THREE

__all__ = ["browser", "chromium"]
pytestmark = pytest.mark.slow


def test_three_comments_take_four_keys_and_the_next_review_opens(browser, three_comments, draft, lead):
    second = draft({"cart.js": CART}, *THREE, title="The next one")
    page = browser.signed_in(lead)
    with page.expect_navigation():
        press(page, "j Enter")
    assert choices(page) == []
    press(page, "a 1 2 s")
    page.wait_for_url(f"**{second.get_absolute_url()}")
    assert outcomes(three_comments) == [("approve", ""), ("reject", "wrong"), ("reject", "nit")]
    assert page.evaluate("localStorage.length") == 0


def test_a_review_is_edited_undone_and_watched_to_its_post_by_keyboard(browser, repository, draft, lead, git_repo):
    review = draft({"cart.js": CART}, *THREE)
    page = browser.signed_in(lead, review.get_absolute_url())
    press(page, "?")
    expect(page.get_by_role("dialog")).to_contain_text("Submit and open the next")
    press(page, "a Escape R u")
    assert choices(page) == []
    rewrite(page, "Bound the **rate**.")
    expect(page.locator(".preview strong")).to_have_text("rate")
    press(page, "S")
    expect(page.locator("#bar-problem")).to_contain_text("2 still need a choice")
    press(page, "r 3 a u k j A S")
    expect(page.locator("#decided-by")).to_contain_text("1 edited, 1 rejected, 1 approved")
    work()
    expect(page.locator(".command")).to_have_text(f"git notes --ref=countersign show {review.head_sha}")
    assert posted(git_repo, review) == ["Bound the **rate**.", "Name it after what it holds."]


def test_of_two_leads_racing_one_wins_and_the_other_is_told_who(browser, three_comments, lead, colead):
    pages = [browser.signed_in(who, three_comments.get_absolute_url()) for who in (lead, colead)]
    held = []
    for page, keys in zip(pages, ("A", "R"), strict=True):
        page.route("**/approvals/*/", lambda route: held.append(route))
        page.reload()  # Interception is sure to reach only a page that loads after it.
        rewrite(page, f"Written before {keys}.")
        with page.expect_request("**/approvals/*/"):
            press(page, f"{keys} S")
    while len(held) < 2:
        page.wait_for_timeout(20)
    for route in held:
        route.continue_()
    for page in pages:
        expect(page.locator("#decided-by")).to_be_visible()
    [winner] = set(Decision.objects.values_list("decided_by", flat=True))
    loser = pages[winner == "lead"]
    expect(loser.locator("#problem")).to_contain_text(f"Already decided by {winner}")
    expect(loser.locator(".unsent")).to_contain_text("Written before")


def test_after_a_push_the_new_review_offers_the_text_that_i_had_written(browser, three_comments, lead, git_repo):
    page = browser.signed_in(lead, three_comments.get_absolute_url())
    rewrite(page, "My own words.")
    git_repo.push(three_comments.pull.ref, {"other.txt": "x\n"})
    review = drafted(three_comments.repository, three_comments.pull.ref)
    expect(page.locator("#status")).to_have_text("Stale")
    expect(page.locator(".unsent")).to_contain_text("My own words.")
    page.click("#newer")
    expect(page.locator(".draft").first.locator(".unsent")).to_contain_text("My own words.")
    assert choices(page) == []
    page.get_by_role("button", name="Use this text").click()
    press(page, "Escape R S")
    expect(page.locator("#decided-by")).to_be_visible()
    work()
    assert posted(git_repo, review) == ["My own words."]


def test_choices_survive_a_reload_a_proxys_error_and_an_expired_sign_in(browser, three_comments, lead):
    page = browser.signed_in(lead, three_comments.get_absolute_url())
    rewrite(page, "My own words.")
    press(page, "a 4")
    # Before the reload: a page that is already open can send a request before interception reaches it.
    page.route("**/approvals/*/", lambda route: route.fulfill(status=429, body="Slow down"), times=1)
    # Or the poll could be the first to meet the expired sign-in, and leave the page before the submission.
    page.route(lambda url: "/live/" in url, lambda route: route.fulfill(status=204))
    page.reload()
    expect(page.locator(".preview").first).to_have_text("My own words.")
    press(page, "S")
    expect(page.locator("#bar-problem")).to_contain_text("Your choices and text are kept")
    with page.expect_navigation(url="**/accounts/login/**"):
        Session.objects.all().delete()
        press(page, "S")
    sign_in(page, "lead", PASSWORD)
    assert choices(page) == ["edit", "approve", "reject"]
    press(page, "S")
    expect(page.locator("#decided-by")).to_be_visible()
    assert outcomes(three_comments) == [("edit", ""), ("approve", ""), ("reject", "out_of_scope")]
    assert proposal_states(three_comments.approval)[0].final.body == "My own words."


def test_typing_goes_on_undisturbed_when_a_finding_is_added(browser, draft, lead, colead, client):
    Repository.objects.update(max_findings=2)
    review = draft({"cart.js": CART}, *THREE)
    page = browser.signed_in(lead, review.get_absolute_url())
    press(page, "e Control+a")
    page.keyboard.type("Half")
    client.force_login(colead)
    client.post(f"{review.get_absolute_url()}held-back/{review.held_back.get().pk}/restore/")
    expect(page.locator("#tally")).to_have_text("1 of 3 decided")
    page.keyboard.type(" a thought")
    expect(page.locator(".preview").first).to_have_text("Half a thought")
    press(page, "Control+Enter A")
    assert choices(page) == ["edit"]
    press(page, "Alt+Enter A")
    assert choices(page) == ["edit", "approve", "approve"]


def test_a_reason_for_muting_is_typed_on_when_the_page_is_drawn_again(browser, repository, git_repo, lead, colead):
    review = drafted(repository, git_repo.open_pull({"run.py": BUGGY}))
    page = browser.signed_in(lead, review.get_absolute_url())
    page.locator(".mute summary").first.click()
    page.locator(".mute [name=reason]").first.click()
    page.keyboard.type("It is ")
    sign(colead, review.approval)
    poll(page)
    expect(page.locator("#decided-by")).to_be_visible()
    page.keyboard.type("always noise")
    expect(page.locator(".mute [name=reason]").first).to_have_value("It is always noise")


def test_drafting_is_followed_live(browser, repository, git_repo, lead):
    review = ask(repository, git_repo.open_pull({"run.py": BUGGY}))
    page = browser.signed_in(lead, review.get_absolute_url())
    for note in ("Read 1 of 2 parts", "Read 2 of 2 parts"):
        review.change(note=note)
        expect(page.locator("#progress")).to_have_text(note)
    work()
    expect(page.locator("#tally")).to_have_text("2 to decide")
    press(page, "a")
    assert choices(page) == ["approve"]


def test_deciding_works_without_javascript(browser, three_comments, lead, git_repo):
    page = browser.signed_in(lead, three_comments.get_absolute_url(), java_script_enabled=False)
    for index, choice in enumerate(("approve", "edit", "reject")):
        page.locator(f"[value={choice}]").nth(index).check()
    page.locator("[name^=body-]").nth(1).fill("Use *cents*.")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator(".preview em")).to_have_text("cents")
    page.click("#submit")
    expect(page.locator("#decided-by")).to_be_visible()
    work()
    assert posted(git_repo, three_comments) == ["This can overflow.", "Use *cents*."]


def test_the_inbox_updates_without_moving_a_row(browser, team, lead, colead):
    first, _ = approval_of(team, title="First"), approval_of(team, title="Second")
    page = browser.signed_in(lead)
    place = page.get_by_role("link", name="Second").bounding_box()
    sign(colead, first)
    approval_of(team, title="Urgent", escalated_at=first.created_at)
    expect(page.locator("#arrivals")).to_have_text("Show 1 new")
    expect(page.locator(".gone")).to_contain_text("First")
    assert page.get_by_role("link", name="Second").bounding_box() == place
    page.click("#arrivals")
    expect(page.locator("[data-row] a")).to_have_text(["Urgent", "Second"])


def test_every_page_is_accessible_and_keeps_markup_as_text(browser, draft, team, senior, admin, repository, git_repo):
    assert_accessible(browser.signed_in(admin))
    markup, long = "<img src=x onerror=alert(1)>", "long" * 60
    path, code = f"{long}/{markup}.py", f"x = '{markup}{long}'  # 1\n" + "y = 2\n" * 400
    Repository.objects.update(max_findings=3)
    on_markup = comment(f"{markup} {long}", path=path, line=1, severity="critical", why=markup, suggestion="x = 1")
    review = draft({path: code, "cart.js": CART, f"{markup}.txt": markup}, on_markup, *THREE, title=markup + long)
    RuleFactory(team=team, name=markup, action="approve", condition="false")
    arguments = {markup: markup, "flag": True, "list": [long]}
    outside = approval_of(team, Draft(markup, "shop", arguments, ["approve", "edit", "reject"], note=markup))
    queued = ask(repository, git_repo.open_pull({"a.txt": "a\n"}))

    page = browser.signed_in(senior, review.get_absolute_url())
    page.click("#held-back summary")
    for loaded in (".held", "[data-path$='.txt'] .code", ".code:has(b:text-is('300'))"):
        expect(page.locator(loaded)).to_be_visible()
    for index, choice in enumerate(("edit", "reject", "send_back")):
        page.locator(f"[value={choice}]").nth(index).check()
    assert_accessible(page)
    assert page.locator("main img").count() == 0

    others = ["/", "/?tab=under-way", "/repositories/", f"/repositories/{repository.pk}/", f"/teams/{team.pk}/rules/"]
    others.append(f"/teams/{team.pk}/rules/add/?kind=docs")
    for url in (*others, "/nowhere/", queued.get_absolute_url(), outside.get_absolute_url()):
        page.goto(url)
        press(page, "e")
        assert_accessible(page)
        assert page.locator("main img").count() == 0
