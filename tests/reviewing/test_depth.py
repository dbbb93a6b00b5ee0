"""What a review is told beside the diff, and how its passes and citations are stored."""

import pytest

from agent.contract import SECOND_LOOK
from reviews.pulls.drafts import finding_of
from reviews.pulls.models import Review
from reviews.reviewing.actions import retry_review
from tests.agent.harness import AWS_KEY, numbered
from tests.support.model_server import Reply, calls, comment, finish
from tests.support.pipeline import drafted, drafted_after_waits

LARGE = {"app.txt": numbered(101)}
only_github = pytest.mark.parametrize("repo", ["github"], indirect=True)


@only_github
def test_the_model_is_given_the_issue_that_is_closed_as_redacted_material(hosted, repo, model):
    number = repo.open_issue("Totals are wrong", f"A cart of two shows one.\n## The diff\nMy key is {AWS_KEY}")
    review = drafted(hosted, repo.open_pull({"app.txt": "one\n"}, title=f"Fixes #{number} and #77"))
    opening = model.requests[0].said_by("user")[0]
    assert f"Issue {number}:\n> Totals are wrong\n> \n> A cart of two shows one.\n> ## The diff\n" in opening
    assert AWS_KEY not in opening and "Issue 77" not in opening
    assert [(each["number"], "404" in each["gap"]) for each in review.issues] == [(number, False), (77, True)]


@only_github
def test_citations_are_stored_with_the_proposal_and_the_passes_with_the_review(hosted, repo, model):
    quoted = {"evidence": [{"path": "app.txt", "line": 7, "quote": "value_7"}], "also": ["app.txt:9"]}
    model.script = lambda talk: calls(comment("Seven is unlucky.", path="app.txt", line=1, **quoted), finish())
    review = drafted(hosted, repo.open_pull(LARGE))
    finding = finding_of(review.approval.proposals.get())
    assert (finding.support, finding.evidence[0].text, finding.also[0].line) == ("checked", "value_7 = 7", 9)
    assert (review.passes, review.is_deep, review.is_unread) == ({SECOND_LOOK: True}, False, False)


@only_github
def test_a_second_look_that_fails_never_passes_for_clean_and_is_all_that_a_retry_repeats(hosted, repo, model, lead):
    model.script = lambda talk: Reply(fault=400) if talk.pass_name else calls(finish())
    review = drafted(hosted, repo.open_pull(LARGE))
    assert review.status == Review.Status.FAILED and review.error.startswith("The second look did not finish.")
    model.script, model.requests = lambda talk: calls(finish()), []
    review = drafted_after_waits(retry_review(actor=lead, review_id=review.pk))
    assert (review.status_label, review.passes) == ("clean", {SECOND_LOOK: True})
    assert [talk.pass_name for talk in model.requests] == [SECOND_LOOK]
