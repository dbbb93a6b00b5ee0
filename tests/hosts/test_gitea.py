"""Gitea's own traps, on a real one."""

import json
import socket
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from agent.diff.parse import parse_diff
from reviews.hosts.connect import connect
from reviews.hosts.gitea import activity, contributions, posting
from reviews.hosts.protocol import CommitStatus, Credential, HostRefused, HostUnavailable, OutgoingReview, Verdict
from reviews.hosts.remote.account import retired
from reviews.hosts.webhooks import read_delivery
from tests.hosts.samples import CHANGE, FILES, REVIEW, as_public, comment, patiently, publish
from tests.support.flaky_proxy import FlakyProxy
from tests.support.gitea import SCOPES, wait_until
from tests.support.wire import Response, WireServer

pytestmark = pytest.mark.slow

LEFTOVER = {"path": "app.py", "body": "Nobody signed this.", "new_position": 2}


@pytest.fixture(scope="module")
def repo(gitea):
    return gitea.create_repo(FILES)


@pytest.fixture
def host(repo, proxy):
    return repo.host(proxy, repo.host().check_access())


@pytest.fixture
def pull(repo, host):
    return host.fetch_pull(repo.open_pull(CHANGE))


def changed_paths(host, ref):
    return {file.path for file in parse_diff(patiently(lambda: host.fetch_diff(host.fetch_pull(ref))).text)}


def test_a_small_review_takes_one_connection(host, pull, proxy):
    host.fetch_diff(pull)
    host.fetch_checks(pull)
    host.read_file(pull.head_sha, "app.py")
    host.read_file(pull.base_sha, "AGENTS.md")
    host.find_review(pull, REVIEW.marker)
    host.fetch_pull(pull.ref)
    host.post_review(pull, REVIEW)
    host.fetch_pull(pull.ref)

    assert len(proxy.connections) == 1


def test_the_diff_just_after_a_push_to_a_fork_is_that_of_the_push(repo, host):
    ref = repo.open_pull(CHANGE, fork=True)

    repo.push(ref, {"later.py": "x\n"})

    assert changed_paths(host, ref) == {"app.py", "later.py"}


def test_the_diff_just_after_merging_the_base_in_holds_none_of_the_bases_changes(gitea):
    repo = gitea.create_repo(FILES)
    ref = repo.open_pull(CHANGE)
    repo.clone.commit("main", {"theirs.py": "x\n"})
    repo.clone.commit(ref.head_ref, {"theirs.py": "x\n"}, merge="main")
    repo.clone.commit("main", {"newer.py": "x\n"})
    repo.send("main")

    repo.send(ref.head_ref)

    assert changed_paths(repo.host(), ref) == {"app.py"}


def test_the_merge_base_is_right_at_once_while_the_one_that_gitea_stores_lags(gitea):
    repo = gitea.create_repo(FILES)
    host, start, ref = repo.host(), repo.clone.tip("main"), repo.open_pull(CHANGE)
    first, second = repo.head(ref), repo.commit_to_main({"theirs.py": "x\n"})
    repo.update_branch(ref)
    repo.commit_to_main({"newer.py": "x\n"})
    assert host.fetch_pull(ref).merge_base == second

    repo.rewind_main(start)
    assert host.fetch_pull(ref).merge_base == start
    assert changed_paths(host, ref) == {"app.py", "theirs.py"}

    repo.rewind_main(second)
    wait_until(lambda: repo.call("GET", f"/pulls/{ref.number}")["merge_base"] == second)
    repo.force_push(ref, first)
    assert host.fetch_pull(ref).merge_base == start
    assert changed_paths(host, ref) == {"app.py"}
    assert [pull.merge_base for pull in host.open_pulls()] == [""]


def pushes_to(host, ref):
    found = patiently(lambda: host.fetch_contributions(host.fetch_pull(ref)))
    return {(push.head_sha, push.by.login) for push in found.pushes if push.by.login != "author"}, found.gap


