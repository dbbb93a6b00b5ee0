"""What the host is told of each gate, and in what order."""

import itertools
import json
import time
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db.models import F
from django.utils import timezone

from reviews.gate import statuses, updating
from reviews.gate.due import Rank, mark_due, mark_in_doubt
from reviews.gate.links import authors_url
from reviews.gate.models import Gate
from reviews.gate.overrides import override_gate
from reviews.gate.recovery import after_restore
from reviews.gate.state import gate_of
from reviews.hosts.protocol import CommitStatus, OutgoingReview, Verdict
from reviews.intake import status_watch, webhooks
from reviews.jobs import queue
from reviews.jobs.kinds import Kind
from reviews.reviewing import observing
from reviews.reviewing.signing import sign_review
from tests.hosts.test_webhooks import signature
from tests.support.pipeline import (
    WEBHOOK_SECRET,
    drafted,
    give_login,
    jobs,
    logged,
    poll,
    save_changes,
    sign,
    swept,
    take,
    work,
    work_later,
)

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("repo", ["github"], indirect=True)]

APPROVE, CHANGES = Verdict.APPROVE, Verdict.REQUEST_CHANGES
FILE_NUMBERS = itertools.count()  # A block would follow a change that was made twice.
OPEN = {"countersign": "success", "countersign/main": "success"}
PENDING = {"countersign": "pending", "countersign/main": "pending"}
FAILED = {"countersign": "failure", "countersign/main": "failure"}


@pytest.fixture
def gated(connect_repo, repo, lead, senior):
    """Here a pull request is open until a review is asked for, so an open gate is cheap to make."""
    give_login(lead, senior)
    repo.allow_statuses()
    return connect_repo(gate="findings", mode="on-request")


def opened(gated, repo, count=1, **options):
    refs = [repo.open_pull({f"{next(FILE_NUMBERS)}.txt": "one\n"}, **options) for _ in range(count)]
    seen(gated, *refs)
    return refs


def seen(gated, *refs):
    rows = [observing.sync(gated, ref) for ref in refs]
    work()
    return rows


def approved(gated, ref, lead):
    sign(lead, (review := drafted(gated, ref)).approval, verdict=APPROVE)
    work()
    return review


def shown(repo, ref=None, sha=None):
    return {context: status.state for context, status in repo.statuses(sha or repo.head(ref)).items()}


def writes_during(repo, action):
    before = len(repo.status_log)
    action()
    numbers = {pull.head: number for number, pull in repo.pulls.items()}
    return [(numbers.get(sha), status["state"]) for sha, status in repo.status_log[before:]]


def deliver(gated, event, **payload):
    body = json.dumps(payload).encode()
    webhooks.receive(gated.pk, {"X-GitHub-Event": event, "X-Hub-Signature-256": signature(body, WEBHOOK_SECRET)}, body)
    work(Kind.DELIVERY)


def test_each_context_shows_the_strictest_of_its_own_pull_requests(gated, repo):
    (ref,) = opened(gated, repo)
    twin = repo.open_pull(at=repo.head(ref), draft=True)
    repo.change_base(twin)
    seen(gated, twin)
    assert shown(repo, ref) == {**OPEN, "countersign": "pending", "countersign/release": "pending"}

    repo.close(twin)
    seen(gated, twin)
    assert shown(repo, ref) == {**OPEN, "countersign/release": "pending"}

    repo.close(ref)
    seen(gated, ref)
    assert set(shown(repo, ref).values()) == {"pending"}


def test_a_success_that_is_left_behind_is_shut_first_unless_it_was_merged(gated, repo):
    (ref,) = opened(gated, repo)
    left = repo.head(ref)
    repo.push(ref, {"b.txt": "two\n"})
    in_order = [(1, "pending"), (None, "pending"), (1, "success")]
    assert list(dict.fromkeys(writes_during(repo, lambda: seen(gated, ref)))) == in_order
    assert shown(repo, sha=left) == PENDING

    repo.change_base(ref)
    seen(gated, ref)
    assert shown(repo, ref) == {**OPEN, "countersign/main": "pending", "countersign/release": "success"}

    repo.merge(ref)
    assert writes_during(repo, lambda: seen(gated, ref)) == []
    assert Gate.objects.values_list("statuses", "reason").get() == ([], "") and not jobs(Kind.GATE)


