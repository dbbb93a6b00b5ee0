"""What the base or the default branch skips is kept from the model, on every host."""

import pytest

from reviews.audit.origin import acting
from reviews.errors import Conflict
from reviews.evaluation.cases import Case
from reviews.evaluation.changes import brief_of
from reviews.hosts.protocol import Branch, PullRef
from reviews.oversight.erasing import erase
from reviews.oversight.secret import Secret
from reviews.replies.consultations import consult_model
from reviews.repositories.models import BaseFiles
from reviews.repositories.settings_file import SETTINGS_FILE
from reviews.threads.models import Consultation
from tests.support.git_repo import GitRepo
from tests.support.model_server import Call, calls, turns
from tests.support.pipeline import BUGGY, ask, drafted, drafted_after_waits, fresh, work
from tests.support.wire import Response

pytestmark = pytest.mark.slow

SKIP = {SETTINGS_FILE: 'skip = ["private/"]\n'}
ROWS = "".join(f"HIDDEN {number},{number * 7919}\n" for number in range(20))
PAY = {"private/pay.csv": ROWS}
LOOKS = calls(*(Call("read_file", {"path": path}) for path in ("pay.csv", *PAY)), Call("search_files", {"query": ","}))
on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)


def sent(model):
    return "\n".join(each.text for each in model.requests)


def assert_kept_back(review, model, path):
    assert dict(review.files.values_list("path", "reviewed")) == {path: False, "a.txt": True}
    assert "Plain words" in sent(model) and "HIDDEN" not in sent(model)


@pytest.fixture(autouse=True)
def looking(model):
    model.script = turns(LOOKS)


def test_a_move_out_of_a_skipped_folder_and_a_branch_cut_before_the_setting(repo, hosted, model):
    repo.commit_to_main(PAY)
    edit = repo.open_pull({"private/pay.csv": ROWS + "more\n", "a.txt": "Plain words\n"})
    to_release = repo.open_pull({"private/pay.csv": None, "pay.csv": ROWS + "more\n", "a.txt": "Plain words\n"})
    repo.change_base(to_release)
    repo.commit_to_main(SKIP)
    assert_kept_back(drafted(hosted, edit), model, "private/pay.csv")
    assert_kept_back(drafted(hosted, to_release), model, "pay.csv")


def test_on_local_git_both_lists_hold_and_neither_brings_back_what_the_other_skips(repository, git_repo, model, lead):
    git_repo.commit("main", {**PAY, "keys.txt": "HIDDEN, too\n"})
    git_repo.commit("release", {SETTINGS_FILE: 'skip = ["keys.txt", "!private/"]\n'}, parent="main")
    git_repo.commit("main", {SETTINGS_FILE: 'skip = ["private/", "!keys.txt"]\n'})
    move = {"private/pay.csv": None, "pay.csv": ROWS + "more\n", "a.txt": "Plain words\n"}
    git_repo.commit("fix", move, parent="release")
    git_repo.git("symbolic-ref", "HEAD", "refs/heads/fix")
    review = drafted(repository, PullRef(0, "release", "fix"))
    assert_kept_back(review, model, "pay.csv")

    git_repo.commit("main", {SETTINGS_FILE: 'skip = ["private/", "a.txt"]\n'})
    model.requests.clear()
    consult_model(actor=lead, review_id=review.pk, question="What changed?")
    work()
    assert Consultation.objects.get().answer and "Plain words" not in sent(model) and "HIDDEN" not in sent(model)
    assert "a.txt" in brief_of(Case(repository, review.base_sha, review.head_sha, [], "", "", review)).ignore


def test_a_file_that_a_later_push_moves_out_is_kept_back(repository, git_repo, model):
    git_repo.commit("main", SKIP)
    ref = git_repo.open_pull({**PAY, "a.txt": "Plain words\n"})
    drafted(repository, ref)
    git_repo.push(ref, {"private/pay.csv": None, "pay.csv": ROWS})
    assert_kept_back(drafted(repository, ref), model, "pay.csv")


def test_a_faulty_file_on_the_default_branch_stops_the_model_for_every_base(repository, git_repo, model, lead):
    git_repo.commit("release", {}, parent="main")
    git_repo.commit("main", {SETTINGS_FILE: 'skip = ["private/'})
    git_repo.commit("fix", {**PAY, "run.py": BUGGY}, parent="release")
    review = drafted(repository, PullRef(0, "release", "fix"))
    consult_model(actor=lead, review_id=review.pk, question="What changed?")
    work()
    assert "in the file on main" in review.model_gap and "in the file on main" in Consultation.objects.get().error
    with pytest.raises(Conflict, match="in the file on main"):
        brief_of(Case(repository, review.base_sha, review.head_sha, [], "", "", review))
    assert model.requests == []


@on_github
def test_nothing_goes_out_while_the_host_will_not_say_where_the_default_branch_is(repo, hosted, model, proxy):
    ref = repo.open_pull({**PAY, "a.txt": "Plain words\n"})
    repo.commit_to_main(SKIP)
    proxy.intercept(lambda request: Response(503), path="/branches/main", times=1)
    review = ask(hosted, ref)
    work()
    assert (fresh(review).status, model.requests) == ("drafting", [])
    assert_kept_back(drafted_after_waits(review), model, "private/pay.csv")


@on_github
def test_a_review_against_the_default_branch_takes_its_settings_and_owners_from_the_tip(repo, hosted, model):
    ref = repo.open_pull({"a.txt": "Plain words\n"})
    repo.commit_to_main({SETTINGS_FILE: 'instructions = "Mind the tip."\n', "CODEOWNERS": "* @owner\n"})
    assert drafted(hosted, ref).code_owners == ["@owner"] and "Mind the tip." in sent(model)


def test_a_pattern_still_skips_once_a_secret_in_it_is_erased(repository, git_repo, model):
    name = "project-nightjar-9000"
    git_repo.commit("main", {SETTINGS_FILE: f'skip = ["clients/{name}/"]\n'})
    drafted(repository, git_repo.open_pull({"a.txt": "a\n"}))
    with acting("command"):
        erase(Secret(name), "It is confidential.")
    git_repo.commit("main", {})
    review = drafted(repository, git_repo.open_pull({f"clients/{name}/pay.csv": ROWS, "a.txt": "Plain words\n"}))
    assert_kept_back(review, model, f"clients/{name}/pay.csv")
    assert [name in each.settings_text for each in BaseFiles.objects.all()] == [False, False]


def test_a_clone_follows_its_origin_and_a_bare_repository_its_head(tmp_path):
    bare, clone = GitRepo(tmp_path / "bare", bare=True), GitRepo(tmp_path / "clone")
    for repo, pointer, folder in ((bare, "HEAD", "heads"), (clone, "refs/remotes/origin/HEAD", "remotes/origin")):
        tip = repo.commit("trunk", {}, parent="main")
        repo.git("symbolic-ref", pointer, f"refs/{folder}/trunk")
        assert repo.host().default_branch() == Branch("trunk", tip)
