"""A draft's review is its author's until it is ready, and whatever they have not mended then reaches a lead."""

from datetime import timedelta

import pytest
from django.utils import timezone

from reviews.approvals.models import Approval, Decision
from reviews.approvals.settling import settle_overdue
from reviews.approvals.state import proposal_states
from reviews.audit.events import Event
from reviews.errors import Conflict
from reviews.gate.links import authors_url
from reviews.gate.state import gate_of
from reviews.jobs.kinds import Kind
from reviews.notices.alerts import announce_alerts
from reviews.oversight.crosscheck import check_stored_decisions
from reviews.pulls import lifecycle
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from reviews.reviewing import observing
from reviews.reviewing.actions import request_review, withdraw_review
from reviews.reviewing.additions import upload_sarif
from reviews.reviewing.deep_reviews import deepen_review
from reviews.reviewing.retention import apply_retention
from tests.notices.helpers import heard
from tests.reviewing.test_additions import sarif
from tests.support.factories import RuleFactory, member
from tests.support.gates import on_github, shown, sign_off
from tests.support.inbox import pulls_in_inbox
from tests.support.model_server import Reply, calls, comment, finish
from tests.support.pipeline import drafted_after_waits, fresh, logged, poll, sign, work, work_later
from tests.support.smtp import smtp  # noqa: F401

pytestmark = [pytest.mark.slow, on_github]

FILES = {"a.txt": "one\ntwo\nthree\n"}
DRAFTS = {"It loses data.": (1, "critical"), "The name misleads.": (2, "minor"), "A stray word.": (3, "nit")}


@pytest.fixture
def author(team):
    user = member(team, "viewer", "writer")
    user.host_login = "Author"
    user.save()
    return user


def says(model, drafts=DRAFTS):
    made = [comment(body, path="a.txt", line=line, severity=severity) for body, (line, severity) in drafts.items()]
    model.requests.clear()
    model.script = lambda talk: calls(*made, finish())


def asked_by(actor, repository, ref):
    return drafted_after_waits(request_review(actor=actor, repository=repository, number=ref.number))


def newest(repository, ref):
    pull = observing.sync(repository, ref)
    work_later()
    return fresh(pull.reviews.latest("created_at"))


def open_drafts(review):
    return [each.proposal.draft.body for each in proposal_states(review.approval) if each.is_open]


@sign_off
def test_nobody_is_asked_until_it_is_ready(gated, repo, model, team, lead, author, client, smtp):  # noqa: F811
    says(model)
    rule = RuleFactory(team=team, action="reject", condition='severity == "minor"')
    ref = repo.open_pull(FILES, draft=True)
    observing.sync(gated, ref)
    repo.comment_as("author", ref, "/countersign review")
    review = fresh(shown(gated, repo, ref, "pending", ["ready", "drafts_decided", "approved"]).review)
    Approval.objects.update(created_at=timezone.now() - timedelta(days=60), expires_at=timezone.now())
    settle_overdue()
    lifecycle.schedule_step(review)  # As when a message is delivered twice.
    work(Kind.REVIEW)
    announce_alerts()
    announce_alerts()

    review = fresh(review)
    assert (review.status_label, open_drafts(review)) == ("with its author", list(DRAFTS))
    assert heard(smtp) == ["writer: Drafts ready for you"]
    assert not (pulls_in_inbox(lead) or Decision.objects.exists() or repo.public(ref))
    public = client.get(authors_url(review.pull)).text
    assert f"countersign findings {gated} {ref.number} --url" in public and "loses data" not in public
    client.force_login(author)
    page = client.get(review.get_absolute_url()).text
    assert "nobody has signed them" in page and "It loses data." in page and "Decide it now" not in page
    with pytest.raises(Conflict, match="still with their author"):
        sign(lead, review.approval)

    rule.condition = 'severity == "nit"'
    rule.save()
    says(model, {})
    repo.mark_ready(ref)
    assert shown(gated, repo, ref, "pending").review == review
    review = fresh(review)
    assert (model.requests, open_drafts(review)) == ([], ["It loses data.", "The name misleads."])
    assert review.approval.expires_at > timezone.now() + gated.expires_after - timedelta(hours=1)
    assert heard(smtp) == ["lead: Review needed", "senior: Review needed"]
    assert [each.facts["cause"] for each in logged(Event.REVIEW_HANDED_OVER)] == ["marked as ready"]
    sign(lead, review.approval)
    work()
    assert [each.line for each in repo.public(ref) if each.line] == [1, 2]
    assert check_stored_decisions() == 3