def test_a_success_whose_write_went_unanswered_is_shut_too(gated, repo, proxy):
    proxy.store_then(skip=2)  # The first two are pending, until its files are known.
    (ref,) = opened(gated, repo)
    left = repo.head(ref)
    assert (shown(repo, ref), bool(Gate.objects.get().error)) == ({**PENDING, "countersign": "success"}, True)

    repo.push(ref, {"b.txt": "two\n"})
    seen(gated, ref)
    gate = Gate.objects.get()
    assert (shown(repo, sha=left), gate.error) == (PENDING, "")
    assert jobs(Kind.GATE).get().due_at >= gate.unsure_until

    repo.status_log.append((left, {"context": "countersign/main", "state": "success"}))  # A late arrival.
    work_later()
    assert (shown(repo, sha=left), shown(repo, ref), list(jobs(Kind.GATE))) == (PENDING, OPEN, [])


def test_a_persons_act_goes_before_a_bulk_change_and_what_shuts_before_what_opens(gated, repo, lead, monkeypatch):
    monkeypatch.setattr(updating, "LONGEST_YIELD", timedelta(hours=1))  # However slowly the test runs.
    *others, opening, shutting = opened(gated, repo, 5)
    to_approve, to_block = drafted(gated, opening), approved(gated, shutting, lead)
    gated.gate = "sign-off"
    save_changes(gated)
    sign(lead, to_approve.approval, verdict=APPROVE)
    sign_review(actor=lead, review_id=to_block.pk, verdict=CHANGES)

    in_order = [(shutting.number, "failure"), (opening.number, "success"), *((ref.number, "pending") for ref in others)]
    assert list(dict.fromkeys(writes_during(repo, work))) == in_order


def test_a_steady_flow_of_other_gates_cannot_keep_one_shut(gated, repo, lead, monkeypatch):
    monkeypatch.setattr(updating, "LONGEST_YIELD", timedelta(hours=1))  # However slowly the test runs.
    *others, opening = opened(gated, repo, 3)
    sign(lead, drafted(gated, opening).approval, verdict=APPROVE)
    work(Kind.REVIEW)
    flow = [observing.sync(gated, ref).pk for ref in others]

    def take_turns():
        for _ in range(4):
            mark_due(gated, flow)
            take(next(message for message in swept() if message.kind == Kind.GATE))

    yielding = jobs(Kind.GATE).exclude(subject__in=flow)
    take_turns()
    assert (shown(repo, opening), yielding.get().rank) == (PENDING, Rank.OWN_CHANGE_OPENS)

    yielding.update(due_at=F("due_at") - updating.LONGEST_YIELD)
    Gate.objects.update(changed_at=F("changed_at") - updating.LONGEST_YIELD)
    take_turns()
    assert shown(repo, opening) == OPEN


def test_a_bulk_change_leaves_the_end_of_the_quota_to_what_shuts(gated, repo):
    repo.forge.quota, repo.forge.resets_at = 1000, int(time.time()) + 3600
    stays_open, turns_draft = opened(gated, repo, 2)
    repo.forge.spent[repo.token] = 950
    repo.mark_draft(turns_draft)
    observing.sync(gated, turns_draft)
    jobs(Kind.GATE).delete()
    mark_in_doubt(gated, Gate.objects.values_list("pk", flat=True), Rank.BULK)

    work()

    assert shown(repo, turns_draft) == PENDING
    assert [gate.pull.number for gate in Gate.objects.exclude(error="")] == [stays_open.number]


