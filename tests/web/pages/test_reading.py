"""What a review's page shows of the change, and to whom as what."""

import difflib
import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reviews.hosts.protocol import Verdict
from reviews.pulls.models import DiffFile
from reviews.pulls.read_marks import Reader
from reviews.reviewing.comments import OwnComment, Place
from reviews.reviewing.signing import sign_review
from reviews.web.diffs.rows import Code, Hidden, Layout, stretch
from tests.support.git_repo import Executable
from tests.support.model_server import calls, comment, turns
from tests.support.pipeline import drafted, logged, work
from tests.web.scenes import CART

pytestmark = pytest.mark.slow

LONG = "".join(f"line {number}\n" for number in range(1, 41))
lines = st.lists(st.text("ab <&\t(", max_size=6), max_size=12)


@pytest.fixture
def client(client, lead):
    client.force_login(lead)
    return client


def rows_of(old, new, **layout):
    file = DiffFile(path="f.py", status="modified")
    file.patch = "\n".join(["diff --git a/f b/f", *difflib.unified_diff(old, new, "a/f", "b/f", lineterm="", n=99), ""])
    return [row for row in stretch(file, 0, 0, Layout(**layout)) if isinstance(row, Code | Hidden)]


def text_of(markup):
    return html.unescape(re.sub("<[^>]+>", "", markup))


def test_changed_words_are_marked_unless_the_whole_line_differs():
    rows = rows_of(["get(url, verify=True)", "one thing"], ["# A note.", "get(url, verify=False)", "else entirely"])
    marked = [text_of("".join(re.findall("<mark>(.*?)</mark>", row.html))) for row in rows]
    assert marked == ["True", "", "", "False", ""]


@given(lines, lines, st.booleans())
def test_no_layout_changes_or_reorders_either_side(old, new, is_split):
    rows = rows_of(old, new, is_split=is_split)
    for side, other in ((old, "added"), (new, "removed")):
        assert [text_of(row.html) for row in rows if row.line.kind != other] == side or old == new


@given(lines, lines)
def test_hiding_whitespace_hides_nothing_else_and_counts_what_it_hides(old, new):
    plain = [row.line for row in rows_of(old, new) if row.line.kind != "context"]
    rows = rows_of(old, new, hides_whitespace=True)
    shown = [row.line for row in rows if isinstance(row, Code)]
    gone, come = ([x.text.split() for x in plain if x.kind == kind and x not in shown] for kind in ("removed", "added"))
    assert gone == come
    assert len(come) == sum(row.hidden if isinstance(row, Hidden) else row.hides_whitespace for row in rows)


def test_the_riskiest_files_come_first_and_tests_generated_and_lock_files_last(client, draft):
    order = [
        *("src/flagged.js", "src/auth/session.js", "src/nit.js", "src/large.js", "src/small.js", "README.md"),
        *("tests/test_cart.js", "dist/app.min.js", "package-lock.json"),
    ]
    drafts = [comment("Wrong.", path=order[0], line=1, severity="major")]
    drafts += [comment("Odd.", path=order[2], line=1, severity="nit")]
    review = draft({path: CART * (2 if "large" in path else 1) + f"// {path}\n" for path in order}, *drafts)
    assert [each.file.path for each in client.get(review.get_absolute_url()).context["files"].shown] == order


def test_the_description_is_rendered_and_its_markup_stays_text(client, three_comments):
    three_comments.pull.description = "## Why\n\n**Cents** <img src=x> ![a](http://x.invalid/a.png)\u202e"
    three_comments.pull.save()
    page = client.get(three_comments.get_absolute_url()).text
    assert "<h2>Why</h2>" in page and "<strong>Cents</strong> &lt;img src=x&gt;" in page and "{U+202E}" in page
    assert page.index("<h2>Why</h2>") < page.index('id="file-0"') and '<img src="http' not in page


