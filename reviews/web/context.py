"""What the frame of every page needs."""

from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest

from reviews.repositories.models import CredentialFault
from reviews.teams.model_profiles import ModelProfile
from reviews.teams.models import User
from reviews.web.requests import site_settings

FAULTS_SHOWN = 3


class Link(NamedTuple):
    label: str
    url: str
    is_current: bool


def frame(request: HttpRequest) -> dict[str, Any]:
    """Templates call the functions, so a fragment that has no frame pays for none of this."""
    return {
        "navigation": lambda: _navigation(request),
        "posting_paused": lambda: site_settings(request).posting_paused,
        "credential_faults": lambda: CredentialFault.objects.select_related("connection", "repository")[:FAULTS_SHOWN],
        "model_configured": lambda: bool(settings.REVIEW_MODEL or ModelProfile.objects.exists()),
    }


def _navigation(request: HttpRequest) -> list[Link]:
    user = request.user
    assert isinstance(user, User)
    sections = [
        ("Inbox", "/", {"", "reviews", "approvals"}, True),
        ("Repositories", "/repositories/", {"repositories", "teams"}, True),
        ("Insights", "/insights/", {"insights"}, True),
        ("Audit log", "/audit/", {"audit"}, user.reads_everything),
        ("Admin", "/admin/", {"admin"}, user.is_admin),
    ]
    here = request.path.split("/")[1]
    return [Link(label, url, here in prefixes) for label, url, prefixes, shown in sections if shown]
