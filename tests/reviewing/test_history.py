"""A secret that one commit adds and a later one removes is still in the history."""

import pytest

from agent.analysers.history import secrets_in_history
from agent.context import RunContext
from agent.contract import Brief, Run
from agent.diff.parse import parse_diff
from reviews.hosts.mirror import reading, workspace
from reviews.hosts.mirror.history import HistoryReader
from reviews.repositories.mirrors import RepositoryWorkspace, reader_of
from reviews.repositories.models import Repository
from tests.oversight.test_erasing import tables_holding
from tests.support.git_http import serve_git
from tests.support.model_server import turns
from tests.support.pipeline import drafted, sign, work

pytestmark = pytest.mark.slow

TOKEN, OTHER = (f"ghp_{letters * 6}" for letters in ("aB3dE6", "Zy9Xw8"))
LEAKY, MENDED = {"deploy.txt": f"go\nkey {TOKEN}\n"}, {"deploy.txt": "go\n"}


def secrets_of(review):
    return [each.draft.body for each in review.approval.proposals.filter(source="secrets")] if review.approval else []


def said_of(commit, line=2, path="deploy.txt"):
    return (
        f"Commit {commit[:12]} added what looks like a GitHub token, on line {line} of `{path}`. The diff does not "
        "show it, but it stays in the repository's history. If it is real, revoke it."
    )


@pytest.fixture
def scan(db, git_repo):
    def scan(branch, ignore=""):
        base, head = git_repo.git("rev-parse", "main", branch).split()
        repository = Repository(kind="git", name="app", url=git_repo.url)
        files, git = RepositoryWorkspace(repository, head=head, base=base), reader_of(repository)
        brief = Brief("", "", parse_diff(git.diff_between(git.merge_base(base, head), head)), ignore=ignore)
        findings, gap = secrets_in_history(RunContext(Run(lambda: brief, files, None, lambda: None, mirror=files)))
        return [each.body for each in findings], gap

    return scan


def test_it_is_reported_from_a_hosts_mirror(repo, hosted, proxy, model):
    if repo.kind != "gitea":
        serve_git(proxy, repo)
    model.script = turns()
    ref = repo.open_pull(LEAKY)
    leaked_in = repo.head(ref)
    for number in range(2):
        repo.push(ref, {"deploy.txt": f"go {number}\n"})
    review = drafted(hosted, ref)

    assert (review.status, secrets_of(review), review.history_gap) == ("waiting", [said_of(leaked_in)], "")
    assert review.approval.proposals.get().details["severity"] == "critical"
    assert (tables_holding(TOKEN), TOKEN in model.requests[0].text) == ([], False)


@pytest.mark.parametrize("repo", ["github"], indirect=True)
def test_without_a_mirror_the_page_says_that_it_was_not_checked(repo, hosted, settings, client, lead):
    settings.MIRRORS_MB = 0
    ref = repo.open_pull(LEAKY)
    repo.push(ref, MENDED)
    review = drafted(hosted, ref)
    client.force_login(lead)
    assert review.history_gap == "Mirrors are switched off."
    assert "Not every commit was checked for secrets" in client.get(review.get_absolute_url()).text


@pytest.mark.parametrize("decision", ["reject", pytest.param("approve", marks=pytest.mark.slow)])
def test_once_decided_it_is_not_proposed_again_even_after_a_rebase_but_another_is(repository, git_repo, lead, decision):
    ref = git_repo.open_pull(LEAKY)
    git_repo.push(ref, {"deploy.txt": None})
    first = drafted(repository, ref)
    assert secrets_of(first) == [said_of(git_repo.heads(ref)[0])]
    sign(lead, first.approval, decision)
    work()

    git_repo.commit(ref.head_ref, LEAKY, parent=git_repo.commit("main", {"news.txt": "one\n"}))
    second_leak = git_repo.push(ref, {"deploy.txt": f"go\nkey {OTHER}\n"})
    git_repo.push(ref, MENDED)
    assert secrets_of(drafted(repository, ref)) == [said_of(second_leak)]