def test_pushing_closing_and_asking_again_shed_no_draft(hosted, repo, model, lead, author):
    says(model)
    ref = repo.open_pull(FILES, draft=True)
    first = asked_by(author, hosted, ref)
    says(model, {})
    assert asked_by(author, hosted, ref) == first
    repo.push(ref, {"b.txt": "more\n"})
    assert newest(hosted, ref).is_with_author and not pulls_in_inbox(lead, ("waiting", "under-way", "attention"))

    says(model, {})
    for as_ready in (False, True):
        repo.close(ref)
        observing.sync(hosted, ref)
        repo.reopen(ref)
        if as_ready:
            repo.mark_ready(ref)
        review = asked_by(lead if as_ready else author, hosted, ref)
        assert (review.is_for_author, open_drafts(review)) == (not as_ready, list(DRAFTS))
    assert (model.requests, pulls_in_inbox(lead)) == ([], {review.pull_id: 1})


@sign_off
@pytest.mark.parametrize("outcome", ["clean", "failed"])
def test_a_review_with_no_drafts_asks_nobody_and_opens_no_gate(gated, repo, model, lead, author, outcome):
    model.script = lambda talk: calls(finish()) if outcome == "clean" else Reply(fault=401)
    ref = repo.open_pull(FILES, draft=True)
    review = asked_by(author, gated, ref)
    assert (review.status, gate_of(review.pull).reason.code, pulls_in_inbox(lead)) == (outcome, "draft", {})

    says(model)
    repo.mark_ready(ref)
    review = newest(gated, ref)
    assert open_drafts(review) == (["Approve"] if outcome == "clean" else list(DRAFTS))
    assert (gate_of(review.pull).reason.code, pulls_in_inbox(lead)) == ("waiting", {review.pull_id: 1})


def test_a_viewer_may_ask_only_about_their_own_draft_and_a_lead_can_take_it(
    hosted, repo, model, team, lead, author, api
):
    says(model)
    ref = repo.open_pull(FILES, draft=True)
    namesake, colleague = member(team, "viewer", "author"), member(team, "viewer", "colleague")
    colleague.host_login = "stranger"
    colleague.save()

    def post(who, ref=ref):
        return api(who).post("/api/v1/reviews/", {"repository": hosted.name, "number": ref.number})

    refused = [post(namesake), post(colleague), post(author, repo.open_pull({"b.txt": "one\n"}))]
    assert ([each.status_code for each in refused], Review.objects.count()) == ([403, 403, 403], 0)
    review = drafted_after_waits(Review.objects.get(pk=post(author).json()["id"], is_for_author=True))
    assert api(author).post(f"/api/v1/reviews/{review.pk}/hand-over/").status_code == 403
    assert post(lead).json()["id"] == str(review.pk)
    assert post(author).json()["is_for_author"] is False
    assert (open_drafts(fresh(review)), pulls_in_inbox(lead)) == (list(DRAFTS), {review.pull_id: 1})


def test_asking_again_once_it_is_ready_sheds_no_draft(hosted, repo, model, author):
    says(model)
    ref = repo.open_pull(FILES, draft=True)
    asked_by(author, hosted, ref)
    says(model, {})
    for step in (repo.mark_ready, repo.close):
        step(ref)
        observing.sync(hosted, ref)
    repo.reopen(ref)
    repo.comment_as("author", ref, "/countersign review")
    observing.sync(hosted, ref)
    poll(hosted)
    work(Kind.DISCUSSION)
    assert logged(Event.REVIEW_COMMANDED)
    assert open_drafts(newest(hosted, ref)) == list(DRAFTS)


