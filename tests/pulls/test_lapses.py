"""A finding that lapsed in several reviews is listed once and posted once, and after a merge there is no verdict."""

from functools import partial

import pytest
from django.utils import timezone

from reviews.approvals.models import Approval, Decision
from reviews.approvals.settling import settle_overdue
from reviews.approvals.state import proposal_states
from reviews.errors import Conflict
from reviews.pulls.models import PullRequest, Review
from reviews.reviewing.signing import dismiss_lapsed, reopen_lapsed
from tests.support.model_server import calls, comment, turns
from tests.support.pipeline import drafted, poll, sign, work, work_later
from tests.support.racing import at_once
from tests.web.scenes import submit

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("repo", ["github"], indirect=True)]
FINDINGS = {"SQL injection.": "query(name)", "It leaks the file.": "open(path)", "This never ends.": "while True"}
INJECTION, LEAK, LOOP = FINDINGS


@pytest.fixture
def merged_after(hosted, repo, model):
    """Lets one review expire for each list of findings, each on a commit that has just their code. Then merges."""

    def merged_after(*found):
        code = [FINDINGS[each] for each in found[0]]
        ref, reviews = repo.open_pull({"a.txt": "\n".join([*code, ""])}), []
        for bodies in found:
            if reviews:
                code = ["start()", *(FINDINGS[each] for each in bodies)]
                repo.push(ref, {"a.txt": "\n".join([*code, ""])})
            made = [
                comment(each, path="a.txt", line=code.index(FINDINGS[each]) + 1, severity="major") for each in bodies
            ]
            model.script = turns(calls(*made))
            reviews.append(drafted(hosted, ref))
            Approval.objects.update(expires_at=timezone.now())
            settle_overdue()
            work()
        repo.merge(ref)
        poll(hosted)
        return reviews

    return merged_after


def listed(client, user):
    client.force_login(user)
    return [each.review_id for each in client.get("/", {"tab": "attention"}).context["page"].rows]


def public(repo, review):
    work_later()
    return sorted(each.body for each in repo.public(review.pull.ref))


def test_a_finding_of_two_expired_reviews_has_one_row_and_one_post(merged_after, repo, client, lead):
    first, second = merged_after([INJECTION], [INJECTION])
    assert listed(client, lead) == [str(second.pk)]
    sign(lead, reopen_lapsed(actor=lead, review_id=second.pk).approval)
    with pytest.raises(Conflict):
        reopen_lapsed(actor=lead, review_id=first.pk)
    assert (public(repo, first), listed(client, lead)) == ([INJECTION], [])


def test_a_finding_whose_code_had_gone_by_the_merge_does_not_lapse(merged_after, repo, client, lead, colead):
    _, second = merged_after([INJECTION, LEAK], [INJECTION, LOOP])
    assert listed(client, lead) == [str(second.pk)]
    outcomes = at_once(*(partial(reopen_lapsed, actor=who, review_id=second.pk) for who in (lead, colead)))
    (reopened,) = (each for each in outcomes if not isinstance(each, Conflict))
    sign(lead, reopened.approval)
    assert public(repo, second) == sorted([INJECTION, LOOP])


@pytest.mark.parametrize("act", [reopen_lapsed, partial(dismiss_lapsed, reason="Mended since.")])
def test_of_two_rows_that_an_older_version_stored_acting_on_one_clears_both(merged_after, client, lead, act):
    first, _ = merged_after([INJECTION], [INJECTION])
    Review.objects.update(has_lapsed=True)
    PullRequest.objects.update(drafts_taken_up=[])
    act(actor=lead, review_id=first.pk)
    assert listed(client, lead) == []


def test_a_merged_pull_request_takes_comments_and_no_verdict(merged_after, repo, client, api, lead):
    review = reopen_lapsed(actor=lead, review_id=merged_after([INJECTION])[0].pk)
    approval = review.approval
    client.force_login(lead)
    page = client.get(review.get_absolute_url()).text
    assert page.count('name="verdict"') == 1 and "is merged, so only comments are posted" in page
    decisions = [{"proposal": each.proposal.pk, "type": "approve"} for each in proposal_states(approval)]
    for verdict in ("request_changes", "approve"):
        assert "is merged" in submit(client, approval, "approve", verdict=verdict).context["form"].problem
        body = {"digest": approval.digest, "decisions": decisions, "verdict": verdict}
        response = api(lead).post(f"/api/v1/approvals/{approval.pk}/decisions/", body)
        assert (response.status_code, "The pull request is merged" in response.text) == (400, True)
    assert not Decision.objects.exists()
    submit(client, approval, "approve", verdict="comment")
    assert public(repo, review) == [INJECTION]


@pytest.mark.parametrize(("ending", "state"), [("merge", "merged"), ("close", "closed")])
def test_a_pull_request_that_has_ended_cannot_be_signed(hosted, repo, model, client, api, lead, ending, state):
    model.script = turns()
    review = drafted(hosted, repo.open_pull({"a.txt": "one\n"}))
    getattr(repo, ending)(review.pull.ref)
    poll(hosted)
    client.force_login(lead)
    assert 'name="verdict"' not in client.get(review.get_absolute_url()).text
    for response in (
        client.post(f"{review.get_absolute_url()}sign/", {"verdict": "approve"}),
        api(lead).post(f"/api/v1/reviews/{review.pk}/sign/", {"verdict": "request_changes"}),
    ):
        assert (response.status_code, f"is {state}, so it can no longer be signed" in response.text) == (409, True)
