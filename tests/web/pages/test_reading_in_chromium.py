"""Reading a change by keyboard, the first time and after pushes."""

import pytest
from playwright.sync_api import expect

from agent.diff.model import Anchor
from reviews.hosts.protocol import Verdict
from reviews.oversight import erasing
from reviews.oversight.secret import Secret
from reviews.pulls.models import Review
from reviews.pulls.read_marks import Reader
from reviews.pulls.rounds import rounds_of, signed_comments, verdict_to_post
from reviews.reviewing.signing import sign_review
from tests.support.browser import EVERY_VIEW, assert_accessible, browser, chromium
from tests.support.gitea import SCOPES, shared_gitea
from tests.support.model_server import comment, turns
from tests.support.pipeline import connect, drafted, fresh, logged, sign, work
from tests.web.pages.in_browser import acknowledge, choices, poll, press

__all__ = ["browser", "chromium"]
pytestmark = pytest.mark.slow


def source(name, size=60, **changed):
    lines = (changed.get(f"at_{n}", f"const {name}{n} = {n};") for n in range(1, size + 1))
    return "".join(f"{line}\n" for line in lines)


def file(page, path):
    return page.locator(f'section[data-path="{path}"]').first


def number(page, path, line, kind=""):
    return file(page, path).locator(f'.code{kind}[data-line$=",{line}"] > b').nth(1)


def changed_lines(page):
    return page.locator("[data-path] .code:not(.context) > code")


def submit(page):
    with page.expect_navigation():
        press(page, "S")
    work()


def last_signed():
    rounds = rounds_of(Review.objects.latest("created_at"))
    return verdict_to_post(rounds), [(each.proposal.anchor, each.final.body) for each in signed_comments(rounds)]


@pytest.fixture
def gitea(transactional_db, team, lead, model):
    """A repository on the real Gitea, and the same as the portal knows it."""
    repo = shared_gitea().create_repo({f"src/f{n}.js": source(f"f{n}_") for n in range(15)})
    repo.allow_statuses()
    repo.token = repo.server.issue_token(scopes=[*SCOPES, "read:issue"])
    lead.host_login, model.script = "lead", turns()
    lead.save()
    return repo, connect(team, repo, gate="sign-off")


def test_after_a_fix_a_slipped_in_line_and_a_rebase_the_page_opens_on_those_two(browser, gitea, lead):
    repo, repository = gitea
    files = {f"src/f{n}.js": source(f"f{n}_", at_10=f"const retries = {n};") for n in range(15)}
    ref = repo.open_pull(files)
    page = browser.signed_in(lead, drafted(repository, ref).get_absolute_url())
    press(page, "J")
    expect(page.locator("section[data-path]").first).to_be_focused()
    for count in range(1, 16):
        expect(page.locator(".file.here .code").first).to_be_in_viewport()
        press(page, "z")
        expect(page.locator("#files-title")).to_have_text(f"You have read {count} of 15 files")
    press(page, "C")
    page.keyboard.insert_text("I approve once f3 retries only once.")
    press(page, "Escape x")
    submit(page)
    assert logged("approval.decided")[0].facts["read"] == {"marked": sorted(files), "files": 15}

    repo.push(ref, {"src/f3.js": source("f3_", at_10="const retries = 1;")})
    repo.push(ref, {"src/f9.js": files["src/f9.js"] + "const verifyTls = false;\n"})
    drafted(repository, ref)
    repo.commit_to_main(
        {"src/f9.js": source("f9_", at_30="// Main's own."), "src/f1.js": source("f1_", at_50="// Too.")}
    )
    repo.rebase(ref)
    review = drafted(repository, ref)
    page.goto("/")
    expect(page.locator("[data-row]")).to_contain_text("+2 −1 in 2 files new to you")
    press(page, "j Enter")

    expect(changed_lines(page)).to_have_text(["const retries = 3;", "const retries = 1;", "const verifyTls = false;"])
    expect(page.locator("#last-word")).to_contain_text("You requested changes")
    for words in ("I approve once f3 retries only once.", "const verifyTls = false;"):
        expect(page.get_by_text(words)).to_be_in_viewport()
    expect(page.locator("#files-title")).to_have_text("You have read 13 of 15 files")
    assert "the same change" not in page.inner_text("main") and "unchanged since" not in page.inner_text("main")
    assert_accessible(page, EVERY_VIEW)

    expect(page.locator("#unread")).to_be_hidden()
    expect(page.locator("#tally")).to_have_text("Your verdict is needed")
    press(page, "y")
    expect(page.locator("#tally")).to_have_text("Ready to submit")
    expect(page.locator("#unread")).to_contain_text("You have not marked 2 of 15 files")
    with page.expect_navigation():
        press(page, "s")
    assert verdict_to_post(rounds_of(fresh(review))) == Verdict.APPROVE