def test_while_posting_is_paused_a_gate_shuts_and_none_opens(gated, repo, lead):
    (ref,) = opened(gated, repo)
    review = approved(gated, ref, lead)
    call_command("posting", "pause")
    sign_review(actor=lead, review_id=review.pk, verdict=CHANGES)
    (new,) = opened(gated, repo)
    assert (shown(repo, ref), shown(repo, new)) == (FAILED, PENDING)

    call_command("posting", "resume")
    work_later()
    assert (shown(repo, ref), shown(repo, new), repo.verdict(ref)) == (FAILED, OPEN, "request_changes")


def test_a_gate_that_cannot_be_worked_out_is_shut_and_costs_no_other(gated, repo, monkeypatch):
    broken, other = opened(gated, repo, 2)

    def raising(pull):
        return gate_of(pull) if pull.number != broken.number else 1 / 0

    with monkeypatch.context() as patch:
        patch.setattr(updating, "gate_of", raising)
        mark_due(gated, [observing.sync(gated, broken).pk])
        repo.mark_draft(other)
        observing.sync(gated, other)
        for _ in range(2):  # As a worker, which logs the fault and goes on.
            for message in swept():
                queue.run_next(message)
    assert (shown(repo, broken), shown(repo, other)) == (PENDING, PENDING)
    assert repo.statuses(repo.head(broken))["countersign"] == statuses.UNKNOWN
    assert "#1 met an unexpected error" in Gate.objects.exclude(error="").get().error

    work_later()
    assert (shown(repo, broken), Gate.objects.exclude(error="").count()) == (OPEN, 0)


def test_an_overwritten_status_is_put_back_after_a_webhook_or_in_its_turn_of_the_polls(gated, repo, monkeypatch):
    refs = opened(gated, repo, 2, draft=True)
    poll(gated)
    work()
    event = {"sha": repo.head(refs[0]), "context": "countersign/main"}
    deliver(gated, "status", **event, state="pending")
    assert not jobs(Kind.GATE)

    repo.overwrite_status(refs[0], "countersign/main", "success")
    deliver(gated, "status", **event, state="success")
    assert writes_during(repo, work) == [(1, "pending")]

    monkeypatch.setattr(status_watch, "GATES_CHECKED_IN_POLL", 1)
    for ref in refs:
        repo.overwrite_status(ref, "countersign", "success")
    rounds = [writes_during(repo, lambda: (poll(gated), work())) for _ in range(3)]
    assert rounds == [[(2, "pending")], [(1, "pending")], []]


@pytest.mark.parametrize("by_webhook", [False, True])
def test_a_rewound_base_is_noticed_and_one_that_stands_costs_no_pull_request(gated, repo, lead, by_webhook):
    earlier = repo.base
    repo.commit_to_main({"taken_back.txt": "one\n"})
    (ref,) = opened(gated, repo)
    approved(gated, ref, lead)
    repo.commit_to_main({"later.txt": "one\n"})
    poll(gated)
    work()
    before = len(repo.forge.requests)
    status_watch.follow_bases(gated)
    assert (shown(repo, ref), len(repo.forge.requests) - before) == (OPEN, 1)

    repo.rewind_main(earlier)
    deliver(gated, "push", ref="refs/heads/main") if by_webhook else poll(gated)
    work_later()
    assert shown(repo, ref) == PENDING


def test_a_rewind_is_noticed_between_what_opens_a_gate_and_its_status(gated, repo, senior):
    earlier = repo.base
    repo.commit_to_main({"taken_back.txt": "one\n"})
    (ref,) = opened(gated, repo)
    review = drafted(gated, ref)
    sign(senior, review.approval, verdict=CHANGES)
    work()
    override_gate(actor=senior, review_id=review.pk, reason="It is urgent.")
    repo.rewind_main(earlier)
    deliver(gated, "push", ref="refs/heads/main")
    work_later()
    assert gate_of(gated.pulls.get()).override is None and shown(repo, ref) != OPEN


