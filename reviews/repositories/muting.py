"""Muting an analyser's rule for a repository. Its findings are then held back, and nothing else changes."""

from agent.analysers.ci import SOURCE as CI_SOURCE
from agent.contract import MODEL_SOURCE, rule_key
from reviews.approvals.choices import tidy
from reviews.approvals.models import LEAD_SOURCE
from reviews.audit import log
from reviews.errors import Invalid
from reviews.repositories.access import lock_repository
from reviews.repositories.models import MutedRule, Repository
from reviews.teams.access import require_owner
from reviews.teams.models import User
from reviews.teams.people import save_valid
from reviews.text import clean

MAX_MUTED = 500
NOT_ANALYSERS = (MODEL_SOURCE, LEAD_SOURCE, CI_SOURCE)


def can_be_muted(source: str, rule: str) -> bool:
    return bool(source and rule) and source.casefold() not in NOT_ANALYSERS


def muted_in(repository_id: int) -> dict[tuple[str, str], MutedRule]:
    return {each.key: each for each in MutedRule.objects.filter(repository=repository_id)}


@log.atomic()
def mute_rule(*, actor: User, repository: Repository, source: str, rule: str, reason: str = "") -> MutedRule:
    """Muting a rule that is muted already changes nothing."""
    require_owner(actor, repository.team, "mute a rule")
    source, rule = _one_line(source), _one_line(rule)
    if not (source and rule):
        raise Invalid("Name the analyser and its rule as a draft's card shows them, such as ruff and B006.")
    if not can_be_muted(source, rule):
        raise Invalid(f"Only an analyser's rule can be muted, and “{source}” is no analyser.")
    lock_repository(repository.pk)
    muted = muted_in(repository.pk)
    if same := muted.get(rule_key(source, rule)):
        return same
    if len(muted) >= MAX_MUTED:
        raise Invalid(f"{repository} has {MAX_MUTED} muted rules, which is the limit. Unmute some first.")
    row = MutedRule(repository=repository, source=source, rule=rule, reason=tidy(reason).strip(), muted_by=actor)
    if len(row.reason) > MutedRule.MAX_REASON_CHARS:
        raise Invalid(f"A reason can be at most {MutedRule.MAX_REASON_CHARS:,} characters long.")
    save_valid(row)
    return row


@log.atomic()
def unmute_rule(*, actor: User, repository: Repository, source: str, rule: str) -> None:
    require_owner(actor, repository.team, "unmute a rule")
    lock_repository(repository.pk)
    if row := muted_in(repository.pk).get(rule_key(_one_line(source), _one_line(rule))):
        row.delete()


def _one_line(text: str) -> str:
    return " ".join(clean(text).split())
