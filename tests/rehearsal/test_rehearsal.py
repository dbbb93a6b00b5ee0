import io
import re
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone

from reviews.approvals.models import Approval, Decision
from reviews.audit.events import Event
from reviews.errors import Conflict, Invalid
from reviews.gate.models import Gate
from reviews.hosts.protocol import PullRef
from reviews.intake import webhooks
from reviews.intake.models import Delivery
from reviews.jobs import locks
from reviews.jobs.models import Job
from reviews.notices.models import Notice
from reviews.oversight.crosscheck import check_stored_decisions
from reviews.oversight.reconciling import reconcile
from reviews.pulls.models import Merge, PullRequest, Rehearsal, Review
from reviews.rehearsal import running
from reviews.rehearsal.steps import STEPS
from reviews.releases.models import Landing
from reviews.releases.ranges import release_of
from reviews.teams.models import SiteSettings
from tests.rehearsal.stage import TIDY
from tests.support.pipeline import ask, logged, poll
from tests.support.record import catch_up
from tests.support.wire import Response

SLOW = pytest.mark.slow
GITEA = pytest.param("gitea", marks=SLOW)


@pytest.fixture
def after(monkeypatch):
    """`after(step, act)` has something happen as soon as that step's result is printed."""
    acts, show = {}, running._Run._show

    def show_and_act(run, outcome, detail):
        show(run, outcome, detail)
        acts.pop(outcome.step, lambda: None)()

    monkeypatch.setattr(running._Run, "_show", show_and_act)
    return acts.__setitem__


def interrupt():
    raise KeyboardInterrupt


def look_as_the_portal_does(repository, number=1):
    poll(repository)
    for is_discussion in (False, True):
        key = str(Delivery.objects.count())
        delivery = repository.deliveries.create(delivery_id=key, number=number, is_discussion=is_discussion)
        webhooks.handle(Job(subject=str(delivery.pk)))
    assert not repository.poll_error


@pytest.mark.parametrize("kind", ["github", "gitlab", GITEA])
def test_every_step_works_and_a_running_portal_records_only_a_rehearsal(stage, repo, lead, after, client):
    if repo.kind == "gitea":
        repo.protect("main", required_approvals=1, block_on_rejected_reviews=True)
        stage.portal_has(repo.server.issue_token(scopes=["write:repository", "read:user", "read:issue"]))
    else:
        repo.forge.approvals_needed, repo.forge.needs_resolved_threads = 1, True
    repository, differences = stage.repository, []

    def look():
        look_as_the_portal_does(repository)
        differences.extend(reconcile().differences)
        with pytest.raises(Conflict, match="belongs to a rehearsal"):
            ask(repository, PullRef(1))

    after("Set passing statuses", look)
    after("Have a merge allowed", look)
    played = stage.rehearse()

    assert played.passed and stage.left() == TIDY
    assert played.steps("limited") == ["Resolve the threads"] * (repo.kind == "gitea")
    assert len(played.steps("(?:ok|limited)")) == len(STEPS) + 1
    assert re.search(rf"Countersign [\d.]+ on {repo.kind} \d+\.\d+\.\d+", played.report) and "405 x" in played.report
    assert not re.search(f"acme|127|bot|{stage.rehearsal.key}", played.report)

    catch_up(repository)
    assert not differences
    assert not any(each.objects.exists() for each in (PullRequest, Review, Gate, Merge, Approval, Decision, Notice))
    release = release_of(repository, "", "main")
    assert [(row.outcome, row.number, row.approved_by) for row in release.rows] == [("rehearsal", 1, [])]
    assert release.passed and not release.all_approved
    (ended,) = logged(Event.REHEARSAL_ENDED)
    assert (ended.outcome, ended.facts["merge_commit"], len(logged(Event.REHEARSAL_STARTED))) == ("ok", release.end, 1)
    check_stored_decisions()
    client.force_login(lead)
    assert "A rehearsal merged it" in client.get(release.rows[0].landing.get_absolute_url()).text


