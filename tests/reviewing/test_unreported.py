"""What git, a linter or a model leaves unsaid does not pass for a clean change."""

import pytest

from agent.diff import parse
from agent.diff.parse import parse_diff
from reviews.hosts.remote.patches import DiffBuilder, file_patch
from reviews.pulls.drafts import finding_of
from reviews.repositories import patches
from reviews.reviewing.additions import upload_sarif
from tests.agent.harness import AWS_KEY
from tests.agent.test_failed_linters import notified
from tests.support.forges import Symlink
from tests.support.git_http import serve_git
from tests.support.model_server import Reply, turns
from tests.support.pipeline import drafted, fresh, sign, work

pytestmark = pytest.mark.slow

SCRIPT = "".join(f"Write-Host 'Größe {number}'\r\n" for number in range(1, 21))
LEAKING = SCRIPT.replace("Write-Host 'Größe 12'", f"$id = '{AWS_KEY}'")


def wide(text, encoding="utf-16-le"):
    return f"\ufeff{text}".encode(encoding)


def places(review):
    return [(each.source, each.path, each.line) for each in map(finding_of, review.approval.proposals.all())]


def test_a_call_written_as_text_does_not_make_a_review_clean(repository, git_repo, model):
    model.script = lambda talk: Reply("call:read_file{path:a.txt}")
    review = drafted(repository, git_repo.open_pull({"a.txt": "one\n"}))
    assert (review.status, review.is_unread, len(model.requests)) == ("failed", True, 2)
    assert "did not finish its review" in review.model_gap


def test_a_file_that_eslint_cannot_parse_is_put_to_the_lead(repository, git_repo, model):
    model.script = turns()
    ref = git_repo.open_pull({"a.js": "if (ready) {\n"})
    upload_sarif(actor=None, repository=repository, commit=git_repo.head(ref), document=notified(line=2))
    review = drafted(repository, ref)
    assert review.status == "waiting"
    assert "ESLint could not check this file" in review.approval.proposals.get().draft.body


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (wide(SCRIPT), wide(LEAKING)),
        (wide(SCRIPT, "utf-32-be"), wide(LEAKING, "utf-32-be")),
        (wide(SCRIPT, "utf-16-be"), LEAKING),
    ],
    ids=["utf-16", "utf-32", "saved as utf-8"],
)
def test_an_edit_to_wide_text_is_read_like_any_other(repository, git_repo, model, client, lead, old, new):
    model.script = turns()
    git_repo.commit("main", {"deploy.ps1": old})
    review = drafted(repository, git_repo.open_pull({"deploy.ps1": new, "logo.png": b"\x89PNG\0"}))

    assert places(review) == [("secrets", "deploy.ps1", 12)]
    files = [(file.reviewed, file.reason, file.added, file.removed) for file in review.files.all()]
    assert files == [(True, "", 1, 1), (False, "binary file", 0, 0)]
    assert "12 +$id = '[redacted]'" in model.requests[0].text
    assert AWS_KEY not in model.requests[0].text
    client.force_login(lead)
    assert "Größe 11" in client.get(review.get_absolute_url()).text


def test_a_token_in_wide_text_is_found_and_posted_on_a_host(hosted, repo, model, lead):
    model.script = turns()
    ref = repo.open_pull({"deploy.ps1": wide(LEAKING)})
    review = drafted(hosted, ref)
    assert places(review) == [("secrets", "deploy.ps1", 12)]
    sign(lead, review.approval)
    work()
    assert fresh(review).status == "posted"
    assert any("AWS" in each.body for each in repo.public(ref))


def test_wide_text_shows_none_of_what_the_base_changed_since(hosted, repo, proxy, model):
    model.script = turns()
    if repo.kind != "gitea":
        serve_git(proxy, repo)
    (repo.clone if repo.kind == "gitea" else repo.git).commit("main", {"deploy.ps1": wide(SCRIPT)})
    ref = repo.open_pull({"deploy.ps1": wide(LEAKING)})
    repo.change_base(ref, {"deploy.ps1": wide(SCRIPT.replace("Größe 2'", "Breite'"))})
    (file,) = drafted(hosted, ref).files.all()
    assert [line.new or line.old for line in file.parsed().lines() if line.kind != "context"] == [12, 12]


def test_files_of_many_separate_edits_share_one_limit(repository, git_repo, model, monkeypatch):
    model.script = turns()
    monkeypatch.setattr(parse, "MAX_RUNS", 200)
    paths = ["a.txt", "b.txt", "c.txt"]
    git_repo.commit("main", {path: "".join(f"{path} {n}\nold\n" for n in range(25)) for path in paths})
    edited = {path: "".join(f"{path} {n}\nnew\n" for n in range(25)) for path in paths}
    review = drafted(repository, git_repo.open_pull(edited | {"small.txt": "one\n"}))
    assert [file.reason for file in review.files.all()] == ["", parse.FRAGMENTED, parse.FRAGMENTED, ""]
    assert review.is_unread


def test_wide_text_for_which_a_host_sends_no_lines_is_read_before_any_icons(monkeypatch):
    monkeypatch.setattr(patches, "MAX_FILES", 2)
    paths = ["a.png", "b.png", "deploy.ps1"]
    files = parse_diff("".join(file_patch("added", path, path, "") for path in paths))
    files = patches.recoded(files, lambda at, path: wide(SCRIPT) if path == "deploy.ps1" else b"\0")
    assert [(file.path, file.status, file.added) for file in files if file.hunks] == [("deploy.ps1", "added", 20)]


@pytest.mark.parametrize(
    ("old", "new", "shown", "reason"),
    [
        ("def pay():\n    pass\n", Symlink("real.py"), "1 -def pay():", "now a link to real.py"),
        (Symlink("real.py"), "PAID = 1\n", "1 +PAID = 1", ""),
    ],
    ids=["to a link", "from a link"],
)
def test_a_file_that_changes_its_type_is_listed_once(
    repository, git_repo, model, client, lead, old, new, shown, reason
):
    model.script = turns()
    git_repo.commit("main", {"was.py": old})
    review = drafted(repository, git_repo.open_pull({"was.py": new}))

    (file,) = review.files.all()
    assert (review.status, file.reviewed, file.reason) == ("clean", True, reason)
    assert shown in model.requests[0].text
    client.force_login(lead)
    assert "1 file" in client.get(review.get_absolute_url()).text


@pytest.mark.parametrize("repo", ["gitea"], indirect=True)
def test_a_file_that_becomes_a_link_on_gitea_is_listed_once(hosted, repo, model):
    model.script = turns()
    repo.commit_to_main({"was.py": "PAID = 1\n"})
    review = drafted(hosted, repo.open_pull({"was.py": Symlink("real.py")}))
    assert [(file.path, file.reason) for file in review.files.all()] == [("was.py", "now a link to real.py")]


def test_a_host_that_lists_such_a_file_twice_loses_neither_half():
    diff = DiffBuilder()
    diff.add("was.py", file_patch("added", "was.py", "was.py", "@@ -0,0 +1 @@\n+real.py", mode="120000"))
    diff.add("was.py", file_patch("deleted", "was.py", "was.py", "@@ -1 +0,0 @@\n-PAID = 1"))
    (file,) = parse_diff(diff.build(2).text)
    assert (file.status, file.link_target) == ("modified", "real.py")
    assert [(line.kind, line.text) for line in file.lines()] == [("removed", "PAID = 1"), ("added", "real.py")]
