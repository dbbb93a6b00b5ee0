"""What a team's rules and code owners ask of a revision. Whole pull requests are in test_fast_lane.py."""

import pytest
from django.utils import timezone

from reviews.approvals.models import Rule
from reviews.approvals.policy import switch_rule
from reviews.gate import owners
from reviews.gate.merges import record_merge
from reviews.gate.rules import Demand, TeamRules
from reviews.gate.state import CLOCK_STEP
from reviews.hosts.codeowners import parse
from reviews.hosts.protocol import Pull, Verdict
from reviews.jobs.kinds import Kind
from reviews.pulls.models import PullRequest, Revision
from reviews.pulls.rounds import verdict_draft
from reviews.repositories.models import Repository
from tests.support.factories import MembershipFactory, RuleFactory, TeamFactory, approval_of, member, opened_by
from tests.support.pipeline import give_login, jobs

DOCS = 'paths.all(p, p.startsWith("docs/"))'
LEGAL = 'paths.exists(p, p.startsWith("docs/legal/"))'


@pytest.fixture
def pull(team):
    address = {"url": "http://127.0.0.1:1/app", "api_url": "http://127.0.0.1:1/api/v1"}
    repository = Repository.objects.create(name="app", team=team, kind="gitea", gate="sign-off", **address)
    return PullRequest.objects.create(
        repository=repository, number=1, state="open", seen_at=timezone.now(), **opened_by("Renovate")
    )


def rules_for(pull, *paths, ci="passed", **fields):
    return TeamRules(pull, Revision(change=1, paths=list(paths), checks=[{"state": ci}], **fields))


def exempt(senior, team, condition=DOCS):
    rule = RuleFactory(team=team, action="let_merge", condition=condition, position=10)
    return switch_rule(actor=senior, rule_id=rule.pk, version=1)


def test_a_team_without_rules_costs_one_query(pull, django_assert_num_queries):
    with django_assert_num_queries(1):
        rules = rules_for(pull, "a.py")
        assert (rules.demand, rules.exemption, rules.has_exemptions) == (Demand(), None, False)


def test_a_merge_is_judged_by_the_rules_of_its_time_however_late_it_is_found(pull, team, senior):
    pull.revisions.create(number=pull.revision, change=1, paths=["docs/a.md"])
    moments = {"before the rule": timezone.now()}
    rule = exempt(senior, team)
    moments["exempt"] = timezone.now()
    stricter = RuleFactory(team=team, action="two_people")
    moments["held back"] = timezone.now()
    stricter.delete()
    switch_rule(actor=senior, rule_id=rule.pk, version=2)

    def outcome(name, head):
        merged_at = moments[name] - CLOCK_STEP
        record_merge(pull, Pull(pull.ref, "merged", head, "", "", merged_at=merged_at))
        return pull.merges.get(head_sha=head).outcome

    assert (outcome("before the rule", "a"), outcome("held back", "b")) == ("not_reviewed", "not_reviewed")
    senior.memberships.get().delete()
    assert outcome("exempt", "c") == "by_policy"

    moments["after its senior"] = timezone.now()
    pull.repository.team = TeamFactory()
    exempt(member(pull.repository.team, "senior", "other"), pull.repository.team)
    moments["before the move"] = timezone.now()
    pull.repository.save()
    assert (outcome("after its senior", "d"), outcome("before the move", "e")) == ("not_reviewed", "not_reviewed")


def test_a_merges_code_owners_are_those_of_its_time(team, lead):
    before = timezone.now()
    MembershipFactory(user=lead, team=TeamFactory(name="Keys"))
    meanwhile = timezone.now()
    lead.memberships.all().delete()
    named = [owners.approvers_named(["@acme/keys"], team.pk, "", each) for each in (before, meanwhile, None)]
    assert [each["@acme/keys"] for each in named] == [[], [lead], []]


def test_the_first_rule_to_match_hides_none_that_asks_more_of_an_approval(pull, team):
    RuleFactory(team=team, action="ask")
    RuleFactory(team=team, action="two_people", name="two", condition='args.verdict == "approve"')
    RuleFactory(team=team, action="senior", name="senior", needs_passkey=True)
    assert rules_for(pull, "a.py").demand == Demand(2, True, "two, senior")
    asked = approval_of(team, verdict_draft(Verdict.APPROVE), verdict_draft(Verdict.REQUEST_CHANGES))
    terms = [(p.signers_needed, p.needs_senior, "passkey" in p.policy) for p in asked.proposals.order_by("position")]
    assert terms == [(2, True, True), (1, False, False)]
    for roles, left in ((["approver"], (1, True)), (["senior"], (1, False))):
        later = approval_of(team, verdict_draft(Verdict.APPROVE), context={"approved_as": roles}).proposals.get()
        assert (later.signers_needed, later.needs_senior) == left


def test_a_rule_asks_for_its_more_unless_it_certainly_does_not_match(pull, team):
    RuleFactory(team=team, action="two_people", name="legal", condition=LEGAL)
    RuleFactory(team=team, action="senior", condition=f'repository == "other" && {LEGAL}')
    two = Demand(2, False, "legal", True)
    assert rules_for(pull, "a.py").demand == Demand()
    assert rules_for(pull, "a.py", "docs/legal/a.md").demand == two
    assert rules_for(pull, "a.py", unlisted_files=1).demand == TeamRules(pull, None).demand == two
    RuleFactory(team=team, action="senior", condition="args.amount > 200")
    assert rules_for(pull, "a.py").demand.senior


