"""What every adapter for a code host reads of other people's comments and verdicts."""

from dataclasses import replace

import pytest

from agent.contract import Issue
from reviews.hosts.gitea import remarks as gitea_remarks
from reviews.hosts.protocol import HostRefused, HostUnavailable, OutgoingReview, Pull, Remarks, Verdict
from reviews.hosts.remote import remarks
from tests.hosts.samples import AFTER, CHANGE, FILES, HOSTED, REVIEW, comment, publish
from tests.support.gitea import SCOPES, wait_until

SHIFTED = {"app.py": f"zero\n{AFTER}"}


def only(*kinds):
    return pytest.mark.parametrize(
        "repo",
        [pytest.param(kind, marks=[pytest.mark.slow] if kind == "gitea" else []) for kind in kinds],
        indirect=True,
    )


@pytest.fixture(params=HOSTED)
def repo(request):
    repo = request.getfixturevalue(request.param).create_repo(FILES)
    repo.allow_statuses()
    if repo.kind == "gitea":
        repo.token = repo.server.issue_token(scopes=[*SCOPES, "read:issue"])
    return repo


@pytest.fixture
def host(repo, proxy):
    return repo.host(proxy, repo.host().check_access())


@pytest.fixture
def pull(repo, host):
    return host.fetch_pull(repo.open_pull(CHANGE))


def bodies(found):
    return [each.body for each in found.said]


def push(repo, ref, files):
    """Returns once Gitea has noted the push, which it does a moment later."""
    head = repo.push(ref, files)
    if repo.kind == "gitea":
        wait_until(lambda: any(head in each["body"] for each in repo.call("GET", f"/issues/{ref.number}/timeline")))
    return head


def test_everyone_elses_words_are_read_in_order_and_ours_are_not(repo, host, pull, proxy):
    publish(host, pull, replace(REVIEW, verdict=Verdict.REQUEST_CHANGES))
    repo.comment_as("bot", pull.ref, "Ours, by hand.")
    repo.comment_as("stranger", pull.ref, "<b>Plain</b>\n\n<!-- countersign:cs-1 -->")
    repo.review_as("senior", pull.ref, "A summary.")
    repo.comment_on_line_as("lead", pull.ref, "Why drop it?", "app.py", 2, "old")
    repo.reply_as("author", pull.ref, "An added line", "On purpose.")
    repo.comment_as("updater", pull.ref, "Beep.")
    proxy.requests.clear()

    found = host.remarks(Pull(pull.ref, "open", pull.head_sha, "", "", url=pull.url))

    assert [(each.body, each.path, each.side, each.line, each.is_bot) for each in found.said] == [
        ("<b>Plain</b>\n\n<!-- countersign:cs-1 -->", "", "new", None, False),
        ("A summary.", "", "new", None, False),
        ("Why drop it?", "app.py", "old", 2, False),
        ("On purpose.", "app.py", "new", 2, False),
        ("Beep.", "", "new", None, True),
    ]
    assert [each.author for each in found.said[:4]] == ["stranger", "senior", "lead", "author"]
    assert all(each.created_at.tzinfo and each.url.startswith("http") for each in found.said)
    assert {(each.verdict, each.is_standing) for each in found.said} == {(Verdict.COMMENT, True)}
    assert (found.gap, len(proxy.requests)) == ("", 4 if repo.kind == "gitea" else 3)