def test_one_that_was_decided_on_its_line_is_not_proposed_again_when_it_is_removed(repository, git_repo, lead):
    ref = git_repo.open_pull(LEAKY)
    sign(lead, drafted(repository, ref).approval, "reject")
    work()
    git_repo.push(ref, MENDED)
    assert drafted(repository, ref).status == "clean"


def test_one_that_the_diff_shows_or_the_base_had_or_a_skipped_file_holds_is_left_alone(git_repo, scan):
    git_repo.commit("main", LEAKY)
    ref = git_repo.open_pull({**MENDED, "private/a.txt": f"{OTHER}a\n"})
    git_repo.push(ref, {**LEAKY, "private/a.txt": None, "b.txt": f"{OTHER}\n"})
    assert scan(ref.head_ref, ignore="private/") == ([], "")
    assert scan(ref.head_ref) == ([said_of(git_repo.heads(ref)[0], 1, "private/a.txt")], "")


def test_a_merge_answers_only_for_what_it_adds_itself(git_repo, scan):
    ref = git_repo.open_pull({"a.txt": "one\n"})
    from_main = {"main.txt": f"{OTHER}\n"}
    merge = git_repo.commit(ref.head_ref, from_main | LEAKY, merge=git_repo.commit("main", from_main))
    git_repo.push(ref, MENDED)
    assert scan(ref.head_ref) == ([said_of(merge)], "")


def test_a_history_that_was_merged_in_is_read_from_its_first_commit(git_repo, scan):
    root = git_repo.commit("imported", LEAKY, parent="")
    ref = git_repo.open_pull({"a.txt": "one\n"})
    git_repo.commit(ref.head_ref, MENDED, merge=git_repo.commit("imported", MENDED))
    assert scan(ref.head_ref) == ([said_of(root)], "")


def test_a_file_in_utf_16_is_read(git_repo, scan):
    ref = git_repo.open_pull({"deploy.txt": LEAKY["deploy.txt"].encode("utf-16")})
    git_repo.push(ref, {"deploy.txt": None})
    assert scan(ref.head_ref) == ([said_of(git_repo.heads(ref)[0])], "")


@pytest.mark.parametrize(
    ("module", "limit", "value", "gap", "is_found"),
    [
        (workspace, "MAX_COMMITS", 2, "The check goes back at most 2 commits, on either branch.", True),
        (workspace, "MAX_HISTORY_CHARS", 1000, "There was too much to read, so the check stopped after 1 of 3.", False),
        (reading, "MAX_COMMIT_BYTES", 1000, "was left out. The diff is larger than", True),
    ],
)
def test_past_a_limit_it_says_what_was_left(git_repo, scan, monkeypatch, module, limit, value, gap, is_found):
    ref = git_repo.open_pull({"big.txt": "line\n" * 1000})
    leaked_in = git_repo.push(ref, LEAKY)
    git_repo.push(ref, MENDED)
    monkeypatch.setattr(module, limit, value)
    found, said = scan(ref.head_ref)
    assert (found, gap in said) == ([said_of(leaked_in)] * is_found, True)


@pytest.mark.parametrize("later_commits", [0, 1])
def test_one_in_a_commits_message_is_reported_and_goes_no_further(repository, git_repo, model, later_commits):
    model.script = turns()
    ref = git_repo.open_pull({"a.txt": "one\n"}, title=f"Deploy with {TOKEN}\n\nOr with {OTHER}")
    leaked_in = git_repo.head(ref)
    for _ in range(later_commits):
        git_repo.push(ref, {"a.txt": "two\n"})
    review = drafted(repository, ref)

    expected = [said_of(leaked_in, line).replace("`deploy.txt`", "its message") for line in (1, 3)]
    assert sorted(secrets_of(review)) == expected
    assert (tables_holding(TOKEN), tables_holding(OTHER), "ghp_" in model.requests[0].text) == ([], [], False)
    logged = HistoryReader(git_repo.url).commits_after(leaked_in, [review.base_sha])
    assert [each.message for each in logged] == ["Deploy with [redacted]\n\nOr with [redacted]"]
