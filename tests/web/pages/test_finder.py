"""Finding a place or a name in the reviewed commit."""

import html
import re

import pytest
from playwright.sync_api import expect

from reviews.audit.erased import sealed_fingerprints
from reviews.audit.models import Erasure
from reviews.pulls import names
from reviews.repositories.mirrors import mirror_of
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.hosted import connect_repo, hosted, proxy, repo
from tests.support.model_server import comment, turns
from tests.support.pipeline import drafted
from tests.web.pages.in_browser import press

__all__ = ["browser", "chromium", "connect_repo", "hosted", "proxy", "repo"]
CART = "class Cart:\n    def total(self):\n        return 1\n"
FILES = {
    "src/cart.py": CART,
    "src/checkout.py": "# The total is not final.\n" + "\n" * 303 + "due = cart.total() < 5\n" + "pass\n" * 20,
    "src/old_checkout.py": "pass\n",
    "billing/invoice.py": "def total():\n    return subtotal\n\n\nprint(total())\n",
    "docs/totals.md": "Call <b>total</b> once.\nNot subtotal.\n",
    "config.py": 'KEY = zq7leaked42\nconnect("zq7leaked42.tail9", KEY)\n',
    "keys/zq7leaked42.py": "KEY = 1\n",
}
DEFINITIONS = ["src/cart.py:2 def total(self):", "billing/invoice.py:1 def total():"]
USES = [
    "billing/invoice.py:5 print(total())",
    "src/checkout.py:305 due = cart.total() < 5",
    "docs/totals.md:1 Call <b>total</b> once.",
]


@pytest.fixture(autouse=True)
def time_enough_on_a_busy_machine(monkeypatch):
    monkeypatch.setattr(names, "SECONDS", 600)


@pytest.fixture
def review(draft, git_repo):
    git_repo.commit("main", FILES)
    return draft({"src/cart.py": CART.replace("1", "2")}, comment("Why 2?", path="src/cart.py", line=3))


class Shown:
    def __init__(self, response):
        assert response.status_code == 200
        self.html = response.text.partition('<div id="matches">')[2]
        found = re.findall(r'<a [^>]*href="[^"?]*\?([^"]*)" data-source>(.*?)</a>', self.html)
        self.targets = [target for target, _ in found]
        self.links = [html.unescape(re.sub("<.*?>", "", words)) for _, words in found]


@pytest.fixture
def finder(client, lead):
    client.force_login(lead)
    return lambda review, **query: Shown(
        client.get(f"{review.get_absolute_url()}source/", query, headers={"HX-Request": "true"})
    )


def test_a_place_is_found_as_people_paste_it(finder, review):
    pasted = {
        "src/checkout.py:305": "305",
        "checkout.py:305-310": "305-310",
        "  ./src/checkout.py : 305 ": "305",
        "/src/checkout.py:305:17": "305",
        "src/checkout.py#L305": "305",
        "src/checkout.py#L305C2-L310C9": "305-310",
        "`src/checkout.py:305`": "305",
        "(src/checkout.py:305)": "305",
        "src\\checkout.py(305,17)": "305",
        "src/checkout.py:305:17: E501 Line too long": "305",
        'File "/srv/app/src/checkout.py", line 305, in pay': "305",
        "https://git.example.invalid:3000/acme/app/blob/main/src/checkout.py#L305": "305",
        "checkout:305-": "305",
        "src/checkout.py:": "",
        "./src/checkout.py": "",
    }
    first = {typed: finder(review, q=typed).targets[:1] for typed in pasted}

    assert first == {typed: [f"path=src/checkout.py&lines={lines}"] for typed, lines in pasted.items()}
    assert finder(review, q="checkout.py:305").links == ["src/checkout.py:305", "src/old_checkout.py:305"]
    assert "No file matches" in finder(review, q="gone.py:305").html


def test_a_name_lists_its_definitions_then_its_uses_then_paths(finder, review, git_repo):
    git_repo.push(review.pull.ref, {"later.py": "total()\n"})

    shown = finder(review, q="total")

    assert shown.links == [*DEFINITIONS, *USES, "docs/totals.md"]
    assert (shown.targets[0], "<b>" in shown.html) == ("path=src/cart.py&lines=2", False)
    for typed in ("total()", " `total(1, 2)` ", "self.total", ".total(", "TOTAL()"):
        assert finder(review, q=typed).links == [*DEFINITIONS, *USES]
    for typed in ("Cart.total", "cart.total()", "shop::Cart::total"):
        assert finder(review, q=typed).links == [DEFINITIONS[0], *USES]
    assert finder(review, q="cart").links == ["src/cart.py", USES[1]]  # The exact spelling, which nothing defines.
    assert finder(review, q="cart.py").links == ["src/cart.py"]
    assert "No definition or use" in finder(review, q="final").html


