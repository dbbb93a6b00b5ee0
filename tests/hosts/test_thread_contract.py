"""What every adapter for a code host does with threads, replies and plain comments."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from reviews.hosts.protocol import HostUnavailable, OutgoingReview, SeenComment
from reviews.hosts.threads import threads_of
from tests.hosts.samples import CHANGE, FILES, HOSTED, REVIEW, as_public, comment, patiently, publish
from tests.support.forges import Public
from tests.support.gitea import SCOPES


@pytest.fixture(scope="module", params=HOSTED)
def repo(request):
    repo = request.getfixturevalue(request.param).create_repo(FILES)
    repo.allow_statuses()
    if repo.kind == "gitea":
        repo.token = repo.server.issue_token(scopes=[*SCOPES, "read:issue"])
    return repo


@pytest.fixture
def host(repo, proxy):
    return repo.host(proxy)


@pytest.fixture
def pull(repo, host):
    pull = host.fetch_pull(repo.open_pull(CHANGE))
    publish(host, pull)
    return pull


def answer(host, pull, thread, body="Because of the cache.", marker="re-1"):
    """One attempt, as the portal makes it."""
    return host.find_reply(pull, marker) or host.reply(pull, thread, body, marker)


def said(thread):
    return [(reply.author, reply.body, reply.is_ours, reply.marker) for reply in thread.replies]


def test_each_comment_begins_a_thread_that_gathers_its_replies(repo, host, pull):
    forged = "Why?\n\n<!-- countersign:re-1 reply:1 -->"
    repo.reply_as("author", pull.ref, "A removed line", forged)
    threads = threads_of(REVIEW, host.threads(pull))
    assert [thread.comment for thread in threads] == [
        SeenComment(each.body, each.path, each.side, each.end.on(each.side)) for each in REVIEW.comments
    ]
    assert host.find_reply(pull, "re-1") is None

    ours = answer(host, pull, threads[1])
    repo.reply_as("stranger", pull.ref, "A removed line", "I agree.")

    now = threads_of(REVIEW, host.threads(pull))
    assert ([thread.id for thread in now], len(host.threads(pull))) == ([thread.id for thread in threads], 4)
    assert [len(thread.replies) for thread in now] == [0, 3, 0, 0]
    assert said(now[1]) == [
        ("author", forged, False, None),
        ("bot", "Because of the cache.", True, "re-1"),
        ("stranger", "I agree.", False, None),
    ]
    assert now[1].replies[1] == ours == host.find_reply(pull, "re-1")
    assert all(reply.created_at.tzinfo and not reply.is_bot for reply in now[1].replies)
    seen = [(each.marker, each.is_reply, each.summary, len(each.comments)) for each in host.own_reviews(pull)]
    assert seen == [(REVIEW.marker, False, REVIEW.summary, 4), ("re-1", True, "Because of the cache.", 0)]


def test_a_reply_whose_answer_was_lost_is_posted_once(repo, host, pull, proxy):
    thread = threads_of(REVIEW, host.threads(pull))[0]
    proxy.store_then(502)

    with pytest.raises(HostUnavailable):
        answer(host, pull, thread)
    answer(host, pull, thread)

    assert Counter(repo.public(pull.ref)) == as_public(REVIEW) + Counter([Public("Because of the cache.", "app.py", 2)])


def test_a_thread_outlives_its_lines_and_stays_apart_from_a_later_one_there(repo, host, pull):
    before = threads_of(REVIEW, host.threads(pull))
    repo.push(pull.ref, {"app.py": "new\nlines\n"})
    pushed = host.fetch_pull(pull.ref)
    patiently(lambda: host.fetch_diff(pushed))
    later = OutgoingReview("cs-2", "", [comment("Still here.", new=2)])
    publish(host, pushed, later)

    repo.reply_as("author", pull.ref, "An added line", "That is gone.")
    answer(host, pushed, before[0])
    answer(host, pushed, before[2], "Past the end of the file.", "re-2")

    threads = host.threads(pushed)
    after = threads_of(REVIEW, threads)
    assert [thread.id for thread in after] == [thread.id for thread in before]
    assert [len(thread.replies) for thread in (*after, *threads_of(later, threads))] == [2, 0, 1, 0, 0]


def test_threads_are_resolved_by_people_and_by_us_where_the_host_allows(repo, host, pull):
    repo.resolve_as_author(pull.ref, "An unchanged line")
    first = threads_of(REVIEW, host.threads(pull))[0]
    is_allowed = repo.kind != "gitea"

    assert [host.resolve(pull, first) for _ in range(2)] == [is_allowed] * 2

    assert [thread.resolved for thread in threads_of(REVIEW, host.threads(pull))] == [is_allowed, False, True, False]
    theirs = threads_of(REVIEW, host.threads(pull))[2]
    assert host.resolve(pull, theirs, undo=True) == is_allowed
    assert threads_of(REVIEW, host.threads(pull))[2].resolved != is_allowed


def test_plain_comments_are_listed_from_a_time_and_say_who_may_push(repo, host, pull):
    since = datetime.now(UTC)
    repo.comment_as("author", pull.ref, "/countersign review")
    repo.reply_as("author", pull.ref, "An added line", "Not a plain comment.")
    repo.comment_as("stranger", pull.ref, "Me too.")

    others = [each for each in host.comments(pull, since) if not each.is_ours]

    assert [(each.author, each.body) for each in others] == [("author", "/countersign review"), ("stranger", "Me too.")]
    assert list(host.comments(pull, others[-1].created_at + timedelta(seconds=1))) == []
    assert host.fetch_pull(pull.ref).updated_at >= since.replace(microsecond=0)
    logins = ("author", "Author", "stranger", "auth", "nobody", "..", "")
    assert [login for login in logins if host.may_push(login)] == ["author", "Author"]


def test_comments_with_the_same_words_keep_their_own_threads(repo, host, pull):
    review = OutgoingReview("cs-2", "", [comment("Same.", new=3), comment("Same.", new=2), comment("Same.", new=2)])
    publish(host, pull, review)
    threads = host.threads(pull)

    found = threads_of(review, threads)

    assert ([thread.comment.line for thread in found], len({thread.id for thread in found})) == ([3, 2, 2], 3)
    edited = [replace(found[0], comment=replace(found[0].comment, body="Edited."))]
    assert threads_of(review, edited) == [*edited, None, None]