@pytest.fixture
def revised(draft, repository, git_repo, lead, model):
    """The lead has asked for changes, and the author has pushed one line. One new draft is on another line."""
    first = draft({"a.txt": LONG, "b.txt": "b\n"})
    Reader(lead, first).mark(["b.txt"])
    sign_review(actor=lead, review_id=first.pk, verdict=Verdict.REQUEST_CHANGES, comments=[OwnComment("Mend line 2.")])
    work()
    git_repo.push(first.pull.ref, {"a.txt": LONG.replace("line 2\n", "two\n")})
    model.script = turns(calls(comment("Here.", path="a.txt", line=2), comment("Far off.", path="a.txt", line=30)))
    return drafted(repository, first.pull.ref)


def test_a_leads_own_finding_comes_before_the_diff_once_its_code_has_changed(
    client, draft, repository, git_repo, lead, model
):
    first, own = draft({"a.txt": LONG}), [OwnComment(f"Mend {line}.", Place("a.txt", line)) for line in (2, 30)]
    sign_review(actor=lead, review_id=first.pk, verdict=Verdict.REQUEST_CHANGES, comments=own)
    work()
    git_repo.push(first.pull.ref, {"a.txt": LONG.replace("line 2\n", "two\n")})
    model.script = turns()
    context = client.get(drafted(repository, first.pull.ref).get_absolute_url()).context
    places = [[each.place for each in context[name]] for name in ("findings_above", "findings_below")]
    assert places == [["a.txt:2"], ["a.txt:30"]]


def test_a_comparison_leaves_no_draft_out(client, revised):
    files = client.get(revised.get_absolute_url()).context["files"]
    placed = [
        [(row.line.text, card.text) for row in each.rows for card in getattr(row, "cards", ())]
        for each in (*files.shown, *files.excerpts)
    ]
    assert placed == [[("two", "Here.")], [("line 30", "Far off.")]]


def test_each_person_opens_on_what_is_new_to_them(client, revised, colead):
    for who, size, heading in (
        (None, "+1 −1 in 1 file new to you", "New since you"),
        (colead, "2 files, +41 −0", "The whole"),
    ):
        if who:
            client.force_login(who)
        assert size in client.get("/").text
        page = client.get(revised.get_absolute_url()).text
        assert (heading in page, "Mend line 2." in page) == (True, who is None)


@pytest.mark.parametrize("query", ["files/", "?since=9", "?since=x&until=1", "?since=2&until=2", "?since=start&at=%00"])
def test_its_own_address_or_a_view_that_does_not_exist_shows_the_whole_change(client, revised, query):
    assert len(client.get(revised.get_absolute_url() + query).context["files"].shown) == 2


def test_files_that_could_not_be_compared_are_named_and_shown_whole(client, revised, repository, git_repo, model):
    model.script = turns()
    git_repo.commit_to_main({"a.txt": "The base's own.\n", "b.txt": "The base's too.\n"})
    git_repo.force_push(revised.pull.ref, git_repo.commit("resolved", {"a.txt": "Resolved.\n"}, parent="main"))
    page = client.get(drafted(repository, revised.pull.ref).get_absolute_url())
    assert "2 files could not be compared: a.txt and b.txt." in page.text
    assert [(each.note, each.is_read, each.rows[-1].line.text) for each in page.context["files"].shown] == [
        ("Not compared, so this is its whole change", False, "Resolved."),
        ("The author has dropped this change", False, "b"),
    ]


def shown_to(client, review, query=""):
    files = client.get(review.get_absolute_url() + query).context["files"].shown
    return {
        each.file.path: [row.line.text for row in each.rows if isinstance(row, Code) and row.line.kind == "added"]
        for each in files
        if each.takes_mark and not each.is_read
    }


