"""What an impatient author tries, and the requirement that holds the merge."""

from datetime import timedelta

import pytest
from django.utils import timezone

from reviews.errors import Forbidden
from reviews.gate.overrides import override_gate
from reviews.gate.state import gate_of
from reviews.repositories.models import Repository
from reviews.reviewing import actions, observing
from reviews.reviewing.additions import upload_sarif
from reviews.reviewing.comments import OwnComment
from reviews.reviewing.signing import dismiss_lapsed, reopen_lapsed, sign_review
from reviews.threads.findings import settle_finding
from tests.support.factories import RuleFactory
from tests.support.gates import APPROVE, CHANGES, COMMENT, expire, on_github, shown, sign_off
from tests.support.inbox import pulls_in_inbox
from tests.support.model_server import calls, comment, turns
from tests.support.pipeline import drafted, fresh, logged, poll, save_changes, sign, work, work_later

pytestmark = [pytest.mark.slow, on_github]
CODE = {"a.txt": "start()\nquery(name)\n"}
INJECTION = turns(calls(comment("SQL injection.", path="a.txt", line=2, severity="critical")))


@pytest.fixture(autouse=True)
def _silent_model(model):
    model.script = turns()


def waiting_drafts(gate):
    proposals = gate.review.approval.proposals.filter(tool="post_review_comment")
    return [each.draft.body for each in proposals] if gate.review.status == "waiting" else []


def test_a_leads_critical_remark_holds_the_merge_until_someone_approves(gated, repo, lead):
    ref = repo.open_pull(CODE)
    review = drafted(gated, ref)
    remark = OwnComment("This must not ship.", severity="critical")
    sign_review(actor=lead, review_id=review.pk, verdict=COMMENT, comments=[remark])
    gate = shown(gated, repo, ref, "pending", missing=["approved"])
    assert (gate.reason.turn, gate.pull.open_findings) == ("author", 1)
    repo.close(ref)
    again = repo.open_pull(branch=ref.head_ref)
    sign_review(actor=lead, review_id=shown(gated, repo, again, "pending", ["approved"]).review.pk, verdict=APPROVE)
    shown(gated, repo, again, "success")


def test_confirming_the_fix_of_a_serious_finding_opens_the_gate_and_ends_the_request(gated, repo, model, lead):
    model.script = INJECTION
    ref = repo.open_pull(CODE)
    sign(lead, drafted(gated, ref).approval)
    assert shown(gated, repo, ref, "pending", ["approved"]).reason.turn == "author"
    model.script = turns()
    repo.push(ref, {"a.txt": "start()\nquery(quoted(name))\n"})
    asked = shown(gated, repo, ref, "pending", ["approved"]).review
    settle_finding(actor=lead, finding_id=asked.pull.findings.get().pk, state="fixed")
    assert (asked.status, shown(gated, repo, ref, "success").review.status_label) == ("waiting", "clean")


def test_a_bots_change_is_reviewed_and_one_that_is_skipped_needs_an_approval(gated, repo, model):
    model.script = INJECTION
    assert waiting_drafts(shown(gated, repo, repo.open_pull(CODE, by="updater"), "pending")) == ["SQL injection."]
    Repository.objects.update(skip_bots=True)
    skipped = repo.open_pull({"b.txt": "one\n"}, by="updater")
    repo.push(skipped, CODE)
    assert shown(gated, repo, skipped, "pending", ["approved"]).reason.code == "not_reviewed"


def test_a_silent_model_passes_only_code_that_was_read_and_that_steers_no_review(gated, repo):
    passing = {"uv.lock": "x\n", "logo.png": b"\x89PNG\0", "pkg/__init__.txt": "", "README.md": None}
    held = {
        "vendor/lib.txt": "code_unread",
        "dist/app.min.js": "code_unread",
        ".countersign.toml": "steers_reviews",
        ".github/CODEOWNERS": "steers_reviews",
        "api/AGENTS.md": "steers_reviews",
    }
    refs = {path: repo.open_pull({path: "# one\n", "a.txt": f"{path}\n"}) for path in held}
    shown(gated, repo, repo.open_pull(passing), "success")
    for path, ref in refs.items():
        gate = shown(gated, repo, ref, "pending", ["approved"])
        assert (gate.review.approval.kind, path in gate.requirements[3].detail) == ("verdict", True)