def test_pushers_are_found_in_the_activity_and_the_timeline_and_what_neither_has_is_said(gitea, monkeypatch):
    monkeypatch.setattr(contributions, "PUSH_LAG", timedelta(minutes=5))
    repo = gitea.create_repo(FILES)
    narrow, wide = repo.host(), connect(repo.location, Credential(gitea.issue_token(scopes=[*SCOPES, "read:issue"])))
    early = repo.clone.commit("topic", CHANGE, parent="main")
    repo.send("topic", by="lead")
    wait_until(lambda: any(early in entry["content"] for entry in repo.call("GET", "/activities/feeds")))
    ref = repo.open_pull({"more.py": "x\n"}, at=early, branch="topic")
    assert pushes_to(narrow, ref) == pushes_to(wide, ref) == ({(early, "lead")}, "")

    for number in range(51):
        repo.comment_as("author", ref, f"Number {number}")
    with monkeypatch.context() as busy:  # The newest activity no longer reaches the opening, so its day is read.
        busy.setattr(activity, "MAX_NEWEST", 2)
        assert pushes_to(wide, ref) == ({(early, "lead")}, "")
    gitea.call("PATCH", "/user/settings", {"hide_activity": True}, who="senior")
    try:
        late = repo.push(ref, {"later.py": "x\n"}, by="senior")
        assert pushes_to(wide, ref) == ({(early, "lead"), (late, "senior")}, "")
        monkeypatch.setattr(contributions, "PUSH_LAG", timedelta())
        assert "`read:issue`" in pushes_to(narrow, ref)[1]
        repo.push(ref, {"last.py": "x\n"})
        wait_until(lambda: any(repo.head(ref) in entry["content"] for entry in repo.call("GET", "/activities/feeds")))
        assert "`read:issue`" in pushes_to(narrow, ref)[1]
    finally:
        gitea.call("PATCH", "/user/settings", {"hide_activity": False}, who="senior")


def test_people_are_named_by_account_and_a_private_forks_pushes_are_a_gap(gitea):
    repo = gitea.create_repo()  # A person can fork the shared one only once.
    host = repo.host()
    ref = repo.open_pull(CHANGE, fork=True)
    repo.clone.push(ref, {"later.py": "x\n"}, by="lead", coauthor="senior")
    repo.clone.commit(ref.head_ref, {}, message="More\n\nCo-authored-by: S <stranger@noreply.localhost>", by="nobody")
    repo.force_push(ref, repo.head(ref))
    lead = host.person("LEAD")

    found = patiently(lambda: host.fetch_contributions(host.fetch_pull(ref)))

    people = [[each.login or each.email for each in commit.authors] for commit in found.commits]
    assert people == [["author"], ["lead", "senior@example.invalid"], ["nobody@example.invalid", "stranger"]]
    assert (found.commits[1].committer.id, found.pushes, "`read:issue`" in found.gap) == (lead.id, [], True)
    assert {"admin", "author", "lead", "stranger"} <= {each.login for each in host.members()}
    narrow = connect(repo.location, Credential(gitea.issue_token(scopes=["write:repository"])))
    gitea.rename_user("lead", "renamed")
    try:
        assert [(each.person("lead"), each.person("renamed").id) for each in (host, narrow)] == [(None, lead.id)] * 2
    finally:
        gitea.rename_user("lead", "lead")


def test_whoever_moves_a_pull_request_to_another_base_has_not_pushed_to_it(gitea):
    repo = gitea.create_repo(FILES)
    host = connect(repo.location, Credential(gitea.issue_token(scopes=[*SCOPES, "read:issue"])))
    lower = repo.open_pull(CHANGE)
    upper = repo.open_pull({"upper.py": "x\n"}, base=lower.head_ref)
    head = repo.push(upper, {"upper.py": "y\n"}, by="senior")
    assert pushes_to(host, upper) == ({(head, "senior")}, "")

    assert repo.try_merge(lower, who="lead", lands="merge") == ""

    assert (host.fetch_pull(lower).ref, host.fetch_pull(upper).ref.base_ref) == (lower, "main")
    assert pushes_to(host, upper) == ({(head, "senior")}, "")


def test_a_merge_that_gitea_has_yet_to_note_does_not_move_the_merge_base(gitea):
    repo = gitea.create_repo(FILES)
    before = repo.host().fetch_pull(repo.open_pull(CHANGE))
    tip = repo.merge(before.ref)
    still_open = repo.call("GET", "/pulls/1") | {"state": "open", "merged": False, "merged_at": None}
    with FlakyProxy(repo.api_url) as proxy:
        proxy.refuse(200, still_open, path="/pulls/1$")
        during = repo.host(proxy).fetch_pull(before.ref)

    assert (during.state, during.base_sha, during.merge_base) == ("open", tip, before.merge_base)


def test_a_diff_that_never_agrees_with_the_list_of_files_is_still_read(repo, host, proxy):
    ref = repo.open_pull(CHANGE)
    repo.clone.commit("main", {"newer.py": "x\n"})
    repo.send("main")
    proxy.refuse(200, [], path="/files$")

    assert "+2.5" in host.fetch_diff(host.fetch_pull(ref)).text