def test_a_second_reading_that_was_left_half_done_hides_nothing(client, repository, git_repo, lead):
    ref = git_repo.open_pull({"a.txt": "a\n", "b.txt": LONG})
    Reader(lead, drafted(repository, ref)).mark(["a.txt", "b.txt"])
    git_repo.push(ref, {"a.txt": "A\n", "b.txt": f"slipped in\n{LONG}"})
    Reader(lead, drafted(repository, ref)).mark(["a.txt"])
    git_repo.push(ref, {"b.txt": f"slipped in\n{LONG}last\n"})
    third = drafted(repository, ref)
    assert shown_to(client, third) == {"b.txt": ["slipped in", "last"]}
    assert shown_to(client, third, "?since=2") == {}
    assert "which is later than the revisions shown" in client.get(f"{third.get_absolute_url()}?since=1&until=2").text

    Reader(lead, third).mark(["b.txt"])
    git_repo.push(ref, {"a.txt": "A\nmore\n"})
    assert shown_to(client, drafted(repository, ref)) == {"a.txt": ["more"]}


def test_a_first_reading_that_was_left_half_done_goes_on_with_the_rest(client, repository, git_repo, lead):
    ref = git_repo.open_pull(dict.fromkeys("abcd", "one\n"))
    Reader(lead, drafted(repository, ref)).mark(["a", "b"])
    git_repo.push(ref, {"b": "one\ntwo\n", "c": "one\ntwo\n"})
    assert shown_to(client, drafted(repository, ref)) == {"b": ["two"], "c": ["one", "two"], "d": ["one"]}


def test_what_changes_without_showing_in_a_line_is_said(client, repository, git_repo):
    long = "x" * 2100
    git_repo.commit_to_main({"run.sh": "a\n", "crlf.sh": "a\n", "end.txt": "a\n", "long.txt": f"{long} tls=true\n"})
    files = {"run.sh": Executable("b\n"), "crlf.sh": "a\r\n", "end.txt": "a", "long.txt": f"{long} tls=<false>\n"}
    page = client.get(drafted(repository, git_repo.open_pull(files | {"new": Executable("a")})).get_absolute_url()).text
    for words in (
        "was a plain file, and is now executable",
        "It is executable.",
        "{CRLF}",
        "no longer ends with a line",
    ):
        assert page.count(words) == 1
    whole = client.get(html.unescape(re.findall(r'href="([^"]*)" target="_blank">This line', page)[-1]))
    assert (whole["Content-Type"], whole.text) == ("text/plain; charset=utf-8", f"{long} tls=<false>")


@pytest.mark.parametrize(("old", "new"), [("rm -rf /tmp", "rm -rf / tmp"), ("// a b()", "// a\u2028b()")])
def test_a_space_that_changes_the_meaning_is_never_hidden(old, new):
    assert [row.line.kind for row in rows_of([old], [new], hides_whitespace=True)] == ["removed", "added"]


def test_a_refused_form_keeps_its_view(client, revised):
    approval = revised.approval
    page = client.post(approval.get_absolute_url(), {"digest": approval.digest, "since": "start", "layout": "split"})
    assert (page.status_code, page.context["view"].query) == (400, "since=start&layout=split")


def test_auditors_see_the_marks_as_the_signers_own_statement(client, revised, auditor):
    client.force_login(auditor)
    entry = logged("approval.decided")[0]
    words = "lead had marked 1 of 2 files as read, which is their own statement"
    for url in (entry.get_absolute_url(), f"/audit/timeline/{entry.review}/"):
        assert f"{words}</summary><ul><li><code>b.txt" in client.get(url).text
    assert f"{words}: b.txt" in b"".join(client.get("/audit/export/csv/").streaming_content).decode()


def test_a_stack_shows_the_pull_requests_below_and_above(client, repository, git_repo):
    reviews, base = [], "main"
    for title in ("Tables", "Queries", "Pages", "Docs"):
        ref = git_repo.open_pull({f"{title}.txt": "a\n"}, title=title, base=base)
        reviews.append(drafted(repository, ref))
        base = ref.head_ref
    alone = drafted(repository, git_repo.open_pull({"alone.txt": "a\n"}))
    stack = client.get(reviews[2].get_absolute_url()).context["stack"]
    assert (stack.below, stack.above) == ([each.pull for each in reviews[:2]], [reviews[3].pull])
    assert 'id="stack"' not in client.get(alone.get_absolute_url()).text