def test_an_exemption_acts_only_on_what_is_known_in_full(pull, team, senior):
    rule = exempt(senior, team, f'{DOCS} && contributors == ["renovate"] && lines < 5 && ci != "failed"')
    assert rules_for(pull, "docs/a.md", lines=4).exemption == rule
    for fields in ({"lines": 5}, {"unlisted_files": 1}, {"contributors_gap": "Refused."}, {"ci": "pending"}):
        assert rules_for(pull, "docs/a.md", **fields).exemption is None, fields
    assert rules_for(pull).exemption is rules_for(pull, "docs/a.md", "a.py").exemption is None
    assert TeamRules(pull, None).exemption is None


@pytest.mark.parametrize(
    ("terms", "holds_back"),
    [
        ({"action": "two_people", "position": 20}, True),
        ({"action": "ask", "position": 20, "needs_passkey": True}, True),
        ({"action": "ask", "position": 5}, True),
        ({"action": "ask", "position": 20}, False),
        ({"action": "reject", "position": 5}, False),
        ({"action": "senior", "position": 5, "condition": 'tool == "refund"'}, False),
    ],
)
def test_an_exemption_yields_to_a_stricter_rule_and_goes_off_with_it(pull, team, senior, terms, holds_back):
    rule = exempt(senior, team)
    other = RuleFactory(team=team, **{"condition": LEGAL, **terms})
    assert rules_for(pull, "docs/a.md").exemption == rule
    assert (rules_for(pull, "docs/legal/a.md").exemption is None) == holds_back
    other.delete()
    assert rules_for(pull, "docs/a.md").has_exemptions != holds_back


def test_gates_are_due_after_a_change_to_rules_or_people(pull, team, senior, lead):
    def is_due_after(change):
        jobs(Kind.GATE).delete()
        change()
        return jobs(Kind.GATE).exists()

    assert is_due_after(lambda: exempt(senior, team))
    assert not is_due_after(senior.save) and not is_due_after(senior.memberships.get().save)
    senior.is_active = False
    assert is_due_after(senior.save) and not rules_for(pull, "docs/a.md").has_exemptions
    assert is_due_after(Rule.objects.all().delete)
    assert is_due_after(lead.memberships.all().delete)
    assert is_due_after(lambda: member(team, "approver", "newcomer"))


@pytest.fixture
def missing(pull):
    def missing(text, paths, *approvers, **fields):
        revision = Revision(owned=owners.owned_files(parse(text, "gitlab"), paths), **fields)
        return owners.missing_owners(pull, revision, [each.pk for each in approvers])

    return missing


def test_the_missing_owners_are_named_with_their_files(missing, pull, lead, colead, senior):
    give_login(lead, colead, senior)
    text = "*.py @lead-on-host @colead-on-host\n[Keys][2]\n*.pem @lead-on-host @colead-on-host @senior-on-host"
    assert missing(text, ["a.py", "a.md"], senior) == "An owner's approval of a.py is needed from colead or lead."
    assert missing(text, ["a.py", "a.pem"], lead) == "An owner's approval of a.pem is needed from colead or senior."
    assert missing(text, ["a.py", "a.pem"], lead, senior) == missing(text, ["a.md"]) == ""

    pull.contributors = opened_by("lead-on-host")["contributors"]
    assert "because lead contributed. Add another owner" in missing("*.py @lead-on-host", ["a.py"], senior)
    assert "No approver of core can sign for @gone" in missing("*.py @gone", ["a.py"], senior)


def test_owners_that_cannot_be_known_are_missing(missing, lead):
    give_login(lead)
    assert "Line 2: It is longer than" in missing(f"* @lead-on-host\n{'a' * 5000} @keys", ["a.py"], lead)
    assert "did not list every changed file" in missing("* @lead-on-host", ["a.py"], lead, unlisted_files=1)


@pytest.mark.parametrize(
    ("was_exempt", "is_exempt", "outcome"),
    [(True, True, "by_policy"), (False, True, "not_reviewed"), (True, False, "not_reviewed")],
)
def test_a_merge_with_no_time_must_pass_at_both_ends_of_its_window(pull, team, senior, was_exempt, is_exempt, outcome):
    pull.revisions.create(number=pull.revision, change=1, paths=["docs/a.md"])
    rule = exempt(senior, team) if was_exempt else None
    seen_open_at = timezone.now()
    if not was_exempt:
        exempt(senior, team)
    if not is_exempt:
        switch_rule(actor=senior, rule_id=rule.pk, version=rule.version, on=False)
    record_merge(pull, Pull(pull.ref, "merged", "a", "", ""), seen_open_at)
    assert pull.merges.get().outcome == outcome


def test_a_repositorys_settings_count_at_both_ends_too(pull, team, senior):
    pull.revisions.create(number=pull.revision, change=1, paths=["docs/a.md"])
    exempt(senior, team, 'repository == "manual"')
    seen_open_at = timezone.now()
    pull.repository.name = "manual"
    pull.repository.save()
    record_merge(pull, Pull(pull.ref, "merged", "a", "", ""), seen_open_at)
    record_merge(pull, Pull(pull.ref, "merged", "b", "", ""), timezone.now())
    assert dict(pull.merges.values_list("head_sha", "outcome")) == {"a": "not_reviewed", "b": "by_policy"}
