"""What every adapter does, on real git, real Gitea, and the fakes of GitHub and GitLab."""

from collections import Counter
from dataclasses import replace

import pytest

from agent.diff.parse import parse_diff
from reviews.hosts import limits
from reviews.hosts.protocol import HeadMoved, HostRefused, OutgoingReview, SeenComment
from tests.hosts.samples import AFTER, BEFORE, CHANGE, FILES, HOSTED, REVIEW, as_public, comment, patiently, publish
from tests.support.git_repo import address_of


@pytest.fixture(scope="module", params=["git", *HOSTED])
def repo(request):
    return request.getfixturevalue(request.param).create_repo(FILES)


@pytest.fixture
def host(repo):
    return repo.host()


@pytest.fixture
def pull(repo, host):
    return host.fetch_pull(repo.open_pull(CHANGE, title="Count in digits"))


def test_a_pull_request_is_read(repo, host, pull):
    assert (pull.state, pull.title, pull.author) == ("open", "Count in digits", "author")
    assert (pull.head_sha, pull.ref.base_ref) == (repo.head(pull.ref), "main")
    assert (pull.draft, pull.author_is_bot) == (False, False)
    assert pull.created_at.tzinfo
    assert host.read_file(pull.base_sha, "app.py") == BEFORE.encode()
    assert host.read_file(pull.head_sha, "app.py") == AFTER.encode()
    assert list(host.fetch_checks(pull)) == []


def test_each_commit_comes_with_its_whole_message(repo, host):
    ref = repo.open_pull(CHANGE)
    repo.push(ref, {"more.txt": "more\n"}, coauthor="lead")

    commits = patiently(lambda: host.fetch_contributions(host.fetch_pull(ref))).commits

    assert [commit.message for commit in commits] == [
        "Change things",
        f"Change things\n\nCo-authored-by: lead <{address_of('lead')}>",
    ]


def test_a_new_pull_request_has_no_remarks(host, pull):
    assert list(host.remarks(pull).said) == []


def test_the_diff_names_every_kind_of_change(repo, host):
    added = {"x b/é y.py": "++x\n\f\n", "logo.png": b"\x89PNG\0\1", "empty": "", "latin.txt": b"caf\xe9"}
    ref = repo.open_pull({**CHANGE, **added, "gone.txt": None, "old.txt": None, "new name.txt": FILES["old.txt"]})

    diff = host.fetch_diff(host.fetch_pull(ref))

    files = {file.path: file for file in parse_diff(diff.text)}
    assert {path: (file.status, file.added, file.removed) for path, file in files.items()} == {
        "app.py": ("modified", 2, 1),
        "x b/é y.py": ("added", 2, 0),
        "logo.png": ("added", 0, 0),
        "empty": ("added", 0, 0),
        "latin.txt": ("added", 1, 0),
        "gone.txt": ("deleted", 0, 1),
        "new name.txt": ("renamed", 0, 0),
    }
    assert (files["new name.txt"].old_path, files["logo.png"].unreadable) == ("old.txt", "binary file")
    assert (diff.gaps, diff.unlisted) == ({}, 0)


def test_after_a_push_each_head_gives_its_own_diff_or_none(repo, host, pull):
    pushed = repo.push(pull.ref, {"later.py": "x\n"})

    now = host.fetch_pull(pull.ref)

    assert now.head_sha == pushed
    assert "later.py" in patiently(lambda: host.fetch_diff(now)).text
    if repo.kind == "git":
        assert "later.py" not in host.fetch_diff(pull).text
    else:
        with pytest.raises(HeadMoved):
            host.fetch_diff(pull)


def test_only_regular_files_inside_the_repository_are_read(host, pull):
    assert host.read_file(pull.head_sha, "docs/guide é #1?.md") == b"Guide\n"
    assert host.read_file(pull.head_sha, "VERSION") == b"1.0"
    for path in ("missing", "docs", "docs/", "link", "", "/app.py", "../app.py", "docs/../app.py", "*.py", "a\0"):
        assert host.read_file(pull.head_sha, path) is None, path
    assert set(host.list_files(pull.head_sha)) == set(FILES) - {"link"}
    with pytest.raises(HostRefused, match="not a full commit id"):
        host.read_file("main", "app.py")


def test_sizes_past_the_limits_are_refused(repo, host, monkeypatch):
    pull = host.fetch_pull(repo.open_pull({"big.txt": "0123456789\n" * 500}))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 5000)
    monkeypatch.setattr(limits, "MAX_DIFF_BYTES", 5000)

    assert host.read_file(pull.head_sha, "big.txt") is None
    with pytest.raises(HostRefused, match="The diff is larger than"):
        host.fetch_diff(pull)


def test_a_review_is_posted_as_signed_and_found_again(repo, host, pull):
    assert host.find_review(pull, REVIEW.marker) is None

    posted = host.post_review(pull, REVIEW)

    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)
    assert posted.complete
    assert host.find_review(pull, REVIEW.marker) == posted
    assert host.find_review(pull, "cs") is None
    [seen] = host.own_reviews(pull)
    assert (seen.id, seen.marker, seen.summary) == (posted.id, REVIEW.marker, REVIEW.summary)
    sent = [SeenComment(c.body, c.path, c.side, c.end.on(c.side)) for c in REVIEW.comments]
    assert [replace(found, start_line=None) for found in seen.comments] == sent


def test_reviews_of_one_commit_stay_apart_even_when_one_quotes_a_marker(host, pull):
    quoting = "Countersign review cs-3\n\n<!-- countersign:cs-3 -->"
    reviews = [OutgoingReview("cs-1", quoting, []), OutgoingReview("cs-2", "", [comment(quoting, new=2)])]

    for review in reviews:
        publish(host, pull, review)

    seen = [(r.marker, r.summary, [c.body for c in r.comments]) for r in host.own_reviews(pull)]
    assert seen == [("cs-1", quoting, []), ("cs-2", "", [quoting])]
    assert host.find_review(pull, "cs-3") is None


def test_a_comment_on_a_renamed_file_lands_on_its_new_name(repo, host):
    pull = host.fetch_pull(repo.open_pull({"old.txt": None, "new é.txt": FILES["old.txt"] + "more\n"}))
    review = OutgoingReview("cs-1", "", [replace(comment("Why?", new=10, path="new é.txt"), old_path="old.txt")])

    publish(host, pull, review)

    assert Counter(repo.public(pull.ref)) == as_public(review)


def test_closed_and_merged_are_told_apart(repo, host, pull):
    merged = repo.open_pull({"merged.txt": "x\n"})

    repo.close(pull.ref)
    repo.merge(merged)

    assert host.fetch_pull(pull.ref).state == "closed"
    assert host.fetch_pull(merged).state == "merged"
    assert not {pull.ref, merged} & {listed.ref for listed in host.open_pulls()}