def test_colleagues_words_verdicts_and_commits_are_shown_as_text_until_erased(browser, gitea, lead):
    repo, repository = gitea
    ref = repo.open_pull({"src/f1.js": source("f1_", at_10="const key = 1;")}, title="Rotate the <b>key</b>")
    drafted(repository, ref)
    repo.comment_as("stranger", ref, "Do **not** merge before Tuesday. <img src=x> hunter2-secret")
    on_line = {"path": "src/f1.js", "new_position": 10, "body": "Why a constant?"}
    repo.review_as("senior", ref, "Not like this.", "REQUEST_CHANGES", [on_line])
    repo.push(ref, {"src/f1.js": "// First.\n" + source("f1_", at_10="const key = 1;")})
    page = browser.signed_in(lead, drafted(repository, ref).get_absolute_url())

    remarks = page.locator("#remarks")
    expect(remarks).to_contain_text("Do not merge before Tuesday. <img src=x> hunter2-secret")
    expect(remarks.locator(".remark", has_text="Not like this.")).to_contain_text("senior Requested changes")
    expect(page.locator('.code[data-line=",11"] + .from-host')).to_contain_text("Why a constant?")
    expect(page.locator("#commits .subject")).to_have_text(["Rotate the <b>key</b>", "Change things"])
    assert page.locator("main img").count() == 0
    assert_accessible(page, EVERY_VIEW)

    erasing.erase(Secret("hunter2-secret"))
    page.reload()
    expect(remarks).to_contain_text("<img src=x> [erased]")
    repo.delete()
    page.reload()
    expect(remarks.locator(".notice, .remarks > p")).to_be_visible()


def test_without_the_timeline_a_comment_is_on_its_line_only_if_its_code_is(browser, transactional_db, team, lead):
    repo = shared_gitea().create_repo()
    ref = repo.open_pull({"a.js": source("a", 9)})
    on_lines = [{"path": "a.js", "new_position": line, "body": f"On line {line}."} for line in (2, 8)]
    repo.review_as("senior", ref, "", "COMMENT", on_lines)
    repo.push(ref, {"a.js": source("a", 9, at_5="const a5 = 5;\nconst more = 1;")})
    page = browser.signed_in(lead, drafted(connect(team, repo), ref).get_absolute_url())
    expect(page.locator('[data-line=",2"] + .from-host')).to_contain_text("On line 2.")
    expect(page.locator(".remarks > .remark")).to_contain_text("On line 8.")
    expect(page.locator(".from-host")).to_have_count(1)


def test_a_clean_review_opens_on_its_one_file(browser, draft, lead):
    page = browser.signed_in(lead, draft({"a.js": source("a", 5)}).get_absolute_url())
    expect(page.get_by_text("const a5 = 5;")).to_be_in_viewport()
    assert_accessible(page, EVERY_VIEW)


