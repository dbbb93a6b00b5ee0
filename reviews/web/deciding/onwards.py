"""Where the browser goes once a form is sent."""

from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django_htmx.http import HttpResponseClientRedirect

from reviews.errors import Refusal
from reviews.teams.access import roles_of
from reviews.web.deciding import unposted
from reviews.web.inbox.filters import Filters, inbox_query
from reviews.web.inbox.tabs import Tabs
from reviews.web.requests import PageRequest


def go_to(request: PageRequest, url: str) -> HttpResponse:
    """Sends the whole window to a page, and keeps the inbox's filters."""
    url += inbox_query(request)
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


def next_page(request: PageRequest, url: str) -> str | None:
    """The page after this one, if the form asked for it. Ask before deciding, which takes this one off the list."""
    if request.POST.get("then") != "next":
        return None
    tabs = Tabs(request.user, roles_of(request.user), Filters.read(request.GET))
    return tabs.next_after(url, request.GET.get("tab", ""))


def go_on(
    request: PageRequest, url: str, title: str, following: str | None, review_id: UUID | str | None
) -> HttpResponse:
    """Returns to the decided page at `url`, or opens the `following` one, and says what became of the decision."""
    if request.POST.get("then") != "next":
        return go_to(request, url)
    if following:
        stored, onwards = f"Your decision on “{title}” is stored.", "This is the next one."
    else:
        is_filtered = Filters.read(request.GET) or request.GET.get("tab") == "mine"
        nothing = "Nothing else that matches your filter" if is_filtered else "Nothing else"
        stored, onwards = "Your decision is stored.", f"{nothing} waits for you."
    response = go_to(request, following or url)
    review = unposted.checked_with_host(request.user, review_id) if review_id else None
    if review and review.status in unposted.LOST:
        unposted.warn(request, review, onwards)
        return response
    messages.success(request, f"{stored} {onwards}")
    if review and review.is_under_way and following:  # Its own page would show by itself how it ends.
        unposted.watch(request, response, review)
    return response


def back_to(request: PageRequest, path: str) -> HttpResponse:
    """Redirects to the page with the request's own query, and with the parts of the diff that the reader unfolded."""
    opened = urlencode({"opened": request.POST["opened"]}) if request.POST.get("opened") else ""
    query = "&".join(filter(None, [request.GET.urlencode(), opened]))
    return redirect(f"{path}?{query}" if query else path)


def refusal_as_text(request: PageRequest, refusal: Refusal) -> HttpResponse:
    """The cause as plain text, which the page's script shows beside the form."""
    if not request.htmx:
        raise refusal
    return HttpResponse(refusal.detail, content_type="text/plain; charset=utf-8", status=refusal.status)