@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_reopening_gives_the_leads_back_a_review_that_closing_ended(hosted, repo, model, lead, author, is_withdrawn):
    Repository.objects.update(mode=Repository.Mode.ON_REQUEST)
    hosted.refresh_from_db()
    says(model)
    ref = repo.open_pull(FILES, draft=True)
    asked_by(author, hosted, ref)
    repo.mark_ready(ref)
    review = newest(hosted, ref)
    if is_withdrawn:
        withdraw_review(actor=lead, review_id=review.pk)
    says(model, {})
    for step in (repo.close, repo.reopen):
        step(ref)
        review = newest(hosted, ref)
    assert (review.status, model.requests) == ("cancelled" if is_withdrawn else "waiting", [])
    assert open_drafts(review) == list(DRAFTS)
    assert pulls_in_inbox(lead) == ({} if is_withdrawn else {review.pull_id: 1})


@sign_off
def test_an_abandoned_review_ends_and_its_drafts_still_reach_a_lead(gated, repo, model, lead, author):
    says(model)
    ref = repo.open_pull(FILES, draft=True)
    review = asked_by(author, gated, ref)
    for days, status in ((29, "waiting"), (31, "cancelled")):
        Approval.objects.update(created_at=timezone.now() - timedelta(days=days))
        apply_retention()
        assert fresh(review).status == status
    work_later()
    assert (gate_of(fresh(review).pull).reason.code, pulls_in_inbox(lead)) == ("draft", {})
    says(model, {})
    repo.mark_ready(ref)
    assert (open_drafts(newest(gated, ref)), model.requests) == (list(DRAFTS), [])


def test_quoted_code_is_shown_to_the_author_everywhere_and_to_no_other_viewer(
    hosted, repo, model, author, viewer, client, api
):
    quote = {"path": "a.txt", "line": 1, "quote": "a quote that the diff lacks"}
    made = [comment(body, path="a.txt", line=line, evidence=[quote]) for body, (line, _) in DRAFTS.items()]
    model.script = lambda talk: calls(*made, finish())
    Repository.objects.update(max_findings=1)
    ref = repo.open_pull(FILES, draft=True)
    review = asked_by(author, hosted, ref)
    page = review.get_absolute_url()
    routes = [page, f"/approvals/{review.approval_id}/", f"/findings/?repository={hosted.name}&number={ref.number}"]
    for reader in (author, viewer):
        client.force_login(reader)
        seen = [client.get(page), client.get(f"{page}held-back/"), *(api(reader).get(f"/api/v1{to}") for to in routes)]
        assert [(each.status_code, quote["quote"] in each.text) for each in seen] == [(200, reader == author)] * 5
        assert "data-source" not in seen[1].text


def upload_for(review):
    """Gives the follow-up that a linter's finding starts."""
    upload_sarif(actor=None, repository=review.repository, commit=review.head_sha, document=sarif(line=3))
    return review.pull.reviews.get(is_follow_up=True)


def test_a_follow_up_does_not_stand_in_for_a_review_that_failed(hosted, repo, model, author):
    model.script = lambda talk: Reply(fault=401)
    ref = repo.open_pull(FILES, draft=True)
    review = asked_by(author, hosted, ref)
    upload_for(review)
    says(model)
    repo.mark_ready(ref)
    review = newest(hosted, ref)
    assert not review.is_for_author and set(open_drafts(review)) > set(DRAFTS)


def test_a_deep_review_leaves_no_follow_up_with_the_author(hosted, repo, model, lead, author):
    says(model, {})
    review = asked_by(author, hosted, repo.open_pull(FILES, draft=True))
    follow_up = drafted_after_waits(upload_for(review))
    assert follow_up.is_with_author
    deepen_review(actor=lead, review_id=review.pk)
    assert fresh(follow_up).approval.is_pending
