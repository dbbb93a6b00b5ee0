"""A credential that stops working: who is told, and what happens to the work that needed it."""

import re

import pytest
from cryptography.fernet import Fernet
from django.core.management import call_command
from django.db.models import F

from reviews.connections.repositories import save_repository
from reviews.hosts.protocol import HostRefused, OutgoingReview, Verdict
from reviews.hosts.remote.account import retired
from reviews.hosts.remote.api import Api
from reviews.jobs.kinds import Kind
from reviews.notices import alerts
from reviews.repositories import credentials
from reviews.repositories.models import Connection, CredentialFault, Repository
from reviews.threads.findings import mark_discussion_due
from reviews.threads.models import Answer
from tests.connections.conftest import on
from tests.support.fake_forge import USER_IDS
from tests.support.flaky_proxy import FlakyProxy
from tests.support.pipeline import (
    BUGGY,
    ask,
    connect,
    drafted,
    edit,
    fresh,
    give_login,
    logged,
    poll,
    sign,
    work,
    work_later,
)
from tests.web.forms import Form

pytestmark = pytest.mark.slow


@pytest.fixture
def told(settings, mailoutbox, admin):
    """Sends what is due, and gives each message about a credential so far."""
    settings.MAIL_CONFIGURED = True

    def send():
        alerts.announce_alerts()
        work(Kind.MAIL)
        return mailoutbox

    return send


def answer_to_reply(repository, repo, ref, lead):
    review = drafted(repository, ref)
    sign(lead, review.approval)
    work()
    repo.reply_as("author", ref, "shell", "Why?")
    mark_discussion_due(review.pull)
    work()
    return Answer.objects.get()


def test_what_was_signed_under_a_revoked_token_goes_out_once_when_it_is_replaced(
    org, team, lead, admin, client, told, model
):
    repo = org.repo("app")
    repo.allow_statuses()
    org.connect(team=team.name, token=repo.token)
    repository, ref = org.row("app"), repo.open_pull({"run.py": BUGGY})
    review = drafted(repository, ref)
    repo.revoke_token()
    give_login(lead)
    sign(lead, review.approval, verdict=Verdict.APPROVE)
    work()
    poll(org.row("app"))
    told(), work_later()

    form = f"/admin/pulls/connection/{repository.connection_id}/change/"
    (mail,) = told()
    assert mail.to == [admin.email] and "expired or revoked" in mail.body and form in mail.body
    assert fresh(review).status == "posting" and "an admin must replace it" in fresh(review).note
    client.force_login(lead)
    assert form not in client.get("/").text
    client.force_login(admin)
    assert form in client.get("/").text

    assert Form.at(client, form).send(token=org.token).status_code == 302
    work()

    assert fresh(review).status == "posted" and repo.gate(ref) == "success"
    posted = repo.public(ref)
    org.run("set", org.name, token=org.forge.issue_token())
    work_later()
    assert repo.public(ref) == posted and len(set(posted)) == len(posted) and len(logged("review.posted")) == 1
    assert "Replace the credential" not in client.get("/").text and len(told()) == 1


@on("github")
@pytest.mark.parametrize("cause", ["revoked", "sealed under a lost key"])
def test_drafts_and_answers_go_on_too(org, team, lead, told, model, monkeypatch, cause):
    repo = org.repo("app")
    repository, ref = connect(team, repo), repo.open_pull({"run.py": BUGGY})
    answer = answer_to_reply(repository, repo, ref, lead)
    queued = ask(repository, repo.open_pull({"other.py": BUGGY}))
    if cause == "revoked":
        repo.revoke_token()
    else:
        Repository.objects.update(sealed_token=Fernet(Fernet.generate_key()).encrypt(repo.token.encode()).decode())
    sign(lead, answer.approval, edit(body="Because."))
    work()
    assert (fresh(queued).status, Answer.objects.get().status) == ("drafting", "waiting")
    (mail,) = told()
    assert f"/admin/pulls/repository/{repository.pk}/change/" in mail.body

    monkeypatch.setenv("HOST_TOKEN", org.forge.issue_token())
    call_command("repo", "set", repo.name)
    work()

    assert (fresh(queued).status, Answer.objects.get().status) == ("waiting", "posted")
    assert [each.body for each in repo.public(ref)].count("Because.") == 1 and not CredentialFault.objects.exists()


