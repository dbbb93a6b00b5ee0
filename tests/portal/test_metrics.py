from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from portal import health, metrics
from reviews.audit import log
from reviews.audit.events import Event
from reviews.jobs.kinds import Kind, Lane
from reviews.notices.models import Subscription
from reviews.pulls.models import PullRequest, Review
from reviews.repositories.models import Repository
from reviews.teams.models import SiteSettings
from reviews.teams.tokens import issue_token
from tests.support.factories import AgentFactory, TeamFactory, approval_of, job_due_at


def ago(seconds):
    return timezone.now() - timedelta(seconds=seconds)


@pytest.fixture
def scrape(client, auditor):
    token = issue_token(auditor)

    def scrape():
        text = client.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return {" ".join([s.name.removeprefix("countersign_"), *s.labels.values()]): s.value for s in samples}

    return scrape


@pytest.fixture
def add_review(team):
    repository = Repository.objects.create(name="app", team=team, kind="git", url="/app")
    pull = PullRequest.objects.create(repository=repository, number=1, seen_at=timezone.now())
    return lambda **fields: Review.objects.create(pull=pull, head_sha=str(Review.objects.count()), **fields)


def test_it_needs_an_admins_or_auditors_token(client, team, lead, admin, auditor):
    def status(token):
        return client.get("/metrics", headers={"Authorization": f"bearer {token}"}).status_code

    assert [status(issue_token(who)) for who in (admin, auditor, lead, AgentFactory(team=team))] == [200, 200, 403, 403]
    assert status("cs_unknown") == 401
    client.force_login(admin)
    assert client.get("/metrics").status_code == 401


def test_an_idle_portal_gives_zeros(scrape, team):
    found = scrape()
    assert set(found.values()) == {0}
    assert {"queue_age_seconds posts", "approvals_waiting core", "reviews failed", "posting_paused"} <= set(found)


def test_a_lanes_age_is_that_of_the_oldest_work_owed(scrape, add_review):
    job_due_at(ago(1000), Kind.REVIEW, add_review(status="queued").pk, Lane.DRAFTS)
    job_due_at(ago(9000), Kind.REVIEW, add_review(status="drafting").pk, Lane.DRAFTS)
    job_due_at(ago(-9000), Kind.REVIEW, add_review(status="posting").pk)
    job_due_at(ago(2000), Kind.REVIEW, add_review(status="waiting").pk)
    job_due_at(ago(3000), Kind.MAIL, 1)
    found = scrape()
    assert [found[f"queue_age_seconds {lane}"] // 1000 for lane in ("drafts", "posts", "chores")] == [1, 2, 3]


def test_it_counts_approvals_failures_and_tokens(scrape, add_review, lead):
    odd = TeamFactory(name='a "b"\\\nc')
    approval_of(odd, created_at=ago(5000))
    approval_of(odd)
    add_review(status="failed", model="m", input_tokens=100, output_tokens=10)
    add_review(status="posting", is_delayed=True, model="m", input_tokens=50)
    Repository.objects.update(poll_error="The token was refused.")
    Subscription.objects.create(user=lead, channel="chat", error="Slack did not take the message.")
    SiteSettings(posting_paused=True).save()
    health.beat("scheduler")
    found = scrape()
    assert (found[f"approvals_waiting {odd}"], found[f"approval_age_seconds {odd}"] // 1000) == (2, 5)
    assert (found["tokens_total input m"], found["tokens_total output m"]) == (150, 10)
    ones = ["reviews failed", "reviews_delayed", "repositories_failing", "notices_failing chat", "posting_paused"]
    assert [found[name] for name in ones] == [1] * 5
    assert found["heartbeat_timestamp_seconds scheduler"] == health.last_beat("scheduler").timestamp()


def test_it_names_a_stalled_lane_and_a_host_that_is_unavailable(scrape, add_review):
    job_due_at(ago(1000), Kind.REVIEW, add_review(status="queued").pk, Lane.DRAFTS)
    Repository.objects.update(kind="gitea", api_url="http://127.0.0.1:1/api/v1", unavailable_since=ago(5000))
    found = scrape()
    assert (found["lane_stalled drafts"], found["lane_stalled posts"]) == (1, 0)
    assert found["host_unavailable_seconds 127.0.0.1:1"] // 1000 == 5


def test_it_gives_the_last_verification(scrape):
    assert "audit_intact" not in scrape()
    for outcome, intact in (("ok", 1), ("failed", 0)):
        log.record(Event.VERIFIED, outcome=outcome)
        assert scrape()["audit_intact"] == intact


def test_only_a_large_history_is_counted_once_a_minute(scrape, add_review, monkeypatch):
    monkeypatch.setattr(metrics, "LARGE_HISTORY", 2)
    counted = []
    for _ in range(3):
        add_review(status="posted")
        counted.append(scrape()["reviews posted"])
    assert counted == [1, 2, 2]