def test_a_verdict_stands_until_its_author_gives_another(repo, host, pull):
    repo.decide_as("lead", pull.ref, "request_changes", "Not yet.")
    repo.decide_as("senior", pull.ref, "request_changes", "Nor for me.")
    head = push(repo, pull.ref, SHIFTED)
    repo.decide_as("lead", pull.ref, "approve")
    repo.review_as("lead", pull.ref, "One more thought.")

    found = host.remarks(pull)

    verdicts = [each for each in found.said if each.verdict != Verdict.COMMENT]
    seen = {(each.author, each.verdict, each.is_standing, each.commit) for each in verdicts}
    if repo.kind == "gitlab":
        assert seen == {("senior", "request_changes", True, ""), ("lead", "approve", True, "")}
    else:
        assert seen == {
            ("lead", "request_changes", False, pull.head_sha),
            ("senior", "request_changes", True, pull.head_sha),
            ("lead", "approve", True, head),
        }
    assert all(each.created_at and each.url for each in verdicts)
    assert list(filter(None, bodies(found))) == ["Not yet.", "Nor for me.", "One more thought."]


def test_a_line_comes_with_the_commit_that_it_counts_in(repo, host, pull):
    publish(host, pull, OutgoingReview("cs-1", "", [comment("Ours.", old=3, new=4)]))
    repo.comment_on_line_as("lead", pull.ref, "Before.", "app.py", 4)
    head = push(repo, pull.ref, SHIFTED)
    repo.comment_on_line_as("lead", pull.ref, "After.", "app.py", 5)
    repo.reply_as("author", pull.ref, "Ours.", "A late reply.")

    said = host.remarks(replace(pull, head_sha=head)).said

    lines = {each.body: host.read_file(each.commit, each.path).split()[each.line - 1] for each in said}
    assert lines == dict.fromkeys(["Before.", "After.", "A late reply."], b"three")
    assert [each.commit for each in said] == [pull.head_sha, head, pull.head_sha]


def test_the_newest_are_kept_with_every_verdict_that_stands(repo, host, pull, monkeypatch):
    monkeypatch.setattr(remarks, "MAX_REMARKS", 2)
    repo.decide_as("lead", pull.ref, "approve")
    for body in "abcd":
        repo.comment_as("author", pull.ref, body)

    found = host.remarks(pull)

    assert [each.author for each in found.said if each.verdict == Verdict.APPROVE] == ["lead"]
    assert list(filter(None, bodies(found))) == ["c", "d"]
    assert "newest 2 comments" in found.gap


def test_a_refused_part_is_named_and_an_outage_is_not_taken_for_silence(repo, host, pull, proxy):
    repo.decide_as("lead", pull.ref, "approve")
    repo.comment_as("author", pull.ref, "Hidden.")
    if repo.kind == "gitea":
        repo.token = repo.server.issue_token()
    else:
        proxy.refuse(403, path="/notes" if repo.kind == "gitlab" else "/issues/")

    found = repo.host(proxy).remarks(pull)

    assert [(each.author, each.verdict) for each in found.said] == [("lead", Verdict.APPROVE)]
    assert "did not let our account read" in found.gap
    assert ("`read:issue`" in found.gap) == (repo.kind == "gitea")
    proxy.refuse(503)
    with pytest.raises(HostUnavailable):
        host.remarks(pull)


@only("github", "gitlab")
def test_a_long_list_is_read_from_its_newest_end_and_no_further(repo, host, pull, proxy, monkeypatch):
    monkeypatch.setattr(remarks, "MAX_LISTED", 3)
    for number in range(120):
        repo.comment_on_line_as("lead", pull.ref, str(number), "app.py", 2)
    proxy.requests.clear()

    found = host.remarks(pull)

    assert (bodies(found), len(proxy.requests)) == (["117", "118", "119"], 3)
    assert "Only the newest 3 " in found.gap


