import hmac
import json

import pytest
from django.db import connection

from agent.llm.prompts import NOTES
from reviews.connections import repositories
from reviews.errors import Conflict, Forbidden, Invalid
from reviews.intake.models import Delivery
from reviews.jobs.kinds import Kind
from reviews.pulls import pull_requests
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from reviews.reviewing import actions, observing
from tests.support.model_server import Call, Reply, calls, comment, turns
from tests.support.pipeline import (
    WEBHOOK_SECRET,
    ask,
    drafted,
    drafted_after_waits,
    fresh,
    poll,
    run_now,
    save_changes,
    sign,
    work,
    work_later,
)
from tests.support.racing import at_once

FILES = {"a.txt": "one\n"}
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("repo", ["github"], indirect=True)]


def polled():
    poll(Repository.objects.get())


def statuses():
    return list(Review.objects.order_by("created_at").values_list("status", flat=True))


@pytest.fixture
def deliver(client, hosted):
    def send(ref, delivery="1", action="opened", event="pull_request", secret=WEBHOOK_SECRET):
        body = json.dumps({"action": action, "number": ref.number, "pull_request": {"number": ref.number}}).encode()
        signature = hmac.digest(secret.encode(), body, "sha256").hex()
        headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": delivery, "X-Hub-Signature-256": f"sha256={signature}"}
        response = client.post(f"/webhooks/{hosted.pk}/", body, "application/json", headers=headers)
        run_now(Kind.DELIVERY)
        return response.status_code

    return send


def test_a_delivery_sent_twice_two_events_and_our_own_review_give_one_review(deliver, repo, lead):
    ref = repo.open_pull(FILES)
    assert [deliver(ref), deliver(ref), deliver(ref, "2", "synchronize")] == [202] * 3
    sign(lead, drafted_after_waits(Review.objects.get()).approval)
    work()
    deliver(ref, "3", "submitted", "pull_request_review")
    deliver(ref, "4", "edited")
    polled()
    assert statuses() == ["posted"]


def test_a_wrongly_signed_delivery_is_refused(deliver, repo):
    assert deliver(repo.open_pull(FILES), secret="guess") == 403
    assert not Delivery.objects.exists()


def test_a_delivery_is_answered_and_kept_while_the_host_is_down(deliver, repo, proxy):
    proxy.refuse(503)
    assert (deliver(repo.open_pull(FILES)), statuses()) == (202, [])
    run_now(Kind.DELIVERY)
    assert statuses() == ["queued"]


def test_polling_finds_what_no_webhook_announced(hosted, repo):
    repo.open_pull(FILES, fork=True)
    polled()
    polled()
    work_later()
    assert statuses() == ["waiting"]


def test_a_quiet_poll_reads_the_name_the_open_and_the_merged_and_asks_no_more(hosted, repo, proxy):
    ref = repo.open_pull(FILES)
    repo.set_status(ref, "unit", "passed")
    drafted(hosted, ref)
    before = len(proxy.requests)
    polled()
    assert len(proxy.requests) - before == 3


def test_the_backlog_is_left_alone_until_it_is_pushed_to(connect_repo, repo):
    ref = repo.open_pull(FILES)
    connect_repo()
    polled()
    assert statuses() == []
    repo.push(ref, {"b.txt": "two\n"})
    polled()
    assert statuses() == ["queued"]


def test_widening_the_settings_does_not_review_old_pull_requests(connect_repo, repo):
    repository = connect_repo(mode="labelled")
    repo.open_pull(FILES)
    polled()
    repository.mode = "every"
    save_changes(repository)
    polled()
    assert statuses() == []


def test_a_draft_is_reviewed_once_it_is_ready(hosted, repo):
    ref = repo.open_pull(FILES, draft=True)
    polled()
    assert statuses() == []
    repo.mark_ready(ref)
    polled()
    assert statuses() == ["queued"]


@pytest.mark.parametrize(("mode", "reviewed"), [("every", [1, 2]), ("labelled", [2]), ("on-request", [])])
def test_the_mode_says_what_is_reviewed(connect_repo, repo, mode, reviewed):
    connect_repo(mode=mode)
    repo.open_pull(FILES)
    repo.open_pull(FILES, labels=["CounterSign"])
    polled()
    assert sorted(Review.objects.values_list("pull__number", flat=True)) == reviewed


def test_a_burst_of_pushes_gives_one_review(deliver, repo):
    ref = repo.open_pull(FILES)
    for number in range(4):
        head = repo.push(ref, {"a.txt": f"{number}\n"})
        deliver(ref, str(number), "synchronize")
    work_later()
    assert list(Review.objects.values_list("head_sha", "status")) == [(head, "waiting")]


