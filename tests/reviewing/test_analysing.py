"""What people are told about what checked a change, and where an upload went."""

import json
from importlib import import_module

import pytest
from django.core.management import call_command
from django.db import connection

from reviews.gate.state import gate_of
from reviews.pulls.models import Review
from reviews.reviewing.additions import upload_sarif
from reviews.reviewing.management.commands.review import Command
from reviews.threads.findings import settle_finding
from reviews.threads.models import PostedFinding
from tests.agent.test_sarif import report
from tests.support.pipeline import drafted, fresh, logged, sign, work

pytestmark = pytest.mark.slow

RUST = {"a.rs": "fn main() {}\n"}
TOO_DEEP = "x = " + "+".join(["1"] * 30_000) + "\n"
FAULTY = "def run(seen=[]):\n    return seen\n"


@pytest.mark.parametrize(("files", "label"), [(RUST, "Not analysed"), (RUST | {"a.py": "a = 1\n"}, "Clean")])
def test_a_change_that_nothing_analysed_is_not_called_clean(
    repository, git_repo, lead, client, api, capsys, files, label
):
    review = drafted(repository, git_repo.open_pull(files))
    client.force_login(lead)
    for url in (review.get_absolute_url(), "/?tab=done"):
        page = client.get(url).text
        assert f">{label}<" in page
        assert (">Clean<" in page or "No findings" in page) == (label == "Clean")
    Command().follow(review)
    assert capsys.readouterr().err.startswith(f"{label.lower()}: ")
    answer = api(lead).get(f"/api/v1/reviews/{review.pk}/").json()
    assert (answer["status"], answer["is_unanalysed"]) == ("clean", label != "Clean")
    assert answer["coverage"][-1]["checked_by"] == ["secrets", "conflict-markers"]
    assert ("Nothing was found" in answer["note"]) == (label == "Clean")


def test_the_upgrade_marks_earlier_reviews_that_nothing_analysed(repository, git_repo):
    reviews = [drafted(repository, git_repo.open_pull(files)) for files in (RUST, {"a.py": "a = 1\n"})]
    Review.objects.update(is_unanalysed=False)
    with connection.cursor() as cursor:
        cursor.execute(import_module("reviews.pulls.migrations.0004_what_checked_each_file").MARK_EARLIER_REVIEWS)
    assert [fresh(review).is_unanalysed for review in reviews] == [True, False]


def test_a_review_says_everywhere_what_an_analyser_gave_up_on(repository, git_repo, lead, client, api):
    review = drafted(repository, git_repo.open_pull({"<b>deep.py": TOO_DEEP, "fine.py": "a = 1\n"}))
    note = "Nothing was found in what was checked. An analyser did not check 1 file."
    assert (review.status_label, review.note) == ("not fully checked", note)
    client.force_login(lead)
    assert ">Not fully checked<" in client.get("/?tab=done").text
    page = client.get(review.get_absolute_url()).text
    assert "<code>&lt;b&gt;deep.py</code> ruff did not run: it failed on this file" in page
    assert ">Not fully checked<" in page and "No findings" not in page
    answer = api(lead).get(f"/api/v1/reviews/{review.pk}/").json()
    assert (answer["status"], answer["unchecked_files"], answer["note"]) == ("clean", 1, note)
    assert ["ruff" in file["checked_by"] for file in answer["coverage"]] == [False, True]
    (entry,) = logged("review.ended")
    assert (entry.facts["unchecked_files"], entry.facts["cause"]) == (1, note)
    assert gate_of(review.pull).reason.code == "code_unread"  # No model read it either.

    upload_sarif(actor=None, repository=repository, commit=review.head_sha, document=report())
    work()
    assert Review.objects.get(is_follow_up=True).status_label == "not fully checked"


def test_a_lead_who_signs_other_findings_is_told_what_went_unchecked(repository, git_repo, lead, client):
    review = drafted(repository, git_repo.open_pull({"deep.py": TOO_DEEP, "faulty.py": FAULTY}))
    client.force_login(lead)
    assert "An analyser did not check 1 file." in client.get(review.get_absolute_url()).text
    sign(lead, review.approval)
    work()
    assert [entry.facts["unchecked_files"] for entry in logged("review.posted")] == [1]


@pytest.fixture
def reviews_around_a_finding(repository, git_repo, lead):
    """The clean reviews of one pull request: before a finding, twice while it was open, and twice after its fix."""
    ref = git_repo.open_pull({"a.py": "a = 1\n"})

    def push(files):
        git_repo.push(ref, files)
        return drafted(repository, ref)

    before = drafted(repository, ref)
    sign(lead, push({"a.py": FAULTY}).approval)
    work()
    assert fresh(before).status_label == "clean"
    during = [push({"b.txt": f"{number}\n"}) for number in (1, 2)]
    settle_finding(actor=lead, finding_id=PostedFinding.objects.get().pk, state="fixed")
    return [before, *during, push({"a.py": "a = 2\n"}), push({"deep.py": TOO_DEEP, "a.py": "a = 3\n"})]


def test_a_review_keeps_what_was_true_of_its_commit_and_the_upgrade_works_that_out(reviews_around_a_finding):
    reviews = reviews_around_a_finding
    labels = ["clean", "findings still open", "findings still open", "clean", "not fully checked"]
    assert [fresh(review).status_label for review in reviews] == labels

    Review.objects.update(left_findings_open=False, unchecked_files=0)
    Review.objects.filter(pk__in=[reviews[at].pk for at in (0, 2, 3)]).update(
        note="It was signed, with nothing to post."
    )
    migration = import_module("reviews.pulls.migrations.0018_what_a_review_left_open")
    with connection.cursor() as cursor:
        cursor.execute(migration.COUNT_UNCHECKED_FILES)
        cursor.execute(migration.MARK_FINDINGS_LEFT_OPEN)
    assert [fresh(review).status_label for review in reviews] == labels


def test_an_empty_follow_up_is_no_cleaner_than_the_first_review(repository, git_repo):
    review = drafted(repository, git_repo.open_pull(RUST))
    upload_sarif(actor=None, repository=repository, commit=review.head_sha, document=report())
    work()
    assert Review.objects.get(is_follow_up=True).status_label == "not analysed"


def test_a_report_from_a_folder_joins_the_review_and_the_reply_says_so(
    repository, git_repo, lead, api, tmp_path, capsys
):
    review = drafted(repository, git_repo.open_pull({"web/src/a.txt": "1\n2\n3\n"}))
    document, merge = report({"uri": "src/a.txt"}), "a" * 40
    for commit, joined in ((merge, 0), (review.head_sha, 1)):
        reply = api(lead).post(f"/api/v1/sarif/?repository={repository.name}&commit={commit}", document)
        assert reply.json() == {"findings": 1, "reviews": joined}
    work()
    assert Review.objects.get(status="waiting").approval.proposals.get().details["path"] == "web/src/a.txt"

    (tmp_path / "a.sarif").write_text(json.dumps(document))
    call_command("sarif", repository.name, merge, tmp_path / "a.sarif")
    assert "They join 0 reviews" in capsys.readouterr().out