@only("github")
def test_github_moves_comments_and_forgets_what_a_dismissed_verdict_was(repo, host, pull):
    moved = repo.comment_on_line_as("lead", pull.ref, "Moved.", "app.py", 2)
    outdated = repo.comment_on_line_as("lead", pull.ref, "Outdated.", "app.py", 3)
    repo.comment_on_line_as("lead", pull.ref, "The whole file.", "app.py", 1, subject_type="file")
    repo.review_as("senior", pull.ref, "Dismissed.", "DISMISSED")
    head = repo.push(pull.ref, {"app.py": "zero\none\n2\nthree\nfour\n"})
    moved |= {"line": 3, "original_line": 2, "commit_id": head}
    outdated |= {"line": None, "original_line": 3, "commit_id": head}

    now, then = (host.remarks(replace(pull, head_sha=sha)).said for sha in (head, pull.head_sha))

    assert [(each.line, each.commit) for each in now[:3]] == [(3, head), (3, pull.head_sha), (None, pull.head_sha)]
    assert (then[0].line, then[0].commit) == (2, pull.head_sha)
    assert (now[3].body, now[3].verdict, now[3].is_standing) == ("Dismissed.", Verdict.COMMENT, False)


@only("gitlab")
def test_gitlabs_system_and_internal_notes_are_left_out(repo, host, pull):
    repo.review_as("lead", pull.ref, "added 1 commit", system=True)
    repo.review_as("lead", pull.ref, "Between us.", internal=True)
    repo.review_as("lead", pull.ref, "Between us, on an older release.", confidential=True)

    assert host.remarks(pull) == Remarks(())


@only("gitea")
def test_a_pending_review_is_unseen_and_a_push_before_its_end_leaves_its_commit_unknown(repo, host, pull):
    address = f"/{repo.name}/pulls/{pull.ref.number}/files/reviews"
    line = {"origin": "diff", "path": "app.py", "side": "proposed", "line": 4, "latest_commit_id": pull.head_sha}
    with repo.server.signed_in("lead") as lead:
        lead.post(f"{address}/comments", data={**line, "content": "Before."}).raise_for_status()
        assert host.remarks(pull) == Remarks(())
        head = push(repo, pull.ref, SHIFTED)
        after = {**line, "content": "After.", "line": 5, "latest_commit_id": head}
        lead.post(f"{address}/comments", data=after).raise_for_status()
        lead.post(f"{address}/submit", data={"content": "Done.", "type": "approve", "commit_id": head})

    said = host.remarks(pull).said

    assert [(each.body, each.line, each.commit) for each in said] == [
        ("Before.", 4, ""),
        ("After.", 5, head),
        ("Done.", None, head),
    ]
    assert said[-1].is_standing
    review = repo.call("GET", f"/pulls/{pull.ref.number}/reviews")[0]["id"]
    repo.call("POST", f"/pulls/{pull.ref.number}/reviews/{review}/dismissals", {"message": "No."})
    assert host.remarks(pull).said[-1] == replace(said[-1], is_standing=False)


@only("gitea")
def test_only_the_newest_reviews_with_comments_cost_a_request(repo, host, pull, proxy, monkeypatch):
    monkeypatch.setattr(gitea_remarks, "MAX_REVIEWS_OPENED", 2)
    for body in "abc":
        repo.comment_on_line_as("lead", pull.ref, body, "app.py", 2)
    repo.review_as("lead", pull.ref, "d")
    proxy.requests.clear()

    found = host.remarks(pull)

    assert (bodies(found), len(proxy.requests)) == (["b", "c", "d"], 4)
    assert "newest 2 reviews" in found.gap


def test_an_issue_is_read_and_a_pull_request_is_not_one(repo, host, pull):
    number = repo.open_issue("Totals are wrong", "A cart of two shows one.")
    assert host.fetch_issue(number) == Issue(number, "Totals are wrong", "A cart of two shows one.")
    for other in (pull.ref.number, number + 1):
        with pytest.raises(HostRefused):
            host.fetch_issue(other)


@only("github", "gitlab")
def test_an_issue_that_other_people_may_read_is_refused(repo, host):
    number = repo.open_issue("A way in", "Send an empty token.", confidential=True)
    repo.moved_issues = {number: "acme/private"}
    with pytest.raises(HostRefused, match={"github": "has moved", "gitlab": "confidential"}[repo.kind]):
        host.fetch_issue(number)