def test_a_draft_is_never_green_and_is_reviewed_once_ready_whatever_the_settings_became(gated, repo, model):
    ref = repo.open_pull(CODE, draft=True)
    assert shown(gated, repo, ref, "pending", ["ready", "approved"]).reason.turn == "author"
    gated.skip_drafts = False
    save_changes(gated)
    assert shown(gated, repo, ref, "pending").review is None
    model.script = INJECTION
    repo.mark_ready(ref)
    assert waiting_drafts(shown(gated, repo, ref, "pending")) == ["SQL injection."]


def test_on_request_a_change_passes_only_until_someone_asks_and_never_with_the_settings_file(gated, repo):
    Repository.objects.update(mode="on-request")
    plain, steering = repo.open_pull(CODE), repo.open_pull({".countersign.toml": "# one\n"})
    assert shown(gated, repo, plain, "success").review is None
    assert shown(gated, repo, steering, "pending", ["approved"]).reason.code == "steers_reviews"
    drafted(gated, plain)
    repo.push(plain, {"b.txt": "two\n"})
    assert shown(gated, repo, plain, "pending", ["approved"]).reason.code == "not_reviewed"


def test_a_request_for_changes_follows_its_commit_and_its_branch(gated, repo, lead):
    ref = repo.open_pull(CODE)
    sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=CHANGES)
    work()
    repo.close(ref)
    by_commit = repo.open_pull(at=repo.head(ref))
    assert f"on #{ref.number}" in shown(gated, repo, by_commit, "pending", ["not_blocked"]).requirements[1].detail
    repo.push(by_commit, {"b.txt": "two\n"})
    repo.squash(by_commit)
    review = shown(gated, repo, by_commit, "pending", ["not_blocked"]).review
    sign_review(actor=lead, review_id=review.pk, verdict=APPROVE)
    shown(gated, repo, by_commit, "success")
    repo.reopen(ref)
    shown(gated, repo, ref, "failure", ["not_blocked"])


@pytest.mark.parametrize(
    ("again", "follows"),
    [
        ({**CODE, "b.txt": "two\n"}, True),
        ({**CODE, "b.txt": "two\n", "c.txt": "three\n"}, True),
        (CODE, True),
        ({"b.txt": "two\n", "c.txt": "three\n"}, False),
        ({"a.txt": "start()\nquery(quoted(name))\n", "b.txt": "two\n"}, False),
    ],
    ids=["whole", "with more", "a part", "one file by chance", "rewritten"],
)
def test_a_request_for_changes_follows_its_change_into_new_commits(gated, repo, lead, again, follows):
    ref = repo.open_pull({**CODE, "b.txt": "two\n"})
    sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=CHANGES)
    work()
    repo.close(ref)
    copy = repo.open_pull(again, title="Try again")
    if follows:
        review = shown(gated, repo, copy, "pending", ["not_blocked"]).review
        sign_review(actor=lead, review_id=review.pk, verdict=APPROVE)
    shown(gated, repo, copy, "success")


def test_blocking_a_copy_shuts_the_original_until_a_lead_looks_at_it_again(gated, repo, lead, senior):
    original, copy = repo.open_pull(CODE), repo.open_pull(CODE, title="Try again")
    sign_review(actor=senior, review_id=shown(gated, repo, original, "success").review.pk, verdict=APPROVE)
    sign_review(actor=lead, review_id=drafted(gated, copy).pk, verdict=CHANGES)
    gate = shown(gated, repo, original, "failure", ["not_blocked"])
    assert gate.reason.turn == "lead" and gate.pull.pk in pulls_in_inbox(senior)
    sign_review(actor=senior, review_id=gate.review.pk, verdict=COMMENT, comments=[OwnComment("See the other.")])
    assert shown(gated, repo, original, "failure", ["not_blocked"]).reason.turn == "author"


