"""A lead's own comments and verdict, moved drafts, and the frame that the author sees."""

import pytest

from reviews.approvals import rights
from reviews.approvals.models import Approval
from reviews.approvals.state import proposal_states
from reviews.errors import Conflict, Forbidden
from reviews.hosts.protocol import Verdict
from reviews.oversight.crosscheck import check_stored_decisions
from reviews.oversight.reconciling import reconcile
from reviews.reviewing.comments import OwnComment, Place
from reviews.reviewing.signing import sign_review
from reviews.teams.access import roles_of
from tests.support.factories import RuleFactory, member
from tests.support.forges import Public
from tests.support.model_server import turns
from tests.support.pipeline import drafted, edit, fresh, give_login, logged, save_changes, sign, work

pytestmark = pytest.mark.parametrize("repo", ["github"], indirect=True)
DRAFT = "Please check this change to a.txt."


@pytest.fixture
def ref(repo, hosted):
    repo.allow_statuses()
    return repo.open_pull({"a.txt": "one\ntwo\nthree\n"})


@pytest.fixture
def review(hosted, ref):
    return drafted(hosted, ref)


def send(client, review, decision=None, **more):
    approval = fresh(review).approval
    decisions = [{"proposal": str(approval.proposals.get().pk), **(decision or {"type": "approve"})}]
    body = {"digest": approval.digest, "decisions": decisions, **more}
    return client.post(f"/api/v1/approvals/{approval.pk}/decisions/", body)


def waits_for(person):
    return Approval.objects.filter(rights.decidable_by(person, roles_of(person)), status="pending").exists()


def test_own_comments_and_a_verdict_are_signed_logged_and_posted_with_the_drafts(review, repo, ref, lead, api):
    comments = [
        {"body": "  Rename this,\r\n@author.", "path": "a.txt", "start_line": 2, "line": 3, "severity": "major"},
        {"body": "Nearly there."},
    ]
    reply = send(api(lead), review, comments=comments, verdict="request_changes")
    assert reply.status_code == 201
    assert [(each["source"], each["decided_by"]) for each in reply.json()["proposals"][1:]] == [("lead", ["lead"])] * 3
    work()
    assert set(repo.public(ref)) == {
        Public("Nearly there."),
        Public(DRAFT, "a.txt", 1),
        Public("  Rename this,\n@author.", "a.txt", 3),
    }
    assert repo.verdict(ref) == logged("review.posted")[0].facts["verdict"] == "request_changes"
    assert (check_stored_decisions(), reconcile().agrees) == (4, True)


def test_what_cannot_be_posted_is_refused_and_nothing_is_stored(review, lead, api):
    client = api(lead)
    for more, words in [
        ({"comments": [{"body": " \n"}]}, "some text"),
        ({"comments": [{"body": "x" * 16_001}]}, "at most 16,000"),
        ({"comments": [{"body": "x", "path": "a.txt", "line": 9}]}, "does not show line 9"),
        ({"comments": [{"body": "x", "path": "a.txt", "line": 1, "side": "old"}]}, "old line 1"),
        ({"comments": [{"body": "x", "path": "b.txt", "line": 1}]}, "no file"),
        ({"comments": [{"body": "x", "line": 1}]}, "a path and a line"),
        ({"comments": [{"body": "x", "source": "model"}]}, "no such field"),
        ({"verdict": "merge"}, "verdict"),
        ({"decision": {"type": "approve", "severity": "nit"}}, "Only an edit"),
        ({"decision": {"type": "edit", "place": {"path": "a.txt", "line": 9}}}, "does not show"),
    ]:
        reply = send(client, review, **more)
        assert (reply.status_code, words in reply.json()["detail"]) == (400, True), reply.json()
    assert (review.approval.proposals.count(), logged("approval.decided")) == (1, [])


@pytest.mark.parametrize(("place", "public"), [({"path": "a.txt", "line": 3}, ("a.txt", 3)), ({}, ())])
def test_a_draft_can_be_moved_and_given_another_severity(review, repo, ref, lead, api, place, public):
    assert send(api(lead), review, {"type": "edit", "place": place, "severity": "critical"}).status_code == 201
    work()
    assert repo.public(ref) == [Public(DRAFT, *public)]
    assert fresh(review).approval.severities == {"critical": 1}
    assert logged("approval.changed")[0].facts["proposals"][0]["details"]["severity"] == "critical"
    assert (check_stored_decisions(), reconcile().agrees) == (1, True)


def test_rules_judge_a_new_severity_and_a_lower_one_escapes_none(hosted, ref, team, lead, senior, colead):
    RuleFactory(team=team, condition='severity == "critical"', action="senior")
    approval = drafted(hosted, ref).approval
    sign(lead, approval, {"type": "edit", "details": {"severity": "critical"}})
    assert (waits_for(senior), waits_for(colead)) == (True, False)
    sign(senior, approval, {"type": "edit", "details": {"severity": "nit"}})
    assert proposal_states(approval)[0].proposal.needs_senior


