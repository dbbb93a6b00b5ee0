"""A range is what git says it is, and passes only on what the record holds."""

import pytest

from reviews.errors import Invalid
from reviews.releases.ranges import release_of
from tests.support.fake_github import FakeGitHub
from tests.support.model_server import turns
from tests.support.pipeline import connect
from tests.support.record import approved

pytestmark = pytest.mark.parametrize("host", ["git", pytest.param("github", marks=pytest.mark.slow)])


@pytest.fixture
def repo(host, git_repo):
    if host == "git":
        yield git_repo
        return
    with FakeGitHub() as forge:
        repo = forge.create_repo()
        repo.allow_statuses()
        yield repo


@pytest.fixture
def old(repo):
    """Two commits from before the record."""
    return [repo.push_to("main", {"old.txt": text}) for text in ("one\n", "two\n")]


@pytest.fixture
def connected(transactional_db, team, repo, old, lead, senior, model, settings):
    settings.SETTLE_SECONDS, model.script = 0, turns()
    lead.host_login, senior.host_login = "lead", "senior"
    lead.save()
    senior.save()
    return connect(team, repo, gate="sign-off")


def listed(repository, since, to):
    return [(row.sha, row.outcome) for row in release_of(repository, since, to).rows]


def test_a_commit_is_looked_for_at_once_under_any_of_its_names(connected, repo, lead):
    sha = repo.land(approved(connected, repo, lead, {"a.txt": "one\n"}), "squash")
    repo.tag("v1", sha, annotated=True)
    for name in (sha[:9], sha, f" {sha.upper()} ", "v1", "refs/tags/v1", "main"):
        release = release_of(connected, "", name)
        assert ([row.sha for row in release.rows], release.passed, release.all_approved) == ([sha], True, True)


def test_what_the_record_has_not_reached_never_passes(connected, repo, old, lead):
    sha = repo.land(approved(connected, repo, lead, {"a.txt": "one\n"}), "squash")
    aside = repo.push_to("aside", {"b.txt": "one\n"})
    assert listed(connected, old[0], sha) == [(sha, "signed"), (old[1], "unknown")]
    assert listed(connected, "", aside) == [(aside, "unknown"), (sha, "signed")]
    for commit in (*old, "1" * 40):
        assert listed(connected, "", commit) == [(commit, "unknown")]
        assert not release_of(connected, "", commit).passed


def test_a_range_may_begin_on_another_branch(connected, repo, lead):
    aside = repo.push_to("aside", {"b.txt": "one\n"})
    sha = repo.land(approved(connected, repo, lead, {"a.txt": "one\n"}), "merge")
    assert listed(connected, aside, "main") == [(sha, "signed")]


def test_a_range_that_says_nothing_is_refused(connected, repo, old):
    sha = repo.push_to("main", {"a.txt": "one\n"})
    repo.tag("main", old[0])
    refusals = {
        (sha, sha): "has no commit that",
        (sha, old[0]): "has no commit that",
        ("", "v9"): "no tag or branch named v9",
        ("", "abcdef12"): "needs its full id",
        ("", "main"): "several commits",
        (sha, " "): "Name the tag",
        ("a\0b", sha): "is not a tag",
    }
    for (since, to), words in refusals.items():
        with pytest.raises(Invalid, match=words):
            release_of(connected, since, to)


def test_a_step_of_a_rebased_change_is_not_what_was_approved(connected, repo, lead):
    ref = approved(connected, repo, lead, {"door.txt": "open\n"}, {"door.txt": None, "a.txt": "one\n"})
    repo.land(ref, "rebase")
    last, step = release_of(connected, "", "main").rows
    assert [release_of(connected, "", row.sha).passed for row in (last, step)] == [True, False]
    assert "part-way" in release_of(connected, "", step.sha).obstacles[0]
