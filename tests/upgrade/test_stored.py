"""A release stores work of every kind with its own code. Today's code takes over its data and finishes the work."""

import httpx
import pytest

from tests.support.model_server import ModelServer
from tests.support.stack import wait_for
from tests.upgrade import answers
from tests.upgrade.installation import ANSWER, Installation, model_script, posts_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    with ModelServer(model_script) as server:
        yield server


@pytest.fixture(scope="module")
def old(released, model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("installation")
    with released.stack(directory, model.environment()) as stack:
        installation = Installation(released, stack, directory)
        installation.fill()
        assert stack.stop() == 0
        yield installation


@pytest.fixture(scope="module")
def upgraded(old, today, model):
    """Today's `up`. Its answers are taken before any test changes them."""
    with today.stack_in_place_of(old.stack, model.environment()) as stack:
        stack.first_answers = old.ask_every_route()
        yield stack


def test_every_route_answers_as_it_did_and_shows_what_was_stored(old, upgraded):
    # Where the release refused or had nothing to show, a later version may have something.
    served = {request: answer for request, answer in old.answers.items() if answer["status"] == 200}
    assert len(served) > len(old.released.surface["routes"]) / 2
    if changed := list(answers.differences(served, upgraded.first_answers)):
        pytest.fail("\n".join(changed), pytrace=False)


def test_nobody_is_signed_out(old, upgraded):
    assert httpx.get(upgraded.url, cookies=old.cookies, trust_env=False, timeout=60).status_code == 200


def test_a_waiting_review_is_posted_once_as_the_release_would_have_posted_it(old, upgraded, model):
    asked = len(model.requests)
    assert old.note("waiting") == ""
    [expected] = posts_in(old.notes["posted"])
    assert all(part in expected for part in ("This needs a test.", "Please check this change to run.py.", "eval"))
    assert posts_in(old.finish("waiting", old.lead)) == [expected]
    assert len(model.requests) == asked


def test_a_half_signed_approval_needs_one_other_person(old, upgraded):
    path = f"approvals/{old.reviews['half_signed']['approval']}/"
    assert {(*each["signed_by"], each["can_decide"]) for each in old.lead.read(path)["proposals"]} == {("lead", False)}
    assert old.note("half_signed") == ""
    [expected] = posts_in(old.notes["signed_twice"])
    assert posts_in(old.finish("half_signed", old.colead)) == [expected]
    assert {tuple(each["signed_by"]) for each in old.lead.read(path)["proposals"]} == {("lead", "colead")}


def test_the_answer_to_a_waiting_question_reaches_the_model(old, upgraded):
    path = f"approvals/{old.reviews['question']['approval']}/"
    approval = old.lead.read(path)
    decisions = [
        {"proposal": each["id"]}
        | ({"type": "respond", "message": ANSWER} if "respond" in each["allowed_decisions"] else {"type": "approve"})
        for each in approval["proposals"]
    ]
    old.lead.post(f"{path}decisions/", json={"digest": approval["digest"], "decisions": decisions}).raise_for_status()
    review = f"reviews/{old.reviews['question']['id']}/"
    wait_for(lambda: old.lead.read(review)["approval"] not in (None, approval["id"]), "the next round")
    [post] = posts_in(old.finish("question", old.lead))
    assert post.count("Check that the caller is staff.") == 1


@pytest.mark.parametrize("thread", ["old-client", "new-client"])
def test_an_outside_agents_pause_is_resumed_by_either_client(old, upgraded, released, today, thread):
    approval = old.pauses[thread]
    old.lead.decide(approval)
    version = released if thread == "old-client" else today
    outcome = version.outside_agent(old.agent, old.threads_file, f"resume:{thread}")[thread]
    assert outcome == {"answer": "approve by lead", "waiting": [], "acted_on": [approval]}
    assert [report["outcome"] for report in old.lead.read(f"approvals/{approval}/reports/")] == ["succeeded"]


def test_the_releases_client_can_still_ask_and_withdraw(old, upgraded, released):
    outcome = released.outside_agent(old.agent, old.threads_file, "invoke:later", "withdraw:later", "resume:later")
    assert outcome["later"]["answer"] == "reject by None"


def test_the_log_continues_the_old_checkpoint(old, upgraded):
    kept = ("--key", old.key, "--since", old.checkpoint)
    assert "as they were at your earlier checkpoint" in upgraded.run("audit", "verify", *kept).stdout


def test_the_old_export_verifies_with_no_database(old, today, tmp_path):
    auditor = today.stack(tmp_path)
    try:
        assert "Intact" in auditor.run("audit", "verify", old.export, "--key", old.key).stdout
        assert auditor.pid("postgres") is None
    finally:
        auditor.close()


def test_old_posts_are_left_alone_and_agree_with_what_was_signed(old, upgraded):
    posted = old.lead.read("reviews/", status="posted", repository="app")["results"]
    assert f"Posts: {len(posted)}. Differences: 0." in upgraded.run("audit", "reconcile", "--repository", "app").stdout
    assert [old.note(name) for name in ("posted", "signed_twice")] == [old.notes["posted"], old.notes["signed_twice"]]


def test_the_old_backup_is_restored_and_nothing_is_posted_twice(old, today, model, tmp_path):
    stack = today.stack(tmp_path, model.environment())
    try:
        assert "Posting is paused" in stack.run("restore", old.backup).stdout
        stack.start()
        stack.run("posting", "resume")
        lead = stack.api(old.lead.token)
        assert posts_in(old.finish("never_posted", lead)) == posts_in(old.notes["posted"])
        assert old.finish("posted_after_the_backup", lead) == old.notes["posted_after_the_backup"]
        stack.run("audit", "verify", "--key", old.key, "--since", old.checkpoint)
    finally:
        stack.close()
