"""The review page, the parts that it loads on demand, and its buttons."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import reswap, retarget

from reviews.approvals.models import Decision
from reviews.errors import NotFound
from reviews.pulls.access import get_review
from reviews.reviewing import actions
from reviews.teams.access import roles_read_once
from reviews.web.diffs.rows import chunk_of, stretch
from reviews.web.requests import PageRequest, whole_number
from reviews.web.review import files
from reviews.web.review.form import ReviewForm
from reviews.web.review.page import progress_of, render_part, review_page, review_version


@never_cache
@require_safe
def review(request: PageRequest, review_id: UUID) -> HttpResponse:
    with roles_read_once(request.user):
        found = get_review(request.user, review_id)
        return review_page(request, found, ReviewForm(request.user, found))


@require_safe
def live(request: PageRequest, review_id: UUID) -> HttpResponse:
    """Returns as little as brings the browser up to date: nothing, a line of progress, or the whole page."""
    found = get_review(request.user, review_id)
    version = review_version(found, Decision.objects.filter(proposal__approval__thread=str(found.pk)).count())
    if request.GET.get("seen") != version:
        return review_page(request, found, ReviewForm(request.user, found))
    if request.GET.get("progress") == progress_of(found):
        return HttpResponse(status=204)
    context = {"review": found, "progress": progress_of(found)}
    response = render(request, "review/progress.html", context)
    response.headers["HX-Reselect"] = "#progress"
    return reswap(retarget(response, "#progress"), "outerHTML")


@require_safe
@vary_on_headers("HX-Request")
def file_list(request: PageRequest, review_id: UUID) -> HttpResponse:
    found = get_review(request.user, review_id)
    others = files.other_files(found, files.commented_paths(found), request.GET)
    return render_part(request, "other_files", found, others=others)


@require_safe
@vary_on_headers("HX-Request")
def file_lines(request: PageRequest, review_id: UUID, position: int) -> HttpResponse:
    found = get_review(request.user, review_id)
    file = found.files.filter(position=position).first()
    if file is None:
        raise NotFound("There is no such file.")
    start, stop = whole_number(request.GET, "start"), whole_number(request.GET, "stop")
    rows = stretch(file, start, stop, upwards="up" in request.GET)
    opened = "{}:{}-{}".format(position, *chunk_of(start, stop, upwards="up" in request.GET))
    why_empty = "" if rows else file.parsed().unreadable
    return render_part(request, "lines", found, file=file, rows=rows, opened=opened, why_empty=why_empty)


@require_POST
def withdraw(request: PageRequest, review_id: UUID) -> HttpResponse:
    return redirect(actions.withdraw_review(actor=request.user, review_id=review_id))


@require_POST
def retry(request: PageRequest, review_id: UUID) -> HttpResponse:
    return redirect(actions.retry_review(actor=request.user, review_id=review_id))


@require_POST
def again(request: PageRequest, review_id: UUID) -> HttpResponse:
    pull = get_review(request.user, review_id).pull
    return redirect(actions.request_review(actor=request.user, repository=pull.repository, number=pull.number))
