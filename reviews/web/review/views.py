"""The review page, the parts that it loads on demand, and its buttons."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import reswap, retarget

from agent.diff.model import Side
from reviews.approvals.models import Decision
from reviews.errors import NotFound
from reviews.pulls.access import get_review
from reviews.pulls.models import Comparison, Review, compared_file
from reviews.pulls.read_marks import Reader
from reviews.reviewing import actions
from reviews.teams.access import roles_read_once
from reviews.text import clean, reveal
from reviews.web.diffs.patch import Patch
from reviews.web.diffs.rows import chunk_of, stretch
from reviews.web.requests import PageRequest, whole_number
from reviews.web.review.files import ShownFile
from reviews.web.review.form import ReviewForm
from reviews.web.review.page import progress_of, render_part, review_page, review_version
from reviews.web.review.viewpoint import LAYOUT_COOKIE, layout_of

SIDES: tuple[Side, ...] = ("old", "new")
YEAR_SECONDS = 365 * 86_400


@never_cache
@require_safe
def review(request: PageRequest, review_id: UUID) -> HttpResponse:
    with roles_read_once(request.user):
        found = get_review(request.user, review_id)
        response = review_page(request, found, ReviewForm(request.user, found))
    if "layout" in request.GET:
        layout = layout_of(request).values["layout"]
        response.set_cookie(LAYOUT_COOKIE, layout, YEAR_SECONDS, httponly=True, samesite="Lax")
    return response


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
def file_lines(request: PageRequest, review_id: UUID, position: int) -> HttpResponse:
    shown = _file_asked_for(request, get_review(request.user, review_id), position)
    for side in SIDES:
        if number := whole_number(request.GET, side):
            text = "".join(Patch(shown.file.patch).lines(side, number, number))
            return HttpResponse(reveal(text.replace("\r", "{U+000D}")), content_type="text/plain; charset=utf-8")
    start, stop, upwards = whole_number(request.GET, "start"), whole_number(request.GET, "stop"), "up" in request.GET
    shown.rows = stretch(shown.file, start, stop, shown.layout, upwards=upwards)
    shown.is_excerpt = "excerpt" in request.GET
    shown.opened = "{}:{}-{}".format(shown.key, *chunk_of(start, stop, upwards=upwards))
    return render_part(request, "rows", shown.review, shown=shown, file=shown.file)


def _file_asked_for(request: PageRequest, review: Review, position: int) -> ShownFile:
    if "comparison" not in request.GET:
        for file in review.files.filter(position=position):
            return ShownFile(review, file, layout_of(request), stored=file)
    comparison = Comparison(pk=whole_number(request.GET, "comparison"))
    found = Comparison.objects.filter(pk=comparison.pk, pull=review.pull_id, new=review.revision)
    for stored in filter(None, found.values_list(f"changed__{min(position, 10**6)}", flat=True)):
        file = compared_file(position, stored)
        return ShownFile(review, file, layout_of(request), comparison, review.files.filter(path=file.path).last())
    raise NotFound("There is no such file.")


@require_POST
def mark(request: PageRequest, review_id: UUID) -> HttpResponse:
    reader = Reader(request.user, get_review(request.user, review_id))
    reader.mark([clean(request.POST.get("path", ""))], is_read=request.POST.get("read") == "true")
    return HttpResponse(status=204)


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