@on("github")
def test_a_post_that_failed_for_want_of_a_right_is_retried_only_by_a_new_token(org, team, lead, admin, model):
    repo = org.repo("app")
    with FlakyProxy(repo.api_url) as proxy:
        repository = connect(team, repo, api_url=proxy.route(repo.api_url))
        refs = [repo.open_pull({name: BUGGY}) for name in ("a.py", "b.py")]
        kept, outdated = reviews = [drafted(repository, ref) for ref in refs]
        proxy.refuse(403, method="POST", times=2)
        for review in reviews:
            sign(lead, review.approval)
        work()
        repo.push(refs[1], {"b.py": "x = 1\n"})
        poll(repository)
        save_repository(actor=admin, repository=repository, max_findings=3)
        assert [fresh(review).status for review in reviews] == ["failed", "failed"]
        assert str(CredentialFault.objects.get()) == f"The credential of {repository} lacks a right"

        save_repository(actor=admin, repository=repository, token=org.token)
        work()

    assert (fresh(kept).status, fresh(outdated).status) == ("posted", "failed") and repo.public(refs[1]) == []


@on("github")
def test_an_answer_that_failed_for_want_of_a_right_goes_out_with_a_new_token(org, team, lead, admin, model):
    repo = org.repo("app")
    with FlakyProxy(repo.api_url) as proxy:
        repository = connect(team, repo, api_url=proxy.route(repo.api_url))
        ref = repo.open_pull({"run.py": BUGGY})
        sign(lead, answer_to_reply(repository, repo, ref, lead).approval, edit(body="Because."))
        proxy.refuse(403, method="POST", path="/replies")
        work()
        assert Answer.objects.get().status == "failed"
        save_repository(actor=admin, repository=repository, token=org.token)
        work()
    assert Answer.objects.get().status == "posted" and [each.body for each in repo.public(ref)].count("Because.") == 1


@on("github")
def test_a_refusal_of_the_old_token_that_comes_after_its_replacement_delays_nothing(org, team, lead, admin, model):
    repo = org.repo("app")
    repository = connect(team, repo)
    review = drafted(repository, repo.open_pull({"run.py": BUGGY}))
    sign(lead, review.approval)
    repo.revoke_token()
    send = Api._send

    def replace_then_send(*request, **options):
        patch.undo()
        save_repository(actor=admin, repository=repository, token=org.token)
        return send(*request, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Api, "_send", replace_then_send)
        work()

    assert fresh(review).status == "posted" and not CredentialFault.objects.exists()


@on("github")
def test_a_missing_right_is_told_once_for_a_connection_and_again_if_it_comes_back(org, told):
    org.repo("a"), org.repo("b")
    org.connect()
    for name in ("a", "b", "a"):
        credentials.report(org.row(name), "It needs the Maintainer role.", need="statuses")
        told()
    assert [mail.subject for mail in told()] == [f"The credential of {Connection.objects.get()} lacks a right"]

    CredentialFault.objects.update(seen_at=F("seen_at") - CredentialFault.LASTS)
    assert len(told()) == 1
    credentials.report(org.row("a"), "It needs the Maintainer role.", need="statuses")
    assert len(told()) == 2


@on("github")
@pytest.mark.parametrize("has_connection", [True, False])
def test_another_account_takes_over_the_earlier_posts_and_no_later_ones(org, team, lead, admin, model, has_connection):
    repo, successor = org.repo("app"), org.forge.issue_token(user=USER_IDS["admin"])
    org.connect(team=team.name) if has_connection else connect(team, repo)
    ref = repo.open_pull({"run.py": BUGGY})
    review = drafted(org.row("app"), ref)
    sign(lead, review.approval)
    work()

    if has_connection:
        org.run("set", org.name, token=successor)
    else:
        save_repository(actor=admin, repository=org.row("app"), token=successor)
    repository = org.row("app")

    assert repository.account.endswith(f"#{USER_IDS['admin']}")
    assert repository.host().find_review(review.as_reviewed, review.marker).complete
    assert len(repository.host().threads(review.as_reviewed)) == review.pull.findings.count() > 0
    repository.former_accounts = re.sub(r"@\d+", "@1", repository.former_accounts)
    assert repository.host().own_reviews(review.as_reviewed) == []


@on("gitlab")
def test_a_former_accounts_approval_on_gitlab_is_not_taken_for_lifted(org):
    repo = org.repo("app")
    ref = repo.open_pull({"run.py": BUGGY})
    repo.allow_statuses()
    repo.verdicts[ref.number] = {USER_IDS["admin"]: ("approve", "2026-01-01T00:00:00Z")}
    account = repo.host().check_access()
    host = repo.host(account=retired(f"admin#{USER_IDS['admin']}", account) + account)
    pull = host.fetch_pull(ref)
    posted = host.post_review(pull, OutgoingReview("cs-1", "Good.", [], Verdict.APPROVE))
    repo.approved.remove(ref.number)

    with pytest.raises(HostRefused, match="used before"):
        host.lift_verdict(pull, posted.id, "Changed.")