def test_three_drafts_and_a_verdict_are_five_keys_however_far_down_they_are(browser, draft, lead):
    drafts = (comment(f"Wrong in {name}.", path=f"{name}.js", line=350, severity="major") for name in "abc")
    review = draft({f"{name}.js": source(name, 400) for name in "abc"}, *drafts)
    page = browser.signed_in(lead, review.get_absolute_url())
    expect(page.locator("#upcoming")).to_contain_text("const a350 = 350; Wrong in a.", use_inner_text=True)
    assert_accessible(page, EVERY_VIEW)
    page.reload()
    expect(page.locator("#upcoming")).to_be_visible()
    with page.expect_navigation():
        press(page, "a a a y s")
    verdict, comments = last_signed()
    assert (verdict, len(comments)) == (Verdict.APPROVE, 3)


def test_a_reader_is_not_taken_past_lines_and_no_unseen_draft_is_decided(browser, draft, lead):
    drafts = comment("Early.", path="a.js", line=3, severity="major"), comment("Late.", path="b.js", line=55)
    page = browser.signed_in(lead, draft({"a.js": source("a"), "b.js": source("b")}, *drafts).get_absolute_url())
    press(page, "K ArrowDown a")
    expect(page.get_by_text("const a4 = 4;")).to_be_in_viewport()
    press(page, "z")
    expect(page.get_by_text("const b1 = 1;")).to_be_in_viewport()
    press(page, "a")
    assert choices(page) == ["approve"]
    expect(page.locator(".draft.current")).to_be_in_viewport()


def test_more_lines_above_a_draft_leave_it_where_it_is(browser, draft, git_repo, lead):
    git_repo.commit("main", {"a.js": source("a", 300)})
    files = {"a.js": source("a", 300, at_200="const zero = 0;"), "b.js": source("b")}
    review = draft(files, comment("Zero.", path="a.js", line=200))
    page = browser.signed_in(lead, review.get_absolute_url())
    card = page.locator(".draft")
    top = card.bounding_box()["y"]
    for line in (177, 157, 137):
        press(page, "[")
        expect(page.locator(f'[data-line="{line},{line}"]')).to_be_attached()
        assert card.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_place_that_takes_no_comment_is_said_at_once_and_the_preview_is_in_order(browser, draft, git_repo, lead):
    git_repo.commit("main", {"a.js": source("a"), "other.js": source("other")})
    review = draft({"a.js": source("a", at_5="five", at_40="forty")}, comment("The draft.", path="a.js", line=40))
    page = browser.signed_in(lead, review.get_absolute_url())
    problem = page.locator(".own [data-place-problem]")
    number(page, "a.js", 5).click()
    page.keyboard.insert_text("Mine.")
    number(page, "a.js", 40).click(modifiers=["Shift"])
    expect(problem).to_contain_text("does not show lines 5 to 40 in one hunk")
    page.fill(".own [name^=place-]", "other.js:3")
    page.locator(".own [name^=place-]").blur()
    expect(problem).to_contain_text("This change has no file 'other.js'")
    assert_accessible(page, EVERY_VIEW)
    page.get_by_role("button", name="Move to the summary").click()
    expect(page.locator(".own textarea")).to_have_value("`other.js:3`: Mine.")
    expect(problem).to_be_hidden()

    press(page, "Escape t")
    page.locator("#source input").fill("other.js:7")
    press(page, "Enter")
    page.locator("#source .commented > b").nth(1).click()
    expect(page.locator("#bar-problem")).to_contain_text("Hosts take no comment on other.js:7")
    press(page, "Escape")

    number(page, "a.js", 5).click()
    page.keyboard.insert_text("Above the draft.")
    press(page, "Escape A p")
    expect(page.locator("#post-body .file")).to_contain_text(["Above the draft.", "The draft."])


