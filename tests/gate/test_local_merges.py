"""A local merge's time is whatever its commit claims."""

from django.utils import timezone

from reviews.approvals.policy import switch_rule
from reviews.gate.merges import record_merge
from reviews.gate.state import CLOCK_STEP, gate_of
from reviews.hosts.protocol import Pull
from reviews.pulls.models import PullRequest
from reviews.repositories.models import Repository
from tests.support.factories import RuleFactory


def test_an_old_date_brings_back_no_exemption_on_record_or_in_the_gate(team, senior):
    repository = Repository.objects.create(name="app", team=team, kind="git", url="/srv/app", gate="sign-off")
    rule = RuleFactory(team=team, action="let_merge", condition='paths.all(p, p.startsWith("docs/"))')
    switch_rule(actor=senior, rule_id=rule.pk, version=1)
    claimed = timezone.now() - CLOCK_STEP
    switch_rule(actor=senior, rule_id=rule.pk, version=1, on=False)
    seen_at = timezone.now()
    row = PullRequest.objects.create(repository=repository, number=1, state="merged", head_sha="a", seen_at=seen_at)
    row.revisions.create(number=row.revision, change=1, paths=["docs/a.md"])

    record_merge(row, Pull(row.ref, "merged", "a", "", "", merged_at=claimed), seen_at)

    assert (row.merges.get().outcome, gate_of(row).outcome) == ("not_reviewed", "not_reviewed")