def test_a_second_signer_is_asked_for_own_comments_and_verdicts_too(hosted, repo, ref, team, lead, colead):
    RuleFactory(team=team, condition='source == "lead"', action="two_people")
    review = drafted(hosted, ref)
    moved = {"type": "edit", "details": {"place": Place("a.txt", 2)}}
    sign(lead, review.approval, moved, comments=[OwnComment("Mine.")], verdict=Verdict.APPROVE)
    work()
    assert (fresh(review).status, waits_for(lead), waits_for(colead)) == ("waiting", False, True)
    sign(colead, review.approval, "reject", verdict=Verdict.APPROVE)
    work()
    assert (repo.public(ref), repo.verdict(ref)) == ([Public(DRAFT, "a.txt", 2)], "approve")


def test_no_rule_decides_for_a_lead(hosted, repo, ref, team, lead):
    review = drafted(hosted, ref)
    RuleFactory(team=team, action="reject")
    sign(lead, review.approval, "reject", comments=[OwnComment("Mine.")])
    work()
    assert repo.public(ref) == [Public("Mine.")]


def test_a_review_with_no_findings_is_signed_once_however_often_it_is_sent(hosted, repo, ref, lead, model, api):
    model.script = turns()
    review, client = drafted(hosted, ref), api(lead)
    body = {"verdict": "approve", "comments": [{"body": "Neat.", "path": "a.txt", "line": 1}]}
    statuses = []
    for _ in range(3):
        statuses.append(client.post(f"/api/v1/reviews/{review.pk}/sign/", body).status_code)
        if len(statuses) > 1:
            work()
    assert (statuses, fresh(review).status) == ([201, 409, 409], "posted")
    assert (repo.public(ref), repo.verdict(ref)) == ([Public("Neat.", "a.txt", 1)], "approve")

    reply = client.post(f"/api/v1/reviews/{review.pk}/sign/", {"verdict": "request_changes"})
    work()
    assert (reply.json()["id"] != str(review.pk), repo.verdict(ref)) == (True, "request_changes")
    assert (check_stored_decisions(), reconcile().agrees) == (3, True)


def test_signing_is_refused_while_drafts_wait_and_after_a_push(review, hosted, repo, ref, lead):
    with pytest.raises(Conflict, match="drafts that wait"):
        sign_review(actor=lead, review_id=review.pk, verdict=Verdict.APPROVE)
    repo.push(ref, {"a.txt": "new\n"})
    drafted(hosted, ref)
    with pytest.raises(Conflict, match="moved on"):
        sign_review(actor=lead, review_id=review.pk, verdict=Verdict.APPROVE)
    assert [entry.facts["code"] for entry in logged("review.signing_refused")] == ["undecided", "stale"]


def test_an_author_with_no_host_login_is_known_by_user_name(review, team, lead):
    author = member(team, "approver", "Author")
    assert not waits_for(author)
    with pytest.raises(Forbidden, match="contributed"):
        sign(author, review.approval, "reject")
    sign(lead, review.approval)
    work()
    with pytest.raises(Forbidden, match="contributed"):
        sign_review(actor=author, review_id=review.pk, verdict=Verdict.APPROVE)
    assert review.pull.reviews.count() == 1


def test_under_sign_off_nobody_signs_without_a_host_login(review, hosted, lead):
    hosted.gate = "sign-off"
    save_changes(hosted)
    assert not waits_for(lead)
    with pytest.raises(Forbidden, match="not linked"):
        sign(lead, review.approval)
    give_login(lead)
    assert sign(lead, review.approval).status == "decided"


@pytest.mark.parametrize(("frame", "signed"), [("named", "Signed by `lead`."), ("unnamed", "Signed by a lead.")])
def test_the_frame_says_who_signed_and_who_wrote_each_comment(review, hosted, repo, ref, lead, frame, signed):
    hosted.frame = frame
    save_changes(hosted)
    own = OwnComment("Mine.", severity="critical")
    sign(lead, review.approval, edit(body="Why?"), comments=[own], verdict=Verdict.REQUEST_CHANGES)
    work()
    opening = f"**Countersign: changes requested.** Findings: 1 critical, 1 minor. {signed} [The record]({review.url})"
    assert set(repo.public(ref)) == {
        Public(f"{opening}\n\n**Critical** · Written by a lead\n\nMine."),
        Public("**Minor** · Drafted by a model, edited by a lead\n\nWhy?", "a.txt", 1),
    }


@pytest.mark.parametrize(("before", "after"), [("off", "named"), ("named", "off")])
def test_a_post_reconciles_with_the_frame_that_it_was_sent_in(review, hosted, lead, settings, before, after):
    hosted.frame = before
    save_changes(hosted)
    sign(lead, review.approval)
    work()
    hosted.frame, settings.PORTAL_URL = after, "https://moved.example"
    save_changes(hosted)
    assert (reconcile().posts, reconcile().agrees) == (1, True)
