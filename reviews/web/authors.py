"""What a merge waits for, for whoever follows the status's link. Most of them have no account.

The button that takes a review from its author is here too.
"""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.cache.backends.locmem import LocMemCache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from reviews.gate.links import linked_pull
from reviews.gate.reasons import Reason
from reviews.gate.state import gate_of
from reviews.pulls.models import PullRequest
from reviews.repositories.access import may_read_repository
from reviews.reviewing.actions import hand_over_review
from reviews.teams.models import User
from reviews.web.requests import PageRequest

HEADERS = {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex, nofollow"}
KEPT_SECONDS = 5
# A public repository's links are public, and a gate is dear to work out. In memory, so that a stranger writes nothing.
_recent = LocMemCache("authors", {"TIMEOUT": KEPT_SECONDS})


@login_not_required
@never_cache
@require_safe
def authors_page(request: HttpRequest, token: str) -> HttpResponse:
    """The templates are not given the request, so nothing of a session shows, even one that lacks its second factor."""
    pull = linked_pull(token)
    if pull is None:
        return HttpResponse(render_to_string("authors/missing.html"), status=404, headers=HEADERS)
    user = request.user
    if isinstance(user, User) and may_read_repository(user, pull.repository):
        return redirect(gate_of(pull).page)
    # Whatever changes the colour of the status changes the key, so that the page does not lag behind it.
    reason = pull.gate.reason if hasattr(pull, "gate") else ""
    key = f"{token}:{pull.revision}:{pull.state}:{pull.repository.gate}:{reason}"
    context = {
        "pull": pull,
        "gate": _recent.get_or_set(key, lambda: _for_anyone(pull)),
        "portal_url": settings.PORTAL_URL,
        "may_sign_in": not user.is_authenticated,
    }
    return HttpResponse(render_to_string("authors/page.html", context), headers=HEADERS)


def _for_anyone(pull: PullRequest) -> dict[str, Any]:
    """All that the page learns of the gate: fixed wording and numbers."""
    state = gate_of(pull)
    sharing = pull.repository.pulls.filter(state="open", head_sha=pull.head_sha).exclude(pk=pull.pk)
    return {
        "state": state.reason.state,
        "turn": state.reason.turn,
        "why_open": state.description if state.reason.state == "success" else "",
        "requirements": [(each.name, each.label, each.met, each.summary) for each in state.requirements],
        "shared_with": list(sharing.order_by("number").values_list("number", flat=True)),
        "page": state.page,
        "has_drafts": any(each.reason == Reason.WITH_AUTHOR for each in state.requirements),
    }


@require_POST
def hand_over(request: PageRequest, review_id: UUID) -> HttpResponse:
    return redirect(hand_over_review(actor=request.user, review_id=review_id))
