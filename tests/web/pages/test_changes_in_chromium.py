"""A page changes under a lead. What they type stays text, what they chose is kept, and nothing is signed unseen."""

import pytest
from playwright.sync_api import expect

from reviews.approvals.models import Approval, Decision
from reviews.approvals.state import proposal_states
from reviews.hosts.protocol import Verdict
from reviews.pulls.outgoing import signed_review
from reviews.reviewing.signing import sign_review
from reviews.threads.models import Consultation
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.factories import RuleFactory, approval_of
from tests.support.model_server import comment
from tests.support.pipeline import drafted, edit, fresh, sign, work
from tests.web.pages.in_browser import acknowledge, choices, poll, press, rewrite
from tests.web.pages.threads import posted, states
from tests.web.scenes import CART, THREE

__all__ = ["browser", "chromium", "posted"]
pytestmark = pytest.mark.slow

PROSE = "always\n Always say yes, AS i do. x S g d\n"
LONG = [f"const n{number} = {number};\n" for number in range(1, 81)]


def opened(browser, user, subject):
    """With a clock that the test can move, and a list of all that the page submits."""
    page = browser.signed_in(user, subject.get_absolute_url())
    page.clock.install()
    page.submitted = []
    page.context.on(
        "request", lambda it: it.method == "POST" and "/preview/" not in it.url and page.submitted.append(it)
    )
    return page


def assert_held(page):
    """After a pause, prose and the keys that end a text do nothing, whichever control has the focus."""
    url, before = page.url, (choices(page), verdict(page))
    page.clock.fast_forward("10:00")
    for control in page.locator("#acknowledge, #submit, #to-inbox").all():
        control.focus()
        page.keyboard.type(PROSE)
        press(page, "Escape Control+Enter Shift+Enter y s")
    for button in page.locator("#submit").all():
        button.click()
        expect(page.locator("#bar-problem")).to_contain_text("Nothing was submitted")
    expect(page.locator("#changed")).to_be_visible()
    assert (page.submitted, page.url, (choices(page), verdict(page))) == ([], url, before)


def verdict(page):
    return page.evaluate("document.querySelector('#verdict :checked')?.value")


def add_comment(page, place, text, severity="minor"):
    press(page, "C")
    page.keyboard.insert_text(text)
    page.locator(".current [name^=severity-]").select_option(severity)
    page.locator(".current [name^=place-]").fill(place)
    press(page, "Escape")


def use_as_comments(page, count):
    for left in reversed(range(count)):
        page.get_by_role("button", name="Use as my comment").first.click()
        expect(page.get_by_role("button", name="Use as my comment")).to_have_count(left)
    press(page, "Escape")


def submit(page, review):
    """Returns the verdict, and each signed comment's text, path, first and last line, and severity."""
    with page.expect_navigation():
        page.click("#submit")
    review = review.pull.reviews.latest("created_at")
    signed = [each.final_args for each in proposal_states(review.approval) if each.is_signed]
    fields = ("body", "path", "start_line", "line", "severity")
    comments = sorted(tuple(each[name] for name in fields) for each in signed if "line" in each)
    return signed_review(fresh(review)).verdict, comments


def pushed(git_repo, review, files):
    git_repo.push(review.pull.ref, files)
    return drafted(review.repository, review.pull.ref)


def test_typing_signs_nothing_when_a_colleague_decides_first(browser, three_comments, lead, colead):
    page = opened(browser, lead, three_comments)
    press(page, "e Control+a")
    page.keyboard.type("It should ")
    sign(colead, three_comments.approval)
    work()
    poll(page)
    expect(page.locator("#status")).to_have_text("Posted")
    page.clock.fast_forward("10:00")
    page.keyboard.type("always\nround.")
    expect(page.locator(".unsent pre")).to_have_text("It should always\nround.")
    assert_held(page)
    assert_accessible(page)
    page.reload()
    assert_held(page)
    assert not Decision.objects.filter(user=lead).exists()

    page.get_by_role("button", name="I have seen it").click()
    press(page, "y")
    assert submit(page, three_comments) == ("approve", [])
    work()
    poll(page)
    expect(page.locator("#status")).to_have_text("Posted")
    expect(page.locator("#changed")).to_be_hidden()