def test_a_post_that_broke_off_is_removed_before_it_is_sent_again(repo, host, pull, proxy, monkeypatch):
    monkeypatch.setattr(posting, "QUIET_SECONDS", 2)
    review = OutgoingReview("cs-1", "Many.", [comment(f"Number {n}.", new=2) for n in range(60)])

    def give_up_partway(request):
        address = urlsplit(repo.api_url)
        headers = {**request.headers, "host": address.netloc}
        head = f"POST {request.target} HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in headers.items())
        with socket.create_connection((address.hostname, address.port)) as connection:
            connection.sendall(f"{head}\r\n".encode() + request.body)
            reviews = f"/pulls/{pull.ref.number}/reviews"
            wait_until(lambda: any(found["comments_count"] for found in repo.call("GET", reviews, who="bot")))
        return Response(504)

    proxy.intercept(give_up_partway, method="POST")
    with pytest.raises(HostUnavailable):
        publish(host, pull, review)

    patiently(lambda: publish(host, pull, review))

    assert Counter(repo.public(pull.ref)) == as_public(review)


def test_a_pending_review_is_left_alone_while_it_may_still_be_growing(repo, host, pull, monkeypatch):
    repo.review_as("bot", pull.ref, "Draft", "PENDING", [LEFTOVER])
    monkeypatch.setattr(posting, "QUIET_SECONDS", 600)

    with pytest.raises(HostUnavailable, match="may still be storing"):
        publish(host, pull)

    monkeypatch.setattr(posting, "QUIET_SECONDS", 0)
    publish(host, pull)
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


def test_a_refusal_leaves_the_draft_of_a_former_account_alone(gitea, repo):
    ref = repo.open_pull(CHANGE, by="admin")
    repo.review_as("bot", ref, "Draft", "PENDING", [LEFTOVER])
    credential = Credential(gitea.issue_token("admin", SCOPES))  # A site's admin sees everyone's drafts.
    account = connect(repo.location, credential).check_access()
    host = connect(repo.location, credential, retired(repo.host().check_access(), account) + account)

    assert publish(host, host.fetch_pull(ref), replace(REVIEW, verdict=Verdict.APPROVE)).verdict_refused

    reviews = repo.call("GET", f"/pulls/{ref.number}/reviews", who="bot")
    assert [each["body"] for each in reviews if each["state"] == "PENDING"] == ["Draft"]


def test_a_review_that_took_along_someone_elses_draft_is_withdrawn(repo, host, pull, proxy):
    proxy.before(lambda: repo.review_as("bot", pull.ref, "Draft", "PENDING", [LEFTOVER]), method="POST")

    with pytest.raises(HostUnavailable, match="withdrawn"):
        publish(host, pull)

    publish(host, pull)
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


def test_our_review_is_found_past_the_first_page_and_plain_comments_are_listed(gitea, repo, host, pull, proxy):
    for number in range(51):
        repo.review_as("author", pull.ref, f"Number {number}")
    posted = publish(host, pull)
    repo.call("POST", f"/issues/{pull.ref.number}/comments", {"body": "By hand."}, who="bot")
    wider = gitea.issue_token(scopes=["write:repository", "read:user", "read:issue"])

    assert host.find_review(pull, REVIEW.marker) == posted
    proxy.intercept(lambda request: proxy.forward(replace(request, target=f"{request.target}?page=1")))
    assert host.find_review(pull, REVIEW.marker) == posted
    seen = connect(repo.location, Credential(wider)).own_reviews(pull)
    assert [review.summary for review in seen] == [REVIEW.summary, "By hand."]


def test_a_tree_of_several_pages_is_listed_whole(repo, host):
    added = {f"many/{number}.txt": "x\n" for number in range(1001)}
    head = repo.clone.commit("many", added, parent="main")
    repo.send("many")

    assert set(added) < set(host.list_files(head))


@pytest.mark.parametrize(
    ("user", "scopes", "lacking"),
    [("admin", ["write:repository"], "read:user"), ("bot", ["read:repository", "read:user"], "write:repository")],
)
def test_a_missing_scope_is_named(gitea, repo, user, scopes, lacking):
    with pytest.raises(HostRefused, match=lacking):
        connect(repo.location, Credential(gitea.issue_token(user, scopes))).check_access()


def test_a_token_with_only_the_scopes_that_forgejo_allows_for_specific_repositories_posts(gitea, repo, host, pull):
    narrow = connect(repo.location, Credential(gitea.issue_token(scopes=["write:repository", "read:issue"])))
    assert narrow.check_access() == host.check_access()

    posted = patiently(lambda: publish(narrow, pull))

    assert narrow.find_review(pull, REVIEW.marker) == posted
    assert [seen.marker for seen in narrow.own_reviews(pull)] == [REVIEW.marker]


