import pytest

from reviews.pulls.issues import issues_named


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
