"""What is left to set up, for an admin's home page."""

from collections import defaultdict
from dataclasses import dataclass

from django.conf import settings
from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from reviews.audit import log
from reviews.connections import links as links
from reviews.connections.links import hosts_needing_links, lacks_link
from reviews.releases.enforcement import Answer, answers_for
from reviews.repositories.models import Connection, Repository
from reviews.teams.access import require_admin
from reviews.teams.models import OWNER_ROLES, Membership, SiteSettings, Team
from reviews.text import listed, reveal
from reviews.web.accounts.models import GroupMapping, Invitation
from reviews.web.requests import PageRequest, site_settings

NAMED = 5


@dataclass(frozen=True)
class Step:
    title: str
    advice: str
    is_done: bool
    links: dict[str, str]  # Each label, with the name of its admin page.

    @property
    def buttons(self) -> list[tuple[str, str]]:
        return [(label, reverse(f"admin:{page}")) for label, page in self.links.items()]


def steps_for(request: PageRequest) -> list[Step]:
    """Every step, or none if the person is no admin, has hidden the list or has nothing left to do."""
    if not (request.user.is_admin and site_settings(request).show_setup):
        return []
    active = Repository.objects.filter(is_active=True)
    gated = list(active.exclude(gate=Repository.GateMode.OFF).prefetch_related("branches"))
    is_gated, answers = bool(gated), answers_for(gated)
    unlinked = _unlinked() if is_gated else []
    steps = [
        Step(
            "Make a team",
            "A team owns repositories, and only its approvers and seniors can sign their reviews.",
            Team.objects.exists(),
            {"Add a team": "teams_team_add"},
        ),
        Step(
            "Add its people",
            "Each person that you invite gets a link. To decide reviews yourself, add yourself as a member.",
            _has_deciders(),
            {"Invite people": "accounts_invitation_add", "Add a member": "teams_membership_add"},
        ),
        _connecting(is_done=is_gated or active.exists()),
        Step(
            "Switch on the merge gate",
            "A new repository gets its gate if the token can write commit statuses there. Otherwise allow that on the "
            "host, tick the repositories in the list, and choose the action “Change team, gate or other settings”.",
            is_gated,
            {"Choose repositories": "pulls_repository_changelist"},
        ),
        *([_enforcing(answers)] if answers else []),
        Step(
            "Link people to their host accounts",
            f"Nobody may approve their own work, so each lead's account must be known. {_not_linked(unlinked)}".strip(),
            is_gated and not unlinked,
            {"Link people": "teams_user_links"},
        ),
        Step(
            "Choose a model",
            "Add one, and choose it on a team's page. Until then, the drafts come from analysers alone.",
            bool(settings.REVIEW_MODEL)
            or Team.objects.filter(Q(model__isnull=False) | Q(repositories__model__isnull=False)).exists(),
            {"Add a model": "teams_modelprofile_add", "Choose a team": "teams_team_changelist"},
        ),
    ]
    return [] if all(step.is_done for step in steps) else steps


def _connecting(*, is_done: bool) -> Step:
    advice = "One token serves a whole GitHub, GitLab or Gitea organisation. Local git needs only a path."
    pages = {"Connect an organisation": "pulls_connection_add", "Add one repository": "pulls_repository_add"}
    if not is_done and Connection.objects.exists():
        advice = "An organisation is connected, but none of its repositories is yet. Finding them can take a minute."
        pages = {"See the connection": "pulls_connection_changelist", **pages}
    return Step("Connect a code host", advice, is_done, pages)


def _enforcing(answers: list[Answer]) -> Step:
    lacking = sorted((each for each in answers if not each.is_enforced), key=lambda each: each.is_enforced is None)
    lines = [" ".join([f"{each.repository}: {each.sentence}", *each.advice]) for each in lacking[:NAMED]]
    if len(lacking) > NAMED:
        lines.append(f"The list of repositories marks {len(lacking) - NAMED:,} more.")
    return Step(
        "Have the host enforce the gate",
        reveal("\n".join(lines)),
        not lacking,
        {"See each repository": "pulls_repository_changelist"},
    )


def _unlinked() -> list[str]:
    """The people who could approve, or will once they accept their invitation, but for a link."""
    needed = hosts_needing_links()
    members = Membership.objects.filter(team__in=needed, user__is_active=True).select_related("user")
    invited = defaultdict(list)  # Accepting one invitation accepts all those to its address.
    for invitation in Invitation.usable():
        invited[invitation.email.lower()].append(invitation)
    found = {str(each.user) for each in members if lacks_link(each.user, each.team_id, each.role, needed)}
    for address, offers in invited.items():
        if any(all(lacks_link(other, each.team_id, each.role, needed) for other in offers) for each in offers):
            found.add(address)
    return sorted(found)


def _not_linked(names: list[str]) -> str:
    return f"Not linked: {listed(names, most=NAMED)}." if names else ""


def _has_deciders() -> bool:
    """Whether someone can decide, or has been asked to."""
    return (
        Membership.objects.filter(role__in=OWNER_ROLES, user__is_active=True).exists()
        or Invitation.objects.filter(
            role__in=OWNER_ROLES, team__isnull=False, accepted_by=None, expires_at__gt=timezone.now()
        ).exists()
        or GroupMapping.objects.filter(role__in=OWNER_ROLES).exists()
    )


@require_POST
@log.atomic()
def hide(request: PageRequest) -> HttpResponse:
    require_admin(request.user, "hide the list of what is left to set up")
    stored, _ = SiteSettings.objects.select_for_update().get_or_create()
    stored.show_setup = False
    stored.save()
    messages.success(request, "The list is hidden. Site settings, in admin, can bring it back.")
    return redirect("web:inbox")
