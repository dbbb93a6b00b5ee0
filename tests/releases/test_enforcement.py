"""Whether the host requires the gate's status is said, logged and notified."""

import re
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from portal import doctor, metrics
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.notices import alerts
from reviews.releases import protection
from reviews.releases.models import Record, RecordedBranch
from reviews.repositories.models import Repository
from tests.notices.helpers import heard
from tests.support.pipeline import jobs, logged, run_now
from tests.support.record import catch_up
from tests.support.smtp import smtp

__all__ = ["smtp"]
on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)
HELD, NOT_HELD = "so merges there are held", "so the gate holds no merge there"
LISTS = ("/", "/repositories/", "/admin/pulls/repository/")


@pytest.fixture
def client(client, admin):
    client.force_login(admin)
    return client


def changes():
    return [(each.facts["before"], each.facts["enforced"]) for each in logged("branch.enforcement_changed")]


def gauges():
    return {(each.name, *each.labels.values()): each.value for family in metrics._record() for each in family.samples}


@pytest.mark.parametrize("repo", ["github", pytest.param("gitea", marks=pytest.mark.slow)], indirect=True)
def test_deleting_the_protection_is_said_logged_and_notified(gated, repo, client, auditor, smtp):
    page = f"/repositories/{gated.pk}/"
    repo.protect("main")
    catch_up(gated)
    assert HELD in client.get(page).text
    assert (doctor.branches(gated).state, jobs(Kind.RECORD).exists()) == ("ok", False)

    repo.unprotect("main")
    RecordedBranch.objects.update(enforcement_read_at=timezone.now() - timedelta(seconds=61))
    assert "being asked now" in client.get(page).text
    run_now(Kind.RECORD, gated.pk)
    for path in (page, "/", f"/admin/pulls/repository/{gated.pk}/change/"):
        text = client.get(path).text
        assert NOT_HELD in text and re.search("(&quot;|>)countersign/main", text) and HELD not in text
    assert "Gate not enforced" in client.get("/repositories/").text
    verdict = doctor.branches(gated)
    assert (verdict.state, NOT_HELD in verdict.detail, "`countersign/main`" in verdict.mend) == ("failed", True, True)
    assert gauges()["countersign_branches_not_enforced", "no"] == 1

    assert changes() == [(None, True), (True, False)]
    assert "no longer requires" in client.get("/audit/").text
    alerts.announce_alerts()
    assert heard(smtp) == ["admin: Gate no longer enforced", "auditor: Gate no longer enforced"]
    alerts.announce_alerts()
    assert heard(smtp) == []


@on_github
def test_it_is_not_known_until_doctor_asks_before_any_worker_has(gated, repo, client, smtp, monkeypatch):
    monkeypatch.setattr(protection, "first_due_at", lambda _: timezone.now() + timedelta(hours=1))  # As on upgrading.
    for path in (f"/repositories/{gated.pk}/", "/"):
        text = client.get(path).text
        assert "It is not known whether the host requires" in text and HELD not in text
    assert "Its record has not begun." in client.get(f"/repositories/{gated.pk}/").text

    assert (doctor.branches(gated).state, changes()) == ("failed", [(None, False)])
    alerts.announce_alerts()
    assert heard(smtp) == []
    repo.protect("main")
    assert (doctor.branches(gated).state, changes()[-1]) == ("ok", (False, True))


@on_github
def test_an_old_answer_is_not_passed_off_as_the_hosts(gated, repo, client):
    repo.protect("main")
    catch_up(gated)
    repo.revoke_token()
    verdict = doctor.branches(gated)
    assert verdict.state == "failed" and "not on record yet" in verdict.detail and "not known" in verdict.detail

    Repository.objects.update(is_active=False)
    Job.objects.all().delete()
    text = client.get(f"/repositories/{gated.pk}/").text
    assert "Not known." in text and HELD not in text and not jobs(Kind.RECORD).exists()


def test_doctor_has_a_line_for_each_record_and_fails_one_with_a_gap(repository, git_repo, monkeypatch):
    monkeypatch.setattr(doctor, "WORKER_SECONDS", 0.1)
    git_repo.push_to("main", {"a.txt": "one\n"})
    assert dict(doctor.examine())[f"Branches: {repository}"].state == "ok"
    assert gauges()["countersign_exceptions_open",] == 1
    Record.objects.update(protection_error="The host refused.")
    monkeypatch.setattr(doctor, "look_now", lambda repository: None)
    verdict = doctor.branches(repository)
    assert (verdict.state, "may be missing" in verdict.detail) == ("failed", True)


@on_github
def test_the_command_does_not_say_that_merges_are_held(transactional_db, repo, monkeypatch):
    repo.allow_statuses()
    monkeypatch.setenv("HOST_TOKEN", repo.token)
    out = StringIO()
    call_command("repo", "add", repo.url, "--team=shop", "--host=github", f"--api-url={repo.api_url}", stdout=out)
    assert "only where the host requires" in out.getvalue() and "not known yet" in out.getvalue()


def test_lists_cost_the_same_for_any_number_and_a_branchs_name_is_text(client, team):
    def add(number):
        repository = Repository.objects.create(
            name=f"app{number}", url=number, team=team, kind="github", gate="sign-off"
        )
        repository.branches.create(name="<i>x", is_enforced=False, advice="Protect `<i>x`.")
        return repository

    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert not any("<i>x" in client.get(path).text for path in LISTS)
        return len(captured)

    text = client.get(f"/repositories/{add(0).pk}/").text
    assert "<code>&lt;i&gt;x</code>" in text and "<i>x" not in text
    queries()  # Fills the caches.
    few = queries()
    for number in range(1, 8):
        add(number)
    assert queries() == few
    assert "marks 3 more" in client.get("/").text
