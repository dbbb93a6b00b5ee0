import shutil
import threading

import pytest
from django.db import connection

from portal import doctor, health
from reviews.hosts.mirror import replaying
from reviews.jobs.kinds import Lane
from tests.support.fake_github import FakeGitHub
from tests.support.git_repo import GitRepo
from tests.support.model_server import MODEL_NAMES, Call, ModelServer, Reply, calls, turns
from tests.support.pipeline import connect
from tests.support.ports import free_port
from tests.support.smtp import smtp
from tests.support.stack import SplitStack, Stack

__all__ = ["smtp"]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(doctor, "WORKER_SECONDS", 0.1)


def states(output):
    return {line[8:25].strip(): line[:8].strip() for line in output.splitlines() if line[0] != " " and line[7] == " "}


@pytest.mark.slow
def test_with_the_servers_down_it_reports_and_exits_1(tmp_path):
    down = {
        "DATABASE_URL": f"postgresql://app:the-password@127.0.0.1:{free_port()}/countersign",
        "REDIS_URL": f"redis://:the-password@127.0.0.1:{free_port()}/0",
    }
    result = Stack(tmp_path, env=down).run("doctor", check=False)
    found = states(result.stdout)
    assert (result.returncode, result.stderr) == (1, "CommandError: 2 checks failed.\n")
    assert [found[name] for name in ("Database", "Broker", "Worker: posts", "Model")] == [
        *("failed", "failed", "skipped", "note")
    ]
    assert "correct DATABASE_URL" in result.stdout
    assert "the-password" not in result.stdout


def test_it_names_each_process_that_is_missing_and_how_to_start_it(transactional_db):
    health.beat("posts")  # Left by a worker that has gone.
    found = dict(doctor.examine())
    failed = {name: verdict.mend for name, verdict in found.items() if verdict.state == "failed"}
    assert set(failed) == {"Scheduler", *(f"Worker: {lane}" for lane in Lane)}
    assert "`countersign worker posts`" in failed["Worker: posts"]
    assert found["Database role"].state == "note"  # The tests run as a superuser.


def test_a_check_that_hangs_or_breaks_costs_only_its_own_line(transactional_db, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(doctor, "OUTSIDE_SECONDS", 1)
    monkeypatch.setattr(doctor, "model", over.wait)
    monkeypatch.setattr(doctor, "posting", lambda: 1 / 0)
    found = dict(doctor.examine())
    over.set()
    assert found["Model"].detail.startswith("No answer within")
    assert [found[name].state for name in ("Model", "Posting", "Database")] == ["failed", "failed", "ok"]


def test_a_git_that_cannot_compare_revisions_is_noted(monkeypatch):
    assert doctor.git().state == "ok"
    monkeypatch.setattr(replaying, "OLDEST_GIT", (99, 1))
    assert (doctor.git().state, "needs git 99.1 or later" in doctor.git().detail) == ("note", True)


def test_a_database_that_is_behind_fails(db):
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM django_migrations WHERE app = 'notices'")
    assert (doctor.database().state, doctor.database().mend) == ("failed", "Run `countersign setup`.")


def test_a_trigger_that_is_switched_off_fails(db):
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE approvals_decision DISABLE TRIGGER append_only")
    assert doctor.role().state == "failed"


@pytest.mark.parametrize(
    ("replies", "state"),
    [
        ([calls(Call("get_ci_status")), Reply("ready")], "ok"),
        ([calls(Call("get_ci_status")), Reply(fault=400)], "failed"),
        ([Reply("ready")], "note"),
    ],
)
def test_the_model_is_really_asked(settings, replies, state):
    with ModelServer(turns(*replies)) as server:
        settings.REVIEW_MODEL, settings.REVIEW_MODEL_URL = MODEL_NAMES["ollama"], server.url
        assert (doctor.model().state, len(server.requests)) == (state, len(replies))


def test_the_mail_server_is_tried_and_sent_nothing(smtp, settings):
    assert (doctor.mail_server().state, smtp.attempts) == ("ok", 0)
    settings.EMAIL_PORT = free_port()
    assert doctor.mail_server().state == "failed"


def test_a_revoked_token_and_a_missing_folder_fail(team, tmp_path):
    with FakeGitHub() as github:
        hosted, local = github.create_repo(), GitRepo(tmp_path / "app")
        repositories = [connect(team, hosted), connect(team, local)]
        assert [doctor.credential(each).state for each in repositories] == ["ok", "ok"]
        hosted.revoke_token()
        shutil.rmtree(local.url)
        token, folder = map(doctor.credential, repositories)
    assert (token.state, folder.state) == ("failed", "failed")
    assert token.mend.endswith(f"/admin/pulls/repository/{repositories[0].pk}/change/")


@pytest.mark.slow
def test_it_reports_servers_that_hang(tmp_path):
    stack = SplitStack(tmp_path)
    try:
        stack.start_servers()
        with stack.frozen("postgres"), stack.frozen("redis"):
            found = states(stack.run("doctor", check=False).stdout)
    finally:
        stack.close()
    assert (found["Database"], found["Broker"], found["Scheduler"]) == ("failed", "failed", "skipped")