def test_a_name_from_the_diff_lists_no_paths_and_the_nearest_first(finder, review, client, viewer):
    asked = {"name": "total", "near": "billing/invoice.py"}

    assert finder(review, **asked).links == finder(review, q="total", **asked).links == [*DEFINITIONS[::-1], *USES]
    assert finder(review, name="total", near="docs/other.md").links[2] == USES[2]
    assert finder(review, q="totals", **asked).links == ["docs/totals.md"]
    for name in ("src/cart.py", "a\nb", "(?", "--help", "\0x"):
        assert "No definition or use" in finder(review, name=name).html
    client.force_login(viewer)
    assert client.get(f"{review.get_absolute_url()}source/", asked).status_code == 403


def test_an_erased_secret_is_neither_shown_nor_found(finder, review):
    searches = ("zq7leaked42", "ZQ7LEAKED42", "zq7leak", "tail9.key", "KEY")
    assert all("zq7leaked42" in finder(review, q=typed).html for typed in searches)

    Erasure.objects.create(sealed=sealed_fingerprints(["zq7leaked42"]))

    assert [finder(review, q=typed).links for typed in searches[:3]] == [[], [], []]
    assert finder(review, name="KEY").links == [
        "config.py:1 KEY = [erased secret]",
        'config.py:2 connect("[erased secret].tail9", KEY)',
    ]
    assert not any("zq7leaked42" in finder(review, q=typed).html for typed in (*searches, ""))


def test_a_common_name_is_cut_short_and_keeps_its_definition(finder, draft, git_repo, monkeypatch):
    users = {f"app/user{number:02}.py": "pay()\n" * 3 for number in range(50)}
    minified = f"{'x,' * 5000}charge{',y' * 5000}\n"
    huge = "charge\n" * 400_000
    git_repo.commit("main", {**users, "zoo/pay.py": "def pay(): ...\n", "min.txt": minified, "huge.txt": huge})
    review = draft({"a.txt": "a\n"})

    shown = finder(review, name="pay")

    assert (shown.links[0], len(shown.links)) == ("zoo/pay.py:1 def pay(): ...", 101)
    assert "only 40 were searched" in shown.html and "first 100 uses" in shown.html
    shown = finder(review, name="charge")
    assert ("x,charge,y" in shown.links[0], len(shown.links[0]) < 200) == (True, True)
    assert "too large to search" in shown.html

    monkeypatch.setattr(names, "SECONDS", 0)
    shown = finder(review, q="pay")
    assert (shown.links, "took too long" in shown.html) == (["zoo/pay.py"], True)


@pytest.mark.parametrize("repo", ["github"], indirect=True)
def test_without_a_mirror_only_the_changed_files_are_searched(finder, repo, hosted, proxy, model, monkeypatch):
    repo.commit_to_main(FILES)
    model.script, repo.serves_git = turns(), False
    review = drafted(hosted, repo.open_pull({"src/cart.py": f"{CART}# More\n", "z.py": "total()\n", "config.py": None}))
    assert not mirror_of(hosted).holds(review.head_sha)
    names._hosted_file.cache_clear()

    proxy.refuse(503, path="/contents/")
    assert "only 0 of the 2 changed files" in finder(review, name="total").html
    monkeypatch.setattr(names, "SECONDS", 0)
    assert "only 1 of the 2 changed files" in finder(review, name="total").html
    monkeypatch.setattr(names, "SECONDS", 600)
    shown = finder(review, name="total")
    assert shown.links == [DEFINITIONS[0], "z.py:1 total()"]
    assert "only the changed files were searched" in shown.html
    proxy.requests.clear()
    assert (finder(review, name="CART").links, proxy.requests) == (["src/cart.py:1 class Cart:"], [])


@pytest.mark.slow
def test_a_caller_is_found_by_its_functions_name_and_a_line_by_its_place(browser, review, lead):
    page = browser.signed_in(lead, review.get_absolute_url())
    opened = page.locator("#source")
    press(page, "t")
    expect(opened.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("Cart.total()")
    expect(opened.locator("#matches a")).to_have_text([DEFINITIONS[0], *USES])
    assert_accessible(page)

    page.keyboard.type("\n")
    expect(opened.locator(".commented")).to_contain_text("def total(self)")
    for typed, keys in (("total()", "ArrowDown " * 4 + "Enter"), ("src/checkout.py:305", "Enter")):
        press(page, "Escape t")
        expect(opened.get_by_role("searchbox")).to_be_focused()
        page.keyboard.insert_text(typed)
        expect(opened.locator("#matches")).to_contain_text("src/checkout.py:305")
        press(page, keys)
        expect(opened.locator(".commented")).to_contain_text("due = cart.total()")
        expect(opened.locator(".commented")).to_be_in_viewport()

    page.goto(f"{review.get_absolute_url()}source/?name=total&near=billing/invoice.py")
    expect(page.get_by_role("searchbox")).to_have_value("total")
    expect(page.locator("#matches a")).to_have_text([*DEFINITIONS[::-1], *USES])
    assert_accessible(page)
