"""Notices that are about no approval: a budget, a credential, an override, an audit alarm, passkeys, a draft's review.

Each audience is asked for when a notice is stored, and again when it is sent.
"""

from datetime import timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.http import urlencode

from reviews.audit import alarms
from reviews.audit.models import Entry
from reviews.gate.models import Override
from reviews.llms.spending import Budget, budget_of, month_began
from reviews.notices.audience import address, auditors_and_admins
from reviews.notices.authors import announce_to_authors, author_message
from reviews.notices.branches import announce_branches, branch_message
from reviews.notices.models import AuditAlert, BudgetAlert, Notice, Occasion, OverrideAlert
from reviews.notices.wording import LONGEST_TITLE, Message, one_line
from reviews.repositories.credentials import forget_old_faults
from reviews.repositories.models import CredentialFault
from reviews.teams.access import active_seniors
from reviews.teams.models import OWNER_ROLES, Team, User
from reviews.text import shorten

KEPT_FOR = timedelta(days=1)  # Longer than all the attempts to send one take.
NEWS_FOR = timedelta(days=1)


def announce_alerts() -> None:
    """Budgets are left to `announce_budgets`, which costs more and runs less often."""
    told_once = Q(override_alert__isnull=False) | Q(author_alert__isnull=False)
    Notice.objects.filter(told_once, is_taken=True, created_at__lt=timezone.now() - KEPT_FOR).delete()
    _announce_credentials()
    _announce_overrides()
    announce_to_authors()
    _announce_alarms()
    announce_branches(Entry.objects.filter(time__gt=timezone.now() - NEWS_FOR))


def alert_message(notice: Notice) -> Message | None:
    """None if it is no longer news to this person."""
    if notice.audit_alert_id is not None:
        return branch_message(notice) if notice.occasion == Occasion.BRANCH else _alarm_message(notice)
    if notice.credential_fault_id:
        return _credential_message(notice)
    if notice.author_alert_id:
        return author_message(notice)
    if notice.override_alert:
        return _override_message(notice.override_alert, notice.user)
    return _budget_message(notice.budget_alert, notice.user) if notice.budget_alert else _passkey_message(notice)


def announce_budgets() -> None:
    BudgetAlert.objects.filter(month__lt=month_began().date()).delete()
    for team in Team.objects.exclude(monthly_budget=None):
        if (budget := budget_of(team)) and (budget.is_spent or budget.is_nearly_spent):
            _announce_budget(budget)


@transaction.atomic
def _announce_budget(budget: Budget) -> None:
    alert, is_new = BudgetAlert.objects.get_or_create(
        team=budget.team, month=budget.month, limit=budget.limit, is_spent=budget.is_spent
    )
    if is_new:
        address(_owners_and_admins(budget.team), Occasion.BUDGET, budget_alert=alert)


def _owners_and_admins(team: Team) -> QuerySet[User]:
    owners = team.memberships.filter(role__in=OWNER_ROLES).values("user")
    return User.objects.filter(Q(is_admin=True) | Q(pk__in=owners), is_active=True)


def _budget_message(alert: BudgetAlert, user: User) -> Message | None:
    """None if the budget or the person's role has changed since."""
    budget = budget_of(alert.team)
    if not budget or (budget.month, budget.limit, budget.is_spent) != (alert.month, alert.limit, alert.is_spent):
        return None
    if not _owners_and_admins(alert.team).filter(pk=user.pk).exists():
        return None
    if budget.is_spent:
        headline, lines = "Budget spent", [budget.refusal, "Until then only the analysers check its pull requests."]
    else:
        headline, lines = (
            "Budget nearly spent",
            [budget.summary, "Past it, only the analysers check its pull requests."],
        )
    url = f"{settings.PORTAL_URL}/insights/spending/?{urlencode({'team': alert.team.name})}"
    return Message(one_line(f"{headline}: {alert.team}"), [one_line(line) for line in lines], url)


