"""Warns admins of a team that lacks the people whom its work needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib import messages
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest

from reviews.approvals.models import Approval, Proposal, Rule
from reviews.teams.access import active_seniors
from reviews.teams.models import Team


@contextmanager
def warning_of_lost_seniors(request: HttpRequest) -> Iterator[None]:
    """Tells the admin of each team that loses its last senior inside the block."""
    had_one = set(active_seniors().values_list("team", flat=True))
    yield
    for team in Team.objects.filter(pk__in=had_one).exclude(pk__in=active_seniors().values("team")):
        messages.warning(request, no_senior_warning(team))


def teams_that_lack_a_senior() -> QuerySet[Team]:
    """The teams that have no senior, though a rule, an escalation or a pending approval calls for one."""
    rules = Rule.objects.filter(team=OuterRef("pk"), enabled=True, action__in=[Rule.Action.SENIOR, *Rule.NEED_A_SENIOR])
    waiting = Proposal.objects.filter(approval__status=Approval.Status.PENDING, needs_senior=True)
    needs_one = Q(Exists(rules)) | Q(escalate_after__isnull=False) | Q(pk__in=waiting.values("approval__team"))
    return Team.objects.filter(needs_one).exclude(pk__in=active_seniors().values("team"))


def no_senior_warning(team: Team) -> str:
    return f"The team {team} has no senior to decide what needs one, reassign approvals or switch on its rules."
