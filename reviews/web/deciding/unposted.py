"""Tells a lead who has gone on to the next review that the last one was not posted after all.

The host is asked before they go on. If it is slow, or the pull request changes later, a worker finds out. So the
browser remembers the reviews that are on their way, and the next page that it opens says which were lost.
"""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.html import format_html

from reviews.audit import origin
from reviews.hosts.protocol import HostError
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.pulls.access import get_review, reread, visible_reviews
from reviews.pulls.models import Review
from reviews.pulls.pull_requests import ask_host
from reviews.reviewing import observing
from reviews.teams.models import User
from reviews.web.requests import PageRequest

logger = logging.getLogger(__name__)

LOST = (Review.Status.STALE, Review.Status.CANCELLED)
HOST_SECONDS = 1.5
COOKIE = "on_their_way"  # Not in the session, since each write to that makes a sign-in last longer.
MOST_WATCHED = 50
WATCHED_FOR = timedelta(days=7)


def checked_with_host(user: User, review_id: UUID | str) -> Review:
    """The review, ended if its pull request has left it. The decision has committed, so no host can lose it."""
    review = get_review(user, review_id)
    if not review.is_under_way or review.is_after_the_fact:
        return review
    try:
        with calling_as(Caller(seconds=HOST_SECONDS, is_interactive=True)):
            pull, seen_at = ask_host(review.repository, review.pull.ref)
    except HostError as error:
        logger.info("Could not check the head of %s after a decision: %s", review.pull, error)
        return review
    if review.applies_to(pull):
        return review
    with origin.acting("system"):  # The log must not say that the lead ended it.
        observing.observe(review.repository, pull, seen_at)
    return reread(review)  # A worker may have posted it just before the push.


def warn(request: PageRequest, review: Review, then: str = "") -> None:
    words = 'Nothing was posted on <a href="{}">“{}”</a>. {} {}'
    messages.warning(request, format_html(words, review.get_absolute_url(), review.pull.title, review.note, then))


def watch(request: PageRequest, response: HttpResponse, review: Review) -> None:
    _remember(request, response, [*_watched(request), str(review.pk)][-MOST_WATCHED:])


def _salt(request: PageRequest) -> str:
    return f"user {request.user.pk}"  # Two people may share a browser.


def _watched(request: PageRequest) -> list[str]:
    return (request.get_signed_cookie(COOKIE, "", salt=_salt(request)) or "").split()


def _remember(request: PageRequest, response: HttpResponse, ids: Sequence[str]) -> None:
    if not ids:
        response.delete_cookie(COOKIE)
        return
    response.set_signed_cookie(
        COOKIE,
        " ".join(ids),
        salt=_salt(request),
        max_age=WATCHED_FOR,
        secure=request.is_secure(),
        httponly=True,
        samesite="Lax",
    )


class UnpostedMiddleware(MiddlewareMixin):
    """Costs one query for a whole page, and only while a review is watched."""

    def process_view(self, request: PageRequest, view: Callable[..., Any], *arguments: Any) -> None:
        is_page = request.method == "GET" and "text/html" in request.headers.get("Accept", "")
        if not (is_page and getattr(view, "login_required", True) and (ids := _watched(request))):
            return
        reviews = visible_reviews(request.user).filter(pk__in=ids)
        for review in reviews:
            if review.status in LOST:
                warn(request, review)
        if len(left := [str(each.pk) for each in reviews if each.is_under_way]) < len(ids):
            vars(request)[COOKIE] = left

    def process_response(self, request: PageRequest, response: HttpResponse) -> HttpResponse:
        if COOKIE in vars(request):
            _remember(request, response, vars(request)[COOKIE])
        return response