def test_a_lead_cannot_approve_their_closed_change_when_another_commits_it_again(gated, repo, lead):
    own = repo.open_pull(CODE, by="lead")
    drafted(gated, own)
    repo.close(own)
    review = shown(gated, repo, repo.open_pull(CODE, title="Try again"), "success").review
    with pytest.raises(Forbidden, match="another pull request with the same work"):
        sign_review(actor=lead, review_id=review.pk, verdict=APPROVE)


def test_dropping_the_last_commit_as_asked_brings_the_lead_back(gated, repo, lead):
    ref = repo.open_pull(CODE)
    first = shown(gated, repo, ref, "success").pull.head_sha
    second = repo.push(ref, {"b.txt": "two\n"})
    sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=CHANGES)
    assert shown(gated, repo, ref, "failure").reason.turn == "author"
    repo.force_push(ref, first)
    gate = shown(gated, repo, ref, "pending", ["not_blocked"])
    assert (gate.reason.turn, gate.review.approval.is_pending) == ("lead", True)
    sign_review(actor=lead, review_id=gate.review.pk, verdict=APPROVE)
    shown(gated, repo, ref, "success")
    repo.force_push(ref, second)
    shown(gated, repo, ref, "pending", ["not_blocked"])


def test_a_serious_finding_returns_with_its_code(gated, repo, model):
    ref = repo.open_pull(CODE)
    first = drafted(gated, ref).head_sha
    place = {"physicalLocation": {"artifactLocation": {"uri": "a.txt"}, "region": {"startLine": 2}}}
    result = {"ruleId": "sql", "level": "error", "message": {"text": "Tainted."}, "locations": [place]}
    report = {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "scanner"}}, "results": [result]}]}
    upload_sarif(actor=None, repository=gated, commit=first, document=report)
    (draft,) = waiting_drafts(shown(gated, repo, ref, "pending", ["drafts_decided"]))
    repo.push(ref, {"b.txt": "two\n"})
    assert waiting_drafts(shown(gated, repo, ref, "pending")) == [draft]
    repo.force_push(ref, first)
    assert waiting_drafts(shown(gated, repo, ref, "pending")) == [draft]
    repo.push(ref, {"a.txt": "start()\n"})
    shown(gated, repo, ref, "success")
    repo.push(ref, {"a.txt": "query(name)\nstart()\nquery(name)\n"})  # Which of the two it was cannot be told.
    assert [draft in each for each in waiting_drafts(shown(gated, repo, ref, "pending"))] == [True]


def test_an_expired_finding_outlasts_a_second_run_an_empty_commit_and_an_approval(gated, repo, model, lead):
    model.script = INJECTION
    ref = repo.open_pull(CODE)
    expire(drafted(gated, ref))
    shown(gated, repo, ref, "failure")
    model.script = turns()
    repo.comment_as("author", ref, "/countersign review")
    assert waiting_drafts(shown(gated, repo, ref, "pending")) == ["SQL injection."]
    repo.push(ref, {})
    review = shown(gated, repo, ref, "pending", ["drafts_decided"]).review
    actions.withdraw_review(actor=lead, review_id=review.pk)
    signed = sign_review(actor=lead, review_id=review.pk, verdict=APPROVE)
    assert len(shown(gated, repo, ref, "pending", ["drafts_decided"]).owed) == 1
    expire(reopen_lapsed(actor=lead, review_id=signed.pk))
    dismiss_lapsed(actor=lead, review_id=shown(gated, repo, ref, "pending").review.pk, reason="It is a constant.")
    shown(gated, repo, ref, "success")


