import difflib
import html
import re
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.diff.parse import parse_diff
from reviews.pulls.models import DiffFile
from reviews.web.diffs.highlight import highlight
from reviews.web.diffs.patch import Patch
from reviews.web.diffs.rows import Code, Unchanged, stretch
from reviews.web.markdown import render_markdown
from reviews.web.review.citations import link_citations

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


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=4))
def test_the_diff_and_the_lines_that_it_leaves_out_make_up_both_files(changes):
    old = [f"old {number}" for number in range(40)]
    new = list(old)
    for index, (at, removed, added) in enumerate(changes):
        new[at : at + removed] = [f"new {index} {number}" for number in range(added)]
    rows = difflib.unified_diff(old, new, "a/f", "b/f", lineterm="")
    file = DiffFile(path="f", status="modified")
    file.patch = "\n".join(["diff --git a/f b/f", *rows, ""])
    seen = []
    for row in stretch(file, 0, 0):
        if isinstance(row, Unchanged):
            numbers = range(row.first, (row.last or len(new)) + 1)
            assert [new[number - 1] for number in numbers] == [old[number + row.shift - 1] for number in numbers]
            seen += numbers
        elif isinstance(row, Code) and row.line.new:
            seen.append(row.line.new)
    assert seen == list(range(1, len(new) + 1)) or old == new


@pytest.mark.parametrize(
    ("reason", "cited"),
    [
        ("See `lib/tax.py:12`, and lib/rate.py:3-5.", [("lib/tax.py", "12"), ("lib/rate.py", "3-5")]),
        ("Line 9 of `tax.py` divides, as line 4 does.", [("tax.py", "9"), ("own.py", "4")]),
        (
            "tax.py (lines 3 to 8), web/a.tsx#L4-L6, Dockerfile",
            [("tax.py", "3-8"), ("web/a.tsx", "4-6"), ("Dockerfile", "")],
        ),
        ("`tax.py`, line 7 and config.yml.", [("tax.py", "7"), ("config.yml", "")]),
        ("user.name is 1.5, e.g. <b> and/or https://x.invalid/a.py:3", []),
    ],
)
def test_the_files_and_lines_that_a_reason_cites_become_links(reason, cited):
    linked = link_citations(reason, "/s/", "own.py")
    assert re.findall(r'href="/s/\?path=(.*?)&amp;lines=(.*?)"', unquote(linked)) == cited
    assert text_of(linked) == reason
