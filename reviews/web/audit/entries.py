"""The log's entries: a filtered list, a single one, a review's timeline, and who could approve at a date."""

from datetime import timedelta
from typing import Any, cast

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from reviews.approvals.models import Approval
from reviews.audit import checkpoints
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.oversight import access, history
from reviews.oversight.filters import Filters, WhoCouldApprove, position
from reviews.oversight.models import latest
from reviews.oversight.reading import read_after
from reviews.repositories.models import Repository
from reviews.teams.models import Team, User
from reviews.web.audit.shared import for_readers, period_context, suggestions

PAGE_SIZE = 30
TIMELINE_PAGE = 200


@require_safe
@for_readers
def log(request: HttpRequest) -> HttpResponse:
    filters, verified = Filters(request.GET), latest(Event.VERIFIED)
    context: dict[str, Any] = {
        **period_context(filters),
        "suggested": {
            "person": suggestions(User, "username"),
            "team": suggestions(Team),
            "repository": suggestions(Repository),
        },
        "verified": verified,
        "contradiction": checkpoints.contradiction(),
    }
    if filters.is_valid():
        page = filters.page(PAGE_SIZE, before=position(request.GET, "before"), after=position(request.GET, "after"))
        context |= {"page": page, "readings": read_after(verified, page.entries, search=filters.cleaned_data["q"])}
    return render(request, "audit/log.html", context, status=400 if filters.errors else 200)


@require_safe
@for_readers
def entry(request: HttpRequest, seq: int) -> HttpResponse:
    verified = latest(Event.VERIFIED)
    (reading,) = read_after(verified, [get_object_or_404(Entry, seq=seq)])
    return render(request, "audit/entry.html", {"reading": reading, "verified": verified})


@require_safe
@login_required
def timeline(request: HttpRequest, thread: str) -> HttpResponse:
    entries = access.timeline(cast(User, request.user), thread)
    verified = latest(Event.VERIFIED)
    (first,) = read_after(verified, entries[:1])
    found = list(entries.filter(seq__gte=position(request.GET, "start") or 0)[: TIMELINE_PAGE + 1])
    context = {
        "thread": thread,
        "about": first.data,
        "place": first.place,
        "approval": Approval.objects.filter(thread=thread).order_by("created_at").last(),
        "readings": read_after(verified, found[:TIMELINE_PAGE]),
        "verified": verified,
        "more": found[TIMELINE_PAGE:],
        "signed_elsewhere": read_after(verified, _signed_elsewhere(first.entry)),
    }
    return render(request, "audit/timeline.html", context)


def _signed_elsewhere(entry: Entry) -> list[Entry]:
    """The decisions in the pull request's other reviews. An approval that was carried over a rebase is among them."""
    if not entry.pull:
        return []
    decided = Entry.objects.filter(type=Event.APPROVAL_DECIDED, repository_id=entry.repository_id, pull=entry.pull)
    return list(decided.exclude(review=entry.review).order_by("-seq")[:PAGE_SIZE])


@require_safe
@for_readers
def approvers(request: HttpRequest) -> HttpResponse:
    form = WhoCouldApprove(request.GET if "repository" in request.GET else None, label_suffix="")
    context: dict[str, Any] = {"form": form, "suggested": {"repository": suggestions(Repository)}}
    if form.is_valid():
        period = form.cleaned_data["date"]
        tenures = [one for key in form.cleaned_data["repository"] for one in history.who_could_approve(key, period)]
        context |= {"tenures": tenures, "start": period[0], "last": period[1] - timedelta.resolution, "answered": True}
    return render(request, "audit/approvers.html", context, status=400 if form.errors else 200)
