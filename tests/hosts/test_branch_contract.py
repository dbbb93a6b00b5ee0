"""What every adapter says about a branch: its protection, whether it requires our status, and who moved it."""

import subprocess
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from reviews.hosts.connect import connect
from reviews.hosts.gitea import contributions
from reviews.hosts.protocol import Branch, Credential, Enforcement, HostUnavailable
from reviews.hosts.remote import pushes
from reviews.hosts.webhooks import read_delivery
from tests.hosts.samples import HOSTED, patiently
from tests.support.fake_forge import FakePush
from tests.support.flaky_proxy import ALWAYS
from tests.support.forges import WAYS_TO_LAND
from tests.support.gitea import wait_until
from tests.support.wire import Response, WireServer

FEEDS = r"/(activity|events|activities/feeds)$"


def only_on(*kinds):
    marks = {kind: () if kind in ("git", "github") else pytest.mark.slow for kind in kinds}
    return pytest.mark.parametrize("repo", [pytest.param(kind, marks=marks[kind]) for kind in kinds], indirect=True)


@pytest.fixture(params=HOSTED)
def repo(request):
    return request.getfixturevalue(request.param).create_repo()


def moves(host, branch):
    return [(push.before, push.after, push.by.login) for push in host.pushes_to(branch)]


def listed(host, branch, sha):
    """Gitea lists a push a moment after it is made."""
    wait_until(lambda: [after for _, after, _ in moves(host, branch)[:1]] == [sha])
    return sha


def test_each_way_of_merging_names_the_commit_that_landed_and_who_moved_the_branch(repo):
    host, tips = repo.host(), []
    for how in WAYS_TO_LAND:
        ref = repo.open_pull({f"{how}.txt": "x\n"})
        before = host.branch_tip("main") if how == "fast-forward" else repo.push_to("main", {"other.txt": how})
        tips.append((before, tip := repo.land(ref, how, by="lead"), "lead"))

        pull, clone = host.fetch_pull(ref), repo.whole_clone()
        assert (pull.state, pull.merge_sha, pull.merged_by) == ("merged", tip, "lead")
        assert clone.git("diff", "--name-only", before, "main") == f"{how}.txt"
        assert len(clone.git("rev-parse", f"{tip}^@").split()) == (2 if how.endswith("merge") else 1)
    assert wait_until(lambda: set(tips) <= set(moves(host, "main")))


def test_pushes_are_listed_newest_first_with_force_pushes_and_without_other_branches(repo):
    host, branch = repo.host(), "release/1"
    repo.push_to("main", {"b.txt": "1\n"})
    first = listed(host, branch, repo.push_to(branch, {"a.txt": "1\n"}, by="lead"))
    second = listed(host, branch, repo.push_to(branch, {"a.txt": "2\n"}, by="senior"))
    repo.tag("v1", second)
    listed(host, branch, repo.move_branch(branch, first))
    repo.delete_branch(branch)

    assert moves(host, branch) == [(second, first, "admin"), (first, second, "senior"), ("", first, "lead")]


def test_a_merge_by_hand_is_credited_to_whoever_pushed_it(repo):
    forwarded, altered = repo.open_pull({"a.txt": "x\n"}), repo.open_pull({"b.txt": "x\n"})
    since = datetime.now(UTC).replace(microsecond=0)

    tips = [repo.move_branch("main", repo.head(forwarded)), repo.land_altered(altered, {"c.txt": "x\n"}, by="lead")]

    pulls = sorted(patiently(lambda: repo.host().merged_pulls(since)), key=lambda pull: pull.ref.number)
    assert [(pull.merge_sha, pull.merged_by) for pull in pulls] == [(tips[0], "admin"), (tips[1], "lead")]
    assert all(pull.merged_at >= since for pull in pulls)
    assert repo.whole_clone().git("diff", "--name-only", *tips).split() == ["b.txt", "c.txt"]


