"""What an admin erased stays erased, whatever is imported later."""

import threading
from dataclasses import replace

import pytest
from cryptography.fernet import Fernet
from django.db import connection, transaction
from django.utils import timezone

from agent.diff.parse import parse_diff
from reviews.audit.erased import Erased, Fingerprint, erased_secrets, lost_erasures
from reviews.audit.events import Event
from reviews.audit.models import Erasure
from reviews.audit.texts import store_text
from reviews.errors import Invalid
from reviews.intake import late_ci
from reviews.outside.submissions import submit
from reviews.oversight.erasing import erase
from reviews.oversight.secret import Secret
from reviews.pulls import pull_requests, source
from reviews.pulls.models import PullRequest, Review
from reviews.repositories.patches import without_erased
from reviews.reviewing import observing
from reviews.reviewing.additions import upload_sarif
from reviews.threads.models import ThreadMessage
from tests.oversight.test_erasing import LEAK, LONG_LEAK, tables_holding
from tests.reviewing.test_additions import sarif
from tests.support.factories import AgentFactory
from tests.support.git_http import serve_git
from tests.support.model_server import Call, calls, comment, finish, turns
from tests.support.pipeline import (
    BUGGY,
    drafted,
    drafted_after_waits,
    edit,
    fresh,
    logged,
    poll,
    sign,
    work,
    work_later,
)
from tests.support.racing import at_once, is_waiting_for_a_lock
from tests.support.stack import wait_for

pytestmark = pytest.mark.slow

on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)


def retitle(repo, ref, title):
    if repo.kind == "gitea":
        repo.call("PATCH", f"/pulls/{ref.number}", {"title": title}, who="author")
    else:
        repo.pulls[ref.number].title = title


def test_a_push_does_not_bring_back_a_title(repo, hosted, client, lead, auditor):
    ref = repo.open_pull({"a.txt": "one\n"}, title=f"Use {LEAK} here")
    first = drafted(hosted, ref)
    erase(Secret(LEAK))
    head = repo.push(ref, {"a.txt": "two\n"})
    wait_for(lambda: poll(hosted) or Review.objects.filter(head_sha=head).exists(), "the push to be seen")
    second = drafted_after_waits(Review.objects.get(head_sha=head))

    assert (fresh(first).status, second.approval.title) == ("cancelled", "Use [erased] here")
    assert tables_holding(LEAK) == []
    client.force_login(lead)
    assert "Use [erased] here" in client.get("/").text


def test_a_description_loses_the_secret_before_it_is_cut(repository, git_repo, monkeypatch):
    ref = git_repo.open_pull({"a.txt": "one\n"}, title=f"Tidy\n\nThe key is {LONG_LEAK}.")
    erase(Secret(LONG_LEAK))
    monkeypatch.setattr(pull_requests, "MAX_DESCRIPTION_CHARS", 30)
    assert drafted(repository, ref).pull.description == "The key is [erased]."


def test_an_edit_on_the_host_is_noticed_without_a_push(repo, hosted):
    ref = repo.open_pull({"a.txt": "one\n"}, title=f"Use {LEAK} here")
    review = drafted(hosted, ref)
    retitle(repo, ref, "Use the vault")
    poll(hosted)

    review = fresh(review)
    assert (review.status, review.pull.title, review.approval.title) == ("waiting", "Use the vault", "Use the vault")
    review.pull.revisions.update(commit_log=[])  # The commit's message was the title, and nobody has edited that.
    assert (Review.objects.count(), tables_holding(LEAK)) == (1, [])


@on_github
def test_a_poll_compares_descriptions_and_takes_an_erased_title_for_no_edit(repo, hosted):
    ref = repo.open_pull({"a.txt": "one\n"}, title=f"Use {LONG_LEAK[:20]}…")
    drafted(hosted, ref)
    erase(Secret(LONG_LEAK))
    PullRequest.objects.update(description="Since taken out.")
    poll(hosted)
    seen = PullRequest.objects.get()
    poll(hosted)
    assert (seen.title, seen.description, seen.seen_at) == ("Use [erased]", "", PullRequest.objects.get().seen_at)


