"""Where the browser goes once a form is sent."""

from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django_htmx.http import HttpResponseClientRedirect

from reviews.errors import Refusal
from reviews.teams.access import roles_of
from reviews.web.inbox.filters import Filters, inbox_query
from reviews.web.inbox.tabs import Tabs
from reviews.web.requests import PageRequest


def go_to(request: PageRequest, url: str) -> HttpResponse:
    """Sends the whole window to a page, and keeps the inbox's filters."""
    url += inbox_query(request)
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


def go_on(request: PageRequest, url: str, title: str) -> HttpResponse:
    """Returns to the decided page at `url`, or opens the next one that waits if the form asked for that."""
    if request.POST.get("then") == "next":
        filters, tab = Filters.read(request.GET), request.GET.get("tab", "")
        if following := Tabs(request.user, roles_of(request.user), filters).next_after(url, tab):
            messages.success(request, f"Your decision on “{title}” is stored. This is the next one.")
            return go_to(request, following)
        nothing = "Nothing else that matches your filter" if filters or tab == "mine" else "Nothing else"
        messages.success(request, f"Your decision is stored. {nothing} waits for you.")
    return go_to(request, url)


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