def test_a_gate_that_opens_has_its_base_looked_at_soon(gated, repo):
    in_an_hour = timezone.now() + timedelta(hours=1)
    jobs(Kind.POLL).update(due_at=in_an_hour)
    (ref,) = opened(gated, repo, draft=True)
    assert jobs(Kind.POLL).get().due_at == in_an_hour
    repo.mark_ready(ref)
    seen(gated, ref)
    assert shown(repo, ref) == OPEN and jobs(Kind.POLL).get().due_at < in_an_hour


def test_a_block_shuts_a_pull_request_that_holds_the_same_commits(gated, repo, lead):
    (ref,) = opened(gated, repo)
    review = approved(gated, ref, lead)
    copy = repo.open_pull(at=repo.head(ref))
    repo.push(copy, {"b.txt": "two\n"})
    approved(gated, copy, lead)
    assert shown(repo, copy) == OPEN

    sign_review(actor=lead, review_id=review.pk, verdict=CHANGES)
    work()
    assert shown(repo, copy) == FAILED


def test_the_hosts_approval_stays_until_a_push_is_known_to_be_another_change(gated, repo, lead):
    (ref,) = opened(gated, repo)
    approved(gated, ref, lead)
    repo.push(ref, {"b.txt": "two\n"})
    observing.sync(gated, ref)
    work(Kind.GATE)
    assert (shown(repo, ref), repo.verdict(ref)) == (PENDING, "approve")
    work_later()
    assert repo.verdict(ref) is None


def test_a_shared_status_links_to_the_page_of_the_pull_request_that_holds_it(gated, repo):
    (held,) = opened(gated, repo, draft=True)
    rows = seen(gated, held, repo.open_pull(at=repo.head(held)))
    assert {each.url for each in repo.statuses(repo.head(held)).values()} == {authors_url(rows[0])}


def test_an_older_link_is_no_overwrite_and_no_block_and_goes_with_the_next_write(gated, repo, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr("reviews.gate.state.authors_url", lambda pull: "https://portal.example/reviews/1/")
        (ref,) = opened(gated, repo)
        review = drafted(gated, ref)
        work_later()
    status_watch.watch_statuses(gated)
    assert not jobs(Kind.GATE)

    after_restore()
    call_command("posting", "resume")
    work_later()
    assert (shown(repo, ref), gate_of(observing.sync(gated, ref)).is_blocked) == (PENDING, False)
    assert {each.url for each in repo.statuses(repo.head(ref)).values()} == {authors_url(review.pull)}


def test_a_block_that_the_backup_lacks_outlasts_the_restore(gated, repo, senior):
    by_status, by_review, pushed_since, untouched = opened(gated, repo, 4)
    (draft,) = opened(gated, repo, draft=True)
    host = repo.host()  # What the portal did between the backup and the restore.
    for ref in (by_status, pushed_since):
        host.set_status(repo.head(ref), CommitStatus("failure", "A lead requested changes.", ""))
    host.post_review(host.fetch_pull(by_review), OutgoingReview("countersign-forgotten", "Not yet.", (), CHANGES))
    repo.push(pushed_since, {"b.txt": "two\n"})
    repo.mark_ready(draft)

    after_restore()
    seen(gated, draft)
    call_command("posting", "resume")
    seen(gated, pushed_since)
    work_later()

    refs = (by_status, by_review, pushed_since, untouched, draft)
    assert [shown(repo, ref) for ref in refs] == [FAILED, FAILED, FAILED, OPEN, OPEN]
    assert sorted(entry.pull for entry in logged("pull.block_recovered")) == [1, 2, 3]

    override_gate(actor=senior, review_id=drafted(gated, by_review).pk, reason="It was mended.")
    work()
    assert (shown(repo, by_review), repo.verdict(by_review)) == (OPEN, None)
    assert len(logged("pull.block_recovered")) == 3
