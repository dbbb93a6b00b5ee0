import pytest

from reviews.pulls.issues import issues_named, numbers_closed


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Fixes #12, and see acme/docs#3. (#7)", ["#12", "acme/docs#3"]),
        ("APP-12: mend it\n\nCloses OPS-4 and [QA-9]", ["APP-12", "OPS-4", "QA-9"]),
        ("See https://git.example/acme/app/-/issues/5.", ["https://git.example/acme/app/-/issues/5"]),
        ("UTF-8 as in SHA-256, the colour #123abc, &#39; and page#2", []),
    ],
)
def test_issues_are_found_as_people_write_them(text, named):
    assert issues_named([text, text], own=7) == named


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Fixes #12", [12]),
        ("CLOSES: #1, #2 and #3.\r\nResolved issue #1", [1, 2, 3]),
        ("**Fixes** Acme/App#4, other/app#5, app#6", [4]),
        ("closes https://host.test/acme/app/issues/7 and <https://host.test/acme/app/-/issues/8>", [7, 8]),
        ("Fixes [#9](https://host.test/acme/app/issues/9)", [9]),
        ("Fixes https://host.test/acme/other/issues/7", []),
        ("See #12. A prefix #13. Fix the total, like #14", []),
        ("Fixes " + "other/app#1, " * 50 + "#2. fix#3 fix#4", [3, 4]),
        ("<!-- For example: Fixes #123 -->", []),
        (" ".join(f"fixes #{number}" for number in range(1, 99)), [1, 2, 3, 4, 5]),
    ],
)
def test_only_this_repositorys_issues_after_a_closing_word_are_closed(text, numbers):
    assert numbers_closed(text, "https://host.test/acme/app") == numbers
