"""Where a change starts and who made it, as GitHub and GitLab tell."""

from dataclasses import replace

import pytest

from agent.diff.parse import parse_diff
from reviews.hosts.contributions import coauthors
from reviews.hosts.protocol import HostUnavailable, Person
from reviews.hosts.remote import pushes
from tests.hosts.samples import CHANGE, FILES
from tests.support.fake_forge import FakePush


@pytest.fixture(params=["github", "gitlab"])
def repo(request):
    return request.getfixturevalue(request.param).create_repo(FILES)


def read(repo, ref):
    return repo.host().fetch_contributions(repo.host().fetch_pull(ref))


def pushers(contributions):
    return [push.by.login for push in contributions.pushes]


@pytest.mark.parametrize(
    ("line", "people"),
    [
        ("Co-authored-by: Dev Two <dev@example.invalid>", [Person(email="dev@example.invalid", name="Dev Two")]),
        ("  CO-AUTHORED-BY :Dev< dev@example.invalid >\r", [Person(email="dev@example.invalid", name="Dev")]),
        ("Co-authored-by: Dev dev@example.invalid", [Person(email="dev@example.invalid", name="Dev")]),
        ("Co-authored-by: @dev", [Person("dev")]),
        ("Co-authored-by: <7+Dev@users.noreply.site>", [Person("dev", "7", "7+Dev@users.noreply.site")]),
        ("Co-authored-by: <7-a-b@users.noreply.site>", [Person("a-b", "7", "7-a-b@users.noreply.site")]),
        ("Co-authored-by: <7+dev@users.noreply.other>", [Person(email="7+dev@users.noreply.other")]),
        ("Co-authored-by:\nNot Co-authored-by: Dev <dev@example.invalid>", []),
    ],
)
def test_co_authors_are_read_as_people_write_them(line, people):
    assert coauthors(f"Squashed\n\n{line}\n\n* More\n\n{line}", "site") == people


def test_everyone_who_wrote_committed_or_pushed_is_named_and_the_bases_people_are_not(repo):
    ref = repo.open_pull(CHANGE, by="updater")
    repo.assign(ref, "senior")
    repo.push(ref, {"a.txt": "a\n"}, by="author", coauthor="stranger")
    tip = repo.commit_to_main({"b.txt": "b\n"})
    head = repo.rebase(ref, by="lead")
    pull = repo.host().fetch_pull(ref)
    repo.push(ref, {"later.txt": "x\n"}, by="admin")

    found = repo.host().fetch_contributions(pull)

    assert (pull.merge_base, pull.author_id, pull.author_is_bot, pull.fork) == (tip, "18", True, "")
    assert [(each.login, each.id) for each in pull.assignees] == [("senior", "17")]
    people = [[each.email.partition("@")[0] for each in (*c.authors, c.committer)] for c in found.commits]
    assert people == [["updater", "lead"], ["author", "stranger", "lead"]]
    assert [push.by.id for push in found.pushes] == ["18", "12", "16"]
    assert (found.commits[-1].sha, found.pushes[-1].head_sha, found.gap) == (head, head, "")


def test_a_long_lived_branch_names_only_those_who_pushed_since_it_was_last_merged(repo):
    earlier = repo.open_pull(CHANGE, branch="develop", by="lead")
    repo.push(earlier, {"a.txt": "a\n"}, by="senior")
    repo.merge(earlier, lands="merge")
    repo.push(earlier, {"b.txt": "b\n"})

    found = read(repo, repo.open_pull(branch="develop", by="admin"))

    assert (len(found.commits), pushers(found), found.gap) == (1, ["author"], "")


def test_pushes_are_read_by_pages_from_the_fork_and_what_is_missing_is_said(repo, monkeypatch):
    ref = repo.open_pull(CHANGE, fork=True, by="lead")
    repo.pushes += [FakePush(ref.head_ref, True, "1" * 40, "2" * 40, "author")] * 100
    repo.pushes.append(FakePush(ref.head_ref, False, "1" * 40, repo.head(ref), "admin"))
    repo.push(ref, {"a.txt": "a\n"})
    assert (pushers(found := read(repo, ref)), found.gap) == (["lead", *["author"] * 101], "")

    monkeypatch.setattr(pushes, "MAX_PAGES", 1)
    assert "does not list all the pushes" in read(repo, ref).gap

    repo.shows_pushes = False
    assert "who pushed to the fork" in (found := read(repo, ref)).gap
    assert (len(found.commits), found.pushes) == (2, [])


def test_a_push_that_the_host_has_yet_to_list_is_waited_for_but_not_for_ever(repo):
    ref = repo.open_pull(CHANGE)
    repo.push(ref, {"a.txt": "a\n"}, by="lead")
    repo.pushes.pop()
    repo.pulls[1].updated_at = "2999-01-01T00:00:00Z"
    with pytest.raises(HostUnavailable, match="yet to say who pushed"):
        read(repo, ref)

    repo.pulls[1].updated_at = "2020-01-01T00:00:00Z"
    assert (pushers(found := read(repo, ref)), bool(found.gap)) == (["author"], True)


def test_a_rewound_base_moves_the_merge_base_and_the_diff_gains_what_it_dropped(repo):
    start, dropped = repo.base, repo.commit_to_main({"dropped.txt": "x\n"})
    ref, host = repo.open_pull(CHANGE), repo.host()
    repo.commit_to_main({"later.txt": "x\n"})
    assert host.fetch_pull(ref).merge_base == dropped

    repo.rewind_main(start)

    pull = host.fetch_pull(ref)
    assert (pull.merge_base, host.branch_tip("main"), host.branch_tip("gone/now")) == (start, start, "")
    assert [file.path for file in parse_diff(host.fetch_diff(pull).text)] == ["app.py", "dropped.txt"]
    assert [commit.sha for commit in host.fetch_contributions(pull).commits] == [dropped, pull.head_sha]


def test_the_hosts_own_committer_is_nobody(repo):
    ref = repo.open_pull(CHANGE)
    [commit] = repo.commits(repo.base, repo.head(ref))
    repo.commits = lambda base, head: [replace(commit, committer_email="noreply@127.0.0.1")]

    assert [commit.committer for commit in read(repo, ref).commits] == [Person()]


def test_people_are_listed_and_looked_up_with_their_ids(repo):
    host = repo.host()

    members = [(each.login, each.id) for each in host.members()]

    assert (members.count(("lead", "16")), "18" in dict(members).values()) == (1, False)
    assert [host.person(login) for login in ("LEAD", "nobody", "../user")] == [Person("lead", "16"), None, None]