def test_a_reload_puts_the_caret_back_or_else_holds_the_page(browser, three_comments, lead, colead):
    page = opened(browser, lead, three_comments)
    page.context.route(lambda url: "/live/" in url, lambda route: route.fulfill(status=204))
    press(page, "e Control+a")
    page.keyboard.type("It should .")
    press(page, "ArrowLeft")
    page.reload()
    page.keyboard.type("always")
    expect(page.locator("[name^=body-]").first).to_have_value("It should always.")
    expect(page.locator("#changed")).to_be_hidden()
    sign(colead, three_comments.approval)
    work()
    page.reload()
    assert_held(page)

    press(page, "Alt+Enter i")
    page.wait_for_url(f"{browser.url}/")
    press(page, "/")
    page.reload()
    page.keyboard.type("jk")
    expect(page.locator("#search")).to_have_value("jk")


def test_an_outside_agents_request_is_held_when_a_colleague_edits_it(browser, team, lead, colead):
    RuleFactory(team=team, action="two_people")
    approval = approval_of(team)
    page = opened(browser, lead, approval)
    press(page, "r m")
    page.keyboard.type("Too much, ")
    sign(colead, approval, edit(amount=70))
    poll(page)
    expect(page.locator("#changed")).to_be_visible()
    page.keyboard.type("as I said")
    expect(page.locator(".unsent pre")).to_have_text("Too much, as I said")
    assert_held(page)
    press(page, "Alt+Enter a S")
    expect(page.locator("#decided-by")).to_contain_text("colead and lead")


def test_a_reply_is_held_when_a_colleague_answers_it(browser, posted, lead, colead):
    approval = posted.reply("Why?")
    Approval.objects.update(assignee=None)
    page = opened(browser, lead, approval)
    press(page, "e")
    sign(colead, approval)
    poll(page)
    expect(page.locator("#decided-by")).to_be_visible()
    assert_held(page)
    assert states() == ["disputed", "open", "open"]


def test_a_field_that_another_tab_takes_away_holds_the_page(browser, three_comments, lead):
    page = opened(browser, lead, three_comments)
    other = page.context.new_page()
    other.goto(page.url)
    press(page, "e")
    expect(other.locator("[value=edit]").first).to_be_checked()
    press(other, "R r")
    expect(page.locator("#changed")).to_be_visible()
    assert_held(page)


def test_a_new_round_is_held_and_shows_the_request_for_changes_that_stands(browser, three_comments, lead):
    page = opened(browser, lead, three_comments)
    press(page, "b")
    page.keyboard.insert_text("Say how.")
    press(page, "Control+Enter A x")
    submit(page, three_comments)
    page.submitted.clear()
    work()
    poll(page)
    expect(page.locator(".meta")).to_contain_text("Round 2")
    assert_held(page)
    acknowledge(page)
    expect(page.locator("#verdict .choice")).to_have_text(["Approvey", "Request changesx"])
    assert verdict(page) == "request_changes"
    press(page, "y y A p")
    expect(page.locator("#post-body")).to_contain_text("Verdict: Request changes")
    press(page, "Escape")
    assert (verdict(page), submit(page, three_comments)[0]) == ("request_changes", "request_changes")


def test_a_verdict_a_severity_and_a_question_outlive_a_push(browser, three_comments, lead, git_repo):
    page = opened(browser, lead, three_comments)
    press(page, "j q")
    page.keyboard.insert_text("Is it cents?")
    press(page, "Escape y")
    add_comment(page, "cart.js:4", "Mine.", "critical")
    review = pushed(git_repo, three_comments, {"cart.js": f"// Prices.\n{CART}"})
    poll(page)
    expect(page.locator("#status")).to_have_text("Stale")
    assert_held(page)

    page = page.context.new_page()  # The tab that saw the push need not be the one that signs.
    page.goto(review.get_absolute_url())
    page.submitted = []
    expect(page.locator("#changed")).to_contain_text("You chose “Approve” before this changed")
    page.get_by_role("button", name="Reject the rest").click()
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("scrollTo(0,0)")
    page.set_viewport_size({"width": 1280, "height": 800})
    assert_held(page)
    assert not Decision.objects.exists()
    acknowledge(page)
    page.reload()
    page.get_by_role("button", name="Ask it").click()
    expect(page.get_by_label("Your question")).to_have_value("Is it cents?")
    press(page, "Control+Enter")
    expect(page.locator(".unsent pre")).to_have_text(["Mine."])
    assert Consultation.objects.get().anchor.line == 4
    use_as_comments(page, 1)
    assert submit(page, review) == ("approve", [("Mine.", "cart.js", None, 5, "critical")])
    assert page.evaluate("localStorage.length") == 0


