"""Only the prose of a comment can ask for a review."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reviews.replies.commands import asks_for_review, prose_lines

ASK = "/countersign review"
ASKING = [
    "@",
    "   @.",
    "Ready.\r\n@\r\nThanks.",
    "Ready.\n    @",
    "```\ncode\n```\n@",
    "> Is it ready?\n\n@",
    "> Is it ready?\n>\n@",
    ">>>\nIs it ready?\n>>>\n@",
    "<!-- A template. -->\n@",
    "One ` tick.\n@",
    "One ` tick.\n\n@\n\nAnother `.",
    "Not \\`code\n@\n\\`",
    "`<!--` and `<pre>` are tags.\n@",
    "<pre>\ncode\n</pre>\n\n@",
    "- Done.\n@",
    "```\n@\n```\n\n@",
]
NOT_ASKING = [
    "```\n@\n```",
    "~~~sh\r\n@\r\n~~~",
    "````\n```\n@\n```\n````",
    "```\n~~~\n\n@",
    "1. Write:\n   ```\n   @\n   ```",
    "- ```\n  @\n  ```",
    "Write:\n\n    @",
    "\t@",
    "`@`",
    "Write `\n@\n` there.",
    "Write ``a ` b\n@\n`` there.",
    "> @",
    "> They wrote:\n@",
    "- > They wrote:\n@",
    ">>>\n\n@\n\n>>>",
    "<!--\n\n@\n\n-->",
    "Hello <!--\n@\n-->",
    "<pre>\n\n@\n</pre>",
    "Write <code>\n@\n</code>",
    "<blockquote>\n\n@\n\n</blockquote>",
    "- @",
    "# @",
    "@ please",
]


@pytest.mark.parametrize("comment", ASKING + NOT_ASKING)
def test_only_prose_asks_for_a_review(comment):
    assert asks_for_review(comment.replace("@", ASK)) == (comment in ASKING)


PIECES = st.sampled_from(
    ["\n", "\n", "\r", "`", "```", ">", ">>>", "- ", "    ", "<!--", "-->", "<pre>", "\\", "\f", "a"]
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(PIECES, max_size=30).map("".join))
def test_whatever_surrounds_it_a_command_counts_first_in_a_comment_and_never_in_a_fence(noise):
    fence = "~" * 5
    assert asks_for_review(f"{ASK}\n\n{noise}")
    assert not asks_for_review(f"{fence}\n{noise}\n{ASK}\n{noise}\n{fence}\n{noise}")


def steps_to_read(text):
    steps = 0

    def count(*event):
        nonlocal steps
        steps += 1

    sys.setprofile(count)
    try:
        list(prose_lines(text))
    finally:
        sys.setprofile(None)
    return steps


@pytest.mark.parametrize("piece", [">     a\nb\n", "[a\n", "a <!--\n", "`` ` ", "- - a\n\n", "```\n", "<code>\n"])
def test_the_work_grows_no_faster_than_the_comment(piece):
    steps_to_read(piece)  # The parser sets itself up.
    assert steps_to_read(piece * 400) < 4.5 * steps_to_read(piece * 100)