@only_on("gitea")
def test_a_merge_by_hand_whose_push_is_not_shown_is_waited_for_and_then_nobodys(repo, proxy, monkeypatch):
    ref = repo.open_pull({"a.txt": "x\n"})
    repo.move_branch("main", repo.head(ref))
    proxy.refuse(200, [], path=FEEDS, times=ALWAYS)

    monkeypatch.setattr(contributions, "PUSH_LAG", timedelta(hours=1))
    with pytest.raises(HostUnavailable, match="yet to say who pushed"):
        repo.host(proxy).fetch_pull(ref)
    monkeypatch.setattr(contributions, "PUSH_LAG", timedelta(hours=-1))
    assert repo.host(proxy).fetch_pull(ref).merged_by == ""


def test_protection_is_seen_as_it_is_switched_on_and_off(repo):
    host, main = repo.host(), repo.whole_clone().tip("main")
    release = repo.push_to("release/1.x", {"a.txt": "x\n"})
    repo.push_to("feature", {"b.txt": "x\n"})
    setting = {"github": "Require status checks", "gitlab": "Pipelines must succeed", "gitea": "Enable Status Check"}
    assert (list(host.protected_branches()), host.enforcement("main").is_enforced) == ([], False)

    repo.protect("release/1.x", contexts=())
    answer = host.enforcement("release/1.x")
    assert (answer.is_enforced, setting[repo.kind] in answer.advice) == (False, True)

    repo.protect("main")
    repo.protect("release/1.x")
    assert set(host.protected_branches()) == {Branch("main", main), Branch("release/1.x", release)}
    assert [host.enforcement(name) for name in ("main", "release/1.x")] == [Enforcement(True)] * 2
    assert repo.move_branch("release/1.x", main) == host.branch_tip("release/1.x")

    repo.unprotect("main")
    assert (list(host.protected_branches()), host.enforcement("main").is_enforced) == (
        [Branch("release/1.x", main)],
        False,
    )


@only_on("github", "gitea")
def test_only_our_status_counts_and_the_plain_name_comes_with_advice(repo):
    for context, is_enforced in {"countersign": True, "countersign/other": False, "unit": False}.items():
        repo.protect("main", [context])
        answer = repo.host().enforcement("main")
        assert (answer.is_enforced, "`countersign/main`" in answer.advice) == (is_enforced, True)


@only_on("gitea")
def test_a_pattern_counts_only_if_gitea_refuses_a_merge_that_has_ci_alone(repo):
    cases = [(["countersign/*"], True), (["countersign/{main,dev}"], True), (["*"], False), ([], False)]
    for number, (patterns, is_enforced) in enumerate(cases):
        repo.protect("main", patterns, enable_status_check=True)
        ref = repo.open_pull({f"{number}.txt": "x\n"})
        repo.set_status(ref, "unit", "passed")

        assert repo.host().enforcement("main").is_enforced == bool(repo.try_merge(ref)) == is_enforced


@pytest.mark.slow
def test_an_empty_gitea_repository_has_no_protected_branches(gitea):
    repo = gitea.create_repo()
    repo.delete()
    gitea.call("POST", "/orgs/acme/repos", {"name": repo.name.partition("/")[2]})

    assert list(repo.host().protected_branches()) == []


def test_a_refusal_leaves_the_answer_open_and_an_outage_is_raised(repo, proxy):
    host = repo.host(proxy)
    proxy.refuse(403, path=f"/branches/|{FEEDS}", times=ALWAYS)
    answer = host.enforcement("main")
    assert (answer.is_enforced, "If it exists" in answer.advice, list(host.pushes_to("main"))) == (None, True, [])

    proxy.heal()
    for ask in (lambda: host.enforcement("main"), lambda: list(host.pushes_to("main")), host.protected_branches):
        proxy.refuse(503)
        with pytest.raises(HostUnavailable):
            ask()
        assert host.branch_tip("main")  # Or the failures in a row would open the host's breaker.


@only_on("github", "gitlab")
def test_pushes_are_read_page_by_page_up_to_a_bound(repo, proxy, monkeypatch):
    repo.pushes += [FakePush("main", False, "1" * 40, "2" * 40, "admin")] * 250
    monkeypatch.setattr(pushes, "MAX_RECENT_PAGES", 2)

    found = repo.host(proxy).pushes_to("main")

    assert (next(found).after, len(proxy.requests)) == ("2" * 40, 1)
    assert (len(list(found)), len(proxy.requests)) == (199, 2)