@transaction.atomic
def _announce_credentials() -> None:
    forget_old_faults()
    for fault in CredentialFault.objects.filter(is_announced=False).select_for_update(skip_locked=True):
        fault.is_announced = True
        fault.save(update_fields=["is_announced"])
        address(User.objects.filter(is_admin=True, is_active=True), Occasion.CREDENTIAL, credential_fault=fault)


def _credential_message(notice: Notice) -> Message | None:
    fault = CredentialFault.objects.filter(pk=notice.credential_fault_id or 0).first()
    if not (fault and notice.user.is_admin and notice.user.is_active):
        return None
    lines = [one_line(fault.problem), "Whatever waits for it goes out by itself once you save a credential that works."]
    return Message(one_line(str(fault)), lines, settings.PORTAL_URL + fault.get_absolute_url())


def _announce_overrides() -> None:
    for override in Override.objects.filter(alert=None).select_related("pull__repository"):
        _announce_override(override)


@transaction.atomic
def _announce_override(override: Override) -> None:
    alert, is_new = OverrideAlert.objects.get_or_create(override=override)
    if is_new:
        address(_other_seniors(override), Occasion.OVERRIDDEN, override_alert=alert)


def _other_seniors(override: Override) -> QuerySet[User]:
    seniors = active_seniors().filter(team=override.pull.repository.team_id).exclude(user=override.user_id)
    return User.objects.filter(pk__in=seniors.values("user"))


def _override_message(alert: OverrideAlert, user: User) -> Message | None:
    """The reason is left to the page, since it can be erased there and a sent message cannot."""
    override = alert.override
    if not _other_seniors(override).filter(pk=user.pk).exists():
        return None
    pull, when = override.pull, override.created_at.astimezone(ZoneInfo(user.time_zone))
    lines = [
        f"{override.decided_by} opened the gate of {pull} on {when.day} {when:%b at %H:%M %Z}.",
        f"That lets {override.head_sha[:8]} merge into {override.base_ref}, and goes on record as an exception.",
    ]
    review = pull.reviews.filter(head_sha=override.head_sha, base_ref=override.base_ref).order_by("created_at").last()
    url = review.url if review else settings.PORTAL_URL + pull.get_absolute_url()
    headline = f"Let through: {shorten(one_line(pull.title), LONGEST_TITLE)}"
    return Message(headline, [one_line(line) for line in lines], url)


def _announce_alarms() -> None:
    now = timezone.now()
    AuditAlert.objects.filter(time__lt=now - 2 * NEWS_FOR).delete()
    for entry in alarms.failures().filter(time__gt=now - NEWS_FOR):
        _announce_alarm(entry)


@transaction.atomic
def _announce_alarm(entry: Entry) -> None:
    alert, is_new = AuditAlert.objects.get_or_create(seq=entry.seq, defaults={"time": entry.time})
    if is_new:
        address(auditors_and_admins(), Occasion.AUDIT, audit_alert=alert)


def _alarm_message(notice: Notice) -> Message | None:
    if not auditors_and_admins().filter(pk=notice.user_id).exists():
        return None
    entry = alarms.failures().filter(seq=notice.audit_alert_id or 0).first()
    headline = alarms.headline_of(entry) if entry else "An alarm was raised, and its entry has since gone from the log"
    lines = [f"{headline}.", str(alarms.facts_of(entry).get("problem", "")) if entry else ""]
    url = f"{settings.PORTAL_URL}/audit/verification/"
    return Message("Audit log alarm", [one_line(line) for line in lines if line], url)


def announce_passkey_change(user: User, change: str) -> None:
    """It cannot be muted, since someone else may have made the change."""
    address(User.objects.filter(pk=user.pk), passkey_change=change)


def _passkey_message(notice: Notice) -> Message:
    when = notice.created_at.astimezone(ZoneInfo(notice.user.time_zone))
    lines = [
        one_line(notice.passkey_change or ""),
        f"That was on {when.day} {when:%b at %H:%M %Z}.",
        "If you did not do this or ask for it, tell an auditor at once: someone else may be able to decide as you.",
    ]
    return Message("Your sign-in to Countersign changed", lines, f"{settings.PORTAL_URL}/settings/security/")
