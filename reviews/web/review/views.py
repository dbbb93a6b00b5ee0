"""The review page, the parts that it loads on demand, and its buttons."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import HttpResponseClientRedirect, reswap, retarget

from reviews.approvals.models import Decision
from reviews.errors import NotFound, Refusal
from reviews.pulls.access import get_review
from reviews.pulls.models import Review
from reviews.reviewing import actions, additions
from reviews.teams.access import role_in
from reviews.teams.models import OWNER_ROLES
from reviews.web.requests import PageRequest, whole_number
from reviews.web.review import diff, files
from reviews.web.review.held_back import held_cards
from reviews.web.review.page import progress_of, review_form, review_page, review_version, source_url

HELD_PER_PAGE = 25


def render_part(request: PageRequest, name: str, review: Review, **context: object) -> HttpResponse:
    """Renders a part that the page loads on demand. Without JavaScript it is a page of its own."""
    template = f"review/{name}.html"
    is_owner = role_in(request.user, review.repository.team_id) in OWNER_ROLES
    context |= {"review": review, "part": template, "source_url": source_url(review) if is_owner else ""}
    return render(request, template if request.htmx else "review/part.html", context)


@never_cache
@require_safe
def review(request: PageRequest, review_id: UUID) -> HttpResponse:
    found = get_review(request.user, review_id)
    return review_page(request, found, review_form(request.user, found))


@require_safe
def live(request: PageRequest, review_id: UUID) -> HttpResponse:
    """Returns as little as brings the browser up to date: nothing, a line of progress, or the whole page."""
    found = get_review(request.user, review_id)
    version = review_version(found, Decision.objects.filter(proposal__approval__thread=str(found.pk)).count())
    if request.GET.get("seen") != version:
        return review_page(request, found, review_form(request.user, found))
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
    rows = diff.stretch(file, start, stop, upwards="up" in request.GET)
    opened = "{}:{}-{}".format(position, *diff.chunk_of(start, stop, upwards="up" in request.GET))
    why_empty = "" if rows else file.parsed().unreadable
    return render_part(request, "lines", found, file=file, rows=rows, opened=opened, why_empty=why_empty)


@require_safe
@vary_on_headers("HX-Request")
def held_back(request: PageRequest, review_id: UUID) -> HttpResponse:
    found = get_review(request.user, review_id)
    waiting = found.held_back.filter(restored_to=None, pk__gte=whole_number(request.GET, "from"))
    rows = list(waiting.select_related("content")[: HELD_PER_PAGE + 1])
    return render_part(
        request,
        "held_back",
        found,
        held=held_cards(found, rows[:HELD_PER_PAGE]),
        more=rows[HELD_PER_PAGE:],
        may_restore=found.is_at_head and role_in(request.user, found.repository.team_id) in OWNER_ROLES,
    )


@require_POST
def restore(request: PageRequest, review_id: UUID, held_id: int) -> HttpResponse:
    """Brings a finding back. A page that is open is drawn again in place, unless a follow-up takes the finding."""
    try:
        waits_in = additions.restore_finding(actor=request.user, review_id=review_id, held_id=held_id)
    except Refusal as refusal:
        if not request.htmx:
            raise
        found = get_review(request.user, review_id)
        form = review_form(request.user, found)
        form.problem = refusal.detail
        return review_page(request, found, form, status=refusal.status)
    if request.htmx and waits_in.pk == review_id:
        found = get_review(request.user, review_id)
        return review_page(request, found, review_form(request.user, found))
    messages.success(request, "The finding is back, and needs a decision like any other.")
    return HttpResponseClientRedirect(waits_in.get_absolute_url()) if request.htmx else redirect(waits_in)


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