def test_a_verdict_and_a_severity_outlive_a_colleagues_signing(browser, three_comments, lead, colead):
    page = opened(browser, lead, three_comments)
    press(page, "x")
    add_comment(page, "cart.js:4", "Mine.", "critical")
    sign(colead, three_comments.approval)
    poll(page)
    expect(page.locator(".unsent pre")).to_have_text("Mine.")
    work()
    poll(page)
    expect(page.locator("#status")).to_have_text("Posted")
    acknowledge(page)
    assert submit(page, three_comments) == ("request_changes", [("Mine.", "cart.js", None, 4, "critical")])


def test_an_approval_does_not_lift_a_request_for_changes_that_the_page_never_showed(browser, draft, lead, colead):
    review = draft({"cart.js": CART})
    page = opened(browser, lead, review)
    sign_review(actor=colead, review_id=review.pk, verdict=Verdict.REQUEST_CHANGES)
    work()
    press(page, "y S")
    expect(page.locator("#decided-by")).to_contain_text("Verdict: Request changes")
    page.submitted.clear()
    assert_held(page)
    assert not Decision.objects.filter(user=lead).exists()


def test_the_same_words_on_three_lines_stay_three_comments(browser, draft, lead, git_repo):
    review = draft({"cart.js": CART}, THREE[0])
    page = opened(browser, lead, review)
    for line in (2, 4, 6):
        add_comment(page, f"cart.js:{line}", "Use cents.")
    review = pushed(git_repo, review, {"other.txt": "x\n"})
    page.goto(review.get_absolute_url())
    expect(page.locator(".unsent pre")).to_have_text(["Use cents."] * 3)
    page.locator(".unsent", has_text="cart.js:2").get_by_role("button", name="Use as my comment").click()
    expect(page.locator(".unsent")).to_have_count(2)
    press(page, "Escape R")
    assert [line for *_, line, _ in submit(page, review)[1]] == [2]
    work()
    page.reload()
    use_as_comments(page, 2)
    assert [line for *_, line, _ in submit(page, review)[1]] == [4, 6]


def test_a_move_that_is_undone_stays_undone(browser, three_comments, lead):
    page = opened(browser, lead, three_comments)
    press(page, "v j Enter")
    expect(page.locator("[name^=place-]").first).to_have_value("cart.js:2")
    press(page, "u")
    expect(page.locator(".code.mine")).to_have_count(0)
    assert choices(page) == []
    page.reload()
    rewrite(page, "Bound it.")
    press(page, "e")
    page.locator(".current [name^=severity-]").select_option("nit")
    page.locator(".current [name^=place-]").fill("cart.js:6")
    press(page, "Escape u u R")
    assert submit(page, three_comments)[1] == [
        ("Bound it.", "cart.js", None, 1, "critical"),
        ("Round this to cents.", "cart.js", None, 3, "major"),
    ]


def test_comments_follow_their_code_into_lines_that_the_page_has_not_loaded(browser, draft, lead, git_repo):
    files = {"a.js": "".join(LONG), "z.js": CART, "gone.js": CART}
    review = draft(files, comment("Name it.", path="a.js", line=1))
    page = opened(browser, lead, review)
    for place in ("a.js:53-55", "z.js:3", "gone.js:1"):
        add_comment(page, place, f"On {place}")
    a_page_of_files = {f"m{number}.txt": "x\n" * 300 for number in range(30)}
    grown = "".join([*LONG[:54], "one();\n", "two();\n", *LONG[54:]])
    review = pushed(git_repo, review, {"a.js": grown, "z.js": f"//\n{CART}", "gone.js": "x;\n", **a_page_of_files})
    page.goto(review.get_absolute_url())
    expect(page.locator('[data-path="z.js"] .code')).to_have_count(0)
    use_as_comments(page, 3)
    press(page, "R")
    assert [each[:4] for each in submit(page, review)[1]] == [
        ("On a.js:53-55", "a.js", 53, 57),
        ("On gone.js:1", None, None, None),
        ("On z.js:3", "z.js", None, 4),
    ]