def test_a_push_while_it_waits_makes_it_stale_and_reviews_the_new_head(connect_repo, repo, lead):
    ref = repo.open_pull(FILES)
    review = drafted(connect_repo(mode="on-request"), ref)
    repo.push(ref, {"a.txt": "two\n"})
    polled()
    work_later()
    with pytest.raises(Conflict) as refused:
        sign(lead, review.approval)
    assert (refused.value.code, statuses()) == ("stale", ["stale", "waiting"])


def test_a_push_while_the_model_works_opens_no_approval(hosted, repo, model):
    ref = repo.open_pull(FILES)
    script = model.script

    def push_meanwhile(talk):
        model.script = script
        repo.push(ref, {"a.txt": "two\n"})
        at_once(lambda: poll(hosted))
        return script(talk)

    model.script = push_meanwhile
    review = drafted(hosted, ref)
    work_later()
    assert (fresh(review).approval, statuses()) == (None, ["stale", "waiting"])


def test_a_push_before_the_diff_is_read_is_noticed(hosted, repo):
    ref = repo.open_pull(FILES)
    review = ask(hosted, ref)
    head = repo.push(ref, {"a.txt": "two\n"})
    work()
    polled()
    work_later()
    assert fresh(review).status == "stale"
    assert Review.objects.get(status="waiting").head_sha == head


@pytest.mark.parametrize("ending", ["close", "merge"])
def test_closing_or_merging_cancels_what_waits(hosted, repo, ending):
    ref = repo.open_pull(FILES)
    review = drafted(hosted, ref)
    getattr(repo, ending)(ref)
    polled()
    assert (fresh(review).status, fresh(review).approval.status) == ("cancelled", "cancelled")
    with pytest.raises(Conflict):
        ask(hosted, ref)


def test_an_answer_that_arrives_late_does_not_undo_a_newer_one(hosted, repo):
    ref = repo.open_pull(FILES)
    late = pull_requests.ask_host(hosted, ref)
    repo.push(ref, {"a.txt": "two\n"})
    review = drafted(hosted, ref)
    observing.observe(hosted, *late)
    assert fresh(review).status == "waiting"


def test_a_failed_review_is_not_started_again_by_polling(hosted, repo, model):
    model.script = lambda talk: Reply(fault="safety")
    repo.open_pull(FILES)
    for _ in range(2):
        polled()
        work_later()
    assert statuses() == ["failed"]


def test_the_author_decides_only_where_the_repository_allows_it(hosted, repo, lead):
    lead.host_login = "Author"
    review = drafted(hosted, repo.open_pull(FILES))
    with pytest.raises(Forbidden, match="contributed"):
        sign(lead, review.approval)
    hosted.authors_may_decide = True
    save_changes(hosted)
    assert sign(lead, review.approval).status == "decided"


def test_the_author_withdraws_only_where_the_repository_lets_them_decide(hosted, repo, lead, colead, client):
    lead.host_login = "Author"
    lead.save()
    review = drafted(hosted, repo.open_pull(FILES))
    for who, is_offered in ((lead, False), (colead, True)):
        client.force_login(who)
        assert ("Withdraw this review" in client.get(review.get_absolute_url()).text) == is_offered
    sign(colead, review.approval)
    with pytest.raises(Forbidden, match="contributed"):
        actions.withdraw_review(actor=lead, review_id=review.pk)
    hosted.authors_may_decide = True
    save_changes(hosted)
    assert actions.withdraw_review(actor=lead, review_id=review.pk).status == "cancelled"


def test_a_review_goes_on_when_the_host_will_not_list_the_files(hosted, repo, proxy, model):
    repo.serves_git = False
    proxy.refuse(422, path="/git/trees/", times=2)
    model.script = turns(calls(Call("list_files"), Call("search_files", {"query": "one"}), comment("Hm.")))
    assert drafted(hosted, repo.open_pull({"api/a.txt": "one\n"})).status == "waiting"
    listed, found, _ = model.requests[-1].said_by("tool")
    assert (listed, found) == (f"api/a.txt\n{NOTES['unlisted']}", f"api/a.txt:1\n  1: one\n{NOTES['unlisted']}")


def test_a_failing_poll_is_shown_until_it_works(hosted, proxy):
    proxy.refuse(503)
    polled()
    assert "503" in Repository.objects.get().poll_error
    polled()
    assert Repository.objects.get().poll_error == ""


def test_secrets_are_encrypted_at_rest_and_never_logged(hosted, repo):
    with connection.cursor() as cursor:
        cursor.execute("SELECT r::text FROM pulls_repository r UNION ALL SELECT line FROM audit_entry")
        stored = str(cursor.fetchall())
    assert hosted.url in stored
    assert repo.token not in stored
    assert WEBHOOK_SECRET not in stored


def test_a_stored_token_does_not_follow_the_repository_to_another_host(hosted, repo):
    with pytest.raises(Invalid, match="own host"):
        repositories.check_change(hosted, api_url=repo.api_url)
