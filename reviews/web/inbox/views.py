"""The inbox page."""

from dataclasses import replace

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from django.views.decorators.vary import vary_on_headers

from agent.contract import SEVERITIES
from reviews.teams.access import roles_of
from reviews.teams.models import OWNER_ROLES
from reviews.web.inbox.activity import version_for
from reviews.web.inbox.filters import Filters, inbox_query
from reviews.web.inbox.first_run import steps_for
from reviews.web.inbox.paging import COUNT_LIMIT
from reviews.web.inbox.sizes import with_sizes
from reviews.web.inbox.tabs import LABELS, OPEN, Tabs
from reviews.web.requests import PageRequest


@never_cache
@require_safe
@vary_on_headers("HX-Request")
def inbox(request: PageRequest) -> HttpResponse:
    roles, filters = roles_of(request.user), Filters.read(request.GET)
    owns_something = any(role in OWNER_ROLES for role in roles.values())
    tab = request.GET.get("tab", "")
    if tab not in LABELS:
        tab = "waiting" if owns_something else "under-way"
    is_refresh = request.htmx and not request.htmx.history_restore_request
    version = version_for(request.user, roles) if is_refresh else ""
    if version and version == request.headers.get("Inbox-Version"):
        return HttpResponse(status=204)
    tabs = Tabs(request.user, roles, filters)
    start = request.GET.get("start", "")
    page = tabs.page(tab, start)
    page = page if tab == "done" else replace(page, rows=with_sizes(page.rows, request.user))
    shown_whole = tab in OPEN and not (start or page.next)
    counts = {name: len(page.rows) if name == tab and shown_whole else tabs.count(name) for name in LABELS}
    context = {
        "tab": tab,
        "tabs": [(name, LABELS[name], f"{COUNT_LIMIT}+" if n > COUNT_LIMIT else n) for name, n in counts.items()],
        "page": page,
        "filters": filters,
        "inbox_query": inbox_query(request),
        "severities": SEVERITIES,
        "repositories": tabs.repositories.items(),
        "has_team": bool(roles),
        "owns_something": owns_something,
    }
    if is_refresh:
        response = render(request, "inbox/page.html#list", context)
        response.headers["Inbox-Version"] = version
        return response
    steps = steps_for(request)
    next_step = next((step for step in steps if not step.is_done), None)
    return render(request, "inbox/page.html", context | {"steps": steps, "next_step": next_step})