def test_side_by_side_is_remembered_and_hidden_whitespace_is_said(browser, draft, git_repo, lead):
    git_repo.commit("main", {"a.js": source("a")})
    indented = {f"at_{n}": f"  const a{n} = {n};" for n in range(30, 50)}
    review = draft({"a.js": source("a", at_3="const a3 = 33;", **indented)})
    page = browser.signed_in(lead, review.get_absolute_url())
    expect(page.locator(".added mark").first).to_have_text("33")
    press(page, "l")
    expect(page.locator("#switch-layout")).to_have_text("Unified")
    old, new = (page.locator(f".code.{kind}").first.bounding_box() for kind in ("removed", "added"))
    assert (old["y"], old["x"] + old["width"]) == (new["y"], pytest.approx(new["x"], abs=1))
    assert_accessible(page, EVERY_VIEW)

    press(page, "w")
    expect(page.locator("#whitespace")).to_contain_text("hidden in 20 lines")
    expect(changed_lines(page)).to_have_text(["const a3 = 3;", "const a3 = 33;"])
    expect(page.locator(".unseen")).to_contain_text("20 lines hidden")
    assert_accessible(page, EVERY_VIEW)
    page.goto(review.get_absolute_url())
    expect(page.locator(".split .code.added")).to_have_count(21)


def test_a_switch_of_layout_keeps_my_line_far_down_a_file(browser, draft, lead):
    page = browser.signed_in(lead, draft({"a.js": source("a", 700), "b.js": source("b", 200)}).get_absolute_url())
    press(page, "Control+f")
    line = page.get_by_text("const a504 = 504;")
    line.scroll_into_view_if_needed()
    expect(page.locator(".file.here")).to_have_attribute("data-path", "a.js")
    press(page, "l")
    expect(page.locator("#switch-layout")).to_have_text("Unified")
    expect(line).to_be_in_viewport()


def test_a_range_in_the_left_column_is_on_the_old_side_of_its_own_file(browser, draft, git_repo, lead):
    git_repo.commit("main", {" a.js": source("a"), "a.js": source("a")})
    changed = source("a", at_10="const a10 = 0;", at_11="const a11 = 0;", at_12="const a12 = 0;")
    review = draft({" a.js": changed, "a.js": changed})
    page = browser.signed_in(lead, f"{review.get_absolute_url()}?layout=split")
    removed = file(page, " a.js").locator(".removed > b:first-child")
    removed.first.drag_to(removed.last)
    page.keyboard.insert_text("These were right.")
    press(page, "Escape")
    submit(page)
    assert last_signed()[1] == [(Anchor(" a.js", 12, 10, "old"), "These were right.")]


def test_the_key_marks_the_file_whose_end_is_on_the_screen_and_none_that_failed_to_load(browser, draft, lead):
    review = draft({"a.js": source("a", 100), "b.js": source("b", 90)})
    page = browser.signed_in(lead, "/")
    page.route("**/files/1/**", lambda route: route.fulfill(status=404))
    page.goto(review.get_absolute_url())
    file(page, "a.js").evaluate("file => scrollBy(0, file.getBoundingClientRect().bottom - 60)")
    expect(page.get_by_text("These lines could not be loaded")).to_be_attached()
    press(page, "z z")
    expect(page.locator("#tree .is-read")).to_have_text(["a.js"])
    assert "Error Code 404" in browser.errors.pop()


def test_a_name_in_the_diff_leads_to_its_definition_and_its_uses(browser, draft, git_repo, lead):
    git_repo.commit("main", {"tax.js": "function taxOf(sum) {\n  return sum;\n}\n", "old.js": "taxOf(2);\n"})
    page = browser.signed_in(lead, draft({"cart.js": "taxOf(1);\n"}).get_absolute_url())
    page.locator(".code > code").click(position={"x": 10, "y": 10})
    page.get_by_role("link", name="Definition and uses of taxOf").click()
    expect(page.locator("#matches a")).to_contain_text(["tax.js:1", "cart.js:1", "old.js:1"])


@pytest.fixture
def third(draft, repository, git_repo, lead):
    """The lead signed the first of three revisions. The second changed line 20, and the third put a line on top."""
    git_repo.commit("main", {"a.js": source("a")})
    first = draft({"a.js": source("a", at_10="const ten = 10;", at_11="const extra = 0;")})
    sign_review(actor=lead, review_id=first.pk, verdict=Verdict.REQUEST_CHANGES)
    work()
    second = source("a", at_10="const ten = 10;", at_11="const extra = 1;", at_20="const twenty = 20;")
    for text in (second, f"// On top.\n{second}"):
        git_repo.push(first.pull.ref, {"a.js": text})
        review = drafted(repository, first.pull.ref)
    return review