@SLOW
@pytest.mark.parametrize(
    ("kind", "setting"), [("github", {"allows": "allow_merge_commit"}), ("gitlab", {"merge_method": "ff"})]
)
def test_it_can_be_run_again_with_another_way_to_merge(stage, repo, setting):
    assert stage.rehearse().passed
    vars(repo.forge).update(setting)
    assert stage.rehearse().passed and stage.left() == TIDY
    catch_up(stage.repository)
    assert set(Landing.objects.values_list("outcome", "is_exception", "number")) == {
        ("rehearsal", False, 1),
        ("rehearsal", False, 2),
    }


def test_it_refuses_before_it_writes_anything(stage, repo, monkeypatch):
    def refusal(kind=Conflict):
        asked = len(repo.forge.requests)
        with pytest.raises(kind) as refused:
            stage.rehearse()
        assert {each.method for each in repo.forge.requests[asked:]} <= {"GET"} and not Rehearsal.objects.exists()
        return refused.value.detail

    token = stage.author_token
    for given, words in [(" ", "Give AUTHOR_TOKEN"), (stage.token_of("bot"), "own account"), ("wrong", "answered 401")]:
        stage.author_has(given)
        assert words in refusal(Invalid)
    stage.author_has(f" {token}\r\n")

    with monkeypatch.context() as patch:
        patch.setattr("sys.stdin", mock.Mock(wraps=io.StringIO("\n"), isatty=lambda: True))
        assert "as you asked" in refusal(Invalid)
    assert re.search(r"(?s)will write:.*a merge into main.*Go on\?", stage.output.getvalue())
    with locks.holding(f"rehearsal:{stage.repository.pk}"):
        assert "Another rehearsal" in refusal()

    repo.commit_to_main({f"{n}.py": "" for n in range(10)})
    assert "main has more than 10 files" in refusal()
    for n in range(2):
        repo.commit_to_main({"0.py": str(n)})
    ref = repo.open_pull({"app.py": "x = 1\n"}, branch="countersign-rehearsal/0123456789ab")
    ask(stage.repository, ref)
    assert re.search("reviews on record.*such as #1.*such as countersign-rehearsal/0.*more than 3 commits", refusal())
    SiteSettings.objects.update_or_create(pk=SiteSettings.load().pk, defaults={"posting_paused": True})
    assert "paused" in refusal()


def test_local_git_has_nothing_to_rehearse(repository):
    with pytest.raises(Invalid, match="is a local repository"):
        running.rehearse(repository, "", print, interrupt)


@pytest.mark.parametrize("kind", ["github", pytest.param("gitlab", marks=SLOW)])
def test_an_interruption_withdraws_the_approval_and_the_passing_statuses(stage, repo, after):
    after("Set passing statuses", interrupt)
    with pytest.raises(KeyboardInterrupt):
        stage.rehearse()
    assert stage.left() == TIDY and repo.verdict(PullRef(1)) is None
    assert {each.state for each in repo.statuses(repo.head(PullRef(1))).values()} == {"pending"}
    assert "Pull request #1 stays, closed" in stage.output.getvalue()
    assert [(each.outcome, each.facts["stopped"]) for each in logged(Event.REHEARSAL_ENDED)] == [("failed", True)]