@pytest.mark.parametrize("as_new", [False, True])
def test_closing_a_draft_does_not_lose_its_finding(gated, repo, model, lead, as_new):
    model.script = INJECTION
    ref = repo.open_pull(CODE, draft=True)
    drafted(gated, ref)
    model.script = turns()
    repo.close(ref)
    poll(gated)
    if as_new:
        ref = repo.open_pull(branch=ref.head_ref)
    else:
        repo.reopen(ref)
        shown(gated, repo, ref, "pending")
        repo.mark_ready(ref)
    gate = shown(gated, repo, ref, "pending", ["drafts_decided"])
    assert waiting_drafts(gate) == ["SQL injection."]
    sign(lead, gate.review.approval, "reject")
    shown(gated, repo, ref, "success")


def test_a_finding_that_was_rejected_here_is_not_owed_again_to_a_forerunner_that_moves_on(gated, repo, model, lead):
    model.script = INJECTION
    first = repo.open_pull(CODE)
    drafted(gated, first)
    second = repo.open_pull({"b.txt": "two\n"}, at=repo.head(first))
    sign(lead, drafted(gated, second).approval, "reject")
    shown(gated, repo, second, "success")
    repo.push(first, {"c.txt": "three\n"})
    assert waiting_drafts(shown(gated, repo, first, "pending")) == ["SQL injection."]
    shown(gated, repo, second, "success")


@sign_off
def test_signatures_are_counted_once_the_demand_is_known_and_never_past_it(gated, repo, team, lead, senior):
    RuleFactory(team=team, action="two_people", name="billing", condition='paths.exists(p, p.startsWith("billing/"))')
    ref = repo.open_pull(CODE, draft=True)
    gate = shown(gated, repo, ref, "pending")
    assert "Signatures" not in gate.description and "until its files are known" in gate.requirements[3].detail
    repo.mark_ready(ref)
    for person in (lead, senior):
        sign_review(actor=person, review_id=drafted(gated, ref).pk, verdict=APPROVE)
        assert shown(gated, repo, ref, "success").description.endswith("Signatures: 1 of 1.")


@sign_off
@pytest.mark.parametrize("order", [("lead", "senior"), ("senior", "lead")], ids=" then ".join)
def test_of_two_people_who_must_include_a_senior_one_can_be_an_approver(gated, repo, team, lead, senior, order):
    RuleFactory(team=team, action="two_people")
    RuleFactory(team=team, action="senior")
    ref, people = repo.open_pull(CODE), {"lead": lead, "senior": senior}
    for name in order:
        gate = shown(gated, repo, ref, "pending", ["approved"])
        assert gate.pull.pk in pulls_in_inbox(people[name])
        sign_review(actor=people[name], review_id=gate.review.pk, verdict=APPROVE)
        assert gate.pull.pk not in pulls_in_inbox(people[name])
    assert shown(gated, repo, ref, "success").outcome == "signed"


def test_an_approval_that_a_new_rule_finds_too_little_is_a_leads_turn_despite_open_findings(gated, repo, team, lead):
    ref, remark = repo.open_pull(CODE), OwnComment("Mend this next week.", severity="critical")
    sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=APPROVE, comments=[remark])
    shown(gated, repo, ref, "success")
    RuleFactory(team=team, action="two_people")
    assert shown(gated, repo, ref, "pending", ["approved"]).reason.turn == "lead"


def test_a_forerunners_later_finding_holds_only_a_change_that_has_its_code(gated, repo, model):
    first = repo.open_pull({"b.txt": "two\n"})
    shown(gated, repo, first, "success")
    without = repo.open_pull({"c.txt": "three\n"}, at=repo.head(first))
    holding = repo.open_pull({**CODE, "d.txt": "four\n"}, at=repo.head(first))
    shown(gated, repo, holding, "success")
    model.script = INJECTION
    repo.push(first, CODE)
    assert waiting_drafts(shown(gated, repo, first, "pending")) == ["SQL injection."]
    assert shown(gated, repo, holding, "pending", ["drafts_decided"]).reason.code == "findings_owed"
    shown(gated, repo, without, "success")


