import difflib
import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.diff.parse import parse_diff
from reviews.web.markdown import render_markdown
from reviews.web.review.highlight import highlight
from reviews.web.review.patch import Patch

texts = st.lists(st.sampled_from(["a", "b", "c", "", "@@ x", "++ b", "\\ no", "\f"]), max_size=30)


def patch_of(old, new):
    rows = difflib.unified_diff(old, new, "a/f", "b/f", lineterm="", n=1)
    return "\n".join(["diff --git a/f b/f", *rows, "\\ No newline at end of file", ""])


def lines_of(hunks):
    return [line for hunk in hunks for line in hunk.lines]


def text_of(markup):
    return html.unescape(re.sub("<[^>]+>", "", markup))


@given(texts, texts, st.integers(1, 9))
def test_a_diff_read_in_stretches_has_the_lines_of_the_whole(old, new, size):
    text = patch_of(old, new)
    patch = Patch(text)
    stretches = [patch.hunks(start, start + size) for start in range(0, len(patch), size)]
    assert [line for each in stretches for line in lines_of(each)] == lines_of(parse_diff(text)[0].hunks)


@given(texts, texts)
def test_every_line_is_found_by_its_number(old, new):
    text = patch_of(old, new)
    patch = Patch(text)
    for line in lines_of(parse_diff(text)[0].hunks):
        for side in ("old", "new"):
            if number := line.number(side):
                row = patch.row_of(side, number)
                assert lines_of(patch.hunks(row, row + 1)) == [line]
                assert patch.lines(side, number, number) == [line.text]


@pytest.mark.parametrize("path", ["a.py", "a.html", "a.js", "Makefile", "a.unknown"])
def test_highlighting_never_changes_the_code(path):
    lines = ["", '"""<script>', '</i>"""', "\tif a < b & c:", "x" * 500, ""]
    assert [text_of(line) for line in highlight(path, lines)] == lines


def test_code_is_coloured_by_its_language():
    assert highlight("a.py", ["return 1"]) == ['<i class="k">return</i> <i class="n">1</i>']


def test_characters_that_would_hide_code_are_spelt_out():
    assert highlight("a", ["a\u202eb\rc\r"]) == ["a{U+202E}b{U+000D}c"]


def test_a_very_long_line_says_how_much_is_left_out():
    assert highlight("a.js", ["x" * 12_000])[0].endswith("and 10,000 more characters")


@pytest.mark.parametrize(
    "text", ["<script>x</script>", "<img src=x onerror=y>", "![a](http://x.invalid/a.png)", "[a](javascript:x)"]
)
def test_markdown_runs_and_fetches_nothing(text):
    assert not re.search('<script|<img|href="javascript', render_markdown(text))


def test_a_hidden_comment_is_shown():
    assert "<!-- secret -->" in text_of(render_markdown("Hello <!-- secret -->"))


@pytest.mark.parametrize("language", ["suggestion", "suggestion:-0+0"])
def test_a_suggestion_is_shown_as_a_diff(language):
    shown = render_markdown(f"```{language}\nb < 1\n```", ["a"])
    assert '<span class="line removed">-a\n</span><span class="line added">+b &lt; 1\n</span>' in shown