def test_the_next_rehearsal_tidies_after_one_that_was_killed_as_it_opened_its_pull_request(proxied, proxy, after):
    proxy.store_then(502, path="/pulls$")
    after("Open a pull request (author)", interrupt)
    with mock.patch.object(running.Tidying, "run", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        proxied.rehearse()
    look_as_the_portal_does(proxied.repository)
    assert (proxied.rehearsal.number, proxied.left()[1], PullRequest.objects.count()) == (None, [1], 0)

    after("Sign in", interrupt)
    with pytest.raises(KeyboardInterrupt):
        proxied.rehearse()
    assert proxied.left() == TIDY
    assert [each.facts["number"] for each in logged(Event.REHEARSAL_ENDED)] == [1, None]


def test_whoever_pushes_to_its_branch_gets_an_ordinary_review_and_keeps_their_work(stage, repo, after):
    ref, found = PullRef(1), []

    def push():
        repo.push(ref, {"app.py": "x = 1\n"}, by="lead")
        poll(stage.repository)
        found.extend(each.kind for each in reconcile().differences)

    after("Approve", push)
    played = stage.rehearse()
    assert played.steps("FAILED") == ["Set pending and failing statuses"] and "someone else has pushed" in played.output
    assert found == ["unsigned"] and not reconcile().differences  # The approval, for as long as it stood.
    assert (repo.verdict(ref), repo.gate(ref), stage.left()[1]) == (None, None, [1])
    assert Review.objects.get().head_sha == repo.head(ref)


@pytest.mark.parametrize("kind", ["gitlab"])
def test_a_push_that_the_host_rebases_along_is_not_taken_for_its_own(proxied, proxy, repo):
    proxy.before(lambda: repo.push(PullRef(1), {"app.py": "x = 1\n"}), method="PUT", path="/rebase")
    assert proxied.rehearse().steps("FAILED") == ["Rebase (author)"]
    assert not repo.status_log and repo.head(PullRef(1)) not in proxied.rehearsal.commits
    poll(proxied.repository)
    assert Review.objects.exists()


def test_a_rehearsals_names_and_words_excuse_nobody_elses_change(stage, repo):
    rehearsal = Rehearsal.objects.create(repository=stage.repository, key="ab12", base="main", number=1)
    own = {Rehearsal.file_of(rehearsal.branch): "".join(f"{line}\n" for line in Rehearsal.LINES)}
    ref = repo.open_pull(own, branch=rehearsal.branch)
    rehearsal.store(commits=[repo.head(ref)])
    look_as_the_portal_does(stage.repository)
    assert not PullRequest.objects.exists()

    repo.open_pull(at=repo.head(ref), branch="countersign-rehearsal/cd34")
    repo.push(ref, {"app.py": "x = 1\n"})
    rehearsal.store(commit_awaited_until=timezone.now() + timedelta(hours=1))  # As while the host rebases it.
    poll(stage.repository)
    assert list(PullRequest.objects.values_list("number", flat=True)) == [2]
    assert not rehearsal.owns(replace(repo.host().fetch_pull(ref), ref=replace(ref, base_ref="release")))
    rehearsal.store(commit_awaited_until=timezone.now() - timedelta(hours=1))
    poll(stage.repository)
    assert sorted(PullRequest.objects.values_list("number", flat=True)) == [1, 2]

    for files in ({**own, "app.py": "x = 1\n"}, dict.fromkeys(own), dict.fromkeys(own, "import os\n")):
        repo.push_to("main", files, message=rehearsal.branch)
    catch_up(stage.repository)
    assert list(Landing.objects.values_list("outcome", flat=True)) == ["direct_push"] * 3


def test_a_host_that_echoes_tokens_and_escapes_gets_neither_to_the_terminal(proxied, proxy, repo):
    tokens = f"{proxied.author_token} {repo.token}"
    words = f"\x1b[2J\u202e{tokens} of acme {'x' * 215} {tokens}"
    proxy.intercept(lambda request: Response(403, {"message": words}), method="POST", path="/reviews$", times=9)
    played = proxied.rehearse()
    assert played.steps("FAILED") == [
        "Post a comment",
        "Post a suggestion",
        "Request changes, and lift that",
        "Approve",
    ]
    assert "{U+001B}[2J{U+202E}[redacted]" in played.output and "\x1b" not in played.output
    assert not any(token[:12] in played.output for token in tokens.split())
    assert "403 portal POST /repositories/*/pulls/*/reviews" in played.report and "acme" not in played.report
