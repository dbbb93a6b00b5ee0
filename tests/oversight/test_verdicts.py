"""A lead's own comments, a verdict and the frame, as the log, Insights and reconciliation see them."""

from dataclasses import replace

import pytest

from reviews.gate.overrides import override_gate
from reviews.hosts.protocol import Verdict
from reviews.oversight.erasing import erase
from reviews.oversight.host_posts import judge
from reviews.oversight.reconciling import reconcile
from reviews.oversight.secret import Secret
from reviews.oversight.verifying import verify_live
from reviews.repositories.models import Repository
from reviews.reviewing.comments import OwnComment, Place
from tests.oversight.test_reconciling import found, hosted, rewrite_note
from tests.support.factories import AgentFactory, approval_of, refund
from tests.support.pipeline import BUGGY, connect, drafted, fresh, give_login, sign, work
from tests.web.audit.test_reading import get, rows_of
from tests.web.insights.test_insights import headlines, table

__all__ = ["get", "hosted"]


@pytest.fixture
def signed(transactional_db, team, git_repo, lead):
    review = drafted(connect(team, git_repo, frame="named"), git_repo.open_pull({"run.py": BUGGY}))
    own = [OwnComment("Rotate zq7leaked42.", Place("run.py", 1), "major"), OwnComment("Also zq7leaked42.")]
    moved = {"type": "edit", "details": {"place": Place("run.py", 2), "severity": "critical"}}
    sign(lead, review.approval, moved, "reject", comments=own, verdict=Verdict.REQUEST_CHANGES)
    work()
    return fresh(review)


def test_the_log_tells_a_leads_own_words_and_verdict_from_drafts(signed, get):
    timeline = get(f"/audit/timeline/{signed.pk}/").text
    for words in (
        "1 edited, 1 rejected, 2 own comments, verdict: request changes",
        "major · written by a lead",
        "now critical and on run.py:2",
        "2 inline comments, verdict: request changes",
    ):
        assert words in timeline
    rows = rows_of(get("/audit/export/csv/?event=approval.decided"))
    assert [(row["decision"], row["source"], row["verdict"]) for row in rows] == [
        ("edited", "ruff", ""),
        ("rejected", "ruff", ""),
        *[("own comment", "lead", "")] * 2,
        ("verdict", "lead", "request changes"),
    ]
    assert verify_live().decisions == 5


def test_insights_counts_them_as_no_approved_draft(signed, get, team, lead):
    page = get("/insights/?by=source")
    assert (headlines(page)["Approved"], list(table(page, "Time to decision"))) == (("0%", "0 of 2"), ["ruff"])
    assert table(page, "What people decided")["lead"] == ["0", "0", "0", "0", "0", "3"]
    sign(lead, approval_of(team, refund(source="lead"), agent=AgentFactory(team=team, name="lead")))
    assert headlines(get("/insights/"))["Approved"][1] == "1 of 3"


def test_a_sign_off_counts_as_a_wait_and_as_no_approved_draft(repository, git_repo, lead, get):
    Repository.objects.update(gate="sign-off")
    give_login(lead)
    review = drafted(Repository.objects.get(), git_repo.open_pull({"clean.py": "VALUE = 1\n"}))
    sign(lead, review.approval, verdict=Verdict.APPROVE)
    work()
    page = get("/insights/?by=source")
    assert (headlines(page)["Approved"][1], list(table(page, "Time to decision"))) == ("0 of 0", ["countersign"])
    assert (fresh(review).status, found()) == ("posted", [])
    assert "Verdict: approve" in get(f"/audit/timeline/{review.pk}/").text


def test_a_framed_post_clears_once_cleaned_and_its_frame_is_still_compared(signed, git_repo):
    assert found() == []
    assert [post.pull for post in erase(Secret("zq7leaked42")).posted] == ["app#1"]
    assert found() == [("erased", "run.py, the summary")]
    rewrite_note(git_repo, signed, lambda note: note.replace("zq7leaked42", "it"))
    assert found() == []
    rewrite_note(git_repo, signed, lambda note: note.replace("changes requested", "approved"))
    assert found() == [("differs", "the summary")]


@pytest.mark.slow
@pytest.mark.parametrize("lifted_by", ["a senior", "the host's own button"])
def test_a_verdict_on_the_host_must_be_the_one_that_stands_here(
    transactional_db, hosted, team, lead, senior, lifted_by
):
    hosted.allow_statuses()  # Write access, without which a host takes no verdict.
    repository = connect(team, hosted)
    review = drafted(repository, hosted.open_pull({"run.py": BUGGY}))
    sign(lead, review.approval, verdict=Verdict.REQUEST_CHANGES)
    work()
    review, wrong = fresh(review), [("differs", "the verdict")]
    (post,) = repository.host().own_reviews(review.as_reviewed)
    assert (post.verdict, reconcile().agrees) == (Verdict.REQUEST_CHANGES, True)
    assert list(judge(replace(post, verdict=Verdict.APPROVE), review, [])) == wrong
    if lifted_by == "a senior":
        override_gate(actor=senior, review_id=review.pk, reason="Urgent.")
        work()
        assert (found(), list(judge(post, fresh(review), []))) == ([], wrong)
    else:
        repository.host().lift_verdict(review.as_reviewed, review.posted_id, "Dismissed by hand.")
        assert found() == wrong