@only_on("github")
def test_a_ruleset_counts_like_a_classic_rule(repo):
    host = repo.host()
    repo.rulesets["main"] = ["unit"]
    assert (host.protected_branches(), host.enforcement("main").is_enforced) == ([Branch("main", repo.base)], False)
    repo.rulesets["main"].append("Countersign/main")
    assert host.enforcement("main") == Enforcement(True)

    repo.has_rulesets = False
    assert host.enforcement("main").is_enforced is None
    repo.rulesets.clear()
    assert host.enforcement("main").is_enforced is False

    narrow = connect(repo.location, Credential(repo.forge.issue_token(permissions={"pull_requests": "write"})))
    assert "Contents (read)" in narrow.enforcement("main").advice


@only_on("gitlab")
def test_gitlab_advises_against_skipped_pipelines_and_does_without_its_list_of_rules(repo, proxy):
    repo.protect("main")
    repo.skipped_pipelines_pass = True
    proxy.refuse(403, path="/protected_branches")

    answer = repo.host().enforcement("main")

    assert (answer.is_enforced, "Skipped pipelines" in answer.advice) == (True, True)
    assert repo.host(proxy).protected_branches() == [Branch("main", repo.base)]


@only_on("github")
def test_github_says_when_any_branch_last_moved(repo):
    repo.pushed_at = "2020-01-01T00:00:00Z"
    assert (before := repo.host().describe().pushed_at) == datetime(2020, 1, 1, tzinfo=UTC)

    repo.push_to("feature", {"a.txt": "x\n"})

    assert repo.host().describe().pushed_at > before


def test_git_lists_the_hosts_branches_and_tags_over_http(repo):
    sha, remote = repo.push_to("main", {"a.txt": "x\n"}), repo.host().git_remote()
    repo.tag("v1", sha, annotated=True)
    login = b64encode(f"{remote.user}:{remote.token()}".encode()).decode()
    git = ["git", "-c", "http.proxy=", "-c", f"http.extraHeader=Authorization: Basic {login}"]

    listed = subprocess.run([*git, "ls-remote", "--symref", remote.url], capture_output=True, text=True).stdout

    expected = {"ref: refs/heads/main\tHEAD", f"{sha}\trefs/heads/main", f"{sha}\trefs/tags/v1^{{}}"}
    assert expected <= set(listed.splitlines())


class Receiver(WireServer):
    def respond(self, request):
        return Response(204)


@only_on("gitea")
def test_real_deliveries_name_a_branch_that_was_pushed_rewound_and_deleted(repo):
    start = repo.whole_clone().tip("main")
    with Receiver() as receiver:
        repo.add_webhook(receiver.url, "a secret", events=("push", "delete"))
        repo.push_to("release/1", {"a.txt": "x\n"})
        wait_until(lambda: any(sent.json["ref"].endswith("release/1") for sent in list(receiver.requests)))
        repo.move_branch("release/1", start)
        repo.delete_branch("release/1")

        def about_release():
            return [sent for sent in list(receiver.requests) if sent.json["ref"].endswith("release/1")]

        wait_until(lambda: len(about_release()) >= 3)

    named = [read_delivery("gitea", sent.headers, sent.body, "a secret").pushed_branch for sent in about_release()]
    assert named == ["release/1"] * 3


@only_on("git")
def test_local_git_protects_nothing_and_credits_a_merge_to_its_committer(repo):
    ref, host = repo.open_pull({"a.txt": "x\n"}), repo.host()
    repo.commit("main", {"a.txt": "x\n"}, merge=repo.head(ref), by="lead", author="stranger")

    assert host.fetch_pull(ref).merged_by == "lead"
    assert (list(host.protected_branches()), list(host.pushes_to("main"))) == ([], [])
    assert (host.enforcement("main").is_enforced, "countersign gate" in host.enforcement("main").advice) == (None, True)