def test_approving_a_review_that_never_fetched_its_diff_does_not_take_the_code_for_gone(gated, repo, model, lead):
    model.script = INJECTION
    ref = repo.open_pull(CODE)
    drafted(gated, ref)
    repo.push(ref, {"b.txt": "two\n"})
    queued = observing.sync(gated, ref).reviews.get(status="queued")
    actions.withdraw_review(actor=lead, review_id=queued.pk)
    sign_review(actor=lead, review_id=queued.pk, verdict=APPROVE)
    gate = shown(gated, repo, ref, "pending", ["drafts_decided"])
    reopen_lapsed(actor=lead, review_id=gate.review.pk)
    assert "SQL injection." in waiting_drafts(shown(gated, repo, ref, "pending"))[0]


@sign_off
def test_a_withdrawn_approval_does_not_count(gated, repo, lead):
    ref = repo.open_pull(CODE)
    review = sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=APPROVE)
    actions.withdraw_review(actor=lead, review_id=review.pk)
    drafted(gated, ref)
    assert shown(gated, repo, ref, "pending", ["approved"]).description.endswith("Signatures: 0 of 1.")


@sign_off
def test_a_contributor_can_comment_and_block_while_drafts_wait_and_opens_nothing(gated, repo, model, lead, senior):
    model.script = INJECTION
    ref = repo.open_pull(CODE)
    repo.push(ref, {"b.txt": "two\n"}, by="senior")
    review = drafted(gated, ref)
    for act in (
        lambda: sign(senior, review.approval, "reject"),
        lambda: sign_review(actor=senior, review_id=review.pk, verdict=APPROVE),
        lambda: actions.withdraw_review(actor=senior, review_id=review.pk),
        lambda: override_gate(actor=senior, review_id=review.pk, reason="Mine is fine."),
    ):
        with pytest.raises(Forbidden, match="Authors may decide"):
            act()
    sign_review(actor=senior, review_id=review.pk, verdict=CHANGES, comments=[OwnComment("Mine is wrong.")])
    assert shown(gated, repo, ref, "pending", ["not_blocked", "drafts_decided", "approved"]).review == review
    assert [each.body for each in repo.public(ref)] == ["Mine is wrong."]
    sign(lead, review.approval, "reject", verdict=APPROVE)
    assert shown(gated, repo, ref, "success").approved_by == ["lead"]


@sign_off
def test_an_approval_goes_when_its_signer_is_assigned_to_a_bots_change(gated, repo, lead):
    ref = repo.open_pull(CODE, by="updater")
    sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=APPROVE)
    shown(gated, repo, ref, "success")
    repo.assign(ref, "lead")
    assert shown(gated, repo, ref, "pending", ["approved"]).reason.turn == "lead"


@sign_off
def test_where_authors_may_decide_their_merge_is_not_signed(gated, repo, lead):
    Repository.objects.update(authors_may_decide=True)
    ref = repo.open_pull(CODE, by="lead")
    sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=APPROVE)
    gate = shown(gated, repo, ref, "success")
    assert (gate.outcome, gate.approved_by) == ("decided", [])
    Repository.objects.update(authors_may_decide=False)
    gate.pull.repository.refresh_from_db()
    assert "does not count: they opened it" in gate_of(gate.pull).requirements[3].detail


@sign_off
def test_a_request_for_changes_beats_an_approval_though_the_clock_stepped_back(gated, repo, lead, monkeypatch):
    ref = repo.open_pull(CODE)
    review = sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=APPROVE)
    shown(gated, repo, ref, "success")
    now = timezone.now
    monkeypatch.setattr(timezone, "now", lambda: now() - timedelta(minutes=10))
    sign_review(actor=lead, review_id=review.pk, verdict=CHANGES)
    work_later()
    assert (repo.gate(ref), repo.verdict(ref)) == ("failure", "request_changes")
    repo.push(ref, {"b.txt": "two\n"})
    assert observing.sync(gated, ref).revision == 2
    assert [each.type for each in logged("review.verdict_lifted")] == []
    assert fresh(review).status == "posted"
