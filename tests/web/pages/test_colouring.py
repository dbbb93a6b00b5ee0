"""Code that a lexer cannot finish is shown plain."""

import pytest

from reviews.web.diffs import highlight as highlighting
from reviews.web.diffs.highlight import highlight, turn_the_page
from tests.support.caps import capped

UNCLOSED_COMMENTS = ["/* <"] * 50_000
COLOURED = ['<i class="k">return</i> <i class="n">1</i>']


@pytest.fixture(autouse=True)
def new_page():
    turn_the_page()
    yield
    turn_the_page()


def test_a_file_that_stalls_its_lexer_costs_only_its_own_colours(monkeypatch):
    with monkeypatch.context() as patch, capped():
        patch.setattr(highlighting, "SECONDS_FOR_PASSAGE", 0.2)
        assert highlight("slow.js", UNCLOSED_COMMENTS) == ["/* &lt;"] * 50_000
    assert highlight("slow.js", ["return 1"]) == ["return 1"]
    assert highlight("a.py", ["return 1"]) == COLOURED


def test_a_page_has_one_allowance_and_the_next_page_has_its_own(client, db, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(highlighting, "SECONDS_FOR_PAGE", 0.1)
        patch.setattr(highlighting, "SECONDS_FOR_PASSAGE", 0.2)
        highlight("slow.js", UNCLOSED_COMMENTS)
        assert highlight("b.py", ["return 1"]) == ["return 1"]
    client.get("/healthz")
    assert highlight("b.py", ["return 1"]) == COLOURED