@on_github
def test_a_branchs_name_is_erased_and_is_not_handed_to_the_host_again(repo, hosted):
    ref = repo.open_pull({"a.txt": "one\n"})
    pull = repo.host().fetch_pull(ref)
    pull = replace(pull, ref=replace(pull.ref, head_ref=f"try-{LEAK}"))
    observing.observe(hosted, pull, timezone.now())
    assert erase(Secret(LEAK)).places == {"names of head branches": 1}
    assert tables_holding(LEAK) == []
    row = observing.observe(hosted, pull, timezone.now())
    assert (row.head_ref, row.ref.head_ref) == ("try-[erased]", "")


def test_a_local_branchs_name_stays_and_is_reported(repository, git_repo):
    drafted(repository, git_repo.open_pull({"a.txt": "one\n"}, branch=f"try-{LEAK}"))
    assert erase(Secret(LEAK)).beyond_reach["names of local branches"] == 1


@on_github
@pytest.mark.parametrize("is_mirrored", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_code_ci_uploads_and_the_models_words_come_in_without_it(repo, hosted, proxy, model, is_mirrored):
    if is_mirrored:
        serve_git(proxy, repo)
    repo.commit_to_main({"old.txt": f"key {LEAK}\n", "CLAUDE.md": f"Never say {LEAK}."})
    ref = repo.open_pull({"a.txt": f"one {LEAK}\ntwo\nthree\n"})
    erase(Secret(LEAK))
    repo.set_status(ref, f"deploy {LEAK}", "failed")
    upload_sarif(actor=None, repository=hosted, commit=repo.head(ref), document=sarif(f"Found {LEAK}."))
    model.script = turns(
        calls(Call("read_file", {"path": "old.txt"}), Call("search_files", {"query": "key "})),
        calls(comment(f"Is {LEAK} real?", path="a.txt", line=3), finish(f"It adds {LEAK}.")),
    )
    review = drafted(hosted, ref)

    shown = {each.source: each.draft.body for each in review.approval.proposals.all()}
    assert (shown["model"], review.account) == ("Is [erased] real?", "It adds [erased].")
    assert ("Found [erased]." in shown["lint"].replace("\\", ""), "deploy [erased]" in shown["ci"]) == (True, True)
    assert shown["secrets"].startswith("This looks like a secret that has leaked before.")
    assert model.requests[1].text.count("key [erased secret]") == 2
    assert LEAK not in model.requests[1].text
    assert source.read_file(review, "old.txt") == "key [erased secret]\n"
    repo.set_status(ref, f"test {LEAK}", "pending")
    late_ci.refresh_checks(review)
    assert {check["name"] for check in fresh(review).checks} == {"deploy [erased]", "test [erased]"}
    assert [table for table in tables_holding(LEAK) if not table.startswith("checkpoint")] == []


@on_github
def test_a_reply_comes_in_without_it(repo, hosted, lead):
    ref = repo.open_pull({"a.txt": "one\n"})
    sign(lead, drafted(hosted, ref).approval)
    work()
    erase(Secret(LEAK))
    repo.reply_as("author", ref, "Please check", f"It is only {LEAK}.")
    poll(hosted)
    work_later()
    assert (ThreadMessage.objects.get().text.body, tables_holding(LEAK)) == ("It is only [erased].", [])


def test_what_a_person_would_sign_or_an_agent_would_run_is_refused_and_not_altered(repository, git_repo, lead, team):
    review = drafted(repository, git_repo.open_pull({"a.py": BUGGY}))
    erase(Secret(LEAK))
    with pytest.raises(Invalid, match="a secret that an admin erased"):
        sign(lead, review.approval, edit(body=f"Rotate {LEAK}."), "reject")
    with pytest.raises(Invalid, match="a secret that an admin erased"):
        submit(
            agent=AgentFactory(team=team),
            key="one",
            action_requests=[{"name": "deploy", "args": {"token": LEAK}}],
            review_configs=[{"action_name": "deploy", "allowed_decisions": ["approve"]}],
        )
    assert (fresh(review).status, tables_holding(LEAK)) == ("waiting", [])


def test_an_erasure_waits_for_an_import_that_began_before_it(transactional_db):
    has_stored = threading.Event()

    @transaction.atomic
    def import_slowly():
        text = store_text(f"It is {LEAK}.")
        has_stored.set()
        wait_for(is_waiting_for_a_lock, "the erasure to wait")
        return text

    text, _ = at_once(import_slowly, lambda: has_stored.wait(60) and erase(Secret(LEAK)))
    text.refresh_from_db()
    assert text.erased


@pytest.mark.parametrize("secret", ["+KEY=abcdef", "-0,0 +1,2", "main.txt", "newline at", "def f(x)"])
def test_a_diff_keeps_its_names_and_numbers_whatever_was_erased(secret):
    hunk = "@@ -0,0 +1,2 @@ def f(x)\n+KEY=abcdef\n+see main.txt\n\\ No newline at end of file\n"
    (file,) = parse_diff(f"diff --git a/main.txt b/main.txt\n--- /dev/null\n+++ b/main.txt\n{hunk}")
    cleaned = without_erased(Erased.of([Fingerprint.of(secret)]), file)
    texts = {"+KEY=abcdef": ["[erased secret]", "see main.txt"], "main.txt": ["KEY=abcdef", "see [erased secret]"]}
    assert (cleaned.path, [line.new for line in cleaned.lines()]) == ("main.txt", [1, 2])
    assert [line.text for line in cleaned.lines()] == texts.get(secret, ["KEY=abcdef", "see main.txt"])
    assert (secret in cleaned.patch) == (secret in ("-0,0 +1,2", "main.txt", "newline at"))


def test_an_admin_sees_what_is_kept_out_and_can_drop_it(client, admin, auditor):
    client.force_login(admin)
    assert "Keep it out from now on" in client.post("/audit/erase/", {"secret": LEAK}).text
    assert not Erasure.objects.exists()
    for _ in range(2):
        client.post("/audit/erase/", {"secret": LEAK, "confirm": "yes"})
    erasure = Erasure.objects.get()
    assert (erasure.erased_by, store_text(LEAK).body) == ("admin", "[erased]")
    assert f'name="drop" value="{erasure.pk}"' in client.get("/audit/erase/").text

    client.force_login(auditor)
    assert client.post("/audit/erase/", {"drop": erasure.pk}).status_code == 403
    client.force_login(admin)
    assert [client.post("/audit/erase/", {"drop": erasure.pk}).status_code for _ in range(2)] == [302, 404]
    assert store_text(LEAK).body == LEAK
    assert [len(logged(event)) for event in (Event.ERASURE_KEPT, Event.ERASURE_DROPPED)] == [1, 1]


def test_the_database_alone_recognises_nothing_and_the_loss_of_the_key_is_said(client, admin, settings):
    erase(Secret(LEAK))
    assert lost_erasures() == []
    settings.ENCRYPTION_KEY = Fernet.generate_key().decode()
    assert (erased_secrets().removed_from(LEAK), lost_erasures()) == (LEAK, [Erasure.objects.get()])
    client.force_login(admin)
    assert "No longer recognised" in client.get("/audit/erase/").text
    erase(Secret(LEAK))
    assert erased_secrets().removed_from(LEAK) == "[erased]"


@pytest.mark.parametrize(("body", "status"), [("Why?", "waiting"), (f"Is {LEAK} real?", "cancelled")])
def test_a_review_that_is_being_drafted_neither_sends_it_nor_saves_it(repository, git_repo, model, body, status):
    def script(talk):
        if talk.turn == 0:
            try:
                erase(Secret(LEAK))
            finally:
                connection.close()
            return calls(Call("read_file", {"path": "old.txt"}), comment(body, path="a.txt", line=1))
        return calls(finish())

    git_repo.commit("main", {"old.txt": f"key {LEAK}\n"})
    model.script = script
    review = drafted(repository, git_repo.open_pull({"a.txt": "one\n"}))

    assert "key [erased secret]" in model.requests[1].text
    assert LEAK not in str(model.requests[1].body)
    assert (review.status, tables_holding(LEAK)) == (status, [])
