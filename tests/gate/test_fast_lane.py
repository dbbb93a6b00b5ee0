"""Exemptions, two people and code owners, from the short form to the status on the host."""

from datetime import timedelta

import pytest
from django.db.models import F

from reviews.approvals.models import Rule
from reviews.approvals.policy import switch_rule
from reviews.gate.state import gate_of
from reviews.hosts.protocol import Verdict
from reviews.pulls.models import PullRequest, Revision
from reviews.repositories.models import Repository
from reviews.reviewing.signing import sign_review
from tests.support.pipeline import connect, drafted, give_login, poll, work_later

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("repo", ["github"], indirect=True)]


@pytest.fixture
def gated(transactional_db, team, repo, lead, colead):
    give_login(lead, colead)
    repo.allow_statuses()
    return connect(team, repo, gate="sign-off")


@pytest.fixture
def add_rule(client, team, senior):
    def add_rule(kind, **typed):
        client.force_login(senior)
        assert client.post(f"/teams/{team.pk}/rules/add/?kind={kind}", {"name": kind, **typed}).status_code == 302
        rule = Rule.objects.get(name=kind)
        if rule.needs_switching_on:
            switch_rule(actor=senior, rule_id=rule.pk, version=rule.version)

    return add_rule


def shown(repo, ref):
    work_later()
    return repo.gate(ref)


def gate(ref):
    return gate_of(PullRequest.objects.get(number=ref.number))


def approve(person, ref):
    sign_review(actor=person, review_id=gate(ref).review.pk, verdict=Verdict.APPROVE)


def poll_later():
    Revision.objects.update(checks_read_at=F("checks_read_at") - timedelta(minutes=3))
    poll(Repository.objects.get())


def test_docs_merge_by_policy_only_while_a_senior_stands_behind_the_rule(gated, repo, add_rule, senior):
    docs, code = repo.open_pull({"docs/a.md": "Words.\n"}), repo.open_pull({"docs/b.md": "More.\n", "a.txt": "1\n"})
    for ref in (docs, code):
        drafted(gated, ref)
    assert shown(repo, docs) == "pending"
    add_rule("docs", paths="docs/")
    assert (shown(repo, docs), shown(repo, code), gate(docs).outcome) == ("success", "pending", "by_policy")
    senior.memberships.get().delete()
    assert shown(repo, docs) == "pending"


def test_a_bots_lock_file_follows_its_ci_and_loses_its_lane_when_a_person_pushes(gated, repo, add_rule):
    ref = repo.open_pull({"uv.lock": "version = 1\n"}, by="updater")
    repo.set_status(ref, "unit", "passed")
    drafted(gated, ref)
    repo.set_status(ref, "unit", "failed")  # No rule reads CI yet, so nothing has looked again.
    add_rule("bot", bots="@Dependabot[bot]", paths="uv.lock")
    assert shown(repo, ref) == "pending"
    for ci, state in (("passed", "success"), ("pending", "pending"), ("passed", "success")):
        repo.set_status(ref, "unit", ci)
        poll_later()
        assert shown(repo, ref) == state

    repo.push(ref, {"uv.lock": "version = 2\n"}, by="author")
    repo.set_status(ref, "unit", "passed")
    drafted(gated, ref)
    assert (shown(repo, ref), gate(ref).revision.ci) == ("pending", "passed")


def test_two_people_are_needed_for_their_paths_even_after_one_has_approved(gated, repo, add_rule, lead, colead):
    ref = repo.open_pull({"app/db/a.txt": "1\n"})
    drafted(gated, ref)
    approve(lead, ref)
    assert shown(repo, ref) == "success"
    add_rule("two-people", paths="db/")
    assert shown(repo, ref) == "pending"
    approve(colead, ref)
    assert (shown(repo, ref), sorted(gate(ref).approved_by)) == ("success", ["colead", "lead"])


def test_an_owner_of_each_owned_file_must_approve(gated, repo, lead, colead):
    repo.commit_to_main({"CODEOWNERS": "/keys/ @colead-on-host\n"})
    Repository.objects.update(require_owners=True)
    gated.refresh_from_db()
    ref = repo.open_pull({"keys/a.txt": "1\n", "b.txt": "2\n"})
    drafted(gated, ref)
    approve(lead, ref)
    assert shown(repo, ref) == "pending"
    assert gate(ref).requirements[-1].detail == "An owner's approval of keys/a.txt is needed from colead."
    approve(colead, ref)
    assert shown(repo, ref) == "success"
