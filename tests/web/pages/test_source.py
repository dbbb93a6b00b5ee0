"""Reading the repository around a draft."""

import pytest
from playwright.sync_api import expect

from agent.diff.model import Line
from reviews.errors import Unavailable
from reviews.pulls import source
from tests.support.browser import PHONE, assert_accessible, browser, chromium
from tests.support.model_server import comment
from tests.web.pages.in_browser import choices, press

__all__ = ["browser", "chromium"]
HTMX = {"HX-Request": "true"}
LONG = "".join(f"const n{number} = {number};\n" for number in range(1, 701))


@pytest.fixture
def review(draft, git_repo):
    others = {"lib/tax.js": LONG, "lib/rate.js": "1\n", "old/rate.js": "2\n", "logo.png": b"\0\1"}
    git_repo.commit("main", {"cart.js": LONG, **others})
    why = "The caller in tax.js:400 passes null, and `lib/rate.js` has no bound."
    changed = LONG.replace("const n50 = 50;\n", "const n50 = 0;\nconst more = 1;\n")
    quotes = [{"path": "lib/tax.js", "line": 600, "quote": each} for each in ("const n600 = 600;", "invented();" * 30)]
    return draft({"cart.js": changed}, comment("This is zero.", path="cart.js", line=50, why=why, evidence=quotes))


def test_files_and_context_are_read_at_the_reviewed_commit(client, review, lead, viewer, git_repo, monkeypatch):
    git_repo.push(review.pull.ref, {"cart.js": "replaced\n", "lib/tax.js": "replaced\n"})
    client.force_login(lead)

    def get(query):
        return client.get(review.get_absolute_url() + query, headers=HTMX)

    below = get("files/0/context/?first=55&last=&shift=-1").context
    assert below["rows"][0].line == Line("context", 54, 55, "const n54 = 54;")
    assert (len(below["rows"]), below["below"].first) == (20, 75)
    assert [row.line.new for row in get("files/0/context/?first=700&shift=-1").context["rows"]] == [700, 701]

    cited = get("source/?path=tax.js&lines=400-401").context
    assert [row.line.text for row in cited["rows"] if row.is_commented] == ["const n400 = 400;", "const n401 = 401;"]
    assert get(f"source/?{cited['earlier']}").context["rows"][-1].line.new == cited["rows"][0].line.new - 1
    assert get(f"source/?{cited['later']}").context["rows"][0].line.new == cited["rows"][-1].line.new + 1
    assert get("source/?path=rate.js").context["matches"] == ["lib/rate.js", "old/rate.js"]
    assert get("source/?q=RATE+old").context["matches"] == ["old/rate.js"]
    for query, words in (
        ("path=lib/../cart.js", "There is no file"),
        ("path=logo.png", "cannot be shown"),
        ("path=lib/rate.js&lines=9", "ends before the line"),
    ):
        assert words in get(f"source/?{query}").text

    def unavailable(*arguments):
        raise Unavailable("The host did not answer.")

    monkeypatch.setattr(source, "read_file", unavailable)
    assert all("did not answer" in get(each).text for each in ("source/?path=cart.js", "files/0/context/?first=55"))

    client.force_login(viewer)
    page = client.get(review.get_absolute_url()).text
    assert "/source/" not in page and "/context/" not in page


@pytest.mark.slow
def test_context_citations_and_any_file_are_reached_by_keyboard(browser, review, lead):
    page = browser.signed_in(lead, review.get_absolute_url(), viewport=PHONE)
    for key, line in (("[", "27,27"), ("[", "7,7"), ("]", "73,74")):
        press(page, key)
        expect(page.locator(f'[data-line="{line}"]')).to_be_visible()
    page.get_by_role("link", name="Expand down").focus()
    for line in ("93,94", "113,114"):
        press(page, "Enter")
        expect(page.locator(f'[data-line="{line}"]')).to_be_visible()

    expect(page.locator(".quoted")).to_contain_text(["600const n600 = 600;", "invented();"])
    assert_accessible(page)
    opened = page.locator("#source")
    press(page, "f")
    expect(opened.locator(".commented")).to_contain_text("const n400")
    expect(opened.locator(".commented")).to_be_in_viewport()
    assert_accessible(page)
    for keys, path in (("Escape f", "lib/rate.js"), ("Escape f", "lib/tax.js"), ("Escape o", "cart.js")):
        press(page, keys)
        expect(opened.locator(".file-head .file-name")).to_have_text(path)
    press(page, "Escape t")
    expect(opened.locator("input")).to_be_focused()
    page.keyboard.type("old rate\n")
    expect(opened.locator(".file-head .file-name")).to_have_text("old/rate.js")
    assert choices(page) == []
    page.goto(f"{review.get_absolute_url()}deep/")
    expect(page.get_by_role("button", name="Start the deep review")).to_be_visible()
    assert_accessible(page)
