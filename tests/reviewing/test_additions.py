import pytest

from reviews.errors import Conflict, Forbidden, Invalid
from reviews.pulls.models import Review
from reviews.reviewing.additions import restore_finding, upload_sarif
from tests.support.factories import RuleFactory
from tests.support.model_server import calls, finish
from tests.support.pipeline import drafted, fresh, logged, save_changes, sign, work
from tests.support.racing import at_once

pytestmark = pytest.mark.slow


def sarif(text="Unused value.", line=2):
    place = {"physicalLocation": {"artifactLocation": {"uri": "a.txt"}, "region": {"startLine": line}}}
    results = [{"ruleId": "L1", "level": "warning", "message": {"text": text}, "locations": [place]}]
    return {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, "results": results}]}


def sources(review):
    return sorted(fresh(review).approval.proposals.values_list("source", flat=True))


@pytest.fixture
def ref(git_repo):
    return git_repo.open_pull({"a.txt": "one\ntwo\n", "b.txt": "three\n"})


@pytest.fixture
def upload(repository, git_repo, ref, lead):
    return lambda actor=lead: upload_sarif(
        actor=actor, repository=repository, commit=git_repo.head(ref).upper(), document=sarif()
    )


def test_findings_uploaded_first_join_the_review(upload, repository, ref):
    upload()
    assert sources(drafted(repository, ref)) == ["lint"]


def test_findings_uploaded_while_it_waits_join_it_once_and_change_the_digest(model, upload, repository, ref):
    review = drafted(repository, ref)
    upload()
    upload()
    assert sources(review) == ["lint", "model", "model"]
    assert fresh(review).approval.digest != review.approval.digest


def test_findings_uploaded_while_the_model_works_are_not_lost(model, upload, repository, ref):
    script = model.script

    def upload_meanwhile(talk):
        if not talk.turn:
            at_once(upload)
        return script(talk)

    model.script = upload_meanwhile
    assert sources(drafted(repository, ref)) == ["lint", "model", "model"]


def test_findings_uploaded_after_the_post_start_a_follow_up_with_no_model(model, upload, repository, ref, lead):
    sign(lead, drafted(repository, ref).approval)
    work()
    calls_before = len(model.requests)
    upload()
    work()
    follow_up = Review.objects.get(status="waiting")
    assert (sources(follow_up), follow_up.model, len(model.requests)) == (["lint"], "", calls_before)


def test_only_an_owner_uploads_and_only_sarif(upload, viewer, repository):
    with pytest.raises(Forbidden):
        upload(viewer)
    with pytest.raises(Invalid, match="full hash"):
        upload_sarif(actor=None, repository=repository, commit="abc123", document=sarif())
    with pytest.raises(Invalid):
        upload_sarif(actor=None, repository=repository, commit="a" * 40, document=[])


def test_a_finding_that_a_rule_rejected_leaves_room_for_an_upload(model, upload, repository, ref):
    repository.max_findings = 2
    save_changes(repository)
    RuleFactory(team=repository.team, condition='path == "b.txt"', action="reject")
    review = drafted(repository, ref)
    upload()
    assert sources(review) == ["lint", "model", "model"]


class TestHeldBack:
    @pytest.fixture
    def review(self, model, repository, ref):
        repository.max_findings = 1
        save_changes(repository)
        return drafted(repository, ref)

    def bring_back(self, actor, review):
        return restore_finding(actor=actor, review_id=review.pk, held_id=review.held_back.get().pk)

    def test_it_joins_the_pending_approval_once(self, review, lead, git_repo, ref):
        assert self.bring_back(lead, review) == review
        with pytest.raises(Conflict):
            self.bring_back(lead, review)
        sign(lead, review.approval)
        work()
        assert [each.path for each in git_repo.public(ref)] == ["a.txt", "b.txt"]

    def test_after_the_post_it_gets_a_review_of_its_own(self, review, lead, git_repo, ref):
        sign(lead, review.approval)
        work()
        follow_up = self.bring_back(lead, review)
        work()
        sign(lead, fresh(follow_up).approval, "approve")
        work()
        assert [each.path for each in git_repo.public(ref)] == ["a.txt", "b.txt"]

    @pytest.mark.parametrize("joins_a_follow_up", [False, True])
    def test_a_follow_up_names_the_model_that_drafted_it(self, review, lead, upload, joins_a_follow_up):
        sign(lead, review.approval)
        work()
        if joins_a_follow_up:
            upload()
            work()
        follow_up = self.bring_back(lead, review)
        work()
        sign(lead, fresh(follow_up).approval)
        work()
        credited = [(entry.facts["model"], entry.facts["prompt_version"]) for entry in logged("approval.decided")]
        assert credited == [("openai:loopback", review.prompt_version)] * 2
        assert fresh(follow_up).model == "openai:loopback"

    def test_a_late_upload_meets_the_same_limit(self, review, upload):
        upload()
        assert (sources(review), review.held_back.last().reason) == (["model"], "Over the limit of 1 findings")

    def test_a_viewer_cannot_bring_it_back(self, review, viewer):
        with pytest.raises(Forbidden):
            self.bring_back(viewer, review)


def test_findings_uploaded_during_a_last_empty_redraft_are_not_lost(model, upload, repository, ref, lead):
    review = drafted(repository, ref)
    model.script = lambda talk: at_once(upload) and calls(finish())
    sign(lead, review.approval, "approve", {"type": "reject", "redraft": True})
    work()
    assert (fresh(review).status, sources(Review.objects.get(status="waiting"))) == ("posted", ["lint"])