def test_a_narrow_token_is_recognised_when_its_access_comes_from_a_team(gitea):
    owner = gitea.create_organisation()
    repo = gitea.create_repo(name=f"{owner}/app")
    units = {"repo.code": "read", "repo.pulls": "read"}
    team = {"name": "bots", "includes_all_repositories": True, "units_map": units}
    gitea.call("PUT", f"/teams/{gitea.call('POST', f'/orgs/{owner}/teams', team)['id']}/members/bot")
    gitea.call("DELETE", f"/repos/{owner}/app/collaborators/bot")

    narrow = connect(repo.location, Credential(gitea.issue_token(scopes=["write:repository"])))

    assert narrow.check_access() == repo.host().check_access()


class Receiver(WireServer):
    def respond(self, request):
        return Response(204)


def test_real_deliveries_name_the_pull_request_but_not_for_our_own_review(gitea):
    repo = gitea.create_repo(FILES)
    with Receiver() as receiver:
        repo.add_webhook(receiver.url, "a secret")
        ref = repo.open_pull(CHANGE)
        publish(repo.host(), repo.host().fetch_pull(ref))
        repo.push(ref, {"later.py": "x\n"})

        def numbers():
            return {
                json.loads(sent.body)["action"]: read_delivery("gitea", sent.headers, sent.body, "a secret").number
                for sent in list(receiver.requests)
            }

        wait_until(lambda: {"opened", "synchronized", "reviewed"} <= set(numbers()))

    assert (numbers()["opened"], numbers()["synchronized"], numbers()["reviewed"]) == (ref.number, ref.number, None)


def test_a_protected_branch_takes_a_merge_only_with_our_status_and_no_request_for_changes(gitea):
    repo = gitea.create_repo(FILES)
    repo.allow_statuses()
    repo.protect(status="countersign", block_on_rejected_reviews=True)
    host = repo.host()
    pull = host.fetch_pull(repo.open_pull(CHANGE))
    assert "status checks" in repo.try_merge(pull.ref)
    host.set_status(pull.head_sha, CommitStatus("pending", "Waiting.", ""))
    assert "status checks" in repo.try_merge(pull.ref)

    posted = publish(host, pull, replace(REVIEW, verdict=Verdict.REQUEST_CHANGES))
    host.set_status(pull.head_sha, CommitStatus("success", "Let through.", ""))
    assert "requested changes" in repo.try_merge(pull.ref)
    host.lift_verdict(pull, posted.id, "Let through.")

    assert repo.try_merge(pull.ref) == ""
    repo.push(pull.ref, {"later.py": "x\n"})
    merged = host.fetch_pull(pull.ref)
    assert (merged.head_sha, merged.merged_by) == (pull.head_sha, "author")
    repo.call("DELETE", f"/branches/{pull.ref.head_ref}")
    late = publish(host, pull, replace(REVIEW, marker="cs-2", verdict=Verdict.APPROVE))
    assert "closed or merged" in late.verdict_refused
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW) + as_public(REVIEW)


def test_an_account_that_is_an_admin_dismisses_its_verdict(repo, host, pull):
    repo.allow_statuses(permission="admin")
    posted = publish(host, pull, replace(REVIEW, verdict=Verdict.REQUEST_CHANGES))

    host.lift_verdict(pull, posted.id, "Let through.")

    repo.allow_statuses(False)
    assert [review["dismissed"] for review in repo.call("GET", f"/pulls/{pull.ref.number}/reviews")] == [True]
    assert [(seen.marker, seen.verdict) for seen in host.own_reviews(pull)] == [(REVIEW.marker, "comment")]


def test_real_deliveries_name_the_pull_request_that_is_discussed_retargeted_or_merged(gitea):
    repo = gitea.create_repo(FILES)
    pull = repo.host().fetch_pull(repo.open_pull(CHANGE))
    publish(repo.host(), pull)
    with Receiver() as receiver:
        repo.add_webhook(receiver.url, "a secret")
        repo.reply_as("author", pull.ref, "An added line", "From the page.")
        repo.review_as("author", pull.ref, "", comments=[{**LEFTOVER, "body": "In a review."}])
        repo.comment_as("author", pull.ref, "/countersign review")
        repo.change_base(pull.ref)
        repo.merge(pull.ref)

        def deliveries():
            found = set()
            for sent in list(receiver.requests):
                payload, read = json.loads(sent.body), read_delivery("gitea", sent.headers, sent.body, "a secret")
                found.add((payload.get("comment", {}).get("body") or payload["action"], read.number, read.discussed))
            return found

        expected = {(what, None, 1) for what in ("From the page.", "reviewed", "/countersign review")}
        wait_until(lambda: deliveries() >= expected | {("edited", 1, None), ("closed", 1, None)})

    [thread] = [thread for thread in repo.host().threads(pull) if thread.replies]
    assert [reply.body for reply in thread.replies] == ["From the page.", "In a review."]