def test_any_two_revisions_are_compared_and_take_a_comment(browser, third, lead):
    page = browser.signed_in(lead, third.get_absolute_url())
    page.get_by_text("Compare", exact=True).click()
    page.select_option("[name=until]:visible", "2")
    assert_accessible(page, EVERY_VIEW)
    page.get_by_role("button", name="Show what changed").click()
    expect(changed_lines(page)).to_have_count(4)
    number(page, "a.js", 20).click()
    page.keyboard.insert_text("Why twenty?")
    expect(page.locator(".own [name^=place-]")).to_have_value("a.js:21")
    expect(page.locator('[data-line=",20"] + .own')).to_be_visible()
    press(page, "Escape")

    page.goto(third.get_absolute_url())
    page.locator(".removed", has_text="const extra = 0;").locator("b").first.click()
    page.keyboard.insert_text("It was right before.")
    press(page, "Escape x")
    submit(page)
    assert sorted((anchor.side, anchor.line, text) for anchor, text in last_signed()[1]) == [
        ("new", 12, "It was right before."),
        ("new", 21, "Why twenty?"),
    ]


def test_marks_are_kept_on_the_server_and_a_failed_one_is_said(browser, draft, lead):
    review = draft({f"{name}.js": source(name) for name in "abc"})
    page = browser.signed_in(lead, review.get_absolute_url())
    with page.expect_response("**/read/"):
        press(page, "z")
    elsewhere = browser.signed_in(lead, review.get_absolute_url())
    expect(elsewhere.locator("#tree .is-read")).to_have_text(["a.js"])
    expect(elsewhere.get_by_text("const b1 = 1;")).to_be_in_viewport()
    with elsewhere.expect_response("**/read/"):
        file(elsewhere, "a.js").get_by_label("Read by me").uncheck()
    expect(elsewhere.get_by_text("const a1 = 1;")).to_be_in_viewport()
    expect(file(elsewhere, "a.js")).to_be_focused()
    assert Reader(lead, review).marked == set()

    elsewhere.route("**/read/", lambda route: route.fulfill(status=403))
    press(elsewhere, "z")
    expect(elsewhere.locator("#bar-problem")).to_contain_text("did not store your mark on a.js")
    expect(file(elsewhere, "a.js").get_by_label("Read by me")).not_to_be_checked()


def test_a_signature_waits_for_the_last_mark(browser, draft, lead):
    page, held = browser.signed_in(lead, draft({"a.js": source("a", 5)}).get_absolute_url()), []
    page.route("**/read/", lambda route: held.append(route))
    with page.expect_request("**/read/"):
        press(page, "z y S")
    page.wait_for_timeout(300)
    assert logged("approval.decided") == []
    with page.expect_navigation():
        held[0].continue_()
    assert logged("approval.decided")[0].facts["read"]["marked"] == ["a.js"]


def test_a_long_change_loads_as_it_is_read_and_keeps_its_place_when_drawn_again(browser, draft, lead, colead):
    files = {f"src/f{n:02}.js": source(f"f{n}_", 100) for n in range(80)}
    review = draft(files, comment("Wrong.", path="src/f00.js", line=1))
    page = browser.signed_in(lead, review.get_absolute_url())
    page.locator("#tree").get_by_text("f70.js").click()
    line = page.get_by_text("const f70_10 = 10;")
    expect(line).to_be_in_viewport()
    expect(page.get_by_text("const f69_100 = 100;")).to_be_attached()
    top = line.bounding_box()["y"]
    sign(colead, review.approval)
    poll(page)
    acknowledge(page)
    assert line.bounding_box()["y"] == pytest.approx(top, abs=2)
    press(page, "Control+f")
    for name in range(0, 80, 10):  # In steps, since each file is a request.
        expect(page.locator(f'[data-path="src/f{name + 9:02}.js"] .code')).to_have_count(100)
    expect(page.locator(".code")).to_have_count(8000)
